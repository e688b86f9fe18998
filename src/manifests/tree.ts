// How two units stand to each other, by where they are and what they define.
import { getOrCreate, memoised } from '../util/collections.ts';
import { LOOSE, type Place, type Unit } from './units.ts';

/**
 * `shared`: both are applied. `spare`: an alternative in the same folder, which may well be applied first.
 * `doubtful`: an alternative, unless it is a base or an earlier step. `rival`: another environment.
 */
export type Relation = 'shared' | 'spare' | 'doubtful' | 'rival';

const NUMBERED_STEP = /^(v|(step|part|stage|phase|lesson|chapter|lab|module|exercise|task)[-_ .]?)?\d/i;

/** Folders with two of these names are never applied together, whatever their workloads are called. */
const ENVIRONMENT =
  /^(?:env[-_.])?(prod(?:uction)?|stag(?:e|ing)|dev(?:elopment)?|preprod|qa|uat|test|live|sandbox)(?:[-_.](?:env|[a-z]{2}|\d+)\b.*)?$/i;

/** Each folder that a place is in, as a key, from the root down to the place itself. */
export const branchesOf = memoised((place: Place): string[] => {
  let branch = '';
  return ['', ...place.map((name) => (branch += `\0${name}`))];
});

function sharedDepth(a: Place, b: Place): number {
  const depth = a.findIndex((name, index) => name !== b[index]);
  return depth < 0 ? a.length : depth;
}

export class Tree {
  /** For each workload that is defined more than once, the branches that define it, and a unit there that does. */
  readonly #definitions = new Map<string, Map<string, Unit>>();
  readonly #synced: ReadonlySet<string | undefined>;

  constructor(units: readonly Unit[], synced: readonly Place[]) {
    this.#synced = new Set(synced.map((place) => branchesOf(place).at(-1)));
    const first = new Map<string, Unit>();
    for (const unit of units) {
      for (const key of [...unit.defines.values()].flat()) {
        const earlier = getOrCreate(first, key, () => unit);
        if (earlier === unit) continue;
        const branches = getOrCreate(this.#definitions, key, () => new Map<string, Unit>());
        for (const each of [earlier, unit]) for (const branch of branchesOf(each.place)) branches.set(branch, each);
      }
    }
  }

  /** Of `other` to the workload that has these keys in `unit`. */
  relation(unit: Unit, keys: readonly string[], other: Unit): Relation {
    if (unit === other) return 'shared';
    const depth = sharedDepth(unit.place, other.place);
    const [ours = '', theirs = ''] = [unit.place[depth], other.place[depth]];
    const [here, there] = [ours, theirs].map((name) => ENVIRONMENT.exec(name)?.[1]?.slice(0, 3).toLowerCase());
    if (here && there && here !== there && unit.place[depth - 1] !== LOOSE) return 'rival';
    const branch = branchesOf(other.place)[depth + 1] ?? '';
    const [rival] = keys.flatMap((key) => this.#definitions.get(key)?.get(branch) ?? []);
    if (!rival && (other.origin !== 'unlisted' || unit.origin !== 'rendered')) return 'shared';
    // A person may apply a file that its kustomization does not list. Argo CD and Flux do not.
    if (!rival) return branchesOf(unit.place).some((each) => this.#synced.has(each)) ? 'rival' : 'doubtful';
    if (unit.place[depth - 1] === LOOSE || [unit, other].some(({ origin }) => origin === 'named')) return 'spare';
    const isEarlier = [ours, theirs].every((name) => NUMBERED_STEP.test(name)) && numberIn(theirs) <= numberIn(ours);
    const isBase = rival.origin !== 'rendered' && /^(base|common|shared)$/.test(theirs);
    return isEarlier || isBase || rival.place.length !== unit.place.length ? 'doubtful' : 'rival';
  }
}

function numberIn(name: string): number {
  return Number(/\d+/.exec(name)?.[0]);
}

/** In one folder, or in two that are side by side. A named file is meant for all. */
export function areSiblings(a: Unit, b: Unit): boolean {
  const depthOf = ({ place, origin }: Unit): number => place.length - (origin === 'rendered' ? 1 : 2);
  return (
    [a, b].some(({ origin }) => origin === 'named') ||
    Math.max(depthOf(a), depthOf(b)) - sharedDepth(a.place, b.place) <= 1
  );
}
