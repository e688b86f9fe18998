import { describe, expect, test } from 'vitest';
import { commandsIn, deployment, eventually, type Finding, service, type Namespace } from '../lab/index.ts';
import { codeBlocks } from '../lab/docs.ts';
import { runMeshhealth } from '../lab/warm.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';
import { marked } from '../setups/setup.ts';

const reason = 'PodNotRegistered';
const QUICK = ['--sweep-interval', '1s', '--instance-settle', '1s', '--service-settle', '1s', '--node-settle', '1s'];

const lab = await useLab({ consulK8s: true });

function startOperator({ name }: { name: string }, args: string[]) {
  return lab.startOperator({ name, args: ['--namespaces', name, ...QUICK, ...args] });
}

async function deploy(ns: Namespace, name: string, replicas = 1) {
  await lab.api.create(service(ns.name, name));
  await lab.api.apply(deployment(ns.name, name, { replicas }));
  await ns.waitForRunning(`app=${name}`, replicas);
  // consul-k8s's last write for these Pods. After it, nothing registers them again until their Endpoints change.
  await eventually(`${name} and its proxy to pass`, async () => {
    const checks = await lab.consulServer.get<{ CheckID: string }[]>('/v1/health/state/passing');
    return checks.filter(({ CheckID }) => CheckID.startsWith(`${ns.name}/${name}-`)).length === replicas * 2;
  });
}

/** As a restore from an old snapshot would. */
async function dropEntries(ns: Namespace, name: string) {
  for (const { Node, ID, Meta } of await lab.consulK8s.entries(ns.name)) {
    if (Meta['k8s-service-name'] === name)
      await lab.consulServer.put('/v1/catalog/deregister', { Node, ServiceID: ID });
  }
}

async function check(namespace: string, consul = lab.consulServer) {
  const flags = [
    '--kubeconfig',
    lab.controlPlane.kubeconfig,
    '--consul-address',
    consul.url,
    '-n',
    namespace,
    '--grace',
    '1s',
  ];
  const { code, stdout } = await runMeshhealth(lab.processes, ['check', ...flags, '-o', 'json']);
  const findings: Finding[] = JSON.parse(stdout).findings;
  return { code, found: findings.map((finding) => `${finding.reason} ${finding.subject.name}`).toSorted() };
}

