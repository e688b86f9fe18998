// What can be wrong with a gateway itself, whichever service it leads to.
import { describePod, step, type LooseStep } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { CheckView, Reported } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import { viewOfNamespace } from '../../engine/namespace-view.ts';
import { targetOf } from '../../model/calls/ports.ts';
import type { CustomResource } from '../../model/kubernetes/custom-resource.ts';
import { isPlainName } from '../../model/mesh/upstreams.ts';
import { CONFIG_ENTRIES } from '../../sources/consul/config-entries.ts';
import { SERVICE_NAMES } from '../../sources/consul/places.ts';
import { CUSTOM_RESOURCES } from '../../sources/kubernetes/custom-resources/index.ts';
import { unique } from '../../util/collections.ts';
import { listOf, quoted } from '../../util/text.ts';
import { readOrSkip } from '../unchecked.ts';
import type { GatewayEntry } from './links.ts';
import { gatewayPods, podsOfGateway } from './pods.ts';

/** As long as a component of the chart gets. */
const GRACE_PERIODS_TO_START = 3;

export interface GatewayFault {
  readonly subject: Reported;
  readonly words: string;
  readonly advice: readonly LooseStep[];
  /** Its gateway, and what it should lead to. */
  readonly services: readonly string[];
  readonly severity?: 'warning';
  /** No condition tells of this: at most, one blames the backend's protocol. */
  readonly outsideMesh?: boolean;
}

export function idleGateways(entries: readonly GatewayEntry[], hasConsul: boolean, view: CheckView): GatewayFault[] {
  const gateways = view.lastKnown(CUSTOM_RESOURCES)?.all.filter(({ gateway }) => gateway) ?? [];
  return [
    ...entries.flatMap((each) => misnamed(each, hasConsul, view) ?? []),
    ...gateways.flatMap((each) => unready(each, view) ?? []),
  ];
}

/** Consul takes an entry of any name, and gives it only to the gateway of that name. */
function misnamed(
  { kind, name, subject }: GatewayEntry,
  hasConsul: boolean,
  view: CheckView,
): GatewayFault | undefined {
  const here = unique(gatewayPods(kind, view).flatMap(({ gateway }) => gateway?.name ?? []));
  // Its Pods may be in another cluster, or be too old to say what they are.
  const names =
    hasConsul && !here.includes(name) && readOrSkip(view.ask(SERVICE_NAMES, undefined), "Consul's services", view);
  if (!names || names.has(name.toLowerCase())) return undefined;
  const others = here.length > 0 ? ` Those that run are ${listOf(here.map(quoted))}.` : '';
  return {
    subject,
    services: [name],
    severity: here.length > 0 ? undefined : 'warning',
    words: `No ${kind} is named ${quoted(name)}, so nothing carries its calls.${others}`,
    advice: [
      step(
        `Give it the name of a gateway in Consul's chart, or add one of this name there. These run`,
        sh`kubectl get pods -A -l component=${kind}`,
      ),
    ],
  };
}

/** A Gateway is `Programmed` once it has Pods, whether or not they run. A container that fails has a finding of its own. */
function unready(gateway: CustomResource, view: View): GatewayFault | undefined {
  const pods = podsOfGateway({ ...gateway, kind: 'api-gateway' }, view);
  const [first] = pods;
  if (!first || pods.some(({ readySince, failures }) => readySince ?? failures)) return undefined;
  const oldest = Math.min(...pods.map(({ createdAt = 0 }) => createdAt));
  if (!view.reached(oldest + GRACE_PERIODS_TO_START * view.settings.graceMs)) return undefined;
  return {
    subject: gateway,
    services: [gateway.name],
    words: `None of its Pods is ready, so its routes lead nowhere. Pod ${first.name} ${first.nodeName ? 'has not started' : 'is not scheduled'}.`,
    advice: [step('Its Events say more', describePod(first))],
  };
}

/** Nothing compares an IngressGateway's ports with those of the chart's Service. */
export function closedPorts({ kind, name, links, subject, edit }: GatewayEntry, view: View): GatewayFault[] {
  const [pod] = podsOfGateway({ kind, name }, view);
  const services = pod && !pod.hostNetwork ? viewOfNamespace(view, pod.namespace).namespace.selecting(pod) : [];
  const open = unique(services.flatMap(({ ports }) => ports.flatMap((port) => targetOf(port, pod?.ports ?? []) ?? [])));
  const closed = unique(links.flatMap(({ port }) => (port === undefined || open.includes(port) ? [] : port)));
  if (open.length === 0 || closed.length === 0) return [];
  return [
    {
      subject,
      services: [name],
      words: `It listens on port ${listOf(closed.map(String))}, and its Service ${listOf(services.map((each) => each.name))} leads only to port ${listOf(open.map(String))}. So no call arrives there.`,
      advice: ["Add the port to the gateway's service.ports in Consul's chart.", step('Or move the listener', edit)],
    },
  ];
}

/** Consul lists a terminating gateway as a passing instance, whether or not anything is behind it. */
export function nothingBehind(entries: readonly GatewayEntry[], view: CheckView): GatewayFault[] {
  if (entries.length === 0 || view.installation().isOn('enable-namespaces')) return [];
  const names = readOrSkip(view.ask(SERVICE_NAMES, undefined), "Consul's services", view);
  const lacking = entries.flatMap((entry) =>
    entry.links.flatMap(({ service }) =>
      !names || !isPlainName(service) || names.has(service.toLowerCase()) ? [] : { ...entry, service },
    ),
  );
  const defaults =
    lacking.length > 0 ? readOrSkip(view.ask(CONFIG_ENTRIES, 'service-defaults'), "Consul's config entries", view) : [];
  const isElsewhere = (service: string): boolean =>
    !defaults || defaults.some((each) => each.Name === service && (each.Destination ?? each.EnvoyExtensions?.length));
  return lacking
    .filter(({ service }) => !isElsewhere(service))
    .map(({ subject, edit, name, service }) => ({
      subject,
      services: [name, service],
      words: `It links ${quoted(service)}, which is neither in Consul's catalog nor a destination of a ServiceDefaults. So calls to it fail.`,
      advice: [
        `Register ${quoted(service)} in the catalog, or give its ServiceDefaults a destination.`,
        step('Or unlink it', edit),
      ],
    }));
}
