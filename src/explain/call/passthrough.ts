// What becomes of a call that the mesh does not carry.
import { isIP } from 'node:net';
import { step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { isRedirected } from '../../model/calls/ends.ts';
import { hasPort } from '../../model/calls/ports.ts';
import { CONFIG_ENTRIES } from '../../sources/consul/config-entries.ts';
import { failed, ok, unchecked, type StepFailure } from '../step.ts';
import type { Address, Routed } from './address.ts';
import { endpointsOf, settingOf } from './questions.ts';
import { SERVICE_READ, type Tracing } from './tracing.ts';

const NAME = 'routed';

export const UNALLOWED: StepFailure = {
  why: 'no intention allows it',
  next: step('See', sh`kubectl get serviceintentions -A`),
};

/** What no filter chain takes goes on as it is, unless the mesh forbids that. */
export async function passedThrough(address: Address, cause: StepFailure, tracing: Tracing): Promise<Routed> {
  const mesh = await tracing.look(CONFIG_ENTRIES, 'mesh', SERVICE_READ);
  if (mesh.known && mesh.value.some(({ TransparentProxy }) => TransparentProxy?.MeshDestinationsOnly)) {
    const why = `${cause.why}, and the Mesh has meshDestinationsOnly`;
    const mayBeExcluded = isUnresolved(address) && tracing.caller.excluded.ranges.length > 0;
    return [
      mayBeExcluded ? unchecked(NAME, `${why}, but its address may be excluded`) : failed(NAME, { ...cause, why }),
    ];
  }
  const [result, route] = await plainly(address, cause, tracing);
  return [
    mesh.known || !route ? result : unchecked(NAME, `passed through, unless the Mesh forbids it: ${mesh.why}`),
    route,
  ];
}

export function isUnresolved({ via, host = '' }: Address): boolean {
  return via === 'outside' && isIP(host) === 0;
}

/** Plain TCP gets to anything but the port on which a sidecar demands a certificate. */
export async function plainly(address: Address, cause: StepFailure, tracing: Tracing): Promise<Routed> {
  const { via, podPort, callee, mixed } = address;
  const plain = (note = ''): Routed => [ok(NAME, `as plain TCP${note}: ${cause.why}`), {}];
  if (via === 'name' || via === 'virtual IP') return [failed(NAME, cause)];
  if (!isGuarded(address, tracing)) return plain();
  const endpoints = await endpointsOf(callee, tracing);
  if (!endpoints) return [unchecked(NAME, `${cause.why}, so only a permissive callee takes it`)];
  // Consul leaves this setting out of its entries, even merged ones. It opens only a transparent proxy's own port.
  const isPermissive =
    endpoints.some(({ appPort, transparent }) => transparent !== false && appPort === (podPort ?? appPort)) &&
    (await settingOf(callee?.name, (entry) => entry.MutualTLSMode, tracing)) === 'permissive';
  if (isPermissive) return plain(', to a permissive callee');
  const why = `${cause.why}, so the callee's sidecar gets plain TCP and closes it`;
  return [failed(NAME, { ...cause, why, overruledBy: mixed ? 'nothing' : 'a probe' })];
}

function isGuarded({ via, pod, podPort, service, callee }: Address, { caller }: Tracing): boolean {
  if (!pod) return !service && callee !== undefined;
  // What a Pod sends to its own address never comes in from the network.
  if (via === 'Pod IP' && pod.uid === caller.uid) return false;
  return isRedirected(pod) && !hasPort(pod.excluded.inboundPorts, podPort);
}
