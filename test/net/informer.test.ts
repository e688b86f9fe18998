import { writeFileSync } from 'node:fs';
import timers from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { path } from '../../src/net/http.ts';
import { KubeClient } from '../../src/net/kube/client.ts';
import { Connection } from '../../src/net/kube/connection.ts';
import { Informer } from '../../src/net/kube/informer.ts';
import { sourceStates } from '../../src/operator/status/status.ts';
import { POD_RESOURCE } from '../../src/sources/kubernetes/pods/projection.ts';
import { Store } from '../../src/util/store.ts';
import { replacePause } from '../support/clock.ts';
import { pod } from '../support/objects.ts';
import { fakeServer, kubeconfigText, scratchFile } from '../support/server.ts';

// The pauses between rounds pass fifty times as fast.
const { setTimeout: sleep } = timers;
replacePause((ms, ...rest) => sleep(ms / 50, ...rest));

const versioned = (raw, resourceVersion = '2') => ({ ...raw, metadata: { ...raw.metadata, resourceVersion } });
const page =
  (items, next) =>
  ({ json }) =>
    json({ metadata: { resourceVersion: '1', continue: next }, items });
const events =
  (...lines) =>
  ({ response }) =>
    response.end(lines.map(([type, object]) => `${JSON.stringify({ type, object })}\n`).join(''));

const bookmark = (resourceVersion) => ['BOOKMARK', { metadata: { resourceVersion } }];
/** A reply after which etcd, or the API server's cache, is at another version. */
const terminating = (change, reply) => (exchange, versions) => reply(exchange, Object.assign(versions, change));

/** Plays the replies to lists and watches in order, then holds the next one open. */
async function inform(...replies) {
  const store = new Store();
  const requests = [];
  const changes = [];
  const problems = [];
  const warn = vi.fn();
  const versions = { etcd: '100', cache: '1' };
  const server = await fakeServer((exchange) => {
    const asked = exchange.url.searchParams;
    if (asked.get('limit') === '1') {
      const resourceVersion = asked.has('resourceVersion') ? versions.cache : versions.etcd;
      return exchange.json({ metadata: { resourceVersion }, items: [] });
    }
    const names = store.in('shop').map(({ name }) => name);
    requests.push({ query: Object.fromEntries(exchange.url.searchParams), names, up: !informer.status.failure });
    replies[requests.length - 1]?.(exchange, versions);
  });
  const client = new KubeClient({ kubeconfig: scratchFile('config', kubeconfigText(server)) });
  const informer = new Informer({ client, resource: POD_RESOURCE, store, log: { warn } });
  store.on('change', () => changes.push('change')).on('delete', ({ name }) => changes.push(`delete ${name}`));
  informer.status.on('change', () => {
    problems.push(informer.status.failure?.why);
    // Someone does as the message says.
    if (problems.at(-1)?.includes('Restart every API server')) versions.cache = versions.etcd;
  });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  void informer.run(stop.signal);
  await vi.waitUntil(() => requests.length > replies.length, { timeout: 15_000, interval: 5 });
  return { requests, changes, problems, warn, client, informer };
}

test('a relist is swapped in only when complete, and the source is unknown once a list has failed', async () => {
  const { requests, changes } = await inform(
    page([pod('a')], 'next'),
    page([pod('b')]),
    events(['ERROR', { code: 410, message: 'too old' }]),
    page([pod('b')], 'expired'),
    ({ json }) => json({ message: 'the continue token has expired' }, 410),
    page([pod('b'), pod('c')]),
  );
  expect(requests.map(({ names }) => names.join(''))).toEqual(['', '', 'ab', 'ab', 'ab', 'ab', 'bc']);
  expect(requests.slice(3).map(({ up }) => up)).toEqual([true, true, false, false]);
  expect(requests[1].query.continue).toBe('next');
  expect(changes).toContain('delete a');
});

