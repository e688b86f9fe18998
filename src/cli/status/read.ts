// The overview, from our own resources alone: one read for the whole mesh, and four for a namespace.
import * as z from 'zod';
import { isWorkload, workloadKey, type ReportedFinding } from '../../api/finding.ts';
import { LIMITS, readableOf, statusSchema, type Cause } from '../../api/meshhealth.ts';
import type { Happening, Overview } from '../../api/overview.ts';
import { RESOLVED } from '../../api/problem.ts';
import { worstFirst } from '../../checks/index.ts';
import { MANAGER } from '../../consul-k8s/annotations.ts';
import { validate } from '../../net/http.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { list } from '../../net/kube/list.ts';
import { objectPath } from '../../net/kube/resource.ts';
import { causesOf } from '../../operator/status/causes.ts';
import { STOPPED } from '../../operator/status/status.ts';
import { MESH_HEALTHS } from '../../sources/kubernetes/meshhealths.ts';
import { isDead, readTeamReport } from '../../sources/kubernetes/reported.ts';
import { SYSTEM_CLOCK, wallTimestamp } from '../../util/clock.ts';
import { unique, valueAt } from '../../util/collections.ts';
import { hasStatus, orAbsent, UserError } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';
import { listOf } from '../../util/text.ts';
import { advised } from './next.ts';

const HOUR_MS = 3_600_000;

const { shape } = statusSchema;

/** Another release may have written it. */
const stored = z.object({
  heartbeat: z.string().optional(),
  mode: z.string().optional(),
  conditions: readableOf(shape.conditions.element),
  counts: z.object({ silenced: z.number().optional() }).optional(),
  controlPlane: shape.controlPlane.catch(undefined),
  causes: readableOf(shape.causes.unwrap().element),
  findings: readableOf(shape.findings.element),
  sources: readableOf(shape.sources.element),
  unchecked: readableOf(shape.unchecked.element),
  recentRepairs: readableOf(shape.recentRepairs.element),
  recentlyResolved: readableOf(shape.recentlyResolved.unwrap().element),
});

export async function overviewOfMesh(kube: KubeClient, name: string): Promise<Overview> {
  const raw = await orAbsent(kube.get(objectPath(MESH_HEALTHS, { name }))).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    throw new UserError(`you may not get the MeshHealth ${name}. Add -n NAMESPACE to see your own namespace.`);
  });
  const status = validate(stored, valueAt(raw, ['status']) ?? {}, 'status');
  const { heartbeat, mode, controlPlane, recentRepairs } = status;
  const [ready, healthy] = ['Ready', 'Healthy'].map((type) => status.conditions.find((each) => each.type === type));
  const [why, ...notes] = ready?.message.split('\n') ?? [];
  const down = status.sources.flatMap((source) => (source.up ? [] : source.name));
  const state = ((): Overview['operator']['state'] => {
    if (heartbeat === undefined) return 'absent';
    if (ready?.reason === STOPPED) return 'stopped';
    if (isDead(heartbeat)) return 'dead';
    return ready?.status !== 'True' ? 'blind' : healthy?.status === 'Unknown' ? 'surveying' : 'watching';
  })();
  const open = status.findings.filter(({ held }) => held !== 'Settling');
  return advised({
    name,
    time: wallTimestamp(),
    operator: {
      state,
      heartbeat,
      mode,
      why: state === 'blind' ? (down.length > 0 ? `${listOf(down)} (${why})` : why) : undefined,
    },
    controlPlane,
    // A CRD that was not upgraded with the operator drops the causes.
    causes: status.causes.length > 0 ? status.causes : causesAmong(open),
    resolved: lastHour(status.recentlyResolved.map(({ reason, subject, time }) => ({ what: reason, subject, time }))),
    repaired: lastHour(
      recentRepairs.map(({ repair, outcome, subject, time }) => ({ what: `${repair} ${outcome}`, subject, time })),
    ),
    historyCut:
      lastHour(status.recentlyResolved).length === LIMITS.recentlyResolved ||
      lastHour(recentRepairs).length === LIMITS.recentRepairs,
    silenced: status.counts?.silenced ?? 0,
    unchecked: unique(status.unchecked.map(({ reason }) => reason)),
    notes,
  });
}

export async function overviewOfNamespace(kube: KubeClient, name: string, namespace: string): Promise<Overview> {
  // A mistyped one has no findings either.
  await kube
    .get(objectPath({ apiVersion: 'v1', plural: 'namespaces' }, { name: namespace }))
    .catch((error: unknown) => {
      if (hasStatus(error, 404)) throw new UserError(`there is no namespace ${namespace}. Check the spelling.`);
    });
  const { state, why, summary, findings, faults, silenced } = await readTeamReport(kube, name, namespace);
  const events = lastHour(await readEvents(kube, namespace));
  const shared = faults
    .filter(
      (fault) =>
        !findings.some(({ reason, subject }) => reason === fault.reason && subject.name === fault.subject.name),
    )
    .map(({ reason, subject, since }) => ({
      reason,
      subject,
      since,
      severity: 'error' as const,
      findings: 1,
      workloads: 0,
      approvable: 0,
      shared: true,
    }));
  return advised({
    name,
    namespace,
    time: wallTimestamp(),
    operator: { state, why, heartbeat: summary?.heartbeat },
    controlPlane: summary?.controlPlane,
    causes: [...shared, ...causesAmong(findings)],
    resolved: events.flatMap(({ repair, ...event }) => (repair ? [] : event)),
    repaired: events.flatMap(({ repair, ...event }) => (repair ? event : [])),
    silenced,
    unchecked: summary?.unchecked ?? [],
    notes: [],
  });
}

function causesAmong(findings: readonly ReportedFinding[]): Cause[] {
  return causesOf(
    findings
      .toSorted(worstFirst)
      .map((finding) => ({ finding, workloads: isWorkload(finding.subject) ? [workloadKey(finding.subject)] : [] })),
  );
}

function lastHour<H extends { time: string }>(all: readonly H[]): H[] {
  return all
    .filter(({ time }) => SYSTEM_CLOCK.wall() - Date.parse(time) < HOUR_MS)
    .toSorted((a, b) => Date.parse(b.time) - Date.parse(a.time));
}

const event = z.object({
  metadata: z.object({ name: z.string(), uid: z.string(), annotations: z.record(z.string(), z.string()).optional() }),
  involvedObject: z.object({ kind: z.string(), name: z.string(), namespace: z.string().optional() }),
  reason: z.string(),
  lastTimestamp: z.string(),
});

/** Our own Events are the namespace's history. Those on a Pod repeat its workload's. */
async function readEvents(kube: KubeClient, namespace: string): Promise<(Happening & { repair: boolean })[]> {
  const project = (raw: unknown): (Named & { happening: Happening & { repair: boolean } }) | undefined => {
    const { metadata, involvedObject: subject, reason, lastTimestamp: time } = validate(event, raw);
    const repair = reason !== RESOLVED.event;
    if (subject.namespace !== namespace || (repair && subject.kind === 'Pod')) return undefined;
    return {
      ...metadata,
      happening: { what: metadata.annotations?.[RESOLVED.annotation] ?? reason, subject, time, repair },
    };
  };
  const options = { namespace, query: { fieldSelector: `source=${MANAGER},type=Normal` }, onMalformed: (): void => {} };
  const listed = await list(kube, { apiVersion: 'v1', plural: 'events', project }, options).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
  return listed?.items.map(({ happening }) => happening) ?? [];
}
