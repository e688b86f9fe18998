// The walk over a workload or a gateway in the mesh, and over one of its calls.
import { OWN_STEPS } from '../api/steps.ts';
import { callsFailing } from '../checks/calls/calls-failing.ts';
import type { LiveCheck, LiveResult } from '../engine/check-live.ts';
import { reader } from '../engine/view.ts';
import { catalogNamesOf } from '../model/consul/instance.ts';
import { selects } from '../model/kubernetes/selector.ts';
import type { Service } from '../model/kubernetes/service.ts';
import { INSTANCES } from '../sources/consul/instances/index.ts';
import { ENDPOINTS } from '../sources/kubernetes/endpoints.ts';
import { SERVICES } from '../sources/kubernetes/services/index.ts';
import type { Ask, Clients } from '../sources/source.ts';
import { unique } from '../util/collections.ts';
import { unknown, type Result } from '../util/result.ts';
import { startCall, type WantedCall } from './call/index.ts';
import { SERVICE_READ } from './call/tracing.ts';
import { blockingStep, verdictOf } from './call/verdict.ts';
import { chain, namesOf, servicesOf, type Facts } from './chain.ts';
import type { Concerns } from './findings.ts';
import { injected } from './injected.ts';
import type { OwnerName, TargetPod } from './members.ts';
import { watchOwn } from './proxies.ts';
import { attempt, NEEDS_CONSUL, unchecked, type InjectedPod } from './step.ts';
import type { Target } from './target.ts';
import { checkNear, installationOf, vicinityOf, type Walk } from './walk.ts';

export async function walkWorkload(
  target: Target,
  listed: Result<readonly TargetPod[]>,
  live: LiveCheck,
  to: WantedCall | undefined,
  ask: Ask,
): Promise<Walk> {
  const { clients, hasConsul } = live;
  const members = listed.known ? listed.value : [];
  const selection = await readSelection(members, target.namespace, clients, ask);
  const names = namesOf(selection);
  // Of a multi-port Pod's services, the first makes the calls.
  const follow = to && (await startCall(to, { members, source: names[0], clients, hasConsul }));
  // The proxies are watched while the check runs.
  const following = follow?.();
  const watching = following ?? watchOwn(members, clients.envoy);
  const checking = checkNear(live, vicinityOf(target, members, names), {
    // Other calls that fail say nothing of the one that is followed.
    without: to ? [callsFailing] : [],
    readings: async () => (await watching).readings,
    services: async () => [...names, ...((await following)?.services ?? [])],
  });
  const [call, watched, check] = await Promise.all([following, watching, checking]);
  const facts = { ...selection, ...(await readConsulSide(target.namespace, { ...live, ...check })) };
  const own = listed.known
    ? [injected(target, members), ...chain(facts)]
    : OWN_STEPS.map((name) => unchecked(name, listed.why));
  const results = [...own, ...watched.steps];
  const called = call?.services ?? [];
  return {
    kind: target.kind,
    results,
    broken: (call && blockingStep(own, call)) ?? results.find(({ failure }) => failure),
    check,
    concerns: concernsOf(target, members, facts, called),
    called,
    // These gateways only pass on the calls of others.
    inMesh: facts.pods.some(({ mesh }) => !/^(mesh|terminating)-gateway$/.test(mesh.gateway?.kind ?? '')),
    call: to && call && { ...verdictOf(to.dialled.shown, own, call), probeTarget: call.probeTarget },
  };
}

async function readSelection(
  members: readonly TargetPod[],
  namespace: string,
  clients: Clients,
  ask: Ask,
): Promise<Pick<Facts, 'pods' | 'services' | 'endpoints'>> {
  const pods = members.filter(
    (each): each is InjectedPod => each.phase === 'live' && Boolean(each.mesh?.injected || each.mesh?.systemPod),
  );
  // The check takes a namespace that it cannot read for a gap, and goes on with no Services.
  const services = await attempt(
    SERVICES.read(clients, { get: reader(clients, {}), namespace }).then(({ store }) => store.in(namespace)),
    `list on services in ${namespace}`,
  );
  const near = (services.known ? services.value : []).filter(({ manual, selector }) =>
    pods.some(({ labels }) => manual || selects(selector, labels)),
  );
  const endpoints = new Map<Service, Result<ReadonlySet<string>>>();
  for (const service of near)
    endpoints.set(service, await attempt(ask(ENDPOINTS, service), `get on endpoints in ${namespace}`));
  return { pods, services, endpoints };
}

async function readConsulSide(
  namespace: string,
  { clients: { settings }, hasConsul, get }: LiveCheck & LiveResult,
): Promise<Pick<Facts, 'instances' | 'installation' | 'consulNamespace'>> {
  const instances = hasConsul ? await attempt(get(INSTANCES), SERVICE_READ) : unknown(NEEDS_CONSUL);
  const installation = await installationOf(namespace, settings, { get });
  return { instances, installation, consulNamespace: settings.consulNamespace };
}

function concernsOf(target: Target, members: readonly TargetPod[], facts: Facts, called: readonly string[]): Concerns {
  const { pods, instances } = facts;
  const services = unique(pods.flatMap((pod) => servicesOf(pod, facts)));
  const names = namesOf(facts);
  // Callers of its service are sent to these too, though their Pods are gone.
  const entries = instances.known ? instances.value.nodes.in('').flatMap((node) => node.instances) : [];
  const ghosts = entries.filter(
    ({ service, namespace }) => target.kind !== 'Pod' && namespace === target.namespace && names.includes(service),
  );
  const objects: OwnerName[] = [
    target,
    ...(target.object?.owner ? [target.object.owner] : []),
    ...members.flatMap(({ name, owners }) => [{ kind: 'Pod', name }, ...owners]),
    ...services.map(({ name }) => ({ kind: 'Service', name })),
    ...ghosts.map(({ pod }) => ({ kind: 'Pod', name: pod })),
  ];
  return {
    namespace: target.namespace,
    objects,
    names: [...names, ...called],
    nodes: pods.flatMap(({ mesh }) => (mesh.nodeName ? catalogNamesOf(mesh.nodeName) : [])),
    pods: pods.map(({ uid }) => uid),
  };
}
