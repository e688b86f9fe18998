// A real Prometheus scrapes two replicas and runs the rules that the chart renders.
// Every `for` is divided by SPEED_UP; expressions and their windows are as shipped.
// The scenarios run in order, and later ones build on the incidents of earlier ones.
import { describe, expect, test } from 'vitest';
import { loadAll } from 'js-yaml';
import { OPERATOR_NAMESPACE } from '../lab/kubernetes/audit.ts';
import { discover, startClient } from '../lab/consul/catalog.ts';
import { chart as chartFolder } from '../lab/chart.ts';
import { controllers, HOME } from '../lab/consul-k8s/parts.ts';
import { approve } from '../lab/consul/datacenter.ts';
import { commandsIn, daemonSet, deployment, eventually, objectPath, service } from '../lab/index.ts';
import { registerLeftover } from '../lab/consul/leftover.ts';
import { tool } from '../lab/processes.ts';
import { type RuleGroup, startPrometheus } from '../lab/prometheus.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { useLab } from '../lab/shared.ts';

const SPEED_UP = 400;
/** Not the name in the chart's files, so that a selector that was not rewritten finds nothing. */
const JOB = 'meshhealth-east';
const TEAM = { audience: 'team', severity: 'warning' };
const PAGE = { audience: 'platform', severity: 'critical' };
const hostNetwork = { spec: { hostNetwork: true } };

async function render() {
  const values = ['prometheus.rules.enabled=true', 'grafana.dashboard.enabled=true'];
  const args = ['template', JOB, chartFolder, '--set', values.join()];
  const objects = loadAll(await lab.processes.output('helm', tool('helm'), args));
  const rule = objects.find((object) => object?.kind === 'PrometheusRule');
  const dashboard = objects.find((object) => object?.metadata.name === `${JOB}-dashboard`);
  const groups: RuleGroup[] = rule.spec.groups;
  const panels: { targets: { expr: string }[] }[] = JSON.parse(dashboard.data[`${JOB}.json`]).panels;
  const queries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr.replaceAll('$__rate_interval', '1m')));
  return { groups, rules: groups.flatMap((group) => group.rules), queries };
}

/** Deletes workloads and then their Services, so that no finding is left to tell of it. */
async function wipe(namespace: string, count: number) {
  const ns = await lab.namespace(namespace);
  const names = Array.from({ length: count }, (_, index) => `app-${index}`);
  for (const name of names) await lab.api.create(service(ns.name, name));
  for (const name of names) await lab.api.create(deployment(ns.name, name));
  await ns.waitForRunning('', count);
  const counted = `sum(meshhealth_services_deleted_total{namespace="${namespace}"})`;
  await eventually('the count to start', async () => (await prometheus.values(counted)).includes(0));

  for (const name of names) await lab.api.delete(objectPath(deployment(ns.name, name)));
  await ns.waitForRunning('', 0);
  await lab.kubectl('delete', 'services', '--all', '--wait=false', '--namespace', ns.name);
  await eventually('the deletions to be scraped', async () => (await prometheus.values(counted)).includes(count));
}

const lab = await useLab({ consulK8s: true });
const election = ['--leader-elect', '--leader-election-namespace', OPERATOR_NAMESPACE];
const quickly = ['--service-settle=1s', '--node-settle=1s', '--instance-settle=5s'];
const polling = ['--sweep-interval=1s', '--registration-grace=8s'];
// With no budget, a ghost stays until it is approved.
const args = [...election, ...quickly, ...polling, '--repair=services,nodes,instances', '--instance-budget=0'];
const [leader, chart] = await Promise.all([lab.startOperator({ args }), render()]);
await eventually('a leader', async () => (await leader.metric('leader_election_master_status')) === 1);
const standby = await lab.startOperator({ args });
const jobs = { [JOB]: [leader.metricsUrl, standby.metricsUrl] };
const prometheus = await startPrometheus(lab, { groups: chart.groups, jobs, speedUp: SPEED_UP });

