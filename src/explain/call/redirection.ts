// Why the transparent proxy does not carry a call: it never gets it, or has no filter chain for its address.
import { explainPod, step, type Step } from '../../api/advice.ts';
import { sh, type Command } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { joined } from '../../model/calls/dialled.ts';
import { exclusionOf, isBypassed, isRedirected } from '../../model/calls/ends.ts';
import { declaredUpstreams, type Callee, type DeclaredUpstream } from '../../model/calls/names.ts';
import { CHAINS } from '../../sources/consul/chains.ts';
import { POD_NETWORKS } from '../../sources/kubernetes/pods/network.ts';
import { unchecked, type JudgedStep, type StepFailure } from '../step.ts';
import type { Address } from './address.ts';
import { endpointsOf } from './questions.ts';
import { SERVICE_READ, type Tracing } from './tracing.ts';

function annotationsOf({ caller: { namespace, name } }: Tracing): Command {
  return sh`kubectl -n ${namespace} get pod ${name} -o 'jsonpath={.metadata.annotations}'`;
}

export function declare(entry: string, tracing: Tracing): Step {
  const prose = `Add ${entry} to its ${consulKey.upstreams}, and dial that port on localhost. It has`;
  return step(prose, annotationsOf(tracing));
}

function dialInstead(target: string, { caller }: Tracing, or = ''): Step {
  return step(`Dial ${target} instead${or}. To follow that call`, sh`${explainPod(caller)} --to ${target}`);
}

/** Why the call never meets the caller's sidecar, if it does not. A step, if that cannot be told. */
export async function bypassOf(
  { callee, host }: Address,
  tracing: Tracing,
): Promise<StepFailure | JudgedStep | undefined> {
  const { caller, dialled, look } = tracing;
  const { mesh } = caller;
  if (!mesh) {
    const next = step(`Annotate its Pod template with ${consulKey.inject}: "true". It has`, annotationsOf(tracing));
    return { why: 'the caller has no sidecar', next };
  }
  if (isRedirected(caller)) {
    const why = exclusionOf(caller, host, dialled.port);
    return why ? { why, next: step('Narrow the exclusion, which is among these', annotationsOf(tracing)) } : undefined;
  }
  const network = isBypassed(mesh) ? await look(POD_NETWORKS, mesh, 'get on pods') : undefined;
  if (network?.known && network.value?.unknownField)
    return unchecked('routed', `the CNI plugin is too old to mark a Pod that has spec.${network.value.unknownField}`);
  const proxy = `the transparent proxy ${mesh.redirection === 'off' ? 'is off' : 'never redirected it'}`;
  const upstream = declaredUpstreams(mesh).find((each) => each.name === callee?.name);
  if (upstream) return { why: proxy, next: dialInstead(`localhost:${upstream.port}`, tracing) };
  const next = declare(`${callee?.name ?? 'SERVICE'}:PORT`, tracing);
  return { why: `no upstream names ${callee?.name ?? host}, and ${proxy}`, next };
}

/** Redirected calls go to a listener that Consul gives only to a proxy that is registered as transparent. */
export async function withoutListener(tracing: Tracing): Promise<StepFailure | undefined> {
  const { source, caller } = tracing;
  const entries = source === undefined ? undefined : await endpointsOf({ name: source }, tracing);
  const own = entries?.find(({ instance }) => instance?.namespace === caller.namespace && instance.pod === caller.name);
  if (own?.transparent !== false || caller.mesh?.redirection === 'assumed') return undefined;
  return {
    why: 'its calls are redirected to a sidecar that is not registered as transparent, and so refuses them',
    next: step(
      'Give its Service a cluster IP or, if the transparent proxy was turned off, replace the Pod. See',
      sh`kubectl -n ${caller.namespace} get services`,
    ),
  };
}

/** Why the transparent proxy has no filter chain for this address, if it is seen to have none. */
export async function missOf(
  address: Address,
  upstream: DeclaredUpstream | undefined,
  tracing: Tracing,
): Promise<StepFailure | undefined> {
  const { via, callee, pod, service } = address;
  const { source } = tracing;
  if (!callee) return outside(address, tracing);
  // The Pods of a declared upstream can still be dialled directly.
  if (upstream && via !== 'Pod IP') {
    const why = `${upstream.name} is a declared upstream, which the transparent proxy leaves out`;
    return { why, next: dialInstead(`localhost:${upstream.port}`, tracing) };
  }
  if (!upstream && callee.name === source && !callee.peer && !callee.datacenter && (!service || pod?.mesh)) {
    const why = `${source} is the caller's own service, which the transparent proxy leaves out`;
    return { why, next: declare(`${source}:PORT`, tracing) };
  }
  return via === 'name' || via === 'virtual IP' ? undefined : unmatched(address, callee, tracing);
}

async function unmatched(address: Address, callee: Callee, tracing: Tracing): Promise<StepFailure | undefined> {
  const { via, host = '', pod, service } = address;
  const [chain, endpoints] = await Promise.all([
    tracing.look(CHAINS, callee, SERVICE_READ),
    endpointsOf(callee, tracing),
  ]);
  const isMatched =
    via === 'Pod IP'
      ? endpoints?.some((each) => each.address === host && each.dialedDirectly)
      : (chain.known && chain.value.addresses.includes(host)) ||
        endpoints?.some(({ virtual }) => virtual.some((each) => each.address === host));
  // Only Consul knows whether a Service with no Pods is a name for routes.
  if (isMatched || (!endpoints && !pod)) return undefined;
  const isMeshPod = pod ? pod.mesh !== undefined && !pod.mesh.systemPod : service === undefined;
  if (!isMeshPod) return outside(address, tracing);
  // The later hops tell of a Pod that is not registered.
  if (!endpoints || (endpoints.length === 0 && service !== undefined)) return undefined;
  const virtual = joined(`${callee.name}.virtual.consul`, tracing.dialled.port);
  if (via !== 'Pod IP')
    return { why: `Consul does not know ${host} as an address of ${callee.name}`, next: dialInstead(virtual, tracing) };
  const or = `, or set transparentProxy.dialedDirectly in the ServiceDefaults of ${callee.name}`;
  const why = `it dials a Pod's own address, and ${callee.name} is not dialedDirectly`;
  return { why, next: dialInstead(virtual, tracing, or) };
}

function outside({ host }: Address, { dialled }: Tracing): StepFailure {
  const next = step(
    'Give it a sidecar, or make it a destination behind a terminating gateway. The rule is in',
    sh`kubectl get meshes -A -o yaml`,
  );
  return { why: `${host ?? dialled.host} is outside the mesh`, next };
}
