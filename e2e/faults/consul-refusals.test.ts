// Real servers that are locked down or busy.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { catalogMatches, nodeId } from '../lab/consul/catalog.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { Datacenter, recentRepairs, startDatacenter } from '../lab/consul/datacenter.ts';
import { eventually, type Lab, type Operator, startLab } from '../lab/index.ts';
import { startAclServer } from '../lab/consul/logins.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { shippedPolicy, type Token } from '../lab/consul/secured.ts';
import { startSite } from '../lab/consul/site.ts';
import { isTransaction, PATIENT } from './pending-repairs.ts';

let lab: Lab;

beforeAll(async () => {
  lab = await startLab();
});
afterAll(() => lab?.stop());

/** Waits for the Healthy condition to have this status, and these words in its message. */
async function expectHealth(operator: Operator, status: string, words = '') {
  const check = async () => {
    const healthy = (await operator.status()).conditions?.find(({ type }) => type === 'Healthy');
    expect(healthy).toMatchObject({ status, message: expect.stringContaining(words) });
    return true;
  };
  await eventually(`${operator.name}'s health`, check, PATIENT);
}

async function startWithRules(server: ConsulAgent, name: string, Rules: string) {
  await server.put('/v1/acl/policy', { Name: name, Rules });
  const { SecretID } = await server.put<Token>('/v1/acl/token', { Policies: [{ Name: name }] });
  return lab.startOperator({ name, consulAddress: server.url, env: { CONSUL_HTTP_TOKEN: SecretID } });
}

async function lockedDown(name: string, http_config: object) {
  return new Datacenter(lab, name, await lab.consul.startServer({ config: { http_config } }));
}

const logged = (server: ConsulAgent, pattern: RegExp) => server.process.stdout().match(pattern)?.length ?? 0;

describe.concurrent('with ACLs off, a server', () => {
  test('that takes no write from the operator is read, and a refused repair names the setting', async () => {
    const dc = await lockedDown('read-only', { allow_write_http_from: ['192.0.2.0/24'] });
    const operator = await dc.startOperator();
    await expectHealth(operator, 'True');

    await dc.startFrozenClient('web-0');
    const { message } = await operator.waitForFinding({ reason: 'StaleNode', held: 'PermissionDenied' });
    expect(message).toContain('http_config.allow_write_http_from');
  });

  test.for([
    { name: 'no-internal', paths: ['/v1/internal'] },
    { name: 'no-acl', paths: ['/v1/internal', '/v1/acl'] },
  ])('that blocks $paths is read and repaired', async ({ name, paths }) => {
    const dc = await lockedDown(name, { block_endpoints: paths });
    await expectHealth(await dc.startOperator(), 'True');
    await dc.waitForRepair(await dc.startFrozenClient('web-0'));
  });

  test('that blocks a list leaves health unknown, with the setting named', async () => {
    const dc = await lockedDown('no-list', { block_endpoints: ['/v1/catalog/nodes'] });
    await expectHealth(await dc.startOperator(), 'Unknown', 'http_config.block_endpoints');
  });

  test('is not asked about them with each list, and is again once it has restarted with them on', async () => {
    const dc = await startDatacenter(lab, 'quiet');
    const operator = await dc.startOperator();
    await expectHealth(operator, 'True');
    const polls = () => logged(dc.server, /Request finished: .*members\?wan/g);
    const errors = () => logged(dc.server, /Request (error|finished): .*acl\/authorize/g);
    const [pollsBefore, errorsBefore] = [polls(), errors()];
    await eventually('two more polls', () => polls() >= pollsBefore + 2);
    expect(errorsBefore).toBeGreaterThan(0);
    expect(errors()).toBe(errorsBefore);

    await dc.server.restart({ config: { acl: { enabled: true, default_policy: 'deny' } } });
    await expectHealth(operator, 'Unknown', 'lacks node_prefix');
  });
});

describe.concurrent('with ACLs on', () => {
  const blocksInternal = { config: { http_config: { block_endpoints: ['/v1/internal'] } } };

  test('a server that blocks /v1/internal is believed only with a token, and if it marks filtered lists', async () => {
    const server = await startAclServer(lab.consul, blocksInternal);
    const [whole, anonymous] = await Promise.all([
      startWithRules(server, 'whole', shippedPolicy('observer')),
      lab.startOperator({ name: 'anonymous', consulAddress: server.url }),
    ]);
    const setting = 'http_config.block_endpoints';
    const marks = await server.isAtLeast('1.11');
    await expectHealth(whole, marks ? 'True' : 'Unknown', marks ? '' : setting);
    await expectHealth(anonymous, 'Unknown', setting);
  });

  test('there, a hidden instance leaves health unknown, and a hidden session holds the repair', async ({ skip }) => {
    const server = await startAclServer(lab.consul, blocksInternal);
    skip(!(await server.isAtLeast('1.11')), 'Consul marks filtered lists from 1.11');
    const site = await startSite(lab, 'hidden', server);
    await site.register(site.ghost('web-1'));
    const operator = await startWithRules(server, 'hidden', 'node_prefix "" { policy = "write" }');
    await expectHealth(operator, 'Unknown', 'ACLs hid part');

    const config = { acl: { enabled: true, default_policy: 'deny', tokens: { default: server.token } } };
    const client = await lab.consul.startAgent({ name: 'db-0', join: [server.address], config });
    await client.registered();
    await freezeNode(client);
    await client.put('/v1/session/create', { Name: 'leader-election' });
    expect((await operator.waitForFinding({ name: 'db-0', held: 'HasSessions' })).message).toContain('ACLs hid part');
  });

  test('a rule that hides one node is noticed', async ({ skip }) => {
    const server = await startAclServer(lab.consul);
    skip(!(await server.isAtLeast('1.11')), 'Consul marks filtered lists from 1.11');
    await server.put('/v1/catalog/register', { Node: 'secret', Address: server.address });
    const rules = `${shippedPolicy('observer')}\nnode "secret" { policy = "deny" }`;
    const operator = await startWithRules(server, 'one-hidden', rules);
    await expectHealth(operator, 'Unknown', 'ACLs hid part');
  });
});

