// Envoy's admin port in memory. Each proxy has what Consul's xds package would give it, unless a test says otherwise.
import { Duplex } from 'node:stream';
import { StatusError } from '../../src/util/errors.ts';
import { chainOf, endpointsOf, intentionsTo, isLocal, linkedTo, settingOf } from './discovery.ts';
import { C } from './objects.ts';
import { ago } from './registrations.ts';

const HOUR = 3600;

/** How one proxy differs from a sound and idle one. */
export interface ProxyState {
  pod: string;
  port?: number;
  /** By how much these stats rise between two reads. */
  rises?: Record<string, number>;
  cutOff?: boolean;
  /** Of a certificate that lasts 72. */
  hoursLeft?: number;
  /** Envoy's words on each listener that it has refused, by port. */
  refused?: Record<number, string>;
  /** The addresses that it still has, by service. Null is a cluster that it lacks. */
  hosts?: Record<string, string[] | null>;
  /** Why its admin port cannot be read. */
  error?: Error;
}

export const clusterOf = (service, place = 'dc1.internal') => `${service}.default.${place}.0-trust.consul`;

function upstreamsOf(pod) {
  const entries = pod.metadata.annotations?.[`${C}connect-service-upstreams`]?.split(',') ?? [];
  return entries
    .map((entry) => entry.replace('prepared_query:', '').split(':'))
    .map(([target, port]) => ({ name: target.split('.')[0], port }));
}

/** A transparent proxy gets every service that it may call, but its own. */
function implicitUpstreams(state, own) {
  const source = own?.Proxy?.DestinationServiceName;
  const names = [
    ...state.entries.flatMap((each) => (isLocal(each) && !each.Kind ? each.Service : [])),
    ...state.config.map(({ Name }) => Name),
    ...state.virtualIps.map(([name]) => name),
  ];
  const mayCall = (name) => {
    const intention = intentionsTo(state, name).find(({ SourceName }) => [source, '*'].includes(SourceName));
    return intention ? intention.Action !== 'deny' : !state.deniesByDefault;
  };
  return own?.Proxy?.Mode === 'transparent'
    ? [...new Set(names)].filter((name) => name !== source && mayCall(name))
    : [];
}

function ingressListeners(state, own) {
  return (
    state.config.findLast(({ Kind, Name }) => Kind === 'ingress-gateway' && Name === own?.Service)?.Listeners ?? []
  );
}

function listenersOf(state, { pod, own, refused = {} }) {
  const declared = upstreamsOf(pod);
  const chains = implicitUpstreams(state, own)
    .filter((name) => !declared.some((each) => each.name === name))
    .map((name) => [
      ...chainOf(state, name).ManualVirtualIPs,
      ...endpointsOf(state, name).flatMap(({ TaggedAddresses }) => TaggedAddresses?.virtual?.Address ?? []),
    ])
    .map((ips) => ({ filter_chain_match: { prefix_ranges: ips.map((address_prefix) => ({ address_prefix })) } }));
  const listeners = [
    ...(own?.Kind === 'connect-proxy' ? [[`public_listener:${own.Address}:${own.Port}`]] : []),
    ...(own?.Proxy?.Mode === 'transparent' ? [['outbound_listener:127.0.0.1:15001', chains]] : []),
    ...declared.map(({ name, port }) => [`${name}:127.0.0.1:${port}`]),
    ...ingressListeners(state, own).map(({ Port, Protocol }) => [`${Protocol}:0.0.0.0:${Port}`]),
  ];
  return listeners.flatMap(([name, filter_chains = [{}]]) => {
    const details = refused[name.split(':').at(-1)];
    // Envoy lists a refusal a second time, with no name.
    if (details) return [{ name, error_state: { details } }, { error_state: { details } }];
    return { name, active_state: { listener: { name, filter_chains } } };
  });
}

