// The stand-in as the chart installs it: with Deployments, on whose Pods the webhook and its certificate depend.
import type { V1Pod } from '@kubernetes/client-node';
import { eventually } from '../eventually.ts';
import type { Lab } from '../index.ts';
import { Reconciler } from '../kubernetes/reconciler.ts';
import { Watched } from '../kubernetes/watched.ts';
import { deployment } from '../kubernetes/workloads.ts';
import type { ConsulK8s } from './index.ts';

export const HOME = 'platform';
export const INJECTOR = 'consul-connect-injector';
const WEBHOOK = `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${INJECTOR}`;

export const imageOf = (version: string) => `hashicorp/consul-k8s-control-plane:${version}`;

function component(name: string, label: string, script: string, version: string) {
  const labels = { app: 'consul', release: 'consul', component: label };
  const containers = [{ name: 'main', image: imageOf(version), command: ['/bin/sh', '-ec', script] }];
  const object = deployment(HOME, name, { labels, consul: { 'connect-inject': 'false' }, spec: { containers } });
  return Object.assign(object, { metadata: { namespace: HOME, name, labels } });
}

export function injectorDeployment(version: string) {
  const script = ['exec consul-k8s-control-plane inject-connect', '-default-inject=false', '-allow-k8s-namespace="*"'];
  return component(INJECTOR, 'connect-injector', script.join(' \\\n  '), version);
}

export async function setBundle(lab: Lab, pem: string): Promise<void> {
  const path = '/webhooks/0/clientConfig/caBundle';
  const patch = [{ op: 'add', path, value: Buffer.from(pem).toString('base64') }];
  await lab.api.request('PATCH', WEBHOOK, patch, 'application/json-patch+json');
}

/** Resolves once the injector is available, with a function that ends the watch. */
export async function deployInjector(lab: Lab): Promise<() => void> {
  const standIn = lab.consulK8s as ConsulK8s;
  const { version } = standIn.settings;
  const managers = new Set<string>();
  const ready = (label: string) =>
    [...pods.objects.values()].filter(
      ({ metadata, status }) =>
        metadata.labels?.component === label &&
        !metadata.deletionTimestamp &&
        status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True'),
    );
  const reconciler = new Reconciler(async () => {
    await standIn.setUp(ready('connect-injector').length > 0);
    // The certificate manager writes the bundle when it starts.
    for (const { metadata } of ready('webhook-cert-manager')) {
      if (!managers.has(metadata.uid)) await setBundle(lab, lab.controlPlane.servingCertificate().cert);
      managers.add(metadata.uid);
    }
  });
  await lab.namespace(HOME);
  const pods = new Watched<V1Pod>(lab.api, `/api/v1/namespaces/${HOME}/pods`, () => reconciler.add('all'));
  await lab.api.create(injectorDeployment(version));
  await lab.api.create(
    component('consul-webhook-cert-manager', 'webhook-cert-manager', 'webhook-cert-manager', version),
  );
  await lab.kubectl('-n', HOME, 'rollout', 'status', 'deployment', INJECTOR);
  await eventually('the certificate manager to start', () => managers.size > 0);
  return () => {
    pods.stop();
    reconciler.stop();
  };
}
