import { describe, expect, test } from 'vitest';
import { INIT_CONTAINER } from '../lab/consul-k8s/injection.ts';
import { commandsIn, cronJob, eventually, type Finding, type Namespace } from '../lab/index.ts';
import type { PodFailure } from '../lab/kubernetes/pod-failure.ts';
import { useLab } from '../lab/shared.ts';
import { app, deploy, front, listening, NATIVE } from '../setups/setup.ts';

const SIDECAR = 'consul-dataplane';

const CASES: { name: string; reason: string; failure: PodFailure; consul?: typeof NATIVE }[] = [
  { name: 'init', reason: 'InitFailing', failure: { kind: 'crashing', container: INIT_CONTAINER } },
  { name: 'native', reason: 'SidecarFailing', failure: { kind: 'unready', container: SIDECAR }, consul: NATIVE },
  { name: 'bypassed', reason: 'RedirectionMissing', failure: { kind: 'unredirected' } },
];

const lab = await useLab({ consulK8s: true, standIn: true });

async function afflicted(ns: Namespace, failure: PodFailure) {
  const [pod] = await ns.waitForRunning();
  await lab.kubelet.afflict(pod, failure);
  return { ns, pod };
}

const [nightly, portless] = await Promise.all([
  deploy(lab, 'nightly', { objects: (name) => [front(name), cronJob(name, name)] }),
  deploy(lab, 'portless', { objects: (name) => [front(name), app(name, { spec: listening() })] }),
]);
await nightly.runCronJob('nightly', 'first');
const failing = await Promise.all(
  CASES.map(async ({ name, failure, consul }) => {
    const objects = () => [front(name), app(name, { consul })];
    return afflicted(await deploy(lab, name, { injector: { cni: true }, objects }), failure);
  }),
);
await Promise.all([afflicted(nightly, { kind: 'exited', container: 'app' }), portless.waitForRunning()]);
const operator = await lab.startOperator({ args: ['--service-settle', '1s', '--repair', 'none'] });

/** Runs the advice of the namespace's only finding. The lab's Pods have no logs. */
async function cure({ name: namespace }: Namespace, reason: string): Promise<Finding> {
  const finding = await operator.waitForFinding({ namespace, reason });
  expect(await operator.findings({ namespace })).toHaveLength(1);
  for (const command of commandsIn(finding.advice).filter((each) => !each.includes(' logs '))) await lab.shell(command);
  await operator.waitForNoFinding({ namespace });
  return finding;
}

test('check has each finding, live and on saved Pods', async () => {
  const found = async (flags: string) =>
    (await lab.check(flags)).map(({ reason, subject }) => `${reason} ${subject.name}`).toSorted();
  const all = [
    ...CASES.map(({ reason, name }) => `${reason} ${name}`),
    'JobHeldOpen nightly',
    'PortUndeclared portless',
  ];
  expect(await found('')).toEqual(all.toSorted());
  await lab.shell('kubectl get all --all-namespaces -o yaml > saved.yaml');
  expect(await found('-f saved.yaml')).toEqual(all.toSorted());
});

describe.concurrent('a Pod whose own status shows a failure', () => {
  test.for(CASES)('is $reason until its advice is followed', async (each) => {
    const { ns, pod } = failing[CASES.indexOf(each)];
    await ns.waitForEvent(each.reason, 'Pod', pod.metadata.name);
    expect(await cure(ns, each.reason)).toMatchObject({
      severity: 'error',
      subject: { kind: 'Deployment', name: ns.name },
    });
  });

  test('is JobHeldOpen until its CronJob has a native sidecar', async () => {
    await cure(nightly, 'JobHeldOpen');
    await nightly.runCronJob('nightly', 'second');
    const [next] = await nightly.waitForRunning('job-name=second');
    expect(next.spec?.initContainers).toContainEqual(
      expect.objectContaining({ name: SIDECAR, restartPolicy: 'Always' }),
    );
  });

  test('is PortUndeclared until it names a port, and Consul then has that', async () => {
    const ports = async () =>
      (await lab.consulK8s.entries('portless')).filter(({ Service }) => Service === 'portless').map(({ Port }) => Port);
    expect(await ports()).toEqual([0]);
    await cure(portless, 'PortUndeclared');
    await eventually('the new port', async () => (await ports()).includes(80));
  });
});
