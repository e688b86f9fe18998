// A generated Service takes nobody's name, and does not fight whoever deletes it.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { commandsIn, deployment, eventually, objectPath, pod, startLab, type Lab } from './lab/index.ts';
import { startSite, type Site } from './lab/site.ts';

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consul: true });
});
afterAll(() => lab?.stop());

const scoped = (name: string) => ({ name, args: ['--service-settle', '0', '--namespaces', name] });

function registerVm(site: Site, Service: string) {
  const NodeMeta = { 'external-node': 'true' };
  return site.register([{ Node: `${site.name}-vm`, Address: '192.0.2.7', NodeMeta, Service: { Service } }]);
}

describe.concurrent('NameInUse', () => {
  test("keeps a workload out of a VM's service, for check too, until its advice is followed", async () => {
    const [site, ns] = [await startSite(lab, 'vm'), await lab.namespace('vm')];
    await registerVm(site, 'Billing');
    await lab.api.create(deployment(ns.name, 'billing'));
    const operator = await lab.startOperator(scoped(ns.name));

    const { message, advice } = await operator.waitForFinding({ name: 'billing', held: 'NameInUse' });
    expect(message).toContain('a service on catalog node vm-vm');
    const { findings } = JSON.parse(await lab.shell('meshhealth check -n vm -o json || true'));
    expect(findings).toContainEqual(expect.objectContaining({ held: 'NameInUse', message }));
    expect(operator.serviceWrites(ns.name)).toEqual([]);

    await lab.shell(commandsIn(advice)[0]!);
    await ns.waitForService('billing-mesh');
    await operator.stop();
  });

  test('outlives a restart with Consul frozen, which delays a create for a while and a withdrawal not at all', async () => {
    const [site, ns] = [await startSite(lab, 'restart'), await lab.namespace('restart')];
    await registerVm(site, 'ledger');
    await site.register(site.ghost('web-0', { host: site.hostNamed('far') }));
    await lab.api.create(pod(ns.name, 'ledger'));
    await lab.api.create(pod(ns.name, 'front', { consul: { 'kubernetes-service': 'web', 'connect-service': 'x' } }));
    await lab.api.create(pod(ns.name, 'exposed'));
    const consul = await lab.consulProxy();
    const start = () => lab.startOperator({ ...scoped(ns.name), through: { consul } });
    const first = await start();
    for (const name of ['ledger', 'front']) await first.waitForFinding({ name, held: 'NameInUse' });
    await ns.waitForService('exposed');
    await first.kill();

    const thaw = consul.add({ match: () => true, freeze: true });
    await lab.api.create(pod(ns.name, 'newcomer'));
    await lab.api.create(pod(ns.name, 'host', { labels: { app: 'exposed' }, spec: { hostNetwork: true } }));
    const second = await start();
    await second.waitForFinding({ name: 'newcomer', held: 'Settling' });
    await ns.waitForService('newcomer');
    expect(second.serviceWrites(ns.name)).toEqual(['create exposed', 'delete exposed', 'create newcomer']);
    for (const name of ['ledger', 'front']) await second.waitForFinding({ name, held: 'NameInUse' });

    await lab.consulServer.put('/v1/catalog/deregister', { Node: 'restart-vm' });
    thaw();
    await ns.waitForService('ledger');
    const remembered = async () => JSON.stringify(await second.status());
    await eventually('the name to be forgotten', async () => !(await remembered()).includes('consul restart/ledger'));
    await second.stop();
  });
});

test.concurrent(
  'a Service that someone keeps deleting is created three times; a withdrawal does not count',
  async () => {
    const ns = await lab.namespace('pruned');
    const operator = await lab.startOperator(scoped(ns.name));
    await lab.api.create(pod(ns.name, 'cart'));
    await ns.waitForService('cart');
    const host = await lab.api.create(pod(ns.name, 'host', { labels: { app: 'cart' }, spec: { hostNetwork: true } }));
    await ns.waitForNoService('cart');
    await lab.api.delete(objectPath(host));
    for (let round = 0; round < 3; round++) await lab.api.delete(objectPath(await ns.waitForService('cart')));

    const { severity, message, advice } = await operator.waitForFinding({ name: 'cart', held: 'Contested' });
    expect(severity).toBe('error');
    expect(message).toContain('deleted the generated Service cart 3 times in 10 minutes');
    expect(advice).toMatch(/Argo CD.*audit log/);
    expect(await operator.condition('Healthy')).toBe('False');
    expect(operator.serviceWrites(ns.name)).toEqual(['create cart', 'delete cart', ...Array(3).fill('create cart')]);

    await lab.shell(commandsIn(advice)[0]!);
    await operator.waitForNoFinding({ reason: 'ServiceMissing' });
    await operator.stop();
  },
);
