// A cause hides its symptoms: only on the objects that it is about, and only if it is at least as urgent.
import { isDeepStrictEqual } from 'node:util';
import type { Reason } from '../api/finding.ts';
import type { Problem } from '../api/problem.ts';

/** Among what a problem is about, it stands for every object. */
export const WHOLE_MESH = '*';

/** The problems that are reported, so that a cause in one module can hide its symptoms in another. */
export class Causes {
  readonly #posted = new Map<string, ReadonlySet<string>>();
  readonly #counts = new Map<string, number>();

  /** Replaces the problems of one key, and says whether they now explain anything else. */
  post(key: string, problems: readonly Problem[]): boolean {
    const before = this.#posted.get(key) ?? new Set();
    const after = new Set(problems.flatMap(claimsOf));
    if (isDeepStrictEqual(before, after)) return false;
    for (const claim of before) this.#count(claim, -1);
    for (const claim of after) this.#count(claim, 1);
    if (after.size > 0) this.#posted.set(key, after);
    else this.#posted.delete(key);
    return true;
  }

  /** The reason that hides a symptom, if each object that has the symptom has one of its causes. */
  causeOf(symptom: Problem): Reason | undefined {
    const { causedBy = [], about, objects } = symptom;
    const urgencies = [0, 1, 2].slice(symptom.urgency);
    const causeOn = (uid: string): Reason | undefined =>
      causedBy.find((reason) => urgencies.some((urgency) => this.#counts.has(`${reason} ${urgency} ${uid}`)));
    const causes = (about ?? objects.slice(0, 1).map(({ uid }) => uid)).map(causeOn);
    return causeOn(WHOLE_MESH) ?? (causes.includes(undefined) ? undefined : causes[0]);
  }

  #count(claim: string, more: number): void {
    const total = (this.#counts.get(claim) ?? 0) + more;
    if (total > 0) this.#counts.set(claim, total);
    else this.#counts.delete(claim);
  }
}

/** For one pass over everything. */
export function withoutSymptoms<P extends Problem>(problems: readonly P[]): P[] {
  const causes = new Causes();
  causes.post('all', problems);
  return problems.filter((problem) => !causes.causeOf(problem));
}

function claimsOf({ finding, about, objects, urgency = 0 }: Problem): string[] {
  if (!finding) return [];
  const isGeneral = about === undefined && finding.subject.namespace === undefined;
  const covered = isGeneral ? [WHOLE_MESH] : [...objects.slice(0, 1).map(({ uid }) => uid), ...(about ?? [])];
  return covered.map((uid) => `${finding.reason} ${urgency} ${uid}`);
}
