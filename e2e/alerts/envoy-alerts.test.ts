// Real Envoys carry real calls, and a real Prometheus scrapes them and runs the rules that the chart renders.
// Every `for` is divided by SPEED_UP; expressions and their windows are as shipped.
import { once } from 'node:events';
import { createServer, get } from 'node:http';
import { loadAll } from 'js-yaml';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { claimAddresses } from '../lab/addresses.ts';
import { chart } from '../lab/chart.ts';
import { codeBlocks } from '../lab/docs.ts';
import { type Address, clusterName, type Sidecar, type Upstream } from '../lab/envoy-config.ts';
import { type Edit, startEnvoy, startXdsServer } from '../lab/envoy.ts';
import { eventually } from '../lab/eventually.ts';
import { Processes, tool } from '../lab/processes.ts';
import { type RuleGroup, startPrometheus } from '../lab/prometheus.ts';

const SPEED_UP = 1000;
const CONNECTED = 'control_plane.connected_state';
const REJECTED = 'listener_manager.lds.update_rejected';

const processes = new Processes();
const addresses = await claimAddresses();
const fresh = (port = 8080): Address => ({ host: addresses.next(), port });

const app = fresh();
const server = createServer(({ url }, response) => {
  if (url !== '/hang') response.writeHead(url === '/fail' ? 500 : 200).end();
});
await once(server.listen(app.port, app.host), 'listening');
const [xds, lostXds] = await Promise.all([startXdsServer(fresh()), startXdsServer(fresh())]);

afterAll(async () => {
  await processes.close();
  for (const each of [xds, lostXds]) each.stop();
  server.close();
  addresses.release();
});

async function render(...values: string[]): Promise<RuleGroup[]> {
  const args = ['template', 'meshhealth', chart, '--set', ['prometheus.rules.enabled=true', ...values].join()];
  const objects = loadAll(await processes.output('helm', tool('helm'), args));
  return objects.find((object) => object?.kind === 'PrometheusRule').spec.groups;
}

/** One call on a connection of its own. */
function call(listen: Address, path = '/'): Promise<number | 'closed'> {
  return new Promise((resolve) => {
    const request = get({ ...listen, path, agent: false }, (response) => resolve(response.resume().statusCode!));
    request.on('error', () => resolve('closed'));
  });
}

interface Case extends Partial<Upstream> {
  /** The path of each call. Default: twenty of "/". */
  paths?: string[];
  /** What the calls get. */
  gets: (number | 'closed')[];
}

const times = (count: number, path: string) => Array.from({ length: count }, () => path);
const http = { protocol: 'http' } as const;
const refusing = { endpoints: [fresh()] };
const unhealthy = { endpoints: [{ ...app, healthy: false }] };

const FAILING: Record<string, Case> = {
  'tcp-refused': { ...refusing, gets: ['closed'] },
  'tcp-unhealthy': { ...unhealthy, gets: ['closed'] },
  'tcp-overflow': { limits: { max_connections: 0 }, gets: ['closed'] },
  'http-refused': { ...http, ...refusing, gets: [503] },
  'http-no-endpoint': { ...http, endpoints: [], gets: [503] },
  'http-overflow': { ...http, limits: { max_requests: 0 }, gets: [503] },
  'http-timeout': { ...http, timeout: '0.05s', paths: times(20, '/hang'), gets: [504] },
  'http-errors': { ...http, paths: [...times(20, '/fail'), ...times(20, '/')], gets: [200, 500] },
};
const TOLERATED: Record<string, Case> = {
  'tcp-sound': { gets: [200] },
  'http-sound': { ...http, gets: [200] },
  'tcp-stray': { ...refusing, paths: times(2, '/'), gets: ['closed'] },
  'http-stray': { ...http, paths: times(2, '/fail'), gets: [500] },
  'tcp-small-share': {
    endpoints: [...refusing.endpoints, { ...app, weight: 14 }],
    paths: times(210, '/'),
    gets: [200, 'closed'],
  },
  'http-small-share': { ...http, paths: [...times(12, '/fail'), ...times(200, '/')], gets: [200, 500] },
  // Its connections overflow, but its requests only wait.
  'http-queued': { ...http, limits: { max_connections: 1 }, paths: times(100, '/'), gets: [200] },
};

