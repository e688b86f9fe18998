import { describeError } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import type { KubeClient } from '../kube/client.ts';
import { getOrCreate } from '../util/collections.ts';
import type { Service } from '../model/service.ts';
import type { Ledger } from './ledger.ts';
import type { Report } from '../report/index.ts';
import type { Metrics, Readings } from '../report/metrics.ts';
import { foreignInstances } from '../modules/registration/ghost-instance.ts';
import type { Config } from './config.ts';
import { WorkQueue } from './queue.ts';
import { Reconciler, type Context } from './reconciler.ts';
import type { Sources } from './sources.ts';
import { instancesTrack } from './tracks/instances.ts';
import { namespaceTrack } from './tracks/namespace.ts';
import { nodesTrack } from './tracks/nodes.ts';

/** Any other key is a namespace, whose name cannot hold a slash. */
const NODES_KEY = 'catalog/nodes';
const INSTANCES_KEY = 'catalog/instances';
const CATALOG_KEYS: readonly string[] = [NODES_KEY, INSTANCES_KEY];

export interface ControllerParts {
  readonly config: Config;
  readonly client: KubeClient;
  readonly sources: Sources;
  readonly ledger: Ledger;
  readonly report: Report;
  readonly metrics: Metrics;
  readonly log: Logger;
}

/** The leader's part: turns changes in the sources into passes. */
export class Controller {
  readonly #parts: ControllerParts;
  readonly #ledger: Ledger;
  readonly #queue: WorkQueue;
  readonly #context: Context;
  readonly #reconcilers = new Map<string, Pick<Reconciler<never>, 'pass'>>();
  /** Keys that have had no pass since their inputs became known. */
  readonly #unsurveyed = new Set<string>();
  /** By UID, the version of each Service that we are deleting ourselves. No other version can go by our request. */
  readonly #withdrawn = new Map<string, string>();

  constructor(parts: ControllerParts) {
    const { config, client, sources, report, metrics, log } = parts;
    this.#parts = parts;
    this.#ledger = parts.ledger;
    const onError = (key: string, error: unknown): void =>
      log.warn({ key }, `the pass failed: ${describeError(error)}`);
    this.#queue = new WorkQueue((key) => this.#pass(key), onError, metrics);
    this.#context = {
      instance: config.name,
      situation: () => ({
        now: Date.now(),
        policy: config.policy,
        spec: report.spec(),
        removals: this.#ledger.removals,
      }),
      // A finding that is absent from a key's first pass was resolved meanwhile, and is new if it returns.
      earlierSight: (key, id) => (this.#unsurveyed.has(key) ? this.#ledger.claimFirstSeen(id) : undefined),
      ledger: this.#ledger,
      persist: () => report.persist(),
      reporter: report,
      metrics,
    };
    if (sources.consul) {
      const { client: consul, nodes, instances } = sources.consul;
      const ghosts = instancesTrack({
        kube: client,
        consul,
        watch: instances,
        catalog: nodes.catalog,
        cluster: sources.cluster,
        view: () => sources.instancesView(),
        graceMs: config.registrationGraceMs,
        log,
      });
      this.#reconcilers.set(
        NODES_KEY,
        new Reconciler(NODES_KEY, nodesTrack(consul, nodes, this.#context, log), this.#context),
      );
      this.#reconcilers.set(INSTANCES_KEY, new Reconciler(INSTANCES_KEY, ghosts, this.#context));
    }
    this.#listen();
  }

  get readings(): Pick<Readings, 'entries' | 'queue'> {
    return { entries: this.#parts.report.openEntries(), queue: this.#queue.reading };
  }

  get evaluated(): boolean {
    return this.#unsurveyed.size === 0;
  }

  async start(): Promise<void> {
    // The ledger comes first, so that no pass runs on a fresh budget.
    await this.#parts.report.start();
    this.#surveyAll();
    this.#queue.start();
  }

  async stop(): Promise<void> {
    await this.#queue.stop();
    await this.#parts.report.stop();
  }

  #listen(): void {
    const { sources, report, metrics } = this.#parts;
    const { cluster, consul } = sources;
    cluster.on('change', (namespace) => this.#queue.add(namespace));
    if (consul) {
      const soon = (): void => this.#queue.addSoon(INSTANCES_KEY);
      cluster.on('change', soon);
      cluster.nodes.on('change', soon);
      consul.instances.on('change', soon);
    }
    consul?.nodes.on('change', () => this.#queue.add(NODES_KEY));
    for (const input of sources.all) input.on('change', () => this.#surveyAll());
    report.on('spec', () => {
      for (const key of this.#reconcilers.keys()) this.#queue.add(key);
    });
    // increase() misses the first step of a counter that appears already above zero.
    const startCounting = (namespace: string): void => metrics.servicesDeleted.inc({ namespace }, 0);
    cluster.services.on('change', startCounting).namespaces().forEach(startCounting);
    cluster.services.on('delete', ({ uid, namespace, resourceVersion }) => {
      if (this.#withdrawn.get(uid) !== resourceVersion) metrics.servicesDeleted.inc({ namespace });
      this.#withdrawn.delete(uid);
    });
  }

  #surveyAll(): void {
    for (const key of [...this.#reconcilers.keys(), ...this.#parts.sources.cluster.namespaceNames()]) {
      this.#unsurveyed.add(key);
      this.#queue.add(key);
    }
    this.#parts.report.touch();
  }

  async #pass(key: string): Promise<number> {
    const { config, client, sources } = this.#parts;
    const reconciler = getOrCreate(this.#reconcilers, key, () => {
      const onDeleting = ({ uid, resourceVersion }: Service): void => void this.#withdrawn.set(uid, resourceVersion);
      const track = namespaceTrack({
        namespace: key,
        client,
        cluster: sources.cluster,
        instance: config.name,
        consulK8sVersion: config.consulK8sVersion,
        onDeleting,
        foreign: () => foreignInstances(sources.instancesView()),
      });
      return new Reconciler(key, track, this.#context);
    });
    const { delay, surveyed } = await reconciler.pass();
    if (surveyed) this.#unsurveyed.delete(key);
    // Nothing is in problem there, so there is nothing to remember.
    if (surveyed && delay === Infinity && !CATALOG_KEYS.includes(key)) this.#reconcilers.delete(key);
    return delay;
  }
}
