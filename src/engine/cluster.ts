import { EventEmitter } from 'node:events';
import type { InputStatus } from '../util/input-status.ts';
import type { Logger } from '../util/log.ts';
import type { KubeClient } from '../kube/client.ts';
import { Informer } from '../kube/informer.ts';
import { NODES } from '../inputs/nodes.ts';
import { podsOf } from '../inputs/pods.ts';
import { withinScope, type Named, type Resource } from '../kube/resource.ts';
import { servicesOf } from '../inputs/services.ts';
import { Store } from '../kube/store.ts';
import type { KubeNode } from '../model/catalog.ts';
import { getOrCreate, unique } from '../util/collections.ts';
import type { Pod } from '../model/pod.ts';
import { requestNamespaces } from '../model/scope.ts';
import type { Service } from '../model/service.ts';
import { Namespace } from '../model/namespace.ts';
import type { Config } from './config.ts';

const DELETED_KEPT = 2000;

/** The watched Pods, Services and Nodes. Emits `change` with the namespace whose Pods or Services changed. */
export class Cluster extends EventEmitter<{ change: [namespace: string] }> {
  readonly pods = new Store<Pod>();
  readonly services = new Store<Service>();
  readonly nodes = new Store<KubeNode>();

  readonly #informers: readonly { status: InputStatus; run(signal: AbortSignal): Promise<void> }[];
  readonly #indexed = new Map<string, Namespace>();
  #recentlyDeleted: readonly Service[] = [];

  constructor(client: KubeClient, config: Pick<Config, 'scope' | 'name' | 'consulK8sVersion'>, log: Logger) {
    super();
    const { scope } = config;
    const watch = <T extends Named>(resource: Resource<T>, store: Store<T>): Informer<T>[] =>
      requestNamespaces(scope).map(
        (namespace) => new Informer({ client, resource: withinScope(resource, scope), store, namespace, log }),
      );
    this.#informers = [
      ...watch(podsOf(config.consulK8sVersion), this.pods),
      ...watch(servicesOf(config.name), this.services),
      new Informer({ client, resource: NODES, store: this.nodes, log }),
    ];
    this.services.on(
      'delete',
      (service) => (this.#recentlyDeleted = [...this.#recentlyDeleted.slice(1 - DELETED_KEPT), service]),
    );
    this.pods.on('change', (namespace) => this.#changed(namespace));
    this.services.on('change', (namespace) => this.#changed(namespace));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(this.#informers.map((informer) => informer.run(signal)));
  }

  /** The status of the named sources, or of all. */
  inputs(...sources: readonly string[]): InputStatus[] {
    const all = this.#informers.map(({ status }) => status);
    return all.filter(({ source }) => sources.length === 0 || sources.includes(source));
  }

  namespaceNames(): string[] {
    return unique([...this.pods.namespaces(), ...this.services.namespaces()]);
  }

  /** Indexed on demand, and kept until something in it changes. */
  namespace(name: string): Namespace {
    const index = (): Namespace => new Namespace(name, this.pods.in(name), this.services.in(name));
    return this.pods.has(name) || this.services.has(name) ? getOrCreate(this.#indexed, name, index) : index();
  }

  recentlyDeleted(namespace: string): Service[] {
    return this.#recentlyDeleted.filter((service) => service.namespace === namespace);
  }

  #changed(namespace: string): void {
    this.#indexed.delete(namespace);
    this.emit('change', namespace);
  }
}
