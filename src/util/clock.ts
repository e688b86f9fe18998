// The only file that reads the time or sets a timer.
import timers from 'node:timers/promises'; // The default export, on which a test can spy.

export interface Clock {
  /** For intervals. It never steps, and means nothing outside this process. */
  now(): number;
  /** For times that are stored, shown, or compared with the cluster's. No step of this machine's clock moves it. */
  wall(): number;
  /** Returns the function that cancels it. */
  after(ms: number, run: () => void): () => void;
}

/** A Date header is cut to the second, and API servers may differ by a little. */
const DATE_RESOLUTION_MS = 1000;
const TOLERANCE_MS = 2000;

let wallAtStart = performance.timeOrigin;

/** Sets `wall` by the API server's clock, if the two disagree. `date` is the header of a reply that took `tookMs`. */
export function setWallClock(date: string | undefined, tookMs: number): void {
  const earliest = Date.parse(date ?? '');
  const latest = earliest + DATE_RESOLUTION_MS + tookMs;
  const wall = SYSTEM_CLOCK.wall();
  if (wall < earliest - TOLERANCE_MS || wall > latest + TOLERANCE_MS)
    wallAtStart = earliest + DATE_RESOLUTION_MS / 2 - performance.now();
}

export const SYSTEM_CLOCK: Clock = {
  // Far from zero, so that zero can stand for never.
  now: () => performance.timeOrigin + performance.now(),
  wall: () => Math.floor(wallAtStart + performance.now()),
  after(ms, run) {
    // An immediate lets I/O in, without a timer's millisecond.
    if (ms <= 0) {
      const immediate = setImmediate(run);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(run, ms);
    return () => clearTimeout(timer);
  },
};

/** The wall clock, as text that can be stored. */
export function wallTimestamp(): string {
  return new Date(SYSTEM_CLOCK.wall()).toISOString();
}

/** This machine's own date, which can step. It is for an expiry that the machine judges, and for noticing a suspension. */
export function machineTime(): number {
  return Date.now();
}

/** Ends early, and quietly, on abort. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await timers.setTimeout(ms, undefined, { signal }).catch(() => {});
}

/** Aborts after `ms`, and does not keep the process alive until then. */
export function deadline(ms: number): AbortSignal {
  return AbortSignal.timeout(ms);
}

/** Stops waiting after `ms`, and rejects with "`failure` in 5 s". The work itself goes on. */
export function within<T>(ms: number, work: Promise<T>, failure: string): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = SYSTEM_CLOCK.after(ms, () => reject(new Error(`${failure} in ${ms / 1000} s`)));
    void work.then(resolve, reject).finally(cancel);
  });
}
