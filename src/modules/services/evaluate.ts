import type { Owners } from '../../inputs/owners.ts';
import { getOrCreate, memoised, unique } from '../../util/collections.ts';
import type { Problem, ServiceAction } from '../../model/problem.ts';
import { consulKey } from '../../model/annotations.ts';
import { consulName, type Pod } from '../../model/pod.ts';
import { isOurs, type Service } from '../../model/service.ts';
import { isBuiltIn, type Workload } from '../../model/workload.ts';
import { diagnose, troubledPods } from './diagnose.ts';
import { byName, Namespace } from '../../model/namespace.ts';
import type { ClusterView } from '../../model/rule.ts';
import { serviceOwner } from './service-missing.ts';
import { awaitingCleanup } from './cleanup.ts';

/** Looks up the workloads that the rules will ask for, then runs them. */
export async function surveyNamespace(
  selected: Namespace,
  lookUp: Pick<Owners, 'workloadOf' | 'read' | 'listedBy'>,
  clusterView: ClusterView,
): Promise<Problem<ServiceAction>[]> {
  const namespace = await withManualEndpoints(selected, lookUp);
  const workloadsOf = (pods: readonly Pod[]): Promise<[Pod, Workload][]> =>
    Promise.all(pods.map(async (pod): Promise<[Pod, Workload]> => [pod, await lookUp.workloadOf(pod)]));

  const troubled = await workloadsOf(troubledPods(namespace));
  const selectors = unique(troubled.map(([pod, workload]) => serviceOwner(workload, pod).selector));
  const matched = await workloadsOf(unique(selectors.flatMap((selector) => namespace.livePods(selector))));
  const references = awaitingCleanup(namespace).map(({ marks }) => marks.owner);
  const owners = await Promise.all(references.filter(isBuiltIn).map((owner) => lookUp.read(namespace.name, owner)));
  return diagnose({
    ...clusterView,
    namespace,
    workloads: new Map([...troubled, ...matched]),
    owners: new Map(owners.map((owner) => [owner.uid, owner])),
  });
}

async function withManualEndpoints(namespace: Namespace, lookUp: Pick<Owners, 'listedBy'>): Promise<Namespace> {
  // The API server writes those of its own Service, which every cluster has.
  const mayListPods = ({ manual, name }: Service): boolean =>
    manual && !(namespace.name === 'default' && name === 'kubernetes');
  if (!namespace.services.some(mayListPods) || namespace.withoutUserService().length === 0) return namespace;
  const services = await Promise.all(
    namespace.services.map(async (service) =>
      mayListPods(service) ? { ...service, listed: await lookUp.listedBy(service) } : service,
    ),
  );
  return new Namespace(namespace.name, namespace.all, services);
}

/** Without Consul namespaces, one name is one service, whichever Kubernetes namespace its Pods are in. */
export function nameHolderAmong(namespaces: () => readonly Namespace[]): ClusterView['nameHolder'] {
  let holders: Map<string, string[]> | undefined;
  return (name, pod) => {
    // Indexed on first use, since asking every namespace about every missing Service would take quadratic time.
    if (!holders) {
      holders = new Map();
      for (const namespace of namespaces().toSorted(byName)) {
        for (const taken of userNames(namespace)) getOrCreate(holders, taken, () => []).push(namespace.name);
      }
    }
    const holder = holders.get(fullName(name, pod))?.find((other) => other !== pod.namespace);
    return holder && `Pods in namespace ${holder}`;
  };
}

/** The Consul names under which users' Services register a namespace's Pods. */
const userNames = memoised((namespace: Namespace): ReadonlySet<string> => {
  const names = new Set<string>();
  for (const pod of namespace.applications) {
    for (const service of namespace.serving(pod))
      if (!isOurs(service)) names.add(fullName(consulName(pod, service.name), pod));
  }
  return names;
});

function fullName(name: string, pod: Pod): string {
  const consulNamespace = pod.annotations[consulKey.namespace];
  return consulNamespace === undefined ? name : `${consulNamespace}/${name}`;
}
