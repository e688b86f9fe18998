// On one real API server as it grows: cold start and memory, latency, and how both scale.
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, objectPath, service, type Lab } from '../lab/index.ts';
import type { Child } from '../lab/processes.ts';
import { contendersIn, ServiceArrivals, type Contenders } from './contenders.ts';
import { meshPod, namespaceOf, PODS_PER_NAMESPACE, withFleet, type Fleet } from './fleet.ts';
import { cpuSeconds, letSettle, median, note, peakMiB, percentile, seconds, verdict } from './gauges.ts';

const ROUNDS = 3;
const LATENCY_SAMPLES = 300;
const NAMESPACE = namespaceOf(0);

interface Start {
  seconds: number;
  cpu: number;
  mib: number;
}

async function timedStart(start: () => Child, done: (child: Child) => Promise<unknown>): Promise<Start> {
  const began = performance.now();
  const child = start();
  await done(child);
  const result = { seconds: (performance.now() - began) / 1000, cpu: cpuSeconds(child) };
  await letSettle();
  const mib = peakMiB(child);
  await child.kill();
  return { ...result, mib };
}

/** From the spawn to the Service of the one Pod that lacks it. */
async function toFirstRepair(lab: Lab, start: () => Child): Promise<Start> {
  const stuck = await lab.api.create(meshPod(NAMESPACE, 'stuck'));
  const arrivals = await ServiceArrivals.watch(lab);
  const result = await timedStart(start, () => arrivals.of('stuck'));
  arrivals.stop();
  for (const object of [stuck, service(NAMESPACE, 'stuck')]) await lab.api.delete(objectPath(object));
  return result;
}

/** It repairs nothing, so its clock stops earlier than the others'. */
function toCachesSynced(contenders: Contenders): Promise<Start> {
  const synced = (child: Child): boolean => /Caches are synced.*endpoint/.test(child.stderr());
  return timedStart(
    () => contenders.clientGo(),
    (child) => eventually('client-go', () => synced(child), { intervalMs: 20 }),
  );
}

/** The same paged list as ours, with only its continue tokens read. */
async function drain({ api }: Lab): Promise<number> {
  let bytes = 0;
  for (let next: string | undefined = ''; next !== undefined;) {
    let head = '';
    for await (const chunk of (await api.open(
      'GET',
      `/api/v1/pods?limit=500&continue=${next}`,
    )) as AsyncIterable<Buffer>) {
      if (head.length < 1000) head += chunk.toString('latin1', 0, 1000);
      bytes += chunk.length;
    }
    next = /"continue":"([^"]+)"/.exec(head)?.[1];
  }
  return bytes;
}

function typical(name: string, starts: readonly Start[]): Start {
  const [time, cpu, mib] = (['seconds', 'cpu', 'mib'] as const).map((field) =>
    median(starts.map((start) => start[field])),
  );
  note(`${name}: ${time?.toFixed(2)} s, ${cpu?.toFixed(2)} s of CPU, ${mib?.toFixed(0)} MiB`);
  return { seconds: time ?? NaN, cpu: cpu ?? NaN, mib: mib ?? NaN };
}

async function oursAlone(fleet: Fleet, contenders: Contenders): Promise<Start> {
  const starts: Start[] = [];
  while (starts.length < ROUNDS) starts.push(await toFirstRepair(fleet.lab, () => contenders.meshhealth()));
  return typical(`meshhealth at ${fleet.size} Pods`, starts);
}

async function compareStarts({ lab, size }: Fleet, contenders: Contenders): Promise<void> {
  const runs = { ours: [] as Start[], stock: [] as Start[], go: [] as Start[], floor: [] as number[] };
  let bytes = 0;
  // In turns, so that a slow spell of the machine hits all alike.
  for (let round = 0; round < ROUNDS; round++) {
    runs.floor.push(await seconds(async () => (bytes = await drain(lab))));
    runs.ours.push(await toFirstRepair(lab, () => contenders.meshhealth()));
    runs.stock.push(await toFirstRepair(lab, () => contenders.stockInformer()));
    runs.go.push(await toCachesSynced(contenders));
  }
  note(
    `the floor, draining ${size} Pods of ${(bytes / size / 1000).toFixed(1)} KB unparsed: ${median(runs.floor).toFixed(2)} s`,
  );
  const [ours, stock, go] = [
    typical('meshhealth', runs.ours),
    typical('stock informer', runs.stock),
    typical('client-go', runs.go),
  ];
  verdict("peak memory, as a share of client-go's", ours.mib / go.mib, 1 / 3);
  verdict("cold start, as a share of the stock informer's", ours.seconds / stock.seconds, 0.6);
  note(`cold start, as a multiple of client-go's: ${(ours.seconds / go.seconds).toFixed(2)}`);
}

/** The p99, in milliseconds, from sending a Pod to seeing its Service. */
async function latency({ lab, size }: Fleet, name: string, child: Child): Promise<number> {
  await eventually(name, () => /watching( pods|$)/m.test(child.stdout()));
  await letSettle();
  const arrivals = await ServiceArrivals.watch(lab);
  const samples: number[] = [];
  const made: string[] = [];
  // The first few only warm the code up.
  for (let sample = -20; sample < LATENCY_SAMPLES; sample++) {
    const [namespace, app] = [namespaceOf((made.length * PODS_PER_NAMESPACE) % size), `${name}-${made.length}`];
    const elapsed = await seconds(() => Promise.all([arrivals.of(app), lab.api.create(meshPod(namespace, app))]));
    if (sample >= 0) samples.push(elapsed * 1000);
    made.push(`/api/v1/namespaces/${namespace}/KIND/${app}`);
    await sleep(100);
  }
  arrivals.stop();
  await child.kill();
  for (const path of made)
    for (const plural of ['pods', 'services']) await lab.api.delete(path.replace('KIND', plural));
  note(`${name}: median ${median(samples).toFixed(1)} ms, p99 ${percentile(samples, 0.99).toFixed(1)} ms`);
  return percentile(samples, 0.99);
}

async function compareLatency(fleet: Fleet, contenders: Contenders): Promise<void> {
  const trivial = await latency(fleet, 'trivial', contenders.trivialHandler());
  const ours = await latency(fleet, 'meshhealth', contenders.meshhealth());
  verdict("Pod to Service at p99, as a multiple of the trivial handler's", ours / trivial, 3);
}

export function sideBySide(): Promise<void> {
  return withFleet(async (fleet) => {
    const contenders = await contendersIn(fleet.lab);
    await fleet.growTo(PODS_PER_NAMESPACE);
    const idle = await timedStart(
      () => contenders.meshhealth('--namespaces', 'default'),
      (child) => eventually('a start', () => child.stdout().includes('watching pods'), { intervalMs: 20 }),
    );
    note(`meshhealth with no Pod to watch: ${idle.seconds.toFixed(2)} s, ${idle.mib.toFixed(0)} MiB`);
    await fleet.growTo(3000);
    const small = await oursAlone(fleet, contenders);
    await fleet.growTo(10_000);
    await compareStarts(fleet, contenders);
    await compareLatency(fleet, contenders);
    await fleet.growTo(30_000);
    const large = await oursAlone(fleet, contenders);
    verdict(
      'time above idle, 30,000 Pods over 3,000',
      (large.seconds - idle.seconds) / (small.seconds - idle.seconds),
      12,
    );
    verdict('memory above idle, 30,000 Pods over 3,000', (large.mib - idle.mib) / (small.mib - idle.mib), 12);
  });
}
