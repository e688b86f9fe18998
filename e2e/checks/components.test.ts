// Consul's own release, a Node and an admission check, as Kubernetes itself tells of them. The chart's roles apply.
import { afterAll, expect, test } from 'vitest';
import { controllers, HOME, servers } from '../lab/consul-k8s/parts.ts';
import { RunningRelease } from '../lab/consul-k8s/release.ts';
import { probeWebhook } from '../lab/consul-k8s/webhook.ts';
import { deployment, eventually, objectPath, pod, service } from '../lab/index.ts';
import { SCHEDULED, Scheduler } from '../lab/kubernetes/scheduler.ts';
import { useLab } from '../lab/shared.ts';
import { installChart, Verdicts } from '../lab/verdicts.ts';

const GRACE_SECONDS = 3;
const grace = `${GRACE_SECONDS}s`;

// Later injectors need the Gateway API's CRDs, whose absence would be a second cause.
const lab = await useLab({ consulK8s: { version: '1.1.18' }, standIn: true, crd: false });
const [home, shop] = await Promise.all([lab.namespace(HOME), lab.namespace('shop')]);
const [scheduler, release] = [new Scheduler(lab.api), new RunningRelease(lab)];
afterAll(() => [scheduler, release].forEach((each) => each.stop()));

async function deploy(name, options = {}, namespace = shop.name) {
  await lab.api.create(service(namespace, name));
  await lab.api.create(deployment(namespace, name, { spec: SCHEDULED, ...options }));
}

const admit = (object) =>
  lab.api.request('POST', `/api/v1/namespaces/${object.metadata.namespace}/pods?dryRun=All`, object);
const refusals = async (namespace) => (await namespace.events()).filter(({ reason }) => reason === 'FailedCreate');

// From 1.14 a server gossips its gRPC ports.
const proxy = await lab.consulProxy();
proxy.add({
  match: ({ path }) => path === '/v1/agent/members',
  rewrite: (reply) => ({
    ...reply,
    body: reply.body.replaceAll('"Tags":{', '$&"grpc_port":"8502","grpc_tls_port":"8503",'),
  }),
});

// These are injected, and then nothing registers them.
await lab.consulK8s.pause();
for (const name of ['web', 'cart']) await deploy(name, { replicas: 2 });
const chart = await installChart(lab, { grace, consul: { addresses: [new URL(proxy.url).host] } });
const operator = await chart.startOperator();
const verdicts = new Verdicts(lab, operator, grace, { CONSUL_HTTP_ADDR: proxy.url });

test('servers that wait for a volume are the one finding, whatever waits for them', async () => {
  await shop.waitForStuck('', 4);
  await lab.consulServer.kill();
  await release.start();
  const claim = {
    accessModes: ['ReadWriteOnce'],
    storageClassName: 'fast',
    resources: { requests: { storage: '1Gi' } },
  };
  const server = servers(1, SCHEDULED);
  server.spec.volumeClaimTemplates = [{ metadata: { name: 'data-consul' }, spec: claim }];
  for (const object of [server, ...controllers(lab.consulK8s.settings.version)]) await lab.api.create(object);
  await eventually('the webhook to be down', () => admit(pod(shop.name, 'probe')).then(() => false, String));
  await deploy('mail');

  // By now each symptom would have a finding of its own.
  const { firstTimestamp } = await eventually('a refusal', async () => (await refusals(shop))[0]);
  await eventually('three grace periods', () => Date.now() > Date.parse(firstTimestamp) + 3000 * GRACE_SECONDS);
  const findings = await verdicts.reported(['ComponentFailing StatefulSet/consul-server']);
  const [finding] = Object.values(findings);
  expect(finding.severity).toBe('error');
  expect(finding.message).toMatch(/PersistentVolumeClaim data-consul-consul-server-0 is Pending.*StorageClass "fast"/);
  expect(finding.message).toContain('consul-connect-injector needs it');
  await verdicts.checked(findings);
  expect((await verdicts.checked(findings, '--consul-address auto')).code).not.toBe(0);
  expect(await verdicts.explained(`sts/consul-server -n ${HOME}`, finding)).toBe('scheduled');
  expect(await verdicts.explained('deploy/web -n shop --consul-address auto', finding)).toBe('past init');

  expect(await verdicts.follow(finding)).toMatch(/StorageClass: +fast\nStatus: +Pending/);
  await lab.consulServer.restart().then((agent) => agent.registered());
  const { resources, ...access } = claim;
  const spec = { ...access, capacity: resources.requests, hostPath: { path: '/data' } };
  await lab.api.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'data' }, spec });
  await probeWebhook(lab.api);
  // Any change ends its controller's back-off.
  const [replicas] = await lab.api.list('/apis/apps/v1/namespaces/shop/replicasets?labelSelector=app%3Dmail');
  await lab.api.patch(objectPath(replicas), { metadata: { annotations: { again: 'now' } } });
  await shop.waitForRunning('', 5);
  await verdicts.reported([]);
});

