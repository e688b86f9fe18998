// The part of consul-k8s's webhook that matters only where containers run: the sidecar's memory limit.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import type { V1MutatingWebhookConfiguration, V1Pod } from '@kubernetes/client-node';
import { annotation } from '../lab/consul-k8s/injection.ts';
import type { ControlPlane } from '../lab/kubernetes/control-plane.ts';

const PORT = 9444;
/** Of the namespaces in which it acts. */
export const LIMITED = { 'sidecar-limits': 'true' };

function reply(body: string): string {
  const { request }: { request: { uid: string; object: V1Pod } } = JSON.parse(body);
  const memory = annotation(request.object, 'sidecar-proxy-memory-limit');
  const index = request.object.spec?.containers.findIndex(({ name }) => name === 'consul-dataplane') ?? -1;
  const limit = { op: 'add', path: `/spec/containers/${index}/resources`, value: { limits: { memory } } };
  const patch = Buffer.from(JSON.stringify(memory && index >= 0 ? [limit] : [])).toString('base64');
  const response = { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch };
  return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response });
}

/** Webhooks are called in order of name, so this one comes after the injector. */
export async function serveSidecarLimits(controlPlane: ControlPlane): Promise<void> {
  const { api, address } = controlPlane;
  const certificate = controlPlane.servingCertificate();
  const server = createServer(certificate, (request, response) => {
    text(request).then(
      (body) => response.setHeader('content-type', 'application/json').end(reply(body)),
      () => response.destroy(),
    );
  }).unref();
  server.keepAliveTimeout = 0;
  await once(server.listen(PORT, address), 'listening');
  await api.create<V1MutatingWebhookConfiguration>({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'sidecar-limits' },
    webhooks: [
      {
        name: 'sidecar-limits.meshhealth.invalid',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { url: `https://${address}:${PORT}`, caBundle: Buffer.from(certificate.cert).toString('base64') },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
        namespaceSelector: { matchLabels: LIMITED },
      },
    ],
  });
}
