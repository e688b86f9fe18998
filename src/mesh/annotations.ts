const CONSUL = 'consul.hashicorp.com/';

/** The annotations and labels that consul-k8s reads and writes. */
export const consulKey = {
  inject: `${CONSUL}connect-inject`,
  injectStatus: `${CONSUL}connect-inject-status`,
  service: `${CONSUL}connect-service`,
  ports: `${CONSUL}connect-service-port`,
  upstreams: `${CONSUL}connect-service-upstreams`,
  kubernetesService: `${CONSUL}kubernetes-service`,
  transparentProxy: `${CONSUL}transparent-proxy`,
  transparentProxyStatus: `${CONSUL}transparent-proxy-status`,
  gatewayKind: `${CONSUL}gateway-kind`,
  namespace: `${CONSUL}consul-namespace`,
  version: `${CONSUL}consul-k8s-version`,
  legacyVersion: `${CONSUL}connect-k8s-version`,
  serviceIgnore: `${CONSUL}service-ignore`,
  serviceSync: `${CONSUL}service-sync`,
} as const;

/** consul-k8s refuses a Pod, or fails to register it, when one of these is not a boolean. */
export const BOOLEAN_ANNOTATIONS: readonly string[] = [
  consulKey.inject,
  consulKey.transparentProxy,
  `${CONSUL}transparent-proxy-overwrite-probes`,
  `${CONSUL}consul-dns`,
  `${CONSUL}enable-metrics`,
  `${CONSUL}enable-metrics-merging`,
  `${CONSUL}enable-sidecar-proxy-lifecycle`,
  `${CONSUL}enable-sidecar-proxy-lifecycle-shutdown-drain-listeners`,
  `${CONSUL}enable-consul-dataplane-as-sidecar`,
];

/** Our own annotations and labels. Generated Services store them, so they can never change. */
export const ownKey = {
  managedBy: 'app.kubernetes.io/managed-by',
  instance: 'meshhealth.dev/instance',
  ownerUid: 'meshhealth.dev/owner-uid',
  pinnedBy: 'meshhealth.dev/pinned-by',
  generateService: 'meshhealth.dev/generate-service',
  ignore: 'meshhealth.dev/ignore',
} as const;

/** The value of the managed-by label, and our name as a field manager and as a source of Events. */
export const MANAGER = 'meshhealth';

/** consul-k8s never registers Pods in these. */
export const SKIPPED_NAMESPACES: readonly string[] = ['kube-system', 'kube-public', 'local-path-storage'];

/** Go's strconv.ParseBool, with undefined for what it rejects. */
export function parseBool(text: string | undefined): boolean | undefined {
  if (text === undefined) return undefined;
  if (/^(1|t|T|TRUE|true|True)$/.test(text)) return true;
  return /^(0|f|F|FALSE|false|False)$/.test(text) ? false : undefined;
}

/** The reasons that an object asks not to hear about. */
export function silencedBy(annotations: Readonly<Record<string, string>>): string[] {
  return annotations[ownKey.ignore]?.split(',').map((reason) => reason.trim()) ?? [];
}

export type Version = readonly [major: number, minor: number, patch: number];

export function parseVersion(text: string | undefined): Version | undefined {
  const match = /^v?(\d+)\.(\d+)\.(\d+)/.exec(text ?? '');
  return match ? [Number(match[1]), Number(match[2]), Number(match[3])] : undefined;
}

/** Whether consul-k8s can parse one entry of the upstream list. It skips an unknown port name without complaint. */
export function isValidUpstream(entry: string): boolean {
  const [target = '', ...rest] = entry.split(':');
  if (target.trim() === 'prepared_query') return rest.length >= 2;
  if (rest.length === 0) return false;
  const pieces = target.split('.');
  if (pieces[1] !== 'svc') return true;
  const kinds = pieces.filter((_, index) => index % 2 === 1).map((kind) => kind.trim());
  return pieces.length % 2 === 0 && /^svc(\.(peer|dc)|\.ns(\.(peer|ap|dc))?)?$/.test(kinds.join('.'));
}
