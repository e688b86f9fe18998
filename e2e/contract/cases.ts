import type { KubernetesObject, V1Container, V1ServiceSpec } from '@kubernetes/client-node';
import { atLeast } from '../lab/consul-k8s/injection.ts';
import { pod, type PodOptions } from '../lab/kubernetes/workloads.ts';
import { front, HTTP, targeting } from '../setups/setup.ts';

/** `outside` is a Pod that runs with no sidecar. `crashes` is the injector, once a Service selects the Pod. */
export type Outcome = 'starts' | 'stuck' | 'refused' | 'outside' | 'crashes';

/** One Pod, with the port `http`, and one Service that targets it, unless the case says otherwise. */
export interface Case {
  title: string;
  outcome: Outcome;
  /** Where 2.x differs. */
  from2?: Outcome;
  /** meshhealth's finding. With none, it is InvalidAnnotation for each outcome but `starts`. */
  reason?: string;
  /** Findings that its one Service would have too, were the Pod admitted. */
  besides?: string[];
  /** The finding on a Pod that starts, before 2.0. */
  warningBefore2?: string;
  pod?: PodOptions;
  container?: Partial<V1Container>;
  service?: Partial<V1ServiceSpec>;
  /** Made once the Pod has an address. */
  afterwards?: (name: string, ip: string) => KubernetesObject;
}

const annotated = (outcome: Outcome, consul: Record<string, string>, from2?: Outcome): Case => ({
  title: JSON.stringify(consul).slice(0, 120),
  outcome,
  from2,
  pod: { consul },
});
const upstreams = (outcome: Outcome, list: string, from2?: Outcome) =>
  annotated(outcome, { 'connect-service-upstreams': list }, from2);
const manyKeys = (count: number) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`service-meta-k${index}`, 'v']));

const LIFECYCLE = 'enable-sidecar-proxy-lifecycle';
const DRAIN = `${LIFECYCLE}-shutdown-drain-listeners`;
const NO_PROXY = { 'transparent-proxy': 'false' };
const DNS = { name: 'dns', containerPort: 5353, protocol: 'UDP' };
const TCP_AND_UDP = {
  ports: [...targeting('http').ports!, { name: 'dns', port: 53, targetPort: 'dns', protocol: 'UDP' }],
};
const TLS = {
  name: 'tls',
  image: 'example/tls:1',
  restartPolicy: 'Always',
  ports: [{ name: 'tls', containerPort: 8443 }],
};
const probing = (port: string) => ({ readinessProbe: { httpGet: { path: '/', port } } });
const unnamed = { outcome: 'stuck', reason: 'TargetPortMissing' } as const;

const refused = (title: string, rest: Partial<Case>): Case => ({
  title,
  outcome: 'refused',
  reason: 'PodsRefused',
  ...rest,
});
const refusing = (consul: Record<string, string>): Case => ({ ...annotated('refused', consul), reason: 'PodsRefused' });
const OWN_DNS = { dnsConfig: { options: [{ name: 'ndots', value: '2' }] } };
const GRACE = 'sidecar-proxy-lifecycle-shutdown-grace-period-seconds';
const MERGING = { 'enable-metrics': 'true', 'enable-metrics-merging': 'true' };

function handMade(namespaced: boolean): Case['afterwards'] {
  return (name, ip) => ({
    apiVersion: 'v1',
    kind: 'Endpoints',
    metadata: { namespace: name, name },
    subsets: [{ addresses: [{ ip, targetRef: { kind: 'Pod', name, namespace: namespaced ? name : undefined } }] }],
  });
}

