// The fastest that any operator could be: a Service for each new Pod, with no look-up and no check.
import { createInterface } from 'node:readline';
import { KubeApi } from '../../lab/kubernetes/kube-api.ts';

const { URL = '', CA = '', TOKEN = '' } = process.env;
const api = new KubeApi(URL, CA, TOKEN);
const { metadata } = await api.get('/api/v1/pods?limit=1');
const watch = await api.open('GET', `/api/v1/pods?watch=1&resourceVersion=${metadata.resourceVersion}`);
console.log('watching');
for await (const line of createInterface({ input: watch })) {
  const { type, object }: { type: string; object: { metadata: { namespace: string; name: string } } } =
    JSON.parse(line);
  const { namespace, name } = object.metadata;
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace, name },
    spec: { clusterIP: 'None', selector: { app: name } },
  };
  if (type === 'ADDED') await api.create(service);
}
