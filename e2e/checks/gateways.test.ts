// Gateways, peers and sync, with the chart's roles and the Consul policy that `bootstrap` writes. The tests run in order.
import { afterAll, expect, test } from 'vitest';
import { ApiGateways, CLASS, CONTROLLER, GATEWAY, ROUTE } from '../lab/consul-k8s/api-gateways.ts';
import {
  DEFAULTS,
  DIALER,
  GatewayEntries,
  INGRESS,
  INTENTIONS,
  registerGateways,
  sync,
  TERMINATING,
} from '../lab/consul-k8s/gateways.ts';
import { CHART_GATEWAYS, controllers, gateway, HOME, servers } from '../lab/consul-k8s/parts.ts';
import { markWebhook } from '../lab/consul-k8s/release.ts';
import { condition, consulKind } from '../lab/consul-k8s/resources.ts';
import { deployment, eventually, objectPath, service, statefulSet } from '../lab/index.ts';
import { createAuthMethod, startAclServer } from '../lab/consul/logins.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import { useLab } from '../lab/shared.ts';
import { installChart, nameOf, Verdicts } from '../lab/verdicts.ts';
import { Watched } from '../lab/kubernetes/watched.ts';

const grace = '8s';

const lab = await useLab({
  consulK8s: { version: '1.9.10' },
  standIn: true,
  crd: false,
  nodes: 1,
  startConsul: ({ consul }) => startAclServer(consul),
});
const { api, consulServer: consul } = lab;
const proxy = await lab.consulProxy();
const asAdmin = { CONSUL_HTTP_ADDR: proxy.url, CONSUL_HTTP_TOKEN: consul.token };
const [entries, apiGateways] = [new GatewayEntries(lab, proxy), new ApiGateways(api, consul)];
afterAll(() => [entries, apiGateways].forEach((each) => each.stop()));

const [home, shop] = await Promise.all([lab.namespace(HOME), lab.namespace('shop'), entries.start(), markWebhook(lab)]);
registerGateways(lab);

const releaseOf = (version) => [
  servers(1),
  ...controllers(version),
  ...CHART_GATEWAYS.flatMap((kind) => gateway(kind, version)),
];
const allowToWeb = (...names) =>
  INTENTIONS.apply(api, shop.name, 'web', {
    destination: { name: 'web' },
    sources: names.map((name) => ({ name, action: 'allow' })),
  });
const route = (name, backend, parent = 'edge') =>
  ROUTE.apply(api, shop.name, name, {
    parentRefs: [{ name: parent }],
    rules: [{ backendRefs: [{ name: backend, port: 80 }] }],
  });

async function link(...names) {
  for (const Service of names)
    await consul.put('/v1/catalog/register', {
      Node: 'outside',
      Address: '198.18.9.2',
      Service: { Service, Port: 9999 },
    });
  await TERMINATING.apply(api, HOME, 'terminating-gateway', { services: names.map((name) => ({ name })) });
}

async function policy(Name, name) {
  const { ID } = await consul.put('/v1/acl/policy', { Name, Rules: `service "${name}" { policy = "write" }` });
  return { ID };
}

async function bootstrap(policies) {
  const account = `--consul-auth-method meshhealth --service-account ${chart.namespace}/meshhealth`;
  const { code, stderr } = await lab.meshhealth(
    `bootstrap --consul-fullname consul ${account} --policies ${policies}`,
    asAdmin,
  );
  expect(code, stderr).toBe(0);
}

for (const object of [
  ...releaseOf('1.9.10'),
  service(shop.name, 'web'),
  deployment(shop.name, 'web', { consul: { 'connect-service-upstreams': 'billing.svc.west.peer:1234' } }),
  service(shop.name, 'plain'),
  deployment(shop.name, 'plain', { consul: { 'connect-inject': 'false' } }),
])
  await api.apply(object);
const [east, west] = [await entries.addPeer('east', ['stock']), await entries.addPeer('west', ['billing'])];
for (const name of ['web', 'plain']) await DEFAULTS.apply(api, shop.name, name, { protocol: 'http' });
await INGRESS.apply(api, HOME, 'ingress-gateway', {
  listeners: [{ port: 8080, protocol: 'http', services: [{ name: 'web' }] }],
});
await allowToWeb('ingress-gateway', 'edge');
await link('legacy');
await sync(consul, 'k8s-sync', 'k8s', 'plain-shop', 'node-1');
await sync(consul, 'k8s-sync-b', 'other', 'plain-shop', 'far-1');

await createAuthMethod(lab.controlPlane, consul, 'consul-k8s-component-auth-method');
await consul.put('/v1/acl/role', { Name: 'consul-connect-injector-acl-role' });
const Policies = [
  await policy('terminating-gateway-policy', 'terminating-gateway'),
  await policy('legacy-write', 'legacy'),
];
await consul.put('/v1/acl/role', { Name: 'consul-terminating-gateway-acl-role', Policies });
const chart = await installChart(lab, {
  grace,
  consul: { addresses: [new URL(proxy.url).host], authMethod: { name: 'meshhealth' } },
});
await bootstrap('tokens');
await Promise.all([home.waitForRunning('', 7), shop.waitForRunning('', 2)]);

