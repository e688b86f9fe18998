import { describe, expect, test } from 'vitest';
import { deployInjector, HOME, INJECTOR } from '../lab/consul-k8s/deployed.ts';
import { documented } from '../lab/docs.ts';
import { explainer, reader } from '../lab/explain.ts';
import { deployment, eventually, pod, service } from '../lab/index.ts';
import { serve, SERVING, waitForPassing } from '../lab/consul/serving.ts';
import { useLab } from '../lab/shared.ts';

const INIT = 'consul-connect-inject-init';
const TOKEN = '3f1c9a52-7b0e-4d6a-9c11-5e2f8a7b6c4d';
/** What the `view` role has of the kinds that matter here. The lab does not aggregate roles. */
const VIEW =
  'pods,pods/log,services,endpoints,events,namespaces,deployments,replicasets,statefulsets,daemonsets,jobs,cronjobs';

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });
const shop = await lab.namespace('shop');
const admin = explainer(lab);
await Promise.all([
  serve(lab, shop, 'web', { replicas: 2, consul: { 'connect-service-upstreams': 'db:5432' } }),
  serve(lab, shop, 'db'),
]);

/** The lab has no kubelet to serve logs, so a proxy answers for it. */
async function withLogs(logs: { current: string; previous: string } | 403) {
  const proxy = await lab.kubeProxy();
  const isLog = (path: string) => path.endsWith('/log');
  const token = lab.controlPlane.adminToken;
  if (logs === 403) proxy.add({ match: ({ path }) => isLog(path), answer: { status: 403, body: '{}' } });
  else {
    proxy.add({
      match: ({ path, query }) => isLog(path) && query.has('previous'),
      answer: { status: 200, body: logs.previous },
    });
    proxy.add({ match: ({ path }) => isLog(path), answer: { status: 200, body: logs.current } });
  }
  const kubeconfig = lab.controlPlane.writeKubeconfig(`logs-${new URL(proxy.url).port}`, token, proxy.url);
  const containersRead = () =>
    proxy.exchanges.filter(({ path }) => isLog(path)).map(({ query }) => query.get('container'));
  return { ...explainer(lab, { kubeconfig }), containersRead, proxy };
}

const doubts = ({ steps }) =>
  steps.flatMap(({ name, result, detail }) => (result === 'ok' ? [] : `${result} ${name}: ${detail}`));

