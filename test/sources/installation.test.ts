import { expect, test } from 'vitest';
import { findInstallation } from '../../src/sources/kubernetes/consul-servers.ts';
import { KubeClient } from '../../src/net/kube/client.ts';
import { fakeServer, kubeconfigText, scratchFile } from '../support/server.ts';

const WEBHOOK = {
  metadata: { name: 'consul-connect-injector', uid: 'u' },
  webhooks: [
    {
      name: 'consul-connect-injector.consul.hashicorp.com',
      clientConfig: { service: { namespace: 'mesh', name: 'a' } },
    },
  ],
};

async function clusterWithServersIn(...namespaces) {
  const pods = namespaces.map((namespace) => ({
    metadata: { namespace, name: 'consul-server-0', uid: namespace, labels: { app: 'consul', component: 'server' } },
    spec: { containers: [{ name: 'consul' }] },
    status: { phase: 'Running' },
  }));
  const server = await fakeServer(({ url, json }) =>
    json({ metadata: { resourceVersion: '1' }, items: url.pathname.endsWith('/pods') ? pods : [WEBHOOK] }),
  );
  return new KubeClient({ kubeconfig: scratchFile('config', kubeconfigText(server)) });
}

test("a team's Pod with a server's labels is not taken for Consul", async () => {
  expect(await findInstallation(await clusterWithServersIn('shop', 'mesh'), {})).toMatchObject({ namespace: 'mesh' });
  await expect(findInstallation(await clusterWithServersIn('shop'), {})).rejects.toThrow("injector's namespace, mesh");
});

test('servers that are apart from the injector are found by their namespace', async () => {
  const found = await findInstallation(await clusterWithServersIn('servers'), { namespace: 'servers' });
  expect(found.namespace).toBe('servers');
});
