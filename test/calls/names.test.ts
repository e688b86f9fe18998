// What a name means to the caller, and what carries a call to it.
import { describe, expect, test } from 'vitest';
import {
  app,
  bytes,
  clusterIp,
  config,
  db,
  defaults,
  expectRow,
  explainCall,
  from,
  front,
  gateway,
  intention,
  multiPort,
  outsider,
  podIp,
  policy,
  probed,
  proxy,
  counters,
  requests,
  resolver,
  virtualService,
  type CallRow,
} from '../support/calls.ts';
import { C, service } from '../support/objects.ts';

const alias = (name, externalName) => ({
  objects: [service(name, undefined, { spec: { type: 'ExternalName', clusterIP: '', externalName } })],
});
const searching = (domain) =>
  app('web', { spec: { dnsPolicy: 'None', dnsConfig: { searches: [`shop.svc.${domain}`, `svc.${domain}`, domain] } } });
const aliased = (ip, name) => app('web', { spec: { hostAliases: [{ ip, hostnames: [name] }] } });
const web = (options) => app('web', options);
const HEADLESS = db({ headless: true, replicas: 2 });
const DIRECT = defaults('db', { TransparentProxy: { DialedDirectly: true } });
const PERMISSIVE = defaults('db', { MutualTLSMode: 'permissive' });
// Consul gives this entry no name.
const MESH_ONLY = config('mesh', undefined, { TransparentProxy: { MeshDestinationsOnly: true } });
const PLAIN = outsider('plain');
const DENIED = intention('web', 'db', 'deny');
const DB = 'db.data.svc:5432';

// prettier-ignore
describe('the name', () => test.for<CallRow>([
  ['a short name', 'http://api/', 'works', `Service shop/api at ${clusterIp('api')}`, requests('api')],
  ['a whole name', 'http://api.shop.svc.cluster.local/', 'works', '4 requests went through', requests('api')],
  ['another namespace', DB, 'works', 'data came back', bytes('db')],
  ['a name and a namespace', 'db.data:5432', 'works', 'Service data/db', bytes('db')],
  ['the same, beside a Service named like that namespace', 'db.data:5432', 'works', 'Service data/db', outsider('data'), bytes('db')],
  ['a name in Consul', 'db', 'works', 'a name in Consul', bytes('db')],
  ['a Service whose Pods have another name in Consul', 'api', 'works', 'orders, a name in Consul', app('api', { as: 'orders' }), bytes('orders')],
  ['a cluster IP', `${clusterIp('db')}:5432`, 'works', 'Service data/db', bytes('db')],
  ['a virtual name', 'db.virtual.consul', 'works', 'the virtual IP of db', bytes('db')],
  ['a virtual name, with no Consul DNS', 'db.virtual.consul', 'untried', 'forwards .consul', web({ rules: { ConsulDNSIP: '' } }), bytes('db')],
  ['a virtual IP', '240.0.0.7:80', 'untried', 'give NAME.virtual.consul'],
  ['a short name of another namespace', 'db:5432', 'resolves', 'no Service db in namespace shop', bytes('db')],
  ['a namespace that does not exist', 'api.nowhere.svc:80', 'resolves', 'in namespace nowhere', requests('api')],
  ["Consul's label, with a port", 'api.svc:80', 'resolves', 'no Service api', requests('api')],
  ['a name outside that starts like a service', 'api.payments.example:80', 'untried', 'is not looked up', requests('api')],
  ['the same, probed', 'api.payments.example:80', 'resolves', 'no such name', probed('unresolved')],
  ['a virtual name of nothing', 'apj.virtual.consul', 'exists', 'the nearest is api'],
  ['.service.consul with nothing passing', 'db.service.consul:5432', 'resolves', 'no address', db({ ready: false })],
  ['a port that the Service lacks, which a sidecar ignores', 'api.shop.svc:9999', 'works', 'ignores the port', requests('api')],
  ['a port that a plain Service lacks', 'plain:9999', 'resolves', 'has no port 9999, only 80', PLAIN],
  ['an ExternalName of a mesh Service', 'sql:5432', 'works', 'Service data/db', alias('sql', 'db.data.svc.cluster.local'), bytes('db')],
  ['an ExternalName of a Service that is gone', 'sql:5432', 'resolves', 'no Service old', alias('sql', 'old.data.svc.cluster.local')],
  ['an ExternalName outside', 'sql:5432', 'works', 'as plain TCP', alias('sql', 'sql.example.com'), probed('silent')],
  ['a ring of ExternalNames', 'sql:5432', 'resolves', 'a ring', alias('sql', 'sql.shop.svc.cluster.local')],
  ['one Pod of a headless Service', 'db-1.db.data.svc:5432', 'works', 'headless', HEADLESS, DIRECT, bytes('passthrough~db')],
  ['one that it lacks', 'db-2.db.data.svc:5432', 'resolves', 'no ready Pod named db-2', HEADLESS, DIRECT],
  ['a headless Service with no ready Pod', DB, 'resolves', 'has no address', db({ headless: true, ready: false })],
  ["a Pod's own name", `${podIp('db').replaceAll('.', '-')}.data.pod:5432`, 'routed', 'db is not dialedDirectly'],
  ['a host alias', 'sql.corp:5432', 'works', 'Service data/db', aliased(clusterIp('db'), 'sql.corp'), bytes('db')],
  ['a host alias that hides a Service', 'http://api/', 'untried', 'no Service or Pod has', aliased('192.0.2.77', 'api'), requests('api')],
  ["another cluster domain, in the Pod's spec", 'db.data.svc.corp.example:5432', 'works', 'Service data/db', searching('corp.example'), bytes('db')],
  ['a Service that it lacks', 'old.data.svc.corp.example:5432', 'resolves', 'no Service old', searching('corp.example')],
  ['a cluster domain that is not seen', 'db.data.svc.corp.example:5432', 'untried', "not seen to be the cluster's domain", MESH_ONLY],
  ['a policy that shuts out DNS', DB, 'resolves', 'UDP port 53', policy('shop', { egress: [{ ports: [{ port: 20_000 }] }] })],
  ['the same, by address', `${clusterIp('db')}:5432`, 'works', '', policy('shop', { egress: [{ ports: [{ port: 20_000 }] }] }), bytes('db')],
])('%s', expectRow));

