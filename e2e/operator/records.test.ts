// The record that each repair leaves.
import { describe, expect, test } from 'vitest';
import { OPERATOR_NAMESPACE } from '../lab/kubernetes/audit.ts';
import { Release } from '../lab/chart.ts';
import { entriesOn } from '../lab/consul-k8s/catalog.ts';
import { documented } from '../lab/docs.ts';
import { deployment, eventually, objectPath, pod } from '../lab/index.ts';
import { repairsBy, waitForRecord } from '../lab/records.ts';
import { useLab } from '../lab/shared.ts';
import { startSite, type Site } from '../lab/consul/site.ts';

const lab = await useLab({ records: true });
await lab.namespace(OPERATOR_NAMESPACE);

const valuesFor = ({ name, consul }: Site) => ({
  name,
  namespaces: [name],
  crds: { enabled: false },
  consul: { addresses: [new URL(consul.url).host] },
  settle: { services: '1s', instances: '1s' },
  instances: { sweepInterval: '1s' },
});
const undo = (words: string) => lab.outcomeOf(`undo ${words}`);
const withoutIndexes = (entries: object) =>
  JSON.stringify(entries, (key, value) => (key.endsWith('Index') ? undefined : value));

describe.concurrent('with the chart', () => {
  test('the plans of an install that only observes are the writes that it makes once repairs are on', async () => {
    const site = await startSite(lab, 'observed');
    await site.register(site.ghost('ghost'));
    await lab.api.create(deployment(site.name, 'mailer'));
    await lab.api.create(
      pod(site.name, 'ports', { consul: { 'connect-service': 'front,admin', 'connect-service-port': '80,81' } }),
    );
    await lab.api.create(deployment(site.name, 'shy', { annotations: { 'meshhealth.dev/generate-service': 'false' } }));
    const release = new Release(lab, 'meshhealth-observed');
    const proxy = await lab.consulProxy(site.consul);
    const values = {
      ...valuesFor(site),
      consul: { addresses: [new URL(proxy.url).host] },
      repair: { instances: true },
    };
    await release.install({ ...values, observeOnly: true });
    const observer = await release.startOperator();
    const findings = await Promise.all(
      ['mailer', 'ports', 'shy', 'ghost'].map((name) => observer.waitForFinding({ name, held: 'ObserveOnly' })),
    );
    expect(findings.map(({ wouldHold }) => wouldHold)).toEqual([undefined, undefined, 'OptedOut', undefined]);
    const transactions = () =>
      proxy.exchanges.filter(({ method }) => method === 'PUT').map(({ body }) => JSON.parse(body));
    expect([observer.serviceWrites(site.name), transactions(), await repairsBy(lab.api, site.name)]).toEqual([
      [],
      [],
      [],
    ]);
    await observer.stop();

    await release.upgrade(values);
    await eventually('the right to create', () => release.may('create', 'services', { namespace: site.name }));
    const operator = await release.startOperator();
    for (const name of ['mailer', 'ports', 'ghost']) await waitForRecord(lab.api, site.name, name);
    const created = operator.writes().filter(({ resource }) => resource === 'services');
    const planned = findings.flatMap(({ plan = '' }) => {
      const [, names = '', selector] = /^Create the headless Service (.*), selecting (.*)\.$/.exec(plan) ?? [];
      return names ? names.split(' and ').map((name) => `create ${name} ${selector}`) : [];
    });
    const selectorOf = ({ spec }) =>
      Object.entries(spec.selector)
        .map((pair) => pair.join('='))
        .join();
    expect(
      created.map(({ verb, namespace, name, body }) => `${verb} ${namespace}/${name} ${selectorOf(body)}`).toSorted(),
    ).toEqual(planned.toSorted());
    expect(planned).toHaveLength(3);
    const removals = transactions().map(
      (operations) =>
        `Remove ${operations.map(({ Service }) => Service.Service.ID).join(' and ')} from node ${operations[0].Service.Node}.`,
    );
    expect(removals).toEqual([findings[3].plan]);

    // A Service has no undo.
    const mailer = await waitForRecord(lab.api, site.name, 'mailer');
    expect(await undo(mailer.metadata.name)).toMatch(/There is no undo: .*meshhealth handover[^]*exit 1/);
    expect((await lab.api.get(objectPath(mailer))).spec).toBeUndefined();
    expect(await undo('no-such')).toMatch(/^meshhealth: there is no MeshRepair "no-such"\..*\nexit 2/);
  });

  test('the API server vouches for who approved and who undid, and keeps the operator to its own records', async ({
    expect,
  }) => {
    const site = await startSite(lab, 'signed');
    const release = new Release(lab, 'meshhealth-signed');
    await release.install({ ...valuesFor(site), repair: { instances: true }, budget: { instances: 0 } });
    const operator = await release.startOperator();
    const me = await lab.kubectl('auth', 'whoami', '-o', 'jsonpath={.status.userInfo.username}');
    await eventually('the object', () => operator.condition('Ready'));
    const forged = {
      spec: { approvals: [{ reason: 'StaleNode', before: '2001-01-01T00:00:00Z', by: 'someone-else' }] },
    };
    const refusal = (path: string, body: object) => lab.api.patch(`${path}?dryRun=All`, body).then(() => '', String);
    await expect
      .poll(() => refusal('/apis/meshhealth.dev/v1alpha1/meshhealths/signed', forged), { timeout: 45_000 })
      .toContain(`may only be by ${me}`);

    await site.register(site.ghost('ghost'));
    await operator.waitForFinding({ name: 'ghost', held: 'BudgetSpent' });
    await eventually('the approval', () => lab.shell('meshhealth approve GhostInstance --name signed --yes'));
    const stored = await waitForRecord(lab.api, site.name, 'ghost');
    expect(stored.record.approval).toMatchObject({ by: me, source: 'server', hold: 'BudgetSpent' });
    // Another person's write leaves that approval as it is.
    await lab.kubectl(
      '--as=colleague',
      '--as-group=system:masters',
      'patch',
      'meshhealth',
      'signed',
      '--type=merge',
      '-p={"spec":{"suspend":true}}',
    );

    expect(await refusal(objectPath(stored), { spec: { undo: { by: 'someone-else' } } })).toContain(
      `may only be by ${me}`,
    );
    expect(await refusal(objectPath(stored), { record: { removed: ['{}'] } })).toContain('a record cannot be changed');
    expect(await undo(stored.metadata.name)).toMatch(/waits until spec.suspend is cleared[^]*exit 0/);
    expect(await site.registered()).toEqual([]);
    await operator.patchSpec({ suspend: false });
    await eventually('the undo', async () => (await site.registered()).includes('ghost'));
    expect((await lab.api.get(objectPath(stored))).spec).toEqual({ undo: { by: me, time: expect.any(String) } });

    const asOperator = await release.client();
    const labels = { ...stored.metadata.labels, 'meshhealth.dev/instance': 'another' };
    const theirs = await lab.api.create({ ...stored, spec: undefined, metadata: { name: 'theirs', labels } });
    await expect(asOperator.delete(objectPath(theirs))).rejects.toThrow('marked as its own');
    await expect(
      asOperator.patch(objectPath(theirs), { metadata: { labels: stored.metadata.labels } }),
    ).rejects.toThrow('marked as its own');
    await asOperator.delete(objectPath(stored));
  });
});

