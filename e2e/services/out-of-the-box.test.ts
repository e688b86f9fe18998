// The main job, with the chart's own rights, policies and settings. Only Consul's address is the lab's.
import type { V1Service, V1ServiceSpec } from '@kubernetes/client-node';
import { beforeAll, describe, expect, test } from 'vitest';
import { discover } from '../lab/consul/catalog.ts';
import { Release } from '../lab/chart.ts';
import { eventually, objectPath, pod, type PodOptions } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';
import { app, deploy, front, HTTP, listening, marked, V0, type Setup } from '../setups/setup.ts';
import { watchPods } from '../setups/takeover.ts';

const PORTS = { ports: [{ port: 80, targetPort: 8080 }] };
const OURS = /meshhealth|ownerReferences|service-sync/;

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });
const release = new Release(lab, 'meshhealth');
await release.install({ consul: { addresses: [new URL(lab.consulServer.url).host] } });
const operator = await release.startOperator();

/** Running Pods on a generated Service, all named after their namespace. */
async function stage(name: string, options: PodOptions = {}, injector?: Setup['injector']) {
  const workload = app(name, { replicas: 2, spec: listening(HTTP), ...options });
  const ns = await deploy(lab, name, { injector, objects: () => [workload] });
  await ns.waitForRunning('', 2);
  const path = objectPath(front(name));
  const read = () => lab.api.get<V1Service>(path);
  const [generated, expectNoneLeft] = await Promise.all([read(), watchPods(lab, name)]);
  return {
    ns,
    path,
    read,
    generated,
    expectNoneLeft,
    apply: (manifest: object, ...flags: string[]) =>
      lab.controlPlane.kubectl(['apply', '-f', '-', ...flags], JSON.stringify(manifest)),
    handedOver: () =>
      eventually(`${name} to be handed over`, async () => {
        const now = await read();
        expect(JSON.stringify(now, (key, value) => (key === 'managedFields' ? undefined : value))).not.toMatch(OURS);
        expect(now.metadata.uid).toBe(generated.metadata.uid);
        return now;
      }),
    /** The garbage collector hears of the Service and the ReplicaSet at once, and of the Pods only afterwards. */
    deleteWorkload: async () => {
      await lab.api.delete(objectPath(workload));
      await eventually('the Pods to go', async () => (await ns.pods()).length === 0);
    },
  };
}

/** What the API server makes of the manifest where no Service is in its way, but for what it allocates. */
async function expectAsWritten({ spec }: V1Service, manifest: V1Service) {
  const path = `/api/v1/namespaces/${manifest.metadata?.namespace}/services?dryRun=All`;
  const fresh = await lab.api.request<V1Service>('POST', path, marked(manifest, { name: 'fresh' }));
  const comparable = (each?: V1ServiceSpec) =>
    JSON.parse(JSON.stringify(each).replaceAll(/"\d+(\.\d+){3}"|(?<="nodePort":)\d+/g, '"allocated"'));
  expect(comparable(spec)).toEqual(comparable(fresh.spec));
}

