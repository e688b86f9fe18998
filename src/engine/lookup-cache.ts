// The operator's one cache of lookups. The read before a write does not use it.
import type { Lookup } from '../sources/source.ts';
import type { Clock } from '../util/clock.ts';
import type { Result } from '../util/result.ts';

/** A read that has failed may succeed next time, unless it was refused. */
const FAILURES_KEPT_MS = 3000;
/** Longer than a key waits between two passes, so that an answer which is in use stays. */
const UNASKED_KEPT_MS = 90_000;
/** Someone may be granting the right just now. */
const LONGEST_REFUSED_MS = 120_000;
const LONGEST_KEPT_MS = 30 * 60_000;
const PRUNE_MS = 10_000;

/**
 * Up to this many answers of one lookup are read again at each poll. Each one more makes them all last longer, so that
 * hundreds of them cost a dozen reads a minute.
 */
const FEW = 10;
const MS_FOR_EACH = 5000;

export interface Answer {
  readonly key: string;
  readonly lookup: Lookup;
  /** The answers that it was made from. */
  readonly parts: readonly Answer[];
  readonly value: Promise<unknown>;
  /** Resolves once it has its result, which may be a failure. */
  readonly settled: Promise<void>;
  result?: Result<unknown>;
  /** When its read began, if it is in the cache. Monotonic. */
  readAt?: number;
}

export interface CacheAccess {
  get(key: string): Answer | undefined;
  set(answer: Answer): void;
}

export function keyOf(lookup: Lookup, ownKey: string): string {
  return `${lookup.name} ${ownKey}`;
}

export function isFinal({ lookup, result }: Answer): boolean {
  return result?.known === true && lookup.isFinal?.(result.value) === true;
}

export function withParts(answer: Answer): Answer[] {
  return [answer, ...answer.parts.flatMap(withParts)];
}

export class LookupCache {
  readonly #clock: Clock;
  readonly #entries = new Map<string, { answer: Answer; keepUntil: number; polledAt?: number }>();
  readonly #counts = new Map<Lookup, number>();
  #prunedAt = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** For a pass that believes answers for this long. With no news, it believes them the longer the more there are. */
  access(maxAgeMs: number, { hasNews }: { hasNews: boolean }): CacheAccess {
    const now = this.#clock.now();
    this.#prune(now);
    const lifetimeOf = ({ lookup, result }: Answer): number => {
      if (result?.known === false && !result.denied) return FAILURES_KEPT_MS;
      const more = hasNews ? 0 : ((this.#counts.get(lookup) ?? 0) - FEW) * MS_FOR_EACH;
      return Math.max(maxAgeMs, Math.min(more, result?.known === false ? LONGEST_REFUSED_MS : LONGEST_KEPT_MS));
    };
    const isFresh = (answer: Answer): boolean => now - (answer.readAt ?? -Infinity) < lifetimeOf(answer);
    const keep = ({ key, lookup }: Answer): void => {
      const entry = this.#entries.get(key);
      const until = now + Math.max(lookup.isFinal ? LONGEST_KEPT_MS : maxAgeMs, UNASKED_KEPT_MS);
      if (!entry) return;
      entry.keepUntil = Math.max(until, entry.keepUntil);
      if (maxAgeMs < UNASKED_KEPT_MS) entry.polledAt = now;
    };
    return {
      get: (key) => {
        const answer = this.#entries.get(key)?.answer;
        if (!answer || !(isFinal(answer) || withParts(answer).every(isFresh))) return undefined;
        withParts(answer).forEach(keep);
        return answer;
      },
      set: (answer) => {
        const { key } = answer;
        this.expire(key);
        this.#entries.set(key, { keepUntil: 0, ...this.#entries.get(key), answer });
        answer.readAt = this.#clock.now();
        keep(answer);
      },
    };
  }

  /** It is out of date, and so is whatever was made from it. */
  expire(key: string): void {
    const entry = this.#entries.get(key);
    if (entry) entry.answer.readAt = undefined;
  }

  /** Also counts the answers that would be read again at each poll. */
  #prune(now: number): void {
    if (now - this.#prunedAt < PRUNE_MS) return;
    this.#prunedAt = now;
    this.#counts.clear();
    for (const [key, { answer, keepUntil, polledAt = -Infinity }] of this.#entries) {
      if (keepUntil < now) this.#entries.delete(key);
      else if (now - polledAt < UNASKED_KEPT_MS && !isFinal(answer))
        this.#counts.set(answer.lookup, (this.#counts.get(answer.lookup) ?? 0) + 1);
    }
  }
}
