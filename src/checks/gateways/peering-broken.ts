import { curl, step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { CONSUL, consulKey } from '../../consul-k8s/annotations.ts';
import { clusterCheck, definitionOf, ONE_KEY, type CheckView, type Observation } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { declaredUpstreams, type DeclaredUpstream } from '../../model/calls/names.ts';
import type { CustomResource } from '../../model/kubernetes/custom-resource.ts';
import { isLive, type Pod } from '../../model/kubernetes/pod.ts';
import { CONFIG_ENTRIES } from '../../sources/consul/config-entries.ts';
import { MESH_ENDPOINTS } from '../../sources/consul/chains.ts';
import { PEERINGS, type Peering } from '../../sources/consul/peerings.ts';
import { MESH_GATEWAYS } from '../../sources/consul/places.ts';
import { CUSTOM_RESOURCES } from '../../sources/kubernetes/custom-resources/index.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { twiceInGrace } from '../../sources/polled.ts';
import { count, listOf, nearest, quoted } from '../../util/text.ts';
import { resourceNotReady } from '../config/resource-not-ready.ts';
import { onResource } from '../config/resources.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { configResources } from '../kinds/config-resources.ts';
import { podsThat } from '../kinds/pods.ts';
import { readOrSkip } from '../unchecked.ts';
import { isDue, onUpstreams } from '../upstreams/calls.ts';
import { gatewayPods } from './pods.ts';

/** An election on either side breaks the stream for a while. */
const GRACE_PERIODS = 2;

/** A peer's gateway carries all of its services, so a few of them tell. */
const IMPORTS_READ = 3;

const STATES: ReadonlyMap<string, string> = new Map([
  ['PENDING', 'A token was made for it, and the peer has not dialled with it'],
  ['ESTABLISHING', "This side dials, and has not reached the peer's servers"],
  ['FAILING', "The stream between the two sides' servers has ended with an error"],
  ['TERMINATED', 'The peer has deleted it'],
]);

export const peeringBroken = clusterCheck({
  reason: 'PeeringBroken',
  summary: 'A peering is not active, an upstream is not exported, or no mesh gateway can carry the calls.',
  severity: 'error',
  steps: ['accepted', 'exists', 'has passing instances', 'reachable'],
  causedBy: [...OUTAGES, resourceNotReady],
  needs: [PEERINGS],
  optional: [CUSTOM_RESOURCES, PODS],
  triggers: [on(PODS, ({ gateway }) => (gateway?.kind === 'mesh-gateway' ? ONE_KEY : []))],
  lookups: [MESH_GATEWAYS, MESH_ENDPOINTS, CONFIG_ENTRIES],

  find(view) {
    if (view.installation().isOn('enable-federation'))
      view.skip('WAN federation is on, and only `explain --to` follows a call to another datacenter.');
    if (view.installation().isOn('enable-partitions'))
      view.skip('Admin partitions are on, and calls between them are not judged.');
    const peerings = view.get(PEERINGS).filter(({ state }) => state !== 'DELETING');
    const active = peerings.filter(({ state }) => state === 'ACTIVE');
    return [
      ...peerings.filter((each) => !active.includes(each)).map((each) => inactive(each, view)),
      ...active.flatMap((each) => nothingPassing(each, view) ?? []),
      ...withoutGateway(active, view),
    ];
  },
});

function peerUpstreams(pod: Pod): DeclaredUpstream[] {
  return pod.annotations[consulKey.upstreams]?.includes('.peer')
    ? declaredUpstreams(pod).filter(({ peer }) => peer)
    : [];
}

export const upstreamNotExported = objectCheck({
  ...definitionOf(peeringBroken),
  causedBy: OUTAGES,
  on: podsThat('callers of peers', (pod) => isLive(pod) && !pod.exempt && peerUpstreams(pod).length > 0),
  needs: [PEERINGS],
  answersKeptMs: 60_000,
  find(pod, view) {
    const lacking = peerUpstreams(pod).flatMap((each) => lackOf(each, view.get(PEERINGS)) ?? []);
    return isDue(lacking, pod, view) && lacking;
  },
  describe: ({ found: [lacking] }, view) => ({
    ...onUpstreams(
      lacking.map(({ name }) => name),
      lacking.map(({ words }) => words),
      view,
    ),
    advice: [
      step(
        "Correct the upstream, or add the service to the ExportedServices of the peer's cluster, with this cluster as a consumer. To see the peers, and what each exports",
        curl('/v1/peerings?pretty'),
      ),
    ],
  }),
});

/** The webhook does not look a peer up. */
export const exportedToNobody = objectCheck({
  ...definitionOf(peeringBroken),
  causedBy: OUTAGES,
  on: configResources,
  needs: [PEERINGS],
  find({ peers, unsynced }, view) {
    const unknown = peers.filter((peer) => !view.get(PEERINGS).some(({ name }) => name === peer));
    return !unsynced && unknown.length > 0 && unknown;
  },
  describe: ({ objects: [resource], found: [unknown] }, view) => ({
    severity: 'warning',
    message: `It exports services to the peer ${listOf(unknown.map(quoted))}, and Consul has no such peer. ${knownPeers(view.get(PEERINGS))}`,
    advice: [step('Use the name that the peering has on this side', onResource('edit', resource))],
    forMs: GRACE_PERIODS * view.settings.graceMs,
  }),
});

function knownPeers(peerings: readonly Peering[]): string {
  return peerings.length > 0 ? `Its peers are ${listOf(peerings.map(({ name }) => quoted(name)))}.` : 'It has none.';
}

/** A peering that is not active has a finding of its own. */
function lackOf(
  { name, peer = '' }: DeclaredUpstream,
  peerings: readonly Peering[],
): { name: string; words: string } | undefined {
  const peering = peerings.find((each) => each.name === peer);
  const upstream = `Its upstream ${quoted(name)}`;
  if (!peering)
    return {
      name,
      words: `${upstream} is of the peer ${quoted(peer)}, and Consul has no such peer. ${knownPeers(peerings)}`,
    };
  if (peering.state !== 'ACTIVE' || !peering.imported || peering.imported.includes(name)) return undefined;
  const meant = nearest(name, peering.imported);
  return {
    name,
    words: `${upstream} is not exported by the peer ${quoted(peer)}, so calls to it fail.${meant ? ` Did you mean ${quoted(meant)}?` : ''}`,
  };
}

function resourceOf(peer: string, view: View): CustomResource | undefined {
  return view
    .lastKnown(CUSTOM_RESOURCES)
    ?.all.find(({ kind, name }) => /^Peering(Acceptor|Dialer)$/.test(kind) && name === peer);
}

function inactive({ name, state, dials, imported = [], exported }: Peering, view: View): Observation<never> {
  const resource = resourceOf(name, view);
  const renew = `raise the annotation ${CONSUL}peering-version on the PeeringAcceptor, copy its Secret over, and raise it on the PeeringDialer`;
  const effect =
    imported.length + exported.length > 0
      ? 'Each side keeps the instances that it last heard of, so calls fail as those change.'
      : 'No service is shared over it.';
  return {
    subject: resource ?? { kind: 'ConsulPeering', name },
    identity: ['peer', name],
    // The other cluster may be set up days later.
    severity: state === 'PENDING' ? 'warning' : 'error',
    message: [
      `The peering with ${quoted(name)} is ${state}, and not ACTIVE.`,
      STATES.has(state) && `${STATES.get(state)}.`,
      effect,
    ],
    advice: [
      step(
        `${dials ? "This side's" : "The peer's"} servers dial, on the gRPC port or through the mesh gateways. See the addresses, and the last heartbeat`,
        curl(`/v1/peering/${encodeURIComponent(name)}?pretty`),
      ),
      `If the addresses, the CA or the peer itself have changed, make a new token: ${renew}.`,
    ],
    about: [resource?.uid ?? name],
    services: imported,
    forMs: GRACE_PERIODS * view.settings.graceMs,
  };
}

/** While the peer's own mesh gateways are down, it reports every instance that it exports as critical. */
function nothingPassing({ name: peer, imported = [] }: Peering, view: CheckView): Observation<never> | undefined {
  const names = imported.slice(0, IMPORTS_READ);
  const reads = names.map((name) =>
    readOrSkip(view.ask(MESH_ENDPOINTS, { name, peer, of: 'connect' }), "A peer's instances", view),
  );
  const instances = reads.flatMap((each) => each ?? []);
  if (reads.includes(undefined) || instances.length === 0 || instances.some(({ passing }) => passing)) return undefined;
  const resource = resourceOf(peer, view);
  return {
    subject: resource ?? { kind: 'ConsulPeering', name: peer },
    identity: ['imports', peer],
    message: `The peering with ${quoted(peer)} is ACTIVE, but the peer has no passing instance of ${listOf(names.map(quoted))}, so those calls fail. Either its mesh gateways are down, or those services are.`,
    advice: [
      step(
        "Look at both in the peer's cluster. To see what it reports",
        curl(`/v1/health/connect/${encodeURIComponent(names[0] ?? '')}?peer=${encodeURIComponent(peer)}`),
      ),
    ],
    about: [resource?.uid ?? peer],
    services: names,
    upstreams: names,
    forMs: GRACE_PERIODS * view.settings.graceMs,
  };
}

/** ACTIVE is said of the servers' stream alone. Calls from a peer always come in through a mesh gateway. */
function withoutGateway(active: readonly Peering[], view: CheckView): Observation<never>[] {
  if (active.length === 0) return [];
  view.again(twiceInGrace(view.settings));
  const gateways = readOrSkip(view.ask(MESH_GATEWAYS, undefined), "Consul's mesh gateways", view);
  if (!gateways || gateways.some(({ passing }) => passing)) return [];
  const defaults = view.ask(CONFIG_ENTRIES, 'proxy-defaults');
  const isLocal = defaults.known && defaults.value.some(({ MeshGateway }) => MeshGateway?.Mode === 'local');
  const exports = active.some(({ exported }) => exported.length > 0);
  const pods = gatewayPods('mesh-gateway', view);
  return [
    {
      subject: { kind: 'ConsulService', name: gateways[0]?.service ?? 'mesh-gateway' },
      identity: ['gateways'],
      severity: exports || isLocal || gateways.length > 0 ? 'error' : 'warning',
      message: [
        `No mesh gateway is passing here${gateways.length > 0 ? `, of ${count(gateways.length, 'instance')}` : ', and none is registered'}.`,
        `So no call from the peer ${listOf(active.map(({ name }) => quoted(name)))} can come in${isLocal ? ', and with the mode local none can go out' : ''}.`,
      ],
      advice: [
        step(
          "Set meshGateway.enabled in Consul's chart, or fix its Pods",
          sh`kubectl get deployments,pods -A -l component=mesh-gateway`,
        ),
      ],
      about: pods.length > 0 ? pods.map(({ uid }) => uid) : ['gateways'],
      services: active.flatMap(({ imported = [] }) => imported),
      forMs: GRACE_PERIODS * view.settings.graceMs,
    },
  ];
}
