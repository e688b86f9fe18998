import { describe, expect, test } from 'vitest';
import {
  cronJob,
  daemonSet,
  deployment,
  eventually,
  job,
  objectPath,
  pod,
  serviceAccount,
  STAND_IN_ONLY,
  statefulSet,
} from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab({ consulK8s: true });
const operator = await lab.startOperator({
  args: ['--service-settle', '1s', '--exclude-namespaces', 'default-settle'],
});

describe.concurrent('a mesh Pod with no Service', () => {
  test.for([
    { kind: 'Deployment', build: deployment, pods: 1 },
    { kind: 'StatefulSet', build: statefulSet, pods: 1 },
    { kind: 'DaemonSet', build: daemonSet, pods: 2 },
    { kind: 'Job', build: job, pods: 1 },
    { kind: 'CronJob', build: cronJob, pods: 1 },
    { kind: 'Pod', build: pod, pods: 1 },
  ])('starts once its $kind gets one, which goes with the workload', async ({ kind, build, pods }) => {
    const name = kind.toLowerCase();
    const ns = await lab.namespace(name);
    const consul = { 'connect-service-upstreams': 'db:5432:dc2' };
    const workload = await lab.api.create(build(ns.name, name, { consul }));
    if (kind === 'CronJob') await ns.runCronJob(name, 'first');

    await ns.waitForRunning('', pods);
    const { metadata, spec } = await ns.waitForService(name);
    expect(spec?.clusterIP).toBe('None');
    expect(spec?.selector).toEqual(
      kind === 'Job' ? { 'batch.kubernetes.io/controller-uid': workload.metadata.uid } : { app: name },
    );
    expect(spec?.ports ?? []).toEqual([]);
    expect(spec?.publishNotReadyAddresses ?? false).toBe(false);
    expect(metadata).toMatchObject({
      labels: { 'app.kubernetes.io/managed-by': 'meshhealth', 'meshhealth.dev/instance': 'cluster' },
      annotations: { 'consul.hashicorp.com/service-sync': 'false' },
      ownerReferences: [{ kind, name, uid: workload.metadata.uid }],
    });
    expect(await lab.consulK8s.serviceNames(ns.name)).toEqual([name]);
    expect(await ns.waitForEvent('ServiceCreated', kind, name)).toMatchObject({ type: 'Normal' });
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(operator.serviceWrites(ns.name)).toEqual([`create ${name}`]);

    await lab.api.delete(objectPath(workload));
    await ns.waitForNoService(name);
    await ns.witness();
    expect(await ns.serviceNames()).toEqual(['witness']);
  });

  test("gets one that belongs to another controller's resource", async () => {
    const ns = await lab.namespace('custom');
    await lab.api.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'runners.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { kind: 'Runner', plural: 'runners' },
        versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
      },
    });
    const type = { apiVersion: 'example.com/v1', kind: 'Runner' };
    const runner = await eventually('the CRD', () =>
      lab.api.create({ ...type, metadata: { namespace: ns.name, name: 'builds' } }),
    );
    const owner = { ...type, name: 'builds', uid: runner.metadata.uid };
    const worker = pod(ns.name, 'builds-x7k2p', { labels: { runner: 'builds' } });
    worker.metadata!.ownerReferences = [{ ...owner, controller: true }];
    await lab.api.create(worker);

    await ns.waitForRunning();
    expect((await ns.waitForService('builds')).metadata.ownerReferences).toMatchObject([owner]);
  });

  test('waits five seconds by default, for the Service that its own chart may bring', async () => {
    const ns = await lab.namespace('default-settle');
    const patient = await lab.startOperator({ name: 'patient', args: ['--namespaces', ns.name] });
    const created = await lab.api.create(pod(ns.name, 'patient'));
    await patient.waitForFinding({ reason: 'ServiceMissing', held: 'Settling' });

    const { metadata } = await ns.waitForService('patient');
    const waited = +new Date(metadata.creationTimestamp!) - +new Date(created.metadata.creationTimestamp!);
    expect(waited).toBeGreaterThanOrEqual(5000);
    expect(metadata.labels).toMatchObject({ 'meshhealth.dev/instance': 'patient' });
    await ns.waitForRunning();
  });
});

