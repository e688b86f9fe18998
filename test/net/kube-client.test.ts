import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { KubeClient } from '../../src/net/kube/client.ts';
import { fakeServer, kubeconfigText, scratchFile } from '../support/server.ts';

test('a refusal that a proxy has compressed keeps its words', async () => {
  const server = await fakeServer(({ response }) => {
    response.writeHead(403, { 'content-type': 'application/json', 'content-encoding': 'gzip' });
    response.end(gzipSync(JSON.stringify({ message: 'pods is forbidden' })));
  });
  const client = new KubeClient({ kubeconfig: scratchFile('config', kubeconfigText(server)) });
  await expect(client.get('/api/v1/pods')).rejects.toThrow('Kubernetes answered 403: pods is forbidden');
});
