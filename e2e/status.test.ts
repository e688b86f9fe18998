// Nothing that the API server accepts may lift a suspension, freeze the status or hide a finding.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { load } from 'js-yaml';
import { documented } from './lab/docs.ts';
import { eventually, pod, service, startLab, type Lab, type Operator } from './lab/index.ts';
import { MESHHEALTHS } from './lab/operator-access.ts';
import { bundle, type OperatorOptions } from './lab/operator.ts';
import { repositoryRoot } from './lab/processes.ts';
import { startPrometheus } from './lab/prometheus.ts';
import type { Exchange } from './lab/proxy.ts';
import { checkOutReleased } from './released/build.ts';
import { marked } from './setups/setup.ts';

/** JSON, which a scenario reads as it finds it. */
type Loose = ReturnType<typeof JSON.parse>;

const HOST_NETWORK = { spec: { hostNetwork: true } };
const UNAVAILABLE = { status: 503, body: '{"message":"etcd is busy"}' };

let lab: Lab;

beforeAll(async () => {
  lab = await startLab();
});
afterAll(() => lab?.stop());

const readYaml = (path: string): Loose => load(readFileSync(join(repositoryRoot, path), 'utf8'));
const argsFor = (name: string) => ['--namespaces', name, '--service-settle', '0'];
const read = (name: string) => lab.api.request<Loose>('GET', `${MESHHEALTHS}/${name}`);
const fault = (operator: Operator, cause: string) => operator.metric('meshhealth_status_fault', { cause });
const statusWrites = (operator: Operator) => operator.writes().filter(({ resource }) => resource.endsWith('/status'));
const isStatusWrite = ({ path }: Exchange) => path.endsWith('/status');

/** A green operator, with a namespace of its name. */
async function stage(name: string, options: OperatorOptions = {}) {
  const ns = await lab.namespace(name);
  const operator = await lab.startOperator({ name, args: argsFor(name), ...options });
  await eventually('a green status', async () => (await operator.condition('Healthy')) === 'True');
  return { ns, operator };
}

function waitForReady(operator: Operator, reason: string) {
  return eventually(`Ready to say ${reason}`, async () =>
    (await operator.status()).conditions?.find((each) => each.type === 'Ready' && each.reason === reason),
  );
}

/** Has the API server refuse each status of one object for which the expression is false. */
async function refuseUnless(name: string, expression: string) {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const rule = { apiGroups: ['meshhealth.dev'], apiVersions: ['*'], operations: ['UPDATE'] };
  const spec = {
    matchConstraints: { resourceRules: [{ ...rule, resources: ['meshhealths/status'], resourceNames: [name] }] },
    validations: [{ expression: `request.options.?dryRun.orValue([]) == [] && (${expression})`, message: 'not here' }],
  };
  const policy = { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata: { name }, spec };
  const bound = { policyName: name, validationActions: ['Deny'] };
  const binding = { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata: { name }, spec: bound };
  await Promise.all([lab.api.create(policy), lab.api.create(binding)]);
  const dryRun = () => lab.api.patch(`${MESHHEALTHS}/${name}/status?dryRun=All`, { status: { summary: 'probe' } });
  await eventually('the policy to apply', () =>
    dryRun().then(
      () => false,
      (error) => /not here/.test(error.message),
    ),
  );
  return () => lab.kubectl('delete', 'validatingadmissionpolicybinding', name);
}

