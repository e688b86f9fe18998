// At least one way to raise each reason, as a part of the mesh in memory.
import { failingStatus } from '../../e2e/lab/kubernetes/pod-failure.ts';
import { REASONS } from '../../src/checks/index.ts';
import { CERTIFICATES, joined, member, WEBHOOK } from './mesh.ts';
import { C, deployment, generated, reference, service, workload } from './objects.ts';
import { clusterOf } from './proxies.ts';
import { ago, MANAGED } from './registrations.ts';
import { WALL } from './rules.ts';
import {
  component,
  configEntry,
  gatewayClass,
  gatewayResource,
  node,
  peering,
  resource,
  role,
  route,
  syncNode,
} from './whole-mesh.ts';

const INIT = 'consul-connect-inject-init';
const SIDECAR = 'consul-dataplane';

/**
 * What a team writes. `name` is unique in the mesh, and valid. `owner` replaces its Pods' controller, `consul` adds
 * annotations, and `text` goes wherever any text can stand.
 */
export interface Team {
  namespace: string;
  name: string;
  text: string;
  owner?: object;
  consul?: object;
}

function entriesOf({ namespace, name }: Team, pod, changes = {}) {
  const Meta = {
    'managed-by': 'consul-k8s-endpoints-controller',
    'k8s-namespace': namespace,
    'k8s-service-name': name,
    'pod-name': pod.metadata.name,
    'pod-uid': pod.metadata.uid,
  };
  return ['', '-sidecar-proxy'].map((suffix) => ({
    ID: `${pod.metadata.name}-${name}${suffix}`,
    Service: name + suffix,
    Kind: suffix && 'connect-proxy',
    Address: pod.status.podIP,
    ...(suffix && { Port: 20_000, Proxy: { DestinationServiceName: name, LocalServicePort: 80, Mode: 'transparent' } }),
    ModifyIndex: 1,
    Node: `${pod.spec.nodeName}-virtual`,
    Meta,
    ...changes,
  }));
}

/** A sound workload, with its Service and its entries, unless the options say otherwise. */
function app(team: Team, { kind = 'Deployment', services = [{}], entry = {}, failure, edit, ...options } = {}) {
  const { namespace, name, owner } = team;
  const objects = workload(kind, name, {
    namespace,
    state: 'running',
    labels: { app: name, ...MANAGED },
    ...options,
    consul: { 'connect-service-port': '80', ...team.consul, ...options.consul },
    spec: { nodeName: 'n', containers: [{ name: 'app' }, { name: SIDECAR }], ...options.spec },
  });
  const pods = objects.filter((each) => each.kind === 'Pod');
  const pod = pods.at(-1);
  for (const each of pods) {
    each.metadata.creationTimestamp = ago(3600);
    if (owner) each.metadata.ownerReferences = [{ uid: `owner-${name}`, controller: true, ...owner }];
    // Only the last has the failure.
    const own = each === pod ? failure : { kind: 'unredirected' };
    if (own) Object.assign(each.status, JSON.parse(JSON.stringify(failingStatus(each, own, WALL - 3_600_000, WALL))));
  }
  edit?.(pod, objects[0]);
  const addresses = pods.map(({ metadata, status }) => ({
    ip: status.podIP ?? '192.0.2.1',
    targetRef: { kind: 'Pod', namespace, name: metadata.name },
  }));
  const fronts = services.flatMap(({ suffix = '', selector = { app: name }, ...rest }) => [
    service(name + suffix, selector, { namespace, ...rest }),
    { kind: 'Endpoints', metadata: { namespace, name: name + suffix }, subsets: [{ addresses }] },
  ]);
  return {
    objects: [...objects, ...fronts],
    entries: entry ? pods.flatMap((each) => entriesOf(team, each, entry)) : [],
  };
}

const stuck = (team, options = {}) =>
  app(team, { services: [], entry: false, failure: { kind: 'unready', container: INIT }, ...options });
const crashing = { kind: 'crashing', container: SIDECAR };
const host = { spec: { hostNetwork: true } };

