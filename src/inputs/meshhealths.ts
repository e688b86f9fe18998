import * as z from 'zod';
import { validate } from '../util/http.ts';
import { API_VERSION, PLURAL, specSchema, type Spec } from '../model/meshhealth.ts';
import type { Resource } from '../kube/resource.ts';

export interface MeshHealth {
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly spec: Spec;
}

const meshHealth = z.object({
  metadata: z.object({ name: z.string(), uid: z.string(), generation: z.number() }),
  spec: specSchema.prefault({}),
});

export function projectMeshHealth(raw: unknown): MeshHealth {
  const { metadata, spec } = validate(meshHealth, raw);
  return { ...metadata, spec };
}

/** The status is left out, so that writing it wakes nothing. */
export const MESH_HEALTHS: Resource<MeshHealth> = {
  apiVersion: API_VERSION,
  plural: PLURAL,
  project: projectMeshHealth,
};
