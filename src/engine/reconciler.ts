import { releaseAdvice } from '../api/approval.ts';
import { renderFinding } from '../api/finding.ts';
import type { BlastRadius, Problem } from '../api/problem.ts';
import { known, type Unknown } from '../util/result.ts';
import type { Causes } from './causes.ts';
import type { Context } from './context.ts';
import { Evaluator } from './evaluator.ts';
import { decide, describeFailure, settleTime, type Candidate, type Situation, type Verdict } from './gate.ts';
import type { LookupCache } from './lookup-cache.ts';
import type { Evaluation, Module } from './module.ts';
import type { FindingEntry, MutedEntry } from './outlets.ts';
import { ProblemStates, type Attempt, type ProblemState } from './problem-states.ts';
import type { WorkQueue } from './queue.ts';
import type { Repairer, RepairKey } from './repairer.ts';
import { silencedUntil } from './silence.ts';

/** Evidence that keeps changing delays a repair for ever, but keeps a finding quiet for only this many settle times. */
const QUIET_PERIODS = 3;
/** Holds can end with no change to the key's own sources, as when a budget refills. */
const RESYNC_MS = 60_000;

/** What all modules have in common. */
export interface Shared {
  readonly queue: WorkQueue;
  readonly lookups: LookupCache;
  readonly causes: Causes;
  /** The causes have changed, so each key's symptoms have to be looked at again. */
  readonly onCauses: () => void;
}

/** What a key needs of the runner of its module. */
export interface Parent extends Pick<Candidate, 'settleMs' | 'repair' | 'blastRadius'> {
  readonly module: Module;
  readonly shared: Shared;
  readonly repairer: Repairer | undefined;
  readonly unevaluated: Set<Reconciler>;
  readonly absence: string | undefined;
  /** By key. */
  readonly unchecked: ReadonlyMap<string, Evaluation['unchecked']>;
  readonly failure: Unknown | undefined;
  readonly epoch: number;
  situation(): Situation;
  evaluated(reconciler: Reconciler, evaluation: Evaluation): void;
  deliverChanges(passing: Reconciler): void;
  refresh(parts: readonly string[]): void;
  forget(reconciler: Reconciler): void;
}

/** One key's loop: evaluate, decide, report. What is due goes to the repairer, so no pass waits for a write. */
export class Reconciler implements RepairKey {
  readonly key: string;
  readonly name: string;
  readonly evaluator: Evaluator;
  blastRadius: BlastRadius | undefined;
  readonly #runner: Parent;
  readonly #context: Context;
  readonly #states: ProblemStates;
  #reported = false;
  /** By id: the findings that were reported as open, and not yet as resolved. */
  readonly #reportedOpen = new Map<string, FindingEntry>();

