// Replies that Consul 1.7.3, the version that the scenarios run, cannot give.
import { afterEach, expect, test, vi } from 'vitest';
import * as z from 'zod';
import { readNodes } from '../../src/sources/consul/catalog.ts';
import { ConsulClient } from '../../src/net/consul/client.ts';
import { consulSettings } from '../../src/net/consul/settings.ts';
import { fakeServer, scratchFile } from '../support/server.ts';

const NODE = { Node: 'a', ID: '', Address: '192.0.2.1', Datacenter: 'dc1', ModifyIndex: 1 };
const connect = (consulAddress, environment = {}, flags = {}, beforeWrite = () => {}) =>
  new ConsulClient(consulSettings({ consulAddress, ...flags }, environment), beforeWrite);
const answer = ({ url, json }) => json(url.pathname.endsWith('/authorize') ? [{ Allow: true }] : [NODE]);

afterEach(() => void vi.useRealTimers());

test('the Enterprise namespace and partition, a path prefix and basic auth go with each request', async () => {
  const seen = [];
  const server = await fakeServer((exchange) => {
    const { url, request } = exchange;
    seen.push([
      url.pathname.split('/')[1],
      url.searchParams.get('ns'),
      url.searchParams.get('partition'),
      request.headers.authorization,
    ]);
    answer(exchange);
  });
  await readNodes(
    connect(`${server}/prefix`, { CONSUL_NAMESPACE: 'a&b', CONSUL_PARTITION: 'p', CONSUL_HTTP_AUTH: 'u:p' }),
  );
  expect(seen).toEqual([1, 2].map(() => ['prefix', 'a&b', 'p', 'Basic dTpw']));
});

test('a list that Consul marks as filtered is refused', async () => {
  const server = await fakeServer(({ json }) => json([NODE], 200, { 'x-consul-results-filtered-by-acls': 'true' }));
  await expect(readNodes(connect(server))).rejects.toThrow('ACLs hid part');
});

test.for([
  ['ACL support disabled', 401, true],
  ['a proxy wants a password', 401, false],
  [{ AccessorID: 'x' }, 200, false],
])('without the authorize endpoint, a token look-up of %j decides', async ([body, status, trusted]) => {
  const server = await fakeServer(({ url, json }) => {
    if (url.pathname.endsWith('/self')) json(body, status);
    else json([NODE], url.pathname.endsWith('/authorize') ? 404 : 200);
  });
  expect(await readNodes(connect(server)).then(Boolean, () => false)).toBe(trusted);
});

test('a read moves on to the next server, and a transaction does not', async () => {
  const reached = [];
  const [failing, sound] = await Promise.all([
    fakeServer(({ json }) => json('No cluster leader', 500)),
    fakeServer((exchange) => answer(exchange, reached.push(exchange.url.pathname))),
  ]);
  await expect(connect(`${failing},${sound}`).write('/v1/txn', [])).rejects.toThrow('500');
  const deposed = () => expect.fail('not the leader');
  await expect(connect(sound, {}, {}, deposed).write('/v1/txn', [])).rejects.toThrow('not the leader');
  expect(reached).toEqual([]);
  expect((await readNodes(connect(`${failing},${sound}`))).value).toHaveLength(1);
});

test.for([
  [429, 'rate limit exceeded, try again later or against a different server', true],
  [503, 'no upstream', false],
  [503, 'rate limit exceeded for operation that can only be performed by the leader, try again later', false],
  [400, 'bad request', false],
])('after a %i %j, a login moves on: %s', async ([status, words, movesOn]) => {
  const grant = { SecretID: 'token', CreateTime: '2001-01-01T00:00:00Z' };
  const [busy, sound] = await Promise.all([
    fakeServer(({ response }) => response.writeHead(status).end(words)),
    fakeServer((exchange) => (exchange.url.pathname.endsWith('/login') ? exchange.json(grant) : answer(exchange))),
  ]);
  const flags = { consulAuthMethod: 'k8s', consulLoginTokenFile: scratchFile('jwt', 'jwt') };
  const outcome = await readNodes(connect(`${busy},${sound}`, {}, flags)).then(() => 'read', String);
  expect(outcome).toContain(movesOn ? 'read' : words);
});

test('a login whose reply is lost is not sent again, and the next one goes to the next server', async () => {
  let logins = 0;
  const [losing, sound] = await Promise.all([
    fakeServer(({ request }) => request.socket.destroy()),
    fakeServer((exchange) =>
      exchange.url.pathname.endsWith('/login')
        ? exchange.json({ SecretID: `token-${++logins}`, CreateTime: '2001-01-01T00:00:00Z' })
        : answer(exchange),
    ),
  ]);
  const flags = { consulAuthMethod: 'k8s', consulLoginTokenFile: scratchFile('jwt', 'jwt') };
  const client = connect(`${losing},${sound}`, {}, flags);
  await expect(readNodes(client)).rejects.toThrow('cannot log in');
  expect(logins).toBe(0);
  await readNodes(client);
  expect(logins).toBe(1);
});

test('a login moves on from a server that takes no connection, and needs no Lease', async () => {
  const sound = await fakeServer((exchange) =>
    exchange.url.pathname.endsWith('/login') ? exchange.json({ SecretID: 'token', CreateTime: '' }) : answer(exchange),
  );
  const closed = sound.replace('127.0.0.1', '127.0.0.2');
  const flags = { consulAuthMethod: 'k8s', consulLoginTokenFile: scratchFile('jwt', 'jwt') };
  const client = connect(`${closed},${sound}`, {}, flags, () => expect.fail('not the leader'));
  expect((await readNodes(client)).value).toHaveLength(1);
});

