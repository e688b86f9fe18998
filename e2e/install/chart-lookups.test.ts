// What the chart takes from a release of consul-k8s that it finds in the cluster.
import { expect, test } from 'vitest';
import { renderedPods } from '../lab/chart.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();

const secret = (namespace: string, name: string) =>
  lab.api.create({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace, name } });
async function addServers(namespace: string, annotations: object, volumes: object[] = []) {
  await lab.namespace(namespace);
  const labels = { app: 'consul', component: 'server' };
  const containers = [{ name: 'consul', image: 'consul', ports: [{ name: 'https', containerPort: 8501 }] }];
  const template = { metadata: { labels, annotations }, spec: { containers, volumes } };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  await lab.api.create({
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { namespace, name: 'mesh-server' },
    spec,
  });
}
const mounted = async (namespace: string, consul = {}, more = {}) => {
  const { job } = await renderedPods(lab, namespace, {
    consul: { bootstrap: { secretName: 'admin' }, ...consul },
    ...more,
  });
  return job.volumes.map((volume) => volume.secret.secretName);
};

test('mounts the CA that the servers do', async () => {
  await addServers('plain', {}, [{ name: 'consul-ca-cert', secret: { secretName: 'company-ca' } }]);
  expect(await mounted('plain')).toEqual(['company-ca', 'admin']);
});

test('waits for no Secret that Vault holds', async () => {
  await addServers('vault', { 'vault.hashicorp.com/agent-inject': 'true' });
  await expect(mounted('vault')).rejects.toThrow('there is no Secret admin');
  await secret('vault', 'admin');
  await expect(mounted('vault')).rejects.toThrow('set consul.tls.caCert.secretName');
  expect(await mounted('vault', { tls: { caCert: { secretName: 'copy' } } })).toEqual(['copy', 'admin']);
  expect(await mounted('vault', { tls: { verify: false } })).toEqual(['admin']);
  expect(await mounted('vault', {}, { extraEnv: [{ name: 'CONSUL_CACERT', value: '/ca' }] })).toEqual(['admin']);
  await secret('vault', 'mesh-ca-cert');
  expect(await mounted('vault')).toEqual(['mesh-ca-cert', 'admin']);
});

test('waits for no CA of servers that run elsewhere', async () => {
  await lab.namespace('external');
  await secret('external', 'admin');
  expect(await mounted('external', { fullname: 'mesh', tls: { enabled: true } })).toEqual(['admin']);
});

test('gives each Pod the label that a renamed injector skips', async ({ onTestFinished }) => {
  const webhook = (name: string, app: string) => ({
    name,
    clientConfig: { service: { namespace: 'plain', name: 'absent' } },
    objectSelector: { matchExpressions: [{ key: 'app', operator: 'NotIn', values: [app] }] },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  });
  await lab.api.create({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'renamed' },
    webhooks: [webhook('a.example.com', 'other'), webhook('mesh-connect-injector.consul.hashicorp.com', 'renamed')],
  });
  onTestFinished(async () => {
    await lab.kubectl('delete', 'mutatingwebhookconfiguration', 'renamed');
  });
  const { pods } = await renderedPods(lab, 'default', {
    consul: { fullname: 'mesh', bootstrap: { secretName: 'admin' } },
  });
  expect(pods.map(({ metadata }) => metadata.labels.app)).toEqual(['renamed', 'renamed', 'renamed']);
});
