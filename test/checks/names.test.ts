import { describe, expect, test } from 'vitest';
import { Losses } from '../../src/model/kubernetes/losses.ts';
import { CONSUL_NAMES } from '../../src/sources/consul/names/index.ts';
import { entry, inside, NODE, outside, virtual } from '../support/instances.ts';
import { services } from '../support/modules.ts';
import { C, deployment, generated, pod, reference, service, workload } from '../support/objects.ts';
import { briefs, consulWith, evaluated, problemsIn, projected, serverWith, sourcesWith } from '../support/rules.ts';

const web = (...revisions) => deployment('web', ...revisions);
const WEB = reference('Deployment', 'web');
const CREATE = 'ServiceMissing web, create web app=web for Deployment';
const HOST = { name: 'n', addresses: ['192.0.2.9'] };

/** The objects of another namespace, with UIDs of their own. */
const elsewhere = (objects) =>
  JSON.parse(JSON.stringify(objects.flat()).replaceAll('"shop"', '"other"').replaceAll('"uid-', '"other-'));

const row = (changes) => ({
  Node: 'vm-1',
  ID: '',
  Address: '192.0.2.7',
  ModifyIndex: 1,
  ServiceID: 'web',
  ServiceName: 'web',
  ...changes,
});
const ofPod = (namespace, name, Address = '192.0.2.9') =>
  row({
    Node: 'n-virtual',
    Address,
    NodeMeta: { 'synthetic-node': 'true' },
    ServiceID: `${name}-web`,
    ServiceMeta: { 'managed-by': 'consul-k8s-endpoints-controller', 'k8s-namespace': namespace, 'pod-name': name },
  });

async function holderIn(objects, options) {
  const [{ finding, plan }] = await problemsIn(objects, { hosts: [HOST], ...options });
  return plan.hold === 'NameInUse' ? /the Consul name of (.*), and/.exec(finding.message)[1] : (plan.hold ?? 'nobody');
}

function lossesOf(lost, ...times) {
  const losses = new Losses();
  for (const time of times) losses.record(projected([lost], 'Service')[0], time);
  return losses;
}