describe.concurrent('a generated Service', () => {
  test.for([
    { kind: 'Deployment', build: deployment },
    { kind: 'StatefulSet', build: statefulSet },
    { kind: 'DaemonSet', build: daemonSet },
  ])('survives the rollout of a $kind untouched', async ({ kind, build }) => {
    const ns = await lab.namespace(`rollout-${kind.toLowerCase()}`);
    await lab.api.apply(build(ns.name, ns.name, { replicas: 2 }));
    await ns.waitForRunning('', 2);
    const before = await ns.waitForService(ns.name);

    await lab.api.apply(build(ns.name, ns.name, { replicas: 2, image: 'example/app:2' }));
    await ns.waitForPods(
      'updated',
      ({ spec, status }) => spec?.containers.at(-1)?.image === 'example/app:2' && status?.phase === 'Running',
      '',
      2,
    );
    expect(await ns.services()).toEqual([before]);
    expect(operator.serviceWrites(ns.name)).toEqual([`create ${ns.name}`]);
  });

  test('serves every run of a CronJob', async () => {
    const ns = await lab.namespace('cron-runs');
    await lab.api.create(cronJob(ns.name, 'report'));
    for (const run of ['monday', 'tuesday']) {
      await ns.runCronJob('report', run);
      const [running] = await ns.waitForRunning(`job-name=${run}`);
      await lab.kubelet.finish(running!);
      await lab.kubectl('wait', '-n', ns.name, '--for=condition=Complete', `job/${run}`);
    }
    await ns.witness();
    expect(operator.serviceWrites(ns.name)).toEqual(['create report', 'create witness']);
  });

  test('is withdrawn when its Job finishes', async () => {
    const ns = await lab.namespace('finished-job');
    await lab.api.create(job(ns.name, 'migrate'));
    const [running] = await ns.waitForRunning();
    const { metadata } = await ns.waitForService('migrate');

    await lab.kubelet.finish(running!);
    await ns.waitForNoService('migrate');
    await ns.waitForEvent('ServiceWithdrawn', 'Job', 'migrate');
    const deletes = operator.writes().filter(({ verb, namespace }) => verb === 'delete' && namespace === ns.name);
    expect(deletes).toMatchObject([
      { body: { preconditions: { uid: metadata.uid, resourceVersion: metadata.resourceVersion } } },
    ]);
  });

  test('is made for each run of a CronJob that has no labels but sets connect-service', async () => {
    const ns = await lab.namespace('cron-unlabelled');
    await lab.api.create(cronJob(ns.name, 'sweep', { labels: {}, consul: { 'connect-service': 'sweeper' } }));
    for (const run of ['sweep-1', 'sweep-2']) await ns.runCronJob('sweep', run);
    await ns.waitForRunning('', 2);
    const owners = (await ns.services()).flatMap(({ metadata }) => metadata.ownerReferences);
    expect(owners).toMatchObject([
      { kind: 'Job', name: 'sweep-1' },
      { kind: 'Job', name: 'sweep-2' },
    ]);
  });
});

describe.concurrent('the name of a generated Service', () => {
  const multiPort = { 'connect-service': 'shop,shop-admin', 'connect-service-port': '8080,9090' };

  test.for([
    { row: 'kubernetes-service', consul: { 'kubernetes-service': 'exact' }, services: ['exact'], inConsul: ['exact'] },
    { row: 'comma-list', consul: multiPort, services: ['shop', 'shop-admin'], inConsul: ['shop', 'shop-admin'] },
    { row: 'connect-service', consul: { 'connect-service': 'api' }, services: ['worker-mesh'], inConsul: ['api'] },
    { row: 'acls-on', acls: true, services: ['identity'], inConsul: ['identity'] },
    { row: 'acls-on-0x', acls: true, version: '0.48.0', account: 'elder', services: ['elder'], inConsul: ['elder'] },
    { row: 'acls-off', services: ['worker'], inConsul: ['worker'] },
  ])(
    'follows the rule for $row',
    async ({ row, consul, acls = false, account = 'identity', version = '1.9.11', services, inConsul }, { skip }) => {
      const settings = { acls, version, transparentProxy: false };
      skip(!lab.consulK8s.plays(settings), STAND_IN_ONLY);
      const ns = await lab.namespace(`name-${row}`);
      lab.consulK8s.configure(ns.name, settings);
      await lab.api.create(serviceAccount(ns.name, account));
      await lab.api.create(deployment(ns.name, 'worker', { consul, spec: { serviceAccountName: account } }));

      await ns.waitForRunning();
      expect(await ns.serviceNames()).toEqual(services);
      expect(await lab.consulK8s.serviceNames(ns.name)).toEqual(inConsul);
      expect(lab.consulK8s.harm(ns.name)).toEqual([]);
    },
  );
});
