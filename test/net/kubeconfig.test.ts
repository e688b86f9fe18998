// What e2e/net/kubeconfig.test.ts cannot put beside kubectl without root or a name server.
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { proxyFromEnvironment } from '../../src/net/proxy.ts';
import { KubeClient } from '../../src/net/kube/client.ts';
import { Connection, proxyOf } from '../../src/net/kube/connection.ts';
import { loadKubeconfig } from '../../src/net/kube/kubeconfig.ts';
import { fakeServer, kubeconfigText, scratchFile } from '../support/server.ts';

const OTHER = 'https://other.example';

describe('in a Pod', () => {
  function pod(variables = {}) {
    const mounts = dirname(scratchFile('token', 'secret'));
    writeFileSync(join(mounts, 'namespace'), 'mesh\n');
    const env = { HOME: mounts, KUBERNETES_SERVICE_HOST: 'fd00::1', KUBERNETES_SERVICE_PORT: '443', ...variables };
    return { mounts, env, load: (target = {}) => loadKubeconfig(target, env, mounts) };
  }

  test('its own cluster is used when there is no kubeconfig', () => {
    const { mounts, load } = pod();
    expect(load()).toMatchObject({
      namespace: 'mesh',
      cluster: { server: 'https://[fd00::1]:443' },
      written: { user: { tokenFile: join(mounts, 'token') } },
    });
  });

  test('a kubeconfig comes first', () => {
    expect(pod({ KUBECONFIG: scratchFile('config', kubeconfigText(OTHER)) }).load().cluster.server).toBe(OTHER);
  });

  test('a flag that leads nowhere is not answered for its own cluster', () => {
    const { load } = pod();
    expect(() => load({ kubeconfig: scratchFile('config', '') })).toThrow('no current context');
    expect(() => load({ context: 'staging' })).toThrow('found no kubeconfig');
  });

  test('HTTPS_PROXY is not used for its own cluster', () => {
    const { env, load } = pod({ HTTPS_PROXY: 'proxy.example:3128' });
    const context = load();
    expect(proxyOf(context, new URL(context.cluster.server), env)).toBeUndefined();
  });
});

test.for([
  ['example.com', 'https://example.com', false],
  ['EXAMPLE.com', 'https://api.example.com', false],
  ['example.com', 'https://notexample.com', true],
  ['.example.com', 'https://example.com', true],
  ['*.example.com', 'https://api.example.com', false],
  ['example.com:443', 'https://example.com', false],
  ['example.com:443', 'https://example.com:6443', true],
  ['fd00::/8', 'https://[fd00::1]', false],
  ['[fd00:0::1]:6443', 'https://[fd00::1]:6443', false],
  ['fd00::/8,::/0', 'https://10.0.0.1', true],
  ['10.0.0.0/8', 'https://example.com', true],
  ['10.0.0.0/99,,', 'https://10.0.0.1', true],
  ['', 'https://localhost', false],
] as const)('with NO_PROXY=%s, whether %s is proxied: %s', ([NO_PROXY, server, proxied]) => {
  const proxy = proxyFromEnvironment(new URL(server), { HTTPS_PROXY: 'proxy.example:3128', NO_PROXY });
  expect(proxy?.href).toBe(proxied ? 'http://proxy.example:3128/' : undefined);
});

test('an http:// server is sent no token', async () => {
  const server = await fakeServer(({ request, json }) => json(request.headers));
  const client = new KubeClient({ kubeconfig: scratchFile('config', kubeconfigText(server, { token: 'hunter2' })) });
  const headers = JSON.stringify(await client.get('/'));
  expect(headers).toContain('user-agent');
  expect(headers).not.toContain('hunter2');
});

test('a kubeconfig may be saved with bare carriage returns', () => {
  const kubeconfig = scratchFile('config', `# comment\r${kubeconfigText(OTHER)}`);
  expect(loadKubeconfig({ kubeconfig }).cluster.server).toBe(OTHER);
});

const accessWith = (text: string) => new Connection({ kubeconfig: scratchFile('config', text) }).access(1000);

test('entries may have no name, as for kubectl', async () => {
  const unnamed = { contexts: [{}], clusters: [{ cluster: { server: OTHER } }], users: [{ user: { token: 'mine' } }] };
  expect((await accessWith(JSON.stringify(unnamed))).headers.authorization).toBe('Bearer mine');
});

test("a first file's cluster with no server is not replaced by a later file's", () => {
  const files = [JSON.stringify({ clusters: [{ name: 'c' }] }), kubeconfigText(OTHER)];
  const KUBECONFIG = files.map((text) => scratchFile('config', text)).join(':');
  expect(() => loadKubeconfig({}, { KUBECONFIG })).toThrow('has no server address');
});

test.for([
  ['a client-key with no certificate', { token: 'mine', 'client-key': 'absent' }],
  ["client-node's own token-file", { token: 'mine', 'token-file': 'absent' }],
  ["an auth-provider's tokenFile", { token: 'mine', 'auth-provider': { name: 'oidc', config: { tokenFile: 'x' } } }],
])('%s is not read, as by kubectl', async ([, user]) => {
  expect((await accessWith(kubeconfigText(OTHER, user))).headers.authorization).toBe('Bearer mine');
});
