// The first hop: what the name means to this Pod.
import { isIP } from 'node:net';
import { curl, step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { isLoopback } from '../../model/calls/dialled.ts';
import { isWithin } from '../../model/calls/ends.ts';
import {
  declaredUpstreams,
  describeCallee,
  labelledCallee,
  meaningsOf,
  queryFor,
  type Callee,
  type ServiceName,
} from '../../model/calls/names.ts';
import { CHAINS, MESH_ENDPOINTS } from '../../sources/consul/chains.ts';
import { ADDRESS_HOLDERS } from '../../sources/kubernetes/call-ends.ts';
import { NAMESPACES } from '../../sources/kubernetes/workloads/index.ts';
import { failed, ok, unchecked } from '../step.ts';
import type { Address, Resolved } from './address.ts';
import { byPod, byService } from './backends.ts';
import { endpointsOf } from './questions.ts';
import { podAt, SERVICE_READ, serviceAt, type Tracing } from './tracing.ts';

const NAME = 'resolves';
/** Consul's own addresses for services. */
const VIRTUAL_RANGE = '240.0.0.0/4';
const MOST_ALIASES = 3;

export async function resolve(tracing: Tracing): Promise<Resolved> {
  const { host, port, bare } = tracing.dialled;
  // With a port it is something that an application dials, and no resolver knows Consul's labels.
  const callee = bare ? { name: host } : port === undefined && labelledCallee(host);
  return callee ? byName(callee, tracing) : byHost(host, tracing, MOST_ALIASES);
}

/** Where Consul has no such service, the name may be that of a Kubernetes Service. */
async function byName(callee: Callee, tracing: Tracing): Promise<Resolved> {
  const { caller, look } = tracing;
  const named = (each: Callee): Resolved => [
    ok(NAME, `${describeCallee(each)}, a name in Consul`),
    { via: 'name', callee: each },
  ];
  if (callee.peer || callee.datacenter || callee.foreign) return named(callee);
  if (declaredUpstreams(caller.mesh).some(({ name }) => name === callee.name)) return named(callee);
  const [chain, endpoints] = await Promise.all([look(CHAINS, callee, SERVICE_READ), endpointsOf(callee, tracing)]);
  if ((chain.known && !chain.value.plain) || endpoints?.length) return named(callee);
  const name = { namespace: caller.namespace, name: callee.name };
  const resolved = await byServiceName(name, tracing, MOST_ALIASES);
  const [, address] = resolved ?? [];
  if (!resolved || (!address && !resolved[0].failure)) return named(callee);
  return address?.pod?.mesh?.injected && address.callee ? named(address.callee) : resolved;
}

/** A resolver tries each search domain, until one of them gives an address. */
async function byHost(typed: string, tracing: Tracing, aliasesLeft: number): Promise<Resolved> {
  const host = tracing.caller.aliases.get(typed) ?? typed;
  if (isLoopback(host)) return [ok(NAME, 'the Pod itself'), { via: 'localhost', host }];
  if (isIP(host)) return byIp(host, tracing);
  const meanings = meaningsOf(host, tracing.caller);
  const fruitless: Resolved[] = [];
  for (const meaning of meanings) {
    if (meaning.in === 'pods') return byIp(meaning.ip, tracing);
    if (meaning.in !== 'kubernetes') return byConsulDns(meaning.in, meaning.callee, tracing);
    const resolved = await byServiceName(meaning, tracing, aliasesLeft);
    if (resolved?.[1]) return resolved;
    if (resolved) fruitless.push(resolved);
  }
  const last = meanings.findLast((each) => each.in === 'kubernetes');
  return fruitless.findLast(([{ failure }]) => !failure) ?? fruitless[0] ?? byUnknownHost(host, last, tracing);
}

/** Undefined if there is no such name. */
async function byServiceName(
  wanted: ServiceName,
  tracing: Tracing,
  aliasesLeft: number,
): Promise<Resolved | undefined> {
  const { namespace, name, hostname } = wanted;
  const read = await serviceAt(wanted, tracing.look);
  if (!read.known) return (await asConsulHasIt(wanted, tracing)) ?? [unchecked(NAME, read.why)];
  if (!read.value) return undefined;
  const { externalName } = read.value;
  if (externalName === undefined) return byService(read.value, hostname, tracing);
  if (hostname) return undefined;
  if (aliasesLeft > 0)
    return byHost(isIP(externalName) ? externalName : externalName.replace(/\.?$/, '.'), tracing, aliasesLeft - 1);
  const next = step('See what it has', sh`kubectl -n ${namespace} describe service ${name}`);
  return [failed(NAME, { why: `Service ${namespace}/${name} is one of a ring of ExternalNames`, next })];
}

/** Consul's entries name the Service through which they were registered. */
async function asConsulHasIt(
  { namespace, name, hostname }: ServiceName,
  tracing: Tracing,
): Promise<Resolved | undefined> {
  const endpoints = hostname ? undefined : await endpointsOf({ name }, tracing);
  const same = endpoints?.find(
    ({ instance }) => instance?.namespace === namespace && instance.kubernetesService === name,
  );
  const host = same?.virtual.find(({ address }) => !isWithin(address, VIRTUAL_RANGE))?.address;
  if (host === undefined) return undefined;
  return [ok(NAME, `Service ${namespace}/${name}, as Consul has it`), { via: 'cluster IP', host, callee: { name } }];
}

/** `meant` is the Service that it would be, if it is a name of this cluster at all. */
async function byUnknownHost(host: string, meant: ServiceName | undefined, { look }: Tracing): Promise<Resolved> {
  const [, domain] = /\.svc\.(.+?)\.?$/s.exec(host) ?? [];
  const labels = host.split('.').length;
  const namespace = meant && labels === 2 ? await look(NAMESPACES, meant.namespace, 'get on namespaces') : undefined;
  const isWhole = host.endsWith('.svc') || host.includes(`${meant?.name}.${meant?.namespace}.svc.`);
  const isOfCluster = labels === 1 || isWhole || (namespace?.known && namespace.value !== 'absent');
  if (meant && isOfCluster) {
    const { name, hostname } = meant;
    const next = step(
      'Dial NAME.NAMESPACE.svc, for one of these',
      sh`kubectl get services -A --field-selector ${`metadata.name=${name}`}`,
    );
    const why = `there is no ${hostname ? 'headless ' : ''}Service ${name} in namespace ${meant.namespace}`;
    return [failed(NAME, { why, next })];
  }
  // Most Pods' specs do not show the cluster's domain.
  if (domain) return [unchecked(NAME, `${domain} is not seen to be the cluster's domain: give NAME.NAMESPACE.svc`)];
  return [unchecked(NAME, `${host} is no name of this cluster, and is not looked up`), { via: 'outside', host }];
}

async function byIp(ip: string, tracing: Tracing): Promise<Resolved> {
  if (isWithin(ip, VIRTUAL_RANGE))
    return [unchecked(NAME, "it is one of Consul's virtual IPs: give NAME.virtual.consul")];
  const holder = await tracing.look(ADDRESS_HOLDERS, ip, 'list on services and pods in all namespaces');
  if (!holder.known) return [unchecked(NAME, holder.why)];
  const { service, pod } = holder.value;
  const resolved = service ? await byService(service, undefined, tracing) : pod && (await byPod(pod, tracing));
  return resolved ?? [ok(NAME, 'an address that no Service or Pod has'), { via: 'outside', host: ip }];
}

async function byConsulDns(
  kind: 'virtual' | 'service',
  callee: Callee,
  { caller, look, dialled }: Tracing,
): Promise<Resolved> {
  const what = `the ${kind === 'virtual' ? 'virtual IP' : 'instances'} of ${describeCallee(callee)}`;
  const result = caller.consulDns ? ok(NAME, what) : unchecked(NAME, `${what}, if the cluster's DNS forwards .consul`);
  if (kind === 'virtual') return [result, { via: 'virtual IP', callee }];
  if (callee.foreign) return [unchecked(NAME, 'it is in another Consul namespace or partition')];
  const instances = await look(MESH_ENDPOINTS, { ...callee, of: 'service' }, SERVICE_READ);
  if (!instances.known) return [unchecked(NAME, instances.why)];
  const first = instances.value.find(({ passing }) => passing);
  if (!first) {
    const next = step(
      `Start ${callee.name}, or fix its checks. Consul lists`,
      curl(`/v1/health/service/${encodeURIComponent(callee.name)}${queryFor(callee)}`),
    );
    return [
      failed(NAME, { why: `${describeCallee(callee)} has no passing instance, so its name has no address`, next }),
    ];
  }
  const { instance, address: host } = first;
  if (!instance) return [result, { via: 'outside', host }];
  const read = await podAt({ ...instance, name: instance.pod }, look);
  const address: Address = { via: 'Pod IP', host, callee, podPort: dialled.port };
  return [result, read.known && read.value ? { ...address, pod: read.value } : address];
}
