// A service's compiled discovery chain, and the endpoints of its targets.
import * as z from 'zod';
import type { Chain, ChainNode, ChainTarget, MeshEndpoint } from '../../model/calls/chain.ts';
import type { Callee } from '../../model/calls/names.ts';
import type { ConsulClient } from '../../net/consul/client.ts';
import { path } from '../../net/http.ts';
import { many, optional } from '../../net/kube/resource.ts';
import { isSome } from '../../util/collections.ts';
import { orAbsent } from '../../util/errors.ts';
import type { Lookup } from '../source.ts';
import { CATALOG_READ, meta, rawNode, tenant, toCatalogNode } from './catalog.ts';
import { toInstance } from './instances/reads.ts';
import { requestMatch } from './request-match.ts';

const CONNECT_MS = 5000;

const rawTarget = z.object({
  Service: z.string(),
  ServiceSubset: tenant,
  Namespace: tenant,
  Partition: tenant,
  Datacenter: tenant,
  Peer: tenant,
  Subset: z.object({ Filter: tenant, OnlyPassing: z.boolean().optional() }).nullish(),
  MeshGateway: z.object({ Mode: tenant }).nullish(),
  External: z.boolean().optional(),
});
const rawChainNode = z.object({
  Routes: many(
    z.object({
      Definition: z
        .object({
          Match: z.object({ HTTP: requestMatch }).nullish(),
          Destination: z.object({ PrefixRewrite: tenant }).nullish(),
        })
        .nullish(),
      NextNode: z.string(),
    }),
  ),
  Splits: many(z.object({ Weight: z.number(), NextNode: z.string() })),
  Resolver: z
    .object({
      Target: z.string(),
      ConnectTimeout: z.unknown().optional(),
      Failover: z.object({ Targets: many(z.string()) }).nullish(),
    })
    .nullish(),
});
const rawChain = z.object({
  Protocol: optional(z.string(), 'tcp'),
  AutoVirtualIPs: many(z.string()),
  ManualVirtualIPs: many(z.string()),
  Datacenter: z.string(),
  StartNode: z.string(),
  Nodes: z.record(z.string(), rawChainNode),
  Targets: z.record(z.string(), rawTarget),
});

/** Any name compiles, so this does not prove that there is such a service. An upstream in a peer has no chain. */
export async function readChain(client: ConsulClient, callee: Callee, signal?: AbortSignal): Promise<Chain> {
  const call = { query: { 'compile-dc': callee.datacenter }, signal };
  const reply = callee.peer
    ? undefined
    : await orAbsent(client.call(path`/v1/discovery-chain/${callee.name}`, z.object({ Chain: rawChain }), call));
  if (!reply) return plainChain(callee);
  const chain = reply.value.Chain;
  const targetOf = (id: string): ChainTarget[] => {
    const raw = chain.Targets[id];
    if (!raw) return [];
    const isHere = (name = 'default', own = 'default'): boolean => name === own;
    return [
      {
        name: raw.Service,
        peer: raw.Peer,
        datacenter: raw.Datacenter === chain.Datacenter ? callee.datacenter : raw.Datacenter,
        foreign: !isHere(raw.Namespace, client.namespace) || !(raw.Peer || isHere(raw.Partition, client.partition)),
        subset: raw.ServiceSubset,
        filter: raw.Subset?.Filter,
        onlyPassing: raw.Subset?.OnlyPassing,
        gatewayMode: raw.MeshGateway?.Mode,
        external: raw.External,
      },
    ];
  };
  // Consul refuses a chain that goes round in a circle.
  const nodeOf = (key: string): ChainNode => {
    const { Routes = [], Splits = [], Resolver } = chain.Nodes[key] ?? {};
    const targets = Resolver ? [Resolver.Target, ...(Resolver.Failover?.Targets ?? [])].flatMap(targetOf) : [];
    if (isSome(targets)) return { targets, connectMs: millisecondsIn(Resolver?.ConnectTimeout) };
    if (Splits.length > 0)
      return { splits: Splits.map((each) => ({ weight: each.Weight, next: nodeOf(each.NextNode) })) };
    if (Routes.length === 0) throw new Error(`the discovery chain of ${callee.name} is malformed`);
    return {
      routes: Routes.map(({ Definition, NextNode }) => ({
        match: Definition?.Match?.HTTP ?? requestMatch.parse(undefined),
        rewrite: Definition?.Destination?.PrefixRewrite,
        next: nodeOf(NextNode),
      })),
    };
  };
  const start = nodeOf(chain.StartNode);
  const [only, ...more] = 'targets' in start ? start.targets : [];
  return {
    protocol: chain.Protocol,
    plain: more.length === 0 && only?.name === callee.name && !only.subset && !only.peer,
    addresses: [...chain.ManualVirtualIPs, ...chain.AutoVirtualIPs],
    start,
  };
}

