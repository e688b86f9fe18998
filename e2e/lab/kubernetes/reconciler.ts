import { debuglog } from 'node:util';

// NODE_DEBUG=lab shows why a stand-in is making no progress.
const debug = debuglog('lab');

const RETRY_MS = 300;
const LONGEST_RETRY_MS = 2400;
const WORKERS = 8;

/** Runs `reconcile` for each key that is added, never twice at once, and again after a failure. */
export class Reconciler {
  readonly #reconcile: (key: string) => Promise<void>;
  readonly #waiting = new Set<string>();
  readonly #running = new Set<string>();
  readonly #delayed = new Set<string>();
  /** The last wait of each key that keeps failing. */
  readonly #waits = new Map<string, number>();
  #stopped = false;

  constructor(reconcile: (key: string) => Promise<void>) {
    this.#reconcile = reconcile;
  }

  add(key: string): void {
    this.#waiting.add(key);
    this.#dispatch();
  }

  /** A key has one timer, however often it changes while it waits. */
  addAfter(key: string, delayMs: number): void {
    if (this.#delayed.has(key)) return;
    this.#delayed.add(key);
    setTimeout(() => {
      this.#delayed.delete(key);
      this.add(key);
    }, delayMs).unref();
  }

  stop(): void {
    this.#stopped = true;
  }

  #dispatch(): void {
    for (const key of this.#waiting) {
      if (this.#stopped || this.#running.size >= WORKERS) return;
      if (this.#running.has(key)) continue;
      this.#waiting.delete(key);
      this.#running.add(key);
      void this.#run(key);
    }
  }

  async #run(key: string): Promise<void> {
    try {
      await this.#reconcile(key);
      this.#waits.delete(key);
    } catch (error) {
      debug('retrying %s: %s', key, error);
      const waitMs = Math.min(2 * (this.#waits.get(key) ?? 0) || RETRY_MS, LONGEST_RETRY_MS);
      this.#waits.set(key, waitMs);
      this.addAfter(key, waitMs);
    }
    this.#running.delete(key);
    this.#dispatch();
  }
}
