// What the operator has reported, as a team with only `view` in its namespace can read it.
import * as z from 'zod';
import type { ReportedFinding } from '../../api/finding.ts';
import { findingLabels, MESH_FINDING, meshFindingFields } from '../../api/meshfinding.ts';
import { MESH_SUMMARY, meshSummaryFields, namespaceDigest, type Summary } from '../../api/meshsummary.ts';
import type { OperatorState } from '../../api/overview.ts';
import { SKIPPED_NAMESPACES } from '../../consul-k8s/annotations.ts';
import { formatLabels } from '../../model/kubernetes/selector.ts';
import { validate } from '../../net/http.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { list } from '../../net/kube/list.ts';
import { objectPath } from '../../net/kube/resource.ts';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import { hasStatus, orAbsent } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';
import { listOf } from '../../util/text.ts';

/** Two heartbeats in a row have been missed. */
const DEAD_AFTER_MS = 150_000;

export function isDead(heartbeat: string): boolean {
  return !(SYSTEM_CLOCK.wall() - Date.parse(heartbeat) < DEAD_AFTER_MS);
}

/** One that is being deleted may be long resolved. */
const readable = meshFindingFields.extend({
  metadata: z.object({ name: z.string(), uid: z.string(), deletionTimestamp: z.null().optional() }),
});

function project(raw: unknown): (Named & { finding: ReportedFinding }) | undefined {
  const { data } = readable.safeParse(raw);
  return data && { ...data.metadata, finding: data.finding };
}

/** In one namespace, or in all. */
export async function readMeshFindings(
  kube: KubeClient,
  operatorName: string,
  namespace?: string,
): Promise<ReportedFinding[]> {
  const query = { labelSelector: formatLabels(findingLabels(operatorName)) };
  return (await list(kube, { ...MESH_FINDING, project }, { namespace, query })).items.map(({ finding }) => finding);
}

export interface TeamReport {
  readonly state: OperatorState;
  readonly why?: string;
  readonly summary?: Summary;
  /** On the namespace's own objects. */
  readonly findings: readonly ReportedFinding[];
  /** Those of the whole mesh that block it. */
  readonly faults: Summary['faults'];
  readonly silenced: number;
}

export async function readTeamReport(kube: KubeClient, operatorName: string, namespace: string): Promise<TeamReport> {
  const refusals: string[] = [];
  const tolerant = <T>(read: Promise<T>, right: string): Promise<T | undefined> =>
    orAbsent(read).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      return void refusals.push(right);
    });
  const raw = await tolerant(
    kube.get(objectPath(MESH_SUMMARY, { name: operatorName })),
    `get on meshsummaries/${operatorName}`,
  );
  const all = await tolerant(readMeshFindings(kube, operatorName, namespace), `list on meshfindings in ${namespace}`);
  const summary = raw === undefined ? undefined : validate(meshSummaryFields, raw).summary;
  const own = namespaceDigest(namespace);
  const seen = {
    summary,
    // The operator's own namespace also holds those that belong to none.
    findings: (all ?? []).filter(({ subject }) => subject.namespace === namespace),
    faults: summary?.faults.filter(({ namespaces }) => namespaces?.includes(own) ?? true) ?? [],
    silenced: summary?.silenced.find((each) => each.namespace === own)?.count ?? 0,
  };
  // Without an operator, nothing has granted these rights either.
  if (refusals.length > 0)
    return { ...seen, state: 'unseen', why: `that needs a running meshhealth, and ${listOf(refusals)}` };
  if (!summary) return { ...seen, state: 'absent' };
  if (summary.state === 'Stopped' || isDead(summary.heartbeat))
    return { ...seen, state: summary.state === 'Stopped' ? 'stopped' : 'dead' };
  const isWatched =
    (summary.watched?.includes(own) ?? true) &&
    !summary.excluded.includes(own) &&
    !SKIPPED_NAMESPACES.includes(namespace);
  const lack =
    (!isWatched && 'this namespace, which it does not watch') ||
    (summary.state === 'Blind' && listOf(summary.blindTo)) ||
    ((summary.omitted || !all) && 'every finding here, since some have no MeshFinding');
  return lack
    ? { ...seen, state: 'blind', why: lack }
    : { ...seen, state: summary.state === 'Watching' ? 'watching' : 'surveying' };
}
