// The mesh of 10,000 Pods that several sections share. Each of them leaves it as sound as it found it.
import { join } from 'node:path';
import { CLASS, CONTROLLER, GATEWAY, ROUTE } from '../lab/consul-k8s/api-gateways.ts';
import { registrations } from '../lab/consul-k8s/catalog.ts';
import { HOME } from '../lab/consul-k8s/deployed.ts';
import { DEFAULTS, INTENTIONS } from '../lab/consul-k8s/gateways.ts';
import { defaultSettings } from '../lab/consul-k8s/injection.ts';
import { CHART_GATEWAYS, gateway, GATEWAY_PORTS } from '../lab/consul-k8s/parts.ts';
import { condition, type Kind } from '../lab/consul-k8s/resources.ts';
import { eventually, objectPath, type Operator } from '../lab/index.ts';
import type { ReverseProxy } from '../lab/proxy.ts';
import { buildReleased } from '../released/build.ts';
import { inParallel, ownerOf, RunningMesh, type Workload } from './running-mesh.ts';

const PODS = 10_000;
const REPLICAS = 5;
const SERVICES = PODS / REPLICAS;
const SERVICES_A_NAMESPACE = 10;
/** A service calls those that come this much after it. */
const CALLED = [1, 7, 101];

const nameOf = (index: number): string => `app-${(index + SERVICES) % SERVICES}`;

export const WORKLOADS: readonly Workload[] = Array.from({ length: SERVICES }, (_, index) => ({
  namespace: `team-${Math.floor(index / SERVICES_A_NAMESPACE)}`,
  name: nameOf(index),
  replicas: REPLICAS,
  upstreams: CALLED.map((step, slot) => `${nameOf(index + step)}:${9000 + slot}`).join(),
}));
export const NAMESPACES = [...new Set(WORKLOADS.map(({ namespace }) => namespace))];

const holding = (...types: string[]) => ({ conditions: types.map((type) => condition(type, true, { reason: type })) });

async function declare(
  { lab: { api } }: RunningMesh,
  kind: Kind,
  { namespace, name }: { namespace?: string; name: string },
  spec: object,
  status: object = holding('Synced'),
): Promise<void> {
  await kind.report(api, await kind.apply(api, namespace, name, spec), status);
}

/** Each config entry is both a resource and in Consul. */
async function configure(mesh: RunningMesh, workload: Workload): Promise<void> {
  const { name } = workload;
  const callers = CALLED.map((step) => nameOf(WORKLOADS.indexOf(workload) - step));
  await declare(mesh, DEFAULTS, workload, { protocol: 'http' });
  await mesh.consul.put('/v1/config', { Kind: 'service-defaults', Name: name, Protocol: 'http' });
  const sources = callers.map((caller) => ({ name: caller, action: 'allow' }));
  await declare(mesh, INTENTIONS, workload, { destination: { name }, sources });
  for (const SourceName of callers) {
    const intention = { SourceName, DestinationName: name, Action: 'allow', SourceType: 'consul' };
    await mesh.consul.http('POST', '/v1/connect/intentions', intention);
  }
}

async function addChartGateway(mesh: RunningMesh, Kind: (typeof CHART_GATEWAYS)[number]): Promise<void> {
  const { api } = mesh.lab;
  const made = [];
  for (const object of gateway(Kind, defaultSettings.version)) {
    Object.assign(object.metadata ?? {}, { namespace: HOME });
    made.push(await api.create(object));
  }
  const top = made.at(-1);
  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1 };
  await api.patch(`${objectPath(top)}/status`, { status });
  const { metadata, spec } = top.spec.template;
  const own = { namespace: HOME, name: top.metadata.name, ownerReferences: [ownerOf(top)] };
  const pod = await mesh.startPod({ apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, ...own }, spec });
  const [body] = registrations(pod, top.metadata.name, true, { port: GATEWAY_PORTS[Kind][2] });
  const ID = pod.metadata.name;
  const Service = { ...body.Service, Kind, ID, Service: Kind };
  await mesh.consul.put('/v1/catalog/register', { ...body, Service, Check: { ...body.Check, ServiceID: ID } });
}

/** One API gateway, with a route to the first service of each namespace. */
async function addRoutes(mesh: RunningMesh): Promise<void> {
  await declare(mesh, CLASS, { name: 'consul' }, { controllerName: CONTROLLER }, holding('Accepted'));
  const parentRef = { namespace: HOME, name: 'edge' };
  const listeners = [{ name: 'http', port: 8080, protocol: 'HTTP', allowedRoutes: { namespaces: { from: 'All' } } }];
  await declare(mesh, GATEWAY, parentRef, { gatewayClassName: 'consul', listeners }, holding('Accepted', 'Programmed'));
  const parents = [{ controllerName: CONTROLLER, parentRef, ...holding('Accepted', 'ResolvedRefs') }];
  for (const workload of WORKLOADS.filter((_, index) => index % SERVICES_A_NAMESPACE === 0)) {
    const rules = [{ backendRefs: [{ name: workload.name, port: 80 }] }];
    await declare(mesh, ROUTE, workload, { parentRefs: [parentRef], rules }, { parents });
    const intention = { SourceName: 'edge', DestinationName: workload.name, Action: 'allow', SourceType: 'consul' };
    await mesh.consul.http('POST', '/v1/connect/intentions', intention);
  }
}

export async function startWholeMesh(): Promise<RunningMesh> {
  console.error(`creating a mesh of ${PODS} Pods`);
  const mesh = await RunningMesh.start(PODS);
  await inParallel([DEFAULTS, INTENTIONS, CLASS, GATEWAY, ROUTE], (kind) => kind.install(mesh.lab.api));
  await inParallel(NAMESPACES, (name) => mesh.addNamespace(name));
  await mesh.deployAll(WORKLOADS);
  await inParallel(WORKLOADS, (each) => configure(mesh, each));
  await inParallel(CHART_GATEWAYS, (kind) => addChartGateway(mesh, kind));
  await addRoutes(mesh);
  return mesh;
}

export async function untilSound(operator: Operator): Promise<void> {
  const isSound = async (): Promise<boolean> => {
    const status = await operator.status();
    if (status.summary !== 'No findings') throw new Error(JSON.stringify(status).slice(0, 3000));
    return true;
  };
  await eventually('a sound mesh', isSound, { timeoutMs: 180_000, intervalMs: 500 });
}

let started = 0;

/** As in a real install. It resolves once the operator has seen the whole mesh. */
export async function watchMesh(
  { lab, consul }: RunningMesh,
  version: 'now' | 'released',
  proxy?: ReverseProxy,
): Promise<Operator> {
  const operator = await lab.startOperator({
    name: `${version}-${started++}-${Date.now()}`,
    bundle: version === 'released' ? join(await buildReleased(), 'dist/main.js') : undefined,
    consulAddress: (proxy ?? consul).url,
    args: ['--leader-elect'],
  });
  await untilSound(operator);
  return operator;
}
