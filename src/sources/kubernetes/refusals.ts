// A Pod that is refused never exists. Only its owner's Events say why, and whether that still goes on.
import * as z from 'zod';
import type { Source, Lookup } from '../source.ts';
import { message as fields, requiredText, text, time } from '../../net/kube/fields.ts';
import { readObject } from '../../net/kube/read.ts';
import type { Resource } from '../../net/kube/resource.ts';
import { causeOfRefusal, type Refusal } from '../../model/kubernetes/refusal.ts';
import { isBuiltIn, pluralOf, type Workload } from '../../model/kubernetes/workload.ts';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import type { Objects } from '../../util/store.ts';
import { readObjects, watchObjects } from './objects.ts';
import { condition, IDENTITY } from './metadata.ts';

/** The server filters, so no other Event reaches us. */
const query = { fieldSelector: 'reason=FailedCreate' };

/** An Event's times are its writer's word. One that lies further ahead would outlast every Pod that is admitted. */
const SKEW_MS = 60_000;

export const REFUSALS: Source<Objects<Refusal>, Refusal> = {
  name: 'events',
  title: 'the Events that tell of refused Pods',
  permissions: [{ group: '', resources: ['events'], verbs: ['list', 'watch'] }],
  optional: true,
  watch: (clients, changed) => watchObjects(FAILED_CREATES, clients, changed, { query }),
  read: (clients, reading) => readObjects(FAILED_CREATES, clients, reading, { query, optional: true }),
};

const event = fields({
  metadata: [1, fields({ ...IDENTITY, namespace: [3, requiredText], creationTimestamp: [8, time] })],
  involvedObject: [2, fields({ kind: [1, text], name: [3, text], uid: [4, text], apiVersion: [5, text] })],
  message: [4, text],
  firstTimestamp: [6, time],
  lastTimestamp: [7, time],
  series: [11, fields({ lastObservedTime: [2, time] })],
});

export const FAILED_CREATES: Resource<Refusal> = {
  apiVersion: 'v1',
  plural: 'events',
  uncached: true,
  fields: event,
  project(raw) {
    const { metadata, involvedObject: owner, message, firstTimestamp, lastTimestamp, series } = event.parse(raw);
    const { creationTimestamp: created = 0, ...identity } = metadata;
    const believed = (at = created): number => (at > SYSTEM_CLOCK.wall() + SKEW_MS ? created : at);
    const [firstAt, lastAt] = [believed(firstTimestamp), believed(series.lastObservedTime ?? lastTimestamp)];
    // Those that are not the mesh's doing are kept too, as one of them can be the later news.
    return { ...identity, owner, firstAt, lastAt, cause: causeOfRefusal(message) };
  },
};

const withConditions = z.object({ status: z.object({ conditions: z.array(condition) }) });

/**
 * Why a workload's controller could not create a Pod, in the API server's words. Unlike an Event, a status cannot be
 * written with the edit role. Null where none is given, as on every kind but these.
 */
export const REPLICA_FAILURES: Lookup<Workload, string | null> = {
  name: 'status of a workload',
  permissions: [
    { group: '', resources: ['replicationcontrollers'], verbs: ['get'] },
    { group: 'apps', resources: ['deployments', 'replicasets'], verbs: ['get'] },
  ],
  key: ({ uid }) => uid,
  atHand: (workload) => (isBuiltIn(workload) && /^(Deployment|Replica)/.test(workload.kind) ? undefined : null),
  async read(workload, { kube }) {
    const raw = await readObject(kube, { ...workload, plural: pluralOf(workload.kind) }, workload);
    const conditions = withConditions.safeParse(raw).data?.status.conditions;
    return conditions?.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True')?.message ?? null;
  },
};
