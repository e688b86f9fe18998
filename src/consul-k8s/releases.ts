// What differs between releases of consul-k8s.

export type Version = readonly [major: number, minor: number, patch: number];

/** The first release with each feature. One that was backported has a first release in each line that got it. */
const FEATURES = {
  /** One Pod can be several Consul services. */
  multiPortPods: [[0, 41, 0]],
  /** The webhook reads the annotations that add volumes to the sidecar. */
  sidecarVolumes: [[0, 49, 8]],
  /** The webhook reads the consul-dns label of a namespace. */
  namespaceDnsLabel: [[0, 49, 8]],
  /** Sidecars talk to the servers, and the controller registers Pods there. Before, both went through client agents. */
  dataplane: [[1, 0, 0]],
  /** A Pod can turn Consul's DNS off. */
  dnsOptOut: [
    [1, 0, 8],
    [1, 1, 2],
  ],
  /** The sidecar has lifecycle settings, and an endpoint that stops it. */
  gracefulShutdown: [
    [1, 0, 8],
    [1, 1, 3],
    [1, 2, 1],
  ],
  /** The injector runs the API gateway's controller, which needs the Gateway API's CRDs. */
  apiGateway: [[1, 2, 0]],
  /** The sidecar's metrics port has a name, which a Service can target. */
  namedMetricsPort: [[1, 3, 1]],
  /** The application can be made to wait for its sidecar. */
  gracefulStartup: [
    [1, 3, 5],
    [1, 4, 2],
  ],
  /** The transparent proxy listens for a Pod whose only Service is headless. */
  headlessTransparentProxy: [
    [1, 3, 5],
    [1, 4, 2],
  ],
  /** The controller writes a terminating gateway's ACL policies. */
  terminatingGatewayPolicies: [[1, 5, 3]],
  /** The sidecar can be an init container that the kubelet stops. */
  nativeSidecar: [
    [1, 6, 9],
    [1, 7, 5],
    [1, 8, 2],
  ],
  /** One Consul service can have several ports, which default to those of the Endpoints. */
  multiPortServices: [[2, 0, 0]],
  /** That controller can do without TCPRoutes. */
  optionalTcpRoutes: [[2, 0, 0]],
  /** An upstream takes options, and one with no port no longer crashes the injector. */
  upstreamOptions: [[2, 0, 0]],
} satisfies Record<string, Version[]>;

export type Feature = keyof typeof FEATURES;

export function parseVersion(text: string | undefined): Version | undefined {
  const match = /^v?(\d+)\.(\d+)\.(\d+)/.exec(text ?? '');
  return match ? [Number(match[1]), Number(match[2]), Number(match[3])] : undefined;
}

/** A Pod that was injected before 1.0 does not say by which release, and has the version 0.0.0. */
export function formatVersion(version: Version): string {
  return version.some(Boolean) ? version.join('.') : '0.x';
}

export function predates([major, minor, patch]: Version, other: Version): boolean {
  return (major - other[0] || minor - other[1] || patch - other[2]) < 0;
}

/** Undefined if the version is not known. */
export function hasFeature(version: Version | undefined, feature: Feature): boolean | undefined {
  if (!version) return undefined;
  const firsts = FEATURES[feature];
  const first = firsts.find(([major, minor]) => major === version[0] && minor === version[1]) ?? firsts.at(-1);
  return first !== undefined && !predates(version, first);
}