describe.concurrent('the operator', () => {
  test('finishes the rollout that an upgrade of consul-k8s leaves stuck, with no approval', async () => {
    const spec = { containers: [{ name: 'mailer', image: 'example/app:1', ports: [{ containerPort: 80 }] }] };
    const ns = await deploy(lab, 'mailer', {
      injector: { version: '0.24.0' },
      objects: (name) => [app(name, { spec })],
    });
    const [old] = await ns.waitForRunning();
    const callees = () => discover(lab.consulServer, 'mailer');
    await eventually('the old Pod to be found', async () => (await callees()).includes(`${old!.status?.podIP}:80`));
    const { findings } = JSON.parse((await lab.meshhealth('check -n mailer -o json')).stdout);
    expect(findings).not.toContainEqual(expect.objectContaining({ reason: 'ServiceMissing' }));

    lab.consulK8s.configure(ns.name, { version: '0.33.0' });
    await lab.kubectl('-n', ns.name, 'rollout', 'restart', 'deployment', 'mailer');
    const [next] = await ns.waitForRunning(`pod-template-hash!=${old!.metadata.labels?.['pod-template-hash']}`);
    await ns.waitForRollout('mailer');
    await eventually('the new Pod alone', async () => (await callees()).join() === `${next!.status?.podIP}:80`);
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(operator.serviceWrites(ns.name)).toEqual(['create mailer']);
  });

  const SERVER_SIDE = ['--server-side'];
  const LOCAL = { ...PORTS, internalTrafficPolicy: 'Local', ipFamilyPolicy: 'PreferDualStack' };
  const named = { ports: [{ name: 'http', port: 80, targetPort: 8080 }] };
  test.for<[string, Partial<V1ServiceSpec>, string[], Setup['injector']?]>([
    ['plain', PORTS, []],
    [
      'server-side',
      { ...PORTS, ipFamilyPolicy: 'PreferDualStack', type: 'ClusterIP', selector: { app: 'server-side', tier: 'a' } },
      SERVER_SIDE,
    ],
    ['narrower', LOCAL, []],
    ['headless', { ...PORTS, clusterIP: 'None' }, []],
    [
      'headless-server-side',
      { ...PORTS, clusterIP: 'None', selector: { app: 'headless-server-side', tier: 'a' } },
      SERVER_SIDE,
    ],
    ['addressed', PORTS, [], V0],
    ['balanced', { ...PORTS, type: 'LoadBalancer' }, [], V0],
    [
      'node-port',
      { ...named, type: 'NodePort', selector: { app: 'node-port', tier: 'a' } },
      [...SERVER_SIDE, '--field-manager=flux', '--force-conflicts'],
      V0,
    ],
  ])('gives a team the Service that it applies over ours: %s', async ([name, spec, flags, injector]) => {
    const staged = await stage(name, { labels: { app: name, tier: 'a' } }, injector);
    const labels = { 'app.kubernetes.io/managed-by': 'kustomize' };
    const manifest = marked(front(name, '', spec), name === 'narrower' ? { labels } : {});
    await staged.apply(manifest, ...flags);

    const theirs = await staged.handedOver();
    await expectAsWritten(theirs, manifest);
    expect(theirs.metadata.labels).toEqual(manifest.metadata?.labels);
    await staged.expectNoneLeft(8080, spec.clusterIP === 'None');
    await operator.waitForNoFinding({ namespace: name });
    // No field is still ours to conflict over.
    await staged.apply(front(name, '', { ...spec, selector: { app: name }, sessionAffinity: 'ClientIP' }), ...flags);
    await staged.deleteWorkload();
    expect((await staged.read()).metadata.uid).toBe(staged.generated.metadata.uid);
  });

  test('leaves a Service headless that is applied with no ports, or edited, until ports are applied', async () => {
    const { ns, apply, handedOver, read, path, expectNoneLeft } = await stage('portless');
    await apply(front('portless', '', { ports: undefined }));
    await ns.waitForEvent('ServiceHandedOver', 'Service', ns.name);
    expect((await read()).metadata.ownerReferences).toBeUndefined();
    await lab.api.patch(path, { spec: { ports: [{ port: 80 }] } });
    await operator.waitForFinding({ namespace: 'portless', reason: 'ServiceLeftHeadless' });
    expect((await read()).spec?.clusterIP).toBe('None');

    await apply(front('portless', '', PORTS));
    await handedOver();
    await expectNoneLeft(8080);
  });

  test('keeps the generated keys of a selector for as long as they keep out a Pod that must have no Service', async () => {
    const { ns, apply, handedOver, read } = await stage('guarded', { labels: { app: 'guarded', tier: 'a' } });
    const consul = { 'connect-service-upstreams': 'db' };
    const crasher = await lab.api.create(pod(ns.name, 'crasher', { labels: { app: 'guarded' }, consul }));
    await ns.waitForStuck();
    await apply(front(ns.name, '', { ...PORTS, clusterIP: 'None' }));

    await operator.waitForFinding({ namespace: ns.name, reason: 'ServiceSuperseded' });
    const { metadata, spec } = await read();
    expect([metadata.ownerReferences, spec?.selector]).toEqual([undefined, { app: 'guarded', tier: 'a' }]);
    await lab.api.delete(objectPath(crasher));
    expect((await handedOver()).spec?.selector).toEqual({ app: 'guarded' });
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });
});

