// The object that a person names, as they would to kubectl.
import * as z from 'zod';
import { suggest } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import type { Reference } from '../model/kubernetes/pod.ts';
import type { Labels } from '../model/kubernetes/selector.ts';
import { WORKLOAD_KINDS } from '../model/kubernetes/workload.ts';
import { validate, type Query } from '../net/http.ts';
import type { KubeClient } from '../net/kube/client.ts';
import { list } from '../net/kube/list.ts';
import { readObject } from '../net/kube/read.ts';
import { many, stringMap } from '../net/kube/resource.ts';
import { condition, controllerOf, metadata } from '../sources/kubernetes/metadata.ts';
import { lastingSelector } from '../sources/kubernetes/workloads/projection.ts';
import { lacksPods } from '../sources/kubernetes/workloads/shortfall.ts';
import { valueAt } from '../util/collections.ts';
import { describeError, hasStatus, UserError } from '../util/errors.ts';
import { listOf, nearest, quoted } from '../util/text.ts';

const SHORT_NAMES = {
  Deployment: 'deploy',
  StatefulSet: 'sts',
  DaemonSet: 'ds',
  CronJob: 'cj',
  Job: 'job',
  ReplicaSet: 'rs',
  ReplicationController: 'rc',
  Pod: 'po',
  Service: 'svc',
};

const KINDS = Object.entries(SHORT_NAMES).map(([kind, short]) => {
  const singular = kind.toLowerCase();
  const apiVersion = WORKLOAD_KINDS.get(kind)?.apiVersion ?? 'v1';
  return { kind, apiVersion, singular, plural: `${singular}s`, spellings: [singular, `${singular}s`, short] };
});
type Kind = (typeof KINDS)[number];

export interface WantedTarget {
  /** In lower case, and with any version and group. Empty if only a name was given. */
  readonly type: string;
  readonly name: string;
}

export interface Target {
  /** As it was typed, for an object that we do not read. */
  readonly kind: string;
  /** As TYPE/NAME, for a command. A custom resource keeps the group that was given. */
  readonly typed: string;
  readonly namespace: string;
  readonly name: string;
  /** Absent for a custom resource, and for an object that may not be read. Its Pods' owners then tell. */
  readonly object?: {
    readonly owner: Reference | undefined;
    /** All of its Pods have these labels. */
    readonly selector: Labels;
    readonly labels: Labels;
    readonly replicas: number | undefined;
    /** Why its controller cannot create Pods, in the API server's words. */
    readonly refusal: string | undefined;
    readonly complete: boolean;
    readonly lacksPods?: boolean;
  };
}

export function parseTarget(first: string, second: string | undefined): WantedTarget {
  const words = [...first.split('/'), ...(second === undefined ? [] : [second])];
  const [type = '', name = ''] = words.length === 1 ? ['', first] : words;
  if (words.length > 2 || name === '')
    throw new UserError('name one workload or Pod as TYPE/NAME, such as deploy/web.');
  return { type: type.toLowerCase(), name };
}

/** After the resource may come its group, or its version and group. */
export function kindOf(type: string): Kind | undefined {
  const [resource = '', ...rest] = type.split('.');
  return KINDS.find(({ spellings, apiVersion }) => {
    const group = apiVersion.replace(/\/?v1$/, '');
    return spellings.includes(resource) && ['', group, `v1.${group}`].includes(rest.join('.'));
  });
}

const object = z.object({
  metadata,
  spec: z.object({ replicas: z.number().nullish() }),
  status: z.object({ conditions: many(condition) }).nullish(),
});

export async function readTarget(kube: KubeClient, wanted: WantedTarget, namespace: string): Promise<Target> {
  const { type, name } = wanted;
  const kind = kindOf(type);
  if (type === '' || !isName(name)) throw await notFound(kube, wanted, namespace);
  if (!kind) return { kind: type.replace(/\..*/, ''), typed: `${type}/${name}`, namespace, name };
  const named = { kind: kind.kind, typed: `${kind.singular}/${name}`, namespace, name };
  let raw: unknown;
  try {
    raw = await readObject(kube, kind, named);
  } catch (error) {
    if (hasStatus(error, 403)) return named;
    throw new UserError(`cannot read ${kind.singular}/${name}: ${describeError(error)}`);
  }
  if (raw === undefined) throw await notFound(kube, wanted, namespace);
  const { metadata: meta, spec, status } = validate(object, raw);
  const selector = valueAt(raw, ['spec', 'selector']);
  const holding = status?.conditions.filter((each) => each.status === 'True') ?? [];
  return {
    ...named,
    object: {
      owner: controllerOf(meta),
      selector: kind.kind === 'Service' ? validate(stringMap, selector) : lastingSelector(kind.kind, selector),
      labels: meta.labels,
      replicas: spec.replicas ?? undefined,
      refusal: holding.find((each) => each.type === 'ReplicaFailure')?.message ?? undefined,
      lacksPods: lacksPods(kind.kind, raw),
      complete: holding.some((each) => each.type === 'Complete'),
    },
  };
}

/** Says what was probably meant, from whatever the person may list. */
export async function notFound(kube: KubeClient, { type, name }: WantedTarget, namespace: string): Promise<UserError> {
  const kind = kindOf(type);
  const sameName = { fieldSelector: `metadata.name=${name}` };
  const find = async (each: Kind, where: string | undefined, query?: Query): Promise<z.infer<typeof metadata>[]> => {
    const project = (raw: unknown): z.infer<typeof metadata> => validate(metadata, valueAt(raw, ['metadata']));
    if (query && !isName(name)) return [];
    return (await list(kube, { ...each, project }, { namespace: where, query }).catch(() => undefined))?.items ?? [];
  };
  const [siblings, elsewhere, ...namesakes] = await Promise.all([
    kind ? find(kind, namespace) : [],
    kind ? find(kind, undefined, sameName) : [],
    ...KINDS.map((each) => find(each, namespace, sameName)),
  ]);
  const near = nearestName(
    name.toLowerCase(),
    siblings.map((each) => each.name),
  );
  const guesses = [
    ...KINDS.filter((_, index) => namesakes[index]?.length).map(({ singular }) => `${singular}/${name}`),
    ...elsewhere.map((each) => `${kind?.singular}/${name} -n ${each.namespace}`).slice(0, 3),
    ...(near === undefined ? [] : [`${kind?.singular}/${near}`]),
  ];
  const types = listOf(
    KINDS.map(({ singular }) => singular),
    KINDS.length,
  );
  const problem = kind
    ? `there is no ${kind.kind} ${quoted(name)} in namespace ${namespace}.`
    : type === ''
      ? `give the type of ${quoted(name)} too, as TYPE/NAME.`
      : `no Pod in namespace ${namespace} belongs to ${quoted(`${type}/${name}`)}.`;
  const help = kind
    ? suggest('List them with', sh`kubectl -n ${namespace} get ${kind.plural}`, kube.target)
    : `The usual types are ${types}.`;
  return new UserError(`${problem} ${guesses.length > 0 ? `Did you mean ${guesses.join(', or ')}?` : help}`);
}

/** Two swapped letters count as two edits, and among short names that is as far as any other. */
export function nearestName(word: string, names: readonly string[]): string | undefined {
  const lettersOf = (text: string): string => text.split('').toSorted().join('');
  return names.find((name) => lettersOf(name) === lettersOf(word)) ?? nearest(word, names);
}

function isName(text: string): boolean {
  return text.length <= 253 && /^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/.test(text);
}
