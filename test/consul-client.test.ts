// Replies that Consul 1.7.3, the version that the scenarios run, cannot give.
import { afterEach, expect, test, vi } from 'vitest';
import { readNodes, transact } from '../src/consul/catalog.ts';
import { ConsulClient } from '../src/consul/client.ts';
import { consulSettings } from '../src/consul/settings.ts';
import { fakeServer, scratchFile } from './support/server.ts';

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
  await expect(transact(connect(`${failing},${sound}`), [])).rejects.toThrow('500');
  const deposed = () => expect.fail('not the leader');
  await expect(transact(connect(sound, {}, {}, deposed), [])).rejects.toThrow('not the leader');
  expect(reached).toEqual([]);
  expect((await readNodes(connect(`${failing},${sound}`))).value).toHaveLength(1);
});

test('a slow failure is reported before every server has been tried, and later reads go on from there', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const slow = ({ json }) => {
    vi.setSystemTime(Date.now() + 24_000);
    json('timed out', 500);
  };
  const client = connect((await Promise.all([slow, slow, answer].map((handler) => fakeServer(handler)))).join());
  await expect(readNodes(client)).rejects.toThrow('timed out');
  await expect(readNodes(client)).rejects.toThrow('timed out');
  expect((await readNodes(client)).value).toHaveLength(1);
});

test("a login is renewed half-way through its life, by the difference of the server's own times", async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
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
    vi.setSystemTime(Date.now() + minutes * 60_000);
    await readNodes(client);
  }
  expect(used).toEqual(['token-1', 'token-1', 'token-2']);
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
