// Direct reads of what a call starts from and arrives at, in the mesh or not.
import * as z from 'zod';
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { Backend, CallPod, CallService } from '../../model/calls/ends.ts';
import { isFinishedPhase } from '../../model/kubernetes/pod.ts';
import { jsonAs, validate } from '../../net/http.ts';
import { list } from '../../net/kube/list.ts';
import { readObject } from '../../net/kube/read.ts';
import { many, optional } from '../../net/kube/resource.ts';
import type { Lookup } from '../source.ts';
import { podFields } from './pods/fields.ts';
import { POD_RESOURCE, podSettings } from './pods/projection.ts';
import { serviceFields } from './services/fields.ts';
import { portsOfService } from './services/projection.ts';

interface InNamespace {
  readonly namespace: string;
  readonly name: string;
}

const PODS = { apiVersion: 'v1', plural: 'pods' };
const SERVICES = { apiVersion: 'v1', plural: 'services' };

/** Null is the API server's own word that there is none. */
function oneOf<T>(plural: string, project: (raw: unknown) => T): Lookup<InNamespace, T | null> {
  return {
    name: `one of the ${plural} of a call`,
    permissions: [{ group: '', resources: [plural], verbs: ['get'] }],
    key: ({ namespace, name }) => `${namespace}/${name}`,
    async read(object, { kube }) {
      const raw = await readObject(kube, { apiVersion: 'v1', plural }, object);
      return raw === undefined ? null : project(raw);
    },
  };
}

export const CALL_PODS = oneOf('pods', projectPod);
export const CALL_SERVICES = oneOf('services', projectService);
export const BACKENDS = oneOf('endpoints', projectBackends);

/** The Service or the Pod that has an address, in any namespace. */
export const ADDRESS_HOLDERS: Lookup<string, { service?: CallService; pod?: CallPod }> = {
  name: 'holder of an address',
  permissions: [{ group: '', resources: ['pods', 'services'], verbs: ['list'], clusterWide: true }],
  key: (ip) => ip,
  async read(ip, { kube }) {
    const options = { notOlderThan: '0', onMalformed: (): void => {} };
    // Services can be selected by their address only from Kubernetes 1.31.
    const services = await list(kube, { ...SERVICES, project: projectService, fields: serviceFields }, options);
    const service = services.items.find(({ clusterIp }) => clusterIp === ip);
    if (service) return { service };
    const query = { fieldSelector: `status.podIP=${ip}` };
    const pods = await list(kube, { ...PODS, project: projectPod }, { ...options, query });
    // A Node's address is that of every Pod on the host's network, and of its node ports too.
    return {
      pod: pods.items.find(({ finished, hostNetwork, address }) => !finished && !hostNetwork && address === ip),
    };
  },
};

const securityContext = z.object({ runAsUser: z.number().nullish() }).nullish();
const container = z.object({
  name: z.string().nullish(),
  env: many(z.object({ name: z.string(), value: z.string().nullish() })),
  securityContext,
});
const wholePod = z.object({
  spec: z.object({
    containers: many(container),
    initContainers: many(container),
    securityContext,
    dnsPolicy: z.string().nullish(),
    dnsConfig: z.object({ searches: many(z.string()) }).nullish(),
    hostAliases: many(z.object({ ip: z.string(), hostnames: many(z.string()) })),
  }),
});

const words = many(z.string().trim());
const redirection = z.object({
  ConsulDNSIP: z.string().nullish(),
  ProxyUserID: optional(z.string(), '5995'),
  ExcludeInboundPorts: words,
  ExcludeOutboundPorts: words,
  ExcludeOutboundCIDRs: words,
  ExcludeUIDs: words,
});

function projectPod(raw: unknown): CallPod {
  const parsed = podFields.parse(raw);
  const { namespace, name, uid, labels, annotations } = parsed.metadata;
  const { spec } = validate(wholePod, raw);
  const mesh = POD_RESOURCE.project(raw);
  const variable = spec.initContainers.flatMap(({ env }) => env).find((each) => each.name === REDIRECTION)?.value;
  const rules = jsonAs(redirection, variable ?? annotations[consulKey.redirection] ?? '');
  // Before 1.0 the rules were a script, and only the annotations tell.
  const listed = (what: string): string[] =>
    annotations[`${consulKey.transparentProxy}-exclude-${what}`]?.split(',').map((each) => each.trim()) ?? [];
  const app = spec.containers.find((each) => !/^(consul-dataplane|envoy-sidecar)/.test(each.name ?? ''));
  const { hostNetwork } = parsed.spec;
  // On the host's network, the default policy means the Node's own resolver.
  const policy = spec.dnsPolicy ?? 'ClusterFirst';
  const asksCluster = policy === 'ClusterFirstWithHostNet' || (policy === 'ClusterFirst' && !hostNetwork);
  const inCluster = [`${namespace}.svc.cluster.local`, 'svc.cluster.local', 'cluster.local'];
  return {
    namespace,
    name,
    uid,
    labels,
    address: parsed.status.podIP || undefined,
    hostNetwork,
    finished: isFinishedPhase(parsed.status.phase),
    ports: podSettings(parsed, namespace).ports,
    mesh: mesh?.injected || mesh?.systemPod ? mesh : undefined,
    gateway: mesh?.gateway,
    user: app?.securityContext?.runAsUser ?? spec.securityContext?.runAsUser ?? undefined,
    searches: [...(asksCluster ? inCluster : []), ...(spec.dnsConfig?.searches ?? [])],
    aliases: new Map(spec.hostAliases.flatMap(({ ip, hostnames }) => hostnames.map((each) => [each, ip] as const))),
    consulDns: Boolean(rules?.ConsulDNSIP),
    excluded: {
      inboundPorts: rules?.ExcludeInboundPorts ?? listed('inbound-ports'),
      outboundPorts: rules?.ExcludeOutboundPorts ?? listed('outbound-ports'),
      ranges: rules?.ExcludeOutboundCIDRs ?? listed('outbound-cidrs'),
      users: [rules?.ProxyUserID ?? '5995', ...(rules?.ExcludeUIDs ?? listed('uids'))],
    },
  };
}

const REDIRECTION = 'CONSUL_REDIRECT_TRAFFIC_CONFIG';

function projectService(raw: unknown): CallService & { uid: string } {
  const { metadata, spec } = serviceFields.parse(raw);
  return {
    namespace: metadata.namespace,
    name: metadata.name,
    uid: metadata.uid,
    ports: portsOfService(spec),
    clusterIp: /^(None)?$/.test(spec.clusterIP) ? undefined : spec.clusterIP,
    externalName: spec.type === 'ExternalName' ? spec.externalName : undefined,
  };
}

const addresses = many(
  z.object({
    ip: z.string(),
    hostname: z.string().optional(),
    targetRef: z.object({ kind: z.string().nullish(), name: z.string().optional() }).nullish(),
  }),
);
const endpoints = z.object({ subsets: many(z.object({ addresses, notReadyAddresses: addresses })) });

/** The ready ones come first. */
function projectBackends(raw: unknown): Backend[] {
  const { subsets } = validate(endpoints, raw);
  return [true, false].flatMap((ready) =>
    subsets
      .flatMap((subset) => (ready ? subset.addresses : subset.notReadyAddresses))
      .map(({ ip, hostname, targetRef }) => ({
        ip,
        hostname,
        ready,
        pod: targetRef?.kind === 'Pod' ? targetRef.name : undefined,
      })),
  );
}
