import PQueue from 'p-queue';
import { deployment, eventually, startLab, type Operator } from '../lab/index.ts';
import { onCreated } from './contenders.ts';
import { note, peakMiB, verdict } from './gauges.ts';

const WORKLOADS = 1000;

/** In seconds, by the audit log. */
export function longestLeaseGap(operator: Operator, ended: number): number {
  const renewals = operator
    .writes()
    .flatMap(({ resource, code, body }) =>
      resource === 'leases' && code < 300 ? Date.parse((body as { spec: { renewTime: string } }).spec.renewTime) : [],
    );
  const gaps = [...renewals, ended].slice(1).map((time, index) => (time - (renewals[index] ?? NaN)) / 1000);
  return Math.max(...gaps);
}

/** Deployments that all lack a Service, in one namespace, with the real controllers and default settings. */
export async function burst(): Promise<void> {
  const lab = await startLab();
  try {
    const { name } = await lab.namespace('burst');
    const operator = await lab.startOperator({ args: ['--leader-elect'] });
    await eventually('a leader', async () => (await operator.condition('Healthy')) === 'True');
    const born = new Map<string, number>();
    const waits: number[] = [];
    const stops = [
      await onCreated(lab, 'pods', (_, app) => born.set(app, performance.now())),
      await onCreated(lab, 'services', (app) => waits.push((performance.now() - (born.get(app) ?? NaN)) / 1000)),
    ];
    const started = performance.now();
    const creates = Array.from(
      { length: WORKLOADS },
      (_, index) => () => lab.api.create(deployment(name, `app-${index}`)),
    );
    await new PQueue({ concurrency: 16 }).addAll(creates);
    await eventually('every Service', () => waits.length === WORKLOADS, { timeoutMs: 300_000 });
    const ended = Date.now();
    for (const stop of stops) stop();

    note(
      `all ${WORKLOADS} repaired ${((performance.now() - started) / 1000).toFixed(0)} s after the first was sent, in ${peakMiB(operator.process).toFixed(0)} MiB`,
    );
    verdict('the longest that a Pod waited for its Service', Math.max(...waits), 120, ' s');
    verdict('the longest gap between Lease renewals', longestLeaseGap(operator, ended), 10, ' s');
  } finally {
    await lab.stop();
  }
}
