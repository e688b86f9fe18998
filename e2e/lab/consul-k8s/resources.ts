// Custom resources of Consul's API group and of the Gateway API. Their CRDs have a status, and check nothing.
import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from '@kubernetes/client-node';
import { eventually } from '../eventually.ts';
import type { KubeApi, Stored } from '../kubernetes/kube-api.ts';

interface Named {
  name: string;
}

/** The fields that the stand-ins read, of whichever kind has them. */
interface Spec {
  controllerName: string;
  gatewayClassName: string;
  listeners: (Named & { port: number; protocol: string; services: Named[] })[];
  parentRefs: Named[];
  rules: { backendRefs: Named[] }[];
  services: Named[];
  protocol?: string;
  destination: Named;
  sources: (Named & { action: string })[];
}

export type Resource = Stored<KubernetesObject> & { spec: Spec; status?: object };

/** It checks nothing. `more` is added to each version. */
export function bareCrd({ group, kind, plural, isClusterScoped }, versions: readonly string[], more = {}) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved, a lab' } },
    spec: {
      group,
      names: { kind, plural },
      scope: isClusterScoped ? 'Cluster' : 'Namespaced',
      versions: versions.map((name, index) => ({ name, served: true, storage: index === 0, schema, ...more })),
    },
  };
}

export class Kind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;

  constructor(apiVersion: string, kind: string, plural = kind.toLowerCase().replace(/s?$/, 's')) {
    this.apiVersion = apiVersion;
    this.kind = kind;
    this.plural = plural;
  }

  path(namespace?: string, name?: string): string {
    return ['/apis', this.apiVersion, namespace && `namespaces/${namespace}`, this.plural, name]
      .filter(Boolean)
      .join('/');
  }

  async install(api: KubeApi): Promise<void> {
    const { kind, plural } = this;
    const [group, version] = this.apiVersion.split('/');
    const isClusterScoped = kind === 'GatewayClass';
    await api.create(bareCrd({ group, kind, plural, isClusterScoped }, [version], { subresources: { status: {} } }));
    await eventually(`${plural} to be served`, () => api.list(this.path()));
  }

  apply(api: KubeApi, namespace: string | undefined, name: string, spec: object): Promise<Resource> {
    const object = { apiVersion: this.apiVersion, kind: this.kind, metadata: { namespace, name }, spec };
    const path = `${this.path(namespace, name)}?fieldManager=lab&force=true`;
    return api.request('PATCH', path, object, 'application/apply-patch+yaml');
  }

  /** Writes only a status that says something new. */
  async report(api: KubeApi, { metadata, status: before }: Resource, status: object): Promise<void> {
    if (!isDeepStrictEqual(timeless(before), timeless(status)))
      await api.patch(`${this.path(metadata.namespace, metadata.name)}/status`, { status });
  }
}

function timeless(status = {}): unknown {
  return JSON.parse(JSON.stringify(status, (key, value) => (key === 'lastTransitionTime' ? undefined : value)));
}

export function condition(type: string, holds: boolean, more: object = {}) {
  return { type, status: holds ? 'True' : 'False', lastTransitionTime: new Date(), ...more };
}

export const consulKind = (kind: string) => new Kind('consul.hashicorp.com/v1alpha1', kind);
