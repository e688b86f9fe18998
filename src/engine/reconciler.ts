import { describeError, unknownBecause } from '../util/errors.ts';
import { whenFresh, type InputStatus } from '../util/input-status.ts';
import { backoffMs } from '../util/retry.ts';
import type { Action, Problem, Repair } from '../model/problem.ts';
import { renderFinding, type Subject } from '../model/finding.ts';
import { actionKey, execute, type Repairer, type Attempted } from './execute.ts';
import { decide, settleTime, type Situation, type Verdict } from './gate.ts';
import type { Ledger } from './ledger.ts';
import { releaseAdvice } from '../report/approval.ts';
import type { Entry } from '../report/finding-store.ts';
import type { Metrics } from '../report/metrics.ts';
import type { Report } from '../report/index.ts';
import { ProblemStates, type Attempt, type ProblemState } from './problem-states.ts';

/** Evidence that keeps changing delays a repair for ever, but keeps a finding quiet for only this many settle times. */
const QUIET_PERIODS = 3;
/** Time for our caches to show a write of our own, before the same problem can mean that it did not hold. */
const ECHO_MS = 3000;
/** Holds can end with no change to the key's own inputs, as when a budget refills. */
const RESYNC_MS = 60_000;

/** What one queue key looks at, and how it repairs. */
export interface Track<A extends Action> {
  readonly repair: Repair;
  readonly namespace?: string;
  readonly inputs: readonly InputStatus[];
  readonly repairer: Repairer<A>;
  /** At most `batch` repairs share one live read, and batches are `intervalMs` apart, approved or not. */
  readonly pace: { readonly batch: number; readonly intervalMs: number };
  survey(): Promise<Problem<A>[]>;
  /** Follows a pass, and resolves with how soon to run again. `unconfirmed` wait for their evidence to be reread. */
  afterwards(unconfirmed: readonly Problem<A>[]): Promise<number>;
}

export interface Context {
  readonly instance: string;
  readonly situation: () => Situation;
  readonly earlierSight: (key: string, id: string) => number | undefined;
  readonly ledger: Ledger;
  readonly persist: () => Promise<void>;
  readonly reporter: Pick<Report, 'findings' | 'repair'>;
  readonly metrics: Metrics;
}

/** One key's loop: survey, decide, report, repair. */
export class Reconciler<A extends Action> {
  readonly #key: string;
  readonly #track: Track<A>;
  readonly #context: Context;
  readonly #sightings: ProblemStates<A>;
  #nextBatchAt = 0;

  constructor(key: string, track: Track<A>, context: Context) {
    this.#key = key;
    this.#track = track;
    this.#context = context;
    this.#sightings = new ProblemStates((id) => context.earlierSight(key, id));
  }

