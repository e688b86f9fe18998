import { expect, test } from 'vitest';
import { ConsulClient } from '../../src/net/consul/client.ts';
import { consulSettings } from '../../src/net/consul/settings.ts';
import { StatusError } from '../../src/util/errors.ts';
import { execute } from '../../src/engine/execute.ts';
import { Ledger } from '../../src/engine/ledger.ts';
import { SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { fakeServer } from '../support/server.ts';

const problem = (changes, action = 'new') => ({
  id: 'x',
  evidence: 'same',
  plan: { action: action },
  ...changes,
});

/** Runs one repair, and returns the order of its steps with the ledger's state at each. */
async function run({ reread = async () => [problem()], permits = () => true, persist, write } = {}) {
  const ledger = new Ledger(600_000, SYSTEM_CLOCK);
  const steps = [];
  const step = (name, then) => async () => {
    steps.push(`${name} ${ledger.removals[0]?.state}`);
    await then?.();
    return {};
  };
  const results = await execute([problem()], {
    reread,
    permits,
    ledger,
    target: ({ plan }) => plan.action,
    removal: () => ({ repair: 'nodes', name: 'a', fingerprint: '7' }),
    persist: step('store', persist),
    write: step('write', write),
  });
  return [...steps, `${Object.keys(results.get('x'))[0]} ${ledger.removals[0]?.state}`];
}

const fail = (status) => () => Promise.reject(status ? new StatusError(status, 'no') : new Error('timed out'));

test('the budget is stored before the write', async () => {
  expect(await run()).toEqual(['store attempted', 'write attempted', 'written done']);
});

test.for([
  ['finds nothing', { reread: async () => [] }],
  ['finds other evidence', { reread: async () => [problem({ evidence: 'other' })] }],
  ['calls for another action', { reread: async () => [problem({}, 'newer')] }],
  ['is held by the gate', { permits: () => false }],
])('nothing is charged or written when the live read %s', async ([, parts]) => {
  expect(await run(parts)).toEqual(['abandoned undefined']);
});

test('nothing is written when the live read fails, or the budget cannot be stored', async () => {
  expect(await run({ reread: fail(500) })).toEqual(['error undefined']);
  expect(await run({ persist: fail(409) })).toEqual(['store attempted', 'error attempted']);
});

test('nothing is written when a suspension arrives while the budget is stored', async () => {
  let suspended = false;
  expect(await run({ permits: () => !suspended, persist: () => (suspended = true) })).toEqual([
    'store attempted',
    'abandoned refused',
  ]);
});

test.for([
  [409, 'abandoned refused'],
  [403, 'error refused'],
  [500, 'error attempted'],
  [undefined, 'error attempted'],
])('only a clear refusal refunds the budget: %s', async ([status, end]) => {
  expect((await run({ write: fail(status) })).at(-1)).toBe(end);
});

const rollback = (...causes) => JSON.stringify({ Results: null, Errors: causes.map((What) => ({ What })) });

test.for([
  [409, rollback('failed to delete service "a" on node "n", index is stale'), 'abandoned refused'],
  [409, rollback(`node "a" doesn't exist`, 'Node name a is reserved by node x'), 'abandoned refused'],
  [409, rollback('Node name a is reserved by node x'), 'error refused'],
  [409, rollback(`Namespace "team" doesn't exist`), 'error refused'],
  [409, 'a proxy says no', 'error refused'],
  [404, 'a proxy has no such route', 'error refused'],
  [503, 'rate limit exceeded for operation that can only be performed by the leader, try again later', 'error refused'],
  [503, 'no upstream', 'error attempted'],
])('a transaction answered with %i %s ends as %s', async ([status, body, end]) => {
  const consulAddress = await fakeServer(({ response }) => response.writeHead(status).end(body));
  const client = new ConsulClient(consulSettings({ consulAddress }, {}), () => {});
  expect((await run({ write: () => client.write('/v1/txn', []) })).at(-1)).toBe(end);
});
