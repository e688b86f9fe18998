// The Pods that checks judge. A finding is reported on their workload.
import type { CheckScope } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import type { NamespaceView } from '../../engine/namespace-view.ts';
import type { ObjectKind } from '../../engine/object-check.ts';
import { isLive, type Pod } from '../../model/kubernetes/pod.ts';
import type { ServiceAction } from '../../model/kubernetes/service.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { reachOf, type Namespace } from '../../model/mesh/namespace.ts';
import { NODE_STATES } from '../../sources/kubernetes/node-readiness.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { unique } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import { checked, namespaces, repairedNamespaces } from './namespaces.ts';

export type PodKind<A = never> = ObjectKind<Pod, Workload, NamespaceView, A>;

/** A sample, so that a failure on every Node does not read them all. */
const NODES_READ = 10;

const byLiveness: Indexer<Pod> = (pod) => (isLive(pod) ? ['live'] : []);

/** The checks of one pass share one search. */
const touchedIn = new WeakMap<Namespace, readonly Pod[] | undefined>();

/** Every live Pod that is in the mesh or asks to be, consul-k8s's own too. */
export const livePods: PodKind = {
  scope: namespaces,
  all: (view) => view.get(PODS).find(byLiveness, 'live', view.namespace.name),
  touched(view) {
    if (!touchedIn.has(view.namespace)) touchedIn.set(view.namespace, touchedPods(view));
    return touchedIn.get(view.namespace);
  },
  // No event tells of a change to Endpoints that are written by hand.
  isVolatile: (pod, { namespace }) => namespace.selecting(pod).some(({ manual }) => manual),
  subjectOf: (pod, view) => view.workloadOf(pod),
  podsOf: (pods) => pods,
};

/** The live Pods of applications, wherever the webhook would inject them. */
export const meshPods: PodKind = { ...livePods, includes: ({ systemPod, exempt }) => !systemPod && !exempt };

/** The same, for a check whose plan creates or withdraws a Service. */
export const repairablePods: PodKind<ServiceAction> = { ...meshPods, scope: repairedNamespaces };

/** For Pods that are few. A change to any other Pod then costs nothing. */
export function podsThat(name: string, matches: (pod: Pod) => boolean): PodKind {
  const index: Indexer<Pod> = (pod) => (matches(pod) ? [name] : []);
  const among = (view: View, namespace: string): ReadonlySet<Pod> => view.get(PODS).find(index, name, namespace);
  const scope: CheckScope<NamespaceView, never> = {
    ...namespaces,
    name,
    keys: (view) => checked(view, view.get(PODS).namespaces()).filter((each) => among(view, each).size > 0),
    triggers: [
      on(PODS, (pod) => (matches(pod) ? [pod.namespace] : [])),
      on(SERVICES, ({ namespace }, view) => (among(view, namespace).size > 0 ? [namespace] : [])),
    ],
  };
  return { ...livePods, scope, all: (view) => among(view, view.namespace.name) };
}

const failing = podsThat('failing Pods', ({ failures }) => failures !== undefined);

/** The Pods whose own status shows a failure of one of Consul's containers. */
export const failingPods: PodKind = {
  ...failing,
  scope: { ...failing.scope, lookups: [...(failing.scope.lookups ?? []), NODE_STATES] },
  confirm: (pods, view) =>
    offLostNodes(pods, ({ nodeName, state }) => (nodeName && state !== 'finished' ? nodeName : undefined), view),
};

/** A Pod on a lost Node keeps the status that its kubelet last wrote, so it is left out. */
export function offLostNodes<T>(pods: readonly T[], nodeOf: (pod: T) => string | undefined, view: View): T[] {
  const sample = pods.slice(0, NODES_READ).filter((pod) => !isLostNode(nodeOf(pod), view));
  return sample.length > 0 ? [...sample, ...pods.slice(NODES_READ)] : [];
}

/** A Node that cannot be read is taken to be there. */
export function isLostNode(name: string | undefined, view: View): boolean {
  if (name === undefined) return false;
  const node = view.ask(NODE_STATES, name);
  return node.known && node.value.lost;
}

function touchedPods({ namespace, changes, get }: NamespaceView): Pod[] | undefined {
  const [pods, services] = [changes(PODS), changes(SERVICES)];
  if (!pods || !services) return undefined;
  const listed = namespace.hasOwnServices ? [...namespace.endpoints.listing.keys()] : [];
  const touched = [
    ...pods,
    ...unique(services.map((service) => namespace.livePods(reachOf(service)))).flat(),
    ...listed.flatMap((name) => get(PODS).get(namespace.name, name) ?? []),
  ];
  // Whether a Service of ours is in the way depends on all the Pods that it reaches.
  const shared = unique(touched.flatMap((pod) => namespace.reaching(pod)));
  return [...touched, ...shared.flatMap((service) => namespace.livePods(reachOf(service)))];
}
