// No blocking query covers every instance, so nodes are read one by one: at once when asked for, and all in turn.
import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import { hasStatus } from '../util/errors.ts';
import { InputStatus } from '../util/input-status.ts';
import { forever, pause } from '../util/retry.ts';
import type { Critical, NodeInstances } from '../model/instance.ts';
import { requireRead } from '../consul/acl.ts';
import type { ConsulClient } from '../consul/client.ts';
import { mayHoldPods, readCritical, readInstances } from './instances.ts';
import type { NodeWatch } from './node-watch.ts';

const ROUND_MS = 5000;
/** The sweep's share of the request limit. The rest is left for repairs and for the other watches. */
const SWEEP_SHARE = 0.7;

/** Keeps consul-k8s's instances and their health. Emits `change` when they differ, and after a requested read. */
export class InstanceWatch extends EventEmitter<{ change: [] }> {
  readonly status = new InputStatus('instances');
  critical: Critical = new Map();
  readonly #client: ConsulClient;
  readonly #catalog: NodeWatch;
  readonly #sweepMs: number;
  readonly #byNode = new Map<string, NodeInstances>();
  readonly #requested = new Set<string>();
  readonly #targeted = new PQueue({ concurrency: 1 });
  #swept = false;

  /** `sweepMs` is how old a node's last read may get. */
  constructor(client: ConsulClient, catalog: NodeWatch, sweepMs: number) {
    super();
    this.#client = client;
    this.#catalog = catalog;
    this.#sweepMs = sweepMs;
  }

  /** The last that was read, whether or not it can still be believed. */
  get nodes(): NodeInstances[] {
    return [...this.#byNode.values()];
  }

  /** When all of these nodes had last been read. One that the catalog lacks is known to be empty. */
  readAt(names: readonly string[]): number {
    const times = names.filter((name) => this.#catalog.has(name)).map((name) => this.#byNode.get(name)?.readAt ?? 0);
    return Math.min(Date.now(), ...times);
  }

  /** Has these nodes read ahead of the sweep. */
  request(names: readonly string[]): void {
    for (const name of names) if (this.#catalog.has(name)) this.#requested.add(name);
    if (this.#requested.size === 0 || this.#targeted.size > 0) return;
    this.#targeted
      .add(() => this.#readRequested())
      .catch((error: unknown) => {
        this.#expire(this.#requested);
        this.#requested.clear();
        this.status.fail(error);
      });
  }

  /** Reads one node now, and returns what it holds. */
  async refresh(name: string, signal?: AbortSignal): Promise<NodeInstances | undefined> {
    const read = await readInstances(this.#client, name, { signal }).catch((error: unknown) => {
      this.#expire([name]);
      throw error;
    });
    const old = this.#byNode.get(name);
    if (old && read && old.readAt > read.readAt) return old;
    const same = isDeepStrictEqual([old?.node, old?.instances], [read?.node, read?.instances]);
    // Unchanged instances keep their identity, which is what the look-ups of their Pods are remembered by.
    if (read) this.#byNode.set(name, old && same ? { ...old, readAt: read.readAt } : read);
    else this.#byNode.delete(name);
    if (!same && this.#swept) this.emit('change');
    return read;
  }

  async run(signal: AbortSignal): Promise<void> {
    // The first sweep needs the list of nodes.
    while (this.#catalog.catalog.lastSuccess === undefined && !signal.aborted) await pause(100, signal);
    await forever(() => this.#round(signal), {
      signal,
      everyMs: ROUND_MS,
      onError: (error) => this.status.fail(error),
    });
    this.#requested.clear();
  }

  async #readRequested(): Promise<void> {
    const names = [...this.#requested].slice(0, 25);
    for (const name of names) {
      this.#requested.delete(name);
      await this.refresh(name);
    }
    await this.#requireView();
    this.emit('change');
    this.request([]);
  }

  /** Reads the nodes that have waited longest. After a failure the sweep goes on from where it was. */
  async #round(signal: AbortSignal): Promise<void> {
    const gapMs = 1000 / (this.#client.requestsPerSecond * SWEEP_SHARE);
    const lastRead = (name: string): number => this.#byNode.get(name)?.readAt ?? 0;
    const names = this.#catalog.nodes.filter(mayHoldPods).map(({ name }) => name);
    // One is read even if none is due, or a fault of these reads alone would go unseen until the next sweep.
    const due = names
      .toSorted((a, b) => lastRead(a) - lastRead(b))
      .filter((name, place) => place === 0 || Date.now() - lastRead(name) >= this.#sweepMs);
    const { failures } = this.status;
    const batch = due.slice(0, Math.ceil(ROUND_MS / gapMs));
    await this.#requireView();
    for (const name of batch) await Promise.all([this.refresh(name, signal), pause(gapMs, signal)]);
    const critical = await readCritical(this.#client, { signal });
    if (batch.length > 0) await this.#requireView();

    const vanished = [...this.#byNode.keys()].filter((name) => !this.#catalog.has(name));
    for (const name of vanished) this.#byNode.delete(name);
    const changed = vanished.length > 0 || !isDeepStrictEqual(critical, this.critical);
    this.critical = critical;
    this.#swept ||= due.slice(batch.length).every((name) => this.#byNode.has(name));
    // A requested read that failed meanwhile is for the next round to make good.
    if (this.#swept && this.status.failures === failures) this.status.succeed();
    if (changed) this.emit('change');
  }

  /** What was read with a filtered token is wrong, so every node is due again. */
  async #requireView(): Promise<void> {
    try {
      await requireRead(this.#client, 'service');
    } catch (error) {
      if (hasStatus(error, 403)) this.#expire(this.#byNode.keys());
      throw error;
    }
  }

  /** Puts these nodes first in the next round, which cannot succeed without them. */
  #expire(names: Iterable<string>): void {
    for (const name of names) {
      const read = this.#byNode.get(name);
      if (read) this.#byNode.set(name, { ...read, readAt: 0 });
    }
  }
}
