import type { V1Job } from '@kubernetes/client-node';
import { beforeAll, expect, test } from 'vitest';
import { eventually } from '../lab/eventually.ts';
import { commandsIn, type Finding } from '../lab/operator.ts';
import { cronJob, deployment } from '../lab/kubernetes/workloads.ts';
import type { Cluster } from './cluster.ts';
import { restarts, runnable, waitForReady } from './pods.ts';
import { withOperator, type Release } from './release.ts';
import { LIMITED } from './sidecar-limits.ts';

/** The rules wait two minutes, and the kubelet's backoff adds to that. */
const PATIENCE = { timeoutMs: 300_000, intervalMs: 1000 };

let cluster: Cluster;
let release: Release;

beforeAll(async () => {
  ({ cluster, release } = await withOperator());
});

async function findingOn(name: string, reason: string): Promise<Finding | undefined> {
  return (await release.status()).findings?.find((each) => each.subject.name === name && each.reason === reason);
}

function opened(name: string, reason: string): Promise<Finding> {
  const settled = async () => {
    const finding = await findingOn(name, reason);
    return finding?.held === undefined && finding;
  };
  return eventually(`${reason} on ${name}`, settled, PATIENCE);
}

async function follow({ advice, subject, reason }: Finding): Promise<void> {
  for (const command of commandsIn(advice)) await cluster.shell(command);
  await eventually(`${reason} to close`, async () => !(await findingOn(subject.name, reason)), PATIENCE);
}

test.concurrent('a sidecar that the kernel kills for memory is one finding, until its limit is raised', async () => {
  const ns = await cluster.namespace('starved', LIMITED);
  await cluster.api.create(
    deployment(ns.name, 'starved', runnable({ consul: { 'sidecar-proxy-memory-limit': '16Mi' } })),
  );
  const finding = await opened('starved', 'SidecarFailing');
  expect(finding.message).toMatch(/consul-dataplane .* killed for memory .* limit of 16Mi/);

  const restartsNow = async () => restarts((await ns.pods())[0]!);
  const before = await restartsNow();
  await eventually('the sidecar to crash again', async () => (await restartsNow()) > before, PATIENCE);
  expect(await findingOn('starved', 'SidecarFailing')).toMatchObject({ since: finding.since });

  await follow(finding);
  const [cured] = await waitForReady(ns, 'app=starved');
  expect(restarts(cured!)).toBe(0);
  await cluster.shell('kubectl delete deployment -n starved starved');
});

test.concurrent('a Job that its sidecar holds open completes once that is a native sidecar', async () => {
  const ns = await cluster.namespace('nightly');
  await cluster.api.create(cronJob(ns.name, 'nightly', runnable({}, { command: ['true'] })));
  await ns.runCronJob('nightly', 'nightly-1');
  const finding = await opened('nightly', 'JobHeldOpen');
  expect(finding).toMatchObject({ severity: 'warning', subject: { kind: 'CronJob' } });
  expect(await cluster.shell('kubectl get pods -n nightly')).toMatch(/nightly-1-\S+ +1\/2 +NotReady /);

  await follow(finding);
  await ns.runCronJob('nightly', 'nightly-2');
  await eventually('the next run to complete', async () => {
    const { status } = await cluster.api.get<V1Job>('/apis/batch/v1/namespaces/nightly/jobs/nightly-2');
    return status?.succeeded === 1;
  });
  await cluster.shell('kubectl delete cronjob -n nightly nightly');
});
