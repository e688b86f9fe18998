import type {
  KubernetesObject,
  V1ContainerPort,
  V1ObjectMeta,
  V1Service,
  V1ServiceSpec,
} from '@kubernetes/client-node';
import type { Settings } from '../lab/consul-k8s/injection.ts';
import type { Lab, Namespace } from '../lab/index.ts';
import { deployment, service, type PodOptions } from '../lab/kubernetes/workloads.ts';

export const IGNORE = 'consul.hashicorp.com/service-ignore';
export const V0 = { version: '0.49.8' };
export const V2 = { version: '2.0.3' };
export const NATIVE = { 'enable-consul-dataplane-as-sidecar': 'true' };
export const HTTP = { name: 'http', containerPort: 8080 };
export const ADMIN = { name: 'admin', containerPort: 9090 };

/** What a team has deployed. The workload is named after its namespace, so that no two share a Consul name. */
export interface Setup {
  title: string;
  injector?: Partial<Settings>;
  /** In order of creation: Services go first, so that their absence is never the fault. */
  objects: (name: string) => KubernetesObject[];
}

export async function deploy(
  lab: Lab,
  name: string,
  { injector = {}, objects }: Omit<Setup, 'title'>,
): Promise<Namespace> {
  const ns = await lab.namespace(name);
  lab.consulK8s.configure(name, injector);
  for (const object of objects(name)) await lab.api.create(object);
  return ns;
}

export function app(name: string, options: PodOptions = {}) {
  return deployment(name, name, options);
}

/** A Service for the Pods of `app`. */
export function front(name: string, suffix = '', spec: Partial<V1ServiceSpec> = {}): V1Service {
  return service(name, name + suffix, { selector: { app: name }, ...spec });
}

export function marked<T extends KubernetesObject>(object: T, metadata: Partial<V1ObjectMeta>): T {
  return { ...object, metadata: Object.assign({}, object.metadata, metadata) };
}

export function listening(...ports: V1ContainerPort[]): PodOptions['spec'] {
  return { containers: [{ name: 'app', image: 'example/app:1', ports }] };
}

export function targeting(...names: string[]): Pick<V1ServiceSpec, 'ports'> {
  return { ports: names.map((name, index) => ({ name, port: 80 + index, targetPort: name })) };
}

export function multiPort(name: string) {
  const consul = {
    'connect-service': `${name},${name}-admin`,
    'connect-service-port': '8080,9090',
    'transparent-proxy': 'false',
  };
  return app(name, { consul, spec: listening(HTTP, ADMIN) });
}
