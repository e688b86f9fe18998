// The pure rules by which a call is followed.
import { describe, expect, test } from 'vitest';
import { parseDialled } from '../../src/model/calls/dialled.ts';
import { parseCluster } from '../../src/model/calls/envoy.ts';
import { routeFor } from '../../src/model/calls/ingress.ts';
import { blockageOf, blockageOfDns, blockageToOutside } from '../../src/model/calls/network-policy.ts';
import { rulesMet } from '../../src/model/calls/requests.ts';
import { isFailingTraffic, trafficOf } from '../../src/model/calls/traffic.ts';
import { allowsRequest } from '../../src/model/consul/intention.ts';
import { requestMatch } from '../../src/sources/consul/request-match.ts';
import { NETWORK_POLICIES } from '../../src/sources/kubernetes/network-policies.ts';
import { UserError } from '../../src/util/errors.ts';
import { policy } from '../support/calls.ts';
import { apiServer } from '../support/api-server.ts';

describe('what is dialled', () => {
  // prettier-ignore
  test.for([
    ['db', { shown: 'db', host: 'db', bare: true }],
    [' svc/db ', { shown: 'db', host: 'db', bare: true }],
    ['DB.Data.svc:5432', { shown: 'db.data.svc:5432', host: 'db.data.svc', port: 5432 }],
    ['db:80', { shown: 'db:80', host: 'db', port: 80 }],
    ['db.virtual.consul', { shown: 'db.virtual.consul', host: 'db.virtual.consul' }],
    ['postgres://me:secret@db:5432/shop?ssl=1', { shown: 'db:5432', host: 'db', port: 5432 }],
    ['grpc-web://db:1', { shown: 'db:1', host: 'db', port: 1 }],
    ['https://api.example.com/a?b', { shown: 'https://api.example.com', host: 'api.example.com', port: 443, tls: true }],
    ['http://front', { shown: 'http://front/', host: 'front', port: 80, http: { path: '/', query: '', authority: 'front' } }],
    ['front:81/a/b?c=d#e', { shown: 'http://front:81/a/b', host: 'front', port: 81, http: { path: '/a/b', query: '?c=d', authority: 'front:81' } }],
    ['localhost:1234', { shown: 'localhost:1234', host: 'localhost', port: 1234 }],
    ['192.0.2.7', { shown: '192.0.2.7', host: '192.0.2.7' }],
    ['2001:db8::7', { shown: '2001:db8::7', host: '2001:db8::7' }],
    ['[2001:db8::7]:80', { shown: '[2001:db8::7]:80', host: '2001:db8::7', port: 80 }],
  ])('%s', ([text, expected]) => expect(parseDialled(text)).toEqual(expected));

  test.for([
    '',
    '*',
    '../x',
    'a b',
    '-A',
    '1234',
    ':80',
    'localhost',
    'db:0',
    'db:65536',
    'db:http',
    'a..b',
    '1.2.3',
    'http://',
    'a\nb',
    'a'.repeat(3000),
  ])('%#: what cannot be read is answered with the forms that can', (text) => {
    expect(() => parseDialled(text)).toThrow(UserError);
    expect(() => parseDialled(text)).toThrow(/^--to cannot read .* db\.data\.svc:5432, http/);
  });

  test('a refusal shows no password or query', () =>
    expect(() => parseDialled('http://me:secret@db:0/?key=secret')).toThrow(/^(?!.*secret)/));
});