const operator = await chart.startOperator();
const verdicts = new Verdicts(lab, operator, grace, asAdmin);

/** Every finding that has settled so far. */
const said = new Set();
const statuses = new Watched(api, MESHHEALTHS, (key) => {
  for (const finding of statuses.objects.get(key)?.status?.findings ?? [])
    if (finding.held !== 'Settling') said.add(nameOf(finding));
});
afterAll(() => statuses.stop());

const REASONS = [
  'ResourceNotReady',
  'GatewayRouteBroken',
  'GatewayNotAuthorized',
  'PeeringBroken',
  'SyncConflict',
  'ComponentFailing',
  'NodeFailing',
  'PortNotMeshed',
  'HeadlessNotDialable',
];

/** Waits until, of those reasons, just these are unchecked. */
function waitForUnchecked(whys) {
  return eventually('the list of what is unchecked', async () => {
    const listed = (await operator.status()).unchecked.filter(({ reason }) => REASONS.includes(reason));
    expect(Object.fromEntries(listed.map(({ reason, why }) => [reason, why])), JSON.stringify(listed)).toEqual(whys);
    return true;
  });
}

const isHealthy = async () => (await operator.condition('Healthy')) === 'True';

test('the policy that the operator logs in with reads peerings, and this Consul has taken it', async () => {
  const { ID } = (await consul.get('/v1/acl/policies')).find(({ Name }) => Name === 'meshhealth-dc1');
  expect((await consul.get(`/v1/acl/policy/${ID}`)).Rules).toMatch(/^peering = "read"/m);
  await eventually('Healthy', isHealthy);
});

test('the Gateway API is unchecked until it is installed, and judged from then on', async () => {
  const absent = "The Gateway API's CRDs are not installed.";
  await waitForUnchecked({ ResourceNotReady: absent, GatewayRouteBroken: absent });

  await apiGateways.start();
  const listeners = [{ name: 'http', port: 8080, protocol: 'HTTP' }];
  const gateways = { edge: ['consul', CONTROLLER], theirs: ['other', 'example.com/gateways'] };
  for (const [name, [gatewayClassName, controllerName]] of Object.entries(gateways)) {
    await CLASS.apply(api, undefined, gatewayClassName, { controllerName });
    await GATEWAY.apply(api, shop.name, name, { gatewayClassName, listeners });
  }
  await route('web', 'web');
  // Another controller's has no status, and leads outside the mesh.
  await route('theirs', 'plain', 'theirs');
  await shop.waitForRunning('component=api-gateway');
  await waitForUnchecked({});
  await verdicts.reported([]);
});

test('a sound release raises nothing, and neither does its rolling upgrade', async () => {
  const before = new Set(
    [...(await home.pods()), ...(await shop.pods('component'))].map(({ metadata }) => metadata.uid),
  );
  const restart = { spec: { template: { metadata: { annotations: { checksum: 'new' } } } } };
  for (const object of releaseOf('1.9.11')) await api.apply(object);
  for (const object of [servers(1), deployment(shop.name, 'edge')]) await api.patch(objectPath(object), restart);
  await verdicts.checked({});
  const isNew = ({ metadata, status }) => !before.has(metadata.uid) && status.phase === 'Running';
  await Promise.all([home.waitForPods('new', isNew, '', 7), shop.waitForPods('new', isNew, 'component')]);
  await eventually('the old Pods to leave the catalog', async () => (await lab.consulK8s.entries(HOME)).length === 3);

  const { code, steps, findings } = await verdicts.ask('explain httproute/web -n shop');
  expect([code, findings]).toEqual([0, []]);
  const passed = steps.flatMap(({ name, result }) => (result === 'ok' ? name : []));
  expect(passed).toEqual(expect.arrayContaining(['accepted', 'gateway ready', 'has passing instances', 'allowed']));
  expect([...said]).toEqual([]);
  expect(await isHealthy()).toBe(true);
});

const MIRROR = consulKind('TrafficMirror');
const mirrored = (resource, holds) =>
  MIRROR.report(api, resource, {
    conditions: [condition('Mirroring', holds, holds ? {} : { reason: 'SinkFull', message: 'the sink takes no more' })],
  });

/** Each finding, with what its message says, what `explain` is asked, and the step that it then fails. */
const FAULTS = {
  'ResourceNotReady TrafficMirror/tap': [
    /Mirroring is False \(SinkFull\): the sink takes no more/,
    'trafficmirror/tap -n shop',
    'accepted',
  ],
  'ResourceNotReady HTTPRoute/typo': [/BackendNotFound.*shop\/wbe/, 'httproute/typo -n shop', 'accepted'],
  'GatewayRouteBroken HTTPRoute/outside': [/shop\/plain.*outside the mesh/, 'httproute/outside -n shop', 'exists'],
  'GatewayRouteBroken IngressGateway/ingress-gateway': [
    /denied its calls to "web"/,
    `ingressgateway/ingress-gateway -n ${HOME}`,
    'allowed',
  ],
  'GatewayNotAuthorized TerminatingGateway/terminating-gateway': [
    /lacks service:write on "ledger", so/,
    `deploy/consul-terminating-gateway -n ${HOME}`,
  ],
  'PeeringBroken PeeringDialer/east': [/"east" is FAILING/, `peeringdialer/east -n ${HOME}`],
  'PeeringBroken Deployment/web': [/"billing" is not exported by the peer "west"/, 'deploy/web -n shop'],
  'SyncConflict ConsulNode/k8s-sync': [
    /"k8s-sync-b" have the same k8sTag.*"plain-shop"/,
    `deploy/consul-sync-catalog -n ${HOME}`,
  ],
  'PortNotMeshed Deployment/multi': [/offers port 9080/, 'deploy/multi -n shop'],
  'HeadlessNotDialable StatefulSet/db': [/dialedDirectly/, 'sts/db -n shop'],
};
let [found, tap] = [];

