import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  commandsIn,
  eventually,
  objectPath,
  service,
  STAND_IN_ONLY,
  startLab,
  type Lab,
  type Namespace,
  type Operator,
} from './lab/index.ts';
import { FAULTS } from './setups/faults.ts';
import { app, deploy, front, IGNORE, marked, targeting } from './setups/setup.ts';
import { SOUND } from './setups/sound.ts';

const SILENCE = 'meshhealth.dev/ignore';

let lab: Lab;
let operator: Operator;
let namespaces = 0;

beforeAll(async () => {
  lab = await startLab({ consulK8s: true });
  operator = await lab.startOperator({ args: ['--service-settle', '1s'] });
});
afterAll(() => lab?.stop());

const freshName = () => `team${++namespaces}`;

/** Waits until the Deployment's only Pod is of its current template, and runs. */
async function rolledOut(ns: Namespace) {
  await lab.kubectl('rollout', 'status', '-n', ns.name, `deployment/${ns.name}`, '--timeout=60s');
  return (await ns.waitForRunning())[0]!;
}

/** The reasons in a namespace, from a status that shows a fault made just now and so is up to date. */
async function currentReasons(ns: Namespace) {
  const canary = await lab.api.create(marked(service(ns.name, 'canary'), { annotations: { [IGNORE]: 'true' } }));
  await operator.waitForFinding({ namespace: ns.name, name: 'canary' });
  const findings = await operator.findings({ namespace: ns.name });
  await lab.api.delete(objectPath(canary));
  return findings.filter(({ subject }) => subject.name !== 'canary').map(({ reason }) => reason);
}

async function warnings(ns: Namespace) {
  const ours = (await ns.events()).filter(({ source }) => source?.component === 'meshhealth');
  return ours.filter(({ type, involvedObject }) => type === 'Warning' && involvedObject.name !== 'canary');
}

const TRIALS = FAULTS.flatMap((fault) => Array.from({ length: fault.cures }, (_, cure) => ({ ...fault, cure })));

describe.concurrent('stuck Pods', () => {
  test.for(TRIALS)('$reason, $title: command $cure cures it', async (trial, { skip }) => {
    skip(!lab.consulK8s.plays(trial.injector), STAND_IN_ONLY);
    const { reason, held, pods = 'stuck' } = trial;
    const name = freshName();
    const release = lab.kubelet.holdBack(({ metadata }) => pods === 'racing' && metadata.namespace === name);
    const ns = await deploy(lab, name, trial);

    const { subject, message, advice, ...finding } = await operator.waitForFinding({ namespace: name, reason });
    expect(finding.held).toBe(held);
    for (const value of trial.mentions) expect(message).toContain(value);
    await ns.waitForEvent(reason, subject.kind, subject.name);
    if (pods === 'running') await ns.waitForRunning();
    else {
      const [waiting] = pods === 'stuck' ? await ns.waitForStuck() : await ns.pods();
      const event = await ns.waitForEvent(reason, 'Pod', waiting!.metadata.name);
      expect(event.message).toContain(commandsIn(advice)[0]);
    }

    lab.consulK8s.configure(name, { ...trial.injector, bypassed: false });
    expect(commandsIn(advice)).toHaveLength(trial.cures);
    await lab.shell(commandsIn(advice)[trial.cure]!);
    release();
    const { metadata } = await rolledOut(ns);
    await operator.waitForNoFinding({ namespace: name });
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

  test.for([
    { silenced: 'HostNetworkInjected', left: [] },
    { silenced: 'ServiceMissing', left: ['HostNetworkInjected'] },
  ])(`${SILENCE}: $silenced on a Pod template lifts no refusal`, async ({ silenced, left }) => {
    const options = { annotations: { [SILENCE]: silenced }, spec: { hostNetwork: true } };
    const ns = await deploy(lab, freshName(), { objects: (name) => [app(name, options)] });
    await ns.waitForStuck();
    expect(await currentReasons(ns)).toEqual(left);
    expect(operator.serviceWrites(ns.name)).toEqual([]);
  });

  test.for(SOUND)('no finding for $title', async (setup, { skip }) => {
    skip(!lab.consulK8s.plays(setup.injector), STAND_IN_ONLY);
    const ns = await deploy(lab, freshName(), setup);
    await ns.waitForRunning();
    expect(await currentReasons(ns)).toEqual([]);
    expect(await warnings(ns)).toEqual([]);
    expect(operator.serviceWrites(ns.name)).toEqual([]);
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });
});
