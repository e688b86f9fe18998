import * as z from 'zod';
import { wallTimestamp } from '../../util/clock.ts';
import { valueAt } from '../../util/collections.ts';
import { describeError } from '../../util/errors.ts';
import { validate } from '../../net/http.ts';
import {
  API_VERSION,
  approvalSchema,
  ledgerSchema,
  PLURAL,
  readableOf,
  removalSchema,
  silenceSchema,
  statusSchema,
  type Spec,
  type Status,
} from '../../api/meshhealth.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { objectPath, type Resource } from '../../net/kube/resource.ts';
import { parseDate } from '../../util/dates.ts';

export interface MeshHealth {
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly resourceVersion: string;
  readonly spec: Spec;
  /** What could not be read of the spec, and what was made of it. */
  readonly specErrors: readonly string[];
}

const meshHealth = z.object({
  metadata: z.object({ name: z.string(), uid: z.string(), generation: z.number(), resourceVersion: z.string() }),
  spec: z.unknown().optional(),
});
const suspension = z.object({ suspend: z.boolean().default(false) });
const approvalList = z.object({ approvals: z.array(z.unknown()).default([]) });
const silenceList = z.object({ silences: z.array(z.unknown()).default([]) });
const datedSilence = silenceSchema.extend({
  until: z
    .string()
    .refine((text) => parseDate(text) !== undefined, 'no date such as 2027-01-31 or 2027-01-31T08:00:00Z'),
});

/** The server accepts more than we can read, so the spec is read field by field, and no mistake lifts `suspend`. */
export function projectMeshHealth(raw: unknown): MeshHealth {
  const { metadata, spec = {} } = validate(meshHealth, raw);
  const specErrors: string[] = [];
  const read = <T>(schema: z.ZodType<T>, value: unknown, at: string, otherwise: string): T | undefined => {
    try {
      return validate(schema, value, at);
    } catch (error) {
      specErrors.push(`${describeError(error)}, so ${otherwise}.`);
      return undefined;
    }
  };
  const suspend = read(suspension, spec, 'spec', 'repairs are suspended')?.suspend ?? true;
  const approvals = (read(approvalList, spec, 'spec', 'no approval counts')?.approvals ?? []).flatMap(
    (entry, index) => read(approvalSchema, entry, `spec.approvals.${index}`, 'that approval is skipped') ?? [],
  );
  const silences = (read(silenceList, spec, 'spec', 'nothing is silenced')?.silences ?? []).flatMap(
    (entry, index) => read(datedSilence, entry, `spec.silences.${index}`, 'it silences nothing') ?? [],
  );
  return { ...metadata, spec: { suspend, approvals, silences }, specErrors };
}

/** True across a write of the status. */
export function isSameSpec(a: MeshHealth | undefined, b: MeshHealth | undefined): boolean {
  return a?.uid === b?.uid && a?.generation === b?.generation;
}

export const MESH_HEALTHS: Resource<MeshHealth> = {
  apiVersion: API_VERSION,
  plural: PLURAL,
  project: projectMeshHealth,
};

/** For a command. With no operator, or no right to read its object, only annotations silence anything. */
export function readSpec(kube: KubeClient, name: string): Promise<MeshHealth | undefined> {
  return kube.get(objectPath(MESH_HEALTHS, { name })).then(projectMeshHealth, () => undefined);
}

export type StoredStatus = Pick<Status, 'conditions' | 'recentRepairs' | 'recentlyResolved' | 'ledger'>;

/** Skipping a removal would refill the budget, so one of a repair that we know counts, whatever else is wrong. */
const storedRemoval = removalSchema.extend({
  name: z.string().catch(''),
  fingerprint: z.string().catch(''),
  time: removalSchema.shape.time.catch(wallTimestamp),
  state: removalSchema.shape.state.catch('attempted'),
  awaiting: removalSchema.shape.awaiting.catch(undefined),
});

/** With its offset, a date can lie in a year that cannot be written back. */
const storedSight = ledgerSchema.shape.firstSeen
  .unwrap()
  .element.refine(({ time }) => /^\d/.test(new Date(time).toJSON() ?? ''));

const storedStatus = z.object({
  conditions: readableOf(statusSchema.shape.conditions.element),
  recentRepairs: readableOf(statusSchema.shape.recentRepairs.element),
  recentlyResolved: readableOf(statusSchema.shape.recentlyResolved.unwrap().element),
  ledger: z
    .object({
      removals: readableOf(storedRemoval),
      deletedNodes: readableOf(ledgerSchema.shape.deletedNodes.unwrap().element),
      firstSeen: readableOf(storedSight),
      namesInUse: readableOf(ledgerSchema.shape.namesInUse.unwrap().element).optional(),
    })
    .prefault({ removals: [], deletedNodes: [], firstSeen: [] }),
});

/** What is carried on from a status that another process, or another release, may have written. */
export function projectStatus(raw: unknown): StoredStatus {
  return validate(storedStatus, valueAt(raw, ['status']) ?? {}, 'status');
}
