import { describe, expect, test } from 'vitest';
import { syncConflict } from '../../../src/checks/services/sync-conflict.ts';
import { liveModules } from '../../../src/engine/modules.ts';
import { SYNCED } from '../../../src/sources/consul/synced.ts';
import { COMPONENTS } from '../../../src/sources/kubernetes/components/index.ts';
import { NODES } from '../../../src/sources/kubernetes/nodes.ts';
import { app } from '../../support/calls.ts';
import { service } from '../../support/objects.ts';
import { consulWith, evaluated, WALL } from '../../support/rules.ts';
import { component, expectFindings, syncNode } from '../../support/whole-mesh.ts';

const SYNCER = component('sync-catalog');
const OURS = syncNode('k8s-sync', ['db-shop']);
const synced = (name, namespace, metadata = {}) => ({
  objects: [
    service(name, undefined, {
      namespace,
      metadata: { labels: { consul: 'true' }, ...metadata },
      spec: { type: 'ExternalName', externalName: `${name}.service.consul`, ports: [] },
    }),
  ],
});

// prettier-ignore
describe('catalog sync', () => test.for([
  ['alone', [SYNCER, OURS], []],
  ['beside a syncer with a tag of its own', [SYNCER, OURS, syncNode('west', ['db-shop'], { tag: 'west' })], []],
  ['beside one with the same tag and service', [SYNCER, OURS, syncNode('west', ['db-shop'])], ['SyncConflict k8s-sync'], '"k8s-sync" and "west"', 'syncCatalog.k8sTag', '"db-shop"'],
  ['the same, once ours has been emptied', [SYNCER, syncNode('k8s-sync', []), syncNode('west', ['db-shop'])], ['warning SyncConflict k8s-sync'], '"k8s-sync" and "west"'],
  ['beside two others that fight', [component('sync-catalog', { flags: '-consul-k8s-tag=ours' }), syncNode('east', ['a']), syncNode('west', ['a'])], []],
  ['on one node with another cluster', [SYNCER, syncNode('k8s-sync', ['db-shop'], { host: 'theirs' })], ['SyncConflict k8s-sync'], '"theirs", which is no Node of this cluster'],
  ["under a mesh service's name", [SYNCER, syncNode('k8s-sync', ['web']), app('web')], ['warning SyncConflict k8s-sync'], 'name of a mesh service'],
  ['a Service called consul beside applications', [app('web'), synced('consul', 'shop')], ['warning SyncConflict consul'], '*.service.consul'],
  ["the same in the release's namespace, as every install has it", [SYNCER, synced('consul', 'consul')], []],
  ['a Service of another name', [app('web'), synced('db', 'shop')], []],
])('%s', expectFindings));

/** Whether each of these polls, 30 s apart, reports a conflict. Each is the Node that an entry names. */
async function reported(hosts) {
  const [module] = liveModules([syncConflict]);
  const syncer = { role: 'sync-catalog', wanted: 1, flags: {}, pods: [{ nodeName: 'n' }] };
  const results = [];
  let memo;
  for (const [index, host] of hosts.entries()) {
    const values = new Map<object, unknown>([
      [SYNCED, [{ node: 'k8s-sync', tag: 'k8s', names: ['db'], hosts: [host] }]],
      [COMPONENTS, { all: [syncer] }],
      [NODES, (name) => (name === 'n' ? [{ name }] : [])],
    ]);
    const result = await evaluated(module, 'all', values, {
      memo,
      consul: consulWith([]),
      wall: WALL + index * 30_000,
    });
    memo = result.memo;
    results.push(result.problems.length);
  }
  return results;
}

test('entries that come and go are one lasting finding, and those of deleted Nodes are forgotten', async () => {
  expect(await reported(['far', 'n', 'far', 'n', 'n'])).toEqual([1, 0, 1, 1, 1]);
  expect(await reported(['gone', 'n', 'gone-too', 'n', 'n'])).toEqual([1, 0, 1, 0, 0]);
});
