import { describe, expect, test } from 'vitest';
import { catalogMatches } from '../lab/consul/catalog.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { approve, ONE_REPAIR, startDatacenter } from '../lab/consul/datacenter.ts';
import { eventually } from '../lab/index.ts';
import { waitForRecord } from '../lab/records.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab({ records: true });

/** Takes a lock as an application on that agent would, and returns its session. */
async function takeLock(client: ConsulAgent) {
  const { ID } = await client.put<{ ID: string }>('/v1/session/create', { Name: 'leader-election' });
  expect(await client.put(`/v1/kv/locks/${client.name}?acquire=${ID}`)).toBe(true);
  return ID;
}

/** The key goes when its session ends. */
async function holdKey(client: ConsulAgent, Name: string) {
  const { ID } = await client.put<{ ID: string }>('/v1/session/create', { Name, Behavior: 'delete' });
  expect(await client.put(`/v1/kv/held/${Name}?acquire=${ID}`)).toBe(true);
}

async function lockHolder(client: ConsulAgent) {
  const [entry] = await client.get<{ Session?: string }[]>(`/v1/kv/locks/${client.name}`);
  return entry?.Session;
}

describe.concurrent('a stale node with a session', () => {
  test('is held until the patch in its advice approves it, and the approval covers nothing later', async () => {
    const dc = await startDatacenter(lab, 'approved-session');
    const client = await dc.startFrozenClient('db-0');
    const session = await takeLock(client);
    const operator = await dc.startOperator();

    const finding = await operator.waitForFinding({ reason: 'StaleNode', name: 'db-0', held: 'HasSessions' });
    expect(await operator.condition('Healthy')).toBe('False');
    await dc.repairCanary();
    expect(dc.server.writes()).toEqual([ONE_REPAIR]);
    expect(await lockHolder(client)).toBe(session);

    await approve(lab, finding);
    await dc.waitForRepair(client);
    expect(await lockHolder(client)).toBeUndefined();

    // Freezing ends a node's sessions, so the lock comes second; the pause keeps a repair from landing in between.
    operator.process.signal('SIGSTOP');
    const later = await dc.startFrozenClient('db-1');
    const laterSession = await takeLock(later);
    operator.process.signal('SIGCONT');
    await operator.waitForFinding({ reason: 'StaleNode', name: 'db-1', held: 'HasSessions' });
    expect(await lockHolder(later)).toBe(laterSession);
  });

  test('is repaired unasked with --end-sessions, unless it deletes its keys: then a person has to be told so', async () => {
    const dc = await startDatacenter(lab, 'deleting-session');
    const client = await dc.startFrozenClient('db-0');
    await holdKey(client, 'presence');
    const locker = await dc.startFrozenClient('db-1');
    await takeLock(locker);
    const operator = await dc.startOperator(['--end-sessions']);
    const keys = () => dc.server.get<string[]>('/v1/kv/held/?keys');

    const shown = await operator.waitForFinding({ reason: 'StaleNode', name: 'db-0', held: 'HasSessions' });
    await dc.waitForRepair(locker);
    expect(await lockHolder(locker)).toBeUndefined();
    expect((await waitForRecord(lab.api, operator.name, 'db-1')).record.plan).toContain(
      '("leader-election"), whose locks will be released',
    );
    expect(await keys()).toEqual(['held/presence']);

    // This one comes between the look and the approval.
    await holdKey(client, 'queue');
    await approve(lab, shown);
    await eventually('the finding to name the new session', async () =>
      (await operator.findings({ name: 'db-0', held: 'HasSessions' })).some(({ message }) => message.includes('queue')),
    );
    expect(await keys()).toEqual(['held/presence', 'held/queue']);

    const loss = '2 sessions ("presence" and "queue"), whose keys will be deleted for good.';
    const question = await lab.shell('echo y | meshhealth approve StaleNode --name deleting-session');
    expect(question).toMatch(/held as HasSessions.*would end 2 sessions.*Cost: .*sessions end.*Approve\?/s);
    expect(question.slice(question.indexOf('Plan:'), question.indexOf('Approve?'))).toContain(loss);
    const { record } = await waitForRecord(lab.api, operator.name, 'db-0');
    expect(record.plan).toContain(loss);
    await client.put('/v1/kv/held/other');
    expect(await keys()).toEqual(['held/other']);
  });
});

describe.concurrent('a node is Contested', () => {
  test('when the removed row is put back, and a restart does not forget that', async () => {
    const dc = await startDatacenter(lab, 'stale-again');
    const client = await dc.startClient('web-0');
    const staleId = await freezeNode(client);
    const operator = await dc.startOperator();
    await dc.waitForRepair(client);
    await operator.waitForNoFinding({ reason: 'StaleNode' });

    await freezeNode(client, staleId);
    await operator.waitForFinding({ reason: 'StaleNode', name: 'web-0', held: 'Contested' });
    await operator.kill();
    const successor = await dc.startOperator();
    await eventually('the same hold', () =>
      successor.metric('meshhealth_findings_held', { held: 'Contested' }).then(Boolean),
    );
    expect(dc.server.writes()).toEqual([ONE_REPAIR]);
    expect(await catalogMatches(dc.server, client)).toBe(false);
  });
});
