import type { Owners } from '../kube/owners.ts';
import { unique } from '../mesh/collections.ts';
import type { Drift, ServiceAction } from '../mesh/drift.ts';
import { consulKey } from '../mesh/annotations.ts';
import type { Pod } from '../mesh/pod.ts';
import { isBuiltIn, type Workload } from '../mesh/workload.ts';
import { diagnose, troubledPods } from '../rules/diagnose.ts';
import type { Namespace } from '../rules/namespace.ts';
import type { Surroundings } from '../rules/rule.ts';
import { serviceOwner } from '../rules/service-missing.ts';
import { awaitingUpkeep } from '../rules/upkeep.ts';

/** Looks up the workloads that the rules will ask for, then runs them. */
export async function surveyNamespace(
  namespace: Namespace,
  lookUp: Pick<Owners, 'workloadOf' | 'read'>,
  surroundings: Surroundings,
): Promise<Drift<ServiceAction>[]> {
  const workloadsOf = (pods: readonly Pod[]): Promise<[Pod, Workload][]> =>
    Promise.all(pods.map(async (pod): Promise<[Pod, Workload]> => [pod, await lookUp.workloadOf(pod)]));

  const troubled = await workloadsOf(troubledPods(namespace));
  const selectors = unique(troubled.map(([pod, workload]) => serviceOwner(workload, pod).selector));
  const matched = await workloadsOf(unique(selectors.flatMap((selector) => namespace.livePods(selector))));
  const references = awaitingUpkeep(namespace).map(({ marks }) => marks.owner);
  const owners = await Promise.all(references.filter(isBuiltIn).map((owner) => lookUp.read(namespace.name, owner)));
  return diagnose({
    ...surroundings,
    namespace,
    workloads: new Map([...troubled, ...matched]),
    owners: new Map(owners.map((owner) => [owner.uid, owner])),
  });
}

/** Without Consul namespaces, one name is one service, whichever Kubernetes namespace its Pods are in. */
export function nameHolderAmong(namespaces: () => readonly Namespace[]): Surroundings['nameHolder'] {
  return (name, pod) => {
    const sharesName = (other: Pod): boolean =>
      other.annotations[consulKey.namespace] === pod.annotations[consulKey.namespace];
    const [holder] = namespaces()
      .filter((other) => other.name !== pod.namespace && other.registeredAs(name).some(sharesName))
      .map((other) => other.name)
      .toSorted();
    return holder && `Pods in namespace ${holder}`;
  };
}
