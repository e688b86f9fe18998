import type { CoreV1Event } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { Release } from '../lab/chart.ts';
import { catalogMatches, catalogNode, discover, nodeId, offerService, startClient } from '../lab/consul/catalog.ts';
import { ONE_REPAIR, recentRepairs, undoRemoval } from '../lab/consul/datacenter.ts';
import { eventually } from '../lab/index.ts';
import { repairsBy } from '../lab/records.ts';
import { freezeNode, rollBack } from '../lab/consul/rollback.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab({ records: true });

test.concurrent.for(['new address', 'same address'] as const)(
  'a client that returns from a rollback at the %s heals with default settings',
  async (returnsAt) => {
    const name = returnsAt.replace(' ', '-');
    const before = await lab.consul.startServer().then(async (server) => ({
      server,
      client: await startClient(lab.consul, server, 'payments-0'),
    }));
    const oldId = await nodeId(before.client);
    const oldInstance = await offerService(before.client, 'payments', 8080, `::ffff:${before.client.address}`);
    await eventually('the service to be found', async () => (await discover(before.server, 'payments')).length > 0);
    const operator = await lab.startOperator({ name, consulAddress: before.server.url });
    await eventually('a healthy mesh', async () => (await operator.condition('Healthy')) === 'True');

    const killedAt = performance.now();
    const { server, client } = await rollBack(before, returnsAt);
    // Another port, so that the freeze shows at an unchanged address too.
    const newInstance = await offerService(client, 'payments', 9090, `::ffff:${client.address}`);
    expect(client.address === before.client.address).toBe(returnsAt === 'same address');
    expect(await discover(server, 'payments')).toEqual([oldInstance]);

    await operator.waitForFinding({ reason: 'StaleNode', name: client.name, held: 'Settling' });
    expect(server.writes()).toEqual([]);
    const discoveryIsRight = async () => (await discover(server, 'payments')).join() === newInstance;
    await eventually('discovery to be right', discoveryIsRight, { timeoutMs: 120_000 });
    console.log(`${returnsAt}: discovery right ${((performance.now() - killedAt) / 1000).toFixed(0)} s after the kill`);
    expect(await catalogMatches(server, client)).toBe(true);

    const verified = await eventually('the repair to be verified', async () =>
      (await recentRepairs(operator)).find(({ outcome }) => outcome === 'succeeded'),
    );
    expect(verified).toMatchObject({ repair: 'nodes', subject: { name: client.name } });
    expect(await operator.metric('meshhealth_repairs_total', { repair: 'nodes', outcome: 'succeeded' })).toBe(1);
    await eventually('a healthy mesh again', async () => (await operator.condition('Healthy')) === 'True');
    await eventually('a NodeReplaced Event', async () => {
      const events = await lab.api.list<CoreV1Event>('/api/v1/namespaces/default/events');
      return events.some((event) => event.reason === 'NodeReplaced' && event.involvedObject.name === name);
    });
    expect(server.writes()).toEqual([ONE_REPAIR]);

    // The log alone is enough to put back what was removed.
    const elsewhere = await lab.consul.startServer();
    await undoRemoval(lab, operator, elsewhere);
    expect(await catalogNode(elsewhere, client.name)).toMatchObject({ ID: oldId, Address: before.client.address });
    expect(await discover(elsewhere, 'payments')).toEqual([oldInstance]);
  },
);

test.concurrent(
  "with the chart's defaults, a node heals from two rollbacks in a row, and a row that is put back is left alone",
  { timeout: 400_000 },
  async ({ expect }) => {
    const first = await lab.consul.startServer();
    let pair = { server: first, client: await startClient(lab.consul, first, 'ledger-0') };
    await offerService(pair.client, 'ledger');
    const release = new Release(lab, 'meshhealth-twice');
    await release.install({ crds: { enabled: false }, consul: { addresses: [new URL(first.url).host] } });
    const operator = await release.startOperator();

    const removed: { id: string; address: string }[] = [];
    for (const round of ['first', 'second']) {
      removed.push({ id: await nodeId(pair.client), address: pair.client.address });
      pair = await rollBack(pair, 'new address');
      const instance = await offerService(pair.client, 'ledger');
      const isRight = async () => (await discover(pair.server, 'ledger')).join() === instance;
      await eventually(`discovery to be right after the ${round} rollback`, isRight, { timeoutMs: 120_000 });
      expect(pair.server.writes()).toEqual([ONE_REPAIR]);
    }
    const outcomes = async () => (await repairsBy(lab.api, operator.name)).map(({ status }) => status?.outcome);
    await expect.poll(outcomes, { timeout: 90_000 }).toEqual(['succeeded', 'succeeded']);

    const { id, address } = removed[1];
    await freezeNode(pair.client, id, address);
    const held = { reason: 'StaleNode', name: 'ledger-0', held: 'Contested' };
    expect((await operator.waitForFinding(held, { timeoutMs: 90_000 })).message).toContain(
      'something else is writing it',
    );
    expect(await catalogNode(pair.server, 'ledger-0')).toMatchObject({ ID: id, Address: address });
    expect(pair.server.writes()).toEqual([ONE_REPAIR]);
  },
);
