import { EventEmitter } from 'node:events';
import { known, unknown, type Source, type Unknown } from './result.ts';
import { unknownBecause } from './errors.ts';

/** Whether what a source last told us can still be believed. Emits `change` when the answer, or its reason, changes. */
export class Freshness extends EventEmitter<{ change: [] }> {
  readonly source: string;
  lastSuccess: number | undefined;
  problem: Unknown | undefined = unknown('not read yet');
  /** Settle timers compare this, so they restart even after a failure too brief for a pass to meet. */
  failures = 0;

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

  #become(problem: Unknown | undefined): void {
    const changed = problem?.why !== this.problem?.why;
    this.problem = problem;
    if (changed) this.emit('change');
  }
}

/** Reads only if every input can be believed. */
export async function whenFresh<T>(inputs: readonly Freshness[], read: () => Promise<T>): Promise<Source<T>> {
  const blind = inputs.find((input) => input.problem);
  return blind ? unknown(`${blind.source}: ${blind.problem?.why}`) : known(await read());
}
