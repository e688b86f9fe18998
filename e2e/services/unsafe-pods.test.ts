import { describe, expect, test } from 'vitest';
import { commandsIn, daemonSet, deployment, eventually, pod, type Namespace } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const hostNetwork = { spec: { hostNetwork: true } };
const mistypedUpstream = { consul: { 'connect-service-upstreams': 'db' } };
const optIn = { 'meshhealth.dev/generate-service': 'true' };

const lab = await useLab({ consulK8s: true });
const operator = await lab.startOperator({ args: ['--service-settle', '1s'] });

async function registeredPods(ns: Namespace) {
  return new Set((await lab.consulK8s.entries(ns.name)).map(({ Meta }) => Meta['pod-name']));
}

describe.concurrent('a Pod that a Service would make harmful', () => {
  test('gets none on the host network, even if it opts in', async () => {
    const ns = await lab.namespace('logging');
    const consul = { 'connect-service': 'shipper', 'kubernetes-service': 'shipper' };
    await lab.api.create(daemonSet(ns.name, 'shipper', { ...hostNetwork, consul, annotations: optIn }));

    const { type, message } = await ns.waitForEvent('HostNetworkInjected', 'DaemonSet', 'shipper');
    expect(type).toBe('Warning');
    for (const words of [/host('s)? ?network/i, /redirect|proxy/, /consul.hashicorp.com\/connect-inject/])
      expect(message).toMatch(words);
    await ns.witness();
    await ns.waitForStuck('app=shipper', 2);
    expect(operator.serviceWrites(ns.name)).toEqual(['create witness']);
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });

  test('gets one on the host network only with redirection off and an opt-in', async () => {
    const ns = await lab.namespace('no-redirection');
    const options = { ...hostNetwork, consul: { 'transparent-proxy': 'false' } };
    await lab.api.create(deployment(ns.name, 'silent', options));
    const silent = { namespace: ns.name, name: 'silent' };
    expect(await operator.waitForFinding({ ...silent, reason: 'HostNetworkInjected' })).toMatchObject({
      severity: 'warning',
    });
    const stuck = await operator.waitForFinding({ ...silent, reason: 'ServiceMissing', held: 'OptedOut' });
    expect(stuck.severity).toBe('error');

    await lab.api.create(deployment(ns.name, 'willing', { ...options, annotations: optIn }));
    await ns.waitForRunning('app=willing');
    expect(operator.serviceWrites(ns.name)).toEqual(['create willing']);

    await lab.shell(commandsIn(stuck.advice)[0]);
    await ns.waitForRunning('app=silent');
  });
});

describe.concurrent('a rollout that brings in a harmful Pod', () => {
  test.for([
    { fault: 'host-network', options: hostNetwork, reason: 'HostNetworkInjected' },
    { fault: 'upstream', options: mistypedUpstream, reason: 'InvalidAnnotation' },
  ])('is passed by while the running Pods stay registered: $fault', async ({ fault, options, reason }) => {
    const ns = await lab.namespace(`rollout-${fault}`);
    const name = `web-${fault}`;
    await lab.api.apply(deployment(ns.name, name, { replicas: 2 }));
    const running = await ns.waitForRunning('', 2);
    const hash = running[0]!.metadata.labels!['pod-template-hash'];

    // Racing the kubelet would make this a test of the machine's speed.
    const release = lab.kubelet.holdBack(({ metadata }) => metadata.namespace === ns.name);
    await lab.api.apply(deployment(ns.name, name, { replicas: 2, ...options }));
    await ns.waitForSelector(name, { app: name, 'pod-template-hash': hash });
    release();
    await ns.waitForStuck(`app=${name}`);
    await operator.waitForFinding({ namespace: ns.name, name, reason });
    expect(await registeredPods(ns)).toEqual(new Set(running.map(({ metadata }) => metadata.name)));
    expect(lab.consulK8s.deregistered(ns.name)).toEqual([]);

    // A corrected rollout unpins the Service, and goes through.
    await lab.api.apply(deployment(ns.name, name, { replicas: 2, image: 'example/app:2' }));
    await ns.waitForSelector(name, { app: name });
    await ns.waitForRunning(`pod-template-hash!=${hash}`, 2);
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(operator.serviceWrites(ns.name)).toEqual([`create ${name}`, `patch ${name}`, `patch ${name}`]);
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });
});

describe.concurrent('a generated Service that has to go', () => {
  test("is pinned to a DaemonSet's running revision, and deleted once that has no Pod", async () => {
    const ns = await lab.namespace('pinned-daemonset');
    const release = lab.kubelet.holdBack(({ metadata, spec }) => metadata.namespace === ns.name && !!spec?.hostNetwork);
    await lab.api.apply(daemonSet(ns.name, 'agent'));
    const [first] = await ns.waitForRunning('', 2);
    const hash = first!.metadata.labels!['controller-revision-hash'];

    await lab.api.apply(daemonSet(ns.name, 'agent', hostNetwork));
    await ns.waitForSelector('agent', { app: 'agent', 'controller-revision-hash': hash });
    release();
    await ns.waitForStuck();
    const [survivor] = await ns.waitForRunning();
    await eventually("the replaced Pod's entries to go", async () => (await registeredPods(ns)).size === 1);
    expect(await registeredPods(ns)).toEqual(new Set([survivor!.metadata.name]));

    await lab.kubectl('delete', 'pod', '-n', ns.name, survivor!.metadata.name);
    await ns.waitForNoService('agent');
    await ns.waitForStuck('', 2);
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });

  test('is deleted when no label tells a redirecting Pod from the running one', async () => {
    const ns = await lab.namespace('twins');
    const release = lab.kubelet.holdBack(({ metadata }) => metadata.name === 'host-twin');
    await lab.api.create(pod(ns.name, 'twin'));
    await ns.waitForRunning();

    await lab.api.create(pod(ns.name, 'host-twin', { ...hostNetwork, labels: { app: 'twin' } }));
    await ns.waitForNoService('twin');
    release();
    await ns.waitForStuck();
    await ns.witness();
    expect(await ns.serviceNames()).toEqual(['witness']);
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });
});
