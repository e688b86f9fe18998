// How a person releases a held repair: through the patch in its advice, or through `meshhealth approve`.
import { unique } from '../util/collections.ts';
import { run, step, type Advice, type Command } from '../model/advice.ts';
import {
  describeSubject,
  isApprovable,
  isNamedBy,
  qualifiedName,
  type ReportedFinding,
  type HoldReason,
} from '../model/finding.ts';
import { approvalSchema, type Approval, type Status } from '../model/meshhealth.ts';
import { count, listOf, printable } from '../util/text.ts';

const HEARTBEAT_OVERDUE_MS = 180_000;

/** What a repair costs, beyond what the finding's own message says. */
const COSTS: Partial<Record<ReportedFinding['reason'], string>> = {
  ServiceMissing: 'A generated Service will stand in for the lost one, and may take its name.',
  StaleNode:
    "Each node's sessions end and their locks are released. Its services are absent until its agent restores them.",
  GhostInstance:
    'The entries leave the catalog. If a Pod is in fact alive in another cluster, it stops getting traffic.',
};

/** The narrowest approval that covers a finding. */
function approvalFor({ reason, subject, node, since, held }: Omit<ReportedFinding, 'advice'>): Approval {
  return {
    reason: approvalSchema.shape.reason.parse(reason),
    name: held === 'OwnerUnproven' ? node : qualifiedName(subject),
    before: justAfter([since]),
  };
}

function justAfter(times: readonly string[]): string {
  return new Date(Math.max(...times.map(Date.parse)) + 1).toISOString();
}

/** The step that lifts a hold through the MeshHealth object, if one can. */
export function releaseAdvice(finding: Omit<ReportedFinding, 'advice'>, operatorName: string): Advice {
  const patch = (type: string, body: unknown): Command =>
    run('kubectl', ['patch', 'meshhealth', operatorName, '--type', type, '-p', JSON.stringify(body)]);
  if (finding.held === 'Suspended') return [step('To resume repairs', patch('merge', { spec: { suspend: false } }))];
  if (!isApprovable(finding.held)) return [];
  const scope = finding.held === 'OwnerUnproven' ? "the removal of this node's ghosts" : 'this repair';
  // Appended, since a merge patch would drop approvals that are still waiting their turn.
  return [
    step(`To approve ${scope}`, patch('json', [{ op: 'add', path: '/spec/approvals/-', value: approvalFor(finding) }])),
  ];
}

export type ApprovalRequest = Pick<Approval, 'reason' | 'name'>;

export interface ApprovalPlan {
  readonly covered: readonly ReportedFinding[];
  /** They match, but this approval cannot lift their hold. */
  readonly passedOver: readonly ReportedFinding[];
  /** How many findings the status had no room for. The approval covers those that match. */
  readonly unlisted: number;
  readonly approvals: readonly Approval[];
}

export function planApproval(
  { reason, name }: ApprovalRequest,
  status: Pick<Status, 'findings' | 'omittedFindings' | 'heartbeat'>,
): ApprovalPlan {
  const matching = status.findings.filter(
    (finding) => finding.reason === reason && finding.held && (name === undefined || isNamedBy(finding, name)),
  );
  const covered = matching.filter(
    ({ held, node }) => isApprovable(held) && (held !== 'OwnerUnproven' || name === node),
  );
  const passedOver = matching.filter((finding) => !covered.includes(finding));
  const unlisted = status.omittedFindings;
  const times = covered.map(({ since }) => since);
  // A name is specific enough to approve even when its finding did not fit in the status.
  if (covered.length === 0 && (unlisted === 0 || name === undefined))
    return { covered, passedOver, unlisted: 0, approvals: [] };
  if (unlisted > 0)
    return {
      covered,
      passedOver,
      unlisted,
      approvals: [{ reason, name, before: justAfter([...times, status.heartbeat]) }],
    };
  return {
    covered,
    passedOver,
    unlisted,
    approvals: name === undefined ? covered.map(approvalFor) : [{ reason, name, before: justAfter(times) }],
  };
}

export function describeRequest(
  { reason, name }: ApprovalRequest,
  { covered, passedOver, unlisted, approvals }: ApprovalPlan,
  heartbeat: string,
): string {
  const held = (hold: HoldReason | undefined): ReportedFinding[] =>
    passedOver.filter((finding) => finding.held === hold);
  const lines = [
    Date.now() - Date.parse(heartbeat) > HEARTBEAT_OVERDUE_MS &&
      `The operator last reported at ${heartbeat}, so this may be out of date.`,
    ...covered.flatMap((finding) => [
      `${describeSubject(finding.subject)}, held as ${finding.held}, since ${finding.since}`,
      `  ${finding.message}`,
    ]),
    unlisted > 0 && `The status omits ${count(unlisted, 'more finding')}. Those of them that match are approved too.`,
    ...unique(passedOver.map((finding) => finding.held)).map((hold) =>
      hold === 'OwnerUnproven'
        ? `Not covered: ${held(hold).length} held as ${hold}. Approve those by naming their node: ${listOf(unique(held(hold).map(({ node = '' }) => node)))}.`
        : `Not covered: ${held(hold).length} held as ${hold}, which no approval lifts.`,
    ),
    approvals.length > 0
      ? `Cost: ${COSTS[reason]}`
      : `No ${reason} finding${name === undefined ? '' : ` on ${name}`} waits for this approval.`,
  ];
  return lines.flatMap((line) => (line ? `${printable(line)}\n` : [])).join('');
}