test.for([
  ['its position has expired', events(['ERROR', { code: 410 }])],
  ['its connection is cut', ({ response }) => response.write('{', () => response.destroy())],
])('a watch that ends as %s is no failure, unless it does so again at once', async ([, end]) => {
  const { requests, informer } = await inform(page([pod('a')]), end, page([pod('b')]), end);
  expect(requests.slice(2).map(({ names, up }) => `${names} ${up}`)).toEqual(['a true', 'b true', 'b false']);
  expect(informer.status.failures).toBe(1);
});

test('a relist asks the cache for nothing older than it has seen, and etcd if the cache cannot give that', async () => {
  const { requests } = await inform(
    page([pod('a')]),
    events(['ADDED', versioned(pod('b'), '7')], ['ERROR', { code: 410 }]),
    page([pod('a')]),
  );
  expect(requests[0].query.resourceVersion).toBe('0');
  expect(requests[2].query).toEqual({ resourceVersion: '7', resourceVersionMatch: 'NotOlderThan' });
  expect(requests[3]).toEqual({ names: ['a', 'b'], up: false, query: { limit: '500' } });
});

test('a long list that a cache gives as JSON is asked for again, in pages', async () => {
  const { requests } = await inform(page([pod('a', { annotations: { long: 'x'.repeat(9e6) } })]), page([pod('b')]));
  expect(requests[1].query).toEqual({ limit: '500' });
  expect(requests[2].names).toEqual(['b']);
});

test('a watch resumes from its bookmark, and is silent about changes that we do not keep', async () => {
  const noisy = pod('a', { annotations: { unrelated: 'x' } });
  const { requests, changes } = await inform(page([pod('a')]), events(['MODIFIED', versioned(noisy)], bookmark('9')));
  expect(requests.at(-1).query).toMatchObject({ watch: 'true', allowWatchBookmarks: 'true', resourceVersion: '9' });
  expect(changes).toEqual(['change']);
});

test('when etcd is behind its position, it fails and lists again, and does not watch from the future', async () => {
  const { requests, problems } = await inform(
    page([pod('lost')]),
    terminating({ etcd: '9' }, events(bookmark('10'))),
    page([pod('restored')]),
  );
  expect(problems).toContain('versions went back from 10 to 9, as after a restore of etcd');
  expect(requests[2]).toMatchObject({ names: ['lost'], up: false });
  expect(requests[3]).toMatchObject({ names: ['restored'], query: { watch: 'true', resourceVersion: '1' } });
});

test("it believes no list while the API server's cache is ahead of etcd", async () => {
  const { requests, problems, client } = await inform(
    page([pod('a')]),
    terminating({ etcd: '9', cache: '10' }, events(['ERROR', { code: 410 }])),
  );
  expect(problems.at(-1)).toMatch(/cache is ahead of etcd/);
  expect(requests.at(-1).up).toBe(false);
  expect(client.timeline.cacheMayBeStale).toBe(true);
});

test('a restore that another reader notices ends an open watch at once', async () => {
  const { requests, client, informer } = await inform(page([pod('a')]));
  client.timeline.witness('leases', '10');
  client.timeline.witness('leases', '9');
  expect(informer.status.failure?.why).toMatch(/versions went back/);
  await vi.waitUntil(() => requests.length === 3, { timeout: 5000 });
  expect(requests[2].query.watch).toBeUndefined();
});

test.for([
  [
    'a cut connection, which may hide a restore',
    ({ response }) => response.write('{', () => response.destroy()),
    false,
  ],
  ['a refusal', ({ json }) => json({}, 429), true],
])('after %s, whether the watch resumes', async ([, failure, resumes]) => {
  const { requests } = await inform(page([pod('a')]), failure);
  expect('watch' in requests.at(-1).query).toBe(resumes);
});

