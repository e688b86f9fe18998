// One install, taken through the commands of docs/consul.md and docs/install.md in the order that a user meets them.
import type { V1MutatingWebhookConfiguration } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { Release } from '../lab/chart.ts';
import { documented } from '../lab/docs.ts';
import { deployment, eventually, pod, type Operator } from '../lab/index.ts';
import { createLoginMethod, startAclServer } from '../lab/consul/logins.ts';
import { repositoryRoot } from '../lab/processes.ts';
import { useLab } from '../lab/shared.ts';

const COMPONENT_METHOD = 'mesh-consul-k8s-component-auth-method';

interface ListedToken {
  AccessorID: string;
  CreateTime: string;
  ExpirationTime?: string;
}

let operator: Operator;
let notes: string;

const lab = await useLab({ crd: false, consulK8s: true });
const server = await startAclServer(lab.consul);
await createLoginMethod(lab.controlPlane, server, COMPONENT_METHOD);
const release = new Release(lab, 'meshhealth', 'consul');

/** Runs a block from a checkout, as Consul's administrator. Any command in it that fails, fails it. */
function paste(block: string, own: Record<string, string> = {}): Promise<string> {
  const variables = { CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN: server.token, COMPONENT_METHOD };
  return lab.shell(`set -e; cd "$CHECKOUT"\n${block}`, { ...variables, ...own, CHECKOUT: repositoryRoot });
}

const logins = async () => (await server.get<ListedToken[] | null>('/v1/acl/tokens?authmethod=meshhealth')) ?? [];
const becomesReady = () => eventually('Ready', async () => (await operator.condition('Ready')) === 'True');

const componentMethod = () =>
  Promise.all([
    server.get<{ Config: { ServiceAccountJWT: string } }>(`/v1/acl/auth-method/${COMPONENT_METHOD}`),
    server.get(`/v1/acl/binding-rules?authmethod=${COMPONENT_METHOD}`),
  ]);

/** Asks Consul for what write on a service gives: the certificate with which to pass as that service. */
const getCertificate = (CONSUL_HTTP_TOKEN: string) =>
  paste('curl -fsS -H "X-Consul-Token: $CONSUL_HTTP_TOKEN" "$CONSUL_HTTP_ADDR/v1/agent/connect/ca/leaf/bank"', {
    CONSUL_HTTP_TOKEN,
  });

test('the policy lets a check see the catalog, and only the one for instances gives write on services', async () => {
  const [create, addInstances] = documented('docs/consul.md', 'ACL policies');
  const [, ACCESSOR, token] = /^AccessorID: +(\S+)\nSecretID: +(\S+)$/m.exec(await paste(create))!;
  const check = (CONSUL_HTTP_TOKEN: string) =>
    lab.shell('meshhealth check', { CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN });
  expect(await check(token)).toContain('1 catalog node');
  await expect(check('')).rejects.toThrow('lacks node_prefix');
  await expect(getCertificate(token)).rejects.toThrow('403');

  expect(await paste(addInstances, { ACCESSOR })).not.toContain(token);
  expect(await eventually('a certificate', () => getCertificate(token))).toContain('BEGIN CERTIFICATE');
  expect(await check(token)).toContain('1 catalog node');
});

test("the operator logs in through a method of its own, and consul-k8s's stays as it was", async () => {
  const [create] = documented('docs/consul.md', 'Logging in through Kubernetes');
  const before = await componentMethod();
  expect(await paste(create)).not.toContain(before[0].Config.ServiceAccountJWT);
  const consul = { addresses: [new URL(server.url).host], authMethod: { name: 'meshhealth' } };
  notes = await release.install({ consul, settle: { services: '1s' } });
  operator = await release.startOperator();
  await becomesReady();
  expect(await logins()).toMatchObject([{ Roles: [{ Name: 'meshhealth' }] }]);
  expect(await componentMethod()).toEqual(before);

  await lab.kubectl('create', 'serviceaccount', 'meshhealth', '-n', 'default');
  const BearerToken = await lab.api.token('default', 'meshhealth');
  await expect(server.http('POST', '/v1/acl/login', { AuthMethod: 'meshhealth', BearerToken })).rejects.toThrow('403');
});

test('its role takes the policy for instances, and keeps the first', async () => {
  const [, addInstances] = documented('docs/consul.md', 'Logging in through Kubernetes');
  await paste(addInstances);
  const { Policies } = await server.get<{ Policies: { Name: string }[] }>('/v1/acl/role/name/meshhealth');
  expect(Policies.map(({ Name }) => Name).toSorted()).toEqual(['meshhealth', 'meshhealth-instances']);
});

