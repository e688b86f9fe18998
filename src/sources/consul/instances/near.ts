// For a question about one workload. A read of every catalog node takes a second for each 45 of them.
import { Installation } from '../../../consul-k8s/installation.ts';
import { catalogNamesOf, type Instances } from '../../../model/consul/instance.ts';
import { isLive, type Pod } from '../../../model/kubernetes/pod.ts';
import { entriesOf, podOf } from '../../../model/mesh/entries.ts';
import { lacksService, Namespace } from '../../../model/mesh/namespace.ts';
import { requireRead } from '../../../net/consul/acl.ts';
import type { ConsulClient } from '../../../net/consul/client.ts';
import { unique } from '../../../util/collections.ts';
import { INJECTORS } from '../../kubernetes/injectors.ts';
import { PODS } from '../../kubernetes/pods/index.ts';
import { SERVICES } from '../../kubernetes/services/index.ts';
import type { Clients, Reading, Source } from '../../source.ts';
import { CATALOG } from '../catalog.ts';
import { readEntries } from '../names/reads.ts';
import { INSTANCES } from './index.ts';
import { isOddName, mayHoldPods } from './reads.ts';

export interface Vicinity {
  readonly namespace: string;
  readonly pods: readonly Pod[];
  /** By name. Their other Pods count too, since a finding is on the owner. */
  readonly owners: readonly string[];
  /** In Consul. */
  readonly names: readonly string[];
}

/**
 * The nodes that these Pods and their services are on, as long as every Pod there has its entries and every entry its
 * Pod. Otherwise all nodes, since it takes all of them to prove that an entry is missing, or whose one is.
 */
export function instancesNear(vicinity: Vicinity): Source<Instances> {
  return {
    ...INSTANCES,
    read: async (clients, reading) => (await readNear(vicinity, clients, reading)) ?? INSTANCES.read(clients, reading),
  };
}

/** Undefined where a part will not do. */
async function readNear(vicinity: Vicinity, clients: Clients, reading: Reading): Promise<Instances | undefined> {
  const { get } = reading;
  const [pods, services] = await Promise.all([get(PODS), get(SERVICES)]).catch(() => []);
  if (!pods || !services) return undefined;
  const installation = new Installation(clients.settings, await get(INJECTORS).catch(() => []), vicinity.namespace);
  const namespace = new Namespace(vicinity.namespace, installation, pods, services.store);
  const own = [...vicinity.pods, ...pods.in(namespace.name).filter((pod) => isOwnedBy(vicinity.owners, pod))];
  const served = own.flatMap((pod) => namespace.consulNames(pod));
  const names = unique([...vicinity.names, ...served]).flatMap((name) => [name, `${name}-sidecar-proxy`]);
  // The name of a Service that is suggested must be free on every node.
  if (own.some((pod) => isLive(pod) && lacksService(pod, namespace)) || names.some(isOddName)) return undefined;

  const all = [...(await get(CATALOG)).values()].filter(mayHoldPods).map(({ name }) => name);
  const near = new Set([
    ...own.flatMap(({ nodeName = '' }) => catalogNamesOf(nodeName)),
    ...(await nodesWith(names, clients.consul())),
  ]);
  const unread = new Set(all.filter((name) => !near.has(name)));
  // Too little to save, for a read that may have to be made again.
  if (unread.size < all.length / 2) return undefined;
  const part = await INSTANCES.read(clients, { ...reading, catalogNodes: all.filter((name) => near.has(name)) });

  const lacksEntries = (pod: Pod): boolean =>
    pod.injected && isLive(pod) && pod.address !== undefined && entriesOf(pod, part).length === 0;
  const strangers = part.nodes
    .in('')
    .flatMap(({ node, instances }) => instances.filter((entry) => !podOf(entry, node, pods)))
    .filter((entry) => entry.namespace === namespace.name || names.includes(entry.service));
  if (own.some(lacksEntries) || strangers.length > 0) return undefined;
  // No check judges a Pod by a node that has not been read.
  return { ...part, readAt: (nodes) => (nodes.some((name) => unread.has(name)) ? -Infinity : part.readAt(nodes)) };
}

/** A ReplicaSet or a Job is named after its own owner. To take in a Pod too many only costs a read. */
function isOwnedBy(owners: readonly string[], { controller }: Pod): boolean {
  return controller !== undefined && owners.some((name) => `${controller.name}-`.startsWith(`${name}-`));
}

async function nodesWith(services: readonly string[], client: ConsulClient): Promise<string[]> {
  await requireRead(client, 'service');
  const lists = await Promise.all(services.map((name) => readEntries(client, { name, consulNamespace: undefined })));
  return lists.flat().map(({ node }) => node.name);
}
