import type { Source } from '../sources/source.ts';
import { getOrCreate } from '../util/collections.ts';
import type { Context } from './context.ts';
import type { LookupCache } from './lookup-cache.ts';
import { Lookups } from './lookups.ts';
import type { Evaluation, Module } from './module.ts';
import { evaluate } from './view.ts';

/** What is looked up is not watched, so an answer is reused only briefly. */
const ANSWERS_KEPT_MS = 3000;
/** For what we can only learn by asking again: a Job's end, a corrected template, a permission. */
const POLL_MS = 30_000;
const RETRY_MS = 5000;
/** Past this many changes, starting afresh costs no more. */
const MOST_CHANGES = 5000;

/** Runs a module's checks on one key, with what it takes to do only the work that the changes call for. */
export class Evaluator {
  readonly #module: Module;
  readonly #key: string;
  readonly #context: Context;
  readonly #cache: LookupCache;
  #memo: unknown;
  #changes: Map<Source, Set<unknown>> | undefined;
  /** How long its last reads took. */
  #readingMs = 0;
  /** Something has happened since its last pass that what it has looked up may depend on. */
  #hasNews = true;
  #secondLookAt: number | undefined;

  constructor(module: Module, key: string, context: Context, cache: LookupCache) {
    this.#module = module;
    this.#key = key;
    this.#context = context;
    this.#cache = cache;
  }

  /** It holds nothing that a new one would lack. */
  get idle(): boolean {
    return this.#memo === undefined && this.#changes?.size === 0;
  }

  /** With no arguments, anything may have changed. */
  touch(source?: Source, change?: unknown, isRoutine = false): void {
    this.#hasNews ||= !isRoutine;
    const changes = source && this.#changes && getOrCreate(this.#changes, source, () => new Set()).add(change);
    if (!changes || changes.size > MOST_CHANGES) this.#changes = undefined;
  }

  /** A live read has been made, and may have shown what the cache does not. */
  doubtAnswers(): void {
    this.#hasNews = true;
  }

  async run(): Promise<Evaluation> {
    const { clock, sources, clients } = this.#context;
    const started = clock.now();
    const hadNews = this.#hasNews;
    const isSecondLook = started >= (this.#secondLookAt ?? Infinity);
    if (isSecondLook) this.#secondLookAt = undefined;
    this.#hasNews = false;
    const lookups = new Lookups(clients, this.#cache.access(this.#keptMs, { hasNews: hadNews || isSecondLook }));
    const changes = this.#changes;
    this.#changes = new Map();
    const parts = { settings: clients.settings, now: started, wall: clock.wall(), values: sources.values(), changes };
    const evaluation = await evaluate(this.#module, { key: this.#key, memo: this.#memo }, parts, lookups).catch(
      (error: unknown) => {
        this.touch();
        throw error;
      },
    );
    this.#memo = evaluation.memo;
    if (!lookups.perishable) return evaluation;

    const now = clock.now();
    if (lookups.hasRead) this.#readingMs = now - started;
    // A workload may be about to follow the news, so the key gets a second look once its answers have expired.
    if (hadNews) this.#secondLookAt = now + this.#keptMs;
    const failed = lookups.failures.some(({ denied }) => !denied);
    const pollMs = Math.min(
      this.#secondLookAt === undefined ? POLL_MS : Math.max(this.#secondLookAt - now, 0),
      failed ? RETRY_MS : Infinity,
    );
    return { ...evaluation, againInMs: Math.min(evaluation.againInMs ?? Infinity, evaluation.complete ? pollMs : 0) };
  }

  /** Longer when the reads took long, so that a thousand lookups are not repeated for every batch. */
  get #keptMs(): number {
    return ANSWERS_KEPT_MS + Math.max(10 * this.#readingMs, this.#module.answersKeptMs ?? 0);
  }
}
