import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, type Lab, objectPath, startLab } from '../lab/index.ts';
import { startSite } from '../lab/consul/site.ts';

interface Check {
  Node: string;
}

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consul: true });
});
afterAll(() => lab?.stop());

/** A Pod that has finished, and whose checks still pass. */
async function arrange(name: string, phase: string) {
  const site = await startSite(lab, name);
  await lab.api.patch(`${objectPath(await site.run('job'))}/status`, { status: { phase } });
  const failChecks = async (count: number) => {
    const checks = await lab.consulServer.get<Check[]>(`/v1/health/node/${site.host.name}-virtual`);
    const failed = checks.slice(0, count).map((check) => ({ ...check, Status: 'critical' }));
    await site.register(failed.map((Check) => ({ Node: Check.Node, SkipNodeUpdate: true, Check })));
  };
  return { site, failChecks };
}

test.concurrent('a finished Pod with one passing check is removed', async () => {
  const { site, failChecks } = await arrange('passing', 'Succeeded');
  await failChecks(1);
  await site.startOperator();
  await site.waitForRemoval('job');
});

test.concurrent.for(['Succeeded', 'Failed'])(
  'a %s Pod whose checks turn critical just before the removal keeps its entries',
  async (phase) => {
    const { site, failChecks } = await arrange(phase.toLowerCase(), phase);
    const consul = await lab.consulProxy();
    consul.add({ match: ({ query }) => query.has('consistent'), times: 1, before: () => failChecks(2) });
    const operator = await site.startOperator([], { through: { consul } });

    const abandoned = () => operator.metric('meshhealth_repairs_total', { repair: 'instances', outcome: 'abandoned' });
    await eventually('the repair to be abandoned', async () => (await abandoned()) > 0);
    await site.removeCanary();
    expect(await site.registered()).toEqual(['job']);
  },
);
