// The Pods of every benchmark: about 9 KB of JSON each, as the API server returns them.
import { createHash } from 'node:crypto';
import type { V1Container, V1Pod, V1Service } from '@kubernetes/client-node';
import { defaultSettings, injectionPatch } from '../lab/consul-k8s/injection.ts';
import { pod, service } from '../lab/index.ts';

export const REPLICAS = 10;
const PODS_PER_NAMESPACE = 500;

export function namespaceOf(index: number): string {
  return `team-${Math.floor(index / PODS_PER_NAMESPACE)}`;
}

export function workloadOf(index: number): string {
  return `app-${Math.floor(index / REPLICAS)}`;
}

export function uidOf(text: string): string {
  return createHash('md5')
    .update(text)
    .digest('hex')
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

function container(): V1Container {
  const probe = { httpGet: { path: '/healthz', port: 'http' } };
  return {
    name: 'app',
    image: 'example/app:1.16.0',
    ports: [{ name: 'http', containerPort: 8080 }],
    env: Array.from({ length: 11 }, (_, index) => ({
      name: `SETTING_NUMBER_${index}`,
      value: `a value of some length ${index}`,
    })),
    resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } },
    readinessProbe: probe,
    livenessProbe: probe,
  };
}

/** A bare Pod, as the injector leaves it. */
export function meshPod(namespace: string, name: string, app = name, upstreams = 'database:5432,cache:6379'): V1Pod {
  const plain = pod(namespace, name, {
    labels: { app, 'app.kubernetes.io/part-of': namespace, 'app.kubernetes.io/version': '1.16.0' },
    consul: { 'connect-service-upstreams': upstreams },
    spec: { containers: [container()] },
  });
  const { metadata = {}, spec = {} } = plain;
  for (const { path, value } of injectionPatch(plain, defaultSettings) as { path: string; value: unknown }[]) {
    const [, part, field = ''] = path.split('/');
    Object.assign(part === 'spec' ? spec : metadata, { [field]: value });
  }
  return plain;
}

/** One replica of a workload that has its Service. */
export function fleetPod(index: number, suffix = ''): V1Pod {
  const app = workloadOf(index);
  const hash = uidOf(app).slice(0, 8);
  const replica = meshPod(namespaceOf(index), `${app}-${hash}-${index}${suffix}`, app);
  const owner = {
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    name: `${app}-${hash}`,
    uid: uidOf(app),
    controller: true,
  };
  const labels = { ...replica.metadata?.labels, 'pod-template-hash': hash };
  Object.assign(replica.metadata ?? {}, { labels, ownerReferences: [owner] });
  return replica;
}

export function fleetService(index: number): V1Service {
  return service(namespaceOf(index), workloadOf(index));
}
