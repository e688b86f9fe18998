// `bootstrap` and `ready`, as far as they need no kubelet. e2e/cluster/with-tls.test.ts has the rest.
import { expect, test } from 'vitest';
import { rulesFor } from '../../src/net/consul/policy.ts';
import { catalogMatches, member } from '../lab/consul/catalog.ts';
import { renderedPods } from '../lab/chart.ts';
import { documented } from '../lab/docs.ts';
import { eventually, serviceAccount } from '../lab/index.ts';
import { createAuthMethod, startAclServer } from '../lab/consul/logins.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import { bundle } from '../lab/operator.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { shippedPolicy } from '../lab/consul/secured.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();
const server = await startAclServer(lab.consul);
await createAuthMethod(lab.controlPlane, server, 'east-k8s-component-auth-method');
await server.put('/v1/acl/role', { Name: 'east-connect-injector-acl-role' });

const asAdmin = () => ({ CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN: server.token });
const bootstrap = (name: string, more = '', variables = {}) =>
  lab.outcomeOf(`bootstrap --consul-fullname east --consul-auth-method ${name} --service-account default/ops ${more}`, {
    ...asAdmin(),
    ...variables,
  });
const acls = () =>
  Promise.all(
    ['policies', 'roles', 'auth-methods', 'binding-rules', 'tokens'].map((kind) => server.get(`/v1/acl/${kind}`)),
  );

async function logIn(method: string, namespace: string) {
  await lab.api.apply(serviceAccount(namespace, 'ops'));
  const BearerToken = await lab.api.token(namespace, 'ops');
  return server.http<{ SecretID: string }>('POST', '/v1/acl/login', { AuthMethod: method, BearerToken });
}

/** As Consul answers for a token of that login. */
async function rightsOf(method: string, Access: string, resources: string[]) {
  const response = await fetch(`${server.url}/v1/internal/acl/authorize`, {
    method: 'POST',
    headers: { 'x-consul-token': (await logIn(method, 'default')).SecretID },
    body: JSON.stringify(resources.map((Resource) => ({ Resource, Access }))),
  });
  return (await response.json()).flatMap(({ Allow, Resource }) => (Allow ? Resource : []));
}
const writesOf = (method: string) =>
  rightsOf(method, 'write', ['node', 'service', 'session', 'key', 'acl', 'operator']);
const furtherReadsOf = (method: string) => rightsOf(method, 'read', ['key', 'acl', 'operator']);
const aclNamed = async (plural: string, kind: string, name: string) => {
  const { ID } = (await server.get(`/v1/acl/${plural}`)).find(({ Name }) => Name === name);
  return server.get(`/v1/acl/${kind}/${ID}`);
};

test('makes a login for one account, changes nothing the second time, and can be removed as it says', async () => {
  const before = await acls();
  const first = await bootstrap('ops');
  expect(first.match(/ created$/gm)).toHaveLength(4);
  const made = await acls();
  expect((await bootstrap('ops')).match(/ unchanged$/gm)).toHaveLength(4);
  expect(await acls()).toEqual(made);

  await expect(logIn('ops', 'consul')).rejects.toThrow('403');
  const env = { CONSUL_HTTP_TOKEN: (await logIn('ops', 'default')).SecretID };
  const operator = await lab.startOperator({ name: 'secured', consulAddress: server.url, env });
  // A change has the status written before its heartbeat is due.
  const waiting = lab.shell('meshhealth ready --name secured 2>&1; echo "exit $?"');
  let [suspend, done] = [false, false];
  void waiting.finally(() => (done = true));
  const toggle = async () =>
    (await lab.api.patch(`${MESHHEALTHS}/secured`, { spec: { suspend: (suspend = !suspend) } })) && done;
  await eventually('the command to end', toggle, { intervalMs: 1500 });
  expect(await waiting).toMatch(/is ready.*exit 0\n$/s);
  await operator.stop();
  expect(await lab.outcomeOf('ready --name secured --timeout 1s')).toMatch(/no operator has written.*exit 1\n$/s);

  expect(await writesOf('ops')).toEqual([]);
  expect(await bootstrap('ops', '--expect-clients')).toMatch(/^policy ops-dc1 updated\nrole ops-dc1 unchanged/);
  expect(await writesOf('ops')).toEqual(['node']);
  await bootstrap('ops', '--expect-clients --repair services,instances');
  expect(await writesOf('ops')).toEqual(['service']);
  await bootstrap('ops', '--expect-clients --repair none');
  expect(await writesOf('ops')).toEqual([]);

  const [removal] = documented('docs/install.md', 'Uninstall > What stays in Consul');
  expect(first).toContain(
    'consul acl auth-method delete -name ops\n  consul acl role delete -name ops-dc1\n  consul acl policy delete -name ops-dc1\n',
  );
  await lab.shell(`set -e\n${removal}`, { ...asAdmin(), METHOD: 'ops', DATACENTER: 'dc1' });
  expect(await acls()).toEqual(before);
});

test("refuses another's name, a wrong full name and a weak token in one line, with nothing changed", async () => {
  const before = await acls();
  expect(await bootstrap('east-k8s-component-auth-method')).toMatch(/^meshhealth: .*did not make.*\nexit 2\n$/);
  expect(await bootstrap('ops', '--consul-fullname north')).toMatch(
    /^meshhealth: .*no auth method north-.*\nexit 2\n$/,
  );
  expect(await bootstrap('ops', '', { CONSUL_HTTP_TOKEN: '' })).toMatch(/^meshhealth: .*acl = "write".*\nexit 2\n$/);
  expect(await acls()).toEqual(before);
});

