import { describe, expect, test } from 'vitest';
import { app, gateway, http, intention, outsider, resolver } from '../../support/calls.ts';
import { checkMesh } from '../../support/mesh.ts';
import {
  apiGateway,
  configEntry,
  expectFindings,
  NO_CONSUL,
  resource,
  role,
  route,
  silencing,
} from '../../support/whole-mesh.ts';

const EDGE = [apiGateway(), app('web'), http('web')];
const OUTSIDE = [...EDGE, outsider('plain')];
const INGRESS = [gateway('ingress-gateway', { 8080: 8080 }), app('web')];
const TERMINATING = [
  gateway('terminating-gateway', { 80: 8443 }),
  role('consul-terminating-gateway-acl-role', 'service_prefix "" { policy = "write" }'),
];
const listening = (port, service, name = 'ingress-gateway') =>
  configEntry('IngressGateway', name, { listeners: [{ port, services: [{ name: service }] }] });
const linking = (name) => configEntry('TerminatingGateway', 'terminating-gateway', { services: [{ name }] });
const DENY = { deniesByDefault: true };
const ROUTE = ['GatewayRouteBroken r'];
const LISTENER = ['GatewayRouteBroken ingress-gateway'];

// prettier-ignore
describe('a route', () => test.for([
  ['to a Service outside the mesh, with a green status', [...OUTSIDE, route('r', ['plain'])], ROUTE, 'outside the mesh', 'no mesh instance', 'connect-inject'],
  ['the same, without Consul', [...OUTSIDE, route('r', ['plain']), NO_CONSUL], ROUTE, 'outside the mesh'],
  ['the same, where its status blames the protocol', [...OUTSIDE, route('r', ['plain'], { conditions: { ConsulAccepted: ['False', 'InvalidDiscoveryChain'] } })], ['ResourceNotReady r', ...ROUTE]],
  ['the same, where a resolver redirects that name', [...OUTSIDE, route('r', ['plain']), resolver('plain', { Redirect: { Service: 'web' } })], []],
  ['the same, silenced', [...OUTSIDE, route('r', ['plain'], silencing('GatewayRouteBroken'))], []],
  ['that is denied', [...EDGE, route('r', ['web']), DENY], ROUTE, '"edge" is denied its calls to "web"', 'ServiceIntentions'],
  ['that is allowed', [...EDGE, route('r', ['web']), DENY, intention('edge', 'web', 'allow')], []],
  ['to a Service whose Pods have another name in Consul', [apiGateway(), app('web', { as: 'front' }), route('r', ['web'])], []],
  ['to a MeshService that Consul lacks', [...EDGE, resource('MeshService', 'm', { spec: { name: 'wbe' } }), route('r', [], { spec: { parentRefs: [{ name: 'edge' }], rules: [{ backendRefs: [{ kind: 'MeshService', name: 'm' }] }] } })], ROUTE, '"wbe", which Consul does not have'],
])('%s', expectFindings));

// prettier-ignore
describe('a config entry', () => test.for([
  ['a listener that leads to nothing', [...INGRESS, listening(8080, 'nosuch')], LISTENER, 'port 8080 leads to "nosuch"'],
  ['one that is denied', [...INGRESS, listening(8080, 'web'), DENY], LISTENER, 'is denied'],
  ['one on a port that the Service lacks', [...INGRESS, listening(7070, 'web')], LISTENER, 'listens on port 7070', 'only to port 8080'],
  ['one for every service', [...INGRESS, listening(8080, '*'), DENY], []],
  ['one that was written straight to Consul', [...INGRESS, { config: [{ Kind: 'ingress-gateway', Name: 'ingress-gateway', Listeners: [{ Port: 8080, Services: [{ Name: 'nosuch' }] }] }] }], LISTENER, 'consul config read'],
  ['a link to nothing', [...TERMINATING, linking('legacy')], ['GatewayRouteBroken terminating-gateway'], 'It links "legacy"'],
  ['a link to a destination', [...TERMINATING, linking('legacy'), { config: [{ Kind: 'service-defaults', Name: 'legacy', Destination: { Addresses: ['example.com'], Port: 443 } }] }], []],
])('%s', expectFindings));

test('of a misspelt name, only that is said', async () => {
  const { findings } = await checkMesh([...INGRESS, listening(8080, 'web', 'ingres'), DENY]);
  expect(findings.map(({ message }) => message)).toEqual([
    'No ingress-gateway is named "ingres", so nothing carries its calls. Those that run are "ingress-gateway".',
  ]);
});

test("a team's finding names nothing of another team's route on the same Gateway", async () => {
  const theirs = [outsider('vault', { namespace: 'bank' }), route('loans', ['vault'], { namespace: 'bank' })];
  const [{ spec, status }] = theirs[1].objects;
  for (const parent of [spec.parentRefs[0], status.parents[0].parentRef]) parent.namespace = 'shop';
  const { findings } = await checkMesh([...OUTSIDE, route('r', ['plain']), ...theirs]);
  expect(findings.map(({ subject }) => subject.name)).toEqual(['loans', 'r']);
  expect(JSON.stringify(findings[1])).not.toMatch(/bank|vault|loans/);
});
