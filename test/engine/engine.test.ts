import { describe, expect, test, vi } from 'vitest';
import { countDeletions } from '../../src/operator/deleted-services.ts';
import { Metrics } from '../../src/operator/metrics.ts';
import { SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { StatusError } from '../../src/util/errors.ts';
import { Store } from '../../src/util/store.ts';
import { ManualClock } from '../support/clock.ts';
import { Rig, SETTLE_MS } from '../support/engine.ts';

const MINUTE = 60_000;
const gapsIn = (sent) => sent.slice(1).map(({ at }, i) => at - sent[i].at);
const approvalAt = (wall) => ({ approvals: [{ reason: 'StaleNode', before: new Date(wall).toISOString() }] });

function rigWith(names, limits) {
  const rig = new Rig(limits).start();
  for (const name of names) rig.put(name);
  return rig;
}

describe('settling', () => {
  test('a repair goes at the end of the settle time, and no sooner', async () => {
    const rig = rigWith(['a']);
    await rig.clock.advance(SETTLE_MS - 1);
    expect([rig.written, rig.holds]).toEqual([[], { a: 'Settling' }]);
    await rig.clock.advance(1);
    expect([rig.written, rig.holds, rig.outcomes]).toEqual([['a'], {}, ['succeeded']]);
  });

  test.for([
    ['new evidence', (rig) => rig.put('a', { evidence: 'other' })],
    ['a failure of the input, however brief', (rig) => [rig.status.fail(new Error('down')), rig.status.succeed()]],
  ])('%s starts it again', async ([, interrupt]) => {
    const rig = rigWith(['a']);
    await rig.clock.advance(SETTLE_MS - 1);
    interrupt(rig);
    await rig.clock.advance(SETTLE_MS - 1);
    expect(rig.written).toEqual([]);
    await rig.clock.advance(1);
    expect(rig.written).toEqual(['a']);
  });

  test.for([-3_600_000, 3_600_000])('a step of the wall clock by %i ms changes nothing', async (step) => {
    const rig = rigWith(['a']);
    await rig.clock.advance(1000);
    rig.clock.wallOffset += step;
    rig.setSpec({});
    await rig.clock.advance(SETTLE_MS - 1001);
    expect(rig.written).toEqual([]);
    await rig.clock.advance(1);
    expect(rig.written).toEqual(['a']);
  });
});

test('while an input is failing, its findings stay and nothing is written', async () => {
  const rig = rigWith(['a']);
  rig.setSpec({ suspend: true });
  await rig.clock.advance(MINUTE);
  rig.status.fail(new Error('down'));
  rig.setSpec({ suspend: false });
  await rig.clock.advance(10 * MINUTE);
  expect([rig.written, rig.holds]).toEqual([[], { a: 'SourceUnknown' }]);
});

test('nothing is written that only the cache calls for', async () => {
  const rig = rigWith(['a']);
  rig.world.delete('a');
  await rig.clock.advance(MINUTE);
  expect([rig.written, new Set(rig.outcomes)]).toEqual([[], new Set(['abandoned'])]);
});

test('a rule that throws keeps the whole from counting as evaluated, and stops no other key', async () => {
  const rig = rigWith(['a']);
  rig.put('b', { malformed: true });
  await rig.clock.advance(1000);
  expect([rig.controller.evaluated, rig.holds]).toEqual([false, { a: 'Settling' }]);
  rig.delete('b');
  await rig.clock.advance(MINUTE);
  expect([rig.controller.evaluated, rig.written]).toEqual([true, ['a']]);
});

test('a refused write backs off to at most 30 s, is shown as a hold, and spends no budget', async () => {
  const rig = rigWith(['a'], { budget: 1 });
  rig.onWrite = () => Promise.reject(new StatusError(403, 'no'));
  await rig.clock.advance(10 * MINUTE);
  const gaps = gapsIn(rig.sent);
  expect(rig.holds).toEqual({ a: 'PermissionDenied' });
  expect(rig.messages.size, 'a retry is no news').toBe(2);
  expect(gaps[0]).toBeLessThanOrEqual(1000);
  expect(gaps.at(-1)).toBeGreaterThanOrEqual(15_000);
  expect(Math.max(...gaps)).toBeLessThanOrEqual(30_000);
});

describe('limits', () => {
  test('the budget holds through a restart, and refills with the window', async () => {
    const rig = rigWith(['k/a', 'k/b', 'k/c'], { budget: 2 });
    await rig.clock.advance(MINUTE);
    expect([rig.written, gapsIn(rig.sent), rig.holds]).toEqual([['k/a', 'k/b'], [1000], { 'k/c': 'BudgetSpent' }]);
    await rig.controller.stop();
    await rig.start().clock.advance(9 * MINUTE);
    expect(rig.holds).toEqual({ 'k/c': 'BudgetSpent' });
    await rig.clock.advance(2 * MINUTE);
    expect(rig.written).toEqual(['k/a', 'k/b', 'k/c']);
  });

  test('the breaker counts over all keys, and closes when fewer look broken', async () => {
    const rig = rigWith(['a', 'b', 'c'], { breaker: 2 });
    await rig.clock.advance(10 * MINUTE);
    expect([rig.written, new Set(Object.values(rig.holds))]).toEqual([[], new Set(['TooWidespread'])]);
    rig.delete('c');
    await rig.clock.advance(2000);
    expect(rig.written).toEqual(['a', 'b']);
  });

  test('what comes back after a removal is left alone for half an hour', async () => {
    const rig = rigWith(['a']);
    await rig.clock.advance(SETTLE_MS);
    rig.put('a');
    await rig.clock.advance(29 * MINUTE);
    expect([rig.written, rig.holds]).toEqual([['a'], { a: 'Contested' }]);
    await rig.clock.advance(2 * MINUTE);
    expect(rig.written).toEqual(['a', 'a']);
  });

  test('an approval releases what was held at its pace, and nothing later, whatever its date', async () => {
    const rig = rigWith(['a', 'b'], { budget: 0 });
    await rig.clock.advance(MINUTE);
    rig.setSpec(approvalAt(rig.clock.wall() + 1000 * MINUTE));
    await rig.clock.advance(1);
    rig.put('c');
    await rig.clock.advance(10 * MINUTE);
    expect([rig.written, gapsIn(rig.sent), rig.holds]).toEqual([['a', 'b'], [1000], { c: 'BudgetSpent' }]);
  });

  test('a suspension stops the repairs that wait their turn', async () => {
    const rig = rigWith(['k/a', 'k/b']);
    await rig.clock.advance(SETTLE_MS);
    rig.setSpec({ suspend: true });
    await rig.clock.advance(10 * MINUTE);
    expect([rig.written, rig.holds]).toEqual([['k/a'], { 'k/b': 'Suspended' }]);
  });
});

test('a suspended finding says what would be written, and what would hold it', async () => {
  const rig = rigWith(['a', 'b']);
  rig.put('b', { hold: 'HasSessions' });
  rig.setSpec({ suspend: true });
  await rig.clock.advance(MINUTE);
  const shown = Object.fromEntries(rig.findings.map(({ plan, held, wouldHold }) => [plan, [held, wouldHold]]));
  expect(shown).toEqual({ 'Remove a.': ['Suspended', undefined], 'Remove b.': ['Suspended', 'HasSessions'] });
});

describe('the record of a removal', () => {
  test('names the approval, and the hold that it lifted', async () => {
    const rig = rigWith(['a'], { budget: 0 });
    await rig.clock.advance(MINUTE);
    rig.setSpec({ approvals: [{ ...approvalAt(rig.clock.wall()).approvals[0], by: 'on-call' }] });
    await rig.clock.advance(0);
    expect(rig.records).toMatchObject([
      { removed: [{ name: 'a' }], approved: { by: 'on-call', hold: 'BudgetSpent' }, outcome: 'succeeded' },
    ]);
  });

  test.for([
    ['it cannot be stored', () => Promise.reject(new StatusError(400, 'no'))],
    ['a suspension arrives while it is stored', (rig) => rig.setSpec({ suspend: true })],
  ])('comes first, so nothing is removed when %s', async ([, onRecord]) => {
    const rig = rigWith(['a']);
    rig.onRecord = () => onRecord(rig);
    await rig.clock.advance(MINUTE);
    expect([rig.written, rig.records.length > 0]).toEqual([[], true]);
  });

  test('does not hold up urgent work', async () => {
    const rig = rigWith([]);
    rig.onRecord = () => new Promise(() => {});
    rig.put('a', { urgent: true });
    await rig.clock.advance(0);
    expect(rig.records).toMatchObject([{ removed: [{ name: 'a' }], outcome: 'succeeded' }]);
  });
});

describe('a lost Lease', () => {
  test('keeps the budget from being stored, and so the removal from being sent', async () => {
    const rig = rigWith(['a']);
    rig.onPersist = () => Promise.reject(new Error('this replica is not the leader'));
    await rig.clock.advance(10 * MINUTE);
    expect([rig.written, new Set(rig.outcomes)]).toEqual([[], new Set(['failed'])]);
  });

  test('lets the write in hand finish, and starts no other', async () => {
    const rig = rigWith(['k/a', 'k/b']);
    rig.onWrite = () => rig.clock.sleep(5000);
    await rig.clock.advance(SETTLE_MS);
    const stopped = rig.controller.stop().then(() => [...rig.outcomes]);
    await rig.clock.advance(10 * MINUTE);
    expect([await stopped, rig.written]).toEqual([['succeeded'], ['k/a']]);
  });
});

test('urgent work waits for no write that hangs, in its own key or in others', async () => {
  const hanging = Array.from({ length: 20 }, (_, i) => `${i}/slow`);
  const rig = rigWith(hanging, { batch: 25, intervalMs: 0, removals: { exemptBecause: 'a test' } });
  rig.onWrite = (name) => name.endsWith('slow') && new Promise(() => {});
  await rig.clock.advance(MINUTE);
  for (const name of ['0/urgent', 'other/urgent']) rig.put(name, { urgent: true });
  await rig.clock.advance(0);
  expect(rig.written.filter((name) => name.endsWith('urgent'))).toEqual(['0/urgent', 'other/urgent']);
});

test("a namespace's count of deleted Services is dropped an hour after its last Service", async () => {
  const [clock, metrics, store] = [new ManualClock(), new Metrics(), new Store()];
  countDeletions(metrics, clock, { store });
  const series = async () => (await metrics.servicesDeleted.get()).values.map(({ value }) => value);
  store.put({ namespace: 'shop', name: 'web', uid: 'u', resourceVersion: '1' });
  store.remove('shop', 'web');
  await clock.advance(59 * MINUTE);
  expect(await series()).toEqual([1]);
  await clock.advance(MINUTE);
  expect(await series()).toEqual([]);
});

test('the times that are stored never step back', () => {
  const before = SYSTEM_CLOCK.wall();
  const stepped = vi.spyOn(Date, 'now').mockReturnValue(before - 3_600_000);
  const after = SYSTEM_CLOCK.wall();
  stepped.mockRestore();
  expect(after).toBeGreaterThanOrEqual(before);
});
