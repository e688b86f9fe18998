// What connect-init, consul-dataplane and Envoy write when they fail, and what that means.
import { describePod, step, type Step } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import { readInjectorLog, restartInjector } from '../checks/registration/controller.ts';
import type { Installation } from '../consul-k8s/installation.ts';

export interface LogOrigin {
  readonly namespace: string;
  readonly pod: string;
  readonly installation: Installation;
}

export interface LogCause {
  readonly pattern: RegExp;
  readonly cause: string;
  readonly advice: (place: LogOrigin) => Step;
  /** It is written after other failures too, so any other cause is the better one. */
  readonly vague?: boolean;
  /** The program cannot get past it, and the errors that follow are those of its giving up. */
  readonly final?: boolean;
}

const SERVERS = sh`-A -l app=consul,component=server`;
const servers = (prose: string) => (): Step => step(prose, sh`kubectl get pods ${SERVERS} -o wide`);
const describe =
  (prose: string) =>
  ({ namespace, pod }: LogOrigin): Step =>
    step(prose, describePod({ namespace, name: pod }));
const list =
  (prose: string, plural: string) =>
  ({ namespace }: LogOrigin): Step =>
    step(prose, sh`kubectl -n ${namespace} get ${plural} -o wide`);
const injectorLog =
  (prose: string) =>
  ({ installation }: LogOrigin): Step =>
    readInjectorLog(installation, prose);
const replace =
  (prose: string) =>
  ({ namespace, pod }: LogOrigin): Step =>
    step(prose, sh`kubectl -n ${namespace} delete pod ${pod}`);

/** What went wrong before one of these is over. */
export const RECOVERED = /connected to Consul server|Consul login complete/;

/** Any Go program writes these as it is stopped, whatever for. */
export const STOPPING = /http: Server closed|context canceled|use of closed network connection/;

/** About a port in the Pod itself, such as the application's metrics or Envoy's admin port. That is not Consul's side. */
export const LOCAL =
  /failed to scrape metrics|(dial|read|write) (tcp|udp)[46]? (\S+->)?(127\.0\.0\.1|\[::1\]|localhost):(?!850\d\b)/;