describe('the name web is held by', () => {
  const OTHER = 'Pods in namespace other';
  const ours = generated('web', { app: 'web' }, WEB);
  const job = { ...reference('Job', 'web-29000000'), controller: true };
  test.for([
    [OTHER, 'whose Deployment lacks a Service too', [web()]],
    [OTHER, 'whose StatefulSet does', [workload('StatefulSet', 'web')]],
    [OTHER, "whose CronJob's run does", [pod('web-29000000-x', { owner: job })]],
    [OTHER, 'whose ServiceAccount has it', [deployment('api', { acls: true, spec: { serviceAccountName: 'web' } })]],
    [OTHER, 'that declares it', [deployment('api', { consul: { 'connect-service': 'web' } })]],
    [OTHER, 'that spells out the default Consul namespace', [web({ consul: { 'consul-namespace': 'default' } })]],
    [OTHER, 'that has lost its Service', [web({ state: 'running' })]],
    [OTHER, 'with a generated Service', [web({ state: 'running' }), ours]],
    [OTHER, 'with a generated Service and no Pods just now', [ours]],
    ['nobody', 'whose web registers under another name', [web(), service('front', { app: 'web' })]],
    ['nobody', 'whose web declares another name', [web({ consul: { 'connect-service': 'x' } })]],
    ['nobody', 'whose web can never have a Service', [web({ spec: { hostNetwork: true } })]],
    ['nobody', 'whose web has finished', [workload('Job', 'web', { state: 'finished' })]],
    ['nobody', 'whose Service web is outside the mesh', [service('web', { app: 'web' })]],
    ['nobody', 'with a longer name', [workload('StatefulSet', 'web-a')]],
  ])('%s, beside a namespace %s', async ([holder, , objects]) => {
    expect(await holderIn([web(), elsewhere(objects)])).toBe(holder);
  });

  const onlyShop = { scope: { namespaces: ['shop'], excluded: [] } };
  test.for([
    ['a service on catalog node vm-1', 'a VM', [row()]],
    ['a service on catalog node vm-1', 'a VM that spells it Web', [row({ ServiceName: 'Web' })]],
    ['a service on catalog node vm-1', 'a VM, beside its own ghost', [ofPod('shop', 'gone'), row()]],
    ["another cluster's Pods", 'an unknown node', [ofPod('shop', 'far', '192.0.2.77')]],
    [OTHER, 'a namespace that is not watched', [ofPod('other', 'unseen')], onlyShop],
    ['nobody', "a watched namespace's ghost", [ofPod('other', 'gone')]],
    ['nobody', 'its own ghost', [ofPod('shop', 'gone')], onlyShop],
    ['nobody', 'its own Pod, on an unknown node', [ofPod('shop', 'web-r0-0', '192.0.2.77')]],
    ['nobody', 'another name', [row({ ServiceName: 'web-2' })]],
  ])('%s, when Consul has %s', async ([holder, , entries, settings]) => {
    expect(await holderIn([web()], { entries, settings })).toBe(holder);
  });

  test("whoever has it in the Pods' own Consul namespace", async () => {
    const [inShop, elsewhereInConsul] = [consulWith([row()]), consulWith([])];
    const call = (path, schema, { query }) => (query.ns === 'shop' ? inShop : elsewhereInConsul).call(path, schema);
    const holders = ['shop', 'bank'].map((name) =>
      holderIn([web({ consul: { 'consul-namespace': name } })], { consul: { ...inShop, call } }),
    );
    expect(await Promise.all(holders)).toEqual(['a service on catalog node vm-1', 'nobody']);
  });

  const OLD = { state: 'running', version: null, selfRegistering: true, consul: { 'connect-service': 'web' } };
  const itsOwn = (ServiceMeta, changes = {}) =>
    row({ Node: 'agent', ServiceID: 'web-r0-0-web', ServiceAddress: '192.0.2.1', ServiceMeta, ...changes });
  const [of23, of24] = [{ 'pod-name': 'web-r0-0' }, { 'pod-name': 'web-r0-0', 'k8s-namespace': 'shop' }];
  const far = { ServiceAddress: '192.0.2.200' };
  test.for([
    ['nobody', 'that Pod, from 0.24', itsOwn(of24)],
    ['nobody', 'that Pod, from 0.23', itsOwn(of23)],
    ['nobody', 'that Pod, with no metadata', itsOwn({})],
    [
      'nobody',
      'an earlier Pod on our Node',
      itsOwn({ ...of24, 'pod-name': 'gone' }, { ServiceID: 'gone-web', Node: 'n', Address: '192.0.2.9' }),
    ],
    ["another cluster's Pods", 'a namesake from 0.24', itsOwn(of24, far)],
    ['a service on catalog node agent', 'a namesake from 0.23', itsOwn(of23, far)],
  ])('%s, in a rollout from a Pod that needed no Service, when the entry is of %s', async ([holder, , entry]) => {
    expect(await holderIn([web(OLD, { version: null })], { entries: [entry] })).toBe(holder);
  });

  test("another namespace's Pod that needs no Service, even against Pods that have run", async () => {
    expect(await holderIn([web({ state: 'running' }), elsewhere([web(OLD)])])).toBe(OTHER);
  });

  test('and a Pod that needs no Service lacks none', async () => {
    expect(await briefs([web(OLD)])).toEqual([]);
  });

  const twin = elsewhere([web({ state: 'running' }), ours]);
  const running = web({ state: 'running' });
  test.for<[string, string, object[], object]>([
    ['nobody', 'its generated Service was deleted', [running], { recentlyDeleted: [ours] }],
    ['nobody', 'that was deleted before its Pods started', [web()], { losses: lossesOf(ours, 0) }],
    ['nobody', 'that needs a new selector', [web(), generated('web', { app: 'old' }, WEB)], {}],
    ['ServiceWasDeleted', 'its own was deleted', [running], { recentlyDeleted: [service('web', { app: 'web' })] }],
    [OTHER, 'it had another name', [running], { recentlyDeleted: [service('front', { app: 'web' })] }],
    [OTHER, 'its Service was withdrawn and no Pod runs', [web()], { recentlyDeleted: [ours] }],
  ])('%s, though it is shared, when %s', async ([holder, , objects, options]) => {
    expect(await holderIn([...objects, twin], { entries: [row()], ...options })).toBe(holder);
  });

  test('no Pod that waits, against Pods that have run', async () => {
    expect(await holderIn([running, elsewhere([web()])])).toBe('ServiceWasDeleted');
  });
});

