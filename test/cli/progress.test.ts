import { afterEach, expect, test, vi } from 'vitest';
import { Progress } from '../../src/cli/shared/progress.ts';

afterEach(() => void vi.useRealTimers());

test.for([
  ['a log', false, 'step 1…\nstep 11…\n'],
  ['a terminal', true, `${Array.from({ length: 12 }, (_, i) => `\rstep ${i + 1}…\u001b[K`).join('')}\r\u001b[K`],
] as const)('progress starts after a second, with the step at hand, and suits %s', ([, isTTY, expected]) => {
  vi.useFakeTimers();
  let written = '';
  const progress = new Progress({ isTTY, write: (text) => (written += text) });
  for (let step = 0; step <= 12; step++, vi.advanceTimersByTime(500)) progress.show(`step ${step}`);
  progress.end();
  expect(written).toBe(expected);
});
