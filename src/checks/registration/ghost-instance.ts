import { step, transaction, type Advice } from '../../api/advice.ts';
import { inTurn, sh } from '../../api/command.ts';
import { clusterCheck, type CheckView, type Observation } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import { plainAddress } from '../../model/consul/catalog.ts';
import {
  catalogNamesOf,
  podKey,
  removalOperations,
  type PodPlace,
  type Registration,
} from '../../model/consul/instance.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { isEntryAt, isEntryOf, isOtherNode, podOf, podsByAddress } from '../../model/mesh/entries.ts';
import type { Ownership } from '../../model/mesh/ownership.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { POD_FACTS, type PodFacts } from '../../sources/kubernetes/pods/facts.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { groupBy } from '../../util/collections.ts';
import type { Result } from '../../util/result.ts';
import { listOf, quoted } from '../../util/text.ts';
import { ALL_NODES, catalogNodes } from '../kinds/catalog.ts';
import { lookAgain } from './controller.ts';
import { ownershipOn, unprovenEntries } from './unproven.ts';

/** A registration whose Pod our cache lacks. */
interface Ghost extends Registration {
  readonly ownership: Exclude<Ownership, 'foreign'>;
  /** No check keeps traffic from it. */
  readonly live: boolean;
  /** Undefined where only the cache was asked, which is enough to report but never to remove. */
  readonly read: Result<PodFacts | null> | undefined;
}

export const ghostInstance = clusterCheck({
  reason: 'GhostInstance',
  summary: 'The catalog has entries for a Pod that is gone.',
  severity: 'error',
  // One that is only a warning gets no traffic, or may be another cluster's live Pod.
  alerts: { error: 'GhostInstances', warning: false },
  transient: true,
  scope: catalogNodes,
  find: (view, earlier: ReadonlySet<string> | undefined) =>
    view.key === ALL_NODES ? unprovenEntries(view) : ghostsOn(view.key, view, earlier),
});

/** `earlier` has the Pods that were ghosts at the last pass. */
function ghostsOn(
  name: string,
  view: CheckView,
  earlier: ReadonlySet<string> | undefined,
): Observation<Registration>[] {
  const [pods, { nodes, unreadable, readAt, sightings }] = [view.get(PODS), view.get(INSTANCES)];
  const why = unreadable.get(name);
  if (why) view.skip(`Node ${quoted(name)} cannot be read: ${why}`);
  const found = nodes.get('', name);
  if (why || !found) return [];
  const { node, instances, failing } = found;
  const ownershipOf = ownershipOn(view);
  const watched = instances.filter(
    ({ namespace, pod }) => inScope(view.settings.scope, namespace) && (view.focus?.pods?.includes(pod) ?? true),
  );
  const ghosts: Ghost[] = [];
  let [registered, unread] = [0, 0];
  for (const group of groupBy(watched, podKey).values()) {
    const [entry] = group;
    const failed = group.every(({ id }) => failing?.has(id));
    // consul-k8s is draining a terminating Pod's entries, and keeps a finished Pod's, failed, until it is deleted.
    const [pod] = group.flatMap((each) => podOf(each, node, pods) ?? []);
    const accounted = pod !== undefined && (pod.state !== 'finished' || failed);
    const ownership = ownershipOf(node, accounted ? undefined : entry);
    if (ownership === 'ours') registered++;
    if (accounted || ownership === 'foreign') continue;
    // A read from before the Pod went shows nothing. Until the next one, the breaker assumes the worst.
    if (!pod && !earlier?.has(podKey(entry)) && sightings?.wentAfter(node, entry, readAt([name]))) {
      unread += Number(ownership === 'ours' && node.virtual);
      continue;
    }
    // Another cluster's thousands of Pods cost no reads, until one is about to be removed.
    const question = { namespace: entry.namespace, name: entry.pod, occasion: `${entry.id}@${entry.modifyIndex}` };
    const read = ownership === 'ours' || view.focus ? view.ask(POD_FACTS, question) : undefined;
    // Absent, unknown and present are three states, and only the first makes a ghost that can be removed.
    const present =
      read?.known && read.value && owns(read.value, { node, instances: group }) && (!read.value.finished || failed);
    if (!present) ghosts.push({ node, instances: group, ownership, read, live: !failing?.has('') && !failed });
  }
  const affected = ghosts.filter((ghost) => ghost.ownership === 'ours' && ghost.node.virtual).length;
  view.count({ affected: affected + unread, of: registered });
  if (ghosts.length > 0) view.remember(new Set(ghosts.map(({ instances: [entry] }) => podKey(entry))));
  return ghosts.map((ghost) => observe(ghost, view));
}

