import type { KubernetesObject } from '@kubernetes/client-node';
import { loadAll } from 'js-yaml';
import { beforeAll, describe, expect, test } from 'vitest';
import { chart } from '../lab/chart.ts';
import { documented } from '../lab/docs.ts';
import { deployment, eventually, objectPath, pod, service } from '../lab/index.ts';
import type { Finding, Operator } from '../lab/index.ts';
import { grantAccess, installCrd, MESHHEALTHS } from '../lab/operator-access.ts';
import { runMeshhealth } from '../lab/warm.ts';
import { tool } from '../lab/processes.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';

type MeshFinding = KubernetesObject & { finding: Finding };

const TOKEN = 'a-token-that-no-team-may-read';
const observe = (namespaces: string) => ['--namespaces', namespaces, '--repair', 'none', '--service-settle', '1s'];

/** This lab has no injector, and a Pod that seemed to lack its sidecar would have a second finding. */
const INJECTED = { consul: { 'connect-inject-status': 'injected', 'consul-k8s-version': 'v1.9.11' } };

const lab = await useLab({ consul: true });

const objectsOf = ({ name }: Pick<Operator, 'name'>) =>
  lab.api.list<MeshFinding>(`/apis/meshhealth.dev/v1alpha1/meshfindings?labelSelector=meshhealth.dev/instance=${name}`);

async function installRecords() {
  await Promise.all(['meshfindings', 'meshrepairs'].map((plural) => installCrd(lab.api, plural)));
}

const writesOf = (operator: Operator) => operator.writes().filter(({ resource }) => resource === 'meshfindings');

const waitForObjects = (operator: Operator, count: number) =>
  eventually(`${count} MeshFindings of ${operator.name}`, async () => {
    const objects = await objectsOf(operator);
    if (objects.length === count) return objects;
    const names = objects.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
    throw new Error(`there are [${names.join()}], and Ready says: ${(await ready(operator))?.message}`);
  });

const ready = async (operator: Operator) => (await operator.status()).conditions?.find(({ type }) => type === 'Ready');

async function expectOnlyANote(operator: Operator, words: string) {
  await eventually('the note', async () => {
    const condition = await ready(operator);
    return condition?.status === 'True' && condition.message.includes(words);
  });
  expect((await ready(operator))?.message.split('\n')[0]).not.toContain('MeshFinding');
  expect(await operator.metrics()).not.toContain('source="meshfindings"');
  expect(operator.logs().filter((line) => /meshfinding/i.test(JSON.stringify(line)))).toHaveLength(1);
}

function approve(name: string, args: string[], kubeconfig = lab.controlPlane.kubeconfig) {
  const command = ['approve', '--kubeconfig', kubeconfig, '--name', name, ...args];
  return runMeshhealth(lab.processes, command, { input: '' });
}

test('without the CRD it repairs and says so, tells the waiting Pod, and takes the CRD up when it comes', async () => {
  const ns = await lab.namespace('early');
  const args = ['--namespaces', ns.name, '--service-settle', '1s'];
  const operator = await lab.startOperator({ name: ns.name, consulAddress: false, args });
  await lab.api.create(deployment(ns.name, 'web', INJECTED));
  await lab.api.create(pod(ns.name, 'host', { spec: { hostNetwork: true } }));
  await ns.waitForService('web');
  const [waiting] = await ns.pods('app=web');
  await ns.waitForEvent('ServiceMissing', 'Pod', waiting.metadata.name);
  expect(await ns.waitForEvent('ServiceCreated', 'Pod', waiting.metadata.name)).toMatchObject({ type: 'Normal' });
  await expectOnlyANote(operator, 'MeshFindings are written: their CRD is not installed');

  await installRecords();
  expect(await waitForObjects(operator, 1)).toMatchObject([{ finding: { reason: 'HostNetworkInjected' } }]);
  await eventually('the note to go', async () => !(await ready(operator))?.message.includes('MeshFinding'));
  await operator.stop();
});