describe.concurrent('the spec', () => {
  test('an approval that cannot be read is reported and skipped, and the suspension beside it holds', async () => {
    const { ns, operator } = await stage('comma');
    const approvals = [{ reason: 'StaleNode', before: '2030-01-01T12:00:00,123456789+00:00' }];
    await operator.patchSpec({ suspend: true, approvals });
    const { message } = await eventually('the fault to be reported', async () =>
      (await operator.status()).conditions?.find((each) => each.message.includes('spec.approvals.0.before')),
    );
    expect(message).toContain('that approval is skipped');
    await lab.api.create(pod(ns.name, 'web'));
    await operator.waitForFinding({ name: 'web', held: 'Suspended' });
    expect((await read(ns.name)).status).toMatchObject({
      mode: 'suspended',
      summary: expect.stringContaining('cannot read 1 part of the spec'),
    });
    expect(operator.serviceWrites(ns.name)).toEqual([]);

    await operator.patchSpec({ suspend: false });
    await ns.waitForService('web');
  });

  test.for([true, false])('deleted with suspend: %s, the object comes back the same', async (suspend) => {
    const { ns, operator } = await stage(`deleted-${suspend}`);
    const { metadata } = await read(ns.name);
    await operator.patchSpec({ suspend });
    await lab.api.delete(`${MESHHEALTHS}/${ns.name}`);
    await lab.api.create(pod(ns.name, 'web'));
    await (suspend ? operator.waitForFinding({ name: 'web', held: 'Suspended' }) : ns.waitForService('web'));
    const back = await eventually('the object', () => read(ns.name));
    expect(back.metadata.uid).not.toBe(metadata.uid);
    expect(back.spec.suspend).toBe(suspend);
    await waitForReady(operator, 'KubernetesOnly');
    expect(await ns.serviceNames()).toEqual(suspend ? [] : ['web']);
  });

  test('a suspension that the watch has yet to show outlives the deletion too', async () => {
    const kube = await lab.kubeProxy();
    const { ns, operator } = await stage('lagging', { through: { kube } });
    const thaw = kube.add({ match: ({ path, query }) => path === MESHHEALTHS && query.has('watch'), freeze: true });
    await operator.patchSpec({ suspend: true });
    await lab.api.delete(`${MESHHEALTHS}/${ns.name}`);
    const seen = kube.exchanges.length;
    await lab.api.create(pod(ns.name, 'news', HOST_NETWORK));
    await eventually('the operator to miss the object', () =>
      kube.exchanges
        .slice(seen)
        .some(({ method, path, status }) => method === 'GET' && path.startsWith(MESHHEALTHS) && status === 404),
    );
    thaw();
    expect((await eventually('the object', () => read(ns.name))).spec.suspend).toBe(true);
  });
});

describe.concurrent('the status', () => {
  test('shows a Pod whose owner has an overlong kind and an odd name, and so does an Event', async () => {
    const { ns, operator } = await stage('long');
    const owned = pod(ns.name, 'web', HOST_NETWORK);
    const owner = { apiVersion: 'example.com/v1', kind: 'K'.repeat(513), name: 'A/b%😀', uid: 'u', controller: true };
    owned.metadata!.ownerReferences = [owner];
    await lab.api.create(owned);
    const { subject } = await operator.waitForFinding({ reason: 'HostNetworkInjected' });
    expect(subject).toMatchObject({ kind: `${'K'.repeat(511)}…`, name: owner.name });
    expect([await operator.condition('Ready'), await operator.condition('Healthy')]).toEqual(['True', 'False']);
    await ns.waitForEvent('HostNetworkInjected', owner.kind, owner.name);
  });

  test('is written in a smaller form while the whole is refused, and says so', async () => {
    const { ns, operator } = await stage('refused');
    const allow = await refuseUnless(ns.name, 'size(object.status.findings) == 0');
    await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
    expect(await waitForReady(operator, 'StatusRefused')).toMatchObject({
      status: 'False',
      message: expect.stringContaining('not here'),
    });
    const { status } = await read(ns.name);
    expect(status).toMatchObject({ findings: [], counts: { errors: 1 } });
    expect(status.omittedFindings).toBeGreaterThan(0);
    expect(await operator.condition('Healthy')).toBe('False');
    expect(await fault(operator, 'refused')).toBe(1);

    await allow();
    let news = 0;
    await eventually(
      'the whole status',
      async () => {
        await lab.api.create(pod(ns.name, `news-${news++}`, HOST_NETWORK));
        return (await operator.condition('Ready')) === 'True';
      },
      { intervalMs: 1000 },
    );
    await operator.waitForFinding({ name: 'host' });
    expect(await fault(operator, 'refused')).toBe(0);
  });

  test('that cannot be written at all shows in a metric', async () => {
    const kube = await lab.kubeProxy();
    const { ns, operator } = await stage('failing', { through: { kube } });
    const mend = kube.add({ match: isStatusWrite, answer: UNAVAILABLE });
    await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
    await eventually('the metric', async () => (await fault(operator, 'failing')) === 1);
    mend();
    await operator.waitForFinding({ name: 'host' });
    await eventually('the metric to clear', async () => (await fault(operator, 'failing')) === 0);
  });

  test('reports a second operator of the same name, and is not green', async () => {
    const { ns, operator } = await stage('cluster');
    const twin = await lab.startOperator({ name: ns.name, args: argsFor(ns.name) });
    for (const each of [operator, twin])
      await eventually('the metric', async () => (await fault(each, 'contested')) === 1);
    expect((await waitForReady(operator, 'AnotherWriter')).status).toBe('False');
    expect(await operator.condition('Healthy')).toBe('Unknown');

    const { groups } = readYaml('config/chart/files/alerts.yaml');
    const prometheus = await startPrometheus(lab, {
      groups,
      jobs: { meshhealth: [operator.metricsUrl] },
      speedUp: 400,
    });
    await prometheus.waitForFiring('MeshHealthStatusUnreliable', { cause: 'contested' });
    const diagnosis = documented('docs/runbooks.md', 'MeshHealthStatusUnreliable > Diagnosis');
    expect(await lab.shell(diagnosis.join('\n'))).toContain('a second operator');
  });

  test('does not take its own write, whose reply was lost, for another writer', async () => {
    const kube = await lab.kubeProxy();
    const { ns, operator } = await stage('lost-reply', { through: { kube } });
    kube.add({ match: isStatusWrite, times: 1, drop: true });
    for (const name of ['first', 'second']) {
      await lab.api.create(pod(ns.name, name, HOST_NETWORK));
      await operator.waitForFinding({ name });
    }
    expect(await operator.condition('Ready')).toBe('True');
  });

  test('is not written again for the same refusal of a repair', async () => {
    const { ns, operator } = await stage('quota');
    await lab.kubectl('create', 'quota', 'none', '--hard', 'services=0', '--namespace', ns.name);
    const hard = { services: '0' };
    await lab.api.patch(`/api/v1/namespaces/${ns.name}/resourcequotas/none/status`, { status: { hard, used: hard } });
    await lab.api.create(pod(ns.name, 'web'));
    const tries = (least: number) =>
      eventually(`${least} tries`, () => operator.serviceWrites(ns.name).length >= least);
    await tries(2);
    const { recentRepairs } = await eventually('the record', async () => {
      const { status } = await read(ns.name);
      return status.recentRepairs.length > 0 && status;
    });
    expect(recentRepairs).toMatchObject([{ outcome: 'failed', message: expect.stringContaining('exceeded quota') }]);
    await tries(5);
    expect((await read(ns.name)).status.recentRepairs).toEqual(recentRepairs);
  });

  test('counts the Events that are refused', async () => {
    const { ns, operator } = await stage('no-events', { denied: ['create events'] });
    await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
    await eventually(
      'the count',
      async () => (await operator.metric('meshhealth_events_dropped_total', { cause: 'failed' })) > 0,
    );
  });
});