export const CASES: Case[] = [
  { title: 'nothing unusual', outcome: 'starts' },

  annotated('starts', {
    'enable-metrics': '',
    'enable-metrics-merging': '',
    [LIFECYCLE]: '',
    [DRAIN]: '',
    'enable-consul-dataplane-as-sidecar': '',
  }),
  annotated('starts', { 'consul-dns': 'yes', ...NO_PROXY }),
  annotated('starts', { [DRAIN]: 'yes', [LIFECYCLE]: 'false' }),
  annotated('refused', { 'connect-inject': '' }),
  annotated('refused', { 'transparent-proxy': '' }),
  annotated('refused', { 'consul-dns': '' }),
  annotated('refused', { 'transparent-proxy-overwrite-probes': 'yes', ...NO_PROXY }),
  annotated('refused', { 'enable-metrics': 'yes' }),
  annotated('refused', { 'enable-metrics-merging': 'yes' }),
  annotated('refused', { [LIFECYCLE]: 'yes' }),
  annotated('refused', { [DRAIN]: 'yes' }),
  annotated('refused', { 'enable-consul-dataplane-as-sidecar': 'yes' }),

  refused('a dnsConfig', { pod: { spec: OWN_DNS } }),
  {
    title: "a dnsConfig, without Consul's DNS",
    pod: { spec: OWN_DNS, consul: { 'consul-dns': 'false' } },
    outcome: 'starts',
  },
  refused("the proxy's user", { container: { securityContext: { runAsUser: 5995 } } }),
  refused('no token', { pod: { spec: { automountServiceAccountToken: false } } }),
  {
    ...refusing({ 'connect-service': 'web,admin', 'connect-service-port': '8080,9090' }),
    besides: ['ServiceMissing', 'MultipleServices'],
  },
  refusing({ 'connect-service-port': 'grpc' }),
  refusing({ 'sidecar-proxy-memory-limit': '128MB' }),
  refusing({ [GRACE]: '30s' }),
  refusing({ 'consul-envoy-proxy-concurrency': '' }),
  refusing({ 'consul-sidecar-user-volume': '{' }),
  refusing({ 'envoy-extra-args': '--log-format "%v' }),
  refusing({ 'prometheus-scrape-port': '80' }),
  refusing({ ...MERGING, 'merged-metrics-port': '80' }),
  refusing({ ...MERGING, 'prometheus-cert-file': '/tls/cert' }),
  annotated('starts', {
    [GRACE]: '30s',
    [LIFECYCLE]: 'false',
    'merged-metrics-port': '80',
    'prometheus-cert-file': '/c',
  }),

  upstreams('starts', 'db: 5432, db:5433:dc2,prepared_query:db:7000,cache.svc:6379'),
  upstreams('starts', 'db:http'),
  upstreams('stuck', 'db:postgres'),
  upstreams('stuck', 'http://db:5432'),
  upstreams('stuck', 'db:5432 cache:6379'),
  upstreams('stuck', 'db:0'),
  upstreams('stuck', 'db:08080'),
  upstreams('stuck', ':5432'),
  upstreams('stuck', 'db:5432,cache:5432'),
  upstreams('stuck', 'db:5432,db.svc:5433'),
  upstreams('stuck', 'db.svc.eu.region:5432'),
  upstreams('crashes', 'db', 'stuck'),
  upstreams('crashes', 'db:5432,', 'stuck'),
  annotated('crashes', { 'connect-service-port': '8080,9090' }, 'starts'),

  annotated('starts', { 'service-meta-app_version-2': 'é'.repeat(256), 'service-meta-pod-name': '$POD_NAME' }),
  annotated('starts', manyKeys(58)),
  annotated('stuck', manyKeys(59)),
  annotated('stuck', { 'service-meta-app.version': '1' }),
  annotated('stuck', { 'service-meta-consul-team': 'a' }),
  annotated('stuck', { 'service-meta-notes': 'é'.repeat(257) }),

  { title: 'an unknown target before the right one', service: targeting('metrics', 'http'), ...unnamed },
  { title: 'an unknown target after the right one', service: targeting('http', 'metrics'), outcome: 'starts' },
  {
    title: 'an unknown target first, on a headless Service',
    service: { ...targeting('metrics', 'http'), clusterIP: 'None' },
    outcome: 'starts',
  },
  {
    title: 'an unknown target first, with no redirection',
    pod: { consul: NO_PROXY },
    service: targeting('metrics', 'http'),
    outcome: 'starts',
  },
  { title: "a native sidecar's port", pod: { spec: { initContainers: [TLS] } }, service: targeting('tls'), ...unnamed },
  { title: 'a probe of an unknown port', container: probing('health'), ...unnamed },
  { title: 'a probe of a known port', container: probing('http'), outcome: 'starts' },
  {
    title: 'a probe of an unknown port that is not overwritten',
    pod: { consul: { 'transparent-proxy-overwrite-probes': 'false' } },
    container: probing('health'),
    outcome: 'starts',
  },
  {
    title: "only the sidecar's metrics port",
    pod: { consul: { 'enable-metrics': 'true' } },
    service: targeting('prometheus'),
    outcome: 'starts',
  },

  { title: 'TCP and UDP', container: { ports: [HTTP, DNS] }, service: TCP_AND_UDP, outcome: 'starts', from2: 'stuck' },
  {
    title: 'TCP and UDP, with one port named',
    pod: { consul: { 'connect-service-port': 'http' } },
    container: { ports: [HTTP, DNS] },
    service: TCP_AND_UDP,
    outcome: 'starts',
  },
  {
    title: 'TCP and UDP on the Service alone',
    warningBefore2: 'PortUndeclared',
    container: { ports: [] },
    service: {
      ports: [
        { name: 'a', port: 53 },
        { name: 'b', port: 53, protocol: 'UDP' },
      ],
    },
    outcome: 'starts',
    from2: 'stuck',
  },

  {
    title: 'the label app=consul',
    pod: { labels: { app: 'consul' } },
    outcome: 'outside',
    reason: 'SidecarMissing',
  },
  { title: 'Endpoints made by hand', service: { selector: undefined }, afterwards: handMade(true), outcome: 'starts' },
  {
    title: "Endpoints made by hand, without the Pod's namespace",
    service: { selector: undefined },
    afterwards: handMade(false),
    outcome: 'stuck',
    reason: 'ServiceMissing',
  },
];

export function manifestsOf(name: string, each: Case) {
  const containers = [{ name: 'app', image: 'example/app:1', ports: [HTTP], ...each.container }];
  return {
    pod: pod(name, name, { ...each.pod, spec: { containers, serviceAccountName: name, ...each.pod?.spec } }),
    service: front(name, '', { ...targeting('http'), ...each.service }),
  };
}

export const outcomeOn = (version: string, each: Case): Outcome =>
  (atLeast(version, '2.0') && each.from2) || each.outcome;

/** The reasons that meshhealth has to give, and whether it has to warn of a crash. */
export function verdictOn(version: string, each: Case) {
  const outcome = outcomeOn(version, each);
  const warnings = each.warningBefore2 && !atLeast(version, '2.0') ? [each.warningBefore2] : [];
  const reasons = outcome === 'starts' ? warnings : [...(each.besides ?? []), each.reason ?? 'InvalidAnnotation'];
  return { reasons, crashes: outcome === 'crashes' };
}

export function verdictIn(findings: readonly { reason: string; message: string }[], { besides = [] }: Case) {
  const crashes = findings.some(({ reason, message }) => !besides.includes(reason) && message.includes('crash'));
  return { reasons: findings.map(({ reason }) => reason), crashes };
}
