// Findings as causes: one line for each reason, however many findings it has and however many it hides. Pure.
import { isApprovable } from '../../api/finding.ts';
import type { Cause } from '../../api/meshhealth.ts';
import type { FindingEntry, MutedEntry } from '../../engine/outlets.ts';
import { groupBy } from '../../util/collections.ts';

export type CauseEntry = Pick<FindingEntry, 'finding' | 'workloads'>;

/** Takes the entries worst first, and keeps that order. */
export function causesOf(entries: readonly CauseEntry[], muted: readonly MutedEntry[] = []): Cause[] {
  const hidden = groupBy(muted, ({ hiddenBy }) => hiddenBy);
  return [...groupBy(entries, ({ finding }) => `${finding.severity} ${finding.reason}`).values()].map((alike) => {
    const [{ reason, severity, subject }, findings] = [alike[0].finding, alike.map(({ finding }) => finding)];
    const symptoms = hidden.get(reason) ?? [];
    // A reason's errors come first, and they are what hides a symptom.
    hidden.delete(reason);
    return {
      reason,
      severity,
      subject,
      findings: findings.length,
      workloads: new Set([...alike, ...symptoms].flatMap(({ workloads = [] }) => workloads)).size,
      approvable: findings.filter(({ held }) => isApprovable(held)).length,
      since: findings.reduce((oldest, { since }) => (since < oldest ? since : oldest), alike[0].finding.since),
    };
  });
}
