import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { text } from 'node:stream/consumers';
import type { V1MutatingWebhookConfiguration, V1Pod } from '@kubernetes/client-node';
import type { ControlPlane } from '../kubernetes/control-plane.ts';
import { eventually } from '../eventually.ts';
import type { KubeApi } from '../kubernetes/kube-api.ts';
import { pod } from '../kubernetes/workloads.ts';
import { annotation, injectionPatch, type SettingsFor } from './injection.ts';

const PORT = 9443;

/** The chart's selector leaves out the first five, and the program the last. */
const SKIPPED_NAMESPACES = [
  'kube-system',
  'local-path-storage',
  'openebs',
  'gmp-system',
  'gke-managed-cim',
  'kube-public',
];

async function review(api: KubeApi, settingsFor: SettingsFor, message: IncomingMessage): Promise<object> {
  const { request }: { request: { uid: string; namespace: string; object: V1Pod } } = JSON.parse(await text(message));
  try {
    const namespace = await api.get(`/api/v1/namespaces/${request.namespace}`);
    const patch = injectionPatch(request.object, settingsFor(request.namespace), namespace.metadata.labels);
    const encoded = Buffer.from(JSON.stringify(patch)).toString('base64');
    return { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch: encoded };
  } catch (error) {
    return { uid: request.uid, allowed: false, status: { code: 400, message: String(error) } };
  }
}

function configuration(url: string, ca: string): V1MutatingWebhookConfiguration {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'consul-connect-injector' },
    webhooks: [
      {
        name: 'consul-connect-injector.consul.hashicorp.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 30,
        clientConfig: { url, caBundle: Buffer.from(ca).toString('base64') },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
        objectSelector: { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['consul'] }] },
        namespaceSelector: {
          matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: SKIPPED_NAMESPACES }],
        },
      },
    ],
  };
}

/** On the API server's address, its certificate serves the webhook too. */
export function webhookUrl({ address }: ControlPlane): string {
  return `https://${address}:${PORT}/mutate`;
}

export async function serveWebhook(controlPlane: ControlPlane, settingsFor: SettingsFor): Promise<Server> {
  const { api, address } = controlPlane;
  const server = createServer(controlPlane.servingCertificate(), (request, reply) => {
    // A connection that was in its handshake outlives the server's close, and the API server would go on using it.
    if (!server.listening) return void reply.destroy();
    review(api, settingsFor, request).then(
      (response) =>
        reply
          .setHeader('content-type', 'application/json')
          .end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response })),
      () => reply.destroy(),
    );
  }).unref();
  // Closing an idle connection could race with the API server's next call, and fail a Pod's creation.
  server.keepAliveTimeout = 0;
  await once(server.listen(PORT, address), 'listening');
  return server;
}

/** Returns once the API server calls the webhook, with the version that it stamps on Pods. */
export async function registerWebhook(controlPlane: ControlPlane, assertRunning?: () => void): Promise<string> {
  await controlPlane.api.create(configuration(webhookUrl(controlPlane), controlPlane.servingCertificate().cert));
  return probeWebhook(controlPlane.api, assertRunning);
}

export function probeWebhook(api: KubeApi, assertRunning?: () => void): Promise<string> {
  return eventually('the webhook to be called', async () => {
    assertRunning?.();
    const admitted = await api.request<V1Pod>(
      'POST',
      '/api/v1/namespaces/default/pods?dryRun=All',
      pod('default', 'probe'),
    );
    if (!annotation(admitted, 'connect-inject-status')) return undefined;
    return /\d+\.\d+\.\d+/.exec(annotation(admitted, 'connect-k8s-version') ?? '')?.[0] ?? '0';
  });
}