test.for([
  [deployment('consul'), true],
  [deployment('web', { acls: true, spec: { serviceAccountName: 'consul' } }), false],
])('consul is never chosen, or offered, as a name', async ([objects, renamed]) => {
  const [{ finding, plan }] = await problemsIn([objects]);
  expect(plan).toEqual({ hold: 'NameInUse' });
  expect(finding.advice.includes(`"${C}connect-service":"consul-shop"`)).toBe(renamed);
  expect(finding.advice).not.toContain(':"consul"');
});

test.for(['kubernetes-service', 'connect-service'])('nothing is made of a credential in %s', async (key) => {
  const problems = await problemsIn([web({ consul: { [key]: 'https://bot:tangerine,marmalade@git.example/x' } })]);
  const { finding, plan } = problems.find((problem) => problem.finding.reason === 'ServiceMissing');
  expect(plan).toEqual({ hold: 'NameInvalid' });
  expect(JSON.stringify(finding)).not.toMatch(/tangerine|marmalade/);
});

describe('while Consul cannot be asked', () => {
  const consul = { call: () => Promise.reject(new Error('no leader')) };
  test.for([
    ["the workload's name", {}, 'held NameUnchecked, create web'],
    ["the ServiceAccount's", { acls: true, spec: { serviceAccountName: 'api' } }, 'held NameUnchecked, create api'],
    ['a name that the Pods declare', { consul: { 'connect-service': 'web' } }, 'create web-mesh'],
  ] as const)('%s', async ([, options, plan]) => {
    expect(await briefs([web(options)], { consul })).toEqual([`ServiceMissing web, ${plan} app=web for Deployment`]);
  });

  test('nobody is advised to create the Service', async () => {
    const [{ finding, suggestion }] = await problemsIn([web()], { consul });
    expect([finding.message, suggestion]).toEqual([expect.stringContaining('(no leader)'), []]);
  });

  test('whoever approves a stand-in is told that its name is unchecked too', async () => {
    const [{ finding, plan }] = await problemsIn([web({ state: 'running' })], { consul });
    expect([plan.hold, finding.message]).toEqual(['ServiceWasDeleted', expect.stringContaining('cannot be asked')]);
  });

  test.for([
    ['the read before a create asks again', { cached: true }, 'NameInUse'],
    ['the read before a withdrawal does not', { cached: false }, undefined],
    ['nor does a pass', undefined, undefined],
  ] as const)('and an old answer says that the name is free, %s', async ([, focus, hold]) => {
    const values = sourcesWith(web()).set(CONSUL_NAMES, () => ({ old: true }));
    const clients = { kube: serverWith(web()), consul: consulWith([row()]), focus };
    expect((await evaluated(services, 'shop', values, clients)).problems[0].plan.hold).toBe(hold);
  });
});

describe('a generated Service that someone else deleted', () => {
  const ours = generated('web', { app: 'web' }, WEB);
  const earlier = generated('web', { app: 'web' }, { ...WEB, uid: 'earlier' });
  test.for([
    ['twice', lossesOf(ours, -2, -1), CREATE],
    ['three times', lossesOf(ours, -599_999, -2, -1), 'ServiceMissing web, held Contested'],
    ['three times in over ten minutes', lossesOf(ours, -600_000, -2, -1), CREATE],
    ['along with an earlier workload of its name', lossesOf(earlier, -3, -2, -1), CREATE],
  ])('%s', async ([, losses, expected]) => {
    expect(await briefs([web({ state: 'running' })], { losses, recentlyDeleted: [ours] })).toEqual([expected]);
  });
});

