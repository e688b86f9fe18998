// Each command in the advice about catalog nodes, pasted into a shell.
import { describe, expect, test } from 'vitest';
import { catalogMatches, nodeId } from '../lab/consul/catalog.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { startDatacenter } from '../lab/consul/datacenter.ts';
import { commandsIn, eventually } from '../lab/index.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();

const paste = (server: ConsulAgent, command: string) => lab.shell(command, { CONSUL_HTTP_ADDR: server.url });

/** The commands that a check gives for its one finding of this reason. */
async function adviceOf(server: ConsulAgent, reason: string, held?: string): Promise<string[]> {
  const found = (await lab.check('', { CONSUL_HTTP_ADDR: server.url })).filter((finding) => finding.reason === reason);
  expect(found).toMatchObject([held ? { held } : {}]);
  return commandsIn(found[0].advice);
}

describe.concurrent('the advice', () => {
  test('for a stale node shows its sessions, and replaces it', async () => {
    const dc = await startDatacenter(lab, 'sessions');
    const client = await dc.startFrozenClient('db-0');
    const { ID } = await client.put<{ ID: string }>('/v1/session/create', { Name: 'leader-election' });
    const [sessions, replace, ...others] = await adviceOf(dc.server, 'StaleNode');
    expect(others).toEqual([]);
    expect(JSON.parse(await paste(dc.server, sessions))).toMatchObject([{ ID, Name: 'leader-election' }]);

    await paste(dc.server, replace);
    expect(await catalogMatches(dc.server, client)).toBe(true);
  });

  test('for a contested ID shows the node that holds it', async () => {
    const dc = await startDatacenter(lab, 'contested');
    const client = await dc.startFrozenClient('web-0');
    const ID = await nodeId(client);
    await client.put('/v1/catalog/register', { Node: 'old-name', ID, Address: lab.addresses.next() });
    const [nodes, ...others] = await adviceOf(dc.server, 'StaleNode', 'Contested');
    expect(others).toEqual([]);
    expect(await paste(dc.server, nodes)).toMatch(new RegExp(`^old-name +${ID}`, 'm'));
  });

  test("for a stale server shows Raft's ID and address for it, also with no leader", async () => {
    const leader = await lab.consul.startServer();
    const config = { bootstrap_expect: 0 };
    const follower = await lab.consul.startAgent({ name: 'server-1', server: true, join: [leader.address], config });
    await follower.registered();
    await freezeNode(follower);
    const [peers, ...others] = await adviceOf(leader, 'StaleNode');
    expect(others).toEqual([]);

    await leader.kill();
    await eventually('no leader', async () => (await follower.get('/v1/status/leader')) === '');
    expect(await paste(follower, peers)).toMatch(new RegExp(`${await nodeId(follower)} +${follower.address}:8300`));
  });

  test('for two names that differ in case shows both agents', async () => {
    const dc = await startDatacenter(lab, 'duplicate');
    const join = [dc.server.address];
    const twins = await Promise.all(['web', 'Web'].map((name) => lab.consul.startAgent({ name, join })));
    await eventually('both to join', async () => (await dc.server.get<unknown[]>('/v1/agent/members')).length === 3);
    const [members, ...others] = await adviceOf(dc.server, 'DuplicateNodeName');
    expect(others).toEqual([]);
    const shown = await paste(dc.server, members);
    for (const { name, address } of twins) expect(shown).toMatch(new RegExp(`^${name} +${address}:8301 +alive`, 'm'));
  });
});
