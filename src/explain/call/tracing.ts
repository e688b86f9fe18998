// What each hop of a call starts from.
import type { Dialled } from '../../model/calls/dialled.ts';
import type { CallPod, CallService } from '../../model/calls/ends.ts';
import type { NamespacedName } from '../../model/kubernetes/custom-resource.ts';
import type { Settings } from '../../model/settings.ts';
import { CALL_PODS, CALL_SERVICES } from '../../sources/kubernetes/call-ends.ts';
import type { Lookup, Reading } from '../../sources/source.ts';
import type { Result } from '../../util/result.ts';

/** `right` is what to ask for, should the read be refused. */
export type Look = <Q, V>(lookup: Lookup<Q, V>, question: Q, right: string) => Promise<Result<V>>;

export interface Tracing {
  readonly dialled: Dialled;
  readonly caller: CallPod;
  /** The caller's name in Consul. */
  readonly source: string | undefined;
  readonly settings: Settings;
  /** Each question is read once. Nothing is known of Consul unless its token reads every service and node. */
  readonly look: Look;
  readonly get: Reading['get'];
}

export const SERVICE_READ = 'service:read and node:read in Consul';

/** Of one target or Service, so that one with hundreds costs no more. */
export const PODS_READ = 8;

export function podAt(place: NamespacedName, look: Look): Promise<Result<CallPod | null>> {
  return look(CALL_PODS, place, `get on pods in ${place.namespace}`);
}

export function serviceAt(place: NamespacedName, look: Look): Promise<Result<CallService | null>> {
  return look(CALL_SERVICES, place, `get on services in ${place.namespace}`);
}
