import type { CatalogNode, Member } from './catalog.ts';
import type { Finding, HoldReason } from './finding.ts';
import type { Registration } from './instance.ts';
import type { Reference } from './pod.ts';
import type { Labels } from './selector.ts';
import type { OwnService, ServicePlan } from './service.ts';

export const REPAIRS = ['services', 'nodes', 'instances'] as const;
export type Repair = (typeof REPAIRS)[number];

export type ServiceAction =
  | { readonly verb: 'create'; readonly plans: readonly ServicePlan[]; readonly owner: Reference }
  | { readonly verb: 'select'; readonly service: OwnService; readonly selector: Labels; readonly pinnedBy?: string }
  | { readonly verb: 'delete'; readonly service: OwnService };

export interface NodeAction {
  readonly verb: 'replace';
  readonly node: CatalogNode;
  readonly member: Member;
}

export interface InstanceAction {
  readonly verb: 'remove';
  readonly registration: Registration;
}

export type Action = ServiceAction | NodeAction | InstanceAction;

/** What a rule returns: a disagreement, and what could be done about it. Whether it is done is the gate's decision. */
export interface Problem<A extends Action = Action> {
  /** The same for as long as it is the same problem on the same object. */
  readonly id: string;
  /** The settle timer restarts when this changes. */
  readonly evidence: string;
  /** Absent for a finding that is silenced, and for cleanup of our own Services. */
  readonly finding?: Finding;
  /** The objects that get its Events, the workload first. None stands for the MeshHealth object. */
  readonly objects: readonly Reference[];
  /** The field at fault, for a line number in a manifest. */
  readonly field?: string;
  /** Services that a person could commit to close it. */
  readonly suggestion?: readonly ServicePlan[];
  /** For evidence that is not watched: when it was read. It has to be read again after the settle time. */
  readonly observedAt?: number;
  /** Its rule has done the waiting already. */
  readonly settled?: boolean;
  /** Pods that were serving are out of the mesh for want of a Service, whatever holds the repair. */
  readonly serviceLost?: boolean;
  /** It may be another cluster's business, so it sends no Event. */
  readonly quiet?: boolean;
  /** Consul's leader mends this kind itself, given time. */
  readonly leftToConsul?: boolean;
  readonly plan?: Plan<A>;
}

export interface Plan<A extends Action = Action> {
  /** Absent when a hold leaves nothing that could be done. */
  readonly action?: A;
  readonly hold?: HoldReason;
  /** Waiting would do harm, so there is no settle time. */
  readonly urgent?: boolean;
  readonly blastRadius?: BlastRadius;
}

/** How many things of one kind look broken at once, and out of how many. For the breaker. */
export interface BlastRadius {
  readonly affected: number;
  readonly of: number;
}

/** The reasons of the Events that are sent on acting. */
export type ActionReason = 'ServiceCreated' | 'ServiceWithdrawn' | 'NodeReplaced' | 'InstanceRemoved';
