import { closestMatch } from 'leven';
import { redact } from './secrets.ts';

/** Spells out the characters that could start a new line, move the cursor or reverse the text on a terminal. */
export function printable(text: string): string {
  return text.replaceAll(
    /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A user's value, fit for the middle of a message, and with no credential. */
export function quoted(text: string): string {
  return printable(JSON.stringify(truncate(redact(text), 120)));
}

/** Never cuts a character in half. */
export function truncate(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** "a, b and 3 more": a list that cannot outgrow a message. Intl.ListFormat would cost 10 MiB for its locale data. */
export function listOf(items: readonly string[], most = 5): string {
  const shown = items.length > most ? [...items.slice(0, most), `${items.length - most} more`] : items;
  return shown.length > 1 ? `${shown.slice(0, -1).join(', ')} and ${shown.at(-1)}` : shown.join('');
}

/** The candidate that this word is most likely a misspelling of, if any is near enough. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  // Two edits would make any two short words near.
  const maxDistance = Math.min(Math.max(2, Math.floor(word.length / 3)), Math.floor(word.length / 2), 8);
  return closestMatch(word, [...candidates], { maxDistance });
}

/** Go's strconv.ParseBool, with undefined for what it rejects. */
export function parseBool(text: string | undefined): boolean | undefined {
  if (text === undefined) return undefined;
  if (/^(1|t|T|TRUE|true|True)$/.test(text)) return true;
  return /^(0|f|F|FALSE|false|False)$/.test(text) ? false : undefined;
}

/** The same order in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

export function byName(a: { name: string }, b: { name: string }): number {
  return compareText(a.name, b.name);
}

/** With a full stop, unless it is empty or has one. For a sentence that ends in someone else's words. */
export function sentence(text: string): string {
  return /(^|[.!?…])$/.test(text) ? text : `${text}.`;
}
