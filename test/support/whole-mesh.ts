// Consul's own release, its gateways, peers and syncers, as parts of the mesh in memory.
import { expect } from 'vitest';
import { failingStatus } from '../../e2e/lab/kubernetes/pod-failure.ts';
import { checkMesh, joined } from './mesh.ts';
import { C, NAMESPACE, pod as barePod, reference, service } from './objects.ts';
import { ago } from './registrations.ts';
import { WALL } from './rules.ts';

const GATEWAYS = 'gateway.networking.k8s.io/v1';
const CONTROLLER = `${C}gateway-controller`;

/** The default grace period, for rows about what is still young. */
export const GRACE = { settings: { graceMs: 60_000 } };
export const NO_CONSUL = { hasConsul: false };
export const silencing = (reason) => ({ annotations: { 'meshhealth.dev/ignore': reason } });

function statusOf(pod, failure, age) {
  const status = failingStatus(pod, failure ?? { kind: 'unredirected' }, WALL - age * 1000, WALL);
  return { podIP: '192.0.2.50', ...JSON.parse(JSON.stringify(status)) };
}

/** Its container is `main`, after `init` if the failure is there. `unscheduled` is the scheduler's word. */
function componentPod(name, metadata, { failure, unscheduled, age = 3600, claim, env = {}, nodeName = 'n', log }) {
  const spec = {
    nodeName: unscheduled ? undefined : nodeName,
    initContainers: failure?.container?.endsWith('init') ? [{ name: failure.container }] : [],
    containers: [
      { name: 'main', image: 'consul:1', env: Object.entries(env).map(([key, value]) => ({ name: key, value })) },
    ],
    volumes: claim && [{ name: 'data', persistentVolumeClaim: { claimName: claim } }],
  };
  const pending = { type: 'PodScheduled', status: 'False', message: unscheduled, lastTransitionTime: ago(age) };
  const status = unscheduled
    ? { phase: 'Pending', conditions: [pending] }
    : statusOf({ spec }, failure && { container: 'main', ...failure }, age);
  const own = { ...metadata, name, uid: `uid-Pod-${name}`, creationTimestamp: ago(age) };
  return { apiVersion: 'v1', kind: 'Pod', metadata: own, spec, status, log };
}

/** A workload of the chart. `verdict` is a condition, as [type, status, reason, message, age]. */
export function component(role, options = {}) {
  const kind =
    options.kind ?? (role === 'server' ? 'StatefulSet' : /-(init|cleanup)$/.test(role) ? 'Job' : 'Deployment');
  const {
    name = `consul-${role}`,
    namespace = 'consul',
    pods = [{}],
    replicas = pods.length,
    verdict,
    flags = '',
  } = options;
  const labels = { app: 'consul', chart: 'consul-helm', release: 'consul', component: role };
  const ready = pods.filter(({ failure, unscheduled }) => !failure && !unscheduled).length;
  const conditions = [verdict ?? ['Available', ready ? 'True' : 'False']].map(
    ([type, status, reason, message, age = 3600]) => ({ type, status, reason, message, lastTransitionTime: ago(age) }),
  );
  const command = [role === 'connect-injector' ? 'inject-connect -allow-k8s-namespace=*' : `${role} ${flags}`];
  const owner = reference(kind, name);
  const top = {
    ...owner,
    metadata: {
      name,
      namespace,
      uid: owner.uid,
      labels,
      annotations: options.annotations,
      creationTimestamp: ago(9000),
    },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'consul-k8s:1.9.11', command }] } },
    },
    status: {
      replicas: pods.length,
      updatedReplicas: Math.min(pods.length, replicas),
      readyReplicas: ready,
      desiredNumberScheduled: pods.length,
      updatedNumberScheduled: pods.length,
      numberReady: ready,
      conditions,
    },
  };
  const metadata = { namespace, labels, ownerReferences: [{ ...owner, controller: true }] };
  return { objects: [top, ...pods.map((each, index) => componentPod(`${name}-${index}`, metadata, each))] };
}

