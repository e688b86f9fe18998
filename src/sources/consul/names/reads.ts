import * as z from 'zod';
import { everyNode, requireRead } from '../../../net/consul/acl.ts';
import type { ConsulClient } from '../../../net/consul/client.ts';
import type { Lookup } from '../../source.ts';
import { ENDPOINTS_CONTROLLER } from '../../../model/consul/instance.ts';
import type { NameEntry } from '../../../model/mesh/name-holders.ts';
import { path, type Query } from '../../../net/http.ts';
import type { Result } from '../../../util/result.ts';
import { CATALOG_READ, meta, rawNode, toCatalogNode } from '../catalog.ts';
import { toInstance } from '../instances/reads.ts';

export interface ConsulName {
  readonly name: string;
  /** Of Consul Enterprise. Undefined is the one that the client reads. */
  readonly consulNamespace: string | undefined;
}

export function keyOf({ name, consulNamespace = '' }: ConsulName): string {
  return JSON.stringify([consulNamespace, name]);
}

function queryIn(ns: string | undefined): Query {
  return ns === undefined ? {} : { ns };
}

/** In lower case, since Consul takes two spellings for one service. */
export async function readNames(
  client: ConsulClient,
  signal?: AbortSignal,
  consulNamespace?: string,
): Promise<ReadonlySet<string>> {
  const call = { query: queryIn(consulNamespace), signal };
  const { value } = await client.call('/v1/catalog/services', z.record(z.string(), z.unknown()), call);
  await requireRead(client, 'service');
  return new Set(Object.keys(value).map((name) => name.toLowerCase()));
}

const rows = z.array(
  rawNode.extend({
    NodeMeta: meta,
    ServiceID: z.string(),
    ServiceName: z.string(),
    ServiceAddress: z.string().nullish(),
    ServiceMeta: meta,
  }),
);

export async function readEntries(
  client: ConsulClient,
  { name, consulNamespace }: ConsulName,
  signal?: AbortSignal,
): Promise<NameEntry[]> {
  const call = { query: queryIn(consulNamespace), signal };
  // Consul leaves out the entries on a node that the token may not read.
  const { value } = await everyNode(client, client.call(path`/v1/catalog/service/${name}`, rows, call));
  return value.map((row) => {
    const { ServiceID: ID, ServiceName: Service, ServiceAddress: Address, ModifyIndex } = row;
    // A Pod that registers itself writes the same metadata, without the manager.
    const Meta = { 'managed-by': ENDPOINTS_CONTROLLER, ...row.ServiceMeta };
    const [instance] = toInstance({ ID, Service, Address, Meta, ModifyIndex, Namespace: undefined });
    const presumed = ID.endsWith(`-${Service}`)
      ? { pod: ID.slice(0, -Service.length - 1), address: Address ?? '' }
      : undefined;
    return { node: toCatalogNode({ ...row, Meta: row.NodeMeta }), instance, presumed };
  });
}

/** The entries of several names, or why they are not all known. */
export function together(reads: readonly Result<readonly NameEntry[]>[]): { entries?: NameEntry[]; why?: string } {
  const [why] = reads.flatMap((read) => (read.known ? [] : read.why));
  return why === undefined ? { entries: reads.flatMap((read) => (read.known ? read.value : [])) } : { why };
}

const NAME_LIST: Lookup<string | undefined, ReadonlySet<string>> = {
  name: 'list of Consul names',
  permissions: [{ consul: 'service', access: 'read' }],
  key: (consulNamespace) => consulNamespace ?? '',
  read: (consulNamespace, { consul }) => readNames(consul(), undefined, consulNamespace),
};

/** For a check, and before a create. The operator's passes have `CONSUL_NAMES`, since they must not wait for Consul. */
export const NAME_ENTRIES: Lookup<ConsulName, readonly NameEntry[]> = {
  name: 'Consul name',
  permissions: CATALOG_READ,
  consequence: "a suggested Service may take the name of someone else's",
  key: keyOf,
  read: async (wanted, { consul }, ask) =>
    (await ask(NAME_LIST, wanted.consulNamespace)).has(wanted.name.toLowerCase()) ? readEntries(consul(), wanted) : [],
};
