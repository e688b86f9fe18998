// Stands in for the API gateway's controller: it gives each Gateway a Deployment, registers its Pods, and writes status.
import type { KubernetesObject, V1Endpoints, V1Pod } from '@kubernetes/client-node';
import type { ConsulAgent } from '../consul/agent.ts';
import type { KubeApi } from '../kubernetes/kube-api.ts';
import type { Pod } from '../kubernetes/kubelet.ts';
import { Reconciler } from '../kubernetes/reconciler.ts';
import { keyOf, Watched } from '../kubernetes/watched.ts';
import { deployment, service, serviceAccount } from '../kubernetes/workloads.ts';
import { readinessCheck, virtualNode } from './catalog.ts';
import { INIT_CONTAINER } from './injection.ts';
import { isReady } from './parts.ts';
import { condition, Kind, type Resource } from './resources.ts';

export const CONTROLLER = 'consul.hashicorp.com/gateway-controller';
const API_VERSION = 'gateway.networking.k8s.io/v1';
const LABEL = 'gateway.consul.hashicorp.com/';

export const CLASS = new Kind(API_VERSION, 'GatewayClass', 'gatewayclasses');
export const GATEWAY = new Kind(API_VERSION, 'Gateway');
export const ROUTE = new Kind(API_VERSION, 'HTTPRoute');

function judged({ metadata }: Resource, type: string, holds = true, reason = type, message = '') {
  return condition(type, holds, { reason, message, observedGeneration: metadata.generation });
}

export class ApiGateways {
  readonly #api: KubeApi;
  readonly #consul: ConsulAgent;
  readonly #reconciler = new Reconciler(() => this.#round());
  readonly #watches = new Map<string, Watched<KubernetesObject>>();
  readonly #deployed = new Set<string>();
  /** By Pod name. */
  readonly #registered = new Map<string, { Node: string; ready: boolean }>();

  constructor(api: KubeApi, consul: ConsulAgent) {
    this.#api = api;
    this.#consul = consul;
  }

