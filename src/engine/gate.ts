// The one decision that every repair passes. Pure: the time is an argument.
import { groupBy, memoised } from '../util/collections.ts';
import type { Problem, Repair } from '../model/problem.ts';
import { HOLDS, isApprovable, isNamedBy, type HoldReason } from '../model/finding.ts';
import type { Approval, Removal, Spec } from '../model/meshhealth.ts';
import type { Result, Unknown } from '../util/result.ts';
import { count } from '../util/text.ts';
import { COOLDOWN_MS, removalOf, type Removing } from './ledger.ts';

/** Consul's leader corrects an address on its next pass, once a minute. This allows for two and a half. */
const LEADER_GRACE_MS = 150_000;

export interface Policy {
  readonly repairs: readonly Repair[];
  readonly settleMs: Readonly<Record<Repair, number>>;
  readonly endSessions: boolean;
  /** Removals from the catalog allowed per window. */
  readonly budget: { readonly nodes: number; readonly instances: number; readonly windowMs: number };
  /** The breaker trips above the larger of a count and a share. */
  readonly breaker: { readonly nodes: number; readonly instances: number; readonly percent: number };
}

export interface Candidate {
  readonly repair: Repair;
  readonly problem: Problem;
  readonly firstSeen: number;
  /** Since when the evidence has been the same, with every input known. */
  readonly steadySince: number;
  /** Set when an input has become unknown since the problem was seen. */
  readonly blind?: Unknown;
  /** What a server said when it last refused this repair, until it is time to try again. */
  readonly denied?: string;
}

export interface Situation {
  readonly now: number;
  readonly policy: Policy;
  readonly spec: Result<Spec>;
  readonly removals: readonly Removal[];
}

export interface Verdict {
  readonly act: boolean;
  readonly held?: HoldReason;
  /** For a hold that the rule's own message does not explain. */
  readonly why?: string;
}

type Holds = Partial<Record<HoldReason, string | boolean | undefined>>;

export function settleTime({ repair, problem }: Pick<Candidate, 'repair' | 'problem'>, policy: Policy): number {
  if (problem.plan?.urgent || problem.settled) return 0;
  return Math.max(policy.settleMs[repair], problem.leftToConsul ? LEADER_GRACE_MS : 0);
}

export function decide(candidate: Candidate, situation: Situation): Verdict {
  const { plan, observedAt = situation.now } = candidate.problem;
  const settling = observedAt - candidate.steadySince < settleTime(candidate, situation.policy);
  if (settling) return { act: false, held: 'Settling' };
  if (!plan) return { act: false };

  const holds = { ...generalHolds(candidate, situation), ...removalHolds(candidate, situation) };
  if (plan.hold && !(plan.hold === 'HasSessions' && situation.policy.endSessions)) holds[plan.hold] ||= true;
  const approved =
    situation.spec.known && situation.spec.value.approvals.some((approval) => covers(approval, candidate));
  const held = HOLDS.find((hold) => holds[hold] && !(approved && isApprovable(hold)));
  if (!held) return { act: plan.action !== undefined };
  const why = holds[held];
  return { act: false, held, why: typeof why === 'string' ? why : undefined };
}

function generalHolds({ repair, blind, denied }: Candidate, { policy, spec }: Situation): Holds {
  // Without the spec we cannot know that nobody has suspended us.
  const unseen = blind ?? (spec.known ? undefined : spec);
  return {
    ObserveOnly: !policy.repairs.includes(repair) && `The ${repair} repair is off: add it to --repair to turn it on.`,
    Suspended: spec.known && spec.value.suspend && 'Repairs are suspended.',
    SourceUnknown: unseen && `An input cannot be read (${unseen.why}).`,
    PermissionDenied: denied && `The repair was refused (${denied}).`,
  };
}

/** Worked out once for the thousands of candidates that one pass may have. */
const history = memoised(({ now, policy, removals }: Situation) => {
  const within = (ms: number): Removal[] =>
    removals.filter(({ state, time }) => state !== 'refused' && now - Date.parse(time) < ms);
  const charged = within(policy.budget.windowMs);
  return {
    cooling: groupBy(within(COOLDOWN_MS), ({ name }) => name),
    spent: groupBy(charged, ({ repair }) => repair),
    unfinished: groupBy(
      charged.filter(({ state }) => state === 'attempted'),
      ({ name }) => name,
    ),
  };
});

function removalHolds({ problem }: Candidate, situation: Situation): Holds {
  const { action, blastRadius = { affected: 0, of: 0 } } = problem.plan ?? {};
  const removing = action && removalOf(action);
  if (!removing) return {};
  const { repair, name } = removing;
  const { budget, breaker } = situation.policy;
  const { cooling, spent, unfinished } = history(situation);
  const paidFor = unfinished.get(name)?.some((removal) => isRetryOf(removal, removing)) ?? false;
  return {
    Contested:
      cooling.get(name)?.some((removal) => removal.repair === repair && !isRetryOf(removal, removing)) &&
      `It came back after a repair, so something else is writing it. It is left alone for ${COOLDOWN_MS / 60_000} minutes from that repair.`,
    TooWidespread:
      blastRadius.affected > Math.max(breaker[repair], (blastRadius.of * breaker.percent) / 100) &&
      `${blastRadius.affected} of ${blastRadius.of} look broken at once, so the view itself may be wrong.`,
    BudgetSpent:
      (spent.get(repair)?.length ?? 0) - Number(paidFor) >= budget[repair] &&
      `The budget of ${count(budget[repair], 'removal')} in ${budget.windowMs / 1000} s is spent.`,
  };
}

/** A removal that was charged, but perhaps never sent, is not charged twice. */
function isRetryOf(removal: Removal, { name, fingerprint }: Removing): boolean {
  return removal.state === 'attempted' && removal.name === name && removal.fingerprint === fingerprint;
}

function covers({ reason, name, before }: Approval, { problem: { finding, plan }, firstSeen }: Candidate): boolean {
  if (finding?.reason !== reason || !(firstSeen < Date.parse(before))) return false;
  // It may be another cluster's live Pod, so nothing less than naming its node will do.
  if (plan?.hold === 'OwnerUnproven') return name !== undefined && name === finding.node;
  return name === undefined || isNamedBy(finding, name);
}
