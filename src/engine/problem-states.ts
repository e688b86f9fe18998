import type { Action, Problem } from '../model/problem.ts';
import type { Result, Unknown } from '../util/result.ts';

/** A problem, and its history. */
export interface ProblemState<A extends Action> {
  problem: Problem<A>;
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

/** The problems of one queue key, followed from pass to pass. */
export class ProblemStates<A extends Action> {
  readonly #earlierSight: (id: string) => number | undefined;
  #byId = new Map<string, ProblemState<A>>();
  #epoch = 0;

  /** `earlierSight` says when another process first saw a finding that it had reported. */
  constructor(earlierSight: (id: string) => number | undefined) {
    this.#earlierSight = earlierSight;
  }

  /** `epoch` changes whenever an input has failed. An unknown view ends no problem: it only blinds it. */
  observe(view: Result<readonly Problem<A>[]>, epoch: number, now: number): ProblemState<A>[] {
    if (view.known) {
      const interrupted = epoch !== this.#epoch;
      this.#epoch = epoch;
      this.#byId = new Map(view.value.map((problem) => [problem.id, this.#follow(problem, interrupted, now)]));
    } else {
      for (const sighting of this.#byId.values()) sighting.blind = view;
    }
    return [...this.#byId.values()];
  }

  #follow(problem: Problem<A>, interrupted: boolean, now: number): ProblemState<A> {
    const old = this.#byId.get(problem.id);
    if (!old) {
      return {
        problem,
        firstSeen: this.#earlierSight(problem.id) ?? now,
        noticed: now,
        steadySince: now,
        settled: false,
      };
    }
    const steady = !interrupted && !old.blind && old.problem.evidence === problem.evidence;
    return { ...old, problem, blind: undefined, steadySince: steady ? old.steadySince : now };
  }
}