test('a normal rollout makes no alert even pending', async () => {
  const ns = await lab.namespace('rollout');
  const rollOut = async (image: string) => {
    for (const name of ['web', 'worker']) await lab.api.apply(deployment(ns.name, name, { replicas: 2, image }));
    await ns.waitForPods(
      image,
      (pod) => pod.spec?.containers.at(-1)?.image === image && pod.status?.phase === 'Running',
      '',
      4,
    );
  };
  // One has a Service of its own, and the other gets a generated one.
  await lab.api.create(service(ns.name, 'web'));
  await rollOut('example/app:1');
  await prometheus.catchUp();
  await prometheus.waitForNoAlert();

  const since = Date.now();
  await rollOut('example/app:2');
  await prometheus.catchUp();
  expect(await prometheus.alertsSince(since)).toEqual([]);
  expect(await prometheus.values('up')).toEqual([1, 1]);
});

describe.concurrent('an incident', () => {
  test("pages for a mesh Pod on the host's network, and counts it once", async () => {
    const ns = await lab.namespace('logging');
    await lab.api.create(daemonSet(ns.name, 'shipper', hostNetwork));
    const { labels, annotations, value } = await prometheus.waitForFiring('MeshHealthNodeAtRisk');
    expect(labels).toMatchObject({ ...PAGE, job: JOB, namespace: ns.name });
    expect(Number(value)).toBe(1);
    expect(annotations.runbook).toContain('MeshHealthNodeAtRisk');
    expect(annotations).not.toHaveProperty('runbook_url');
  });

  test('is only a ticket when such a Pod redirects nothing', async () => {
    const { name: namespace } = await lab.namespace('metrics');
    await lab.api.create(service(namespace, 'agent'));
    await lab.api.create(daemonSet(namespace, 'agent', { ...hostNetwork, consul: { 'transparent-proxy': 'false' } }));
    await prometheus.waitForFiring('MeshHealthWarningFindings', { namespace, reason: 'HostNetworkInjected' });
    expect(await prometheus.alerts({ namespace })).toMatchObject([{ labels: TEAM }]);
  });

  test('is a ticket when a Service is missing and its repair is held', async () => {
    const { name: namespace } = await lab.namespace('typo');
    await lab.api.create(service(namespace, 'cart', { selector: { app: 'crat' } }));
    await lab.api.create(deployment(namespace, 'cart'));
    await prometheus.waitForFiring('MeshHealthErrorFindings', { namespace, reason: 'ServiceMissing' });
    await prometheus.waitForFiring('MeshHealthRepairHeld', { held: 'NameTaken', severity: 'warning' });
    expect(await prometheus.alerts({ namespace })).toMatchObject([{ labels: TEAM }]);
  });

  test('is a ticket when a repair keeps failing', async () => {
    const ns = await lab.namespace('refused');
    // A webhook that is down, on an address of the lab where nothing listens.
    const webhook = {
      name: 'down.example.com',
      clientConfig: { url: `https://${lab.addresses.next()}:8443` },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['services'] }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
    };
    const head = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' };
    await lab.api.create({ ...head, metadata: { name: 'down' }, webhooks: [webhook] });
    await lab.api.create(deployment(ns.name, 'mailer'));
    const { labels } = await prometheus.waitForFiring('MeshHealthRepairFailing');
    expect(labels).toMatchObject({ severity: 'warning', repair: 'services', outcome: 'failed' });
  });

  test('pages for a stale node that cannot be repaired, until it is', async () => {
    // A session holds the repair. Suspending keeps it from coming first.
    const client = await startClient(lab.consul, lab.consulServer, 'payments-0');
    await leader.patchSpec({ suspend: true });
    await freezeNode(client);
    const { ID } = await client.put<{ ID: string }>('/v1/session/create', {});
    await leader.patchSpec({ suspend: false });
    await prometheus.waitForFiring('MeshHealthCatalogWrong', { reason: 'StaleNode', severity: 'critical' });
    await prometheus.waitForFiring('MeshHealthRepairHeld', { held: 'HasSessions' });
    expect(await prometheus.alerts({ alertname: 'MeshHealthErrorFindings', reason: 'StaleNode' })).toEqual([]);

    await client.put(`/v1/session/destroy/${ID}`);
    await prometheus.waitForNoAlert({ reason: 'StaleNode' });
  });

  test('pages for a ghost that can get traffic, and raises no second alert as an error', async () => {
    const { name: namespace } = await lab.namespace('haunted');
    // Another cluster writes to this Consul, so it takes the Node's range to prove an entry whose Pod nobody saw.
    await lab.api.create({
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name: 'ranged' },
      spec: { podCIDRs: ['198.19.200.0/24'] },
      status: { addresses: [{ type: 'InternalIP', address: '198.18.200.1' }] },
    });
    await registerLeftover(lab, namespace, 'coupons', 'ranged');
    const { labels, value } = await prometheus.waitForFiring('MeshHealthGhostInstances', { namespace });
    expect(labels.severity).toBe('critical');
    expect(Number(value)).toBe(1);
    expect(await prometheus.alerts({ namespace })).toHaveLength(1);
  });

  test("raises nothing for entries that may be another cluster's", async () => {
    const { name: namespace } = await lab.namespace('abroad');
    await registerLeftover(lab, namespace, 'ledger', 'west-1');
    const held = 'meshhealth_findings_held{held="OwnerUnproven"}';
    await eventually('the hold to be scraped', async () => (await prometheus.values(held)).includes(1));
    await prometheus.catchUp();
    expect(await prometheus.alerts({ namespace })).toEqual([]);
    expect(await prometheus.alerts({ alertname: 'MeshHealthWarningFindings', reason: 'GhostInstance' })).toEqual([]);
    expect(await prometheus.alerts({ held: 'OwnerUnproven' })).toEqual([]);
  });

  test('tells a team of a running Pod that has no entry, and raises no second alert as an error', async () => {
    const { name: namespace } = await lab.namespace('dropped');
    await lab.api.create(service(namespace, 'search'));
    await lab.api.create(deployment(namespace, 'search'));
    // The proxy's turning healthy is consul-k8s's last write.
    await eventually('the proxy', async () => (await discover(lab.consulServer, 'search-sidecar-proxy')).length > 0);
    for (const { Node, ID } of await lab.consulK8s.entries(namespace)) {
      await lab.consulServer.put('/v1/catalog/deregister', { Node, ServiceID: ID });
    }
    await prometheus.waitForFiring('MeshHealthPodsUnregistered', { namespace, ...TEAM });
    expect(await prometheus.alerts({ namespace })).toHaveLength(1);
  });

  test('is a ticket when two agents differ only in letter case', async () => {
    for (const name of ['cache-0', 'Cache-0']) await lab.consul.startAgent({ name, join: [lab.consulServer.address] });
    await prometheus.waitForFiring('MeshHealthErrorFindings', {
      reason: 'DuplicateNodeName',
      severity: 'warning',
      audience: 'platform',
    });
    expect(await prometheus.alerts({ reason: 'DuplicateNodeName' })).toHaveLength(1);
  });

  test('tells a team that running Pods lost their Service, and pages only once a second team has', async () => {
    const alertname = 'MeshHealthServiceLost';
    const lose = async (name: string) => {
      const ns = await lab.namespace(name);
      const lost = await lab.api.create(service(ns.name, name));
      await lab.api.create(deployment(ns.name, name));
      await ns.waitForRunning();
      await prometheus.catchUp();
      await lab.api.delete(objectPath(lost));
      await prometheus.waitForFiring(alertname, { namespace: ns.name, ...TEAM });
    };
    await lose('lost');
    expect(await prometheus.alerts({ alertname })).toHaveLength(1);
    await lose('mislaid');
    expect((await prometheus.waitForFiring(alertname, PAGE)).annotations.description).toMatch(
      /several namespaces.*: 2\./,
    );

    for (const name of ['lost', 'mislaid']) await lab.api.create(service(name, name));
    await prometheus.waitForNoAlert({ alertname });
  });

  test("pages for a part of Consul's release that keeps crashing, until it is gone", async () => {
    const ns = await lab.namespace(HOME);
    const sync = controllers(lab.consulK8s.settings.version).at(-1);
    await lab.api.create(sync);
    await lab.kubelet.afflict((await ns.waitForRunning())[0], { kind: 'crashing', container: 'sync-catalog' });
    await leader.waitForFinding({ reason: 'ComponentFailing' }, { timeoutMs: 90_000 });
    await prometheus.waitForFiring('MeshHealthComponentFailing', { namespace: HOME, ...PAGE });
    expect(await prometheus.alerts({ namespace: HOME })).toHaveLength(1);

    await lab.api.delete(objectPath(sync));
    await prometheus.waitForNoAlert({ namespace: HOME });
  });

  test('pages when only a standby can be scraped', async () => {
    const jobs = { [JOB]: [standby.metricsUrl] };
    const partial = await startPrometheus(lab, { groups: chart.groups, jobs, speedUp: SPEED_UP });
    await eventually('the standby to be scraped', async () => (await partial.values('up')).includes(1));
    await partial.catchUp();
    await partial.waitForFiring('MeshHealthAbsent', { job: JOB });
  });

  test('does not page for a few deleted Services, which two replicas would make many by both counting', async () => {
    await wipe('few', 5);
    await prometheus.catchUp();
    expect(await prometheus.alerts({ alertname: 'MeshHealthServicesVanishing' })).toEqual([]);
  });
});