describe('NetworkPolicies', () => {
  const end = (namespace, app, address) => ({
    namespace,
    labels: { app },
    address,
    namespaceLabels: { team: namespace },
    ports: [{ name: 'sql', number: 5432 }],
  });
  const [web, db] = [end('shop', 'web', '192.0.2.1'), end('data', 'db', '192.0.2.2')];
  const read = async (namespace, ...specs) =>
    NETWORK_POLICIES.read(namespace, {
      kube: apiServer(
        specs.flatMap((spec) => policy(namespace, spec).objects),
        [],
      ),
    });
  const from = (...peers) => ({ ingress: [{ from: peers }] });
  const on = (...ports) => ({ ingress: [{ ports }] });
  const labelled = (labels) => ({ matchLabels: labels });
  const where = (key, operator, ...values) =>
    from({ namespaceSelector: {}, podSelector: { matchExpressions: [{ key, operator, values }] } });

  // prettier-ignore
  test.for([
    ['no rule', false, { ingress: [] }],
    ['an empty rule', true, { ingress: [{}] }],
    ['a second policy that allows', true, { ingress: [] }, on({ port: 5432 })],
    ['a policy for other Pods', true, { podSelector: labelled({ app: 'other' }), ingress: [] }],
    ['one for the other direction', true, { egress: [] }],
    ['rules for a direction that it does not name', true, { ingress: [], policyTypes: ['Egress'] }],
    ['another port', false, on({ port: 5433 })],
    ['a range', true, on({ port: 5000, endPort: 5432 })],
    ['all of TCP', true, on({ protocol: 'TCP' })],
    ['UDP', false, on({ protocol: 'UDP', port: 5432 })],
    ["the port's name", true, on({ port: 'sql' })],
    ['another name', false, on({ port: 'http' })],
    ['a Pod selector, which stays in its namespace', false, from({ podSelector: labelled({ app: 'web' }) })],
    ['the namespace', true, from({ namespaceSelector: labelled({ team: 'shop' }) })],
    ['the namespace and another Pod', false, from({ namespaceSelector: labelled({ team: 'shop' }), podSelector: labelled({ app: 'x' }) })],
    ['the namespace or another Pod', true, from({ namespaceSelector: labelled({ team: 'shop' }) }, { podSelector: labelled({ app: 'x' }) })],
    ['the peer in one rule and the port in another', false, { ingress: [{ from: [{ namespaceSelector: {} }], ports: [{ port: 1 }] }, { from: [{ podSelector: {} }] }] }],
    ['a block', true, from({ ipBlock: { cidr: '192.0.2.0/24' } })],
    ['its exception', false, from({ ipBlock: { cidr: '192.0.2.0/24', except: ['192.0.2.0/30'] } })],
    ['a block of the other family', false, from({ ipBlock: { cidr: '::/0' } })],
    ['In', true, where('app', 'In', 'web')],
    ['NotIn', false, where('app', 'NotIn', 'web')],
    ['NotIn, of a label that it lacks', true, where('tier', 'NotIn', 'web')],
    ['Exists, of a name that every object has', false, where('constructor', 'Exists')],
    ['DoesNotExist', false, where('app', 'DoesNotExist')],
  ])('%s', async ([, open, ...specs]) =>
    expect(blockageOf(await read('data', ...specs), web, db, 5432)?.direction).toBe(open ? undefined : 'ingress'));

  // prettier-ignore
  test.for([
    ['no rule', [], ''],
    ['an empty rule', [{}], 'db dns address name'],
    ['every Pod', [{ to: [{ namespaceSelector: {} }] }], 'db dns'],
    ['DNS alone', [{ ports: [{ protocol: 'UDP', port: 53 }] }], 'dns'],
    ["OpenShift's DNS", [{ ports: [{ protocol: 'UDP', port: 5353 }] }], 'dns'],
    ['TCP alone', [{ ports: [{ port: 53 }, { port: 5432 }] }], 'db address name'],
    ['another block', [{ to: [{ ipBlock: { cidr: '203.0.113.0/24' } }], ports: [{ port: 5432 }] }], 'name'],
  ])('egress by %s', async ([, egress, open]) => {
    const all = await read('shop', { egress });
    const blockages = {
      db: blockageOf(all, web, db, 5432),
      dns: blockageOfDns(all, web),
      address: blockageToOutside(all, web, '198.51.100.1', 5432),
      name: blockageToOutside(all, web, undefined, 5432),
    };
    expect(Object.keys(blockages).filter((each) => !blockages[each]).join(' ')).toBe(open);
  });
});

