// Half an hour of rollouts. For the first minutes the last release watches the same servers.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Operator } from '../lab/index.ts';
import { cpuSeconds, median, note, residentMiB, verdict } from './gauges.ts';
import type { RunningMesh } from './running-mesh.ts';
import { untilSound, watchMesh } from './whole-mesh.ts';

const MINUTES = 30;
const MINUTES_SIDE_BY_SIDE = 5;
const REPLACEMENTS_PER_SECOND = 10;

let replaced = 0;

/** Resolves with the operator's median resident size in each minute. */
export async function churn(mesh: RunningMesh, operator: Operator, minutes: number): Promise<number[]> {
  const replicas = [...mesh.replicas.values()].flat();
  const sizes: number[] = [];
  while (sizes.length < minutes) {
    const [started, samples, replacements] = [performance.now(), [] as number[], [] as Promise<void>[]];
    while (replacements.length < 60 * REPLACEMENTS_PER_SECOND) {
      // A prime stride spreads the churn over the namespaces.
      replacements.push(mesh.replace(replicas[(replaced++ * 7919) % replicas.length]));
      samples.push(residentMiB(operator.process));
      await sleep(started + (replacements.length * 1000) / REPLACEMENTS_PER_SECOND - performance.now());
    }
    await Promise.all(replacements);
    sizes.push(median(samples));
  }
  return sizes;
}

export async function endurance(mesh: RunningMesh): Promise<void> {
  const both = await Promise.all([watchMesh(mesh, 'now'), watchMesh(mesh, 'released')]);
  const [operator, released] = both;
  const before = both.map(({ process }) => cpuSeconds(process));
  const sizes = await churn(mesh, operator, MINUTES_SIDE_BY_SIDE);
  const [now, then] = both.map(
    ({ process }, index) => ((cpuSeconds(process) - before[index]) / (MINUTES_SIDE_BY_SIDE * 60)) * 100,
  );
  await released.stop();
  note(`${now.toFixed(1)}% of a core, and ${then.toFixed(1)}% for the last release`);
  verdict("processor time under churn, over the last release's", now / then, 0.5);

  sizes.push(...(await churn(mesh, operator, MINUTES - MINUTES_SIDE_BY_SIDE)));
  note(`MiB by minute: ${sizes.map((mib) => mib.toFixed(0)).join(' ')}`);
  // The first minutes grow the heap to its working size. Collections then move it by a few percent either way.
  const growth = median(sizes.slice(-3)) / median(sizes.slice(2, 5));
  verdict(`resident size after ${MINUTES} minutes of churn, over minutes three to five`, growth, 1.05);
  await untilSound(operator);
  await operator.stop();
}
