// What each release of consul-k8s changes, from its changelog and a comparison of its tags.

type Gravity = 'error' | 'warning';

/** Paths in the chart's values that must all be on, or with a leading ! off. */
export type Conditions = readonly string[];

export interface NewDefault {
  readonly value: string;
  readonly before: boolean | number;
  /** A dash follows another value, as it does in the chart. */
  readonly after: boolean | number | '-';
  readonly if?: Conditions;
  /** What it does to those who leave it unset, on an upgrade and on a rollback. With none, it is a note. */
  readonly up?: readonly [Gravity, string];
  readonly down?: readonly [Gravity, string];
}

/** What no check of a workload can show. With no harm it is a note, for a person to look into. */
export interface Risk {
  readonly what: string;
  readonly first: string;
  readonly harm?: Gravity;
  readonly if?: Conditions;
  /** It holds only if there is such an object. */
  readonly kinds?: readonly string[];
  /** Of Gateways and their classes: only Consul's, or only those of other controllers. */
  readonly consuls?: boolean;
  /** It comes with a rollback that takes the change away. */
  readonly back?: boolean;
  /** It touches every mesh workload. */
  readonly everyWorkload?: boolean;
}

export interface ReleaseChange {
  /** The first release with it. One that was backported has a first release in each line that got it. */
  readonly since: readonly string[];
  readonly until?: readonly string[];
  readonly defaults?: readonly NewDefault[];
  /** The values that the chart no longer reads, and what to do in their place. */
  readonly gone?: Readonly<Record<string, readonly [Gravity, string]>>;
  readonly risks?: readonly Risk[];
}

const DROP = ['warning', 'Remove it'] as const;
const ONE_GATEWAY = ['warning', 'Calls through it then fail whenever its one Pod restarts.'] as const;
const MOVED = ['error', 'Services then move to other Consul namespaces, where their callers do not look.'] as const;
const OTHER_PORT = ['warning', "Consul's servers must listen on that port."] as const;
const WITH_ACLS = ['terminatingGateways.enabled', 'global.acls.manageSystemACLs'];
const OWNS_CRDS = ['connectInject.apiGateway.manageExternalCRDs'];

