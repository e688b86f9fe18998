// From the chain to the far end, for calls that the mesh carries.
import { describe, test } from 'vitest';
import {
  app,
  bytes,
  config,
  counters,
  db,
  defaults,
  elsewhere,
  expectRow,
  failover,
  from,
  gateway,
  http,
  intention,
  outsider,
  OVERRULED,
  policy,
  probed,
  proxy,
  requests,
  resolver,
  router,
  splitter,
  virtualService,
  type CallRow,
} from '../support/calls.ts';
import { clusterOf } from '../support/proxies.ts';
import { apiGateway, route } from '../support/whole-mesh.ts';

const DB = 'db.data.svc:5432';
const API = 'http://api/';
const PASSING = 'has passing instances';
const declaring = (upstreams) => app('web', { upstreams });
const SUBSETS = { v1: { Filter: 'Service.Meta.version == v1' }, v2: { Filter: 'Service.Meta.version == v2' } };
const V1 = app('api', { entry: { Meta: { version: 'v1' } } });
const subset = (DefaultSubset) => resolver('api', { DefaultSubset, Subsets: SUBSETS });
const OLD = [virtualService('old'), http('old'), resolver('old', { Redirect: { Service: 'api' } })];
const ADMIN = router('api', [{ PathPrefix: '/admin' }, { Service: 'dead' }]);
const CANARY = router('api', [{ Header: [{ Name: 'x-canary', Present: true }] }, { Service: 'dead' }]);
const withoutPod = (part, pod) => ({ ...part, objects: part.objects.filter(({ metadata }) => metadata.name !== pod) });
const ghosts = (entry = {}) => ({ entries: app('db-old', { namespace: 'data', as: 'db', entry }).entries });
const MANY_GHOSTS = { entries: app('api-old', { as: 'api', replicas: 8 }).entries };
const OTHER_CLUSTER = {
  nodes: [{ Node: 'm-virtual', ID: '', Address: '192.0.2.9', Meta: { 'synthetic-node': 'true' } }],
};