describe.concurrent('the catalog beside a working consul-k8s', () => {
  test('a rollout with every repair on removes nothing and raises no Warning', async () => {
    const ns = await lab.namespace('rollout');
    await deploy(ns, 'web', 3);
    const consul = await lab.consulProxy();
    const args = ['--namespaces', ns.name, '--repair', 'services,nodes,instances', '--sweep-interval', '1s'];
    const operator = await lab.startOperator({ name: ns.name, args, through: { consul } });
    await eventually('a healthy mesh', async () => (await operator.condition('Healthy')) === 'True');

    await lab.api.apply(deployment(ns.name, 'web', { replicas: 3, image: 'example/app:2' }));
    await ns.waitForRollout('web');
    await eventually('the old entries to go', () => lab.consulK8s.deregistered(ns.name).length >= 6);
    const finished = Date.now();
    await eventually('a later poll', () =>
      consul.exchanges.some(({ path, time }) => path === '/v1/health/state/critical' && time > finished),
    );
    await operator.waitForNoFinding({});
    expect(consul.exchanges.filter(({ path }) => /txn|register/.test(path))).toEqual([]);
    expect(operator.writes().filter(({ resource }) => resource === 'events')).toEqual([]);
    expect(await check(ns.name)).toEqual({ code: 0, found: [] });
  });

  test('PodNotRegistered is one finding for a workload, in check too, and its command registers the Pods', async () => {
    const ns = await lab.namespace('dropped');
    await Promise.all([deploy(ns, 'cart', 2), deploy(ns, 'sound')]);
    await dropEntries(ns, 'cart');
    const operator = await startOperator(ns, ['--registration-grace', '2s']);

    const pods = await ns.pods('app=cart');
    const finding = await eventually('a finding that names both Pods', async () =>
      (await operator.findings({ reason })).find(({ message }) =>
        pods.every(({ metadata }) => message.includes(metadata.name)),
      ),
    );
    expect(await operator.findings({ reason })).toMatchObject([{ subject: { kind: 'Deployment', name: 'cart' } }]);
    expect(await ns.waitForEvent(reason, 'Deployment', 'cart')).toMatchObject({ type: 'Warning' });
    expect(await check(ns.name)).toEqual({ code: 1, found: ['PodNotRegistered cart'] });

    await lab.shell(commandsIn(finding.advice)[0]);
    await operator.waitForNoFinding({ reason });
    expect(await lab.consulK8s.entries(ns.name)).toHaveLength(6);
  });

  test("NameInUse keeps a generated Service from displacing, or joining, another cluster's instances", async () => {
    const site = await startSite(lab, 'abroad');
    const host = site.hostNamed('far');
    const [displaced] = site.ghost('web-0', { host });
    const [joined] = site.ghost('ledger-0', { host, namespace: 'books' });
    await site.register([displaced, { ...joined, Service: { ...joined.Service, Service: 'ledger' } }]);
    const operator = await startOperator(site, []);
    await eventually('the first poll', async () => (await operator.condition('Ready')) === 'True');

    // Its Consul name is free, but its Service would be named as the other cluster's is.
    await lab.api.create(
      deployment(site.name, 'front', { consul: { 'kubernetes-service': 'web', 'connect-service': 'front' } }),
    );
    await lab.api.create(deployment(site.name, 'ledger'));
    expect((await operator.waitForFinding({ name: 'front', held: 'NameInUse' })).message).toContain('deregister');
    expect((await operator.waitForFinding({ name: 'ledger', held: 'NameInUse' })).advice).toContain('connect-service');
    expect(operator.serviceWrites(site.name)).toEqual([]);
    expect(await site.registered()).toEqual(['web-0']);
  });

  test('DuplicateNodeName lasts until one of the agents leaves; check sees it, and a ghost', async () => {
    const server = await lab.consul.startServer();
    const site = await startSite(lab, 'twins', server);
    await site.register(site.ghost('web-1'));
    const agents = await Promise.all(
      ['db', 'DB'].map((name) => lab.consul.startAgent({ name, join: [server.address] })),
    );
    const operator = await site.startOperator(['--repair', 'nodes', '--node-settle', '1s'], {
      consulAddress: server.url,
    });

    const { message } = await operator.waitForFinding({ reason: 'DuplicateNodeName', name: 'db' });
    for (const { address } of agents) expect(message).toContain(address);
    expect(await check(site.name, server)).toEqual({ code: 1, found: ['DuplicateNodeName db', 'GhostInstance web-1'] });
    expect(server.writes()).not.toContain('PUT /v1/txn');
    await agents[1].cli('leave');
    await operator.waitForNoFinding({ reason: 'DuplicateNodeName' });
  });
});

// Last and alone, since the injector that it leaves is down for every other scenario.
test('PodNotRegistered is one finding for the controller when many workloads are affected', async () => {
  const ns = await lab.namespace('stalled');
  const names = ['ads', 'bids', 'chat', 'docs', 'feed'];
  await Promise.all(names.map((name) => deploy(ns, name)));
  for (const name of names) await dropEntries(ns, name);
  const operator = await startOperator(ns, ['--registration-grace', '2s']);

  const { message, advice } = await operator.waitForFinding({ reason, name: 'consul-connect-injector' });
  expect(message).toContain('5 Pods in stalled');
  expect(await operator.findings({ reason })).toHaveLength(1);

  const [readLog, find] = commandsIn(advice);
  // The real node runs that page's commands, since only a kubelet has logs to give.
  expect(codeBlocks('docs/runbooks.md').flatMap(({ text }) => text.split('\n'))).toContain(readLog);
  const labels = { app: 'consul', component: 'connect-injector' };
  await lab.namespace('mesh-system');
  await lab.api.create(marked(deployment('mesh-system', 'injector', { labels, replicas: 0 }), { labels }));
  expect(await lab.shell(find)).toMatch(/^mesh-system +injector /m);
});
