import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { documented } from '../lab/docs.ts';
import { eventually, pod, serviceAccount } from '../lab/index.ts';
import { createLoginMethod, startAclServer } from '../lab/consul/logins.ts';
import { useLab } from '../lab/shared.ts';

const METHOD = 'mesh-k8s-auth-method';

const lab = await useLab();
const server = await startAclServer(lab.consul);
await createLoginMethod(lab.controlPlane, server, METHOD);

test('the recipe lists only tokens whose Pod is provably gone, and its delete removes one', async () => {
  await lab.namespace('shop');
  await lab.api.create(serviceAccount('shop', 'web'));
  const live = await lab.api.create(pod('shop', 'web-0'));
  const BearerToken = await lab.api.token('shop', 'web');
  const login = async (Meta?: object) =>
    (await server.http<{ AccessorID: string }>('POST', '/v1/acl/login', { AuthMethod: METHOD, BearerToken, Meta }))
      .AccessorID;
  const [list, remove] = documented('docs/safety.md', 'Service instances > Leftover ACL tokens');
  const variables = { CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN: server.token, AUTH_METHOD: METHOD };
  const listed = async () => (await lab.shell(list, variables)).split('\n').filter(Boolean).toSorted();
  expect(await listed()).toEqual([]);

  await eventually('a first login', () => login({ pod: 'shop/web-0' }));
  await login({ pod: 'shop/web-0', 'pod-uid': live.metadata.uid });
  for (const name of ['shop/', '/', '', 'shop/$(POD_NAME)']) await login({ pod: name });
  for (const uid of ['', '$(POD_UID)']) await login({ pod: 'shop/web-0', 'pod-uid': uid });
  await login({ component: 'connect-injector' });
  await login();
  const deleted = await login({ pod: 'shop/web-1' });
  const replaced = await login({ pod: 'shop/web-0', 'pod-uid': randomUUID() });
  expect(await listed()).toEqual([`${deleted} shop/web-1`, `${replaced} shop/web-0`].toSorted());

  await lab.shell(remove.replace('ACCESSOR', deleted), variables);
  expect(await listed()).toEqual([`${replaced} shop/web-0`]);
});
