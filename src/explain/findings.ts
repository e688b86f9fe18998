// Which of a check's findings bear on one workload, and which of those explains a broken step.
import type { CheckedFinding } from '../api/check-result.ts';
import { ALL_SERVICES } from '../api/finding.ts';
import type { StepName } from '../api/steps.ts';
import { DEFINITIONS } from '../checks/index.ts';
import type { Definition } from '../engine/check.ts';
import type { OwnerName } from './members.ts';
import type { JudgedStep } from './step.ts';

/** The checks that say that they can break a step. */
export function checksOf(step: StepName): Definition[] {
  return DEFINITIONS.filter(({ steps }) => steps?.includes(step));
}

export interface Concerns {
  readonly namespace: string;
  /** The target, its Pods, their owners and their Services. */
  readonly objects: readonly OwnerName[];
  /** The names in Consul of its services, and of those that it calls. */
  readonly names: readonly string[];
  /** The catalog nodes that its Pods are on, or would be. */
  readonly nodes: readonly string[];
  /** The UIDs of its Pods. */
  readonly pods: readonly string[];
}

export function findingsOn(concerns: Concerns, findings: readonly CheckedFinding[]): CheckedFinding[] {
  const { namespace, names, nodes, pods } = concerns;
  const objects = new Set(concerns.objects.map(({ kind, name }) => `${kind}/${name}`));
  return findings.filter(({ subject, impact }) => {
    if (impact.services?.some((name) => name === ALL_SERVICES || names.includes(name))) return true;
    if (subject.kind === 'ConsulNode' && nodes.includes(subject.name)) return true;
    const isNamed = (subject.namespace ?? namespace) === namespace && objects.has(`${subject.kind}/${subject.name}`);
    return isNamed || impact.pods?.some((uid) => pods.includes(uid));
  });
}

/** The finding that explains a broken step, of some that are worst first. With no step broken, it is the worst. */
export function leadOf(
  findings: readonly CheckedFinding[],
  broken: JudgedStep | undefined,
  called: readonly string[],
): CheckedFinding | undefined {
  if (!broken) return findings[0];
  const causes = findings.filter(
    ({ reason, severity, subject, impact }) =>
      (broken.failure?.causes?.some((check) => check.reason === reason) ?? impact.steps.includes(broken.name)) &&
      (impact.upstreams?.some((name) => called.includes(name)) ?? true) &&
      // A warning about the whole mesh has broken nothing yet.
      (severity === 'error' || subject.namespace !== undefined),
  );
  // The symptoms of what is wrong with the whole mesh are hidden, so any other error is a cause in its own right.
  const own = causes.find(({ severity, impact }) => severity === 'error' && !impact.services?.includes(ALL_SERVICES));
  return own ?? causes[0];
}
