// The way: the peers, datacenters, gateways and NetworkPolicies between the two ends.
import { isIP } from 'node:net';
import { step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { describeTarget } from '../../model/calls/chain.ts';
import type { CallPod } from '../../model/calls/ends.ts';
import {
  blockageOf,
  blockageOfDns,
  blockageToOutside,
  type Blockage,
  type NetworkPolicy,
  type PolicyEnd,
} from '../../model/calls/network-policy.ts';
import { NAMESPACE_LABELS, NETWORK_POLICIES } from '../../sources/kubernetes/network-policies.ts';
import { unique } from '../../util/collections.ts';
import type { Result } from '../../util/result.ts';
import { listOf } from '../../util/text.ts';
import { failed, ok, unchecked, worstOf, worstOfPods, type JudgedStep, type StepFailure } from '../step.ts';
import type { Address } from './address.ts';
import { farPodsOf, isPassing, type Leg } from './legs.ts';
import type { Tracing } from './tracing.ts';

const NAME = 'reachable';
const OPEN = ok(NAME, 'no NetworkPolicy is in the way');

export async function reachable(legs: readonly Leg[], tracing: Tracing): Promise<JudgedStep> {
  const far = farPodsOf(legs);
  const places = legs.map(toPlace);
  const policies = await Promise.all(far.map(({ pod, endpoint }) => toPod(pod, endpoint.port, tracing)));
  const gateways = far.flatMap(({ pod: { gateway } }) => (gateway ? `${gateway.kind} ${gateway.name}` : []));
  const through = unique([...gateways, ...places.flatMap(({ detail }) => detail || [])]);
  const open = through.length > 0 ? ok(NAME, `through ${listOf(through, 2)}`) : OPEN;
  return worstOf([...places, worstOfPods(policies, open)], open);
}

function toPlace(leg: Leg): JudgedStep {
  const { crossing, ends, endpoints } = leg;
  if (crossing?.failure) return failed(NAME, crossing.failure);
  if (!isPassing(leg))
    return unchecked(NAME, endpoints.known ? `${describeTarget(leg.target)} has nothing to reach` : endpoints.why);
  if (crossing) return crossing;
  const away = ends.flatMap(({ pod, endpoint }) => (pod === 'elsewhere' ? endpoint : []));
  if (away[0]) {
    const where = `${away[0].address} on node ${away[0].node.name}`;
    const share = away.length < ends.length ? 'some calls go' : 'it goes';
    return unchecked(NAME, `needs a flat network: ${share} straight to a Pod of another cluster, at ${where}`);
  }
  return ends.some(({ pod }) => typeof pod === 'object')
    ? ok(NAME, '')
    : unchecked(NAME, 'no Pod of it can be read, so neither can its NetworkPolicies');
}

function policiesIn(namespace: string, { look }: Tracing): Promise<Result<readonly NetworkPolicy[]>> {
  return look(NETWORK_POLICIES, namespace, `list on networkpolicies in ${namespace}`);
}

export async function toPod(pod: CallPod, port: number, tracing: Tracing): Promise<JudgedStep> {
  const { caller, look } = tracing;
  if (pod.uid === caller.uid) return OPEN;
  const lists = await Promise.all(unique([caller.namespace, pod.namespace]).map((each) => policiesIn(each, tracing)));
  const policies = lists.flatMap((each) => (each.known ? each.value : []));
  if (policies.length > 0 && (caller.hostNetwork || pod.hostNetwork))
    return unchecked(NAME, "what NetworkPolicies do to a Pod on the host's network depends on the CNI plugin");
  const endOf = async (each: CallPod): Promise<PolicyEnd> => {
    const labels = policies.length > 0 ? await look(NAMESPACE_LABELS, each.namespace, 'get on namespaces') : undefined;
    return { ...each, namespaceLabels: labels?.known ? labels.value : undefined };
  };
  const blockage = blockageOf(policies, await endOf(caller), await endOf(pod), port);
  const whose = pod.mesh && !pod.mesh.systemPod && port >= 20_000 ? ", the callee's sidecar" : '';
  if (blockage) return failed(NAME, failureOf(blockage, `TCP port ${port}`, whose));
  const unread = lists.flatMap((each) => (each.known ? [] : unchecked(NAME, each.why)));
  return worstOf(unread, OPEN);
}

export async function toOutside({ host = '' }: Address, port: number, tracing: Tracing): Promise<JudgedStep> {
  const policies = await policiesIn(tracing.caller.namespace, tracing);
  if (!policies.known) return unchecked(NAME, policies.why);
  const blockage = blockageToOutside(policies.value, tracing.caller, isIP(host) ? host : undefined, port);
  return blockage ? failed(NAME, failureOf(blockage, `TCP port ${port}`, ' outside the cluster')) : OPEN;
}

/** Why the caller cannot look a name up, if it has to and cannot. */
export async function dnsFailure({ via }: Address, tracing: Tracing): Promise<StepFailure | undefined> {
  const { caller, dialled } = tracing;
  const isLocal = caller.aliases.has(dialled.host) || (caller.consulDns && /\.consul\.?$/.test(dialled.host));
  if (via === 'name' || via === 'localhost' || caller.gateway || isLocal || isIP(dialled.host)) return undefined;
  const policies = await policiesIn(caller.namespace, tracing);
  const blockage = policies.known ? blockageOfDns(policies.value, caller) : undefined;
  return blockage && failureOf(blockage, 'UDP port 53', ", the cluster's DNS");
}

function failureOf({ direction, policies }: Blockage, port: string, whose: string): StepFailure {
  const [{ namespace, name }] = policies;
  const names = policies.map((each) => each.name);
  return {
    why: `NetworkPolicy ${listOf(names, 2)} allows no ${direction} to ${port}${whose}`,
    next: step(
      `Allow this caller ${port} in its ${direction} rules`,
      sh`kubectl -n ${namespace} edit networkpolicy ${name}`,
    ),
    // Not every network enforces them.
    overruledBy: 'any traffic',
  };
}
