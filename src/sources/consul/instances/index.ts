import PQueue from 'p-queue';
import { requireRead } from '../../../net/consul/acl.ts';
import type { Source, Lookup, Reading, Clients } from '../../source.ts';
import {
  catalogNamesOf,
  catalogNodesOf,
  type Instance,
  type Instances,
  type NodeInstances,
} from '../../../model/consul/instance.ts';
import { SYSTEM_CLOCK } from '../../../util/clock.ts';
import { describeError } from '../../../util/errors.ts';
import { Store } from '../../../util/store.ts';
import { CATALOG, CATALOG_READ, CONSISTENT } from '../catalog.ts';
import { isOddName, mayHoldPods, readCritical, readInstances } from './reads.ts';
import { InstanceSightings } from './sightings.ts';
import { InstanceWatch } from './watch.ts';
import { NODES } from '../../kubernetes/nodes.ts';
import { PODS } from '../../kubernetes/pods/index.ts';

/** consul-k8s's entries in the catalog, and their health. */
export const INSTANCES: Source<Instances, Pick<NodeInstances, 'name' | 'instances'>> = {
  name: 'instances',
  title: "Consul's service instances",
  permissions: CATALOG_READ,
  watch(clients, changed) {
    const { consul, follow, settings } = clients;
    const sightings = new InstanceSightings(follow(PODS), clients);
    const watch = new InstanceWatch(
      consul(),
      follow(CATALOG),
      { instancePollMs: settings.instancePollMs ?? 0, sightings },
      changed,
    );
    // What a Pod or a Node leaves behind is read ahead of the poll.
    const pods = follow(PODS, (changes) => {
      sightings.sawPods(changes);
      const deleted = changes.filter(({ namespace, name, uid }) => pods.value.get(namespace, name)?.uid !== uid);
      watch.podsLeft(deleted.flatMap((pod) => catalogNodesOf(pod, watch.value)));
    });
    const hosts = follow(NODES, (changes) => {
      const deleted = changes.filter(({ name }) => !hosts.value(name).some((host) => 'uid' in host));
      watch.refresh(deleted.flatMap(({ name }) => catalogNamesOf(name)));
    });
    return watch;
  },
  read: readOnce,
};

async function readOnce({ consul }: Clients, { catalogNodes, get, onProgress }: Reading): Promise<Instances> {
  const client = consul();
  const started = SYSTEM_CLOCK.now();
  const call = catalogNodes && { query: CONSISTENT };
  const names = catalogNodes ?? [...(await get(CATALOG)).values()].filter(mayHoldPods).map(({ name }) => name);
  const unreadable = new Map<string, string>();
  const reads = new PQueue({ concurrency: 4 });
  const read = (name: string, index: number) => async (): Promise<NodeInstances | undefined> => {
    onProgress?.(`reading catalog node ${index + 1} of ${names.length}`);
    return readInstances(client, name, call).catch((error: unknown) => {
      if (!isOddName(name)) throw error;
      return void unreadable.set(name, describeError(error));
    });
  };
  // Asked before and after, in case the token is narrowed in between.
  await requireRead(client, 'service');
  const found = await reads.addAll(names.map(read)).finally(() => reads.clear());
  const critical = await readCritical(client, call);
  await requireRead(client, 'service');
  const nodes = found.flatMap((each) => (each ? { ...each, failing: critical.get(each.name) } : []));
  return { nodes: new Store(nodes), readAt: () => started, unreadable };
}

/** One catalog node's, to see that a removal has held. */
export const NODE_INSTANCES: Lookup<string, readonly Instance[]> = {
  name: 'list of instances',
  permissions: [{ consul: 'service', access: 'read' }],
  key: (node) => node,
  read: async (node, { consul }) => (await readInstances(consul(), node))?.instances ?? [],
};
