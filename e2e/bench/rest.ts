// What a sound mesh costs this version, beside the last release. Both watch the same servers at the same time.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../lab/index.ts';
import { buildReleased } from '../released/build.ts';
import { withFleet } from './fleet.ts';
import { cpuSeconds, note, peakMiB, verdict } from './gauges.ts';

const PODS = 10_000;
const REST_SECONDS = 60;

export function rest(): Promise<void> {
  return withFleet(async (fleet) => {
    const { lab } = fleet;
    await fleet.growTo(PODS);
    const consul = await fleet.installMesh();

    const start = async (name: string, bundle?: string) => {
      const proxy = await lab.consulProxy(consul);
      const operator = await lab.startOperator({ name, bundle, through: { consul: proxy }, args: ['--leader-elect'] });
      await eventually('the first survey', async () => (await operator.status()).summary === 'No findings');
      return { proxy, child: operator.process };
    };
    const both = [await start('now'), await start('released', join(await buildReleased(), 'dist/main.js'))];
    // V8 compacts the heap once, soon after a process falls idle.
    await sleep(30_000);
    const read = () => both.map(({ child, proxy }) => ({ cpu: cpuSeconds(child), requests: proxy.exchanges.length }));
    const before = read();
    await sleep(REST_SECONDS * 1000);
    const [now, released] = read().map(({ cpu, requests }, index) => ({
      cpu: ((cpu - before[index].cpu) / REST_SECONDS) * 100,
      requests: ((requests - before[index].requests) / REST_SECONDS) * 60,
      mib: peakMiB(both[index].child),
    }));
    for (const [name, { cpu, requests, mib }] of Object.entries({ now, released })) {
      note(`${name}: ${mib.toFixed(1)} MiB, ${cpu.toFixed(2)}% of a core, ${requests} requests a minute to Consul`);
    }
    verdict("peak memory, over the last release's", now.mib / released.mib, 1.1);
    verdict('processor time at rest', now.cpu, 1, '% of a core');
  });
}
