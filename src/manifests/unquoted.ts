// Labels, annotations and selectors hold only strings, but YAML reads an unquoted `true` or `8080` as something else.
import { CONSUL, ownKey } from '../consul-k8s/annotations.ts';
import { isRecord } from '../util/collections.ts';

const STRING_MAPS = ['labels', 'annotations', 'selector', 'matchLabels'];

export interface Unquoted {
  /** The mapping that it stands in. */
  readonly within: unknown;
  readonly key: string;
  readonly value: boolean | number;
}

/** Among the labels, annotations or selector that are directly in `parent`. */
export function unquotedIn(parent: unknown): Unquoted[] {
  return stringMapsOf(parent).flatMap(([, within]) =>
    Object.entries(within).flatMap(([key, value]) => (isUnquoted(value) ? [{ within, key, value }] : [])),
  );
}

/** `parent` as it would be with those values quoted, so that one slip hides no other finding. */
export function withStrings(parent: unknown): Record<string, unknown> {
  const copy = isRecord(parent) ? { ...parent } : {};
  for (const [field, map] of stringMapsOf(parent)) {
    if (Object.values(map).every((value) => value !== null && !isUnquoted(value))) continue;
    copy[field] = Object.fromEntries(Object.entries(map).map(([key, value]) => [key, asString(key, value)]));
  }
  return copy;
}

export function concernsMesh({ key }: Unquoted): boolean {
  return key.startsWith(CONSUL) || key === ownKey.generateService;
}

function asString(key: string, value: unknown): unknown {
  // Kubernetes reads a null as the empty string, unless it stands for a whole part of a selector.
  if (value === null) return /^match(Labels|Expressions)$/.test(key) ? value : '';
  return isUnquoted(value) ? String(value) : value;
}

function isUnquoted(value: unknown): value is boolean | number {
  return typeof value === 'boolean' || typeof value === 'number';
}

function stringMapsOf(parent: unknown): [field: string, map: Record<string, unknown>][] {
  return STRING_MAPS.flatMap((field) => {
    const map = isRecord(parent) ? parent[field] : undefined;
    return isRecord(map) && !Array.isArray(map) ? [[field, map]] : [];
  });
}
