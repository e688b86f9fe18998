// The one word on a call. It says `works` only of what was seen to work, and `broken` only of what stops this call.
import type { CallVerdict } from '../../api/explanation.ts';
import type { JudgedStep } from '../step.ts';
import type { FollowedCall } from './index.ts';

/** A Pod that is not ready can still call, and is often unready for the very reason that it cannot. */
export function blockingStep(own: readonly JudgedStep[], call: FollowedCall): JudgedStep | undefined {
  const blocks = ({ name }: JudgedStep): boolean => name !== 'passing' && !(call.plain && name === 'injected');
  return [...own.filter(blocks), ...call.steps].find(({ failure }) => failure);
}

export function verdictOf(target: string, own: readonly JudgedStep[], call: FollowedCall): CallVerdict {
  const facts = { target, probed: call.probed };
  const broken = blockingStep(own, call);
  if (broken) return { ...facts, verdict: 'broken', hop: broken.name, evidence: broken.detail };
  const failing = own.find(({ failure }) => failure);
  if (call.success === undefined) return { ...facts, verdict: 'untried', evidence: call.steps.at(-1)?.detail ?? '' };
  return failing
    ? { ...facts, verdict: 'untried', evidence: `${call.success}, but the caller fails "${failing.name}"` }
    : { ...facts, verdict: 'works', evidence: call.success };
}
