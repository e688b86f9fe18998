// Saving renewed OpenID tokens beside other writers. e2e/net/kubeconfig.test.ts shows that kubectl takes the same lock.
import { chmodSync, existsSync, lstatSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load } from 'js-yaml';
import { expect, test, vi } from 'vitest';
import { loadKubeconfig } from '../../src/net/kube/kubeconfig.ts';
import { idToken } from '../../src/net/kube/oidc.ts';
import { fakeServer, kubeconfigText, scratchFile } from '../support/server.ts';

const jwt = (exp: number) => `head.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.signature`;
const [EXPIRED, RENEWED, OTHERS] = [jwt(1), jwt(4e9), jwt(5e9)];

/** `meanwhile` runs between the provider's getting the refresh-token and its answer. */
async function login(meanwhile = () => {}) {
  const grants: string[] = [];
  const issuer = await fakeServer(({ request, json }) => {
    if (request.method === 'GET') return json({ token_endpoint: `${issuer}/token` });
    grants.push(RENEWED);
    meanwhile();
    return json({ id_token: RENEWED, refresh_token: 'second' });
  });
  const config = { 'idp-issuer-url': issuer, 'client-id': 'kubectl', 'id-token': EXPIRED, 'refresh-token': 'first' };
  const file = scratchFile('config', kubeconfigText('https://x.test', { 'auth-provider': { name: 'oidc', config } }));
  const read = () => load(readFileSync(file, 'utf8'));
  const stored = (document = read()) => document.users[0].user['auth-provider'].config;
  const change = (settings: object, rest = {}) => {
    const document = read();
    Object.assign(stored(document), settings);
    writeFileSync(file, JSON.stringify({ ...document, ...rest }));
  };
  const start = (kubeconfig = file) => {
    const context = loadKubeconfig({ kubeconfig });
    return async () => (await idToken(context.written.user['auth-provider'].config, context)).token;
  };
  return { file, grants, read, stored, change, start };
}

test('the file is replaced whole, with its mode, behind a link that stays', async () => {
  const { file, stored, start } = await login();
  const link = join(dirname(file), 'link');
  symlinkSync('config', link);
  chmodSync(file, 0o660);
  const before = statSync(file);
  expect(await start(link)()).toBe(RENEWED);
  expect(stored()).toMatchObject({ 'id-token': RENEWED, 'refresh-token': 'second' });
  expect(lstatSync(link).isSymbolicLink()).toBe(true);
  expect(statSync(file).mode).toBe(before.mode);
  // A reader that has the old file open never sees half of the new one.
  expect(statSync(file).ino).not.toBe(before.ino);
  expect(readdirSync(dirname(file)).toSorted()).toEqual(['config', 'link']);
});

test.for(['link', 'config'])('it waits for the lock on %s, and keeps what its holder wrote', async (name) => {
  const lock = () => join(dirname(file), `${name}.lock`);
  const { file, grants, read, stored, change, start } = await login(() => writeFileSync(lock(), ''));
  symlinkSync('config', join(dirname(file), 'link'));
  const renewal = start(join(dirname(file), 'link'))();
  await vi.waitFor(() => expect(grants).toHaveLength(1));
  // Another renewal from start to end gives this one the turns in which it would have written.
  await (await login()).start()();
  expect(stored()['refresh-token']).toBe('first');
  change({ 'extra-scopes': 'groups' }, { 'current-context': 'other' });
  rmSync(lock());
  expect(await renewal).toBe(RENEWED);
  expect(read()['current-context']).toBe('other');
  expect(stored()).toMatchObject({ 'extra-scopes': 'groups', 'refresh-token': 'second' });
});

test('a lock that was left behind is named, and no refresh-token is spent that could not be replaced', async () => {
  const { file, grants, start } = await login();
  writeFileSync(`${file}.lock`, '');
  await expect(start()()).rejects.toThrow(/config\.lock.*delete/);
  expect(grants).toEqual([]);
  expect(existsSync(`${file}.lock`)).toBe(true);
});

test('tokens that kubectl has renewed since the start are used', async () => {
  const { grants, change, start } = await login();
  const token = start();
  change({ 'id-token': OTHERS, 'refresh-token': 'theirs' });
  expect(await token()).toBe(OTHERS);
  expect(grants).toEqual([]);
});

test('a login that was made during the renewal stays', async () => {
  const { stored, change, start } = await login(() => change({ 'id-token': OTHERS, 'refresh-token': 'theirs' }));
  expect(await start()()).toBe(RENEWED);
  expect(stored()).toMatchObject({ 'id-token': OTHERS, 'refresh-token': 'theirs' });
});