function config(
  { namespace, name, text }: Team,
  kind,
  { message = text, reason = 'ConsulAgentError', ...metadata } = {},
) {
  return {
    apiVersion: 'consul.hashicorp.com/v1alpha1',
    kind,
    metadata: { namespace, name, uid: `${kind}-${name}`, creationTimestamp: ago(3600), ...metadata },
    spec: kind === 'ServiceIntentions' ? { destination: { name: text } } : {},
    status: { conditions: [{ type: 'Synced', status: 'False', reason, message, lastTransitionTime: ago(600) }] },
  };
}

function refused({ namespace, name, owner = reference('ReplicaSet', `${name}-r0`) }: Team, message, options = {}) {
  const event = {
    kind: 'Event',
    metadata: { namespace, name, uid: `event-${name}`, creationTimestamp: ago(600) },
    involvedObject: { uid: `owner-${name}`, ...owner },
    reason: 'FailedCreate',
    message,
    firstTimestamp: ago(600),
    lastTimestamp: ago(30),
  };
  return { objects: [...deployment(name, { namespace, replicas: 0, ...options }), event] };
}

function ownService({ namespace, name }: Team, edit?) {
  const own = generated(name, { app: name }, reference('Deployment', name), { namespace });
  edit?.(own);
  return own;
}

const withProxy = (team: Team, proxy) => joined(app(team), { proxies: [{ pod: `${team.name}-r0-0`, ...proxy }] });

/** One replica is sound on the Node n, and the other has this failure on another. */
export const failingOn = (nodeName, team: Team, failure = crashing) =>
  app(team, { replicas: 2, failure, edit: (pod) => (pod.spec.nodeName = nodeName) });

export const headlessSet = (team: Team, options = {}) =>
  app(team, {
    kind: 'StatefulSet',
    replicas: 2,
    services: [
      {},
      { suffix: '-pods', metadata: { labels: { [`${C}service-ignore`]: 'true' } }, spec: { clusterIP: 'None' } },
    ],
    ...options,
  });