  /** Installs the Gateway API. */
  async start(): Promise<void> {
    const kinds = [CLASS, GATEWAY, ROUTE];
    await Promise.all(kinds.map((kind) => kind.install(this.#api)));
    for (const path of [...kinds.map((kind) => kind.path()), '/api/v1/pods', '/api/v1/endpoints'])
      this.#watches.set(path, new Watched(this.#api, path, () => this.#reconciler.add('all')));
  }

  stop(): void {
    for (const each of [this.#reconciler, ...this.#watches.values()]) each.stop();
  }

  #all<T = Resource>(path: string): T[] {
    return [...this.#watches.get(path)!.objects.values()] as T[];
  }

  async #round(): Promise<void> {
    const classes = this.#all(CLASS.path()).filter(({ spec }) => spec.controllerName === CONTROLLER);
    for (const each of classes) await CLASS.report(this.#api, each, { conditions: [judged(each, 'Accepted')] });
    const gateways = this.#all(GATEWAY.path()).filter(({ spec }) =>
      classes.some(({ metadata }) => metadata.name === spec.gatewayClassName),
    );
    const pods = this.#all<Pod>('/api/v1/pods').filter(({ metadata }) => metadata.labels?.component === 'api-gateway');
    await this.#register(pods);
    for (const gateway of gateways) await this.#program(gateway, pods);
    for (const route of this.#all(ROUTE.path())) {
      const parents = route.spec.parentRefs
        .filter(({ name }) => gateways.some((each) => keyOf(each) === `${route.metadata.namespace}/${name}`))
        .map((parentRef) => ({ controllerName: CONTROLLER, parentRef, conditions: this.#bind(route) }));
      if (parents.length > 0) await ROUTE.report(this.#api, route, { parents });
    }
  }

  /** A backend needs a ready Pod. Nothing asks whether that Pod is in the mesh. */
  #bind(route: Resource): object[] {
    const served = this.#all<V1Endpoints>('/api/v1/endpoints')
      .filter(({ subsets }) => subsets?.some(({ addresses }) => addresses))
      .map(keyOf);
    const backends = route.spec.rules.flatMap(({ backendRefs }) => backendRefs);
    const lost = backends.map(({ name }) => `${route.metadata.namespace}/${name}`).find((key) => !served.includes(key));
    return [
      judged(route, 'ResolvedRefs', !lost, lost && 'BackendNotFound', lost && `${lost}: backend not found`),
      judged(route, 'Accepted'),
      judged(route, 'Synced'),
      judged(route, 'ConsulAccepted', !lost, lost ? 'NoUpstreamServicesTargeted' : 'Accepted'),
    ];
  }

  async #program(gateway: Resource, pods: V1Pod[]): Promise<void> {
    const { name, uid } = gateway.metadata;
    if (!this.#deployed.has(uid)) await this.#deploy(gateway);
    const hasPods = pods.some(({ metadata }) => metadata?.labels?.[`${LABEL}name`] === name);
    const sound = (...types: string[]) => types.map((type) => judged(gateway, type));
    await GATEWAY.report(this.#api, gateway, {
      conditions: [
        ...sound('Accepted', 'Synced', 'ConsulAccepted'),
        judged(gateway, 'Programmed', hasPods, hasPods ? undefined : 'Pending'),
      ],
      listeners: gateway.spec.listeners.map((listener) => ({
        name: listener.name,
        conditions: [
          ...sound('Accepted', 'Programmed', 'ResolvedRefs'),
          judged(gateway, 'Conflicted', false, 'NoConflicts'),
        ],
      })),
    });
  }

  async #deploy({ metadata: { namespace, name, uid }, spec: { listeners } }: Resource): Promise<void> {
    const own = { name, namespace, managed: 'true' };
    const labels = {
      component: 'api-gateway',
      ...Object.fromEntries(Object.entries(own).map(([key, value]) => [LABEL + key, value])),
    };
    const consul = { 'connect-inject': 'false', 'gateway-kind': 'api-gateway', 'gateway-consul-service-name': name };
    const spec = {
      serviceAccountName: name,
      initContainers: [{ name: INIT_CONTAINER, image: 'hashicorp/consul-k8s-control-plane' }],
      containers: [{ name, image: 'consul-dataplane:1', ports: [{ name: 'proxy-health', containerPort: 21_000 }] }],
    };
    const ownerReferences = [{ apiVersion: API_VERSION, kind: 'Gateway', name, uid, controller: true }];
    for (const object of [
      serviceAccount(namespace, name),
      service(namespace, name, {
        selector: labels,
        ports: listeners.map((each) => ({ name: each.name, port: each.port })),
      }),
      deployment(namespace, name, { labels, consul, spec }),
    ]) {
      Object.assign(object.metadata!, { labels, ownerReferences });
      await this.#api.apply(object);
    }
    this.#deployed.add(uid);
  }

  /** With no port, and none of the endpoints controller's marks. */
  async #register(pods: Pod[]): Promise<void> {
    for (const pod of pods) {
      const [{ namespace, name: ID, labels }, Node, ready] = [pod.metadata, virtualNode(pod), isReady(pod)];
      if (!pod.status?.podIP || this.#registered.get(ID)?.ready === ready) continue;
      const name = labels?.[`${LABEL}name`];
      const Meta = {
        'external-source': 'consul-api-gateway',
        'k8s-namespace': namespace,
        'k8s-service-name': name,
        'pod-name': ID,
      };
      await this.#consul.put('/v1/catalog/register', {
        Node,
        Address: pod.status.hostIP,
        NodeMeta: { 'synthetic-node': 'true' },
        SkipNodeUpdate: true,
        Service: { Kind: 'api-gateway', ID, Service: name, Address: pod.status.podIP, Meta },
        Check: readinessCheck(namespace, ID, ready),
      });
      this.#registered.set(ID, { Node, ready });
    }
    for (const [ServiceID, { Node }] of this.#registered) {
      if (pods.some(({ metadata }) => metadata.name === ServiceID)) continue;
      await this.#consul.put('/v1/catalog/deregister', { Node, ServiceID });
      this.#registered.delete(ServiceID);
    }
  }
}
