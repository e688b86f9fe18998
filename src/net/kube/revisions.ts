// Small reads that show whether a watch, or the API server's cache behind it, is still in step with etcd.
import * as z from 'zod';
import { orAbsent } from '../../util/errors.ts';
import { validate, type Query } from '../http.ts';
import type { KubeClient } from './client.ts';
import { collectionPath, objectPath } from './resource.ts';
import { isBefore } from './timeline.ts';

export interface Collection {
  readonly client: KubeClient;
  readonly resource: { readonly apiVersion: string; readonly plural: string };
  readonly namespace?: string;
  readonly query?: Query;
}

/** A list from the cache ignores `limit`, so it is kept short by a name that nothing should have. */
const NOTHING = { fieldSelector: 'metadata.name=meshhealth-no-such-object' };

const version = z.object({ resourceVersion: z.string() });
const versioned = z.object({ metadata: version });
const shortList = versioned.extend({
  items: z.array(z.object({ metadata: version.extend({ name: z.string(), namespace: z.string().optional() }) })),
});

/** Asked of each kind, since kinds may be kept in different etcd clusters. */
async function currentRevision(
  { client, resource, namespace, query }: Collection,
  signal?: AbortSignal,
): Promise<string> {
  // A name may be all that we are allowed to list. Any other filter has the server search for the one item.
  const named = String(query?.fieldSelector).startsWith('metadata.name=') ? query : {};
  const reply = await client.get(collectionPath(resource, namespace), { query: { ...named, limit: 1 }, signal });
  return validate(versioned, reply).metadata.resourceVersion;
}

/** Throws if etcd has not reached a version that we were given, which means that it was restored since. */
export async function requireReached(collection: Collection, seen: string, signal?: AbortSignal): Promise<void> {
  const revision = await currentRevision(collection, signal);
  if (isBefore(revision, seen)) throw collection.client.timeline.wentBack(seen, revision);
}

/** Throws if the cache holds versions that etcd does not. Its watches then replay lost changes, and miss new ones. */
export async function requireSoundCache(collection: Collection, signal?: AbortSignal): Promise<void> {
  const { client, resource, namespace, query = NOTHING } = collection;
  const requireStored = (cached: string, stored: string): void => {
    if (!isBefore(stored, cached)) return;
    client.timeline.cacheMayBeStale = true;
    throw new Error("the API server's cache is ahead of etcd, as after a restore. Restart every API server");
  };
  const options = { query: { ...query, resourceVersion: '0', limit: 1 }, signal };
  const cache = validate(shortList, await client.get(collectionPath(resource, namespace), options));
  requireStored(cache.metadata.resourceVersion, await currentRevision(collection, signal));
  // With a recent etcd, every list comes from the cache. Only the read of one object still reaches etcd.
  for (const { metadata } of collection.query ? cache.items : []) {
    const stored = await orAbsent(client.get(objectPath(resource, metadata), { signal }));
    if (stored) requireStored(metadata.resourceVersion, validate(versioned, stored).metadata.resourceVersion);
  }
}
