// What the first two hops of a call find: the address that a name stands for, and what carries a call to it.
import type { CallPod, CallService } from '../../model/calls/ends.ts';
import type { Callee } from '../../model/calls/names.ts';
import type { JudgedStep } from '../step.ts';

export interface Address {
  /** `name` is a service in Consul, however it is dialled. */
  readonly via: 'name' | 'virtual IP' | 'localhost' | 'cluster IP' | 'Pod IP' | 'outside';
  /** Of `outside`, it may be a name. */
  readonly host?: string;
  /** The service in Consul that it would stand for. */
  readonly callee?: Callee;
  readonly service?: CallService;
  /** How many of the Service's endpoints are ready. */
  readonly ready?: number;
  /** One Pod that is behind it, and the port on that Pod. */
  readonly pod?: CallPod;
  readonly podPort?: number;
  /** Only some of the Pods behind it have the transparent proxy. */
  readonly mixed?: boolean;
}

/** With no address, the call cannot be followed further. */
export type Resolved = readonly [JudgedStep, Address?];

export interface Route {
  /** Undefined where the call goes as plain TCP. */
  readonly callee?: Callee;
  /** The listener in the caller's Pod, if the call goes to one by its port. */
  readonly listener?: { readonly port: number; readonly host?: string; readonly path?: string; readonly tls?: boolean };
  /** What the transparent proxy knows it by. */
  readonly ip?: string;
  /** It goes to one Pod, or to a destination outside, and so follows no chain. */
  readonly form?: 'direct' | 'destination';
  /** A gateway divides the calls, and no counter that is read tells the shares apart. */
  readonly split?: boolean;
}

/** With no route, the call cannot be followed further. */
export type Routed = readonly [JudgedStep, Route?];
