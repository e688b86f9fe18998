import * as z from 'zod';
import type { KubeNode } from '../../model/consul/catalog.ts';
import { validate } from '../../net/http.ts';
import { list } from '../../net/kube/list.ts';
import { many } from '../../net/kube/resource.ts';
import type { Lookup } from '../source.ts';
import { condition, wordsOf } from './metadata.ts';
import { NODES } from './nodes.ts';

const node = z.object({
  metadata: z.object({ name: z.string(), uid: z.string() }),
  status: z.object({ conditions: many(condition) }).nullish(),
});

export interface NodeState {
  /** It is gone or not ready, so the statuses of its Pods are stale. */
  readonly lost: boolean;
  /** Its other conditions that hold, such as DiskPressure, with their words. */
  readonly problems: readonly string[];
}

/** It lists, as we may not get. */
export const NODE_STATES: Lookup<string, NodeState> = {
  name: "Node's state",
  permissions: [{ group: '', resources: ['nodes'], verbs: ['list'], clusterWide: true }],
  key: (name) => name,
  expiresWith: { source: NODES, key: ({ name }: KubeNode) => name },
  async read(name, { kube }) {
    const { items } = await list(
      kube,
      { apiVersion: 'v1', plural: 'nodes', project: projectNode },
      { query: { fieldSelector: `metadata.name=${name}` } },
    );
    return items[0] ?? { lost: true, problems: [] };
  },
};

function projectNode(raw: unknown): NodeState & { name: string; uid: string } {
  const { metadata, status } = validate(node, raw);
  const conditions = status?.conditions ?? [];
  return {
    ...metadata,
    lost: conditions.some((each) => each.type === 'Ready' && each.status !== 'True'),
    problems: conditions.flatMap(({ type, status: value, message }) =>
      value === 'True' && /(Pressure|Unavailable|Problem|Deadlock|Unhealthy)$/.test(type)
        ? `${type}${message ? ` (${wordsOf(message)})` : ''}`
        : [],
    ),
  };
}
