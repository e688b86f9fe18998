// Reads the findings that the status has no room for, with a person's rights.
import { describeSubject, type ReportedFinding } from '../../api/finding.ts';
import { MAX_MESH_FINDINGS } from '../../api/meshfinding.ts';
import type { Status } from '../../api/meshhealth.ts';
import { worstFirst } from '../../checks/index.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { readMeshFindings } from '../../sources/kubernetes/reported.ts';
import { describeError, hasStatus } from '../../util/errors.ts';
import { known, unknown, type Result } from '../../util/result.ts';

export interface AllFindings {
  /** Worst first. */
  readonly findings: readonly ReportedFinding[];
  /** How many settled ones are not among them. */
  readonly missing: number;
  /** The operator has no other finding, settled or not. */
  readonly complete: boolean;
}

/** Unknown, with why, where the MeshFindings cannot stand in for the status. */
export async function allFindings(
  client: KubeClient,
  operatorName: string,
  status: Pick<Status, 'findings' | 'omittedFindings'> & Partial<Pick<Status, 'counts' | 'sources'>>,
): Promise<Result<AllFindings>> {
  const { counts, sources = [] } = status;
  if (!counts) return unknown('the status has no counts');
  const settled = counts.errors + counts.warnings;
  if (settled > MAX_MESH_FINDINGS) return unknown(`only the worst ${MAX_MESH_FINDINGS} have a MeshFinding`);
  let stored: ReportedFinding[];
  try {
    stored = await readMeshFindings(client, operatorName);
  } catch (error) {
    if (hasStatus(error, 403)) return unknown('the rest need list on meshfindings in all namespaces');
    return unknown(hasStatus(error, 404) ? 'the MeshFinding CRD is not installed' : describeError(error));
  }
  if (stored.length === 0) return unknown('the operator has written no MeshFindings');
  // The status is written sooner, so its word stands.
  const findings = [...new Map([...stored, ...status.findings].map((each) => [keyOf(each), each])).values()];
  const inStep = stored.length === settled && findings.length === settled + counts.settling;
  return known({
    findings: findings.toSorted(worstFirst),
    missing: Math.max(settled - findings.length, 0),
    // While a source is down nothing is deleted, so a resolved finding could be counted for one that is missing.
    complete: inStep && sources.every(({ up }) => up),
  });
}

function keyOf({ reason, subject, node, since }: ReportedFinding): string {
  return `${reason} ${describeSubject(subject)} ${node} ${since}`;
}
