// The one way in which a module is given its view: by the operator, by a check, and before a write.
import type { Problem } from '../api/problem.ts';
import { Installation } from '../consul-k8s/installation.ts';
import { INJECTORS } from '../sources/kubernetes/injectors.ts';
import { needsConsul, type Clients, type Reading, type Source } from '../sources/source.ts';
import { getOrCreate } from '../util/collections.ts';
import { unknown } from '../util/result.ts';
import { Lookups } from './lookups.ts';
import type { Evaluation, Module, View } from './module.ts';
import type { Repair } from './repair.ts';

/** An answer can raise new questions, and so can a cluster that keeps changing. After this many, they stay unknown. */
const ROUNDS = 5;

export interface ViewParts extends Pick<View, 'settings' | 'now' | 'wall' | 'focus'> {
  /** The sources that can be believed. */
  readonly values: ReadonlyMap<Source, unknown>;
  readonly lastKnown?: ReadonlyMap<Source, unknown>;
  readonly changes?: ReadonlyMap<Source, ReadonlySet<unknown>>;
}

/** The casts hold because each value and each change is stored under the source that gave it. */
export function viewOf(
  { settings, now, wall, focus, values, lastKnown = values, changes }: ViewParts,
  ask: View['ask'] = () => unknown('it cannot be read here'),
  onWait: (ms: number) => void = () => {},
): View {
  const known: View['lastKnown'] = <T>(source: Source<T>) => lastKnown.get(source) as T | undefined;
  const installations = new Map<string | undefined, Installation>();
  return {
    settings,
    now,
    wall,
    focus,
    ask,
    installation: (namespace) =>
      getOrCreate(installations, namespace, () => new Installation(settings, known(INJECTORS), namespace)),
    reached(time) {
      if (time > wall) onWait(time - wall);
      return time <= wall;
    },
    get<T>(source: Source<T>): T {
      if (!values.has(source)) throw new Error(`a check reads ${source.name} without requiring it`);
      return values.get(source) as T;
    },
    lastKnown: known,
    changes: <C>(source: Source<unknown, C>) => changes && ([...(changes.get(source) ?? [])] as C[]),
  };
}

/** Runs a module's checks on one key, and again until every lookup that they ask for is answered. */
export async function evaluate<A, M>(
  module: Module<A, M>,
  { key, memo }: { key: string; memo?: M },
  parts: ViewParts,
  lookups: Lookups,
): Promise<Evaluation<A, M> & { complete: boolean }> {
  let waitMs = Infinity;
  const view = viewOf(parts, lookups.ask, (ms) => (waitMs = Math.min(waitMs, ms)));
  for (let round = 1; ; round++) {
    const evaluation = module.evaluate(view, key, memo);
    const asked = await lookups.answered();
    if (asked && round < ROUNDS) continue;
    return { ...evaluation, againInMs: Math.min(evaluation.againInMs ?? Infinity, waitMs), complete: !asked };
  }
}

/** Reads sources live, each at most once, also where one needs another. */
export function reader(clients: Clients, reading: Omit<Reading, 'get'>): Reading['get'] {
  const reads = new Map<Source, Promise<unknown>>();
  const get = <T>(source: Source<T>): Promise<T> =>
    getOrCreate(reads, source, () => source.read(clients, { ...reading, get })) as Promise<T>;
  return get;
}

/** The same checks, on a live read of all that these actions depend on, beside the last that is known of the rest. */
export async function reread<A>(
  module: Module<A>,
  { repair, keys, actions }: { repair: Repair<A>; keys: readonly string[]; actions: readonly A[] },
  clients: Clients,
  known: () => Pick<ViewParts, 'now' | 'wall' | 'values'>,
): Promise<Problem<A>[]> {
  if (repair.rereads.some(needsConsul)) clients.consul().setup.forget();
  const focus = repair.focus(actions, keys[0] ?? '');
  const get = reader(clients, { ...focus, lastKnown: viewOf({ settings: clients.settings, ...known() }).lastKnown });
  const passes = keys.map((key) => ({ key, lookups: new Lookups(clients) }));
  for (const { lookups } of passes) repair.readAhead?.(actions, lookups.ask);
  const live = await Promise.all(repair.rereads.map(async (source) => [source, await get(source)] as const));
  const { values: lastKnown, ...time } = known();
  const parts = { settings: clients.settings, ...time, focus, values: new Map([...lastKnown, ...live]), lastKnown };
  const evaluations = await Promise.all(passes.map(({ key, lookups }) => evaluate(module, { key }, parts, lookups)));
  return evaluations.flatMap(({ problems }) => problems);
}
