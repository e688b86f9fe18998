import type { Action, Drift } from '../model/problem.ts';
import type { Source, Unknown } from '../util/result.ts';

/** A drift, and its history. */
export interface Sighting<A extends Action> {
  drift: Drift<A>;
  readonly firstSeen: number;
  /** Later than `firstSeen` if an earlier process saw it too. */
  readonly noticed: number;
  steadySince: number;
  blind?: Unknown;
  /** This process has seen it settle. It stays so if its repair has to settle again. */
  settled: boolean;
  attempt?: Attempt;
}

/** The last try at one action. */
export interface Attempt {
  readonly action: string;
  readonly tries: number;
  readonly retryAt: number;
  readonly written: boolean;
  readonly error?: Unknown;
}

/** The drifts of one queue key, followed from pass to pass. */
export class Sightings<A extends Action> {
  readonly #earlierSight: (id: string) => number | undefined;
  #byId = new Map<string, Sighting<A>>();
  #epoch = 0;

  /** `earlierSight` says when another process first saw a finding that it had reported. */
  constructor(earlierSight: (id: string) => number | undefined) {
    this.#earlierSight = earlierSight;
  }

  /** `epoch` changes whenever an input has failed. An unknown view ends no drift: it only blinds it. */
  observe(view: Source<readonly Drift<A>[]>, epoch: number, now: number): Sighting<A>[] {
    if (view.known) {
      const interrupted = epoch !== this.#epoch;
      this.#epoch = epoch;
      this.#byId = new Map(view.value.map((drift) => [drift.id, this.#follow(drift, interrupted, now)]));
    } else {
      for (const sighting of this.#byId.values()) sighting.blind = view;
    }
    return [...this.#byId.values()];
  }

  #follow(drift: Drift<A>, interrupted: boolean, now: number): Sighting<A> {
    const old = this.#byId.get(drift.id);
    if (!old) {
      return { drift, firstSeen: this.#earlierSight(drift.id) ?? now, noticed: now, steadySince: now, settled: false };
    }
    const steady = !interrupted && !old.blind && old.drift.evidence === drift.evidence;
    return { ...old, drift, blind: undefined, steadySince: steady ? old.steadySince : now };
  }
}
