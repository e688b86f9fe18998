import { restart, step, steps, type Advice } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { NamespaceView } from '../../engine/namespace-view.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { isLocal, logOf, type ContainerFailure } from '../../model/kubernetes/pod-failures.ts';
import { usesClientAgent, type Pod } from '../../model/kubernetes/pod.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { invalidAnnotation } from '../annotations/invalid-annotation.ts';
import { resourceNotReady } from '../config/resource-not-ready.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { failingPods } from '../kinds/pods.ts';
import { readInjectorLog } from '../registration/controller.ts';
import { podNotRegistered } from '../registration/pod-not-registered.ts';
import { registrationWrong } from '../registration/registration-wrong.ts';
import { multipleServices } from '../services/multiple-services.ts';
import { serviceMissing } from '../services/service-missing.ts';
import { targetPortMissing } from '../services/target-port-missing.ts';
import { andOthers, currentFailure, describeContainer, inInstallation, lookAt, unblock } from './container-failure.ts';
import { hostNetworkInjected } from './host-network-injected.ts';
import { asLive, visibleCause } from './init-causes.ts';
import { localCauses, nodeFailing } from './node-failing.ts';
import { serviceAccountMismatch } from './service-account-mismatch.ts';

/** One attempt lasts two minutes. */
const GRACE_PERIODS = 3;
/** The kubelet waits up to five minutes between attempts. */
const BACKOFF_GRACE_PERIODS = 6;
/** A failed Pod is kept for days, and soon says little of the next run. */
const FAILED_FOR_MS = 3_600_000;

export const initFailing = objectCheck({
  reason: 'InitFailing',
  summary: "Consul's init container does not finish, so the Pod cannot start.",
  severity: 'error',
  alerts: { error: 'WorkloadBroken' },
  steps: ['past init'],
  causedBy: [
    ...OUTAGES,
    nodeFailing,
    resourceNotReady,
    serviceMissing,
    hostNetworkInjected,
    invalidAnnotation,
    serviceAccountMismatch,
    multipleServices,
    targetPortMissing,
    podNotRegistered,
    registrationWrong,
  ],
  on: failingPods,

  find(pod, view) {
    const failure = currentFailure(pod.failures?.init, view);
    return failure && isFailing(pod, failure, view) && failure;
  },

  describe({ subject: workload, objects: pods, found }, view) {
    const [[pod], [failure]] = [pods, found];
    const cause = isLocal(failure) ? undefined : visibleCause(pod, view);
    return {
      message: [
        `Consul's init container ${failure.container} of Pod ${pod.name} ${describeContainer(failure) ?? 'is still waiting'}.`,
        pod.state === 'finished' ? 'So the Pod has failed.' : 'So the Pod cannot start.',
        cause?.fact,
        andOthers(pods),
      ],
      advice: [lookAt(pod, failure), ...(cause ? [cause.cure] : adviceFor(pod, failure, workload, view))],
      causedBy: found.some(isLocal) ? localCauses(pod) : undefined,
      log: logOf(pod, failure),
    };
  },
});

function isFailing(pod: Pod, failure: ContainerFailure, view: NamespaceView): boolean {
  const { graceMs } = view.settings;
  if (!view.reached((failure.since ?? failure.began) + GRACE_PERIODS * graceMs)) return false;
  const fixedAt = isLocal(failure) ? undefined : lateServiceAt(pod, view);
  if (pod.state !== 'finished') return fixedAt === undefined || view.reached(fixedAt + BACKOFF_GRACE_PERIODS * graceMs);
  const failedAt = failure.exit?.at ?? failure.began;
  return (fixedAt ?? 0) < failedAt && !view.reached(failedAt + FAILED_FOR_MS) && !isOvertaken(pod, view);
}

/** When the Pod got a Service that it had long been without. Its wait until then is explained. */
function lateServiceAt(pod: Pod, { namespace, settings }: NamespaceView): number | undefined {
  const newest = Math.max(...namespace.serving(asLive(pod)).map(({ createdAt = 0 }) => createdAt));
  return newest > (pod.createdAt ?? Infinity) + settings.graceMs ? newest : undefined;
}

/** A later try or run has got past the init container. */
function isOvertaken(failed: Pod, { namespace, workloadOf }: NamespaceView): boolean {
  return namespace
    .pods(workloadOf(failed).selector)
    .some(
      ({ createdAt = 0, state, failures }) =>
        createdAt >= (failed.createdAt ?? 0) && (state === 'started' || (state === 'finished' && !failures?.init)),
    );
}

function adviceFor(pod: Pod, failure: ContainerFailure, workload: Workload, view: NamespaceView): Advice {
  const replace = restart(workload, 'Once that is fixed, replace the Pods');
  if (failure.blocked) {
    return steps(
      unblock(failure, failure.container === 'copy-consul-bin' ? 'global.image' : 'global.imageK8S'),
      replace,
    );
  }
  if (failure.exit?.outOfMemory) {
    const value = pod.systemPod ? 'its memory limit' : 'connectInject.initContainer.resources.limits.memory';
    return steps(`Raise ${value} in Consul's chart.`, replace);
  }
  if (pod.gateway) {
    const purpose = `It logs in to Consul's servers, and then waits until consul-k8s has registered the ${pod.gateway.kind}. If that does not happen, see why`;
    return steps(readInjectorLog(view.namespace.installation, purpose), replace);
  }
  const throughAgent = usesClientAgent(pod);
  const component = `app=consul,component=${throughAgent ? 'client' : 'server'}`;
  return steps(
    step(
      throughAgent
        ? "It needs a ready client agent on the Pod's node"
        : 'It needs the Consul servers, on 8502 and on 8500 or 8501. Check that no NetworkPolicy is in the way, and that they are ready',
      sh`kubectl get pods ${inInstallation(view)} -l ${component} -o wide`,
    ),
    pod.acls &&
      "If its login is refused, check the auth method's binding rule, and that Consul reaches the API server.",
    pod.redirection === 'init' &&
      'If iptables fails, the node or a security policy denies it NET_ADMIN or the nat table.',
    replace,
  );
}
