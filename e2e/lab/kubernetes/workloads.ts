import type {
  V1CronJob,
  V1DaemonSet,
  V1Deployment,
  V1Job,
  V1Pod,
  V1PodSpec,
  V1Service,
  V1ServiceAccount,
  V1ServiceSpec,
  V1StatefulSet,
} from '@kubernetes/client-node';

export interface PodOptions {
  /** Default: `app=<name>`. */
  labels?: Record<string, string>;
  /** consul-k8s annotations without their prefix. `connect-inject` defaults to "true". */
  consul?: Partial<Record<string, string>>;
  annotations?: Record<string, string>;
  spec?: Partial<V1PodSpec>;
  image?: string;
  replicas?: number;
}

function head(apiVersion: string, kind: string, namespace: string, name: string) {
  return { apiVersion, kind, metadata: { namespace, name } };
}

function template(name: string, options: PodOptions, restartPolicy = 'Always') {
  const { labels = { app: name }, image = 'example/app:1' } = options;
  const consul = Object.entries<string>({ 'connect-inject': 'true', ...options.consul });
  const annotations = Object.fromEntries(consul.map(([key, value]) => [`consul.hashicorp.com/${key}`, value]));
  return {
    metadata: { labels, annotations: { ...annotations, ...options.annotations } },
    spec: { restartPolicy, containers: [{ name: 'app', image, ports: [{ containerPort: 80 }] }], ...options.spec },
  };
}

function selected(name: string, options: PodOptions) {
  const pods = template(name, options);
  return { selector: { matchLabels: pods.metadata.labels }, template: pods };
}

export function pod(namespace: string, name: string, options: PodOptions = {}): V1Pod {
  const { metadata, spec } = template(name, options);
  return { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, namespace, name }, spec };
}

export function deployment(namespace: string, name: string, options: PodOptions = {}): V1Deployment {
  const spec = { replicas: options.replicas ?? 1, ...selected(name, options) };
  return { ...head('apps/v1', 'Deployment', namespace, name), spec };
}

export function statefulSet(namespace: string, name: string, options: PodOptions = {}): V1StatefulSet {
  const spec = { replicas: options.replicas ?? 1, ...selected(name, options) };
  return { ...head('apps/v1', 'StatefulSet', namespace, name), spec };
}

export function daemonSet(namespace: string, name: string, options: PodOptions = {}): V1DaemonSet {
  return { ...head('apps/v1', 'DaemonSet', namespace, name), spec: selected(name, options) };
}

export function job(namespace: string, name: string, options: PodOptions = {}): V1Job {
  return { ...head('batch/v1', 'Job', namespace, name), spec: { template: template(name, options, 'Never') } };
}

/** Suspended, so that it runs only when a scenario says so: see `Namespace.runCronJob`. */
export function cronJob(namespace: string, name: string, options: PodOptions = {}): V1CronJob {
  const jobTemplate = { spec: { template: template(name, options, 'Never') } };
  return {
    ...head('batch/v1', 'CronJob', namespace, name),
    spec: { schedule: '0 3 * * *', suspend: true, jobTemplate },
  };
}

/** A user's own Service, which selects `app=<name>` unless told otherwise. */
export function service(namespace: string, name: string, spec: Partial<V1ServiceSpec> = {}): V1Service {
  return {
    ...head('v1', 'Service', namespace, name),
    spec: { selector: { app: name }, ports: [{ port: 80 }], ...spec },
  };
}

export function serviceAccount(namespace: string, name: string): V1ServiceAccount {
  return head('v1', 'ServiceAccount', namespace, name);
}
