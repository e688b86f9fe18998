// The runbooks' commands that read a container's log or need a node's console are run in e2e/cluster/.
import { expect, test } from 'vitest';
import { catalogNode, nodeId } from '../lab/consul/catalog.ts';
import { startDatacenter } from '../lab/consul/datacenter.ts';
import { documented } from '../lab/docs.ts';
import { eventually, type Operator } from '../lab/index.ts';
import { SecuredConsul } from '../lab/consul/secured.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';

const lab = await useLab({ consul: true });

/** Runs a section's blocks, and fails if any command does. */
function paste(blocks: string[], variables?: Record<string, string>): Promise<string> {
  return lab.shell(['set -e', ...blocks].join('\n'), variables);
}

/** The commands name the object "cluster", so the scenarios take turns with it. */
async function removeOperator(operator: Operator): Promise<void> {
  await operator.stop();
  await lab.kubectl('delete', 'meshhealth', 'cluster');
}

test('a stale node is listed, shown by Consul, released from a suspension and recorded', async ({ onTestFinished }) => {
  const dc = await startDatacenter(lab, 'cluster');
  const operator = await dc.startOperator();
  onTestFinished(() => removeOperator(operator));
  await eventually('the MeshHealth object', () => operator.condition('Ready'));
  await operator.patchSpec({ suspend: true });
  const client = await dc.startFrozenClient('web-0');
  const { message, advice } = await operator.waitForFinding({ reason: 'StaleNode', held: 'Suspended' });

  const findings = await paste(documented('docs/runbooks.md', ''));
  expect(findings).toMatch(/^StaleNode \{.*"name":"web-0".*\} Suspended$/m);
  expect(findings).toContain(`\n${message}\n${advice}\n`);

  const compared = await paste(documented('docs/runbooks.md', 'MeshHealthCatalogWrong > Diagnosis'), {
    CONSUL_HTTP_ADDR: dc.server.url,
  });
  const [inGossip, inCatalog] = compared.split('\n').filter((line) => line.startsWith('web-0 '));
  expect(inGossip).toContain(`id=${await nodeId(client)}`);
  expect(inCatalog).toContain((await catalogNode(dc.server, 'web-0'))!.ID);
  expect(inCatalog).not.toContain(await nodeId(client));

  await paste(documented('docs/runbooks.md', 'MeshHealthRepairHeld > Mitigation'));
  await dc.waitForRepair(client);
  const records = await eventually('the repair to be verified', async () => {
    const printed = await paste(documented('docs/runbooks.md', 'MeshHealthRepairFailing > Diagnosis'));
    return printed.includes('succeeded') && printed;
  });
  expect(JSON.parse(records)).toMatchObject([{ repair: 'nodes', subject: { name: 'web-0' }, outcome: 'succeeded' }]);
});

test('ghosts that are held as too widespread go after the one approval', async ({ onTestFinished }) => {
  const site = await startSite(lab, 'restarted');
  const ghosts = ['web-1', 'web-2', 'web-3'];
  await site.register(ghosts.flatMap((name) => site.ghost(name)));
  const operator = await site.startOperator(['--instance-breaker', '2'], { name: 'cluster' });
  onTestFinished(() => removeOperator(operator));
  for (const name of ghosts) await operator.waitForFinding({ name, held: 'TooWidespread' });
  expect(await site.registered()).toEqual(ghosts);

  const [approval] = documented('docs/runbooks.md', 'MeshHealthGhostInstances > Mitigation');
  await paste([`echo y | ${approval}`]);
  await site.waitForRemoval(...ghosts);
});

test('a Consul with no leader still lists its peers, to a token with operator read', async ({ onTestFinished }) => {
  const consul = new SecuredConsul(lab);
  await consul.start();
  const reader = await consul.token('operator = "read"');
  const other = await consul.token('node_prefix "" { policy = "read" }\nservice_prefix "" { policy = "read" }');
  const [survivor, ...lost] = consul.servers;
  const as = ({ SecretID }: { SecretID: string }) => ({ CONSUL_HTTP_ADDR: survivor.url, CONSUL_HTTP_TOKEN: SecretID });
  const env = { CONSUL_HTTP_TOKEN: other.SecretID };
  const operator = await lab.startOperator({ consulAddress: survivor.url, env, args: ['--repair', 'none'] });
  onTestFinished(() => removeOperator(operator));
  await eventually('the operator to see', async () => (await operator.condition('Ready')) === 'True');

  await Promise.all(lost.map((server) => server.kill()));
  await eventually('the leader to be lost', async () => (await survivor.get('/v1/status/leader')) === '');
  const diagnosis = documented('docs/runbooks.md', 'MeshHealthBlind > Diagnosis');
  const namesTheCause = async () => {
    const printed = await paste(diagnosis, as(reader));
    if (!/no cluster leader/i.test(printed)) throw new Error(printed);
    return printed;
  };
  const printed = await eventually('the status to name the cause', namesTheCause, { timeoutMs: 120_000 });
  for (const { address } of consul.servers) expect(printed).toMatch(new RegExp(` ${address}:8300 +follower `));
  await expect(paste(diagnosis, as(other))).rejects.toThrow('Permission denied');
});
