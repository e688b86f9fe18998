// The workloads of Consul's chart, with the names, labels and annotations that its templates give them.
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { deployment, type PodOptions, service, serviceAccount, statefulSet } from '../kubernetes/workloads.ts';
import { imageOf } from './deployed.ts';
import { MANAGER, PREFIX } from './injection.ts';

export const HOME = 'consul';
export const CHART_GATEWAYS = ['ingress-gateway', 'mesh-gateway', 'terminating-gateway'] as const;

/** The Service's port, the Pod's that it leads to, and the one that is registered in Consul. */
export const GATEWAY_PORTS = {
  'ingress-gateway': [8080, 8080, 21_000],
  'mesh-gateway': [443, 8443, 8443],
  'terminating-gateway': [80, 8443, 8443],
} as const;

const labelsOf = (component: string) => ({ app: 'consul', chart: 'consul-helm', release: 'consul', component });

function part(make: typeof deployment | typeof statefulSet, component: string, options: PodOptions) {
  const object = make(HOME, `consul-${component}`, {
    ...options,
    labels: { ...labelsOf(component), ...options.labels },
    consul: { 'connect-inject': 'false', ...options.consul },
  });
  object.metadata!.labels = { ...labelsOf(component), heritage: 'Helm' };
  return object;
}

function program(name: string, words: string, version: string): V1Container {
  return { name, image: imageOf(version), command: ['/bin/sh', '-ec', `exec consul-k8s-control-plane ${words}`] };
}

export function servers(replicas: number, spec: PodOptions['spec'] = {}) {
  const containers = [{ name: 'consul', image: 'hashicorp/consul', ports: [{ name: 'http', containerPort: 8500 }] }];
  const object = part(statefulSet, 'server', { replicas, spec: { containers, ...spec } });
  Object.assign(object.spec!, { podManagementPolicy: 'Parallel' });
  return object;
}

/** The injector, its certificate manager, and catalog sync. */
export function controllers(version: string) {
  const programs = {
    'connect-injector': ['sidecar-injector', 'inject-connect -default-inject=false -allow-k8s-namespace="*"'],
    'webhook-cert-manager': ['webhook-cert-manager', 'webhook-cert-manager'],
    'sync-catalog': ['sync-catalog', 'sync-catalog -consul-node-name=k8s-sync -add-k8s-namespace-suffix'],
  } as const;
  return Object.entries(programs).map(([component, [name, words]]) =>
    part(deployment, component, { spec: { containers: [program(name, words, version)] } }),
  );
}

export function gateway(kind: (typeof CHART_GATEWAYS)[number], version: string) {
  const [name, [port, targetPort]] = [`consul-${kind}`, GATEWAY_PORTS[kind]];
  const pods = part(deployment, kind, {
    labels: { [`${PREFIX}connect-inject-managed-by`]: MANAGER },
    consul: { 'gateway-kind': kind, 'gateway-consul-service-name': kind },
    spec: {
      serviceAccountName: name,
      initContainers: [program(`${kind}-init`, `connect-init -gateway-kind=${kind}`, version)],
      containers: [{ name: kind, image: 'consul-dataplane:1', ports: [{ containerPort: targetPort }] }],
    },
  });
  const selector = { app: 'consul', release: 'consul', component: kind };
  return [serviceAccount(HOME, name), service(HOME, name, { selector, ports: [{ port, targetPort }] }), pods];
}

export function isReady({ metadata, status }: V1Pod): boolean {
  const ready = status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
  return Boolean(ready) && !metadata?.deletionTimestamp;
}
