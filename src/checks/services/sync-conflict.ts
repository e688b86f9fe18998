import { curl, step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { clusterCheck, definitionOf, type CheckView, type Observation } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { objectCheck } from '../../engine/object-check.ts';
import type { Component } from '../../model/kubernetes/component.ts';
import { isEmpty } from '../../model/kubernetes/selector.ts';
import { SERVICE_NAMES } from '../../sources/consul/places.ts';
import { SYNCED, type SyncedEntries } from '../../sources/consul/synced.ts';
import { COMPONENTS } from '../../sources/kubernetes/components/index.ts';
import { NODES } from '../../sources/kubernetes/nodes.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { groupBy, unique, type Some } from '../../util/collections.ts';
import { listOf, parseBool, quoted } from '../../util/text.ts';
import { services } from '../kinds/services.ts';

/** A syncer removes what is not its own within two minutes, so a fight leaves gaps in what is seen. */
const GRACE_PERIODS_REMEMBERED = 5;

const OWN_TAG =
  "Give each cluster a syncCatalog.k8sTag and a syncCatalog.consulNodeName of its own, in Consul's chart.";

interface Syncer extends Pick<SyncedEntries, 'node' | 'tag'> {
  readonly component: Component;
}

interface Fight extends Observation<never> {
  /** The unknown Nodes that show it, if those do. */
  readonly hosts?: string;
}

interface Sighting extends Pick<Fight, 'hosts'> {
  readonly observation: Observation<never>;
  readonly at: number;
  readonly isCurrent: boolean;
  /** It has gone and come back. What shows only once may be the entry of a Node that was just deleted. */
  readonly recurs: boolean;
}

/** By identity. */
type SeenFights = ReadonlyMap<string, Sighting>;

export const syncConflict = clusterCheck({
  reason: 'SyncConflict',
  summary: 'Catalog sync fights another syncer, or shadows a name.',
  severity: 'warning',
  alerts: { warning: 'ConsulLeftovers' },
  needs: [SYNCED],
  optional: [COMPONENTS, NODES],
  triggers: [on(NODES, () => [])],
  lookups: [SERVICE_NAMES],
  answersKeptMs: 60_000,

  find(view, earlier: SeenFights | undefined) {
    const [entries, syncers] = [view.get(SYNCED), syncersOf(view)];
    const fights = [
      ...[...groupBy(entries, ({ tag }) => tag).values()].flatMap((same) => sharedTag(same, syncers) ?? []),
      ...syncers.flatMap((syncer) => sharedNode(syncer, entries, view) ?? []),
    ];
    const seen = sightings(fights, earlier ?? new Map(), view);
    view.remember(seen.size > 0 ? seen : undefined);
    return [
      ...[...seen.values()].flatMap(({ observation, isCurrent, recurs }) => (isCurrent || recurs ? observation : [])),
      ...syncers.flatMap((each) => meshNames(each, entries, view) ?? []),
    ].map((each) => ({ ...each, about: aboutNode(each.subject.name, syncers), forMs: 2 * view.settings.graceMs }));
  },
});

/** A Pod tries its own namespace first, so `web.service.consul` is looked up as a name below this Service. */
export const syncShadowsConsul = objectCheck({
  ...definitionOf(syncConflict),
  on: { ...services, isVolatile: ({ syncedAs, name }) => syncedAs !== undefined && name === 'consul' },
  find: ({ name, namespace, syncedAs }, view) => name === 'consul' && hasApplications(namespace, view) && syncedAs,
  describe: ({ subject: { namespace = '' }, found: [target] }) => ({
    message: [
      `Catalog sync has made this ExternalName Service for ${quoted(target)}.`,
      'Where the cluster DNS answers for the names below a Service, as CoreDNS does before 1.11, it catches every lookup of *.service.consul from this namespace.',
    ],
    advice: [
      step(
        "Set syncCatalog.k8sPrefix in Consul's chart, or turn syncCatalog.toK8S off and then delete it",
        sh`kubectl -n ${namespace} delete service consul`,
      ),
    ],
  }),
});

function sightings(fights: readonly Fight[], earlier: SeenFights, view: View): SeenFights {
  const keptMs = GRACE_PERIODS_REMEMBERED * view.settings.graceMs;
  const kept = [...earlier].filter(([, { at }]) => !view.reached(at + keptMs));
  const seen = new Map(kept.map(([key, each]) => [key, { ...each, isCurrent: false }]));
  for (const { hosts, ...observation } of fights) {
    const key = observation.identity?.join() ?? '';
    const before = seen.has(key) ? earlier.get(key) : undefined;
    const isBack = before?.isCurrent === false && before.hosts === hosts;
    const now = { isCurrent: true, recurs: isBack || before?.recurs === true };
    // Both syncers' entries of one name are seldom there at once, so that proof is kept.
    const wasWorse = before?.observation.severity === 'error' && observation.severity !== 'error';
    seen.set(key, wasWorse ? { ...before, ...now } : { observation, hosts, at: view.wall, ...now });
  }
  return seen;
}

/** The chart syncs into its own namespace, whose own Pods look up no such name. */
function hasApplications(namespace: string, view: View): boolean {
  const { injector } = view.installation();
  return (
    injector?.namespace !== namespace ||
    view
      .get(PODS)
      .in(namespace)
      .some(({ systemPod }) => !systemPod) ||
    view
      .get(SERVICES)
      .store.in(namespace)
      .some(({ selector }) => !isEmpty(selector) && selector.app !== (injector?.deployment?.app ?? 'consul'))
  );
}

/** With the Pods that write to it, since a person asks `explain` about those. */
function aboutNode(name: string, syncers: readonly Syncer[]): string[] {
  const pods = syncers.flatMap(({ node, component }) => (node === name ? component.pods : []));
  return [name, ...pods.map(({ uid }) => uid)];
}

function syncersOf(view: View): Syncer[] {
  const components = view
    .lastKnown(COMPONENTS)
    ?.all.filter(({ role, wanted }) => role === 'sync-catalog' && wanted > 0);
  return (components ?? []).flatMap((component) => {
    const flag = (name: string): string | undefined => component.flags[name]?.at(-1);
    const syncer = { component, node: flag('consul-node-name') ?? 'k8s-sync', tag: flag('consul-k8s-tag') ?? 'k8s' };
    return parseBool(flag('to-consul')) === false ? [] : syncer;
  });
}

/** A syncer removes every entry of its names that has its tag and that it did not write, on whichever node. */
function sharedTag(same: Some<SyncedEntries>, syncers: readonly Syncer[]): Observation<never> | undefined {
  const [{ tag }] = same;
  const ours = syncers.filter((each) => each.tag === tag);
  // Ours may have had all of its entries removed.
  const nodes = unique([...same, ...ours].map(({ node }) => node)).toSorted();
  if (nodes.length < 2 || (syncers.length > 0 && ours.length === 0)) return undefined;
  const shared = [
    ...groupBy(
      same.flatMap(({ names }) => names),
      String,
    ),
  ].flatMap(([name, { length }]) => (length > 1 ? name : []));
  return {
    subject: { kind: 'ConsulNode', name: ours[0]?.node ?? nodes[0] ?? '' },
    identity: ['tag', tag],
    severity: shared.length > 0 && ours.length > 0 ? 'error' : 'warning',
    message: [
      `The sync nodes ${listOf(nodes.map(quoted))} have the same k8sTag, ${quoted(tag)}.`,
      `Their syncers remove each other's entries of any service that both have${shared.length > 0 ? `, such as ${listOf(shared.map(quoted), 3)}` : ''}.`,
    ],
    advice: [
      OWN_TAG,
      step(
        'If no syncer uses one of the nodes any more, deregister that node. These are in the catalog',
        sh`consul catalog nodes -node-meta external-source=kubernetes`,
      ),
    ],
  };
}

/** With every default, two clusters write to one node. Only the Nodes in the entries tell them apart. */
function sharedNode(
  { node, tag, component }: Syncer,
  entries: readonly SyncedEntries[],
  view: View,
): Fight | undefined {
  const hosts = view.lastKnown(NODES);
  const isOurs = (name: string | undefined): boolean => name !== undefined && Boolean(hosts?.(name).length);
  const strangers =
    entries.find((each) => each.node === node && each.tag === tag)?.hosts.filter((name) => !isOurs(name)) ?? [];
  // A person who may not list Nodes sees none, not even the one that the syncer runs on.
  if (strangers.length === 0 || !component.pods.some(({ nodeName }) => isOurs(nodeName))) return undefined;
  return {
    subject: { kind: 'ConsulNode', name: node },
    identity: ['node', node],
    hosts: strangers.join(),
    severity: 'error',
    message: [
      `The sync node ${quoted(node)} has entries with the k8sTag ${quoted(tag)} for Pods on ${listOf(strangers.map(quoted), 3)}, which is no Node of this cluster.`,
      "So another cluster syncs with the same consulNodeName and k8sTag, and the two remove each other's entries.",
    ],
    advice: [OWN_TAG],
  };
}

function meshNames(
  { node, tag }: Syncer,
  entries: readonly SyncedEntries[],
  view: CheckView,
): Observation<never> | undefined {
  const synced = entries.find((each) => each.node === node && each.tag === tag)?.names ?? [];
  const names = synced.length > 0 ? view.ask(SERVICE_NAMES, undefined) : undefined;
  const [first, ...more] = synced.filter(
    (name) => names?.known && names.value.has(`${name.toLowerCase()}-sidecar-proxy`),
  );
  if (first === undefined) return undefined;
  return {
    subject: { kind: 'ConsulNode', name: node },
    identity: ['names', node],
    message: `Catalog sync registers ${listOf([first, ...more].map(quoted))} under the name of a mesh service. Its entries have no sidecar, and Consul's DNS hands them out beside the mesh's own.`,
    advice: [
      step(
        `Annotate each of those Services with ${consulKey.serviceSync}: "false", or turn syncCatalog.addK8SNamespaceSuffix on. To see where an entry comes from`,
        curl(`/v1/catalog/service/${encodeURIComponent(first)}?pretty`),
      ),
    ],
    services: [first, ...more],
  };
}
