// A real API server calls a webhook that is down, is not trusted, or says no.
import { afterAll, expect, test } from 'vitest';
import { issue } from '../lab/authority.ts';
import { deployInjector, HOME, imageOf, INJECTOR, injectorDeployment, setBundle } from '../lab/consul-k8s/deployed.ts';
import {
  commandsIn,
  cronJob,
  daemonSet,
  deployment,
  eventually,
  job,
  pod,
  service,
  statefulSet,
} from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const GRACE = ['--grace', '3s'];

const lab = await useLab({ consulK8s: true, standIn: true });
const stopInjector = await deployInjector(lab);
const operator = await lab.startOperator({ args: GRACE });
afterAll(stopInjector);

async function checked(...args: string[]) {
  const findings = await lab.check([...GRACE, ...args].join(' '));
  return findings.map(({ reason, subject }) => `${reason} ${subject.name}`).toSorted();
}

const reported = async () =>
  (await operator.findings()).map(({ reason, subject }) => `${reason} ${subject.name}`).toSorted();

async function becomesHealthy() {
  await operator.waitForNoFinding({});
  await eventually('Healthy', async () => (await operator.condition('Healthy')) === 'True');
}

/** Waits for the finding to count them all, and for nothing else to be said. */
async function blocking(reason: string, workloads: number) {
  const finding = await eventually(`${reason} to count ${workloads}`, async () => {
    const found = await operator.waitForFinding({ reason });
    return found.message.includes(`blocks ${workloads} workload`) && found;
  });
  expect(await reported()).toEqual([`${reason} ${INJECTOR}`]);
  expect(await checked()).toEqual([`${reason} ${INJECTOR}`]);
  expect(await operator.condition('Healthy')).toBe('False');
  return finding;
}

test('a dead injector that blocks a dozen workloads is one finding', async () => {
  const ns = await lab.namespace('dozen');
  await lab.kubectl('-n', HOME, 'scale', 'deployment', INJECTOR, '--replicas', '0');
  await operator.waitForFinding({ reason: 'InjectorDown' });
  // It blocks Pods outside the mesh just the same.
  const options = { consul: { 'connect-inject': 'false' } };
  await Promise.all(
    Array.from({ length: 12 }, (_, index) => lab.api.create(deployment(ns.name, `app-${index}`, options))),
  );
  const { message, advice } = await blocking('InjectorDown', 12);
  expect(message).toContain(`Deployment ${HOME}/${INJECTOR}, is scaled to zero`);

  await lab.kubectl('-n', ns.name, 'scale', 'deployment', '--all', '--replicas', '0');
  await lab.shell(commandsIn(advice)[0]);
  await becomesHealthy();
});

test("a bundle that is another CA's, and then one that is empty", async () => {
  const ns = await lab.namespace('untrusted');
  await setBundle(lab, issue('stranger').cert);
  const probe = () => lab.api.request('POST', '/api/v1/namespaces/default/pods?dryRun=All', pod('default', 'probe'));
  await eventually('the API server to reject the certificate', async () =>
    /x509/.test(await probe().then(() => '', String)),
  );
  for (const name of ['one', 'two', 'three']) {
    await lab.api.create(service(ns.name, name, { clusterIP: 'None', ports: [] }));
    await lab.api.create(deployment(ns.name, name));
  }
  const { message, advice } = await blocking('InjectorUntrusted', 3);
  expect(message).toContain('x509: certificate signed by unknown authority');
  const restart = commandsIn(advice).find((command) => command.includes('restart'));
  await lab.shell(restart);
  await ns.waitForRunning('', 3);
  await becomesHealthy();

  await setBundle(lab, '');
  expect((await operator.waitForFinding({ reason: 'InjectorUntrusted' })).message).toContain('holds no certificate');
  await lab.shell(restart);
  await becomesHealthy();
});

test("a team's Events, and its copy of the injector's Deployment, raise nothing beyond its own objects", async () => {
  const ns = await lab.namespace('imitator');
  const copy = injectorDeployment('1.9.11');
  copy.metadata.namespace = ns.name;
  copy.spec.replicas = 0;
  await lab.api.create(copy);
  const [{ webhooks }] = await lab.api.list('/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations');
  await lab.api.create({
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace: ns.name, name: 'forged' },
    involvedObject: { apiVersion: 'example.com/v1', kind: 'Thing', namespace: ns.name, name: 'thing', uid: 'thing' },
    reason: 'FailedCreate',
    message: `Internal error occurred: failed calling webhook "${webhooks[0].name}": dial tcp: i/o timeout`,
    firstTimestamp: '2020-01-01T00:00:00Z',
    lastTimestamp: '2999-01-01T00:00:00Z',
  });
  await operator.waitForFinding({ reason: 'PodsRefused', name: 'thing' });
  expect([await reported(), await checked()]).toEqual([['PodsRefused thing'], ['PodsRefused thing']]);

  const { creationTimestamp } = (await lab.api.get(`/api/v1/namespaces/${ns.name}/events/forged`)).metadata;
  await eventually('a later second', () => Date.now() > new Date(creationTimestamp).getTime() + 1000);
  await lab.api.create(service(ns.name, 'admitted', { clusterIP: 'None', ports: [] }));
  await lab.api.create(deployment(ns.name, 'admitted'));
  await becomesHealthy();
  await lab.kubectl('-n', ns.name, 'delete', 'deployments', '--all');
});

