// Mesh Pods whose sidecar is a real Envoy. The pinned Consul cannot drive one, so its configuration is a ConfigMap.
import type { V1ConfigMap, V1Pod } from '@kubernetes/client-node';
import { issue } from '../lab/authority.ts';
import { envoyArguments, sidecarFiles, type Upstream } from '../lab/envoy-config.ts';
import { eventually } from '../lab/eventually.ts';
import { collectionPath } from '../lab/kubernetes/kube-api.ts';
import type { Namespace } from '../lab/kubernetes/namespace.ts';
import { waitForPassing } from '../lab/consul/serving.ts';
import { pod, service } from '../lab/kubernetes/workloads.ts';
import type { Cluster } from './cluster.ts';
import { ENVOY_IMAGE } from './images.ts';
import { runnable, waitForReady } from './pods.ts';

export const APP_PORT = 8080;

const FOLDER = '/etc/envoy';
const CA = issue('ca');
const local = (port: number) => ({ host: '127.0.0.1', port });

export interface Callee {
  name: string;
  podIp: string;
  clusterIp: string;
}

/** With a port it is a declared upstream, and with none the transparent proxy carries it. */
type Call = Callee & { port?: number };

function upstreamFor({ name, podIp, clusterIp, port }: Call): Upstream {
  const way = port ? { listen: local(port) } : { virtualIps: [clusterIp] };
  return { service: name, san: name, protocol: 'http', endpoints: [{ host: podIp, port: 20_000 }], ...way };
}

function envoyConfig(namespace: string, name: string, calls: Call[]): V1ConfigMap {
  const files = sidecarFiles(
    {
      service: name,
      admin: local(19_000),
      tls: { ...issue(name, CA, [name]), ca: CA.cert },
      inbound: { protocol: 'http', listen: { host: '0.0.0.0', port: 20_000 }, app: local(APP_PORT) },
      outbound: { listen: local(15_001) },
      upstreams: calls.map(upstreamFor),
    },
    FOLDER,
  );
  const data = Object.fromEntries(Object.entries(files).map(([file, content]) => [file, JSON.stringify(content)]));
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name }, data };
}

/** The Pod as the webhook would inject it, with Envoy in the sidecar's place. The webhook leaves that Pod alone. */
async function withEnvoy({ api }: Cluster, plain: V1Pod): Promise<V1Pod> {
  const { metadata, spec } = await api.request<V1Pod>('POST', `${collectionPath(plain)}?dryRun=All`, plain);
  const { namespace, name, labels, annotations } = metadata!;
  Object.assign(
    spec!.containers.find((each) => each.name === 'consul-dataplane')!,
    {
      image: ENVOY_IMAGE,
      command: ['envoy'],
      args: envoyArguments(FOLDER),
      volumeMounts: [{ name: 'envoy', mountPath: FOLDER }],
    },
  );
  spec!.volumes!.push({ name: 'envoy', configMap: { name } });
  return { apiVersion: 'v1', kind: 'Pod', metadata: { namespace, name, labels, annotations }, spec };
}

/** Starts an HTTP service whose application is this shell script, and returns once its Envoy listens. */
export async function startWithEnvoy(
  cluster: Cluster,
  namespace: Namespace,
  name: string,
  script: string,
  calls: Call[] = [],
): Promise<Callee> {
  const { api, consulServer } = cluster;
  const declared = calls.flatMap((each) => (each.port ? `${each.name}:${each.port}` : [])).join();
  const consul = { 'connect-service-port': `${APP_PORT}`, ...(declared && { 'connect-service-upstreams': declared }) };
  const app = { command: ['sh', '-c', script], ports: [{ containerPort: APP_PORT }] };
  const [{ spec }] = await Promise.all([
    api.create(service(namespace.name, name, { ports: [{ port: 80, targetPort: APP_PORT }] })),
    api.create(envoyConfig(namespace.name, name, calls)),
    consulServer.put('/v1/config', { Kind: 'service-defaults', Name: name, Protocol: 'http' }),
  ]);
  await api.create(await withEnvoy(cluster, pod(namespace.name, name, runnable({ consul }, app))));
  const [{ status }] = await waitForReady(namespace, `app=${name}`);
  await waitForPassing(cluster, name, 1);
  await eventually(`the Envoy of ${name}`, async () =>
    (await logOf(cluster, namespace, name, 'consul-dataplane')).includes('starting workers'),
  );
  return { name, podIp: status!.podIP!, clusterIp: spec!.clusterIP! };
}

export function logOf(cluster: Cluster, namespace: Namespace, name: string, container: string): Promise<string> {
  return cluster.shell(`kubectl logs -n ${namespace.name} ${name} -c ${container}`);
}
