// What the proxies say of a call, what a probe finds, and what is left where something may not be read.
import { describe, expect, test } from 'vitest';
import {
  app,
  bytes,
  clusterIp,
  counters,
  elsewhere,
  expectRow,
  explainCall,
  http,
  intention,
  outsider,
  podIp,
  policy,
  probed,
  proxy,
  requests,
  splitter,
  type CallRow,
} from '../support/calls.ts';
import { CANARY } from '../support/credentials.ts';
import { checkMesh, explainMesh } from '../support/mesh.ts';
import { clusterOf } from '../support/proxies.ts';

const [DB, BY_IP, API] = ['db.data.svc:5432', `${clusterIp('db')}:5432`, 'http://api/'];
const SYNC = 'proxies in sync';
const DECLARED = app('web', { upstreams: 'api:1234,db:1235' });
const SPLIT = [app('v2'), http('v2'), splitter('api', { api: 50, v2: 50 })];
const CUT_OFF = proxy('web', { cutOff: true });
const MOVED = proxy('web', { hosts: { db: ['192.0.2.66'] } });
const CLOSED = proxy('web', { error: new Error('port 19000 is closed') });
const TAKEN = proxy('web', { refused: { 1234: "cannot bind '127.0.0.1:1234': Address already in use" } });

// prettier-ignore
describe('both proxies', () => test.for<CallRow>([
  ['cut off, and the callee has moved', BY_IP, SYNC, 'still sends calls for db to 192.0.2.66', CUT_OFF, MOVED],
  ['the same, declared', 'localhost:1235', SYNC, "cut off from Consul's servers", DECLARED, CUT_OFF, MOVED],
  ['cut off, and the callee has stayed', BY_IP, 'works', 'still has what this call needs', CUT_OFF, bytes('db')],
  ['the same, declared', 'localhost:1235', 'works', '', DECLARED, CUT_OFF, bytes('db')],
  ["cut off, and a Kubernetes name", DB, SYNC, "stalls the Pod's DNS", CUT_OFF, bytes('db')],
  ['cut off, and a name of Consul', 'db.virtual.consul', SYNC, "stalls the Pod's DNS", CUT_OFF],
  ['cut off, and a whole name, which is only slow', 'db.data.svc.cluster.local.:5432', 'works', '', CUT_OFF, bytes('db')],
  ['cut off, with no Consul DNS', DB, 'works', '', app('web', { rules: { ConsulDNSIP: '' } }), CUT_OFF, bytes('db')],
  ['no cluster for the callee', DB, SYNC, 'has no cluster for db', proxy('web', { hosts: { db: null } })],
  ["an upstream's port that is taken", 'localhost:1234', SYNC, 'cannot listen on port 1234', DECLARED, TAKEN],
  ['another upstream of that sidecar', 'localhost:1235', 'works', '', DECLARED, TAKEN, bytes('db')],
  ["the caller's certificate has expired", DB, SYNC, 'web-r0-0 has a certificate that has expired', proxy('web', { hoursLeft: -1 }), bytes('db')],
  ["the callee's has", DB, SYNC, 'db-r0-0 has a certificate that has expired', proxy('db', { hoursLeft: -1 })],
  ['one is about to', DB, 'works', 'ends within 3 hours', proxy('db', { hoursLeft: 3 }), bytes('db')],
  ["the callee's listener is refused", DB, SYNC, 'for port 20000', proxy('db', { refused: { 20_000: 'bad filter' } })],
  ['an admin port that is closed', DB, 'untried', 'is closed', CLOSED],
])('%s', expectRow));

const failing = (rises) => counters('api', { upstream_rq_5xx: 4, ...rises });
const dropped = (rises) => counters('db', { upstream_cx_total: 4, ...rises });
const PAIR = app('web', { replicas: 2 });
const BUSY_REPLICA = { proxies: [{ ...counters('api', { upstream_rq_2xx: 96 }).proxies[0], pod: 'web-r0-1' }] };
const DEAF = (at) => counters('local_app', { upstream_cx_connect_fail: 4 }, at);

