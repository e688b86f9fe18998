// Whether a component fails, from its own status and its Pods'. `explain` goes by the same tests.
import { onlyWritesSecrets, waitsFor } from '../../../consul-k8s/start-up.ts';
import type { View } from '../../../engine/module.ts';
import type { Component, ComponentPod } from '../../../model/kubernetes/component.ts';
import { hasLooped, type ContainerFailure } from '../../../model/kubernetes/pod-failures.ts';
import { EVENTS_OF, type Remark } from '../../../sources/kubernetes/components/evidence.ts';
import { byName } from '../../../util/text.ts';
import { offLostNodes } from '../../kinds/pods.ts';
import { currentFailure, isPullFailure } from '../../workloads/container-failure.ts';

/** A server's Pod may have to wait for its volume to move, and the rest for its election. */
export const GRACE_PERIODS = 3;
/** The kubelet's waits before this many restarts add up to five minutes. */
const LONG_LOOP = 5;
/** Without these, nothing else comes or stays up. The injector has a finding of its own for this. */
const NEVER_IDLE = /^(server|webhook-cert-manager)$/;

export interface FailingPod extends ComponentPod {
  readonly since: number;
}

export interface ComponentState {
  readonly component: Component;
  /** Those that say the most come first. */
  readonly failing: readonly FailingPod[];
  readonly ready: number;
  /** Why its controller cannot create Pods, in the API server's words. */
  readonly refusal: string | undefined;
  /** When it began to fail, if an object says. */
  readonly since: number | undefined;
}

/** Undefined if it is sound, or has not been failing for long. */
export function stateOf(component: Component, view: View): ComponentState | undefined {
  const { wanted, verdict, pods, role, kind } = component;
  const sound = { component, failing: [], ready: 0, refusal: undefined, since: undefined };
  if (wanted === 0) return kind !== 'Job' && NEVER_IDLE.test(role) ? sound : undefined;
  const hasFailed = verdict?.type === 'Failed';
  const all = pods.flatMap((pod) => asFailing(pod, hasFailed, view) ?? []);
  const failing = (kind === 'DaemonSet' ? offLostNodes(all, ({ nodeName }) => nodeName, view) : all).toSorted(
    (a, b) => Number(isVague(a)) - Number(isVague(b)) || byName(a, b),
  );
  const refusal = hasFailed ? undefined : refusalOf(component, view);
  const times = [
    ...failing.map((pod) => pod.since),
    refusal?.since,
    verdict && !refusal ? lastingVerdict(verdict, view) : undefined,
  ];
  const since = Math.min(...times.flatMap((time) => time ?? []));
  if (since === Infinity) return undefined;
  const isUp = ({ uid, unreadySince, deletedAt }: ComponentPod): boolean =>
    unreadySince === undefined && deletedAt === undefined && !all.some((pod) => pod.uid === uid);
  const ready = pods.length > 0 ? pods.filter(isUp).length : component.ready;
  return { component, failing, ready, refusal: refusal?.words, since };
}

function isDue(since: number, { reached, settings }: View): boolean {
  return reached(since + GRACE_PERIODS * settings.graceMs);
}

/** A Job has had its retries, and a Deployment its deadline. */
function lastingVerdict({ type, at }: NonNullable<Component['verdict']>, view: View): number | undefined {
  return type !== 'ReplicaFailure' || isDue(at, view) ? at : undefined;
}

function asFailing(pod: ComponentPod, hasFailed: boolean, view: View): FailingPod | undefined {
  const container = currentFailure(pod.container, view);
  if (pod.deletedAt !== undefined)
    return isDue(pod.deletedAt, view) ? { ...pod, container: undefined, since: pod.deletedAt } : undefined;
  if (container && keepsCrashing(container, view))
    return { ...pod, container, since: pod.unreadySince ?? container.began };
  const since = pod.unreadySince;
  return since !== undefined && (hasFailed || isDue(since, view)) ? { ...pod, container, since } : undefined;
}

/** It may be ready for a moment each time, so its Pod's conditions do not say for how long. */
function keepsCrashing(container: ContainerFailure, { settings }: View): boolean {
  const { began, exit, restarts } = container;
  const hasLasted = restarts >= LONG_LOOP || (exit?.at ?? 0) >= began + GRACE_PERIODS * settings.graceMs;
  return hasLooped(container) && hasLasted;
}

function refusalOf(component: Component, view: View): { words: string; since: number } | undefined {
  const { verdict, lacksPods } = component;
  if (verdict?.type === 'ReplicaFailure')
    return isDue(verdict.at, view) ? { words: verdict.message, since: verdict.at } : undefined;
  const event = lacksPods ? eventsOf(component, view).find(({ reason }) => reason === 'FailedCreate') : undefined;
  return event && isDue(event.firstAt, view) ? { words: event.message, since: event.firstAt } : undefined;
}

/** Newest first. None if they cannot be read. */
export function eventsOf(object: Parameters<typeof EVENTS_OF.key>[0], view: View): readonly Remark[] {
  const events = view.ask(EVENTS_OF, object);
  return events.known ? events.value : [];
}

function isVague({ unscheduled, container }: ComponentPod): boolean {
  return unscheduled === undefined && !container?.exit && !container?.blocked;
}

export function isDown({ ready }: ComponentState): boolean {
  return ready === 0;
}

/** Whether no other part of Consul can be the cause. */
export function failsByItself({ failing: [pod], refusal, component }: ComponentState): boolean {
  if (!pod) return refusal !== undefined || component.wanted === 0;
  const { unscheduled, container, deletedAt } = pod;
  return (
    unscheduled !== undefined ||
    deletedAt !== undefined ||
    isPullFailure(container) ||
    container?.exit?.outOfMemory === true
  );
}

export function hasRun({ container }: ComponentPod): boolean {
  return container?.exit !== undefined || container?.runningSince !== undefined;
}

/** Whether a component cannot come up while another is in this state. */
export function isHeldUpBy(state: ComponentState, other: ComponentState): boolean {
  const [own, earlier] = [state.component, other.component];
  const [pod] = state.failing;
  return (
    own.namespace === earlier.namespace &&
    (own.release ?? earlier.release) === (earlier.release ?? own.release) &&
    waitsFor(own.role, earlier.role) &&
    isDown(other) &&
    !failsByItself(state) &&
    // What lacks a Secret never runs, and what lacks Consul does.
    (!pod || hasRun(pod) !== onlyWritesSecrets(earlier.role))
  );
}
