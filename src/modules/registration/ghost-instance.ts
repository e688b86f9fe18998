import { canonicalAddress, type CatalogNode } from '../../model/catalog.ts';
import { groupBy, unique } from '../../util/collections.ts';
import type { Problem, InstanceAction, BlastRadius } from '../../model/problem.ts';
import {
  removalOperations,
  type Critical,
  type Instance,
  type NodeInstances,
  type Registration,
} from '../../model/instance.ts';
import type { Pod } from '../../model/pod.ts';
import type { Result } from '../../util/result.ts';
import { listOf } from '../../util/text.ts';
import { inTurn, run, step, steps, transaction, type Advice } from '../../model/advice.ts';
import { isEntryOf, type Ownership } from '../../model/ownership.ts';

export interface InstancesView {
  readonly nodes: readonly NodeInstances[];
  readonly critical: Critical;
  readonly watches: (namespace: string) => boolean;
  readonly ownership: (node: CatalogNode) => Ownership;
  readonly isOutsidePodCidr: (node: CatalogNode, instance: Instance) => boolean;
  readonly podNamed: (namespace: string, name: string) => Pod | undefined;
  /** Of the mesh Pods that have not finished. */
  readonly pods: () => { withUid: ReadonlySet<string>; atAddress: ReadonlyMap<string | undefined, readonly Pod[]> };
}

export interface Suspect extends Registration {
  /** A stray is on a node of ours, with an address that is not. */
  readonly ownership: Exclude<Ownership, 'foreign'> | 'outsidePodCidr';
  /** Every entry has a critical check of its own. */
  readonly failed: boolean;
}

/** What a direct read of a Pod gave. Null is the API server's word that there is none. */
export type PodRead = Result<{ readonly uid: string; readonly finished: boolean } | null>;

const DOUBTS = {
  unproven: {
    why: "The node is not proved to be this cluster's, so this may be another cluster's live Pod.",
    fix: 'To prove which nodes are yours, set --cluster-marker or --sole-cluster.',
  },
  outsidePodCidr: {
    why: "Its address is outside the Node's podCIDRs, so this may be a live Pod on another cluster's Node of that name.",
    fix: 'If no other cluster shares this Consul, set --sole-cluster.',
  },
} as const;

/** The registrations whose Pod our cache lacks, and how many Pods are registered on nodes that are proved ours. */
export function suspectsIn(view: InstancesView): { suspects: Suspect[]; registered: number } {
  const suspects: Suspect[] = [];
  let registered = 0;
  for (const { node, instances, readAt } of view.nodes) {
    const ownership = instances.length > 0 ? view.ownership(node) : 'foreign';
    if (ownership === 'foreign') continue;
    const watched = instances.filter(({ namespace }) => view.watches(namespace));
    const byPod = groupBy(watched, ({ namespace, pod, podUid }) => podUid ?? `${namespace}/${pod}`);
    for (const group of byPod.values()) {
      const failing = view.critical.get(node.name);
      const failed = group.every(({ id }) => failing?.has(id));
      const orphan = !hasPod(group[0], failed, view);
      const owner =
        orphan && ownership === 'ours' && view.isOutsidePodCidr(node, group[0]) ? 'outsidePodCidr' : ownership;
      if (owner === 'ours') registered++;
      if (orphan) suspects.push({ node, instances: group, readAt, ownership: owner, failed });
    }
  }
  return { suspects, registered };
}

/** consul-k8s is draining a terminating Pod's entries, and keeps a finished Pod's, failed, until it is deleted. */
function hasPod(instance: Instance, failed: boolean, view: InstancesView): boolean {
  const pod = view.podNamed(instance.namespace, instance.pod);
  if (isEntryOf(instance, pod)) return pod?.state !== 'finished' || failed;
  // An annotation can overwrite the name or the namespace in an entry's metadata.
  return instance.podUid !== undefined && view.pods().withUid.has(instance.podUid);
}