// prettier-ignore
describe('the counters', () => test.for<CallRow>([
  ['no healthy host', API, 'traffic', '4 of 4 requests to api failed: the sidecar has no healthy host', failing({ upstream_cx_none_healthy: 4 })],
  ['the same, beside a busy replica whose calls succeed', API, 'traffic', '4 of 4 requests', PAIR, BUSY_REPLICA, failing({ upstream_cx_none_healthy: 4 })],
  ['the same, for TCP', DB, 'traffic', 'no healthy host', counters('db', { upstream_cx_none_healthy: 4 })],
  ["another service's certificate", DB, 'traffic', 'TLS', dropped({ upstream_cx_connect_fail: 4, 'ssl.fail_verify_san': 4 })],
  ['another CA', API, 'traffic', 'TLS', failing({ upstream_cx_connect_fail: 4, 'ssl.fail_verify_error': 4 })],
  ['a circuit breaker', API, 'traffic', 'overflows', failing({ upstream_rq_pending_overflow: 4 })],
  ['no connection', DB, 'traffic', 'cannot connect', dropped({ upstream_cx_connect_fail: 2 })],
  ['a timeout', API, 'traffic', 'timeout', failing({ upstream_rq_timeout: 4 })],
  ["the application's 500", API, 'traffic', 'a 5xx', failing()],
  ['the same, beside answers to other paths', API, 'untried', 'perhaps on other paths', failing({ upstream_rq_2xx: 4 })],
  ["an application that binds only its Pod's address", DB, 'traffic', 'nothing listens', dropped({ upstream_cx_connect_fail: 3 }), DEAF('db')],
  ['the same, for HTTP', API, 'traffic', 'nothing listens', failing(), DEAF('api')],
  ['a denial that Consul does not have', API, 'traffic', 'an intention denies', counters('api', { upstream_rq_4xx: 4 }), proxy('api', { rises: { 'http.public_listener.rbac.denied': 4 } })],
  ['the same, for TCP connections that are reset', DB, 'traffic', 'an intention denies', dropped({ upstream_cx_destroy_remote: 4 }), proxy('db', { rises: { 'connect_authz.rbac.denied': 4 } })],
  ['the same, where the caller closes them', DB, 'traffic', 'an intention denies', dropped({ upstream_cx_destroy_local: 4 }), proxy('db', { rises: { 'connect_authz.rbac.denied': 4 } })],
  ["a protocol with no answers, beside another caller's denial", DB, 'untried', '', dropped({ upstream_cx_destroy_local: 4 }), proxy('db', { rises: { 'connect_authz.rbac.denied': 1 } })],
  ["a peer's service of the same name", DB, 'untried', 'no call was seen', bytes(clusterOf('db', 'eu.external'))],
  ["another datacenter's", DB, 'untried', 'no call was seen', counters(clusterOf('db', 'dc2.internal'), { upstream_cx_none_healthy: 4 })],
  ['one half of a split', API, 'untried', 'no call to v2 was seen', ...SPLIT, requests('api')],
  ['an intention that wants a token', API, 'untried', 'decides by more than the path', { intentions: [{ ...intention('web', 'api', 'allow').intentions[0], JWT: { Providers: [{ Name: 'okta' }] } }] }, requests('api')],
  ['both halves', API, 'works', '', ...SPLIT, requests('api'), requests('v2')],
  ["another caller's denial", DB, 'works', '', proxy('db', { rises: { 'connect_authz.rbac.denied': 4 } }), bytes('db')],
  ['connections with no answer', DB, 'untried', 'none was seen to succeed', dropped({ 'ssl.handshake': 4 })],
  ['only 404s', API, 'untried', 'none was seen to succeed', counters('api', { upstream_rq_4xx: 4 })],
  ['a stray failure', API, 'works', '1 failed', { ...counters('api', { upstream_rq_2xx: 99, upstream_rq_5xx: 1 }), proof: true }],
  ['a failure that a retry hides', API, 'works', '', { ...counters('api', { upstream_cx_connect_fail: 4, upstream_rq_2xx: 4 }), proof: true }],
  ['failures of long ago', API, 'works', '', counters('api', { upstream_rq_5xx: 0 }), requests('api')],
  ['failures of another upstream', DB, 'works', '', failing(), bytes('db')],
])('%s', expectRow));

