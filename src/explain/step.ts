// One step of the chain, from a verdict on each Pod.
import type { Step } from '../api/advice.ts';
import type { StepResult } from '../api/explanation.ts';
import type { StepName } from '../api/steps.ts';
import type { Definition } from '../engine/check.ts';
import type { ContainerLog } from '../model/kubernetes/pod-failures.ts';
import type { Pod } from '../model/kubernetes/pod.ts';
import { describeError, hasStatus } from '../util/errors.ts';
import { known, unknown, type Result } from '../util/result.ts';
import type { TargetPod } from './members.ts';

export const NEEDS_CONSUL = 'needs --consul-address';

export type InjectedPod = TargetPod & { readonly mesh: Pod };

export interface StepFailure {
  readonly why: string;
  /** What to do, if no finding says. */
  readonly next: Step;
  /** Set if only these checks can explain it, and not all that can break its step. */
  readonly causes?: readonly Definition[];
  /** The container of Consul's whose log may say more. */
  readonly log?: ContainerLog;
  /** Of a hop of a call: the success that would show it to be no fault after all. Default: a probe. */
  readonly overruledBy?: 'nothing' | 'a probe' | 'any traffic';
}

export interface JudgedStep extends StepResult {
  readonly failure?: StepFailure;
}

export function ok(name: StepName, detail: string): JudgedStep {
  return { name, result: 'ok', detail };
}

export function unchecked(name: StepName, detail: string): JudgedStep {
  return { name, result: 'unchecked', detail };
}

export function failed(name: StepName, failure: StepFailure): JudgedStep {
  return { name, result: 'failed', detail: failure.why, failure };
}

/** It fails with the first Pod that does, preferring one whose log can be read. Else it is `otherwise`. */
export function forEachPod<M>(
  members: readonly M[],
  failureOf: (member: M) => StepFailure | undefined,
  otherwise: JudgedStep,
): JudgedStep {
  const failures = members.flatMap((member) => failureOf(member) ?? []);
  const failure = failures.find(({ log }) => log) ?? failures[0];
  const pods = { passing: members.length - failures.length, of: members.length };
  if (failure) return { ...failed(otherwise.name, failure), pods };
  return otherwise.result === 'ok' ? { ...otherwise, pods } : otherwise;
}

/** The first that failed, else the first that is unchecked, else `otherwise`. */
export function worstOf(steps: readonly JudgedStep[], otherwise: JudgedStep): JudgedStep {
  return steps.find(({ failure }) => failure) ?? steps.find(({ result }) => result === 'unchecked') ?? otherwise;
}

/** Of the Pods that share a call. One that gets through says nothing of a Pod that differs from the rest. */
export function worstOfPods(steps: readonly JudgedStep[], otherwise: JudgedStep): JudgedStep {
  const worst = worstOf(steps, otherwise);
  const isAlike = steps.every(({ failure }) => failure && failure.overruledBy === worst.failure?.overruledBy);
  return worst.failure && !isAlike ? failed(worst.name, { ...worst.failure, overruledBy: 'nothing' }) : worst;
}

export function whyUnread(error: unknown, permission: string): string {
  return hasStatus(error, 403) ? `needs ${permission}` : describeError(error);
}

export function attempt<T>(read: Promise<T>, permission: string): Promise<Result<T>> {
  return read.then(known, (error: unknown) => unknown(whyUnread(error, permission), hasStatus(error, 403)));
}
