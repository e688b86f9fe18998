import type { Problem } from '../api/problem.ts';
import type { Result, Unknown } from '../util/result.ts';

/** A problem, and its timers. All but `firstSeen` are monotonic. */
export interface ProblemState<A = unknown> {
  problem: Problem<A>;
  firstSeen: number;
  /** An earlier process had reported it. */
  readonly inherited: boolean;
  readonly noticed: number;
  /** Since when the evidence has been the same, with every source known. */
  steadySince: number;
  /** Set when a source has failed since the problem was seen. */
  unknown?: Unknown;
  /** This process has seen it settle. It stays so if its repair has to settle again. */
  settled?: boolean;
  /** Its repair is under way. */
  busy?: boolean;
  attempt?: Attempt;
}

/** The last try at one action. */
export interface Attempt {
  readonly target: string;
  readonly tries: number;
  readonly retryAt: number;
  readonly written: boolean;
  readonly error?: Unknown;
}

/** The problems of one key, followed from pass to pass. */
export class ProblemStates<A = unknown> {
  readonly #earlierSight: (id: string) => number | undefined;
  #byId = new Map<string, ProblemState<A>>();
  #epoch = 0;

  /** `earlierSight` says when another process first saw a finding that it had reported. */
  constructor(earlierSight: (id: string) => number | undefined) {
    this.#earlierSight = earlierSight;
  }

  get size(): number {
    return this.#byId.size;
  }

  get all(): ProblemState<A>[] {
    return [...this.#byId.values()];
  }

  /** `epoch` changes whenever a source has failed. An unknown view ends no problem. */
  observe(view: Result<readonly Problem<A>[]>, epoch: number, time: { now: number; wall: number }): void {
    if (!view.known) return this.#byId.forEach((state) => (state.unknown = view));
    const interrupted = epoch !== this.#epoch;
    this.#epoch = epoch;
    this.#byId = new Map(view.value.map((problem) => [problem.id, this.#follow(problem, interrupted, time)]));
  }

  #follow(problem: Problem<A>, interrupted: boolean, { now, wall }: { now: number; wall: number }): ProblemState<A> {
    const state = this.#byId.get(problem.id);
    if (!state) {
      const earlier = this.#earlierSight(problem.id);
      // What an earlier process showed of such a loss is not known.
      const firstSeen = problem.plan?.destroys?.length ? wall : (earlier ?? wall);
      return { problem, firstSeen, inherited: earlier !== undefined, noticed: now, steadySince: now };
    }
    if (interrupted || state.unknown || state.problem.evidence !== problem.evidence) state.steadySince = now;
    // An approval goes by this time, and must not cover a loss that its giver was never shown.
    if (problem.plan?.destroys?.some((each) => !state.problem.plan?.destroys?.includes(each))) state.firstSeen = wall;
    // After the cluster's clock is put back, no approval would cover a first sight that lies ahead.
    return Object.assign(state, { problem, unknown: undefined, firstSeen: Math.min(state.firstSeen, wall) });
  }
}
