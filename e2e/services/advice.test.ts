// The commands that come with a held Service, and those of the pages on findings. Each is run as printed.
import { describe, expect, test } from 'vitest';
import { approve } from '../lab/consul/datacenter.ts';
import { documented } from '../lab/docs.ts';
import { commandsIn, cronJob, deployment, eventually, objectPath, pod, service } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { useLab } from '../lab/shared.ts';
import { app, deploy, front, type Setup } from '../setups/setup.ts';

const SETTLE = ['--service-settle', '1s'];

let namespaces = 0;

const lab = await useLab({ consulK8s: true });
const operator = await lab.startOperator({ args: [...SETTLE, '--exclude-namespaces', 'unread,refused'] });

const HELD: (Setup & { held: string; cures: number })[] = [
  {
    held: 'OptedOut',
    title: 'by annotation',
    objects: (name) => [app(name, { annotations: { 'meshhealth.dev/generate-service': 'false' } })],
    cures: 2,
  },
  {
    held: 'NoSafeSelector',
    title: 'a Pod with no labels',
    objects: (name) => [pod(name, name, { labels: {} })],
    cures: 1,
  },
];

const fresh = (objects: Setup['objects']) => deploy(lab, `held${++namespaces}`, { objects });

async function commandsFor(namespace: string, held: string, name = namespace) {
  const { advice } = await operator.waitForFinding({ namespace, name, held });
  return commandsIn(advice).filter((command) => !command.startsWith('kubectl patch meshhealth'));
}

