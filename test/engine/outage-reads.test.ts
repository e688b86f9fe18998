// What the operator reads again while findings stand, on a manual clock.
import { expect, test } from 'vitest';
import { Controller } from '../../src/engine/controller.ts';
import { Ledger } from '../../src/engine/ledger.ts';
import { LookupCache } from '../../src/engine/lookup-cache.ts';
import { on } from '../../src/engine/module.ts';
import { Sources } from '../../src/engine/sources.ts';
import { Metrics } from '../../src/operator/metrics.ts';
import { PODS } from '../../src/sources/kubernetes/pods/index.ts';
import { known, unknown } from '../../src/util/result.ts';
import { SourceStatus } from '../../src/util/source-status.ts';
import { ManualClock } from '../support/clock.ts';

const MINUTE = 60_000;

function sourceThat(more = {}) {
  const status = new SourceStatus('things');
  status.succeed();
  const source = {
    permissions: [],
    watch: (_, changed) => ((source.change = changed), { value: [], statuses: [status] }),
    ...more,
  };
  return source;
}

/** Ten workloads fail in each namespace, and a check looks each of them up, through a lookup that is made of another. */
async function outageOf(workloads) {
  const [clock, pods, owners] = [new ManualClock(), sourceThat({ isRoutine: PODS.isRoutine }), sourceThat()];
  const reads = [];
  const owner = {
    name: 'owner',
    key: String,
    expiresWith: { source: owners, key: String },
    read: async (name) => reads.push(name),
  };
  const top = { name: 'top', key: String, read: (name, _, ask) => ask(owner, name) };
  const names = Array.from({ length: workloads }, (_, index) => `${Math.floor(index / 10)}/${index % 10}`);
  const module = {
    name: 'failing',
    requires: [pods],
    lookups: [top, owner],
    keys: () => new Set(names.map((name) => name.split('/')[0])),
    triggers: [on(pods, ({ namespace }) => [namespace])],
    settleMs: () => 0,
    evaluate(view, key) {
      for (const name of names) if (name.startsWith(`${key}/`)) view.ask(top, name);
      return { problems: [] };
    },
  };
  const clients = { settings: {} };
  const controller = new Controller([module], {
    clock,
    clients,
    sources: new Sources([pods, owners], clients),
    ledger: new Ledger(MINUTE, clock),
    report: { spec: () => known({}), touch() {} },
    records: { undoRequests: [] },
    metrics: new Metrics(),
  });
  await clock.advance(20_000);
  expect(controller.evaluated).toBe(true);
  const readsIn = async (ms) => {
    reads.length = 0;
    await clock.advance(ms);
    return [...reads];
  };
  return { pods, owners, readsIn };
}

test('a few workloads are read again every half minute', async () => {
  expect(await (await outageOf(5)).readsIn(10 * MINUTE)).toHaveLength(100);
});

test.for([
  [200, 600],
  [600, 1200],
])('%d workloads that go on failing cost no read for ten minutes, and %d in an hour', async ([workloads, anHour]) => {
  const { readsIn } = await outageOf(workloads);
  expect(await readsIn(10 * MINUTE)).toEqual([]);
  expect(await readsIn(50 * MINUTE)).toHaveLength(anHour);
});

const failing = { namespace: '3', uid: 'a', failures: {} };
const sound = { namespace: '3', uid: 'a' };

test.for([
  ['crashes again', [failing, { ...failing }], 0],
  ['starts to fail', [sound, failing], 20],
  ['recovers', [failing, sound], 20],
  ['is new', [failing], 20],
  ['is replaced', [failing, { ...failing, uid: 'b' }], 20],
])('a Pod that %s has its namespace read again only if that is news', async ([, change, expected]) => {
  const { pods, readsIn } = await outageOf(200);
  pods.change(change);
  // Once at once, and once for a second look.
  expect(await readsIn(MINUTE)).toHaveLength(expected);
});

test('a workload that a watch shows to have changed is read again at the next poll, and no other', async () => {
  const { owners, readsIn } = await outageOf(200);
  owners.change(['3/7']);
  expect(await readsIn(30_000)).toEqual(['3/7']);
});

const refused = { ...unknown('403'), denied: true };

test.for([
  ['are polled too', {}, 3000, known(1), 30 * MINUTE],
  ['are final', { isFinal: (value) => value === 0 }, 3000, known(1), 30_000],
  ['are for a check that is in no hurry', {}, 10 * MINUTE, known(1), 30_000],
  ['are polled too, where it is a refusal', {}, 3000, refused, 2 * MINUTE],
])('how long an answer lasts beside a thousand that %s', async ([, lookup, theirMaxAgeMs, result, lastsMs]) => {
  const clock = new ManualClock();
  const cache = new LookupCache(clock);
  const others = Array.from({ length: 1000 }, (_, key) => ({ key, lookup, parts: [], result: known(0) }));
  const poll = (answers, maxAgeMs) => {
    const access = cache.access(maxAgeMs, { hasNews: false });
    return answers.filter((answer) => !access.get(answer.key)).map((answer) => access.set({ ...answer })).length;
  };
  const began = clock.now();
  const own = [{ key: 'own', lookup, parts: [], result }];
  poll(own, 3000);
  do {
    poll(others, theirMaxAgeMs);
    await clock.advance(30_000);
  } while (poll(own, 3000) === 0);
  expect(clock.now() - began).toBe(lastsMs);
});
