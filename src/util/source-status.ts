import { EventEmitter, once } from 'node:events';
import { unknown, type Unknown } from './result.ts';
import { SYSTEM_CLOCK } from './clock.ts';
import { unknownBecause } from './errors.ts';

const NOT_READ = unknown('not read yet');
/** A source that fails again sooner than this is not just reconnecting. */
const STEADY_MS = 60_000;

/** Whether what a source last reported can still be believed. Emits `change` when the answer, or its reason, changes. */
export class SourceStatus extends EventEmitter<{ change: [] }> {
  readonly source: string;
  lastSuccess: number | undefined;
  failure: Unknown | undefined = NOT_READ;
  /** Why there is nothing to read. That is no failure. */
  absence: string | undefined;
  /** Tells an error that means an absence from one that means a failure. */
  absenceIn: (error: unknown) => string | undefined = () => undefined;
  /** Grace periods compare this, so they restart even after a failure too brief for a pass to meet. */
  failures = 0;
  /** What the source holds that could not be read. The rest can be believed, but it is not the whole. */
  skipped: string | undefined;
  #failedAt = -Infinity;
  #wasSteady = true;

  constructor(source: string) {
    super();
    this.source = source;
    this.setMaxListeners(0);
  }

  /** It is failing in a way that a server's restart or an election would explain, or has yet to be read. */
  get mayPass(): boolean {
    return this.failure !== undefined && !this.failure.denied && this.#wasSteady;
  }

  succeed(): void {
    this.lastSuccess = SYSTEM_CLOCK.wall();
    this.#become(undefined);
  }

  fail(error: unknown): void {
    const absence = this.absenceIn(error);
    if (absence === undefined) {
      this.failures++;
      if (!this.failure) this.#wasSteady = SYSTEM_CLOCK.now() - this.#failedAt > STEADY_MS;
      this.#failedAt = SYSTEM_CLOCK.now();
    }
    this.#become(absence === undefined ? unknownBecause(error) : undefined, absence);
  }

  skip(what: string | undefined): void {
    if (what === this.skipped) return;
    this.skipped = what;
    this.emit('change');
  }

  /** Resolves once the source has been tried, however that went, or on abort. */
  async tried(signal: AbortSignal): Promise<void> {
    if (this.failure === NOT_READ) await once(this, 'change', { signal }).catch(() => {});
  }

  #become(failure: Unknown | undefined, absence?: string): void {
    const changed = failure?.why !== this.failure?.why || absence !== this.absence;
    this.failure = failure;
    this.absence = absence;
    if (changed) this.emit('change');
  }
}
