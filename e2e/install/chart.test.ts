import { once } from 'node:events';
import { createServer } from 'node:https';
import { describe, expect, test } from 'vitest';
import { OPERATOR_NAMESPACE } from '../lab/kubernetes/audit.ts';
import { Release } from '../lab/chart.ts';
import { markWebhook } from '../lab/consul-k8s/release.ts';
import {
  cronJob,
  daemonSet,
  deployment,
  eventually,
  service,
  statefulSet,
  type Namespace,
  type Operator,
} from '../lab/index.ts';
import { registerLeftover } from '../lab/consul/leftover.ts';
import { useLab } from '../lab/shared.ts';

const CRD = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/meshhealths.meshhealth.dev';

const releases: Release[] = [];

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });
const home = await lab.namespace(OPERATOR_NAMESPACE, { 'pod-security.kubernetes.io/enforce': 'restricted' });
lab.consulK8s.configure(home.name, { injectByDefault: true });
// Consul is installed beside us, where a release with listed namespaces may read its workloads.
await markWebhook(lab, OPERATOR_NAMESPACE);
const first = new Release(lab, 'meshhealth');
const notes = await first.install();

const inLab = () => ({ consul: { addresses: [new URL(lab.consulServer.url).host] }, settle: { services: '1s' } });

async function installBeside(name: string, values: object) {
  const release = new Release(lab, `meshhealth-${name}`);
  await release.install({ ...inLab(), name, crds: { enabled: false }, ...values });
  releases.push(release);
  return { release, operator: await release.startOperator() };
}

/** One workload for each kind of owner that the roles must let it read. */
async function expectRepairs(ns: Namespace, operator: Operator) {
  // One name is one Consul service, whichever namespace it is in.
  const named = (kind: string) => `${ns.name}-${kind}`;
  const workloads = [deployment, statefulSet, daemonSet, cronJob].map((make) =>
    make(ns.name, named(make.name.toLowerCase())),
  );
  await Promise.all(workloads.map((workload) => lab.api.create(workload)));
  await ns.runCronJob(named('cronjob'), 'cronjob-1');
  for (const { kind, metadata } of workloads) {
    expect((await ns.waitForService(metadata!.name!)).metadata.ownerReferences).toMatchObject([{ kind }]);
    await ns.waitForEvent('ServiceCreated', kind!, metadata!.name!);
  }
  await ns.waitForRunning(`app=${named('deployment')}`);
  await expectNothingRefused(operator);
}

async function expectNothingRefused(operator: Operator) {
  await eventually('Ready', async () => (await operator.condition('Ready')) === 'True');
  await eventually('the survey', async () => (await operator.condition('Healthy')) !== 'Unknown');
  expect(await operator.metric('rest_client_requests_total', { code: '200' })).toBeGreaterThan(0);
  expect(((await operator.status()).unchecked ?? []).filter(({ why }) => why.includes('not granted'))).toEqual([]);
  expect(await operator.metric('rest_client_requests_total', { code: '403' })).toBe(0);
  expect(operator.writes().filter(({ code }) => code === 403)).toEqual([]);
  expect(operator.writes().map(({ resource }) => resource)).toContain('leases');
}

describe('an install with default values', () => {
  test('has two Pods that pass the restricted level and stay out of the mesh', async () => {
    const pods = await home.waitForRunning('app.kubernetes.io/instance=meshhealth', 2);
    for (const { spec } of pods) {
      expect(spec).toMatchObject({ serviceAccountName: 'meshhealth', containers: [{ name: 'meshhealth' }] });
    }
    expect(await lab.kubectl('get', 'pdb', '-n', home.name, '-o=name')).toBe('poddisruptionbudget.policy/meshhealth\n');
    expect(notes).toContain('kubectl get meshhealth cluster');
    expect(notes).not.toContain('WARNING');

    const spec = structuredClone(pods[0]!.spec!);
    delete spec.containers[0]!.securityContext;
    const { annotations } = pods[0]!.metadata;
    const lax = { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: home.name, name: 'lax', annotations }, spec };
    await expect(lab.api.create(lax)).rejects.toThrow('violates PodSecurity');
  });
});

