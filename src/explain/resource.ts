// The steps of a route, a gateway's config entry, or any other resource of Consul's.
import { explainPod, step } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import { CALL_STEPS } from '../api/steps.ts';
import { complaintsOf } from '../checks/config/conditions.ts';
import { backendsOf } from '../checks/gateways/links.ts';
import type { LiveCheck } from '../engine/check-live.ts';
import { Lookups } from '../engine/lookups.ts';
import { reader } from '../engine/view.ts';
import { CONFIG_GROUP, type ConfigResource } from '../model/consul/config-entry.ts';
import { describeCondition, type CustomResource } from '../model/kubernetes/custom-resource.ts';
import type { Labels } from '../model/kubernetes/selector.ts';
import { CONFIG_RESOURCES } from '../sources/kubernetes/config-entries.ts';
import { CUSTOM_RESOURCES, type CustomResources } from '../sources/kubernetes/custom-resources/index.ts';
import { INJECTORS } from '../sources/kubernetes/injectors.ts';
import type { Reading } from '../sources/source.ts';
import { unique } from '../util/collections.ts';
import { UserError } from '../util/errors.ts';
import { count, listOf } from '../util/text.ts';
import { serviceBehind } from './call/api-gateway.ts';
import { looking, type WantedCall } from './call/index.ts';
import { trace } from './call/trace.ts';
import { podAt } from './call/tracing.ts';
import { isTarget, readMembers, type TargetPod } from './members.ts';
import { attempt, failed, ok, unchecked, worstOf, type JudgedStep } from './step.ts';
import type { Target } from './target.ts';
import { checkNear, vicinityOf, walkOf, type Walk } from './walk.ts';

/** Of one route or gateway. The findings cover the rest. */
const SERVICES_FOLLOWED = 8;

interface ResourceSteps {
  readonly kind: string;
  readonly steps: readonly JudgedStep[];
  /** Of its gateway. */
  readonly pods: readonly TargetPod[];
  /** The services that it leads to. */
  readonly called: readonly string[];
  /** Its gateway, as an object and as a name in Consul. */
  readonly gateway: string | undefined;
}

interface GatewayPlace {
  readonly kind: string;
  readonly name: string;
  readonly namespace: string;
  readonly selector: Labels;
}

/** Undefined if Consul has no such resource. */
export async function walkResource(
  target: Target,
  live: LiveCheck,
  to: WantedCall | undefined,
): Promise<Walk | undefined> {
  const found = await resourceSteps(target, live, reader(live.clients, {}));
  if (!found) return undefined;
  const { kind, steps, pods, called, gateway } = found;
  if (to)
    throw new UserError(`a ${kind} makes no calls. Drop --to${gateway ? ", or name its gateway's Deployment" : ''}.`);
  const check = await checkNear(live, vicinityOf(target, pods, []), { services: async () => called });
  const walk = walkOf({ ...target, kind }, steps, check, pods);
  const objects = [...walk.concerns.objects, ...(gateway ? [{ kind: 'Gateway', name: gateway }] : [])];
  return { ...walk, called, concerns: { ...walk.concerns, objects } };
}

async function resourceSteps(target: Target, live: LiveCheck, get: Reading['get']): Promise<ResourceSteps | undefined> {
  const { namespace } = target;
  const isNamed = (each: { kind: string; name: string; namespace?: string }): boolean =>
    isTarget(each, target) && (each.namespace ?? namespace) === namespace;
  const resources = await get(CUSTOM_RESOURCES);
  const resource = resources.all.find(isNamed);
  if (resource) {
    const gateway = resource.gateway
      ? { ...resource, namespace }
      : resource.route?.parents.find(({ missing }) => !missing);
    const selector = { 'gateway.consul.hashicorp.com/name': gateway?.name ?? '' };
    const look = await looking(live);
    const called = await Promise.all(
      backendsOf(resource)
        .slice(0, SERVICES_FOLLOWED)
        .map((each) => serviceBehind(each, resources, look)),
    );
    const place = gateway && { namespace: gateway.namespace, name: gateway.name, kind: 'api-gateway', selector };
    return through(resource.kind, accepted(resource, resources, live), place, called, live, get);
  }
  const entries = await get(CONFIG_RESOURCES).catch(() => undefined);
  const entry = entries?.all.find((each) => isNamed({ ...each, kind: each.type.kind }));
  if (!entry) return undefined;
  const { type, links } = entry;
  const [injector] = await get(INJECTORS).catch(() => []);
  const place = {
    kind: type.entry,
    name: entry.entry,
    namespace: injector?.namespace ?? namespace,
    selector: { component: type.entry },
  };
  // A terminating gateway's calls are its callers'.
  const called =
    type.entry === 'ingress-gateway' ? links.flatMap(({ service }) => (service === '*' ? [] : service)) : [];
  return through(type.kind, synced(entry), type.entry.endsWith('-gateway') ? place : undefined, called, live, get);
}

