import type { Silence } from '../../consul-k8s/annotations.ts';
import type { StatusCondition } from '../kubernetes/custom-resource.ts';
import type { Intention } from './intention.ts';

export const CONFIG_GROUP = 'consul.hashicorp.com';
export const CONFIG_API_VERSION = `${CONFIG_GROUP}/v1alpha1`;
export const FINALIZER = `finalizers.${CONFIG_GROUP}`;

/** Whether the controller has given a terminating gateway's role its policies. */
export const ACL_CONDITION = 'ConsulACLsSynced';

export interface ConfigKind {
  readonly kind: string;
  readonly plural: string;
  /** As Consul calls it. */
  readonly entry: string;
  /** Where namespaces are mirrored, each has entries of this kind of its own. */
  readonly mirrored?: boolean;
  readonly clusterScoped?: boolean;
}

export const CONFIG_KINDS: readonly ConfigKind[] = [
  { kind: 'ControlPlaneRequestLimit', plural: 'controlplanerequestlimits', entry: 'control-plane-request-limit' },
  { kind: 'ExportedServices', plural: 'exportedservices', entry: 'exported-services' },
  { kind: 'IngressGateway', plural: 'ingressgateways', entry: 'ingress-gateway', mirrored: true },
  { kind: 'JWTProvider', plural: 'jwtproviders', entry: 'jwt-provider' },
  { kind: 'Mesh', plural: 'meshes', entry: 'mesh' },
  { kind: 'ProxyDefaults', plural: 'proxydefaults', entry: 'proxy-defaults' },
  { kind: 'RateLimit', plural: 'ratelimits', entry: 'rate-limit', clusterScoped: true },
  { kind: 'SamenessGroup', plural: 'samenessgroups', entry: 'sameness-group' },
  { kind: 'ServiceDefaults', plural: 'servicedefaults', entry: 'service-defaults', mirrored: true },
  { kind: 'ServiceIntentions', plural: 'serviceintentions', entry: 'service-intentions', mirrored: true },
  { kind: 'ServiceResolver', plural: 'serviceresolvers', entry: 'service-resolver', mirrored: true },
  { kind: 'ServiceRouter', plural: 'servicerouters', entry: 'service-router', mirrored: true },
  { kind: 'ServiceSplitter', plural: 'servicesplitters', entry: 'service-splitter', mirrored: true },
  { kind: 'TerminatingGateway', plural: 'terminatinggateways', entry: 'terminating-gateway', mirrored: true },
];

/** A service of a terminating gateway, or of an ingress gateway's listener on this port. */
export interface GatewayLink {
  readonly service: string;
  readonly port?: number;
}

/** Where a route, a split, a redirect or a listener sends calls. Only a listener has a protocol of its own. */
export interface EntryTarget {
  readonly service: string;
  readonly subset?: string;
  readonly protocol?: string;
}

/** One of consul-k8s's resources that stands for a config entry. */
export interface ConfigResource {
  readonly type: ConfigKind;
  readonly namespace?: string;
  readonly name: string;
  readonly uid: string;
  /** The entry's name: its own, or the destination of a ServiceIntentions. */
  readonly entry: string;
  /** The Consul namespace of that destination. */
  readonly destinationNamespace: string | undefined;
  /** What a ServiceDefaults or ProxyDefaults sets. */
  readonly protocol: string | undefined;
  readonly intentions: readonly Intention[];
  /** A router, a splitter, or a resolver that redirects: calls to its name may end at another service. */
  readonly reroutes: boolean;
  readonly links: readonly GatewayLink[];
  readonly targets: readonly EntryTarget[];
  /** Of a ServiceResolver. */
  readonly subsets: readonly string[];
  /** A ServiceDefaults that stands for a service outside the mesh. */
  readonly external: boolean;
  /** Only in files, where no webhook has judged it yet. */
  readonly manifest?: unknown;
  /** Those that an ExportedServices exports to. */
  readonly peers: readonly string[];
  /** A ServiceDefaults or ProxyDefaults lets a call to a Pod's own address through. */
  readonly takesPodAddresses: boolean;
  readonly createdAt: number;
  /** Undefined once it is synced. `since` is the earliest that it can have been waiting. */
  readonly unsynced: { readonly since: number; readonly reason: string; readonly words: string } | undefined;
  /** Its other conditions that are bad. */
  readonly failures: readonly StatusCondition[];
  readonly deletedAt: number | undefined;
  readonly finalizers: readonly string[];
  readonly silenced: readonly Silence[];
}

export interface ConfigResources {
  readonly all: readonly ConfigResource[];
  /** They come from files, which have no status, and may be any part of any number of clusters. */
  readonly declared: boolean;
  /** In files: the services that they define. */
  readonly defined?: Pick<ReadonlySet<string>, 'has'>;
  /** The plurals that may not be listed, in one namespace or in all. */
  readonly refused: readonly string[];
  /** Those that cannot be made out, by kind and name. */
  readonly malformed: readonly string[];
}

/** Consul accepts it only for a service whose protocol is of the HTTP family. */
export function needsHttp({ type: { kind }, intentions }: ConfigResource): boolean {
  return kind === 'ServiceRouter' || kind === 'ServiceSplitter' || intentions.some(({ action }) => action === 'l7');
}

export function isHttp(protocol: string): boolean {
  return /^(http|http2|grpc)$/i.test(protocol);
}