function owns(pod: PodPlace, { node, instances }: Registration): boolean {
  return instances.some((entry) => isEntryAt(entry, node, pod));
}

function fateOf(registration: Registration, namesake: PodPlace | undefined): string {
  if (!namesake || !isEntryOf(registration.instances[0], namesake)) return 'The Pod is gone';
  if (owns(namesake, registration)) return 'The Pod has finished';
  const moved = isOtherNode(registration.node, namesake);
  return `The Pod of this name is now ${moved ? `on Node ${namesake.nodeName}` : `at ${namesake.address}`}`;
}

/** A Pod whose network is made anew gets another address, and its sidecar still depends on these very entries. */
function mayBeInUse(registration: Registration, namesake: PodPlace | undefined): boolean {
  const { node, instances } = registration;
  return (
    namesake !== undefined &&
    isEntryOf(instances[0], namesake) &&
    !owns(namesake, registration) &&
    !isOtherNode(node, namesake)
  );
}

function observe(ghost: Ghost, view: View): Observation<Registration> {
  const { node, instances, ownership, live, read } = ghost;
  const [{ namespace, pod, podUid = '' }] = instances;
  const failure = read?.known === false ? read : undefined;
  const unproven = ownership !== 'ours';
  const namesake = read?.known ? (read.value ?? undefined) : view.get(PODS).get(namespace, pod);
  const kept = mayBeInUse(ghost, namesake);
  const sentences = [
    `${fateOf(ghost, namesake)}, but node ${node.name} still has ${listOf(instances.map(({ id }) => id))}.`,
    live ? 'No check fails, so it can still get traffic.' : 'Its checks fail, so it gets no traffic.',
    addressReuse(ghost, view),
    unproven && "It is not proved to be this cluster's, so this may be another cluster's live Pod.",
    failure && `A direct read of the Pod failed: ${failure.why}.`,
  ];
  const hold = failure && (failure.denied ? 'PermissionDenied' : 'SourceUnknown');
  return {
    subject: { kind: 'Pod', namespace, name: pod },
    node: node.name,
    identity: [node.name, namespace, pod, podUid],
    evidence: [ownership, ...instances.map(({ id, modifyIndex }) => `${id}@${modifyIndex}`).toSorted()].join(),
    observed: { at: view.get(INSTANCES).readAt([node.name]), part: node.name },
    quiet: unproven,
    severity: live && !unproven ? 'error' : 'warning',
    message: sentences,
    advice: unproven ? [] : adviceFor(ghost, namesake),
    // An agent would restore what we removed. An API gateway's entry names no Pod by its UID, and is only reported.
    plan:
      node.virtual && !kept && !instances.some(({ ofApiGateway }) => ofApiGateway)
        ? {
            action: failure ? undefined : { node, instances },
            hold: hold ?? (unproven ? 'OwnerUnproven' : undefined),
          }
        : undefined,
  };
}

/** The finding is read by whoever can view its namespace, so it names no Pod of another. */
function addressReuse({ instances: [entry] }: Registration, view: View): string {
  const address = plainAddress(entry.address);
  const heirs = [...view.get(PODS).find(podsByAddress, address)];
  if (heirs.length === 0) return 'No other mesh Pod has its address.';
  const own = heirs.flatMap(({ namespace, name }) => (namespace === entry.namespace ? `${namespace}/${name}` : []));
  const heir = own.length > 0 ? `Pod ${listOf(own.toSorted(), 1)}` : 'a Pod of another namespace';
  return `Its address ${address} now belongs to ${heir}.`;
}

function adviceFor(ghost: Ghost, namesake: PodPlace | undefined): Advice {
  const { node, instances } = ghost;
  if (mayBeInUse(ghost, namesake) && catalogNamesOf(namesake?.nodeName ?? '').includes(node.name))
    return [lookAgain(instances[0].namespace)];
  if (node.virtual) return [step('To remove it yourself', transaction(removalOperations(ghost)))];
  const commands = instances.map(({ id }) => sh`consul services deregister -id ${id}`);
  const prose = `Its agent would restore it, so run this with CONSUL_HTTP_ADDR set to the agent at ${node.address}`;
  return [step(prose, inTurn(commands))];
}