describe.concurrent('on becoming the writer', () => {
  async function startAgainst(name: string, times: number) {
    const [ns, kube] = await Promise.all([lab.namespace(name), lab.kubeProxy()]);
    kube.add({ match: ({ path }) => path === `${MESHHEALTHS}/${name}`, times, answer: UNAVAILABLE });
    return { ns, operator: await lab.spawnOperator({ name, args: argsFor(name), through: { kube } }) };
  }

  test('it outlasts a 503', async () => {
    const { ns, operator } = await startAgainst('busy', 3);
    await operator.ready();
    await ns.witness();
    await waitForReady(operator, 'KubernetesOnly');
  });

  test('it can be stopped while it waits, and has repaired nothing', async () => {
    const { ns, operator } = await startAgainst('waiting', Infinity);
    await lab.api.create(pod(ns.name, 'web'));
    await eventually('the metric', async () => (await fault(operator, 'failing')) === 1);
    expect(await operator.stop()).toEqual({ code: 0, signal: null });
    expect(operator.serviceWrites(ns.name)).toEqual([]);
  });

  test('it exits on a refusal', async () => {
    const { process: child } = await lab.spawnOperator({ name: 'forbidden', denied: ['create meshhealths'] });
    expect((await child.exited).code).toBe(2);
    expect(child.stderr()).toMatch(/403.*role/);
  });
});

