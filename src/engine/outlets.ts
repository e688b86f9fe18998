// Where the engine sends what it has to say. The operator supplies each.
import type { HoldReason, Reason, ReportedFinding, Subject } from '../api/finding.ts';
import type { Approval, Outcome, Spec, SpecSilence } from '../api/meshhealth.ts';
import type { RepairFacts, RepairStatus } from '../api/meshrepair.ts';
import type { ActionReason, Problem, RepairName } from '../api/problem.ts';
import type { Reference } from '../model/kubernetes/pod.ts';
import type { StoredRepair } from '../sources/kubernetes/meshrepairs.ts';
import type { Result } from '../util/result.ts';

export interface FindingEntry extends Pick<Problem, 'workloads' | 'blocks'> {
  readonly id: string;
  readonly finding: ReportedFinding;
  /** It counts toward `Healthy` and the metrics. */
  readonly open: boolean;
  /** It is announced in Events and the log. */
  readonly announced: boolean;
  readonly serviceLost?: boolean;
  readonly objects: readonly Reference[];
}

/** A finding that has settled, and is not reported. Unless a cause hides it, it is silenced. */
export interface MutedEntry extends Pick<Problem, 'namespace' | 'workloads'> {
  readonly reason: Reason;
  readonly hiddenBy?: Reason;
}

export interface RepairReport {
  readonly repair: RepairName;
  readonly subject: Subject;
  /** Gets the Event. Undefined stands for the MeshHealth object. */
  readonly object?: Reference;
  readonly message: string;
  /** Set when there is something to say in an Event. */
  readonly event?: ActionReason;
  /** Undefined while the result is still to be verified. */
  readonly outcome?: Outcome;
}

export interface Draft extends Omit<RepairFacts, 'time' | 'approval' | 'removed' | 'leftOut' | 'omitted'> {
  readonly approved?: Approval & { readonly hold: HoldReason };
  readonly removed?: readonly object[];
  readonly leftOut?: readonly string[];
}

export interface Reporting {
  spec(): Result<Spec>;
  /** The last that were read. An outage of the API server ends none of them. */
  silences(): readonly SpecSilence[];
  /** Resolves once the ledger as it is now is stored. */
  persist(): Promise<void>;
  /** Replaces all that one key has to say. */
  findings(key: string, entries: readonly FindingEntry[], muted: readonly MutedEntry[]): void;
  /** The check no longer finds what was reported. */
  resolved(entry: FindingEntry): void;
  repair(report: RepairReport): void;
  /** Something that the status shows may have changed. */
  touch(): void;
}

export interface Recording {
  /** The record of each removal that a person has asked to undo, by what it removed. */
  readonly undone: Result<ReadonlyMap<string, string>>;
  readonly undoRequests: readonly StoredRepair[];
  update(name: string, status: RepairStatus): Promise<void>;
  open(draft: Draft): Promise<void>;
  close(draft: Draft, ending: RepairStatus): void;
  verified(removal: string, times: number, ending: RepairStatus): void;
}

export interface Measuring {
  queued(): void;
  /** One pass: how long it waited, how long it ran, and whether it failed. */
  passed(waitSeconds: number, workSeconds: number, failed: boolean): void;
  /** From the first sight of a problem to the write. */
  repaired(repair: RepairName, seconds: number): void;
}

export interface QueueReading {
  readonly depth: number;
  readonly runningSeconds: readonly number[];
}
