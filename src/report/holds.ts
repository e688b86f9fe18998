import { isApprovable, qualifiedName, type Finding } from '../mesh/finding.ts';
import type { Approval } from '../mesh/meshhealth.ts';
import { shellWord } from '../mesh/text.ts';

/** The narrowest approval that covers a finding. */
export function approvalFor({ reason, subject, since }: Finding): Approval {
  return { reason, name: qualifiedName(subject), before: new Date(Date.parse(since) + 1).toISOString() };
}

/** The line of advice that lifts a hold through the MeshHealth object, if one can. */
export function releaseAdvice(finding: Finding, instance: string): string | undefined {
  const patch = (type: string, body: unknown): string =>
    `kubectl patch meshhealth ${instance} --type ${type} -p ${shellWord(JSON.stringify(body))}`;
  if (finding.held === 'Suspended') return `To resume repairs: ${patch('merge', { spec: { suspend: false } })}`;
  if (!isApprovable(finding.held)) return undefined;
  // Appended, since a merge patch would drop approvals that are still waiting their turn.
  return `To approve this repair: ${patch('json', [{ op: 'add', path: '/spec/approvals/-', value: approvalFor(finding) }])}`;
}
