// From a new Pod to its Service on the whole mesh, beside a handler that checks nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../lab/index.ts';
import type { Child } from '../lab/processes.ts';
import { contendersIn, ServiceArrivals } from './contenders.ts';
import { meshPod } from './fleet.ts';
import { inTurns, letSettle, median, note, percentile, seconds, verdict } from './gauges.ts';
import type { RunningMesh } from './running-mesh.ts';
import { NAMESPACES } from './whole-mesh.ts';

const LATENCY_SAMPLES = 100;

/** The p99, in milliseconds, from sending a Pod to seeing its Service. */
async function slowest({ lab }: RunningMesh, name: string, child: Child): Promise<number> {
  await eventually(name, () => /watching( instances|$)/m.test(child.stdout()));
  await letSettle();
  const arrivals = await ServiceArrivals.watch(lab);
  const samples: number[] = [];
  const made: string[] = [];
  // The first few only warm the code up.
  for (let sample = -20; sample < LATENCY_SAMPLES; sample++) {
    const [namespace, app] = [NAMESPACES[made.length % NAMESPACES.length], `${name}-${child.pid}-${made.length}`];
    const elapsed = await seconds(() => Promise.all([arrivals.of(app), lab.api.create(meshPod(namespace, app))]));
    if (sample >= 0) samples.push(elapsed * 1000);
    made.push(`/api/v1/namespaces/${namespace}/KIND/${app}`);
    await sleep(120);
  }
  arrivals.stop();
  await child.kill();
  for (const path of made)
    for (const plural of ['pods', 'services']) await lab.api.delete(path.replace('KIND', plural));
  note(`${name}: median ${median(samples).toFixed(1)} ms, p99 ${percentile(samples, 0.99).toFixed(1)} ms`);
  return percentile(samples, 0.99);
}

export async function latency(mesh: RunningMesh): Promise<void> {
  const contenders = await contendersIn(mesh.lab);
  const times = await inTurns(
    () => slowest(mesh, 'meshhealth', contenders.meshhealth(mesh.consul.url)),
    () => slowest(mesh, 'trivial', contenders.trivialHandler()),
  );
  const [ours, trivial] = times.map(median);
  verdict("Pod to Service at p99, over the trivial handler's", ours / trivial, 2.5);
}
