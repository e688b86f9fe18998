import { dequal } from 'dequal';
import type { Unchecked } from '../api/meshhealth.ts';
import type { BlastRadius } from '../api/problem.ts';
import type { Source } from '../sources/source.ts';
import { getOrCreate, groupBy, sumOf, unique } from '../util/collections.ts';
import { unknown, type Unknown } from '../util/result.ts';
import type { SourceStatus } from '../util/source-status.ts';
import type { Context } from './context.ts';
import type { Candidate, Situation } from './gate.ts';
import type { Evaluation, Module, Trigger, View } from './module.ts';
import { Reconciler, type Parent, type Shared } from './reconciler.ts';
import { Repairer, type RepairKey } from './repairer.ts';
import { viewOf } from './view.ts';

/** Turns changes to one module's sources into passes over its keys. */
export class ModuleRunner implements Parent {
  readonly module: Module;
  readonly settleMs: number;
  readonly repair: Candidate['repair'];
  readonly repairer: Repairer | undefined;
  /** Keys that have had no pass since their sources became known. */
  readonly unevaluated = new Set<Reconciler>();
  readonly unchecked = new Map<string, readonly Unchecked[]>();
  readonly shared: Shared;
  blastRadius: BlastRadius = { affected: 0, of: 0 };
  readonly #context: Context;
  readonly #required: readonly SourceStatus[];
  readonly #triggers: ReadonlyMap<Source, readonly Trigger[]>;
  readonly #gathered: { source: Source; changes: readonly unknown[] }[] = [];
  readonly #keys = new Map<string, Reconciler>();

  constructor(module: Module, context: Context, shared: Shared) {
    this.shared = shared;
    const { sources, policy } = context;
    const { repair, requires, optional = [] } = module;
    this.module = module;
    this.settleMs = module.settleMs(policy);
    this.repair = repair && { name: repair.name, limits: repair.limits(policy) };
    this.repairer = repair && new Repairer(repair, this, context);
    this.#context = context;
    this.#triggers = groupBy(module.triggers, ({ source }) => source);
    this.#required = sources.statuses(requires);
    for (const status of sources.statuses([...requires, ...optional])) status.on('change', () => this.evaluateAll());
    sources.on('change', (source, changes) => this.#changed(source, changes));
  }

  /** Why the module has nothing to go on. It then has no problems, and its reasons are unchecked. */
  get absence(): string | undefined {
    return this.#context.sources.absence(this.module.requires);
  }

  /** Why it lacks all or part of what it requires, such as one kind or one namespace. */
  get unreadable(): string | undefined {
    return this.absence ?? this.#required.find(({ absence }) => absence)?.absence;
  }

  /** Why the module cannot be evaluated now. */
  get failure(): Unknown | undefined {
    if (this.absence !== undefined) return undefined;
    const failing = this.#required.find(({ failure }) => failure);
    return failing && unknown(`${failing.source}: ${failing.failure?.why}`);
  }

  /** Settle timers compare this, so they restart even after a failure too brief for a pass to meet. */
  get epoch(): number {
    return sumOf(this.#required, ({ failures }) => failures);
  }

  situation(): Situation {
    const {
      clock,
      policy,
      report,
      ledger: { removals },
      records,
    } = this.#context;
    return { now: clock.now(), wall: clock.wall(), policy, spec: report.spec(), removals, undone: records.undone };
  }

  evaluateAll(): void {
    // This covers them, and after a first list they are the whole cluster.
    this.#gathered.length = 0;
    const present = this.failure || this.absence ? [] : this.module.keys(this.#view());
    for (const key of unique([...this.#keys.keys(), ...present])) {
      const reconciler = this.#reconciler(key);
      reconciler.evaluator.touch();
      this.unevaluated.add(reconciler);
      this.requeue(reconciler, this.module.gatherMs);
    }
    this.#context.report.touch();
  }

  /** For a change that can only alter the holds. */
  decideAgain(withinMs = 0, concerns = (reconciler: Reconciler): boolean => reconciler.hasProblems): void {
    for (const reconciler of this.#keys.values()) if (concerns(reconciler)) this.requeue(reconciler, withinMs);
  }

  requeue(reconciler: RepairKey, withinMs = 0): void {
    const current = this.#keys.get(reconciler.key);
    if (current === reconciler) this.shared.queue.add(current, withinMs);
  }

  evaluated(reconciler: Reconciler, { blastRadius: part, unchecked = [] }: Evaluation): void {
    if (!dequal(unchecked, this.unchecked.get(reconciler.key) ?? [])) {
      for (const why of unique(unchecked.map((each) => each.why))) this.#context.log.warn(why);
      if (unchecked.length > 0) this.unchecked.set(reconciler.key, unchecked);
      else this.unchecked.delete(reconciler.key);
      this.#context.report.touch();
    }
    const { affected: before = 0, of = 0 } = reconciler.blastRadius ?? {};
    const more = (part?.affected ?? 0) - before;
    this.blastRadius = { affected: this.blastRadius.affected + more, of: this.blastRadius.of + (part?.of ?? 0) - of };
    reconciler.blastRadius = part;
    const complete = this.unevaluated.delete(reconciler) && this.unevaluated.size === 0;
    if (complete) this.#context.report.touch();
    // Every key that has a part in the breaker goes by the whole.
    if (complete || (more !== 0 && this.unevaluated.size === 0)) {
      this.decideAgain(
        this.module.gatherMs,
        (other) => other !== reconciler && other.hasProblems && Boolean(other.blastRadius?.affected),
      );
    }
  }

  refresh(parts: readonly string[]): void {
    if (parts.length > 0)
      for (const source of this.module.requires) this.#context.sources.watchOf(source)?.refresh?.(parts);
  }

  forget(reconciler: Reconciler): void {
    if (this.#keys.get(reconciler.key) === reconciler) this.#keys.delete(reconciler.key);
  }

  /** Tells each key of the changes that touch it, and queues it. A pass does this first, so that it misses none. */
  deliverChanges(passing?: Reconciler): void {
    const batches = this.#gathered.splice(0);
    // Everything is evaluated once the sources are known again.
    if (batches.length === 0 || this.failure || this.absence) return;
    const view = this.#view();
    for (const { source, changes } of batches) {
      const isRoutine = source.isRoutine?.(changes);
      for (const trigger of this.#triggers.get(source) ?? []) {
        for (const change of changes) {
          for (const reconciler of trigger.keys(change, view).map((key) => this.#reconciler(key))) {
            reconciler.evaluator.touch(source, change, isRoutine);
            if (reconciler !== passing) this.requeue(reconciler);
          }
        }
      }
    }
  }

  #changed(source: Source, changes: readonly unknown[]): void {
    if (!this.#triggers.has(source) || this.#gathered.push({ source, changes }) > 1) return;
    const { gatherMs } = this.module;
    const { clock } = this.#context;
    // All modules wake at the same moment, which takes less processor time than waking for each change.
    if (gatherMs) clock.after(gatherMs - (clock.now() % gatherMs), () => this.deliverChanges());
    else this.deliverChanges();
  }

  #view(): View {
    const { sources, clients, clock } = this.#context;
    return viewOf({ settings: clients.settings, now: clock.now(), wall: clock.wall(), values: sources.values() });
  }

  #reconciler(key: string): Reconciler {
    return getOrCreate(this.#keys, key, () => new Reconciler(key, this, this.#context));
  }
}
