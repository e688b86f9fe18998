export const CONSUL = 'consul.hashicorp.com/';

/** The annotations and labels that consul-k8s reads and writes. */
export const consulKey = {
  inject: `${CONSUL}connect-inject`,
  injectStatus: `${CONSUL}connect-inject-status`,
  managedBy: `${CONSUL}connect-inject-managed-by`,
  service: `${CONSUL}connect-service`,
  ports: `${CONSUL}connect-service-port`,
  defaultPort: `${CONSUL}connect-service-default-port`,
  upstreams: `${CONSUL}connect-service-upstreams`,
  tags: `${CONSUL}service-tags`,
  kubernetesService: `${CONSUL}kubernetes-service`,
  transparentProxy: `${CONSUL}transparent-proxy`,
  transparentProxyStatus: `${CONSUL}transparent-proxy-status`,
  excludeInbound: `${CONSUL}transparent-proxy-exclude-inbound-ports`,
  metricsPort: `${CONSUL}service-metrics-port`,
  overwriteProbes: `${CONSUL}transparent-proxy-overwrite-probes`,
  dns: `${CONSUL}consul-dns`,
  metrics: `${CONSUL}enable-metrics`,
  metricsMerging: `${CONSUL}enable-metrics-merging`,
  lifecycle: `${CONSUL}enable-sidecar-proxy-lifecycle`,
  drainListeners: `${CONSUL}enable-sidecar-proxy-lifecycle-shutdown-drain-listeners`,
  nativeSidecar: `${CONSUL}enable-consul-dataplane-as-sidecar`,
  proxyHealthCheck: `${CONSUL}use-proxy-health-check`,
  originalPod: `${CONSUL}original-pod`,
  gatewayKind: `${CONSUL}gateway-kind`,
  gatewayName: `${CONSUL}gateway-consul-service-name`,
  redirection: `${CONSUL}redirect-traffic-config`,
  namespace: `${CONSUL}consul-namespace`,
  version: `${CONSUL}consul-k8s-version`,
  legacyVersion: `${CONSUL}connect-k8s-version`,
  serviceIgnore: `${CONSUL}service-ignore`,
  serviceSync: `${CONSUL}service-sync`,
} as const;

/** What follows it in an annotation's key is a key of the service's metadata in Consul. */
export const META_PREFIX = `${CONSUL}service-meta-`;

/** Booleans that only the webhook reads. It refuses the Pod for a bad one. */
export const WEBHOOK_SWITCHES: readonly string[] = [
  consulKey.inject,
  consulKey.dns,
  consulKey.metricsMerging,
  consulKey.lifecycle,
  consulKey.drainListeners,
  consulKey.nativeSidecar,
];

/** Booleans that the endpoints controller reads too, each time that it registers the Pod. */
export const CONTROLLER_SWITCHES: readonly string[] = [
  consulKey.transparentProxy,
  consulKey.overwriteProbes,
  consulKey.metrics,
];

/** Our own annotations and labels. Generated Services store them, so they can never change. */
export const ownKey = {
  managedBy: 'app.kubernetes.io/managed-by',
  instance: 'meshhealth.dev/instance',
  ownerUid: 'meshhealth.dev/owner-uid',
  pinnedBy: 'meshhealth.dev/pinned-by',
  setAside: 'meshhealth.dev/set-aside',
  generateService: 'meshhealth.dev/generate-service',
  ignore: 'meshhealth.dev/ignore',
  ignoreUntil: 'meshhealth.dev/ignore-until',
} as const;

/** The value of the managed-by label, and our name as a field manager and as a source of Events. */
export const MANAGER = 'meshhealth';

/** consul-k8s never registers Pods in these. */
export const SKIPPED_NAMESPACES: readonly string[] = ['kube-system', 'kube-public', 'local-path-storage'];

/** By default its webhook is not called in these either, though Pods that were injected there would register. */
const UNINJECTED_NAMESPACES: readonly string[] = ['openebs', 'gmp-system', 'gke-managed-cim'];

/** Whether the webhook is never called for such a Pod. The chart keeps Consul's own Pods from it by this label. */
export function isExempt(namespace: string, labels: Readonly<Record<string, string>>): boolean {
  return labels.app === 'consul' || UNINJECTED_NAMESPACES.includes(namespace);
}

/** The reasons that an object asks not to hear about, and until when, as it is written. */
export interface Silence {
  readonly reasons: readonly string[];
  readonly until?: string;
}

const NO_SILENCES: readonly Silence[] = [];

/** None or one. A list, so that those of a workload and of its template can be put together. */
export function silencedBy(annotations: Readonly<Record<string, string>>): readonly Silence[] {
  const [listed, until] = [annotations[ownKey.ignore], annotations[ownKey.ignoreUntil]];
  if (listed === undefined && until === undefined) return NO_SILENCES;
  return [{ reasons: listed?.split(',').map((reason) => reason.trim()) ?? [], until }];
}
