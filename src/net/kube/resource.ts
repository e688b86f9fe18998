import * as z from 'zod';
import { path } from '../http.ts';
import type { Named } from '../../util/store.ts';

/** One kind of object, and how to cut it down to what we keep. */
export interface Resource<T extends Named> {
  readonly apiVersion: string;
  readonly plural: string;
  /** The API server keeps no cache of it, so each list and each new watch has it go through etcd. */
  readonly uncached?: boolean;
  /** Undefined for an object of no interest. Throws on a malformed one. */
  readonly project: (raw: unknown) => T | undefined;
  /** With it, lists and watches come as protobuf, and `project` has to read its argument through this. */
  readonly fields?: { decode(bytes: Uint8Array): unknown };
  /** Its `fields` are all in the metadata, so a list need hold no more. That is protobuf for custom resources too. */
  readonly metadataOnly?: boolean;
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

export function many<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return optional(z.array(item), []);
}

export const stringMap = optional(z.record(z.string(), z.string()), {});