const ignored = { labels: { [`${C}service-ignore`]: 'true' } };
const METRICS = {
  objects: front('db-metrics', db().pods, { namespace: 'data', ports: { 9187: 9187 }, metadata: ignored }),
};
const REVISIONS = [app('before', { as: 'both', redirect: false }), app('after', { as: 'both' })];
const HALF_WAY = [
  ...REVISIONS,
  {
    objects: front(
      'both',
      REVISIONS.flatMap(({ pods }) => pods),
    ),
  },
];
const TWO_PORTS = multiPort('both', { store: 8080, admin: 9090 });

// prettier-ignore
describe('the route', () => test.for<CallRow>([
  ['a declared upstream', 'http://localhost:1234/', 'works', 'by its upstream api', web({ upstreams: 'api:1234', redirect: false }), requests('api')],
  ['one beside the transparent proxy', 'localhost:1235', 'works', '', web({ upstreams: 'db:1235' }), bytes('db')],
  ['one by its name', 'db', 'works', 'dial localhost:1235', web({ upstreams: 'db:1235' }), bytes('db')],
  ['one by its cluster IP', DB, 'routed', 'a declared upstream', web({ upstreams: 'db:1235' }), bytes('db')],
  ['one over IPv6', '[::1]:1235', 'untried', 'listens on 127.0.0.1', web({ upstreams: 'db:1235' }), bytes('db')],
  ['a local port with no upstream', 'localhost:4321', 'routed', 'it has db:1235', web({ upstreams: 'db:1235' })],
  ['a container of its own', 'http://localhost:8080/', 'works', 'a container of its own', probed()],
  ['the same, which is no matter for its proxy', 'http://localhost:8080/', 'works', 'got HTTP 200', proxy('web', { error: new Error('closed') }), probed()],
  ['no transparent proxy', 'http://api/', 'routed', 'the transparent proxy is off', web({ redirect: false })],
  ['a sidecar that is not registered as transparent', 'http://api/', 'routed', 'refuses them', web({ headless: true, mode: '' })],
  ["the caller's own service", 'http://web/', 'routed', "the caller's own service"],
  ["the caller's own address", `http://${podIp('web')}:8080/`, 'works', 'as plain TCP', probed()],
  ['a Pod of its own service, which it declares', `${podIp('web', 1)}:8080`, 'works', '', web({ replicas: 2, upstreams: 'web:1' }), defaults('web', { TransparentProxy: { DialedDirectly: true } }), bytes('passthrough~web')],
  ['a headless Service', DB, 'routed', 'db is not dialedDirectly', HEADLESS],
  ['its virtual name', 'db.virtual.consul:5432', 'works', '', HEADLESS, bytes('db')],
  ['one that is dialedDirectly', DB, 'works', '', HEADLESS, DIRECT, bytes('passthrough~db')],
  ['the same, while only other calls succeed', DB, 'untried', 'no call was seen', HEADLESS, DIRECT, bytes('db')],
  ["a Pod's address", `${podIp('db')}:5432`, 'routed', 'db is not dialedDirectly'],
  ['one that is dialedDirectly', `${podIp('db')}:5432`, 'works', '', DIRECT, bytes('passthrough~db')],
  ['the same, of a Pod that is not ready', `${podIp('db')}:5432`, 'works', '', db({ ready: false }), DIRECT, bytes('passthrough~db')],
  ['the address of a Pod that Consul has no entry for', `${podIp('db')}:5432`, 'untried', 'is not seen', { ...db(), entries: [] }],
  ['.service.consul', 'db.service.consul:5432', 'routed', 'db is not dialedDirectly'],
  ['the same, dialedDirectly', 'db.service.consul:5432', 'works', '', DIRECT, bytes('passthrough~db')],
  ['a second Service that consul-k8s ignores', 'db-metrics.data:9187', 'routed', 'as an address of db', METRICS],
  ['the same, to an excluded port', 'db-metrics.data:9187', 'works', 'as plain TCP', db({ rules: { ExcludeInboundPorts: ['9187'] } }), METRICS, probed('silent')],
  ['a callee with no transparent proxy', DB, 'works', 'as plain TCP', db({ redirect: false }), probed('silent')],
  ['the same, in a rollout that turns it on, where a probe is lucky', 'http://both/', 'routed', 'gets plain TCP and closes it', web({ redirect: false }), ...HALF_WAY, probed()],
  ['an excluded port, to the mesh', DB, 'routed', 'port 5432 is excluded', web({ rules: { ExcludeOutboundPorts: ['5000:6000'] } })],
  ['an excluded range', DB, 'routed', 'is excluded', web({ rules: { ExcludeOutboundCIDRs: ['198.18.0.0/16'] } })],
  ['an excluded user', DB, 'routed', 'user 5995 is excluded', web({ spec: { securityContext: { runAsUser: 5995 } } })],
  ['an excluded port, to the outside', '192.0.2.77:7005', 'works', 'is excluded', web({ rules: { ExcludeOutboundPorts: ['7005'] } }), MESH_ONLY, probed('silent')],
  ['a plain Service', 'http://plain/', 'works', '1 ready endpoint in Kubernetes', PLAIN, probed()],
  ['one with no endpoints', 'plain:80', 'has passing instances', 'no ready endpoint', outsider('plain', { replicas: 0 })],
  ['a name outside', 'open.example.com:7001', 'works', 'outside the mesh', probed('silent')],
  ['meshDestinationsOnly, and a plain Service', 'http://plain/', 'routed', 'meshDestinationsOnly', PLAIN, MESH_ONLY],
  ['the same, and a name outside', 'open.example.com:7001', 'routed', 'meshDestinationsOnly', MESH_ONLY],
  ['the same, where its address may be excluded', 'open.example.com:7001', 'untried', 'may be excluded', web({ rules: { ExcludeOutboundCIDRs: ['192.0.2.0/24'] } }), MESH_ONLY],
  ['the same, and a mesh service', 'http://api/', 'works', '', MESH_ONLY, requests('api')],
  ['a caller outside the mesh', 'http://api/', 'routed', 'the caller has no sidecar', PLAIN, from('plain')],
  ['neither end in the mesh', 'http://other/', 'untried', 'got HTTP 200', PLAIN, outsider('other'), from('plain'), probed()],
  ['a permissive callee, though denied', DB, 'works', 'to a permissive callee', DENIED, PERMISSIVE, probed('silent')],
  ['one that all proxies are', DB, 'works', 'permissive', DENIED, config('proxy-defaults', 'global', { MutualTLSMode: 'permissive' }), probed('silent')],
  ['one on another port than its own', 'db.data.svc:9187', 'allowed', 'denied', db({ ports: { 5432: 5432, 9187: 9187 } }), DENIED, PERMISSIVE],
  ['one that is not registered as transparent', DB, 'routed', 'closes it', db({ headless: true, mode: '' }), PERMISSIVE],
  ['TLS to an HTTP service', 'https://api:80', 'routed', 'it speaks TLS', requests('api')],
  ['TLS to a TCP service', 'https://db.data:5432', 'works', '', bytes('db')],
  ["a multi-port Pod's second service", 'localhost:1', 'works', 'to port 9090', web({ upstreams: 'admin:1' }), TWO_PORTS, bytes('admin')],
  ['its own sidecar, with an expired certificate', 'localhost:1', 'proxies in sync', 'expired', web({ upstreams: 'admin:1' }), TWO_PORTS, proxy('both', { port: 19_001, hoursLeft: -1 })],
  ["the other service's sidecar", 'localhost:1', 'works', '', web({ upstreams: 'admin:1' }), TWO_PORTS, proxy('both', { hoursLeft: -1 }), bytes('admin')],
  ['a name for routes, with no Consul address', 'old:80', 'untried', 'only Consul knows', virtualService('old'), resolver('old', { Redirect: { Service: 'db' } }), { hasConsul: false }],
])('%s', expectRow));