/** Absent, unknown and present are three states, and only the first makes a ghost that can be removed. */
export function isGone({ instances: [instance], failed }: Suspect, read: PodRead): boolean {
  return read.known && (read.value === null || !isEntryOf(instance, read.value) || (read.value.finished && !failed));
}

/** `read` is undefined where only the cache was asked, which is enough to report but never to remove. */
export function ghostInstance(
  suspect: Suspect,
  read: PodRead | undefined,
  blastRadius: BlastRadius,
  view: InstancesView,
): Problem<InstanceAction> {
  const { node, instances, ownership, readAt } = suspect;
  const [{ namespace, pod, podUid = '' }] = instances;
  const failing = view.critical.get(node.name);
  const live = !failing?.has('') && instances.some(({ id }) => !failing?.has(id));
  const unread = read?.known === false ? read : undefined;
  const unproven = ownership !== 'ours';
  const present = read?.known ? read.value : view.podNamed(namespace, pod);
  const sentences = [
    `The Pod ${isEntryOf(instances[0], present ?? undefined) ? 'has finished' : 'is gone'}, but node ${node.name} still has ${listOf(instances.map(({ id }) => id))}.`,
    live ? 'No check fails, so it can still get traffic.' : 'Its checks fail, so it gets no traffic.',
    addressReuse(suspect, view),
    unproven && DOUBTS[ownership].why,
    unread && `A direct read of the Pod failed: ${unread.why}.`,
  ];
  const hold = unread && (unread.denied ? 'PermissionDenied' : 'SourceUnknown');
  return {
    id: `GhostInstance/${node.name}/${namespace}/${pod}/${podUid}`,
    evidence: [ownership, ...instances.map(({ id, modifyIndex }) => `${id}@${modifyIndex}`).toSorted()].join(),
    observedAt: readAt,
    quiet: unproven,
    finding: {
      reason: 'GhostInstance',
      severity: live && !unproven ? 'error' : 'warning',
      subject: { kind: 'Pod', namespace, name: pod },
      node: node.name,
      message: sentences.filter(Boolean).join(' '),
      advice: adviceFor(suspect),
    },
    objects: [],
    // An agent would restore what we removed.
    plan: node.virtual
      ? {
          action: unread ? undefined : { verb: 'remove', registration: suspect },
          hold: hold ?? (unproven ? 'OwnerUnproven' : undefined),
          blastRadius,
        }
      : undefined,
  };
}

function addressReuse({ instances }: Registration, view: InstancesView): string | undefined {
  const [address = ''] = unique(instances.map((instance) => canonicalAddress(instance.address)));
  const heirs = view
    .pods()
    .atAddress.get(address)
    ?.map(({ namespace, name }) => `${namespace}/${name}`);
  return heirs
    ? `Its address ${address} now belongs to Pod ${listOf(heirs.toSorted(), 1)}.`
    : 'No other mesh Pod has its address.';
}

function adviceFor(suspect: Suspect): Advice {
  const { node, instances, ownership } = suspect;
  const caveat = ownership !== 'ours' && `First make sure that no other cluster has this Pod. ${DOUBTS[ownership].fix}`;
  if (node.virtual) return steps(caveat, step('To remove it yourself', transaction(removalOperations(suspect))));
  const commands = instances.map(({ id }) => run('consul', ['services', 'deregister', '-id', id]));
  return steps(
    caveat,
    step(
      `Its agent would restore it, so run this with CONSUL_HTTP_ADDR set to the agent at ${node.address}`,
      inTurn(commands),
    ),
  );
}

/** The instances that may be another cluster's: on a node that is not proved ours, and of no Pod that we have. */
export function foreignInstances({ nodes, ownership, podNamed }: InstancesView): Instance[] {
  return nodes
    .filter(({ node, instances }) => instances.length > 0 && ownership(node) !== 'ours')
    .flatMap(({ instances }) =>
      instances.filter((instance) => !isEntryOf(instance, podNamed(instance.namespace, instance.pod))),
    );
}