// prettier-ignore
describe('a probe', () => test.for<CallRow>([
  ['a 200', API, 'works', 'got HTTP 200', probed()],
  ['a 200, by port-forward', 'http://localhost:1234/', 'works', 'got HTTP 200', DECLARED, probed()],
  ['the same, where the proxy cannot say that it holds the port', 'http://localhost:1234/', 'untried', 'holds port 1234', DECLARED, CLOSED, probed()],
  ['the same, for a connection', 'localhost:1235', 'untried', 'holds port 1235', DECLARED, CLOSED, probed('silent')],
  ['a lucky one, on a split', API, 'traffic', 'requests to v2 failed', ...SPLIT, probed(), counters('v2', { upstream_rq_5xx: 4 })],
  ['a 503', API, 'traffic', 'got HTTP 503', probed('HTTP/1.1 503')],
  ["the application's 404", API, 'untried', 'only the application can judge', probed('HTTP/1.1 404')],
  ["the proxy's 404", API, 'routed', 'no route', probed('HTTP/1.1 404'), proxy('web', { rises: { 'http.upstream.api.no_route': 1 } })],
  ['the same, where an earlier hop says why', 'http://nosuch.virtual.consul/', 'exists', '', probed('HTTP/1.1 404'), proxy('web', { rises: { 'http.upstream.api.no_route': 1 } })],
  ["the proxy's 503", API, 'traffic', 'a cluster that Consul has not given it', proxy('web', { rises: { 'http.upstream.api.no_cluster': 1 } })],
  ['a connection that stays open', DB, 'works', 'was not cut off', probed('silent')],
  ['one that is closed', 'localhost:1235', 'traffic', 'cut off', DECLARED, probed('closed')],
  ['a connection to an HTTP service', 'api:80', 'untried', 'give a URL', probed('silent')],
])('%s', expectRow));

const lacking = (...forbidden) => ({ forbidden });
const NO_CONSUL = { hasConsul: false };

// prettier-ignore
describe('what may not be read', () => test.for<CallRow>([
  ['the proxies', DB, 'untried', 'needs get and create on pods/portforward in shop', lacking('portforward'), bytes('db')],
  ["the callee's Services", DB, 'works', 'as Consul has it', lacking('services in data', 'pods in data'), bytes('db')],
  ['the same, with no Consul', DB, 'untried', 'needs get on services in data', lacking('services in data'), NO_CONSUL],
  ['its Endpoints', DB, 'untried', 'needs get on endpoints in data', lacking('endpoints in data')],
  ['its Pods', DB, 'untried', 'needs get on pods in data', lacking('pods in data')],
  ['its NetworkPolicies', DB, 'untried', 'needs list on networkpolicies in data', policy('data', { ingress: [] }), lacking('networkpolicies in data')],
  ["the namespaces' labels", DB, 'untried', '', policy('data', { ingress: [{ from: [{ namespaceSelector: { matchLabels: { team: 'shop' } } }] }] }), lacking('namespaces')],
  ['who has an address', `${podIp('db')}:5432`, 'untried', 'in all namespaces', lacking('services in all')],
  ['intentions', DB, 'untried', 'needs intentions:read in Consul', lacking('consul intentions')],
  ['the same, with a probe that only connects', DB, 'untried', 'proves nothing', lacking('consul intentions'), probed('silent')],
  ['the same, where one denies the call', DB, 'untried', 'as when no intention allows it', lacking('consul intentions'), { deniesByDefault: true }],
  ['peerings', 'db.svc.eu.peer', 'untried', 'needs peering:read in Consul', elsewhere('db', { Peer: 'eu' }), lacking('consul peering')],
  ['every service, which Consul would just leave out', 'nosuch', 'untried', 'needs service:read and node:read in Consul', lacking('consul services')],
  ['Consul', DB, 'untried', 'needs --consul-address', NO_CONSUL],
  ['the same, where a declared upstream has traffic', 'localhost:1235', 'works', '', DECLARED, NO_CONSUL, bytes('db')],
  ['the same, with a probe', API, 'works', '', NO_CONSUL, probed()],
  ['the same, and a name that does not resolve', 'db:5432', 'resolves', 'no Service db', NO_CONSUL],
  ['the same, and a plain Service', 'plain:80', 'untried', 'unless the Mesh forbids it', outsider('plain'), NO_CONSUL],
])('%s', expectRow));

