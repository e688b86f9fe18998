// What catalog sync has written, from this cluster or another. Each syncer has a catalog node of its own.
import * as z from 'zod';
import type { CatalogNode } from '../../model/consul/catalog.ts';
import { pollMs } from '../../model/consul/servers.ts';
import type { ConsulClient } from '../../net/consul/client.ts';
import { many } from '../../net/kube/resource.ts';
import { groupBy, unique } from '../../util/collections.ts';
import { polled } from '../polled.ts';
import type { Source } from '../source.ts';
import { CATALOG, CATALOG_READ } from './catalog.ts';
import { isOddName } from './instances/reads.ts';
import { readServices, wholeServices } from './node-contents.ts';

/** The entries of one syncer: those with one tag on one node. */
export interface SyncedEntries {
  readonly node: string;
  readonly tag: string;
  readonly names: readonly string[];
  /** The Kubernetes Nodes that their Pods run on. */
  readonly hosts: readonly string[];
}

export const SYNCED: Source<readonly SyncedEntries[], undefined> = {
  name: 'sync',
  title: "catalog sync's entries",
  permissions: CATALOG_READ,
  optional: true,
  watch({ consul, follow, settings }, changed) {
    const catalog = follow(CATALOG);
    const poll = async (signal: AbortSignal): Promise<readonly SyncedEntries[]> => {
      await catalog.statuses[0]?.tried(signal);
      return readSynced(consul(), catalog.value, signal);
    };
    // Out of step with a syncer's 30 s, so that entries that come and go are seen.
    return polled({ name: 'sync', everyMs: pollMs(settings, 0.8), initial: [] }, poll, changed);
  },
  read: async ({ consul }, { get }) => readSynced(consul(), await get(CATALOG)),
};

const tagged = z.object({ Tags: many(z.string()) });

async function readSynced(
  client: ConsulClient,
  catalog: ReadonlyMap<string, CatalogNode>,
  signal?: AbortSignal,
): Promise<SyncedEntries[]> {
  const found: SyncedEntries[] = [];
  for (const { name: node, meta } of catalog.values()) {
    if (meta['external-source'] !== 'kubernetes' || isOddName(node)) continue;
    const { services = [] } = (await readServices(client, node, wholeServices, { signal })) ?? {};
    const synced = services.filter(({ Meta }) => Meta?.['external-source'] === 'kubernetes');
    // A syncer puts its own tag first.
    for (const [tag, own] of groupBy(synced, (each) => tagged.safeParse(each).data?.Tags[0] ?? '')) {
      const hosts = unique(own.flatMap(({ Meta }) => Meta?.['external-k8s-node-name'] || [])).toSorted();
      if (tag !== '') found.push({ node, tag, names: unique(own.map(({ Service }) => Service)).toSorted(), hosts });
    }
  }
  return found;
}
