import type { ConsulAgent } from '../consul/agent.ts';
import type { InitCheck } from '../kubernetes/kubelet.ts';
import { entriesOn, type Entry, virtualNode } from './catalog.ts';
import { INIT_CONTAINER, logsIn, SELF_REGISTRATION } from './injection.ts';
import type { SelfRegistration } from './self-registration.ts';

const SHARED_READ_MS = 750;

/** Consul's init container, which waits for exactly two entries. Unlike the real one, it never gives up. */
export function connectInit(consul: ConsulAgent, selfRegistration: SelfRegistration): InitCheck {
  // The Pods of a Node share a read, so that a thousand waiting Pods do not cost a thousand requests a second.
  const reads = new Map<string, Promise<Entry[]>>();
  function read(node: string): Promise<Entry[]> {
    const shared = reads.get(node);
    if (shared) return shared;
    const fresh = entriesOn(consul, node).finally(() => setTimeout(() => reads.delete(node), SHARED_READ_MS).unref());
    reads.set(node, fresh);
    return fresh;
  }

  return async (pod, container) => {
    if (!container.name.startsWith(INIT_CONTAINER)) return true;
    if (container.command?.includes(SELF_REGISTRATION)) return selfRegistration.register(pod).then(() => true);
    const multiPortName = container.name.slice(INIT_CONTAINER.length + 1);
    const own = (await read(virtualNode(pod)))
      .filter(({ Meta }) => Meta['pod-name'] === pod.metadata.name && Meta['k8s-namespace'] === pod.metadata.namespace)
      .filter(({ Service }) => !multiPortName || [multiPortName, `${multiPortName}-sidecar-proxy`].includes(Service));
    if (own.length !== 2) return false;
    if (!logsIn(container) || multiPortName) return true;
    const account = pod.spec?.serviceAccountName;
    return account !== 'default' && own.some(({ Service }) => Service === account);
  };
}
