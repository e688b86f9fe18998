// Who else has a name that a generated Service would take.
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { View } from '../../engine/module.ts';
import { consulNamespaceOf, isLive, registersItself, type Pod } from '../../model/kubernetes/pod.ts';
import { isOurs } from '../../model/kubernetes/service.ts';
import { holderIn, namesToRead, type WantedName } from '../../model/mesh/name-holders.ts';
import { byServiceName, Namespace } from '../../model/mesh/namespace.ts';
import { likelyConsulName } from '../../model/mesh/naming.ts';
import { unsafeReason } from '../../model/mesh/unsafe.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { CONSUL_NAMES, type NameAnswer } from '../../sources/consul/names/index.ts';
import { NAME_ENTRIES, together } from '../../sources/consul/names/reads.ts';
import { NODES } from '../../sources/kubernetes/nodes.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { groupBy, unique } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import type { Applicants } from './proposal.ts';

/** Without Consul namespaces, one name is one service, whichever namespace or cluster its Pods are in. */
export function holderOf(name: string, pods: Applicants['pods'], view: View): NameAnswer {
  if (name === 'consul') return { holder: "Consul's own servers" };
  const other = namespaceUsing(name, pods, view);
  if (other) return { holder: `Pods in namespace ${other}` };
  return inCatalog({ of: 'consul', name }, pods[0], view);
}

/** With no Consul address, the operator has been told to go by Kubernetes alone. */
export function inCatalog(name: Pick<WantedName, 'of' | 'name' | 'registeredAs'>, pod: Pod, view: View): NameAnswer {
  const [watched, instances] = [view.lastKnown(CONSUL_NAMES), view.lastKnown(INSTANCES)];
  const { settings, focus } = view;
  const placed = pod.annotations[consulKey.namespace] || undefined;
  const consulNamespace = placed === (settings.consulNamespace ?? 'default') ? undefined : placed;
  const wanted = { ...name, namespace: pod.namespace, consulNamespace };
  const answer = watched?.(wanted);
  // Only the read before a create may wait for Consul, and it does not go by an old answer.
  if (!instances || (answer && !(answer.old && focus?.cached))) return answer ?? {};
  const reads = namesToRead(wanted).map((each) => view.ask(NAME_ENTRIES, { name: each, consulNamespace }));
  const { entries, why } = together(reads);
  const known = { pods: view.lastKnown(PODS), hosts: view.lastKnown(NODES), instances, settings };
  const holder = holderIn(wanted, known, entries);
  return holder ? { holder } : { unchecked: why };
}

const byLikelyName: Indexer<Pod> = (pod) => (isLive(pod) && !pod.exempt ? [likelyConsulName(pod)] : []);

/** The first other namespace whose Pods are registered under this name, or would be once they had a Service. */
function namespaceUsing(name: string, own: Applicants['pods'], view: View): string | undefined {
  const [pods, services] = [view.lastKnown(PODS), view.lastKnown(SERVICES)?.store];
  if (!pods || !services) return undefined;
  const isRival = (pod: Pod): boolean => !pod.systemPod && consulNamespaceOf(pod) === consulNamespaceOf(own[0]);
  // Of two that wait, nothing tells which is meant, so both are held. Pods that have run come before any that wait.
  const hasRun = own.some(({ state }) => state === 'started');
  const namesakes = groupBy(services.find(byServiceName, name), ({ namespace }) => namespace);
  const likely = groupBy(pods.find(byLikelyName, name), ({ namespace }) => namespace);
  const others = unique([...namesakes.keys(), ...likely.keys()]).filter((other) => other !== own[0].namespace);
  return others.toSorted().find((other) => {
    const namespace = new Namespace(other, view.installation(other), pods, services);
    const hasIt = (pod: Pod): boolean =>
      registersItself(pod) ? likelyConsulName(pod) === name : namespace.consulNames(pod).includes(name);
    const wantsIt = (pod: Pod): boolean =>
      !hasRun && namespace.serving(pod).length === 0 && !unsafeReason(pod, namespace.installation);
    const byService = namesakes.get(other)?.some((service) => {
      const selected = namespace.livePods(service.selector);
      // A generated Service keeps its name between runs, and at no replicas.
      if (selected.length === 0) return isOurs(service) && consulNamespaceOf(own[0]) === 'default';
      return selected.some((pod) => isRival(pod) && hasIt(pod));
    });
    return byService === true || likely.get(other)?.some((pod) => isRival(pod) && (hasIt(pod) || wantsIt(pod)));
  });
}