describe.concurrent('a record', () => {
  test('holds all that was removed, and an undo puts that back for as long as the record exists', async () => {
    const site = await startSite(lab, 'undone');
    const node = `${site.host.name}-virtual`;
    await site.register(site.ghost('ghost'));
    const before = withoutIndexes(await entriesOn(site.consul, node));
    const operator = await site.startOperator();
    const { metadata, record } = await waitForRecord(lab.api, site.name, 'ghost');
    expect(record).toMatchObject({
      repair: 'instances',
      reason: 'GhostInstance',
      node,
      evidence: expect.stringContaining('The Pod is gone'),
    });

    const [list, show] = documented('docs/records.md', 'Reading them');
    expect(await lab.shell(list)).toMatch(
      new RegExp(`^${metadata.name} +instances +undone +ghost +succeeded +\\d+s$`, 'm'),
    );
    expect(await lab.shell(show, { REPAIR: metadata.name })).toContain('ghost-web-sidecar-proxy');
    const [command] = documented('docs/records.md', 'Undo');
    expect(await lab.shell(command, { REPAIR: `meshrepair.meshhealth.dev/${metadata.name}` })).toContain(
      'Put back ghost-web and ghost-web-sidecar-proxy.',
    );
    expect(withoutIndexes(await entriesOn(site.consul, node))).toBe(before);

    // The ledger still has the removal, and must not take our own undo for another writer.
    await operator.stop();
    const successor = await site.startOperator();
    expect((await successor.waitForFinding({ name: 'ghost', held: 'Contested' })).message).toContain(metadata.name);
    await site.removeCanary();
    expect(await site.registered()).toEqual(['ghost']);
    await lab.kubectl('delete', 'meshrepair', metadata.name);
    await site.waitForRemoval('ghost');
  });

  test("says that an approver's name is unverified where the chart's policies are missing", async () => {
    const site = await startSite(lab, 'unsigned');
    await site.register(site.ghost('ghost'));
    const operator = await site.startOperator(['--instance-budget', '0']);
    await operator.waitForFinding({ name: 'ghost', held: 'BudgetSpent' });
    await operator.patchSpec({
      approvals: [{ reason: 'GhostInstance', before: '2999-01-01T00:00:00Z', by: 'anyone' }],
    });
    expect((await waitForRecord(lab.api, site.name, 'ghost')).record.approval).toMatchObject({
      by: 'anyone',
      source: 'unverified',
    });
  });

  test('that cannot be stored holds the removal', async () => {
    const site = await startSite(lab, 'unstored');
    await site.register(site.ghost('ghost'));
    const operator = await site.startOperator([], { denied: ['create meshrepairs'] });
    expect((await operator.waitForFinding({ name: 'ghost', held: 'PermissionDenied' })).message).toContain(
      'its record cannot be stored',
    );
    expect(await site.registered()).toEqual(['ghost']);
  });

  test('is not kept without the right to read any, which the operator says, and repairs as before', async ({
    expect,
  }) => {
    const site = await startSite(lab, 'unrecorded');
    await site.register(site.ghost('ghost'));
    const operator = await site.startOperator([], {
      denied: ['get', 'list', 'watch', 'create', 'patch', 'delete'].map((verb) => `${verb} meshrepairs`),
    });
    await site.waitForRemoval('ghost');
    const ready = async () => (await operator.status()).conditions?.find(({ type }) => type === 'Ready');
    await expect
      .poll(ready, { timeout: 45_000 })
      .toMatchObject({ status: 'True', message: expect.stringContaining('No MeshRepairs are kept') });
  });

  test('is pruned after 30 days, by its own install alone', async () => {
    const site = await startSite(lab, 'pruned');
    const create = (name: string, days: number, install = site.name) => {
      const labels = { 'app.kubernetes.io/managed-by': 'meshhealth', 'meshhealth.dev/instance': install };
      const time = new Date(Date.now() - days * 24 * 3_600_000).toISOString();
      const record = { repair: 'services', subject: { kind: 'Pod', name }, time, plan: '', target: name };
      return lab.api.create({
        apiVersion: 'meshhealth.dev/v1alpha1',
        kind: 'MeshRepair',
        metadata: { name, labels },
        record,
      });
    };
    const [old, recent, theirs] = await Promise.all([
      create('old', 31),
      create('recent', 29),
      create('of-another', 31, 'other'),
    ]);
    await site.startOperator();
    // It comes after the pruning, which has therefore had its chance.
    await eventually(
      'the record that was left open to be closed',
      async () => (await lab.api.get(objectPath(recent))).status?.outcome === 'unverified',
    );
    expect(await lab.api.find(objectPath(old))).toBeUndefined();
    expect(await lab.api.find(objectPath(theirs))).toEqual(theirs);
  });
});
