import * as z from 'zod';
import type { Input, Lookup, Reading, Sources } from '../contracts/input.ts';
import { list } from '../kube/list.ts';
import { readObject } from '../kube/read.ts';
import { requireReached } from '../kube/revisions.ts';
import { isLive, type Pod } from '../model/pod.ts';
import { formatLabels, isEmpty, type Labels } from '../model/selector.ts';
import { validate } from '../util/http.ts';
import { Store, type Objects } from '../util/store.ts';
import { count } from '../util/text.ts';
import { readObjects, watchObjects } from './kubernetes.ts';
import { podsOf } from './pod-projection.ts';

export const PODS: Input<Objects<Pod>, Pod> = {
  name: 'pods',
  title: 'the cluster',
  permissions: [{ group: '', resources: ['pods'], verbs: ['list', 'watch'] }],
  watch: (sources, changed) => watchObjects(podsOf(sources.settings.consulK8sVersion), sources, changed),
  async read(sources, reading) {
    if (!reading.selectors) return readObjects(podsOf(sources.settings.consulK8sVersion), sources, reading);
    return new Store((await Promise.all(reading.selectors.map((each) => readSelected(each, sources, reading)))).flat());
  },
  declared: ({ workloads }) => new Store([...workloads.keys()], 'uid'),
  covered: (pods) => count([...pods.values()].filter((pod) => isLive(pod) && !pod.systemPod).length, 'mesh Pod'),
};

async function readSelected(selector: Labels, { kube: client, settings }: Sources, reading: Reading): Promise<Pod[]> {
  const { namespace } = reading;
  if (isEmpty(selector)) throw new Error('refusing to act on an empty selector');
  // A quorum read makes an older API server decode every Pod of the namespace. Asking its cache for our own version
  // would time out on a quiet cluster.
  const cached = reading.cached && !client.timeline.cacheIsSuspect ? { resourceVersion: '0' } : undefined;
  const resource = podsOf(settings.consulK8sVersion);
  const pods = await list(client, resource, { namespace, query: { labelSelector: formatLabels(selector), ...cached } });
  if (cached) await requireReached({ client, resource, namespace }, pods.resourceVersion);
  return pods.items;
}

/** Null is the API server's own word that there is none. */
export type PodRead = { readonly uid: string; readonly finished: boolean } | null;

const anyPod = z.object({
  metadata: z.object({ uid: z.string().min(1) }),
  status: z.object({ phase: z.string().nullish() }).nullish(),
});

/** One Pod, in the mesh or not. That it is absent is believed for as long as `occasion` is the same. */
export const POD_READS: Lookup<{ namespace: string; name: string; occasion: string }, PodRead> = {
  name: 'Pod',
  permissions: [{ group: '', resources: ['pods'], verbs: ['get'] }],
  key: ({ namespace, name, occasion }) => `${namespace}/${name} ${occasion}`,
  async read(pod, { kube }) {
    const raw = await readObject(kube, { apiVersion: 'v1', plural: 'pods' }, pod);
    if (raw === undefined) return null;
    const { metadata, status } = validate(anyPod, raw);
    return { uid: metadata.uid, finished: status?.phase === 'Succeeded' || status?.phase === 'Failed' };
  },
  isFinal: (answer) => answer === null,
};