export function warningOn(kind, name, reason, message) {
  const metadata = { namespace: 'consul', name: `${name}.${reason}`, uid: `event-${name}` };
  const times = { firstTimestamp: ago(3000), lastTimestamp: ago(10) };
  return {
    objects: [{ kind: 'Event', metadata, involvedObject: { kind, name }, type: 'Warning', reason, message, ...times }],
  };
}

export function node(name, pressure?, ready = 'True') {
  const conditions = [{ type: 'Ready', status: ready }];
  if (pressure) conditions.push({ type: 'DiskPressure', status: 'True', message: pressure });
  const address = '192.0.2.201';
  return {
    objects: [{ kind: 'Node', metadata: { name, uid: name }, status: { addresses: [{ address }], conditions } }],
    nodes: [{ Node: `${name}-virtual`, ID: '', Address: address, Meta: { 'synthetic-node': 'true' } }],
  };
}

/** By type: a status, or [status, reason, message]. */
function conditionsOf(all, age = 3600) {
  return Object.entries(all).map(([type, each]) => {
    const [status, reason, message] = [each].flat();
    return { type, status, reason, message, lastTransitionTime: ago(age), observedGeneration: 1 };
  });
}

export function resource(kind, name, options = {}) {
  const { apiVersion = `${C}v1alpha1`, spec = {}, conditions, age = 3600, generation = 1, annotations } = options;
  const namespace = kind.endsWith('Class') ? undefined : (options.namespace ?? NAMESPACE);
  const metadata = {
    namespace,
    name,
    uid: `uid-${kind}-${name}`,
    generation,
    annotations,
    creationTimestamp: ago(age),
  };
  const status = options.status ?? (conditions && { conditions: conditionsOf(conditions, age) });
  return { objects: [{ apiVersion, kind, metadata, spec, status }] };
}

export const configEntry = (kind, name, spec, conditions?) =>
  resource(kind, name, { namespace: 'consul', spec, conditions: { Synced: 'True', ...conditions } });

export const gatewayClass = (name = 'consul', controllerName = CONTROLLER, conditions = { Accepted: 'True' }) =>
  resource('GatewayClass', name, { apiVersion: GATEWAYS, spec: { controllerName }, conditions });

/** It has one listener, http on port 8080. `listener` and `conditions` replace some of the sound conditions. */
export function gatewayResource(name, { className = 'consul', conditions, listener, ...options } = {}) {
  const sound = { Accepted: 'True', Programmed: 'True' };
  const own = { ...sound, ResolvedRefs: 'True', Conflicted: 'False', ...listener };
  const status = {
    conditions: conditionsOf({ ...sound, Synced: 'True', ConsulAccepted: 'True', ...conditions }, options.age),
    listeners: [{ name: 'http', conditions: conditionsOf(own, options.age) }],
  };
  const spec = { gatewayClassName: className, listeners: [{ name: 'http', port: 8080, protocol: 'HTTP' }] };
  return resource('Gateway', name, { apiVersion: GATEWAYS, spec, status, ...options });
}

/** The Gateway `edge` with its class, and the Pod, the Service and the entry that its controller makes. */
export function apiGateway({ failure, registered = true, ...options } = {}) {
  const labels = { component: 'api-gateway', 'gateway.consul.hashicorp.com/name': 'edge' };
  const pod = barePod('edge-0', {
    injected: false,
    labels,
    owner: { apiVersion: GATEWAYS, kind: 'Gateway', name: 'edge', uid: 'uid-Gateway-edge' },
    consul: { 'connect-inject': 'false', 'gateway-kind': 'api-gateway', 'gateway-consul-service-name': 'edge' },
    spec: {
      nodeName: 'n',
      initContainers: [{ name: 'consul-connect-inject-init' }],
      containers: [{ name: 'edge', image: 'hashicorp/consul-dataplane:1.9.11' }],
    },
  });
  pod.metadata.creationTimestamp = ago(3600);
  pod.status = statusOf(pod, failure, 3600);
  const front = service('edge', labels, { spec: { clusterIP: '198.18.1.1', ports: [{ port: 8080 }] } });
  const addresses = [{ ip: pod.status.podIP, targetRef: { kind: 'Pod', namespace: NAMESPACE, name: 'edge-0' } }];
  const endpoints = { kind: 'Endpoints', metadata: { namespace: NAMESPACE, name: 'edge' }, subsets: [{ addresses }] };
  const own = { objects: [pod, front, endpoints], entries: registered ? [apiGatewayEntry('edge-0')] : [] };
  return joined(gatewayClass(), gatewayResource('edge', options), own);
}

