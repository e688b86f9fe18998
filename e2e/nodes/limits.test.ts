import { describe, expect, test } from 'vitest';
import { catalogMatches } from '../lab/consul/catalog.ts';
import { approve, type Datacenter, ONE_REPAIR, startDatacenter } from '../lab/consul/datacenter.ts';
import { eventually, type Operator } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();

function freezeClients(dc: Datacenter, count: number) {
  return Promise.all(Array.from({ length: count }, (_, index) => dc.startFrozenClient(`web-${index}`)));
}

/** By its metrics, which unlike the status cannot be left over from an earlier process. */
function waitUntilHolding(operator: Operator, held: string, count: number) {
  const holding = async () => (await operator.metric('meshhealth_findings_held', { held })) === count;
  return eventually(`${count} findings to be held as ${held}`, holding);
}

describe.concurrent('the budget', () => {
  test('is not refilled by a crash, and an approval goes past it', async () => {
    const dc = await startDatacenter(lab, 'budget');
    const clients = await freezeClients(dc, 2);
    const operator = await dc.startOperator(['--node-budget', '1']);
    await eventually('the first repair', () => dc.server.writes().length > 0, { intervalMs: 20 });
    await operator.kill();

    const successor = await dc.startOperator(['--node-budget', '1']);
    await waitUntilHolding(successor, 'BudgetSpent', 1);
    const finding = await successor.waitForFinding({ reason: 'StaleNode', held: 'BudgetSpent' });
    const waiting = clients.find(({ name }) => name === finding.subject.name)!;
    expect(dc.server.writes()).toEqual([ONE_REPAIR]);
    expect(await catalogMatches(dc.server, waiting)).toBe(false);

    await approve(lab, finding);
    await dc.waitForRepair(waiting);
  });
});

describe.concurrent('the breaker', () => {
  test('holds every repair when four clients look stale at once, until an approval', async ({ expect }) => {
    const dc = await startDatacenter(lab, 'breaker');
    const clients = await freezeClients(dc, 4);
    const operator = await dc.startOperator();

    await waitUntilHolding(operator, 'TooWidespread', 4);
    const finding = await operator.waitForFinding({ reason: 'StaleNode', held: 'TooWidespread' });
    expect(dc.server.writes()).toEqual([]);

    await approve(lab, finding);
    for (const client of clients) await dc.waitForRepair(client);
    await operator.waitForNoFinding({ reason: 'StaleNode' });
    await expect.poll(() => dc.server.writes()).toEqual(clients.map(() => ONE_REPAIR));
  });

  test('stays closed at its threshold, the larger of the count and the share, while the budget refills', async ({
    expect,
  }) => {
    const dc = await startDatacenter(lab, 'threshold');
    const [clients] = await Promise.all([freezeClients(dc, 2), dc.startClient('db-0'), dc.startClient('db-1')]);
    const budget = ['--node-budget', '1', '--budget-window', '15s'];
    const operator = await dc.startOperator(['--node-breaker', '1', '--breaker-percent', '50', ...budget]);

    await waitUntilHolding(operator, 'BudgetSpent', 1);
    for (const client of clients) await dc.waitForRepair(client);
    await operator.waitForNoFinding({ reason: 'StaleNode' });
    await expect.poll(() => dc.server.writes()).toEqual([ONE_REPAIR, ONE_REPAIR]);
  });
});
