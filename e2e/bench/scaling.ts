// Whether cost follows the change, and grows no faster than the input, whatever its shape.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Pod } from '@kubernetes/client-node';
import { dump } from 'js-yaml';
import PQueue from 'p-queue';
import { eventually, pod, service, serviceAccount, startLab, type Lab, type Operator } from '../lab/index.ts';
import { bundle } from '../lab/operator.ts';
import { tool } from '../lab/processes.ts';
import { PODS_PER_NODE, register } from './catalog.ts';
import { REPLICAS, uidOf } from './fleet.ts';
import { cpuSeconds, letSettle, median, note, peakMiB, verdict } from './gauges.ts';

const SIZES = [1000, 10_000];
const CHANGES = 1000;

interface Cost {
  cpu: number;
  mib: number;
}

const times = <T>(length: number, make: (index: number) => T): T[] => Array.from({ length }, (_, index) => make(index));

const INJECTED = { 'connect-inject-status': 'injected', 'consul-k8s-version': 'v1.9.11', 'connect-service-port': '80' };

/** `version` is no part of a generated selector, so all these Pods would get the same one. */
const replica = (namespace: string, index: number): V1Pod =>
  pod(namespace, `web-${index}`, {
    labels: { app: 'web', version: `v${Math.floor(index / REPLICAS)}` },
    consul: INJECTED,
  });

function owned(namespace: string, index: number): V1Pod {
  const one = replica(namespace, index);
  const owner = { apiVersion: 'example.com/v1', kind: 'Fleet', name: 'web', uid: uidOf('web'), controller: true };
  Object.assign(one.metadata ?? {}, { ownerReferences: [owner] });
  return one;
}

/** None has a Service. */
const SHAPES: Record<string, (namespace: string, size: number) => V1Pod[]> = {
  owner: (namespace, size) => times(size, (index) => owned(namespace, index)),
  bare: (namespace, size) => times(size, (index) => replica(namespace, index)),
  annotation: (namespace, size) => [
    pod(namespace, 'web', {
      consul: { ...INJECTED, 'connect-service': times(2 * size, (index) => `n${index}`).join() },
    }),
  ],
};

export function compare(what: string, [small, large]: Cost[]): void {
  note(
    `${what}: ${[small, large].map(({ cpu, mib }) => `${cpu.toFixed(2)} s and ${mib.toFixed(0)} MiB`).join(', then ')}`,
  );
  verdict(`${what}, processor time for ten times the input`, large.cpu / small.cpu, 12);
  verdict(`${what}, memory for ten times the input`, large.mib / small.mib, 12);
}

function createAll(lab: Lab, objects: object[]): Promise<unknown> {
  return new PQueue({ concurrency: 8 }).addAll(objects.map((object) => () => lab.api.create(object)));
}

async function createNamespace(lab: Lab, name: string): Promise<void> {
  await lab.api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  await lab.api.create(serviceAccount(name, 'default'));
}

let started = 0;

/** Resolves once it has reported on everything. */
async function observe(lab: Lab, namespace: string, findings: number): Promise<Operator> {
  const args = [
    '--namespaces',
    namespace,
    '--repair',
    'none',
    '--consul-max-requests',
    '10000',
    '--instance-settle',
    '0s',
  ];
  const operator = await lab.spawnOperator({ name: `scaling-${started++}`, args });
  const complete = async (): Promise<boolean> => {
    const { counts } = await operator.status();
    const reported = counts && counts.errors + counts.warnings === findings;
    return Boolean(reported) && (await operator.condition('Healthy')) !== 'Unknown';
  };
  await eventually(`${findings} findings in ${namespace}`, complete, { timeoutMs: 180_000, intervalMs: 200 });
  await letSettle();
  return operator;
}

async function costOf(operator: Operator): Promise<Cost> {
  const cost = { cpu: cpuSeconds(operator.process), mib: peakMiB(operator.process) };
  await operator.stop();
  return cost;
}

