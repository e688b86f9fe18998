import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually, objectPath, pod, startLab, type Lab } from '../lab/index.ts';
import { nameOf, REPAIRS, UNDELIVERED, type Scene, type Step } from './scenes.ts';

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consul: true, records: true });
});
afterAll(() => lab?.stop());

/** Replaces the target while that step's request waits in the proxy, and checks that the replacement is left alone. */
async function replaceBefore(step: Step, scene: Scene) {
  let replacement: unknown;
  scene.intercept(step, {
    async before() {
      await scene.replace();
      replacement = await scene.target();
    },
  });
  await scene.provoke();
  await eventually('the replacement', () => replacement);
  // With a budget of one, this also shows that the abandoned removal cost nothing.
  await scene.witness();
  expect(await scene.target()).toEqual(replacement);
  expect(await scene.operator.metric('meshhealth_repairs_total', { outcome: 'abandoned' })).toBeGreaterThan(0);
  expect((await scene.operator.stop()).code).toBe(0);
}

const LOSSES = REPAIRS.flatMap((repair) => repair.writeSteps.map((step) => ({ ...repair, step })));

describe.concurrent('a stale view', () => {
  test.for(REPAIRS)('$repair is not sent if its target is replaced before the live read', async ({ repair, stage }) => {
    const scene = await stage(lab, nameOf(repair, 'unread'));
    await replaceBefore('live read', scene);
    expect(scene.writes()).toEqual([]);
  });

  test.for(REPAIRS)('$repair is refused if its target is replaced after the live read', async ({ repair, stage }) => {
    const scene = await stage(lab, nameOf(repair, 'read'));
    await replaceBefore('write', scene);
    expect(scene.writes()).toEqual([409]);
  });

  test('from an old cache makes no Service for a Pod that has gone', async () => {
    const [ns, kube] = await Promise.all([lab.namespace('old-cache'), lab.kubeProxy()]);
    const gone = await lab.api.create(pod(ns.name, 'gone'));
    const body = JSON.stringify(await lab.api.get(`/api/v1/namespaces/${ns.name}/pods`));
    await lab.api.delete(`${objectPath(gone)}?gracePeriodSeconds=0`);
    const ofPods = ({ path }) => path.endsWith('/pods');
    kube.add({
      match: (each) => ofPods(each) && each.query.get('resourceVersion') === '0',
      answer: { status: 200, body },
    });
    // Its watch has yet to catch up too.
    kube.add({ match: (each) => ofPods(each) && each.query.has('watch'), answer: { status: 200, body: '' } });
    const args = ['--namespaces', ns.name, '--service-settle', '0'];
    const operator = await lab.startOperator({ name: ns.name, args, consulAddress: false, through: { kube } });
    await eventually('the repair to be abandoned', () =>
      operator.metric('meshhealth_repairs_total', { outcome: 'abandoned' }),
    );
    expect(operator.serviceWrites(ns.name)).toEqual([]);
    await operator.stop();
  });

  test('from an old cache is not believed by the live read, once the watch is past it', async () => {
    const [ns, kube] = await Promise.all([lab.namespace('passed-cache'), lab.kubeProxy()]);
    const body = JSON.stringify(await lab.api.get(`/api/v1/namespaces/${ns.name}/pods`));
    const isCachedRead = ({ path, query }) =>
      path.endsWith(`/${ns.name}/pods`) && query.has('labelSelector') && query.get('resourceVersion') === '0';
    kube.add({ match: isCachedRead, answer: { status: 200, body } });
    const args = ['--namespaces', ns.name, '--service-settle', '0'];
    const operator = await lab.startOperator({ name: ns.name, args, consulAddress: false, through: { kube } });
    await eventually('a green status', async () => (await operator.condition('Healthy')) === 'True');
    await lab.api.create(pod(ns.name, 'web'));
    await ns.waitForService('web');
    expect(kube.exchanges.filter(isCachedRead)).toHaveLength(1);
    await operator.stop();
  });

  test('a node replace that a gateway fails on its way is not taken for made', async () => {
    const [{ stage }] = REPAIRS.filter(({ repair }) => repair === 'node replace');
    const scene = await stage(lab, 'undelivered');
    const count = (outcome: string) => scene.operator.metric('meshhealth_repairs_total', { outcome });
    scene.intercept('write', { answer: UNDELIVERED });
    await scene.provoke();
    await eventually('the retry to be verified', async () => (await count('succeeded')) === 1);
    expect(await count('failed')).toBe(1);
    expect(scene.writes()).toEqual([200]);
  });

  test.for(LOSSES)('$repair is made once and refills no budget if the reply to its $step is lost', async (loss) => {
    const scene = await loss.stage(lab, nameOf(loss.repair, 'lost', loss.step));
    const { operator } = scene;
    // A node is read back after its write, since its services must then be seen to return.
    const seen = loss.step === 'outcome write' || (loss.repair === 'node replace' && loss.step === 'write');
    const outcome = seen ? 'succeeded' : 'failed';
    scene.intercept(loss.step, { drop: true });
    await scene.provoke();
    await eventually('the outcome', async () => (await operator.metric('meshhealth_repairs_total', { outcome })) > 0);
    await scene.repaired();
    await scene.witnessAfterRepair(operator);
    await scene.repaired();
    expect(scene.writes()).toEqual([loss.accepted]);
    expect((await operator.stop()).code).toBe(0);
  });
});
