// The scopes of the checks on Pods and Services. Their keys are namespaces.
import type { CheckScope } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { viewOfNamespace, type NamespaceView } from '../../engine/namespace-view.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { isOurs, type Service, type ServiceAction } from '../../model/kubernetes/service.ts';
import { cleanup, mayNeedCleanup } from '../../repairs/services/cleanup.ts';
import { serviceRepair } from '../../repairs/services/index.ts';
import { release } from '../../repairs/services/release.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { CONSUL_NAMES } from '../../sources/consul/names/index.ts';
import { NAME_ENTRIES } from '../../sources/consul/names/reads.ts';
import { ENDPOINTS } from '../../sources/kubernetes/endpoints.ts';
import { NODES } from '../../sources/kubernetes/nodes.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { WORKLOAD_LOOKUPS } from '../../sources/kubernetes/workloads/index.ts';
import { unique } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';

export const namespaces: CheckScope<NamespaceView, never> = {
  name: 'namespaces',
  needs: [PODS, SERVICES],
  lookups: [...WORKLOAD_LOOKUPS, ENDPOINTS],
  keys: (view) => checked(view, [...view.get(PODS).namespaces(), ...view.get(SERVICES).store.namespaces()]),
  triggers: [on(PODS, ({ namespace }) => [namespace]), on(SERVICES, ({ namespace }) => [namespace])],
  view: viewOfNamespace,
  gatherMs: 1000,
  settle: 'services',
};

const byUnfinished: Indexer<Service> = (service) =>
  (isOurs(service) ? mayNeedCleanup(service) : service.leftovers) ? ['unfinished'] : [];

const byWaiting: Indexer<Pod> = ({ state }) => (state === 'waiting' ? ['waiting'] : []);

/** For the checks that create or withdraw a Service. Each change is evaluated at once, and Pods that wait come first. */
export const repairedNamespaces: CheckScope<NamespaceView, ServiceAction> = {
  ...namespaces,
  name: 'services',
  keys(view) {
    const waiting = [...view.get(PODS).find(byWaiting, 'waiting')].map(({ namespace }) => namespace);
    return unique([...checked(view, waiting), ...namespaces.keys(view)]);
  },
  optional: [NODES, INSTANCES, CONSUL_NAMES],
  lookups: [...WORKLOAD_LOOKUPS, ENDPOINTS, NAME_ENTRIES],
  triggers: [...(namespaces.triggers ?? []), on(CONSUL_NAMES, (namespace) => [namespace])],
  gatherMs: 0,
  repair: serviceRepair,
  cleanup: (view) =>
    [...view.get(SERVICES).store.find(byUnfinished, 'unfinished', view.namespace.name)].flatMap((service) =>
      isOurs(service) ? cleanup(service, view) : release(service, view),
    ),
};

/** Those of these namespaces that this install answers for. */
export function checked({ settings }: View, names: readonly string[]): string[] {
  return unique(names)
    .filter((name) => inScope(settings.scope, name))
    .toSorted();
}