function accepted(resource: CustomResource, all: CustomResources, { clients: { settings } }: LiveCheck): JudgedStep {
  const [complaint] = complaintsOf(resource, all, { settings, reached: () => true });
  const { type, name, namespace = 'default' } = resource;
  const next = step('See its conditions', sh`kubectl -n ${namespace} describe ${type} ${name}`);
  if (complaint) return failed('accepted', { why: complaint.words, next });
  return resource.conditions.length > 0 ? ok('accepted', '') : unchecked('accepted', 'it has no conditions');
}

function synced({ type, name, namespace = 'default', unsynced, failures: [failure] }: ConfigResource): JudgedStep {
  const next = step('See its conditions', sh`kubectl -n ${namespace} describe ${type.plural}.${CONFIG_GROUP} ${name}`);
  if (unsynced) return failed('accepted', { why: `it is not synced${unsynced.words && `: ${unsynced.words}`}`, next });
  return failure ? failed('accepted', { why: describeCondition(failure), next }) : ok('accepted', 'synced to Consul');
}

async function through(
  kind: string,
  first: JudgedStep,
  place: GatewayPlace | undefined,
  services: readonly string[],
  live: LiveCheck,
  get: Reading['get'],
): Promise<ResourceSteps> {
  const called = unique(services).slice(0, SERVICES_FOLLOWED);
  if (!place) return { kind, steps: [first], pods: [], called, gateway: undefined };
  const { clients } = live;
  const { namespace, name, selector } = place;
  const object = { owner: undefined, selector, labels: {}, replicas: undefined, refusal: undefined, complete: false };
  const read = readMembers({ kind: 'Service', typed: '', namespace, name, object }, clients, new Lookups(clients).read);
  const listed = await attempt(read, `list on pods in ${namespace}`);
  const pods = listed.known
    ? listed.value.filter(({ mesh, phase }) => mesh?.gateway?.name === name && phase === 'live')
    : [];
  const steps = [first, listed.known ? gatewayReady(place, pods) : unchecked('gateway ready', listed.why)];
  const look = await looking(live);
  const pod = pods.find(({ unready }) => unready.length === 0) ?? pods[0];
  const caller = pod && (await podAt(pod, look));
  if (!caller?.known || !caller.value || called.length === 0) return { kind, steps, pods, called, gateway: name };
  const from = { caller: caller.value, source: name, look, settings: clients.settings, get };
  const traces = await Promise.all(
    called.map((host) => trace({ ...from, dialled: { shown: host, host, bare: true } })),
  );
  const hops = CALL_STEPS.slice(1).map((hop) => {
    const each = traces.flatMap((traced) => traced.steps.filter((one) => one.name === hop));
    return worstOf(each, each.length > 1 ? ok(hop, listOf(called, 3)) : (each[0] ?? unchecked(hop, '')));
  });
  return { kind, steps: [...steps, ...hops], pods, called, gateway: name };
}

function gatewayReady({ kind, name, namespace }: GatewayPlace, pods: readonly TargetPod[]): JudgedStep {
  const ready = pods.filter(({ mesh }) => mesh?.readySince !== undefined);
  if (ready.length > 0) return ok('gateway ready', `${name}, with ${count(ready.length, 'ready Pod')}`);
  const [pod] = pods;
  return failed('gateway ready', {
    why: `the ${kind} ${name} has no ${pod ? 'ready ' : ''}Pod in the namespace ${namespace}`,
    next: pod
      ? step('Ask why', explainPod(pod))
      : step('See which gateways run', sh`kubectl get deployments -A -l component=${kind}`),
  });
}
