import { expect, test, vi } from 'vitest';
import { WorkQueue } from '../../src/engine/queue.ts';
import { Metrics } from '../../src/operator/metrics.ts';
import { ManualClock } from '../support/clock.ts';

const metrics = new Metrics();

function started() {
  const clock = new ManualClock();
  const queue = new WorkQueue({ clock, metrics, log: { warn() {} } });
  queue.start();
  return { clock, queue };
}

test('a key waits once, runs alone, and runs once more if added meanwhile', async () => {
  const { clock, queue } = started();
  const log = [];
  const [a, b] = ['a', 'b'].map((name) => ({
    async pass() {
      log.push(`start ${name}`);
      await clock.sleep(100);
      log.push(`end ${name}`);
      return Infinity;
    },
  }));
  for (const job of [a, a, b]) queue.add(job);
  await clock.advance(50);
  for (const job of [a, a]) queue.add(job);
  await clock.advance(1000);
  expect(log).toEqual(['start a', 'start b', 'end a', 'end b', 'start a', 'end a']);
});

test('a failing key is retried for ever, backing off to at most 30 s', async () => {
  const { clock, queue } = started();
  const times = [];
  queue.add({ pass: () => Promise.reject(new Error(String(times.push(clock.now())))) });
  await clock.advance(600_000);
  const gaps = times.slice(1).map((time, i) => time - times[i]);
  expect(gaps[0]).toBeLessThan(1000);
  expect(gaps.at(-1)).toBeGreaterThanOrEqual(15_000);
  expect(Math.max(...gaps, clock.now() - times.at(-1))).toBeLessThanOrEqual(30_000);
});

test('a key runs again when it asks to, until the queue stops', async () => {
  const { clock, queue } = started();
  const job = { pass: vi.fn(async () => 1000) };
  queue.add(job);
  await clock.advance(2500);
  await queue.stop();
  queue.add(job);
  await clock.advance(10_000);
  expect(job.pass).toHaveBeenCalledTimes(3);
});

test('changes that keep coming do not put off a gathered pass', async () => {
  const { clock, queue } = started();
  const job = { pass: vi.fn(async () => Infinity) };
  for (let i = 0; i < 10; i++) {
    queue.add(job, 1000);
    await clock.advance(100);
  }
  expect(job.pass).toHaveBeenCalledTimes(1);
});

test('a wait of years is cut to what a timer can hold', () => {
  const { clock, queue } = started();
  const after = vi.spyOn(clock, 'after');
  queue.add({ pass: () => Promise.resolve(Infinity) }, 1e11);
  expect(after.mock.calls[0][0]).toBeLessThan(2 ** 31);
});
