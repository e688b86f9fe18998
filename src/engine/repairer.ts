import PQueue from 'p-queue';
import type { Subject } from '../api/finding.ts';
import type { BlastRadius, Problem } from '../api/problem.ts';
import type { Restorable } from '../api/undo.ts';
import { getOrCreate, groupBy, unique, uniqueBy } from '../util/collections.ts';
import { describeError, StatusError, unknownBecause } from '../util/errors.ts';
import { backoffMs } from '../util/retry.ts';
import { redact } from '../util/secrets.ts';
import { printable } from '../util/text.ts';
import type { Context } from './context.ts';
import { execute, type Attempted } from './execute.ts';
import { removalOf, type Situation, type Verdict } from './gate.ts';
import type { Removing } from './ledger.ts';
import type { Module } from './module.ts';
import type { Draft, RepairReport } from './outlets.ts';
import type { Attempt, ProblemState } from './problem-states.ts';
import type { Limits, Repair, Written } from './repair.ts';
import { reread, type ViewParts } from './view.ts';
import { recording } from './writer.ts';

const LANES_AT_ONCE = 8;
/** Time for our caches to show a write of our own, before the same problem can mean that it did not hold. */
const ECHO_MS = 3000;

/** What the repairer needs of one key. */
export interface RepairKey {
  readonly key: string;
  readonly blastRadius: BlastRadius | undefined;
  readonly evaluator: { doubtAnswers(): void };
  due(situation: Situation): ProblemState[];
  decide(state: ProblemState, situation: Situation): Verdict;
  lastAttempt(state: ProblemState): Attempt | undefined;
}

/** What it needs of the runner of its module. */
interface RepairHost {
  readonly module: Module;
  readonly unevaluated: { readonly size: number };
  situation(): Situation;
  requeue(key: RepairKey, withinMs?: number): void;
  refresh(parts: readonly string[]): void;
}

interface Due {
  readonly reconciler: RepairKey;
  readonly state: ProblemState;
}

/** Carries out one module's repairs, in lanes of one batch at a time. Urgent work has lanes of its own. */
export class Repairer {
  readonly #repair: Repair;
  readonly #limits: Limits;
  readonly #runner: RepairHost;
  readonly #context: Context;
  /** The keys that wait in each lane that is running. */
  readonly #lanes = new Map<string, Set<RepairKey>>();
  readonly #routine = new PQueue({ concurrency: LANES_AT_ONCE });
  readonly #urgent = new PQueue();
  #stopped = false;

  constructor(repair: Repair, runner: RepairHost, context: Context) {
    this.#repair = repair;
    this.#limits = repair.limits(context.policy);
    this.#runner = runner;
    this.#context = context;
  }

  target({ plan }: Problem): string {
    return plan?.action === undefined ? '' : this.#repair.target(plan.action);
  }

