import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WorkQueue } from '../src/engine/queue.ts';
import { Metrics } from '../src/report/metrics.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function started(handler) {
  const queue = new WorkQueue(handler, () => {}, new Metrics());
  queue.start();
  return queue;
}

test('a key waits once, runs alone, and runs once more if added meanwhile', async () => {
  const log = [];
  const queue = started(async (key) => {
    log.push(`start ${key}`);
    await new Promise((resolve) => setTimeout(resolve, 100));
    log.push(`end ${key}`);
    return Infinity;
  });
  for (const key of ['a', 'a', 'b']) queue.add(key);
  await vi.advanceTimersByTimeAsync(50);
  for (const key of ['a', 'a']) queue.add(key);
  await vi.advanceTimersByTimeAsync(1000);
  expect(log).toEqual(['start a', 'start b', 'end a', 'end b', 'start a', 'end a']);
});

test('a failing key is retried for ever, backing off to at most 30 s', async () => {
  const times = [];
  started(() => Promise.reject(new Error(String(times.push(Date.now()))))).add('a');
  await vi.advanceTimersByTimeAsync(600_000);
  const gaps = times.slice(1).map((time, i) => time - times[i]);
  expect(gaps[0]).toBeLessThan(1000);
  expect(gaps.at(-1)).toBeGreaterThanOrEqual(15_000);
  // The fake clock gives an immediate one millisecond.
  expect(Math.max(...gaps)).toBeLessThanOrEqual(30_001);
  expect(Date.now() - times.at(-1)).toBeLessThanOrEqual(30_001);
});

test('a key runs again when it asks to, until the queue stops', async () => {
  const handler = vi.fn(async () => 1000);
  const queue = started(handler);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(2500);
  await queue.stop();
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10_000);
  expect(handler).toHaveBeenCalledTimes(3);
});
