import { describe, expect, test } from 'vitest';
import { entriesOn, registrations } from '../lab/consul-k8s/catalog.ts';
import { commandsIn, deployment, eventually, type Finding, objectPath, pod, service } from '../lab/index.ts';
import { runMeshhealth } from '../lab/warm.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';
import { V0 } from '../setups/setup.ts';

const QUICK = ['--sweep-interval', '1s', '--grace', '3s', '--registration-grace', '3s'];

const lab = await useLab({ consulK8s: true, standIn: true });

const startOperator = (name: string) => lab.startOperator({ name, args: ['--namespaces', name, ...QUICK] });

async function check(namespace: string, grace = '1s') {
  const flags = ['--kubeconfig', lab.controlPlane.kubeconfig, '--consul-address', lab.consulServer.url];
  const args = ['check', ...flags, '-n', namespace, '--grace', grace, '-o', 'json'];
  const findings: Finding[] = JSON.parse((await runMeshhealth(lab.processes, args)).stdout).findings;
  return findings.map(({ reason, subject }) => `${reason} ${subject.name}`).toSorted();
}

/** Returns its Pod, after consul-k8s's last write for it. */
async function deploy(ns, name: string, consul = {}) {
  await lab.api.create(service(ns.name, name));
  await lab.api.create(deployment(ns.name, name, { consul }));
  await ns.waitForRunning(`app=${name}`, 1);
  await eventually(`${name} and its proxy to pass`, async () => {
    const checks = await lab.consulServer.get<{ CheckID: string }[]>('/v1/health/state/passing');
    return checks.filter(({ CheckID }) => CheckID.startsWith(`${ns.name}/${name}-`)).length === 2;
  });
  return (await ns.pods(`app=${name}`))[0];
}

async function register(bodies) {
  for (const body of bodies) await lab.consulServer.put('/v1/catalog/register', body);
}

async function deregister(bodies) {
  for (const { Node, Service } of bodies)
    await lab.consulServer.put('/v1/catalog/deregister', { Node, ServiceID: Service.ID });
}

const withService = (bodies, changes) => bodies.map((body) => ({ ...body, Service: changes(body.Service) }));