// prettier-ignore
describe('the chain', () => test.for<CallRow>([
  ['a default subset with instances', API, 'works', 'leads to subset v1 of api', V1, subset('v1'), requests('v1.api')],
  ['one with none', API, PASSING, 'subset v2 of api has no instance', V1, subset('v2')],
  ['the same, declared', 'localhost:1', PASSING, 'subset v2 of api', declaring('api:1'), V1, subset('v2')],
  ['a filter that Consul refuses', API, 'untried', 'boolean expression', resolver('api', { DefaultSubset: 'a', Subsets: { a: { Filter: '(' } } })],
  ['no replica', API, PASSING, 'api has no instance', app('api', { replicas: 0 })],
  ['no ready replica', API, PASSING, 'none passes', app('api', { ready: false })],
  ['a warning', DB, 'works', '1 of 1', db({ entry: { Status: 'warning' } }), bytes('db')],
  ['a warning with no weight', DB, PASSING, 'none passes', db({ entry: { Status: 'warning', Weights: { Passing: 1, Warning: 0 } } })],
  ['a warning where only passing ones count', DB, PASSING, 'none passes', db({ entry: { Status: 'warning' } }), resolver('db', { DefaultSubset: 'a', Subsets: { a: { OnlyPassing: true } } })],
  ['an upstream that is not in the catalog', 'localhost:1', 'exists', 'the mesh has no service nosuch', declaring('nosuch:1')],
  ['one that has no sidecar', 'localhost:1', 'exists', 'has no sidecar', declaring('bare:1'), { entries: [{ ID: 'bare', Service: 'bare', ModifyIndex: 1 }] }],
  ['a prepared query', 'localhost:1', 'untried', 'it is a query', declaring('prepared_query:db:1')],
  ['a Lambda', 'localhost:1', 'untried', 'a Lambda', declaring('fn:1'), defaults('fn', { EnvoyExtensions: [{ Name: 'builtin/aws/lambda' }] })],
  ['a failover that rescues', API, 'works', 'by failover to db', app('api', { ready: false }), failover('api', { Service: 'dead' }, { Service: 'db' }), counters('failover-target~2~api', { upstream_cx_total: 2 }), requests('api')],
  ['one that does not', API, PASSING, 'api has 1 instance, and none passes', app('api', { ready: false }), failover('api', { Service: 'dead' })],
  ['a redirect', 'http://old/', 'works', 'leads to api', ...OLD, requests('api')],
  ['a splitter with a dead half', API, PASSING, '50% of calls go to dead', splitter('api', { api: 50, dead: 50 }), requests('api')],
  ['the same, where a probe is lucky', API, PASSING, '50% of calls', splitter('api', { api: 50, dead: 50 }), probed()],
  ['a dead share of nothing', API, 'works', '', splitter('api', { api: 100, dead: 0 }), requests('api')],
  ['a path that is routed to nothing', 'http://api/admin/users', PASSING, 'calls to /admin go to dead', ADMIN, requests('api')],
  ['another path of that router', 'http://api/home', 'works', '', ADMIN, requests('api')],
  ['that router, with no path', 'api', PASSING, 'calls to /admin', ADMIN, requests('api')],
  ['a dead route that asks for a header', API, 'works', 'with other headers, the calls of one route go to dead', CANARY, probed()],
  ['the same, with no path', 'api', PASSING, 'go to dead', CANARY],
  ['a live one, which alone has calls', API, 'untried', 'no call was seen', CANARY, app('dead'), http('dead'), requests('dead')],
  ['a dead route that may ask for this query', 'http://api/?v=2', PASSING, 'go to dead', router('api', [{ QueryParam: [{ Name: 'v' }] }, { Service: 'dead' }]), requests('api')],
  ['a name that is only for routes', 'edge', 'works', 'leads to api', virtualService('edge'), http('edge'), router('edge', [{ PathPrefix: '/v1' }, { Service: 'api' }]), requests('api')],
  ['a path that it has no route for', 'http://edge/v2', PASSING, 'edge has no instance', virtualService('edge'), http('edge'), router('edge', [{ PathPrefix: '/v1' }, { Service: 'api' }])],
  ['only a ghost', 'db', PASSING, 'whose Pod db-r0-0 is gone', withoutPod(db(), 'db-r0-0')],
  ['so many that only ghosts are read, where a probe is lucky', API, PASSING, 'is gone', MANY_GHOSTS, app('api'), probed()],
  ['a ghost beside a live Pod', DB, PASSING, 'whose Pod db-old-r0-0 is gone', ghosts(), bytes('db')],
  ['a ghost that is critical', DB, 'works', '1 of 2', ghosts({ Status: 'critical' }), bytes('db')],
  ["another cluster's entries", DB, 'works', '2 of 2', OTHER_CLUSTER, ghosts({ Node: 'm-virtual' }), bytes('db')],
])('%s', expectRow));

const DC2 = { datacenters: ['dc1', 'dc2'] };
const IN_DC2 = [DC2, elsewhere('db', { Datacenter: 'dc2' })];
const IN_EU = (State = 'ACTIVE') => [{ peers: { eu: State } }, elsewhere('db', { Peer: 'eu' })];
const [TO_DC2, TO_EU] = [declaring('db:1:dc2'), declaring('db.svc.eu.peer:1')];
const [DC2_BYTES, EU_BYTES] = [bytes(clusterOf('db', 'dc2.internal')), bytes(clusterOf('db', 'eu.external'))];
const mode = (Mode) => config('proxy-defaults', 'global', { MeshGateway: { Mode } });
const meshGateway = (entry) => ({ entries: gateway('mesh-gateway', { 443: 8443 }, entry).entries });
const DOWN = db({ ready: false });
const BOTH = failover('db', { Datacenter: 'dc2' }, { Service: 'api' });

