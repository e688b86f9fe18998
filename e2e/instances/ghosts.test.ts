import { describe, expect, test } from 'vitest';
import { discover } from '../lab/consul/catalog.ts';
import { entriesOn } from '../lab/consul-k8s/catalog.ts';
import { undoRemoval } from '../lab/consul/datacenter.ts';
import { commandsIn, eventually, objectPath } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';
import { type Site, startSite, withNodeMeta } from '../lab/consul/site.ts';

const reason = 'GhostInstance';
const UNPROVEN = { reason, name: 'unproven', held: 'OwnerUnproven' };

const lab = await useLab();

const idsOn = async ({ consul }: Site, node: string) => (await entriesOn(consul, node)).map(({ ID }) => ID).toSorted();

describe.concurrent('removed', () => {
  test("a deleted Pod's entries, announced and logged so that they can be restored; once back, they are Contested", async () => {
    const site = await startSite(lab, 'deleted');
    const node = `${site.host.name}-virtual`;
    const [web] = await Promise.all([site.run('web-1'), site.run('web-2')]);
    const contents = async () =>
      JSON.stringify(
        [await entriesOn(site.consul, node), await site.consul.get(`/v1/health/node/${node}`)],
        (key, value) => (key.endsWith('Index') ? undefined : value),
      );
    const original = await contents();
    const consul = await lab.consulProxy(site.consul);
    // With no second poll, the Pod's deletion has to prompt the read.
    const operator = await site.startOperator(['--sweep-interval', '1h'], { through: { consul } });
    await eventually('the first poll', async () => (await operator.condition('Ready')) === 'True');

    await site.lose(web);
    await site.waitForRemoval('web-1');
    const sent = consul.exchanges.filter(({ path }) => path === '/v1/txn');
    expect(sent).toHaveLength(1);
    expect(await idsOn(site, node)).toEqual(['web-2-web', 'web-2-web-sidecar-proxy']);
    expect(await discover(site.consul, 'web')).not.toContain(`${web.status?.podIP}:80`);
    const { message } = await (await lab.namespace('default')).waitForEvent('InstanceRemoved', 'MeshHealth', site.name);
    expect(message).toMatch(/Removed web-1-web.*Pod deleted\/web-1 is gone/);

    await undoRemoval(lab, operator, site.consul);
    expect(await contents()).toBe(original);
    await site.removeCanary();
    await operator.waitForFinding({ reason, name: 'web-1', held: 'Contested' });
    expect(await site.registered()).toEqual(['web-1', 'web-2']);
  });

  test("a lone proxy, an entry with no checks, a reclaimed Node's, and a StatefulSet Pod's old one", async () => {
    const site = await startSite(lab, 'leaks');
    const [spot, next] = await Promise.all(['spot', 'next'].map((name) => site.addNode(site.hostNamed(name))));
    const [reclaimed, first] = await Promise.all([site.run('batch', spot), site.run('db-0')]);
    await site.register(site.ghost('lone').slice(1));
    await site.register(site.ghost('unchecked').map((body) => ({ ...body, Check: undefined })));
    await site.startOperator();
    await site.waitForRemoval('lone', 'unchecked');

    await lab.api.delete(`/api/v1/nodes/${spot.name}`);
    await Promise.all([site.lose(reclaimed), site.lose(first)]);
    await site.run('db-0', next);
    await site.waitForRemoval('batch');
    await eventually('the old entry to go', async () => (await idsOn(site, `${site.host.name}-virtual`)).length === 0);
    await site.removeCanary();
    expect(await idsOn(site, `${next.name}-virtual`)).toEqual(['db-0-web', 'db-0-web-sidecar-proxy']);
  });

  test("a reclaimed Node's entries, by a leader that never saw the Node", async () => {
    const site = await startSite(lab, 'failover');
    const batch = await site.run('batch');
    const elect = ['--leader-elect', '--leader-election-namespace', site.name];
    const first = await site.startOperator([...elect, '--instance-settle', '1h']);
    await lab.api.delete(`/api/v1/nodes/${site.host.name}`);
    await site.lose(batch);
    await first.waitForFinding({ reason, held: 'Settling' });
    await eventually('the Node to be on record', async () =>
      JSON.stringify(await first.status()).includes(`"${site.host.address}"`),
    );
    await first.stop();
    expect(await site.registered()).toEqual(['batch']);

    await site.startOperator(elect);
    await site.waitForRemoval('batch');
  });

  test('on an unknown node, only by its --cluster-marker; or by --sole-cluster', async () => {
    const site = await startSite(lab, 'claims');
    for (const cluster of ['east', 'west']) {
      await site.register(withNodeMeta(site.ghost(cluster, { host: site.hostNamed(cluster) }), { cluster }));
    }
    await site.register(site.ghost('unmarked', { host: site.hostNamed('unmarked') }));
    const marked = await site.startOperator(['--cluster-marker', 'cluster=east']);
    await site.waitForRemoval('east');
    await site.removeCanary();
    await marked.waitForNoFinding({ reason });
    expect(await site.registered()).toEqual(['unmarked', 'west']);
    await marked.stop();

    await site.startOperator(['--sole-cluster']);
    await site.waitForRemoval('unmarked', 'west');
  });
});

