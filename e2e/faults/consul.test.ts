import { randomUUID } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { nodeId } from '../lab/consul/catalog.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { eventually, type Lab, service, startLab } from '../lab/index.ts';
import type { Exchange, Reply } from '../lab/proxy.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { shippedPolicy, type Token } from '../lab/consul/secured.ts';
import { startSite } from '../lab/consul/site.ts';
import {
  healthHistory,
  isTransaction,
  PATIENT,
  PendingRepairs,
  type Setting,
  waitUntilBlind,
} from './pending-repairs.ts';

const EVERY_SOURCE = ['catalog', 'members', 'instances'];
const BOTH = ['StaleNode', 'GhostInstance'] as const;
const FAILURE: Reply = { status: 500, body: 'rpc error making call: EOF' };

let lab: Lab;

beforeAll(async () => {
  lab = await startLab();
});
afterAll(() => lab?.stop());

const readsMembers = ({ path }: Exchange) => path === '/v1/agent/members';
const readsInstances = ({ path }: Exchange) => path.startsWith('/v1/catalog/node-services/');

async function pending(name: string, setting?: Setting): Promise<PendingRepairs> {
  const repairs = new PendingRepairs(lab, name, setting ?? { server: await lab.consul.startServer() });
  return (await repairs.arrange()).startSuspended();
}

/** The leader comes first. */
async function startThreeServers(): Promise<ConsulAgent[]> {
  const all = [lab.addresses.next(), lab.addresses.next(), lab.addresses.next()];
  // Slower elections than a lone server's, or a busy machine would depose leaders.
  const config = { bootstrap_expect: 3, performance: { raft_multiplier: 3 } };
  const servers = await Promise.all(
    all.map((address, index) =>
      lab.consul.startAgent({ name: `server-${index}`, server: true, address, join: all, config }),
    ),
  );
  for (const server of servers) await server.registered();
  const leader = await servers[0].get<string>('/v1/status/leader');
  const leads = ({ address }: ConsulAgent) => Number(leader === `${address}:8300`);
  return servers.toSorted((a, b) => leads(b) - leads(a));
}

async function catalogIndex(server: ConsulAgent): Promise<number> {
  const response = await fetch(`${server.url}/v1/catalog/nodes`);
  await response.body?.cancel();
  return Number(response.headers.get('x-consul-index'));
}

