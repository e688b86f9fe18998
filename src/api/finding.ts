import type { ContainerLog } from '../model/kubernetes/pod-failures.ts';
import { redact } from '../util/secrets.ts';
import { compareText, printable } from '../util/text.ts';
import { renderAdvice, type Advice, type Rendering } from './advice.ts';
import type { StepName } from './steps.ts';

/** A check's one word. It is the same in the terminal, the status, Events, metric labels and the docs. */
export type Reason = string;

/** The holds that a person can lift with an approval. */
const APPROVABLE_HOLDS = [
  'ServiceWasDeleted',
  'NameUnchecked',
  'HasSessions',
  'OwnerUnproven',
  'TooWidespread',
  'BudgetSpent',
] as const;

/** Why a repair has not happened. When several apply, the first is shown. */
export const HOLDS = [
  'Settling',
  'ObserveOnly',
  'Suspended',
  'SourceUnknown',
  'PermissionDenied',
  'OptedOut',
  'NameTaken',
  'NameInvalid',
  'NameInUse',
  'NoSafeSelector',
  'IsServer',
  'Contested',
  ...APPROVABLE_HOLDS,
] as const;
export type HoldReason = (typeof HOLDS)[number];

export function isApprovable(hold: HoldReason | undefined): boolean {
  return APPROVABLE_HOLDS.some((approvable) => approvable === hold);
}

export const SEVERITIES = ['error', 'warning'] as const;
export type Severity = (typeof SEVERITIES)[number];

export interface Subject {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

/** What a check has to say. It may hold users' text as it came, until it is rendered. */
export interface Finding {
  readonly reason: Reason;
  readonly severity: Severity;
  readonly subject: Subject;
  /** The catalog node that an instance is on. */
  readonly node?: string;
  readonly message: string;
  readonly advice: Advice;
  readonly impact: Impact;
}

type Headline = Pick<Finding, 'reason' | 'severity' | 'subject'> & { readonly impact?: Impact };

/** What a finding can break. `explain` goes by this, and it is never printed. */
export interface Impact {
  readonly steps: readonly StepName[];
  /** The Consul services whose workloads it concerns, besides its subject. `ALL_SERVICES` is every one. */
  readonly services?: readonly string[];
  /** Set if it breaks only the calls to these services. */
  readonly upstreams?: readonly string[];
  /** The UIDs of the Pods that it is about. */
  readonly pods?: readonly string[];
  /** A container of Consul's whose log may name the cause. */
  readonly log?: ContainerLog;
  /** Among findings of one reason, the lowest comes first. */
  readonly rank?: number;
}

export const ALL_SERVICES = '*';

/** Each line of advice is prose, and may end in a colon and a command. */
export interface RenderedFinding extends Omit<Finding, 'advice' | 'impact'> {
  readonly advice: string;
}

export interface ReportedFinding extends RenderedFinding {
  readonly since: string;
  readonly held?: HoldReason;
  /** What the repair would write. */
  readonly plan?: string;
  /** The hold that ObserveOnly or Suspended hides. */
  readonly wouldHold?: HoldReason;
}

export function renderFinding<F extends Finding>(
  finding: F,
  rendering?: Rendering,
): Omit<Omit<F, 'impact'>, 'advice'> & { advice: string } {
  const { impact: _impact, ...shown } = finding;
  return { ...shown, message: renderMessage(finding), advice: renderAdvice(finding.advice, rendering) };
}

export function renderMessage({ message }: Pick<Finding, 'message'>): string {
  return printable(redact(message));
}

export function qualifiedName({ namespace, name }: Subject): string {
  return namespace === undefined ? name : `${namespace}/${name}`;
}

/** Whatever makes Pods, or a Pod. A custom controller's kind can be any, so this goes by what it is not. */
export function isWorkload({ kind, namespace }: Subject): boolean {
  return (
    namespace !== undefined &&
    !/^(Service|Namespace|Mesh$|Proxy|Exported|Peering|Sameness|JWT)|(Gateway|Route|Limit)$/.test(kind)
  );
}

/** Equal for the findings on one workload. */
export function workloadKey({ namespace, name }: Omit<Subject, 'kind'>): string {
  return `${namespace}/${name}`;
}

/** Whether an approval's name means this finding. */
export function isNamedBy({ subject, node }: Pick<Finding, 'subject' | 'node'>, name: string): boolean {
  return name === subject.name || name === qualifiedName(subject) || name === node;
}

export function describeSubject(subject: Subject): string {
  return `${subject.kind} ${qualifiedName(subject)}`;
}

/** Errors first, then in the order of these reasons. */
export function bySeverity(reasons: readonly Reason[]): (a: Headline, b: Headline) => number {
  return (a, b) =>
    SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) ||
    reasons.indexOf(a.reason) - reasons.indexOf(b.reason) ||
    (a.impact?.rank ?? 0) - (b.impact?.rank ?? 0) ||
    compareText(describeSubject(a.subject), describeSubject(b.subject));
}
