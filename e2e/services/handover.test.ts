import { describe, expect, test } from 'vitest';
import {
  commandsIn,
  deployment,
  eventually,
  objectPath,
  service,
  type Namespace,
  type Operator,
} from '../lab/index.ts';
import type { Exchange } from '../lab/proxy.ts';
import { useLab } from '../lab/shared.ts';
import { app, deploy, front } from '../setups/setup.ts';
import { watchPods } from '../setups/takeover.ts';

const SETTLE = ['--service-settle', '1s'];
const REVISION = 'pod-template-hash';

const lab = await useLab({ consulK8s: true });
const operator = await lab.startOperator({
  args: [...SETTLE, '--exclude-namespaces', 'wiped-live,wiped-down,repair-off,interrupted'],
});

const NAMINGS = [
  { names: 'same', reason: 'ServiceSuperseded', ours: '-mesh', theirs: '' },
  { names: 'different', reason: 'MultipleServices', ours: '', theirs: '-api' },
];

/** From no Service, to a generated one, to both, with the generated one pinned. */
async function withBoth(name: string, naming: (typeof NAMINGS)[number]) {
  const consul = naming.names === 'same' ? { 'connect-service': name } : {};
  const ns = await deploy(lab, name, { objects: () => [app(name, { consul, replicas: 2 })] });
  const ours = name + naming.ours;
  const [first] = await ns.waitForRunning('', 2);
  const revision = first!.metadata.labels![REVISION];
  expect(await ns.serviceNames()).toEqual([ours]);

  const theirs = await lab.api.create(front(name, naming.theirs));
  await ns.waitForSelector(ours, { app: name, [REVISION]: revision });
  const finding = await operator.waitForFinding({ namespace: name, reason: naming.reason });
  return { ns, ours, theirs, revision, finding };
}

/** Waits until discovery gives just the namespace's Pods, each once, through these Services. */
async function registeredThrough(ns: Namespace, ...services: string[]) {
  await eventually(`registration through ${services.join()}`, async () => {
    const entries = (await lab.consulK8s.passing(ns.name)).filter(({ Kind }) => Kind !== 'connect-proxy');
    const pods = (await ns.pods()).map(({ metadata }) => metadata.name);
    expect(entries.map(({ Meta }) => Meta['pod-name']!).toSorted()).toEqual(pods.toSorted());
    expect(new Set(entries.map(({ Meta }) => Meta['k8s-service-name']))).toEqual(new Set(services));
    return true;
  });
}

function apply(...objects: object[]) {
  return lab.controlPlane.kubectl(['apply', '-f', '-'], objects.map((object) => JSON.stringify(object)).join('\n'));
}

/** Running Pods on a Service of the install that is named after their namespace, and is not running. */
async function generatedBySomeoneGone(name: string) {
  const ns = await deploy(lab, name, { objects: () => [app(name)] });
  const first = await lab.startOperator({ name, args: [...SETTLE, '--namespaces', name] });
  await ns.waitForRunning();
  await first.stop();
  return ns;
}