describe.concurrent('a registration that is amiss', () => {
  test('is RegistrationWrong, in check too, until its advice is followed', async () => {
    const ns = await lab.namespace('wrong');
    const names = ['failing', 'half', 'moved', 'twice'];
    const [failing, half, moved, twice] = await Promise.all([...names, 'sound'].map((name) => deploy(ns, name)));
    await register(registrations(failing, 'failing', false));
    await deregister(registrations(half, 'half', true).slice(1));
    await register(withService(registrations(moved, 'moved', true), (entry) => ({ ...entry, Address: '192.0.2.1' })));
    await register(
      withService(registrations(twice, 'former', true), (entry) => ({
        ...entry,
        Meta: { ...entry.Meta, 'k8s-service-name': 'twice' },
      })),
    );
    const operator = await startOperator(ns.name);

    const reason = 'RegistrationWrong';
    const findings = await Promise.all(names.map((name) => operator.waitForFinding({ reason, name })));
    expect(findings.map(({ message }) => message)).toEqual(
      ['is ready, but', 'the proxy half-sidecar-proxy', 'to 192.0.2.1', 'as former and twice'].map((words) =>
        expect.stringContaining(words),
      ),
    );
    expect(await check(ns.name)).toEqual(names.map((name) => `${reason} ${name}`));
    expect(await check(ns.name, '1h')).toEqual([]);

    const [touch, showChecks] = commandsIn(findings[0].advice);
    expect(await lab.shell(showChecks)).toContain('critical');
    await lab.shell(touch);
    await lab.shell(commandsIn(findings[3].advice)[0]);
    await operator.waitForNoFinding({ reason });
    await eventually('two passing entries a Pod', async () => (await lab.consulK8s.passing(ns.name)).length === 10);
  });

  test('is PodNotRegistered with its cause, until its advice is followed', async () => {
    const ns = await lab.namespace('causes');
    const bare = await deploy(ns, 'bare');
    await lab.kubectl(
      'label',
      'pod',
      '-n',
      ns.name,
      bare.metadata.name,
      'consul.hashicorp.com/connect-inject-managed-by-',
    );
    await deregister(registrations(bare, 'bare', true));
    await lab.api.create(service(ns.name, 'alias'));
    await lab.api.create(deployment(ns.name, 'alias', { consul: { 'service-meta-pod-name': 'other' } }));
    const operator = await startOperator(ns.name);

    const reason = 'PodNotRegistered';
    const [label, alias] = await Promise.all(
      ['bare', 'alias'].map((name) => operator.waitForFinding({ reason, name })),
    );
    expect(label.message).toContain('lacks the label');
    expect(alias.message).toContain('service-meta-pod-name overwrites');
    expect(await check(ns.name)).toEqual(expect.arrayContaining([`${reason} alias`, `${reason} bare`]));

    for (const command of [label, alias].flatMap(({ advice }) => commandsIn(advice))) await lab.shell(command);
    await operator.waitForNoFinding({ reason });
  });

  test("on 0.x, is put down to the Node's client agent, and then to an upstream in another datacenter", async () => {
    const ns = await lab.namespace('elder');
    lab.consulK8s.configure(ns.name, V0);
    const web = await deploy(ns, 'web', { 'connect-service-upstreams': 'db:5432:dc2' });
    await deregister(registrations(web, 'web', true));
    const { nodeName } = web.spec;
    const release = lab.kubelet.holdBack(({ metadata }) => metadata.name === 'client');
    const labels = { app: 'consul', component: 'client' };
    await lab.api.create(pod(ns.name, 'client', { labels, consul: { 'connect-inject': 'false' }, spec: { nodeName } }));
    const operator = await startOperator(ns.name);
    const saying = (words: string) =>
      eventually(words, async () =>
        (await operator.findings({ reason: 'PodNotRegistered' })).find(({ message }) => message.includes(words)),
      );

    const agent = await saying(`Node ${nodeName}, and its Pod is not ready`);
    expect(await lab.shell(commandsIn(agent.advice)[0])).toMatch(/client +0\/1 /);
    release();
    await ns.waitForRunning('component=client', 1);
    // Nothing tells the operator of an agent's Pod, so this saves waiting for its next look.
    await lab.kubectl('label', 'pod', '-n', ns.name, web.metadata.name, 'nudged=true');
    const upstream = await saying('"db:5432:dc2" names a datacenter');

    await lab.consulServer.put('/v1/config', {
      Kind: 'proxy-defaults',
      Name: 'global',
      MeshGateway: { Mode: 'local' },
    });
    await lab.shell(commandsIn(upstream.advice)[0]);
    await operator.waitForNoFinding({ reason: 'PodNotRegistered' });
  });

  test("is not RedirectionMissing where the server would refuse the CNI plugin's mark", async () => {
    const ns = await lab.namespace('unmarked');
    const consul = { 'redirect-traffic-config': '{}', 'transparent-proxy-status': 'enabled' };
    const specs = { plain: {}, newer: { securityContext: { appArmorProfile: { type: 'RuntimeDefault' } } } };
    const pods = await Promise.all(
      Object.entries(specs).map(async ([name, spec]) => {
        await lab.api.create(service(ns.name, name));
        await lab.api.create(deployment(ns.name, name, { consul, spec }));
        return (await ns.waitForRunning(`app=${name}`))[0];
      }),
    );
    for (const each of pods) await lab.kubelet.afflict(each, { kind: 'unredirected' });
    // As a plugin would write it back whose types lack the field.
    const { metadata, spec, ...rest } = JSON.parse(JSON.stringify(pods[1]));
    const stripped = {
      ...rest,
      metadata: { ...metadata, resourceVersion: undefined },
      spec: { ...spec, securityContext: {} },
    };
    await expect(lab.api.request('PUT', objectPath(pods[1]), stripped)).rejects.toThrow(/may not change fields/);

    await eventually('the finding', async () => (await check(ns.name)).includes('RedirectionMissing plain'));
    const { findings, notes } = JSON.parse((await lab.meshhealth(`check -n ${ns.name} --grace 1s -o json`)).stdout);
    expect(findings).toMatchObject([{ subject: { name: 'plain' } }]);
    expect(notes).toContainEqual(expect.stringContaining('spec.securityContext.appArmorProfile'));
  });

  test('with no UID, is removed once its namesake is on another Node, and never from under a Pod', async () => {
    const site = await startSite(lab, 'namesakes');
    const next = await site.addNode(site.hostNamed('next'));
    const [moved, readdressed, sound] = await Promise.all([site.run('db-0', next), site.run('db-1'), site.run('db-2')]);
    const withoutUid = (bodies) =>
      withService(bodies, (entry) => ({ ...entry, Meta: { ...entry.Meta, 'pod-uid': undefined } }));
    await register(withoutUid([moved, sound].flatMap((each) => registrations(each, 'web', true))));
    await register(withoutUid([...site.ghost('db-0'), ...site.ghost('db-1')]));
    const ghosts = (await check(site.name)).filter((line) => line.startsWith('GhostInstance'));
    expect(ghosts).toEqual(['GhostInstance db-0', 'GhostInstance db-1']);

    const operator = await site.startOperator();
    const podsOn = async ({ name }) =>
      (await entriesOn(lab.consulServer, `${name}-virtual`)).map(({ Meta }) => Meta['pod-name']).toSorted();
    await eventually('the old entries to go', async () => !(await podsOn(site.host)).includes('db-0'));
    await site.removeCanary();
    expect([await podsOn(site.host), await podsOn(next)]).toEqual([
      ['db-1', 'db-1', 'db-2', 'db-2'],
      ['db-0', 'db-0'],
    ]);
    const { message } = await operator.waitForFinding({ reason: 'GhostInstance', name: 'db-1' });
    expect(message).toContain(`now at ${readdressed.status.podIP}`);
  });
});
