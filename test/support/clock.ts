import timers, { setImmediate } from 'node:timers/promises';
import { afterEach, beforeEach, vi } from 'vitest';

/** Has `pause` wait in this way, until the spy is restored or the file ends. */
export function replacePause(wait) {
  return vi.spyOn(timers, 'setTimeout').mockImplementation(wait);
}

/** Vitest's fake timers for each test of a file, and for `pause`, which they do not reach by themselves. */
export function useFakeTimers() {
  beforeEach(() => {
    vi.useFakeTimers();
    replacePause((ms) => new Promise((resolve) => setTimeout(resolve, ms)));
  });
  afterEach(() => void vi.useRealTimers());
}

/** Time passes only in `advance`. */
export class ManualClock {
  #now = 1_000_000;
  #timers = new Set<{ at: number; run: () => void }>();
  /** What the wall clock showed when the monotonic one was at zero. */
  wallOffset = Date.parse('2030-01-01T00:00:00Z');

  now = () => this.#now;
  wall = () => this.#now + this.wallOffset;

  after = (ms, run) => {
    const timer = { at: this.#now + Math.max(ms, 0), run };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  };

  sleep = (ms) => new Promise((resolve) => this.after(ms, resolve));

  /** Runs each timer at its time, and all that follows from it, before the next. */
  async advance(ms) {
    const end = this.#now + ms;
    for (;;) {
      await setImmediate();
      const [next] = [...this.#timers].filter(({ at }) => at <= end).toSorted((a, b) => a.at - b.at);
      if (!next) break;
      this.#timers.delete(next);
      this.#now = next.at;
      next.run();
    }
    this.#now = end;
  }
}
