import { expect, test } from 'vitest';
import { follower } from '../support/follower.ts';
import { checkMesh } from '../support/mesh.ts';
import { moduleFor } from '../support/modules.ts';
import { C, deployment, service } from '../support/objects.ts';
import { evaluated, serverWith, sourcesWith } from '../support/rules.ts';

const app = (namespace, name, options = {}) => {
  const objects = [
    ...deployment(name, { namespace, state: 'running', ...options }),
    service(name, { app: name }, { namespace }),
  ];
  // Namesakes need UIDs of their own.
  return JSON.parse(JSON.stringify(objects, (key, value) => (key === 'uid' ? `${namespace}-${value}` : value)));
};
const named = (name) => ({ consul: { 'connect-service': name } });
const tenant = (name) => ({ consul: { 'consul-namespace': name } });
const subjects = (findings) =>
  findings.flatMap(({ reason, subject }) => (reason === 'NameShared' ? `${subject.namespace}/${subject.name}` : []));

test.for([
  ['two Services of one name', [app('bank', 'web'), app('shop', 'web')], ['bank/web', 'shop/web']],
  ['an annotation and a Service', [app('bank', 'api', named('web')), app('shop', 'web')], ['bank/api', 'shop/web']],
  ['two annotations', [app('bank', 'a', named('web')), app('shop', 'b', named('web'))], ['bank/a', 'shop/b']],
  [
    'one team that means it',
    [app('bank', 'web', { annotations: { 'meshhealth.dev/ignore': 'NameShared' } }), app('shop', 'web')],
    ['shop/web'],
  ],
  [
    'one Consul namespace',
    [app('bank', 'web', tenant('a')), app('shop', 'web', tenant('a'))],
    ['bank/web', 'shop/web'],
  ],
  ['two Consul namespaces', [app('bank', 'web', tenant('bank')), app('shop', 'web', tenant('shop'))], []],
  ['a Service whose Pods have another name', [app('bank', 'web', named('bank-web')), app('shop', 'web')], []],
  ['a Service with no mesh Pods', [[service('web', { app: 'web' }, { namespace: 'bank' })], app('shop', 'web')], []],
  ['a Pod with no Service', [app('bank', 'a', named('web')).slice(0, -1), app('shop', 'web')], []],
  ['two workloads of one namespace', [app('shop', 'a', named('web')), app('shop', 'b', named('web'))], []],
])('%s', async ([, parts, expected]) => {
  const { findings } = await checkMesh(parts.map((objects) => ({ objects })));
  expect(subjects(findings)).toEqual(expected);
});

test("it names no other team's namespace", async () => {
  const { findings } = await checkMesh([{ objects: [...app('bank', 'web'), ...app('shop', 'web')] }]);
  const own = findings.find(({ reason, subject }) => reason === 'NameShared' && subject.namespace === 'shop');
  expect(own.advice).toContain(`"${C}connect-service":"web-shop"`);
  expect(JSON.stringify(own)).not.toContain('bank');
});

test('it comes and goes for both, though only one namespace changes', async () => {
  const follow = follower(moduleFor('NameShared'), 'all');
  const found = async (...parts) => subjects((await follow(parts.flat())).problems.map(({ finding }) => finding));
  expect(await found(app('shop', 'web'))).toEqual([]);
  expect(await found(app('shop', 'web'), app('bank', 'web'))).toEqual(['bank/web', 'shop/web']);
  expect(await found(app('shop', 'web'))).toEqual([]);
});

test.for([
  ['our Node', '192.0.2.200', ['shop/web']],
  ["another cluster's Node", '192.0.2.9', []],
])('an entry from a namespace that is not watched, on %s', async ([, address, expected]) => {
  const node = { name: 'n-virtual', address, virtual: true, meta: {} };
  const catalog = [
    { node, instances: [{ id: 'x', service: 'web', namespace: 'bank', pod: 'x', address: '192.0.2.7' }] },
  ];
  const objects = app('shop', 'web');
  const values = sourcesWith(objects, { catalog, hosts: [{ name: 'n', addresses: ['192.0.2.200'] }] });
  const settings = { scope: { namespaces: ['shop'], excluded: [] } };
  const { problems } = await evaluated(moduleFor('NameShared'), 'all', values, { kube: serverWith(objects), settings });
  expect(subjects(problems.map(({ finding }) => finding))).toEqual(expected);
});
