import { describe, expect, test } from 'vitest';
import { isWidespread } from '../../src/checks/registration/pod-not-registered.ts';
import { Lookups } from '../../src/engine/lookups.ts';
import { evaluate } from '../../src/engine/view.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { CLIENT_AGENTS } from '../../src/sources/kubernetes/pods/facts.ts';
import { StatusError } from '../../src/util/errors.ts';
import { entry, virtual } from '../support/instances.ts';
import { unregistered } from '../support/modules.ts';
import { pod, service } from '../support/objects.ts';
import { ago, elsewhere, pair, registrable, VIRTUAL } from '../support/registrations.ts';
import { evaluated, rendered, serverWith, SETTINGS, sourcesWith, WALL } from '../support/rules.ts';

const V0 = { version: null };
const agent = (ready, seconds = 600) => ({
  namespace: 'mesh',
  name: 'client-x',
  ready,
  placedAt: 0,
  readinessChangedAt: WALL - seconds * 1000,
});
const installed = (flags = {}, version) => ({
  namespace: 'mesh',
  deployment: { name: 'east-connect-injector', version, flags: { 'allow-k8s-namespace': ['*'], ...flags } },
});

/** `agents` are those on the Pods' Node, and `mode` is that of the proxy-defaults, if there are any. */
async function judged(objects, { injector, agents = [agent(true)], mode, catalog, settings, memo, now = 0 } = {}) {
  const values = sourcesWith(objects, { catalog, readAt: now });
  if (injector) values.set(INJECTORS, [injector]);
  const call = async (_, schema) => {
    if (mode === undefined) throw new StatusError(404, 'Config entry not found');
    return { value: schema.parse({ MeshGateway: { Mode: mode } }) };
  };
  const lookups = new Lookups({ kube: serverWith(objects), consul: () => ({ call }) });
  const ask = (lookup, question) =>
    lookup === CLIENT_AGENTS ? { known: true, value: new Map([['n', agents]]) } : lookups.ask(lookup, question);
  const parts = { settings: { ...SETTINGS, ...settings }, now, wall: WALL + now, values };
  const evaluation = await evaluate(unregistered, { key: 'all', memo }, parts, {
    ask,
    answered: () => lookups.answered(),
  });
  return { ...evaluation, problems: evaluation.problems.map(rendered) };
}

const remote = { ...V0, consul: { 'connect-service-upstreams': 'a:1, db:5432:dc2' } };
const fleet = (options) => ['a', 'b', 'c', 'd', 'e'].flatMap((name) => registrable(name, options));

