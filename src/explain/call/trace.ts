// The hops of one call, as Kubernetes and Consul describe them. Nothing here asks a proxy.
import { step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { CALL_STEPS } from '../../api/steps.ts';
import type { Chain } from '../../model/calls/chain.ts';
import type { Callee } from '../../model/calls/names.ts';
import { SIDECAR_PORTS } from '../../model/calls/ports.ts';
import { isHttp } from '../../model/consul/config-entry.ts';
import { CHAINS, plainChain } from '../../sources/consul/chains.ts';
import { failed, ok, unchecked, worstOf, type JudgedStep } from '../step.ts';
import type { Address, Resolved, Route, Routed } from './address.ts';
import { withPort } from './backends.ts';
import { delivered } from './far-end.ts';
import { fromGateway, onListener } from './ingress.ts';
import { exists, hasPassing, hasReady } from './instances.ts';
import { legsOf, type Leg } from './legs.ts';
import { resolve } from './name.ts';
import { allowed } from './permission.ts';
import { route } from './route.ts';
import { SERVICE_READ, type Tracing } from './tracing.ts';
import { dnsFailure, reachable, toOutside, toPod } from './way.ts';

export interface Trace {
  readonly steps: readonly JudgedStep[];
  readonly address?: Address;
  readonly route?: Route;
  readonly chain?: Chain;
  readonly legs: readonly Leg[];
}

const NOT_THIS_FAR = 'the call is not followed this far';

export async function trace(tracing: Tracing): Promise<Trace> {
  if (tracing.caller.gateway) return onwards(await fromGateway(tracing.caller.gateway, tracing), tracing);
  const resolved = await resolve(tracing);
  const [, address] = resolved;
  return onwards([resolved, address ? await route(address, tracing) : [unchecked('routed', NOT_THIS_FAR)]], tracing);
}

async function onwards([resolved, [routed, way]]: [Resolved, Routed], tracing: Tracing): Promise<Trace> {
  const [, address] = resolved;
  const noDns = address && (await dnsFailure(address, tracing));
  const named = noDns ? failed('resolves', noDns) : withPort(resolved, tracing, way && way.callee !== undefined);
  const upTo = (steps: readonly JudgedStep[], why: string): Trace => ({
    steps: completed([named, routed, ...steps], why),
    address,
    route: way,
    legs: [],
  });
  if (!address || !way) return upTo([], NOT_THIS_FAR);
  const { callee, form } = way;
  if (!callee) return throughGateway(upTo(await plainSteps(address, tracing), 'the mesh does not carry it'), tracing);
  const read = await tracing.look(CHAINS, callee, SERVICE_READ);
  if (!read.known) return upTo([], read.why);

  const protocol = form === 'direct' ? 'tcp' : read.value.protocol;
  const chain = form || callee.foreign ? { ...plainChain(callee), protocol } : read.value;
  const legs = await legsOf(chain, form === 'direct' ? way.ip : undefined, tracing);
  const stepsOn = (some: readonly Leg[]): Promise<JudgedStep[]> =>
    Promise.all([
      form === 'destination' ? ok('exists', '') : exists(callee, chain, some, tracing),
      hasPassing(some, way, tracing),
      reachable(some, tracing),
      allowed(way, some, tracing),
      delivered(some, address, tracing),
    ]);
  const rest = await onEveryLeg(legs, stepsOn, tracing);
  return { steps: [named, withProtocol(routed, callee, chain, tracing), ...rest], address, route: way, chain, legs };
}

async function onEveryLeg(
  legs: readonly Leg[],
  stepsOn: (legs: readonly Leg[]) => Promise<JudgedStep[]>,
  { dialled: { http } }: Tracing,
): Promise<JudgedStep[]> {
  // A URL gives no headers, so a route that asks for some may not take it. One with a query may be just what it asks for.
  const taken = legs.filter(({ branch }) => !branch.perhaps || http?.query);
  const [steps, ofAll] = await Promise.all([stepsOn(taken), stepsOn(legs)]);
  // Where calls go more than one way, one that succeeds says nothing of the others.
  const isSpread = http ? taken.some(({ branch }) => branch.weight < 100) : legs.length > 1;
  return steps.map((each, index) => {
    if (each.failure) return isSpread ? failed(each.name, { ...each.failure, overruledBy: 'nothing' }) : each;
    const other = ofAll[index]?.failure;
    return other ? unchecked(each.name, `with other headers, ${other.why}`) : each;
  });
}

/** A sidecar reads the requests to an HTTP service. A gateway may end TLS itself. */
function withProtocol(routed: JudgedStep, { name }: Callee, { protocol }: Chain, tracing: Tracing): JudgedStep {
  if (routed.failure || !tracing.dialled.tls || tracing.caller.gateway || !isHttp(protocol)) return routed;
  return failed('routed', {
    why: `it speaks TLS, and the sidecar expects plain HTTP, since the protocol of ${name} is ${protocol}`,
    next: step('Dial http://, which the mesh encrypts, or make its protocol tcp', sh`kubectl get servicedefaults -A`),
    overruledBy: 'nothing',
  });
}

async function plainSteps(address: Address, tracing: Tracing): Promise<JudgedStep[]> {
  const { via, pod, podPort } = address;
  const { port } = tracing.dialled;
  return [
    hasReady(address),
    ...(pod && podPort ? [await toPod(pod, podPort, tracing)] : []),
    ...(via === 'outside' && port ? [await toOutside(address, port, tracing)] : []),
  ];
}

/** A gateway makes the rest of the call in its own name. The caller's proxy knows nothing of that part. */
async function throughGateway(first: Trace, tracing: Tracing): Promise<Trace> {
  const { pod, podPort } = first.address ?? {};
  if (!pod?.gateway || !podPort || SIDECAR_PORTS.has(podPort)) return first;
  const onward = { ...tracing, caller: pod, source: pod.gateway.name };
  const rest = await onwards(await onListener(pod.gateway, podPort, onward), onward);
  const steps = first.steps.map((near, index) => {
    const far = rest.steps[index] ?? near;
    if (near.name === 'resolves') return near;
    return near.name === 'routed' || near.failure ? worstOf([near, far], far) : far;
  });
  const split = rest.route?.split ?? rest.legs.some(({ branch }) => branch.weight < 100);
  return { ...first, steps, route: { ...first.route, split } };
}

export function completed(steps: readonly JudgedStep[], why: string): JudgedStep[] {
  return CALL_STEPS.map((name) => steps.find((each) => each.name === name) ?? unchecked(name, why));
}
