import type { ConsulAgent } from '../consul.ts';
import type { Pod } from '../kubelet.ts';
import { annotation, atLeast, connectServices, MANAGER } from './injection.ts';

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

/** Whether registering this Pod indexes out of range in consul-k8s before 2.0. */
export function crashesController(pod: Pod, kubernetesService: string): boolean {
  const ports = annotation(pod, 'connect-service-port')?.split(',') ?? [];
  const indexesPorts = ports.length > 1 && !atLeast(annotation(pod, 'consul-k8s-version') ?? 'v0', 'v2.0');
  if (indexesPorts && ports[connectServices(pod).indexOf(kubernetesService)] === undefined) return true;
  const upstreams = annotation(pod, 'connect-service-upstreams')?.split(',') ?? [];
  return upstreams.some((upstream) => {
    const parts = upstream.trim().split(':');
    return parts.length < (parts[0] === 'prepared_query' ? 3 : 2);
  });
}

function servicePort(pod: Pod, index: number): number {
  const port = annotation(pod, 'connect-service-port')?.split(',')[index];
  const named = pod.spec?.containers.flatMap(({ ports }) => ports ?? []).find(({ name }) => name && name === port);
  return named?.containerPort ?? (Number(port) || 0);
}

/** The bodies of /v1/catalog/register for a Pod's service and its proxy. */
export function registrations(pod: Pod, kubernetesService: string, ready: boolean) {
  const { name: podName, namespace, uid } = pod.metadata;
  const names = connectServices(pod);
  const name = (names.length === 1 && names[0]) || kubernetesService;
  const index = Math.max(names.indexOf(kubernetesService), 0);
  const service = { ID: `${podName}-${name}`, Service: name, Port: servicePort(pod, index) };
  const proxy = {
    ID: `${service.ID}-sidecar-proxy`,
    Service: `${name}-sidecar-proxy`,
    Kind: 'connect-proxy',
    Port: 20_000 + index,
    Proxy: { DestinationServiceName: name, DestinationServiceID: service.ID },
  };
  const meta = {
    'pod-name': podName,
    'pod-uid': uid,
    'k8s-namespace': namespace,
    'k8s-service-name': kubernetesService,
    'managed-by': MANAGER,
    'synthetic-node': 'true',
  };
  return [service, proxy].map((instance) => ({
    Node: virtualNode(pod),
    Address: pod.status?.hostIP,
    NodeMeta: { 'synthetic-node': 'true' },
    SkipNodeUpdate: true,
    Service: { ...instance, Address: pod.status?.podIP, Meta: meta },
    Check: {
      CheckID: `${namespace}/${instance.ID}`,
      Name: 'Kubernetes Readiness Check',
      Type: 'kubernetes-readiness',
      Status: ready ? 'passing' : 'critical',
      ServiceID: instance.ID,
    },
  }));
}
