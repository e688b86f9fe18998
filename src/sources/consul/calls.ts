// What the sources about upstreams do alike: they ask Consul only about the services that Pods declare.
import { isLive, type Pod } from '../../model/kubernetes/pod.ts';
import { callsOf, type Call } from '../../model/mesh/upstreams.ts';
import { unique } from '../../util/collections.ts';
import type { Objects } from '../../util/store.ts';
import { PODS } from '../kubernetes/pods/index.ts';
import { polled, twiceInGrace } from '../polled.ts';
import type { Clients, Source } from '../source.ts';

export function aboutCalls<T>(
  initial: T,
  read: (calls: readonly Call[], clients: Clients, signal?: AbortSignal) => Promise<T>,
): Pick<Source<T, undefined>, 'name' | 'optional' | 'watch' | 'read'> {
  const name = 'upstreams';
  return {
    name,
    optional: true,
    watch(clients, changed) {
      const pods = clients.follow(PODS);
      const poll = async (signal: AbortSignal): Promise<T> => {
        await Promise.all(pods.statuses.map((status) => status.tried(signal)));
        return read(callsIn(pods.value), clients, signal);
      };
      return polled({ name, everyMs: twiceInGrace(clients.settings), initial }, poll, changed);
    },
    read: async (clients, { get }) => read(callsIn(await get(PODS)), clients),
  };
}

/** Replicas share their list. */
function callsIn(pods: Objects<Pod>): Call[] {
  return unique([...pods.values()].filter(isLive).map(callsOf)).flat();
}