// These change the CRD, so they come last, and one by one.
describe('beside the CRD of another release', () => {
  async function installChanged(change: (schema: Loose) => void) {
    const crd = readYaml('crds/meshhealths.yaml');
    change(crd.spec.versions[0].schema.openAPIV3Schema.properties);
    await lab.api.apply(crd);
  }

  test("a later release's repairs and reasons are skipped by the operator and by approve", async () => {
    await installChanged(({ spec, status: { properties } }) => {
      spec.properties.approvals.items.properties.reason.enum.push('Later');
      properties.findings.items.properties.reason.enum.push('Later');
      properties.recentRepairs.items.properties.repair.enum.push('later');
      properties.ledger.properties.removals.items.properties.repair.enum.push('later');
    });
    const { name } = await lab.namespace('later');
    const time = new Date().toISOString();
    const approval = { reason: 'Later', before: time };
    const object = { apiVersion: 'meshhealth.dev/v1alpha1', kind: 'MeshHealth', metadata: { name } };
    await eventually('the CRD', () => lab.api.create({ ...object, spec: { approvals: [approval] } }));
    const subject = { kind: 'ConsulNode', name: 'a' };
    const finding = { severity: 'error', subject, message: '', advice: '', since: time, held: 'HasSessions' };
    const record = (repair: string) => ({ repair, subject, outcome: 'succeeded', message: '', time });
    const removal = (repair: string) => ({ repair, name: 'a', fingerprint: 'f', time, state: 'done' });
    const status = {
      heartbeat: time,
      omittedFindings: 0,
      findings: ['Later', 'StaleNode'].map((reason) => ({ reason, ...finding })),
      recentRepairs: ['later', 'nodes'].map(record),
      ledger: { removals: ['later', 'nodes'].map(removal) },
    };
    await lab.api.patch(`${MESHHEALTHS}/${name}/status`, { status });

    const command = [bundle, 'approve', '--kubeconfig', lab.controlPlane.kubeconfig, '--name', name];
    const approved = await lab.processes.run('approve', process.execPath, [...command, 'StaleNode', '--yes']);
    expect(approved).toMatchObject({ code: 0, stdout: expect.stringContaining('Skipped 1 finding') });
    expect((await read(name)).spec.approvals).toMatchObject([approval, { reason: 'StaleNode', name: 'a' }]);

    await waitForReady(await lab.startOperator({ name, args: argsFor(name) }), 'KubernetesOnly');
    expect((await read(name)).status).toMatchObject({
      recentRepairs: [record('nodes')],
      ledger: { removals: [removal('nodes')] },
    });
  });

  test('an earlier one prunes `unchecked` to no effect, and costs only the findings that it refuses', async () => {
    await installChanged(({ status: { properties } }) => {
      delete properties.unchecked;
      const { reason } = properties.findings.items.properties;
      reason.enum = reason.enum.filter((each: string) => each !== 'InvalidAnnotation');
    });
    await eventually('the CRD', async () => !('unchecked' in (await read('later')).status));
    const { ns, operator } = await stage('earlier');
    await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
    await operator.waitForFinding({ reason: 'HostNetworkInjected' });
    expect(await operator.condition('Ready')).toBe('True');
    expect(statusWrites(operator).filter(({ code }) => code !== 200)).toEqual([]);

    await lab.api.create(pod(ns.name, 'typo', { consul: { 'connect-inject': 'maybe' } }));
    await eventually('both to be counted', async () => (await read(ns.name)).status.counts.errors === 2);
    expect(await operator.findings({ reason: 'HostNetworkInjected' })).toHaveLength(1);
    expect((await read(ns.name)).status).toMatchObject({
      omittedFindings: 1,
      conditions: [{ status: 'True', message: expect.stringMatching(/lacks InvalidAnnotation.*Update the CRD/) }, {}],
    });
    expect(await fault(operator, 'refused')).toBe(0);
  });

  test("the last release's counts the findings of newer reasons, and stays ready", async () => {
    checkOutReleased(lab.processes.folder);
    await lab.kubectl('replace', '-f', join(lab.processes.folder, 'crds/meshhealths.yaml'));
    const { ns, operator } = await stage('released');
    const labels = { 'app.kubernetes.io/managed-by': 'meshhealth', 'meshhealth.dev/instance': ns.name };
    const marks = { labels, annotations: { 'meshhealth.dev/owner-uid': 'gone' } };
    await lab.api.create(marked(service(ns.name, 'orphan'), marks));
    await eventually('the orphan to be counted', async () => (await read(ns.name)).status.counts.warnings === 1);
    expect((await read(ns.name)).status).toMatchObject({
      findings: [],
      omittedFindings: 1,
      conditions: [{ status: 'True', message: expect.stringContaining('lacks ServiceOrphaned') }, { status: 'True' }],
    });

    await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
    await operator.waitForFinding({ reason: 'HostNetworkInjected' });
    expect(statusWrites(operator).filter(({ code }) => code === 422)).toHaveLength(1);
    expect(await operator.metric('meshhealth_status_fault')).toBe(0);
  });
});
