import { describe, expect, test } from 'vitest';
import { startDatacenter } from '../lab/consul/datacenter.ts';
import { documented } from '../lab/docs.ts';
import { eventually, type Operator } from '../lab/index.ts';
import { grantAccess, MESHHEALTHS } from '../lab/operator-access.ts';
import { runMeshhealth } from '../lab/warm.ts';
import { SecuredConsul, shippedPolicy, type Token } from '../lab/consul/secured.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';

const reason = 'GhostInstance';

interface Observed {
  metadata: { generation: number };
  status: { conditions: { observedGeneration: number }[] };
}

const lab = await useLab();

function approve(name: string, args: string[], input = '', kubeconfig = lab.controlPlane.kubeconfig) {
  const command = ['approve', '--kubeconfig', kubeconfig, '--name', name, ...args];
  return runMeshhealth(lab.processes, command, { input });
}

async function approvalsOf({ name }: Operator) {
  return (await lab.api.request<{ spec: { approvals: unknown[] } }>('GET', `${MESHHEALTHS}/${name}`)).spec.approvals;
}

function waitForHeld(operator: Operator, held: string, count: number) {
  return eventually(`${count} held as ${held}`, async () => (await operator.findings({ held })).length === count);
}

describe.concurrent('meshhealth approve', () => {
  test('clears the breaker that a restarted cluster trips, with one yes', async () => {
    const site = await startSite(lab, 'restarted');
    const names = Array.from({ length: 12 }, (_, index) => `web-${index}`);
    await site.register(names.flatMap((name) => site.ghost(name)));
    const operator = await site.startOperator();
    await waitForHeld(operator, 'TooWidespread', names.length);

    for (const answer of ['n\n', '\n', '']) {
      const declined = await approve(site.name, [reason], answer);
      expect(declined).toMatchObject({ code: 1, stdout: expect.stringMatching(/Approve\? .*Nothing was approved/s) });
    }
    expect(await approvalsOf(operator)).toEqual([]);
    expect(await site.registered()).toHaveLength(names.length);

    const { code, stdout } = await approve(site.name, [reason], 'y\n');
    expect(code).toBe(0);
    for (const name of names) expect(stdout).toContain(`restarted/${name}, held as TooWidespread`);
    expect(stdout).toMatch(/still has web-0-web.*12 of 12.*Cost: The entries leave the catalog.*Approve\?/s);
    await site.waitForRemoval(...names);
  });

  test("covers another cluster's entries only by their node's name, and never a later finding", async () => {
    const site = await startSite(lab, 'shared');
    const abroad = site.hostNamed('abroad');
    const namesake = site.hostNamed('namesake');
    await site.addNode({ name: namesake.name, address: '198.18.99.1' });
    await site.register([...site.ghost('far', { host: abroad }), ...site.ghost('twin', { host: namesake })]);
    const operator = await site.startOperator();
    const unproven = () => operator.waitForFinding({ reason, name: 'unproven', held: 'OwnerUnproven' });
    expect((await unproven()).message).toContain('2 Pods');

    for (const subject of [[], ['far'], ['unproven']]) {
      const refused = await approve(site.name, [reason, ...subject, '--yes']);
      expect(refused).toMatchObject({ code: 1, stdout: expect.stringContaining(`${abroad.name}-virtual`) });
    }
    expect(await approvalsOf(operator)).toEqual([]);
    const before = new Date().toISOString();
    await operator.patchSpec({
      approvals: [
        { reason, before },
        { reason, name: 'shared/far', before },
      ],
    });
    await site.removeCanary();
    expect(await site.registered()).toEqual(['far', 'twin']);

    const named = await approve(site.name, [reason, `${abroad.name}-virtual`, '--yes']);
    expect(named.code).toBe(0);
    expect(named.stdout).not.toContain('Approve?');
    expect(named.stdout).toContain(`every Pod that this cluster lacks from node ${abroad.name}-virtual`);
    await site.waitForRemoval('far');
    await eventually('the count to fall', async () => (await unproven()).message.includes('1 Pod '));
    await site.register(site.ghost('later', { host: abroad }));
    await eventually('the count to rise', async () => (await unproven()).message.includes('2 Pods'));
    await site.removeCanary();
    expect(await site.registered()).toEqual(['later', 'twin']);
    expect(JSON.stringify(await lab.api.list('/api/v1/events'))).not.toContain('twin');
  });

  test('each command of docs/configuration.md releases what its comment says, and no more', async () => {
    const datacenter = await startDatacenter(lab, 'cluster');
    const client = await datacenter.startFrozenClient('worker-3');
    await client.put('/v1/session/create', { Name: 'nightly-lock' });
    const site = await startSite(lab, 'documented', datacenter.server);
    // Beside another cluster, it takes a Node's range to prove an entry whose Pod nobody saw.
    const ranged = await site.addNode(site.hostNamed('ranged'), { podCIDRs: ['198.18.0.0/16'] });
    await site.register([
      ...site.ghost('near', { host: ranged }),
      ...site.ghost('far', { host: { name: 'node-7', address: '198.18.99.7' } }),
    ]);
    const ghosts = ['--instance-settle', '1s', '--sweep-interval', '1s', '--instance-budget', '0'];
    const operator = await datacenter.startOperator([
      '--repair',
      'nodes,instances',
      '--namespaces',
      site.name,
      ...ghosts,
    ]);
    await Promise.all(['HasSessions', 'BudgetSpent', 'OwnerUnproven'].map((held) => waitForHeld(operator, held, 1)));

    const commands = documented('docs/configuration.md', 'Approving').flatMap((block) => block.trim().split('\n'));
    const approveNext = () => lab.shell(`echo y | ${commands.shift()}`);
    await approveNext();
    await datacenter.waitForRepair(client);
    expect(await site.registered()).toEqual(['far', 'near']);
    await approveNext();
    await site.waitForRemoval('near');
    expect(await site.registered()).toEqual(['far']);
    await approveNext();
    await site.waitForRemoval('far');
    expect(commands).toEqual([]);
  });

  test('says in one line what it lacks: the object, or a permission', async () => {
    const site = await startSite(lab, 'lacking');
    await site.register(site.ghost('web-1'));
    const operator = await site.startOperator(['--instance-budget', '0']);
    await waitForHeld(operator, 'BudgetSpent', 1);
    const [reader, stranger] = await Promise.all([
      grantAccess(lab.controlPlane, 'reader'),
      grantAccess(lab.controlPlane, 'stranger', ['get meshhealths']),
    ]);

    for (const [name, kubeconfig, words] of [
      ['absent', reader.kubeconfig, 'there is no MeshHealth absent'],
      [site.name, stranger.kubeconfig, 'needs get and patch on meshhealths'],
      [site.name, reader.kubeconfig, 'needs patch on meshhealths'],
    ]) {
      const { code, stderr } = await approve(name, [reason, '--yes'], '', kubeconfig);
      expect(code).toBeGreaterThan(0);
      expect(stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(words)]);
    }
    expect(await approvalsOf(operator)).toEqual([]);
  });

  test("does not override ACLs: a filtered or read-only token removes nothing, and the shipped policy's does", async () => {
    const consul = new SecuredConsul(lab);
    await consul.start();
    const site = await startSite(lab, 'secured', consul.admin);
    await site.register(site.ghost('web-1'));
    const { ID } = await consul.policy(shippedPolicy('operator'));
    const grant = (Rules: string) => consul.admin.put(`/v1/acl/policy/${ID}`, { Name: 'meshhealth', Rules });
    const { SecretID } = await consul.admin.put<Token>('/v1/acl/token', { Policies: [{ ID }] });
    const env = { ...consul.tlsEnvironment, CONSUL_HTTP_TOKEN: SecretID };
    const operator = await site.startOperator(['--instance-budget', '0'], { consulAddress: consul.address, env });
    const { since } = await operator.waitForFinding({ reason, held: 'BudgetSpent' });

    // It may still remove this very ghost, but no longer sees other services.
    await grant(shippedPolicy('operator', 'instances').replaceAll('service_prefix ""', 'service_prefix "web"'));
    const { message } = await operator.waitForFinding({ reason, held: 'SourceUnknown' });
    expect(message).toContain('lacks service_prefix');
    const refused = await approve(site.name, [reason, '--yes']);
    expect(refused).toMatchObject({ code: 1, stdout: expect.stringContaining('which no approval lifts') });
    await operator.patchSpec({ approvals: [{ reason, before: new Date(Date.parse(since) + 1).toISOString() }] });
    await eventually('a pass after the approval', async () => {
      const { metadata, status } = await lab.api.request<Observed>('GET', `${MESHHEALTHS}/${site.name}`);
      return status.conditions.every(({ observedGeneration }) => observedGeneration === metadata.generation);
    });
    expect(await site.registered()).toEqual(['web-1']);

    await grant(shippedPolicy('observer'));
    await operator.waitForFinding({ reason, held: 'PermissionDenied' });
    expect(await site.registered()).toEqual(['web-1']);

    await grant(shippedPolicy('operator', 'instances'));
    await site.waitForRemoval('web-1');
  });
});
