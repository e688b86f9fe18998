// What meshhealth assumes of consul-k8s over a Pod's life. The stand-in has to pass it, and so has the real program.
import { describe, expect, test } from 'vitest';
import { deployment, eventually, job, objectPath, pod, service, type Namespace } from '../lab/index.ts';
import { runMeshhealth } from '../lab/warm.ts';
import { front, HTTP, IGNORE, listening } from '../setups/setup.ts';
import { handover, killBeforeWrite, watchPods } from '../setups/takeover.ts';
import { asTeam, catchUp, createAll, health, RELEASES, useContractLab, team, versionOf } from './lab.ts';

const REVISION = 'pod-template-hash';

const lab = await useContractLab();

function startOperator({ name }: Namespace) {
  return lab.startOperator({ name, args: ['--namespaces', name, '--service-settle', '0'] });
}

async function waitForHealth({ name }: Namespace, podName: string, status: string | undefined) {
  const expected = status ? [`${podName}-${name} ${status}`, `${podName}-${name}-sidecar-proxy ${status}`] : [];
  await eventually(`the entries of ${podName} to be ${status ?? 'gone'}`, async () => {
    expect(await health(lab, name)).toEqual(expected);
    return true;
  });
}

async function liveReasons({ name }: Namespace) {
  const args = ['check', '-n', name, '-o', 'json', '--consul-address', lab.consulServer.url];
  const env = { KUBECONFIG: lab.controlPlane.kubeconfig, CONSUL_HTTP_TOKEN: lab.consulServer.token };
  const { findings, unseen } = JSON.parse((await runMeshhealth(lab.processes, args, { env })).stdout);
  expect(unseen).toEqual([]);
  return findings.map(({ reason }) => reason);
}

