// No entry names its cluster, and a deleted Pod of ours looks exactly like a live Pod of another.
// So the node has to be proved ours.
import { canonicalAddress, type CatalogNode, type KubeNode } from './catalog.ts';
import { groupBy } from '../util/collections.ts';
import { catalogNamesOf, type Instance } from './instance.ts';
import type { Pod } from './pod.ts';

/** What the administrator has said about this cluster. */
export interface ClusterClaim {
  readonly soleCluster: boolean;
  readonly marker: { readonly key: string; readonly value: string } | undefined;
}

export type Ownership = 'ours' | 'unproven' | 'foreign';

/** `nodes` are those that exist, and those that we saw deleted. */
export function ownershipBy(
  nodes: readonly Pick<KubeNode, 'name' | 'addresses'>[],
  { soleCluster, marker }: ClusterClaim,
): (node: CatalogNode) => Ownership {
  const byName = groupBy(nodes, ({ name }) => name);
  return (node) => {
    const mark = marker && node.meta[marker.key];
    if (marker && mark !== undefined) return mark === marker.value ? 'ours' : 'foreign';
    if (soleCluster) return 'ours';
    const namesakes = byName.get(hostNameOf(node)) ?? [];
    // An agent advertises its own Pod's address, and keeps its host's in the metadata.
    const address = canonicalAddress(node.virtual ? node.address : (node.meta['host-ip'] ?? node.address));
    const named = namesakes.filter(({ name }) => !node.virtual || catalogNamesOf(name)[0] === node.name);
    if (named.some(({ addresses }) => addresses.includes(address))) return 'ours';
    return marker ? 'foreign' : 'unproven';
  };
}

/** The name of the Kubernetes Node that a catalog node stands for. */
export function hostNameOf({ name, virtual }: CatalogNode): string {
  return virtual ? name.replace(/-virtual$/, '') : name;
}

/** Whether an entry is this Pod's. A StatefulSet reuses names, so the UID decides wherever the entry has one. */
export function isEntryOf(instance: Instance, pod: Pick<Pod, 'uid'> | undefined): boolean {
  return pod !== undefined && (instance.podUid ?? pod.uid) === pod.uid;
}
