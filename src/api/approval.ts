// The approval that releases a held repair, and the advice that gives it.
import { unique } from '../util/collections.ts';
import { nearest } from '../util/text.ts';
import { step, type Advice } from './advice.ts';
import { json, sh, type Command } from './command.ts';
import { isApprovable, qualifiedName, type Reason, type ReportedFinding } from './finding.ts';
import type { Approval } from './meshhealth.ts';

/** The narrowest approval that covers a finding. */
export function approvalFor({ reason, subject, node, since, held }: Omit<ReportedFinding, 'advice'>): Approval {
  return {
    reason,
    name: held === 'OwnerUnproven' ? node : qualifiedName(subject),
    before: justAfter([since]),
  };
}

export function justAfter(times: readonly string[]): string {
  return new Date(Math.max(...times.map(Date.parse)) + 1).toISOString();
}

/** The step that lifts a hold through the MeshHealth object, if one can. */
export function releaseAdvice(finding: Omit<ReportedFinding, 'advice'>, operatorName: string): Advice {
  const patch = (type: string, body: unknown): Command =>
    sh`kubectl patch meshhealth ${operatorName} --type ${type} -p ${json(body)}`;
  if (finding.held === 'Suspended') return [step('To resume repairs', patch('merge', { spec: { suspend: false } }))];
  // What may be another cluster's live Pods gets no command that removes it.
  if (!isApprovable(finding.held) || finding.held === 'OwnerUnproven') return [];
  // Appended, since a merge patch would drop approvals that are still waiting their turn.
  return [
    step(
      'To approve this repair',
      patch('json', [{ op: 'add', path: '/spec/approvals/-', value: approvalFor(finding) }]),
    ),
  ];
}

/** The CRD takes any word, so a misspelled reason would otherwise approve nothing and say nothing. */
export function unknownReasons(
  entries: readonly { reason: Reason }[],
  known: readonly Reason[],
  what = 'An approval',
): string[] {
  return unique(entries.map(({ reason }) => reason))
    .filter((reason) => !known.includes(reason))
    .slice(0, 3)
    .map((reason) => {
      const meant = nearest(reason, known);
      return `${what} names ${reason}, which is no reason, so it has no effect.${meant ? ` Write ${meant}.` : ''}`;
    });
}