test('a write to any path is fenced, and sent once', async () => {
  let reached = 0;
  const [failing, sound] = await Promise.all([
    fakeServer(({ json }) => json('No cluster leader', 500)),
    fakeServer(({ json }) => json(++reached)),
  ]);
  const path = '/v1/catalog/register';
  await expect(connect(`${failing},${sound}`).write(path, {})).rejects.toThrow('500');
  await expect(connect(sound, {}, {}, () => expect.fail('deposed')).write(path, {})).rejects.toThrow('deposed');
  expect(reached).toBe(0);
});

test('a transaction that meets a 429 is not sent again, and the next one goes to the next server', async () => {
  let reached = 0;
  const [busy, sound] = await Promise.all([
    fakeServer(({ json }) => json('', 429)),
    fakeServer(({ json }) => json({ count: ++reached })),
  ]);
  const client = connect(`${busy},${sound}`);
  await expect(client.write('/v1/txn', [])).rejects.toThrow('429');
  expect(reached).toBe(0);
  await client.write('/v1/txn', []);
  expect(reached).toBe(1);
});

test.for([
  [['1.11.0:abc', '2.0.3+ent:abc'], 'own', true],
  [['1.16.4:abc', '1.10.12:abc'], 'own', false],
  [['1.9.0:abc'], 'own', false],
  [[undefined], 'own', false],
  [[], 'own', false],
  [['1.16.4:abc'], '00000000-0000-0000-0000-000000000002', false],
])(
  'servers %j that refuse every POST mark what they hide from the token %s: %s',
  async ([builds, AccessorID, trusted]) => {
    const server = await fakeServer(({ url, request, response, json }) => {
      if (request.method === 'POST') response.writeHead(403).end('Access is restricted');
      else if (url.pathname.endsWith('/self')) json({ AccessorID });
      else if (url.pathname.endsWith('/members')) json(builds.map((build) => ({ Tags: { role: 'consul', build } })));
      else json([NODE]);
    });
    const outcome = await readNodes(connect(server)).then(() => 'trusted', String);
    expect(outcome).toContain(trusted ? 'trusted' : 'http_config.allow_write_http_from');
  },
);

test('that ACLs are off is asked again after five minutes', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  let asked = 0;
  const server = await fakeServer(({ request, json }) =>
    request.method === 'POST' ? json(`ACL support disabled ${++asked}`, 401) : json([NODE]),
  );
  const client = connect(server);
  const counts = [];
  for (const seconds of [0, 299, 2]) {
    vi.advanceTimersByTime(seconds * 1000);
    await readNodes(client);
    counts.push(asked);
  }
  expect(counts).toEqual([1, 1, 2]);
});

test('a slow failure is reported before every server has been tried, and later reads go on from there', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const slow = ({ json }) => {
    vi.advanceTimersByTime(24_000);
    json('timed out', 500);
  };
  const client = connect((await Promise.all([slow, slow, answer].map((handler) => fakeServer(handler)))).join());
  await expect(readNodes(client)).rejects.toThrow('timed out');
  await expect(readNodes(client)).rejects.toThrow('timed out');
  expect((await readNodes(client)).value).toHaveLength(1);
});

test("a login is renewed half-way through its life, by the difference of the server's own times", async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const used = [];
  let logins = 0;
  const server = await fakeServer((exchange) => {
    const grant = { CreateTime: '2001-01-01T00:00:00Z', ExpirationTime: '2001-01-01T01:00:00Z' };
    if (exchange.url.pathname === '/v1/acl/login') return exchange.json({ SecretID: `token-${++logins}`, ...grant });
    if (exchange.request.method === 'GET') used.push(exchange.request.headers['x-consul-token']);
    return answer(exchange);
  });
  const client = connect(server, {}, { consulAuthMethod: 'k8s', consulLoginTokenFile: scratchFile('jwt', 'jwt') });
  for (const minutes of [0, 29, 2]) {
    vi.advanceTimersByTime(minutes * 60_000);
    await readNodes(client);
  }
  expect(used).toEqual(['token-1', 'token-1', 'token-2']);
});

test('reads go on, at their pace, after the wall clock has stepped back', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const client = connect(await fakeServer(answer), {}, { consulMaxRequests: 2 });
  const read = () => client.call('/v1/catalog/nodes', z.unknown());
  const started = performance.now();
  await Promise.all([read(), read()]);
  vi.setSystemTime(Date.now() - 3_600_000);
  await read();
  expect(performance.now() - started).toBeGreaterThan(1000);
});

test('the token file wins over the variable, and CONSUL_HTTP_SSL over http://', () => {
  const environment = {
    CONSUL_HTTP_TOKEN: 'a',
    CONSUL_HTTP_TOKEN_FILE: scratchFile('token', '\ufeffb\r\n'),
    CONSUL_HTTP_SSL: '1',
  };
  const { token, addresses } = consulSettings({}, { ...environment, CONSUL_HTTP_ADDR: 'http://consul:8501' });
  expect([token(), addresses[0].href]).toEqual(['b', 'https://consul:8501/']);
});

test.for([
  ['CONSUL_HTTP_TOKEN_FILE', () => scratchFile('token', '\n')],
  ['CONSUL_HTTP_TOKEN_FILE', () => '/no/such/file'],
  ['CONSUL_CACERT', () => scratchFile('ca', 'not a certificate')],
  ['CONSUL_CAPATH', () => '/no/such/folder'],
  ['CONSUL_CLIENT_CERT', () => scratchFile('cert', '-----BEGIN CERTIFICATE-----')],
  ['CONSUL_HTTP_SSL_VERIFY', () => 'no'],
] as const)('a bad %s is named at start', ([name, value]) => {
  expect(() => consulSettings({ consulAddress: 'consul:8500' }, { [name]: value() })).toThrow(name);
});
