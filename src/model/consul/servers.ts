// Consul's own control plane: its servers, their certificates, and the tokens of logins.
import type { Settings } from '../settings.ts';
import type { Member } from './catalog.ts';

export interface Agent extends Member {
  /** A server's version, and the commit that it was built from. */
  readonly build?: string;
  /** What a server says of its part in Raft. `expected` is its bootstrap_expect. */
  readonly raft?: { readonly port: number; readonly expected: number | undefined; readonly votes: boolean };
  /** A server's gRPC ports, without TLS and with it. Before Consul 1.14 it does not say which is which. */
  readonly grpc?: { readonly plain: number | undefined; readonly tls: number | undefined };
}

/** The member list of each server that answered. */
export type AgentViews = readonly (readonly Agent[])[];

/** One entry of Raft's configuration. */
export interface Peer {
  /** HOST:PORT. */
  readonly address: string;
  /** Autopilot's word, which takes operator:read. */
  readonly health?: { readonly votes: boolean; readonly healthy: boolean };
}

export interface Certificate {
  readonly name: string;
  readonly issuer: string;
  /** By the wall clock. */
  readonly from: number;
  readonly until: number;
}

export interface ShownCertificate extends Certificate {
  readonly server: string;
  /** It signed the server's own, directly or not. */
  readonly authority: boolean;
}

/** A token that a Pod got by logging in. Its secret is never kept. */
export interface LoginToken {
  readonly accessor: string;
  readonly method: string;
  readonly createdAt: number;
  readonly namespace: string;
  readonly pod: string;
  readonly podUid: string | undefined;
}

/** The time between reads, as a multiple of the grace. A long grace does not make them rarer. */
export function pollMs({ graceMs }: Settings, gracePeriods: number): number {
  return Math.max(Math.min(graceMs, 60_000) * gracePeriods, 1000);
}

/** For what changes slowly, or is costly to read. */
export function slowPollMs(settings: Settings): number {
  return pollMs(settings, 5);
}
