import type { V1Pod } from '@kubernetes/client-node';
import type { KubeApi } from '../kubernetes/kube-api.ts';
import type { Pod } from '../kubernetes/kubelet.ts';
import type { Entry } from './catalog.ts';
import { initRedirects } from './injection.ts';

/** An outage that a real cluster would have had, because a Service selected a Pod. */
export interface Harm {
  effect: 'NodeTrafficRedirected' | 'InjectorCrashed';
  namespace: string;
  service: string;
}

/** The body of a request to /v1/catalog/register or /v1/catalog/deregister. */
export interface CatalogWrite {
  Node: string;
  Service?: Omit<Entry, 'Node'> | null;
  ServiceID?: string;
  Check?: { ServiceID: string } | null;
}

/** Reads a controller's writes to the catalog on their way, so that scenarios judge any controller alike. */
export class Witness {
  readonly harm: Harm[] = [];
  readonly deregistered: Entry[] = [];
  readonly cutOff: Entry[] = [];
  readonly #api: KubeApi;
  readonly #inService = new Map<string, Entry>();

  constructor(api: KubeApi) {
    this.#api = api;
  }

  async observe({ Node, Service, ServiceID, Check }: CatalogWrite): Promise<void> {
    if (Service) return this.#registered({ ...Service, Node });
    // A check with no service is the controller draining an entry that has left Endpoints.
    const key = `${Node}/${ServiceID || Check?.ServiceID}`;
    const entry = this.#inService.get(key);
    if (!entry) return;
    this.#inService.delete(key);
    const pod = await this.#podOf(entry);
    if (pod?.status?.phase === 'Running' && !pod.metadata.deletionTimestamp) this.cutOff.push(entry);
    this.deregistered.push(entry);
  }

  async #registered(entry: Entry): Promise<void> {
    const key = `${entry.Node}/${entry.ID}`;
    const known = this.#inService.get(key)?.Address === entry.Address;
    this.#inService.set(key, entry);
    if (known || entry.Kind !== 'connect-proxy') return;
    const pod = await this.#podOf(entry);
    if (!pod?.spec?.hostNetwork || !initRedirects(pod)) return;
    const service = entry.Meta['k8s-service-name']!;
    this.harm.push({ effect: 'NodeTrafficRedirected', namespace: pod.metadata.namespace, service });
  }

  async #podOf({ Meta }: Entry): Promise<Pod | undefined> {
    const pod = await this.#api.find<V1Pod>(`/api/v1/namespaces/${Meta['k8s-namespace']}/pods/${Meta['pod-name']}`);
    return pod?.metadata.uid === Meta['pod-uid'] ? pod : undefined;
  }
}