test('what stays green while calls fail is found, and so is a condition of a kind that nobody has heard of', async () => {
  await MIRROR.install(api);
  await mirrored((tap = await MIRROR.apply(api, shop.name, 'tap', {})), false);
  await route('typo', 'wbe');
  await route('outside', 'plain');
  await allowToWeb('edge');
  await link('legacy', 'ledger');
  [east.version, west.exports] = ['2', []];
  await sync(consul, 'k8s-sync-b', 'k8s', 'plain-shop', 'far-1');
  const db = statefulSet(shop.name, 'db', { replicas: 2 });
  Object.assign(db.spec, { serviceName: 'db', podManagementPolicy: 'Parallel' });
  for (const object of [
    service(shop.name, 'multi', { ports: [80, 9080].map((port) => ({ name: `port-${port}`, port })) }),
    deployment(shop.name, 'multi'),
    service(shop.name, 'db', { clusterIP: 'None' }),
    db,
  ])
    await api.create(object);
  await shop.waitForRunning('app in (multi,db)', 3);

  found = await verdicts.reported(Object.keys(FAULTS));
  for (const [name, [words]] of Object.entries(FAULTS)) expect(found[name].message).toMatch(words);
  // Nor has the upgrade raised anything late. A busy machine may start the new workloads slowly.
  expect([...said].filter((name) => !(name in FAULTS) && !/\/(multi|db)$/.test(name))).toEqual([]);
  expect((await verdicts.checked(found)).code).toBe(1);
});

test.each(Object.entries(FAULTS))('explain agrees on %s', async (name, [, target, step]) => {
  expect(await verdicts.explained(target, found[name])).toBe(step);
});

test('the advice cures each of them', async () => {
  const follow = (name, edit) => verdicts.follow(found[Object.keys(found).find((each) => each.endsWith(name))], edit);
  const [nodes, conditions, peering, peerings] = await Promise.all([
    ...['/k8s-sync', '/tap', '/east', 'Deployment/web'].map((name) => follow(name)),
    ...['/ingress-gateway', '/terminating-gateway', '/multi', '/db'].map((name) => follow(name)),
    follow('/typo', 's/name: wbe/name: web/'),
    follow('/outside', 's/name: plain/name: web/'),
  ]);

  // Where the cure lies in another cluster or controller, the commands show what the advice speaks of.
  expect(nodes).toContain('k8s-sync-b');
  await sync(consul, 'k8s-sync-b', 'other', 'plain-shop', 'far-1');
  expect(conditions).toContain('SinkFull');
  await mirrored(tap, true);
  expect(peering).toContain('FAILING');
  await api.patch(DIALER.path(HOME, 'east'), {
    metadata: { annotations: { 'consul.hashicorp.com/peering-version': '2' } },
  });
  expect(peerings).toContain('west');
  west.exports = ['billing'];
  await verdicts.reported([]);
  await eventually('Healthy', isHealthy);

  // Consul itself now lets the gateway's role act for the service.
  const { SecretID } = await consul.put('/v1/acl/token', { Roles: [{ Name: 'consul-terminating-gateway-acl-role' }] });
  for (const name of ['legacy', 'ledger']) {
    const leaf = await fetch(`${consul.url}/v1/agent/connect/ca/leaf/${name}`, {
      headers: { 'x-consul-token': SecretID },
    });
    expect(leaf.status, await leaf.text()).toBe(200);
  }
});

test('a right that is withheld leaves its reasons unchecked, and changes nothing else', async () => {
  const path = '/apis/rbac.authorization.k8s.io/v1/clusterroles/meshhealth';
  const { rules } = await api.get(path);
  await api.patch(path, { rules: rules.filter(({ apiGroups }) => apiGroups[0] !== 'gateway.networking.k8s.io') });
  await bootstrap('none');
  entries.refusePeerings();

  const refused = expect.stringMatching(/httproutes.*not granted/);
  await waitForUnchecked({
    ResourceNotReady: refused,
    GatewayRouteBroken: refused,
    GatewayNotAuthorized: expect.stringContaining('acl'),
    PeeringBroken: expect.stringContaining('peering'),
  });
  await verdicts.reported([]);
  expect([await operator.condition('Ready'), await operator.condition('Healthy')]).toEqual(['True', 'True']);
});