test('running Pods that a changed selector drops raise an alert, also while repairs are suspended', async () => {
  const ns = await lab.namespace('reselected');
  const edited = await lab.api.create(service(ns.name, 'stock'));
  await lab.api.create(deployment(ns.name, 'stock'));
  await ns.waitForRunning();
  await leader.patchSpec({ suspend: true });
  await lab.api.patch(objectPath(edited), { spec: { selector: { app: 'stok' } } });
  await leader.waitForFinding({ namespace: ns.name, held: 'Suspended' });
  // Pods that never started, such as those of "typo", are not counted.
  expect(Number((await prometheus.waitForFiring('MeshHealthServiceLost')).value)).toBe(1);

  await lab.api.patch(objectPath(edited), { spec: { selector: { app: 'stock' } } });
  await prometheus.waitForNoAlert({ alertname: 'MeshHealthServiceLost' });
  await leader.patchSpec({ suspend: false });
});

test('every metric that a rule or panel names exists, and every panel has data', async () => {
  const expressions = [...chart.rules.map(({ expr }) => expr), ...chart.queries];
  const selectors = new Set(expressions.flatMap((each) => each.match(/\w+\{job="[^"]+"/g) ?? []));
  expect(selectors).toContain(`meshhealth_findings{job="${JOB}"`);
  await eventually('every metric and panel to have data', async () => {
    for (const query of [...[...selectors].map((selector) => `${selector}}`), ...chart.queries]) {
      expect(await prometheus.query(query), query).not.toEqual([]);
    }
    return true;
  });
});

test("the alerts for a ghost and an unregistered Pod end with their findings' advice", async () => {
  await approve(lab, await leader.waitForFinding({ namespace: 'haunted', held: 'BudgetSpent' }));
  const { advice } = await leader.waitForFinding({ namespace: 'dropped', reason: 'PodNotRegistered' });
  await lab.shell(commandsIn(advice)[0]!);
  for (const namespace of ['haunted', 'dropped']) await prometheus.waitForNoAlert({ namespace });
  expect(await lab.consulK8s.entries('haunted')).toEqual([]);
  expect(await lab.consulK8s.entries('dropped')).toHaveLength(2);
});

test('many Services that vanish with their Pods page, counted once across a failover', async () => {
  await leader.stop();
  await wipe('many', 3);
  const { labels, value } = await prometheus.waitForFiring('MeshHealthServicesVanishing');
  expect(labels).toMatchObject(PAGE);
  // The old leader saw those of "lost", "mislaid" and "few", and the new one those of "many".
  expect(Number(value)).toBe(2 + 5 + 3);
  expect(await prometheus.alerts({ namespace: 'many' })).toEqual([]);

  await prometheus.waitForFiring('MeshHealthNodeAtRisk');
  expect((await prometheus.alerts({ alertname: 'MeshHealthNodeAtRisk' })).map((each) => Number(each.value))).toEqual([
    1,
  ]);
  await prometheus.waitForNoAlert({ alertname: 'MeshHealthAbsent' });
});

test('an operator that cannot read Consul pages', async () => {
  expect(await prometheus.alerts({ alertname: 'MeshHealthBlind' })).toEqual([]);
  await lab.consulServer.kill();
  const { labels } = await prometheus.waitForFiring('MeshHealthBlind', { source: 'members' });
  expect(labels.severity).toBe('critical');
});

test('an operator that is gone pages', async () => {
  await standby.kill();
  const { labels } = await prometheus.waitForFiring('MeshHealthAbsent');
  expect(labels).toMatchObject({ severity: 'critical', job: JOB });
});