describe.concurrent('explain', () => {
  test('passes every step of a sound workload, whatever is wrong with its neighbour', async () => {
    await lab.api.create(pod('shop', 'neighbour', { labels: { app: 'neighbour' } }));
    await shop.waitForStuck('app=neighbour');
    const { code, call, results, reasons, steps } = await admin.json('deployment.apps/web -n shop --to db');
    expect(Object.keys(results).join(', ')).toBe(
      'injected, selected by a Service, in Endpoints, registered, past init, sidecar ready, passing, resolves, routed, exists, has passing instances, reachable, allowed, delivered, proxies in sync, traffic',
    );
    expect([code, reasons, call.verdict]).toEqual([0, [], 'untried']);
    // Nothing here serves a port-forward.
    expect(doubts({ steps })).toEqual([
      expect.stringMatching(/^unchecked proxies in sync: port 19000 of Pod web-/),
      expect.stringMatching(/^unchecked traffic: port 19000 of Pod web-/),
    ]);
    expect(steps[3]).toEqual({ name: 'registered', result: 'ok', detail: 'as web', pods: { passing: 2, of: 2 } });
  });

  test('runs as the manual prints it', async () => {
    const [block] = documented('docs/explain.md', '');
    const printed = await lab.shell(`set -e\n${block}`, { CONSUL: lab.consulServer.url, CONSUL_HTTP_ADDR: '' });
    expect(printed).toMatch(/shop\/web: no step is seen to fail.*shop\/web to db: untried; --probe tries it/s);
  });

  test("gives a broken step check's finding, and its last line is the cure", async () => {
    await lab.api.create(deployment('shop', 'mailer', { replicas: 2 }));
    await shop.waitForStuck('app=mailer', 2);
    const { code, broken, text, command } = await admin.screen('deploy mailer -n shop');
    expect([code, broken]).toEqual([1, expect.stringMatching(/selected by a Service +0\/2 Pods/)]);
    expect(text).toContain('error ServiceMissing: ');
    await lab.shell(command);
    await waitForPassing(lab, 'mailer', 2);
    expect(await admin.screen('svc/mailer -n shop')).toMatchObject({ code: 0, broken: undefined });
  });

  test('never ends with a Service for a Pod on the host network', async () => {
    await lab.api.create(pod('shop', 'shipper', { spec: { hostNetwork: true } }));
    await shop.waitForStuck('app=shipper');
    const { text, command } = await admin.screen('po/shipper -n shop');
    expect(text).toContain('error HostNetworkInjected: ');
    expect(command).toBe('  meshhealth explain pod/shipper -n shop');
  });

  test("names the cause from the sidecar's last run, and prints no token or escape", async () => {
    const [sick] = await serve(lab, shop, 'cart', { replicas: 3 });
    await lab.kubelet.afflict(sick!, { kind: 'crashing', container: 'consul-dataplane' });
    const asker = await withLogs({
      current: '2026-01-05T10:00:09.000Z [INFO]  consul-dataplane: started consul-dataplane process\n',
      previous: `2026-01-05T10:00:01.000Z \u001b[31m[ERROR]\u001b[0m consul-dataplane: token=${TOKEN} \u001b[2Jerror="rpc error: code = Unauthenticated desc = ACL not found"\n`,
    });
    const { code, broken, text, command } = await asker.screen('deploy/cart -n shop --to db');
    expect([code, broken]).toEqual([
      1,
      expect.stringMatching(/sidecar ready +2\/3 Pods +container consul-dataplane keeps crashing/),
    ]);
    expect(text).toContain("before its restart: Consul does not know the Pod's ACL token");
    expect(command).toBe(`  kubectl -n shop delete pod ${sick!.metadata.name}`);
    const { log, ...rest } = await asker.json('deploy/cart -n shop');
    expect(log).toMatchObject({
      pod: sick!.metadata.name,
      previous: true,
      line: expect.stringContaining('ACL not found'),
    });
    for (const unwanted of [TOKEN, '\u001b', '[31m'])
      expect(text + JSON.stringify([log, rest])).not.toContain(unwanted);
    expect(asker.proxy.exchanges.filter(({ method }) => method !== 'GET')).toEqual([]);
  });

  test('says which right the log takes, and that a step is broken before any finding is due', async () => {
    const release = lab.kubelet.holdInit(({ metadata }) => metadata.name === 'slow');
    await lab.api.create(service('shop', 'slow'));
    await lab.api.create(pod('shop', 'slow', { consul: SERVING }));
    await eventually(
      'its entries',
      async () => (await lab.consulServer.get<unknown[]>('/v1/health/connect/slow')).length > 0,
    );
    const { code, broken, text, command } = await (await withLogs(403)).screen('pod/slow -n shop --grace 1h');
    release();
    expect([code, broken]).toEqual([1, expect.stringMatching(/past init +container consul-connect-inject-init runs/)]);
    expect(text).toContain('unchecked: needs get on pods/log in shop');
    expect(text).toMatch(/is \d+ seconds? old, and may only be starting/);
    expect(command).toContain(`logs slow -c ${INIT}`);
  });

  test('blames the application for its own crash, and does not read its log', async () => {
    const [sick] = await serve(lab, shop, 'stock');
    await lab.kubelet.afflict(sick!, { kind: 'crashing', container: 'app', exitCode: 3 });
    await waitForPassing(lab, 'stock', 0);
    const asker = await withLogs({ current: '', previous: '' });
    const { broken, text, command } = await asker.screen('deploy/stock -n shop');
    expect(broken).toMatch(/passing +the application's container app keeps crashing \(exit code 3\)/);
    expect(text).not.toMatch(/^(error|warning) /m);
    expect(command).toMatch(/logs stock-\S+ -c app .*--previous$/);
    expect(asker.containersRead()).toEqual([]);

    const caller = await admin.screen('deploy/web -n shop --to stock.shop.svc.cluster.local:80');
    expect(caller.broken).toMatch(/has passing instances .*stock has 1 instance, and none passes/);
    expect(caller.command).toBe(`  meshhealth explain pod/${sick!.metadata.name} -n shop`);
  });

  test('says why there are no Pods in the mesh', async () => {
    await lab.api.create(deployment('shop', 'idle', { replicas: 0 }));
    await lab.api.create(deployment('shop', 'refused', { consul: { 'consul-dns': 'maybe' } }));
    await eventually('the refusal', async () =>
      JSON.stringify(await lab.api.get('/apis/apps/v1/namespaces/shop/deployments/refused')).includes('ReplicaFailure'),
    );
    const [idle, refused] = await Promise.all(
      ['Deployment/idle', 'deploy/refused'].map((each) => admin.screen(`${each} -n shop --grace 0`)),
    );
    expect(idle).toMatchObject({ code: 1, command: '  kubectl -n shop scale deployment/idle --replicas 1' });
    expect(refused!.broken).toMatch(/injected +its Pods cannot be created/);
    expect(refused!.text).toMatch(/^error PodsRefused: /m);
    expect(refused!.command).not.toContain('connect-inject');
  });

  test('follows a call to a typo, a denial, a virtual service and a closed door', async () => {
    await Promise.all([
      serve(lab, shop, 'vault'),
      serve(lab, shop, 'closed', { consul: { 'transparent-proxy': 'false' } }),
      lab.consulServer.http('POST', '/v1/connect/intentions', {
        SourceName: 'web',
        DestinationName: 'vault',
        Action: 'deny',
      }),
      lab.consulServer.put('/v1/config', { Kind: 'service-resolver', Name: 'store', Redirect: { Service: 'db' } }),
    ]);
    const [typo, denied, virtual, closed] = await Promise.all(
      ['web --to vualt', 'web --to vault', 'web --to store.virtual.consul', 'closed --to db'].map((each) =>
        admin.screen(`deploy/${each} -n shop`),
      ),
    );
    expect(typo!.broken).toMatch(/exists .*no service vualt; the nearest is vault/);
    expect(denied).toMatchObject({
      code: 1,
      broken: expect.stringMatching(/allowed .*web to vault is denied by the intention/),
    });
    expect(virtual).toMatchObject({ code: 0, text: expect.stringContaining('leads to db') });
    expect(closed!.broken).toMatch(/routed +no upstream names db/);
  });

  test("needs only the view role in the kubeconfig's namespace, and names a right that it lacks", async () => {
    const as = async (user: string, resources: string) =>
      explainer(lab, { kubeconfig: await reader(lab, 'shop', user, resources), consul: false }).json('deploy/web');
    const [viewer, narrow, blind] = await Promise.all([
      as('viewer', VIEW),
      as('narrow', 'pods,services'),
      as('blind', 'deployments'),
    ]);
    expect([viewer.code, doubts(viewer)]).toEqual([
      0,
      [
        'unchecked registered: needs --consul-address',
        expect.stringMatching(/^unchecked passing: ready in Kubernetes/),
        'unchecked proxies in sync: needs get and create on pods/portforward in shop',
        'unchecked traffic: needs get and create on pods/portforward in shop',
      ],
    ]);
    expect(doubts(narrow)[0]).toBe('unchecked in Endpoints: needs get on endpoints in shop');
    expect([blind.code, doubts(blind)[0]]).toEqual([2, 'unchecked injected: needs list on pods in shop']);
  });

  test('answers a name that is elsewhere in one line', async () => {
    const { code, stdout, stderr } = await admin.run('deploy/web');
    const answer = expect.stringContaining('in namespace default. Did you mean deployment/web -n shop?');
    expect([code, stdout, stderr.trimEnd().split('\n')]).toEqual([2, '', [answer]]);
  });
});

// Last and alone, since it stops every Pod from being made.
test('a dead injector is the cause for a workload with no Pods, also to someone who cannot see it', async ({
  onTestFinished,
}) => {
  onTestFinished(await deployInjector(lab));
  await lab.kubectl('-n', HOME, 'scale', 'deployment', INJECTOR, '--replicas', '0');
  const probe = () => lab.api.request('POST', '/api/v1/namespaces/default/pods?dryRun=All', pod('default', 'probe'));
  await eventually('the webhook to be down', async () => {
    expect(await probe().then(() => 'admitted', String)).toContain('failed calling webhook');
    return true;
  });
  await lab.api.create(deployment('shop', 'late'));
  await lab.api.create(deployment('shop', 'parked', { replicas: 0 }));
  await eventually('its Pods to be refused', async () =>
    (await shop.events()).some(
      ({ reason, involvedObject }) => reason === 'FailedCreate' && involvedObject.name.startsWith('late-'),
    ),
  );
  const viewer = explainer(lab, { kubeconfig: await reader(lab, 'shop', 'on-call', VIEW), consul: false });
  const [late, parked, seen] = await Promise.all([
    admin.screen('deploy/late -n shop --grace 0'),
    admin.screen('deploy/parked -n shop --grace 0'),
    viewer.screen('deploy/late --grace 0'),
  ]);
  expect(late).toMatchObject({ code: 1, text: expect.stringMatching(/^error InjectorDown: /m) });
  expect(parked.text).toMatch(/It has no Pods: it is scaled to zero.*Also found: InjectorDown/s);
  expect(seen.text).toMatch(/^error PodsRefused: .*cannot reach Consul's webhook/m);
});