/** Checks ask for a row by its name. */
// prettier-ignore
export const CHANGES = {
  /** A controller registers Pods through their Services, and the transparent proxy is on. */
  endpointsController: { since: ['0.26.0'] },
  oneRepository: {
    since: ['0.33.0'],
    gone: {
      'global.bootstrapACLs': ['error', 'The chart refuses it. Write global.acls.manageSystemACLs'],
      'connectInject.centralConfig.defaultProtocol': ['error', 'The chart refuses it. Set the protocol in a ProxyDefaults'],
    },
  },
  globalLicense: {
    since: ['0.37.0'],
    gone: { 'server.enterpriseLicense': ['error', 'The chart refuses it. Move it to global.enterpriseLicense'] },
  },
  /** One Pod can be several Consul services. */
  multiPortPods: { since: ['0.41.0'] },
  gatewayLogin: {
    since: ['0.42.0'],
    risks: [{ harm: 'warning', if: WITH_ACLS, what: 'Gateways log in, so the policies on their old tokens stop counting', first: "Be ready to attach those policies to each terminating gateway's role" }],
  },
  tokenSecrets: {
    since: ['0.48.0'],
    risks: [{ if: ['global.acls.manageSystemACLs'], what: 'On Kubernetes 1.24 or later, a multi-port Pod needs a token Secret for each ServiceAccount', first: 'Create them' }],
  },
  /** The webhook is not called in the namespace openebs. */
  skipsOpenEbs: { since: ['0.49.4', '1.0.4'] },
  /** The webhook reads the annotations that add volumes to the sidecar. */
  sidecarVolumes: { since: ['0.49.8'] },
  /** The webhook reads the consul-dns label of a namespace. */
  namespaceDnsLabel: { since: ['0.49.8'] },
  /** Sidecars talk to the servers, and the controller registers Pods there. Before, both went through client agents. */
  dataplane: {
    since: ['1.0.0'],
    defaults: [
      { value: 'server.replicas', before: 3, after: 1, if: ['server.enabled'], up: ['error', 'The one server that is left has no quorum, so the whole mesh stops changing.'], down: ['warning', 'Each server needs a Node and a volume of its own.'] },
      { value: 'client.enabled', before: true, after: false },
      { value: 'connectInject.enabled', before: false, after: true, down: ['error', 'The injector is then removed, and new Pods start outside the mesh.'] },
      { value: 'connectInject.replicas', before: 2, after: 1 },
      { value: 'dns.enableRedirection', before: false, after: '-' },
      { value: 'meshGateway.replicas', before: 2, after: 1, if: ['meshGateway.enabled'], up: ONE_GATEWAY },
      { value: 'ingressGateways.defaults.replicas', before: 2, after: 1, if: ['ingressGateways.enabled'], up: ONE_GATEWAY },
      { value: 'terminatingGateways.defaults.replicas', before: 2, after: 1, if: ['terminatingGateways.enabled'], up: ONE_GATEWAY },
      { value: 'connectInject.consulNamespaces.mirroringK8S', before: false, after: true, if: ['global.enableConsulNamespaces'], up: MOVED, down: MOVED },
      { value: 'syncCatalog.consulNamespaces.mirroringK8S', before: false, after: true, if: ['global.enableConsulNamespaces', 'syncCatalog.enabled'], up: MOVED, down: MOVED },
      { value: 'externalServers.grpcPort', before: 8503, after: 8502, if: ['externalServers.enabled'], up: OTHER_PORT, down: OTHER_PORT },
    ],
    gone: {
      controller: ['warning', 'Remove it. The injector now runs the controller'],
      'global.imageEnvoy': ['warning', 'Set global.imageConsulDataplane instead, if images come from your own registry'],
      'client.snapshotAgent.enabled': ['error', 'Snapshots stop. Move it to server.snapshotAgent'],
      'global.consulSidecarContainer': DROP,
      'global.peering.tokenGeneration': DROP,
      'global.adminPartitions.service': DROP,
      'global.secretsBackend.vault.consulSnapshotAgentRole': DROP,
    },
    risks: [
      { harm: 'error', if: ['!client.enabled'], everyWorkload: true, what: 'Client agents are removed, though each Pod from before needs the one on its Node until it is replaced', first: 'Set client.enabled: true, and turn it off only when every Pod has been replaced' },
      { what: "The controller does not register the Pods from before again, and an application that calls its Node's port 8500 loses that with the agents", first: 'Set connectInject.prepareDataplanesUpgrade on 0.49.8, and replace every mesh Pod after the upgrade' },
      { if: ['externalServers.enabled'], what: 'Cloud auto-join in externalServers.hosts needs the form exec=', first: 'Rewrite it' },
    ],
  },
  /** A Pod can turn Consul's DNS off. */
  dnsOptOut: {
    since: ['1.0.8', '1.1.2'],
    risks: [{ back: true, if: ['dns.enabled', 'dns.enableRedirection'], what: 'Every sidecar takes the DNS port, so one of each multi-port Pod crashes', first: 'If you have such Pods, set dns.enableRedirection: false' }],
  },
  /** The sidecar has lifecycle settings, and an endpoint that stops it. */
  gracefulShutdown: {
    since: ['1.0.8', '1.1.3', '1.2.1'],
    risks: [{ back: true, what: 'A sidecar has no port 20600, so a Job that stops it there never ends', first: 'Take such Jobs out of the mesh' }],
  },
  overwritesPolicies: {
    since: ['1.0.8', '1.1.3', '1.2.1'],
    risks: [{ if: ['global.acls.manageSystemACLs'], what: "Each upgrade overwrites the chart's ACL policies", first: 'Move rules that were added by hand to a policy of your own' }],
  },
  /** The webhook is not called in gmp-system or gke-managed-cim. */
  skipsGke: { since: ['1.1.17', '1.4.7', '1.5.4'] },
  /** The injector runs the API gateway's controller, which needs the Gateway API's CRDs. */
  apiGateway: {
    since: ['1.2.0'],
    risks: [
      { harm: 'error', if: OWNS_CRDS, kinds: ['GatewayClass'], consuls: false, what: "The chart installs the Gateway API's CRDs, and Helm refuses those that have another owner", first: 'Set connectInject.apiGateway.manageExternalCRDs: false' },
      { back: true, harm: 'error', kinds: ['Gateway'], consuls: true, what: "Nothing registers an API gateway's Pods, and its resources hang on their finalizers", first: 'Move its traffic elsewhere, and delete it with its routes' },
      { back: true, harm: 'error', if: OWNS_CRDS, kinds: ['Gateway'], consuls: false, what: "Helm deletes the Gateway API's CRDs, with every Gateway and route", first: 'Annotate those CRDs with helm.sh/resource-policy=keep' },
      { back: true, harm: 'error', kinds: ['JWTProvider'], what: 'Intentions lose their jwt at their next edit, and then admit calls that have no token', first: 'Protect those services in another way' },
    ],
  },
  localUpstreamDefaults: {
    since: ['1.3.0'],
    risks: [{ if: ['global.enableConsulNamespaces'], what: 'An upstream with no namespace takes the service-defaults of the local one', first: 'Name the namespace of each such upstream' }],
  },
  /** The sidecar's metrics port has a name, which a Service can target. */
  namedMetricsPort: { since: ['1.3.1'] },
  /** The application can be made to wait for its sidecar. */
  gracefulStartup: { since: ['1.3.5', '1.4.2'] },
  /** The transparent proxy listens for a Pod whose only Service is headless. */
  headlessTransparentProxy: { since: ['1.3.5', '1.4.2'] },
  serversLeave: {
    since: ['1.4.0'],
    risks: [{ if: ['server.enabled'], what: 'Servers leave Raft when they stop, min_quorum is set, and only one may be disrupted', first: 'Compare server.extraConfig and server.disruptionBudget with that' }],
  },
  bindCapability: {
    since: ['1.4.4', '1.5.1'],
    until: ['1.7.7', '1.8.4'],
    risks: [{ what: 'The sidecar adds the capability NET_BIND_SERVICE', first: 'Make sure that no admission policy forbids it' }],
  },
  noGatewayStanza: {
    since: ['1.5.0'],
    gone: { apiGateway: ['error', 'The chart refuses it. Move your gateways to connectInject.apiGateway, and remove it'] },
  },
  /** The controller writes a terminating gateway's ACL policies. */
  terminatingGatewayPolicies: {
    since: ['1.5.3'],
    risks: [{ harm: 'warning', if: WITH_ACLS, what: "The controller rewrites each terminating gateway's role from its TerminatingGateway", first: 'Make sure that it lists every service that a policy on the role allows' }],
  },
  noResourceApis: {
    since: ['1.6.0'],
    risks: [
      { if: ['global.experiments'], what: 'The experiment resource-apis goes, with its CRDs', first: 'Move off it' },
      { what: 'Consul 1.20.1 normalises the paths of inbound requests', first: 'Review the intentions that match on paths' },
    ],
  },
  /** The sidecar can be an init container that the kubelet stops. */
  nativeSidecar: { since: ['1.6.9', '1.7.5', '1.8.2'] },
  endpointAddresses: {
    since: ['1.7.7', '1.8.4'],
    risks: [{ what: "A Pod is registered at its Endpoints' address", first: "If the cluster is dual-stack, check each Service's first IP family" }],
  },
  webhookNeedsConsul: {
    since: ['1.7.9', '1.8.7', '1.9.2'],
    risks: [{ what: 'The webhook needs Consul for each Pod', first: 'Expect no mesh Pod to be created while the servers are down' }],
  },
  fewerRouteKinds: {
    since: ['1.8.14', '2.0.0'],
    risks: [
      { harm: 'error', if: OWNS_CRDS, kinds: ['GRPCRoute', 'TLSRoute', 'UDPRoute'], what: 'The chart drops the CRDs of GRPCRoute, TLSRoute and UDPRoute, and Helm deletes every such route with them', first: 'Annotate those CRDs with helm.sh/resource-policy=keep' },
      { what: "It needs v1 of the Gateway API, and drops Gateway's v1alpha2", first: 'Make sure that no Gateway is stored as v1alpha2' },
    ],
  },
  /** The webhook is not called in OpenShift's own namespaces. */
  skipsOpenShift: { since: ['1.8.15', '2.0.2'] },
  dualStackCni: {
    since: ['1.9.0'],
    risks: [{ harm: 'warning', if: ['connectInject.cni.enabled'], everyWorkload: true, what: 'The CNI plugin fails a Pod from before, when its sandbox is next made', first: 'Plan to replace every mesh Pod right after the upgrade' }],
  },
  /** One Consul service can have several ports, which default to those of the Endpoints. */
  multiPortServices: { since: ['2.0.0'] },
  /** The API gateway's controller can do without TCPRoutes. */
  optionalTcpRoutes: { since: ['2.0.0'] },
  /** An upstream takes options, and one with no port no longer crashes the injector. */
  upstreamOptions: { since: ['2.0.0'] },
  noCloud: {
    since: ['2.0.0'],
    gone: { 'global.cloud.enabled': ['error', 'The link to HCP ends. Remove global.cloud'] },
  },
} satisfies Record<string, ReleaseChange>;