test('a probe sends the query and never the password, and prints neither', async () => {
  const sent = [];
  const { text, json } = await explainCall(`http://me:${CANARY}@api/a?key=${CANARY}2`, [probed(), { sent }]);
  expect(sent).toEqual(['api:80', expect.stringContaining(`GET /a?key=${CANARY}2 HTTP/1.1\r\nHost: api\r\n`)]);
  expect(sent[1].split(CANARY)).toHaveLength(2);
  expect(text + json).not.toContain(CANARY);
});

test("an answer from whatever has taken an upstream's port does not make the call work", async () => {
  const { call } = await explainCall('http://localhost:1234/', [DECLARED, TAKEN, probed()]);
  expect(call).toMatchObject({ verdict: 'broken', hop: SYNC, probed: true });
});

test('a probe that proved nothing is not advised again', async () => {
  const { call, text } = await explainCall(API, [probed('HTTP/1.1 401 Unauthorized')]);
  expect(call).toMatchObject({ verdict: 'untried', probed: true });
  expect(text).toContain('untried; the probe proved nothing');
  expect(text).not.toContain('--probe');
});

test('without --probe nothing is sent', async () => {
  const sent = [];
  for (const to of [API, 'localhost:1235']) await explainCall(to, [DECLARED, { sent }]);
  expect(sent).toEqual([]);
});

test("Envoy's own words are never printed", async () => {
  const { call, text, json } = await explainCall('localhost:1234', [
    DECLARED,
    proxy('web', { refused: { 1234: CANARY } }),
  ]);
  expect(call.hop).toBe(SYNC);
  expect(text + json).not.toContain(CANARY);
});

test.for([
  ['a sound one', [], undefined, undefined],
  ['one that is cut off', [CUT_OFF], 'ProxyStale', SYNC],
  [
    'one that rejects an update',
    [proxy('web', { rises: { 'cluster_manager.cds.update_rejected': 1 } })],
    'ProxyStale',
    SYNC,
  ],
  ['one whose certificate was not renewed', [proxy('web', { hoursLeft: 7 })], 'ProxyStale', SYNC],
  ['one whose certificate has a tenth left', [proxy('web', { hoursLeft: 8 })], undefined, undefined],
  ['one whose calls fail', [failing()], 'CallsFailing', 'traffic'],
  ['one whose application does not listen', [DEAF('web')], 'CallsFailing', 'traffic'],
  ['one whose application answers 500', [counters('local_app', { upstream_rq_5xx: 4 })], undefined, undefined],
])('with no call in mind, %s', async ([, changes, reason, hop]) => {
  const parts = [app('web'), proxy('web', {}), changes].flat();
  expect((await checkMesh(parts)).findings.map((each) => each.reason)).toEqual(reason ? [reason] : []);
  const { broken, lead } = await explainMesh(parts, 'deploy', 'web');
  expect([broken?.name, lead?.reason]).toEqual([hop, reason]);
});

test('with no call in mind, a busy replica does not hide one whose calls fail', async () => {
  const { broken, lead } = await explainMesh([PAIR, proxy('web', {}), BUSY_REPLICA, failing()], 'deploy', 'web');
  expect([broken?.name, lead?.reason]).toEqual(['traffic', 'CallsFailing']);
});

test('a token with a dot, as the name of an upstream, is not printed in part', async () => {
  const name = clusterOf(`hvs.${CANARY}0123456789abcdefghij`);
  const { findings } = await checkMesh([app('web'), proxy('web', {}), counters(name, { upstream_rq_5xx: 4 })]);
  expect(findings).toMatchObject([{ reason: 'CallsFailing' }]);
  expect(JSON.stringify(findings)).not.toContain(CANARY);
});
