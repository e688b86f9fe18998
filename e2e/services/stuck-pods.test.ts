// Every fault is deployed once for each command in its advice. The tests look at them all, and then cure them.
import { describe, expect, test } from 'vitest';
import { commandsIn, eventually, type Finding, type Namespace, STAND_IN_ONLY } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';
import { FAULTS } from '../setups/faults.ts';
import { app, deploy, front, marked, targeting } from '../setups/setup.ts';

const SILENCE = 'meshhealth.dev/ignore';
let namespaces = 0;
const freshName = () => `team${++namespaces}`;
const TRIALS = FAULTS.flatMap((fault) =>
  Array.from({ length: fault.cures }, (_, cure) => ({ ...fault, cure, name: freshName() })),
);

const lab = await useLab({ consulK8s: true });
const played = TRIALS.filter(({ injector }) => lab.consulK8s.plays(injector));
const deployed = await Promise.all(
  played.map(async (trial) => {
    const { name, pods = 'stuck' } = trial;
    const release = lab.kubelet.holdBack(({ metadata }) => pods === 'racing' && metadata.namespace === name);
    const ns = await deploy(lab, name, trial);
    const isThere = ({ status }) =>
      pods === 'racing' || (status.podIP && status.phase === (pods === 'stuck' ? 'Pending' : 'Running'));
    const [pod] = await ns.waitForPods(pods, isThere);
    return { ns, pod, release };
  }),
);
const operator = await lab.startOperator({ args: ['--service-settle', '1s'] });

/** Waits until the Deployment's only Pod is of its current template, and runs. */
async function rolledOut(ns: Namespace) {
  await ns.waitForRollout(ns.name);
  return (await ns.waitForRunning())[0]!;
}

test('check finds every fault, and check -f says the same of what kubectl get prints', async () => {
  const comparable = (findings: Finding[]) =>
    findings.map(({ reason, severity, subject, message, held }) => ({ reason, severity, subject, message, held }));
  const live = comparable(await lab.check('', { CONSUL_HTTP_ADDR: '' }));
  expect(new Set(live.map(({ subject }) => subject.namespace))).toEqual(new Set(played.map(({ name }) => name)));
  for (const what of ['pods,services -o yaml', 'all -o json']) {
    const saved = await lab.shell(`kubectl get --all-namespaces ${what}`);
    expect(comparable(await lab.check('-f -', {}, saved)), what).toEqual(live);
  }
});

describe.concurrent('stuck Pods', () => {
  test.for(TRIALS)('$reason, $title: command $cure cures it', async (trial, { skip }) => {
    skip(!played.includes(trial), STAND_IN_ONLY);
    const { name, reason, held, pods } = trial;
    const { ns, pod, release } = deployed[played.indexOf(trial)];
    const { subject, message, advice, ...finding } = await operator.waitForFinding({ namespace: name, reason });
    expect(finding.held).toBe(held);
    for (const value of trial.mentions) expect(message).toContain(value);
    await ns.waitForEvent(reason, subject.kind, subject.name);
    if (pods !== 'running')
      expect((await ns.waitForEvent(reason, 'Pod', pod.metadata.name)).message).toContain(commandsIn(advice)[0]);
    expect(operator.serviceWrites(name)).toEqual([]);

    lab.consulK8s.configure(name, { ...trial.injector, bypassed: false });
    expect(commandsIn(advice)).toHaveLength(trial.cures);
    await lab.shell(commandsIn(advice)[trial.cure]!);
    release();
    const { metadata } = await rolledOut(ns);
    const left = async () => (await operator.findings({ namespace: name })).map((each) => each.reason).join();
    await eventually('the finding to go', async () => (await left()) === (trial.remains ?? ''));
    expect((await lab.consulK8s.entries(name)).map(({ Meta }) => Meta['pod-uid'])).toContain(metadata.uid);
    expect(lab.consulK8s.harm(name)).toEqual([]);
  });

  test.for([
    { cure: 0, title: 'leaving the mesh', services: 0, left: [] },
    { cure: 1, title: 'leaving the host network', services: 1, left: [] },
    { cure: 2, title: 'turning redirection off', services: 1, left: ['warning HostNetworkInjected'] },
  ])('HostNetworkInjected: $title starts the Pod, and spares the node', async ({ cure, services, left }) => {
    const ns = await deploy(lab, freshName(), { objects: (name) => [app(name, { spec: { hostNetwork: true } })] });
    const { advice } = await operator.waitForFinding({ namespace: ns.name, reason: 'HostNetworkInjected' });
    const [waiting] = await ns.waitForStuck();
    await ns.waitForEvent('HostNetworkInjected', 'Pod', waiting!.metadata.name);

    await lab.shell(commandsIn(advice)[cure]!);
    await rolledOut(ns);
    await eventually('the error to close', async () => {
      const findings = await operator.findings({ namespace: ns.name });
      expect(findings.map(({ severity, reason }) => `${severity} ${reason}`)).toEqual(left);
      return true;
    });
    expect(await ns.services()).toHaveLength(services);
    if (services > 0) await ns.waitForSelector(ns.name, { app: ns.name });
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });

  test('NameInUse: its command gives the Pods a Consul name of their own', async () => {
    const name = freshName();
    const holder = await deploy(lab, `${name}-live`, {
      objects: (namespace) => [front(name), app(name)].map((object) => marked(object, { namespace })),
    });
    await holder.waitForRunning();
    const ns = await deploy(lab, name, { objects: () => [app(name)] });
    const { message, advice } = await operator.waitForFinding({ namespace: name, held: 'NameInUse' });
    expect(message).toContain(holder.name);

    await lab.shell(commandsIn(advice)[0]!);
    await rolledOut(ns);
    await operator.waitForNoFinding({ namespace: name });
    await eventually("the old Pod's entries to go", async () => (await lab.consulK8s.entries(name)).length === 2);
    expect(await lab.consulK8s.serviceNames(name)).toEqual([`${name}-${name}`]);
  });

  test(`${SILENCE} on a workload closes an open finding`, async () => {
    const ns = await deploy(lab, freshName(), { objects: (name) => [front(name, '', targeting('web')), app(name)] });
    await operator.waitForFinding({ namespace: ns.name, reason: 'TargetPortMissing' });
    await lab.kubectl('annotate', '-n', ns.name, 'deployment', ns.name, `${SILENCE}=SidecarMissing,TargetPortMissing`);
    await operator.waitForNoFinding({ namespace: ns.name });
    await ns.waitForStuck();
  });
});