function clustersOf(state, { pod, own, hosts = {} }) {
  const assignment = (cluster_name, service, entries) => {
    const had = service in hosts ? hosts[service]?.map((Address) => ({ Address })) : entries;
    const lb_endpoints = had?.map(({ Address, Status }) => ({
      endpoint: { address: { socket_address: { address: Address, port_value: 20_000 } } },
      health_status: Status === 'critical' ? 'UNHEALTHY' : 'HEALTHY',
    }));
    return had ? { endpoint_config: { cluster_name, endpoints: [{ lb_endpoints }] } } : [];
  };
  if (own?.Kind === 'terminating-gateway') {
    return linkedTo(state, own.Service).flatMap((name) => {
      const outside = settingOf(state, name, (each) => each.Destination)?.Addresses.map((Address) => ({ Address }));
      const behind = outside ?? endpointsOf(state, name, { of: 'service' });
      return behind.length > 0 ? assignment(clusterOf(outside ? `destination.host.${name}` : name), name, behind) : [];
    });
  }
  const called = [
    ...upstreamsOf(pod).map(({ name }) => name),
    ...implicitUpstreams(state, own),
    ...ingressListeners(state, own).flatMap(({ Services }) => Services.map(({ Name }) => Name)),
  ];
  return called.flatMap((name) => {
    const { Nodes, Targets } = chainOf(state, name);
    return Object.values(Nodes).flatMap(({ Resolver }) => {
      const targets = Resolver ? [Resolver.Target, ...(Resolver.Failover?.Targets ?? [])].map((id) => Targets[id]) : [];
      return targets.flatMap(({ Service, Subset, Datacenter: dc, Peer: peer }, index) => {
        const base = clusterOf([targets[0].ServiceSubset, targets[0].Service].filter(Boolean).join('.'));
        const entries = endpointsOf(state, Service, { filter: Subset.Filter, dc, peer });
        return assignment(targets.length > 1 ? `failover-target~${index}~${base}` : base, Service, entries);
      });
    });
  });
}

function repliesOf(state, proxy, isSecondRead) {
  const { rises = {}, cutOff, hoursLeft = 70 } = proxy;
  // Counters run from Envoy's start, so each has a past.
  const counters = Object.entries(rises).map(([name, rise]) => ({ name, value: 7 + (isSecondRead ? rise : 0) }));
  const gauges = [
    { name: 'server.state', value: 0 },
    { name: 'control_plane.connected_state', value: cutOff ? 0 : 1 },
  ];
  const leaf = { valid_from: ago((72 - hoursLeft) * HOUR), expiration_time: ago(-hoursLeft * HOUR) };
  return {
    '/stats': ({ filter }) => ({
      stats: [...[...gauges, ...counters].filter(({ name }) => new RegExp(filter).test(name)), { histograms: {} }],
    }),
    '/certs': () => ({ certificates: [{ cert_chain: [leaf] }] }),
    '/config_dump': ({ resource, name_regex: names = '.*' }) => ({
      configs: {
        dynamic_listeners: () => listenersOf(state, proxy),
        dynamic_endpoint_configs: () =>
          clustersOf(state, proxy).filter((each) => new RegExp(`^(${names})$`).test(each.endpoint_config.cluster_name)),
      }[resource](),
    }),
  };
}

/** `state.answer` is what a probe gets back: the start of an answer, or `closed`. Returns the spies. */
export function standInForProxies(state) {
  let hasWaited = false;
  const envoy = async ({ namespace, name }, port, reading) => {
    if (state.forbidden.includes('portforward')) throw new StatusError(403, 'forbidden');
    const changes = state.proxies.filter((each) => each.pod === name && (each.port ?? 19_000) === port);
    const pod = state.objects.find(
      ({ kind, metadata }) => kind === 'Pod' && metadata.name === name && metadata.namespace === namespace,
    );
    const proxies = state.entries.filter(({ Kind, Meta }) => Kind && Meta?.['pod-name'] === name);
    const rises = Object.assign({}, ...changes.map((each) => each.rises));
    const proxy = { ...Object.assign({}, ...changes), rises, pod, own: proxies[port - 19_000] };
    if (proxy.error) throw proxy.error;
    const replies = repliesOf(state, proxy, hasWaited);
    return reading(async (path, query, schema) => schema.parse(replies[path](query)));
  };
  const goOn = (value) => ((hasWaited = true), value);
  const forwardPort = async (pod, port) => {
    const stream = new Duplex({ read() {}, write: (request, __, done) => (state.sent?.push(String(request)), done()) });
    state.sent?.push(`localhost:${port}`);
    stream.push(state.answer === 'closed' ? null : state.answer);
    return goOn(stream);
  };
  const runEphemeral = async (pod, { command }) => {
    state.sent?.push(command.slice(4, 6).join(':'), command[6]);
    return goOn({ exitCode: 0, message: state.answer.replaceAll(/[^a-z\d]/gi, 'x') });
  };
  return { envoy, pause: async () => goOn(undefined), forwardPort, runEphemeral };
}
