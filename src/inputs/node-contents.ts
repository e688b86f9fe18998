import * as z from 'zod';
import type { ConsulCall, ConsulClient } from '../consul/client.ts';
import { everyNamespace, requireReadIn } from '../consul/namespaces.ts';
import type { Lookup } from '../contracts/input.ts';
import { path } from '../util/http.ts';
import { CONSISTENT, meta, rawNode, tenant } from './catalog.ts';

// Loose, because a removal is logged whole, with fields that we know nothing of.
const rawService = z.looseObject({
  ID: z.string(),
  Service: z.string(),
  Address: z.string().nullish(),
  ModifyIndex: z.number(),
  Meta: meta,
  Namespace: tenant,
});
const rawCheck = z.looseObject({ CheckID: z.string(), ServiceID: z.string(), Status: z.string(), Namespace: tenant });
const nodeServices = z.object({ Node: rawNode.nullable(), Services: z.array(rawService).nullable() }).nullable();

export type RawService = z.infer<typeof rawService>;

/** Everything that the catalog holds for one node. */
export interface NodeContents {
  readonly node: z.infer<typeof rawNode>;
  readonly services: readonly RawService[];
  readonly checks: readonly z.infer<typeof rawCheck>[];
}

/** Undefined when the node is absent. */
export async function readServices(
  client: ConsulClient,
  name: string,
  call: ConsulCall,
): Promise<Omit<NodeContents, 'checks'> | undefined> {
  const { value } = await client.call(path`/v1/catalog/node-services/${name}`, nodeServices, call);
  return value?.Node ? { node: value.Node, services: value.Services ?? [] } : undefined;
}

/** In the Consul namespace being read, or `everywhere`. Null when the node is absent. */
export const NODE_CONTENTS: Lookup<{ node: string; everywhere?: boolean }, NodeContents | null> = {
  name: 'catalog node',
  permissions: [{ consul: 'service', access: 'read' }],
  key: ({ node, everywhere }) => `${everywhere} ${node}`,
  async read({ node, everywhere }, { consul }) {
    const client = consul();
    const scope = everywhere ? await everyNamespace(client, node) : {};
    // Services that the token cannot see would be missing from the record of what was removed.
    if (everywhere) await requireReadIn(client, scope, 'service');
    const query = { ...CONSISTENT, ...scope };
    const found = await readServices(client, node, { query });
    if (!found) return null;
    const checks = await client.call(path`/v1/health/node/${node}`, z.array(rawCheck), { query });
    return { ...found, checks: checks.value };
  },
};

/** The bodies that put these contents back through /v1/catalog/register. */
export function registrations({ node, services, checks }: NodeContents): { node: object; services: object[] } {
  const { ID, Node, Address, TaggedAddresses, Meta: NodeMeta, Partition } = node;
  const row = { ID, Node, Address, TaggedAddresses, NodeMeta, Partition };
  return {
    node: { ...row, Checks: checks.filter(({ ServiceID }) => ServiceID === '') },
    services: services.map((Service) => ({
      ...row,
      // An ID is unique only within its namespace.
      Checks: checks.filter(({ ServiceID, Namespace }) => ServiceID === Service.ID && Namespace === Service.Namespace),
      Service,
    })),
  };
}