function upstreamsOf(cases: Record<string, Case>) {
  return Object.entries(cases).map(([service, each]) => ({
    service,
    endpoints: [app],
    listen: fresh(),
    paths: times(20, '/'),
    ...each,
  }));
}

async function startSidecar(service: string, options: Partial<Sidecar>, edit?: Edit) {
  const [admin, metrics] = [fresh(19_000), fresh(20_200)];
  const envoy = await startEnvoy(processes, { service, admin, metrics, xds: xds.address, ...options }, edit);
  await envoy.waitForStat(CONNECTED, (state) => state === 1);
  return { envoy, url: `http://${metrics.host}:${metrics.port}` };
}

const calls = { web: upstreamsOf({ ...FAILING, ...TOLERATED }), foreign: upstreamsOf(FAILING) };
const portTaken = { service: 'db', endpoints: [app], listen: app };
const [groups, web, cutOff, rejecting, bornRejecting, foreign] = await Promise.all([
  render(),
  startSidecar('web', { upstreams: calls.web }),
  startSidecar('cut-off', { xds: lostXds.address }),
  startSidecar('rejecting', {}),
  startSidecar('born-rejecting', { upstreams: [portTaken] }),
  // Another mesh's Envoy has the same metrics, without Consul's tags. This one gets every fault.
  startSidecar('foreign', { upstreams: calls.foreign, xds: lostXds.address }, (files) => {
    delete files['bootstrap.json'].stats_config;
    // Without those tags, a cluster's name must have no dots, or they become part of its metrics' names.
    Object.assign(files, JSON.parse(JSON.stringify(files).replaceAll(clusterName(''), '')));
  }),
]);
const everyUpstream = [...calls.web, ...calls.foreign];
// Envoy makes a status code's counter when it first needs it, and a rise shows only from the scrape after that.
await Promise.all(everyUpstream.map(({ listen, paths }) => call(listen, paths[0])));

const envoyRules = groups.filter(({ name }) => name === 'meshhealth.envoy');
const jobs = { pods: [web, cutOff, rejecting, bornRejecting, foreign].map(({ url }) => url) };
const prometheus = await startPrometheus({ processes, addresses }, { groups: envoyRules, jobs, speedUp: SPEED_UP });
await eventually('every Envoy to be scraped', async () => (await prometheus.values('sum(up)')).includes(5));

async function alerting(alertname: string, label = 'consul_source_service') {
  return new Set((await prometheus.alerts({ alertname })).map(({ labels }) => labels[label]));
}

test('before anything breaks, only a listener that was rejected before the first scrape raises an alert', async () => {
  await prometheus.waitForFiring('MeshHealthProxyRejectsConfig', { consul_source_service: 'born-rejecting' });
  expect(await prometheus.alerts()).toHaveLength(1);
});

test('faults are made, and each call ends as its case says', async () => {
  lostXds.stop();
  for (const { service, listen, paths, gets } of everyUpstream) {
    expect(new Set(await Promise.all(paths.map((path) => call(listen, path)))), service).toEqual(new Set(gets));
  }
  rejecting.envoy.update({ upstreams: [portTaken] });
  foreign.envoy.update({ upstreams: [...calls.foreign, portTaken] });
  for (const { envoy } of [rejecting, foreign]) await envoy.waitForStat(REJECTED, (count) => count > 0);
  for (const { envoy } of [cutOff, foreign]) await envoy.waitForStat(CONNECTED, (state) => state === 0);
  await prometheus.catchUp();
});

test("each kind of failing call tells the caller's team, and a stray failure, a small share or a queue does not", async () => {
  for (const service of Object.keys(FAILING)) {
    await prometheus.waitForFiring('MeshHealthCallsFailing', { consul_destination_service: service });
  }
  expect(await alerting('MeshHealthCallsFailing', 'consul_destination_service')).toEqual(new Set(Object.keys(FAILING)));
  expect(await prometheus.alerts({ consul_destination_service: 'tcp-refused' })).toMatchObject([
    {
      labels: { severity: 'warning', audience: 'team', namespace: 'operators' },
      annotations: { description: '100% of the calls from web in operators to tcp-refused fail.' },
    },
  ]);
  await prometheus.catchUp();
  expect(await prometheus.alerts({ audience: 'platform' })).toEqual([]);
});