describe('the cause', () => {
  test.for([
    [
      "in the -deny-k8s-namespace list of Consul's injector",
      {},
      { injector: installed({ 'deny-k8s-namespace': ['shop'] }) },
    ],
    ['not in the -allow-k8s-namespace list', {}, { injector: installed({ 'allow-k8s-namespace': ['other'] }) }],
    ['0.x injected it, and 1.9.11', V0, { injector: installed({}, [1, 9, 11]), agents: [] }],
    ['lacks the label', { labels: { app: 'web' } }, {}],
    ['service-meta-pod-name overwrites', { consul: { 'service-meta-pod-name': 'x' } }, {}],
    [
      'service-meta-k8s-namespace overwrites',
      { consul: { 'service-meta-k8s-namespace': 'x' } },
      { catalog: [{ node: VIRTUAL, instances: pair('web', { namespace: 'x' }) }] },
    ],
    ['Node n, and none runs there', V0, { agents: [] }],
    ['Node n, and its Pod is not ready', V0, { agents: [agent(false)] }],
    ['"db:5432:dc2" names a datacenter', remote, {}],
    ['"db:5432:dc2" names a datacenter', remote, { mode: 'none' }],
    ['Service web do not list it', { listing: { pods: [] } }, {}],
    ['cut off', { listing: { pods: [], annotations: { 'endpoints.kubernetes.io/over-capacity': 'truncated' } } }, {}],
  ])('is named: %s', async ([words, options, given]) => {
    const { problems } = await judged(registrable('web', options), given);
    expect(problems.map(({ finding }) => finding.message)).toEqual([expect.stringContaining(words)]);
    expect(JSON.stringify(problems[0].finding), "another namespace's objects").not.toMatch(/client-x|east-connect/);
  });

  test.for([
    ['nothing is amiss', {}, { injector: installed() }],
    ['a later version has no agents', {}, { agents: [] }],
    ['the agent is ready', V0, { injector: installed({}, [0, 49, 8]) }],
    ['the agent runs on the host', V0, { agents: [], catalog: [{ node: { name: 'n' }, instances: [] }] }],
    ['the gateway mode is set', remote, { mode: 'local' }],
    ['the upstream is a query', { ...V0, consul: { 'connect-service-upstreams': 'prepared_query:db:1' } }, {}],
    ['a later version has a remote upstream', { consul: remote.consul }, {}],
    ['an annotation repeats the name', { consul: { 'service-meta-pod-name': '$POD_NAME' } }, {}],
  ])('is left to the controller when %s', async ([, options, given]) => {
    const [{ finding }] = (await judged(registrable('web', options), given)).problems;
    expect(finding.message).toMatch(/cannot reach it\.$/);
  });

  test('is one finding for a Node, and does not count against the controller', async () => {
    const { problems } = await judged([...fleet(V0), ...registrable('web')], { agents: [] });
    expect(problems.map(({ finding }) => finding.subject)).toMatchObject([{ kind: 'Node' }, { name: 'web' }]);
  });

  test('is the controller last, by its real name', async () => {
    const [{ finding, causedBy }] = (await judged(fleet(), { injector: installed() })).problems;
    expect(finding.subject).toEqual({ kind: 'Controller', name: 'east-connect-injector' });
    expect(finding.advice).toContain('kubectl -n mesh logs');
    expect(finding.advice).toContain('kubectl -n mesh rollout restart deployment east-connect-injector');
    expect(causedBy).toEqual(['ComponentFailing', 'ConsulNoLeader', 'InjectorDown']);
  });
});

test("a team keeps its own finding beside another team's many", async () => {
  const { problems } = await judged([...fleet(), ...elsewhere(registrable('web'))]);
  expect(problems.map(({ finding }) => finding.subject)).toMatchObject([{ namespace: 'bank' }, { kind: 'Controller' }]);
});

test('a hostNetwork Pod that has only a warning of its own is judged too', async () => {
  const spec = { nodeName: 'n', hostNetwork: true };
  expect((await judged(registrable('web', { spec, redirect: false }))).problems).toHaveLength(1);
  expect((await judged(registrable('web', { spec }))).problems).toEqual([]);
});

test.for([
  [{ 'consul-namespace': 'shop' }, undefined, ['PodNotRegistered', 'RegistrationWrong', 'GhostInstance']],
  [{ 'consul-namespace': 'shop' }, 'shop', []],
  [{}, undefined, []],
])(
  'a Pod with %o, while the Consul namespace %s is read, leaves %o unchecked',
  async ([consul, consulNamespace, reasons]) => {
    const { unchecked } = await judged(registrable('web', { consul }), { settings: { consulNamespace } });
    expect(unchecked.map(({ reason }) => reason)).toEqual(reasons);
  },
);

