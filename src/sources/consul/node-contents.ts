import * as z from 'zod';
import type { Restorable } from '../../api/undo.ts';
import type { ConsulCall, ConsulClient } from '../../net/consul/client.ts';
import { everyNamespace, requireReadIn } from '../../net/consul/namespaces.ts';
import { path } from '../../net/http.ts';
import { UserError } from '../../util/errors.ts';
import { redact, withoutSecrets } from '../../util/secrets.ts';
import type { Lookup } from '../source.ts';
import { CONSISTENT, meta, rawNode, tenant } from './catalog.ts';

// Loose, because a removal is logged whole, with fields that we know nothing of.
export const rawService = z.looseObject({
  ID: z.string(),
  Service: z.string(),
  Kind: z.string().nullish(),
  Address: z.string().nullish(),
  ModifyIndex: z.number(),
  Meta: meta,
  Namespace: tenant,
});
const rawCheck = z.looseObject({ CheckID: z.string(), ServiceID: z.string(), Status: z.string(), Namespace: tenant });

type NodeServices<S> = z.ZodType<{ Node: z.infer<typeof rawNode> | null; Services: S[] | null } | null>;

export function nodeServicesOf<S>(service: z.ZodType<S>): NodeServices<S> {
  return z.object({ Node: rawNode.nullable(), Services: z.array(service).nullable() }).nullable();
}

export const wholeServices = nodeServicesOf(rawService);

export type CatalogService = z.infer<typeof rawService>;

/** Everything that the catalog holds for one node. */
export interface NodeContents {
  readonly node: z.infer<typeof rawNode>;
  readonly services: readonly CatalogService[];
  readonly checks: readonly z.infer<typeof rawCheck>[];
}

/** Undefined when the node is absent. */
export async function readServices<S>(
  client: ConsulClient,
  name: string,
  schema: NodeServices<S>,
  call: ConsulCall,
): Promise<{ node: NodeContents['node']; services: S[] } | undefined> {
  const { value } = await client.call(path`/v1/catalog/node-services/${name}`, schema, call);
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
    const found = await readServices(client, node, wholeServices, { query });
    if (!found) return null;
    const checks = await client.call(path`/v1/health/node/${node}`, z.array(rawCheck), { query });
    return { ...found, checks: checks.value };
  },
};

/** A check's definition can hold credentials, and its output whatever the target answered. */
const PRIVATE = /^(Definition|Output|envoy_.*_json)$/i;

/** The bodies that put these services back through /v1/catalog/register, but for their secrets. */
export function registrations({ node, services, checks }: NodeContents, { withNode = false } = {}): Restorable {
  const { ID, Node, Address, TaggedAddresses, Meta: NodeMeta, Partition } = node;
  const row = { ID, Node, Address, TaggedAddresses, NodeMeta, Partition };
  const bodies = [
    ...(withNode ? [{ of: Node, body: { ...row, Checks: checks.filter(({ ServiceID }) => ServiceID === '') } }] : []),
    ...services.map((Service) => {
      // An ID is unique only within its namespace.
      const Checks = checks.filter(
        ({ ServiceID, Namespace }) => ServiceID === Service.ID && Namespace === Service.Namespace,
      );
      return { of: Service.ID, body: { ...row, Checks, Service } };
    }),
  ].map(({ of, body }) => ({ of, ...withoutSecrets(body, (name) => PRIVATE.test(name)) }));
  return {
    restore: bodies.map(({ kept }) => kept),
    leftOut: bodies.flatMap(({ of, omitted }) => omitted.map((field) => `${field} of ${redact(of)}`)),
  };
}

const podEntry = z
  .object({
    Node: z.string(),
    Address: z.string(),
    NodeMeta: z.looseObject({ 'synthetic-node': z.literal('true') }),
    Partition: z.string().optional(),
    Service: z.looseObject({
      ID: z.string(),
      Address: z.string().nullish(),
      Meta: z.looseObject({ 'pod-name': z.string() }),
    }),
    Checks: z.array(z.looseObject({ ServiceID: z.string(), Status: z.string() })),
  })
  .refine(
    ({ Service, Checks }) => Checks.every(({ ServiceID }) => ServiceID === Service.ID),
    'a check is of another service',
  );

export type PodEntry = z.infer<typeof podEntry>;

/** A record is input like any other, so only a Pod's entry on a virtual node is taken from one. */
export function asPodEntry(body: unknown): PodEntry {
  const parsed = podEntry.safeParse(body);
  if (parsed.success) return parsed.data;
  throw new UserError("the record holds something other than a Pod's entry on a virtual node");
}
