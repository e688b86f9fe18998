import { describe, expect, test } from 'vitest';
import { app, http } from '../../support/calls.ts';
import {
  apiGateway,
  configEntry,
  expectFindings,
  gatewayClass,
  gatewayResource,
  GRACE,
  resource,
  route,
  silencing,
  uncheckedIn,
} from '../../support/whole-mesh.ts';

const WEB = [app('web'), http('web')];
const EDGE = [apiGateway(), ...WEB];
const OTHER = [
  gatewayClass('nginx', 'example.com/nginx', { Accepted: 'False' }),
  gatewayResource('other', { className: 'nginx', conditions: { Programmed: 'False' } }),
];
const NO_BACKEND = { conditions: { ResolvedRefs: ['False', 'BackendNotFound', 'shop/nosuch: backend not found'] } };
const NO_SECRET = { conditions: { Synced: ['False', 'internalError', 'spec.peer.secret does not exist'] } };
const waiting = {
  failure: { kind: 'unready', container: 'consul-connect-inject-init' },
  registered: false,
  conditions: { Programmed: ['False', 'Pending', 'gateway pods are still being scheduled'] },
};
const fifty = Array.from({ length: 50 }, (_, index) => route(`r${index}`, ['web'], { conditions: null }));

// prettier-ignore
describe('a resource', () => test.for([
  ['a Gateway whose Pod was never registered', [apiGateway(waiting)], ['ResourceNotReady edge'], 'Programmed is False (Pending)', 'never registered'],
  ['a listener with no certificate, on a Gateway that is green', [apiGateway({ listener: { ResolvedRefs: ['False', 'InvalidCertificateRef', 'certificate not found'] } })], ['ResourceNotReady edge'], 'on its listener http', 'The Secret has to exist'],
  ['a condition that is bad when it holds', [apiGateway({ listener: { Conflicted: ['True', 'ProtocolConflict'] } })], ['ResourceNotReady edge'], 'Conflicted is True'],
  ['a Gateway with no class', [gatewayResource('edge', { className: 'consul-typo' })], ['ResourceNotReady edge'], '"consul-typo" does not exist'],
  ['a route with no backend', [...EDGE, route('r', ['nosuch'], NO_BACKEND)], ['ResourceNotReady r'], 'backend not found', 'edit httproutes.gateway.networking.k8s.io r'],
  ['a route of another protocol', [...EDGE, route('r', ['web'], { conditions: { ConsulAccepted: ['False', 'InvalidDiscoveryChain'] } })], ['ResourceNotReady r'], 'ServiceDefaults'],
  ['a route with no Gateway', [...EDGE, route('r', ['web'], { parent: 'nosuch', conditions: null })], ['ResourceNotReady r'], 'shop/nosuch, does not exist'],
  ['a route with no status', [...EDGE, route('r', ['web'], { conditions: null })], ['ResourceNotReady r'], 'has written no status'],
  ['a change that is not taken up', [...EDGE, route('r', ['web'], { generation: 2 })], ['ResourceNotReady r'], 'its last change'],
  ['a kind of route that Consul does not take', [...EDGE, route('r', ['web'], { kind: 'GRPCRoute', conditions: null })], ['ResourceNotReady r'], 'takes no GRPCRoute'],
  ['a dialer with no Secret', [resource('PeeringDialer', 'east', NO_SECRET)], ['ResourceNotReady east'], 'secret does not exist'],
  ['a kind that no release has yet', [resource('Novelty', 'new', { conditions: { Ready: ['False', 'Odd', 'it is odd'] } })], ['ResourceNotReady new'], 'Ready is False (Odd): it is odd.'],
  ["a config entry's other condition", [configEntry('ServiceDefaults', 'web', {}, { Valid: ['False', 'Odd'] })], ['ResourceNotReady web'], 'Valid is False'],
  ['fifty routes that wait for a Gateway, which waits for its class', [gatewayClass('consul', undefined, { Accepted: ['False', 'InvalidParameters'] }), gatewayResource('edge', { status: {} }), ...WEB, ...fifty], ['ResourceNotReady consul'], 'GatewayClassConfig'],
  ["a route's own fault, beside its Gateway's", [apiGateway(waiting), route('r', ['nosuch'], NO_BACKEND)], ['ResourceNotReady edge', 'ResourceNotReady r']],
  ['routes that wait for the injector', [...EDGE, ...fifty, { ready: 0 }], ['InjectorDown consul-connect-injector']],
])('%s', expectFindings));

// prettier-ignore
describe('no alarm', () => test.for([
  ['a route that was just applied', [GRACE, ...EDGE, route('r', ['web'], { conditions: null, age: 60 }), route('s', ['nosuch'], { ...NO_BACKEND, age: 60 })], []],
  ["another controller's class, Gateway and route", [...EDGE, ...OTHER, route('r', ['nosuch'], { ...NO_BACKEND, parent: 'other', controllerName: 'example.com/nginx' })], []],
  ["a route with no Gateway, which may be the other controller's", [...EDGE, ...OTHER, route('r', ['web'], { parent: 'nosuch', conditions: null })], []],
  ['kinds that never have a status', [resource('GatewayClassConfig', 'c'), resource('MeshService', 'm', { spec: { name: 'web' } })], []],
  ['a silence', [resource('PeeringDialer', 'east', { ...NO_SECRET, ...silencing('ResourceNotReady') })], []],
])('%s', expectFindings));

test.for([
  ['not installed', { uninstalled: ['gateway.networking.k8s.io'] }, 'CRDs are not installed'],
  ['not granted', { forbidden: ['gateways', 'httproutes', 'gatewayclasses'] }, 'is not granted'],
  ['malformed', route('odd', ['web'], { spec: { rules: 7 } }), 'HTTPRoute shop/odd cannot be read'],
])('what is %s is unchecked, and stops nothing else', async ([, part, words]) => {
  const { why, found } = await uncheckedIn([resource('PeeringDialer', 'east', NO_SECRET), part], 'ResourceNotReady');
  expect(found).toEqual(['ResourceNotReady east']);
  expect(why).toContain(words);
});

test('what the earlier, separate controller says of a route is passed on', async () => {
  const controllerName = 'hashicorp.com/consul-api-gateway-controller';
  const routes = [
    route('good', ['web'], { controllerName }),
    route('bad', ['nosuch'], { controllerName, ...NO_BACKEND }),
  ];
  await expectFindings(['', routes, ['ResourceNotReady bad'], 'backend not found']);
});
