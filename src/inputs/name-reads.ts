import * as z from 'zod';
import { requireRead } from '../consul/acl.ts';
import type { ConsulClient } from '../consul/client.ts';
import type { Lookup } from '../contracts/input.ts';
import type { NameEntry } from '../model/name-holders.ts';
import { path } from '../util/http.ts';
import { meta, rawNode, toCatalogNode } from './catalog.ts';
import { toInstance } from './instance-reads.ts';

/** In lower case, since Consul takes two spellings for one service. */
export async function readNames(client: ConsulClient, signal?: AbortSignal): Promise<ReadonlySet<string>> {
  const { value } = await client.call('/v1/catalog/services', z.record(z.string(), z.unknown()), { signal });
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

export async function readEntries(client: ConsulClient, name: string, signal?: AbortSignal): Promise<NameEntry[]> {
  const { value } = await client.call(path`/v1/catalog/service/${name}`, rows, { signal });
  return value.map((row) => {
    const { ServiceID: ID, ServiceName: Service, ServiceAddress: Address, ServiceMeta: Meta, ModifyIndex } = row;
    const [instance] = toInstance({ ID, Service, Address, Meta, ModifyIndex, Namespace: undefined });
    return { node: toCatalogNode({ ...row, Meta: row.NodeMeta }), instance };
  });
}

const NAME_LIST: Lookup<undefined, ReadonlySet<string>> = {
  name: 'list of Consul names',
  permissions: [{ consul: 'service', access: 'read' }],
  key: () => '',
  read: (_, { consul }) => readNames(consul()),
};

/** For a check. The operator has `CONSUL_NAMES`, since a pass of its own must not wait for Consul. */
export const NAME_ENTRIES: Lookup<string, readonly NameEntry[]> = {
  name: 'Consul name',
  permissions: [
    { consul: 'node', access: 'read' },
    { consul: 'service', access: 'read' },
  ],
  consequence: "a suggested Service may take the name of someone else's",
  key: (name) => name,
  read: async (name, { consul }, ask) =>
    (await ask(NAME_LIST, undefined)).has(name) ? readEntries(consul(), name) : [],
};
