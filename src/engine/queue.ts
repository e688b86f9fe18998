import PQueue from 'p-queue';
import { backoffMs } from '../util/retry.ts';
import { QUEUE_LABELS, type Metrics, type Readings } from '../report/metrics.ts';

const WORKERS = 4;
const SOON_MS = 1000;

/** Resolves with how soon the key should run again even if nothing changes. Infinity is never. */
export type Handler = (key: string) => Promise<number>;

/** A key waits at most once and never runs twice at a time. One that is added while it runs is run once more. */
export class WorkQueue {
  readonly #handler: Handler;
  readonly #onError: (key: string, error: unknown) => void;
  readonly #metrics: Metrics;
  readonly #workers = new PQueue({ concurrency: WORKERS, autoStart: false });
  /** Each key's time of arrival, or of starting. */
  readonly #waiting = new Map<string, number>();
  readonly #running = new Map<string, number>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #soon = new Set<string>();
  readonly #failures = new Map<string, number>();

  constructor(handler: Handler, onError: (key: string, error: unknown) => void, metrics: Metrics) {
    this.#handler = handler;
    this.#onError = onError;
    this.#metrics = metrics;
  }

  get reading(): Readings['queue'] {
    return { depth: this.#waiting.size, runningSeconds: [...this.#running.values()].map(secondsSince) };
  }

  /** Keys gather until this is called. */
  start(): void {
    this.#workers.start();
  }

  /** Lets the running keys finish, and starts no other. */
  async stop(): Promise<void> {
    this.#workers.pause();
    await this.#workers.onPendingZero();
    for (const timer of this.#timers.values()) clearTimeout(timer);
  }

  add(key: string): void {
    if (this.#waiting.has(key)) return;
    this.#waiting.set(key, performance.now());
    this.#metrics.queueAdds.inc(QUEUE_LABELS);
    if (!this.#running.has(key)) this.#submit(key);
  }

  /** For a key that is costly to run and in no hurry: all the changes of the next while make one pass. */
  addSoon(key: string): void {
    if (this.#soon.has(key)) return;
    this.#soon.add(key);
    setTimeout(() => this.#soon.delete(key) && this.add(key), SOON_MS).unref();
  }

  #submit(key: string): void {
    void this.#workers.add(async () => {
      // Lets a store finish its batch of changes first, and lets I/O in between passes that need none.
      await new Promise((resolve) => setImmediate(resolve));
      await this.#run(key);
    });
  }

  async #run(key: string): Promise<void> {
    const started = performance.now();
    this.#metrics.queueWait.observe(QUEUE_LABELS, secondsSince(this.#waiting.get(key) ?? started));
    this.#waiting.delete(key);
    this.#running.set(key, started);
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);

    const delay = await this.#attempt(key);

    this.#running.delete(key);
    this.#metrics.queueWork.observe(QUEUE_LABELS, secondsSince(started));
    this.#metrics.reconcileTime.observe(secondsSince(started));
    if (this.#waiting.has(key)) this.#submit(key);
    else if (delay < Infinity)
      this.#timers.set(
        key,
        setTimeout(() => this.add(key), Math.max(delay, 0)),
      );
  }

  async #attempt(key: string): Promise<number> {
    try {
      const delay = await this.#handler(key);
      this.#failures.delete(key);
      this.#metrics.reconciles.inc({ result: 'success' });
      return delay;
    } catch (error) {
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      this.#metrics.reconciles.inc({ result: 'error' });
      this.#metrics.queueRetries.inc(QUEUE_LABELS);
      this.#onError(key, error);
      return backoffMs(failures, error);
    }
  }
}

function secondsSince(start: number): number {
  return (performance.now() - start) / 1000;
}
