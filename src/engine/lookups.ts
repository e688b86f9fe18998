import PQueue from 'p-queue';
import type { Ask, Clients, Lookup } from '../sources/source.ts';
import { unique } from '../util/collections.ts';
import { unknownBecause } from '../util/errors.ts';
import { unknown, known, type Result, type Unknown } from '../util/result.ts';
import { isFinal, keyOf, withParts, type Answer, type CacheAccess } from './lookup-cache.ts';

const AT_ONCE = 8;
const NOT_YET = unknown('it has not been read yet');

/** The answers of one pass. Each is read at most once. Without a cache, each is read live. */
export class Lookups {
  /** It had to read something itself. */
  hasRead = false;
  readonly #clients: Clients;
  readonly #cache: CacheAccess | undefined;
  /** Most passes ask nothing. */
  #requests: PQueue | undefined;
  readonly #answers = new Map<string, Answer>();
  readonly #waiting = new Set<string>();
  readonly #pending: Promise<unknown>[] = [];

  constructor(clients: Clients, cache?: CacheAccess) {
    this.#clients = clients;
    this.#cache = cache;
  }

  /** Whether an answer could be out of date by now, with no event to say so. */
  get perishable(): boolean {
    return this.#waiting.size > 0 || [...this.#answers.values()].some((answer) => !isFinal(answer));
  }

  get failures(): (Unknown & { lookup: Lookup })[] {
    return unique([...this.#answers.values()].flatMap(withParts)).flatMap(({ lookup, result }) =>
      result?.known === false ? { ...result, lookup } : [],
    );
  }

  readonly ask = <Q, V>(lookup: Lookup<Q, V>, question: Q): Result<V> => {
    const atHand = lookup.atHand?.(question);
    if (atHand !== undefined) return known(atHand);
    const key = keyOf(lookup, lookup.key(question));
    const result = this.#find(key)?.result;
    // The answer is stored under its lookup's name, so it has that lookup's type.
    if (result) return result as Result<V>;
    if (!this.#waiting.has(key)) {
      this.#waiting.add(key);
      // It enters the cache only as its read starts, so that no other pass waits in this one's queue.
      this.#requests ??= new PQueue({ concurrency: AT_ONCE });
      const settled = this.#requests.add(() => this.#start(lookup, question).settled);
      this.#pending.push(settled.then(() => this.#waiting.delete(key)));
    }
    return NOT_YET;
  };

  /** Resolves once what has been asked is answered, with whether anything was. */
  async answered(): Promise<boolean> {
    return (await Promise.all(this.#pending.splice(0))).length > 0;
  }

  readonly read: Ask = <Q, V>(lookup: Lookup<Q, V>, question: Q) => this.#start(lookup, question).value as Promise<V>;

  #find(key: string): Answer | undefined {
    const answer = this.#answers.get(key) ?? this.#cache?.get(key);
    if (answer) this.#answers.set(key, answer);
    return answer;
  }

  /** A lookup's own questions skip the queue, in which they would wait for the one that asks them. */
  #start<Q>(lookup: Lookup<Q>, question: Q): Answer {
    const key = keyOf(lookup, lookup.key(question));
    const found = this.#find(key);
    if (found) return found;
    this.hasRead = true;
    const parts: Answer[] = [];
    const ask: Ask = <A, V>(inner: Lookup<A, V>, asked: A) => {
      const part = this.#start(inner, asked);
      parts.push(part);
      return part.value as Promise<V>;
    };
    const value = lookup.read(question, this.#clients, ask);
    const settled = value.then(known, unknownBecause).then((result) => void (answer.result = result));
    const answer: Answer = { key, lookup, parts, value, settled };
    this.#answers.set(key, answer);
    this.#cache?.set(answer);
    return answer;
  }
}
