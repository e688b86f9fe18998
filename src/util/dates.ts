import * as z from 'zod';

export const DATE_FORMS = 'Write a day, such as 2027-01-31, or a time with its zone, such as 2027-01-31T08:00:00Z.';

const date = z.union([z.iso.date(), z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 })]);

/** A day stands for its start, in UTC. Date.parse alone would make something of "soon 1" and of 30 February. */
export function parseDate(text: string): number | undefined {
  const { data } = date.safeParse(text.trim().toUpperCase().replace(' ', 'T'));
  return data === undefined ? undefined : Date.parse(data);
}

/** In its largest unit, as kubectl shows an age. */
export function describeAge(ms: number): string {
  const seconds = Math.max(Math.floor(ms / 1000), 0);
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 48 * 3600 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}
