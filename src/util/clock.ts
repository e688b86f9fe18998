export interface Clock {
  /** For intervals. It never steps, and means nothing outside this process. */
  now(): number;
  /** For times that are stored or shown. It never steps back, or an old approval would cover later findings. */
  wall(): number;
  /** Returns the function that cancels it. */
  after(ms: number, run: () => void): () => void;
}

let wallAtStart = performance.timeOrigin;

export const SYSTEM_CLOCK: Clock = {
  // Far from zero, so that zero can stand for never.
  now: () => performance.timeOrigin + performance.now(),
  wall() {
    const wall = Date.now();
    const elapsed = performance.now();
    wallAtStart = Math.max(wallAtStart, wall - elapsed);
    return Math.max(wall, Math.floor(wallAtStart + elapsed));
  },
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
