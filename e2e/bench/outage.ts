// What the operator asks and spends while hundreds of workloads fail, beside what it does at rest.
import { setTimeout as sleep } from 'node:timers/promises';
import type { CoreV1Event } from '@kubernetes/client-node';
import { eventually, type Operator } from '../lab/index.ts';
import type { ReverseProxy } from '../lab/proxy.ts';
import { cpuSeconds, note, peakMiB, verdict } from './gauges.ts';
import { inParallel, type Replica, type RunningMesh } from './running-mesh.ts';
import { untilSound, watchMesh, WORKLOADS } from './whole-mesh.ts';

const [SOME, MANY] = [200, 600];
/** Two rounds of the slowest poll. */
const MINUTES = 2;
/** The kubelet restarts a container that keeps crashing this often. */
const CRASH_LOOP_MS = 300_000;

/** Each is for a minute. */
interface Load {
  cpu: number;
  kubernetes: number;
  consul: number;
}

async function loadOf(what: string, operator: Operator, proxy: ReverseProxy, minutes = MINUTES): Promise<Load> {
  const read = async () => [
    await operator.metric('rest_client_requests_total', { method: 'GET' }),
    proxy.exchanges.length,
    cpuSeconds(operator.process),
  ];
  const before = await read();
  await sleep(minutes * 60_000);
  const [kubernetes, consul, cpu] = (await read()).map((value, index) => (value - before[index]) / minutes);
  const share = ((cpu / 60) * 100).toFixed(2);
  note(`${what}: ${share}% of a core, and ${kubernetes} reads of Kubernetes and ${consul} of Consul a minute`);
  return { cpu, kubernetes, consul };
}

const readsEach = (load: Load, rest: Load): number =>
  Math.max(load.kubernetes + load.consul - rest.kubernetes - rest.consul, 0) / SOME;

/** How many workloads have had their Event by the time that the operator has sent or dropped them all. */
async function untilTold({ lab }: RunningMesh, operator: Operator, failing: number): Promise<number> {
  const patience = { timeoutMs: 600_000, intervalMs: 5000 };
  await eventually('the findings', async () => (await operator.status()).counts?.errors === failing, patience);
  let writes = 0;
  const isQuiet = async (): Promise<boolean> => {
    const before = writes;
    writes = await operator.metric('rest_client_requests_total', { method: 'POST' });
    return writes === before;
  };
  await eventually('the last Event', isQuiet, patience);
  const query = 'fieldSelector=reason=SidecarFailing,involvedObject.kind=Deployment';
  const events = await lab.api.list<CoreV1Event>(`/api/v1/events?${query}`);
  return new Set(events.map(({ involvedObject }) => involvedObject.uid)).size;
}

async function crashInTurn(mesh: RunningMesh, replicas: readonly Replica[], until: Promise<unknown>): Promise<void> {
  const state = { ended: false };
  void until.finally(() => (state.ended = true));
  for (let turn = 0; !state.ended; turn++) {
    // A prime stride spreads them over the namespaces.
    await Promise.all([mesh.crash(replicas[(turn * 7919) % replicas.length]), sleep(CRASH_LOOP_MS / replicas.length)]);
  }
}

export async function outage(mesh: RunningMesh): Promise<void> {
  const replicasOf = (from: number, to: number): Replica[] =>
    WORKLOADS.slice(from, to).flatMap(({ name }) => mesh.replicas.get(name) ?? []);
  const proxy = await mesh.lab.consulProxy(mesh.consul);
  const operator = await watchMesh(mesh, 'now', proxy);
  // V8 compacts the heap once, soon after a process falls idle.
  await sleep(30_000);
  const rest = await loadOf('at rest', operator, proxy);

  await inParallel(replicasOf(0, SOME), (each) => mesh.crash(each));
  await untilTold(mesh, operator, SOME);
  const steady = await loadOf(`${SOME} workloads fail`, operator, proxy);
  verdict(`processor time while ${SOME} workloads fail and nothing changes, over at rest`, steady.cpu / rest.cpu, 2);
  verdict('reads a minute for each of those workloads', readsEach(steady, rest), 1);
  const measuring = loadOf('their sidecars keep restarting', operator, proxy, 1);
  await crashInTurn(mesh, replicasOf(0, SOME), measuring);
  verdict('the same, while their sidecars keep restarting', readsEach(await measuring, rest), 1);

  await inParallel(replicasOf(SOME, MANY), (each) => mesh.crash(each));
  verdict(`failing workloads with no Event, of ${MANY}`, MANY - (await untilTold(mesh, operator, MANY)), 0);
  note(`peak memory: ${peakMiB(operator.process).toFixed(0)} MiB`);
  await inParallel(replicasOf(0, MANY), (each) => mesh.recover(each));
  await untilSound(operator);
  await operator.stop();
}
