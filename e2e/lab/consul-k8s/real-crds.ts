import { eventually } from '../eventually.ts';
import type { KubeApi } from '../kubernetes/kube-api.ts';
import { bareCrd } from './resources.ts';

// The injector exits unless it can watch these. The lab makes none of their objects, so they need no schema.
const GROUPS = [
  {
    group: 'consul.hashicorp.com',
    versions: ['v1alpha1'],
    kinds: `ControlPlaneRequestLimit ExportedServices GatewayClassConfig GatewayPolicy IngressGateway JWTProvider Mesh
      MeshService ProxyDefaults RateLimit Registration RouteAuthFilter RouteExtProc RouteRetryFilter RouteTimeoutFilter
      RouteTLSSDSFilter SamenessGroup ServiceDefaults ServiceIntentions ServiceResolver ServiceRouter ServiceSplitter
      TerminatingGateway`,
  },
  {
    group: 'gateway.networking.k8s.io',
    versions: ['v1', 'v1beta1', 'v1alpha2'],
    kinds: 'Gateway GatewayClass HTTPRoute ReferenceGrant TCPRoute',
  },
];

const CLUSTER_SCOPED = ['GatewayClass', 'GatewayClassConfig', 'RateLimit', 'Registration'];

function pluralOf(kind: string): string {
  const name = kind.toLowerCase();
  return /(ss|sh)$/.test(name) ? `${name}es` : name.replace(/cy$/, 'cie').replace(/s?$/, 's');
}

export async function installCustomResources(api: KubeApi): Promise<void> {
  for (const { group, versions, kinds } of GROUPS) {
    for (const kind of kinds.split(/\s+/)) {
      const isClusterScoped = CLUSTER_SCOPED.includes(kind);
      await api.create(bareCrd({ group, kind, plural: pluralOf(kind), isClusterScoped }, versions));
    }
  }
  await eventually('the last CRD to be served', () => api.list('/apis/gateway.networking.k8s.io/v1/tcproutes'));
}
