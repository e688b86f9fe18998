/** Map.groupBy, which Node 20 lacks. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, [T, ...T[]]> {
  const groups = new Map<K, [T, ...T[]]>();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}

export function append<T, K>(groups: Map<K, [T, ...T[]]>, key: K, item: T): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

export function getOrCreate<K, V>(map: Map<K, V>, key: K, create: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = create()));
  return value;
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

/** In a merge patch, null removes a key. */
export function nulls(keys: readonly string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}

/** The first item with each key, in their order. */
export function uniqueBy<T>(items: Iterable<T>, keyOf: (item: T) => unknown): T[] {
  return [...groupBy(items, keyOf).values()].map(([first]) => first);
}

export function sumOf<T>(items: readonly T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

/** Every value at a path such as spec.routes.*.name, in which a star is each item of a list or a mapping. */
export function valuesAt(value: unknown, path: string): unknown[] {
  const step = (each: unknown, key: string): unknown[] =>
    isRecord(each)
      ? (key === '*' ? Object.values(each) : [each[key]]).filter((item) => item !== undefined && item !== null)
      : [];
  return path.split('.').reduce((all: unknown[], key) => all.flatMap((each) => step(each, key)), [value]);
}

export function valueAt(value: unknown, keys: readonly string[]): unknown {
  return keys.reduce((parent: unknown, key) => (isRecord(parent) ? parent[key] : undefined), value);
}

/** For a pure function of an object that never changes. The result is kept as long as the object is. */
export function memoised<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  const results = new WeakMap<K, V>();
  return (key) => {
    let result = results.get(key);
    if (result === undefined) results.set(key, (result = compute(key)));
    return result;
  };
}

export type Some<T> = readonly [T, ...T[]];

export function isSome<T>(items: readonly T[]): items is Some<T> {
  return items.length > 0;
}