describe.concurrent('the operator, as the chart runs it,', () => {
  test('repairs across the cluster, after an upgrade', async () => {
    const excludeNamespaces = ['listed', 'unlisted', 'observed'];
    await first.upgrade({ ...inLab(), excludeNamespaces, networkPolicy: { enabled: true } });
    expect(await lab.kubectl('get', 'networkpolicy', '-n', home.name, '-o=name')).toContain('/meshhealth');
    await expectRepairs(await lab.namespace('anywhere'), await first.startOperator());
  });

  test('repairs in the listed namespaces, removes a ghost once that is turned on, and has no rights in others', async () => {
    const [ns] = await Promise.all([lab.namespace('listed'), lab.namespace('unlisted')]);
    await registerLeftover(lab, ns.name, 'coupons');
    expect(await lab.consulK8s.serviceNames(ns.name)).toEqual(['coupons']);
    const values = { namespaces: [ns.name], repair: { instances: true }, settle: { services: '1s', instances: '1s' } };
    const { release, operator } = await installBeside('listed', values);
    await (await lab.namespace('default')).waitForEvent('InstanceRemoved', 'MeshHealth', 'listed');
    expect(await lab.consulK8s.entries(ns.name)).toEqual([]);
    await expectRepairs(ns, operator);

    expect(await release.may('list', 'pods', { namespace: 'unlisted' })).toBe(false);
    expect(await release.may('create', 'services', { namespace: 'unlisted' })).toBe(false);
    expect(await release.may('create', 'events', { namespace: 'default' })).toBe(true);
    expect(await release.may('get', 'meshhealths', { group: 'meshhealth.dev', name: 'cluster' })).toBe(false);
    const othersLease = { group: 'coordination.k8s.io', namespace: home.name, name: 'meshhealth-cluster' };
    expect(await release.may('update', 'leases', othersLease)).toBe(false);
  });

  test('reports with no right to write Services when that repair is off', async () => {
    const ns = await lab.namespace('observed');
    await lab.api.create(deployment(ns.name, 'web'));
    const { release, operator } = await installBeside('observer', { repair: { services: false, nodes: false } });

    await operator.waitForFinding({ namespace: ns.name, name: 'web', reason: 'ServiceMissing', held: 'ObserveOnly' });
    await expectNothingRefused(operator);
    for (const verb of ['create', 'update', 'patch', 'delete']) {
      expect(await release.may(verb, 'services', { namespace: ns.name })).toBe(false);
    }
  });

  test('presents the token and the certificate in its Secrets', async ({ onTestFinished }) => {
    const { cert, key } = lab.controlPlane.servingCertificate();
    const tokens: unknown[] = [];
    const clientCertificates = new Set<string>();
    const consul = createServer({ cert, key, requestCert: true, rejectUnauthorized: false }, (request, reply) => {
      tokens.push(request.headers['x-consul-token']);
      reply.writeHead(503).end();
    }).on('secureConnection', (socket) => clientCertificates.add(String(socket.getPeerX509Certificate())));
    onTestFinished(() => consul.close().closeAllConnections());
    await once(consul.listen(8501, lab.controlPlane.address), 'listening');

    const stringData = { 'tls.crt': cert, 'tls.key': key, acl: 'from-the-secret' };
    await lab.api.create({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace: home.name, name: 'c' },
      stringData,
    });
    await installBeside('secured', {
      namespaces: ['default'],
      consul: {
        addresses: [lab.controlPlane.address],
        tls: { enabled: true, caCert: { secretName: 'c' }, clientCert: { secretName: 'c' } },
        token: { secretName: 'c', key: 'acl' },
      },
    });
    expect(await eventually('a request', () => tokens[0])).toBe('from-the-secret');
    expect([...clientCertificates]).toEqual([cert.slice(0, cert.indexOf('-----BEGIN', 1))]);
  });
});

test('uninstalling deletes the status and keeps the CRD, and neither that nor deleting the CRD deletes a Service', async () => {
  const ns = await lab.namespace('survivors');
  await lab.api.create(service(ns.name, 'users'));
  const operator = await first.startOperator();
  await ns.witness();
  const applicationServices = async () =>
    (await lab.api.list('/api/v1/services')).filter(({ metadata }) => metadata.namespace !== home.name);
  const before = await applicationServices();

  // A kubelet would stop it as its Deployment goes.
  await Promise.all([first, ...releases].map((release) => release.uninstall()));
  await operator.stop();
  const kinds = 'clusterroles,clusterrolebindings,roles,validatingadmissionpolicies,validatingadmissionpolicybindings';
  expect(await lab.kubectl('get', kinds, '-A', '-l', 'app.kubernetes.io/name=meshhealth', '-o=name')).toBe('');
  // Nobody is left to keep its status true. The query would fail if the CRD had gone too.
  expect(await lab.kubectl('get', 'meshhealth', 'cluster', '--ignore-not-found', '-o=name')).toBe('');

  // A new install takes the kept CRD back.
  await first.install({ crds: { keep: false } });
  await first.uninstall();
  await eventually('the CRD to go', async () => !(await lab.api.find(CRD)));
  // The collector has been at work if the chart's own Pods have gone.
  await eventually("the operator's Pods to go", async () => (await home.pods()).length === 0);
  expect(await applicationServices()).toEqual(before);
});