test('a proxy that rejects an update is a ticket', async () => {
  const labels = { consul_source_service: 'rejecting', severity: 'warning' };
  expect(Number((await prometheus.waitForFiring('MeshHealthProxyRejectsConfig', labels)).value)).toBe(1);
  expect(await alerting('MeshHealthProxyRejectsConfig')).toEqual(new Set(['rejecting', 'born-rejecting']));
});

test('a rejection that is older than the window raises nothing', async () => {
  const { expr } = envoyRules[0].rules.find(({ alert }) => alert === 'MeshHealthProxyRejectsConfig')!;
  await eventually('it to age', async () => (await prometheus.query(expr.replace('1h', '1s'))).length === 0);
});

test('a proxy that loses its stream is a ticket', async () => {
  await prometheus.waitForFiring('MeshHealthProxyCutOff', { consul_source_service: 'cut-off', severity: 'warning' });
  expect(await alerting('MeshHealthProxyCutOff')).toEqual(new Set(['cut-off']));
});

test("an Envoy that is not Consul's raises nothing, with the same faults", async () => {
  const failures = 'envoy_cluster_upstream_cx_connect_fail{consul_source_service=""} > 10';
  expect(await prometheus.query(failures)).not.toEqual([]);
  expect(await prometheus.values('envoy_control_plane_connected_state{consul_source_service=""}')).toHaveLength(1);
  expect((await prometheus.alerts()).filter(({ labels }) => !labels.consul_source_service)).toEqual([]);
});

test('the rules give nothing for a time when no Envoy was scraped', async () => {
  for (const { expr } of envoyRules[0].rules) {
    expect(await prometheus.query(`last_over_time((${expr})[1h:1m] offset 1h)`)).toEqual([]);
  }
});

test.for([
  ['MeshHealthCallsFailing', ['pods-0']],
  ['MeshHealthProxyCutOff', ['pods-1']],
  ['MeshHealthProxyRejectsConfig', ['pods-2', 'pods-3']],
] as const)('the query in the runbook of %s names the Pods', async ([alert, pods]) => {
  const { text } = codeBlocks('docs/runbooks.md').find(({ section }) => section === `${alert} > Diagnosis`)!;
  expect(new Set((await prometheus.query(text)).map(({ metric }) => metric.pod))).toEqual(new Set(pods));
});

test("one team's mistake never pages, and the same across teams does", async () => {
  // Both kinds of counter grow with each scrape, in as many namespaces as there are teams.
  let [teams, scrapes] = [['shop'], 0];
  const metrics = createServer((_, response) => {
    const count = 10 * scrapes++;
    const lines = teams.flatMap((namespace) =>
      ['db', 'cache', 'queue'].flatMap((callee) => {
        const labels = `namespace="${namespace}",consul_source_service="web",consul_destination_service="${callee}"`;
        return [
          `envoy_cluster_upstream_rq_xx{${labels},envoy_response_code_class="5"} ${count}`,
          `envoy_cluster_upstream_rq_completed{${labels}} ${count}`,
        ];
      }),
    );
    const deleted = teams.map((namespace) => `meshhealth_services_deleted_total{namespace="${namespace}"} ${count}`);
    response.end(`${[...lines, ...deleted].join('\n')}\n`);
  });
  const { host, port } = fresh();
  await once(metrics.listen(port, host), 'listening');
  onTestFinished(() => void metrics.close());
  const rules = groups.flatMap((group) => group.rules).filter(({ alert }) => /CallsFailing|Vanishing/.test(alert));
  const options = { groups: [{ name: 'routing', rules }], jobs: { meshhealth: [`http://${host}:${port}`] } };
  const routing = await startPrometheus({ processes, addresses }, { ...options, speedUp: SPEED_UP });

  for (const alert of ['MeshHealthCallsFailing', 'MeshHealthServicesVanishing'])
    await routing.waitForFiring(alert, { namespace: 'shop', audience: 'team', severity: 'warning' });
  await routing.catchUp();
  expect(await routing.alerts({ audience: 'platform' })).toEqual([]);

  teams = ['shop', 'bank', 'mail'];
  for (const alert of ['MeshHealthCallsFailingWidely', 'MeshHealthServicesVanishing'])
    await routing.waitForFiring(alert, { audience: 'platform', severity: 'critical' });
});

test('a value leaves these alerts out, and keeps the others', async () => {
  expect(await render('prometheus.rules.envoy=false')).toEqual(groups.filter((group) => !envoyRules.includes(group)));
});