describe('the selector for a custom owner', () => {
  const owner = { apiVersion: 'example.com/v1', kind: 'App', name: 'pi', uid: 'uid-pi' };
  const run = (name, labels, state) => pod(name, { owner, labels, state });
  const its = (selector) => generated('pi', selector, owner);
  const revision = (build) => {
    const [, set, ...pods] = workload('Rollout', `pi-${build}`, { labels: { app: 'pi', build }, state: 'addressed' });
    set.metadata.ownerReferences = [{ ...owner, controller: true }];
    set.spec.selector = { matchLabels: { app: 'pi', build } };
    return [set, ...pods];
  };
  const spark = { 'sparkoperator.k8s.io/app-name': 'pi', 'spark-role': 'driver' };
  test.for([
    [
      'is what its Pods share',
      [run('a', { app: 'pi', build: '1' }), run('b', { app: 'pi', build: '2' })],
      'create pi app=pi for App',
    ],
    ['is what its ReplicaSets share', [revision('1'), revision('2')], 'create pi app=pi for App'],
    ['widens in a rollout', [revision('1'), revision('2'), its({ app: 'pi', build: '1' })], 'select pi app=pi'],
    ['widens for the next run', [run('b', { app: 'pi', at: '2' }), its({ app: 'pi', at: '1' })], 'select pi app=pi'],
    [
      'takes on no new label',
      [run('b', { app: 'pi', at: '2', role: 'canary' }), its({ app: 'pi', at: '1' })],
      'select pi app=pi',
    ],
    [
      "leaves out Spark's labels of one run from the start",
      [run('a', { ...spark, 'spark-app-selector': 'spark-1', 'sparkoperator.k8s.io/submission-id': '1' })],
      'create pi spark-role=driver,sparkoperator.k8s.io/app-name=pi for App',
    ],
    [
      'keeps such a label where no other names the owner',
      [run('a', { 'spark-app-selector': 'spark-1', 'spark-role': 'driver' })],
      'create pi spark-app-selector=spark-1,spark-role=driver for App',
    ],
    [
      "is not widened to another workload's Pods",
      [
        run('b', { role: 'driver', at: '2' }),
        its({ role: 'driver', at: '1' }),
        pod('x', { labels: { role: 'driver', app: 'x' } }),
        service('x', { app: 'x' }),
      ],
      'select pi at=2,role=driver',
    ],
    ['is held when its Pods share nothing', [run('a', { at: '1' }), run('b', { at: '2' })], 'held NoSafeSelector'],
  ])('%s', async ([, objects, plan]) => {
    expect(await briefs(objects)).toEqual([`ServiceMissing pi, ${plan as string}`]);
  });

  test("and a CronJob's outlasts a label that its release changes", async () => {
    const runs = workload('CronJob', 'web', ...['1', '2'].map((sha) => ({ labels: { app: 'web', sha } })));
    expect(await briefs([runs])).toEqual(['ServiceMissing web, create web app=web for CronJob']);
  });
});

/** The same entry, as the read of one name gives it. */
function rowOf({ id, service: name, address, namespace, pod: podName, kubernetesService }) {
  const own = ofPod(namespace, podName);
  const ServiceMeta = { ...own.ServiceMeta, 'k8s-service-name': kubernetesService };
  return { ...own, ServiceID: id, ServiceName: name, ServiceAddress: address, ServiceMeta };
}

test.for([
  ['its Consul name', {}, entry({ namespace: 'other' }), true],
  [
    "its Service's name and namespace",
    { 'connect-service': 'x' },
    entry({ service: 'x', kubernetesService: 'web-mesh' }),
    true,
  ],
  ['only a Consul name that the user chose', { 'connect-service': 'web' }, entry(), false],
])('a Service, when another cluster has %s', async ([, consul, instance, held]) => {
  const [line] = await briefs([deployment('web', { consul })], {
    catalog: [{ node: virtual(), instances: [instance] }],
    entries: [rowOf(instance)],
  });
  expect(line.includes('held NameInUse')).toBe(held);
});

test.for([
  [outside, true],
  [inside, false],
])('on a virtual node that two clusters share, an entry at %s holds the name: %s', async ([address, held]) => {
  const catalog = [{ node: virtual(), instances: [entry({ address })] }];
  const [line] = await briefs([deployment('web')], { catalog, hosts: [NODE], entries: [rowOf(entry({ address }))] });
  expect(line.includes('held NameInUse')).toBe(held);
});
