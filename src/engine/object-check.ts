// The shape of a check that judges one object at a time. Its cost follows the change, and not the size of the cluster.
import type { Pod } from '../model/kubernetes/pod.ts';
import { groupBy, isSome, type Some } from '../util/collections.ts';
import { byName } from '../util/text.ts';
import {
  ownSourcesOf,
  type Check,
  type CheckView,
  type Definition,
  type Description,
  type Notes,
  type Observation,
  type Reads,
  type Reported,
  type CheckScope,
} from './check.ts';
import type { View } from './module.ts';
import type { Silenceable } from './silence.ts';

/** Objects that checks judge one at a time. `S` is what their findings are reported on. */
export interface ObjectKind<T extends Judged, S extends Reported, V extends View = View, A = unknown> {
  readonly scope: CheckScope<V, A>;
  all(view: CheckView<V>): ReadonlySet<T>;
  /** Narrows `all`. */
  includes?(object: T): boolean;
  /** Those whose verdict the changes since the last pass can alter. Without it, every pass judges them all. */
  touched?(view: V): readonly T[] | undefined;
  /** Its verdict can change with no event, so every pass judges it. */
  isVolatile?(object: T, view: V): boolean;
  /** It may take a lookup, so it is asked only of an object in which a check has found something. */
  subjectOf(object: T, view: V): S;
  /** Leaves out those of one subject that cannot be believed. */
  confirm?(objects: readonly T[], view: V): readonly T[];
  /** Set for Pods. */
  podsOf?(objects: readonly T[]): readonly Pod[];
}

type Judged = Silenceable & { readonly name: string; readonly uid: string };

/** The objects of one subject in which a check has found something, in order of name, and what it found in each. */
export interface Case<T, S, F = unknown> {
  readonly subject: S;
  readonly objects: Some<T>;
  readonly found: Some<F>;
}

interface ObjectRule<T extends Judged, S extends Reported, V extends View, A, F> extends Definition, Reads {
  readonly on: ObjectKind<T, S, V, A>;
  /** It has to be cheap, since it is asked of sound objects too. `earlier` is what it found in this one last time. */
  readonly find: (object: T, view: CheckView<V>, earlier: unknown) => F | false | undefined;
  readonly describe: (subject: Case<T, S, F>, view: CheckView<V>) => Description<NoInfer<A>> | undefined;
}

export function objectCheck<T extends Judged, S extends Reported, V extends View, A, F>(
  rule: ObjectRule<T, S, V, A, F>,
): Check {
  return {
    ...rule,
    scope: rule.on.scope,
    run: (view: CheckView<V>, memo: Candidates<T, F>) => judge(rule, view, memo),
  };
}

/** By UID: the objects in which something was found, and those whose verdict is still open. The rest are sound. */
type Candidates<T, F> = ReadonlyMap<string, { readonly object: T; readonly found: F | undefined }> | undefined;

function judge<T extends Judged, S extends Reported, V extends View, A, F>(
  rule: ObjectRule<T, S, V, A, F>,
  view: CheckView<V>,
  earlier: Candidates<T, F>,
): Observation[] {
  const { on: kind } = rule;
  const findings = findAll(rule, view, earlier);
  const subjectOf = (object: T): S => kind.subjectOf(object, view);
  return [...groupBy([...findings.keys()].toSorted(byName), (object) => subjectOf(object).uid).values()].flatMap(
    (group) => {
      // Silence stops no repair, so a plan is made for all of them.
      const wanted = kind.scope.repair ? group : heardAmong(group, (object) => object, view);
      const objects = kind.confirm?.(wanted, view) ?? wanted;
      const found = objects.map((object) => findings.get(object)).filter((each) => each !== undefined);
      if (!isSome(objects) || !isSome(found)) return [];
      const subject = subjectOf(objects[0]);
      const description = rule.describe({ subject, objects, found }, view);
      return description ? { subject, pods: kind.podsOf?.(objects), ...description } : [];
    },
  );
}

/** Those of one subject that are not silenced. If all are, then all, so that the engine counts the finding as silenced. */
export function heardAmong<T>(group: Some<T>, objectOf: (each: T) => Silenceable, { isSilenced }: Notes): Some<T> {
  const heard = group.filter((each) => !isSilenced(objectOf(each)));
  return isSome(heard) ? heard : group;
}

function findAll<T extends Judged, S extends Reported, V extends View, A, F>(
  rule: ObjectRule<T, S, V, A, F>,
  view: CheckView<V>,
  earlier: Candidates<T, F>,
): Map<T, F> {
  const { on: kind } = rule;
  const all = kind.all(view);
  const isLocal = ownSourcesOf(rule).every((source) => view.changes(source)?.length === 0);
  const touched = earlier && isLocal ? kind.touched?.(view) : undefined;
  const due = touched ? new Set([...[...(earlier?.values() ?? [])].map(({ object }) => object), ...touched]) : all;
  const candidates = new Map<string, { object: T; found: F | undefined }>();
  let isOpen = false;
  const watched = watching(view, () => (isOpen = true));
  const findings = new Map<T, F>();
  for (const object of due) {
    if (!all.has(object) || kind.includes?.(object) === false) continue;
    isOpen = false;
    const found = rule.find(object, watched, earlier?.get(object.uid)?.found) || undefined;
    if (found) findings.set(object, found);
    if (found || isOpen || kind.isVolatile?.(object, view)) candidates.set(object.uid, { object, found });
  }
  if (kind.touched && all.size > 0) view.remember(candidates);
  return findings;
}

/** Tells when a verdict depends on more than the sources: on the time, or on a lookup. */
function watching<V extends CheckView>(view: V, onOpen: () => void): V {
  const open = <T>(value: T): T => (onOpen(), value);
  const overrides: Pick<CheckView, 'reached' | 'ask' | 'skip' | 'again'> = {
    reached: (time) => view.reached(time) || open(false),
    ask: (lookup, question) => open(view.ask(lookup, question)),
    skip: (why, other) => open(view.skip(why, other)),
    again: (ms) => open(view.again(ms)),
  };
  return { ...view, ...overrides };
}
