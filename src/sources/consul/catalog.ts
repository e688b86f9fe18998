import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { everyNode } from '../../net/consul/acl.ts';
import type { ConsulCall, ConsulClient } from '../../net/consul/client.ts';
import type { ConsulReply } from '../../net/consul/reply.ts';
import type { Source } from '../source.ts';
import type { CatalogNode } from '../../model/consul/catalog.ts';
import { SourceStatus } from '../../util/source-status.ts';
import { forever } from '../../util/retry.ts';
import { count } from '../../util/text.ts';

/** Short, so that a frozen connection is noticed within half a minute. */
const WAIT = '15s';
const WAIT_DEADLINE_MS = 24_000;

/** Asks the leader to confirm that it still leads. Every read that a write depends on does. */
export const CONSISTENT = { consistent: '' } as const;

/** The grants to read every node and every service. */
export const CATALOG_READ = [
  { consul: 'node', access: 'read' },
  { consul: 'service', access: 'read' },
] as const;

/** The catalog's rows, by name. */
export const CATALOG: Source<ReadonlyMap<string, CatalogNode>, undefined> = {
  name: 'catalog',
  title: "Consul's catalog",
  permissions: [{ consul: 'node', access: 'read' }],
  watch({ consul }, changed) {
    const status = new SourceStatus('catalog');
    let rows: readonly CatalogNode[] = [];
    let lastIndex = 0;
    const follow = async (signal: AbortSignal): Promise<void> => {
      const query = { index: lastIndex, wait: WAIT };
      const { value, index } = await readNodes(consul(), { query, deadlineMs: WAIT_DEADLINE_MS, signal });
      // A restored snapshot moves the index back, and a query from the future would sleep through changes.
      lastIndex = index < lastIndex ? 0 : Math.max(index, 1);
      if (!isDeepStrictEqual(value, rows)) {
        watch.value = byName((rows = value));
        changed([undefined]);
      }
      status.succeed();
    };
    const onError = (error: unknown): void => {
      lastIndex = 0;
      status.fail(error);
    };
    const run = (signal: AbortSignal): Promise<void> =>
      forever(() => follow(signal), { signal, everyMs: 1000, onError });
    const watch = { value: byName(rows), statuses: [status], run };
    return watch;
  },
  read: async ({ consul }) => byName((await readNodes(consul())).value),
  covered: ({ size }) => count(size, 'catalog node'),
};

function byName(nodes: readonly CatalogNode[]): ReadonlyMap<string, CatalogNode> {
  return new Map(nodes.map((node) => [node.name, node]));
}

export const meta = z.record(z.string(), z.string()).nullish();

/** Only Consul Enterprise names a namespace or a partition. */
export const tenant = z
  .string()
  .nullish()
  .transform((name) => name || undefined);

export const rawNode = z.object({
  Node: z.string(),
  ID: z.string(),
  Address: z.string(),
  Datacenter: z.string().default(''),
  ModifyIndex: z.number(),
  Meta: meta,
  TaggedAddresses: meta,
  Partition: tenant,
});

export function toCatalogNode(row: z.infer<typeof rawNode>): CatalogNode {
  const marks = row.Meta ?? {};
  const virtual = marks['synthetic-node'] === 'true';
  return {
    name: row.Node,
    id: row.ID,
    address: row.Address,
    datacenter: row.Datacenter,
    modifyIndex: row.ModifyIndex,
    agentless: virtual || marks['external-node'] === 'true' || 'external-source' in marks,
    virtual,
    meta: marks,
    partition: row.Partition,
  };
}

const catalogNodes = z.array(rawNode.transform(toCatalogNode));

export async function readNodes(
  client: ConsulClient,
  options: ConsulCall = { query: CONSISTENT },
): Promise<ConsulReply<CatalogNode[]>> {
  const reply = await everyNode(client, client.call('/v1/catalog/nodes', catalogNodes, options));
  if (reply.value.length === 0 && !client.mayBeEmpty)
    throw new Error("the catalog lists no nodes, not even Consul's own servers");
  return reply;
}