test.concurrent('a first server that is over its rate limit is passed over', async () => {
  const dc = await startDatacenter(lab, 'busy');
  const config = { bootstrap_expect: 0, limits: { rpc_rate: 0.0001, rpc_max_burst: 1 } };
  const busy = await lab.consul.startAgent({ name: 'busy', server: true, join: [dc.server.address], config });
  const refuses = () => busy.get('/v1/catalog/nodes').then(Boolean, String);
  await eventually('the limit to be reached', async () => String(await refuses()).includes(' 429 '));
  const client = await dc.startFrozenClient('web-0');

  const consulAddress = `${busy.url},${dc.server.url}`;
  const operator = await lab.startOperator({ name: 'busy', consulAddress, args: ['--node-settle', '1s'] });
  await dc.waitForRepair(client);
  await expectHealth(operator, 'True');
});

test.concurrent(
  'a lone server that is over its limit on reads leaves health unknown until it is not',
  async ({ skip }) => {
    const dc = await startDatacenter(lab, 'limited');
    skip(!(await dc.server.isAtLeast('1.15')), 'Consul has request_limits from 1.15');
    const operator = await dc.startOperator();
    await expectHealth(operator, 'True');

    await dc.server.reload({ limits: { request_limits: { mode: 'enforcing', read_rate: 0.001 } } });
    await expectHealth(operator, 'Unknown', '429');
    await dc.server.reload({ limits: { request_limits: { mode: 'disabled' } } });
    await expectHealth(operator, 'True');
  },
);

test.concurrent('a leader that is over its limit on writes fails the repair, which is made later', async ({ skip }) => {
  const dc = await startDatacenter(lab, 'busy-leader');
  skip(!(await dc.server.isAtLeast('1.15')), 'Consul has request_limits from 1.15');
  const client = await dc.startFrozenClient('web-0');
  await dc.server.reload({ limits: { request_limits: { mode: 'enforcing', write_rate: 0.001 } } });
  // With one removal in the budget, the second try needs the first to be refunded.
  const operator = await dc.startOperator(['--node-budget', '1']);
  const repair = await eventually('a try at the repair', async () => (await recentRepairs(operator))[0]);
  expect(repair).toMatchObject({ outcome: 'failed', message: expect.stringContaining('rate limit exceeded') });

  await dc.server.reload({ limits: { request_limits: { mode: 'disabled' } } });
  await dc.waitForRepair(client);
});

describe.concurrent('a transaction that Consul rolls back', () => {
  async function arrange(name: string) {
    const dc = await startDatacenter(lab, name);
    const client = await dc.startFrozenClient('web-0');
    const consul = await lab.consulProxy(dc.server);
    const start = () => lab.startOperator({ name, through: { consul }, args: ['--node-settle', '1s'] });
    return { dc, client, consul, start };
  }

  test("for a lasting reason is a failed repair, in Consul's words", async () => {
    const { dc, client, consul, start } = await arrange('lasting');
    // No agent starts with such an ID, so the proxy puts it in the member list. The refusal is Consul's own.
    const liveId = await nodeId(client);
    consul.add({
      match: ({ path }) => path === '/v1/agent/members',
      rewrite: (reply) => ({ ...reply, body: reply.body.replaceAll(liveId, 'no-uuid') }),
    });
    const operator = await start();
    const repair = await eventually('a try at the repair', async () => (await recentRepairs(operator))[0]);
    expect(repair).toMatchObject({ outcome: 'failed', message: expect.stringContaining('Bad node ID') });
    expect(await catalogMatches(dc.server, client)).toBe(false);
  });

  test('because the node changed is abandoned', async () => {
    const { dc, client, consul, start } = await arrange('raced');
    consul.add({ match: isTransaction, times: 1, before: () => freezeNode(client) });
    const operator = await start();
    await dc.waitForRepair(client);
    const count = (outcome: string) => operator.metric('meshhealth_repairs_total', { repair: 'nodes', outcome });
    expect([await count('abandoned'), await count('failed')]).toEqual([1, 0]);
  });
});
