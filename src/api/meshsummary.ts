// The one schema of the MeshSummary resource. Every user may read it, so it holds nothing of any team's.
import * as z from 'zod';
import { digest } from '../util/digest.ts';
import { API_VERSION, LIMITS, name, statusSchema, text, time } from './meshhealth.ts';

export const MESH_SUMMARY = { apiVersion: API_VERSION, kind: 'MeshSummary', plural: 'meshsummaries' } as const;

const MOST_NAMESPACES = 5000;
const namespaces = z.array(z.string().max(16)).max(MOST_NAMESPACES);

export const SUMMARY_LIMITS = { faults: 20, namespaces: MOST_NAMESPACES } as const;

export const meshSummaryFields = z.object({
  summary: z
    .object({
      heartbeat: time.describe('Renewed every minute while the operator runs.'),
      state: z
        .enum(['Watching', 'Surveying', 'Blind', 'Stopped'])
        .describe('Only while it is Watching does an absent finding mean anything.'),
      blindTo: z.array(name).max(LIMITS.sources).describe('The sources that cannot be read.'),
      consul: z.boolean().describe('Whether it has an address for Consul.'),
      controlPlane: statusSchema.shape.controlPlane,
      faults: z
        .array(
          z.object({
            reason: name,
            subject: z.object({ kind: name, name }),
            since: time,
            message: text.describe('What the reason means. The finding itself may name any team.'),
            namespaces: namespaces.optional().describe('Digests of those that it blocks. Absent if it blocks all.'),
          }),
        )
        .max(SUMMARY_LIMITS.faults)
        .describe("The errors that are no team's own, and that block workloads."),
      unchecked: z.array(name).max(LIMITS.unchecked).describe('The reasons that are not looked for, or only in part.'),
      watched: namespaces.optional().describe('Digests of the namespaces that are watched. Absent if all are.'),
      excluded: namespaces.describe('Digests of the namespaces that are left out.'),
      silenced: z.array(z.object({ namespace: name, count: z.int().min(0) })).max(MOST_NAMESPACES),
      omitted: z.boolean().describe('There are findings that have no MeshFinding.'),
    })
    .describe('What a team needs to know of the operator and of the whole mesh.'),
});

export type Summary = z.infer<typeof meshSummaryFields>['summary'];

/** A team can find its own namespace, and does not get a list of the others. */
export function namespaceDigest(namespace: string): string {
  return digest(namespace, 12);
}
