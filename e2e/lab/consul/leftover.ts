import { randomUUID } from 'node:crypto';
import { registrations } from '../consul-k8s/catalog.ts';
import type { Lab } from '../index.ts';

/**
 * Registers the healthy entries of a Pod that does not exist, while consul-k8s stays at work for other scenarios.
 * A `node` that the kubelet lacks stands for another cluster's.
 */
export async function registerLeftover(lab: Lab, namespace: string, service: string, node = 'node-1'): Promise<void> {
  const pod = {
    metadata: { namespace, name: `${service}-0`, uid: randomUUID(), resourceVersion: '1' },
    spec: { nodeName: node, containers: [] },
    status: { hostIP: lab.kubelet.nodes.get(node) ?? '198.18.200.1', podIP: '198.19.200.1' },
  };
  for (const body of registrations(pod, service, true)) await lab.consulServer.put('/v1/catalog/register', body);
}