// prettier-ignore
describe('another place', () => test.for<CallRow>([
  ['another datacenter', 'localhost:1', 'works', 'through datacenter dc2', TO_DC2, ...IN_DC2, DC2_BYTES],
  ['the same, while only calls here succeed', 'localhost:1', 'untried', '', TO_DC2, ...IN_DC2, bytes('db')],
  ['our own, by its name', 'localhost:1', 'works', 'to port 5432', declaring('db:1:dc1'), bytes('db')],
  ['one that Consul does not know', 'localhost:1', 'reachable', 'knows no datacenter dc2, only dc1', TO_DC2],
  ['one that it has no path to', 'localhost:1', 'reachable', 'no path to dc2', TO_DC2, ...IN_DC2, { unreachable: 'dc2' }],
  ['one that lacks the service', 'localhost:1', 'exists', 'no service db in dc2', TO_DC2, DC2],
  ['through both mesh gateways', 'localhost:1', 'works', 'mesh gateways to datacenter dc2', TO_DC2, ...IN_DC2, mode('local'), gateway('mesh-gateway', { 443: 8443 }), meshGateway({ Datacenter: 'dc2' }), DC2_BYTES],
  ['with none here', 'localhost:1', 'reachable', 'this datacenter has none that passes', TO_DC2, ...IN_DC2, mode('local'), meshGateway({ Datacenter: 'dc2' })],
  ['with none needed here', 'localhost:1', 'works', '', TO_DC2, ...IN_DC2, mode('remote'), meshGateway({ Datacenter: 'dc2' }), DC2_BYTES],
  ['with none passing there', 'localhost:1', 'reachable', 'dc2 has none that passes', TO_DC2, ...IN_DC2, mode('remote'), meshGateway({ Datacenter: 'dc2', Status: 'critical' })],
  ['a peer', 'localhost:1', 'works', 'through peer eu', TO_EU, ...IN_EU(), EU_BYTES],
  ['a peer, by its virtual name', 'db.virtual.eu.consul', 'works', 'db of peer eu', ...IN_EU(), EU_BYTES],
  ['one that Consul does not have', 'localhost:1', 'reachable', 'no peer eu', TO_EU],
  ['the same, by its virtual name', 'db.virtual.eu.peer.consul', 'reachable', 'no peer eu', bytes('db')],
  ['the same, by a redirect', DB, 'reachable', 'no peer eu', resolver('db', { Redirect: { Peer: 'eu' } })],
  ['one that does not export it', 'localhost:1', 'exists', 'exports no instance of db', TO_EU, { peers: { eu: 'ACTIVE' } }],
  ['a peering that fails, and still carries calls', 'localhost:1', 'works', 'is FAILING', TO_EU, ...IN_EU('FAILING'), EU_BYTES],
  ['a peer, with no mesh gateway here', 'localhost:1', 'reachable', 'this datacenter has none', TO_EU, ...IN_EU(), mode('local')],
  ['a failover to another datacenter', DB, 'works', 'by failover to db in dc2', DOWN, ...IN_DC2, failover('db', { Datacenter: 'dc2' }), bytes('db')],
  ['a failover to a peer', DB, 'works', 'by failover to db of peer eu', DOWN, ...IN_EU(), failover('db', { Peer: 'eu' }), bytes('db')],
  ['one to a peer that is gone', DB, PASSING, 'none passes', DOWN, failover('db', { Peer: 'eu' })],
  ['one that passes over a place with no gateway', DB, 'works', 'by failover to api', DOWN, ...IN_DC2, mode('remote'), BOTH, bytes('db')],
  ['one that stays with a gateway that is down', DB, 'reachable', 'dc2 has none that passes', DOWN, ...IN_DC2, mode('remote'), meshGateway({ Datacenter: 'dc2', Status: 'critical' }), BOTH],
])('%s', expectRow));

const TERMINATING = [
  gateway('terminating-gateway', { 8443: 8443 }),
  config('terminating-gateway', 'terminating-gateway', { Services: [{ Name: 'billing' }] }),
];
const BILLING = { entries: [{ ID: 'billing', Service: 'billing', Address: '192.0.2.77', Port: 7001, ModifyIndex: 1 }] };
const INGRESS = (...more) => [
  gateway('ingress-gateway', { 80: 8080, 8080: 8080, 8443: 8443, 9000: 9000 }),
  config('ingress-gateway', 'ingress-gateway', {
    Listeners: [
      { Port: 8080, Protocol: 'http', Services: [...more, { Name: 'api' }] },
      { Port: 8443, Protocol: 'tcp', Services: [{ Name: 'db' }] },
    ],
  }),
];
const AS_GATEWAY = [...INGRESS(), from('ingress-gateway', 'consul')];
const hosting = (Name, ...Hosts) => INGRESS({ Name, Hosts });
const GATEWAY = 'ingress-gateway.consul.svc';

