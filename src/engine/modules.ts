// Gathers checks into modules: those with one scope, the same needs and the same triggers share a pass.
import { distinctUnchecked, type Unchecked } from '../api/meshhealth.ts';
import type { BlastRadius } from '../api/problem.ts';
import type { Source } from '../sources/source.ts';
import { groupBy, unique, type Some } from '../util/collections.ts';
import { compareText } from '../util/text.ts';
import { ownSourcesOf, type Check, type CheckScope, type Notes } from './check.ts';
import { on, type Evaluation, type Module, type View } from './module.ts';
import { problemOf } from './problems.ts';
import { silences } from './silence.ts';

/** For a cluster. Those that repair come first, and so are read and evaluated first. */
export function liveModules(checks: readonly Check[], requested: readonly Source[] = []): Module[] {
  const isThere = (source: Source): boolean => !source.onRequest || requested.includes(source);
  return modulesOf(checks.filter(({ needs = [] }) => needs.every(isThere))).toSorted(
    (a, b) => Number(!a.repair) - Number(!b.repair),
  );
}

/** For files: those that need nothing but what files can give. */
export function fileModules(checks: readonly Check[]): Module[] {
  return modulesOf(checks).filter(({ requires }) => requires.every((source) => source.declared !== undefined));
}

function modulesOf(checks: readonly Check[]): Module[] {
  const sources = unique(checks.flatMap(({ needs = [] }) => needs));
  const passOf = ({ scope, needs = [], triggers }: Check): string =>
    [
      scope.name,
      checks.findIndex((each) => each.triggers === triggers),
      ...needs.map((each) => sources.indexOf(each)),
    ].join();
  return [...groupBy(checks, passOf).values()].map(moduleOf);
}

/** Its memo has a place for each check's. */
function moduleOf(checks: Some<Check>): Module<unknown, readonly unknown[]> {
  const [{ scope, reason, needs = [] }] = checks;
  const requires = unique([...(scope.needs ?? []), ...needs]);
  const own = unique(checks.flatMap(ownSourcesOf));
  const stated = unique([scope, ...checks].flatMap(({ triggers = [] }) => triggers));
  const rest = own.filter((source) => !stated.some((trigger) => trigger.source === source));
  return {
    name: `${scope.name}/${reason}`,
    reasons: unique(checks.map((check) => check.reason)),
    requires,
    optional: unique([...(scope.optional ?? []), ...own]).filter((source) => !requires.includes(source)),
    lookups: unique([scope, ...checks].flatMap(({ lookups = [] }) => lookups)),
    keys: (view) => scope.keys(view),
    triggers: [...stated, ...rest.map((source) => on(source, (_, view) => [...scope.keys(view)]))],
    gatherMs: scope.gatherMs,
    answersKeptMs: Math.min(...checks.map(({ answersKeptMs = 0 }) => answersKeptMs)),
    settleMs: ({ settleMs }) => (scope.settle ? settleMs[scope.settle] : 0),
    evaluate: (view, key, memos) => runChecks(checks, scope, scope.view(view, key), memos),
    repair: scope.repair,
  };
}

function runChecks(
  checks: readonly Check[],
  scope: CheckScope,
  view: View,
  earlier: readonly unknown[] = [],
): Evaluation<unknown, readonly unknown[]> {
  const memo: unknown[] = [];
  const unchecked: Unchecked[] = [];
  const refresh: (readonly string[])[] = [];
  let againInMs = Infinity;
  let blastRadius: BlastRadius | undefined;
  const found = checks.flatMap((check, index) => {
    const notes: Notes = {
      skip: (why, { reason } = check) => void unchecked.push({ reason, why }),
      again: (ms) => void (againInMs = Math.min(againInMs, ms)),
      refresh: (parts) => void refresh.push(parts),
      count: (counted) => void (blastRadius = counted),
      remember: (value) => void (memo[index] = value),
      isSilenced: (object) => silences([object], check.reason, view.reached),
    };
    return check.run({ ...view, ...notes }, earlier[index]).flatMap((each) => problemOf(check, each, view) ?? []);
  });
  return {
    // In an order that does not depend on the order of the source.
    problems: [...found, ...(scope.cleanup?.(view) ?? [])].toSorted((a, b) => compareText(a.id, b.id)),
    memo: memo.length > 0 ? memo : undefined,
    unchecked: distinctUnchecked(unchecked),
    refresh: refresh.flat(),
    againInMs,
    blastRadius,
  };
}
