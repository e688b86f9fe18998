// The parts of a mesh in which calls are made, and how a row of a table of calls is judged.
import { expect } from 'vitest';
import { failingStatus } from '../../e2e/lab/kubernetes/pod-failure.ts';
import { getOrCreate } from '../../src/util/collections.ts';
import { explainMesh } from './mesh.ts';
import { NAMESPACE, service, workload } from './objects.ts';
import { clusterOf, type ProxyState } from './proxies.ts';
import { ago, MANAGED } from './registrations.ts';
import { WALL } from './rules.ts';

const numbers = new Map();
const numberOf = (name) => getOrCreate(numbers, name, () => numbers.size + 1);
export const clusterIp = (name) => `198.18.0.${numberOf(name)}`;
export const podIp = (name, index = 0) => `198.19.${index}.${numberOf(name)}`;

const SIDECAR = 'consul-dataplane';

function podsOf(name, { namespace, ports, ready = true, spec, ...options }) {
  const containers = [{ name: 'app', ports: ports.map((containerPort) => ({ containerPort })) }];
  const objects = workload('Deployment', name, {
    namespace,
    state: 'running',
    ...options,
    spec: { nodeName: 'n', containers: [...containers, ...(options.injected ? [{ name: SIDECAR }] : [])], ...spec },
  });
  const pods = objects.filter(({ kind }) => kind === 'Pod');
  for (const [index, pod] of pods.entries()) {
    const failure = ready ? { kind: 'unredirected' } : { kind: 'unready', container: 'app' };
    pod.metadata.creationTimestamp = ago(3600);
    pod.status = {
      podIP: podIp(name, index),
      ...JSON.parse(JSON.stringify(failingStatus(pod, failure, WALL - 3_600_000, WALL))),
    };
  }
  return { objects, pods };
}

/** A Service and its Endpoints. `ports` gives each of its ports a target. */
export function front(
  name,
  pods,
  { namespace = NAMESPACE, ports = { 80: 8080 }, headless, ready = true, metadata } = {},
) {
  const spec = {
    clusterIP: headless ? 'None' : clusterIp(name),
    ports: Object.entries(ports).map(([port, targetPort]) => ({ port: Number(port), targetPort })),
  };
  const addresses = pods.map(({ metadata: { name: pod }, status }, index) => ({
    ip: status.podIP,
    hostname: headless ? `${name}-${index}` : undefined,
    targetRef: { kind: 'Pod', namespace, name: pod },
  }));
  const subsets = [ready ? { addresses } : { notReadyAddresses: addresses }];
  return [
    service(name, { app: pods[0]?.metadata.labels.app ?? name }, { namespace, spec, metadata }),
    { kind: 'Endpoints', metadata: { namespace, name, ...metadata }, subsets },
  ];
}

function entryOf({ metadata, status }, through, rest) {
  const Meta = {
    'managed-by': 'consul-k8s-endpoints-controller',
    'k8s-namespace': metadata.namespace,
    'k8s-service-name': through,
    'pod-name': metadata.name,
    'pod-uid': metadata.uid,
    ...rest.Meta,
  };
  return { ID: `${metadata.name}-${rest.Service}`, Address: status.podIP, ModifyIndex: 1, ...rest, Meta };
}

/**
 * A workload in the mesh with its Service, as consul-k8s registers it. `port` is the one that is registered, and `rules`
 * adds to those of the transparent proxy. A later part takes the place of an earlier one with its `id`.
 */
