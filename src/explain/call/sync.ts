// Both proxies: whether each has what this call needs. A fault that the call does not meet is only noted.
import { isIP } from 'node:net';
import { step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { cureFor } from '../../checks/calls/proxy-stale.ts';
import { faultsOf, isClusterOf, type ProxyFault, type ProxyReading } from '../../model/calls/envoy.ts';
import { plainAddress } from '../../model/consul/catalog.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import type { Asked } from '../../sources/envoy/index.ts';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import { heardOf, whyUnheard } from '../proxies.ts';
import { failed, ok, unchecked, worstOf, type JudgedStep, type StepFailure } from '../step.ts';
import { isPassing, type Leg } from './legs.ts';
import type { Trace } from './trace.ts';
import type { Tracing } from './tracing.ts';

const NAME = 'proxies in sync';

export interface Heard {
  readonly near: readonly Asked[];
  readonly far: readonly (Asked & { readonly leg: Leg })[];
  /** Our datacenter, if Consul can be asked. */
  readonly here: string | undefined;
}

/** The fault that this call meets, or else what the proxy lacks for it. */
type Harm = ProxyFault | string | undefined;

export function inSync({ near, far, here }: Heard, trace: Trace, tracing: Tracing): JudgedStep {
  const isPermitted = trace.steps.some(({ name, result }) => name === 'allowed' && result === 'ok');
  // Whatever answers on a port that the proxy does not hold is something else, such as the caller itself.
  const missesProxy = trace.route?.listener && heardOf(near).some(({ said }) => !listenerFor(trace.route, said));
  const judge = (pod: Pod, said: ProxyReading, harmOf: (faults: ProxyFault[]) => Harm): JudgedStep => {
    const faults = faultsOf(said, SYSTEM_CLOCK.wall());
    const harm = harmOf(faults);
    const fault = typeof harm === 'object' ? harm : faults[0];
    if (harm === undefined)
      return ok(NAME, fault ? `Pod ${pod.name} ${fault.what}, and still has what this call needs` : '');
    const why = `the proxy of Pod ${pod.name} ${[fault?.what ?? [], typeof harm === 'string' ? harm : []].flat().join(', and ')}`;
    if (!fault && !isPermitted && !trace.route?.listener)
      return unchecked(NAME, `${why}, as when no intention allows it`);
    const overruledBy = near.length > 1 || far.length > 1 || missesProxy ? 'nothing' : 'a probe';
    return failed(NAME, { why, next: cureFor(fault ?? { kind: 'cut off' }, pod), overruledBy });
  };
  const nearHarm = (said: ProxyReading, faults: readonly ProxyFault[]): Harm =>
    said.connected === false && waitsForDns(trace, tracing)
      ? "so stalls the Pod's DNS"
      : outboundHarm(said, faults, trace, here);
  const steps = [
    ...heardOf(near).map(({ pod, said }) => judge(pod, said, (faults) => nearHarm(said, faults))),
    ...heardOf(far).map(({ pod, said }) => judge(pod, said, (faults) => inboundHarm(said, faults))),
  ];
  const why = whyUnheard([...near, ...far]);
  const note = steps.find(({ detail }) => detail)?.detail;
  const sound = ok(NAME, note ?? (far.length > 0 ? "the caller's and the callee's" : "the caller's"));
  return worstOf([...steps, ...(why ? [unchecked(NAME, why)] : [])], sound);
}

/** Each query waits 5 s for the sidecar, once for every search domain. A name that ends in a dot takes one query. */
function waitsForDns({ route, address }: Trace, { caller, dialled: { host } }: Tracing): boolean {
  const isLookedUp = !isIP(host) && !route?.listener && !caller.aliases.has(host) && address?.via !== 'name';
  return caller.consulDns && isLookedUp && (!host.endsWith('.') || host.endsWith('.consul.'));
}

/** The active listener that takes this call: on the port that is dialled, or the one for redirected calls. */
function listenerFor(
  route: Trace['route'],
  { listeners }: ProxyReading,
): ProxyReading['listeners'][number] | undefined {
  const wanted = route?.listener?.port;
  return listeners.find(({ port, role, active }) => active && (wanted ? port === wanted : role === 'outbound'));
}

function outboundHarm(
  said: ProxyReading,
  faults: readonly ProxyFault[],
  { route, legs, steps }: Trace,
  here: Heard['here'],
): Harm {
  if (!route?.callee) return undefined;
  const wanted = route.listener?.port;
  const listener = listenerFor(route, said);
  const fault = faults.find(({ kind, port }) => kind === 'expired' || (!listener && wanted && port === wanted));
  // What Consul itself does not give a proxy is no fault of the proxy.
  if (fault || legs.length === 0 || steps.some(({ failure }) => failure)) return fault;
  if (!listener) return `has no listener ${wanted ? `on port ${wanted}` : 'for redirected calls'}`;
  if (route.form) return undefined;
  if (route.ip && !listener.matches.has(route.ip)) return `has no route for ${route.ip}`;
  return legs.flatMap((leg) => staleHosts(said, leg, here) ?? [])[0];
}

/** Consul was read a moment before, so while a proxy is connected only a complete difference counts. */
function staleHosts({ hosts, connected }: ProxyReading, leg: Leg, here: Heard['here']): string | undefined {
  const { target, branch, endpoints } = leg;
  // The hosts of a target elsewhere may be gateways.
  if (!endpoints.known || !isPassing(leg) || branch.targets.some(({ peer, datacenter }) => peer || datacenter))
    return undefined;
  const clusters = [...hosts].filter(
    ([name]) => isClusterOf(name, branch.targets[0], here) && !name.startsWith('passthrough~'),
  );
  if (clusters.length === 0) return `has no cluster for ${branch.targets[0].name}`;
  const own = clusters.flatMap(([, each]) => each);
  const passing = new Set(endpoints.value.flatMap((each) => (each.passing ? plainAddress(each.address) : [])));
  const old = own.find(({ address, healthy }) => healthy && !passing.has(plainAddress(address)));
  const hasAny = own.some(
    ({ address, healthy }) => passing.has(plainAddress(address)) && (healthy || connected !== false),
  );
  if (old && (!hasAny || connected === false)) return `still sends calls for ${target.name} to ${old.address}`;
  return hasAny ? undefined : `has none of the passing instances of ${target.name}`;
}

function inboundHarm({ listeners }: ProxyReading, faults: readonly ProxyFault[]): Harm {
  const inbound = listeners.find(({ role, active }) => role === 'inbound' && !active);
  return faults.find(({ kind, port }) => kind === 'expired' || (port !== undefined && port === inbound?.port));
}

/** Consul lists a terminating gateway for a service that it has no certificate for. Only the gateway knows. */
export function unservedBy({ far, here }: Heard): StepFailure | undefined {
  const lacking = heardOf(far).find(
    ({ said, leg: { target, ends }, pod }) =>
      ends.some(({ endpoint }) => endpoint.kind === 'terminating-gateway' && endpoint.instance?.pod === pod.name) &&
      ![...said.hosts.keys()].some((cluster) => isClusterOf(cluster, target, here)),
  );
  if (!lacking) return undefined;
  const { name } = lacking.leg.target;
  return {
    why: `the terminating gateway ${lacking.pod.name} does not serve ${name}: it gets no certificate without service:write on it`,
    next: step(
      `Give the gateway's ACL role a policy with service "${name}" { policy = "write" }. The roles are`,
      sh`consul acl role list`,
    ),
  };
}
