// How calls fared, from the rise of Envoy's counters.
import { groupBy, sumOf } from '../../util/collections.ts';
import { HIDDEN, holdsSecret } from '../../util/secrets.ts';
import { count } from '../../util/text.ts';
import { parseCluster, type ProxyReading, type Rises } from './envoy.ts';

/** A failure with a cause in TLS counts as a failure to connect too, so the more exact causes come first. */
const CAUSES = [
  ['no healthy host', ['upstream_cx_none_healthy']],
  ['TLS', ['ssl.fail_verify_san', 'ssl.fail_verify_error', 'ssl.connection_error']],
  ['overflow', ['upstream_cx_overflow', 'upstream_rq_pending_overflow']],
  ['connect', ['upstream_cx_connect_fail']],
  ['timeout', ['upstream_rq_timeout', 'upstream_rq_per_try_timeout']],
] as const;

export type FailureCause = (typeof CAUSES)[number][0] | 'denied' | 'not listening' | 'no backend' | '5xx';

const WORDS: Readonly<Record<FailureCause, string>> = {
  'no healthy host': 'the sidecar has no healthy host',
  TLS: 'the TLS handshake fails',
  overflow: 'a circuit breaker overflows',
  connect: 'the sidecar cannot connect',
  timeout: "they outlast the route's timeout",
  denied: 'an intention denies them',
  'not listening': 'nothing listens on the registered port of 127.0.0.1',
  'no backend': 'the gateway cannot connect to what is behind it',
  '5xx': 'the answer is a 5xx',
};

const ANSWERS = ['upstream_rq_2xx', 'upstream_rq_3xx', 'upstream_rq_4xx', 'upstream_rq_5xx'];
const CLOSED = ['upstream_cx_destroy_local', 'upstream_cx_destroy_remote'];
const CONNECTIONS = [...CLOSED, 'upstream_cx_total', 'upstream_cx_rx_bytes_total'];

/** All that is read of a cluster. */
export const CLUSTER_COUNTERS: readonly string[] = [
  ...CAUSES.flatMap(([, names]) => names),
  ...ANSWERS,
  ...CONNECTIONS,
];

export interface Traffic {
  readonly unit: 'request' | 'connection';
  readonly calls: number;
  readonly failed: number;
  /** A request got a 2xx or 3xx, or data came back on a connection. */
  readonly answered: boolean;
  readonly cause: FailureCause | undefined;
}

/** A proxy that takes these calls. It counts other callers too, so it only explains what the caller's side saw. */
export interface FarSide {
  readonly gateway: boolean;
  readonly denied: number;
  /** Of the clusters to which it hands them. */
  readonly onwards: readonly Rises[];
}

export function trafficOf(clusters: readonly Rises[], far: readonly FarSide[] = []): Traffic {
  const sum = (...names: readonly string[]): number =>
    clusters.reduce((total, rises) => names.reduce((inner, name) => inner + (rises[name] ?? 0), total), 0);
  const own = CAUSES.find(([, names]) => sum(...names) > 0)?.[0];
  const denials = sumOf(far, ({ denied }) => denied);
  const unheard = far.find(({ onwards }) => onwards.some((rises) => rises.upstream_cx_connect_fail));
  const beyond = unheard && (unheard.gateway ? 'no backend' : 'not listening');
  // The far proxy dials onwards before the handshake ends, so that failure can show on this side too.
  const near = own === 'connect' || own === 'TLS' ? (beyond ?? own) : own;

  if (sum(...ANSWERS) > 0) {
    // A retry hides a failure to connect, so only the final answers count.
    const [errors, answered] = [sum('upstream_rq_5xx'), sum('upstream_rq_2xx', 'upstream_rq_3xx') > 0];
    const failed = errors + (denials > 0 && !answered ? sum('upstream_rq_4xx') : 0);
    const cause = errors > 0 ? (near ?? beyond ?? '5xx') : failed > 0 ? 'denied' : undefined;
    return { unit: 'request', calls: sum(...ANSWERS), failed, answered, cause };
  }
  const answered = sum('upstream_cx_rx_bytes_total') > 0;
  const unsent = sum('upstream_cx_none_healthy', 'upstream_cx_overflow');
  // Some protocols never answer, so a stray denial of another caller must not pass for these.
  const cause = near ?? (answered ? undefined : (beyond ?? (denials * 2 > sum(...CLOSED) ? 'denied' : undefined)));
  const failed = near ? unsent + sum('upstream_cx_connect_fail') : cause ? sum(...CLOSED) : 0;
  const calls = Math.max(sum('upstream_cx_total') + unsent, failed);
  return { unit: 'connection', calls, failed, answered, cause: failed > 0 ? cause : undefined };
}

/** Any busy service has a stray failure. */
export function isFailingTraffic({ calls, failed }: Traffic): boolean {
  return failed > 0 && failed * 10 >= calls;
}

export function describeCause(cause: FailureCause): string {
  return WORDS[cause];
}

/** Such as "3 of 4 requests to db fail: the TLS handshake fails". */
export function describeFailures({ unit, calls, failed, cause }: Traffic, callee: string): string {
  return `${failed} of ${count(calls, unit)} to ${callee} failed${cause ? `: ${WORDS[cause]}` : ''}`;
}

export interface UpstreamTraffic {
  /** Undefined for the calls that a sidecar delivers to its own application. */
  readonly service: string | undefined;
  readonly traffic: Traffic;
}

/** Of each upstream that this sidecar has called. */
export function upstreamsOf(reading: ProxyReading): UpstreamTraffic[] {
  return [...groupBy([...reading.rises], ([name]) => serviceOf(name))].flatMap(([service, own]): UpstreamTraffic[] => {
    const traffic = trafficOf(own.map(([, rises]) => rises));
    if (service !== undefined) return [{ service, traffic }];
    // What the application answers is its own business.
    return traffic.cause === 'connect' ? [{ service, traffic: { ...traffic, cause: 'not listening' } }] : [];
  });
}

export function failingUpstreams(reading: ProxyReading): UpstreamTraffic[] {
  return upstreamsOf(reading).filter(({ traffic }) => isFailingTraffic(traffic));
}

/** A name with a dot is cut there, after which a secret in it would no longer look like one. */
function serviceOf(cluster: string): string | undefined {
  const parsed = parseCluster(cluster);
  return parsed && holdsSecret(parsed.label) ? HIDDEN : parsed?.service;
}

export function describeUpstream({ service, traffic }: UpstreamTraffic): string {
  return describeFailures(traffic, service ?? 'its own application');
}
