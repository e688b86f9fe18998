// The entries that may be another cluster's live Pods are one warning in all.
import type { Observation } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import { podKey } from '../../model/consul/instance.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { podOf } from '../../model/mesh/entries.ts';
import { ownershipIn, type OwnershipOf } from '../../model/mesh/ownership.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { NODES } from '../../sources/kubernetes/nodes.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { sumOf, unique } from '../../util/collections.ts';
import { count, listOf } from '../../util/text.ts';

export function ownershipOn(view: View): OwnershipOf {
  // The read before a write has only the nodes that are written to.
  const instances = view.lastKnown(INSTANCES) ?? view.get(INSTANCES);
  return ownershipIn({ pods: view.get(PODS), hosts: view.get(NODES), instances, settings: view.settings });
}

export function unprovenEntries(view: View): Observation<never>[] {
  const ownershipOf = ownershipOn(view);
  const nodes = view
    .get(INSTANCES)
    .nodes.in('')
    .flatMap(({ node, instances }) => {
      const unproven = instances.filter(
        (entry) =>
          inScope(view.settings.scope, entry.namespace) &&
          !podOf(entry, node, view.get(PODS)) &&
          ownershipOf(node, entry) === 'unproven',
      );
      return unproven.length > 0 ? { name: node.name, pods: unique(unproven.map(podKey)).length } : [];
    });
  return nodes.length > 0 ? [warning(nodes, view)] : [];
}

function warning(nodes: readonly { name: string; pods: number }[], { settings }: View): Observation<never> {
  const pods = sumOf(nodes, (each) => each.pods);
  const names = listOf(nodes.map(({ name }) => name).toSorted(), 10);
  return {
    severity: 'warning',
    subject: { kind: 'Catalog', name: 'unproven' },
    message: `Consul has entries for ${count(pods, 'Pod')} that this cluster lacks, on ${count(nodes.length, 'node')}: ${names}. Nothing proves them to be this cluster's, so they may be another cluster's live Pods.`,
    advice: [
      'If no other cluster shares this Consul, say so with --sole-cluster. They are then ghosts, and each is reported.',
      !settings.claim.marker &&
        "If one does, give each cluster its own connectInject.consulNode.meta in Consul's chart, and name this cluster's with --cluster-marker.",
      "A virtual node that two clusters write to is nobody's. To part them, give their Nodes different names.",
    ],
    plan: { hold: 'OwnerUnproven' },
  };
}
