import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { eventually, startLab, type Lab, type Operator } from '../lab/index.ts';

import { uidOf } from './fleet.ts';
import { cpuSeconds, letSettle, note, peakMiB, seconds, verdict } from './gauges.ts';

export const PODS_PER_NODE = 5;
const LOAD_SECONDS = 30;

/** A virtual node, with a service and a proxy for each of its Pods. */
function nodeOperations(index: number): object[] {
  const Node = `node-${index}-virtual`;
  const Address = `198.18.${index >> 8}.${index & 255}`;
  const entries = Array.from({ length: PODS_PER_NODE }, (_, slot) => {
    const app = `app-${(index * PODS_PER_NODE + slot) % 500}`;
    const pod = `${app}-${index}-${slot}`;
    const Meta = {
      'managed-by': 'consul-k8s-endpoints-controller',
      'k8s-namespace': 'team',
      'k8s-service-name': app,
      'pod-name': pod,
      'pod-uid': uidOf(pod),
    };
    return [app, `${app}-sidecar-proxy`].map((Service) => ({
      Service: { Verb: 'set', Node, Service: { ID: `${pod}-${Service}`, Service, Address, Meta } },
    }));
  });
  return [{ Node: { Verb: 'set', Node: { Node, Address, Meta: { 'synthetic-node': 'true' } } } }, ...entries.flat()];
}

export async function register(server: ConsulAgent, from: number, to: number): Promise<void> {
  console.error(`registering catalog nodes ${from} to ${to}`);
  const transactions = Array.from(
    { length: to - from },
    (_, offset) => () => server.put('/v1/txn', nodeOperations(from + offset)),
  );
  await new PQueue({ concurrency: 16 }).addAll(transactions);
}

/** The marker makes every node another cluster's: read and kept like our own, with no Pods needed to match. */
function start(lab: Lab, consulAddress: string, ...more: string[]): Promise<Operator> {
  return lab.startOperator({ consulAddress, args: ['--cluster-marker', 'cluster=here', ...more] });
}

/** With the request limit lifted, since the pace of a poll is linear by design. */
async function firstSweep(lab: Lab, nodes: number): Promise<{ time: number; mib: number }> {
  const operator = await start(lab, lab.consulServer.url, '--consul-max-requests', '10000');
  const polled = (): boolean => operator.process.stdout().includes('watching instances');
  const time = await seconds(() => eventually('the first poll', polled, { timeoutMs: 300_000, intervalMs: 20 }));
  const cpu = cpuSeconds(operator.process);
  await letSettle();
  const mib = peakMiB(operator.process);
  await operator.stop();
  note(`${nodes} catalog nodes: polled in ${time.toFixed(2)} s, ${cpu.toFixed(2)} s of CPU, ${mib.toFixed(0)} MiB`);
  return { time, mib };
}

async function defaultLoad(lab: Lab): Promise<void> {
  const proxy = await lab.consulProxy();
  const operator = await start(lab, proxy.url);
  await sleep(LOAD_SECONDS * 1000);
  await operator.stop();

  const times = proxy.exchanges.map(({ time }) => time);
  const busiest = Math.max(...times.map((from) => times.filter((time) => time >= from && time < from + 1000).length));
  verdict('requests to Consul in the busiest second of a poll, by default', busiest, 50);
  verdict('connections to Consul then', proxy.peakConnections, 8);
}

export async function catalog(): Promise<void> {
  const lab = await startLab({ consul: true });
  try {
    const idle = await firstSweep(lab, 0);
    await register(lab.consulServer, 0, 500);
    const small = await firstSweep(lab, 500);
    await register(lab.consulServer, 500, 5000);
    const large = await firstSweep(lab, 5000);
    verdict('time above idle, 5,000 catalog nodes over 500', (large.time - idle.time) / (small.time - idle.time), 12);
    verdict('memory above idle, 5,000 catalog nodes over 500', (large.mib - idle.mib) / (small.mib - idle.mib), 12);
    await defaultLoad(lab);
  } finally {
    await lab.stop();
  }
}
