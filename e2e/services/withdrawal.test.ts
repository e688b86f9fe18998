import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { expect, test } from 'vitest';
import { eventually, pod, service, type Operator } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();

const onHost = (namespace: string, app: string) =>
  pod(namespace, 'on-host', { labels: { app }, spec: { hostNetwork: true } });

async function served(name: string, others: string[] = []) {
  const ns = await lab.namespace(name);
  const operator = await lab.startOperator({
    name,
    args: ['--service-settle', '0s', '--namespaces', [name, ...others].join()],
  });
  await lab.api.create(pod(name, 'web', { labels: { app: 'web' } }));
  await ns.waitForService('web');
  return { ns, operator };
}

const failures = async (operator: Operator) =>
  /meshhealth_repairs_total\{repair="services",outcome="failed"\} (\d+)/.exec(await operator.metrics())?.[1];

test('a withdrawal goes out while creates hang, in its own namespace and in others', async ({ onTestFinished }) => {
  const stuck = Array.from({ length: 9 }, (_, i) => `stuck-${i}`);
  await Promise.all(stuck.map((name) => lab.namespace(name, { hanging: 'yes' })));
  const { ns, operator } = await served('urgent', stuck);
  await lab.kubectl('label', 'namespace', ns.name, 'hanging=yes');

  const held: Socket[] = [];
  const silent = createServer((socket) => held.push(socket.on('error', () => {})));
  const address = lab.addresses.next();
  await once(silent.listen(8443, address), 'listening');
  onTestFinished(() => {
    silent.close();
    for (const socket of held) socket.destroy();
  });
  const webhook = {
    name: 'hanging.example.com',
    clientConfig: { url: `https://${address}:8443/` },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['services'] }],
    namespaceSelector: { matchLabels: { hanging: 'yes' } },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
  };
  await lab.api.create({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'hanging' },
    webhooks: [webhook],
  });
  const probe = () =>
    lab.api.request('POST', `/api/v1/namespaces/${ns.name}/services?dryRun=All`, service(ns.name, 'probe'));
  await eventually('the webhook to be called', () => (probe().catch(() => {}), held.length > 0));

  const probes = held.length;
  await Promise.all([ns.name, ...stuck].map((name) => lab.api.create(pod(name, `waits-${name}`))));
  await eventually('creates to hang', () => held.length >= probes + 8, { intervalMs: 50 });
  const began = performance.now();
  await lab.api.create(onHost(ns.name, 'web'));
  await eventually('the withdrawal', async () => !(await ns.serviceNames()).includes('web'), { intervalMs: 20 });
  console.log(`withdrawn after ${((performance.now() - began) / 1000).toFixed(2)} s`);
  expect(await failures(operator), 'creates that have ended').toBe('0');
});

test('a Service that a finalizer keeps is not taken for withdrawn', async () => {
  const { ns, operator } = await served('kept');
  await lab.api.patch(`/api/v1/namespaces/${ns.name}/services/web`, { metadata: { finalizers: ['example.com/keep'] } });
  await lab.api.create(onHost(ns.name, 'web'));
  const record = await eventually('the record', async () =>
    (await operator.status()).recentRepairs?.find(({ message }) => message.includes('Deleted')),
  );
  expect(record).toMatchObject({ outcome: 'unverified', message: expect.stringContaining('example.com/keep') });
});
