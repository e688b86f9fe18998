import type { V1Container } from '@kubernetes/client-node';
import { eventually } from '../lab/eventually.ts';
import type { Pod } from '../lab/kubernetes/kubelet.ts';
import type { Namespace } from '../lab/kubernetes/namespace.ts';
import type { PodOptions } from '../lab/kubernetes/workloads.ts';
import { APP_IMAGE } from './images.ts';

export const OUTSIDE_MESH = { 'connect-inject': 'false' };

/** Options for a workload whose Pods really run. */
export function runnable(options: PodOptions = {}, app: Partial<V1Container> = {}): PodOptions {
  const containers = [{ name: 'app', image: APP_IMAGE, ...app }];
  // These containers ignore SIGTERM.
  return { ...options, spec: { containers, terminationGracePeriodSeconds: 1, ...options.spec } };
}

export function isReady({ status }: Pod): boolean {
  return status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True') ?? false;
}

export function restarts({ status }: Pod): number {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return containers.reduce((sum, { restartCount }) => sum + restartCount, 0);
}

/** Waits until the selector has exactly `count` Pods that are not on their way out, all of them ready. */
export function waitForReady(namespace: Namespace, selector: string, count = 1): Promise<Pod[]> {
  const probe = async () => {
    const pods = (await namespace.pods(selector)).filter(({ metadata }) => !metadata.deletionTimestamp);
    if (pods.length === count && pods.every(isReady)) return pods;
    throw new Error(
      JSON.stringify(pods.map(({ status }) => [status?.initContainerStatuses, status?.containerStatuses])),
    );
  };
  return eventually(`${count} ready Pods ${selector} in ${namespace.name}`, probe, { timeoutMs: 120_000 });
}
