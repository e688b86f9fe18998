import { EventEmitter } from 'node:events';
import { unknown, type Unknown } from './result.ts';
import { unknownBecause } from './errors.ts';

/** Whether what a source last told us can still be believed. Emits `change` when the answer, or its reason, changes. */
export class InputStatus extends EventEmitter<{ change: [] }> {
  readonly source: string;
  lastSuccess: number | undefined;
  failure: Unknown | undefined = unknown('not read yet');
  /** Settle timers compare this, so they restart even after a failure too brief for a pass to meet. */
  failures = 0;
  /** What the source holds that could not be read. The rest can be believed, but it is not the whole. */
  skipped: string | undefined;

  constructor(source: string) {
    super();
    this.source = source;
  }

  succeed(): void {
    this.lastSuccess = Date.now();
    this.#become(undefined);
  }

  fail(error: unknown): void {
    this.failures++;
    this.#become(unknownBecause(error));
  }

  skip(what: string | undefined): void {
    if (what === this.skipped) return;
    this.skipped = what;
    this.emit('change');
  }

  #become(failure: Unknown | undefined): void {
    const changed = failure?.why !== this.failure?.why;
    this.failure = failure;
    if (changed) this.emit('change');
  }
}
