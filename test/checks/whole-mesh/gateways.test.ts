// Gateways are workloads like any other, and hops of a call.
import { describe, expect, test } from 'vitest';
import { app, config, elsewhere, expectRow, gateway, http, intention, outsider } from '../../support/calls.ts';
import { checkMesh, explainMesh } from '../../support/mesh.ts';
import {
  apiGateway,
  apiGatewayEntry,
  component,
  configEntry,
  expectFindings,
  peering,
  role,
  route,
  silencing,
  syncNode,
  titleOf,
} from '../../support/whole-mesh.ts';

const KINDS = ['ingress-gateway', 'terminating-gateway', 'mesh-gateway'];
const chartGateway = (kind) => gateway(kind, { 8080: 8080 });
const listener = (Name) => [
  configEntry('IngressGateway', 'ingress-gateway', { listeners: [{ port: 8080, services: [{ name: Name }] }] }),
  config('ingress-gateway', 'ingress-gateway', { Listeners: [{ Port: 8080, Protocol: 'tcp', Services: [{ Name }] }] }),
];
const EDGE = [apiGateway(), app('web'), http('web'), route('web', ['web'])];
const SOUND = [
  ...EDGE,
  ...KINDS.map(chartGateway),
  ...['server', 'connect-injector', 'webhook-cert-manager', 'sync-catalog'].map((each) => component(each)),
  ...listener('web'),
  configEntry('TerminatingGateway', 'terminating-gateway', { services: [{ name: 'db-shop' }] }),
  role('consul-terminating-gateway-acl-role', 'service "db-shop" { policy = "write" }'),
  peering('east', 'ACTIVE', { exported: ['web'] }),
  syncNode('k8s-sync', ['db-shop']),
];

test('a sound mesh with every gateway, a peer and catalog sync raises nothing', async () => {
  const { findings, unchecked } = await checkMesh(SOUND);
  expect(findings).toEqual([]);
  expect(unchecked.filter(({ reason }) => /Component|Resource|Gateway|Peering|Sync/.test(reason))).toEqual([]);
});

describe('in the catalog', () => {
  test.for(KINDS)('a Pod of %s that has no entry is reported', (kind) =>
    expectFindings(['', [{ ...chartGateway(kind), entries: [] }], [`PodNotRegistered ${kind}`]]),
  );

  test("so is an API gateway's, with its own controller as the cause", async () => {
    const { findings } = await checkMesh([apiGateway({ registered: false })]);
    expect(findings.map(titleOf)).toEqual(['PodNotRegistered edge']);
    expect(findings[0].advice).toContain('describe gateways');
  });

  test.for([...KINDS, 'api-gateway'])(
    "a ghost of %s is reported, and has a plan unless it is an API gateway's",
    async (kind) => {
      const isApi = kind === 'api-gateway';
      const entries = isApi ? [apiGatewayEntry('edge-gone', '192.0.2.51')] : chartGateway(kind).entries;
      const { findings } = await checkMesh([app('web'), { entries }]);
      expect(findings.map(({ reason, plan }) => [reason, plan !== undefined])).toEqual([['GhostInstance', !isApi]]);
    },
  );
});

// prettier-ignore
test.for([
  ['a sound API gateway', SOUND, 'shop gateway edge', undefined],
  ...KINDS.map((kind) => [`a sound ${kind}`, SOUND, `consul deploy ${kind}`, undefined]),
  ['a sound route', SOUND, 'shop httproute web', undefined],
  ['a sound IngressGateway', SOUND, 'consul ingressgateway ingress-gateway', undefined],
  ['a Gateway that was never registered', [apiGateway({ failure: { kind: 'unready', container: 'consul-connect-inject-init' }, registered: false, conditions: { Programmed: 'False' } })], 'shop gateway edge', 'registered'],
  ['a route that is not accepted', [...EDGE, route('r', ['web'], { conditions: { Accepted: ['False', 'NotAllowedByListeners'] } })], 'shop httproute r', 'accepted'],
  ['a route out of the mesh', [...EDGE, outsider('plain'), route('r', ['plain'], { path: '/plain' })], 'shop httproute r', 'exists'],
  ['a route that is denied', [...EDGE, intention('edge', 'web', 'deny')], 'shop httproute web', 'allowed'],
  ['a listener that leads to nothing', [chartGateway('ingress-gateway'), ...listener('nosuch')], 'consul ingressgateway ingress-gateway', 'exists'],
])('explain and check agree on %s', async ([, parts, target, step]) => {
  const [namespace, type, name] = target.split(' ');
  const { broken, lead, text, steps } = await explainMesh(parts, type, name, { namespace });
  expect(broken?.name, text).toBe(step);
  expect(steps[0].result).not.toBe('unchecked');
  expect(lead?.message, text).toBe(step && (await checkMesh(parts)).findings[0].message);
});

const THROUGH = [apiGateway(), route('api', ['api'], { path: '/api' })];

// prettier-ignore
describe('a call', () => test.for([
  ["to an API gateway's listener", 'http://edge:8080/api/x', 'untried', 'listener on port 8080', ...THROUGH],
  ['to a path that no route has', 'http://edge:8080/other', 'routed', '/other', ...THROUGH],
  ['that the gateway is denied', 'http://edge:8080/api', 'allowed', 'edge', ...THROUGH, intention('edge', 'api', 'deny')],
  ['to a Pod of another cluster in this datacenter', 'far', 'untried', 'needs a flat network', elsewhere('far', { Node: 'theirs-virtual' }), { nodes: [{ Node: 'theirs-virtual', ID: '', Address: '192.0.2.99', Meta: { 'synthetic-node': 'true' } }] }],
])('%s', expectRow));

test('one name in two namespaces is a finding on both, which each can silence', async () => {
  const twin = (options?) => app('web-too', { namespace: 'bank', as: 'web', ...options });
  const namespaces = async (part) =>
    (await checkMesh([app('web'), part])).findings.map(({ reason, subject }) => `${reason} ${subject.namespace}`);
  expect(await namespaces(twin())).toEqual(['NameShared bank', 'NameShared shop']);
  expect(await namespaces(twin(silencing('NameShared')))).not.toContain('NameShared bank');
});