describe.concurrent('never removed', () => {
  test('anything by default, though the finding says who gets the traffic, and its command works', async () => {
    const site = await startSite(lab, 'default-off');
    const passing = site.ghost('passing');
    const [bank, moved] = [await startSite(lab, 'bank', site.consul), site.ghost('moved')];
    await site.register([...passing, ...moved, ...site.ghost('failing', { ready: false })]);
    await bank.run('vault', bank.host, moved[0].Service.Address);
    await site.run('heir', site.host, passing[0].Service.Address);
    const operator = await lab.startOperator({
      name: site.name,
      consulAddress: site.consul.url,
      args: ['--namespaces', `${site.name},${bank.name}`, '--instance-settle', '1s', '--service-settle', '1h'],
    });

    const query = { reason, namespace: site.name, held: 'ObserveOnly' };
    const live = await operator.waitForFinding({ ...query, name: 'passing' });
    expect(live.severity).toBe('error');
    expect(live.message).toMatch(/can still get traffic.*now belongs to Pod default-off\/heir/);
    const dead = await operator.waitForFinding({ ...query, name: 'failing' });
    expect(dead.severity).toBe('warning');
    expect(dead.message).toMatch(/gets no traffic.*No other mesh Pod has its address/);
    const reused = await operator.waitForFinding({ ...query, name: 'moved' });
    expect(reused.message).toContain('now belongs to a Pod of another namespace');
    expect(JSON.stringify(reused)).not.toMatch(/vault|bank/);
    await operator.stop();
    await site.shell(commandsIn(live.advice)[0]);
    expect(await site.registered()).toEqual(['failing', 'heir', 'moved']);
  });

  test("catalog sync's, an API gateway's, a VM's, an unwatched namespace's or a terminating Pod's entries", async () => {
    const site = await startSite(lab, 'others');
    const [template] = site.ghost('other');
    const ofPod = { 'k8s-namespace': site.name, 'pod-name': 'gateway' };
    const others = [
      { Node: 'k8s-sync', ID: 'synced', Meta: { 'external-source': 'kubernetes', 'external-k8s-ns': site.name } },
      { Node: template.Node, ID: 'gateway', Meta: { 'external-source': 'consul-api-gateway', ...ofPod } },
      { Node: template.Node, ID: 'by-hand', Meta: ofPod },
      { Node: 'vm', ID: 'legacy', Meta: {} },
    ];
    const draining = await site.run('draining');
    await site.register(
      others.map(({ Node, ID, Meta }) => ({
        Node,
        Address: template.Address,
        SkipNodeUpdate: true,
        Service: { ID, Service: ID, Meta },
      })),
    );
    await site.register(site.ghost('elsewhere', { namespace: 'unwatched' }));
    // As if the server did not know the filter, which some of its endpoints silently ignore.
    const consul = await lab.consulProxy(site.consul);
    const everything = JSON.stringify(await site.consul.get(`/v1/catalog/node-services/${template.Node}`));
    const byHand = JSON.parse(everything).Services.filter(({ ID }: { ID: string }) => ID === 'by-hand');
    consul.add({
      match: ({ path, query }) => path.endsWith(template.Node) && query.has('filter'),
      rewrite: (reply) => {
        const found = JSON.parse(reply.body);
        return { ...reply, body: JSON.stringify({ ...found, Services: [...found.Services, ...byHand] }) };
      },
    });
    // Ownership protects none of them here.
    const operator = await site.startOperator(['--sole-cluster'], { through: { consul } });
    await lab.api.delete(objectPath(draining), { gracePeriodSeconds: 3600 });

    await site.removeCanary();
    // An API gateway's is reported, with no plan to remove it.
    await eventually('one ghost to be left', async () => (await operator.findings({ reason })).length === 1);
    const [left] = await operator.findings({ reason });
    expect([left.message, left.plan]).toEqual([expect.stringContaining('still has gateway.'), undefined]);
    for (const { Node, ID } of others) expect(await idsOn(site, Node)).toContain(ID);
    expect(await site.registered('unwatched')).toEqual(['elsewhere']);
    expect(await site.registered()).toEqual(['draining', 'gateway']);
    await site.lose(draining);
    await site.waitForRemoval('draining');
  });

  test("another cluster's entries on a virtual node that we wrote first, also once our Node has gone", async () => {
    const site = await startSite(lab, 'namesake');
    const host = await site.addNode(site.hostNamed('worker'), { podCIDRs: ['198.19.1.0/24'] });
    const [early, late] = [await site.run('early', host, '198.19.1.1'), await site.run('late', host, '198.19.1.2')];
    await site.register(site.ghost('theirs', { host: site.hostNamed('worker') }));
    const first = await site.startOperator();

    const { message } = await first.waitForFinding(UNPROVEN);
    expect(message).toContain(`1 Pod that this cluster lacks, on 1 node: ${host.name}-virtual`);
    await first.patchSpec({ approvals: [{ reason, before: new Date().toISOString() }] });
    await site.lose(early);
    await site.waitForRemoval('early');
    await lab.api.delete(`/api/v1/nodes/${host.name}`);
    await eventually('the Node to be on record', async () =>
      JSON.stringify(await first.status()).includes(`"${host.address}"`),
    );
    await first.stop();

    // Nobody sees this Pod go, and the node is known to have two writers.
    await site.lose(late);
    const second = await site.startOperator();
    await eventually('the count', async () => (await second.waitForFinding(UNPROVEN)).message.includes('2 Pods'));
    await site.removeCanary();
    expect(await site.registered()).toEqual(['late', 'theirs']);
  });

  test("another cluster's 61 Pods, one on a Node with a name of ours: they are one warning, with no command", async () => {
    const site = await startSite(lab, 'neighbour');
    const hosts = ['x', 'y', 'z'].map((suffix) => site.hostNamed(suffix));
    const own = await site.run('own');
    await site.register(Array.from({ length: 60 }, (_, i) => site.ghost(`far-${i}`, { host: hosts[i % 3] })).flat());
    await site.register(site.ghost('twin'));
    const operator = await site.startOperator();

    const warning = await operator.waitForFinding(UNPROVEN);
    expect(warning).toMatchObject({ severity: 'warning', message: expect.stringMatching(/61 Pods .* on 4 nodes/) });
    expect(warning.advice).toContain('--cluster-marker');
    expect(commandsIn(warning.advice)).toEqual([]);
    const checked = JSON.parse(await site.shell(`meshhealth check -n ${site.name} -o json || true`));
    expect(checked.findings.filter((each) => each.reason === reason)).toMatchObject([{ subject: warning.subject }]);

    await site.lose(own);
    await site.waitForRemoval('own');
    await operator.waitForNoFinding({ reason, name: 'own' });
    expect(await operator.findings({ reason })).toEqual([warning]);
    expect(await site.registered()).toHaveLength(61);
  });

  test('entries on a node that another cluster is seen to write to, also after a restart', async () => {
    const site = await startSite(lab, 'cowriter');
    await site.register(site.ghost('old'));
    const first = await site.startOperator(['--instance-settle', '1h']);
    await first.waitForFinding({ reason, name: 'old', held: 'Settling' });
    await site.register(site.ghost('new'));
    await first.waitForFinding({ reason, name: 'new', held: 'Settling' });
    await site.register(site.ghost('newer'));
    await first.waitForFinding({ ...UNPROVEN, held: 'Settling' });
    await first.stop();

    const second = await site.startOperator();
    expect((await second.waitForFinding(UNPROVEN)).message).toContain('3 Pods');
    await site.removeCanary();
    expect(await site.registered()).toEqual(['new', 'newer', 'old']);
  });

  test("a live agent's entry, whose advice works on that agent", async () => {
    const site = await startSite(lab, 'agent');
    const config = { node_meta: { 'host-ip': site.host.address } };
    const agent = await lab.consul.startAgent({ name: site.host.name, join: [site.consul.address], config });
    const { ID, Address, Meta } = site.ghost('old')[0].Service;
    await agent.put('/v1/agent/service/register', { ID, Name: 'web', Address, Meta });
    const consul = await lab.consulProxy(site.consul);
    const operator = await site.startOperator([], { through: { consul } });

    const { advice, held } = await operator.waitForFinding({ reason, name: 'old' });
    expect(held).toBeUndefined();
    await site.removeCanary();
    expect(consul.exchanges.filter(({ body }) => body.includes(ID))).toEqual([]);
    await site.shell(`export CONSUL_HTTP_ADDR=${agent.url}; ${commandsIn(advice)[0]}`);
    await operator.waitForNoFinding({ reason });
  });

  test('anything while its Pod cannot be read, even if an earlier read said that it was gone', async () => {
    const site = await startSite(lab, 'unread');
    const names = ['broken', 'misrouted', 'read-once'];
    await site.register(names.flatMap((name) => site.ghost(name)));
    const kube = await lab.kubeProxy();
    const reads =
      (name: string) =>
      ({ path }: { path: string }) =>
        path.endsWith(`/pods/${name}`);
    kube.add({ match: reads('read-once'), times: 1 });
    const faults = names.map((name) =>
      kube.add({ match: reads(name), answer: { status: name === 'misrouted' ? 404 : 500, body: 'no route' } }),
    );
    const operator = await site.startOperator([], { through: { kube } });

    for (const name of ['broken', 'misrouted']) await operator.waitForFinding({ reason, name, held: 'SourceUnknown' });
    await eventually('the re-check', () => kube.exchanges.filter(reads('read-once')).length > 1);
    await site.removeCanary();
    expect(await site.registered()).toEqual(names);
    for (const endFault of faults) endFault();
    await site.waitForRemoval(...names);
  });

  test('an entry that is registered again between the read and the write', async () => {
    const site = await startSite(lab, 'race');
    await site.register(site.ghost('db-0'));
    const consul = await lab.consulProxy(site.consul);
    consul.add({ match: ({ path }) => path === '/v1/txn', times: 1, before: () => site.run('db-0') });
    const operator = await site.startOperator([], { through: { consul } });

    const status = await eventually('the write', () => consul.exchanges.find(({ path }) => path === '/v1/txn')?.status);
    expect(status).toBe(409);
    await site.removeCanary();
    await operator.waitForNoFinding({ reason });
    expect(await idsOn(site, `${site.host.name}-virtual`)).toEqual(['db-0-web', 'db-0-web-sidecar-proxy']);
  });
});