/** About the Kubernetes API, which consul-k8s's own programs dial too. The causes below are all about Consul. */
export const ABOUT_KUBERNETES = /^(?!.*tokenreviews).*https:\/\/[^\s"]+:6?443\/apis?\b/;

/** One line can hold a chain of errors, so the deeper causes come first. */
export const LOG_CAUSES: readonly LogCause[] = [
  {
    pattern:
      /no matches for kind \\?"(Gateway|GatewayClass|HTTPRoute|TCPRoute|ReferenceGrant)\b|unable to register field indexes.*gateway\.networking/,
    cause: "The injector cannot start, since the Gateway API's CRDs are not installed.",
    final: true,
    advice: () =>
      step(
        "Install them, or set connectInject.apiGateway.manageExternalCRDs in Consul's chart. These are served",
        sh`kubectl api-resources --api-group gateway.networking.k8s.io`,
      ),
  },
  {
    pattern: /ACLs already bootstrapped/,
    cause:
      "Consul's ACLs were bootstrapped before, as on volumes from an earlier install, and the token is not in its Secret.",
    final: true,
    advice: list(
      "Put the token in the Secret that global.acls.bootstrapToken names, or reset Consul's ACL bootstrap. The servers' data is in",
      'persistentvolumeclaims',
    ),
  },
  {
    pattern: /service account name \S+ doesn't match/,
    cause: "With ACLs, the Pod's ServiceAccount must have the name of its Consul service, and it has another.",
    advice: list("Run the Pod under a ServiceAccount of the service's name. These exist", 'serviceaccounts'),
  },
  {
    pattern: /multiple Consul (gateway )?services registered/,
    cause: 'More than one Service registers the Pod, and it needs exactly one.',
    advice: list('Label all but one consul.hashicorp.com/service-ignore=true', 'services'),
  },
  {
    pattern: /tokenreviews|lookup failed: |failed to (review|validate) (the )?(token|jwt)/i,
    cause: "The ACL login fails, since Consul's servers cannot verify the Pod's token with Kubernetes.",
    advice: () => step("Check the auth method's host, CA and reviewer token", sh`consul acl auth-method list`),
  },
  {
    pattern: /auth method \S+ not found/i,
    cause: 'The ACL login fails, since Consul has no such auth method.',
    advice: () => step('The server-acl-init Job creates it', sh`kubectl get jobs -A -l component=server-acl-init`),
  },
  {
    pattern: /x509: certificate has expired|CERTIFICATE_EXPIRED/,
    cause: "A TLS certificate has expired, or the node's clock is wrong.",
    advice: servers("Renew the servers' certificate, then restart them one by one"),
  },
  {
    pattern: /x509: (certificate is (valid for|not valid for any)|cannot validate certificate for)/,
    cause: "The TLS certificate of Consul's servers is not for the name that the Pod expects.",
    advice: describe('Compare its -tls-server-name or CONSUL_TLS_SERVER_NAME with the names in the message'),
  },
  {
    pattern: /x509: |CERTIFICATE_VERIFY_FAILED|tls: (bad|unknown) certificate/,
    cause: "TLS fails, since the Pod and Consul's servers do not trust the same certificate authority.",
    advice: ({ installation }) =>
      restartInjector(installation, 'A Pod gets its CA when it is injected. Restart the injector, then the Pods'),
  },
  {
    pattern:
      /first record does not look like a TLS|HTTP response to HTTPS client|HTTP request to an HTTPS|server preface|WRONG_VERSION_NUMBER/,
    cause: "The Pod and Consul's servers disagree on whether that port speaks TLS.",
    advice: describe("Compare its port and TLS settings with the servers' grpc and grpc_tls ports"),
  },
  {
    pattern: /no such host|failed to resolve DNS|failed to discover Consul server|lookup \S+( on \S+)?: /,
    cause: "The name of Consul's servers does not resolve in DNS from the Pod.",
    advice: servers('Check that the servers run, and that the Pod can reach the cluster DNS'),
  },
  {
    pattern: /No path to datacenter/i,
    cause: "Consul's servers know no datacenter of the name that the Pod asks for.",
    advice: () =>
      step(
        "Compare global.datacenter in Consul's chart, and any datacenter in its upstreams, with those that exist",
        sh`consul catalog datacenters`,
      ),
  },
  {
    pattern: /Remote DC has no server currently reachable/i,
    cause: "Consul's servers cannot reach those of another datacenter, which the Pod's request needs.",
    advice: () =>
      step('See which have failed, and check the link or the mesh gateways between them', sh`consul members -wan`),
  },
  {
    pattern: /No known Consul servers/i,
    cause: "The client agent on the Pod's node has not joined Consul's servers.",
    advice: servers('Check that the servers run, and that the agent can reach their gossip port'),
  },
  {
    pattern: /No cluster leader/i,
    cause: 'Consul has no leader that this Pod can reach.',
    advice: servers('Check that a majority of the servers run'),
  },
  {
    pattern: /too many xDS streams|rate limit exceeded|ResourceExhausted/,
    cause: "Consul's servers turn the proxy away, since they are at a limit.",
    advice: servers('Check that all of the servers run, and their limits'),
  },
  {
    pattern: /ACL not found/,
    cause: "Consul does not know the Pod's ACL token: it was deleted, or has not reached that server.",
    advice: replace('A new Pod logs in again. If a controller owns this one, delete it'),
  },
  {
    pattern: /ACL token must be provided|ACL support disabled|ACL system disabled/,
    cause: "The Pod and Consul's servers disagree on whether ACLs are on.",
    advice: describe("Compare its login settings with global.acls.manageSystemACLs in Consul's chart"),
  },
  {
    pattern: /lacks permission/,
    cause: "The Pod's ACL token lacks a permission. Its ServiceAccount's name decides which service it may be.",
    advice: describe('Compare its ServiceAccount with the service in the message'),
  },
  {
    pattern: /(log ?in|logging in).*(Permission ?denied|code: 403)/i,
    cause:
      "Consul denies the ACL login: no binding rule matches the Pod's ServiceAccount. The chart's refuses `default`.",
    advice: list("Run the Pod under a ServiceAccount of the service's name. These exist", 'serviceaccounts'),
  },
  {
    pattern: /bearer token file|no bearer token/,
    cause: "The ACL login fails, since the ServiceAccount's token is not mounted.",
    advice: describe('Turn automountServiceAccountToken on. See what is mounted'),
  },
  {
    pattern:
      /error applying traffic redirection|iptables.*(Permission denied|can't initialize|Could not fetch|not found|failed)/i,
    cause: 'iptables could not redirect the traffic: the container lacks NET_ADMIN, or the node lacks the nat table.',
    advice: describe("Use Consul's CNI plugin, or allow the capability. See what the container was given"),
  },
  {
    pattern: /address already in use/i,
    cause: 'A port that the proxy needs is taken by another process in the Pod.',
    advice: describe("Move the application or the upstream off the port in the message. See the Pod's ports"),
  },
  {
    pattern: /flag provided but not defined|unknown service hashicorp\.consul|Envoy \S+ is too old|unsupported Envoy/i,
    cause: "The versions of consul-k8s, the proxy and Consul's servers do not go together.",
    advice: describe("Use the images of one release of Consul's chart. See the Pod's"),
  },
  {
    pattern: /gRPC config for \S+ rejected|error initializing config/,
    cause: 'Envoy rejects the configuration that Consul gives it.',
    advice: () => step('Look for a recent change', sh`kubectl get proxydefaults,servicedefaults -A`),
  },
  {
    pattern: /envoy bootstrap params.*(NotFound|not found)/i,
    cause: "The Pod's proxy is no longer in Consul's catalog.",
    advice: injectorLog('See why the injector does not register it'),
  },
  {
    pattern: /connection refused/i,
    cause: 'The connection to Consul is refused: nothing listens at that address and port.',
    advice: servers('Check that the servers run, and on 0.x the client agent of this node'),
  },
  {
    pattern: /i\/o timeout|no route to host|network is unreachable|connection timed out|Client\.Timeout/i,
    cause: "Connections to Consul's servers time out, as when a NetworkPolicy or a firewall blocks them.",
    advice: list('Allow egress to the servers on 8502, and 8500 or 8501. These policies apply here', 'networkpolicies'),
  },
  {
    pattern: /Permission ?denied.*(ACL|token)|code: 403|code = PermissionDenied|stream.* closed.*: 7,/i,
    cause: "Consul's ACLs deny the Pod's request.",
    advice: describe("Check that its ServiceAccount has the service's name"),
  },
  {
    pattern:
      /Unable to find registered|Timed out waiting for (service|gateway) registration|did not find correct number/,
    cause: 'It reaches Consul, and waits for consul-k8s to register the Pod.',
    advice: injectorLog('See why the injector does not'),
    vague: true,
  },
  {
    pattern: /config stream.* closed|deadline exceeded|connection error|connection reset/i,
    cause: "It cannot keep a connection to Consul's servers.",
    advice: servers('Check that the servers run, and that the Pod may reach port 8502'),
    vague: true,
  },
];
