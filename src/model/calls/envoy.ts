// What a proxy says of itself. Only these facts are kept of Envoy's replies, which may hold a token.
import { count } from '../../util/text.ts';
import type { ChainTarget } from './chain.ts';

/** The sidecar of a Pod's second service has the next port. */
export const ADMIN_PORT = 19_000;

export interface EnvoyListener {
  readonly role: 'inbound' | 'outbound' | 'other';
  readonly port: number;
  readonly active: boolean;
  /** Why Envoy refused its last change, if it did. */
  readonly rejected: 'port taken' | 'invalid' | undefined;
  /** The addresses and TLS names that its filter chains match. */
  readonly matches: ReadonlySet<string>;
}

/** By how much each counter of one cluster has risen. */
export type Rises = Readonly<Record<string, number | undefined>>;

export interface ProxyReading {
  /** Undefined if it has never had a stream. */
  readonly connected: boolean | undefined;
  /** It refused some change while we watched. */
  readonly rejecting: boolean;
  readonly certificate: { readonly from: number; readonly until: number } | undefined;
  readonly listeners: readonly EnvoyListener[];
  /** Of the clusters that were asked for. */
  readonly hosts: ReadonlyMap<string, readonly { readonly address: string; readonly healthy: boolean }[]>;
  /** By cluster. Counters run from Envoy's start, so only a rise is evidence. */
  readonly rises: ReadonlyMap<string, Rises>;
  /** The calls that its intentions refused while we watched. */
  readonly denied: number;
  /** The requests that it had no route for. */
  readonly unrouted: number;
  /** Requests whose route led to a cluster that the proxy does not have. */
  readonly clusterless?: number;
}

/** The cluster of a sidecar's own application. */
export const LOCAL_APP = 'local_app';

export interface ClusterName {
  /** The service, after its subset or a destination's address if it has one. */
  readonly label: string;
  readonly service: string;
  /** A datacenter or a peer. */
  readonly place: string;
  readonly isPeer: boolean;
}

/** Consul names a cluster `[PREFIX~][SUBSET.]SERVICE.NAMESPACE[.PARTITION].PLACE.KIND.TRUST.consul`. */
export function parseCluster(name: string): ClusterName | undefined {
  const [domain, , kind = '', place, ...rest] = name.replace(/^.*~/s, '').split('.').toReversed();
  const labels = rest.slice(kind === 'internal-v1' ? 2 : 1);
  const [service] = labels;
  if (domain !== 'consul' || !/^(internal(-v1)?|external|query)$/.test(kind) || !place || !service) return undefined;
  return { label: labels.toReversed().join('.'), service, place, isPeer: kind === 'external' };
}

/** Failover, a destination and a call to one Pod each have clusters of their own, named after the same target. */
export function isClusterOf(
  cluster: string,
  { name, subset, peer, datacenter }: ChainTarget,
  here: string | undefined,
): boolean {
  const parsed = parseCluster(cluster);
  if (!parsed || parsed.isPeer !== (peer !== undefined)) return false;
  if (parsed.place !== (peer ?? datacenter ?? here ?? parsed.place)) return false;
  const isDestination = parsed.label.startsWith('destination.') && parsed.label.endsWith(`.${name}`);
  return isDestination || parsed.label === (subset ? `${subset}.${name}` : name);
}

export interface ProxyFault {
  readonly kind: 'cut off' | 'rejected' | 'port taken' | 'expired' | 'expiring';
  /** It follows "the sidecar". */
  readonly what: string;
  /** Of the listener that was rejected. */
  readonly port?: number;
}

/** The worst comes first. */
export function faultsOf({ connected, rejecting, certificate, listeners }: ProxyReading, now: number): ProxyFault[] {
  const faults: ProxyFault[] = [];
  const leftMs = certificate ? certificate.until - now : Infinity;
  if (leftMs <= 0) faults.push({ kind: 'expired', what: 'has a certificate that has expired' });
  if (connected === false) faults.push({ kind: 'cut off', what: "is cut off from Consul's servers" });
  for (const { port, rejected } of listeners.filter((each) => each.rejected)) {
    faults.push(
      rejected === 'port taken'
        ? { kind: rejected, what: `cannot listen on port ${port}, which is taken`, port }
        : { kind: 'rejected', what: `rejects Consul's configuration for port ${port}`, port },
    );
  }
  if (rejecting && !listeners.some(({ rejected }) => rejected))
    faults.push({ kind: 'rejected', what: "rejects Consul's configuration" });
  // Consul renews a certificate before nine tenths of its life are over.
  if (certificate && leftMs > 0 && leftMs < (certificate.until - certificate.from) / 10) {
    const left = count(Math.ceil(leftMs / 3_600_000), 'hour');
    faults.push({ kind: 'expiring', what: `has a certificate that was not renewed, and ends within ${left}` });
  }
  return faults;
}
