import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { catalogMatches, catalogNode, member, memberStatus } from '../lab/consul/catalog.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { type Datacenter, ONE_REPAIR, startDatacenter } from '../lab/consul/datacenter.ts';
import { eventually } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();

/** Waits until the catalog has the new agent while gossip still has the old address, and returns that member. */
function catalogAheadOfGossip({ server }: Datacenter, old: ConsulAgent, successor: ConsulAgent) {
  const probe = async () => {
    const seen = await member(server, old.name);
    return (await catalogMatches(server, successor)) && seen?.Addr === old.address && seen;
  };
  return eventually(`the catalog to be ahead of gossip on ${old.name}`, probe, { timeoutMs: 90_000 });
}

describe.concurrent('nothing is written when the catalog is right and gossip is stale', () => {
  test.for([
    ['its ID', {}],
    ['a new ID', { dataDir: undefined }],
  ] as const)('after a quick restart at a new address with %s', async ([identity, changes]) => {
    const dc = await startDatacenter(lab, `quick-${identity.toLowerCase().replaceAll(' ', '-')}`);
    const old = await dc.startClient('web-0');
    await dc.startOperator();

    const successor = await old.restart({ address: undefined, ...changes });
    await catalogAheadOfGossip(dc, old, successor);
    await dc.repairCanary();
    expect(dc.server.writes()).toEqual([ONE_REPAIR]);
  });

  test('while the new agent overlaps the old one, which stays alive in gossip', async () => {
    const dc = await startDatacenter(lab, 'overlap');
    const old = await dc.startClient('web-0');
    const operator = await dc.startOperator();

    const config = { node_id: (await member(dc.server, old.name))?.Tags.id };
    const successor = await lab.consul.startAgent({ name: old.name, join: [dc.server.address], config });
    expect(await catalogAheadOfGossip(dc, old, successor)).toMatchObject({ Status: memberStatus.alive });
    await eventually('the operator to see it', async () => {
      // The leader may have put the old address back. A new service has the agent write its own at once.
      if (!(await catalogMatches(dc.server, successor)))
        await successor.put('/v1/agent/service/register', { Name: `nudge-${randomUUID()}` });
      return (await operator.findings({ reason: 'StaleNode', name: old.name, held: 'Settling' })).length > 0;
    });
    await dc.repairCanary();
    expect(dc.server.writes()).toEqual([ONE_REPAIR]);
  });
});

describe.concurrent('nothing is written', () => {
  test('for external, virtual and catalog-sync nodes, which have no member', async () => {
    const dc = await startDatacenter(lab, 'agentless');
    const registrar = await dc.startClient('registrar');
    const nodes = [
      { Node: 'billing-db', NodeMeta: { 'external-node': 'true' }, ID: randomUUID() },
      { Node: 'unmarked' },
      { Node: 'node-1-virtual', NodeMeta: { 'synthetic-node': 'true' } },
      { Node: 'k8s-sync', NodeMeta: { 'external-source': 'kubernetes' } },
    ];
    for (const node of nodes) {
      const Service = { Service: `on-${node.Node}`, Port: 80 };
      await registrar.put('/v1/catalog/register', { ...node, Address: lab.addresses.next(), Service });
    }
    const rows = () => Promise.all(nodes.map(({ Node }) => dc.server.get(`/v1/catalog/node/${Node}`)));
    const before = await rows();
    const operator = await dc.startOperator();

    await dc.repairCanary();
    await operator.waitForNoFinding({ reason: 'StaleNode' });
    expect(dc.server.writes()).toEqual([ONE_REPAIR]);
    expect(before).not.toContain(null);
    expect(await rows()).toEqual(before);
  });

  test('on the word of a client agent, whose view of the members can be frozen', async () => {
    const dc = await startDatacenter(lab, 'via-client');
    const [stale, bystander] = await Promise.all([dc.startFrozenClient('web-0'), dc.startClient('bystander')]);
    const frozen = await catalogNode(dc.server, stale.name);
    const misled = await dc.startOperator([], bystander);

    await eventually('the status to say why it cannot see', async () => {
      const ready = (await misled.status()).conditions?.find(({ type }) => type === 'Ready');
      return ready?.status === 'False' && /client/.test(ready.message);
    });
    // An observer that starts later has settled on the same node, so the first operator has had the time to act.
    const observer = await lab.startOperator({
      name: 'via-server',
      consulAddress: dc.server.url,
      args: ['--repair', 'none', '--node-settle', '6s'],
    });
    await observer.waitForFinding({ reason: 'StaleNode', name: stale.name, held: 'ObserveOnly' });
    expect(await catalogNode(dc.server, stale.name)).toEqual(frozen);
    expect(await misled.condition('Healthy')).toBe('Unknown');
  });
});