export function plainChain(callee: Callee): Chain {
  return { protocol: '', plain: true, addresses: [], start: { targets: [callee], connectMs: CONNECT_MS } };
}

/** Of a duration as Go prints it, such as 1m30s. */
function millisecondsIn(duration: unknown): number {
  const [, minutes = 0, seconds = 0] = /^(?:(\d+)m)?([\d.]+)s$/.exec(String(duration)) ?? [];
  return Math.max((Number(minutes) * 60 + Number(seconds)) * 1000, CONNECT_MS);
}

const rows = many(
  z.object({
    Node: rawNode,
    Service: z.object({
      ID: z.string(),
      Service: z.string(),
      Kind: optional(z.string(), ''),
      Address: z.string().nullish(),
      Port: optional(z.number(), 0),
      Ports: many(z.unknown()),
      ModifyIndex: z.number(),
      Meta: meta,
      Namespace: tenant,
      Weights: optional(z.object({ Passing: z.number(), Warning: z.number() }), { Passing: 1, Warning: 1 }),
      TaggedAddresses: optional(z.record(z.string(), z.object({ Address: z.string(), Port: z.number() })), {}),
      Proxy: z
        .object({
          Mode: z.string().optional(),
          LocalServicePort: optional(z.number(), 0),
          TransparentProxy: z.object({ DialedDirectly: z.boolean().nullish() }).nullish(),
        })
        .nullish(),
    }),
    Checks: many(z.object({ Status: z.string() })),
  }),
);

/** `connect` lists what takes mesh traffic for a service, and `service` its own instances. */
type HealthListing = 'connect' | 'service';

/** The caller must rule out a token that cannot read every service and node, since Consul would just list fewer. */
export async function readEndpoints(
  client: ConsulClient,
  { name, peer, datacenter, filter, onlyPassing }: ChainTarget,
  { of = 'connect', signal }: { of?: HealthListing; signal?: AbortSignal } = {},
): Promise<MeshEndpoint[]> {
  const query = { dc: datacenter, peer, filter, 'merge-central-config': peer || of === 'service' ? undefined : '' };
  const { value } = await client.call(path`/v1/health/${of}/${name}`, rows, { query, signal });
  return value.map(({ Node, Service, Checks }) => {
    const has = (status: string): boolean => Checks.some(({ Status }) => Status === status);
    const weight = has('warning') ? (onlyPassing ? 0 : Service.Weights.Warning) : Service.Weights.Passing;
    const tagged = ['virtual', 'consul-virtual', `consul-virtual:${name}`].flatMap(
      (tag) => Service.TaggedAddresses[tag] ?? [],
    );
    const mode = Service.Proxy?.Mode;
    const isSidecar = Service.Kind === 'connect-proxy' && Service.Ports.length === 0;
    return {
      kind: Service.Kind,
      service: Service.Service,
      address: Service.Address || Node.Address,
      port: Service.Port,
      passing: !has('critical') && weight > 0,
      node: toCatalogNode(Node),
      instance: toInstance(Service)[0],
      appPort: isSidecar ? Service.Proxy?.LocalServicePort : undefined,
      virtual: tagged.map(({ Address, Port }) => ({ address: Address, port: Port })),
      dialedDirectly: Service.Proxy?.TransparentProxy?.DialedDirectly ?? false,
      transparent: mode === undefined ? undefined : mode === 'transparent',
    };
  });
}

export const CHAINS: Lookup<Callee, Chain> = {
  name: 'discovery chain',
  permissions: CATALOG_READ,
  key: ({ name, peer, datacenter }) => JSON.stringify([name, peer, datacenter]),
  read: (callee, { consul }) => readChain(consul(), callee),
};

export const MESH_ENDPOINTS: Lookup<ChainTarget & { readonly of?: HealthListing }, readonly MeshEndpoint[]> = {
  name: 'list of endpoints',
  permissions: CATALOG_READ,
  key: ({ name, peer, datacenter, filter, onlyPassing, of }) =>
    JSON.stringify([name, peer, datacenter, filter, onlyPassing ?? false, of]),
  read: (target, { consul }) => readEndpoints(consul(), target, { of: target.of }),
};
