import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { catalogMatches, discover, offerService } from '../lab/consul/catalog.ts';
import { recentRepairs } from '../lab/consul/datacenter.ts';
import { eventually, pod, type Operator } from '../lab/index.ts';
import { createAuthMethod } from '../lab/consul/logins.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { SecuredConsul, shippedPolicy } from '../lab/consul/secured.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();
const consul = new SecuredConsul(lab);
await consul.start();

function start(name: string, env: Record<string, string>, args = ['--repair', 'none']) {
  const settle = ['--node-settle', '1s', '--service-settle', '0'];
  return lab.startOperator({
    name,
    consulAddress: consul.address,
    env: { ...consul.tlsEnvironment, ...env },
    args: [...settle, ...args],
  });
}

function file(name: string, content: string) {
  writeFileSync(join(lab.processes.folder, name), content);
  return join(lab.processes.folder, name);
}

function becomesReady(operator: Operator) {
  return eventually('Ready', async () => (await operator.condition('Ready')) === 'True', { timeoutMs: 90_000 });
}

async function expectBlind(operator: Operator, cause: RegExp) {
  const healthy = await eventually(`the operator to say ${cause}`, async () => {
    const condition = (await operator.status()).conditions?.find(({ type }) => type === 'Healthy');
    if (!cause.test(condition?.message ?? '')) throw new Error(JSON.stringify(condition));
    return condition;
  });
  expect(healthy.status).toBe('Unknown');
  expect(await operator.condition('Ready')).toBe('False');
}

describe.concurrent('what cannot see everything is never healthy', () => {
  test.for([
    { name: 'anonymous', rules: undefined },
    { name: 'narrow', rules: 'node_prefix "server-" { policy = "read" }' },
  ])('the $name token, whose lists come back short with status 200', async ({ name, rules }) => {
    const operator = await start(name, rules ? { CONSUL_HTTP_TOKEN: (await consul.token(rules)).SecretID } : {});
    await expectBlind(operator, /lacks node_prefix "" \{ policy = "read" \}/);
    await operator.stop();
  });

  test.for([
    { name: 'no-ca', env: { CONSUL_CACERT: '' } },
    { name: 'no-certificate', env: { CONSUL_CLIENT_CERT: '', CONSUL_CLIENT_KEY: '' } },
  ])('TLS with $name', async ({ name, env }) => {
    const operator = await start(name, {
      ...env,
      CONSUL_HTTP_TOKEN: (await consul.token(shippedPolicy('observer'))).SecretID,
    });
    await expectBlind(operator, /cannot read Consul at .*Check/);
  });

  test('a revoked token, until its file is replaced', async () => {
    const [first, second] = await Promise.all([1, 2].map(() => consul.token(shippedPolicy('observer'))));
    const operator = await start('rotation', { CONSUL_HTTP_TOKEN_FILE: file('token', `${first.SecretID}\n`) });
    await becomesReady(operator);

    await consul.admin.http('DELETE', `/v1/acl/token/${first.AccessorID}`);
    await expectBlind(operator, /ACL not found/);
    file('token', second.SecretID);
    await becomesReady(operator);
    const said = JSON.stringify([operator.logs(), await operator.status()]);
    for (const { SecretID } of [first, second]) expect(said).not.toContain(SecretID);
    await operator.stop();
  });

  test('a login that Consul revokes, until the operator logs in again; and it logs out at the end', async () => {
    await allowLogin();
    const issued = async () =>
      (await consul.admin.get<{ AccessorID: string }[] | null>('/v1/acl/tokens?authmethod=cluster')) ?? [];
    const { token } = await grantAccess(lab.controlPlane, 'login');
    const flags = ['--consul-auth-method', 'cluster', '--consul-login-token-file', file('jwt', token)];
    const operator = await start('login', {}, ['--repair', 'none', ...flags]);
    await becomesReady(operator);
    const [first, ...others] = await issued();
    expect(others).toEqual([]);

    await consul.admin.http('DELETE', `/v1/acl/token/${first.AccessorID}`);
    await eventually('a second login', async () => (await issued()).length === 1);
    await becomesReady(operator);
    expect(await operator.stop()).toEqual({ code: 0, signal: null });
    expect(await issued()).toEqual([]);
  });
});

async function allowLogin() {
  await createAuthMethod(lab.controlPlane, consul.admin, 'cluster');
  await consul.admin.put('/v1/acl/role', {
    Name: 'meshhealth',
    Policies: [await consul.policy(shippedPolicy('operator'))],
  });
  const Selector = 'serviceaccount.name=="meshhealth-login" and serviceaccount.namespace=="meshhealth"';
  await consul.admin.put('/v1/acl/binding-rule', {
    AuthMethod: 'cluster',
    BindType: 'role',
    BindName: 'meshhealth',
    Selector,
  });
}

test('the shipped policy makes both repairs, also with the first server down', async () => {
  const client = await consul.startClient('app');
  const address = await offerService(client, 'api');
  await eventually('the service', async () => (await discover(client, 'api')).length > 0);
  await freezeNode(client);

  const { SecretID } = await consul.token(shippedPolicy('operator'));
  await consul.servers[0].kill();
  const operator = await start('shipped', { CONSUL_HTTP_TOKEN: SecretID }, []);
  const ns = await lab.namespace('shop');
  await lab.api.create(pod(ns.name, 'web'));
  await ns.waitForService('web');
  await eventually('the node to be replaced', () => catalogMatches(consul.admin, client), { timeoutMs: 90_000 });
  await offerService(client, 'api');
  await eventually('discovery', async () => (await discover(consul.admin, 'api')).join() === address);
  await eventually('the repair to be verified', async () =>
    (await recentRepairs(operator)).some(({ repair, outcome }) => repair === 'nodes' && outcome === 'succeeded'),
  );
});
