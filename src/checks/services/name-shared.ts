import { annotate, curl, or, step } from '../../api/advice.ts';
import { consulKey, ownKey, silencedBy } from '../../consul-k8s/annotations.ts';
import { clusterCheck, ONE_KEY, type Observation } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { viewOfNamespace } from '../../engine/namespace-view.ts';
import type { NodeInstances } from '../../model/consul/instance.ts';
import { consulNamespaceOf, declaredNames, isMultiPort, type Pod } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { byDeclaredName, byServiceName, type Namespace } from '../../model/mesh/namespace.ts';
import { derivedName } from '../../model/mesh/naming.ts';
import { ownershipIn } from '../../model/mesh/ownership.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { ENDPOINTS } from '../../sources/kubernetes/endpoints.ts';
import { NODES } from '../../sources/kubernetes/nodes.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { WORKLOAD_LOOKUPS, workloadOf } from '../../sources/kubernetes/workloads/index.ts';
import { getOrCreate, groupBy, unique, type Some } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import { byName, count, quoted } from '../../util/text.ts';

/** A live Pod, and one name that it is registered under. */
interface NameHolder {
  readonly pod: Pod;
  readonly name: string;
  /** How many other namespaces have the name. */
  readonly others: number;
}

export const nameShared = clusterCheck({
  reason: 'NameShared',
  summary: 'Workloads of different namespaces are one Consul service.',
  severity: 'warning',
  needs: [PODS, SERVICES],
  // Only the catalog shows the namespaces that are not watched.
  optional: [NODES, INSTANCES],
  triggers: [on(NODES, () => []), on(INSTANCES, (_, { settings }) => (settings.scope.namespaces ? ONE_KEY : []))],
  lookups: [...WORKLOAD_LOOKUPS, ENDPOINTS],
  answersKeptMs: 600_000,

  find(view, earlier: readonly string[] | undefined) {
    const namespaces = new Map<string, Namespace>();
    const namespaceOf = (name: string): Namespace =>
      getOrCreate(namespaces, name, () => viewOfNamespace(view, name).namespace);
    const holders = namesToJudge(view, earlier, namespaceOf).flatMap((name) => holdersOf(name, view, namespaceOf));
    view.remember(unique(holders.map(({ name }) => name)));
    const sorted = holders.toSorted((a, b) => byName(a, b) || byName(a.pod, b.pod));
    return [...groupBy(sorted, ({ pod }) => workloadOf(pod, view).uid).values()].map((own) => observe(own, view));
  },
});

const byInstanceName: Indexer<NodeInstances> = ({ instances }) => unique(instances.map(({ service }) => service));

/** Those that were shared, and those that a change can have made so. */
function namesToJudge(
  view: View,
  earlier: readonly string[] | undefined,
  namespaceOf: (name: string) => Namespace,
): string[] {
  const [pods, services, nodes] = [view.changes(PODS), view.changes(SERVICES), view.changes(INSTANCES)];
  if (!earlier || !pods || !services || !nodes) {
    const all = [...view.get(SERVICES).store.values()].map(({ name }) => name);
    return unique([...all, ...[...view.get(PODS).values()].flatMap(declaredNames)]);
  }
  const touched = [
    ...pods,
    ...services.flatMap(({ namespace, selector }) => namespaceOf(namespace).livePods(selector)),
  ];
  return unique([
    ...earlier,
    ...touched.flatMap((pod) => registeredNames(pod, namespaceOf(pod.namespace))),
    ...nodes.flatMap(({ instances }) => instances.map(({ service }) => service)),
  ]);
}

function registeredNames(pod: Pod, namespace: Namespace): string[] {
  return pod.injected && !pod.systemPod ? namespace.consulNames(pod) : [];
}

/** None unless the name is shared. With Consul's own namespaces, it is shared only within one of those. */
function holdersOf(name: string, view: View, namespaceOf: (name: string) => Namespace): NameHolder[] {
  const services = [...view.get(SERVICES).store.find(byServiceName, name)];
  const declaring = [...view.get(PODS).find(byDeclaredName, name)];
  const unwatched = unwatchedNamespacesWith(name, view);
  // Nearly every name is in one namespace, and costs no more than this.
  if (new Set([...services, ...declaring].map(({ namespace }) => namespace)).size + unwatched.length < 2) return [];
  const selected = services.flatMap(({ namespace, selector }) => namespaceOf(namespace).livePods(selector));
  const pods = unique([...selected, ...declaring]).filter(
    (pod) =>
      inScope(view.settings.scope, pod.namespace) && registeredNames(pod, namespaceOf(pod.namespace)).includes(name),
  );
  return [...groupBy(pods, consulNamespaceOf)].flatMap(([tenant, own]) => {
    const isRead = tenant === (view.settings.consulNamespace ?? 'default');
    const others = new Set(own.map(({ namespace }) => namespace)).size - 1 + (isRead ? unwatched.length : 0);
    return others > 0 ? own.map((pod) => ({ pod, name, others })) : [];
  });
}

/** Another cluster's entries do not count, since one service often runs in several clusters. */
function unwatchedNamespacesWith(name: string, view: View): string[] {
  const { settings } = view;
  const instances = settings.scope.namespaces && view.lastKnown(INSTANCES);
  if (!instances) return [];
  const ownershipOf = ownershipIn({ pods: view.get(PODS), hosts: view.lastKnown(NODES), instances, settings });
  const entries = [...instances.nodes.find(byInstanceName, name)].flatMap(({ node, instances: all }) =>
    all.filter(
      (each) => each.service === name && !inScope(settings.scope, each.namespace) && ownershipOf(node, each) === 'ours',
    ),
  );
  return unique(entries.map(({ namespace }) => namespace));
}

/** A team reads this, so it does not name another team's namespace. */
function observe(holders: Some<NameHolder>, view: View): Observation<never> {
  const [{ pod, name, others }] = holders;
  const workload = workloadOf(pod, view);
  const own = derivedName(`${name}-${pod.namespace}`);
  const names = isMultiPort(pod) ? undefined : { [consulKey.service]: own };
  const silenced = unique([...silencedBy(pod.annotations).flatMap(({ reasons }) => reasons), nameShared.reason]).join();
  return {
    subject: workload,
    pods: unique(holders.map((each) => each.pod)),
    message: `Its Pods register as ${quoted(name)}, and so do Pods in ${count(others, 'other namespace')}. Consul makes one service of them, so they share its traffic and its intentions.`,
    advice: [
      step('See whose they are', curl(`/v1/catalog/service/${encodeURIComponent(name)}?pretty`)),
      names && !pod.acls
        ? annotate(workload, 'Give it a Consul name of its own, and then update its callers and intentions', names)
        : 'Give it a Consul name of its own, with a Service and a ServiceAccount of that name, and then update its callers and intentions.',
      or(annotate(workload, 'silence this, if they are meant to be one service', { [ownKey.ignore]: silenced })),
    ],
    // A workload that moves is in both namespaces for a while.
    forMs: view.settings.graceMs,
  };
}
