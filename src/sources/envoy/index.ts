// The proxies' own word, read twice, a moment apart. It takes the right to port-forward, which the operator never has.
import PQueue from 'p-queue';
import { ADMIN_PORT, LOCAL_APP, parseCluster, type ProxyAddress, type ProxyReading } from '../../model/calls/envoy.ts';
import { controllerUid, type Pod } from '../../model/kubernetes/pod.ts';
import { visitAdmin, type AdminGet } from '../../net/envoy-admin.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { pause } from '../../util/clock.ts';
import { getOrCreate, sumOf, uniqueBy } from '../../util/collections.ts';
import { describeError, hasStatus } from '../../util/errors.ts';
import { known, unknown, type Result } from '../../util/result.ts';
import { count } from '../../util/text.ts';
import { PODS } from '../kubernetes/pods/index.ts';
import type { Source } from '../source.ts';
import { CONNECTED, readCertificate, readHosts, readListeners, readStats } from './replies.ts';

const AT_ONCE = 8;
export const WATCH_MS = 2000;

export const PORT_FORWARD = 'get and create on pods/portforward';

/** By the UID of each Pod that was asked. */
export type ProxyReadings = ReadonlyMap<string, Result<ProxyReading>>;

/** One sidecar of each workload. */
export const PROXIES: Source<ProxyReadings> = {
  name: 'proxies',
  title: 'the sidecars',
  permissions: [],
  onRequest: true,
  watch() {
    throw new Error('the operator may not port-forward');
  },
  async read({ kube }, { get, onProgress, onGap }) {
    const running = [...(await get(PODS)).values()].filter(hasRunningProxy);
    const pods = uniqueBy(running, controllerUid);
    const readings = await watchProxies(kube, pods.map(ownProxy), { onProgress });
    const [first] = readings;
    if (first?.known === false && !readings.some((each) => each.known))
      onGap?.({ message: `cannot read any sidecar: ${first.why}` });
    return byUid(pods, readings);
  },
  covered: (readings) => count([...readings.values()].filter((each) => each.known).length, 'sidecar'),
};

/** A gateway is never marked as injected, and so never as started. */
export function hasRunningProxy({ injected, systemPod, state, address }: Pod): boolean {
  return systemPod && state === 'waiting' ? address !== undefined : (injected || systemPod) && state === 'started';
}

/** Of a Pod with several, the first has its upstreams. */
export function ownProxy({ namespace, name }: Pod): ProxyAddress {
  return { namespace, name, adminPort: ADMIN_PORT };
}

export function byUid(pods: readonly Pod[], readings: readonly Result<ProxyReading>[]): ProxyReadings {
  return new Map(pods.map(({ uid }, index) => [uid, readings[index] ?? unknown('it was not asked')]));
}

interface ProxyWatch {
  /** Those whose hosts are wanted. */
  readonly services?: readonly string[];
  /** Runs between the two reads. If it says that it made a call, there is no wait for others. */
  readonly meanwhile?: () => Promise<boolean>;
  readonly onProgress?: (step: string) => void;
}

/** One reading for each proxy, in their order. */
export async function watchProxies(
  kube: KubeClient,
  proxies: readonly ProxyAddress[],
  { services = [], meanwhile, onProgress }: ProxyWatch = {},
): Promise<Result<ProxyReading>[]> {
  const visits = new PQueue({ concurrency: AT_ONCE });
  let done = 0;
  const visit = <T>(proxy: ProxyAddress, read: (get: AdminGet) => Promise<T>): Promise<Result<T>> =>
    visits
      .add(() => visitAdmin(kube, proxy, proxy.adminPort, read))
      .then(known, (error: unknown) =>
        hasStatus(error, 403)
          ? unknown(`needs ${PORT_FORWARD} in ${proxy.namespace}`, true)
          : unknown(describeError(error)),
      )
      .finally(() => onProgress?.(`asking sidecars, read ${++done} of ${2 * proxies.length}`));

  const first = await Promise.all(proxies.map(async (proxy) => ({ proxy, before: await visit(proxy, readStats) })));
  if (!(await meanwhile?.()) && first.some(({ before }) => before.known)) await pause(WATCH_MS);
  return Promise.all(
    first.map(async ({ proxy, before }) =>
      before.known
        ? visit(proxy, async (get) => ({
            ...compared(before.value, await readStats(get)),
            certificate: await readCertificate(get),
            listeners: await readListeners(get),
            hosts: await readHosts(get, services),
          }))
        : before,
    ),
  );
}

function compared(
  before: ReadonlyMap<string, number>,
  after: ReadonlyMap<string, number>,
): Pick<ProxyReading, 'connected' | 'rejecting' | 'rises' | 'denied' | 'unrouted' | 'clusterless'> {
  const risen = [...after].flatMap(([name, value]) => {
    const rise = value - (before.get(name) ?? 0);
    return rise > 0 ? { name, rise } : [];
  });
  const rises = new Map<string, Record<string, number>>();
  for (const { name, rise } of risen) {
    const [, cluster = '', counter = ''] = /^cluster\.(.*\.consul|local_app)\.(.*)$/s.exec(name) ?? [];
    if (cluster === LOCAL_APP || parseCluster(cluster))
      getOrCreate(rises, cluster, (): Record<string, number> => ({}))[counter] = rise;
  }
  const sum = (suffix: string): number => sumOf(risen, ({ name, rise }) => (name.endsWith(suffix) ? rise : 0));
  const states = [before, after].flatMap((each) => each.get(CONNECTED) ?? []);
  return {
    // A stream is opened anew now and then, so one sight of it will do.
    connected: states.length > 0 ? states.includes(1) : undefined,
    rejecting: sum('.update_rejected') > 0,
    rises,
    denied: sum('rbac.denied'),
    unrouted: sum('.no_route'),
    clusterless: sum('.no_cluster'),
  };
}
