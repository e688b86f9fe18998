// `explain` reads only a part of a large catalog, and must say what it would have said of the whole.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { INSTANCES } from '../../src/sources/consul/instances/index.ts';
import { FAULTS, soundApp } from '../support/faults.ts';
import { explainMesh } from '../support/mesh.ts';
import { SETTINGS } from '../support/rules.ts';

const team = (name, namespace = 'shop') => ({ namespace, name, text: 'text' });
const virtual = (name) => ({
  Node: `${name}-virtual`,
  ID: '',
  Address: '192.0.2.9',
  Meta: { 'synthetic-node': 'true' },
});
const MANY_NODES = { nodes: 'abcdefgh'.split('').map(virtual) };
const web = (options?) => soundApp(team('web'), options);
const onNode = (node, name, options?) =>
  soundApp(team(name), { spec: { nodeName: node }, entry: { Node: `${node}-virtual` }, ...options });

/** The entries of a Pod that the cluster lacks. */
function stray(name, node, namespace = 'shop') {
  return {
    entries: soundApp(team(name, namespace)).entries.map((entry) => ({
      ...entry,
      Node: `${node}-virtual`,
      ID: `gone-${entry.Service}`,
      Address: '192.0.2.77',
      Meta: { ...entry.Meta, 'pod-name': 'gone', 'pod-uid': `gone-${name}` },
    })),
  };
}

async function explained(parts, type = 'deploy', name = 'web') {
  const spy = vi.spyOn(INSTANCES, 'read');
  const explanation = await explainMesh([MANY_NODES, ...parts], type, name);
  const read = spy.mock.calls.at(-1)[1].catalogNodes ?? 'all';
  spy.mockRestore();
  return { read, explanation, reasons: explanation.findings.map(({ reason }) => reason) };
}

beforeEach(() => void (SETTINGS.scope.namespaces = ['shop']));
afterEach(() => {
  delete SETTINGS.scope.namespaces;
});

test("a sound workload costs a read of its own node, whatever is on its neighbours'", async () => {
  const neighbours = 'abcde'.split('').map((node) => onNode(node, `app-${node}`));
  const { read, reasons, explanation } = await explained([web(), ...neighbours, stray('db', 'f')]);
  expect([read, reasons]).toEqual([['n-virtual'], []]);
  expect(explanation.steps.find(({ name }) => name === 'registered').result).toBe('ok');
});

test.for(Object.keys(FAULTS))(
  '%s is explained alike in a large catalog and in one that is read whole',
  async (fault) => {
    const part = FAULTS[fault](team('web'));
    const parts = part.objects?.some(({ kind }) => kind === 'Pod') ? [part] : [part, onNode('n', 'bystander')];
    const { name } = parts.flatMap(({ objects = [] }) => objects).find(({ kind }) => kind === 'Pod').metadata;
    expect((await explained(parts, 'pod', name)).explanation).toEqual(await explainMesh(parts, 'pod', name));
  },
);

test('a ghost of its service is found on a node that none of its Pods is on', async () => {
  const ghost = stray('web', 'n');
  expect((await explained([onNode('a', 'web'), ghost])).reasons).toEqual(['GhostInstance']);
});

test("no delete is printed for an entry that a far node shows may be another cluster's", async () => {
  expect(JSON.stringify(await explained([web(), stray('web', 'n')]))).toContain('delete-cas');
  expect(JSON.stringify(await explained([web(), stray('web', 'n'), stray('db', 'h')]))).not.toContain('delete-cas');
});

test("a name is not called shared for an entry that may be another cluster's", async () => {
  const parts = [web(), stray('web', 'n', 'bank')];
  expect((await explained(parts)).reasons).toEqual(['NameShared']);
  expect((await explained([...parts, stray('db', 'h')])).reasons).toEqual([]);
});

test('a second proxy of its Pod is found on another node', async () => {
  const copy = { entries: [{ ...web().entries[1], Node: 'a-virtual' }] };
  expect((await explained([web(), copy])).explanation.broken.detail).toContain('registered more than once');
});

test('a Pod is not called unregistered before every node is read', async () => {
  const [service, proxy] = web().entries.map((each) => ({
    ...each,
    Node: 'a-virtual',
    Service: `old-${each.Service}`,
  }));
  const { explanation } = await explained([{ objects: web().objects, entries: [service, proxy] }]);
  expect(explanation.broken.detail).toContain('is on catalog node a-virtual');
});

test("a Pod's explanation has its Deployment's finding, for a sibling on another node", async () => {
  const { objects, entries } = web();
  const pod = objects.find(({ kind }) => kind === 'Pod');
  const sibling = structuredClone(pod);
  Object.assign(sibling.metadata, { name: 'web-r0-1', uid: 'sibling' });
  sibling.spec.nodeName = 'a';
  const { reasons } = await explained([{ objects: [...objects, sibling], entries }], 'pod', pod.metadata.name);
  expect(reasons).toEqual(['PodNotRegistered']);
});

test('a Service is suggested only after every node is read', async () => {
  expect(await explained([web({ services: [] })])).toMatchObject({ read: 'all', reasons: ['ServiceMissing'] });
});
