// config/consul/operator.hcl from both sides, on a real Consul that denies by default.
import { describe, expect, test } from 'vitest';
import { catalogMatches } from '../lab/consul/catalog.ts';
import { eventually, pod } from '../lab/index.ts';
import { startAclServer } from '../lab/consul/logins.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { shippedPolicy, type Token } from '../lab/consul/secured.ts';
import { useLab } from '../lab/shared.ts';

const POLICY = shippedPolicy('operator');
const VM = { Node: 'vm', Address: '192.0.2.7' };

async function tokenWith(Name: string, Rules: string): Promise<string> {
  await server.put('/v1/acl/policy', { Name, Rules });
  return (await server.put<Token>('/v1/acl/token', { Policies: [{ Name }] })).SecretID;
}

async function send(token: string, request: string, body?: unknown) {
  const [method, path] = request.replace('SESSION', session).split(' ');
  const json = body ? JSON.stringify(body).replace('SESSION', session) : undefined;
  const headers = { 'x-consul-token': token };
  const reply = await fetch(server.url + path, { method, headers, body: json });
  return { ok: reply.ok, text: await reply.text() };
}

const lab = await useLab();
const server = await startAclServer(lab.consul);
const shipped = await tokenWith('shipped', POLICY);
for (const Service of ['db', 'cache']) await server.put('/v1/catalog/register', { ...VM, Service: { Service } });
await server.put('/v1/kv/secret', 'hidden');
await server.http('POST', '/v1/connect/intentions', { SourceName: 'hidden', DestinationName: 'db', Action: 'deny' });
const session = (await server.put<{ ID: string }>('/v1/session/create', { Checks: [], NodeChecks: [] })).ID;

test('the default repairs work with it, and not with less', async () => {
  const acl = { enabled: true, default_policy: 'deny', tokens: { default: server.token } };
  const client = await lab.consul.startAgent({ name: 'app', join: [server.address], config: { acl } });
  await eventually('the client', async () => (await server.get<unknown[]>('/v1/health/node/app')).length > 0);
  await freezeNode(client);
  const start = (name: string, CONSUL_HTTP_TOKEN: string, ...args: string[]) =>
    lab.startOperator({
      name,
      consulAddress: server.url,
      env: { CONSUL_HTTP_TOKEN },
      args: ['--node-settle', '1s', ...args],
    });

  const less = [
    { name: 'node', rules: POLICY.replace('"write"', '"read"'), says: /PermissionDenied/ },
    { name: 'service', rules: POLICY.replace(/service_prefix[^}]*\}/, ''), says: /repair was refused.*service_prefix/ },
    { name: 'session', rules: POLICY.replace(/session_prefix[^}]*\}/, ''), says: /HasSessions.*session_prefix/ },
  ];
  // No repair needs the last, which the pinned Consul does not know. gateways.test.ts shows its lack.
  expect(POLICY.match(/^\w+/gm)).toEqual([...less.map(({ name }) => `${name}_prefix`), 'peering']);
  for (const { name, rules, says } of less) {
    const operator = await start(name, await tokenWith(name, rules), '--repair', 'nodes');
    await eventually(`the lack of ${name}`, async () => says.test(JSON.stringify(await operator.findings())));
    await operator.stop();
  }
  expect(await catalogMatches(server, client)).toBe(false);

  const ns = await lab.namespace('shop');
  for (const name of ['web', 'db']) await lab.api.create(pod(ns.name, name));
  const operator = await start('shipped', shipped, '--service-settle', '0');
  await ns.waitForService('web');
  await operator.waitForFinding({ name: 'db', held: 'NameInUse' });
  await eventually('the node to be replaced', () => catalogMatches(server, client));
  await eventually('Ready', async () => (await operator.condition('Ready')) === 'True');
  await operator.stop();
});

