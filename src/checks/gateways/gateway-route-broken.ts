import { step } from '../../api/advice.ts';
import { sh, type Command } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import {
  clusterCheck,
  definitionOf,
  type CheckView,
  type Observation,
  type Reads,
  type Reported,
} from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { viewOfNamespace } from '../../engine/namespace-view.ts';
import { verdictOn, type Intentions } from '../../model/consul/intention.ts';
import type { CustomResource, RouteBackend } from '../../model/kubernetes/custom-resource.ts';
import { consulName } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { isPlainName } from '../../model/mesh/upstreams.ts';
import { CATALOG } from '../../sources/consul/catalog.ts';
import { CONFIG_ENTRIES } from '../../sources/consul/config-entries.ts';
import { STANDINGS, type Standing } from '../../sources/consul/destinations.ts';
import { INTENTIONS_TO } from '../../sources/consul/intentions.ts';
import { SERVICE_NAMES } from '../../sources/consul/places.ts';
import { CONFIG_RESOURCES } from '../../sources/kubernetes/config-entries.ts';
import { CUSTOM_RESOURCES } from '../../sources/kubernetes/custom-resources/index.ts';
import { ENDPOINTS } from '../../sources/kubernetes/endpoints.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { twiceInGrace } from '../../sources/polled.ts';
import { groupBy, unique } from '../../util/collections.ts';
import { nearest, quoted } from '../../util/text.ts';
import { onCustomResource, resourceNotReady } from '../config/resource-not-ready.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { readOrSkip, skipUnjudged } from '../unchecked.ts';
import { MOST_SHOWN } from '../upstreams/calls.ts';
import { allow, describeDenial } from '../upstreams/denials.ts';
import { closedPorts, idleGateways, nothingBehind, type GatewayFault } from './faults.ts';
import { backendsOf, gatewayEntries, type GatewayEntry } from './links.ts';
import { ON_GATEWAY_PODS } from './pods.ts';

const READS: Reads = {
  optional: [CONFIG_RESOURCES, CUSTOM_RESOURCES, CATALOG],
  triggers: [ON_GATEWAY_PODS, on(SERVICES, () => []), on(CATALOG, () => [])],
  lookups: [STANDINGS, INTENTIONS_TO, CONFIG_ENTRIES, SERVICE_NAMES, ENDPOINTS],
};

export const gatewayRouteBroken = clusterCheck({
  reason: 'GatewayRouteBroken',
  summary: "A gateway's listener or route leads to no mesh instance, or is denied.",
  severity: 'error',
  steps: ['gateway ready', 'routed', 'exists', 'has passing instances', 'allowed'],
  causedBy: [...OUTAGES, resourceNotReady],
  ...READS,
  needs: [PODS, SERVICES, CATALOG],
  find: (view) => observeAll(view, true),
});

/** Without Consul, by what Kubernetes alone can show. */
export const gatewayRouteBrokenInKubernetes = clusterCheck({
  ...definitionOf(gatewayRouteBroken),
  ...READS,
  needs: [PODS, SERVICES],
  find: (view) => (view.lastKnown(CATALOG) ? [] : observeAll(view, false)),
});

/** One service that one gateway sends calls to. */
interface GatewayCall {
  readonly subject: Reported;
  readonly edit: Command;
  readonly gateway: string;
  readonly service: string;
  /** The start of a sentence, up to the service. */
  readonly way: string;
  /** Set for a route's Service that has Pods, none of which has a sidecar. */
  readonly outside?: RouteBackend;
}

function observeAll(view: CheckView, hasConsul: boolean): Observation<never>[] {
  const resources = view.lastKnown(CUSTOM_RESOURCES);
  if (resources) skipUnjudged(resources, view);
  const [ingresses, terminating] = [
    gatewayEntries('ingress-gateway', view),
    gatewayEntries('terminating-gateway', view),
  ];
  const idle = idleGateways([...ingresses, ...terminating], hasConsul, view);
  // What a gateway that is not there would be denied is beside the point.
  const carried = ingresses.filter((each) => !idle.some(({ subject }) => subject === each.subject));
  const calls = [
    ...carried.flatMap(listenerCalls),
    ...(resources?.all.flatMap((each) => routeCalls(each, view)) ?? []),
  ];
  // What a verdict depends on can be in any namespace, so it is looked at again rather than triggered.
  if (calls.length + ingresses.length + terminating.length > 0) view.again(twiceInGrace(view.settings));
  const faults = [
    ...idle,
    ...ingresses.flatMap((each) => closedPorts(each, view)),
    ...(hasConsul ? [...byConsul(calls, view), ...nothingBehind(terminating, view)] : byKubernetes(calls, view)),
  ];
  return [...groupBy(faults, ({ subject }) => subject.uid ?? subject.name).values()].map((own) => {
    const [{ subject }, shown] = [own[0], own.slice(0, MOST_SHOWN)];
    return {
      subject,
      severity: own.every(({ severity }) => severity) ? 'warning' : 'error',
      message: [
        ...unique(shown.map(({ words }) => words)),
        own.length > MOST_SHOWN && `It has ${own.length - MOST_SHOWN} more.`,
      ],
      advice: shown.flatMap(({ advice }) => advice),
      about: [subject.uid ?? subject.name],
      causedBy: own.some(({ outsideMesh }) => outsideMesh) ? OUTAGES : undefined,
      services: unique(own.flatMap(({ services }) => services)),
      upstreams: own.every(({ services }) => services.length > 1)
        ? own.flatMap(({ services }) => services.slice(1))
        : undefined,
      // A route is often applied a little before its Pods are ready.
      forMs: view.settings.graceMs,
    };
  });
}

