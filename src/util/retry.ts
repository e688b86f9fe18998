import { pause, SYSTEM_CLOCK } from './clock.ts';
import { StatusError } from './errors.ts';

/** Low enough that a retry still comes well inside the 120 s for which Consul's init container waits. */
const MAX_BACKOFF_MS = 30_000;

/** Doubles with each failure, jittered so that replicas and watches do not retry in step. */
export function backoffMs(failures: number, error?: unknown): number {
  const ceiling = Math.min(250 * 2 ** failures, MAX_BACKOFF_MS);
  return Math.max(ceiling * (0.5 + Math.random() / 2), error instanceof StatusError ? error.retryAfterMs : 0);
}

/** Lets `count` callers through in any `windowMs`, in turn. p-queue's limit stalls when the wall clock steps back. */
export function pacer(count: number, windowMs: number): () => Promise<void> {
  const starts: number[] = [];
  let last = Promise.resolve();
  const takeTurn = async (): Promise<void> => {
    const oldest = starts.length < count ? undefined : starts.shift();
    const wait = (oldest ?? -Infinity) + windowMs - SYSTEM_CLOCK.now();
    if (wait > 0) await pause(wait);
    starts.push(SYSTEM_CLOCK.now());
  };
  return () => (last = last.then(takeTurn));
}

export interface Loop {
  readonly signal: AbortSignal;
  /** The least time from one start to the next, so that a server that answers at once causes no busy loop. */
  readonly everyMs: number;
  /** The same from the first start, where that differs. */
  readonly firstMs?: number;
  readonly onError: (error: unknown) => void;
}

/** Runs `step` again and again until the signal aborts. No error ends it. */
export async function forever(
  step: () => Promise<void>,
  { signal, everyMs, firstMs = everyMs, onError }: Loop,
): Promise<void> {
  let [failures, periodMs] = [0, firstMs];
  while (!signal.aborted) {
    const started = SYSTEM_CLOCK.now();
    try {
      await step();
      failures = 0;
      await pause(Math.max(started + periodMs - SYSTEM_CLOCK.now(), 0), signal);
      periodMs = everyMs;
    } catch (error) {
      if (signal.aborted) return;
      onError(error);
      await pause(backoffMs(++failures, error), signal);
    }
  }
}
