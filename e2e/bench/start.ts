// A cold start on the whole mesh, and the memory that it takes, beside client-go's.
import { eventually, objectPath, service, type Lab } from '../lab/index.ts';
import type { Child } from '../lab/processes.ts';
import { contendersIn, ServiceArrivals, type Contenders } from './contenders.ts';
import { meshPod } from './fleet.ts';
import { cpuSeconds, inTurns, letSettle, median, note, peakMiB, verdict } from './gauges.ts';
import type { RunningMesh } from './running-mesh.ts';
import { NAMESPACES } from './whole-mesh.ts';

/** The last that the API server lists. */
const NAMESPACE = NAMESPACES.toSorted().at(-1) ?? '';

interface Start {
  seconds: number;
  cpu: number;
  serverCpu: number;
  mib: number;
}

/** Its memory is read once it has had time to settle, and to reach whatever `surveyed` waits for. */
async function timedStart(
  lab: Lab,
  start: () => Child,
  done: (child: Child) => Promise<unknown>,
  surveyed?: (child: Child) => Promise<unknown>,
): Promise<Start> {
  const serverCpu = () => cpuSeconds(lab.controlPlane.apiServer);
  const [before, began] = [serverCpu(), performance.now()];
  const child = start();
  await done(child);
  const result = {
    seconds: (performance.now() - began) / 1000,
    cpu: cpuSeconds(child),
    serverCpu: serverCpu() - before,
  };
  await surveyed?.(child);
  await letSettle();
  const mib = peakMiB(child);
  await child.kill();
  return { ...result, mib };
}

function wholeCatalog(child: Child): Promise<unknown> {
  return eventually('the catalog', () => child.stdout().includes('watching instances'), { intervalMs: 500 });
}

/** From the spawn to the Service of the one Pod that lacks it. */
async function toFirstRepair(lab: Lab, start: () => Child, surveyed?: typeof wholeCatalog): Promise<Start> {
  const stuck = await lab.api.create(meshPod(NAMESPACE, 'stuck'));
  const arrivals = await ServiceArrivals.watch(lab);
  const result = await timedStart(lab, start, () => arrivals.of('stuck'), surveyed);
  arrivals.stop();
  for (const object of [stuck, service(NAMESPACE, 'stuck')]) await lab.api.delete(objectPath(object));
  return result;
}

/** It repairs nothing, so its clock stops earlier than the others'. */
function toCachesSynced(lab: Lab, contenders: Contenders): Promise<Start> {
  const synced = (child: Child): boolean => /Caches are synced.*endpoint/.test(child.stderr());
  return timedStart(
    lab,
    () => contenders.clientGo(),
    (child) => eventually('client-go', () => synced(child), { intervalMs: 20 }),
  );
}

function typical(name: string, starts: readonly Start[]): Start {
  const [time, cpu, serverCpu, mib] = (['seconds', 'cpu', 'serverCpu', 'mib'] as const).map((field) =>
    median(starts.map((start) => start[field])),
  );
  note(
    `${name}: ${time.toFixed(2)} s, ${cpu.toFixed(2)} s of CPU and ${serverCpu.toFixed(2)} s of the server's, ${mib.toFixed(0)} MiB`,
  );
  return { seconds: time, cpu, serverCpu, mib };
}

export async function coldStart({ lab, consul }: RunningMesh): Promise<void> {
  const contenders = await contendersIn(lab);
  const empty = await lab.consul.startServer({ name: 'empty' });
  const starts = await inTurns(
    () => toFirstRepair(lab, () => contenders.meshhealth(consul.url), wholeCatalog),
    () => toFirstRepair(lab, () => contenders.meshhealth(empty.url)),
    () => toCachesSynced(lab, contenders),
  );
  await empty.kill();
  const [ours, bare, go] = ['meshhealth', 'meshhealth with an empty catalog', 'client-go'].map((name, index) =>
    typical(name, starts[index]),
  );
  verdict("cold start to first repair, over client-go's sync", ours.seconds / go.seconds, 1);
  verdict('the same beside a whole catalog, over without one', ours.seconds / bare.seconds, 1.2);
  verdict("peak memory, over client-go's", ours.mib / go.mib, 0.25);
}
