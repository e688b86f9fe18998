// Each test is a way in which some controller has deleted too much, and is named after what prevents it here.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { entriesOn } from '../lab/consul-k8s/catalog.ts';
import { deployment, eventually, type Lab, objectPath, type Operator, pod, service, startLab } from '../lab/index.ts';
import type { Exchange, Reply, ReverseProxy } from '../lab/proxy.ts';
import { type Site, startSite } from '../lab/consul/site.ts';
import { healthHistory, isTransaction, PATIENT, waitUntilBlind } from './pending-repairs.ts';

const reason = 'GhostInstance';
const SERVICES_TOO = ['--repair', 'services,instances', '--service-settle', '1s'];

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consul: true });
});
afterAll(() => lab?.stop());

async function stage(name: string) {
  const [site, kube, consul] = await Promise.all([startSite(lab, name), lab.kubeProxy(), lab.consulProxy()]);
  const start = (...args: string[]) => site.startOperator(args, { through: { kube, consul } });
  return { site, kube, consul, start };
}

/** The Pods whose entries the operator has tried to remove, whether or not Consul let it. */
function targets(consul: ReverseProxy): string[] {
  const bodies = consul.exchanges.filter(isTransaction).map(({ body }) => body);
  return bodies.map((body): string => JSON.parse(body)[0].Service.Service.ID.replace(/-web.*/, '')).toSorted();
}

const readsPods = ({ path }: Exchange) => path.endsWith('/pods');
const readsPod = (name: string) => (exchange: Exchange) => exchange.path.endsWith(`/pods/${name}`);
const failure = (status: number, message: string): Reply => ({
  status,
  body: JSON.stringify({ kind: 'Status', code: status, message }),
});

/** Gives the operator a cache that has synced, and lacks every Pod. */
function emptyThePodList(kube: ReverseProxy): void {
  kube.add({
    match: (exchange) => readsPods(exchange) && !exchange.query.has('watch'),
    rewrite: (reply) => ({ ...reply, body: JSON.stringify({ ...JSON.parse(reply.body), items: [] }) }),
  });
}

function waitForAbandonedRepair(operator: Operator) {
  const abandoned = () => operator.metric('meshhealth_repairs_total', { outcome: 'abandoned' });
  return eventually('a repair to be abandoned', async () => (await abandoned()) > 0);
}

const entriesAt = (site: Site, host = site.host) => entriesOn(lab.consulServer, `${host.name}-virtual`);