test('narrows the policy of the last release, and keeps what people have added', async () => {
  await bootstrap('kept');
  const [policy, role] = [
    await aclNamed('policies', 'policy', 'kept-dc1'),
    await aclNamed('roles', 'role', 'kept-dc1'),
  ];
  const released =
    'node_prefix "" {\n  policy = "write"\n}\nservice_prefix "" {\n  policy = "read"\n  intentions = "read"\n}\nsession_prefix "" {\n  policy = "read"\n}\n';
  const Rules = `${released}key_prefix "" { policy = "read" }`;
  await server.put(`/v1/acl/policy/${policy.ID}`, { ...policy, Rules, Datacenters: ['dc1', 'dc2'] });
  const tokens = await server.put('/v1/acl/policy', { Name: 'tokens', Rules: shippedPolicy('tokens') });
  const added = { Policies: [{ ID: tokens.ID }], ServiceIdentities: [{ ServiceName: 'probe' }] };
  await server.put(`/v1/acl/role/${role.ID}`, { ...role, ...added, Policies: [...added.Policies, ...role.Policies] });
  expect(await writesOf('kept')).toEqual(['node']);

  expect(await bootstrap('kept')).toMatch(/^policy kept-dc1 updated\nrole kept-dc1 unchanged/);
  expect(await writesOf('kept')).toEqual([]);
  expect(await furtherReadsOf('kept')).toEqual(['key', 'acl']);
  expect((await aclNamed('policies', 'policy', 'kept-dc1')).Datacenters).toEqual(['dc1', 'dc2']);

  // Only now does the role have to be written.
  await server.put(`/v1/acl/role/${role.ID}`, { ...role, ...added });
  expect(await bootstrap('kept')).toMatch(/^policy kept-dc1 unchanged\nrole kept-dc1 updated/);
  expect(await aclNamed('roles', 'role', 'kept-dc1')).toMatchObject({
    ...added,
    Policies: [{ Name: 'tokens' }, { Name: 'kept-dc1' }],
  });
});

test("grants the optional policies by the chart's values, and takes them back", async () => {
  const runJob = async (policies: string[]) => {
    const consul = { fullname: 'east', addresses: [new URL(server.url).host], authMethod: { name: 'charted' } };
    const values = {
      serviceAccount: { create: false, name: 'ops' },
      consul: { ...consul, bootstrap: { secretName: 's', policies } },
    };
    const { args } = (await renderedPods(lab, 'default', values)).job.containers[0];
    await lab.processes.output('bootstrap', process.execPath, [bundle, ...args], { env: asAdmin() });
    return furtherReadsOf('charted');
  };
  expect(await runJob(['tokens', 'autopilot'])).toEqual(['acl', 'operator']);
  expect(await runJob(['autopilot'])).toEqual(['operator']);
  expect(await runJob([])).toEqual([]);
  expect(await writesOf('charted')).toEqual([]);
  expect(await bootstrap('charted', '--policies token')).toMatch(/Give any of autopilot, tokens.*exit 2\n$/s);
});

test("writes Enterprise's rules in a syntax that Consul parses", async () => {
  const Rules = rulesFor({
    writeNodes: true,
    writeServices: true,
    optional: [],
    namespace: 'shop',
    readEveryNamespace: true,
  });
  const refusal = (text: string, Name: string) =>
    server.put('/v1/acl/policy', { Name, Rules: text }).then(() => '', String);
  expect(await refusal(Rules, 'sound')).toMatch(/^$|Enterprise/);
  expect(await refusal(Rules.replace('} } #', '} #'), 'broken')).toMatch(/parse/i);
});

test('does not take a list that ACLs have emptied for a Consul with no client agent', async () => {
  const { ID } = await server.put('/v1/acl/policy', { Name: 'acls-only', Rules: 'acl = "write"' });
  const { SecretID } = await server.put('/v1/acl/token', { Policies: [{ ID }] });
  expect(await bootstrap('unseen', '', { CONSUL_HTTP_TOKEN: SecretID })).toMatch(/cannot tell.*exit 0\n$/s);
  expect(await writesOf('unseen')).toEqual(['node']);
});

test('a rollback that brings client agents is held with the fix, and heals after it with no restart', async () => {
  expect(await bootstrap('later')).toContain('no client agent');
  const env = { CONSUL_HTTP_TOKEN: (await logIn('later', 'default')).SecretID };
  const args = ['--node-settle', '1s'];
  const operator = await lab.startOperator({ name: 'later', consulAddress: server.url, env, args });
  const config = { acl: { enabled: true, default_policy: 'deny', tokens: { default: server.token } } };
  const client = await lab.consul.startAgent({ name: 'worker', join: [server.address], config });
  await client.registered();
  await freezeNode(client);
  const { message } = await operator.waitForFinding({ name: 'worker', held: 'PermissionDenied' });
  expect(message).toMatch(/lacks node_prefix "" \{ policy = "write" \}.*helm upgrade/);

  expect(await bootstrap('later')).toMatch(/^policy later-dc1 updated/);
  await eventually('the node to be replaced', () => catalogMatches(server, client), { timeoutMs: 90_000 });
  await operator.stop();

  await client.put('/v1/agent/leave');
  await eventually('the agent to have left', async () => (await member(server, 'worker'))?.Status === 3);
  await bootstrap('later');
  expect(await writesOf('later')).toEqual([]);
});
