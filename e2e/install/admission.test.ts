import { describe, expect, test } from 'vitest';
import { Release } from '../lab/chart.ts';
import {
  cronJob,
  daemonSet,
  deployment,
  eventually,
  job,
  objectPath,
  pod,
  service,
  statefulSet,
  type PodOptions,
} from '../lab/index.ts';
import { collectionPath } from '../lab/kubernetes/kube-api.ts';
import { tool } from '../lab/processes.ts';
import { useLab } from '../lab/shared.ts';

const hostNetwork = { spec: { hostNetwork: true } };
const UNUSED = { name: 'meshhealth-unused', port: 9 };
const values = { consul: { addresses: [] }, settle: { services: '1s' }, excludeNamespaces: ['excluded', 'unwatched'] };

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });
const release = new Release(lab, 'meshhealth');
await release.install(values);
const [operator, asOperator, fenced] = await Promise.all([
  release.startOperator(),
  release.client(),
  lab.namespace('fenced'),
]);
const owner = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: fenced.name, name: 'owner' } };
const ownerUid = (await lab.api.create(owner)).metadata.uid;
// The API server loads policies a moment after they are stored.
await eventually('the fence', async () => /meshhealth-fence/.test(await dryRun(service(fenced.name, 'x'), asOperator)));
await eventually('the guard', async () => /meshhealth-guard/.test(await dryRun(pod(fenced.name, 'x', hostNetwork))));

/** The refusal, else the warnings, else "admitted". */
async function dryRun(object: object, api = lab.api) {
  try {
    const reply = await api.open('POST', `${collectionPath(object)}?dryRun=All`, object);
    return reply.resume().headers.warning?.replace(/^/, 'warned: ') ?? 'admitted';
  } catch (error) {
    return `refused: ${String(error)}`;
  }
}

function marked(name: string, metadata: object = {}, spec: object = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    spec: { clusterIP: 'None', selector: { app: name }, ...spec },
    metadata: {
      namespace: fenced.name,
      name,
      labels: { 'app.kubernetes.io/managed-by': 'meshhealth', 'meshhealth.dev/instance': 'cluster' },
      annotations: { 'meshhealth.dev/owner-uid': ownerUid },
      ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: ownerUid }],
      ...metadata,
    },
  };
}

/** Stores a Service under the operator's field manager, so that only what it contains can make it foreign. */
async function plant(object: object) {
  await lab.api.request('POST', `${collectionPath(object)}?fieldManager=meshhealth`, object);
  return objectPath(object);
}

