// Two clusters with a Node of one name share its virtual node, which bears only the first writer's address and marker.
// Their Pods' addresses differ, though, and most networks draw those from each Node's own ranges.
import ipaddr from 'ipaddr.js';
import type { CatalogNode, KubeNode } from './catalog.ts';
import { groupBy } from '../util/collections.ts';
import type { Instance } from './instance.ts';
import type { Pod } from './pod.ts';
import { hostNameOf, type ClusterClaim } from './ownership.ts';

/** Enough Pods to tell how the network gives out addresses. Parsing every one would stall a large cluster's pass. */
const SAMPLE = 100;

/** Whether an entry has an address that our Node of that name would not have given to a Pod. */
export function outsidePodCidrBy(
  nodes: readonly Omit<KubeNode, 'uid'>[],
  pods: () => readonly Pod[],
  { soleCluster }: ClusterClaim,
): (node: CatalogNode, instance: Instance) => boolean {
  const byName = groupBy(nodes, ({ name }) => name);
  const isOutside = (nodeName = '', address = ''): boolean => {
    if (!ipaddr.isValid(address)) return false;
    const ip = ipaddr.process(address);
    const namesakes = byName.get(nodeName) ?? [];
    // A hostNetwork Pod has its Node's address.
    if (namesakes.some(({ addresses }) => addresses.includes(ip.toString()))) return false;
    const ranges = namesakes
      .flatMap(({ podRanges = [] }) => podRanges.filter((range) => ipaddr.isValidCIDR(range)))
      .map((range) => ipaddr.parseCIDR(range))
      .filter(([base]) => base.kind() === ip.kind());
    return ranges.length > 0 && !ranges.some((range) => ip.match(range));
  };
  /** As with Calico's own address management. A few Pods may be outside only because their Node was made anew. */
  const networkIgnoresRanges = (): boolean => {
    const sample = pods()
      .filter(({ address, hostNetwork }) => address !== undefined && !hostNetwork)
      .slice(0, SAMPLE);
    return sample.filter(({ nodeName, address }) => isOutside(nodeName, address)).length > sample.length / 2;
  };
  let ignored: boolean | undefined;
  return (node, { address }) =>
    !soleCluster && isOutside(hostNameOf(node), address) && !(ignored ??= networkIgnoresRanges());
}
