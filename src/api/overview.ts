import type { Command } from './command.ts';
import type { Subject } from './finding.ts';
import type { Cause, ControlPlaneState } from './meshhealth.ts';

/** Only `watching` can be green. `unseen` is for a reader who may not know. */
export type OperatorState = 'watching' | 'surveying' | 'blind' | 'stopped' | 'dead' | 'absent' | 'unseen';

/** What a dead operator left may be long out of date. */
export function isCurrent(state: OperatorState): boolean {
  return /^(watching|surveying|blind|unseen)$/.test(state);
}

export interface Happening {
  /** The reason of a finding that cleared, or what a repair did. */
  readonly what: string;
  readonly subject: Subject;
  readonly time: string;
}

/** What `meshhealth status` shows, of the whole mesh or of one namespace. */
export interface Overview {
  readonly name: string;
  readonly namespace?: string;
  /** The API server's time, from which ages count. */
  readonly time: string;
  readonly operator: {
    readonly state: OperatorState;
    readonly heartbeat?: string;
    readonly mode?: string;
    /** What it cannot see, or why it cannot be seen. */
    readonly why?: string;
  };
  readonly controlPlane?: ControlPlaneState;
  /** Worst first. In one namespace, `shared` marks a fault of the whole mesh that blocks it. */
  readonly causes: readonly (Cause & { readonly shared?: boolean })[];
  /** Of the last hour, newest first. */
  readonly resolved: readonly Happening[];
  readonly repaired: readonly Happening[];
  /** There were more than the status keeps. */
  readonly historyCut?: boolean;
  readonly silenced: number;
  readonly unchecked: readonly string[];
  /** Settings that could not be read, and what else the operator does without. */
  readonly notes: readonly string[];
  readonly next: { readonly purpose: string; readonly command: Command };
}
