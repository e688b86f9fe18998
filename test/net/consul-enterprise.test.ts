// Consul Enterprise needs a licence, so this is a fake, written from its API reference and the open half of its source.
import { json as readJson } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { renderFinding } from '../../src/api/finding.ts';
import { reread } from '../../src/engine/view.ts';
import { writerOf } from '../../src/engine/writer.ts';
import { removalOperations } from '../../src/model/consul/instance.ts';
import { ConsulClient } from '../../src/net/consul/client.ts';
import { consulSettings } from '../../src/net/consul/settings.ts';
import { readNodes } from '../../src/sources/consul/catalog.ts';
import { readInstances } from '../../src/sources/consul/instances/reads.ts';
import { readGossip } from '../../src/sources/consul/members.ts';
import { moduleFor } from '../support/modules.ts';
import { fakeServer } from '../support/server.ts';

const nodes = moduleFor('StaleNode');

const NODE = { Node: 'a', ID: 'old', Address: '192.0.2.1', Datacenter: 'dc1', ModifyIndex: 7, Partition: 'east' };
const MEMBER = { Name: 'a', Addr: '192.0.2.2', Status: 1, Tags: { id: 'new', dc: 'dc1', role: 'node', ap: 'east' } };
const Meta = { 'managed-by': 'consul-k8s-endpoints-controller', 'k8s-namespace': 'shop', 'pod-name': 'web' };
const SERVICES = ['team', 'other'].map((Namespace) => ({
  ID: 'web-0',
  Service: 'web',
  ModifyIndex: 9,
  Meta,
  Namespace,
}));
const CHECKS = ['team', 'other'].map((Namespace) => ({
  CheckID: Namespace,
  ServiceID: 'web-0',
  Status: 'passing',
  Namespace,
}));

/** Two stale nodes in the partition `east`. The operator reads the namespace `team`; `onlyTeam` is what it may not see elsewhere. */
async function enterprise({ sessions = [], onlyTeam = [], empty = false, partition = 'east', acls = () => true } = {}) {
  const transactions = [];
  const logged = [];
  const paths = [];
  const consulAddress = await fakeServer(async ({ url: { pathname, searchParams }, request, json }) => {
    paths.push(pathname);
    const mayRead = (resource, namespace) => !acls() || namespace === 'team' || !onlyTeam.includes(resource);
    const visible = (resource, rows) =>
      rows.filter(({ Namespace }) => ['*', Namespace].includes(searchParams.get('ns')) && mayRead(resource, Namespace));
    if (pathname.endsWith('/authorize')) {
      if (!acls()) return json('ACL support disabled', 401);
      const [{ Resource, Namespace, Partition }] = await readJson(request);
      return json([{ Allow: Partition === partition && mayRead(Resource, Namespace) }]);
    }
    if (pathname === '/v1/txn') return json(transactions.push(await readJson(request)));
    const replies = {
      '/v1/status/leader': '192.0.2.9:8300',
      '/v1/agent/members': empty ? [] : [MEMBER, { ...MEMBER, Name: 'b', Tags: { ...MEMBER.Tags, id: 'newer' } }],
      '/v1/catalog/nodes': empty ? [] : [NODE, { ...NODE, Node: 'b', ID: 'older' }],
      '/v1/session/node/a': visible('session', sessions),
      '/v1/catalog/node-services/a': { Node: NODE, Services: visible('service', SERVICES) },
      '/v1/health/node/a': visible('service', CHECKS),
    };
    return json(replies[pathname]);
  });
  const settings = consulSettings({ consulAddress }, { CONSUL_NAMESPACE: 'team', CONSUL_PARTITION: partition });
  const client = new ConsulClient(settings, () => {});
  const clients = { consul: () => client };
  const writer = writerOf(clients, { child: () => ({ info: (line) => logged.push(line) }) });
  const due = { repair: nodes.repair, keys: ['all'], actions: [{ node: { name: 'a' } }] };
  const repair = {
    reread: () => reread(nodes, due, clients, () => ({ now: 0, values: new Map() })),
    write: (action) => nodes.repair.write(action, writer),
  };
  return { client, repair, transactions, logged, paths };
}

