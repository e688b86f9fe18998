import { expect, test } from 'vitest';
import { Ledger } from '../../src/engine/ledger.ts';
import { InstanceSightings } from '../../src/sources/consul/instances/sightings.ts';
import { SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { Store } from '../../src/util/store.ts';
import { pair, VIRTUAL } from '../support/registrations.ts';
import { SETTINGS } from '../support/rules.ts';

const entries = (name, changes = {}) =>
  pair().map((each) => ({ ...each, id: `${name}-${each.service}`, pod: name, podUid: name, ...changes }));
const podNamed = (name) => ({
  namespace: 'shop',
  name,
  uid: name,
  nodeName: 'n',
  address: '192.0.2.1',
  annotations: {},
});

function watching(memory = new Ledger(0, SYSTEM_CLOCK)) {
  const [pods, status] = [new Store(), { lastSuccess: 1, failure: undefined }];
  const sightings = new InstanceSightings({ value: pods, statuses: [status] }, { memory, settings: SETTINGS });
  pods.on('change', (_, changed) => sightings.sawPods(changed));
  let earlier;
  /** Each argument is what one read finds. */
  const isSharedAfter = (...reads) => {
    for (const instances of reads) {
      sightings.sawNode(VIRTUAL.name, { node: VIRTUAL, instances }, earlier);
      earlier = instances;
    }
    return sightings.isShared(VIRTUAL);
  };
  return { pods, status, memory, sightings, isSharedAfter };
}

const [a, b, c] = ['a', 'b', 'c'].map((name) => entries(name));
const TWO_WRITES = [[], a, [...a, ...b]];

test.for<[boolean, string, object[][]]>([
  [true, 'Pods that we never had keep arriving', TWO_WRITES],
  [true, 'one is registered again and again', [a, entries('a', { modifyIndex: 2 }), entries('a', { modifyIndex: 3 })]],
  [true, 'a narrowed token hides them', [...TWO_WRITES, []]],
  [false, 'they were there at the start', [[...a, ...b], [...a, ...b], b]],
  [false, 'a restore brings many back at once', [[], [...a, ...b, ...c], [...a, ...b, ...c]]],
  [false, 'a read falls between a service and its proxy', [[], a.slice(0, 1), a]],
])('a node is shared, %s, when %s', ([expected, , reads]) => {
  expect(watching().isSharedAfter(...reads)).toBe(expected);
});

test('entries that reach us before their Pods do are no sign of another cluster', () => {
  const { pods, isSharedAfter } = watching();
  expect(isSharedAfter(...TWO_WRITES.map((read) => [...c, ...read]))).toBe(true);
  pods.put(podNamed('a'));
  expect(isSharedAfter([...c, ...a, ...b])).toBe(false);
});

test('nothing is concluded while the Pods are unknown', () => {
  const { status, isSharedAfter } = watching();
  status.failure = { why: 'down' };
  expect(isSharedAfter(...TWO_WRITES)).toBe(false);
});

test("a node stays shared across a restart, until the other's entries have gone", () => {
  const first = watching();
  first.isSharedAfter(...TWO_WRITES);
  const memory = new Ledger(0, SYSTEM_CLOCK);
  memory.absorb(first.memory.toStored([]));
  const { pods, isSharedAfter } = watching(memory);
  pods.put(podNamed('c'));
  expect(isSharedAfter([...a, ...b, ...c], [...b, ...c])).toBe(true);
  expect(isSharedAfter(c)).toBe(false);
});

test.for([
  [true, 'its UID', {}],
  [false, 'another UID', { podUid: 'other' }],
  [true, 'no UID, and its address', { podUid: undefined }],
  [false, 'no UID, and another address', { podUid: undefined, address: '192.0.2.2' }],
])('a Pod that has gone proves an entry, %s, that has %s', ([expected, , changes]) => {
  const { pods, sightings } = watching();
  pods.put(podNamed('a'));
  pods.remove('shop', 'a');
  expect(sightings.hadPod(VIRTUAL, entries('a', changes)[0])).toBe(expected);
});

test('about 10,000 deleted Pods are remembered, and one whose entry is still read outlasts them', () => {
  const { pods, sightings, isSharedAfter } = watching();
  const comeAndGo = (...names) => {
    for (const name of names) {
      pods.put(podNamed(name));
      pods.remove('shop', name);
    }
  };
  const others = (prefix, length) => Array.from({ length }, (_, index) => `${prefix}-${index}`);
  const remembered = () => [a, b].map(([entry]) => sightings.hadPod(VIRTUAL, entry));
  comeAndGo('a', 'b', ...others('early', 9998));
  expect(remembered()).toEqual([true, true]);
  isSharedAfter(a);
  comeAndGo(...others('late', 10));
  expect(remembered()).toEqual([true, false]);
});
