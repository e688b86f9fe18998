import type { Finding, HoldReason, Reason } from './finding.ts';
import type { Reference } from '../model/kubernetes/pod.ts';
import type { ServicePlan } from '../model/kubernetes/service.ts';

export const REPAIRS = ['services', 'nodes', 'instances'] as const;
export type RepairName = (typeof REPAIRS)[number];

/** What the engine makes of a check's result: a disagreement, and what could be done about it. Whether it is done is the gate's decision. */
export interface Problem<A = unknown> {
  /** The same for as long as it is the same problem on the same object. */
  readonly id: string;
  /** The settle timer restarts when this changes. */
  readonly evidence: string;
  /** Absent for a finding that is silenced, and for cleanup of our own Services. */
  readonly finding?: Finding;
  /** The reason, where an annotation silences it. */
  readonly silenced?: Reason;
  /** The workloads that it touches, each as a key. */
  readonly workloads?: readonly string[];
  /** Set for a fault that is no team's own: the namespaces whose workloads it blocks. */
  readonly blocks?: 'all' | readonly string[];
  /** How soon a person hears of it: 0 for a warning, 1 for an error, and 2 for an error that pages. */
  readonly urgency?: number;
  /** Its servers fix most such things within minutes, so one sighting proves little. */
  readonly transient?: boolean;
  /** The objects that get its Events, the workload first. None stands for the MeshHealth object. */
  readonly objects: readonly Reference[];
  /** Of those objects. */
  readonly namespace?: string;
  /** For a line number in a manifest: the UID of the object that is wrong, and its field. */
  readonly origin?: string;
  readonly field?: string;
  /** Services that a person could commit to close it. */
  readonly suggestion?: readonly ServicePlan[];
  /** For evidence from a polled source: when which part was read. It has to be read again after the settle time. */
  readonly observed?: { readonly at: number; readonly part: string };
  /** It is pending for at least this long, as with `for` in an alert. */
  readonly forMs?: number;
  /** Pods that were serving are out of the mesh for want of a Service, whatever holds the repair. */
  readonly serviceLost?: boolean;
  /** The UIDs of all the Pods that it is about. Without it, that is its subject, or the mesh if that has no namespace. */
  readonly about?: readonly string[];
  /** It is not reported while findings of these reasons are about the same objects, and are at least as urgent. */
  readonly causedBy?: readonly Reason[];
  /** Another finding counts it, so it is not reported itself. An approval can still release its repair. */
  readonly quiet?: boolean;
  readonly plan?: Plan<A>;
}

export interface Plan<A = unknown> {
  /** Absent when a hold leaves nothing that could be done. */
  readonly action?: A;
  readonly hold?: HoldReason;
  /** What the action may destroy for good. No flag lifts its hold, and an approval covers only what was shown. */
  readonly destroys?: readonly string[];
  /** Waiting would do harm, so there is no settle time, and it has a lane of its own. */
  readonly urgent?: boolean;
}

/** How many things of one kind look broken at once, and out of how many. For the breaker. */
export interface BlastRadius {
  readonly affected: number;
  readonly of: number;
}

/** The reasons of the Events that are sent on acting. */
export type ActionReason =
  'ServiceCreated' | 'ServiceHandedOver' | 'ServiceWithdrawn' | 'NodeReplaced' | 'InstanceRemoved';

/** The reason of the Event that is sent when a finding clears, and the annotation that names the finding's. */
export const RESOLVED = { event: 'FindingResolved', annotation: 'meshhealth.dev/reason' } as const;
