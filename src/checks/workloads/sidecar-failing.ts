import { annotate, restart, step, steps, type Advice, type Step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { NamespaceView } from '../../engine/namespace-view.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { hasLooped, isLocal, logOf, type ContainerFailure } from '../../model/kubernetes/pod-failures.ts';
import { usesClientAgent, type Pod } from '../../model/kubernetes/pod.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { quantityToScalar } from '../../util/quantity.ts';
import { componentFailing } from '../control-plane/component-failing.ts';
import { consulNoLeader } from '../control-plane/consul-no-leader.ts';
import { failingPods } from '../kinds/pods.ts';
import { podNotRegistered } from '../registration/pod-not-registered.ts';
import { registrationWrong } from '../registration/registration-wrong.ts';
import { serviceMissing } from '../services/service-missing.ts';
import { andOthers, currentFailure, describeContainer, inInstallation, lookAt, unblock } from './container-failure.ts';
import { hostNetworkInjected } from './host-network-injected.ts';
import { localCauses, nodeFailing } from './node-failing.ts';

const GRACE_PERIODS = 2;
const MEMORY_LIMIT = 'consul.hashicorp.com/sidecar-proxy-memory-limit';
const LEAST_ADVISED_MIB = 128;

export const sidecarFailing = objectCheck({
  reason: 'SidecarFailing',
  summary: 'A sidecar keeps crashing, or does not become ready.',
  severity: 'error',
  alerts: { error: 'WorkloadBroken' },
  steps: ['sidecar ready', 'passing'],
  // A sidecar gets its configuration from a server, by its Pod's entry in the catalog.
  causedBy: [
    componentFailing,
    consulNoLeader,
    nodeFailing,
    serviceMissing,
    podNotRegistered,
    registrationWrong,
    hostNetworkInjected,
  ],
  on: failingPods,

  find(pod, view) {
    const failure = currentFailure(pod.failures?.sidecar, view);
    return failure && isFailing(failure, view) && failure;
  },

  describe({ subject: workload, objects: pods, found }, view) {
    const [[pod], [failure]] = [pods, found];
    return {
      message: [
        `The ${pod.systemPod ? 'proxy' : 'sidecar'} ${failure.container} of Pod ${pod.name} ${describeContainer(failure) ?? 'runs but is not ready'}.`,
        'While it is not ready, the Pod gets no traffic from the mesh.',
        andOthers(pods),
      ],
      advice: adviceFor(pod, failure, workload, view),
      causedBy: found.some(isLocal) ? localCauses(pod) : undefined,
      log: logOf(pod, failure),
    };
  },
});

function isFailing(failure: ContainerFailure, { reached, settings: { graceMs } }: NamespaceView): boolean {
  const { since, began, exit } = failure;
  // Crashes in the first minutes are a start that waits for Consul.
  if (exit && hasLooped(failure) && exit.at >= began + GRACE_PERIODS * graceMs) return true;
  return since !== undefined && reached(since + GRACE_PERIODS * graceMs);
}

function adviceFor(pod: Pod, failure: ContainerFailure, workload: Workload, view: NamespaceView): Advice {
  const image = usesClientAgent(pod) ? 'global.imageEnvoy' : 'global.imageConsulDataplane';
  if (failure.blocked)
    return steps(lookAt(pod, failure), unblock(failure, image), restart(workload, 'Then replace the Pods'));
  if (failure.exit?.outOfMemory) return steps(moreMemory(pod, failure, workload));
  return steps(
    lookAt(pod, failure),
    step(
      "It needs a Consul server's gRPC port, 8502 by default. Check that no NetworkPolicy is in the way, and that the servers are ready",
      sh`kubectl get pods ${inInstallation(view)} -l app=consul,component=server`,
    ),
    restart(workload, 'If it has lost its token or its entry, new Pods get new ones'),
  );
}

function moreMemory({ systemPod }: Pod, { memoryLimit }: ContainerFailure, workload: Workload): Step | string {
  if (!memoryLimit) return 'Its node ran out of memory. Give it a memory request, or the node fewer Pods.';
  if (systemPod) return "Raise its memory limit in Consul's chart, or in its GatewayClassConfig.";
  const doubled = Math.ceil((2 * Number(quantityToScalar(memoryLimit))) / 2 ** 20);
  return annotate(workload, 'Raise its memory limit', { [MEMORY_LIMIT]: `${Math.max(doubled, LEAST_ADVISED_MIB)}Mi` });
}