function listenerCalls({ subject, edit, name, links }: GatewayEntry): GatewayCall[] {
  return links.map(({ service, port }) => ({
    subject,
    edit,
    gateway: name,
    service,
    way: `Its listener on port ${port} leads to`,
  }));
}

function routeCalls(resource: CustomResource, view: View): GatewayCall[] {
  const gateways = unique(resource.route?.parents.flatMap(({ name, missing }) => (missing ? [] : name)) ?? []);
  if (resource.terminating || !/^(HTTP|TCP)Route$/.test(resource.kind)) return [];
  return backendsOf(resource).flatMap((backend) => {
    const target = targetOfBackend(backend, view);
    const way = `Its backend, ${backend.kind} ${backend.namespace}/${backend.name}, stands for`;
    return target
      ? gateways.map((gateway) => ({
          subject: resource,
          edit: onCustomResource('edit', resource),
          gateway,
          way,
          ...target,
        }))
      : [];
  });
}

/** As Consul's controller names it. Undefined where that cannot be seen. The route's status tells of one that is missing. */
function targetOfBackend(backend: RouteBackend, view: View): Pick<GatewayCall, 'service' | 'outside'> | undefined {
  const { kind, namespace, name } = backend;
  if (kind === 'MeshService') {
    const { service } =
      view
        .lastKnown(CUSTOM_RESOURCES)
        ?.all.find((each) => each.service && each.namespace === namespace && each.name === name) ?? {};
    return service && !service.peer ? { service: service.name } : undefined;
  }
  const service =
    kind === 'Service' && inScope(view.settings.scope, namespace) && view.get(SERVICES).store.get(namespace, name);
  if (!service) return undefined;
  const pod = viewOfNamespace(view, namespace)
    .namespace.livePods(service.selector)
    .find(({ injected }) => injected);
  if (pod) return { service: consulName(pod, name) };
  const listed = view.ask(ENDPOINTS, service);
  return { service: name, outside: listed.known && listed.value.size > 0 ? backend : undefined };
}

function byConsul(calls: readonly GatewayCall[], view: CheckView): GatewayFault[] {
  const names = unique(calls.map(({ service }) => service).filter(isPlainName)).toSorted();
  if (names.length === 0) return [];
  if (view.installation().isOn('enable-namespaces'))
    return view.skip("A gateway's services may be in other Consul namespaces.") ?? [];
  const destinations = readOrSkip(view.ask(STANDINGS, names), "Consul's services", view);
  const intentions = readOrSkip(view.ask(INTENTIONS_TO, names), "Consul's intentions", view);
  return calls.flatMap((call) => {
    const standing = destinations?.standing.get(call.service);
    if (standing === 'absent' || standing === 'outside')
      return noInstance(call, standing, nearest(call.service, destinations?.callable ?? []));
    // Intentions apply to the service at which a call ends.
    return (standing === 'mesh' && intentions && denied(call, intentions, view)) || [];
  });
}

/** A terminating gateway or a resolver could still take the calls to that name. */
function byKubernetes(calls: readonly GatewayCall[], view: View): GatewayFault[] {
  const resources = view.lastKnown(CONFIG_RESOURCES)?.all ?? [];
  const isTaken = (service: string): boolean =>
    resources.some(({ type, entry, reroutes, links }) =>
      type.entry === 'terminating-gateway'
        ? links.some((each) => [service, '*'].includes(each.service))
        : reroutes && entry === service,
    );
  return calls.flatMap((call) => (call.outside && !isTaken(call.service) ? noInstance(call, 'outside') : []));
}

function noInstance(call: GatewayCall, standing: Standing, meant?: string): GatewayFault {
  const { subject, edit, gateway, service, way, outside } = call;
  const state = outside
    ? 'whose Pods are outside the mesh'
    : standing === 'outside'
      ? "which is in Consul's catalog, but has no sidecar or terminating gateway"
      : 'which Consul does not have';
  return {
    subject,
    services: [gateway, service],
    outsideMesh: outside !== undefined,
    words: `${way} ${quoted(service)}, ${state}. So it leads to no mesh instance, and those calls fail.${meant && !outside ? ` Did you mean ${quoted(meant)}?` : ''}`,
    advice: [
      outside
        ? step(
            `Give its Pods a sidecar, with the annotation ${consulKey.inject}: "true". To see which they are`,
            sh`kubectl -n ${outside.namespace} describe service ${outside.name}`,
          )
        : `Start ${quoted(service)} with a sidecar, or link it to a terminating gateway.`,
      step('Or send those calls elsewhere', edit),
    ],
  };
}

function denied(
  { subject, gateway, service }: GatewayCall,
  intentions: Intentions,
  view: View,
): GatewayFault | undefined {
  const verdict = isPlainName(gateway) ? verdictOn(gateway, service, intentions) : undefined;
  if (verdict?.allowed !== false) return undefined;
  const denial = { source: gateway, destination: service, intention: verdict.intention };
  const words = `The gateway ${quoted(gateway)} is denied its calls to ${quoted(service)}: ${describeDenial(denial)}`;
  return {
    subject,
    services: [gateway, service],
    words,
    advice: [allow(denial, subject.namespace ?? 'default', intentions, view)],
  };
}
