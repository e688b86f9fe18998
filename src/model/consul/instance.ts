import { unique } from '../../util/collections.ts';
import type { Indexer, Named, Objects } from '../../util/store.ts';
import type { Pod } from '../kubernetes/pod.ts';
import type { CatalogNode } from './catalog.ts';

/** How consul-k8s marks the Pods that it registers, and their entries. */
export const ENDPOINTS_CONTROLLER = 'consul-k8s-endpoints-controller';

/** What tells a Pod from an earlier one of its name. */
export type PodPlace = Pick<Pod, 'uid' | 'nodeName' | 'address' | 'secondAddress'>;

/** A service or proxy entry that consul-k8s registered for a Pod. No other entry is ever kept. */
export interface Instance {
  readonly id: string;
  readonly service: string;
  /** It is a sidecar's. */
  readonly proxy: boolean;
  readonly address: string;
  readonly modifyIndex: number;
  readonly namespace: string;
  readonly pod: string;
  /** Absent before consul-k8s 1.1.8. */
  readonly podUid: string | undefined;
  readonly kubernetesService: string | undefined;
  /** As Consul Enterprise names it in the entry. */
  readonly consulNamespace?: string;
  readonly ofApiGateway?: boolean;
}

/** One catalog node's instances, under that node's name and ID. */
export interface NodeInstances extends Named {
  readonly node: CatalogNode;
  readonly instances: readonly Instance[];
  /** The IDs of the entries with a critical check. The empty ID is the node itself. */
  readonly failing?: ReadonlySet<string>;
}

export interface Instances {
  readonly nodes: Objects<NodeInstances>;
  /** When all of these nodes had last been read, on the monotonic clock. One that the catalog lacks is known empty. */
  readonly readAt: (names: readonly string[]) => number;
  /** When the checks were last read, where that is not along with the nodes. */
  readonly healthReadAt?: () => number;
  /** Why a node's instances cannot be read, by its name. */
  readonly unreadable: ReadonlyMap<string, string>;
  /** A single read has none. */
  readonly sightings?: Sightings;
}

/** What only watching can tell of whose an entry is. */
export interface Sightings {
  /** Whether this cluster was seen to have the entry's Pod. */
  hadPod(node: CatalogNode, entry: Instance): boolean;
  /** Whether that Pod was seen to go after this time, on the monotonic clock. */
  wentAfter(node: CatalogNode, entry: Instance, time: number): boolean;
  /** Whether another cluster was seen to write to the node. */
  isShared(node: CatalogNode): boolean;
}

/** One Pod's entries on one node: its service and its proxy, or what is left of them. */
export interface Registration {
  readonly node: CatalogNode;
  readonly instances: readonly [Instance, ...Instance[]];
}

/** Tells one Pod's entries from another's. */
export function podKey({ namespace, pod, podUid }: Instance): string {
  return podUid ?? `${namespace}/${pod}`;
}

/** The catalog nodes that have an entry of this Pod. */
export function nodesWithEntriesOf({ namespace, name, uid }: Pod, { nodes }: Instances): NodeInstances[] {
  return [...nodes.find(byPod, uid), ...nodes.find(byPod, `${namespace}/${name}`)];
}

const byPod: Indexer<NodeInstances> = ({ instances }) => unique(instances.map(podKey));

/** The catalog nodes on which a Kubernetes Node's Pods are registered: without client agents, and with them. */
export function catalogNamesOf(nodeName: string): string[] {
  return [`${nodeName}-virtual`, nodeName];
}

/** Where a Pod's entries should be, and where they are. */
export function catalogNodesOf(pod: Pod, instances: Instances): string[] {
  return [...catalogNamesOf(pod.nodeName ?? ''), ...nodesWithEntriesOf(pod, instances).map(({ name }) => name)];
}

/** Takes a Pod's service and proxy out together, and only if neither has been registered again since it was read. */
export function removalOperations({ node, instances }: Registration): object[] {
  return instances.map(({ id, service, modifyIndex, consulNamespace }) => {
    const tenancy = { Namespace: consulNamespace, Partition: node.partition };
    const Service = { ID: id, Service: service, ModifyIndex: modifyIndex, ...tenancy };
    return { Service: { Verb: 'delete-cas', Node: node.name, Service } };
  });
}
