// What is behind a Service or a Pod's address, and the name by which Consul knows that.
import { step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { isRedirected, type Backend, type CallPod, type CallService } from '../../model/calls/ends.ts';
import { targetOf } from '../../model/calls/ports.ts';
import { consulName, declaredNames } from '../../model/kubernetes/pod.ts';
import { ENTRIES_ON_NODE } from '../../sources/consul/places.ts';
import { BACKENDS } from '../../sources/kubernetes/call-ends.ts';
import { known, type Result } from '../../util/result.ts';
import { listOf } from '../../util/text.ts';
import { failed, ok, unchecked, type JudgedStep } from '../step.ts';
import type { Address, Resolved } from './address.ts';
import { podAt, PODS_READ, SERVICE_READ, type Look, type Tracing } from './tracing.ts';

const NAME = 'resolves';

/** Undefined if `hostname` names no Pod of a Service that is not meant for such names. */
export async function byService(
  service: CallService,
  hostname: string | undefined,
  tracing: Tracing,
): Promise<Resolved | undefined> {
  const { namespace, name, clusterIp, ports } = service;
  const { look, dialled } = tracing;
  const title = `Service ${namespace}/${name}`;
  const listed = await look(BACKENDS, service, `get on endpoints in ${namespace}`);
  if (!listed.known) return [unchecked(NAME, listed.why)];
  const backends = (listed.value ?? []).filter(
    (each) => !hostname || [each.hostname, each.ip.replaceAll('.', '-')].includes(hostname),
  );
  const ready = backends.filter((each) => each.ready).length;
  if (ready === 0 && clusterIp === undefined) {
    const why = `${title} is headless, and has no ready Pod${hostname ? ` named ${hostname}` : ''}, so its name has no address`;
    return [failed(NAME, { why, next: step('See what it has', sh`kubectl -n ${namespace} describe service ${name}`) })];
  }
  if (ready === 0 && hostname) return undefined;

  const deciding = await decidingPod(backends.slice(0, Math.min(ready || 1, PODS_READ)), namespace, look);
  if (!deciding.known) return [unchecked(NAME, deciding.why)];
  const { pod, host, mixed } = deciding.value;
  const callee = { name: (pod && (await nameOf(pod, name, tracing))) ?? name };
  const behind = { callee, service, ready, pod, mixed };
  if (clusterIp === undefined || hostname)
    return [ok(NAME, `the Pods of the headless ${title}`), { ...behind, via: 'Pod IP', host, podPort: dialled.port }];
  const port = ports.find(({ number, protocol }) => protocol === 'TCP' && number === (dialled.port ?? number));
  const podPort = port && targetOf(port, pod?.ports ?? []);
  return [ok(NAME, `${title} at ${clusterIp}`), { ...behind, via: 'cluster IP', host: clusterIp, podPort }];
}

/** During a rollout into the mesh, a Pod that demands a certificate decides. Else the first does. */
async function decidingPod(
  backends: readonly Backend[],
  namespace: string,
  look: Look,
): Promise<Result<Pick<Address, 'pod' | 'host' | 'mixed'>>> {
  const reads = await Promise.all(
    backends.map(async ({ pod }) => (pod ? podAt({ namespace, name: pod }, look) : known(null))),
  );
  const unread = reads.find((read) => !read.known);
  if (unread) return unread;
  const pods = reads.map((read) => (read.known && read.value) || undefined);
  const guarded = pods.map((pod) => pod !== undefined && isRedirected(pod));
  const index = Math.max(guarded.indexOf(true), 0);
  return known({ pod: pods[index], host: backends[index]?.ip, mixed: new Set(guarded).size > 1 });
}

export async function byPod(pod: CallPod, tracing: Tracing): Promise<Resolved> {
  const title = `Pod ${pod.namespace}/${pod.name}`;
  const name = await nameOf(pod, undefined, tracing);
  if (name === undefined && pod.mesh?.injected) return [unchecked(NAME, `${title}, whose entry in Consul is not seen`)];
  const callee = name === undefined ? undefined : { name };
  return [ok(NAME, title), { via: 'Pod IP', host: pod.address, callee, pod, podPort: tracing.dialled.port }];
}

/** Its own entries say, since the Service that is dialled need not be the one that registers it. */
async function nameOf({ mesh }: CallPod, service: string | undefined, { look }: Tracing): Promise<string | undefined> {
  if (!mesh?.injected) return undefined;
  const entries = mesh.nodeName ? await look(ENTRIES_ON_NODE, mesh.nodeName, SERVICE_READ) : undefined;
  const own = (entries?.known ? entries.value : []).filter(
    ({ namespace, pod, proxy }) => !proxy && namespace === mesh.namespace && pod === mesh.name,
  );
  const entry = own.find(({ kubernetesService }) => kubernetesService === service) ?? own[0];
  return entry?.service ?? (service === undefined ? declaredNames(mesh)[0] : consulName(mesh, service));
}

/** A sidecar goes by the address alone, so only a call that passes it by needs the Service to have the port. */
export function withPort(
  [result, address]: Resolved,
  { dialled: { port } }: Tracing,
  carried: boolean | undefined,
): JudgedStep {
  const service = address?.via === 'cluster IP' ? address.service : undefined;
  const numbers = service?.ports.flatMap(({ number, protocol }) => (protocol === 'TCP' ? number : [])) ?? [];
  if (!service || port === undefined || numbers.includes(port)) return result;
  const why = `Service ${service.name} has no port ${port}${numbers.length > 0 ? `, only ${listOf(numbers.map(String), 3)}` : ''}`;
  if (carried !== false) return unchecked(NAME, `${why}; a sidecar ignores the port`);
  const next = step(
    'Dial one of its ports, or add this one',
    sh`kubectl -n ${service.namespace} edit service ${service.name}`,
  );
  return failed(NAME, { why, next });
}