describe('its token', () => {
  test.for<[string, string, unknown?]>([
    ['read a key', 'GET /v1/kv/secret'],
    ['write a key', 'PUT /v1/kv/secret', 'changed'],
    ['write an intention', 'POST /v1/connect/intentions', { SourceName: 'a', DestinationName: 'db', Action: 'allow' }],
    ['register a service', 'PUT /v1/catalog/register', { ...VM, Service: { Service: 'db', Port: 1 } }],
    ['register one with an agent', 'PUT /v1/agent/service/register', { Name: 'db' }],
    [
      'remove one in a transaction',
      'PUT /v1/txn',
      [{ Service: { Verb: 'delete', Node: 'vm', Service: { ID: 'db', Service: 'db' } } }],
    ],
    ["get a service's certificate", 'GET /v1/agent/connect/ca/leaf/db'],
    ["change a service's routing", 'PUT /v1/config', { Kind: 'service-resolver', Name: 'db' }],
    ["change every proxy's settings", 'PUT /v1/config', { Kind: 'proxy-defaults', Name: 'global' }],
    ["read the CA's settings", 'GET /v1/connect/ca/configuration'],
    ['list tokens', 'GET /v1/acl/tokens'],
    ['make a token', 'PUT /v1/acl/token', {}],
    ['make a policy', 'PUT /v1/acl/policy', { Name: 'more' }],
    ['read Raft', 'GET /v1/operator/raft/configuration'],
    ['change Autopilot', 'PUT /v1/operator/autopilot/configuration', {}],
    ['read the gossip keys', 'GET /v1/operator/keyring'],
    ['take a snapshot', 'GET /v1/snapshot'],
    ["read an agent's settings", 'GET /v1/agent/self'],
    ['reload an agent', 'PUT /v1/agent/reload'],
    ['force a member out', 'PUT /v1/agent/force-leave/absent'],
    ['fire an event', 'PUT /v1/event/fire/deploy'],
    ['name a prepared query', 'POST /v1/query', { Name: 'db', Service: { Service: 'db' } }],
    ['make a session', 'PUT /v1/session/create', {}],
    ['end a session', 'PUT /v1/session/destroy/SESSION'],
  ])('cannot %s', async ([, request, body]) => {
    const reply = await send(shipped, request, body);
    expect(reply).toEqual({ ok: false, text: expect.stringMatching(/denied/i) });
  });

  test('can read intentions, unless that one word is changed', async () => {
    const request = 'GET /v1/connect/intentions/match?by=destination&name=db';
    expect(await send(shipped, request)).toEqual({ ok: true, text: expect.stringContaining('hidden') });
    const narrower = await tokenWith('no-intentions', POLICY.replace('intentions = "read"', 'intentions = "deny"'));
    expect(await send(narrower, request)).toEqual({ ok: false, text: expect.stringMatching(/denied/i) });
  });

  // docs/consul.md lists these, as what Consul's ACLs cannot narrow.
  test.for<[string, string, unknown, string, RegExp]>([
    [
      'remove an instance',
      'PUT /v1/catalog/deregister',
      { Node: 'vm', ServiceID: 'cache' },
      'catalog/service/cache',
      /^\[\]$/,
    ],
    [
      "change a node's address",
      'PUT /v1/catalog/register',
      { ...VM, Address: '192.0.2.8' },
      'catalog/service/db',
      /192\.0\.2\.8/,
    ],
    [
      'fail a node',
      'PUT /v1/catalog/register',
      { ...VM, Check: { Name: 'x', Status: 'critical' } },
      'health/service/db?passing',
      /^\[\]$/,
    ],
    ['add a check to an agent', 'PUT /v1/agent/check/register', { Name: 'added', TTL: '1h' }, 'agent/checks', /added/],
    [
      'tie an unnamed prepared query to a session',
      'POST /v1/query',
      { Session: 'SESSION', Service: { Service: 'db' } },
      'query',
      /"db"/,
    ],
    ['remove a node', 'PUT /v1/catalog/deregister', { Node: 'vm' }, 'catalog/node/vm', /^null$/],
  ])('can still %s', async ([, request, body, read, effect]) => {
    const state = async () => JSON.stringify(await server.get(`/v1/${read}`));
    expect(await state()).not.toMatch(effect);
    expect(await send(shipped, request, body)).toMatchObject({ ok: true });
    expect(await state()).toMatch(effect);
  });
});
