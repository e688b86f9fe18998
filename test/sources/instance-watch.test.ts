// When the catalog is read after Pods have gone, and what is made of their entries until then.
import { expect, test, vi } from 'vitest';
import { Ledger } from '../../src/engine/ledger.ts';
import { INSTANCES } from '../../src/sources/consul/instances/index.ts';
import { InstanceSightings } from '../../src/sources/consul/instances/sightings.ts';
import { InstanceWatch } from '../../src/sources/consul/instances/watch.ts';
import { SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { Store } from '../../src/util/store.ts';
import { useFakeTimers } from '../support/clock.ts';
import { ghosts } from '../support/modules.ts';
import { evaluated, serverWith, SETTINGS, sourcesWith } from '../support/rules.ts';

useFakeTimers();

const HOSTS = Array.from({ length: 100 }, (_, index) => ({ name: `n${index}`, addresses: [`192.0.2.${index}`] }));
const NAMES = HOSTS.map(({ name }) => `${name}-virtual`);

/** Each node has the entry of one Pod, which is named after it, and Consul goes on having it. */
function replyOn(name) {
  const Meta = {
    'managed-by': 'consul-k8s-endpoints-controller',
    'k8s-namespace': 'shop',
    'pod-name': name,
    'pod-uid': name,
  };
  const Address = HOSTS[NAMES.indexOf(name)].addresses[0];
  return {
    Node: { ID: '', Node: name, Address, ModifyIndex: 1, Meta: { 'synthetic-node': 'true' } },
    Services: [{ ID: `${name}-web`, Service: 'web', ModifyIndex: 1, Meta }],
  };
}

async function polling() {
  const [reads, changed] = [[], []];
  const call = async (path, schema) => {
    const name = /node-services\/(.*)/.exec(path)?.[1];
    if (name) reads.push(name);
    return { value: schema.parse(name ? replyOn(name) : []) };
  };
  const statuses = [{ lastSuccess: 1 }];
  const pods = new Store(NAMES.map((name) => ({ namespace: 'shop', name, uid: name, annotations: {} })));
  const memory = new Ledger(0, SYSTEM_CLOCK);
  const sightings = new InstanceSightings({ value: pods, statuses }, { memory, settings: SETTINGS });
  pods.on('change', (_, gone) => sightings.sawPods(gone));
  const watch = new InstanceWatch(
    { call, requestsPerSecond: 50, setup: new Set(['hidesNothing']) },
    { value: new Map(NAMES.map((name) => [name, { name, virtual: true }])), statuses },
    { instancePollMs: 60_000, sightings },
    (nodes) => changed.push(...nodes.map(({ name }) => name)),
  );
  void watch.run(new AbortController().signal);
  await vi.advanceTimersByTimeAsync(11_000);
  reads.length = changed.length = 0;
  const judge = (name, memo?) => {
    const values = sourcesWith([], { hosts: HOSTS }).set(INSTANCES, watch.value);
    return evaluated(ghosts, name, values, { kube: serverWith([]), memo });
  };
  return { pods, watch, reads, changed, judge };
}

test('however many Pods go, their nodes are read at one a second', async () => {
  const { watch, reads } = await polling();
  watch.podsLeft(NAMES.toReversed());
  await vi.advanceTimersByTimeAsync(3000);
  expect(reads).toEqual(NAMES.toReversed().slice(0, 4));
});

test('an entry is no ghost by a read from before its Pod went, but counts for the breaker until the poll has seen it', async () => {
  const { pods, changed, judge } = await polling();
  const [name] = NAMES.slice(50);
  pods.remove('shop', name);
  expect(await judge(name)).toMatchObject({ problems: [], blastRadius: { affected: 1 } });

  await vi.advanceTimersByTimeAsync(60_000);
  expect(changed).toEqual([name]);
  expect(await judge(name)).toMatchObject({ problems: [{ plan: { action: {} } }], blastRadius: { affected: 1 } });
});

test('a ghost stays one when its Pod is seen to go a second time, as a finished Pod does', async () => {
  const { pods, judge } = await polling();
  const [name] = NAMES.slice(50);
  const pod = pods.get('shop', name);
  pods.remove('shop', name);
  await vi.advanceTimersByTimeAsync(60_000);
  const { problems, memo } = await judge(name);
  pods.put(pod);
  pods.remove('shop', name);
  expect(problems).toHaveLength(1);
  expect((await judge(name, memo)).problems).toEqual(problems);
});