export const ALL_CHANGES: readonly ReleaseChange[] = Object.values(CHANGES);

/** The minor releases that ship one line of Consul, up to the last patch that was read. */
export interface ReleaseLine {
  readonly first: string;
  readonly last: string;
  readonly consul: string;
  /** The oldest line of Consul that its docs pair it with, if that is another. */
  readonly oldestConsul?: string;
  /** Minor releases of Kubernetes: the least that the chart installs on, and those that it was tested on. */
  readonly needs?: number;
  readonly tested?: readonly [number, number];
}

/** Releases 0.27 to 0.32 do not exist: those numbers belong to the chart, while it was a project of its own. */
export const LINES: readonly ReleaseLine[] = [
  { first: '0.1', last: '0.25.0', consul: '1.9', oldestConsul: '1.2' },
  { first: '0.26', last: '0.26.0', consul: '1.10' },
  { first: '0.33', last: '0.38.0', consul: '1.10', needs: 17 },
  { first: '0.39', last: '0.42.0', consul: '1.11', needs: 18 },
  { first: '0.43', last: '0.46.1', consul: '1.12', needs: 19 },
  { first: '0.47', last: '0.47.1', consul: '1.13', needs: 19 },
  { first: '0.48', last: '0.49.8', consul: '1.13', needs: 21, tested: [21, 24] },
  { first: '1.0', last: '1.0.11', consul: '1.14', needs: 21, tested: [22, 25] },
  { first: '1.1', last: '1.1.18', consul: '1.15', needs: 22, tested: [23, 26] },
  { first: '1.2', last: '1.2.9', consul: '1.16', needs: 22, tested: [24, 27] },
  { first: '1.3', last: '1.3.9', consul: '1.17', needs: 22, tested: [25, 28] },
  { first: '1.4', last: '1.4.10', consul: '1.18', needs: 22, tested: [26, 29] },
  { first: '1.5', last: '1.5.9', consul: '1.19', needs: 22, tested: [27, 30] },
  { first: '1.6', last: '1.6.10', consul: '1.20', needs: 22, tested: [27, 30] },
  { first: '1.7', last: '1.7.13', consul: '1.21', oldestConsul: '1.18', needs: 22, tested: [28, 30] },
  { first: '1.8', last: '1.8.16', consul: '1.21', needs: 22, tested: [30, 34] },
  { first: '1.9', last: '1.9.11', consul: '1.22', needs: 22, tested: [30, 34] },
  { first: '2.0', last: '2.0.3', consul: '2.0', needs: 22 },
];

/** Consul Enterprise may go from one of these straight to the next. */
export const LONG_TERM_CONSUL = ['1.15', '1.18', '1.21'];

export const KNOWN_CONSUL_BUGS: Readonly<Record<string, string>> = {
  '1.15.0': 'does not renew leaf certificates',
  '1.15.1': 'does not renew leaf certificates',
  '1.16.0': 'loses endpoints after a snapshot is restored',
  '1.16.1': 'loses endpoints after a snapshot is restored',
  '1.16.5': "breaks terminating gateways' TLS",
  '1.17.2': "breaks terminating gateways' TLS",
};