/** In milliseconds of the operator's processor time. The changes are far enough apart for each to have its own pass. */
async function costOfChange(lab: Lab, operator: Operator, namespace: string): Promise<number> {
  const before = cpuSeconds(operator.process);
  for (let index = 0; index < CHANGES; index++) {
    const metadata = { labels: { changed: String(Date.now()) } };
    await Promise.all([lab.api.patch(`/api/v1/namespaces/${namespace}/pods/web-${index}`, { metadata }), sleep(20)]);
  }
  const cost = ((cpuSeconds(operator.process) - before) * 1000) / CHANGES;
  const [finding] = await operator.findings({ namespace });
  if (finding) throw new Error(`the changed Pods are not sound: ${finding.message}`);
  await operator.stop();
  return cost;
}

export async function scaling(): Promise<void> {
  const lab = await startLab({ consul: true });
  try {
    await lab.controlPlane.killControllers();
    for (const [shape, podsOf] of Object.entries(SHAPES)) {
      const costs: Cost[] = [];
      for (const size of SIZES) {
        const namespace = `${shape}-${size}`;
        await createNamespace(lab, namespace);
        await createAll(lab, podsOf(namespace, size));
        costs.push(await costOf(await observe(lab, namespace, shape === 'bare' ? size : 1)));
      }
      compare(shape, costs);
    }

    const changes: number[] = [];
    for (const size of SIZES) {
      const namespace = `owner-${size}`;
      await createAll(
        lab,
        times(size / REPLICAS, (index) =>
          service(namespace, `v${index}`, { selector: { version: `v${index}` }, clusterIP: 'None' }),
        ),
      );
      changes.push(await costOfChange(lab, await observe(lab, namespace, 0), namespace));
      note(`one Pod's change in a namespace of ${size}: ${changes.at(-1)?.toFixed(2)} ms`);
    }
    verdict("one Pod's change among 10,000, over one among 1,000", changes[1] / changes[0], 2);

    // No Node proves these ours, so they are one warning in all.
    await createNamespace(lab, 'team');
    const costs: Cost[] = [];
    for (const [index, size] of SIZES.entries()) {
      await register(lab.consulServer, (SIZES[index - 1] ?? 0) / PODS_PER_NODE, size / PODS_PER_NODE);
      costs.push(await costOf(await observe(lab, 'team', 1)));
    }
    compare("another cluster's entries", costs);
  } finally {
    await lab.stop();
  }
}

const REPORT_USAGE =
  'data:text/javascript,process.on("exit",()=>console.error(JSON.stringify(process.resourceUsage())))';

export function costOfCheck(file: string, code = 1): Cost {
  return costOfCommand(['check', '-f', file], code);
}

export function costOfCommand(words: string[], code: number): Cost {
  const runs = times(3, () => {
    const args = ['--import', REPORT_USAGE, bundle, ...words];
    const { status, stderr } = spawnSync(process.execPath, args, {
      encoding: 'utf8',
      env: { PATH: `${dirname(tool('helm'))}:${process.env.PATH}` },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    if (status !== code) throw new Error(`expected the exit code ${code}, but got ${stderr}`);
    return JSON.parse(stderr.slice(stderr.lastIndexOf('{'))) as NodeJS.ResourceUsage;
  });
  return {
    cpu: median(runs.map(({ userCPUTime, systemCPUTime }) => (userCPUTime + systemCPUTime) / 1e6)),
    mib: median(runs.map(({ maxRSS }) => maxRSS / 1024)),
  };
}

export function scalingOfFiles(): void {
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-bench-'));
  const file = join(folder, 'pods.yaml');
  try {
    for (const [shape, podsOf] of Object.entries(SHAPES)) {
      const costs = SIZES.map((size) => {
        writeFileSync(
          file,
          podsOf('shop', size)
            .map((each) => dump(each, { skipInvalid: true }))
            .join('---\n'),
        );
        return costOfCheck(file);
      });
      compare(`${shape}, in a file`, costs);
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
}
