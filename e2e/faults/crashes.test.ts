import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, startLab, type Lab } from '../lab/index.ts';
import type { Exchange } from '../lab/proxy.ts';
import { repairsBy, waitForRecord } from '../lab/records.ts';
import { startSite } from '../lab/consul/site.ts';
import { nameOf, REPAIRS, UNDELIVERED } from './scenes.ts';

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consul: true, records: true });
});
afterAll(() => lab?.stop());

const CRASHES = REPAIRS.flatMap((repair) =>
  repair.writeSteps.flatMap((step) => ['before', 'after'].map((when) => ({ ...repair, step, when }))),
);

test.concurrent.for(CRASHES)('$repair, killed $when its $step, is made once and refills no budget', async (crash) => {
  const scene = await crash.stage(lab, nameOf(crash.repair, crash.when, crash.step));
  const kill = () => scene.operator.kill();
  scene.intercept(crash.step, crash.when === 'before' ? { before: kill, answer: UNDELIVERED } : { after: kill });
  await scene.provoke();
  await eventually('the crash', () => !scene.operator.process.running());
  expect((await scene.operator.process.exited).signal).toBe('SIGKILL');
  const landed = crash.step === 'outcome write' || (crash.step === 'write' && crash.when === 'after');
  const removals = async () => (await repairsBy(lab.api, scene.operator.name)).filter(({ record }) => record.removed);
  const removes = crash.writeSteps.includes('record write');
  if (landed && removes) expect(await removals()).toHaveLength(1);
  if (landed) await eventually('the write to be on record', () => scene.writes().length > 0);
  expect(scene.writes()).toEqual(landed ? [crash.accepted] : []);

  const successor = await scene.restart();
  await scene.repaired();
  await scene.witnessAfterRepair(successor);
  await scene.repaired();
  expect(scene.writes()).toEqual([crash.accepted]);
  if (removes) {
    await eventually('every record to say how it ended', async () => {
      const records = await removals();
      return records.length > 0 && records.every(({ status }) => status?.message);
    });
  }
  expect((await successor.stop()).code).toBe(0);
});

const UNDO_WRITES = {
  'first entry': ({ path }: Exchange) => path === '/v1/catalog/register',
  'second entry': ({ path, body }: Exchange) =>
    path === '/v1/catalog/register' && body.includes('"ID":"ghost-web-sidecar-proxy"'),
  answer: ({ method, body }: Exchange) => method === 'PATCH' && body.includes('"undo":"done"'),
};
const UNDO_CRASHES = Object.keys(UNDO_WRITES).flatMap((step) => ['before', 'after'].map((when) => ({ step, when })));

test.concurrent.for(UNDO_CRASHES)('an undo, killed $when its $step, is finished and holds', async ({ step, when }) => {
  const [site, kube, consul] = await Promise.all([
    startSite(lab, nameOf('undo', when, step)),
    lab.kubeProxy(),
    lab.consulProxy(),
  ]);
  await site.register(site.ghost('ghost'));
  const start = () => site.startOperator([], { through: { kube, consul } });
  const operator = await start();
  const { metadata } = await waitForRecord(lab.api, site.name, 'ghost');
  const kill = () => operator.kill();
  const crash = when === 'before' ? { before: kill, answer: UNDELIVERED } : { after: kill };
  (step === 'answer' ? kube : consul).add({ ...crash, match: UNDO_WRITES[step], times: 1 });
  await lab.kubectl('patch', 'meshrepair', metadata.name, '--type=merge', '-p={"spec":{"undo":{}}}');
  await eventually('the crash', () => !operator.process.running());

  const successor = await start();
  await eventually('the undo', async () => (await waitForRecord(lab.api, site.name, 'ghost')).status?.undo === 'done');
  expect((await successor.waitForFinding({ name: 'ghost', held: 'Contested' })).message).toContain(metadata.name);
  const delivered = consul.exchanges.filter(({ method, status }) => method === 'PUT' && status !== UNDELIVERED.status);
  expect(delivered.map(({ path }) => path)).toEqual(['/v1/txn', '/v1/catalog/register', '/v1/catalog/register']);
  await successor.stop();
});