describe('the wait', () => {
  test.for([
    ['was made', { age: 50 }, {}],
    ['was scheduled', { conditions: [['PodScheduled', 'True', 50]] }, {}],
    ['got its network', { conditions: [['PodReadyToStartContainers', 'True', 50]] }, {}],
    ['got its Service', { listing: { creationTimestamp: ago(50) } }, {}],
    ['saw its agent restart', V0, { agents: [agent(true, 50)] }],
  ])('counts from when the Pod %s', async ([, options, given]) => {
    const objects = registrable('web', options);
    expect(await judged(objects, given)).toMatchObject({ problems: [], againInMs: 10_000 });
    expect((await judged(objects, { ...given, now: 10_000 })).problems).toHaveLength(1);
  });

  const settings = { registrationGraceMs: 120_000 };

  test('is not begun again by a restart, and is as long as --registration-grace', async () => {
    expect((await judged(registrable('web', { age: 119 }), { settings })).problems).toEqual([]);
    const { problems, memo } = await judged(registrable('web', { age: 120 }), { settings });
    expect(problems).toHaveLength(1);
    expect((await judged(registrable('web', { age: 120 }), { settings, memo, now: 1000 })).problems).toEqual(problems);
  });

  test('is whole for an old Pod that the operator sees lose its entries', async () => {
    const objects = registrable('web');
    const before = await judged(objects, { settings, catalog: [{ node: VIRTUAL, instances: pair() }] });
    const { problems, memo } = await judged(objects, { settings, memo: before.memo });
    expect(problems).toEqual([]);
    expect((await judged(objects, { settings, memo, now: 120_000 })).problems).toHaveLength(1);
  });
});

test.for([
  ['with an address, a Service and no entry', { state: 'running' }, [], true],
  ["with only its predecessor's entry", { state: 'running' }, [entry({ podUid: 'old' })], true],
  ['with an entry', { state: 'running' }, [entry()], false],
  ['with an entry that has no UID', { state: 'running' }, [entry({ podUid: undefined })], false],
  ['with no address', {}, [], false],
  ['with no Service', { state: 'running', labels: { app: 'other' } }, [], false],
  ['that is terminating', { state: 'terminating' }, [], false],
  ['that was not injected', { state: 'running', injected: false }, [], false],
  ['in another Consul namespace', { state: 'running', consul: { 'consul-namespace': 'x' } }, [], false],
  ['in the Consul namespace default', { state: 'running', consul: { 'consul-namespace': 'default' } }, [], true],
  ['in the Consul namespace being read', { state: 'running', consul: { 'consul-namespace': 'x' } }, [], true, 'x'],
  ['in default, while another is being read', { state: 'running' }, [], false, 'x'],
  ['whose annotation is the cause', { state: 'addressed', consul: { 'service-meta-a.b': '1' } }, [], false],
])('a Pod %s', async ([, options, instances, isFound, consulNamespace]) => {
  const objects = [pod('web', options), service('web', { app: 'web' })];
  const found = await unregisteredIn(objects, [{ node: virtual(), instances }], { consulNamespace });
  expect(found).toEqual(isFound ? ['Pod web'] : []);
});

async function unregisteredIn(objects, catalog = [], settings = {}) {
  const options = { kube: serverWith(objects), settings };
  const { problems } = await evaluated(unregistered, 'all', sourcesWith(objects, { catalog }), options);
  return problems.map(({ finding: { subject } }) => `${subject.kind} ${subject.name}`);
}

test.for([
  ['count', {}, 5, ['Controller consul-connect-injector']],
  [
    'do not count when silenced',
    { annotations: { 'meshhealth.dev/ignore': 'PodNotRegistered' } },
    5,
    ['Deployment web'],
  ],
  ['do not count when deleted', { deletionTimestamp: '2030-01-01T00:00:00Z' }, 5, ['Deployment web']],
  ['do not count past the sample either', { deletionTimestamp: '2030-01-01T00:00:00Z' }, 70, ['Deployment web']],
])('toward a stalled controller, other workloads %s', async ([, metadata, length, expected]) => {
  const others = Array.from({ length }, (_, i) => registrable(`other-${i}`));
  for (const [top] of others) Object.assign(top.metadata, metadata);
  expect(await unregisteredIn([...registrable('web'), ...others.flat()])).toEqual(expected);
});

test('many Pods of one workload do not blame the controller; of several, they do', () => {
  const pods = (controllers, each) =>
    Array.from({ length: controllers * each }, (_, i) => ({ controller: { uid: i % controllers } }));
  expect([pods(1, 50), pods(4, 1), pods(5, 1), pods(3, 4)].map(isWidespread)).toEqual([false, false, true, true]);
});
