// Before consul-k8s 0.26, the init container registers its own Pod with an agent, and a preStop hook takes it out.
import type { V1Pod } from '@kubernetes/client-node';
import type { ConsulAgent } from '../consul/agent.ts';
import type { KubeApi } from '../kubernetes/kube-api.ts';
import type { Pod } from '../kubernetes/kubelet.ts';
import { Reconciler } from '../kubernetes/reconciler.ts';
import { Watched } from '../kubernetes/watched.ts';
import { annotation } from './injection.ts';

export class SelfRegistration {
  readonly #api: KubeApi;
  readonly #agent: ConsulAgent;
  /** The IDs of each Pod's entries. */
  readonly #registered = new Map<string, string[]>();
  readonly #reconciler = new Reconciler((key) => this.#preStop(key));
  #pods: Watched<V1Pod> | undefined;

  constructor(api: KubeApi, agent: ConsulAgent) {
    this.#api = api;
    this.#agent = agent;
  }

  /** As in 0.24 and 0.25. */
  async register(pod: Pod): Promise<void> {
    const { name, namespace } = pod.metadata;
    const Name = annotation(pod, 'connect-service');
    const shared = { Address: pod.status?.podIP, Meta: { 'pod-name': name, 'k8s-namespace': namespace } };
    const service = { ...shared, ID: `${name}-${Name}`, Name, Port: Number(annotation(pod, 'connect-service-port')) };
    const proxy = {
      ...shared,
      ID: `${service.ID}-sidecar-proxy`,
      Name: `${Name}-sidecar-proxy`,
      Kind: 'connect-proxy',
      Port: 20_000,
      Proxy: { DestinationServiceName: Name, DestinationServiceID: service.ID },
    };
    for (const entry of [service, proxy]) await this.#agent.put('/v1/agent/service/register', entry);
    this.#registered.set(`${namespace}/${name}`, [proxy.ID, service.ID]);
    this.#pods ??= new Watched(this.#api, '/api/v1/pods', (key) => this.#reconciler.add(key));
  }

  stop(): void {
    this.#pods?.stop();
    this.#reconciler.stop();
  }

  async #preStop(key: string): Promise<void> {
    const pod = this.#pods?.objects.get(key);
    if (pod && !pod.metadata.deletionTimestamp) return;
    for (const id of this.#registered.get(key) ?? []) await this.#agent.put(`/v1/agent/service/deregister/${id}`);
    this.#registered.delete(key);
  }
}
