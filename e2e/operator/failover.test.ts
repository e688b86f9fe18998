import { describe, expect, test } from 'vitest';
import { eventually, pod, type Operator } from '../lab/index.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import { useLab } from '../lab/shared.ts';
import { conditionsIn, statusWrites } from '../setups/status.ts';

const lab = await useLab({ records: true });

const leads = async (operator: Operator) => (await operator.metric('leader_election_master_status')) === 1;

/** By the replica's own count, since replicas share a ServiceAccount. Its permission checks at start are POSTs too. */
async function writesBy(operator: Operator) {
  const counts = await Promise.all(
    ['POST', 'PUT', 'PATCH', 'DELETE'].map((method) => operator.metric('rest_client_requests_total', { method })),
  );
  return counts.reduce((sum, count) => sum + count);
}

async function startPair(name: string) {
  const ns = await lab.namespace(name);
  const args = ['--leader-elect', '--leader-election-namespace', name, '--namespaces', name, '--service-settle', '0'];
  const leader = await lab.startOperator({ name, args });
  await eventually('a leader', () => leads(leader));
  const standby = await lab.startOperator({ name, args });
  return { ns, leader, standby };
}

async function takeover(after: string, standby: Operator) {
  const started = performance.now();
  await eventually('the standby to lead', () => leads(standby));
  console.log(`takeover after ${after}: ${((performance.now() - started) / 1000).toFixed(1)} s`);
}

describe.concurrent('two replicas', () => {
  test('the standby is ready, writes nothing and counts nothing; a clean stop releases the Lease to it', async () => {
    const { ns, leader, standby } = await startPair('clean');
    const atStart = await writesBy(standby);
    await lab.api.create(pod(ns.name, 'host', { spec: { hostNetwork: true } }));
    await ns.witness();
    const { since } = await leader.waitForFinding({ name: 'host' });
    expect(
      await Promise.all(
        [leader, standby].map((replica) => replica.metric('meshhealth_findings', { reason: 'HostNetworkInjected' })),
      ),
    ).toEqual([1, 0]);
    expect(await standby.metric('meshhealth_source_up', { source: 'pods' })).toBe(1);
    expect(await writesBy(standby)).toBe(atStart);

    const [exit] = await Promise.all([leader.stop(), takeover('a clean stop', standby)]);
    expect(exit.code).toBe(0);
    expect(leader.writes().filter(({ resource }) => resource === 'leases')).toContainEqual(
      expect.objectContaining({
        code: 200,
        body: expect.objectContaining({ spec: expect.objectContaining({ holderIdentity: '' }) }),
      }),
    );
    await ns.witness('second');
    await eventually(
      'the finding to be counted again',
      async () => (await standby.metric('meshhealth_findings', { reason: 'HostNetworkInjected' })) === 1,
    );
    expect((await standby.waitForFinding({ name: 'host' })).since).toBe(since);
    expect((await ns.events()).filter(({ reason }) => reason === 'HostNetworkInjected')).toHaveLength(1);
  });

  test('a rolling upgrade changes no condition, and the last replica to stop says so', async () => {
    const { ns, leader, standby } = await startPair('rolled');
    const meshFindings = () => lab.api.list(`/apis/meshhealth.dev/v1alpha1/namespaces/${ns.name}/meshfindings`);
    await lab.api.create(pod(ns.name, 'host', { spec: { hostNetwork: true } }));
    await leader.waitForFinding({ name: 'host' });
    const [before] = await eventually('a MeshFinding', async () => (await meshFindings()).length > 0 && meshFindings());
    const written = statusWrites(leader).length;

    await leader.stop();
    await ns.witness();
    await lab.api.create(pod(ns.name, 'later', { spec: { hostNetwork: true } }));
    await standby.waitForFinding({ name: 'later' });
    expect(new Set(conditionsIn(statusWrites(standby).slice(written)))).toEqual(new Set(['Ready=True Healthy=False']));
    expect(await meshFindings()).toContainEqual(before);

    await standby.stop();
    expect([await standby.condition('Ready'), await standby.condition('Healthy')]).toEqual(['Unknown', 'Unknown']);
    const left = await meshFindings();
    expect(left.map(({ metadata }) => metadata.uid)).toContain(before.metadata.uid);
    for (const { finding } of left) expect(finding.message).toMatch(/^meshhealth is not running/);

    // As an uninstall does.
    await lab.api.delete(`${MESHHEALTHS}/${ns.name}`);
    await eventually('them to go', async () => (await meshFindings()).length === 0, { timeoutMs: 90_000 });
  });

  test('the standby takes over from a killed leader', async () => {
    const { ns, leader, standby } = await startPair('killed');
    await leader.kill();
    await lab.api.create(pod(ns.name, 'web'));
    await takeover('a kill', standby);
    await ns.waitForService('web');
    expect(standby.serviceWrites(ns.name)).toEqual(['create web']);
  });

  test('a frozen leader wakes to work that is due, writes nothing, and exits', async () => {
    const { ns, leader, standby } = await startPair('frozen');
    await ns.witness();
    // No write of its own may be on its way when it freezes.
    await ns.waitForEvent('ServiceCreated', 'Pod', 'witness');
    await leader.waitForNoFinding({ name: 'witness', reason: 'ServiceMissing' });
    leader.process.signal('SIGSTOP');
    await takeover('a freeze', standby);
    await ns.witness('second');
    // With the new leader gone, any further write could only be the old one's.
    await standby.stop();
    const before = leader.writes().length;
    await lab.api.create(pod(ns.name, 'web'));

    leader.process.signal('SIGCONT');
    expect((await leader.process.exited).code).toBe(1);
    expect(leader.writes().slice(before)).toEqual([]);
    expect(await ns.serviceNames()).toEqual(['second', 'witness']);
  });

  test('a leader that cannot renew gives up', async () => {
    const ns = await lab.namespace('cut-off');
    const leader = await lab.startOperator({
      name: ns.name,
      args: ['--leader-elect', '--leader-election-namespace', ns.name, '--namespaces', ns.name],
    });
    await eventually('a leader', () => leads(leader));
    const role = `/apis/rbac.authorization.k8s.io/v1/clusterroles/meshhealth-${ns.name}`;
    const { rules } = await lab.api.request<{ rules: { resources: string[] }[] }>('GET', role);
    await lab.api.patch(role, { rules: rules.filter(({ resources }) => !resources.includes('leases')) });

    expect((await leader.process.exited).code).toBe(1);
    expect(leader.process.stdout()).toMatch(/cannot renew the Lease.*lost the Lease/s);
  });
});
