import { worstFirst, type ReportedFinding } from '../model/finding.ts';
import { LIMITS, type RepairRecord } from '../model/meshhealth.ts';
import type { Reference } from '../model/pod.ts';

export interface Entry {
  readonly id: string;
  readonly finding: ReportedFinding;
  /** It counts toward `Healthy` and the metrics. */
  readonly open: boolean;
  /** It is told in Events and the log. */
  readonly announced: boolean;
  readonly serviceLost?: boolean;
  readonly objects: readonly Reference[];
}

/** What the operator has to say at this moment. Status and metrics are views of it. */
export class FindingStore {
  recentRepairs: readonly RepairRecord[] = [];
  readonly #entries = new Map<string, readonly Entry[]>();

  /** Replaces all that one queue key has to say. */
  post(key: string, entries: readonly Entry[]): void {
    if (entries.length > 0) this.#entries.set(key, entries);
    else this.#entries.delete(key);
  }

  /** Open before settling, then worst first. */
  entries(): Entry[] {
    const all = [...this.#entries.values()].flat();
    return all.toSorted((a, b) => Number(b.open) - Number(a.open) || worstFirst(a.finding, b.finding));
  }

  openEntries(): Entry[] {
    return [...this.#entries.values()].flatMap((entries) => entries.filter(({ open }) => open));
  }

  /** A repair that keeps failing takes one line, not the whole list. */
  recordRepair(record: RepairRecord): void {
    const isRepeat = ({ subject, outcome }: RepairRecord): boolean =>
      outcome === 'failed' && record.outcome === 'failed' && JSON.stringify(subject) === JSON.stringify(record.subject);
    this.recentRepairs = [record, ...this.recentRepairs.filter((old) => !isRepeat(old))].slice(0, LIMITS.recentRepairs);
  }
}
