// Consul Enterprise needs a licence, so this is a fake of its ACL API, in which each object is in one namespace.
import { json as readJson } from 'node:stream/consumers';
import { Command } from 'commander';
import { expect, onTestFinished, test, vi } from 'vitest';
import * as z from 'zod';
import { addBootstrapCommand } from '../../src/cli/bootstrap.ts';
import { ConsulClient } from '../../src/net/consul/client.ts';
import { consulSettings } from '../../src/net/consul/settings.ts';
import { fakeServer, scratchFile } from '../support/server.ts';

const Config = { Host: 'https://kubernetes.default.svc', CACert: 'ca', ServiceAccountJWT: 'jwt' };
/** Where consul-k8s's server-acl-init puts it, with or without mirroring. */
const COMPONENT = { kind: 'auth-method', ns: 'default', Name: 'mesh-k8s-component-auth-method', Config };

async function enterprise(objects: Record<string, unknown>[]) {
  return fakeServer(async ({ url: { pathname, searchParams }, request, json }) => {
    const ns = searchParams.get('ns') ?? 'default';
    const fixed = {
      '/v1/catalog/datacenters': ['dc1'],
      '/v1/agent/members': [{ Status: 1, Tags: { role: 'node' } }],
      '/v1/internal/acl/authorize': [{ Allow: true }],
      '/v1/session/node/any': [],
    }[pathname];
    if (fixed) return json(fixed);
    const [word, name] = pathname.split('/').slice(3);
    const kind = word.replace(/ies$/, 'y').replace(/s$/, '');
    const all = (wanted: string) => objects.filter((each) => each.ns === ns && each.kind === wanted);
    if (request.method === 'GET') return json(name ? all(kind).find(({ Name }) => Name === name) : all(kind));
    const body = await readJson(request);
    if (kind !== 'login') return json(objects.push({ ...body, kind, ns }));
    const known = all('auth-method').some(({ Name }) => Name === body.AuthMethod);
    return known ? json({ SecretID: `from-${ns}`, CreateTime: '' }) : json('ACL not found', 403);
  });
}

function logIn(consulAddress: string) {
  const flags = { consulAddress, consulAuthMethod: 'ops', consulLoginTokenFile: scratchFile('jwt', 'jwt') };
  const client = new ConsulClient(consulSettings(flags, { CONSUL_NAMESPACE: 'shop' }), () => {});
  return client.call('/v1/catalog/datacenters', z.unknown());
}

test('with a namespace to read, the login is made in default, covers that namespace, and is found', async () => {
  const objects = [COMPONENT];
  const address = await enterprise(objects);
  await expect(logIn(address)).rejects.toThrow('cannot log in');
  vi.stubEnv('CONSUL_NAMESPACE', 'shop');
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  onTestFinished(() => {
    vi.unstubAllEnvs();
    log.mockRestore();
  });
  const program = new Command().exitOverride();
  addBootstrapCommand(program);
  const flags = `--consul-address ${address} --consul-fullname mesh --consul-auth-method ops --service-account a/b`;
  await program.parseAsync(['bootstrap', ...flags.split(' ')], { from: 'user' });

  expect(objects.map(({ ns }) => ns)).toEqual(Array(5).fill('default'));
  const { Rules } = objects.find(({ kind }) => kind === 'policy');
  expect(Rules).toMatch(/^namespace "shop" \{ service_prefix "" \{ policy = "read", intentions = "read" \}/m);
  expect(Rules).toMatch(/^namespace_prefix "" \{ service_prefix "" \{ policy = "read" \}, session_prefix/m);
  expect(log.mock.calls.join()).toContain('consul acl role delete -namespace default -name ops-dc1');
  await expect(logIn(address)).resolves.toMatchObject({ value: ['dc1'] });
});

test('a method that was made by hand in that namespace still works', async () => {
  const address = await enterprise([{ kind: 'auth-method', ns: 'shop', Name: 'ops' }]);
  await expect(logIn(address)).resolves.toMatchObject({ value: ['dc1'] });
});
