import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { OPERATOR_NAMESPACE } from '../lab/kubernetes/audit.ts';
import { eventually, pod, service, startLab, type Lab } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { field, itemsIn } from '../lab/kubernetes/protobuf.ts';
import type { Exchange, Reply, Rule } from '../lab/proxy.ts';

/** Long enough for a watch to run out, or for the longest back-off. */
const PATIENCE = { timeoutMs: 75_000 };
const RETRY_AFTER_SECONDS = 4;

let lab: Lab;

beforeAll(async () => {
  lab = await startLab();
});
afterAll(() => lab?.stop());

const isRead = ({ method, path }: Exchange) => method === 'GET' && path.endsWith('/services');
const isWatch = (exchange: Exchange) => isRead(exchange) && exchange.query.has('watch');
/** A list of one item only asks for the version. */
const isList = (exchange: Exchange) => isRead(exchange) && !isWatch(exchange) && exchange.query.get('limit') !== '1';

const failure = (code: number, message: string) => ({ kind: 'Status', status: 'Failure', code, message });
const refusal = (status: number, message: string): Reply => ({
  status,
  body: JSON.stringify(failure(status, message)),
});
const THROTTLED = { ...refusal(429, 'too many requests'), headers: { 'retry-after': RETRY_AFTER_SECONDS } };
/** A watch learns of this in its stream, under a 200. */
const FORGOTTEN = {
  status: 200,
  body: `${JSON.stringify({ type: 'ERROR', object: failure(410, 'too old resource version') })}\n`,
};

/** An operator at rest, beside a user's Service and a generated one. Losing sight of either would call for a create. */
async function stage(name: string) {
  const [ns, kube] = await Promise.all([lab.namespace(name), lab.kubeProxy()]);
  await lab.api.create(service(name, 'served-api', { selector: { app: 'served' } }));
  await lab.api.create(pod(name, 'served'));
  const args = ['--namespaces', name, '--service-settle', '1s'];
  const operator = await lab.startOperator({ name, args, through: { kube } });
  const isHealthy = async () => (await operator.condition('Healthy')) === 'True';
  await ns.witness('early');
  await ns.waitForEvent('ServiceCreated', 'Pod', 'early');
  await eventually('a healthy mesh', isHealthy);
  const before = await ns.services();
  const began = Date.now();
  const addLatePod = () => lab.api.apply(pod(name, 'late'));

  return {
    ns,
    kube,
    operator,
    addLatePod,

    /** Waits for the operator to say that it cannot see Services, and why. */
    async blind(cause: RegExp, by: 'status' | 'metric') {
      const reported = async () => {
        operator.process.assertRunning();
        if ((await operator.metric('meshhealth_source_up', { source: 'services' })) > 0) return false;
        if (!operator.logs().some(({ source, msg }) => source === 'services' && cause.test(String(msg)))) return false;
        return by === 'metric' || ((await operator.condition('Ready')) === 'False' && !(await isHealthy()));
      };
      await eventually(`blindness by ${cause}`, reported, { ...PATIENCE, intervalMs: 500 });
      console.log(`${name}: blind by ${by} after ${((Date.now() - began) / 1000).toFixed(1)} s`);
      expect(await operator.probe('/healthz')).toBe(200);
    },

    /** The late Pod gets its Service, and no other Service has been written. */
    async converges() {
      await eventually('the late Service', async () => (await ns.serviceNames()).includes('late'), PATIENCE);
      await ns.witness();
      await eventually('a healthy mesh', isHealthy, PATIENCE);
      expect(await operator.condition('Ready')).toBe('True');
      expect(await ns.services()).toEqual(expect.arrayContaining(before));
      await eventually('the audit log', () => operator.serviceWrites(name).includes('create witness'));
      expect(operator.serviceWrites(name)).toEqual(['create early', 'create late', 'create witness']);
      expect((await operator.stop()).code).toBe(0);
    },
  };
}

/** The first page lacks the user's Service, and promises more. */
function firstPage(reply: Reply): Reply {
  const page = JSON.parse(reply.body);
  const metadata = { ...page.metadata, continue: 'expired' };
  return { ...reply, body: JSON.stringify({ ...page, metadata, items: page.items.slice(0, 1) }) };
}