describe.concurrent('with a stale node and a ghost to repair', () => {
  test('a loss of quorum stops both repairs', async () => {
    const servers = await startThreeServers();
    const [leader, follower, survivor] = servers;
    const repairs = await pending('no-leader', { server: survivor, addresses: servers });

    await Promise.all([leader.kill(), follower.kill()]);
    await repairs.resumeUntilBlind(EVERY_SOURCE, BOTH);
    expect(await survivor.get('/v1/status/leader')).toBe('');
    expect(repairs.writes).toEqual([]);

    await Promise.all([leader.restart(), follower.restart()]);
    await repairs.expectConvergence();
  });

  test('a frozen leader among three servers only delays them', async () => {
    const servers = await startThreeServers();
    const repairs = await pending('frozen-server', { server: servers[2], addresses: servers });

    servers[0].process.signal('SIGSTOP');
    await repairs.resume();
    await repairs.expectConvergence();
  });

  test('five addresses that all freeze stop both repairs', async () => {
    const server = await lab.consul.startServer();
    const repairs = await pending('frozen', { server, addresses: Array.from({ length: 5 }, () => server) });

    const thaws = repairs.proxies.map((proxy) => proxy.add({ match: () => true, freeze: true }));
    await repairs.resumeUntilBlind(EVERY_SOURCE, BOTH);
    expect(repairs.writes).toEqual([]);

    for (const thaw of thaws) thaw();
    await repairs.expectConvergence();
  });

  test.for([
    { name: 'status-429', fault: { answer: { status: 429, body: '' } } },
    { name: 'status-500', fault: { answer: FAILURE } },
    { name: 'status-503', fault: { answer: { status: 503, headers: { 'retry-after': '2' }, body: 'no upstream' } } },
    { name: 'not-json', fault: { answer: { status: 200, body: '<html>Please sign in</html>' } } },
  ])('every reply being $name stops both repairs', async ({ name, fault }) => {
    const repairs = await pending(name);

    const endFault = repairs.proxies[0].add({ match: () => true, ...fault });
    await repairs.resumeUntilBlind(EVERY_SOURCE, BOTH);
    expect(repairs.writes).toEqual([]);

    endFault();
    await repairs.expectConvergence();
  });

  test('a revoked token stops both repairs', async () => {
    const master = randomUUID();
    // The agents lend the management token to the test's requests. The operator's carry its own.
    const config = { acl: { enabled: true, default_policy: 'deny', tokens: { master, default: master } } };
    const server = await lab.consul.startServer({ config });
    const policy = { Name: 'operator', Rules: shippedPolicy('operator', 'instances') };
    await eventually('the ACL system', () => server.put('/v1/acl/policy', policy));
    const file = join(lab.processes.folder, 'consul-token');
    const issueToken = async () => {
      const token = await server.put<Token>('/v1/acl/token', { Policies: [{ Name: policy.Name }] });
      writeFileSync(`${file}.new`, token.SecretID);
      renameSync(`${file}.new`, file);
      return token;
    };
    const { AccessorID } = await issueToken();
    const repairs = await pending('revoked', { server, clientConfig: config, env: { CONSUL_HTTP_TOKEN_FILE: file } });

    await server.http('DELETE', `/v1/acl/token/${AccessorID}`);
    await repairs.resumeUntilBlind(EVERY_SOURCE, BOTH);
    expect(repairs.writes).toEqual([]);

    await issueToken();
    await repairs.expectConvergence();
  });

  test('a snapshot restore between the read and the write voids what was decided before it', async () => {
    const server = await lab.consul.startServer();
    const repairs = await new PendingRepairs(lab, 'restore', { server }).arrange();
    const snapshot = await (await fetch(`${server.url}/v1/snapshot`)).arrayBuffer();
    const laterId = await freezeNode(repairs.client);
    await repairs.site.register(repairs.site.ghost('ghost'));
    await repairs.startSuspended();
    const indexBefore = await catalogIndex(server);

    const restore = async () => {
      await fetch(`${server.url}/v1/snapshot`, { method: 'PUT', body: snapshot });
      return catalogIndex(server);
    };
    let indexAfter: Promise<number> | undefined;
    repairs.proxies[0].add({ match: isTransaction, before: () => (indexAfter ??= restore()) });
    await repairs.resume();
    await repairs.expectConvergence();

    expect(await indexAfter).toBeLessThan(indexBefore);
    expect(repairs.writes[0].status).toBe(409);
    const accepted = repairs.writes.filter(({ status }) => status === 200).map(({ body }) => body);
    expect(accepted).toHaveLength(2);
    expect(accepted.join()).toContain(repairs.staleId);
    expect(accepted.join()).not.toContain(laterId);
  });

  test('servers that disagree on a member hold that node alone', async () => {
    const server = await lab.consul.startServer();
    const repairs = await pending('disagree', { server, addresses: [server, server] });
    const liveId = await nodeId(repairs.client);

    // The second address plays a server that has not heard of the new agent.
    const endFault = repairs.proxies[1].add({
      match: readsMembers,
      rewrite: (reply) => ({ ...reply, body: reply.body.replaceAll(liveId, repairs.staleId) }),
    });
    await repairs.resume();
    const { message } = await repairs.operator.waitForFinding({ reason: 'StaleNode', held: 'Contested' }, PATIENT);
    expect(message).toContain('servers disagree');
    expect(await repairs.operator.condition('Ready')).toBe('True');
    await repairs.site.waitForRemoval('ghost');
    expect(repairs.targets).not.toContain('stale');

    endFault();
    await repairs.expectConvergence();
  });

  test('failing reads of the members stop only the node repair', async () => {
    const repairs = await pending('members-only');

    const endFault = repairs.proxies[0].add({ match: readsMembers, answer: FAILURE });
    await repairs.resumeUntilBlind(['members'], ['StaleNode']);
    await repairs.site.waitForRemoval('ghost');
    expect(repairs.targets).not.toContain('stale');
    for (const source of ['catalog', 'instances']) {
      expect(await repairs.operator.metric('meshhealth_source_up', { source })).toBe(1);
    }

    endFault();
    await repairs.expectConvergence();
  });

  test("failing reads of nodes' services blind only the instances, and stop both repairs", async () => {
    const repairs = await pending('instances-only');

    const endFault = repairs.proxies[0].add({ match: readsInstances, answer: FAILURE });
    await repairs.resumeUntilBlind(['instances'], ['GhostInstance']);
    // A node is not replaced without a record of the services that go with it.
    const failed = { repair: 'nodes', outcome: 'failed' };
    await eventually(
      'a try at the node',
      async () => (await repairs.operator.metric('meshhealth_repairs_total', failed)) > 0,
    );
    expect(repairs.writes).toEqual([]);
    for (const source of ['catalog', 'members']) {
      expect(await repairs.operator.metric('meshhealth_source_up', { source })).toBe(1);
    }

    endFault();
    await repairs.expectConvergence();
  });
});

test.concurrent('with no finding, a node that cannot be read keeps health unknown until it has been', async () => {
  const server = await lab.consul.startServer();
  const site = await startSite(lab, 'one-node', server);
  await lab.api.create(service(site.name, 'web', { selector: { app: 'web' } }));
  const web = await site.run('web');
  // These come first in the poll, and can be read throughout.
  await site.register([1, 2, 3, 4].map((index) => ({ Node: `idle-${index}`, Address: site.host.address })));
  const consul = await lab.consulProxy(server);
  const operator = await site.startOperator(['--sweep-interval', '1h'], { through: { consul } });
  await eventually('health', async () => (await operator.condition('Healthy')) === 'True');

  const readsNode = ({ path }: Exchange) => path === `/v1/catalog/node-services/${site.host.name}-virtual`;
  const endFault = consul.add({ match: readsNode, answer: FAILURE });
  await site.lose(web);
  await waitUntilBlind(operator, 'instances');
  const blindFrom = healthHistory(operator).lastIndexOf('True') + 1;
  const failures = () => consul.exchanges.filter((read) => readsNode(read) && read.status === 500).length;
  await eventually('the read to be tried again and again', () => failures() >= 4, PATIENT);
  expect(healthHistory(operator).slice(blindFrom)).not.toContain('True');
  // The log also shows a recovery that was too brief to reach the status.
  expect(operator.logs().filter(({ msg }) => msg === 'watching instances')).toHaveLength(1);

  endFault();
  await site.waitForRemoval('web');
});
