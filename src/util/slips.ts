import { append } from './collections.ts';

/** No name that is worth suggesting is longer, and the cost of one grows with its square. */
const LONGEST = 64;

/**
 * Whether one slip of the fingers turns a word into the other: the wrong case, two letters swapped, or one letter too
 * many, too few or wrong. Names that differ by a digit or a lone letter, as db-1 and db-2 do, are meant to.
 */
export function isSlip(word: string, meant: string): boolean {
  const [a, b] = [word.toLowerCase(), meant.toLowerCase()];
  if (a === b) return word !== meant;
  let [start, end] = [0, 0];
  const least = Math.min(a.length, b.length);
  while (start < least && a[start] === b[start]) start++;
  while (end < least - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [own, other] = [a.slice(start, a.length - end), b.slice(start, b.length - end)];
  if (/\d/.test(own + other) || least < 3) return false;
  if (own.length === 2 && other.length === 2) return own[0] === other[1] && own[1] === other[0];
  if (own.length > 1 || other.length > 1) return false;
  const isLone = /^-?$/.test(a.charAt(start - 1)) && /^-?$/.test(a.charAt(a.length - end));
  return own.length === other.length ? least > 4 && !isLone : true;
}

/** Finds the name that a word is one slip from, in a time that does not grow with the number of names. */
export class Vocabulary {
  readonly #names: ReadonlySet<string>;
  #byStem: Map<string, [string, ...string[]]> | undefined;

  constructor(names: Iterable<string>) {
    this.#names = new Set(names);
  }

  has(word: string): boolean {
    return this.#names.has(word);
  }

  /** Undefined for a word that is a name itself. */
  meant(word: string): string | undefined {
    if (this.has(word)) return undefined;
    if (!this.#byStem) {
      this.#byStem = new Map();
      for (const name of this.#names) for (const stem of stemsOf(name)) append(this.#byStem, stem, name);
    }
    return stemsOf(word)
      .flatMap((stem) => this.#byStem?.get(stem) ?? [])
      .find((name) => isSlip(word, name));
  }
}

/** Itself, and itself without each letter. Two words that are a slip apart share one. */
function stemsOf(word: string): string[] {
  const lower = word.toLowerCase();
  if (lower.length > LONGEST) return [];
  return [lower, ...Array.from(lower, (_, index) => lower.slice(0, index) + lower.slice(index + 1))];
}
