// A generated Service takes nobody's name, and does not fight whoever deletes it.
import { describe, expect, test } from 'vitest';
import { commandsIn, deployment, eventually, objectPath, pod } from '../lab/index.ts';
import { startAclServer } from '../lab/consul/logins.ts';
import { useLab } from '../lab/shared.ts';
import { startSite, type Site } from '../lab/consul/site.ts';

const lab = await useLab({ consul: true });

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
    const { findings } = JSON.parse((await lab.meshhealth('check -n vm -o json')).stdout);
    expect(findings).toContainEqual(expect.objectContaining({ held: 'NameInUse', message }));
    expect(operator.serviceWrites(ns.name)).toEqual([]);

    await lab.shell(commandsIn(advice)[0]!);
    await ns.waitForService('billing-mesh');
    await operator.stop();
  });

  test('outlives a restart with Consul frozen, which holds a chosen name and delays no withdrawal', async () => {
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
    // After a kill, its successor would leave the status as it is for a minute.
    await first.stop();

    const thaw = consul.add({ match: () => true, freeze: true });
    await registerVm(site, 'payroll');
    for (const name of ['payroll', 'approved', 'newcomer']) await lab.api.create(pod(ns.name, name));
    await lab.api.create(pod(ns.name, 'declared', { consul: { 'connect-service': 'declared' } }));
    await lab.api.create(pod(ns.name, 'host', { labels: { app: 'exposed' }, spec: { hostNetwork: true } }));
    const second = await start();
    const { message, advice } = await second.waitForFinding({ name: 'approved', held: 'NameUnchecked' });
    expect(message).toContain('Consul cannot be asked');
    await ns.waitForEvent('ServiceCreated', 'Pod', 'declared');
    await lab.shell(commandsIn(advice)[0]!);
    await ns.waitForEvent('ServiceCreated', 'Pod', 'approved');
    for (const name of ['payroll', 'newcomer']) await second.waitForFinding({ name, held: 'NameUnchecked' });
    const writes = ['create exposed', 'delete exposed', 'create declared-mesh', 'create approved'];
    expect(second.serviceWrites(ns.name)).toEqual(writes);
    for (const name of ['ledger', 'front']) await second.waitForFinding({ name, held: 'NameInUse' });

    await lab.consulServer.put('/v1/catalog/deregister', { Node: 'restart-vm', ServiceID: 'ledger' });
    thaw();
    for (const name of ['ledger', 'newcomer']) await ns.waitForService(name);
    await second.waitForFinding({ name: 'payroll', held: 'NameInUse' });
    expect(await ns.serviceNames()).not.toContain('payroll');
    const remembered = async () => JSON.stringify(await second.status());
    await eventually('the name to be forgotten', async () => !(await remembered()).includes('consul restart/ledger'));
    await second.stop();
  });
});

test.concurrent.for([
  ['service', 'node_prefix "" { policy = "read" }'],
  ['node', 'service_prefix "" { policy = "read" }'],
])('a name is unchecked, and not free, to a token that may read no %s', async ([hidden, Rules]) => {
  const ns = await lab.namespace(`no-${hidden}`);
  const consul = await startAclServer(lab.consul, { name: ns.name });
  await consul.put('/v1/catalog/register', { Node: 'vm', Address: '192.0.2.7', Service: { Service: ns.name } });
  await consul.put('/v1/acl/policy', { Name: 'partial', Rules });
  const { SecretID } = await consul.put<{ SecretID: string }>('/v1/acl/token', { Policies: [{ Name: 'partial' }] });
  await lab.api.create(pod(ns.name, ns.name));
  const access = { consulAddress: consul.url, env: { CONSUL_HTTP_TOKEN: SecretID } };
  const operator = await lab.startOperator({ ...scoped(ns.name), ...access });

  const { message } = await operator.waitForFinding({ name: ns.name, held: 'NameUnchecked' });
  expect(message).toContain(`lacks ${hidden}_prefix`);
  expect(operator.serviceWrites(ns.name)).toEqual([]);
  await operator.stop();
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