// prettier-ignore
describe('a gateway', () => test.for<CallRow>([
  ['a terminating one', 'billing.virtual.consul:7001', 'works', 'through terminating-gateway', ...TERMINATING, BILLING, bytes('billing')],
  ['with nothing behind it', 'billing.virtual.consul:7001', PASSING, 'behind its terminating gateway', ...TERMINATING],
  ['with no right to the service', 'billing.virtual.consul:7001', 'reachable', 'service:write', ...TERMINATING, BILLING, proxy('terminating-gateway', { hosts: { billing: null } })],
  ['an ingress one, to a service that it lists', 'api', 'works', 'listener on port 8080', ...AS_GATEWAY, requests('api', 'ingress-gateway')],
  ['by its Host', 'http://api.ingress.consul:8080/', 'works', "the gateway's name for api", ...AS_GATEWAY, probed()],
  ['by its TCP port', 'localhost:8443', 'works', 'name for db', ...AS_GATEWAY, bytes('db', 'ingress-gateway')],
  ['by its HTTP port alone', 'localhost:8080', 'untried', 'give a URL', ...AS_GATEWAY],
  ['to one that it does not list', 'web', 'routed', 'they serve api and db', ...AS_GATEWAY],
  ['to one that denies it', 'api', 'allowed', 'ingress-gateway to api is denied', ...AS_GATEWAY, { deniesByDefault: true }],
  ['by the usual Host, of a service that has its own', 'http://web.ingress.consul/', 'routed', 'has web.ingress.consul', ...hosting('web', 'shop.example.com'), from('ingress-gateway', 'consul')],
  ['through its TCP listener', `${GATEWAY}:8443`, 'works', 'to port 5432', ...INGRESS(), probed('silent')],
  ['the same, from outside the mesh to no instance', `${GATEWAY}:8443`, PASSING, 'none passes', ...INGRESS(), DOWN, outsider('plain'), from('plain')],
  ['the same, where the gateway is denied', `${GATEWAY}:8443`, 'allowed', 'ingress-gateway to db', ...INGRESS(), intention('ingress-gateway', 'db', 'deny'), bytes('db')],
  ['the same, where only the first caller is', `${GATEWAY}:8443`, 'works', '', ...INGRESS(), intention('web', 'db', 'deny'), probed('silent')],
  ["the same, while only the caller's own calls succeed", `${GATEWAY}:8443`, 'untried', '', ...INGRESS(), bytes('db')],
  ['through a port with no listener', `${GATEWAY}:9000`, 'routed', 'has port 9000', ...INGRESS()],
  ['through its HTTP listener', `http://${GATEWAY}:8080/`, 'works', 'to port 8080', ...hosting('api', GATEWAY), probed()],
  ['the same, to a splitter', `http://${GATEWAY}:8080/`, 'untried', 'the gateway splits', ...hosting('api', GATEWAY), app('v2'), http('v2'), splitter('api', { api: 50, v2: 50 }), probed()],
  ['with a Host that it does not know', `http://${GATEWAY}:8080/`, 'routed', 'by the Host header api.ingress.*', ...INGRESS()],
  ['with no Host given', `${GATEWAY}:8080`, 'untried', 'give a URL', ...INGRESS(), probed('silent')],
  ['behind a policy', `${GATEWAY}:8443`, 'reachable', 'no ingress to TCP port 8443', ...INGRESS(), policy('consul', { ingress: [] })],
  ["through an API gateway's route", 'http://edge:8080/', 'works', 'to port 8080', apiGateway(), route('shop', ['api']), probed()],
  ['the same, with two backends', 'http://edge:8080/', 'untried', 'the gateway splits', apiGateway(), app('v2'), route('shop', ['api', 'v2']), probed()],
  ['an API gateway with no Gateway in sight', 'api', 'untried', 'its Gateway is not seen', gateway('api-gateway', { 80: 8080 }), from('api-gateway', 'consul')],
])('%s', expectRow));

const opening = (port, from?) => policy('data', { ingress: [{ ports: [{ port }], from }] });
const DNS = { ports: [{ protocol: 'UDP', port: 53 }] };
const replica = (port) => app('api-next', { as: 'api', port, ports: { 80: 8080 } });
const l7 = (...permissions) => intention('web', 'api', permissions);
const PATHS = l7(['deny', { PathPrefix: '/admin' }], ['allow', { PathPrefix: '/public' }]);
const DENY = { deniesByDefault: true };
const STRIPPED = router('api', [{ PathPrefix: '/v1/' }, { PrefixRewrite: '/' }]);

