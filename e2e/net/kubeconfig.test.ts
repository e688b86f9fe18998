import { rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test as base } from 'vitest';
import { load } from 'js-yaml';
import { KubeClient } from '../../src/net/kube/client.ts';
import { ACCEPTED, EXPIRED_JWT, oidc, PROXIED } from './kubeconfigs/accepted.ts';
import { BOB, type Cluster, Desk, startCluster } from './kubeconfigs/desk.ts';
import { REFUSED } from './kubeconfigs/refused.ts';
import type { Output } from '../lab/processes.ts';

let lab: Cluster;

beforeAll(async () => {
  lab = await startCluster();
});
afterAll(() => lab?.stop());

const test = base.extend<{ desk: Desk }>({
  desk: async ({ onTestFinished }, use) => {
    const desk = new Desk(lab);
    onTestFinished(() => desk.servers.stop());
    await use(desk);
  },
});

const listPods = (desk: Desk) => desk.kubectl('get', '--raw', '/api/v1/namespaces/default/pods');
/** Whom the API server took the client for, or else all that the client said. */
const userIn = ({ stderr }: Output) => /User "(.*?)" cannot list/.exec(stderr)?.[1] ?? stderr;

describe.concurrent('beside kubectl', () => {
  test.for(ACCEPTED)('connects as the same user with %s', async ([, user, arrange], { desk }) => {
    await arrange(desk);
    expect({ kubectl: userIn(await listPods(desk)), ours: userIn(await desk.check()) }).toEqual({
      kubectl: user,
      ours: user,
    });
  });

  test.for(PROXIED)('takes the same route with %s: %s', async ([, route, arrange], { desk }) => {
    await arrange(desk);
    const outcome = (output: Output) => ({ user: userIn(output), asked: [...new Set(desk.servers.proxied.splice(0))] });
    const theirs = outcome(await listPods(desk));
    expect(theirs.user).toMatch(/^\S+$/);
    expect(theirs.asked).toHaveLength(route === 'proxy' ? 1 : 0);
    expect(outcome(await desk.check())).toEqual(theirs);
  });

  test.for(REFUSED)('fails too, with one line that matches %s', async ([said, arrange], { desk }) => {
    await arrange(desk);
    const theirs = await listPods(desk);
    expect(theirs.code).toBe(1);
    expect(theirs.stderr).not.toContain('cannot list');
    const { code, stdout, stderr } = await desk.check();
    expect(stderr).toMatch(said);
    expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(/^[^\n]+\n$/) });
    for (const secret of ['SECRET', lab.tokens.alice]) expect(stderr).not.toContain(secret);
  });

  test('tells a plugin the same, and runs it once', async ({ desk }) => {
    const cluster = {
      'tls-server-name': 'kubernetes',
      'proxy-url': `http://${await desk.servers.httpProxy()}`,
      extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'lab' } }],
    };
    const record = 'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> ~/told';
    for (const provideClusterInfo of [true, false]) {
      desk.file('told', '');
      desk.config({ cluster, user: desk.plugin({ token: lab.tokens.admin }, { provideClusterInfo }, record) });
      expect([(await listPods(desk)).code, (await desk.check()).code]).toEqual([0, 0]);
      const [theirs, ...ours] = desk
        .read('told')
        .trim()
        .split(/\n+/)
        .map((line) => JSON.parse(line));
      expect(ours).toEqual([theirs]);
      expect('cluster' in theirs.spec).toBe(provideClusterInfo);
    }
  });

  test('impersonates the same groups, UID and extras', async ({ desk }) => {
    const extra = { 'example.com/why (now)': ['a, b', 'ü'] };
    const user = { token: lab.tokens.admin, as: 'eve', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': extra };
    const client = new KubeClient({ kubeconfig: desk.config({ user }) });
    const { status } = JSON.parse((await desk.kubectl('auth', 'whoami', '-o', 'json')).stdout);
    expect(status.userInfo).toEqual({ username: 'eve', uid: '7', groups: ['a', 'b', 'system:authenticated'], extra });
    const review = await client.call('POST', '/apis/authentication.k8s.io/v1/selfsubjectreviews', { body: {} });
    expect(review).toMatchObject({ status });
  });

  test('renews an OpenID token, and leaves kubectl able to do so next', async ({ desk }) => {
    const provider = {
      'idp-issuer-url': `https://${await desk.servers.identityProvider(lab.tokens.bob)}`,
      'idp-certificate-authority-data': btoa(desk.ca),
    };
    const user = (id: string, refresh: string) => oidc({ ...provider, 'id-token': id, 'refresh-token': refresh });
    desk.config({ user: user(EXPIRED_JWT, 'SECRET-0') });
    expect(userIn(await desk.check())).toBe(BOB);
    expect(load(desk.read('.kube/config'))).toEqual(desk.document({ user: user(lab.tokens.bob, 'SECRET-1') }));

    desk.file('.kube/config', desk.read('.kube/config').replace(lab.tokens.bob, EXPIRED_JWT));
    expect(userIn(await listPods(desk))).toBe(BOB);
  });

  test('leaves a kubeconfig alone while it has the lock that stops kubectl', async ({ desk }) => {
    const issuer = `https://${await desk.servers.identityProvider(lab.tokens.bob)}`;
    const provider = { 'idp-issuer-url': issuer, 'idp-certificate-authority-data': btoa(desk.ca) };
    desk.config({ user: oidc({ ...provider, 'id-token': EXPIRED_JWT, 'refresh-token': 'SECRET-0' }) });
    const [lock, before] = [desk.file('.kube/config.lock', ''), desk.read('.kube/config')];
    expect((await desk.kubectl('config', 'set-context', 'other')).stderr).toContain(lock);
    expect(await desk.check()).toMatchObject({ code: 2, stderr: expect.stringContaining(lock) });
    expect(desk.read('.kube/config')).toBe(before);
    rmSync(lock);
    expect(userIn(await desk.check())).toBe(BOB);
  });
});