describe.concurrent('the advice on a held Service', () => {
  test.for(HELD.flatMap((each) => Array.from({ length: each.cures }, (_, cure) => ({ ...each, cure }))))(
    '$held, $title: command $cure starts the Pod',
    async ({ held, objects, cures, cure }) => {
      const ns = await fresh(objects);
      const commands = await commandsFor(ns.name, held);
      expect(commands).toHaveLength(cures);
      await lab.shell(commands[cure]);
      await ns.waitForRunning();
      await operator.waitForNoFinding({ namespace: ns.name });
    },
  );

  test.for([0, 1])('ServiceWasDeleted: command %i registers the workload again', async (cure) => {
    const ns = await fresh((name) => [front(name), app(name)]);
    await ns.waitForRunning();
    await lab.api.delete(objectPath(front(ns.name)));
    const commands = await commandsFor(ns.name, 'ServiceWasDeleted');
    expect(commands).toHaveLength(2);
    await lab.shell(commands[cure]);
    await ns.waitForService(ns.name);
    await operator.waitForNoFinding({ namespace: ns.name });
  });

  test("NoSafeSelector: the label starts a CronJob's next run", async () => {
    const ns = await fresh((name) => [cronJob(name, name, { labels: {} })]);
    await ns.runCronJob(ns.name, 'first');
    const { advice } = await operator.waitForFinding({ namespace: ns.name, held: 'NoSafeSelector' });
    expect(advice).toContain('then delete its Jobs that are stuck');
    await lab.shell(commandsIn(advice)[0]);
    await lab.kubectl('delete', 'job', '-n', ns.name, 'first');
    await ns.runCronJob(ns.name, 'second');
    await ns.waitForRunning('job-name=second');
  });

  test('NoSafeSelector: the listing shows the Pod that is in the way', async () => {
    const ns = await fresh((name) => [
      pod(name, 'neighbour', { labels: { app: name }, spec: { hostNetwork: true } }),
      app(name),
    ]);
    expect(await lab.shell((await commandsFor(ns.name, 'NoSafeSelector'))[0])).toContain('neighbour');
  });

  test('ObserveOnly, Suspended and PermissionDenied: each ends as its advice says', async () => {
    const ns = await deploy(lab, 'refused', { objects: (name) => [deployment(name, 'by-hand')] });
    const options = { name: ns.name, args: [...SETTLE, '--namespaces', ns.name], denied: ['create services'] };
    const observer = await lab.startOperator({ ...options, args: [...options.args, '--repair', 'none'] });
    const observed = await observer.waitForFinding({ name: 'by-hand', held: 'ObserveOnly' });
    expect(observed.message).toContain('--repair');
    expect(await ns.waitForEvent('ServiceMissing', 'Deployment', 'by-hand')).toMatchObject({ type: 'Warning' });
    expect(await observer.condition('Healthy')).toBe('False');
    expect(await observer.metric('meshhealth_findings', { reason: 'ServiceMissing', namespace: ns.name })).toBe(1);
    await lab.shell(commandsIn(observed.advice)[0]);
    await ns.waitForRunning();
    await observer.patchSpec({ suspend: true });
    await observer.stop();

    await lab.api.create(deployment(ns.name, 'waiting'));
    const limited = await lab.startOperator(options);
    const { advice } = await limited.waitForFinding({ name: 'waiting', held: 'Suspended' });
    expect(limited.serviceWrites(ns.name)).toEqual([]);
    await approve(lab, { advice });
    const denied = await limited.waitForFinding({ name: 'waiting', held: 'PermissionDenied' });
    expect(denied.message + denied.advice).toMatch(/create.*services/i);
    expect(await ns.serviceNames()).toEqual(['by-hand']);

    await grantAccess(lab.controlPlane, limited.name);
    await ns.waitForRunning('', 2);
    await eventually('a healthy mesh', async () => (await limited.condition('Healthy')) === 'True');
  });

  test('SourceUnknown: shows the Endpoints that could not be read, and the Service waits for them', async () => {
    const kube = await lab.kubeProxy();
    const restore = kube.add({
      match: ({ path }) => path.includes('/endpoints/'),
      answer: { status: 500, body: '{}' },
    });
    const ns = await deploy(lab, 'unread', {
      objects: (namespace) => [
        service(namespace, 'legacy', { selector: undefined }),
        { apiVersion: 'v1', kind: 'Endpoints', metadata: { namespace, name: 'legacy' } },
        app(namespace),
      ],
    });
    const args = [...SETTLE, '--namespaces', ns.name];
    const blind = await lab.startOperator({ name: ns.name, args, through: { kube } });
    const { advice } = await blind.waitForFinding({ namespace: ns.name, held: 'SourceUnknown' });
    expect(await lab.shell(commandsIn(advice)[0])).toContain('kind: Endpoints');
    expect(blind.serviceWrites(ns.name)).toEqual([]);
    restore();
    await ns.waitForRunning();
  });
});

// In this order, and after the others, since the last one stops every repair.
describe('the pages', () => {
  test('show why a Pod is stuck, and silence a finding', async () => {
    const ns = await fresh((name) => [app(name, { spec: { hostNetwork: true } })]);
    const [{ metadata }] = await ns.waitForStuck();
    await ns.waitForEvent('HostNetworkInjected', 'Pod', metadata.name);
    await operator.waitForFinding({ namespace: ns.name });
    for (const command of documented('docs/findings.md', '')[0].trim().split('\n')) {
      expect(await lab.shell(command.replace('POD', `-n ${ns.name} ${metadata.name}`))).toContain(
        'HostNetworkInjected',
      );
    }

    // The webhook passes it by for its label.
    await lab.api.create(deployment('default', 'web', { labels: { app: 'consul' } }));
    await operator.waitForFinding({ namespace: 'default', name: 'web', reason: 'SidecarMissing' });
    await lab.shell(documented('docs/findings.md', 'Silencing')[0]);
    await operator.waitForNoFinding({ namespace: 'default' });
  });

  test('stop all repairs', async () => {
    await lab.shell(documented('docs/safety.md', 'Promises')[0]);
    const ns = await fresh((name) => [app(name)]);
    await operator.waitForFinding({ namespace: ns.name, held: 'Suspended' });
    expect(operator.serviceWrites(ns.name)).toEqual([]);
  });
});