const outside = (address, Port, Protocol = 'tcp') => {
  const parts = [
    gateway('terminating-gateway', { 8443: 8443 }),
    defaults('ext', { Protocol, Destination: { Addresses: [address], Port } }),
  ];
  return [...parts, config('terminating-gateway', 'terminating-gateway', { Services: [{ Name: 'ext' }] })];
};
const EXT = 'destination.host.ext';
const BY_SNI = outside('api.example.com', 443);

// prettier-ignore
describe('a destination', () => test.for<CallRow>([
  ['by SNI', 'https://api.example.com', 'works', 'to the destination ext', ...BY_SNI, probed('silent')],
  ['by address', '192.0.2.77:7002', 'works', 'through terminating-gateway', ...outside('192.0.2.77', 7002), MESH_ONLY, bytes(EXT)],
  ['by its name in Consul', 'ext', 'works', 'to the destination ext', ...BY_SNI, bytes(EXT)],
  ['by HTTP', 'http://www.example.com/', 'works', 'to the destination ext', ...outside('www.example.com', 80, 'http'), probed()],
  ['by HTTP, off port 80', 'http://www.example.com:8000/', 'routed', 'a Host header with no port', ...outside('www.example.com', 8000, 'http')],
  ['by a host alias, which leaves SNI as it is', 'https://api.example.com', 'works', 'to the destination ext', aliased('192.0.2.77', 'api.example.com'), ...BY_SNI, MESH_ONLY, bytes(EXT)],
  ['by an ExternalName, which does not', 'https://pay', 'routed', 'meshDestinationsOnly', alias('pay', 'api.example.com'), ...BY_SNI, MESH_ONLY, bytes(EXT)],
  ['by a name, with no TLS to carry it', 'http://api.example.com:443/', 'routed', 'meshDestinationsOnly', ...BY_SNI, MESH_ONLY],
  ['by a name that may have its address', 'sql.example.com:7002', 'untried', 'give the address', ...outside('192.0.2.77', 7002), MESH_ONLY],
  ['that is denied, and so passed through', 'https://api.example.com', 'works', 'as plain TCP', ...BY_SNI, intention('web', 'ext', 'deny'), probed('silent')],
  ['the same, with meshDestinationsOnly', 'https://api.example.com', 'allowed', 'denied', ...BY_SNI, intention('web', 'ext', 'deny'), MESH_ONLY],
  ['that no gateway links', 'https://api.example.com', 'has passing instances', 'no terminating gateway links ext', BY_SNI[1]],
  ['whose gateway cannot connect', '192.0.2.77:7002', 'traffic', 'behind it', ...outside('192.0.2.77', 7002), counters(EXT, { upstream_cx_total: 4, upstream_cx_connect_fail: 4 }), counters(EXT, { upstream_cx_connect_fail: 4 }, 'terminating-gateway')],
  ['on the port of a mesh Service, for TCP', DB, 'routed', 'takes all', ...outside('sql.example.com', 5432)],
  ['on the port of a mesh Service, for HTTP', 'http://api/', 'routed', 'takes all', ...outside('www.example.com', 80, 'http')],
  ['the same, where it is denied', 'http://api/', 'works', '', ...outside('www.example.com', 80, 'http'), intention('web', 'ext', 'deny'), requests('api')],
])('%s', expectRow));

test.for(['https://api.example.com', 'https://open.example.com'])(
  '%s takes no more reads beside many destinations',
  async (to) => {
    const readsBeside = async (length) => {
      const asked = [];
      const others = Array.from({ length }, (_, index) =>
        defaults(`ext-${index}`, { Destination: { Addresses: [`${index}.example.com`], Port: 443 } }),
      );
      await explainCall(to, [...BY_SNI, ...others, { asked }]);
      return asked.length;
    };
    expect(await readsBeside(50)).toBe(await readsBeside(1));
  },
);
