import { ConsulClient } from '../consul/client.ts';
import { NodeWatch } from '../consul/watch.ts';
import { describeError } from '../io/errors.ts';
import type { Freshness } from '../io/freshness.ts';
import type { Logger } from '../io/log.ts';
import type { KubeClient } from '../kube/client.ts';
import { Informer } from '../kube/informer.ts';
import { MESH_HEALTHS, type MeshHealth } from '../kube/meshhealths.ts';
import { Store } from '../kube/store.ts';
import type { Readings } from '../report/metrics.ts';
import { sourceStates } from '../report/status.ts';
import { Cluster } from './cluster.ts';
import type { Config } from './config.ts';

/** Everything that the operator watches. */
export class Sources {
  readonly cluster: Cluster;
  readonly meshHealths = new Store<MeshHealth>();
  readonly meshHealthInformer: Informer<MeshHealth>;
  readonly consul: { readonly client: ConsulClient; readonly nodes: NodeWatch } | undefined;
  readonly all: readonly Freshness[];
  readonly #log: Logger;

  constructor(client: KubeClient, config: Config, log: Logger, beforeWrite: () => void) {
    this.#log = log;
    this.cluster = new Cluster(client, config.scope, config.name, log);
    const query = { fieldSelector: `metadata.name=${config.name}` };
    this.meshHealthInformer = new Informer({ client, resource: MESH_HEALTHS, store: this.meshHealths, query, log });
    const consul = config.consul && new ConsulClient(config.consul, beforeWrite);
    this.consul = consul && { client: consul, nodes: new NodeWatch(consul) };
    this.all = [...this.#kubernetes, ...(this.consul ? [this.consul.nodes.catalog, this.consul.nodes.members] : [])];
    for (const input of this.all) {
      input.on('change', () => {
        const { source, problem } = input;
        if (problem) log.warn({ source }, `cannot see ${source}: ${problem.why}`);
        else log.info({ source }, `watching ${source}`);
      });
    }
  }

  /** The Kubernetes caches have been filled once. */
  get synced(): boolean {
    return this.#kubernetes.every(({ lastSuccess }) => lastSuccess !== undefined);
  }

  get readings(): Pick<Readings, 'sources' | 'members'> {
    const watch = this.consul?.nodes;
    return { sources: sourceStates(this.all), members: watch?.members.problem ? undefined : watch?.gossip[0] };
  }

  get #kubernetes(): Freshness[] {
    return [...this.cluster.inputs(), this.meshHealthInformer.freshness];
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.cluster.run(signal), this.meshHealthInformer.run(signal), this.consul?.nodes.run(signal)]);
    await this.consul?.client
      .close()
      .catch((error: unknown) => this.#log.warn(`cannot log out of Consul: ${describeError(error)}`));
  }
}