test('its tokens expire, and it renews them without losing sight', async ({ skip }) => {
  const [, , expire] = documented('docs/consul.md', 'Logging in through Kubernetes');
  skip(!(await server.isAtLeast('1.8')), 'an auth method has a MaxTokenTTL from Consul 1.8');
  const before = await componentMethod();
  await paste(expire);
  expect(await server.get('/v1/acl/auth-method/meshhealth')).toMatchObject({ MaxTokenTTL: '1h0m0s' });
  expect(await componentMethod()).toEqual(before);

  // The shortest that Consul allows.
  await paste(expire.replace('1h', '1m'));
  await operator.stop();
  operator = await release.startOperator();
  await becomesReady();
  const [first] = await logins();
  expect(Date.parse(first.ExpirationTime!) - Date.parse(first.CreateTime)).toBe(60_000);
  const expired = async () => (await logins()).every(({ AccessorID }) => AccessorID !== first.AccessorID);
  await eventually('the first token to expire', expired, { timeoutMs: 90_000, intervalMs: 1000 });
  await server.put('/v1/catalog/register', { Node: 'after-expiry', Address: server.address });
  await eventually('a read with a later token', () => server.process.stdout().includes('node-services/after-expiry'));
  expect(operator.logs().filter(({ msg }) => String(msg).startsWith('cannot see'))).toEqual([]);
});

test("the commands in the chart's notes wait for it, show its state and suspend it", async () => {
  const ns = await lab.namespace('shop');
  await lab.api.create(deployment(ns.name, 'web'));
  await ns.waitForService('web');

  const [wait, prove, get, describe, suspend, ...others] = notes.match(/^ {2}\S.*$/gm) ?? [];
  expect(others).toEqual([]);
  // Its Pod needs a kubelet, so the real node runs it.
  expect(prove).toBe('  helm test meshhealth -n consul');
  expect(await paste(wait!)).toContain('successfully rolled out');
  expect(await paste(get)).toMatch(/^cluster +\S/m);
  expect(await paste(describe)).toContain('Conditions:');
  await paste(suspend);
  await lab.api.create(pod(ns.name, 'later'));
  await operator.waitForFinding({ name: 'later', held: 'Suspended' });
});

test('an upgrade keeps the values that were given', async () => {
  const [upgrade] = documented('docs/install.md', 'Upgrade');
  expect(await paste(upgrade)).toContain('REVISION: 2');
  const { spec } = await release.deployment();
  expect(spec?.template.spec?.containers[0]?.args).toContain('--consul-auth-method=meshhealth');
});

test('while the injector is down, its Pods are still created, unless they lose the label that it skips', async () => {
  const home = await lab.namespace('consul');
  await lab.api.create<V1MutatingWebhookConfiguration>({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'stopped-injector' },
    webhooks: [
      {
        name: 'connect-injector.consul.hashicorp.com',
        // The lab's own address, where nothing listens.
        clientConfig: { url: `https://${lab.addresses.next()}:9443/mutate` },
        rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }],
        objectSelector: { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['consul'] }] },
        failurePolicy: 'Fail',
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  });
  const dryRun = () => lab.kubectl('run', 'probe', '--image=none', '--dry-run=server', '-n', home.name).catch(String);
  await eventually('the webhook to be called', async () => (await dryRun()).includes('failed calling webhook'));
  await lab.kubectl('delete', 'pods', '--all', '--force', '-n', home.name);
  await home.waitForRunning('app.kubernetes.io/name=meshhealth', 2);

  const relabel = 'helm upgrade meshhealth config/chart -n consul --reset-then-reuse-values --set podLabels.app=own';
  expect(await paste(relabel)).toContain('WARNING: podLabels replaces app=consul');
  const refusals = () => lab.kubectl('get', 'events', '-n', home.name, '--field-selector=reason=FailedCreate');
  await eventually('a Pod to be refused', async () => (await refusals()).includes('failed calling webhook'));
});

test('uninstalling leaves the generated Services, which the last command lists', async () => {
  const [uninstall, list] = documented('docs/install.md', 'Uninstall');
  await operator.stop();
  expect(await paste(uninstall)).toMatch(/uninstalled[^]*"meshhealths.meshhealth.dev" deleted/);
  const rows = (await paste(list)).trimEnd().split('\n').slice(1);
  expect(rows).toEqual([expect.stringMatching(/^shop +web /)]);
});