  /** Resolves with how soon to run again, and whether the inputs could be seen. */
  async pass(): Promise<{ delay: number; surveyed: boolean }> {
    const track = this.#track;
    const epoch = track.inputs.reduce((sum, { failures }) => sum + failures, 0);
    const view = await whenFresh(track.inputs, () => track.survey());
    const situation = this.#context.situation();
    const sightings = this.#sightings.observe(view, epoch, situation.now);
    const judged = sightings.map((sighting) => ({ sighting, verdict: this.#decide(sighting, situation) }));
    this.#context.reporter.findings(
      this.#key,
      judged.flatMap(({ sighting, verdict }) => this.#entry(sighting, verdict, situation) ?? []),
    );
    if (!view.known) return { delay: Infinity, surveyed: false };

    const due = judged.filter(({ sighting, verdict }) => verdict.act && !isResting(sighting, situation.now));
    if (due.length > 0 && situation.now >= this.#nextBatchAt) await this.#repair(due.map(({ sighting }) => sighting));
    const wakes = sightings.map((sighting) => this.#nextWake(sighting, situation));
    const wake = wakes.reduce((a, b) => Math.min(a, b), due.length > 0 ? this.#nextBatchAt : Infinity);
    const unconfirmed = judged.flatMap(({ sighting: { problem, steadySince }, verdict }) =>
      verdict.held === 'Settling' &&
      situation.now >= steadySince + settleTime({ problem, repair: track.repair }, situation.policy)
        ? problem
        : [],
    );
    return { delay: Math.min(await track.afterwards(unconfirmed), wake - Date.now()), surveyed: true };
  }

  #decide(sighting: ProblemState<A>, situation: Situation): Verdict {
    const attempt = lastAttempt(sighting);
    if (attempt?.written && isResting(sighting, situation.now)) return { act: false };
    const denied = attempt?.error?.denied && isResting(sighting, situation.now) ? attempt.error.why : undefined;
    // An input may fail while the live read is under way.
    const blind = sighting.blind ?? this.#track.inputs.find(({ failure }) => failure)?.failure;
    return decide({ ...sighting, repair: this.#track.repair, blind, denied }, situation);
  }

  #entry(sighting: ProblemState<A>, verdict: Verdict, { now, policy }: Situation): Entry | undefined {
    const { problem, firstSeen, noticed } = sighting;
    if (!problem.finding) return undefined;
    const quietUntil = noticed + QUIET_PERIODS * settleTime({ problem, repair: this.#track.repair }, policy);
    sighting.settled ||= verdict.held !== 'Settling' || now >= quietUntil;
    // A refusal stands through each retry, until one succeeds.
    const error = verdict.act ? lastAttempt(sighting)?.error : undefined;
    const why = verdict.why ?? (error && `The last try at the repair failed (${error.why}).`);
    const finding = {
      ...problem.finding,
      message: [problem.finding.message, why].filter(Boolean).join(' '),
      since: new Date(firstSeen).toISOString(),
      held: error?.denied ? 'PermissionDenied' : verdict.held,
    };
    const advice = [...releaseAdvice(finding, this.#context.instance), ...finding.advice];
    const { settled } = sighting;
    // What an earlier process had reported goes on counting, so that a restart clears no alert.
    return {
      id: problem.id,
      finding: renderFinding({ ...finding, advice }),
      open: settled || firstSeen < noticed,
      serviceLost: problem.serviceLost,
      objects: problem.objects,
      announced: settled && !problem.quiet,
    };
  }

  async #repair(due: readonly ProblemState<A>[]): Promise<void> {
    const { repairer, pace } = this.#track;
    const { ledger, persist, situation } = this.#context;
    const urgency = ({ problem }: ProblemState<A>): number => Number(problem.plan?.urgent === true);
    const ordered = due.toSorted((a, b) => urgency(b) - urgency(a) || a.firstSeen - b.firstSeen);
    // Two findings can call for one change.
    const batch = ordered
      .slice(0, pace.batch)
      .filter((sighting, index, all) => all.findIndex((other) => keyOf(other) === keyOf(sighting)) === index);
    const permits = (problem: Problem<A>): boolean =>
      batch.some(
        (sighting) => sighting.problem.id === problem.id && this.#decide({ ...sighting, problem }, situation()).act,
      );
    const results = await execute(
      batch.map(({ problem }) => problem),
      repairer,
      { permits, ledger, persist },
    );
    this.#nextBatchAt = Date.now() + pace.intervalMs;
    for (const sighting of batch) {
      const result = results.get(sighting.problem.id);
      if (!result) continue;
      sighting.attempt = nextAttempt(sighting, result);
      this.#report(sighting, result);
    }
  }

  #report({ problem, firstSeen }: ProblemState<A>, result: Attempted): void {
    const { repair, namespace } = this.#track;
    const { reporter, metrics } = this.#context;
    const [object] = problem.objects;
    const subject: Subject = problem.finding?.subject ?? {
      kind: object?.kind ?? '',
      namespace,
      name: object?.name ?? '',
    };
    if ('written' in result) {
      const { event, message, verified, awaiting } = result.written;
      const outcome = verified ? 'succeeded' : 'unverified';
      metrics.repairLatency.observe({ repair }, (Date.now() - firstSeen) / 1000);
      reporter.repair({ repair, subject, object, message, event, outcome: awaiting ? undefined : outcome });
    } else if ('abandoned' in result) {
      reporter.repair({ repair, subject, outcome: 'abandoned', message: `Left alone: ${result.abandoned}.` });
    } else {
      reporter.repair({
        repair,
        subject,
        outcome: 'failed',
        message: `The repair failed: ${describeError(result.error)}`,
      });
    }
  }

  #nextWake({ problem, steadySince, noticed, attempt }: ProblemState<A>, { now, policy }: Situation): number {
    const settle = settleTime({ problem, repair: this.#track.repair }, policy);
    const moments = [steadySince + settle, noticed + QUIET_PERIODS * settle, attempt?.retryAt ?? 0, now + RESYNC_MS];
    return Math.min(...moments.filter((moment) => moment > now));
  }
}

function keyOf({ problem }: ProblemState<Action>): string {
  return problem.plan?.action ? actionKey(problem.plan.action) : '';
}

function lastAttempt(sighting: ProblemState<Action>): Attempt | undefined {
  return sighting.attempt && sighting.attempt.action === keyOf(sighting) ? sighting.attempt : undefined;
}

function isResting(sighting: ProblemState<Action>, now: number): boolean {
  return now < (lastAttempt(sighting)?.retryAt ?? 0);
}

/** Any action that has to be repeated backs off, also one that seems to succeed each time. */
function nextAttempt(sighting: ProblemState<Action>, result: Attempted): Attempt {
  const tries = (lastAttempt(sighting)?.tries ?? 0) + 1;
  const written = 'written' in result;
  const failure = 'error' in result ? result.error : undefined;
  return {
    action: keyOf(sighting),
    tries,
    written,
    retryAt: Date.now() + Math.max(backoffMs(tries, failure), written ? ECHO_MS : 0),
    error: 'error' in result ? unknownBecause(failure) : undefined,
  };
}
