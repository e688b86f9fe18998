import type { CatalogNode } from './catalog.ts';

/** A service or proxy entry that consul-k8s registered for a Pod. No other entry is ever kept. */
export interface Instance {
  readonly id: string;
  readonly service: string;
  readonly address: string;
  readonly modifyIndex: number;
  readonly namespace: string;
  readonly pod: string;
  /** Absent before consul-k8s 1.1.8. */
  readonly podUid: string | undefined;
  readonly kubernetesService: string | undefined;
  /** As Consul Enterprise names it in the entry. */
  readonly consulNamespace?: string;
}

/** One catalog node's instances, as of one read. */
export interface NodeInstances {
  readonly node: CatalogNode;
  readonly instances: readonly Instance[];
  readonly readAt: number;
}

/** One Pod's entries on one node: its service and its proxy, or what is left of them. */
export interface Registration {
  readonly node: CatalogNode;
  readonly instances: readonly [Instance, ...Instance[]];
  readonly readAt: number;
}

/** The IDs of the entries with a critical check, by node. The empty ID is the node itself. */
export type Critical = ReadonlyMap<string, ReadonlySet<string>>;

/** The catalog nodes on which a Kubernetes Node's Pods are registered: without client agents, and with them. */
export function catalogNamesOf(nodeName: string): string[] {
  return [`${nodeName}-virtual`, nodeName];
}

/** Takes a Pod's service and proxy out together, and only if neither has been registered again since it was read. */
export function removalOperations({ node, instances }: Registration): object[] {
  return instances.map(({ id, service, modifyIndex, consulNamespace }) => {
    const tenancy = { Namespace: consulNamespace, Partition: node.partition };
    const Service = { ID: id, Service: service, ModifyIndex: modifyIndex, ...tenancy };
    return { Service: { Verb: 'delete-cas', Node: node.name, Service } };
  });
}
