// The one schema of the MeshFinding resource.
import * as z from 'zod';
import { MANAGER, ownKey } from '../consul-k8s/annotations.ts';
import { API_VERSION, findingSchema } from './meshhealth.ts';

export const MESH_FINDING = { apiVersion: API_VERSION, kind: 'MeshFinding', plural: 'meshfindings' } as const;

export const meshFindingFields = z.object({
  finding: findingSchema.describe('One cause on one subject. The operator deletes the object when it is resolved.'),
});

/** The worst findings get an object, up to this many for each operator. */
export const MAX_MESH_FINDINGS = 2000;

/** An operator reads, changes and deletes only the objects that have these. */
export function findingLabels(operatorName: string): Record<string, string> {
  return { [ownKey.managedBy]: MANAGER, [ownKey.instance]: operatorName };
}
