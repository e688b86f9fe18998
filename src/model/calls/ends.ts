// The Pods and Services at either end of a call.
import ipaddr from 'ipaddr.js';
import type { Pod, Port } from '../kubernetes/pod.ts';
import type { Labels } from '../kubernetes/selector.ts';
import type { Service } from '../kubernetes/service.ts';
import { hasPort } from './ports.ts';

export interface CallPod {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly address: string | undefined;
  readonly hostNetwork: boolean;
  readonly finished: boolean;
  readonly ports: readonly Port[];
  /** Undefined if it has no proxy. */
  readonly mesh: Pod | undefined;
  readonly gateway: Pod['gateway'];
  /** That of its first application container, if its spec says. */
  readonly user: number | undefined;
  /** The domains that its resolver tries. */
  readonly searches: readonly string[];
  /** Its hostAliases, by name. */
  readonly aliases: ReadonlyMap<string, string>;
  /** Its sidecar answers for `.consul`. */
  readonly consulDns: boolean;
  /** What the transparent proxy leaves alone. */
  readonly excluded: Readonly<Record<'inboundPorts' | 'outboundPorts' | 'ranges' | 'users', readonly string[]>>;
}

export interface CallService extends Pick<Service, 'namespace' | 'name' | 'ports'> {
  /** Undefined if it is headless, or an ExternalName. */
  readonly clusterIp: string | undefined;
  readonly externalName: string | undefined;
}

/** One address in a Service's Endpoints. */
export interface Backend {
  readonly ip: string;
  readonly ready: boolean;
  readonly hostname?: string;
  readonly pod?: string;
}

export function isRedirected({ mesh }: CallPod): boolean {
  return mesh !== undefined && !mesh.systemPod && mesh.redirection !== 'off' && !isBypassed(mesh);
}

/** The CNI plugin should have redirected it, and did not. */
export function isBypassed(pod: Pod): boolean {
  return pod.failures?.redirection?.state === 'bypassed';
}

/** Why a call from a redirected Pod never meets its sidecar, if it does not. */
export function exclusionOf({ excluded, user }: CallPod, ip: string | undefined, port?: number): string | undefined {
  if (hasPort(excluded.outboundPorts, port)) return `port ${port} is excluded from the transparent proxy`;
  if (excluded.ranges.some((range) => isWithin(ip, range))) return `${ip} is excluded from the transparent proxy`;
  return excluded.users.includes(String(user)) ? `user ${user} is excluded from the transparent proxy` : undefined;
}

/** The range may be one address. */
export function isWithin(address: string | undefined, range: string): boolean {
  if (address === range) return true;
  if (address === undefined || !ipaddr.isValid(address) || !ipaddr.isValidCIDR(range)) return false;
  const [ip, cidr] = [ipaddr.process(address), ipaddr.parseCIDR(range)];
  return ip.kind() === cidr[0].kind() && ip.match(cidr);
}
