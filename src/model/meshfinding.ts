// The one schema of the MeshFinding resource.
import * as z from 'zod';
import { API_VERSION, findingSchema } from './meshhealth.ts';

export const MESH_FINDING = { apiVersion: API_VERSION, kind: 'MeshFinding', plural: 'meshfindings' } as const;

export const meshFindingFields = z.object({
  finding: findingSchema.describe('One cause on one subject. The operator deletes the object when it is resolved.'),
});
