import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { text } from 'node:stream/consumers';
import type { V1MutatingWebhookConfiguration, V1Pod } from '@kubernetes/client-node';
import type { ControlPlane } from '../control-plane.ts';
import { eventually } from '../eventually.ts';
import type { KubeApi } from '../kube-api.ts';
import { pod } from '../workloads.ts';
import { annotation, injectionPatch, type Settings } from './injection.ts';

const PORT = 9443;

export const SKIPPED_NAMESPACES = ['kube-system', 'kube-public', 'local-path-storage'];

type SettingsFor = (namespace: string) => Settings;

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

/** Serves the mutating webhook, and returns once the API server calls it. */
export async function startWebhook(controlPlane: ControlPlane, settingsFor: SettingsFor): Promise<Server> {
  const { api, address } = controlPlane;
  // On the API server's address, its certificate serves here too.
  const certificate = controlPlane.servingCertificate();
  const server = createServer(certificate, (request, reply) => {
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

  await api.create(configuration(`https://${address}:${PORT}/mutate`, certificate.cert));
  await eventually('the webhook to be called', async () => {
    const path = '/api/v1/namespaces/default/pods?dryRun=All';
    return annotation(await api.request('POST', path, pod('default', 'probe')), 'connect-inject-status');
  });
  return server;
}
