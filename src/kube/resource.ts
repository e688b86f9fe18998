import * as z from 'zod';
import { path } from '../util/http.ts';
import type { Reference } from '../model/pod.ts';
import { inScope, type Scope } from '../model/scope.ts';

export interface Named {
  readonly namespace?: string;
  readonly name: string;
  readonly uid: string;
}

/** One kind of object, and how to cut it down to what we keep. */
export interface Resource<T extends Named> {
  readonly apiVersion: string;
  readonly plural: string;
  /** Undefined for an object of no interest. Throws on a malformed one. */
  readonly project: (raw: unknown) => T | undefined;
  /** Cuts what `project` never reads out of a listed object's JSON, to save parsing it. */
  readonly prune?: (json: string) => string;
}

/** The same resource, with no interest in objects outside the scope. */
export function withinScope<T extends Named>(resource: Resource<T>, scope: Scope): Resource<T> {
  const project = (raw: unknown): T | undefined => {
    const object = resource.project(raw);
    return object && inScope(scope, object.namespace ?? '') ? object : undefined;
  };
  return { ...resource, project };
}

export function collectionPath(kind: { apiVersion: string; plural: string }, namespace?: string): string {
  const root = kind.apiVersion === 'v1' ? '/api/v1' : `/apis/${kind.apiVersion}`;
  return `${root}${namespace === undefined ? '' : path`/namespaces/${namespace}`}/${kind.plural}`;
}

export function objectPath(kind: { apiVersion: string; plural: string }, object: Omit<Named, 'uid'>): string {
  return collectionPath(kind, object.namespace) + path`/${object.name}`;
}

/** Null is how manifests, and Go, often spell an absent field. */
export function optional<T>(schema: z.ZodType<T>, fallback: T): z.ZodType<T> {
  return schema.nullish().transform((value) => value ?? fallback);
}

export const stringMap = optional(z.record(z.string(), z.string()), {});

const ownerReference = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().nullish(),
});

export const metadata = z.object({
  name: z.string(),
  namespace: z.string(),
  uid: z.string(),
  deletionTimestamp: z.string().nullish(),
  labels: stringMap,
  annotations: stringMap,
  ownerReferences: optional(z.array(ownerReference), []),
});

export function controllerOf({ ownerReferences }: z.infer<typeof metadata>): Reference | undefined {
  const owner = ownerReferences.find(({ controller }) => controller);
  return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
}