export function app(name, options = {}) {
  const { namespace = NAMESPACE, port = 8080, ports = { 80: port }, redirect = true, as = name } = options;
  const { upstreams, rules, headless, ready = true, entry, mode = redirect ? 'transparent' : '' } = options;
  const value = JSON.stringify({ ConsulDNSIP: '127.0.0.1', ProxyUserID: '5995', ...rules });
  const { objects, pods } = podsOf(name, {
    ...options,
    namespace,
    injected: true,
    ports: [...new Set([port, ...Object.values(ports)])].filter(Boolean),
    labels: { app: name, ...MANAGED },
    init: redirect ? { env: [{ name: 'CONSUL_REDIRECT_TRAFFIC_CONFIG', value }] } : {},
    consul: {
      'connect-service-port': String(port || ''),
      ...(as !== name && { 'connect-service': as }),
      ...(upstreams && { 'connect-service-upstreams': upstreams }),
      ...options.consul,
    },
  });
  const virtual = redirect && !headless && { Address: clusterIp(name), Port: Number(Object.keys(ports)[0]) };
  const common = { Status: ready ? 'passing' : 'critical', TaggedAddresses: virtual ? { virtual } : {}, ...entry };
  const Proxy = { DestinationServiceName: as, LocalServicePort: port, Mode: mode };
  const entries = pods.flatMap((pod) => [
    entryOf(pod, name, { Service: as, Port: port, ...common }),
    entryOf(pod, name, { Service: `${as}-sidecar-proxy`, Kind: 'connect-proxy', Port: 20_000, Proxy, ...common }),
  ]);
  const virtualIps = virtual ? [[as, virtual.Address]] : [];
  objects.push(...front(name, pods, { namespace, ports, headless, ready }));
  return { id: name, objects, pods, entries, virtualIps };
}

/** One Pod with a service, a sidecar and a Service for each of these ports. It cannot have the transparent proxy. */
export function multiPort(name, ports) {
  const consul = { 'connect-service': Object.keys(ports).join(), 'connect-service-port': Object.values(ports).join() };
  const { objects, pods } = app(name, { redirect: false, consul, ports });
  const each = Object.entries(ports).map(([Service, port], index) => {
    const Proxy = { DestinationServiceName: Service, LocalServicePort: port, Mode: '' };
    const proxy = { Service: `${Service}-sidecar-proxy`, Kind: 'connect-proxy', Port: 20_000 + index, Proxy };
    return {
      objects: front(Service, pods, { ports: { 80: port } }),
      entries: [{ Service }, proxy].map((rest) => entryOf(pods[0], Service, rest)),
    };
  });
  return {
    objects: [...objects.slice(0, -2), ...each.flatMap((part) => part.objects)],
    entries: each.flatMap((part) => part.entries),
  };
}

export function outsider(name, { namespace = NAMESPACE, ports = { 80: 8080 }, ...options } = {}) {
  const unmeshed = { namespace, injected: false, ports: [8080], consul: { 'connect-inject': 'false' }, ...options };
  const { objects, pods } = podsOf(name, unmeshed);
  return { id: name, objects: [...objects, ...front(name, pods, { namespace, ports })] };
}

/** Its name is its kind. */
export function gateway(Kind, ports, entry = {}) {
  const consul = { 'connect-inject': 'false', 'gateway-kind': Kind, 'gateway-consul-service-name': Kind };
  const labels = { app: Kind, component: Kind, ...MANAGED };
  const namespace = 'consul';
  const { objects, pods } = podsOf(Kind, { namespace, injected: false, ports: Object.values(ports), labels, consul });
  const entries = pods.map((pod) =>
    entryOf(pod, Kind, { ID: pod.metadata.name, Service: Kind, Kind, Port: 8443, ...entry }),
  );
  return { objects: [...objects, ...front(Kind, pods, { namespace, ports })], entries };
}

/** Only its entries are seen from here. */
export const elsewhere = (name, entry) => ({ entries: app(`${name}-far`, { as: name, entry }).entries });

export const config = (Kind, Name, rest) => ({ config: [{ Kind, Name, ...rest }] });
export const defaults = (name, rest) => config('service-defaults', name, rest);
export const http = (name) => defaults(name, { Protocol: 'http' });
export const resolver = (name, rest) => config('service-resolver', name, rest);
export const failover = (name, ...Targets) => resolver(name, { Failover: { '*': { Targets } } });
export const splitter = (name, weights) =>
  config('service-splitter', name, {
    Splits: Object.entries(weights).map(([Service, Weight]) => ({ Service, Weight })),
  });
export const router = (name, ...routes) =>
  config('service-router', name, { Routes: routes.map(([HTTP, Destination]) => ({ Match: { HTTP }, Destination })) });

/** A Service with no Pods, whose address Consul knows through a config resource of its name. */
export const virtualService = (name) => ({ objects: front(name, []), virtualIps: [[name, clusterIp(name)]] });

