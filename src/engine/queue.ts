import PQueue from 'p-queue';
import { describeError } from '../util/errors.ts';
import { backoffMs } from '../util/retry.ts';
import type { Context } from './context.ts';
import type { QueueReading } from './outlets.ts';

const WORKERS = 4;
/** Node fires a timer of over 24 days at once, and a certificate can end in years. */
const LONGEST_WAIT_MS = 86_400_000;

export interface Job {
  readonly name: string;
  /** It goes ahead of those that are not. */
  readonly isUrgent?: boolean;
  /** Resolves with how soon to run again even if nothing changes. Infinity is never. */
  pass(): Promise<number>;
}

/** A job waits at most once and never runs twice at a time. One that is added while it runs is run once more. */
export class WorkQueue {
  readonly #context: Pick<Context, 'clock' | 'metrics' | 'log'>;
  readonly #workers = new PQueue({ concurrency: WORKERS, autoStart: false });
  /** Each job's time of arrival, or of starting. */
  readonly #waiting = new Map<Job, number>();
  readonly #running = new Map<Job, number>();
  readonly #timers = new Map<Job, { at: number; cancel: () => void }>();
  readonly #failures = new WeakMap<Job, number>();
  /** One pass starts in each turn of the event loop, so that the replies for a repair wait behind no more than that. */
  #lastTurn = Promise.resolve();

  constructor(context: Pick<Context, 'clock' | 'metrics' | 'log'>) {
    this.#context = context;
  }

  get reading(): QueueReading {
    const runningSeconds = [...this.#running.values()].map((start) => this.#secondsSince(start));
    return { depth: this.#waiting.size, runningSeconds };
  }

  /** Jobs gather until this is called. */
  start(): void {
    this.#workers.start();
  }

  /** Lets the running jobs finish, and starts no other. */
  async stop(): Promise<void> {
    this.#workers.pause();
    await this.#workers.onPendingZero();
    for (const { cancel } of this.#timers.values()) cancel();
  }

  /** Runs a job within this long. An earlier pass counts. */
  add(job: Job, withinMs = 0): void {
    const { clock, metrics } = this.#context;
    const at = clock.now() + withinMs;
    if (this.#waiting.has(job) || withinMs === Infinity) return;
    if (withinMs > 0) {
      if ((this.#timers.get(job)?.at ?? Infinity) <= at) return;
      this.#timers.get(job)?.cancel();
      const fire = (): void => {
        this.#timers.delete(job);
        this.add(job);
      };
      return void this.#timers.set(job, { at, cancel: clock.after(Math.min(withinMs, LONGEST_WAIT_MS), fire) });
    }
    this.#waiting.set(job, clock.now());
    metrics.queued();
    if (!this.#running.has(job)) this.#submit(job);
  }

  #submit(job: Job): void {
    const { isUrgent = false } = job;
    // Lets a store finish its batch of changes first.
    const nextTurn = (): Promise<void> => new Promise((resolve) => this.#context.clock.after(0, resolve));
    const run = async (): Promise<void> => {
      await (isUrgent ? nextTurn() : (this.#lastTurn = this.#lastTurn.then(nextTurn)));
      await this.#run(job);
    };
    void this.#workers.add(run, { priority: Number(isUrgent) });
  }

  async #run(job: Job): Promise<void> {
    const { clock, metrics } = this.#context;
    const started = clock.now();
    const waited = this.#secondsSince(this.#waiting.get(job) ?? started);
    this.#waiting.delete(job);
    this.#running.set(job, started);
    this.#timers.get(job)?.cancel();
    this.#timers.delete(job);

    const delay = await this.#attempt(job);

    this.#running.delete(job);
    metrics.passed(waited, this.#secondsSince(started), this.#failures.has(job));
    if (this.#waiting.has(job)) this.#submit(job);
    else this.add(job, delay);
  }

  async #attempt(job: Job): Promise<number> {
    try {
      const delay = await job.pass();
      this.#failures.delete(job);
      return delay;
    } catch (error) {
      const failures = (this.#failures.get(job) ?? 0) + 1;
      this.#failures.set(job, failures);
      this.#context.log.warn({ key: job.name }, `the pass failed: ${describeError(error)}`);
      return backoffMs(failures, error);
    }
  }

  #secondsSince(start: number): number {
    return (this.#context.clock.now() - start) / 1000;
  }
}
