// `bootstrap`, `ready` and the refusals of `auto`, as far as they need no kubelet. e2e/cluster/with-tls.test.ts has the rest.
import { describe, expect, test } from 'vitest';
import { loadAll } from 'js-yaml';
import { rulesFor } from '../src/net/consul/policy.ts';
import { catalogMatches, member } from './lab/catalog.ts';
import { chart } from './lab/chart.ts';
import { codeBlocks, documented } from './lab/docs.ts';
import { eventually, objectPath, pod, serviceAccount } from './lab/index.ts';
import { createAuthMethod, startAclServer } from './lab/logins.ts';
import { grantAccess, MESHHEALTHS } from './lab/operator-access.ts';
import { bundle } from './lab/operator.ts';
import { tool } from './lab/processes.ts';
import { freezeNode } from './lab/rollback.ts';
import { shippedPolicy } from './lab/secured-consul.ts';
import { useLab } from './lab/shared.ts';

const lab = await useLab();
const server = await startAclServer(lab.consul);
await createAuthMethod(lab.controlPlane, server, 'east-k8s-component-auth-method');
await server.put('/v1/acl/role', { Name: 'east-connect-injector-acl-role' });

async function outcomeOf(words: string, variables = {}) {
  const { code, stdout, stderr } = await lab.meshhealth(words, variables);
  return `${stdout}${stderr}exit ${code}\n`;
}
const asAdmin = () => ({ CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN: server.token });
const bootstrap = (name: string, more = '', variables = {}) =>
  outcomeOf(`bootstrap --consul-fullname east --consul-auth-method ${name} --service-account default/ops ${more}`, {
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

describe('bootstrap', () => {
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
    expect(await outcomeOf('ready --name secured --timeout 1s')).toMatch(/no operator has written.*exit 1\n$/s);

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
      const { args } = (await rendered('default', values)).job.containers[0];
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
});

/** The Pods of the chart, as Helm renders them when it can look at the cluster. */
async function rendered(namespace: string, values: object) {
  const args = ['template', 'meshhealth', chart, '--dry-run=server', '--namespace', namespace, '--values=-'];
  const options = {
    env: { KUBECONFIG: lab.controlPlane.kubeconfig },
    input: JSON.stringify({ ...values, crds: { enabled: false } }),
  };
  const objects = loadAll(await lab.processes.output('helm', tool('helm'), args, options));
  const pods = objects.flatMap((object) => (object?.kind === 'Pod' ? object : (object?.spec?.template ?? [])));
  return { pods, job: objects.find((object) => object?.kind === 'Job')?.spec.template.spec };
}

describe('the chart, beside a release of consul-k8s', () => {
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
    const { job } = await rendered(namespace, { consul: { bootstrap: { secretName: 'admin' }, ...consul }, ...more });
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
    const { pods } = await rendered('default', { consul: { fullname: 'mesh', bootstrap: { secretName: 'admin' } } });
    expect(pods.map(({ metadata }) => metadata.labels.app)).toEqual(['renamed', 'renamed', 'renamed']);
  });
});

test('auto names each obstacle in one line', async () => {
  const check = (address: string, more = '') => outcomeOf(`check --consul-address ${address} ${more}`);
  const line = (words: string) => new RegExp(`^meshhealth: .*${words}.*\\nexit 2\\n$`);
  // With no server it goes on, since Kubernetes may say why there is none.
  const afterCheck = (words: string) => new RegExp(`the check is incomplete.*\\nmeshhealth: .*${words}.*\\nexit 2\\n$`);
  const addServer = async (namespace: string, labels: Record<string, string>) => {
    await lab.namespace(namespace);
    const each = pod(namespace, `${namespace}-server-0`, { consul: { 'connect-inject': 'false' } });
    each.metadata!.labels = { component: 'server', release: 'mesh', ...labels };
    await lab.api.patch(`${objectPath(await lab.api.create(each))}/status`, { status: { phase: 'Running' } });
  };
  await addServer('other', { app: 'prometheus' });
  expect(await check('auto')).toMatch(afterCheck('found no consul-k8s servers in this cluster'));
  await addServer('one', { app: 'consul' });
  await addServer('two', { app: 'renamed', chart: 'consul-helm' });
  expect(await check('auto')).toMatch(line('auto:one/mesh and auto:two/mesh'));
  expect(await check('auto:one/absent')).toMatch(afterCheck('of the release absent in the namespace one'));
  expect(await check('auto:one', '--consul-token-secret one/absent')).toMatch(line('Secret one/absent: there is none'));

  const limited = await grantAccess(lab.controlPlane, 'limited');
  const blind = await grantAccess(lab.controlPlane, 'blind', ['list pods']);
  await eventually('the role', async () =>
    line('pods/portforward').test(await check('auto:one', `--kubeconfig ${limited.kubeconfig}`)),
  );
  expect(await check('auto:one', `--kubeconfig ${limited.kubeconfig} --consul-token-secret one/a`)).toMatch(
    line('Ask for get on that Secret'),
  );
  expect(await check('auto', `--kubeconfig ${blind.kubeconfig}`)).toMatch(line('may not list Pods.*auto:NAMESPACE'));
});

test("Flux's health check, as the manual has it, follows Ready", async () => {
  const [, expression] = /current: (.*)/.exec(codeBlocks('docs/gitops.md').at(-1)!.text)!;
  const name = 'flux';
  const head = (kind: string) => ({ apiVersion: 'admissionregistration.k8s.io/v1', kind, metadata: { name } });
  const resourceRules = [
    { apiGroups: ['meshhealth.dev'], apiVersions: ['*'], resources: ['meshhealths'], operations: ['UPDATE'] },
  ];
  const validations = [{ expression: `object.${expression}`, message: 'not current' }];
  const objectSelector = { matchLabels: { judged: 'true' } };
  await lab.api.create({
    ...head('ValidatingAdmissionPolicy'),
    spec: { matchConstraints: { resourceRules, objectSelector }, validations },
  });
  await lab.api.create({
    ...head('ValidatingAdmissionPolicyBinding'),
    spec: { policyName: name, validationActions: ['Deny'] },
  });
  const judge = (which: string) =>
    lab.api
      .patch(`${MESHHEALTHS}/${which}?dryRun=All`, { metadata: { labels: objectSelector.matchLabels } })
      .then(() => 'current', String);
  const blind = await lab.startOperator({ name: 'blind-consul', consulAddress: `${lab.addresses.next()}:8500` });
  const sound = await lab.startOperator({ name: 'sound', consulAddress: false });
  await eventually(
    'both',
    async () => (await blind.condition('Ready')) === 'False' && (await sound.condition('Ready')) === 'True',
  );
  await eventually('the policy', async () => (await judge('blind-consul')).includes('not current'));
  expect(await judge('sound')).toBe('current');
});