const LOCK = { ID: '0123456789', Name: 'leader', Namespace: 'other' };

test('a session in another namespace holds the repair, and the advice looks there too', async () => {
  const [{ plan, finding }] = await (await enterprise({ sessions: [LOCK] })).repair.reread();
  expect(plan.hold).toBe('HasSessions');
  expect(finding.message).toContain('1 session ("leader")');
  expect(renderFinding(finding).advice).toContain('/v1/session/node/a?ns=*&partition=east');
});

test('so does a token that sees the sessions of one namespace only', async () => {
  const [{ plan, finding }] = await (await enterprise({ sessions: [LOCK], onlyTeam: ['session'] })).repair.reread();
  expect(plan.hold).toBe('HasSessions');
  expect(finding.message).toContain('lacks namespace_prefix "" { session_prefix');
});

test('the read before a repair does not go by the memory that ACLs were off', async () => {
  let acls = false;
  const { client, repair } = await enterprise({ sessions: [LOCK], onlyTeam: ['session'], acls: () => acls });
  await readNodes(client);
  acls = true;
  expect((await repair.reread())[0].plan.hold).toBe('HasSessions');
});

test("a node is not replaced unless every namespace's services can be recorded", async () => {
  const { repair, transactions } = await enterprise({ onlyTeam: ['service'] });
  const [{ plan }] = await repair.reread();
  await expect(repair.write(plan.action)).rejects.toThrow('lacks namespace_prefix "" { service_prefix');
  expect(transactions).toEqual([]);
});

test('a swap names the partition in each operation, as does its advice, and the record covers every namespace', async () => {
  const { repair, transactions, logged } = await enterprise();
  const [{ plan, finding }] = await repair.reread();
  expect(plan.hold).toBeUndefined();
  await repair.write(plan.action);

  const [operations] = transactions;
  expect(operations.map(({ Node, Check }) => (Node?.Node ?? Check.Check).Partition)).toEqual(Array(4).fill('east'));
  expect(renderFinding(finding).advice).toContain(JSON.stringify(operations));
  expect(logged[0].restore).toMatchObject([
    { Partition: 'east', Checks: [] },
    { Partition: 'east', Service: { Namespace: 'team' }, Checks: [{ Namespace: 'team' }] },
    { Partition: 'east', Service: { Namespace: 'other' }, Checks: [{ Namespace: 'other' }] },
  ]);
});

test("only the target's sessions are read, and last", async () => {
  const { repair, paths } = await enterprise();
  const [{ plan }] = await repair.reread();
  await repair.write(plan.action);
  expect(paths).not.toContain('/v1/session/node/b');
  expect(paths.filter((path) => !path.endsWith('/authorize')).slice(-2)).toEqual(['/v1/session/node/a', '/v1/txn']);
});

test('a session that appears after the live read stops the write, until the plan names it', async () => {
  const sessions = [];
  const { repair, transactions } = await enterprise({ sessions });
  const [{ plan }] = await repair.reread();
  sessions.push(LOCK);
  await expect(repair.write(plan.action)).rejects.toThrow('has a new session');
  const [{ plan: next }] = await repair.reread();
  sessions.push({ ...LOCK, Behavior: 'delete' });
  await expect(repair.write(next.action)).rejects.toThrow('has a new session');
  expect(transactions).toEqual([]);
  sessions.pop();
  await repair.write(next.action);
  expect(transactions).toHaveLength(1);
});

test('a removal names the namespace and the partition of the entry that was read', async () => {
  const read = await readInstances((await enterprise()).client, 'a');
  expect(removalOperations(read)).toMatchObject([
    { Service: { Service: { ID: 'web-0', Namespace: 'team', Partition: 'east' } } },
  ]);
});

test('a partition may have no members and no nodes, but not the default one, where the servers are', async () => {
  const { client: agentless } = await enterprise({ empty: true });
  expect(await readGossip(agentless)).toEqual([[]]);
  expect((await readNodes(agentless)).value).toEqual([]);

  const { client } = await enterprise({ empty: true, partition: 'default' });
  await expect(readGossip(client)).rejects.toThrow('lists no members');
  await expect(readNodes(client)).rejects.toThrow('lists no nodes');
});
