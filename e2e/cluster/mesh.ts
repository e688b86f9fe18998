import { discover } from '../lab/consul/catalog.ts';
import { eventually } from '../lab/eventually.ts';
import type { Pod } from '../lab/kubernetes/kubelet.ts';
import type { Namespace } from '../lab/kubernetes/namespace.ts';
import { deployment } from '../lab/kubernetes/workloads.ts';
import type { Cluster } from './cluster.ts';
import { runnable, waitForReady } from './pods.ts';

export function initLog(cluster: Cluster, { metadata }: Pod): Promise<string> {
  return cluster.shell(`kubectl logs -n ${metadata.namespace} ${metadata.name} -c consul-connect-inject-init`);
}

/** Waits until a Pod's init container has looked for its entries in vain three times. */
export async function waitForBlocked(cluster: Cluster, namespace: Namespace, selector: string): Promise<Pod> {
  const [stuck] = await namespace.waitForStuck(selector);
  await eventually('the init container to keep looking', async () => {
    const log = await initLog(cluster, stuck!);
    if (log.split('Unable to find registered services').length <= 3) throw new Error(log);
    return true;
  });
  return stuck!;
}

/** Starts a mesh workload with no Service, and returns its Pod once it runs. No other scenario may use its name. */
export async function rescued(cluster: Cluster, namespace: Namespace, name: string): Promise<Pod> {
  await cluster.api.create(deployment(namespace.name, name, runnable()));
  return (await waitForReady(namespace, `app=${name}`))[0]!;
}

/** Whether Consul sends a service's callers to this Pod. */
export async function isHandedOut(cluster: Cluster, service: string, { status }: Pod): Promise<boolean> {
  return (await discover(cluster.consulServer, service)).some((target) => target.startsWith(`${status?.podIP}:`));
}
