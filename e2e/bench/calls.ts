// `explain --to` beside 100 Pods and beside 10,000, and the connections of `check --proxies`.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { startEnvoy, startXdsServer } from '../lab/envoy.ts';
import { bundle } from '../lab/operator.ts';
import { PortForwards } from '../lab/kubernetes/port-forward.ts';
import { REPLICAS } from './fleet.ts';
import { median, note, seconds, verdict } from './gauges.ts';
import { RunningMesh, type Workload } from './running-mesh.ts';

const ROUNDS = 5;
const ROUTED = 100;
const [ADMIN, INBOUND, UPSTREAM, APP] = [19_000, 20_000, 1234, 8080];

/** The first is alone in its namespace, and the second shares its own with all the other Pods. */
const CALLS = [
  { namespace: 'shop', caller: 'web', callee: 'api' },
  { namespace: 'crowd', caller: 'front', callee: 'back' },
] as const;
type Call = (typeof CALLS)[number];

/** A workload's replicas share one Envoy, and so do all the workloads of the namespace `many`. */
class SharedForwards extends PortForwards {
  override loopbackOf(pod: string): string {
    return super.loopbackOf(pod.startsWith('many/') ? 'shop/api' : pod.replace(/-.*/, ''));
  }
}

function workloads(namespace: string, count: number, replicas: number): Workload[] {
  return Array.from({ length: count }, (_, index) => ({ namespace, name: `${namespace}-${index}`, replicas }));
}

/** Two Envoys that carry five requests a second to a real server. */
async function startCall(mesh: RunningMesh, forwards: PortForwards, call: Call, held: Closers): Promise<void> {
  const { processes, addresses } = mesh.lab;
  const { namespace, caller, callee } = call;
  const [near, far] = [caller, callee].map((name) => forwards.loopbackOf(`${namespace}/${name}`));
  await mesh.deploy({ namespace, name: caller, replicas: 1, upstreams: `${callee}:${UPSTREAM}` });
  await mesh.deploy({ namespace, name: callee, replicas: 1, address: far });
  await mesh.consul.put('/v1/config', { Kind: 'service-defaults', Name: callee, Protocol: 'http' });

  const app = createHttpServer((_, reply) => reply.end());
  await once(app.listen(APP, far), 'listening');
  const xds = await startXdsServer({ host: addresses.next(), port: 8502 });
  const sidecar = (service: string, host: string) => ({ service, admin: { host, port: ADMIN }, xds: xds.address });
  const [protocol, listen] = ['http', { host: far, port: INBOUND }] as const;
  await startEnvoy(processes, {
    ...sidecar(callee, far),
    inbound: { protocol, listen, app: { host: far, port: APP } },
  });
  const upstream = { service: callee, protocol, endpoints: [listen], listen: { host: near, port: UPSTREAM } };
  await startEnvoy(processes, { ...sidecar(caller, near), upstreams: [upstream] });
  // A request that fails shows in the verdict.
  const traffic = setInterval(() => void fetch(`http://${near}:${UPSTREAM}`).catch(() => {}), 200);
  held.push(() => {
    clearInterval(traffic);
    xds.stop();
    app.close();
  });
}

type Closers = (() => unknown)[];

async function startMesh(pods: number, held: Closers): Promise<RunningMesh> {
  console.error(`creating ${pods} Pods and their catalog entries`);
  const mesh = await RunningMesh.start(pods);
  const forwards = new SharedForwards(mesh.lab);
  held.push(
    () => mesh.lab.stop(),
    () => forwards.stop(),
  );
  await forwards.start();
  for (const { namespace } of CALLS) await mesh.addNamespace(namespace);
  await mesh.deployAll(workloads('crowd', pods / REPLICAS, REPLICAS));
  for (const call of CALLS) await startCall(mesh, forwards, call, held);
  return mesh;
}

function timeExplain({ lab, consul }: RunningMesh, { namespace, caller, callee }: Call): Promise<number> {
  const env = { KUBECONFIG: lab.controlPlane.kubeconfig, CONSUL_HTTP_ADDR: consul.url };
  const words = [bundle, 'explain', `deploy/${caller}`, '-n', namespace, '--to', callee, '-o', 'json'];
  return seconds(async () => {
    const printed = await lab.processes.output('explain', process.execPath, words, { env });
    const { call, steps } = JSON.parse(printed);
    const isSound = call.verdict === 'works' && steps.every(({ result }: { result: string }) => result === 'ok');
    if (!isSound) throw new Error(`not every step has passed: ${printed}`);
  });
}

async function compare(small: RunningMesh, large: RunningMesh, call: Call, where: string): Promise<void> {
  const rounds: number[][] = [];
  while (rounds.length < ROUNDS) rounds.push([await timeExplain(small, call), await timeExplain(large, call)]);
  const [few, many] = [0, 1].map((side) => median(rounds.map((round) => round[side])));
  verdict(`explain --to beside 10,000 Pods in ${where}`, many, 5, ' s');
  verdict(`that, over the ${few.toFixed(2)} s beside 100`, many / few, 1.5);
}

async function addRoutes({ consul }: RunningMesh): Promise<void> {
  const resolver = { Kind: 'service-resolver', DefaultSubset: 'passing', Subsets: { passing: { OnlyPassing: true } } };
  for (const { name } of workloads('crowd', ROUTED, REPLICAS))
    await consul.put('/v1/config', { ...resolver, Name: name });
}

/** On a terminal, and through a relay that counts its connections to the API server. */
async function checkProxies({ lab, consul }: RunningMesh, count: number): Promise<void> {
  const { address, adminToken } = lab.controlPlane;
  let [open, most] = [0, 0];
  const relay = createServer({ noDelay: true }, (socket) => {
    most = Math.max(most, ++open);
    pipeline(socket, connect({ host: address, port: 6443, noDelay: true }), socket, () => open--);
  });
  await once(relay.listen(6444, address), 'listening');
  const kubeconfig = lab.controlPlane.writeKubeconfig('relayed', adminToken, `https://${address}:6444`);
  const env = { KUBECONFIG: kubeconfig, CONSUL_HTTP_ADDR: consul.url, NODE: process.execPath, BUNDLE: bundle };
  const words = ['-qec', '"$NODE" "$BUNDLE" check --proxies -n many', '/dev/null'];
  let shown = '';
  const time = await seconds(async () => (shown = await lab.processes.output('check', 'script', words, { env })));
  await once(relay.close(), 'close');
  if (!shown.includes(` ${count} sidecars`)) throw new Error(`not every sidecar was asked: ${shown.slice(-500)}`);
  const updates = shown.split('\rasking sidecars').length - 1;
  note(`check --proxies, ${count} workloads: ${time.toFixed(1)} s, ${most} connections, ${updates} lines of progress`);
}

export async function calls(): Promise<void> {
  const held: Closers = [];
  try {
    const [small, large] = [await startMesh(100, held), await startMesh(10_000, held)];
    await compare(small, large, CALLS[0], 'another namespace');
    await compare(small, large, CALLS[1], 'its own namespace');
    await addRoutes(large);
    verdict(`explain --to where ${ROUTED} other services have routes`, await timeExplain(large, CALLS[0]), 5, ' s');

    await small.addNamespace('many');
    const many = workloads('many', 400, 1);
    await small.deployAll(many.slice(0, 100));
    await checkProxies(small, 100);
    await small.deployAll(many.slice(100));
    await checkProxies(small, many.length);
  } finally {
    for (const close of held.toReversed()) await close();
  }
}
