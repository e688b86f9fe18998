import * as z from 'zod';
import { path, type Query } from '../util/http.ts';
import type { CatalogNode } from '../model/catalog.ts';
import { everyNode } from '../consul/acl.ts';
import type { ConsulCall, ConsulClient } from '../consul/client.ts';
import { everyNamespace, requireReadIn } from '../consul/namespaces.ts';
import type { ConsulReply } from '../consul/reply.ts';

const meta = z.record(z.string(), z.string()).nullish();

/** Only Consul Enterprise names a namespace or a partition. */
const tenant = z
  .string()
  .nullish()
  .transform((name) => name || undefined);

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
const rawNode = z.object({
  Node: z.string(),
  ID: z.string(),
  Address: z.string(),
  Datacenter: z.string().default(''),
  ModifyIndex: z.number(),
  Meta: meta,
  TaggedAddresses: meta,
  Partition: tenant,
});
const nodeServices = z.object({ Node: rawNode.nullable(), Services: z.array(rawService).nullable() }).nullable();

type RawNode = z.infer<typeof rawNode>;
export type RawService = z.infer<typeof rawService>;

export function toCatalogNode(row: RawNode): CatalogNode {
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

/** Asks the leader to confirm that it still leads. Every read that a write depends on does. */
export const CONSISTENT = { consistent: '' } as const;

export async function readNodes(
  client: ConsulClient,
  options: ConsulCall = { query: CONSISTENT },
): Promise<ConsulReply<CatalogNode[]>> {
  const reply = await everyNode(client, client.call('/v1/catalog/nodes', catalogNodes, options));
  if (reply.value.length === 0 && !client.mayBeEmpty)
    throw new Error("the catalog lists no nodes, not even Consul's own servers");
  return reply;
}

const sessions = z.array(z.object({ ID: z.string(), Name: z.string().nullish() })).nullable();

/** Their names. An ID would let whoever reads it end the session, so only its start stands in for a missing name. */
export async function readSessions(client: ConsulClient, node: string): Promise<string[]> {
  const scope = await everyNamespace(client, node);
  await requireReadIn(client, scope, 'session', node);
  const { value } = await client.call(path`/v1/session/node/${node}`, sessions, {
    query: { ...CONSISTENT, ...scope },
  });
  // Asked again, in case the token was narrowed or swapped in between.
  await requireReadIn(client, scope, 'session', node);
  return value?.map(({ ID, Name }) => Name || ID.slice(0, 8)).toSorted() ?? [];
}

/** Everything that the catalog holds for one node. */
export interface NodeContents {
  readonly node: RawNode;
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

/** In the namespace being read, unless `scope` says otherwise. */
export async function readContents(
  client: ConsulClient,
  name: string,
  scope: Query = {},
): Promise<NodeContents | undefined> {
  const query = { ...CONSISTENT, ...scope };
  const found = await readServices(client, name, { query });
  if (!found) return undefined;
  const checks = await client.call(path`/v1/health/node/${name}`, z.array(rawCheck), { query });
  return { ...found, checks: checks.value };
}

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

/** Rejects as a `lostRace` only when a guard failed, and so nothing changed. */
export async function transact(client: ConsulClient, operations: readonly object[]): Promise<void> {
  await client.write('/v1/txn', operations);
}
