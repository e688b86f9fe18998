// The operator and `check` see the catalog alike.
import { expect, test } from 'vitest';
import { eventually, pod } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';

const lab = await useLab({ consul: true });

const check = async (namespace: string, flags: string) =>
  (await lab.meshhealth(`check -n ${namespace} ${flags}`)).stdout;

test("check holds a name that another cluster's Pods have, and prints no Service for it", async () => {
  const site = await startSite(lab, 'shared');
  await lab.api.create(pod(site.name, 'web'));
  expect(await check(site.name, '--print-services')).toContain('name: web');

  await site.register(site.ghost('theirs', { host: site.hostNamed('elsewhere') }));
  const { findings } = JSON.parse(await check(site.name, '-o json'));
  expect(findings).toContainEqual(expect.objectContaining({ reason: 'ServiceMissing', held: 'NameInUse' }));
  expect(await check(site.name, '--print-services')).toBe('');
});

test('a node whose name Consul cannot route is listed as unchecked, and the rest are polled', async () => {
  const site = await startSite(lab, 'odd');
  const names = ['..', 'a//b'];
  await site.register([...names.map((Node) => ({ Node, Address: '192.0.2.1' })), ...site.ghost('ghost')]);
  const { findings, notes } = JSON.parse(await check(site.name, '-o json'));
  expect(findings).toMatchObject([{ reason: 'GhostInstance' }]);

  const operator = await site.startOperator();
  await site.waitForRemoval('ghost');
  await eventually('health', async () => (await operator.condition('Healthy')) === 'True');
  const { unchecked } = await operator.status();
  for (const why of names.map((name) => expect.stringContaining(`Node "${name}" cannot be read`))) {
    expect(unchecked).toContainEqual({ reason: 'GhostInstance', why });
    expect(notes).toContainEqual(why);
  }
});

test('with no Consul address, the reasons that need one are listed as unchecked', async () => {
  const operator = await lab.startOperator({ name: 'alone', consulAddress: undefined, args: ['--repair', 'none'] });
  const reasons = async () =>
    (await operator.status()).unchecked?.flatMap(({ reason, why }) => (why.includes('Consul address') ? reason : [])) ??
    [];
  await eventually('the list', async () => (await reasons()).length > 0);
  expect((await reasons()).toSorted().join(' ')).toBe(
    'CertificateExpiring ConsulNoLeader DuplicateNodeName GatewayNotAuthorized GatewayRouteBroken GhostInstance ' +
      'MemberFailed PeeringBroken PodNotRegistered QuorumAtRisk RegistrationWrong RouteDeadEnd StaleNode ' +
      'SyncConflict TokensLeaked UpstreamDenied UpstreamUnknown',
  );
});