  constructor(key: string, runner: Parent, context: Context) {
    this.key = key;
    this.name = `${runner.module.name}/${key}`;
    this.evaluator = new Evaluator(runner.module, key, context, runner.shared.lookups);
    this.#runner = runner;
    this.#context = context;
    // A finding that is absent from a key's first pass was resolved meanwhile, and is new if it returns.
    this.#states = new ProblemStates((id) =>
      runner.unevaluated.has(this) ? context.ledger.claimFirstSeen(id) : undefined,
    );
  }

  get hasProblems(): boolean {
    return this.#states.size > 0;
  }

  /** A repair may be waiting for its next pass. */
  get isUrgent(): boolean {
    return this.#runner.repairer !== undefined && this.hasProblems;
  }

  get hasSymptoms(): boolean {
    return this.hasProblems && this.#states.all.some(({ problem }) => problem.causedBy?.length);
  }

  /** Resolves with how soon to run again. */
  async pass(): Promise<number> {
    const runner = this.#runner;
    runner.deliverChanges(this);
    const { failure, epoch } = runner;
    const evaluation = failure ? undefined : await this.#evaluate();
    const situation = runner.situation();
    const problems = evaluation?.problems.filter(({ finding, plan, silenced }) => finding ?? plan ?? silenced) ?? [];
    this.#states.observe(failure ?? known(problems), epoch, situation);
    if (evaluation) this.#resolve(evaluation);
    if (evaluation) runner.evaluated(this, evaluation);
    const judged = this.#states.all.map((state) => ({ state, verdict: this.decide(state, situation) }));
    this.#report(judged, situation);
    if (!evaluation) return Infinity;

    // Evidence that is not watched has to be read again once it has stood for the settle time.
    const unconfirmed = judged.flatMap(({ state: { problem, steadySince }, verdict: { held } }) =>
      held === 'Settling' && situation.now >= steadySince + this.#settleMs(problem)
        ? (problem.observed?.part ?? [])
        : [],
    );
    runner.refresh([...unconfirmed, ...(evaluation.refresh ?? [])]);
    for (const { state, verdict } of judged)
      if (this.#isDue(state, verdict, situation)) runner.repairer?.offer(this, state);
    await runner.repairer?.verify();
    const wake = judged.reduce((soonest, { state }) => Math.min(soonest, this.#nextWake(state, situation)), Infinity);
    const delay = Math.min(evaluation.againInMs ?? Infinity, wake - this.#context.clock.now());
    if (delay === Infinity && this.evaluator.idle && !this.blastRadius?.of) runner.forget(this);
    return delay;
  }

  /** The problems whose repair may go ahead now. */
  due(situation: Situation): ProblemState[] {
    return this.#states.all.filter((state) => this.#isDue(state, this.decide(state, situation), situation));
  }

  decide(state: ProblemState, situation: Situation): Verdict {
    const { settleMs, repair, blastRadius, failure } = this.#runner;
    const resting = this.#resting(state, situation);
    if (resting?.written) return { act: false };
    const denied = resting?.error?.denied ? resting.error : undefined;
    // A source may fail while the live read is under way.
    return decide({ ...state, settleMs, repair, blastRadius, unknown: state.unknown ?? failure, denied }, situation);
  }

  /** The last try, if it was at the action that is called for now. */
  lastAttempt({ attempt, problem }: ProblemState): Attempt | undefined {
    return attempt && attempt.target === this.#runner.repairer?.target(problem) ? attempt : undefined;
  }

  async #evaluate(): Promise<Evaluation> {
    if (this.#runner.absence !== undefined) return { problems: [] };
    return this.evaluator.run().catch((error: unknown) => {
      this.#runner.unevaluated.add(this);
      this.#context.report.touch();
      throw error;
    });
  }

  /** A finding that can no longer be looked for has not cleared. */
  #resolve({ problems, unchecked = [] }: Evaluation): void {
    const { absence, unchecked: earlier } = this.#runner;
    const present = new Set(problems.map(({ id }) => id));
    const lost = unchecked.filter(({ why }) => !earlier.get(this.key)?.some((each) => each.why === why));
    for (const [id, entry] of this.#reportedOpen) {
      if (present.has(id)) continue;
      this.#reportedOpen.delete(id);
      if (absence === undefined && !lost.some(({ reason }) => reason === entry.finding.reason))
        this.#context.report.resolved(entry);
    }
  }

  #report(judged: readonly { state: ProblemState; verdict: Verdict }[], situation: Situation): void {
    const { causes, onCauses } = this.#runner.shared;
    const all = judged.flatMap(({ state, verdict }) => {
      const { problem, noticed } = state;
      state.settled ||=
        verdict.held !== 'Settling' || situation.now >= noticed + QUIET_PERIODS * this.#settleMs(problem);
      const entry = this.#silencedUntil(problem, situation) === undefined ? this.#entry(state, verdict) : undefined;
      return problem.quiet ? [] : { problem, entry, counts: state.settled || state.inherited };
    });
    if (
      causes.post(
        this.name,
        all.flatMap(({ entry, problem }) => (entry?.open ? problem : [])),
      )
    )
      onCauses();
    const [entries, muted]: [FindingEntry[], MutedEntry[]] = [[], []];
    for (const { problem, entry, counts } of all) {
      const { id, namespace, workloads, finding, silenced: reason = finding?.reason } = problem;
      const hiddenBy = causes.causeOf(problem);
      if (entry && !hiddenBy) entries.push(entry);
      else if (counts && reason) muted.push({ reason, namespace, workloads, hiddenBy });
      if (entry?.open && !hiddenBy) this.#reportedOpen.set(id, entry);
      else if (!entry) this.#reportedOpen.delete(id);
    }
    const hasAny = entries.length + muted.length > 0;
    if (hasAny || this.#reported) this.#context.report.findings(this.name, entries, muted);
    this.#reported = hasAny;
  }

  #silencedUntil({ finding }: Problem, { wall }: Situation): number | undefined {
    return finding && silencedUntil(finding, this.#context.report.silences(), wall);
  }

  #resting(state: ProblemState, { now }: Situation): Attempt | undefined {
    const attempt = this.lastAttempt(state);
    return attempt && now < attempt.retryAt ? attempt : undefined;
  }

  #isDue(state: ProblemState, { act }: Verdict, situation: Situation): boolean {
    return act && !state.busy && !this.#resting(state, situation);
  }

  #settleMs(problem: Problem): number {
    return settleTime(problem, this.#runner.settleMs);
  }

  #entry(state: ProblemState, verdict: Verdict): FindingEntry | undefined {
    const { problem, firstSeen, settled = false } = state;
    if (!problem.finding || problem.quiet) return undefined;
    // A refusal stands through each retry, until one succeeds.
    const error = verdict.act ? this.lastAttempt(state)?.error : undefined;
    const why = verdict.why ?? (error && describeFailure(error));
    const finding = {
      ...problem.finding,
      message: [problem.finding.message, why].filter(Boolean).join(' '),
      since: new Date(firstSeen).toISOString(),
      held: error?.denied ? 'PermissionDenied' : verdict.held,
      plan: this.#runner.repairer?.describe(problem),
      wouldHold: verdict.wouldHold,
    };
    const advice = [...releaseAdvice(finding, this.#context.clients.settings.operatorName), ...finding.advice];
    return {
      id: problem.id,
      finding: renderFinding({ ...finding, advice }),
      // What an earlier process had reported goes on counting, so that a restart clears no alert.
      open: settled || state.inherited,
      serviceLost: problem.serviceLost,
      objects: problem.objects,
      announced: settled,
      workloads: problem.workloads,
      blocks: problem.blocks,
    };
  }

  #nextWake({ problem, steadySince, noticed, attempt }: ProblemState, situation: Situation): number {
    const { now, wall } = situation;
    const heardAgain = now + ((this.#silencedUntil(problem, situation) ?? wall) - wall);
    const settle = this.#settleMs(problem);
    const moments = [
      steadySince + settle,
      noticed + QUIET_PERIODS * settle,
      attempt?.retryAt ?? 0,
      heardAgain,
      now + RESYNC_MS,
    ];
    return Math.min(...moments.filter((moment) => moment > now));
  }
}
