// What one team writes stays its own business, and stays text.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CANARY, CREDENTIAL_FORMS } from '../../test/support/credentials.ts';
import { commandsIn, eventually, pod, service } from '../lab/index.ts';
import { waitForRecord } from '../lab/records.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';
import { app, deploy, front, marked } from '../setups/setup.ts';

const CRASHING = { kind: 'crashing', container: 'consul-dataplane' } as const;

const lab = await useLab({ consulK8s: true, standIn: true, records: true });
const quick = ['--service-settle', '1s', '--instance-settle', '1s', '--sweep-interval', '1s'];
const operator = await lab.startOperator({
  args: [...quick, '--registration-grace', '2s', '--repair', 'services,instances', '--log-level', 'debug'],
});

describe.concurrent('a team', () => {
  test("cannot have the advice delete another team's object", async () => {
    await lab.namespace('victim');
    await lab.kubectl('create', 'configmap', '-n', 'victim', 'kept');
    const name = '--raw=/api/v1/namespaces/victim/configmaps/kept';
    const ns = await deploy(lab, 'forger', {
      objects: (namespace) => {
        const owned = pod(namespace, namespace, { spec: { restartPolicy: 'Never' } });
        const owner = { apiVersion: 'batch.example.com/v1', kind: 'Job', name, uid: 'made-up', controller: true };
        owned.metadata.ownerReferences = [owner];
        return [front(namespace), owned];
      },
    });
    const [held] = await ns.waitForRunning();
    await lab.kubelet.afflict(held, { kind: 'exited', container: 'app' });

    const { advice } = await operator.waitForFinding({ namespace: ns.name, reason: 'JobHeldOpen' });
    for (const command of commandsIn(advice)) await lab.shell(command);
    await operator.waitForNoFinding({ namespace: ns.name });
    expect(await lab.kubectl('get', 'configmap', '-n', 'victim', 'kept', '-o', 'name')).toContain('kept');
  });

  test("does not hide another team's crashing sidecar with five Pods that have no entries", async () => {
    const names = ['a', 'b', 'c', 'd', 'e'];
    const other = await deploy(lab, 'bystander', { objects: (name) => [front(name), app(name)] });
    await lab.kubelet.afflict((await other.waitForRunning())[0], CRASHING);
    await operator.waitForFinding({ namespace: other.name, reason: 'SidecarFailing' });

    const site = await startSite(lab, 'unregistered');
    for (const name of names) await lab.api.create(service(site.name, name));
    for (const name of names) await lab.api.create(pod(site.name, name));
    await eventually('their entries', async () => (await site.registered()).length === names.length);
    await eventually('the finding', async () => {
      for (const { Node, ID } of await lab.consulK8s.entries(site.name))
        await lab.consulServer.put('/v1/catalog/deregister', { Node, ServiceID: ID });
      return (await operator.findings({ reason: 'PodNotRegistered', name: 'consul-connect-injector' })).length > 0;
    });
    expect(await operator.findings({ namespace: other.name })).toMatchObject([{ reason: 'SidecarFailing' }]);
  });

  test('gets commands that go to the cluster that it asked about, whatever the current context', async () => {
    const ns = await deploy(lab, 'staging', { objects: (name) => [app(name, { spec: { hostNetwork: true } })] });
    await ns.waitForStuck();
    const KUBECONFIG = join(lab.processes.folder, 'two-contexts');
    const shell = (command: string) => lab.shell(command, { KUBECONFIG });
    await shell(`
      cp ${lab.controlPlane.kubeconfig} "$KUBECONFIG"
      kubectl config rename-context "$(kubectl config current-context)" staging
      kubectl config set-cluster production --server https://${lab.addresses.next()}:1
      kubectl config set-context production --cluster production
      kubectl config use-context production`);

    const explained = await shell('meshhealth explain deploy/staging -n staging --context staging -o json || true');
    await shell(commandsIn(JSON.parse(explained).advice).at(-1));
    await operator.waitForNoFinding({ namespace: ns.name });
  });

  test('has no credential of its own in a status, a finding, a record, an Event or the log', async () => {
    const secrets = Object.values(CREDENTIAL_FORMS).map((form) => form(CANARY));
    const site = await startSite(lab, 'careless');
    const Meta = Object.fromEntries(secrets.map((secret, index) => [`note-${index}`, secret]));
    await site.register(
      site.ghost('gone').map((body) => ({
        ...body,
        Service: { ...body.Service, Tags: secrets, Meta: { ...body.Service.Meta, ...Meta } },
      })),
    );
    const ns = await deploy(lab, 'hasty', {
      objects: (name) => [
        marked(app(name, { consul: { 'connect-service-upstreams': `postgres://app:${CANARY}@db:5432` } }), {
          annotations: { 'consul.hashicorp.com/service-meta-db-password': CANARY },
        }),
      ],
    });
    await waitForRecord(lab.api, 'cluster', 'gone');
    for (const reason of ['InvalidAnnotation', 'AnnotationMisplaced'])
      await ns.waitForEvent(reason, 'Deployment', ns.name);

    const stored = await eventually('its MeshFindings', async () => {
      const text = await lab.kubectl('get', 'meshhealth,meshfindings,meshrepairs,events', '-A', '-o', 'json');
      return text.includes('"kind": "MeshFinding"') && text;
    });
    for (const text of [stored, JSON.stringify(operator.logs())]) {
      expect(text).toContain('service-meta-db-password');
      expect(text).toContain('gone-web');
      expect(text).not.toContain(CANARY);
    }
  });
});
