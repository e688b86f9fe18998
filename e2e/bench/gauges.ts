import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from '../lab/processes.ts';

type Process = Pick<Child, 'pid'>;

function statusMiB({ pid }: Process, field: string): number {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

export function peakMiB(child: Process): number {
  return statusMiB(child, 'VmHWM');
}

export function residentMiB(child: Process): number {
  return statusMiB(child, 'VmRSS');
}

/** Of all its threads, in user and kernel mode. Linux reports hundredths of a second. */
export function cpuSeconds({ pid }: Process): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
    .replace(/^.*\) /, '')
    .split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1] ?? NaN;
}

export function median(values: readonly number[]): number {
  return percentile(values, 0.5);
}

/** Lets the work that follows a start, and the collection of its garbage, count toward the peak. */
export function letSettle(): Promise<void> {
  return sleep(3000);
}

export function note(text: string): void {
  console.log(`  ${text}`);
}

export function verdict(measure: string, value: number, target: number, unit = ''): void {
  console.log(
    `${value <= target ? 'met   ' : 'MISSED'} ${measure}: ${Number(value.toPrecision(3))}${unit} (target ${Number(target.toPrecision(3))}${unit})`,
  );
}

const ROUNDS = 5;

/** The results of each contender. They take turns, so that a slow spell of the machine hits all alike. */
export async function inTurns<T>(...contenders: (() => Promise<T>)[]): Promise<T[][]> {
  const results = contenders.map((): T[] => []);
  for (let round = 0; round < ROUNDS; round++)
    for (const [index, run] of contenders.entries()) results[index].push(await run());
  return results;
}
