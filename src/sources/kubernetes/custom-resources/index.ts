// Every kind of Consul's API group but its config entries, and the Gateway API's. Kinds are found by discovery.
import { CONFIG_GROUP, CONFIG_KINDS } from '../../../model/consul/config-entry.ts';
import {
  consulsOwn,
  EARLIER_CONTROLLER,
  GATEWAY_GROUP,
  type CustomResource,
} from '../../../model/kubernetes/custom-resource.ts';
import { inScope, requestNamespaces } from '../../../model/kubernetes/scope.ts';
import type { KubeClient } from '../../../net/kube/client.ts';
import { polled, twiceInGrace } from '../../polled.ts';
import type { Clients, Lookup, Source } from '../../source.ts';
import { kindsOfGroup, listKinds, type Listed, type LongLists, type ServedKind } from '../kinds.ts';
import { projectResource } from './projection.ts';

const GATEWAY_KINDS = ['gateways', 'grpcroutes', 'httproutes', 'tcproutes', 'tlsroutes', 'udproutes'];

/** No controller writes their status, and nothing else of them is read. */
const SETTINGS = /^(GatewayClassConfig|Route(Retry|Timeout)Filter|ReferenceGrant)$/;

/** Kinds come and go far less often than their objects change. */
const POLLS_A_DISCOVERY = 4;

export interface CustomResources extends Listed<CustomResource> {
  /** A sentence for each part that is not installed, or not judged. */
  readonly unjudged: readonly string[];
}

export const CUSTOM_RESOURCES: Source<CustomResources, undefined> = {
  name: 'resources',
  title: "Consul's custom resources and the Gateway API's",
  permissions: [
    { group: CONFIG_GROUP, resources: ['*'], verbs: ['list'] },
    { group: CONFIG_GROUP, resources: ['customgatewayclasses', 'registrations'], verbs: ['list'], clusterWide: true },
    { group: GATEWAY_GROUP, resources: GATEWAY_KINDS, verbs: ['list'] },
    { group: GATEWAY_GROUP, resources: ['gatewayclasses'], verbs: ['list'], clusterWide: true },
  ],
  optional: true,
  watch(clients, changed) {
    let [kinds, polls]: [readonly ServedKind[], number] = [[], 0];
    const long: LongLists<CustomResource> = new Map();
    const poll = async (signal: AbortSignal): Promise<CustomResources> => {
      if (polls % POLLS_A_DISCOVERY === 0) kinds = await discover(clients.kube, signal);
      polls++;
      return readResources(kinds, clients, signal, long);
    };
    const initial = { all: [], refused: [], malformed: [], unjudged: [] };
    return polled({ name: 'resources', everyMs: twiceInGrace(clients.settings), initial }, poll, changed);
  },
  read: async (clients) => readResources(await discover(clients.kube), clients),
};

/** The same in one namespace or in all, whichever are being checked. */
export const RESOURCES_IN: Lookup<string | undefined, CustomResources> = {
  name: 'list of custom resources',
  permissions: CUSTOM_RESOURCES.permissions,
  key: (namespace) => namespace ?? '',
  async read(namespace, clients) {
    const scope = { namespaces: namespace === undefined ? undefined : [namespace], excluded: [] };
    return readResources(await discover(clients.kube), { ...clients, settings: { ...clients.settings, scope } });
  },
};

async function discover(kube: KubeClient, signal?: AbortSignal): Promise<ServedKind[]> {
  const consuls = await kindsOfGroup(kube, CONFIG_GROUP, signal);
  const gateways = await kindsOfGroup(kube, GATEWAY_GROUP, signal);
  return [
    ...consuls.filter(({ kind }) => !SETTINGS.test(kind) && !CONFIG_KINDS.some((each) => each.kind === kind)),
    ...gateways.filter(({ plural }) => plural === 'gatewayclasses' || GATEWAY_KINDS.includes(plural)),
  ];
}

async function readResources(
  kinds: readonly ServedKind[],
  { kube, settings: { scope } }: Clients,
  signal?: AbortSignal,
  long?: LongLists<CustomResource>,
): Promise<CustomResources> {
  const toList = kinds.map((kind) => ({
    ...kind,
    namespaces: kind.namespaced ? requestNamespaces(scope) : [undefined],
    project: (raw: unknown) => projectResource(kind, raw),
  }));
  const listed = await listKinds(kube, toList, signal, long);
  const hasGateways = kinds.some(({ kind }) => kind === 'Gateway');
  const seesGateways = hasGateways && !listed.refused.includes('gateways');
  const all = consulsOwn(listed.all, (namespace) => seesGateways && (scope.namespaces?.includes(namespace) ?? true));
  return {
    ...listed,
    all: all.filter(({ namespace }) => namespace === undefined || inScope(scope, namespace)),
    unjudged: [
      ...(hasGateways ? [] : ["The Gateway API's CRDs are not installed."]),
      ...(listed.all.some(({ controller }) => controller === EARLIER_CONTROLLER)
        ? ['The Gateways of the separate Consul API Gateway controller are not judged.']
        : []),
    ],
  };
}
