import { describeSubject } from '../../api/finding.ts';
import { LIMITS, type RepairRecord, type ResolvedFinding } from '../../api/meshhealth.ts';
import { worstFirst } from '../../checks/index.ts';
import type { FindingEntry, MutedEntry } from '../../engine/outlets.ts';
import { SYSTEM_CLOCK } from '../../util/clock.ts';

/** A failure that goes on is recorded again after this long, so that its time stays of use. */
const FAILURE_KEPT_MS = 600_000;

/** What the operator has to say at this moment. Status and metrics are views of it. */
export class FindingStore {
  recentRepairs: readonly RepairRecord[] = [];
  recentlyResolved: readonly ResolvedFinding[] = [];
  readonly #muted = new Map<string, readonly MutedEntry[]>();
  readonly #entries = new Map<string, readonly FindingEntry[]>();
  /** The last failure of each repair, oldest first. More can be failing than `recentRepairs` holds. */
  readonly #failures = new Map<string, { message: string; at: number }>();

  /** Replaces all that one queue key has to say. */
  post(key: string, entries: readonly FindingEntry[], muted: readonly MutedEntry[] = []): void {
    if (entries.length > 0) this.#entries.set(key, entries);
    else this.#entries.delete(key);
    if (muted.length > 0) this.#muted.set(key, muted);
    else this.#muted.delete(key);
  }

  muted(): MutedEntry[] {
    return [...this.#muted.values()].flat();
  }

  recordResolved(resolved: ResolvedFinding): void {
    this.recentlyResolved = [resolved, ...this.recentlyResolved].slice(0, LIMITS.recentlyResolved);
  }

  /** Open before settling, then worst first. */
  entries(): FindingEntry[] {
    const all = [...this.#entries.values()].flat();
    return all.toSorted((a, b) => Number(b.open) - Number(a.open) || worstFirst(a.finding, b.finding));
  }

  openEntries(): FindingEntry[] {
    return [...this.#entries.values()].flatMap((entries) => entries.filter(({ open }) => open));
  }

  /** A repair that keeps failing takes one line, not the whole list. The same failure again changes nothing. */
  recordRepair(record: RepairRecord): void {
    const [key, now] = [keyOf(record), SYSTEM_CLOCK.now()];
    for (const [old, { at }] of this.#failures) {
      if (now - at < FAILURE_KEPT_MS) break;
      this.#failures.delete(old);
    }
    const failed = record.outcome === 'failed';
    if (failed && this.#failures.get(key)?.message === record.message) return;
    this.#failures.delete(key);
    if (failed) this.#failures.set(key, { message: record.message, at: now });
    const others = this.recentRepairs.filter((old) => !(failed && old.outcome === 'failed' && keyOf(old) === key));
    this.recentRepairs = [record, ...others].slice(0, LIMITS.recentRepairs);
  }
}

function keyOf({ repair, subject }: RepairRecord): string {
  return `${repair} ${describeSubject(subject)}`;
}
