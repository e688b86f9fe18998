import { distinctUnchecked, type Unchecked } from '../api/meshhealth.ts';
import { unique } from '../util/collections.ts';
import { Causes } from './causes.ts';
import type { Context } from './context.ts';
import { keyOf, LookupCache } from './lookup-cache.ts';
import { ModuleRunner } from './module-runner.ts';
import type { Module } from './module.ts';
import type { QueueReading } from './outlets.ts';
import { WorkQueue, type Job } from './queue.ts';
import type { Shared } from './reconciler.ts';
import { undoing } from './undo.ts';

/** The leader's part: runs every module whose sources are present. */
export class Controller {
  readonly #queue: WorkQueue;
  readonly #undoing: Job;
  readonly #runners: readonly ModuleRunner[];

  /** The ledger has to be loaded first, so that no pass runs on a fresh budget. */
  constructor(modules: readonly Module[], context: Context) {
    this.#queue = new WorkQueue(context);
    const shared: Shared = {
      queue: this.#queue,
      lookups: new LookupCache(context.clock),
      causes: new Causes(),
      onCauses: () => this.#runners.forEach((runner) => runner.decideAgain(0, (key) => key.hasSymptoms)),
    };
    const lookups = unique(modules.flatMap((module) => module.lookups));
    context.sources.on('change', (source, changes) => {
      for (const lookup of lookups) {
        const { expiresWith } = lookup;
        if (expiresWith?.source === source)
          for (const change of changes) shared.lookups.expire(keyOf(lookup, expiresWith.key(change)));
      }
    });
    this.#runners = modules.map((module) => new ModuleRunner(module, context, shared));
    for (const runner of this.#runners) runner.evaluateAll();
    this.#undoing = undoing(modules, context);
    this.#queue.add(this.#undoing);
    this.#queue.start();
  }

  get queue(): QueueReading {
    return this.#queue.reading;
  }

  /** Every key has had a pass, so that an absent finding means something. */
  get evaluated(): boolean {
    return this.#runners.every(({ unevaluated }) => unevaluated.size === 0);
  }

  get unchecked(): Unchecked[] {
    return distinctUnchecked(
      this.#runners.flatMap(({ module: { reasons }, absence, unreadable: why, unchecked }) => [
        ...(why === undefined ? [] : reasons.map((reason) => ({ reason, why }))),
        ...(absence === undefined ? [...unchecked.values()].flat() : []),
      ]),
    );
  }

  /** For a change to what people have asked for: the spec, or an undo. */
  decideAgain(): void {
    this.#queue.add(this.#undoing);
    for (const runner of this.#runners) runner.decideAgain();
  }

  async stop(): Promise<void> {
    await Promise.all([this.#queue.stop(), ...this.#runners.flatMap(({ repairer }) => repairer?.stop() ?? [])]);
  }
}