describe.concurrent('the fence', () => {
  const managedBy = { 'app.kubernetes.io/managed-by': 'meshhealth' };

  test.for([
    { name: 'unlabelled', metadata: { labels: undefined } },
    { name: 'unmanaged', metadata: { labels: { 'meshhealth.dev/instance': 'cluster' } } },
    { name: 'another-install', metadata: { labels: { ...managedBy, 'meshhealth.dev/instance': 'other' } } },
    { name: 'ownerless', metadata: { ownerReferences: undefined } },
    { name: 'copied', metadata: { annotations: { 'meshhealth.dev/owner-uid': 'another' } } },
  ])('refuses to create, change, adopt or delete a Service that is $name', async ({ name, metadata }) => {
    const foreign = marked(name, metadata);
    const refusal = /403 .*marked as its own/;
    await expect(asOperator.create(foreign)).rejects.toThrow(refusal);

    const path = await plant(foreign);
    await expect(asOperator.patch(path, { spec: { selector: { app: 'other' } } })).rejects.toThrow(refusal);
    await expect(asOperator.patch(path, { metadata: marked(name).metadata })).rejects.toThrow(refusal);
    await expect(asOperator.delete(path)).rejects.toThrow(refusal);
    await lab.api.delete(path);
  });

  test.for([
    { name: 'routable', spec: { clusterIP: undefined, ports: [{ port: 80 }] } },
    { name: 'with-ports', spec: { ports: [{ port: 80 }] } },
    { name: 'external-name', spec: { clusterIP: undefined, type: 'ExternalName', externalName: 'db.example' } },
    { name: 'external-ip', spec: { externalIPs: ['192.0.2.1'] } },
    { name: 'node-port', spec: { clusterIP: undefined, type: 'NodePort', ports: [UNUSED] } },
    { name: 'retargeted', spec: { clusterIP: undefined, ports: [{ ...UNUSED, targetPort: 80 }] } },
    { name: 'second-port', spec: { clusterIP: undefined, ports: [UNUSED, { name: 'http', port: 80 }] } },
    { name: 'unselective', spec: { selector: undefined } },
  ])('refuses a marked Service of another shape: $name', async ({ name, spec }) => {
    await expect(asOperator.create(marked(name, {}, spec))).rejects.toThrow(/403 .*only write a headless Service/);
  });

  test.for([
    { name: 'edited', patch: { spec: { selector: { tier: 'front' } } } },
    {
      name: 'applied',
      patch: { metadata: { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}' } } },
    },
  ])('lets go of a generated Service that a user has $name', async ({ name, patch }) => {
    // The operator would hand it over before its deletion could be tried.
    const { name: namespace } = await lab.namespace('unwatched');
    const { uid } = (await lab.api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name } }))
      .metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid }];
    const path = await plant(
      marked(name, { namespace, ownerReferences, annotations: { 'meshhealth.dev/owner-uid': uid } }),
    );
    await expect(asOperator.patch(path, { metadata: { labels: null } })).rejects.toThrow(/403 .*marked as its own/);
    await asOperator.delete(path, { dryRun: ['All'] });

    await lab.api.patch(path, patch);
    await expect(asOperator.delete(path)).rejects.toThrow(/403 .*taken over/);
  });

  test('passes a Service with a cluster IP for a version that needs one, which stays ours', async () => {
    const ns = await lab.namespace('elder');
    lab.consulK8s.configure(ns.name, { version: '0.49.8' });
    await lab.api.create(deployment(ns.name, 'elder'));
    await ns.waitForRunning();
    const made = await ns.waitForService('elder');
    expect(made.spec).toMatchObject({ clusterIP: expect.stringMatching(/^\d/), ports: [UNUSED] });
    await operator.waitForNoFinding({ namespace: ns.name });
    await asOperator.delete(objectPath(made), { dryRun: ['All'] });
  });

  test("passes the operator's own create, pin, unpin and delete, and the garbage collector's", async () => {
    const ns = await lab.namespace('repaired');
    const mistyped = { consul: { 'connect-service-upstreams': 'db' } };
    const web = await lab.api.apply(deployment(ns.name, 'web'));
    const [running] = await ns.waitForRunning();
    const hash = running!.metadata.labels!['pod-template-hash'];
    lab.kubelet.holdBack(({ metadata }) => metadata.namespace === ns.name && metadata.name !== running!.metadata.name);

    await lab.api.apply(deployment(ns.name, 'web', mistyped));
    await ns.waitForSelector('web', { app: 'web', 'pod-template-hash': hash });
    await lab.api.apply(deployment(ns.name, 'web'));
    await ns.waitForSelector('web', { app: 'web' });

    await lab.api.apply(deployment(ns.name, 'fresh'));
    await ns.waitForService('fresh');
    await lab.api.apply(deployment(ns.name, 'fresh', mistyped));
    await ns.waitForNoService('fresh');

    await lab.api.delete(objectPath(web));
    await ns.waitForNoService('web');
    const writes = ['create web', 'patch web', 'patch web', 'create fresh', 'delete fresh'];
    expect(operator.serviceWrites(ns.name)).toEqual(writes);
  });
});

