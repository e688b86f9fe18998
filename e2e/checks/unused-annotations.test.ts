import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  commandsIn,
  cronJob,
  daemonSet,
  deployment,
  objectPath,
  pod,
  service,
  statefulSet,
  type Finding,
} from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const INJECT = 'consul.hashicorp.com/connect-inject';
const EXTRA_ARGS = 'consul.hashicorp.com/envoy-extra-args';
const MISSPELT = { consul: { 'connect-service-upstream': 'db:5432' } };

function onTheDeployment(name: string) {
  const workload = deployment(name, 'web');
  workload.metadata.annotations = workload.spec.template.metadata.annotations;
  delete workload.spec.template.metadata.annotations;
  return workload;
}

function withWrongPrefix(name: string) {
  const workload = daemonSet(name, 'web');
  workload.spec.template.metadata.annotations = { 'consul.hashicorp.io/connect-inject': 'true' };
  return workload;
}

function onTheJobTemplate(name: string) {
  const workload = cronJob(name, 'web');
  workload.spec.jobTemplate.metadata = { annotations: { 'consul.hashicorp.com/transparent-proxy': 'false' } };
  return workload;
}

function withASecret(name: string) {
  const workload = onTheDeployment(name);
  workload.metadata.annotations[EXTRA_ARGS] = 'canary';
  return workload;
}

const [MISPLACED, UNKNOWN] = ['AnnotationMisplaced', 'AnnotationUnknown'];
const CURABLE = [
  { reason: MISPLACED, workload: onTheDeployment('misplaced'), pods: 1 },
  { reason: UNKNOWN, workload: withWrongPrefix('prefix'), pods: 2 },
  { reason: MISPLACED, workload: onTheJobTemplate('nightly'), pods: 0 },
  { reason: UNKNOWN, workload: deployment('misspelt', 'web', MISSPELT), pods: 1 },
  { reason: UNKNOWN, workload: statefulSet('idle', 'web', { ...MISSPELT, replicas: 0 }), pods: 0 },
];
const hushed = withASecret('hushed');
// Its label mirrors an annotation, which is no fault.
const bare = pod('bare', 'web', { ...MISSPELT, labels: { app: 'web', [INJECT]: 'true' } });
const ALL = [
  ...CURABLE,
  { reason: MISPLACED, workload: hushed },
  { reason: UNKNOWN, workload: bare },
  { reason: UNKNOWN, workload: cronJob('runs', 'web', MISSPELT) },
];

const lab = await useLab({ consulK8s: true });
for (const { workload } of ALL) {
  const ns = await lab.namespace(workload.metadata.namespace);
  await lab.api.create(service(ns.name, 'web'));
  await lab.api.create(workload);
  if (ns.name === 'runs') await ns.runCronJob('web', 'web-1').then(() => ns.waitForRunning());
}
const operator = await lab.startOperator({ args: ['--service-settle', '1s'] });

test('the operator, a live check and a check of the files agree on one finding a workload, and none on a run', async () => {
  const verdicts = (findings: Finding[]) =>
    findings
      .filter(({ reason }) => reason.startsWith('Annotation'))
      .map(({ reason, severity, subject, message }) => ({ reason, severity, subject, message }))
      .toSorted((a, b) => a.subject.namespace.localeCompare(b.subject.namespace));
  const own: Finding[] = [];
  for (const { reason, workload } of ALL) {
    own.push(await operator.waitForFinding({ reason, namespace: workload.metadata.namespace, name: 'web' }));
    expect(own.at(-1).subject.kind).toBe(workload.kind);
  }
  writeFileSync(join(lab.processes.folder, 'all.json'), ALL.map(({ workload }) => JSON.stringify(workload)).join('\n'));
  for (const found of [await operator.findings(), await lab.check(), await lab.check('-f all.json')])
    expect(verdicts(found)).toEqual(verdicts(own));
});

describe.concurrent('a key that does nothing', () => {
  test.for(CURABLE)(
    'is $reason on a $workload.kind until the advice is followed',
    async ({ reason, workload, pods }) => {
      const ns = await lab.namespace(workload.metadata.namespace);
      const { advice } = await operator.waitForFinding({ reason, namespace: ns.name });
      for (const command of commandsIn(advice)) await lab.shell(command);
      await operator.waitForNoFinding({ reason, namespace: ns.name });
      await ns.waitForPods('injected', ({ metadata }) => !!metadata.annotations?.[`${INJECT}-status`], '', pods);
    },
  );

  test('is moved by its advice, though its value may be a secret and is never shown', async () => {
    const finding = await operator.waitForFinding({ reason: MISPLACED, namespace: 'hushed' });
    expect(JSON.stringify(finding)).not.toContain('canary');
    await lab.shell(commandsIn(finding.advice)[0]);
    const { spec } = await lab.api.get(objectPath(hushed));
    expect(spec.template.metadata.annotations).toEqual({ [INJECT]: 'true', [EXTRA_ARGS]: 'canary' });
  });

  test('is no longer reported once its bare Pod has gone', async () => {
    await operator.waitForFinding({ reason: UNKNOWN, namespace: 'bare' });
    await lab.api.delete(objectPath(bare));
    await operator.waitForNoFinding({ reason: UNKNOWN, namespace: 'bare' });
  });
});
