import { expect, onTestFinished, test, vi } from 'vitest';
import { Ledger } from '../../src/engine/ledger.ts';
import { CONSUL_NAMES } from '../../src/sources/consul/names/index.ts';
import { projectStatus } from '../../src/sources/kubernetes/meshhealths.ts';
import { ledgerSchema } from '../../src/api/meshhealth.ts';
import { SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { StatusError } from '../../src/util/errors.ts';
import { consulWith, sourcesWith, SETTINGS } from '../support/rules.ts';

const VM = { Node: 'vm', ID: '', Address: '192.0.2.7', ModifyIndex: 1, ServiceID: 'db', ServiceName: 'db' };
const HELD = { holder: 'a service on catalog node vm' };
const PATIENT = { timeout: 20_000 };

/** The first poll never ends, and has found `catalog` so far. */
function watching(catalog = []) {
  const memory = new Ledger(1, SYSTEM_CLOCK);
  const [client, values, news, stop] = [consulWith([VM]), sourcesWith([], { catalog }), [], new AbortController()];
  const calls = vi.spyOn(client, 'call');
  const follow = (input) => ({ value: values.get(input), statuses: [{}] });
  const clients = { consul: () => client, settings: SETTINGS, memory, follow };
  const watch = CONSUL_NAMES.watch(clients, (namespaces) => news.push(...namespaces));
  onTestFinished(() => stop.abort());
  return {
    memory,
    news,
    start: () => void watch.run(stop.signal),
    client,
    paths: () => calls.mock.calls.map(([path]) => path),
    ask: (name, of = 'consul', more = {}) => watch.value({ of, namespace: 'shop', name, ...more }),
  };
}

function later(ms) {
  const now = SYSTEM_CLOCK.now() + ms;
  const mock = vi.spyOn(SYSTEM_CLOCK, 'now').mockReturnValue(now);
  onTestFinished(() => mock.mockRestore());
}

test('one list answers for a thousand free names, and only a listed name is read', async () => {
  const { ask, start, paths, news } = watching();
  const names = [...Array.from({ length: 1000 }, (_, index) => `web-${index}`), 'db'];
  expect(names.filter((name) => !ask(name).pending)).toEqual([]);
  start();
  await expect.poll(() => ask('db'), PATIENT).toEqual(HELD);
  expect(names.filter((name) => ask(name).pending)).toEqual([]);
  expect(paths()).toEqual(['/v1/catalog/services', '/v1/catalog/service/db']);
  expect(news).toEqual(['shop', 'shop']);
});

const FREE = { old: false };

test('however long Consul is silent, a name is not taken to be free', () => {
  const { ask } = watching();
  ask('web');
  later(100_000);
  expect(ask('web').unchecked).toBe('it has not answered');
});

test.for(['consul', 'service'])('a %s name waits for no poll', async (of) => {
  const { ask, start } = watching();
  start();
  await expect.poll(() => ask('web', of), PATIENT).toEqual(FREE);
});

test('a name that was free grows old, is unchecked while Consul fails, and is free when it is back', async () => {
  const { ask, start, client } = watching();
  start();
  await expect.poll(() => ask('web'), PATIENT).toEqual(FREE);
  client.call.mockRejectedValue(new Error('no leader'));
  later(16_000);
  expect(ask('web')).toEqual({ old: true });
  await expect.poll(() => ask('web'), PATIENT).toEqual({ unchecked: 'no leader', pending: false });
  client.call.mockRestore();
  await expect.poll(() => ask('web'), PATIENT).toEqual(FREE);
});

test('a name or a Consul namespace that cannot be read holds no other', async () => {
  const { ask, start, client } = watching();
  const { call } = consulWith([VM]);
  client.call.mockImplementation((path, schema, { query }) =>
    path.endsWith('/db') || query.ns ? Promise.reject(new Error('refused')) : call(path, schema),
  );
  const answers = () => [ask('db'), ask('web', 'consul', { consulNamespace: 'shop' }), ask('web')];
  const refused = { unchecked: 'refused', pending: false };
  answers();
  start();
  await expect.poll(answers, PATIENT).toEqual([refused, refused, FREE]);
});

test('a name in use passes through the stored ledger to a process that has not read Consul', async () => {
  const first = watching();
  first.start();
  await expect.poll(() => first.ask('db'), PATIENT).toEqual(HELD);
  const second = watching();
  second.memory.absorb(projectStatus({ status: { ledger: first.memory.toStored([]) } }).ledger);
  expect(second.ask('db')).toEqual(HELD);
});

test.for(['consul', 'service'])('a %s name is stored as soon as it is held, in the middle of the first poll', (of) => {
  const node = { name: 'far-virtual', address: '192.0.2.77', meta: {} };
  const instance = { service: 'web', kubernetesService: 'web', namespace: 'shop', pod: 'web-0' };
  const [first, second] = [watching([{ node, instances: [instance] }]), watching()];
  const held = { holder: "another cluster's Pods" };
  expect(first.ask('web', of)).toEqual(held);
  second.memory.absorb(first.memory.toStored([]));
  expect(second.ask('web', of)).toEqual(held);
});

test('the stored names keep to their limits, and expire', () => {
  let wall = 0;
  const ledger = new Ledger(1, { wall: () => wall });
  for (let index = 0; index < 600; index++) ledger.recordName(`consul shop/${index}`, 'x'.repeat(600));
  expect(ledgerSchema.parse(ledger.toStored([])).namesInUse).toHaveLength(500);
  wall += 7 * 24 * 3_600_000;
  expect(ledger.toStored([])).not.toHaveProperty('namesInUse');
});

test.for([
  ['reads a lone name by itself', undefined, []],
  ['goes back to the list if Consul refuses that', new StatusError(500, 'no'), ['/v1/catalog/services']],
])('beside hundreds of names, it %s', async ([, refusal, more]) => {
  const { ask, start, client, paths } = watching();
  const { call } = consulWith([
    VM,
    ...Array.from({ length: 300 }, (_, index) => ({ ...VM, ServiceName: `s${index}` })),
  ]);
  client.call.mockImplementation((path, schema) =>
    refusal && path.endsWith('/web') ? Promise.reject(refusal) : call(path, schema),
  );
  ask('first');
  start();
  await expect.poll(() => ask('first'), PATIENT).toEqual(FREE);
  await expect.poll(() => ask('web'), PATIENT).toEqual(FREE);
  await expect.poll(() => ask('db'), PATIENT).toEqual(HELD);
  expect(paths()).toEqual(['/v1/catalog/services', '/v1/catalog/service/web', more, '/v1/catalog/service/db'].flat());
});
