import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  commandsIn,
  cronJob,
  deployment,
  eventually,
  job,
  objectPath,
  pod,
  service,
  serviceAccount,
  STAND_IN_ONLY,
  startLab,
  type Lab,
  type Namespace,
  type Operator,
} from './lab/index.ts';
import { grantAccess } from './lab/operator-access.ts';

const SETTLE = ['--service-settle', '1s'];

let lab: Lab;
let operator: Operator;

beforeAll(async () => {
  lab = await startLab({ consulK8s: true });
  operator = await lab.startOperator({ args: [...SETTLE, '--exclude-namespaces', 'denied,observed,suspended'] });
});
afterAll(() => lab?.stop());

/** Waits for the hold, and checks that the workload was told and that no Service was attempted. */
async function heldFor(held: string, ns: Namespace, name: string, by = operator) {
  const finding = await by.waitForFinding({ reason: 'ServiceMissing', namespace: ns.name, name, held });
  expect(await ns.waitForEvent('ServiceMissing', finding.subject.kind, name)).toMatchObject({ type: 'Warning' });
  expect(by.serviceWrites(ns.name)).toEqual([]);
  return finding;
}

describe.concurrent('a missing Service is held', () => {
  test('as NameTaken, showing the selector typo, until the typo is fixed', async () => {
    const ns = await lab.namespace('name-taken');
    const mistyped = await lab.api.create(service(ns.name, 'cart', { selector: { app: 'crat' } }));
    await lab.api.create(deployment(ns.name, 'cart'));

    const { message, advice } = await heldFor('NameTaken', ns, 'cart');
    expect(message + advice).toContain('crat');
    const [waiting] = await ns.waitForStuck();
    await ns.waitForEvent('ServiceMissing', 'Pod', waiting!.metadata.name);

    await lab.api.patch(objectPath(mistyped), { spec: { selector: { app: 'cart' } } });
    await ns.waitForRunning();
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(operator.serviceWrites(ns.name)).toEqual([]);
  });

  test('as NameInvalid when the Pod dictates an impossible name', async () => {
    const ns = await lab.namespace('name-invalid');
    await lab.api.create(deployment(ns.name, 'dotted', { consul: { 'kubernetes-service': 'api.v2' } }));
    const { message, advice } = await heldFor('NameInvalid', ns, 'dotted');
    expect(message + advice).toContain('api.v2');
  });

  test("as NameInUse rather than join another namespace's service, until connect-service is set", async () => {
    const production = await lab.namespace('production');
    await lab.api.create(service(production.name, 'billing'));
    await lab.api.create(deployment(production.name, 'billing'));
    await production.waitForRunning();

    const ns = await lab.namespace('staging');
    await lab.api.apply(deployment(ns.name, 'billing'));
    expect((await heldFor('NameInUse', ns, 'billing')).advice).toContain('connect-service');

    await lab.api.apply(deployment(ns.name, 'billing', { consul: { 'connect-service': 'billing-staging' } }));
    await lab.kubectl('rollout', 'status', '-n', ns.name, 'deployment/billing');
    await eventually(
      'only the new name',
      async () => (await lab.consulK8s.serviceNames(ns.name)).join() === 'billing-staging',
    );
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(lab.consulK8s.deregistered(ns.name).map((entry) => entry.Service)).not.toContain('billing');
  });

  test("as NameInUse when a hook's Job would take its chart's name", async ({ skip }) => {
    skip(!lab.consulK8s.plays({ acls: true }), STAND_IN_ONLY);
    const ns = await lab.namespace('hook');
    lab.consulK8s.configure(ns.name, { acls: true });
    await lab.api.create(serviceAccount(ns.name, 'wiki'));
    await lab.api.create(job(ns.name, 'wiki-migrate', { spec: { serviceAccountName: 'wiki' } }));
    expect((await heldFor('NameInUse', ns, 'wiki-migrate')).advice).toContain('connect-service');
  });

  test.for([
    { neighbour: 'host-network', options: { spec: { hostNetwork: true } } },
    { neighbour: 'bad-upstream', options: { consul: { 'connect-service-upstreams': 'db' } } },
    { neighbour: 'other-workload', options: {} },
  ])('as NoSafeSelector when its labels also match a Pod: $neighbour', async ({ neighbour, options }) => {
    const ns = await lab.namespace(`beside-${neighbour}`);
    const labels = { team: 'search' };
    const other = pod(ns.name, 'neighbour', { labels, ...options });
    // The neighbour's own Service would be no safer, and is not the subject here.
    other.metadata!.annotations!['meshhealth.dev/generate-service'] = 'false';
    await lab.api.create(other);
    await lab.api.create(deployment(ns.name, ns.name, { labels }));

    const { message, advice } = await heldFor('NoSafeSelector', ns, ns.name);
    expect(message + advice).toContain('neighbour');
  });

  test('as NoSafeSelector for a CronJob with no labels', async () => {
    const ns = await lab.namespace('no-labels');
    await lab.api.create(cronJob(ns.name, 'nightly', { labels: {} }));
    await ns.runCronJob('nightly', 'nightly-1');
    expect((await heldFor('NoSafeSelector', ns, 'nightly')).advice).toContain('label');
  });

  test('as OptedOut', async () => {
    const ns = await lab.namespace('opted-out');
    await lab.api.create(
      deployment(ns.name, 'manual', { annotations: { 'meshhealth.dev/generate-service': 'false' } }),
    );
    const { message, advice } = await heldFor('OptedOut', ns, 'manual');
    expect(message + advice).toContain('meshhealth.dev/generate-service');
  });

  test('as ServiceWasDeleted, until the command in its advice is run', async () => {
    const ns = await lab.namespace('lost');
    const lost = await lab.api.create(service(ns.name, 'orders'));
    await lab.api.create(deployment(ns.name, 'orders'));
    await ns.waitForRunning();
    await lab.api.delete(objectPath(lost));

    const { advice } = await heldFor('ServiceWasDeleted', ns, 'orders');
    expect(await operator.metric('meshhealth_services_deleted_total', { namespace: ns.name })).toBe(1);
    expect(await operator.metric('meshhealth_findings_held', { held: 'ServiceWasDeleted' })).toBe(1);

    const patches = commandsIn(advice).filter((command) => command.startsWith('kubectl patch meshhealth'));
    expect(patches).toHaveLength(1);
    await lab.shell(patches[0]!);
    await ns.waitForService('orders');
    await eventually('the Pod to be registered again', async () => (await lab.consulK8s.entries(ns.name)).length === 2);
  });

  test('but not as ServiceWasDeleted when the workload opts in', async () => {
    const ns = await lab.namespace('lost-opted-in');
    const lost = await lab.api.create(service(ns.name, 'stock'));
    await lab.api.create(deployment(ns.name, 'stock', { annotations: { 'meshhealth.dev/generate-service': 'true' } }));
    await ns.waitForRunning();
    await lab.api.delete(objectPath(lost));
    expect((await ns.waitForService('stock')).spec?.clusterIP).toBe('None');
  });

  test('as PermissionDenied, until the right is granted', async () => {
    const ns = await lab.namespace('denied');
    const args = [...SETTLE, '--namespaces', ns.name];
    const limited = await lab.startOperator({ name: 'limited', args, denied: ['create services'] });
    await lab.api.create(deployment(ns.name, 'mailer'));

    const { message, advice } = await limited.waitForFinding({ name: 'mailer', held: 'PermissionDenied' });
    expect(message + advice).toMatch(/create.*services/i);
    expect(await ns.serviceNames()).toEqual([]);

    await grantAccess(lab.controlPlane, limited.name);
    await ns.waitForRunning();
  });

  test('as ObserveOnly with --repair none, and its advice makes the Service by hand', async () => {
    const ns = await lab.namespace('observed');
    const args = [...SETTLE, '--namespaces', ns.name, '--repair', 'none'];
    const observer = await lab.startOperator({ name: 'observer', args });
    await lab.api.create(deployment(ns.name, 'watched'));

    const { message, advice } = await heldFor('ObserveOnly', ns, 'watched', observer);
    expect(message).toContain('--repair');
    expect(await observer.condition('Healthy')).toBe('False');
    expect(await observer.metric('meshhealth_findings', { reason: 'ServiceMissing', namespace: ns.name })).toBe(1);

    await lab.shell(commandsIn(advice)[0]!);
    await ns.waitForRunning();
    await observer.waitForNoFinding({});
    expect(observer.serviceWrites(ns.name)).toEqual([]);
  });

  test('as Suspended, until the command in its advice is run', async () => {
    const ns = await lab.namespace('suspended');
    const metadata = { name: 'paused' };
    await lab.api.create({
      apiVersion: 'meshhealth.dev/v1alpha1',
      kind: 'MeshHealth',
      metadata,
      spec: { suspend: true },
    });
    await lab.api.create(deployment(ns.name, 'waiting'));
    const paused = await lab.startOperator({ name: metadata.name, args: [...SETTLE, '--namespaces', ns.name] });

    const { advice } = await heldFor('Suspended', ns, 'waiting', paused);
    const patches = commandsIn(advice).filter((command) => command.startsWith('kubectl patch meshhealth'));
    expect(patches).toHaveLength(1);
    await lab.shell(patches[0]!);
    await ns.waitForRunning();
    await eventually('the mesh to be healthy', async () => (await paused.condition('Healthy')) === 'True');
  });
});