describe.concurrent('the guard', () => {
  const fix = /HostNetworkInjected.*connect-inject.*false.*stop using hostNetwork.*transparent-proxy.*false/;

  test.for([
    { version: '1.9.11', name: 'current' },
    { version: '0.48.0', name: 'old' },
  ])('refuses a Pod that consul-k8s $version would let redirect its node', async ({ version, name }) => {
    const ns = await lab.namespace(name);
    lab.consulK8s.configure(ns.name, { version });
    await lab.api.create(service(ns.name, 'shipper'));
    const { code, stderr } = await lab.processes.run('kubectl', tool('kubectl'), ['create', '-f', '-'], {
      env: { KUBECONFIG: lab.controlPlane.kubeconfig },
      input: JSON.stringify(daemonSet(ns.name, 'shipper', hostNetwork)),
    });
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringMatching(`^Warning: .*${fix.source}`) });

    expect((await ns.waitForEvent('FailedCreate', 'DaemonSet', 'shipper')).message).toMatch(fix);
    expect(await ns.pods()).toEqual([]);
  });

  test.for([
    { sign: 'variable', init: { env: [{ name: 'CONSUL_REDIRECT_TRAFFIC_CONFIG', value: '{}' }] } },
    { sign: 'command', init: { command: ['sh', '-c', 'consul connect redirect-traffic'] } },
    { sign: 'argument', init: { args: ['redirect-traffic'] } },
    { sign: 'capability', init: { securityContext: { capabilities: { add: ['NET_ADMIN'] } } } },
  ])("refuses on one sign, in Consul's init container only: $sign", async ({ init }) => {
    const withInit = (name: string) =>
      pod(fenced.name, 'shipper', {
        consul: { 'connect-inject-status': 'injected' },
        spec: { hostNetwork: true, initContainers: [{ name, image: 'init', ...init }] },
      });
    expect(await dryRun(withInit('consul-connect-inject-init-web'))).toMatch(/^refused: .*403 .*HostNetworkInjected/);
    expect(await dryRun(withInit('install-cni'))).toBe('admitted');
  });

  test.for<{ name: string; options: PodOptions; labels?: Record<string, string> }>([
    { name: 'pod-network', options: {} },
    { name: 'not-injected', options: { ...hostNetwork, consul: { 'connect-inject': 'false' } } },
    { name: 'not-annotated', options: { ...hostNetwork, consul: { 'connect-inject': undefined } } },
    { name: 'not-redirected', options: { ...hostNetwork, consul: { 'transparent-proxy': 'False' } } },
    { name: 'namespace-off', options: hostNetwork, labels: { 'consul.hashicorp.com/transparent-proxy': 'false' } },
    { name: 'excluded', options: hostNetwork },
  ])('admits a Pod and its workload in silence: $name', async ({ name, options, labels }) => {
    await lab.namespace(name, labels);
    expect(await dryRun(pod(name, 'agent', options))).toBe('admitted');
    expect(await dryRun(daemonSet(name, 'agent', options))).toBe('admitted');
  });

  test('admits a Pod whose redirection is left to the CNI plugin', async () => {
    lab.consulK8s.configure((await lab.namespace('cni')).name, { cni: true });
    expect(await dryRun(pod('cni', 'agent', hostNetwork))).toBe('admitted');
  });

  test.for([deployment, statefulSet, job, cronJob])('warns of every kind of workload: %o', async (make) => {
    const options = { ...hostNetwork, consul: { 'connect-inject': 'T' } };
    expect(await dryRun(make(fenced.name, 'shipper', options))).toMatch(new RegExp(`^warned: .*${fix.source}`));
  });
});

describe('the guard, once changed,', () => {
  const verdictBecomes = (pattern: RegExp) =>
    expect.poll(() => dryRun(pod(fenced.name, 'agent', hostNetwork)), { timeout: 45_000 }).toMatch(pattern);

  test('only warns in warn mode, even of a workload that is injected by default', async () => {
    await release.upgrade({ ...values, admission: { guard: { mode: 'warn', injectByDefault: true } } });
    await verdictBecomes(/^warned: .*HostNetworkInjected/);
    const unannotated = daemonSet(fenced.name, 'agent', { ...hostNetwork, consul: { 'connect-inject': undefined } });
    await expect.poll(() => dryRun(unannotated), { timeout: 45_000 }).toMatch(/^warned/);
  });

  test('says nothing when off', async () => {
    await release.upgrade({ ...values, admission: { guard: { mode: 'off' } } });
    await verdictBecomes(/^admitted/);
  });

  // Last, since Helm will not upgrade over the edit.
  test('blocks no Pod if its own expression fails', async () => {
    await release.upgrade(values);
    await verdictBecomes(/^refused/);
    await lab.api.patch('/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/meshhealth-guard', {
      spec: { validations: [{ expression: "object.metadata.labels['absent'] == 'x'" }] },
    });
    await verdictBecomes(/^admitted/);
  });
});
