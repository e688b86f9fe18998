// For polled sources of several kinds, any of which may come, go or be refused without the rest.
import * as z from 'zod';
import { validate, type Query } from '../../net/http.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { message, requiredText, type ValueOf } from '../../net/kube/fields.ts';
import { list } from '../../net/kube/list.ts';
import { collectionPath, many, type Resource } from '../../net/kube/resource.ts';
import { unique, uniqueBy, valueAt } from '../../util/collections.ts';
import { digest } from '../../util/digest.ts';
import { hasStatus, orAbsent } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';
import { IDENTITY } from './metadata.ts';

export interface ServedKind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

const apiGroup = z.object({ versions: many(z.object({ groupVersion: z.string() })) });
const resourceList = z.object({
  resources: many(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

export async function kindsOfVersion(
  kube: KubeClient,
  apiVersion: string,
  signal?: AbortSignal,
): Promise<ServedKind[]> {
  const { resources } = validate(resourceList, (await orAbsent(kube.get(`/apis/${apiVersion}`, { signal }))) ?? {});
  return resources.flatMap(({ name, kind, namespaced }) =>
    name.includes('/') ? [] : { apiVersion, kind, plural: name, namespaced },
  );
}

/** Each in the newest version that serves it. None if the group is not installed. */
export async function kindsOfGroup(kube: KubeClient, group: string, signal?: AbortSignal): Promise<ServedKind[]> {
  const { versions } = validate(apiGroup, (await orAbsent(kube.get(`/apis/${group}`, { signal }))) ?? {});
  const kinds: ServedKind[] = [];
  for (const { groupVersion } of versions) kinds.push(...(await kindsOfVersion(kube, groupVersion, signal)));
  return uniqueBy(kinds, ({ plural }) => plural);
}

export interface KindToList<T extends Named> extends Resource<T> {
  readonly kind: string;
  /** Undefined stands for one request across all of them. */
  readonly namespaces: readonly (string | undefined)[];
  readonly query?: Query;
}

export interface Listed<T> {
  readonly all: readonly T[];
  /** The plurals that may not be listed, in one namespace or in all. */
  readonly refused: readonly string[];
  /** Those that cannot be made out, by kind and name. */
  readonly malformed: readonly string[];
}

/** Past this many objects, a list's metadata is much cheaper than the list. */
const LONG = 500;

/** What a poll keeps of its long lists, by path. */
export type LongLists<T> = Map<string, OneList<T> & { readonly versions: string }>;

interface OneList<T> {
  readonly items: readonly T[];
  readonly malformed: readonly string[];
}

/** In turn, over one connection, from the API server's cache. A list in `long` is read only if it has changed. */
export async function listKinds<T extends Named>(
  kube: KubeClient,
  kinds: readonly KindToList<T>[],
  signal?: AbortSignal,
  long?: LongLists<T>,
): Promise<Listed<T>> {
  const read = async (kind: KindToList<T>, namespace: string | undefined): Promise<OneList<T>> => {
    const options = { namespace, query: kind.query, notOlderThan: '0', signal };
    const path = collectionPath(kind, namespace);
    const earlier = long?.get(path);
    if (earlier && earlier.versions === versionsIn((await list(kube, { ...kind, ...VERSIONS }, options)).items))
      return earlier;
    const [malformed, versions]: [string[], ObjectVersion[]] = [[], []];
    const onMalformed = (_: unknown, raw: unknown): number => malformed.push(nameOf(kind.kind, raw));
    const project = (raw: unknown): T | undefined => {
      if (long) versions.push(VERSIONS.project(raw));
      return kind.project(raw);
    };
    const { items } = await list(kube, { ...kind, project }, { ...options, onMalformed });
    if (versions.length > LONG) long?.set(path, { items, malformed, versions: versionsIn(versions) });
    else long?.delete(path);
    return { items, malformed };
  };
  const [parts, refused]: [OneList<T>[], string[]] = [[], []];
  for (const each of kinds) {
    for (const namespace of each.namespaces) {
      try {
        parts.push(await read(each, namespace));
      } catch (error) {
        if (hasStatus(error, 403)) refused.push(each.plural);
        else if (!hasStatus(error, 404)) throw error;
      }
    }
  }
  const malformed = parts.flatMap((part) => part.malformed);
  return { all: parts.flatMap(({ items }) => items), refused: unique(refused), malformed };
}

const versioned = message({ metadata: [1, message({ ...IDENTITY, resourceVersion: [6, requiredText] })] });
type ObjectVersion = ValueOf<typeof versioned>['metadata'];
const VERSIONS = { fields: versioned, metadataOnly: true, project: (raw: unknown) => versioned.parse(raw).metadata };

function versionsIn(items: readonly ObjectVersion[]): string {
  return digest(
    items
      .map(({ uid, resourceVersion }) => `${uid} ${resourceVersion}`)
      .toSorted()
      .join(),
    64,
  );
}

function nameOf(kind: string, raw: unknown): string {
  const [namespace, name] = ['namespace', 'name'].map((key) => valueAt(raw, ['metadata', key]));
  return `${kind} ${[namespace, name].filter((each) => typeof each === 'string').join('/')}`;
}
