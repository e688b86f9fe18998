import { consulKey, silencedBy } from '../../model/annotations.ts';
import { groupBy, unique } from '../../util/collections.ts';
import type { Problem } from '../../model/problem.ts';
import type { NodeInstances } from '../../model/instance.ts';
import { isLive, podReference, type Pod } from '../../model/pod.ts';
import { count, listOf } from '../../util/text.ts';
import { referenceTo, type Workload } from '../../model/workload.ts';
import { run, step, steps, touchEndpoints } from '../../model/advice.ts';
import { annotationFaults } from '../workloads/annotations/index.ts';
import { unsafeReason } from '../workloads/unsafe.ts';
import { byName, lacksService, type Namespace } from '../../model/namespace.ts';

const REASON = 'PodNotRegistered';
const INJECTOR = ['-n', 'consul', '-l', 'component=connect-injector'];
const INJECTOR_LOG = step(
  "Read the injector's log, in Consul's namespace",
  run('kubectl', ['logs', ...INJECTOR, '--tail', '100']),
);

/** The Pods that consul-k8s has all it needs to register, and that have no entry. */
export function unregisteredPods(
  pods: readonly Pod[],
  nodes: readonly NodeInstances[],
  namespaceOf: (name: string) => Namespace | undefined,
  consulNamespace = 'default',
): Pod[] {
  const registered = new Set<string>();
  for (const { instances } of nodes) {
    for (const { namespace, pod, podUid } of instances) registered.add(podUid ?? `${namespace}/${pod}`);
  }
  const isServed = (pod: Pod): boolean => {
    const namespace = namespaceOf(pod.namespace);
    return namespace !== undefined && !lacksService(pod, namespace);
  };
  return pods.filter(
    (pod) =>
      pod.address &&
      !registered.has(pod.uid) &&
      !registered.has(`${pod.namespace}/${pod.name}`) &&
      isLive(pod) &&
      pod.injected &&
      !pod.systemPod &&
      // We read one Consul namespace, so a Pod in another would only seem to be missing.
      (pod.annotations[consulKey.namespace] || 'default') === consulNamespace &&
      !silencedBy(pod.annotations).includes(REASON) &&
      // These have findings of their own, which name the cause.
      !unsafeReason(pod) &&
      annotationFaults(pod).length === 0 &&
      pod.unknownProbePort === undefined &&
      isServed(pod),
  );
}

/** Many Pods of several workloads at once point to the one thing that they share. */
export function isWidespread(pods: readonly Pod[]): boolean {
  const controllers = unique(pods.map((pod) => pod.controller?.uid ?? pod.uid)).length;
  return controllers >= 5 || (controllers >= 3 && pods.length >= 10);
}

export function controllerStalled(pods: readonly Pod[]): Problem<never> {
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
        step(
          'A restart makes it register every Pod again',
          run('kubectl', ['rollout', 'restart', 'deployment', ...INJECTOR]),
        ),
      ),
    },
  };
}

export function podsNotRegistered(found: readonly (readonly [Pod, Workload])[]): Problem<never>[] {
  const reported = found.filter(([, workload]) => !workload.terminating && !workload.silenced?.includes(REASON));
  return [...groupBy(reported, ([, workload]) => workload.uid).values()].map((group) => {
    const [[, workload]] = group;
    const { kind, namespace, name, uid } = workload;
    const pods = group.map(([pod]) => pod).toSorted(byName);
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
        message: `Pod ${listOf(
          pods.map((pod) => pod.name),
          3,
        )} has an address and a Service, but no entry in the catalog, so the mesh cannot reach it.`,
        advice: steps(
          step('consul-k8s registers only when Endpoints change, so make it look again', touchEndpoints(namespace)),
          INJECTOR_LOG,
        ),
      },
    };
  });
}