describe.concurrent('a client that keeps running', () => {
  test('runs its plugin again after a 401, once for all the requests that were refused', async ({ desk }) => {
    const user = (token: string) => desk.plugin({ token }, {}, `echo >> ${desk.home}/runs`);
    const client = new KubeClient({ kubeconfig: desk.config({ user: user('revoked') }) });
    await expect(client.get('/api')).rejects.toThrow('401');
    user(lab.tokens.bob);
    desk.file('runs', '');
    await Promise.all([client.get('/api'), client.get('/api'), client.get('/api')]);
    expect(desk.read('runs')).toBe('\n');
  });

  test('reads its token file again after a 401', async ({ desk }) => {
    const client = new KubeClient({
      kubeconfig: desk.config({ user: { tokenFile: desk.file('token', 'revoked\n') } }),
    });
    await expect(client.get('/api')).rejects.toThrow('401');
    desk.file('token', lab.tokens.bob);
    await expect(client.get('/api')).resolves.toMatchObject({ versions: ['v1'] });
  });

  test("sends no other cluster's token after the kubeconfig has changed", async ({ desk }) => {
    const client = new KubeClient({ kubeconfig: desk.config({ user: { token: 'revoked' } }) });
    desk.config({ cluster: { server: `https://${lab.nowhere}` } });
    await expect(client.get('/api')).rejects.toThrow('no longer points at');
  });

  test('keeps its tunnel through a proxy', async ({ desk }) => {
    const kubeconfig = desk.config({ cluster: { 'proxy-url': `http://${await desk.servers.httpProxy()}` } });
    const client = new KubeClient({ kubeconfig });
    for (let call = 0; call < 3; call++) await client.get('/api');
    expect(desk.servers.proxied).toHaveLength(1);
  });
});
