// Following a call when the proxies misbehave, or the person lacks a right. Calls between Pods are in e2e/cluster/.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer, type Server, type Socket } from 'node:net';
import { afterAll, describe, expect, test } from 'vitest';
import { Release } from '../lab/chart.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import type { Address, EnvoyFiles } from '../lab/envoy-config.ts';
import { type Edit, startEnvoy, startXdsServer } from '../lab/envoy.ts';
import { explainer, reader } from '../lab/explain.ts';
import { commandsIn, eventually, pod, service } from '../lab/index.ts';
import { bindAccount } from '../lab/operator-access.ts';
import { PortForwards } from '../lab/kubernetes/port-forward.ts';
import { serve, SERVING, waitForPassing } from '../lab/consul/serving.ts';
import { useLab } from '../lab/shared.ts';

const [ADMIN, UPSTREAM] = [19_000, 1234];
/** In plain words, so that nothing hides them for looking like a token. */
const CANARY = { bootstrap: 'canary-of-bootstrap', listener: 'canary-of-listener', reply: 'canary-of-reply' };

const lab = await useLab({ consulK8s: true, standIn: true });
const admin = explainer(lab);
const forwards = new PortForwards(lab);
const closers = [() => forwards.stop()];
afterAll(() => closers.forEach((close) => close()));

const fresh = (port: number): Address => ({ host: lab.addresses.next(), port });
const inPod = (name: string, port: number): Address => ({ host: forwards.loopbackOf(name), port });

async function listen(server: Server, { host, port }: Address) {
  closers.push(() => void server.close());
  await once(server.listen(port, host), 'listening');
}

/** A service on a machine of its own, since an Envoy may dial no Pod's address. */
function registerMachine(consul: ConsulAgent, name: string, { host, port }: Address) {
  const Proxy = { DestinationServiceName: name, LocalServicePort: 8080 };
  const Service = { Service: `${name}-sidecar-proxy`, Kind: 'connect-proxy', Port: port, Proxy };
  return consul.put('/v1/catalog/register', { Node: name, Address: host, Service });
}

const speakHttp = (consul: ConsulAgent, Name: string) =>
  consul.put('/v1/config', { Kind: 'service-defaults', Name, Protocol: 'http' });

const ledger = { address: fresh(20_000), requests: [] as string[] };
const ledgerServer = createHttpServer(({ method, url }, reply) => {
  ledger.requests.push(`${method} ${url}`);
  reply.end(CANARY.reply);
});

/** Starts a mesh Pod, given as NAMESPACE/NAME, that declares the ledger as an upstream. */
async function startCaller(path: string) {
  const [namespace, name] = path.split('/');
  await lab.api.create(service(namespace, name));
  const consul = { ...SERVING, 'connect-service-upstreams': `ledger:${UPSTREAM}` };
  await lab.api.create(pod(namespace, name, { consul }));
  await waitForPassing(lab, name, 1);
}

async function startSidecar(path: string, edit?: Edit) {
  const xds = await startXdsServer(fresh(8502));
  closers.push(() => xds.stop());
  const upstream = { service: 'ledger', protocol: 'http', endpoints: [ledger.address] } as const;
  const sidecar = { service: path.split('/')[1], admin: inPod(path, ADMIN), xds: xds.address, token: CANARY.bootstrap };
  const upstreams = [{ ...upstream, listen: inPod(path, UPSTREAM) }];
  const envoy = await startEnvoy(lab.processes, { ...sidecar, upstreams }, edit);
  await envoy.waitForStat('control_plane.connected_state', (state) => state === 1);
  return { envoy, xds };
}

/** Envoy quotes the name of a filter that it does not know. */
function addBadListener({ 'listeners.json': { resources } }: EnvoyFiles) {
  const { host } = inPod('stale/rejecting', 1235);
  resources.push({
    ...resources[0],
    name: `audit:${host}:1235`,
    address: { socket_address: { address: host, port_value: 1235 } },
    filter_chains: [{ filters: [{ name: CANARY.listener }] }],
  });
}

