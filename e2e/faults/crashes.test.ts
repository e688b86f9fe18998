import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, startLab, type Lab } from '../lab/index.ts';
import { nameOf, REPAIRS, UNDELIVERED } from './scenes.ts';

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consul: true });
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
  const landed = crash.step === 'write' && crash.when === 'after';
  if (landed) await eventually('the write to be on record', () => scene.writes().length > 0);
  expect(scene.writes()).toEqual(landed ? [crash.accepted] : []);

  const successor = await scene.restart();
  await scene.repaired();
  await scene.witnessAfterRepair(successor);
  await scene.repaired();
  expect(scene.writes()).toEqual([crash.accepted]);
  expect((await successor.stop()).code).toBe(0);
});
