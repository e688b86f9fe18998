// The least that an operator on the library's own informer would do: give each mesh Pod that lacks one a Service.
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';

const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const pods = makeInformer(config, '/api/v1/pods', () => api.listPodForAllNamespaces());
const services = makeInformer(config, '/api/v1/services', () => api.listServiceForAllNamespaces());
await Promise.all([pods.start(), services.start()]);

const selected = new Set(services.list().map(({ metadata, spec }) => `${metadata?.namespace}/${spec?.selector?.app}`));
for (const { metadata: { namespace = '', labels: { app = '' } = {} } = {} } of pods.list()) {
  if (selected.has(`${namespace}/${app}`)) continue;
  const body = { metadata: { name: app }, spec: { clusterIP: 'None', selector: { app } } };
  await api.createNamespacedService({ namespace, body });
}