  describe({ plan }: Problem): string | undefined {
    return plan?.action === undefined ? undefined : printable(redact(this.#repair.describe(plan.action)));
  }

  offer(reconciler: RepairKey, state: ProblemState): void {
    const urgent = isUrgent(state);
    const lane = `${urgent} ${this.#limits.intervalMs > 0 ? '' : reconciler.key}`;
    const idle = !this.#lanes.has(lane);
    const waiting = getOrCreate(this.#lanes, lane, () => new Set<RepairKey>()).add(reconciler);
    if (idle) void this.#drain(lane, waiting, urgent);
  }

  /** Lets the batches in hand finish, and starts no other. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all([this.#routine.onIdle(), this.#urgent.onIdle()]);
  }

  /** Follows up the writes whose effect takes time. */
  async verify(): Promise<void> {
    const { ledger, writer, report, records, clock } = this.#context;
    const { name: repair } = this.#repair;
    const open = ledger.removals.filter((removal) => removal.repair === repair && removal.awaiting);
    // A node that is replaced again before its services are back has one outcome for both times.
    for (const [name, removals] of groupBy(open, (removal) => removal.name)) {
      const awaiting = unique(removals.flatMap((removal) => removal.awaiting ?? []));
      const ageMs = clock.wall() - Math.max(...removals.map(({ time }) => Date.parse(time)));
      const result = await this.#repair.verify?.({ name, awaiting }, writer, ageMs);
      if (!result) continue;
      const { verified, event, subjectKind: kind, message } = result;
      const outcome = verified ? 'succeeded' : 'unverified';
      for (const removal of removals) {
        ledger.record({ ...removal, awaiting: undefined });
        report.repair({ repair, subject: { kind, name }, message, outcome, event: verified ? undefined : event });
      }
      records.verified(name, removals.length, { outcome, message });
    }
  }

  async #drain(lane: string, waiting: Set<RepairKey>, urgent: boolean): Promise<void> {
    const { intervalMs } = this.#limits;
    while (waiting.size > 0 && !this.#stopped) {
      const acted = await (urgent ? this.#urgent : this.#routine).add(() => this.#batch(waiting, urgent));
      if (acted) await new Promise<void>((resolve) => this.#context.clock.after(intervalMs, resolve));
    }
    this.#lanes.delete(lane);
  }

  async #batch(waiting: Set<RepairKey>, urgent: boolean): Promise<boolean> {
    const batch = this.#stopped ? [] : this.#choose(waiting, urgent);
    if (batch.length === 0) return false;
    const { ledger, report } = this.#context;
    const due = new Map(batch.map((each) => [each.state.problem.id, { ...each, problem: each.state.problem }]));
    const drafts = new Map<string, Draft>();
    const decide = (problem: Problem): Verdict => {
      const { reconciler, state } = due.get(problem.id) ?? {};
      return (state && reconciler?.decide({ ...state, problem }, this.#runner.situation())) ?? { act: false };
    };
    for (const { state } of batch) state.busy = true;
    const results = await execute(
      batch.map(({ state }) => state.problem),
      {
        reread: () => this.#reread(batch),
        target: (problem) => this.target(problem),
        permits: (problem) => decide(problem).act,
        removal: (problem) => this.#removal(problem),
        ledger,
        persist: () => report.persist(),
        write: (problem) => this.#write(problem, decide, (draft) => drafts.set(problem.id, draft)),
      },
    );
    for (const [id, each] of due) {
      this.#conclude(each, each.problem, results.get(id) ?? { abandoned: 'it was not tried' }, drafts.get(id));
    }
    return true;
  }

  #removal({ plan }: Problem): Removing | undefined {
    return removalOf({ name: this.#repair.name, limits: this.#limits }, plan?.action);
  }

  #write(problem: Problem, decide: (problem: Problem) => Verdict, onDraft: (draft: Draft) => void): Promise<Written> {
    const { writer, records } = this.#context;
    const { finding, plan } = problem;
    const draft: Draft = {
      repair: this.#repair.name,
      reason: finding?.reason,
      subject: subjectOf(problem),
      node: finding?.node,
      plan: this.describe(problem) ?? '',
      evidence: finding?.message,
      approved: decide(problem).approved,
      target: this.target(problem),
      removal: this.#removal(problem)?.name,
    };
    onDraft(draft);
    const keep = async ({ restore: removed, leftOut }: Restorable): Promise<void> => {
      onDraft({ ...draft, removed, leftOut });
      // Urgent work waits for nothing. Its record follows.
      if (plan?.urgent) return;
      await records.open({ ...draft, removed, leftOut });
      if (!decide(problem).act) throw new StatusError(409, 'it was held meanwhile');
    };
    return this.#repair.write(plan?.action, recording(writer, keep));
  }

  #choose(waiting: Set<RepairKey>, urgent: boolean): Due[] {
    const runner = this.#runner;
    const situation = runner.situation();
    const due = [...waiting].flatMap((reconciler) => {
      // The breaker needs every key's count.
      const early = reconciler.blastRadius !== undefined && runner.unevaluated.size > 0;
      const states = early ? [] : reconciler.due(situation).filter((state) => isUrgent(state) === urgent);
      // A pass tells why it is no longer due, and offers it again when it is.
      if (states.length === 0 && waiting.delete(reconciler)) runner.requeue(reconciler, early ? 1000 : 0);
      return states.map((state) => ({ reconciler, state }));
    });
    const oldest = due.toSorted((a, b) => a.state.firstSeen - b.state.firstSeen).slice(0, this.#limits.batch);
    // Two findings can call for one change.
    return uniqueBy(oldest, ({ state }) => this.target(state.problem));
  }

  #reread(batch: readonly Due[]): Promise<Problem[]> {
    const { clients, sources, clock } = this.#context;
    const keys = unique(batch.map(({ reconciler }) => reconciler.key));
    const actions = batch.map(({ state }) => state.problem.plan?.action);
    const known = (): Pick<ViewParts, 'now' | 'wall' | 'values'> => ({
      now: clock.now(),
      wall: clock.wall(),
      values: sources.values(),
    });
    return reread(this.#runner.module, { repair: this.#repair, keys, actions }, clients, known);
  }

  /** Any action that has to be repeated backs off, also one that seems to succeed each time. */
  #conclude({ reconciler, state }: Due, problem: Problem, result: Attempted, draft: Draft | undefined): void {
    const { report, records, metrics, clock } = this.#context;
    const { name: repair } = this.#repair;
    const written = 'written' in result;
    const error = 'error' in result ? result.error : undefined;
    const tries = (reconciler.lastAttempt({ ...state, problem })?.tries ?? 0) + 1;
    const retryAt = clock.now() + Math.max(backoffMs(tries, error), written ? ECHO_MS : 0);
    state.attempt = {
      target: this.target(problem),
      tries,
      written,
      retryAt,
      error: error ? unknownBecause(error) : undefined,
    };
    state.busy = false;
    reconciler.evaluator.doubtAnswers();
    this.#runner.requeue(reconciler);
    if (problem.observed) this.#runner.refresh([problem.observed.part]);

    if (written) metrics.repaired(repair, Math.max(clock.wall() - state.firstSeen, 0) / 1000);
    const { outcome, message, event } = endingOf(result);
    report.repair({ repair, subject: subjectOf(problem), object: problem.objects[0], outcome, message, event });
    if (draft && (outcome !== 'abandoned' || draft.removed)) records.close(draft, { outcome, message });
  }
}

function endingOf(result: Attempted): Pick<RepairReport, 'outcome' | 'message' | 'event'> {
  if ('abandoned' in result) return { outcome: 'abandoned', message: `Left alone: ${result.abandoned}.` };
  if ('error' in result) return { outcome: 'failed', message: `The repair failed: ${describeError(result.error)}` };
  const { event, message, verified, awaiting } = result.written;
  return { event, message, outcome: awaiting ? undefined : verified ? 'succeeded' : 'unverified' };
}

function subjectOf({ finding, objects: [object], namespace }: Problem): Subject {
  return finding?.subject ?? { kind: object?.kind ?? '', namespace, name: object?.name ?? '' };
}

function isUrgent({ problem }: ProblemState): boolean {
  return problem.plan?.urgent === true;
}
