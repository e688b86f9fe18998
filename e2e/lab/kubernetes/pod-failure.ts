// The statuses that a kubelet writes for a Pod that fails.
import type { V1Container, V1ContainerState, V1ContainerStatus, V1Pod, V1PodStatus } from '@kubernetes/client-node';

export type PodFailure =
  /** In CrashLoopBackOff. `reason` is Error by default, or OOMKilled. */
  | { kind: 'crashing'; container: string; exitCode?: number; reason?: string }
  /** Running. An init container has not finished, and another is not ready. */
  | { kind: 'unready'; container: string }
  /** The kubelet cannot start it, for a reason such as ImagePullBackOff. */
  | { kind: 'blocked'; container: string; reason: string; message?: string }
  /** It has ended, and is not restarted. If it is an init container, the Pod has failed. */
  | { kind: 'exited'; container: string; exitCode?: number }
  /** All is well, but that the CNI plugin never ran. */
  | { kind: 'unredirected'; container?: undefined };

type Progress = Pick<V1ContainerStatus, 'state' | 'lastState'> & { ready?: boolean; restartCount?: number };

function exited(exitCode: number, at: number, reason = exitCode === 0 ? 'Completed' : 'Error'): V1ContainerState {
  return { terminated: { exitCode, reason, startedAt: new Date(at - 1000), finishedAt: new Date(at) } };
}

function progressOf(failure: PodFailure, since: number, now: number): Progress {
  if (failure.kind === 'blocked') return { state: { waiting: { reason: failure.reason, message: failure.message } } };
  if (failure.kind === 'exited') return { state: exited(failure.exitCode ?? 0, since) };
  if (failure.kind !== 'crashing') return { state: { running: { startedAt: new Date(since) } } };
  return {
    state: { waiting: { reason: 'CrashLoopBackOff', message: 'back-off 5m0s restarting failed container' } },
    lastState: exited(failure.exitCode ?? 1, now, failure.reason),
    restartCount: 9,
  };
}

/** The Pod was started at `since`, and has had this failure from then on. */
export function failingStatus({ spec }: V1Pod, failure: PodFailure, since: number, now = Date.now()): V1PodStatus {
  const inits = spec?.initContainers ?? [];
  const all = [...inits, ...(spec?.containers ?? [])];
  const at = all.findIndex(({ name }) => name === failure.container);
  if (failure.container && at < 0) throw new Error(`the Pod has no container ${failure.container}`);
  const initialized = at < 0 || at >= inits.length;
  const progress = (container: V1Container, index: number): Progress => {
    if (index === at) return progressOf(failure, since, now);
    if (!initialized && index > at) return { state: { waiting: { reason: 'PodInitializing' } } };
    const isDone = index < inits.length && !container.restartPolicy;
    return { ready: true, state: isDone ? exited(0, since) : { running: { startedAt: new Date(since) } } };
  };
  const statuses = all.map((container, index): V1ContainerStatus => {
    const { name, image = '' } = container;
    const { ready = false, restartCount = 0, ...states } = progress(container, index);
    return { name, image, imageID: '', ready, restartCount, started: Boolean(states.state?.running), ...states };
  });
  const conditions = {
    PodScheduled: true,
    PodReadyToStartContainers: true,
    Initialized: initialized,
    ContainersReady: at < 0,
    Ready: at < 0,
  };
  return {
    phase: initialized ? 'Running' : failure.kind === 'exited' ? 'Failed' : 'Pending',
    startTime: new Date(since),
    conditions: Object.entries(conditions).map(([type, value]) => ({
      type,
      status: value ? 'True' : 'False',
      lastTransitionTime: new Date(since),
    })),
    initContainerStatuses: statuses.slice(0, inits.length),
    containerStatuses: statuses.slice(inits.length),
  };
}
