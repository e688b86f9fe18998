import * as z from 'zod';
import { isFinishedPhase, isLive, type Pod } from '../../../model/kubernetes/pod.ts';
import { formatLabels, isEmpty, type Labels } from '../../../model/kubernetes/selector.ts';
import { validate } from '../../../net/http.ts';
import { list } from '../../../net/kube/list.ts';
import { readObject } from '../../../net/kube/read.ts';
import { collectionPath, type Resource } from '../../../net/kube/resource.ts';
import { requireReached } from '../../../net/kube/revisions.ts';
import { isBefore } from '../../../net/kube/timeline.ts';
import { Store, type Objects } from '../../../util/store.ts';
import { count } from '../../../util/text.ts';
import type { Clients, Lookup, Reading, Source } from '../../source.ts';
import { INJECTORS } from '../injectors.ts';
import { readObjects, watchObjects } from '../objects.ts';
import { POD_RESOURCE } from './projection.ts';

export const PODS: Source<Objects<Pod>, Pod> = {
  name: 'pods',
  title: 'the cluster',
  first: true,
  permissions: [{ group: '', resources: ['pods'], verbs: ['list', 'watch'] }],
  watch(clients, changed) {
    const injectors = clients.follow(INJECTORS);
    const watch = watchObjects(POD_RESOURCE, clients, changed);
    const run = async (signal: AbortSignal): Promise<unknown> => {
      // A Pod that is safe to give a Service under one version can crash another.
      await injectors.statuses[0]?.tried(signal);
      return watch.run(signal);
    };
    return { ...watch, run };
  },
  // A container that keeps crashing changes its Pod for as long as that lasts.
  isRoutine: ([old, now, ...more]) =>
    more.length === 0 && old?.uid === now?.uid && old?.failures !== undefined && now?.failures !== undefined,
  async read(clients, reading) {
    // A check writes nothing, and reads what it compares the Pods with afterwards.
    const notOlderThan = reading.onGap && '0';
    if (!reading.selectors) return readObjects(POD_RESOURCE, clients, reading, { notOlderThan });
    const selected = reading.selectors.map((each) => readSelected(POD_RESOURCE, each, clients, reading));
    return new Store((await Promise.all(selected)).flat());
  },
  declared: ({ workloads }) => new Store([...workloads.keys()], 'uid'),
  covered: (pods) => count([...pods.values()].filter((pod) => isLive(pod) && !pod.systemPod).length, 'mesh Pod'),
};

async function readSelected(
  resource: Resource<Pod>,
  selector: Labels,
  { kube: client }: Clients,
  reading: Reading,
): Promise<Pod[]> {
  const { namespace } = reading;
  if (isEmpty(selector)) throw new Error('refusing to act on an empty selector');
  const query = { labelSelector: formatLabels(selector) };
  // A quorum read makes an older API server decode every Pod of the namespace. So the cache will do, if it has all that
  // our watch has brought, and etcd has all that it has. Asking it for our version would time out on a quiet cluster.
  const [followed] = [namespace, undefined].flatMap(
    (each) => client.timeline.followed.get(collectionPath(resource, each)) ?? [],
  );
  if (reading.cached && followed !== undefined) {
    const pods = await list(client, resource, { namespace, query, notOlderThan: '0' });
    // Only afterwards: a revision read beside the list could be from just before a restore.
    await requireReached({ client, resource, namespace }, pods.resourceVersion);
    if (!isBefore(pods.resourceVersion, followed)) return pods.items;
  }
  return (await list(client, resource, { namespace, query })).items;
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
    return { uid: metadata.uid, finished: isFinishedPhase(status?.phase) };
  },
  isFinal: (answer) => answer === null,
};
