import { expect, onTestFinished, test, vi } from 'vitest';
import { polled } from '../../src/sources/polled.ts';
import { replacePause } from '../support/clock.ts';

const pause = replacePause(async () => {});

test.for([
  [0, [15, 30, 30]],
  [0.8, [27, 30, 30]],
])('polls fall out of step by a first wait that is never longer than the rest, at %d', async ([chance, seconds]) => {
  const random = vi.spyOn(Math, 'random').mockReturnValue(chance);
  onTestFinished(() => random.mockRestore());
  pause.mockClear();
  const stop = new AbortController();
  const read = async () => pause.mock.calls.length === 2 && stop.abort();
  await polled({ name: 'a', everyMs: 30_000_000, initial: false }, read, () => {}).run(stop.signal);
  expect(pause.mock.calls.map(([ms]) => Math.round(ms / 1_000_000))).toEqual(seconds);
});
