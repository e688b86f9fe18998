import type { Problem, Plan, ServiceAction } from './problem.ts';
import type { Reason, Severity } from './finding.ts';
import type { Advice } from './advice.ts';
import type { Instance } from './instance.ts';
import type { Pod } from './pod.ts';
import type { Service } from './service.ts';
import type { Workload } from './workload.ts';
import type { Namespace } from './namespace.ts';

/** What the rules know beyond the namespace's own Pods and Services. */
export interface ClusterView {
  /** Services that were deleted lately, oldest first. */
  readonly recentlyDeleted: readonly Service[];
  /** Who else already uses a Consul name that this Pod would get. */
  readonly nameHolder: (name: string, pod: Pod) => string | undefined;
  /** The instances that may be another cluster's, by the last known catalog. */
  readonly foreign?: () => readonly Instance[];
}

export interface View extends ClusterView {
  readonly namespace: Namespace;
  /** Of every Pod that a rule applies to, and of the Pods that their workloads' selectors match. */
  readonly workloads: ReadonlyMap<Pod, Workload>;
  /** Of our Services that may need cleanup, by UID. */
  readonly owners: ReadonlyMap<string, Workload>;
}

/** One workload, and those of its Pods that a rule applies to, in order of name. */
export interface Case {
  readonly workload: Workload;
  readonly pods: readonly [Pod, ...Pod[]];
}

export interface Explanation extends Pick<Problem, 'field' | 'suggestion' | 'serviceLost'> {
  readonly severity: Severity;
  readonly message: string;
  readonly advice: Advice;
  /** What must stay the same for the finding to settle, besides its workload and reason. */
  readonly evidence?: string;
  readonly plan?: Plan<ServiceAction>;
}

/** `applies` is cheap and needs no workload, so the Pods of a healthy cluster cost no look-ups. */
export interface PodRule {
  readonly reason: Reason;
  /** Symptoms of this cause, which are not reported for the same workload. */
  readonly replaces?: readonly Reason[];
  readonly applies: (pod: Pod, namespace: Namespace) => boolean;
  readonly explain: (subject: Case, view: View) => Explanation;
}

/** A fault of a Service in itself, whatever it selects. */
export interface ServiceRule {
  readonly reason: Reason;
  readonly explain: (service: Service) => Explanation | undefined;
}
