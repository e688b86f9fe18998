import PQueue from 'p-queue';
import { eventually, pod, startLab } from '../lab/index.ts';
import { longestLeaseGap } from './burst.ts';
import { ServiceArrivals } from './contenders.ts';
import { median, note, peakMiB, seconds, verdict } from './gauges.ts';

const FINDINGS = 1000;
const INJECTED = { consul: { 'connect-inject-status': 'injected', 'consul-k8s-version': 'v1.9.11' } };

/** Findings that no repair closes, all there when the operator starts, and repairs while their objects are written. */
export async function findings(): Promise<void> {
  const lab = await startLab({ records: true });
  try {
    await Promise.all([lab.namespace('broken'), lab.namespace('repaired')]);
    const timeStatus = async (flags: string, code: number): Promise<number> => {
      const run = () => seconds(() => lab.shell(`meshhealth status ${flags}; test $? = ${code}`));
      return median([await run(), await run(), await run()]);
    };
    const idle = await lab.startOperator({ name: 'idle' });
    await eventually('a sound mesh', async () => (await idle.condition('Healthy')) === 'True');
    verdict('status, for a sound mesh', await timeStatus('--name idle', 0), 1, ' s');
    await idle.stop();

    const onHost = { ...INJECTED, spec: { hostNetwork: true } };
    const pods = Array.from({ length: FINDINGS }, (_, index) => pod('broken', `app-${index}`, onHost));
    await new PQueue({ concurrency: 16 }).addAll(pods.map((each) => () => lab.api.create(each)));
    const arrivals = await ServiceArrivals.watch(lab);
    let probes = 0;
    const timeRepair = (): Promise<number> => {
      const name = `probe-${probes++}`;
      return seconds(() => Promise.all([arrivals.of(name), lab.api.create(pod('repaired', name, INJECTED))]));
    };

    const started = performance.now();
    const operator = await lab.startOperator({ args: ['--leader-elect'] });
    const writes = () =>
      operator.writes().filter(({ resource, namespace }) => resource === 'meshfindings' && namespace === 'broken');
    const busy: number[] = [];
    const progress = { done: false };
    const probing = (async () => {
      while (!progress.done) busy.push(await timeRepair());
    })();
    const stored = () => writes().filter(({ code }) => code === 201).length === FINDINGS;
    await eventually('every MeshFinding', stored, { timeoutMs: 300_000, intervalMs: 1000 });
    const visible = (performance.now() - started) / 1000;
    progress.done = true;
    await probing;
    const calm = [await timeRepair(), await timeRepair(), await timeRepair()];
    arrivals.stop();

    note(`${writes().length} writes for ${FINDINGS} findings, in ${peakMiB(operator.process).toFixed(0)} MiB`);
    note(`from a Pod to its Service: ${median(busy).toFixed(2)} s meanwhile, ${median(calm).toFixed(2)} s afterwards`);
    verdict('from the start of the operator to the last MeshFinding', visible, 120, ' s');
    verdict(`status, for ${FINDINGS} findings`, await timeStatus('', 1), 1, ' s');
    verdict('the same, for the namespace that has them all', await timeStatus('-n broken', 1), 1, ' s');
    // The first also waits for the Lease and the first survey.
    verdict('the longest delay of a repair', Math.max(...busy.slice(1)) - median(calm), 1, ' s');
    verdict('the longest gap between Lease renewals', longestLeaseGap(operator, Date.now()), 10, ' s');
  } finally {
    await lab.stop();
  }
}