/** What one team can bring about in its own namespace. */
export const TEAM_FAULTS: Record<string, (team: Team) => object> = {
  'no Service': (team) => stuck(team),
  'a deleted Service': (team) => app(team, { services: [], entry: false }),
  'a mistyped selector': (team) => stuck(team, { services: [{ selector: { app: 'typo' } }] }),
  'a name of its choice': (team) => stuck(team, { consul: { 'kubernetes-service': team.text } }),
  'names of its choice': (team) => stuck(team, { consul: { 'connect-service': `${team.name},${team.text}` } }),
  'the host network': (team) => stuck(team, host),
  'the host network, unredirected': (team) => stuck(team, { ...host, redirect: false }),
  'the host network, and a crash': (team) => app(team, { ...host, redirect: false, failure: crashing }),
  'a switch': (team) => stuck(team, { consul: { 'enable-metrics': team.text } }),
  upstreams: (team) => stuck(team, { consul: { 'connect-service-upstreams': `${team.text},db` } }),
  'a metadata key': (team) => stuck(team, { consul: { 'service-meta-a.b': team.text } }),
  'the wrong account': (team) => stuck(team, { acls: true, services: [{}], consul: { 'connect-service': team.text } }),
  'two Services': (team) => app(team, { services: [{}, { suffix: '-more' }] }),
  'a port that it lacks': (team) => stuck(team, { services: [{ spec: { ports: [{ port: 80, targetPort: 'no' }] } }] }),
  'an ignore annotation': (team) =>
    app(team, { services: [{ metadata: { annotations: { [`${C}service-ignore`]: 'true' } } }] }),
  'a name that another namespace has': (team) => {
    const twin = { ...team, namespace: `${team.namespace}-twin`, name: `${team.name}-twin`, owner: undefined };
    const consul = { 'connect-service': team.name };
    return joined(app(team, { consul }), app(twin, { consul }));
  },
  'no sidecar': (team) => app(team, { injected: false, entry: false }),
  'a headless Service on 0.x': (team) => app(team, { version: null, services: [{ spec: { clusterIP: 'None' } }] }),
  'a Service beside a generated one': (team) =>
    joined(app(team, { services: [{ suffix: '-own' }], consul: { 'connect-service': team.name } }), {
      objects: [ownService(team)],
    }),
  'an interrupted handover': (team) => ({
    objects: [
      ownService(team, ({ spec }) =>
        Object.assign(spec, { type: 'ExternalName', externalName: 'handover.meshhealth.invalid' }),
      ),
    ],
  }),
  'an orphaned Service': (team) => ({ objects: [ownService(team, ({ metadata }) => delete metadata.ownerReferences)] }),
  'a ghost': (team) => ({ entries: app(team).entries.map((each) => ({ ...each, ID: `${each.ID}-${team.text}` })) }),
  'no entry': (team) => stuck(team, { services: [{}] }),
  'no entry, five times': (team) =>
    joined(...[1, 2, 3, 4, 5].map((index) => stuck({ ...team, name: team.name + index }, { services: [{}] }))),
  'a lost label': (team) => app(team, { labels: { app: team.name }, entry: false }),
  'a wrong address': (team) => app(team, { entry: { Address: '192.0.2.99' } }),
  'a denial': (team) => refused(team, `admission webhook "${WEBHOOK}" denied the request: ${team.text}`),
  'an Event that blames the injector': (team) => refused(team, `failed calling webhook "${WEBHOOK}": ${team.text}`),
  'a crashing init container': (team) => app(team, { failure: { kind: 'crashing', container: INIT } }),
  'a crashing sidecar': (team) => app(team, { failure: crashing }),
  'a blocked sidecar': (team) =>
    app(team, { failure: { kind: 'blocked', container: SIDECAR, reason: 'CreateContainerError', message: team.text } }),
  'no redirection': (team) =>
    app(team, { failure: { kind: 'unredirected' }, consul: { 'redirect-traffic-config': '{}' } }),
  'no port': (team) => app(team, { consul: { 'connect-service-port': '' } }),
  'a Job that is held open': (team) =>
    app(team, { kind: 'Job', spec: { restartPolicy: 'Never' }, failure: { kind: 'exited', container: 'app' } }),
  'an old sidecar': (team) => app(team, { version: 'v1.6.2' }),
  'a misspelt key': (team) => app(team, { consul: { 'service-tag': team.text } }),
  'a key on the workload': (team) =>
    app(team, { edit: (_, top) => (top.metadata.annotations = { [`${C}service-meta-db`]: team.text }) }),
  'two claims on an entry': (team) => ({
    objects: ['a', 'b'].map((end) => config({ ...team, name: team.name + end }, 'ServiceIntentions')),
  }),
  'a refused entry': (team) => ({ objects: [config(team, 'ServiceDefaults')] }),
  "another's entry": (team) => ({
    objects: [config(team, 'ServiceIntentions', { reason: 'ExternallyManagedConfigError' })],
  }),
  'an entry that stays': (team) => ({
    objects: [
      config(team, 'ServiceDefaults', {
        message: `deleting: ${team.text}`,
        deletionTimestamp: ago(600),
        finalizers: ['finalizers.consul.hashicorp.com'],
      }),
    ],
  }),
  'an unknown upstream': (team) => app(team, { consul: { 'connect-service-upstreams': 'nowhere:1' } }),
  'a denied upstream': (team) => {
    const callee = { ...team, name: `${team.name}-db`, consul: {}, owner: undefined };
    const consul = { 'connect-service-upstreams': `${callee.name}:1`, 'connect-service': team.text };
    const intentions = [{ SourceName: '*', DestinationName: callee.name, Action: 'deny', Precedence: 8 }];
    return joined(app(team, { consul }), app(callee), { intentions });
  },
  'another port than its Service': (team) =>
    app(team, { services: [{ spec: { ports: [{ port: 80, targetPort: 81 }] } }] }),
  'a route to nothing': ({ name, text }) => ({
    config: [
      {
        Kind: 'service-router',
        Name: `${name}-routed`,
        Routes: [{ Match: { HTTP: { PathPrefix: `/${text}` } }, Destination: { Service: `${text}-gone` } }],
      },
    ],
  }),
  'a second port': (team) =>
    app(team, { services: [{ spec: { ports: [{ port: 80 }, { name: team.text, port: 9080 }] } }] }),
  'a headless StatefulSet': (team) => headlessSet({ ...team, owner: undefined }),
  'a bad condition': ({ namespace, name, text }) =>
    resource('PeeringDialer', name, { namespace, conditions: { Synced: ['False', text, text] } }),
  'a route out of the mesh': (team) =>
    joined(
      app(team, { injected: false, entry: false, consul: { 'connect-inject': 'false' } }),
      gatewayClass(),
      gatewayResource(`${team.name}-edge`, { namespace: team.namespace }),
      route(team.name, [team.name, team.text], { namespace: team.namespace, parent: `${team.name}-edge` }),
    ),
  'an upstream of no peer': (team) =>
    app(team, { consul: { 'connect-service-upstreams': `db.svc.nowhere.peer:1,${team.text}.svc.nowhere.peer:2` } }),
  'a proxy that refuses a listener': (team) => withProxy(team, { refused: { 20_000: team.text } }),
  'calls that fail': (team) => {
    // In a cluster's name, a dot sets a subset apart from its service.
    const callee = /^[^.]+$/.test(team.text) ? team.text : 'db';
    return withProxy(team, { rises: { [`cluster.${clusterOf(callee)}.upstream_cx_none_healthy`]: 4 } });
  },
  'a leaked token': ({ namespace, name }) => ({
    tokens: [
      {
        AccessorID: '00000000-0000-4000-8000-000000000001',
        AuthMethod: 'ours',
        Local: true,
        CreateTime: ago(3600),
        Description: `token created via login: ${JSON.stringify({ pod: `${namespace}/${name}` })}`,
      },
    ],
  }),
};

