// Config entries, as Consul holds them.
import * as z from 'zod';
import type { ConsulClient } from '../../net/consul/client.ts';
import { path } from '../../net/http.ts';
import { describeError, hasStatus } from '../../util/errors.ts';
import type { Lookup } from '../source.ts';

const target = z.object({ Service: z.string().nullish() });
const entry = z.object({
  // The mesh entry has none.
  Name: z.string().default(''),
  ModifyIndex: z.number().nullish(),
  Redirect: z.unknown().optional(),
  DefaultSubset: z.string().nullish(),
  Routes: z.array(z.object({ Destination: target.nullish() })).nullish(),
  Splits: z.array(target).nullish(),
  Services: z.array(z.object({ Name: z.string() })).nullish(),
  Listeners: z
    .array(z.object({ Port: z.number(), Services: z.array(z.object({ Name: z.string() })).nullish() }))
    .nullish(),
  EnvoyExtensions: z.array(z.object({ Name: z.string().nullish() })).nullish(),
  Meta: z.record(z.string(), z.string()).nullish(),
  DefaultForFailover: z.boolean().nullish(),
  Destination: z.object({ Addresses: z.array(z.string()).nullish(), Port: z.number().nullish() }).nullish(),
  Protocol: z.string().nullish(),
  MeshGateway: z.object({ Mode: z.string().nullish() }).nullish(),
  MutualTLSMode: z.string().nullish(),
  TransparentProxy: z
    .object({ MeshDestinationsOnly: z.boolean().nullish(), DialedDirectly: z.boolean().nullish() })
    .nullish(),
});
export type ConfigEntry = z.infer<typeof entry>;

export async function readKind(client: ConsulClient, kind: string, signal?: AbortSignal): Promise<ConfigEntry[]> {
  try {
    return (await client.call(path`/v1/config/${kind}`, z.array(entry).nullable(), { signal })).value ?? [];
  } catch (error) {
    // A Consul that is older than the kind.
    if (hasStatus(error, 400, 500) && /invalid config entry kind/i.test(describeError(error))) return [];
    throw error;
  }
}

/** All of one kind. */
export const CONFIG_ENTRIES: Lookup<string, readonly ConfigEntry[]> = {
  name: 'list of config entries',
  permissions: [{ consul: 'service', access: 'read' }],
  key: (kind) => kind,
  read: (kind, { consul }) => readKind(consul(), kind),
};

export async function readRoutes(client: ConsulClient, signal?: AbortSignal): Promise<ConfigEntry[]> {
  const kinds: ConfigEntry[][] = [];
  for (const kind of ['service-resolver', 'service-router', 'service-splitter'])
    kinds.push(await readKind(client, kind, signal));
  return kinds.flat();
}

/** How a call can arrive with no proxy, gateway or resolver in this catalog. */
export interface Detours {
  /** The caller's own sidecar invokes these. In lower case. */
  readonly lambdas: ReadonlySet<string>;
  /** A sameness group is the failover of every service. */
  readonly failsOver: boolean;
}

export async function readDetours(client: ConsulClient, signal?: AbortSignal): Promise<Detours> {
  const defaults = await readKind(client, 'service-defaults', signal);
  const groups = await readKind(client, 'sameness-group', signal);
  return {
    lambdas: new Set(defaults.filter(isLambda).map(({ Name }) => Name.toLowerCase())),
    failsOver: groups.some(({ DefaultForFailover }) => DefaultForFailover),
  };
}

export const DETOURS: Lookup<undefined, Detours> = {
  name: 'list of detours',
  permissions: CONFIG_ENTRIES.permissions,
  key: () => '',
  read: (_, { consul }) => readDetours(consul()),
};

export function isDiverted(service: string, { lambdas, failsOver }: Detours): boolean {
  return failsOver || lambdas.has(service.toLowerCase());
}

/** Before Consul 1.15, the metadata said so. */
function isLambda({ EnvoyExtensions, Meta }: ConfigEntry): boolean {
  return (
    EnvoyExtensions?.some(({ Name }) => Name === 'builtin/aws/lambda') === true ||
    Meta?.['serverless.consul.hashicorp.com/v1alpha1/lambda/enabled'] === 'true'
  );
}
