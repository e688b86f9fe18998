import type { Advice } from './advice.ts';
import type { CheckedFinding, CheckResult } from './check-result.ts';
import type { Subject } from './finding.ts';
import type { StepName } from './steps.ts';

/** One step of the chain. Its detail may hold users' text as it came. */
export interface StepResult {
  readonly name: StepName;
  readonly result: 'ok' | 'failed' | 'unchecked';
  readonly detail: string;
  /** How many of the Pods pass it. */
  readonly pods?: { readonly passing: number; readonly of: number };
}

/** What the log of one of Consul's containers says. */
export interface LogReading {
  readonly pod: string;
  readonly container: string;
  /** Of the run before this one. */
  readonly previous?: boolean;
  /** A sentence, if the message is one that we know. */
  readonly cause?: string;
  /** Short, and with no token or control character. */
  readonly line?: string;
  /** Why it could not be read. */
  readonly unread?: string;
}

/** `works` is said only of a call that was seen to succeed. */
export interface CallVerdict {
  readonly target: string;
  readonly verdict: 'broken' | 'works' | 'untried';
  /** Where a broken one breaks. */
  readonly hop?: StepName;
  readonly evidence: string;
  /** Whether a call of our own was made. */
  readonly probed: boolean;
}

/** Why one workload does not work. */
export interface Explanation extends Pick<CheckResult, 'unseen' | 'notes' | 'unchecked' | 'printing'> {
  readonly subject: Subject;
  readonly call?: CallVerdict;
  readonly steps: readonly StepResult[];
  /** The one of them that the rest is about. */
  readonly broken?: StepResult;
  /** Those that bear on it. `lead` comes first. */
  readonly findings: readonly CheckedFinding[];
  /** The one that explains the first broken step, or the worst if none is broken. */
  readonly lead?: CheckedFinding;
  readonly log?: LogReading;
  /** Sentences on why a broken step has no finding. */
  readonly caveats: readonly string[];
  /** Its last step has the command to run. */
  readonly advice: Advice;
}
