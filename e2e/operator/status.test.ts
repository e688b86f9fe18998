// Nothing that the API server accepts may freeze the status or hide a finding.
import { describe, expect, test } from 'vitest';
import { codeBlocks, documented } from '../lab/docs.ts';
import { eventually, pod } from '../lab/index.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import { startPrometheus } from '../lab/prometheus.ts';
import type { Exchange } from '../lab/proxy.ts';
import { useLab } from '../lab/shared.ts';
import {
  argsFor,
  conditionsIn,
  fault,
  HOST_NETWORK,
  read,
  readYaml,
  stage,
  statusWrites,
  waitForReady,
} from '../setups/status.ts';

const UNAVAILABLE = { status: 503, body: '{"message":"etcd is busy"}' };

const lab = await useLab();

const isStatusWrite = ({ path }: Exchange) => path.endsWith('/status');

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

test('a compaction of etcd, which ends the watch on Events, changes no condition', async () => {
  const kube = await lab.kubeProxy();
  // The watch lasts half an hour. Until the compaction each one ends at once, so that the next starts from before it.
  const isWatch = ({ path, query }) => path.endsWith('/events') && query.has('watch');
  const letItLast = kube.add({ match: isWatch, answer: { status: 200, body: '' } });
  const { ns, operator } = await stage(lab, 'compacted', { through: { kube } });
  const before = statusWrites(operator).length;
  const lists = () =>
    kube.exchanges.filter(
      ({ method, path, query }) =>
        method === 'GET' && path.endsWith('/events') && !query.has('watch') && query.get('limit') !== '1',
    ).length;
  const listed = lists();
  const { metadata } = await lab.api.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: ns.name, name: 'a' },
  });
  await lab.controlPlane.etcdctl('compact', metadata.resourceVersion);
  letItLast();
  await eventually('a new list', () => lists() > listed, { timeoutMs: 60_000 });
  await ns.witness();
  await operator.waitForFinding({ reason: 'SidecarMissing' });
  expect(operator.logs().filter(({ msg }) => String(msg).includes('cannot see'))).toEqual([]);
  expect(conditionsIn(statusWrites(operator).slice(before)).filter((each) => each.includes('Unknown'))).toEqual([]);
});

test("a step of the operator's clock ends no Lease, and shows in no time that it writes", async () => {
  const ns = await lab.namespace('stepped');
  const step = 'const { now } = Date; process.on("SIGUSR2", () => { Date.now = () => now() + 3600000; });';
  const operator = await lab.startOperator({
    name: ns.name,
    args: [...argsFor(ns.name), '--leader-elect', '--leader-election-namespace', ns.name],
    env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(step)}` },
  });
  await waitForReady(operator, 'KubernetesOnly');
  operator.process.signal('SIGUSR2');
  await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
  const { since } = await operator.waitForFinding({ name: 'host' });
  const { heartbeat } = (await read(lab, ns.name)).status;
  expect(Math.max(Date.parse(since), Date.parse(heartbeat))).toBeLessThanOrEqual(Date.now() + 5000);
  await ns.witness();
});

describe.concurrent('the status', () => {
  test('shows a Pod whose owner has an overlong kind and an odd name, and so does an Event', async () => {
    const { ns, operator } = await stage(lab, 'long');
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
    const { ns, operator } = await stage(lab, 'refused');
    const allow = await refuseUnless(ns.name, 'size(object.status.findings) == 0');
    await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
    expect(await waitForReady(operator, 'StatusRefused')).toMatchObject({
      status: 'False',
      message: expect.stringContaining('not here'),
    });
    const { status } = await read(lab, ns.name);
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

  test('that cannot be written shows in a metric, as refused Events do, and a lost reply is not another writer', async () => {
    const kube = await lab.kubeProxy();
    const { ns, operator } = await stage(lab, 'failing', { through: { kube }, denied: ['create events'] });
    const endFault = kube.add({ match: isStatusWrite, answer: UNAVAILABLE });
    await lab.api.create(pod(ns.name, 'host', HOST_NETWORK));
    await eventually('the metric', async () => (await fault(operator, 'failing')) === 1);
    endFault();
    await operator.waitForFinding({ name: 'host' });
    await eventually('the metric to clear', async () => (await fault(operator, 'failing')) === 0);
    await eventually(
      'the count',
      async () => (await operator.metric('meshhealth_events_dropped_total', { cause: 'failed' })) > 0,
    );

    kube.add({ match: isStatusWrite, times: 1, drop: true });
    for (const name of ['first', 'second']) {
      await lab.api.create(pod(ns.name, name, HOST_NETWORK));
      await operator.waitForFinding({ name });
    }
    expect(await operator.condition('Ready')).toBe('True');
  });

  test('reports a second operator of the same name, and is not green', async () => {
    const { ns, operator } = await stage(lab, 'cluster');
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

  test('is not written again for the same refusal of a repair', async () => {
    const { ns, operator } = await stage(lab, 'quota');
    await lab.kubectl('create', 'quota', 'none', '--hard', 'services=0', '--namespace', ns.name);
    const hard = { services: '0' };
    await lab.api.patch(`/api/v1/namespaces/${ns.name}/resourcequotas/none/status`, { status: { hard, used: hard } });
    await lab.api.create(pod(ns.name, 'web'));
    const tries = (least: number) =>
      eventually(`${least} tries`, () => operator.serviceWrites(ns.name).length >= least);
    await tries(2);
    const { recentRepairs } = await eventually('the record', async () => {
      const { status } = await read(lab, ns.name);
      return status.recentRepairs.length > 0 && status;
    });
    expect(recentRepairs).toMatchObject([{ outcome: 'failed', message: expect.stringContaining('exceeded quota') }]);
    await tries(5);
    expect((await read(lab, ns.name)).status.recentRepairs).toEqual(recentRepairs);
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

test("Flux's health check, as the manual has it, follows Ready", async () => {
  const [, expression] = /current: (.*)/.exec(codeBlocks('docs/gitops.md').at(-1)!.text)!;
  const name = 'flux';
  const head = (kind: string) => ({ apiVersion: 'admissionregistration.k8s.io/v1', kind, metadata: { name } });
  const resourceRules = [
    { apiGroups: ['meshhealth.dev'], apiVersions: ['*'], resources: ['meshhealths'], operations: ['UPDATE'] },
  ];
  const validations = [{ expression: `object.${expression}`, message: 'not current' }];
  const objectSelector = { matchLabels: { judged: 'true' } };
  await lab.api.create({
    ...head('ValidatingAdmissionPolicy'),
    spec: { matchConstraints: { resourceRules, objectSelector }, validations },
  });
  await lab.api.create({
    ...head('ValidatingAdmissionPolicyBinding'),
    spec: { policyName: name, validationActions: ['Deny'] },
  });
  const judge = (which: string) =>
    lab.api
      .patch(`${MESHHEALTHS}/${which}?dryRun=All`, { metadata: { labels: objectSelector.matchLabels } })
      .then(() => 'current', String);
  const blind = await lab.startOperator({ name: 'blind-consul', consulAddress: `${lab.addresses.next()}:8500` });
  const sound = await lab.startOperator({ name: 'sound', consulAddress: false });
  await eventually(
    'both',
    async () => (await blind.condition('Ready')) === 'False' && (await sound.condition('Ready')) === 'True',
  );
  await eventually('the policy', async () => (await judge('blind-consul')).includes('not current'));
  expect(await judge('sound')).toBe('current');
});