describe.for(RELEASES)('consul-k8s %s', { concurrent: true }, (release) => {
  test('an entry names its Pod and its Service, on a virtual node, beside a proxy', async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    const options = asTeam(name, { spec: listening(HTTP), consul: { 'connect-service-upstreams': 'db:5432' } });
    await createAll(lab, [front(name), pod(name, name, options)]);
    const [{ metadata, spec, status }] = await ns.waitForRunning();
    await waitForHealth(ns, name, 'passing');

    expect(metadata.annotations).toMatchObject({
      'consul.hashicorp.com/connect-inject-status': 'injected',
      'consul.hashicorp.com/connect-service-port': 'http',
      'consul.hashicorp.com/transparent-proxy-status': 'enabled',
      'consul.hashicorp.com/connect-k8s-version': expect.stringContaining(`v${versionOf(lab, release)}`),
    });
    expect(spec.containers.map((container) => container.name)).toEqual(['consul-dataplane', 'app']);
    const [init] = spec.initContainers;
    expect(init.name).toBe('consul-connect-inject-init');
    expect(init.securityContext.capabilities.add).toContain('NET_ADMIN');
    expect(init.env.map((variable) => variable.name)).toEqual(
      expect.arrayContaining(['CONSUL_LOGIN_AUTH_METHOD', 'CONSUL_REDIRECT_TRAFFIC_CONFIG']),
    );

    const { Node, Services } = await lab.consulServer.get(`/v1/catalog/node/${spec.nodeName}-virtual`);
    expect(Node).toMatchObject({ ID: '', Address: status.hostIP, Meta: { 'synthetic-node': 'true' } });
    const Meta = {
      'pod-name': name,
      'pod-uid': metadata.uid,
      'k8s-namespace': name,
      'k8s-service-name': name,
      'managed-by': 'consul-k8s-endpoints-controller',
      'synthetic-node': 'true',
    };
    expect(Services[`${name}-${name}`]).toMatchObject({ Service: name, Address: status.podIP, Port: 8080, Meta });
    expect(Services[`${name}-${name}-sidecar-proxy`]).toMatchObject({
      Kind: 'connect-proxy',
      Address: status.podIP,
      Port: 20_000,
      Meta,
      Proxy: { DestinationServiceID: `${name}-${name}`, Upstreams: [{ DestinationName: 'db', LocalBindPort: 5432 }] },
    });
  });

  test('a Pod with no Service waits, and starts on a generated one', async () => {
    const ns = await team(lab, release);
    await lab.api.create(deployment(ns.name, 'worker', asTeam(ns.name)));
    await ns.waitForStuck();
    await catchUp(lab, release);
    await ns.waitForStuck();
    expect(await lab.consulK8s.entries(ns.name)).toEqual([]);

    const operator = await startOperator(ns);
    const [{ metadata }] = await ns.waitForRunning();
    await waitForHealth(ns, metadata.name, 'passing');
    expect(operator.serviceWrites(ns.name)).toEqual([`create ${ns.name}`]);
    await operator.stop();
  });

  test('a Pod with two Services gets four entries, and keeps them when one Service is ignored', async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    // Init passes if it looks between the two registrations, so it starts after both.
    const proceed = lab.kubelet.holdInit(({ metadata }) => metadata.namespace === name);
    await createAll(lab, [front(name), front(name, '-metrics'), pod(name, name, asTeam(name))]);
    await eventually('four entries', async () => (await lab.consulK8s.entries(name)).length === 4);
    proceed();

    await lab.kubectl('label', '-n', name, 'service', `${name}-metrics`, `${IGNORE}=true`);
    await eventually('the extra entries to be drained', () => lab.consulK8s.deregistered(name).length === 2);
    await catchUp(lab, release);
    expect(await lab.consulK8s.serviceNames(name)).toEqual([name, `${name}-metrics`]);
    await ns.waitForStuck();
  });

  test("a user's Service takes over from a generated one, and no running Pod is cut off", async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    const operator = await startOperator(ns);
    await lab.api.create(deployment(name, name, asTeam(name, { consul: { 'connect-service': name } })));
    const [old] = await ns.waitForRunning();
    await lab.api.create(front(name));
    await ns.waitForSelector(`${name}-mesh`, { app: name, [REVISION]: old.metadata.labels[REVISION] });

    await lab.kubectl('rollout', 'restart', '-n', name, `deployment/${name}`);
    await ns.waitForNoService(`${name}-mesh`);
    const [{ metadata }] = await ns.waitForRunning();
    await waitForHealth(ns, metadata.name, 'passing');
    expect((await lab.consulK8s.entries(name)).map(({ Meta }) => Meta['k8s-service-name'])).toEqual([name, name]);
    expect(lab.consulK8s.cutOff(name)).toEqual([]);
    await operator.stop();
  });

  test('a handover gives a generated Service a cluster IP, and no Pod leaves, even while it is halfway', async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    const operator = await startOperator(ns);
    await lab.api.create(deployment(name, name, asTeam(name, { spec: listening(HTTP) })));
    const [{ metadata }] = await ns.waitForRunning();
    await waitForHealth(ns, metadata.name, 'passing');
    const expectNoneLeft = await watchPods(lab, name);

    const args = [name, '-n', name, '--name', operator.name, '--yes'];
    await killBeforeWrite(lab, 2, args);
    expect((await ns.waitForService(name)).spec?.type).toBe('ExternalName');
    // As a restart of the injector would, this has it read the Endpoints of an ExternalName.
    await lab.kubectl('label', '-n', name, 'endpoints', name, 'touched=true');
    await catchUp(lab, release);
    await waitForHealth(ns, metadata.name, 'passing');

    expect(await handover(lab, args)).toMatchObject({ code: 0 });
    await expectNoneLeft(8080);
    await catchUp(lab, release);
    await waitForHealth(ns, metadata.name, 'passing');
    expect(lab.consulK8s.deregistered(name)).toEqual([]);
    expect(operator.serviceWrites(name)).toEqual([`create ${name}`]);
    await operator.stop();
  });

  test('deleting the Service that wrote last fails the entries, though another selects the Pod', async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    await createAll(lab, [front(name), pod(name, name, asTeam(name, { consul: { 'connect-service': name } }))]);
    await waitForHealth(ns, name, 'passing');
    const second = await lab.api.create(front(name, '-second'));
    await eventually('the second Service to write', async () =>
      (await lab.consulK8s.entries(name)).every(({ Meta }) => Meta['k8s-service-name'] === `${name}-second`),
    );
    await lab.api.delete(objectPath(second));
    await waitForHealth(ns, name, 'critical');
  });

  test("a deleted Service fails its running Pod's entries, which recover with it and go with the Pod", async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    await createAll(lab, [service(name, name), pod(name, name, asTeam(name))]);
    await waitForHealth(ns, name, 'passing');

    await lab.api.delete(objectPath(service(name, name)));
    await waitForHealth(ns, name, 'critical');
    expect(await liveReasons(ns)).toEqual(['ServiceMissing']);
    await lab.api.create(service(name, name));
    await waitForHealth(ns, name, 'passing');

    await lab.api.delete(objectPath(pod(name, name)));
    await waitForHealth(ns, name, undefined);
  });

  test("a finished Job's entries stay, failed, until its Pod is deleted, and are no ghosts", async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    await createAll(lab, [service(name, name), job(name, name, asTeam(name))]);
    const [running] = await ns.waitForRunning();
    await waitForHealth(ns, running.metadata.name, 'passing');

    await lab.kubelet.finish(running);
    await waitForHealth(ns, running.metadata.name, 'critical');
    await catchUp(lab, release);
    await waitForHealth(ns, running.metadata.name, 'critical');
    expect(await liveReasons(ns)).toEqual([]);

    await lab.api.delete(objectPath(running));
    await waitForHealth(ns, running.metadata.name, undefined);
  });

  test('a refused Pod never exists, and shows only on its owner', async () => {
    const ns = await team(lab, release);
    await lab.api.create(deployment(ns.name, ns.name, asTeam(ns.name, { consul: { 'connect-inject': 'yes' } })));
    const { message } = await eventually('the refusal', async () =>
      (await ns.events()).find(({ reason }) => reason === 'FailedCreate'),
    );
    expect(message).toContain('admission webhook "consul-connect-injector.consul.hashicorp.com" denied the request');
    expect(await ns.pods()).toEqual([]);
  });

  test('with ACLs, a Pod whose account is not its Consul name is registered, and never starts', async () => {
    const ns = await team(lab, release);
    const { name } = ns;
    await createAll(lab, [front(name, '-api'), pod(name, name, asTeam(name))]);
    await eventually('two entries', async () => (await lab.consulK8s.entries(name)).length === 2);
    await catchUp(lab, release);
    await ns.waitForStuck();
    expect(await liveReasons(ns)).toEqual(['ServiceAccountMismatch']);
  });
});