describe('while repairs are suspended', () => {
  let taken: Awaited<ReturnType<typeof stage>>;
  let headless: typeof taken;

  beforeAll(async () => {
    [taken, headless] = await Promise.all([stage('taken', { labels: { app: 'taken', tier: 'a' } }), stage('chosen')]);
    await operator.patchSpec({ suspend: true });
    await lab.api.create(pod(taken.ns.name, 'waiting'));
    await operator.waitForFinding({ name: 'waiting', held: 'Suspended' });
    await lab.kubectl('-n', 'taken', 'delete', 'pod', 'waiting');
    await taken.apply(marked(front('taken', '', PORTS), { labels: { team: 'a' } }));
    await headless.apply(front('chosen', '', { ...PORTS, clusterIP: 'None' }), '--server-side');
  });

  const HALFWAY = {
    type: 'ExternalName',
    externalName: 'handover.meshhealth.invalid',
    clusterIP: null,
    clusterIPs: null,
    ipFamilies: null,
    ipFamilyPolicy: null,
  };
  const tried = async (path: string, patch: object) =>
    (await release.client()).patch(`${path}?dryRun=All&fieldManager=meshhealth`, patch).then(
      () => 'allowed',
      (error: unknown) => (/403 .*meshhealth-fence/.test(String(error)) ? 'refused' : String(error)),
    );

  test.for<[string, string, object]>([
    ['allowed', 'drop its owner', { metadata: { ownerReferences: null } }],
    ['allowed', 'drop its label', { metadata: { labels: { 'meshhealth.dev/instance': null } } }],
    ['allowed', 'drop a key of the selector', { spec: { selector: { tier: null } } }],
    ['allowed', 'start on the way to a cluster IP', { spec: HALFWAY }],
    ['refused', "drop the team's label", { metadata: { labels: { team: null } } }],
    ['refused', 'add an annotation', { metadata: { annotations: { note: 'x' } } }],
    [
      'refused',
      'add an owner',
      { metadata: { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'x', uid: 'x' }] } },
    ],
    ['refused', 'add a finalizer', { metadata: { finalizers: ['example.com/x'] } }],
    ['refused', 'forget who else manages it', { metadata: { managedFields: [{}] } }],
    ['refused', 'change the selector', { spec: { selector: { app: 'other' } } }],
    ['refused', 'drop the selector', { spec: { selector: null } }],
    ['refused', 'change a port', { spec: { ports: [{ port: 81 }] } }],
    ['refused', 'add an address', { spec: { externalIPs: ['192.0.2.1'] } }],
    ['refused', 'point it elsewhere', { spec: { ...HALFWAY, externalName: 'db.example' } }],
  ])('the operator is %s to %s', async ([verdict, , patch]) => {
    expect(await tried(taken.path, patch)).toBe(verdict);
  });

  test('the operator may not take the address from a Service that asked to be headless', async () => {
    expect(await tried(headless.path, { spec: HALFWAY })).toBe('refused');
  });

  test('a Service that was applied over is reported, and outlasts its workload, but not kubectl delete', async () => {
    await operator.waitForFinding({ namespace: 'taken', reason: 'ServiceLeftHeadless' });
    await taken.deleteWorkload();
    expect((await taken.read()).metadata.ownerReferences).toHaveLength(1);
    await lab.kubectl('-n', 'chosen', 'delete', 'service', 'chosen');

    await operator.patchSpec({ suspend: false });
    expect((await taken.handedOver()).spec?.clusterIP).toMatch(/^\d/);
  });
});
