import { ConsulClient } from '../consul/client.ts';
import { InstanceWatch } from '../inputs/instance-watch.ts';
import { NodeWatch } from '../inputs/node-watch.ts';
import { describeError } from '../util/errors.ts';
import type { InputStatus } from '../util/input-status.ts';
import type { Logger } from '../util/log.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Report } from '../report/index.ts';
import { catalogNamesOf } from '../model/instance.ts';
import { inScope } from '../model/scope.ts';
import type { Ledger } from './ledger.ts';
import type { Readings } from '../report/metrics.ts';
import { sourceStates } from '../report/status.ts';
import type { InstancesView } from '../modules/registration/ghost-instance.ts';
import { ownershipBy } from '../model/ownership.ts';
import { outsidePodCidrBy } from '../model/pod-ranges.ts';
import { podIndex } from '../modules/registration/evaluate.ts';
import { Cluster } from './cluster.ts';
import type { Config } from './config.ts';

/** Everything that the operator watches. */
export class Sources {
  readonly cluster: Cluster;
  readonly consul:
    { readonly client: ConsulClient; readonly nodes: NodeWatch; readonly instances: InstanceWatch } | undefined;
  readonly all: readonly InputStatus[];
  readonly #log: Logger;
  readonly #config: Config;
  readonly #ledger: Ledger;
  readonly #report: Report;

  constructor(
    client: KubeClient,
    config: Config,
    ledger: Ledger,
    report: Report,
    log: Logger,
    beforeWrite: () => void,
  ) {
    this.#config = config;
    this.#ledger = ledger;
    this.#log = log;
    this.cluster = new Cluster(client, config, log);
    this.#report = report;
    const consul = config.consul && new ConsulClient(config.consul, beforeWrite);
    const nodes = consul && new NodeWatch(consul);
    this.consul = consul &&
      nodes && { client: consul, nodes, instances: new InstanceWatch(consul, nodes, config.sweepMs) };
    const readAgain = (nodeName = ''): void => this.consul?.instances.request(catalogNamesOf(nodeName));
    this.cluster.pods.on('delete', ({ nodeName }) => readAgain(nodeName));
    this.cluster.nodes.on('delete', (node) => {
      // A standby remembers too, since the Node may go while there is no leader.
      ledger.recordDeletedNode(node);
      readAgain(node.name);
    });
    this.all = [
      ...this.#kubernetes,
      ...(this.consul ? [this.consul.nodes.catalog, this.consul.nodes.members, this.consul.instances.status] : []),
    ];
    for (const input of this.all) {
      input.on('change', () => {
        const { source, failure } = input;
        if (failure) log.warn({ source }, `cannot see ${source}: ${failure.why}`);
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
    return { sources: sourceStates(this.all), members: watch?.members.failure ? undefined : watch?.gossip[0] };
  }

  /** The last known instances, beside the Pods and Nodes as they are now. */
  instancesView(): InstancesView {
    const { pods, nodes } = this.cluster;
    const { instances } = this.consul ?? {};
    const hosts = [...nodes.all(), ...this.#ledger.deletedNodes];
    return {
      nodes: instances?.nodes ?? [],
      critical: instances?.critical ?? new Map(),
      watches: (namespace) => inScope(this.#config.scope, namespace),
      ownership: ownershipBy(hosts, this.#config.claim),
      isOutsidePodCidr: outsidePodCidrBy(hosts, () => pods.all(), this.#config.claim),
      podNamed: (namespace, name) => pods.get(namespace, name),
      pods: podIndex(() => pods.all()),
    };
  }

  get #kubernetes(): InputStatus[] {
    return [...this.cluster.inputs(), this.#report.status];
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.cluster.run(signal),
      this.#report.watch(signal),
      this.consul?.nodes.run(signal),
      this.consul?.instances.run(signal),
    ]);
    await this.consul?.client
      .close()
      .catch((error: unknown) => this.#log.warn(`cannot log out of Consul: ${describeError(error)}`));
  }
}
