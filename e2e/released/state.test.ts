// One cluster goes from a release to this version. The tests are the steps, so they run in order.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Secret } from '@kubernetes/client-node';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { OPERATOR_NAMESPACE } from '../lab/kubernetes/audit.ts';
import { catalogMatches } from '../lab/consul/catalog.ts';
import { chart, Release } from '../lab/chart.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { recentRepairs } from '../lab/consul/datacenter.ts';
import { documented } from '../lab/docs.ts';
import { deployment, eventually, service, serviceAccount } from '../lab/index.ts';
import type { Lab, Namespace, Operator } from '../lab/index.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import { bundle } from '../lab/operator.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import type { Token } from '../lab/consul/secured.ts';
import { type Host, type Site, startSite } from '../lab/consul/site.ts';
import { repairsBy, waitForRecord } from '../lab/records.ts';
import { borrowLab, returnLab } from '../lab/shared.ts';
import { buildReleased, RELEASES } from './build.ts';
import { expectSameFindings } from './check-output.ts';
import { fieldsIn, lost, metricsIn } from './names.ts';

let lab: Lab;
let released: { bundle: string; chart: string };
let release: Release;
let token: string;
let shop: Namespace;
let site: Site;
let retired: Host;
let agents: ConsulAgent[];
let operator: Operator;
/** What the release left. */
let left: Awaited<ReturnType<typeof stopAndRecord>>;

async function install(commit: string) {
  const root = await buildReleased(commit);
  released = { bundle: join(root, 'dist/main.js'), chart: join(root, 'config/chart') };
  lab = await borrowLab({ consulK8s: { acls: true }, standIn: true, crd: false });
  [shop, site, agents] = await Promise.all([
    lab.namespace('shop'),
    startSite(lab, 'ghosts'),
    Promise.all(['first', 'second'].map(startAgent)),
    lab.namespace(OPERATOR_NAMESPACE),
  ]);
  retired = await site.addNode(site.hostNamed('retired'));

  const Policies = ['operator', 'instances']
    .map((Name) => ({ Name, file: join(root, `config/consul/${Name}.hcl`) }))
    .filter(({ file }) => existsSync(file));
  for (const { Name, file } of Policies)
    await lab.consulServer.put('/v1/acl/policy', { Name, Rules: readFileSync(file, 'utf8') });
  ({ SecretID: token } = await lab.consulServer.put<Token>('/v1/acl/token', {
    Policies: Policies.map(({ Name }) => ({ Name })),
  }));
  const metadata = { namespace: OPERATOR_NAMESPACE, name: 'token' };
  await lab.api.create<V1Secret>({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { token } });

  release = new Release(lab, 'meshhealth');
  const values = {
    consul: { addresses: [new URL(lab.consulServer.url).host], token: { secretName: 'token' } },
    repair: { instances: true },
    settle: { services: '1s', nodes: '1s', instances: '1s' },
    instances: { sweepInterval: '1s' },
    budget: { instances: 2, window: '1h' },
  };
  await release.install(values, released.chart);
}

async function startAgent(name: string) {
  const { token: management, address } = lab.consulServer;
  const acl = { enabled: true, default_policy: 'deny', tokens: { default: management } };
  const agent = await lab.consul.startAgent({ name, join: [address], config: { acl } });
  await eventually(`${name} to be healthy`, async () => (await agent.get<[]>(`/v1/health/node/${name}`)).length > 0);
  return agent;
}

const stored = () => lab.api.get(`${MESHHEALTHS}/cluster`);

function command(program: string, ...args: string[]) {
  const env = { KUBECONFIG: lab.controlPlane.kubeconfig, CONSUL_HTTP_TOKEN: token };
  return lab.processes.run('meshhealth', process.execPath, [program, ...args], { env });
}

async function approve(program: string, ghost: string) {
  expect(await command(program, 'approve', 'GhostInstance', `${site.name}/${ghost}`, '--yes')).toMatchObject({
    code: 0,
  });
}

