import { describe, expect, test, type TestContext } from 'vitest';
import { eventually, pod, service, startLab } from '../lab/index.ts';
import type { Exchange } from '../lab/proxy.ts';

/** Long enough for a watch to run out, and then for the longest back-off. */
const PATIENCE = { timeoutMs: 75_000, intervalMs: 500 };
const WENT_BACK = /versions went back/;
const CACHE_AHEAD = /cache is ahead of etcd/;

const isWatch = ({ query }: Exchange) => query.has('watch');

/** An operator at rest, and a backup that lacks the Service of the Pod "served". */
async function stage({ onTestFinished }: TestContext) {
  const lab = await startLab();
  onTestFinished(() => lab.stop());
  const { api, controlPlane } = lab;
  const [ns, kube] = await Promise.all([lab.namespace('shop'), lab.kubeProxy()]);
  // They would be as lost as the operator, and nothing here needs them.
  await controlPlane.killControllers();
  const operator = await lab.startOperator({ args: ['--service-settle', '1s'], through: { kube } });
  const isGreen = async () =>
    (await operator.condition('Ready')) === 'True' && (await operator.condition('Healthy')) === 'True';
  await eventually('a healthy mesh', isGreen);
  const backup = await controlPlane.backUp();

  const revision = async () =>
    Number(JSON.parse(await controlPlane.etcdctl('endpoint', 'status', '-w', 'json'))[0].Status.header.revision);
  /** Moves etcd's revision on, and changes no object. */
  const advanceTo = async (target: number) => {
    const body = JSON.stringify({ key: btoa('/filler'), value: '' });
    for (let at = await revision(); at < target; at++) {
      await (await fetch(`http://${controlPlane.address}:2379/v3/kv/put`, { method: 'POST', body })).text();
    }
  };
  await advanceTo((await revision()) + 500);
  await api.create(service('shop', 'served', { selector: { app: 'served' } }));
  await api.create(pod('shop', 'served'));
  await operator.waitForFinding({ reason: 'SidecarMissing', name: 'served' });
  const lost = await revision();
  const said = (cause: RegExp) => operator.logs().some(({ msg }) => cause.test(String(msg)));

  return {
    lab,
    ns,
    kube,
    operator,
    said,
    restore: () => controlPlane.restore(backup),
    passOldRevision: () => advanceTo(lost + 100),

    async addPods() {
      await eventually('the API server to reach etcd', () => api.apply(pod('shop', 'late')));
      await api.create(pod('shop', 'host', { spec: { hostNetwork: true } }));
    },

    /** It sees what was made after the restore, and has forgotten what was lost. */
    async converges() {
      await operator.waitForFinding({ reason: 'HostNetworkInjected', name: 'host' }, PATIENCE);
      await operator.waitForNoFinding({ name: 'served' });
      await eventually('the late Service', async () => (await ns.serviceNames()).includes('late'), PATIENCE);
      await eventually('every source', async () => (await operator.condition('Ready')) === 'True', PATIENCE);
      expect(await operator.condition('Healthy')).toBe('False');
      expect(await ns.serviceNames()).toEqual(['late']);
    },
  };
}

describe.concurrent('etcd is restored under a running operator', { timeout: 300_000 }, () => {
  test('and the API server starts again', async (context) => {
    const scene = await stage(context);
    await scene.lab.controlPlane.killApiServer();
    await scene.restore();
    await scene.lab.controlPlane.startApiServer();
    await scene.addPods();
    await scene.converges();
  });

  test('and has passed its old revision before the operator is back', async (context) => {
    const scene = await stage(context);
    // A status write would give the restore away, and a standby makes none.
    scene.kube.add({ match: ({ path }) => path.endsWith('/cluster') || path.endsWith('/status'), freeze: true });
    const reconnect = scene.kube.add({ match: (exchange) => !isWatch(exchange), freeze: true });
    await scene.lab.controlPlane.killApiServer();
    await scene.restore();
    await scene.lab.controlPlane.startApiServer();
    await scene.addPods();
    await scene.passOldRevision();
    reconnect();
    const found = (reason: string) => scene.operator.metric('meshhealth_findings', { reason });
    await eventually('the hostNetwork Pod', async () => (await found('HostNetworkInjected')) === 1, PATIENCE);
    expect(scene.said(WENT_BACK)).toBe(false);
  });

  test('and the API server, left running, serves what was lost until it is restarted', async (context) => {
    const scene = await stage(context);
    const { lab, operator } = scene;
    await scene.restore();
    await scene.addPods();
    const reported = async () => {
      const ready = (await operator.status()).conditions?.find(({ type }) => type === 'Ready');
      return ready?.status === 'False' && CACHE_AHEAD.test(ready.message);
    };
    await eventually('the stale cache to be reported', reported, PATIENCE);
    expect(await operator.condition('Healthy')).not.toBe('True');

    const latecomer = await lab.spawnOperator({ name: 'latecomer', args: ['--repair', 'none'] });
    await eventually('a new operator to see it too', () => CACHE_AHEAD.test(latecomer.process.stdout()));
    expect(await latecomer.probe('/readyz')).toBe(503);
    await latecomer.stop();

    await lab.controlPlane.killApiServer();
    await lab.controlPlane.startApiServer();
    await scene.converges();
  });

  test('and has passed its old revision, with no watch broken', async (context) => {
    const scene = await stage(context);
    await scene.restore();
    await scene.addPods();
    await scene.passOldRevision();
    // News, so that the status is written before the next heartbeat.
    await scene.lab.api.create(pod('shop', 'news', { consul: { 'connect-inject': 'maybe' } }));
    await scene.converges();
    expect(scene.said(WENT_BACK)).toBe(true);
  });

  test('just as a Service is to be made, for a Pod that only the cache still has', async (context) => {
    const { lab, kube, ns, operator, restore } = await stage(context);
    // A status write would give the restore away first.
    kube.add({ match: ({ path }) => path.endsWith('/status'), freeze: true });
    kube.add({
      match: ({ query }) => query.get('resourceVersion') === '0' && query.has('labelSelector'),
      times: 1,
      async before() {
        await restore();
        const host = pod('shop', 'host', { labels: { app: 'lost' }, spec: { hostNetwork: true } });
        await eventually('the API server to reach etcd', () => lab.api.apply(host));
      },
    });
    await lab.api.create(pod('shop', 'lost'));
    const blind = async () => (await operator.metric('meshhealth_source_up', { source: 'pods' })) === 0;
    await eventually('the Pods to be doubted', blind, PATIENCE);
    expect(kube.exchanges.filter(({ method, path }) => method === 'POST' && path.endsWith('/services'))).toEqual([]);
    expect(await ns.serviceNames()).toEqual([]);
  });
});