// prettier-ignore
describe('the way, the permission and the far end', () => test.for<CallRow>([
  ["a policy that opens the sidecar's port", DB, 'works', 'no NetworkPolicy is in the way', opening(20_000, [{ namespaceSelector: { matchLabels: { team: 'shop' } } }]), bytes('db')],
  ["one that opens the application's", DB, 'reachable', "no ingress to TCP port 20000, the callee's sidecar", opening(5432)],
  ['the same, where nothing enforces it', DB, 'works', 'the call succeeds, though', opening(5432), bytes('db'), OVERRULED],
  ["the same, to a Pod on the host's network", DB, 'untried', 'depends on the CNI plugin', opening(5432), db({ redirect: false, spec: { hostNetwork: true } })],
  ["the caller's own, for the application's port", DB, 'reachable', 'no egress to TCP port 20000', policy('shop', { egress: [DNS, { ports: [{ port: 5432 }] }] })],
  ['the same, to the outside', 'open.example.com:443', 'reachable', 'outside the cluster', policy('shop', { egress: [DNS, { to: [{ namespaceSelector: {} }] }] })],
  ['an intention that denies', DB, 'allowed', 'web => db (deny)', intention('web', 'db', 'deny')],
  ['none, where the default denies', DB, 'allowed', 'denied by default', DENY],
  ['the same, declared', 'localhost:1', 'allowed', 'denied by default', declaring('db:1'), DENY],
  ['a wildcard that allows', DB, 'works', '* => db (allow)', DENY, intention('*', 'db', 'allow'), intention('web', '*', 'deny'), bytes('db')],
  ['a redirect, with an intention for its name alone', 'http://old/', 'allowed', 'web to api', ...OLD, DENY, intention('web', 'old', 'allow')],
  ['with one for its target alone', 'http://old/', 'allowed', 'web to old', ...OLD, DENY, intention('web', 'api', 'allow'), requests('api')],
  ['the same, declared', 'localhost:1', 'works', '', declaring('old:1'), ...OLD, DENY, intention('web', 'api', 'allow'), requests('api')],
  ['a failover that is denied', API, 'allowed', 'web to db', app('api', { ready: false }), failover('api', { Service: 'db' }), intention('web', 'db', 'deny')],
  ['a path that is allowed', 'http://api/public', 'works', 'L7 rules', DENY, PATHS, requests('api')],
  ['one that is denied', 'http://api/admin', 'allowed', 'GET /admin from web', PATHS, requests('api')],
  ['one that no permission matches', 'http://api/other', 'allowed', 'GET /other', DENY, PATHS, requests('api')],
  ['the same, where the default allows', 'http://api/other', 'works', '', PATHS, requests('api')],
  ['those permissions, with no path', 'api', 'untried', 'give a URL', DENY, PATHS],
  ['permissions that deny every request', 'localhost:1', 'allowed', 'every request', declaring('api:1'), l7(['deny', { PathPrefix: '/' }])],
  ['a path that is allowed once it is rewritten', 'http://api/v1/public', 'works', '', DENY, PATHS, STRIPPED, requests('api')],
  ['one that is then denied', 'http://api/v1/admin', 'allowed', 'GET /admin', PATHS, STRIPPED, requests('api')],
  ['a permission that asks for a header', API, 'untried', 'more than the path', DENY, l7(['allow', { Header: [{ Name: 'x' }] }]), requests('api')],
  ['a Pod that is registered with its health port', API, 'delivered', 'delivers to port 8081', app('api', { port: 8081, ports: { 80: 8080 } }), requests('api')],
  ['one with no port', API, 'delivered', 'no port', app('api', { port: 0, ports: { 80: 8080 } })],
  ['the same, beside a sound one that answers a probe', API, 'delivered', 'no port', replica(0), probed()],
  ['one with the wrong port, beside a sound one that answers calls', API, 'delivered', 'delivers to port 8081', replica(8081), requests('api')],
  ["a Service's second port", 'http://api:9090/metrics', 'delivered', 'expects port 9090', app('api', { ports: { 80: 8080, 9090: 9090 } }), requests('api')],
  ['the same, for TCP', 'db.data.svc:9187', 'delivered', 'expects port 9187', db({ ports: { 5432: 5432, 9187: 9187 } }), bytes('db')],
])('%s', expectRow));
