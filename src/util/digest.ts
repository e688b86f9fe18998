import { createHash } from 'node:crypto';

/** Stored ledgers and existing Services' names hold these, so it must never change. */
export function digest(text: string, length = 16): string {
  return createHash('sha256').update(text).digest('hex').slice(0, length);
}