/** What no team's objects bring about. Whoever runs an agent chooses `text`. */
export const MESH_FAULTS: Record<string, (team: Team) => object> = {
  'no leader': () => ({ leader: '' }),
  'no injector': () => ({ ready: 0 }),
  'an expired bundle': () => ({ caBundle: CERTIFICATES.expired }),
  'an expired root': () => ({ root: CERTIFICATES.expired }),
  'a failed server': () => ({ serverDown: true }),
  'a failed agent': ({ text }) => ({ members: [member(text, '192.0.2.5', { Status: 4 })] }),
  'a refused component': ({ name, text }) =>
    component('sync-catalog', {
      name,
      pods: [],
      replicas: 1,
      verdict: ['ReplicaFailure', 'True', 'FailedCreate', text],
    }),
  'a failing Node': (team) =>
    joined(...['a', 'b'].map((end) => failingOn('bad', { ...team, name: team.name + end })), node('bad', team.text)),
  'a gateway with no rights': ({ name, text }) =>
    joined(
      configEntry('TerminatingGateway', name, { services: [{ name: 'legacy' }, { name: text }] }),
      role(`${name}-acl-role`, ''),
    ),
  'a failing peering': ({ name, text }) => peering(name, 'FAILING', { imported: [text] }),
  'two syncers': ({ name, text }) =>
    joined(...['a', 'b'].map((end) => syncNode(name + end, ['db', text], { tag: text || 'k8s' }))),
  'a stale node': ({ name, text }) => ({
    nodes: [{ Node: name, ID: 'old', Address: '192.0.2.4', Meta: { note: text } }],
    members: [member(name, '192.0.2.5')],
    sessions: [{ ID: '00000000-0000-4000-8000-000000000002', Name: text, Behavior: 'release' }],
  }),
  'two agents of one name': ({ name }) => ({
    members: [member(name, '192.0.2.6'), member(name.toUpperCase(), '192.0.2.7')],
  }),
  "a ghost on an agent's node": (team) => ({
    nodes: [{ Node: 'n', ID: 'id-n', Address: '192.0.2.200' }],
    entries: TEAM_FAULTS['a ghost'](team).entries.map((each) => ({ ...each, Node: 'n' })),
  }),
};

export const FAULTS = { ...TEAM_FAULTS, ...MESH_FAULTS };
export const soundApp = app;
export const refusedPods = refused;

/** All but those that only files or a step can have. */
export const LIVE_REASONS = REASONS.filter(
  (reason) => !/^(UpgradeUnsupported|NameMisspelled|ValueIgnored)$/.test(reason),
);
