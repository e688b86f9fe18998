// A cluster as the manifests that would make it again.
import * as z from 'zod';
import { CONSUL, consulKey } from '../../consul-k8s/annotations.ts';
import { CONFIG_GROUP } from '../../model/consul/config-entry.ts';
import { GATEWAY_GROUP } from '../../model/kubernetes/custom-resource.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import { inScope, requestNamespaces } from '../../model/kubernetes/scope.ts';
import { filterLabels } from '../../model/kubernetes/selector.ts';
import { pluralOf, WORKLOAD_KINDS, type Workload } from '../../model/kubernetes/workload.ts';
import { validate } from '../../net/http.ts';
import { readObject } from '../../net/kube/read.ts';
import { stringMap } from '../../net/kube/resource.ts';
import { documentsIn } from '../../net/kube/yaml.ts';
import { valueAt } from '../../util/collections.ts';
import type { Named } from '../../util/store.ts';
import type { Clients } from '../source.ts';
import { kindsOfGroup, listKinds, type KindToList, type Listed, type ServedKind } from './kinds.ts';

/** Their templates make Pods again and again. Any other mesh Pod stands for itself. */
export const LASTING_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet', 'CronJob'];

export interface Saved extends Named {
  readonly manifest: Readonly<Record<string, unknown>>;
}

const saved = z.looseObject({
  metadata: z.object({
    namespace: z.string().optional(),
    name: z.string(),
    uid: z.string(),
    labels: stringMap,
    annotations: stringMap,
    ownerReferences: z.unknown().optional(),
  }),
});

/** `alsoKinds` are of Consul's API group or the Gateway API's, and count wherever they are. */
export async function readManifests(
  { kube, settings: { scope } }: Clients,
  alsoKinds: readonly string[],
): Promise<Listed<Saved>> {
  const builtIn = [...LASTING_KINDS, 'Service', 'ServiceAccount', 'Namespace'].map((kind) => ({
    kind,
    apiVersion: WORKLOAD_KINDS.get(kind)?.apiVersion ?? 'v1',
    plural: pluralOf(kind),
    namespaced: kind !== 'Namespace',
  }));
  const groups = alsoKinds.length > 0 ? [CONFIG_GROUP, GATEWAY_GROUP] : [];
  const served = (await Promise.all(groups.map((group) => kindsOfGroup(kube, group)))).flat();
  const toList = (type: ServedKind, isScoped: boolean): KindToList<Saved> => ({
    ...type,
    namespaces: type.namespaced ? requestNamespaces(scope) : [undefined],
    project(raw) {
      const { status: _status, ...rest } = validate(saved, raw);
      const { namespace, name, uid } = rest.metadata;
      const manifest = { ...rest, apiVersion: type.apiVersion, kind: type.kind };
      return !isScoped || inScope(scope, namespace ?? name) ? { namespace, name, uid, manifest } : undefined;
    },
  });
  return listKinds(kube, [
    ...builtIn.map((type) => toList(type, true)),
    ...served.filter(({ kind }) => alsoKinds.includes(kind)).map((type) => toList(type, false)),
  ]);
}

/** A workload whose template cannot be read, with one of its Pods as that was before the webhook. */
export async function manifestBehind(pod: Pod, workload: Workload, { kube }: Clients): Promise<object | undefined> {
  const raw = await readObject(kube, { apiVersion: 'v1', plural: 'pods' }, pod);
  if (raw === undefined) return undefined;
  const { annotations, labels } = validate(saved, raw).metadata;
  // Early releases keep no copy, and change nothing that a check reads.
  const [original = raw] = documentsIn(annotations[consulKey.originalPod] ?? '') ?? [];
  const isOwn = (key: string): boolean => !/(-status|-managed-by|k8s-version)$/.test(key) || !key.startsWith(CONSUL);
  const template = {
    metadata: {
      labels: filterLabels(labels, isOwn),
      annotations: {
        [consulKey.inject]: 'true',
        ...filterLabels(validate(stringMap, valueAt(original, ['metadata', 'annotations'])), isOwn),
      },
    },
    spec: valueAt(original, ['spec']),
  };
  const { apiVersion, kind, namespace, name, selector } = workload;
  if (kind === 'Pod') return { apiVersion, kind, ...template, metadata: { ...template.metadata, namespace, name } };
  const spec = { selector: kind === 'ReplicationController' ? selector : { matchLabels: selector }, template };
  return { apiVersion, kind, metadata: { namespace, name }, spec };
}