test('a stuck rollout, a bad Node and a policy that names no container are each told apart, and cured', async () => {
  const sync = `/apis/apps/v1/namespaces/${HOME}/deployments/consul-sync-catalog`;
  const dialsWithTls = ({ spec }) => spec.containers[0].env?.some(({ name }) => name === 'CONSUL_USE_TLS');
  lab.kubelet.holdBack(dialsWithTls);
  const value = Object.entries({ CONSUL_GRPC_PORT: '8502', CONSUL_USE_TLS: 'true' }).map(([name, text]) => ({
    name,
    value: text,
  }));
  await lab.api.request(
    'PATCH',
    sync,
    [{ op: 'add', path: '/spec/template/spec/containers/0/env', value }],
    'application/json-patch+json',
  );
  const [upgraded] = await home.waitForPods('accepted', (each) => dialsWithTls(each) && each.status.hostIP);
  await lab.kubelet.afflict(upgraded, { kind: 'crashing', container: 'sync-catalog' });

  const onBadNode = (await shop.pods()).filter(({ spec }) => spec.nodeName === 'node-2');
  expect(onBadNode.map(({ metadata }) => metadata.labels.app)).toEqual(['cart', 'web']);
  for (const each of onBadNode) await lab.kubelet.afflict(each, { kind: 'crashing', container: 'consul-dataplane' }, 0);

  const strict = await lab.namespace('strict');
  const [apiVersion, metadata] = ['admissionregistration.k8s.io/v1', { name: 'hardening' }];
  const matchConstraints = {
    resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': strict.name } },
  };
  const validations = [
    { expression: 'object.spec.containers.all(c, !c.image.endsWith(":latest"))', message: 'images must be pinned' },
    {
      expression: 'object.spec.?initContainers.orValue([]).all(c, !c.?securityContext.?capabilities.?add.hasValue())',
      message: 'adding capabilities is against the rules',
    },
  ];
  await lab.api.create({
    apiVersion,
    kind: 'ValidatingAdmissionPolicy',
    metadata,
    spec: { matchConstraints, validations },
  });
  const binding = { policyName: metadata.name, validationActions: ['Deny'] };
  await lab.api.create({ apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding });
  await eventually('the policy to apply', () => admit(pod(strict.name, 'probe')).then(() => false, String));
  // The mesh has no part in this one's refusal, which comes first.
  await deploy('unpinned', { image: 'example/app:latest' }, strict.name);
  await eventually('a refusal', async () => (await refusals(strict))[0]);
  await deploy('audited', {}, strict.name);

  const names = [
    'ComponentFailing Deployment/consul-sync-catalog',
    'NodeFailing Node/node-2',
    'PodsRefused Deployment/audited',
  ];
  const findings = await verdicts.reported(names);
  const [rollout, node, refused] = names.map((name) => findings[name]);
  expect(rollout.message).toMatch(/rollout of Consul's sync-catalog is stuck.*port 8502 with TLS.*They have port 8503/);
  expect(node.message).toContain('2 mesh Pods of 2 workloads fail on Node node-2');
  expect(refused.message).toContain('adding capabilities is against the rules');
  await verdicts.checked(findings);
  expect(await verdicts.explained(`deploy/consul-sync-catalog -n ${HOME}`, rollout)).toBe('started');
  expect(await verdicts.explained('deploy/web -n shop', node)).toBe('sidecar ready');
  expect(await verdicts.explained('deploy/audited -n strict', refused)).toBe('injected');

  await Promise.all([rollout, refused, node].map((finding) => verdicts.follow(finding)));
  for (const each of onBadNode) await lab.api.delete(objectPath(each));
  await Promise.all([shop.waitForRunning('', 5), strict.waitForRunning('app=audited')]);
  await verdicts.reported([]);
  await lab.api.delete(objectPath(deployment(strict.name, 'unpinned')));
});

test("the injector's expired certificate is known before any Pod is refused", async () => {
  release.expireCertificate();
  const findings = await verdicts.reported(['InjectorUntrusted Injector/consul-connect-injector']);
  const [finding] = Object.values(findings);
  expect(finding.message).toContain("The serving certificate of Consul's injector expired at 2022-01-01");
  await verdicts.checked(findings);
  await verdicts.explained(`deploy/consul-connect-injector -n ${HOME}`, finding);
  expect((await refusals(shop)).filter(({ message }) => message.includes('x509'))).toEqual([]);
  await expect(admit(pod(shop.name, 'probe'))).rejects.toThrow('certificate has expired');

  await verdicts.follow(finding);
  await probeWebhook(lab.api);
  await verdicts.reported([]);
  await eventually('Healthy', async () => (await operator.condition('Healthy')) === 'True');
});
