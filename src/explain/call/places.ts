// The way to a peer or another datacenter, and the mesh gateways on it.
import { curl, step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { ChainTarget } from '../../model/calls/chain.ts';
import { MESH_ENDPOINTS } from '../../sources/consul/chains.ts';
import { DATACENTERS, MESH_GATEWAYS, PEERING_STATES } from '../../sources/consul/places.ts';
import { listOf } from '../../util/text.ts';
import { failed, ok, unchecked, worstOf, type JudgedStep } from '../step.ts';
import { settingOf } from './questions.ts';
import { SERVICE_READ, type Tracing } from './tracing.ts';

const NAME = 'reachable';

export interface Crossing extends JudgedStep {
  /** The caller's proxy has no host for it, and so goes on to its failover. */
  readonly hostless?: boolean;
}

/** An upstream may name our own datacenter. */
export async function placed(target: ChainTarget, { look }: Tracing): Promise<ChainTarget> {
  const datacenters = target.datacenter ? await look(DATACENTERS, undefined, SERVICE_READ) : undefined;
  return datacenters?.known && datacenters.value[0] === target.datacenter
    ? { ...target, datacenter: undefined }
    : target;
}

/** Undefined for a target that is here. */
export async function crossingTo(target: ChainTarget, tracing: Tracing): Promise<Crossing | undefined> {
  const { peer, datacenter } = target;
  if (!peer && !datacenter) return undefined;
  const link = peer ? await toPeer(peer, tracing) : await toDatacenter(target, tracing);
  if (link.failure) return { ...link, hostless: true };
  // An upstream in a peer has no chain to carry its mode.
  const mode = target.gatewayMode ?? (await settingOf(tracing.source, (entry) => entry.MeshGateway?.Mode, tracing));
  const places = [
    ...(mode === 'local' ? [undefined] : []),
    ...(datacenter && (mode === 'local' || mode === 'remote') ? [datacenter] : []),
  ];
  const gateways = await Promise.all(places.map((place, index) => throughGateways(place, index === 0, tracing)));
  return worstOf([...gateways, link], ok(NAME, `${places.length > 0 ? 'mesh gateways to ' : ''}${link.detail}`));
}

const UNKNOWN_PLACE = 'Correct the name, or connect the two clusters. Consul knows';

async function toPeer(peer: string, { look }: Tracing): Promise<JudgedStep> {
  const state = await look(PEERING_STATES, peer, 'peering:read in Consul');
  if (!state.known) return unchecked(NAME, state.why);
  if (state.value === null)
    return failed(NAME, { why: `Consul has no peer ${peer}`, next: step(UNKNOWN_PLACE, curl('/v1/peerings?pretty')) });
  return state.value === 'ACTIVE'
    ? ok(NAME, `peer ${peer}`)
    : unchecked(NAME, `the peering with ${peer} is ${state.value}, so its instances may be out of date`);
}

async function toDatacenter(target: ChainTarget, { look }: Tracing): Promise<JudgedStep> {
  const { datacenter = '' } = target;
  const next = step(UNKNOWN_PLACE, sh`consul catalog datacenters`);
  const all = await look(DATACENTERS, undefined, SERVICE_READ);
  if (all.known && !all.value.includes(datacenter))
    return failed(NAME, { why: `Consul knows no datacenter ${datacenter}, only ${listOf(all.value, 3)}`, next });
  const endpoints = await look(MESH_ENDPOINTS, target, SERVICE_READ);
  // A proxy keeps the hosts that it last had, and they may still answer.
  return !endpoints.known && /no path to datacenter/i.test(endpoints.why)
    ? failed(NAME, { why: `Consul has no path to ${datacenter}`, next, overruledBy: 'any traffic' })
    : ok(NAME, `datacenter ${datacenter}`);
}

/** A proxy takes the first gateways for healthy while what is behind them is, whatever their own checks say. */
async function throughGateways(datacenter: string | undefined, isFirst: boolean, { look }: Tracing): Promise<Crossing> {
  const gateways = await look(MESH_GATEWAYS, datacenter, SERVICE_READ);
  if (!gateways.known) return unchecked(NAME, gateways.why);
  if (gateways.value.some(({ passing }) => passing)) return ok(NAME, '');
  const why = `it goes through a mesh gateway, and ${datacenter ?? 'this datacenter'} has none that passes`;
  const next = step('Start one there, or fix its Pods', sh`kubectl get pods -A -l component=mesh-gateway`);
  return { ...failed(NAME, { why, next }), hostless: isFirst && gateways.value.length === 0 };
}
