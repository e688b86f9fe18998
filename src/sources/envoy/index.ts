// The proxies' own word, read twice, a moment apart. It takes the right to port-forward, which the operator never has.
import PQueue from 'p-queue';
import { ADMIN_PORT, LOCAL_APP, parseCluster, type ProxyReading } from '../../model/calls/envoy.ts';
import { controllerUid, type Pod } from '../../model/kubernetes/pod.ts';
import type { AdminGet, VisitAdmin } from '../../net/envoy-admin.ts';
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

export interface Sidecar {
  readonly pod: Pod;
  /** Default: that of the Pod's first, which has its upstreams. */
  readonly adminPort?: number;
}

export interface Asked extends Sidecar {
  readonly reading: Result<ProxyReading>;
}

/** One sidecar of each workload, or of each of its revisions during a rollout. */
export const PROXIES: Source<ProxyReadings> = {
  name: 'proxies',
  title: 'the sidecars',
  permissions: [],
  onRequest: true,
  watch() {
    throw new Error('the operator may not port-forward');
  },
  async read({ envoy }, { get, onProgress, onGap }) {
    const running = [...(await get(PODS)).values()].filter(hasRunningProxy);
    const sidecars = uniqueBy(running, controllerUid).map((pod) => ({ pod }));
    const asked = await watchProxies(envoy, sidecars, { onProgress });
    const first = asked[0]?.reading;
    if (first?.known === false && !asked.some(({ reading }) => reading.known))
      onGap?.({ message: `cannot read any sidecar: ${first.why}` });
    return readingsOf(asked);
  },
  covered: (readings) => count([...readings.values()].filter((each) => each.known).length, 'sidecar'),
};

/** A gateway is never marked as injected, and so never as started. */
export function hasRunningProxy({ injected, systemPod, state, address }: Pod): boolean {
  return systemPod && state === 'waiting' ? address !== undefined : (injected || systemPod) && state === 'started';
}

export function readingsOf(asked: readonly Asked[]): ProxyReadings {
  return new Map(asked.map(({ pod, reading }) => [pod.uid, reading]));
}

interface ProxyWatch {
  /** Those whose hosts are wanted. */
  readonly services?: readonly string[];
  /** Runs between the two reads. If it says that it made a call, there is no wait for others. */
  readonly meanwhile?: () => Promise<boolean>;
  readonly onProgress?: (step: string) => void;
}

export async function watchProxies<S extends Sidecar>(
  envoy: VisitAdmin,
  proxies: readonly S[],
  { services = [], meanwhile, onProgress }: ProxyWatch = {},
): Promise<(S & Asked)[]> {
  const visits = new PQueue({ concurrency: AT_ONCE });
  let done = 0;
  const visit = <T>(
    { pod, adminPort = ADMIN_PORT }: Sidecar,
    read: (get: AdminGet) => Promise<T>,
  ): Promise<Result<T>> =>
    visits
      .add(() => envoy(pod, adminPort, read))
      .then(known, (error: unknown) =>
        hasStatus(error, 403)
          ? unknown(`needs ${PORT_FORWARD} in ${pod.namespace}`, true)
          : unknown(describeError(error)),
      )
      .finally(() => onProgress?.(`asking sidecars, read ${++done} of ${2 * proxies.length}`));

  const first = await Promise.all(proxies.map(async (proxy) => ({ proxy, before: await visit(proxy, readStats) })));
  if (!(await meanwhile?.()) && first.some(({ before }) => before.known)) await pause(WATCH_MS);
  const readAgain = (proxy: Sidecar, before: ReadonlyMap<string, number>): Promise<Result<ProxyReading>> =>
    visit(proxy, async (get) => ({
      ...compared(before, await readStats(get)),
      certificate: await readCertificate(get),
      listeners: await readListeners(get),
      hosts: await readHosts(get, services),
    }));
  return Promise.all(
    first.map(async ({ proxy, before }) => ({
      ...proxy,
      reading: before.known ? await readAgain(proxy, before.value) : before,
    })),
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