test("every kind of owner is told in the webhook's words that its Pods are refused", async () => {
  const ns = await lab.namespace('refused');
  const options = { spec: { dnsConfig: { searches: ['example.com'] } } };
  const makers = { web: deployment, db: statefulSet, agent: daemonSet, once: job, nightly: cronJob };
  for (const [name, make] of Object.entries(makers)) {
    await lab.api.create(service(ns.name, name, { clusterIP: 'None', ports: [] }));
    await lab.api.create(make(ns.name, name, options));
  }
  await ns.runCronJob('nightly', 'nightly-1');
  const names = Object.keys(makers);
  const findings = await Promise.all(names.map((name) => operator.waitForFinding({ reason: 'PodsRefused', name })));
  for (const { message } of findings) expect(message).toMatch(/Consul's webhook refuses them: .*DNSConfig/i);
  expect(await checked('-n', ns.name)).toEqual(names.map((name) => `PodsRefused ${name}`).toSorted());

  for (const { advice } of findings) for (const command of commandsIn(advice).slice(0, 1)) await lab.shell(command);
  // A Job's template cannot be changed.
  await lab.kubectl('-n', ns.name, 'delete', 'jobs', '--all');
  await ns.waitForRunning('', 4);
  await becomesHealthy();
});

test('Pod Security that refuses the init container is named', async () => {
  const ns = await lab.namespace('strict', { 'pod-security.kubernetes.io/enforce': 'baseline' });
  await lab.api.create(deployment(ns.name, 'strict'));
  const { message, advice } = await operator.waitForFinding({ reason: 'PodsRefused', name: 'strict' });
  expect(message).toContain('NET_ADMIN');
  await lab.shell(commandsIn(advice)[0]);
  await ns.waitForRunning();
  await becomesHealthy();
});

test('after a rollback the installed version decides, and a restart ends the warning', async () => {
  const ns = await lab.namespace('stamped');
  lab.consulK8s.configure(ns.name, { version: '2.0.3' });
  await lab.api.create(service(ns.name, 'later', { clusterIP: 'None', ports: [] }));
  await lab.api.create(deployment(ns.name, 'later'));
  const { severity, message, advice } = await operator.waitForFinding({ reason: 'SidecarOutdated', name: 'later' });
  expect([severity, message]).toEqual([
    'warning',
    expect.stringContaining('by consul-k8s 2.0.3, and 1.9.11 is installed'),
  ]);
  expect(await checked('-n', ns.name)).toEqual(['SidecarOutdated later']);

  // Its own version would take this list of ports. The one that is installed crashes on it.
  await lab.api.create(deployment(ns.name, 'ports', { consul: { 'connect-service-port': '80,90' } }));
  await operator.waitForFinding({ reason: 'InvalidAnnotation', name: 'ports' });
  expect(await checked('-n', ns.name)).toContain('InvalidAnnotation ports');
  expect(operator.serviceWrites(ns.name)).toEqual([]);

  await lab.kubectl('-n', HOME, 'set', 'image', 'deployment', INJECTOR, `main=${imageOf('2.0.3')}`);
  await ns.waitForService('ports');
  await operator.waitForNoFinding({ namespace: ns.name });

  // Now the others are the outdated ones.
  const older = await operator.waitForFinding({ reason: 'SidecarOutdated', name: 'one' });
  expect(older.advice).toBe(advice.replace('stamped', 'untrusted').replace('later', 'one'));
  lab.consulK8s.configure('untrusted', { version: '2.0.3' });
  await lab.shell(commandsIn(older.advice)[0]);
  await operator.waitForNoFinding({ name: 'one' });
});

test('an install that lacks some rights lists what it cannot check, and is ready', async () => {
  const denied = ['list mutatingwebhookconfigurations', 'list events', 'watch events', 'list cronjobs'];
  const earlier = await lab.startOperator({ name: 'earlier', denied, args: ['--repair', 'none'] });
  await eventually('Healthy', async () => (await earlier.condition('Healthy')) === 'True');
  const { unchecked, sources } = await earlier.status();
  expect(await earlier.condition('Ready')).toBe('True');
  expect(sources.filter(({ up }) => !up)).toEqual([]);
  expect(unchecked).toEqual(
    expect.arrayContaining([
      { reason: 'InjectorDown', why: expect.stringContaining('list on mutatingwebhookconfigurations') },
      { reason: 'AnnotationMisplaced', why: expect.stringContaining('cronjobs') },
      { reason: 'PodsRefused', why: expect.stringContaining('list, watch on events') },
    ]),
  );
});
