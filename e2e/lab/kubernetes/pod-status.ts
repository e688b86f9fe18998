import type { V1Container, V1ContainerState, V1ContainerStatus, V1Pod, V1PodStatus } from '@kubernetes/client-node';

function containerStatus({ name, image = '' }: V1Container, state: V1ContainerState, ready = false): V1ContainerStatus {
  return { name, image, imageID: '', restartCount: 0, ready, started: state.running !== undefined, state };
}

function waiting(container: V1Container): V1ContainerStatus {
  return containerStatus(container, { waiting: { reason: 'PodInitializing' } });
}

function exited(exitCode: number): V1ContainerState {
  const now = new Date();
  return { terminated: { exitCode, reason: exitCode === 0 ? 'Completed' : 'Error', startedAt: now, finishedAt: now } };
}

function conditions(values: Record<string, boolean>): V1PodStatus['conditions'] {
  return Object.entries({ PodScheduled: true, ...values }).map(([type, value]) => ({
    type,
    status: value ? 'True' : 'False',
    lastTransitionTime: new Date(),
  }));
}

/** Accepted by its Node, with no sandbox and so no address. */
export function accepted({ spec }: V1Pod, hostIP: string): V1PodStatus {
  return {
    phase: 'Pending',
    hostIP,
    hostIPs: [{ ip: hostIP }],
    startTime: new Date(),
    conditions: conditions({ Initialized: !spec?.initContainers, ContainersReady: false, Ready: false }),
    initContainerStatuses: spec?.initContainers?.map(waiting),
    containerStatuses: spec?.containers.map(waiting),
  };
}

/** The first `finished` init containers are done. The next one runs, or with none left, the Pod does. */
export function started({ spec }: V1Pod, podIP: string, finished: number): V1PodStatus {
  const initContainers = spec?.initContainers ?? [];
  const ready = finished === initContainers.length;
  const running = { running: { startedAt: new Date() } };
  return {
    phase: ready ? 'Running' : 'Pending',
    podIP,
    podIPs: [{ ip: podIP }],
    conditions: conditions({ Initialized: ready, ContainersReady: ready, Ready: ready }),
    initContainerStatuses: initContainers.map((container, index) => {
      // A native sidecar never exits: the next container starts once it is up.
      if (index < finished) return containerStatus(container, container.restartPolicy ? running : exited(0), true);
      return index === finished ? containerStatus(container, running) : waiting(container);
    }),
    containerStatuses: spec?.containers.map((each) => (ready ? containerStatus(each, running, true) : waiting(each))),
  };
}

export function ended({ status }: V1Pod, phase: 'Succeeded' | 'Failed'): V1PodStatus {
  const stop = (container: Readonly<V1ContainerStatus>) =>
    container.state?.running
      ? { ...container, ready: false, started: false, state: exited(phase === 'Succeeded' ? 0 : 1) }
      : container;
  return {
    phase,
    conditions: conditions({ Initialized: status?.phase === 'Running', ContainersReady: false, Ready: false }),
    initContainerStatuses: status?.initContainerStatuses?.map(stop),
    containerStatuses: status?.containerStatuses?.map(stop),
  };
}