async function getsService(name: string) {
  await lab.api.create(serviceAccount(shop.name, name));
  await lab.api.create(
    deployment(shop.name, name, { consul: { 'connect-service': name }, spec: { serviceAccountName: name } }),
  );
  await shop.waitForService(`${name}-mesh`);
  await shop.waitForRunning(`app=${name}`);
}

/** A generated Service that is taken for ours is pinned to the running Pods once its team brings their own. */
async function stepsAside(name: string) {
  await lab.api.create(service(shop.name, name));
  const pinned = async () => Object.keys((await shop.waitForService(`${name}-mesh`)).spec!.selector!).length > 1;
  await eventually(`${name}-mesh to be pinned`, pinned);
}

async function goesAfterRollout(name: string) {
  await lab.kubectl('rollout', 'restart', '-n', shop.name, `deployment/${name}`);
  await shop.waitForNoService(`${name}-mesh`);
}

async function getsReplaced(agent: ConsulAgent) {
  await freezeNode(agent);
  await eventually(`${agent.name} to be replaced`, () => catalogMatches(lab.consulServer, agent));
  await eventually('the repair to be verified', async () =>
    (await recentRepairs(operator)).some(
      ({ subject, outcome }) => subject.name === agent.name && outcome === 'succeeded',
    ),
  );
}

/** No release stored which row it removed, so only the next removal can show a fight. */
async function healsOnceMore(agent: ConsulAgent) {
  const staleId = await freezeNode(agent);
  await eventually(`${agent.name} to be replaced`, () => catalogMatches(lab.consulServer, agent));
  await freezeNode(agent, staleId);
  await operator.waitForFinding({ name: agent.name, held: 'Contested' });
}

/** On any other node than one of ours, it would be held as OwnerUnproven. */
async function waitsForBudget(ghost: string, host = site.host) {
  await site.register(site.ghost(ghost, { host }));
  await operator.waitForFinding({ name: ghost, held: 'BudgetSpent' });
}

/** A labelled counter has no series until it has counted. */
async function scrape() {
  await lab.api.create(service(shop.name, 'passing'));
  await lab.kubectl('delete', '-n', shop.name, 'service/passing');
  await eventually('a deletion to count', async () => (await operator.metric('meshhealth_services_deleted_total')) > 0);
  return operator.metrics();
}

/** The reasons of the Events by which operators have told of their acts so far. */
function acts(): string[] {
  const events = operator.writes().filter(({ resource, code }) => resource === 'events' && code === 201);
  return events.flatMap(({ body }) => (body.type === 'Normal' ? body.reason : []));
}

async function stop() {
  await eventually('Ready', async () => (await operator.condition('Ready')) === 'True');
  expect(await operator.stop()).toEqual({ code: 0, signal: null });
}

async function stopAndRecord() {
  const metrics = await scrape();
  await stop();
  await approve(released.bundle, 'approved');
  return { metrics, acts: acts(), object: await stored(), services: await shop.services() };
}

const check = (program: string, ...args: string[]) =>
  command(program, 'check', '-o', 'json', '--consul-address', lab.consulServer.url, ...args);
const including = (objects: object[]) => expect.arrayContaining(objects.map((each) => expect.objectContaining(each)));
const meshFindings = () => lab.api.list(`/apis/meshhealth.dev/v1alpha1/namespaces/${site.name}/meshfindings`);

