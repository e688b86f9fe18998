import type { ConsulAgent } from '../consul/agent.ts';
import type { Pod } from '../kubernetes/kubelet.ts';
import { connectServices, MANAGER, PREFIX } from './injection.ts';

/** A service or proxy instance on a virtual node. */
export interface Entry {
  Node: string;
  ID: string;
  Service: string;
  Kind?: string;
  Address: string;
  Meta: Record<string, string>;
}

export function virtualNode(pod: Pod): string {
  return `${pod.spec?.nodeName}-virtual`;
}

export async function entriesOn(
  consul: ConsulAgent,
  node: string,
  meta: Record<string, string> = {},
): Promise<Entry[]> {
  const filter = Object.entries(meta).map(([key, value]) => `Meta["${key}"] == "${value}"`);
  const path = `/v1/catalog/node-services/${node}?filter=${encodeURIComponent(filter.join(' and '))}`;
  const answer = await consul.get<{ Services: Omit<Entry, 'Node'>[] | null } | null>(path);
  return (answer?.Services ?? []).map((service) => ({ ...service, Node: node }));
}

/** The entries on all virtual nodes that have the given meta. */
export async function entries(consul: ConsulAgent, meta: Record<string, string>): Promise<Entry[]> {
  const nodes = await consul.get<{ Node: string }[]>('/v1/catalog/nodes?node-meta=synthetic-node:true');
  return (await Promise.all(nodes.map(({ Node }) => entriesOn(consul, Node, meta)))).flat();
}

export function readinessCheck(namespace: string, id: string, ready: boolean) {
  return {
    CheckID: `${namespace}/${id}`,
    Name: 'Kubernetes Readiness Check',
    Type: 'kubernetes-readiness',
    Status: ready ? 'passing' : 'critical',
    ServiceID: id,
  };
}

function annotatedMeta({ metadata }: Pod): Record<string, string> {
  const prefix = `${PREFIX}service-meta-`;
  const pairs = Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith(prefix) && key !== prefix);
  return Object.fromEntries(
    pairs.map(([key, value]) => [key.slice(prefix.length), value === '$POD_NAME' ? metadata.name : value]),
  );
}

/** The bodies of /v1/catalog/register for a Pod's service and its proxy. */
export function registrations(
  pod: Pod,
  kubernetesService: string,
  ready: boolean,
  { port = 0, upstreams = [] as object[], virtual = undefined as object | undefined } = {},
) {
  const { name: podName, namespace, uid } = pod.metadata;
  const names = connectServices(pod);
  const name = (names.length === 1 && names[0]) || kubernetesService;
  const index = Math.max(names.indexOf(kubernetesService), 0);
  const service = { ID: `${podName}-${name}`, Service: name, Port: port };
  const proxy = {
    ID: `${service.ID}-sidecar-proxy`,
    Service: `${name}-sidecar-proxy`,
    Kind: 'connect-proxy',
    Port: 20_000 + index,
    Proxy: {
      DestinationServiceName: name,
      DestinationServiceID: service.ID,
      LocalServicePort: port,
      Upstreams: upstreams,
    },
  };
  const meta = {
    'pod-name': podName,
    'pod-uid': uid,
    'k8s-namespace': namespace,
    'k8s-service-name': kubernetesService,
    'managed-by': MANAGER,
    'synthetic-node': 'true',
    ...annotatedMeta(pod),
  };
  return [service, proxy].map((instance) => ({
    Node: virtualNode(pod),
    Address: pod.status?.hostIP,
    NodeMeta: { 'synthetic-node': 'true' },
    SkipNodeUpdate: true,
    Service: { ...instance, Address: pod.status?.podIP ?? '', TaggedAddresses: virtual && { virtual }, Meta: meta },
    Check: readinessCheck(namespace, instance.ID, ready),
  }));
}
