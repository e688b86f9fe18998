// What the operator asks of the API server, counted by a proxy in front of a real one.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { DEFAULTS } from '../lab/consul-k8s/gateways.ts';
import { condition } from '../lab/consul-k8s/resources.ts';
import { eventually, pod, service, startLab, type Lab } from '../lab/index.ts';
import type { Exchange } from '../lab/proxy.ts';

/** Long enough for a watch to run out twice. */
const PATIENCE = { timeoutMs: 90_000 };
const INJECTED = { 'connect-inject-status': 'injected', 'consul-k8s-version': 'v1.9.11' };

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consul: true });
  await DEFAULTS.install(lab.api);
});
afterAll(() => lab?.stop());

async function observed(name: string, namespaces = [name], args: string[] = []) {
  const [kube] = await Promise.all([lab.kubeProxy(), ...namespaces.map((each) => lab.namespace(each))]);
  const scope = namespaces.length === 1 ? ['--namespaces', name] : [];
  const start = () => lab.startOperator({ name, args: [...scope, '--repair', 'none', ...args], through: { kube } });
  const reads = (plural: string): Exchange[] =>
    kube.exchanges.filter(({ method, path }) => method === 'GET' && path.endsWith(`/${plural}`));
  const watches = (plural: string) => reads(plural).filter(({ query }) => query.has('watch'));
  return { kube, start, reads, watches };
}

test.concurrent(
  'Events are searched once, and then watched on one connection until another shows it to be dead',
  async () => {
    const { kube, start, reads, watches } = await observed('quiet');
    const operator = await start();
    await eventually('a second watch of the Pods', () => watches('pods').length > 1, PATIENCE);
    expect(reads('events').map(({ query }) => query.has('watch'))).toEqual([false, true]);

    const thaw = kube.add({ match: ({ query }) => query.has('watch'), freeze: true });
    const isUp = async () => (await operator.metric('meshhealth_source_up', { source: 'events' })) > 0;
    await eventually('Events to be in doubt', async () => !(await isUp()), PATIENCE);
    thaw();
    await eventually('Events to be watched again', isUp, PATIENCE);
  },
);

test.concurrent('Deployments are listed once for all the namespaces that name an unknown upstream', async () => {
  const namespaces = Array.from({ length: 12 }, (_, index) => `caller-${index}`);
  const { start, reads } = await observed('callers', namespaces, ['--grace', '1s']);
  for (const namespace of namespaces) {
    await lab.api.create(service(namespace, namespace));
    await lab.api.create(pod(namespace, namespace, { consul: { ...INJECTED, 'connect-service-upstreams': 'gone:1' } }));
  }
  const operator = await start();
  const began = Date.now();
  await eventually('each finding', async () => (await operator.findings({ reason: 'UpstreamUnknown' })).length === 12);
  const lists = reads('deployments').filter(({ query }) => query.toString() === 'limit=500');
  // A list serves until the next ten minutes by the clock.
  const periods = new Set([began - 10_000, Date.now()].map((time) => Math.floor(time / 600_000)));
  expect(lists.length).toBeGreaterThan(0);
  expect(lists.length).toBeLessThanOrEqual(periods.size);
});

test.concurrent('a long list of config entries is read again only once one of them has changed', async () => {
  const { kube, start, reads } = await observed('many', ['many'], ['--grace', '2s']);
  const synced = { conditions: [condition('Synced', true)] };
  const entries = [];
  while (entries.length <= 500) entries.push(await DEFAULTS.apply(lab.api, 'many', `app-${entries.length}`, {}));
  for (const entry of entries) await DEFAULTS.report(lab.api, entry, synced);
  const whole: unknown[] = [];
  const isList = ({ path }: Exchange) => path.endsWith('/servicedefaults');
  kube.add({ match: isList, rewriteBytes: (body) => (body.includes('"spec"') && whole.push(body), body) });
  const operator = await start();
  await eventually('four polls', () => reads('servicedefaults').length > 4);
  expect(whole).toHaveLength(1);

  await DEFAULTS.report(lab.api, entries[7], {
    conditions: [condition('Synced', false, { reason: 'ConsulAgentError' })],
  });
  await operator.waitForFinding({ reason: 'ConfigNotSynced', name: 'app-7' });
  expect(whole).toHaveLength(2);
});
