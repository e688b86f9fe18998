// For polled sources of several kinds, any of which may come, go or be refused without the rest.
import * as z from 'zod';
import { validate, type Query } from '../../net/http.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { list } from '../../net/kube/list.ts';
import { many, type Resource } from '../../net/kube/resource.ts';
import { groupBy, unique, valueAt } from '../../util/collections.ts';
import { hasStatus, orAbsent } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';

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
  return [...groupBy(kinds, ({ plural }) => plural).values()].map(([newest]) => newest);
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

/** In turn, over one connection, from the API server's cache. */
export async function listKinds<T extends Named>(
  kube: KubeClient,
  kinds: readonly KindToList<T>[],
  signal?: AbortSignal,
): Promise<Listed<T>> {
  const [lists, refused, malformed]: [T[][], string[], string[]] = [[], [], []];
  for (const each of kinds) {
    const onMalformed = (_: unknown, raw: unknown): number => malformed.push(nameOf(each.kind, raw));
    for (const namespace of each.namespaces) {
      try {
        const options = { namespace, query: each.query, notOlderThan: '0', signal, onMalformed };
        lists.push((await list(kube, each, options)).items);
      } catch (error) {
        if (hasStatus(error, 403)) refused.push(each.plural);
        else if (!hasStatus(error, 404)) throw error;
      }
    }
  }
  return { all: lists.flat(), refused: unique(refused), malformed };
}

function nameOf(kind: string, raw: unknown): string {
  const [namespace, name] = ['namespace', 'name'].map((key) => valueAt(raw, ['metadata', key]));
  return `${kind} ${[namespace, name].filter((each) => typeof each === 'string').join('/')}`;
}
