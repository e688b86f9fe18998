import * as z from 'zod';
import type { Lookup } from '../../source.ts';
import { list } from '../../../net/kube/list.ts';
import { readObject } from '../../../net/kube/read.ts';
import { optional, type Resource } from '../../../net/kube/resource.ts';
import type { PodPlace } from '../../../model/consul/instance.ts';
import { isFinishedPhase } from '../../../model/kubernetes/pod.ts';
import { groupBy } from '../../../util/collections.ts';
import { validate } from '../../../net/http.ts';
import { condition, timestamp } from '../metadata.ts';

/** What a direct read tells of any Pod, in the mesh or not. Times are by the wall clock, and 0 if not given. */
export interface PodFacts extends PodPlace {
  readonly namespace: string;
  readonly name: string;
  readonly finished: boolean;
  readonly terminating: boolean;
  readonly ready: boolean;
  /** When it got its Node and its network. */
  readonly placedAt: number;
  readonly readinessChangedAt: number;
}

const anyPod = z.object({
  metadata: z.object({
    namespace: z.string(),
    name: z.string(),
    uid: z.string().min(1),
    creationTimestamp: timestamp,
    deletionTimestamp: z.string().nullish(),
  }),
  spec: optional(z.object({ nodeName: z.string().nullish() }), {}),
  status: optional(
    z.object({
      phase: z.string().nullish(),
      podIP: z.string().nullish(),
      podIPs: z.array(z.object({ ip: z.string().nullish() })).nullish(),
      conditions: z.array(condition).nullish(),
    }),
    {},
  ),
});

const RESOURCE = { apiVersion: 'v1', plural: 'pods', project } satisfies Resource<PodFacts>;

function project(raw: unknown): PodFacts {
  const { metadata, spec, status } = validate(anyPod, raw);
  const conditions = new Map(status.conditions?.map((each) => [each.type, each]));
  const changedAt = (type: string): number => conditions.get(type)?.lastTransitionTime ?? 0;
  return {
    namespace: metadata.namespace,
    name: metadata.name,
    uid: metadata.uid,
    nodeName: spec.nodeName || undefined,
    address: status.podIP || undefined,
    secondAddress: status.podIPs?.[1]?.ip || undefined,
    finished: isFinishedPhase(status.phase),
    terminating: Boolean(metadata.deletionTimestamp),
    ready: conditions.get('Ready')?.status === 'True',
    placedAt: Math.max(
      metadata.creationTimestamp ?? 0,
      changedAt('PodScheduled'),
      changedAt('PodReadyToStartContainers'),
    ),
    readinessChangedAt: changedAt('Ready'),
  };
}

/** Null is the API server's own word that there is none, and is believed for as long as `occasion` is the same. */
export const POD_FACTS: Lookup<{ namespace: string; name: string; occasion: string }, PodFacts | null> = {
  name: 'state of a Pod',
  permissions: [{ group: '', resources: ['pods'], verbs: ['get'] }],
  key: ({ namespace, name, occasion }) => `${namespace}/${name} ${occasion}`,
  async read(pod, { kube }) {
    const raw = await readObject(kube, RESOURCE, pod);
    return raw === undefined ? null : project(raw);
  },
  isFinal: (answer) => answer === null,
};

/** The labels by which consul-k8s 0.x finds its client agents. */
export const CLIENT_AGENT_LABELS = 'app=consul,component=client';

/** The client agents' Pods by Node, in one namespace or in all. */
export const CLIENT_AGENTS: Lookup<string | undefined, ReadonlyMap<string | undefined, readonly PodFacts[]>> = {
  name: 'list of client agents',
  permissions: [{ group: '', resources: ['pods'], verbs: ['list'] }],
  key: (namespace) => namespace ?? '',
  async read(namespace, { kube }) {
    const { items } = await list(kube, RESOURCE, {
      namespace,
      notOlderThan: '0',
      query: { labelSelector: CLIENT_AGENT_LABELS },
    });
    return groupBy(items, ({ nodeName }) => nodeName);
  },
};