describe.concurrent('handover', () => {
  test.for(NAMINGS)('none, ours, both, theirs and ours again, with $names Consul names', async (naming) => {
    const { ns, ours, theirs, revision, finding } = await withBoth(`round-trip-${naming.names}`, naming);
    expect(finding.message).toContain(theirs.metadata.name);

    await lab.shell(commandsIn(finding.advice)[0]!);
    await ns.waitForRunning(`${REVISION}!=${revision}`, 2);
    await ns.waitForNoService(ours);
    await ns.waitForEvent('ServiceWithdrawn', 'Deployment', ns.name);
    await operator.waitForNoFinding({ namespace: ns.name });
    await registeredThrough(ns, theirs.metadata.name);
    expect(lab.consulK8s.cutOff(ns.name)).toEqual([]);
    expect(await ns.services()).toEqual([theirs]);

    await lab.api.delete(objectPath(theirs));
    const { advice } = await operator.waitForFinding({ namespace: ns.name, held: 'ServiceWasDeleted' });
    await eventually("the user's deletion to cut both Pods off", () => lab.consulK8s.cutOff(ns.name).length === 4);
    await lab.shell(commandsIn(advice).find((command) => command.startsWith('kubectl patch meshhealth'))!);
    await ns.waitForSelector(ours, { app: ns.name });
    await registeredThrough(ns, ours);
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(operator.serviceWrites(ns.name)).toEqual(
      ['create', 'patch', 'delete', 'create'].map((verb) => `${verb} ${ours}`),
    );
  });

  test("ours is unpinned if the user's goes before the rollout", async () => {
    const { ns, ours, theirs } = await withBoth('second-thoughts', NAMINGS[0]);
    expect(lab.consulK8s.deregistered(ns.name)).toEqual([]);

    await lab.api.delete(objectPath(theirs));
    await ns.waitForSelector(ours, { app: ns.name });
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(operator.serviceWrites(ns.name)).toEqual([`create ${ours}`, `patch ${ours}`, `patch ${ours}`]);
    const lostThroughOurs = lab.consulK8s.cutOff(ns.name).filter(({ Meta }) => Meta['k8s-service-name'] === ours);
    expect(lostThroughOurs).toEqual([]);
  });

  test('ours just goes while no Pod has an address', async () => {
    const [name, naming] = ['early', NAMINGS[1]];
    const release = lab.kubelet.holdBack(({ metadata }) => metadata.namespace === name);
    const ns = await deploy(lab, name, { objects: () => [app(name)] });
    const ours = name + naming.ours;
    await ns.waitForService(ours);

    await lab.api.create(front(name, naming.theirs));
    await ns.waitForNoService(ours);
    release();
    await ns.waitForRunning();
    await registeredThrough(ns, name + naming.theirs);
    expect(operator.serviceWrites(name)).toEqual([`create ${ours}`, `delete ${ours}`]);
  });

  test("a Service applied over ours is the user's, and with the repair off the advice removes our marks", async () => {
    const ns = await generatedBySomeoneGone('repair-off');
    const args = [...SETTLE, '--namespaces', ns.name, '--repair', 'none'];
    const observer = await lab.startOperator({ name: ns.name, args });
    await apply(front(ns.name));

    await observer.waitForFinding({ namespace: ns.name, reason: 'ServiceLeftHeadless' });
    const { subject, advice } = await observer.waitForFinding({ namespace: ns.name, reason: 'ServiceSuperseded' });
    expect(subject).toMatchObject({ kind: 'Service', name: ns.name });
    await lab.shell(`echo y | ${commandsIn(advice)[0]}`);
    await observer.waitForNoFinding({ namespace: ns.name });

    const { metadata } = await ns.waitForService(ns.name);
    expect(metadata.ownerReferences).toBeUndefined();
    expect(JSON.stringify([metadata.labels, metadata.annotations])).not.toContain('meshhealth');
    await registeredThrough(ns, ns.name);
    expect(lab.consulK8s.deregistered(ns.name)).toEqual([]);
    expect(observer.serviceWrites(ns.name)).toEqual([`create ${ns.name}`]);
    await observer.stop();
  });

  test('the operator finishes it though a write is refused, and it is killed after every other', async () => {
    const ns = await generatedBySomeoneGone('interrupted');
    const expectNoneLeft = await watchPods(lab, ns.name);
    await apply(front(ns.name, '', { ports: [{ port: 80, targetPort: 8080 }], internalTrafficPolicy: 'Local' }));
    const kube = await lab.kubeProxy();
    const isWrite = ({ method, path }: Exchange) => method === 'PATCH' && path.includes('/services/');
    const match = (exchange: Exchange) => isWrite(exchange) && exchange.body.includes('"type":"ClusterIP"');
    kube.add({ match, times: 1, answer: { status: 403, body: 'exceeded quota' } });

    const states: string[] = [];
    for (let life = 0; life < 6; life++) {
      const { process } = await lab.spawnOperator({
        name: ns.name,
        args: ['--namespaces', ns.name],
        through: { kube },
      });
      kube.add({ match: isWrite, times: 1, after: () => process.kill() });
      await process.exited;
      const { metadata, spec } = await ns.waitForService(ns.name);
      const address = spec?.clusterIP?.replace(/^\d.*/, 'addressed') ?? 'halfway';
      states.push(
        [metadata.ownerReferences && 'owned', metadata.labels && 'marked', address].filter(Boolean).join(' '),
      );
    }
    expect(states).toEqual([
      ...['None', 'halfway', 'None', 'halfway', 'addressed'].map((each) => `marked ${each}`),
      'addressed',
    ]);
    expect((await ns.waitForService(ns.name)).spec?.internalTrafficPolicy).toBe('Local');
    await expectNoneLeft(8080);
  });

  test('all Services are deleted, in one namespace while the operator runs and in another while it is down', async () => {
    const [live, down] = await Promise.all(['wiped-live', 'wiped-down'].map((name) => lab.namespace(name)));
    const args = [...SETTLE, '--namespaces', `${live.name},${down.name}`];
    const workloadsOf = ({ name }: Namespace) => [`${name}-cart`, `${name}-orders`];
    const inBoth = (make) => [live, down].flatMap((ns) => workloadsOf(ns).map((name) => make(ns.name, name)));
    await apply(...inBoth(service), ...inBoth(deployment));
    await Promise.all([live.waitForRunning('', 2), down.waitForRunning('', 2)]);
    const reportsLoss = async (by: Operator, ...wiped: Namespace[]) => {
      // Status outlives a process, so only its own metric shows what this one has seen.
      const counted = () => by.metric('meshhealth_findings_held', { held: 'ServiceWasDeleted' });
      await eventually('each loss to be counted', async () => (await counted()) === 2 * wiped.length);
      for (const ns of wiped) {
        for (const name of workloadsOf(ns)) {
          await by.waitForFinding({ name, reason: 'ServiceMissing', held: 'ServiceWasDeleted' });
          await ns.waitForEvent('ServiceMissing', 'Deployment', name);
        }
      }
      expect(await by.condition('Healthy')).toBe('False');
    };

    const first = await lab.startOperator({ name: 'wiped', args });
    await lab.kubectl('delete', 'services', '--all', '-n', live.name);
    await reportsLoss(first, live);
    expect(await first.metric('meshhealth_services_deleted_total', { namespace: live.name })).toBe(2);
    await first.kill();
    await lab.kubectl('delete', 'services', '--all', '-n', down.name);
    const second = await lab.startOperator({ name: 'wiped', args });
    await reportsLoss(second, live, down);

    expect((await apply(...inBoth(service))).match(/ created$/gm)).toHaveLength(4);
    for (const ns of [live, down]) await registeredThrough(ns, ...workloadsOf(ns));
    await eventually('a healthy mesh', async () => (await second.condition('Healthy')) === 'True');
    expect(second.writes().filter(({ resource }) => resource === 'services')).toEqual([]);
  });

  test("when all Services are deleted, ours comes back and the user's is left to the user", async () => {
    const ns = await deploy(lab, 'wiped-mixed', {
      objects: (name) => [front(name), app(name), deployment(name, 'outbound-only')],
    });
    await ns.waitForRunning('', 2);
    await lab.kubectl('delete', 'services', '--all', '-n', ns.name);

    await operator.waitForFinding({ name: ns.name, held: 'ServiceWasDeleted' });
    await ns.waitForService('outbound-only');
    await apply(front(ns.name));
    await registeredThrough(ns, ns.name, 'outbound-only');
    expect(operator.serviceWrites(ns.name)).toEqual(['create outbound-only', 'create outbound-only']);
  });
});