/** `rule` is allow, deny, or a list of [action, HTTP]. */
export function intention(SourceName, DestinationName, rule) {
  const what = Array.isArray(rule)
    ? { Permissions: rule.map(([Action, HTTP]) => ({ Action, HTTP })) }
    : { Action: rule };
  const Precedence = (DestinationName === '*' ? 6 : 9) - Number(SourceName === '*');
  return { intentions: [{ SourceName, DestinationName, Precedence, ...what }] };
}

export function policy(namespace, spec) {
  const policyTypes = ['Ingress', 'Egress'].filter((each) => each.toLowerCase() in spec);
  const metadata = { namespace, name: 'fence', uid: `fence-${namespace}` };
  return { objects: [{ kind: 'NetworkPolicy', metadata, spec: { podSelector: {}, policyTypes, ...spec } }] };
}

export const proxy = (name, changes: Partial<ProxyState>) => ({ proxies: [{ pod: `${name}-r0-0`, ...changes }] });

/** The rise of one cluster's counters, in the proxy of `at`. */
export function counters(cluster, rises, at = 'web') {
  const whole = /local_app|\.consul$/.test(cluster) ? cluster : clusterOf(cluster);
  const named = Object.entries(rises).map(([name, rise]) => [`cluster.${whole}.${name}`, rise]);
  return proxy(at, { rises: Object.fromEntries(named) });
}

/** What shows that a call succeeds. A row with one of these must be untried without it. */
export const requests = (cluster, at?) => ({ proof: true, ...counters(cluster, { upstream_rq_2xx: 4 }, at) });
export const bytes = (cluster, at?) => ({
  proof: true,
  ...counters(cluster, { upstream_cx_total: 4, upstream_cx_rx_bytes_total: 900 }, at),
});
export const probed = (answer = 'HTTP/1.1 200 OK') => ({ proof: true, answer });

/** The books say that it breaks, so it is not untried without its proof. */
export const OVERRULED = { overruled: true };

export const from = (caller, namespace = NAMESPACE) => ({ caller, namespace });

export const db = (options = {}) => app('db', { namespace: 'data', port: 5432, ports: { 5432: 5432 }, ...options });
const namespaces = ['shop', 'data', 'consul'].map((name) => ({
  kind: 'Namespace',
  metadata: { name, labels: { team: name } },
}));

/** The caller is web, unless a part says otherwise. Beside it are api, which speaks HTTP, and db in the namespace data. */
export function explainCall(to, parts, options = {}) {
  const given = [{ objects: namespaces }, app('web'), app('api'), http('api'), db(), ...parts];
  const all = given.filter((part) => !part.id || part === given.findLast(({ id }) => id === part.id));
  const { caller = 'web', namespace } = Object.assign({}, ...all);
  return explainMesh(all, 'deploy', caller, { to, namespace, ...options });
}

/** `outcome` is works, untried, or the hop at which it breaks. `words` are in one of its steps: the broken one, if any. */
export type CallRow = [title: string, to: string, outcome: string, words: string, ...parts: object[]];

export async function expectRow([, to, outcome, words, ...parts]: CallRow) {
  const { call, steps, text } = await explainCall(to, parts);
  const isBroken = outcome !== 'works' && outcome !== 'untried';
  expect([call.verdict, call.hop], text).toEqual(isBroken ? ['broken', outcome] : [outcome, undefined]);
  expect(isBroken ? call.evidence : steps.map(({ detail }) => detail).join('\n'), text).toContain(words);

  const lines = text.trimEnd().split('\n');
  const command = lines.pop();
  expect(command, text).toMatch(/^ {2}(kubectl|meshhealth|consul|curl|echo) /);
  expect(lines.length + Math.ceil(command.length / 100), text).toBeLessThanOrEqual(23);
  expect(lines.filter((line) => line.length > 100)).toEqual([]);
  expect(lines[0]).toContain(isBroken ? `broken at "${outcome}"` : outcome);

  const unproved = parts.filter(({ proof }) => !proof);
  if (outcome !== 'works' || parts.some(({ overruled }) => overruled)) return;
  const idle = await explainCall(to, unproved);
  expect(idle.call.verdict, idle.text).toBe('untried');
}