export function apiGatewayEntry(pod, Address = '192.0.2.50') {
  const Meta = {
    'external-source': 'consul-api-gateway',
    'k8s-namespace': NAMESPACE,
    'k8s-service-name': 'edge',
    'pod-name': pod,
  };
  return { ID: pod, Service: 'edge', Kind: 'api-gateway', Address, ModifyIndex: 1, Meta };
}

/** With `conditions: null`, it has no status. */
export function route(
  name,
  backends,
  { kind = 'HTTPRoute', parent = 'edge', controllerName = CONTROLLER, path, conditions, ...options } = {},
) {
  const parentRef = { name: parent };
  const rule = { matches: path && [{ path: { value: path } }], backendRefs: backends.map((each) => ({ name: each })) };
  const all = { Accepted: 'True', ResolvedRefs: 'True', Synced: 'True', ConsulAccepted: 'True', ...conditions };
  const parents = [{ controllerName, parentRef, conditions: conditionsOf(all, options.age) }];
  const spec = { parentRefs: [parentRef], rules: [rule] };
  return resource(kind, name, {
    apiVersion: GATEWAYS,
    spec,
    status: conditions === null ? undefined : { parents },
    ...options,
  });
}

export const role = (Name, Rules, rest = {}) => ({
  roles: [{ Name, Policies: [{ ID: `id-${Name}`, Name: 'gateway-policy', Rules }], ...rest }],
});

export const peering = (Name, State, { imported = null, exported = null } = {}) => ({
  peerings: [{ Name, State, StreamStatus: { ImportedServices: imported, ExportedServices: exported } }],
});

/** `host` is the Node of the Pods behind its entries. */
export function syncNode(Node, names, { tag = 'k8s', host = 'n' } = {}) {
  const Meta = { 'external-source': 'kubernetes' };
  const entry = {
    Node,
    Address: '192.0.2.60',
    ModifyIndex: 1,
    Tags: [tag],
    Meta: { ...Meta, 'external-k8s-node-name': host },
  };
  return {
    nodes: [{ Node, ID: '', Address: '127.0.0.1', Meta }],
    entries: names.map((Service) => ({ ...entry, ID: `${Service}-${host}`, Service })),
  };
}

/** `found` is every finding in its order, as "Reason name", with "warning" before one. Each of `words` is in the first. */
export type MeshRow = [title: string, parts: object[], found: string[], ...words: string[]];

export const titleOf = ({ severity, reason, subject }) =>
  `${severity === 'warning' ? 'warning ' : ''}${reason} ${subject.name}`;

export async function expectFindings([, parts, found, ...words]: MeshRow) {
  const { findings } = await checkMesh(parts);
  expect(findings.map(titleOf), findings.map(({ message }) => message).join('\n')).toEqual(found);
  for (const each of words) expect(`${findings[0].message}\n${findings[0].advice}`).toContain(each);
}

/** Why a reason is listed as unchecked, and what is found all the same. */
export async function uncheckedIn(parts, reason) {
  const { findings, unchecked, unseen } = await checkMesh(parts);
  expect(unseen).toEqual([]);
  const why = unchecked.flatMap((each) => (each.reason === reason ? each.why : []));
  return { why: why.join('\n'), found: findings.map(titleOf) };
}