describe.for(Object.entries(RELEASES))('from %s', ([version, commit]) => {
  /** MeshFindings, MeshRepairs and baselines came with the second release. */
  const hasRecords = version !== '0.1.0';
  let records: { repairs: object[]; findings: object[]; undoable: string; baseline: string };

  beforeAll(() => install(commit), 600_000);
  afterAll(returnLab);

  test('the release repairs, holds and stores', async () => {
    operator = await release.startOperator(released.bundle);
    await lab.kubectl('delete', 'node', retired.name);
    await site.register([...site.ghost('one'), ...site.ghost('two')]);
    await Promise.all([
      getsService('web').then(() => stepsAside('web')),
      getsService('api'),
      getsReplaced(agents[0]),
      site
        .waitForRemoval('one', 'two')
        .then(() => Promise.all(['waiting', 'approved'].map((name) => waitsForBudget(name)))),
    ]);
    if (hasRecords) records = await leaveRecords();
    left = await stopAndRecord();
    expect(Object.values(left.object.status.ledger)).not.toContainEqual([]);
  });

  async function leaveRecords() {
    const [one, two] = await Promise.all(['one', 'two'].map((ghost) => waitForRecord(lab.api, 'cluster', ghost)));
    expect(await command(released.bundle, 'undo', one.metadata.name)).toMatchObject({ code: 0 });
    await operator.waitForFinding({ name: 'one', held: 'Contested' });
    const findings = await eventually('a MeshFinding', async () => {
      const waiting = (await meshFindings()).filter(({ finding }) => finding.subject.name === 'waiting');
      return waiting.length > 0 && waiting.map(({ metadata: { uid }, finding: { since } }) => ({ uid, since }));
    });
    const baseline = join(lab.processes.folder, 'baseline.json');
    expect(await check(released.bundle, '--baseline', baseline, '--update-baseline')).toMatchObject({ code: 0 });
    const repairs = (await repairsBy(lab.api, 'cluster')).map(({ record, spec }) => ({
      record,
      ...(spec && { spec }),
    }));
    return { repairs, findings, undoable: two.metadata.name, baseline };
  }

  test('a live check says the same under its Consul policy, and accepts what its baseline holds', async () => {
    const [was, now] = await Promise.all([check(released.bundle), check(bundle)]);
    expect([was.code, now.code]).toEqual([1, 1]);
    expectSameFindings(was.stdout, now.stdout);
    if (hasRecords) expect(await check(bundle, '--baseline', records.baseline)).toMatchObject({ code: 0 });
  });

  test('after the documented upgrade, this version opens all that it stored', async () => {
    const [upgrade] = documented('docs/install.md', 'Upgrade');
    await lab.shell(upgrade.replace('config/chart', chart).replace('--namespace consul', `-n ${release.namespace}`));
    operator = await release.startOperator(bundle);
    await Promise.all([site.waitForRemoval('approved'), waitsForBudget('orphan', retired), healsOnceMore(agents[0])]);
    const { since } = await operator.waitForFinding({ name: 'waiting', held: 'BudgetSpent' });
    expect(await site.registered()).toEqual([...(hasRecords ? ['one'] : []), 'orphan', 'waiting']);
    expect(await shop.services()).toEqual(left.services);

    const [was, now] = [left.object, await stored()];
    expect(now.spec).toEqual(was.spec);
    expect(now.status.recentRepairs).toEqual(expect.arrayContaining(was.status.recentRepairs));
    expect(now.status.ledger.removals).toEqual(including(was.status.ledger.removals));
    expect(now.status.ledger.deletedNodes).toEqual(was.status.ledger.deletedNodes);
    expect(since).toBe(was.status.findings.find(({ subject }) => subject.name === 'waiting').since);
    expect(lost(fieldsIn(was.status), fieldsIn(now.status))).toEqual([]);
    if (hasRecords) await opensRecords();
  });

  async function opensRecords() {
    expect(await repairsBy(lab.api, 'cluster')).toEqual(including(records.repairs));
    expect((await meshFindings()).map(({ metadata: { uid }, finding: { since } }) => ({ uid, since }))).toEqual(
      expect.arrayContaining(records.findings),
    );
    await operator.waitForFinding({ name: 'one', held: 'Contested' });
    expect(await command(bundle, 'undo', records.undoable)).toMatchObject({ code: 0 });
    await eventually('the entries to be back', async () => (await site.registered()).includes('two'));
  }

  test('it repairs, takes its Services for ours, and has every metric and Event', async () => {
    await Promise.all([getsService('cart'), goesAfterRollout('web'), stepsAside('api'), getsReplaced(agents[1])]);
    expect(lost(metricsIn(left.metrics), metricsIn(await scrape()))).toEqual([]);
    await expect.poll(() => lost(left.acts, acts().slice(left.acts.length)), { timeout: 45_000 }).toEqual([]);
    await stop();
  });
});