describe('a request', () => {
  // prettier-ignore
  test.for([
    [{}, '/a', 'yes'],
    [{ PathExact: '/a' }, '/a', 'yes'],
    [{ PathExact: '/a' }, '/a/', 'no'],
    [{ PathPrefix: '/a' }, '/ab', 'yes'],
    [{ PathPrefix: '/a' }, '/A', 'no'],
    [{ PathPrefix: '/a', CaseInsensitive: true }, '/A', 'yes'],
    [{ PathRegex: '/a|/b' }, '/b', 'yes'],
    [{ PathRegex: '/a|/b' }, '/ab', 'no'],
    [{ PathRegex: '(?i)/a' }, '/A', 'perhaps'],
    [{ PathRegex: '/[[:alpha:]]' }, '/a', 'perhaps'],
    [{ PathRegex: '/(a+)+b' }, `/${'a'.repeat(200)}`, 'perhaps'],
    [{ Methods: ['POST'] }, '/a', 'no'],
    [{ Methods: ['POST', 'GET'] }, '/a', 'yes'],
    [{ PathPrefix: '/a', Header: [{ Name: 'x' }] }, '/a', 'perhaps'],
    [{ PathPrefix: '/a', QueryParam: [{ Name: 'x' }] }, '/b', 'no'],
    [{ PathPrefix: '/' }, undefined, 'yes'],
    [{ PathRegex: '.*' }, undefined, 'yes'],
    [{ PathPrefix: '/a' }, undefined, 'perhaps'],
    [{ Methods: ['GET'] }, undefined, 'perhaps'],
  ])('%j and %s', ([http, path, expected]) => {
    const { rules, exhaustive } = rulesMet([{ match: requestMatch.parse(http) }], path);
    expect(exhaustive ? 'yes' : rules.length > 0 ? 'perhaps' : 'no').toBe(expected);
  });

  const [A, ALL, HEADER] = [{ PathPrefix: '/a' }, { PathPrefix: '/' }, { Header: [{ Name: 'x' }] }];

  // prettier-ignore
  test.for([
    ['the first that matches wins', [[false, A], [true, ALL]], '/a', true, false],
    ['and the next is tried', [[false, A], [true, ALL]], '/b', false, true],
    ['the default has the rest', [[true, A]], '/b', false, false],
    ['a header may decide', [[false, HEADER], [true, ALL]], '/a', false, undefined],
    ['unless both ways agree', [[true, HEADER]], '/a', true, true],
    ['with no path, some may be denied', [[false, A]], undefined, true, undefined],
    ['or all', [[false, A]], undefined, false, false],
  ])('of permissions, %s', ([, rules, path, byDefault, expected]) => {
    const permissions = rules.map(([allows, http]) => ({ allows, match: requestMatch.parse(http) }));
    expect(allowsRequest({ permissions }, path, byDefault)).toBe(expected);
  });

  const hosts = { any: ['*'], wide: ['*.example.com'], shop: ['Shop.example.com'], api: [] };
  const routes = Object.entries(hosts).map(([service, each]) => ({
    service,
    port: 8080,
    protocol: 'http',
    hosts: each,
  }));

  test.for([
    ['shop.example.com', 'shop'],
    ['SHOP.example.com:8080', 'shop'],
    ['shop.example.com:30080', 'any'],
    ['a.example.com', 'wide'],
    ['api.ingress.dc1.consul:1', 'api'],
    ['shop.ingress.consul', 'any'],
  ])('an ingress gateway gives the Host %s to %s', ([host, service]) =>
    expect(routeFor(routes, host).service).toBe(service),
  );
});

// prettier-ignore
test.for([
  ['db.default.dc1.internal.t.consul', 'db db dc1 false'],
  ['v2.db.default.dc2.internal.t.consul', 'v2.db db dc2 false'],
  ['failover-target~1~f8f8f8f8~db.default.dc1.internal.t.consul', 'db db dc1 false'],
  ['db.team.part.dc1.internal-v1.t.consul', 'db db dc1 false'],
  ['db.default.eu.external.t.consul', 'db db eu true'],
  ['destination.a-b.ext.default.dc1.internal.t.consul', 'destination.a-b.ext ext dc1 false'],
  ['original-destination', ''],
  ['local_app', ''],
])('the cluster %s', ([name, parts]) => expect(Object.values(parseCluster(name) ?? {}).join(' ')).toBe(parts));

// prettier-ignore
test.for([
  ['nothing', {}, '0 of 0 connection', false],
  ['redirects', { upstream_rq_3xx: 2 }, '0 of 2 request answered', false],
  ['under a tenth', { upstream_rq_2xx: 10, upstream_rq_5xx: 1 }, '1 of 11 request answered 5xx', false],
  ['a tenth', { upstream_rq_2xx: 9, upstream_rq_5xx: 1 }, '1 of 10 request answered 5xx', true],
  ['a timeout of one try', { upstream_rq_5xx: 1, upstream_rq_per_try_timeout: 3 }, '1 of 1 request timeout', true],
  ['connections that were never tried', { upstream_cx_total: 1, upstream_cx_overflow: 3 }, '3 of 4 connection overflow', true],
  ['TLS, which counts as a failure to connect too', { upstream_cx_total: 2, upstream_cx_connect_fail: 2, 'ssl.connection_error': 2 }, '2 of 2 connection TLS', true],
  ['data on a connection that was open before', { upstream_cx_rx_bytes_total: 9 }, '0 of 0 connection answered', false],
  ['connections that the callee closes', { upstream_cx_total: 2, upstream_cx_destroy_remote: 2 }, '0 of 2 connection', false],
])('the counters of %s', ([, rises, words, failing]) => {
  const traffic = trafficOf([rises]);
  const { failed, calls, unit, answered, cause } = traffic;
  expect([`${failed} of ${calls}`, unit, answered && 'answered', cause].filter(Boolean).join(' ')).toBe(words);
  expect(isFailingTraffic(traffic)).toBe(failing);
});