describe.concurrent('no wrongful write, since the operator', () => {
  test('refuses an empty selector, and checks each object', async () => {
    const { site, kube, start } = await stage('selectors');
    const ns = await lab.namespace(site.name);
    const lookAlike = service(ns.name, 'look-alike', { selector: { app: 'host' }, clusterIP: 'None', ports: [] });
    lookAlike.metadata!.labels = { 'app.kubernetes.io/managed-by': 'meshhealth', 'meshhealth.dev/instance': site.name };
    for (const object of [
      pod(ns.name, 'unlabelled', { labels: {} }),
      pod(ns.name, 'too-long-for-a-label-value'.repeat(3), { labels: { app: 'long' } }),
      // A generated Service that selected this Pod would be deleted at once.
      pod(ns.name, 'host', { spec: { hostNetwork: true } }),
      lookAlike,
      service(ns.name, 'bystander'),
    ]) {
      await lab.api.create(object);
    }
    const first = await start(...SERVICES_TOO);
    await first.waitForFinding({ name: 'unlabelled', held: 'NoSafeSelector' });
    const long = await eventually('the long name', async () =>
      (await ns.services()).find(({ spec }) => spec?.selector?.app === 'long'),
    );
    await first.kill();
    const second = await start(...SERVICES_TOO);
    await ns.witness();

    await eventually('the audit log', () => second.serviceWrites(ns.name).includes('create witness'));
    expect(second.serviceWrites(ns.name)).toEqual([`create ${long.metadata.name}`, 'create witness']);
    expect(kube.exchanges.filter(({ method }) => method === 'DELETE')).toEqual([]);
  });

  test('reads the source directly before each delete', async () => {
    const { site, kube, consul, start } = await stage('direct-read');
    await Promise.all([site.run('uncached'), site.run('misread')]);
    emptyThePodList(kube);
    kube.add({ match: readsPod('misread'), times: 1, answer: failure(404, 'pods "misread" not found') });

    await waitForAbandonedRepair(await start());
    await site.removeCanary();
    expect(targets(consul)).toEqual(['canary']);
    expect(await site.registered()).toEqual(['misread', 'uncached']);
  });

  test('proves the cluster, and stops when an entry keeps returning', async () => {
    const { site, consul, start } = await stage('clusters');
    // Another cluster has a Node of the same name as ours, at another address.
    const twin = await site.addNode(site.hostNamed('twin'));
    await site.register(site.ghost('abroad', { host: { ...twin, address: site.hostNamed('twin').address } }));
    // Beside another cluster, it takes a Node's range to prove an entry whose Pod nobody saw.
    const ranged = await site.addNode(site.hostNamed('ranged'), { podCIDRs: ['198.18.0.0/16'] });
    const returning = site.ghost('returning', { host: ranged });
    await site.register(returning);
    const operator = await start();
    await site.waitForRemoval('returning');
    await eventually('the removal to be verified', async () => (await operator.metric('meshhealth_repairs_total')) > 0);
    await site.register(returning);

    await operator.waitForFinding({ reason, name: 'returning', held: 'Contested' });
    await operator.waitForFinding({ reason, name: 'unproven', held: 'OwnerUnproven' });
    await site.removeCanary();
    expect(targets(consul)).toEqual(['canary', 'returning']);
    expect(await site.registered()).toEqual(['abroad', 'returning']);
  });

  test('keeps present, absent and unknown as three states', async () => {
    const { site, kube, consul, start } = await stage('three-states');
    await Promise.all(['present', 'failing', 'misrouted'].map((name) => site.run(name)));
    await site.register(site.ghost('absent'));
    emptyThePodList(kube);
    kube.add({ match: readsPod('failing'), answer: failure(500, 'etcdserver: leader changed') });
    kube.add({ match: readsPod('misrouted'), answer: { status: 404, body: 'no route' } });
    const operator = await start();

    await site.waitForRemoval('absent');
    for (const name of ['failing', 'misrouted']) await operator.waitForFinding({ reason, name, held: 'SourceUnknown' });
    await site.removeCanary();
    expect(targets(consul)).toEqual(['absent', 'canary']);
    expect(await site.registered()).toEqual(['failing', 'misrouted', 'present']);
  });

  test('matches on UID', async () => {
    const { site, consul, start } = await stage('uids');
    const next = await site.addNode(site.hostNamed('next'));
    await site.lose(await site.run('db-0'));
    const replacement = await site.run('db-0', next);
    await start();

    await eventually('the old entries to go', async () => (await entriesAt(site)).length === 0);
    await site.removeCanary();
    expect(targets(consul)).toEqual(['canary', 'db-0']);
    const { uid } = replacement.metadata;
    expect((await entriesAt(site, next)).map(({ Meta }) => Meta['pod-uid'])).toEqual([uid, uid]);
  });

  test('cancels the pass on a source error', async () => {
    const { site, kube, consul, start } = await stage('timeouts');
    const ns = await lab.namespace(site.name);
    await lab.api.create(service(ns.name, 'web', { selector: { app: 'live' } }));
    const injected = { 'connect-inject-status': 'injected', 'consul-k8s-version': 'v1.9.11' };
    const [live] = await Promise.all([site.run('live'), lab.api.create(pod(ns.name, 'client', { consul: injected }))]);
    const timeout = failure(504, 'Timeout: request did not complete within the allotted time');
    // Each watch breaks at its first event, which lets the fault in at a moment of our choosing.
    const stopCutting = kube.add({ match: (read) => readsPods(read) && read.query.has('watch'), cutAfter: 0 });
    const operator = await start(...SERVICES_TOO);
    await ns.waitForService('client');
    await eventually('health', async () => (await operator.condition('Healthy')) === 'True');

    const endFault = kube.add({ match: readsPods, answer: timeout });
    stopCutting();
    await lab.api.patch(objectPath(live), { metadata: { annotations: { touched: 'yes' } } });
    await waitUntilBlind(operator, 'pods');
    const blindFrom = healthHistory(operator).lastIndexOf('True') + 1;
    await site.register(site.ghost('ghost'));
    const registeredAt = Date.now();
    const polls = () =>
      consul.exchanges.filter(({ path, time }) => path === '/v1/health/state/critical' && time > registeredAt);
    // Each poll ends with that read. With the Pods in view, the ghost would be gone before the third.
    await eventually('three polls', () => polls().length >= 3, PATIENT);
    expect(targets(consul)).toEqual([]);
    expect(healthHistory(operator).slice(blindFrom)).not.toContain('True');

    endFault();
    await eventually('the ghost to go', async () => !(await site.registered()).includes('ghost'), PATIENT);
    expect(targets(consul)).toEqual(['ghost']);
    expect(await site.registered()).toEqual([live.metadata.name]);
    expect(operator.serviceWrites(ns.name)).toEqual(['create client']);
  });

  test('re-checks what comes back from a filtered query', async () => {
    const { site, consul, start } = await stage('filters');
    const [{ Service, ...node }] = site.ghost('gateway');
    const Meta = { ...Service.Meta, 'managed-by': 'another-controller' };
    await site.register([{ ...node, Service: { ...Service, Meta } }]);
    const unmanaged = await entriesAt(site);
    consul.add({
      match: ({ path, query }) => path.endsWith(node.Node) && query.has('filter'),
      rewrite: (reply) => {
        const found = JSON.parse(reply.body);
        return { ...reply, body: JSON.stringify({ ...found, Services: [...(found.Services ?? []), ...unmanaged] }) };
      },
    });
    const operator = await start();

    await site.removeCanary();
    await operator.waitForNoFinding({ reason });
    expect(targets(consul)).toEqual(['canary']);
    expect(await entriesAt(site)).toEqual(unmanaged);
  });

  test('gives a Service only an owner in its own namespace', async () => {
    const { site, start } = await stage('owners');
    const [east, west] = await Promise.all([lab.namespace('owners-east'), lab.namespace('owners-west')]);
    const { metadata } = await lab.api.get(`/api/v1/nodes/${site.host.name}`);
    const mirror = pod(east.name, 'static');
    mirror.metadata!.ownerReferences = [
      { apiVersion: 'v1', kind: 'Node', name: metadata.name, uid: metadata.uid, controller: true },
    ];
    const namesakes = [east, west].map((ns) => deployment(ns.name, 'api', { consul: { 'connect-service': 'api' } }));
    const owners = await Promise.all([mirror, ...namesakes].map((object) => lab.api.create(object)));
    await start(...SERVICES_TOO, '--namespaces', `${east.name},${west.name}`);

    const made = await Promise.all([
      east.waitForService('static'),
      ...[east, west].map((ns) => ns.waitForService('api-mesh')),
    ]);
    expect(made.map((each) => each.metadata.ownerReferences?.map(({ uid }) => uid))).toEqual(
      owners.map((owner) => [owner.metadata.uid]),
    );
    await lab.api.delete(objectPath(owners[1]));
    await east.waitForNoService('api-mesh');
    expect(await west.serviceNames()).toEqual(['api-mesh']);
  });

  test('paces even approved deletes', async () => {
    const { site, consul, start } = await stage('pace');
    const names = Array.from({ length: 25 }, (_, index) => `ghost-${index}`).toSorted();
    await site.register(names.flatMap((name) => site.ghost(name)));
    const operator = await start();
    const held = () => operator.findings({ reason, held: 'TooWidespread' });
    await eventually('the breaker', async () => (await held()).length === names.length);
    expect(targets(consul)).toEqual([]);

    await operator.patchSpec({ approvals: [{ reason, before: new Date().toISOString() }] });
    await site.waitForRemoval(...names);
    expect(targets(consul)).toEqual(names);
    // A batch is stored as attempted before it is sent, so the stored ledgers show how many went at once.
    const batches = operator.writes().map(({ body }) => JSON.stringify(body).match(/"attempted"/g)?.length ?? 0);
    expect(Math.max(...batches)).toBe(10);
  });
});