test('a malformed object stops nothing, and is not taken for a deleted one', async () => {
  const { requests, warn } = await inform(
    page([{ ...pod('bad'), spec: 7 }, pod('a')]),
    events(['MODIFIED', versioned({ ...pod('a'), spec: 7 })], ['ADDED', versioned(pod('b'))]),
  );
  expect(requests.at(-1).names).toEqual(['a', 'b']);
  expect(warn).toHaveBeenCalledTimes(2);
});

test('a relist keeps the last readable form of an object, and reports it', async () => {
  const { requests, changes, informer } = await inform(
    page([pod('a'), pod('b')]),
    events(['ERROR', { code: 410 }]),
    page([{ ...pod('a'), spec: 7 }, pod('b')]),
  );
  expect(requests.at(-1).names).toEqual(['a', 'b']);
  expect(changes).toEqual(['change']);
  expect(informer.status.skipped).toMatch(/^1 object cannot be read, such as shop\/a: spec is malformed/);
});

const bad = versioned({ ...pod('bad'), spec: 7 });

test.for([
  ['is listed', true, page([bad]), events()],
  ['is added', true, page([]), events(['ADDED', bad])],
  ['is fixed', false, page([bad]), events(['MODIFIED', versioned(pod('bad'))])],
  ['is deleted', false, page([bad]), events(['DELETED', bad])],
  ['is gone from the next list', false, page([bad]), events(['ERROR', { code: 410 }]), page([]), events()],
])('when an object that was never readable %s, the rest is believed', async ([, reported, ...replies]) => {
  const { informer } = await inform(...replies);
  expect(informer.status.failure).toBeUndefined();
  expect(sourceStates([informer.status])[0].failure).toEqual(
    reported ? expect.stringContaining('shop/bad') : undefined,
  );
});

test('a line separator in a string does not end an event', async () => {
  const odd = pod('odd', { annotations: { note: 'one\u2028two' } });
  const { requests } = await inform(page([]), events(['ADDED', versioned(odd)]));
  expect(requests.at(-1)).toMatchObject({ names: ['odd'], up: true });
});

test('a rotated token is picked up in time, though the wall clock has stepped back', async () => {
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const tokenFile = scratchFile('token', 'old');
  const connection = new Connection({
    kubeconfig: scratchFile('config', kubeconfigText('https://127.0.0.1:1', { tokenFile })),
  });
  await connection.access(1000);
  writeFileSync(tokenFile, 'new');
  vi.setSystemTime(Date.now() - 3_600_000);
  vi.advanceTimersByTime(31_000);
  expect((await connection.access(1000)).headers.authorization).toBe('Bearer new');
});

test.for([
  ['has no items', ({ json }) => json({ metadata: { resourceVersion: '1' } })],
  ['is not JSON', ({ response }) => response.end('<html>')],
  [
    'is cut short',
    ({ response }) => response.writeHead(200, { 'content-length': 99 }).write('{', () => response.destroy()),
  ],
])('a list that %s is not an empty list', async ([, reply]) => {
  const { requests } = await inform(page([pod('a')]), events(['ERROR', { code: 410 }]), reply);
  expect(requests.at(-1)).toMatchObject({ names: ['a'], up: false });
  expect(requests.at(-1).query.watch).toBeUndefined();
});

test('a call has a deadline, and reuses its connection', async () => {
  const ports = new Set();
  const server = await fakeServer(({ url, request, json }) => {
    if (url.pathname === '/frozen') return;
    ports.add(request.socket.remotePort);
    json({});
  });
  const client = new KubeClient({ kubeconfig: scratchFile('config', kubeconfigText(server)) });
  for (let call = 0; call < 3; call++) await client.get('/');
  expect(ports.size).toBe(1);
  await expect(client.get('/frozen', { deadlineMs: 50 })).rejects.toThrow('no complete answer');
});

test('a name is one path segment, and never the collection', () => {
  expect(path`/services/${'a/b?c'}`).toBe('/services/a%2Fb%3Fc');
  for (const name of ['', '.', '..']) expect(() => path`/services/${name}`).toThrow('cannot be the name');
});
