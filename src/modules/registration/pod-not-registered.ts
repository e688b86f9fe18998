import type { View } from '../../contracts/module.ts';
import { workloadOf } from '../../inputs/workloads.ts';
import { onInjector, step, steps, touchEndpoints } from '../../model/advice.ts';
import { byName } from '../../model/namespace.ts';
import { podReference, type Pod } from '../../model/pod.ts';
import type { Problem } from '../../model/problem.ts';
import { referenceTo, type Workload } from '../../model/workload.ts';
import { groupBy, unique } from '../../util/collections.ts';
import { count, listOf } from '../../util/text.ts';

const REASON = 'PodNotRegistered';
const INJECTOR_LOG = step("Read the injector's log", onInjector('logs', '--tail', '100'));
/** A stalled controller can leave thousands of workloads behind, and reading this many of them settles the matter. */
const SAMPLE = 50;

export function podsNotRegistered(overdue: readonly Pod[], view: View): Problem<never>[] {
  const isReported = ([pod]: readonly [Pod, ...Pod[]]): boolean => {
    const { terminating, silenced } = workloadOf(pod, view);
    return !terminating && !silenced?.includes(REASON);
  };
  const groups = [...groupBy(overdue.toSorted(byName), controllerOf).values()];
  const [sampled, rest] = [groups.slice(0, SAMPLE).filter(isReported), groups.slice(SAMPLE)];
  const pods = [...sampled, ...(isWidespread(sampled.flat()) ? rest : rest.filter(isReported))].flat();
  if (isWidespread(pods)) return [controllerStalled(pods)];
  const byWorkload = groupBy(pods.toSorted(byName), (pod) => workloadOf(pod, view).uid);
  return [...byWorkload.values()].map((group) => notRegistered(workloadOf(group[0], view), group));
}

function controllerOf({ controller, uid }: Pod): string {
  return controller?.uid ?? uid;
}

/** Many Pods of several workloads at once point to the one thing that they share. */
export function isWidespread(pods: readonly Pod[]): boolean {
  const controllers = unique(pods.map(controllerOf)).length;
  return controllers >= 5 || (controllers >= 3 && pods.length >= 10);
}

function controllerStalled(pods: readonly Pod[]): Problem<never> {
  const namespaces = unique(pods.map(({ namespace }) => namespace)).toSorted();
  return {
    id: `${REASON}/controller`,
    evidence: '',
    settled: true,
    objects: [],
    finding: {
      reason: REASON,
      severity: 'error',
      subject: { kind: 'Controller', name: 'consul-connect-injector' },
      message: `${count(pods.length, 'Pod')} in ${listOf(namespaces)} have an address and a Service, but no entry in the catalog. consul-k8s's endpoints controller is not registering them.`,
      advice: steps(
        INJECTOR_LOG,
        step('A restart makes it register every Pod again', onInjector('rollout', 'restart', 'deployment')),
      ),
    },
  };
}

function notRegistered(workload: Workload, pods: readonly Pod[]): Problem<never> {
  const { kind, namespace, name, uid } = workload;
  const names = pods.map((pod) => pod.name);
  const waiting = pods.filter((pod) => pod.state === 'waiting' && pod.uid !== uid).slice(0, 10);
  return {
    id: `${REASON}/${namespace}/${name}/${uid}`,
    evidence: '',
    settled: true,
    objects: [referenceTo(workload), ...waiting.map(podReference)],
    finding: {
      reason: REASON,
      severity: 'error',
      subject: { kind, namespace, name },
      message: `Pod ${listOf(names, 3)} has an address and a Service, but no entry in the catalog, so the mesh cannot reach it.`,
      advice: steps(
        step('consul-k8s registers only when Endpoints change, so make it look again', touchEndpoints(namespace)),
        INJECTOR_LOG,
      ),
    },
  };
}