describe.concurrent('with the CRD', () => {
  beforeAll(installRecords);

  test.for([
    ['list', 'MeshFindings need list, watch'],
    ['create', 'Cannot write 1 MeshFinding'],
  ])('without %s on them it reports as before, and says so', async ([verb, words]) => {
    const { name } = await lab.namespace(`no-${verb}`);
    await lab.api.create(pod(name, 'web', INJECTED));
    const denied = [`${verb} meshfindings`];
    const operator = await lab.startOperator({ name, denied, consulAddress: false, args: observe(name) });
    await operator.waitForFinding({ reason: 'ServiceMissing' });
    await expectOnlyANote(operator, words);
    await grantAccess(lab.controlPlane, name);
    await waitForObjects(operator, 1);
    await operator.stop();
  });

  test("a team with the view role reads its own findings, and no other team's", async () => {
    await Promise.all([lab.namespace('shop'), lab.namespace('bank')]);
    await Promise.all([
      lab.api.create(deployment('shop', 'web', INJECTED)),
      lab.api.create(deployment('bank', 'vault', INJECTED)),
    ]);
    const helm = ['template', 'meshhealth', chart, '--show-only', 'templates/rbac.yaml'];
    const roles = loadAll(await lab.processes.output('helm', tool('helm'), helm)) as KubernetesObject[];
    await lab.api.apply(roles.find((role) => role?.metadata?.name === 'meshhealth-view')!);
    await lab.kubectl('create', 'serviceaccount', 'ann', '-n', 'shop');
    await lab.kubectl('create', 'rolebinding', 'ann', '-n', 'shop', '--clusterrole=view', '--serviceaccount=shop:ann');
    const token = await lab.api.token('shop', 'ann');
    const asAnn = { KUBECONFIG: lab.controlPlane.writeKubeconfig('ann', token) };
    const env = { CONSUL_HTTP_TOKEN: TOKEN };
    const operator = await lab.startOperator({ name: 'teams', args: observe('shop,bank'), env });
    expect(JSON.stringify(await waitForObjects(operator, 2))).not.toContain(TOKEN);

    const [commands] = documented('docs/configuration.md', 'MeshFinding objects');
    const output = await eventually('the role to be aggregated', () => lab.shell(`set -e\n${commands}`, asAnn));
    expect(output).toMatch(/^NAME +REASON +SEVERITY +KIND +SUBJECT +HELD +AGE$/m);
    expect(output).toMatch(
      /^service-missing-web-\w{10} +ServiceMissing +error +Deployment +web +ObserveOnly +\d+\w+$/m,
    );
    expect(output).toContain('Why it has not been repaired.');
    expect(output).not.toContain('vault');
    for (const where of ['-n bank', '-A'])
      await expect(lab.shell(`kubectl get meshfindings ${where}`, asAnn)).rejects.toThrow('forbidden');
    await operator.stop();
  });

  test("they are put right, cost no write at rest or after a restart, and another install's stay", async () => {
    const { name } = await lab.namespace('steady');
    for (const each of ['edited', 'deleted', 'resolved']) await lab.api.create(pod(name, each, INJECTED));
    const options = { name, consulAddress: false as const, args: observe(name) };
    const first = await lab.startOperator(options);
    const [deleted, edited, resolved] = await waitForObjects(first, 3);
    const labels = { ...edited.metadata.labels, 'meshhealth.dev/instance': 'other' };
    const foreign = await lab.api.create({ ...edited, metadata: { namespace: name, name: 'foreign', labels } });

    await lab.api.patch(objectPath(edited), { finding: { message: 'All is well.' } });
    await lab.api.delete(objectPath(deleted));
    await lab.api.create(service(name, 'resolved', { clusterIP: 'None', ports: [] }));
    await eventually('them to be put right', async () => {
      expect((await objectsOf(first)).map(({ finding }) => finding)).toEqual([deleted.finding, edited.finding]);
      return true;
    });
    await eventually('the writes to be on record', () => writesOf(first).length >= 6);
    const { uid, resourceVersion } = resolved.metadata;
    expect(writesOf(first).filter(({ verb }) => verb === 'delete')).toMatchObject([
      { name: resolved.metadata.name, body: { preconditions: { uid, resourceVersion } } },
    ]);

    await first.kill();
    const second = await lab.startOperator(options);
    // This one settles later than those that were there at the start.
    await lab.api.create(pod(name, 'witness', INJECTED));
    await waitForObjects(second, 3);
    await lab.api.create(service(name, 'witness', { clusterIP: 'None', ports: [] }));
    await waitForObjects(second, 2);
    await eventually('the writes to be on record', () => writesOf(second).length >= 8);
    expect(writesOf(second).slice(6)).toMatchObject([{ verb: 'create' }, { verb: 'delete' }]);
    expect(await lab.api.get(objectPath(foreign))).toEqual(foreign);
    await second.stop();
  });

  test("one with no usable namespace goes in the operator's, and none is deleted while Consul is down", async () => {
    const site = await startSite(lab, 'homeless');
    const metadata = { name: 'closing', finalizers: ['example.com/kept'] };
    await lab.api.delete(objectPath(await lab.api.create({ apiVersion: 'v1', kind: 'Namespace', metadata })));
    const namespaces = ['gone', 'closing', 'no-name-'];
    await site.register(namespaces.flatMap((namespace) => site.ghost(`of-${namespace}`, { namespace })));
    const args = ['--repair', 'none', '--instance-settle', '1s', '--sweep-interval', '1s'];
    const others = 'early,no-list,no-create,shop,bank,steady,many';
    const options = { name: site.name, args: [...args, '--service-settle', '1s', '--exclude-namespaces', others] };
    const operator = await lab.startOperator(options);
    const objects = await waitForObjects(operator, 3);
    expect(objects.map((object) => object.metadata.namespace)).toEqual(['default', 'default', 'default']);
    expect(objects.map(({ finding }) => finding.subject.namespace)).toEqual(expect.arrayContaining(namespaces));
    await operator.stop();

    const consul = await lab.consulProxy();
    consul.stop();
    await lab.api.create(pod(site.name, 'witness', INJECTED));
    const blind = await lab.startOperator({ ...options, through: { consul } });
    expect(await waitForObjects(blind, 4)).toEqual(expect.arrayContaining(objects));
    await blind.stop();
  });

  test('approve shows every held finding, or says why not, and signs what it writes', async () => {
    const site = await startSite(lab, 'many');
    const names = Array.from({ length: 110 }, (_, index) => `web-${index}`);
    await site.register(names.flatMap((name) => site.ghost(name)));
    const operator = await site.startOperator();
    await waitForObjects(operator, names.length);
    const shown = ({ stdout }: { stdout: string }) => stdout.match(/^Pod many\/.*, held as TooWidespread/gm)?.length;

    const { kubeconfig } = await grantAccess(lab.controlPlane, 'narrow', ['list meshfindings']);
    const narrow = await approve(site.name, ['GhostInstance'], kubeconfig);
    expect(shown(narrow)).toBe(50);
    expect(narrow.stdout).toMatch(/need list on meshfindings.*The status omits 60 more.*Nothing was approved/s);

    const whole = await approve(site.name, ['GhostInstance', '--yes']);
    expect([whole.code, shown(whole)]).toEqual([0, names.length]);
    expect(whole.stdout).not.toContain('omits');
    expect(await lab.api.get(`${MESHHEALTHS}/${site.name}`)).toMatchObject({
      spec: { approvals: [{ reason: 'GhostInstance', by: 'admin' }] },
    });
    await eventually('a removal', async () => (await site.registered()).length < names.length);
    await operator.stop();
  });
});