const BROKEN_LISTS: { name: string; cause: RegExp; rules: Rule[] }[] = [
  {
    name: 'expired-continue-token',
    cause: /continue token/,
    rules: [
      { match: ({ query }) => query.has('continue'), answer: refusal(410, 'the continue token is too old') },
      { match: isList, rewrite: firstPage },
    ],
  },
  { name: 'connection-cut', cause: /broke off/, rules: [{ match: isList, cutAfter: 1000 }] },
  {
    name: 'protobuf-ends-between-items',
    cause: /cut short/,
    rules: [
      { match: isList, rewriteBytes: (body) => body.subarray(0, body.lastIndexOf(field(2, itemsIn(body).at(-1)!))) },
    ],
  },
  {
    name: 'body-ends-between-items',
    cause: /not JSON/,
    rules: [
      {
        match: isList,
        rewrite: (reply) => ({ ...reply, body: reply.body.slice(0, reply.body.lastIndexOf(',{"metadata":{')) }),
      },
    ],
  },
];

describe.concurrent('through the proxy', () => {
  test('a frozen connection', async () => {
    const scene = await stage('frozen');
    const thaw = scene.kube.add({ match: () => true, freeze: true });
    await scene.addLatePod();
    await scene.blind(/no complete answer/, 'metric');
    thaw();
    await scene.converges();
  });

  test('401 until the rotated token is on disk', async () => {
    const scene = await stage('rotated');
    // A token dies with its ServiceAccount.
    await lab.api.delete(`/api/v1/namespaces/${OPERATOR_NAMESPACE}/serviceaccounts/meshhealth-rotated`);
    await scene.blind(/401/, 'metric');
    await scene.addLatePod();
    const { token } = await grantAccess(lab.controlPlane, 'rotated');
    lab.controlPlane.writeKubeconfig(`via-${new URL(scene.kube.url).port}`, token, scene.kube.url);
    await scene.converges();
  });

  test('410 on a watch, which only a new list ends', async () => {
    const scene = await stage('forgotten');
    const lists = () => scene.kube.exchanges.filter(isList).length;
    const listed = lists();
    scene.kube.add({ match: (exchange) => isWatch(exchange) && lists() === listed, answer: FORGOTTEN });
    const release = scene.kube.add({ match: isList, freeze: true });
    await scene.blind(/410/, 'status');
    await scene.addLatePod();
    release();
    await scene.converges();
  });

  test.for(BROKEN_LISTS)('a list that is not whole: $name', async ({ name, cause, rules }) => {
    const scene = await stage(name);
    scene.kube.add({ match: isWatch, times: 1, answer: FORGOTTEN });
    const faults = rules.map((rule) => scene.kube.add(rule));
    // Until the watch runs out, the repair meets the broken list in its live read.
    await scene.addLatePod();
    await scene.blind(cause, 'status');
    expect(scene.operator.serviceWrites(name)).toEqual(['create early']);
    for (const endFault of faults) endFault();
    await scene.converges();
  });

  test('429 on a watch, a repair and a status write, each of which waits as told', async () => {
    const scene = await stage('throttled');
    const { kube, ns, operator } = scene;
    /** Refuses the requests that match, and returns a check that the retry was not early. */
    const throttle = (match: Rule['match'], times: number, meanwhile?: () => Promise<unknown>) => {
      let first: { exchange: Exchange; answered: number } | undefined;
      const before = async (exchange: Exchange) => {
        await meanwhile?.();
        first ??= { exchange, answered: Date.now() };
      };
      const endFault = kube.add({ match, times, before, answer: THROTTLED });
      return async () => {
        const { exchange, answered } = await eventually('a 429', () => first, PATIENCE);
        const retry = await eventually('a retry', () =>
          kube.exchanges.slice(kube.exchanges.indexOf(exchange) + 1).find(match),
        );
        endFault();
        // A busy machine can only make this longer.
        expect(Math.round((retry.time - answered) / 1000)).toBeGreaterThanOrEqual(RETRY_AFTER_SECONDS);
      };
    };
    const watchWaits = throttle(isWatch, Infinity);
    await scene.blind(/429/, 'status');
    await watchWaits();
    await eventually('sight to return', async () => (await operator.condition('Ready')) === 'True');

    const isCreate = ({ method, path }: Exchange) => method === 'POST' && path.endsWith('/services');
    const repairWaits = throttle(isCreate, 1);
    // News that arrives while a status write is under way must not bring its retry forward.
    const statusWaits = throttle(
      ({ path, body }) => path.endsWith('/status') && body.includes('"late"'),
      1,
      () => ns.waitForService('late'),
    );
    await scene.addLatePod();
    await Promise.all([repairWaits(), statusWaits()]);
    await scene.converges();
  });
});

test('the API server is killed, and starts again', async () => {
  const scene = await stage('restarted');
  await lab.controlPlane.killApiServer();
  await scene.blind(/cannot see/, 'metric');
  await lab.controlPlane.startApiServer();
  await scene.addLatePod();
  await scene.converges();
});
