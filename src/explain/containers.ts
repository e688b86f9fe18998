// The steps that a Pod's own status answers.
import { describePod, step } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import { jobHeldOpen } from '../checks/workloads/job-held-open.ts';
import { logOf, type ContainerFailure } from '../model/kubernetes/pod-failures.ts';
import type { Container } from '../sources/kubernetes/pods/container-status.ts';
import type { TargetPod } from './members.ts';
import type { InjectedPod, StepFailure } from './step.ts';

const SIDECAR = /^(consul-dataplane|envoy-sidecar)(-|$)/;

export function initFailure(member: InjectedPod): StepFailure | undefined {
  const { state, failures, systemPod, address } = member.mesh;
  const [first] = member.unready;
  // A gateway is not injected, so only its containers tell how far it is.
  const isPast = systemPod && (!first || (address !== undefined && member.containers.includes(first.name)));
  if (!failures?.init && (state === 'started' || isPast)) return undefined;
  if (failures?.init) return containerFailure(member, failures.init.container, 'has not finished', failures.init);
  if (!first || !address) return notStarted(member);
  return { ...containerFailure(member, first.name, 'has not finished'), causes: [] };
}

export function sidecarFailure(member: InjectedPod): StepFailure | undefined {
  const { sidecar } = member.mesh.failures ?? {};
  if (sidecar?.since !== undefined) return containerFailure(member, sidecar.container, 'is not ready', sidecar);
  const waiting = member.unready.find(({ name }) => SIDECAR.test(name));
  return waiting && containerFailure(member, waiting.name, 'is not ready');
}

/** consul-k8s marks a Pod's entries critical for as long as Kubernetes calls it unready. */
export function readinessFailure(member: InjectedPod): StepFailure | undefined {
  if (member.mesh.readySince !== undefined) return undefined;
  const [first] = member.unready;
  if (member.mesh.state !== 'started' || !first || SIDECAR.test(first.name)) return described(member, 'is not ready');
  const failure = containerFailure(member, first.name, 'is not ready');
  return { ...failure, why: `the application's ${failure.why}`, causes: [jobHeldOpen] };
}

export function notStarted(member: TargetPod): StepFailure {
  return described(member, member.unscheduled ? `is not scheduled: ${member.unscheduled}` : 'has no address yet');
}

function described(pod: TargetPod, state: string): StepFailure {
  return { why: `Pod ${pod.name} ${state}`, next: step('Its Events say more', describePod(pod)) };
}

/** `consuls` is given for a container of Consul's. An application's own log is never read. */
export function containerFailure(
  member: TargetPod,
  name: string,
  pending: string,
  consuls?: ContainerFailure,
): StepFailure {
  const container = member.unready.find((each) => each.name === name);
  const { running, terminated } = container?.state ?? {};
  const hasCrashed = container?.state.waiting?.reason === 'CrashLoopBackOff';
  const words = sh`logs ${member.name} -c ${name} --tail 50 ${hasCrashed ? sh`--previous` : sh``}`;
  // A probe's failure is told in Events, and so is what keeps a container from starting.
  const logTells = hasCrashed || terminated !== undefined || (running !== undefined && consuls !== undefined);
  return {
    why: `container ${name} ${container ? stateOf(container, pending) : pending}`,
    next: logTells ? step('Read its log', sh`kubectl -n ${member.namespace} ${words}`) : described(member, '').next,
    log: logOf(member, consuls),
  };
}

function stateOf(
  { state: { running, waiting, terminated }, lastState, restartCount }: Container,
  pending: string,
): string {
  const last = terminated ?? lastState.terminated;
  const exit = last?.reason === 'OOMKilled' ? 'out of memory' : `exit code ${last?.exitCode}`;
  if (running) return `runs, and ${pending}${last && restartCount > 0 ? ` (restarted after ${exit})` : ''}`;
  if (terminated) return `has ended (${exit})`;
  if (waiting?.reason === 'CrashLoopBackOff') return `keeps crashing${last ? ` (${exit})` : ''}`;
  return /^(|PodInitializing|ContainerCreating)$/.test(waiting?.reason ?? '')
    ? 'has not started'
    : `cannot start: ${waiting?.reason}`;
}
