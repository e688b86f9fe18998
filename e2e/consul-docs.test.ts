// One install, taken through the commands of docs/consul.md and docs/install.md in the order that a user meets them.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Release } from './lab/chart.ts';
import type { ConsulAgent } from './lab/consul.ts';
import { documented } from './lab/docs.ts';
import { eventually, startLab, type Lab, type Operator } from './lab/index.ts';
import { createLoginMethod, startAclServer } from './lab/logins.ts';
import { repositoryRoot } from './lab/processes.ts';

const COMPONENT_METHOD = 'mesh-consul-k8s-component-auth-method';

interface ListedToken {
  AccessorID: string;
  CreateTime: string;
  ExpirationTime?: string;
}

let lab: Lab;
let server: ConsulAgent;
let release: Release;
let operator: Operator;

beforeAll(async () => {
  lab = await startLab({ crd: false });
  server = await startAclServer(lab.consul);
  await createLoginMethod(lab.controlPlane, server, COMPONENT_METHOD);
  release = new Release(lab, 'meshhealth', 'consul');
});
afterAll(() => lab?.stop());

/** Runs a block from a checkout, as Consul's administrator. Any command in it that fails, fails it. */
function paste(block: string): Promise<string> {
  const variables = { CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN: server.token, COMPONENT_METHOD };
  return lab.shell(`set -e; cd "$CHECKOUT"\n${block}`, { ...variables, CHECKOUT: repositoryRoot });
}

const logins = async () => (await server.get<ListedToken[] | null>('/v1/acl/tokens?authmethod=meshhealth')) ?? [];
const becomesReady = () => eventually('Ready', async () => (await operator.condition('Ready')) === 'True');

const componentMethod = () =>
  Promise.all([
    server.get<{ Config: { ServiceAccountJWT: string } }>(`/v1/acl/auth-method/${COMPONENT_METHOD}`),
    server.get(`/v1/acl/binding-rules?authmethod=${COMPONENT_METHOD}`),
  ]);

test('the policy and its token let a check see the catalog', async () => {
  const [create] = documented('docs/consul.md', 'ACL policies');
  const [, token] = /^SecretID: +(\S+)$/m.exec(await paste(create))!;
  const check = (CONSUL_HTTP_TOKEN: string) =>
    lab.shell('meshhealth check', { CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN });
  expect(await check(token)).toContain('1 catalog node');
  await expect(check('')).rejects.toThrow('lacks node_prefix');
});

test("the operator logs in through a method of its own, and consul-k8s's stays as it was", async () => {
  const [create] = documented('docs/consul.md', 'Logging in through Kubernetes');
  const before = await componentMethod();
  expect(await paste(create)).not.toContain(before[0].Config.ServiceAccountJWT);
  await release.install({ consul: { addresses: [new URL(server.url).host], authMethod: { name: 'meshhealth' } } });
  operator = await release.startOperator();
  await becomesReady();
  expect(await logins()).toMatchObject([{ Roles: [{ Name: 'meshhealth' }] }]);
  expect(await componentMethod()).toEqual(before);

  await lab.kubectl('create', 'serviceaccount', 'meshhealth', '-n', 'default');
  const BearerToken = (await lab.kubectl('create', 'token', 'meshhealth', '-n', 'default')).trim();
  await expect(server.http('POST', '/v1/acl/login', { AuthMethod: 'meshhealth', BearerToken })).rejects.toThrow('403');
});

test('from Consul 1.8 its tokens expire, and it renews them without losing sight', async () => {
  const [, expire] = documented('docs/consul.md', 'Logging in through Kubernetes');
  if (!(await server.isAtLeast('1.8'))) {
    await expect(paste(expire)).rejects.toThrow('not defined: -max-token-ttl');
    return;
  }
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
