// What is asked of Envoy's admin port. A dump always names its resource, since the whole one holds the ACL token.
import * as z from 'zod';
import type { EnvoyListener, ProxyReading } from '../../model/calls/envoy.ts';
import { CLUSTER_COUNTERS } from '../../model/calls/traffic.ts';
import type { AdminGet } from '../../net/envoy-admin.ts';
import { many, optional } from '../../net/kube/resource.ts';

export const CONNECTED = 'control_plane.connected_state';
/** Every Envoy has it. */
const STATE = 'server.state';

const WANTED = `(${[STATE, CONNECTED, 'update_rejected', 'rbac.denied', 'no_route', 'no_cluster', ...CLUSTER_COUNTERS].join('|')})$`;

const stats = z
  .object({ stats: z.array(z.object({ name: optional(z.string(), ''), value: optional(z.number(), 0) })) })
  .transform((reply) => new Map(reply.stats.map(({ name, value }) => [name, value])))
  .refine((values) => values.has(STATE));

export function readStats(get: AdminGet): Promise<ReadonlyMap<string, number>> {
  return get('/stats', { format: 'json', usedonly: '', filter: WANTED }, stats);
}

const time = z.iso.datetime().transform(Date.parse);
const certificates = z.object({
  certificates: many(z.object({ cert_chain: many(z.object({ valid_from: time, expiration_time: time })) })),
});

/** The newest, since a listener that is draining keeps the one before. */
export async function readCertificate(get: AdminGet): Promise<ProxyReading['certificate']> {
  const all = (await get('/certs', {}, certificates)).certificates.flatMap((each) => each.cert_chain);
  const [newest] = all.toSorted((a, b) => b.expiration_time - a.expiration_time);
  return newest && { from: newest.valid_from, until: newest.expiration_time };
}

const chainMatch = z.object({
  prefix_ranges: many(z.object({ address_prefix: z.string() })),
  server_names: many(z.string()),
});
const listeners = z.object({
  configs: many(
    z.object({
      name: optional(z.string(), ''),
      active_state: z
        .object({ listener: z.object({ filter_chains: many(z.object({ filter_chain_match: chainMatch.nullish() })) }) })
        .nullish(),
      error_state: z.object({ details: optional(z.string(), '') }).nullish(),
    }),
  ),
});

/** Consul names a listener NAME:ADDRESS:PORT. */
export async function readListeners(get: AdminGet): Promise<EnvoyListener[]> {
  const { configs } = await get('/config_dump', { resource: 'dynamic_listeners' }, listeners);
  // A rejection can be listed a second time, with no name.
  return configs
    .filter(({ name }) => name)
    .map(({ name, active_state: active, error_state: error }) => {
      const matches = active?.listener.filter_chains.flatMap(({ filter_chain_match: match }) => match ?? []) ?? [];
      return {
        role: name.startsWith('public_listener:')
          ? 'inbound'
          : name.startsWith('outbound_listener:')
            ? 'outbound'
            : 'other',
        port: Number(/:(\d{1,5})$/.exec(name)?.[1] ?? 0),
        active: Boolean(active),
        rejected: error
          ? /already in use|duplicate address/i.test(error.details)
            ? 'port taken'
            : 'invalid'
          : undefined,
        matches: new Set(
          matches.flatMap((each) => [...each.prefix_ranges.map((range) => range.address_prefix), ...each.server_names]),
        ),
      };
    });
}

const host = z.object({
  endpoint: z.object({ address: z.object({ socket_address: z.object({ address: z.string() }).nullish() }) }),
  health_status: z.string().nullish(),
});
const assignments = z.object({
  configs: many(
    z.object({
      endpoint_config: z.object({ cluster_name: z.string(), endpoints: many(z.object({ lb_endpoints: many(host) })) }),
    }),
  ),
});

/** Only of these services' clusters: where all may call all, a proxy has every host of the mesh. */
export async function readHosts(get: AdminGet, services: readonly string[]): Promise<ProxyReading['hosts']> {
  if (services.length === 0) return new Map();
  const names = services.map((name) => name.replaceAll(/[^\w-]/g, '.')).join('|');
  const query = { resource: 'dynamic_endpoint_configs', include_eds: '', name_regex: `(.*[.~])?(${names})\\..*` };
  const { configs } = await get('/config_dump', query, assignments);
  return new Map(
    configs.map(({ endpoint_config: { cluster_name: name, endpoints } }) => [
      name,
      endpoints
        .flatMap((locality) => locality.lb_endpoints)
        .map(({ endpoint, health_status: status }) => ({
          address: endpoint.address.socket_address?.address ?? '',
          healthy: status !== 'UNHEALTHY',
        })),
    ]),
  );
}