const answer = (status: string, body: string) => (socket: Socket) =>
  socket.write(`HTTP/1.1 ${status}\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
const NOT_ENVOY = "is not Envoy's admin port";
const stats = (padding: string) => JSON.stringify({ stats: [{ name: 'server.state', value: 0 }], padding });

/** What no real Envoy does on its admin port. */
const ODD_PORTS = [
  { name: 'closed', says: 'is closed' },
  { name: 'silent', says: 'gave no answer in 4 s', reply: () => {} },
  {
    name: 'stalled',
    says: 'gave no answer in 4 s',
    reply: (socket: Socket) => socket.write('HTTP/1.1 200 OK\r\n\r\n{'),
  },
  { name: 'huge', says: 'answers with more than 16 MiB', reply: answer('200 OK', stats(' '.repeat(2 ** 24))) },
  { name: 'garbled', says: NOT_ENVOY, reply: (socket: Socket) => socket.write(`${CANARY.reply}\r\n`) },
  { name: 'foreign', says: NOT_ENVOY, reply: answer('200 OK', JSON.stringify({ stats: [{ name: CANARY.reply }] })) },
  { name: 'failing', says: NOT_ENVOY, reply: answer(`500 ${CANARY.reply}`, stats(CANARY.reply)) },
];

await Promise.all([
  forwards.start(),
  ...['shop', 'stale', 'odd'].map((name) => lab.namespace(name)),
  listen(ledgerServer, ledger.address),
  listen(createServer(), inPod('stale/squatted', UPSTREAM)),
  registerMachine(lab.consulServer, 'ledger', ledger.address),
  speakHttp(lab.consulServer, 'ledger'),
]);
const [web, cutOff] = await Promise.all([
  startSidecar('shop/web'),
  startSidecar('stale/cut-off'),
  startSidecar('stale/squatted'),
  startSidecar('stale/rejecting', addBadListener),
  ...['shop/web', 'stale/cut-off', 'stale/squatted', 'stale/rejecting'].map(startCaller),
  ...ODD_PORTS.map(async ({ name, reply }) => {
    const server = createServer((socket) => socket.on('error', () => {}).on('data', () => reply?.(socket)));
    if (reply) await listen(server, inPod(`odd/${name}`, ADMIN));
    await startCaller(`odd/${name}`);
  }),
]);
cutOff.xds.stop();
await cutOff.envoy.waitForStat('control_plane.connected_state', (state) => state === 0);

/** On a busy machine any admin port can miss its deadline, so this asks until the Pods that answer have been heard. */
function heard<T>(ask: () => Promise<T>): Promise<T> {
  const isHeard = async () => {
    const result = await ask();
    expect(JSON.stringify(result)).not.toMatch(/Pod (?!silent|stalled)\S+ gave no answer/);
    return result;
  };
  return eventually('the admin ports to answer in time', isHeard, { timeoutMs: 120_000 });
}

const receivedFrom = (name: string) =>
  Buffer.concat(forwards.connections.flatMap((each) => (each.pod === name ? each.received : []))).toString();

describe.concurrent('following a call', () => {
  test.for(ODD_PORTS)('an admin port that is $name leaves its steps unchecked', async ({ name, says }) => {
    const result = await heard(() => admin.json(`pod/${name} -n odd --to ledger`));
    const detail = `port ${ADMIN} of Pod ${name} ${says}`;
    expect(result.steps.slice(-2)).toEqual([
      { name: 'proxies in sync', result: 'unchecked', detail },
      { name: 'traffic', result: 'unchecked', detail },
    ]);
    expect([result.code, result.call.verdict]).toEqual([0, 'untried']);
    expect(JSON.stringify(result)).not.toContain('canary');
  });

  test('a check that can read no sidecar says so, and quotes no reply', async () => {
    const [text, json, explained] = await Promise.all([
      admin.check('--proxies -n odd'),
      admin.check('--proxies -n odd -o json'),
      heard(() => admin.run('pod/garbled -n odd')),
    ]);
    expect([text.code, text.stderr]).toEqual([2, expect.stringContaining('cannot read any sidecar: port 19000')]);
    expect(JSON.parse(json.stdout).unchecked.map(({ reason }) => reason)).toContain('ProxyStale');
    expect(explained.stdout).toContain(NOT_ENVOY);
    expect(receivedFrom('odd/garbled')).toContain(CANARY.reply);
    expect(JSON.stringify([text, json, explained])).not.toContain('canary');
  });

  test('check --proxies reports each stale proxy and no sound one, and quotes no Envoy', async () => {
    const [text, json] = await Promise.all(
      ['', ' -o json'].map((format) => heard(() => admin.check(`--proxies -n stale,shop${format}`))),
    );
    const found = JSON.parse(json.stdout).findings.map(({ reason, message }) => `${reason}: ${message.split('. ')[0]}`);
    expect(found.toSorted()).toEqual([
      "ProxyStale: The sidecar of Pod cut-off is cut off from Consul's servers",
      "ProxyStale: The sidecar of Pod rejecting rejects Consul's configuration for port 1235",
      'ProxyStale: The sidecar of Pod squatted cannot listen on port 1234, which is taken',
    ]);
    expect([text.code, text.stdout]).toEqual([1, expect.stringMatching(/^error ProxyStale \(3\)$/m)]);
    expect(receivedFrom('stale/rejecting')).toContain(CANARY.listener);
    expect(JSON.stringify([text, json])).not.toContain('canary');
  });

  test.for([
    { words: 'pod/cut-off', says: 'is cut off from' },
    { words: 'pod/squatted --to ledger', says: 'cannot listen on port 1234' },
    { words: 'pod/rejecting', says: "rejects Consul's" },
  ])('explain $words is broken at its proxy, and quotes no Envoy', async ({ words, says }) => {
    const { code, broken, text } = await heard(() => admin.screen(`${words} -n stale`));
    expect([code, broken]).toEqual([1, expect.stringMatching(`proxies in sync .*${says}`)]);
    expect(text).toMatch(/^error ProxyStale: /m);
    expect(text).not.toContain('canary');
  });

  test('a rejected listener does not break a call that has no need of it', async () => {
    const result = await heard(() => admin.json('pod/rejecting -n stale --to ledger'));
    expect(result).toMatchObject({ reasons: ['ProxyStale'], call: { verdict: 'untried' } });
    expect(result.details['proxies in sync']).toMatch(/port 1235, and still has what this call needs$/);
    expect(JSON.stringify(result)).not.toContain('canary');
  });

  test('names the right that a person lacks, and that right is enough', async () => {
    const viewer = explainer(lab, { kubeconfig: await reader(lab, 'shop', 'viewer', 'pods,services,endpoints') });
    const [forwarded, contained, checked] = await Promise.all([
      viewer.json('pod/web --to http://localhost:1234/ --probe'),
      viewer.json('pod/web --to http://192.0.2.7/ --probe --yes'),
      viewer.check('--proxies -n shop'),
    ]);
    const lack = 'needs get and create on pods/portforward in shop';
    expect(forwarded.steps.slice(-2)).toEqual([
      { name: 'proxies in sync', result: 'unchecked', detail: lack },
      { name: 'traffic', result: 'unchecked', detail: `no probe was sent: ${lack}` },
    ]);
    expect(contained.details.traffic).toBe('no probe was sent: needs patch on pods/ephemeralcontainers in shop');
    expect([checked.code, checked.stderr]).toEqual([2, expect.stringContaining(lack)]);

    const rules = [
      { apiGroups: [''], resources: ['pods', 'services', 'endpoints'], verbs: ['get', 'list'] },
      { apiGroups: [''], resources: ['pods/portforward'], verbs: ['get', 'create'] },
    ];
    const token = await bindAccount(lab.api, { namespace: 'shop', name: 'on-call' }, rules, 'shop');
    const onCall = explainer(lab, { kubeconfig: lab.controlPlane.writeKubeconfig('on-call', token) });
    expect((await heard(() => onCall.json('pod/web -n shop'))).results['proxies in sync']).toBe('ok');
  });

  test('a target that cannot be read is exit 2, with the forms that can', async () => {
    const { code, stdout, stderr } = await admin.run('pod/web -n shop --to http://me:canary@ledger:99999/');
    expect([code, stdout]).toEqual([2, '']);
    expect(stderr).toMatch(
      /^meshhealth: --to cannot read .* db\.data\.svc:5432, http:\/\/front\/admin, localhost:1234.*\n$/,
    );
    expect(stderr).not.toContain('canary');
  });

  test('the operator reports a split that leads nowhere, until its target has an instance', async () => {
    // The finding belongs to no namespace, so it would show in the other cases' checks.
    const [consul] = await Promise.all([lab.consul.startServer(), lab.namespace('routes')]);
    for (const name of ['cart', 'cart-next']) await speakHttp(consul, name);
    await registerMachine(consul, 'cart', fresh(20_000));
    const Splits = [{ Weight: 90 }, { Weight: 10, Service: 'cart-next' }];
    await consul.put('/v1/config', { Kind: 'service-splitter', Name: 'cart', Splits });
    const args = ['--namespaces', 'routes', '--grace', '1s'];
    const operator = await lab.startOperator({ name: 'routes', consulAddress: consul.url, args });

    const { subject, message, advice } = await operator.waitForFinding({ reason: 'RouteDeadEnd' });
    expect(subject).toEqual({ kind: 'ConsulService', name: 'cart' });
    expect(message).toContain('10% of calls for "cart" to cart-next, which has no instance');
    expect(await lab.shell(commandsIn(advice)[0], { CONSUL_HTTP_ADDR: consul.url })).toContain('"cart-next"');
    await registerMachine(consul, 'cart-next', fresh(20_000));
    await operator.waitForNoFinding({ reason: 'RouteDeadEnd' });
  });

  test('the operator reports a Pod that is registered with the wrong port, and its command is the cure', async () => {
    const ports = await lab.namespace('ports');
    const [operator] = await Promise.all([
      lab.startOperator({ name: 'ports', args: ['--namespaces', 'ports', '--grace', '1s'] }),
      serve(lab, ports, 'stock', { consul: { 'connect-service-port': '8081' } }),
    ]);
    const { message, advice } = await operator.waitForFinding({ reason: 'PortMismatch', name: 'stock' });
    expect(message).toContain('sends traffic to port 80 of its Pods, but they are registered with port 8081');
    await lab.shell(commandsIn(advice)[0]);
    await operator.waitForNoFinding({ reason: 'PortMismatch' });
    await eventually('Consul to have only the right port', async () => {
      const proxies = await lab.consulServer.get<{ Service }[]>('/v1/health/connect/stock?passing');
      return proxies.map(({ Service }) => Service.Proxy.LocalServicePort).join() === '80';
    });
  });

  test("the chart's roles give the operator no way into a Pod", async () => {
    const release = new Release(lab, 'meshhealth-calls', 'installed');
    const consul = { addresses: [new URL(lab.consulServer.url).host] };
    await release.install({ name: 'calls', crds: { enabled: false }, consul, repair: { instances: true } });
    await eventually('its roles to take effect', () => release.may('list', 'pods'));
    const client = await release.client();
    closers.push(() => client.close());
    for (const request of ['GET portforward', 'POST portforward', 'PATCH ephemeralcontainers']) {
      const [method, subresource] = request.split(' ');
      const attempt = client.open(method, `/api/v1/namespaces/shop/pods/web/${subresource}`);
      await expect(attempt, request).rejects.toMatchObject({ status: 403 });
    }
  });
});

// These judge all that the cases above have sent.
describe('what is sent', () => {
  test('without --probe nothing reaches the application, and with it one request does', async () => {
    const words = 'pod/web -n shop --to http://localhost:1234/orders';
    expect((await admin.json(words)).call.verdict).toBe('untried');
    expect([ledger.requests, forwards.connections.filter(({ port }) => port !== ADMIN)]).toEqual([[], []]);

    const probed = await admin.json(`${words} --probe`);
    expect(probed.call).toMatchObject({ verdict: 'works', evidence: 'the probe got HTTP 200' });
    expect(ledger.requests).toEqual(['GET /orders']);
    expect(JSON.stringify(probed)).not.toContain('canary');
  });

  test('an admin port gets only GETs, and is never asked for the dump that holds its token', async () => {
    const requests = forwards.connections
      .filter(({ port }) => port === ADMIN)
      .flatMap(({ sent }) => Buffer.concat(sent).toString().split('\r\n\r\n').slice(0, -1))
      .map((request) => request.split(' '));
    expect(new Set(requests.map(([method]) => method))).toEqual(new Set(['GET']));
    const dumps = requests
      .map(([, path]) => new URL(path, 'x://x'))
      .filter(({ pathname }) => pathname === '/config_dump');
    expect(new Set(dumps.map(({ searchParams }) => searchParams.get('resource')))).toEqual(
      new Set(['dynamic_listeners', 'dynamic_endpoint_configs']),
    );
    expect(await web.envoy.admin('/config_dump')).toContain(CANARY.bootstrap);
    expect(receivedFrom('shop/web')).not.toContain(CANARY.bootstrap);
  });
});
