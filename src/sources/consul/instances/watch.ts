// No blocking query covers every instance, so nodes are read one by one: at once when asked for, and all in turn.
import { dequal } from 'dequal';
import PQueue from 'p-queue';
import type { CatalogNode } from '../../../model/consul/catalog.ts';
import type { Instances, NodeInstances } from '../../../model/consul/instance.ts';
import { requireRead } from '../../../net/consul/acl.ts';
import type { ConsulClient } from '../../../net/consul/client.ts';
import { pause, SYSTEM_CLOCK } from '../../../util/clock.ts';
import { describeError, hasStatus } from '../../../util/errors.ts';
import { forever, pacer } from '../../../util/retry.ts';
import { SourceStatus } from '../../../util/source-status.ts';
import { Store } from '../../../util/store.ts';
import type { Watch } from '../../source.ts';
import { isOddName, mayHoldPods, readCritical, readInstances, type Critical } from './reads.ts';
import type { InstanceSightings } from './sightings.ts';

const ROUND_MS = 5000;
/** The poll's share of the request limit. The rest is left for repairs and for the other watches. */
const POLL_SHARE = 0.7;
/** Of the nodes that a Pod has left. In a rollout the poll reaches most of them first. */
const [LEFT_READS, LEFT_WINDOW_MS] = [2, 2000];

type Catalog = Watch<ReadonlyMap<string, CatalogNode>>;
type Changed = (nodes: readonly Pick<NodeInstances, 'name' | 'instances'>[]) => void;

/** A node counts as changed when it differs, after a read that was asked for, and when an entry has outlived its Pod. */
export class InstanceWatch implements Watch<Instances> {
  readonly value: Instances;
  readonly #status = new SourceStatus('instances');
  readonly statuses = [this.#status];
  readonly #client: ConsulClient;
  readonly #catalog: Catalog;
  readonly #instancePollMs: number;
  readonly #sightings: InstanceSightings;
  readonly #changed: Changed;
  readonly #nodes = new Store<NodeInstances>();
  readonly #readAt = new Map<string, number>();
  readonly #unreadable = new Map<string, string>();
  readonly #requested = new Set<string>();
  readonly #targeted = new PQueue({ concurrency: 1 });
  readonly #left = new Set<string>();
  readonly #leftInTurn = new PQueue({ concurrency: 1 });
  readonly #leftPace = pacer(LEFT_READS, LEFT_WINDOW_MS);
  #critical: Critical = new Map();
  #criticalReadAt = 0;
  #hasReadAll = false;

  /** `instancePollMs` is how old a node's last read may get. */
  constructor(
    client: ConsulClient,
    catalog: Catalog,
    { instancePollMs, sightings }: { instancePollMs: number; sightings: InstanceSightings },
    changed: Changed,
  ) {
    this.#client = client;
    this.#catalog = catalog;
    this.#instancePollMs = instancePollMs;
    this.#sightings = sightings;
    this.#changed = changed;
    this.#nodes.on('change', (_, nodes) => changed(differencesOf(nodes)));
    const readAt = (names: readonly string[]): number =>
      Math.min(SYSTEM_CLOCK.now(), ...names.filter((name) => catalog.value.has(name)).map(this.#lastRead));
    this.value = {
      nodes: this.#nodes,
      readAt,
      healthReadAt: () => this.#criticalReadAt,
      unreadable: this.#unreadable,
      sightings,
    };
  }

  refresh(names: readonly string[]): void {
    for (const name of names) if (this.#catalog.value.has(name)) this.#requested.add(name);
    if (this.#requested.size === 0 || this.#targeted.size > 0) return;
    this.#targeted
      .add(() => this.#readRequested())
      .catch((error: unknown) => {
        this.#expire(this.#requested);
        this.#requested.clear();
        this.#status.fail(error);
      });
  }

  /** Has these nodes read ahead of the poll, but at a pace that does not grow with the number of Pods that go. */
  podsLeft(names: readonly string[]): void {
    for (const name of names) if (this.#catalog.value.has(name)) this.#left.add(name);
    if (this.#left.size === 0 || this.#leftInTurn.size > 0) return;
    void this.#leftInTurn.add(async () => {
      await this.#leftPace();
      const [oldest] = this.#left;
      if (oldest !== undefined && this.#left.delete(oldest)) this.refresh([oldest]);
      this.podsLeft([]);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    // The first poll needs the list of nodes.
    while (this.#catalog.statuses[0]?.lastSuccess === undefined && !signal.aborted) await pause(100, signal);
    await forever(() => this.#round(signal), {
      signal,
      everyMs: ROUND_MS,
      onError: (error) => this.#status.fail(error),
    });
    this.#requested.clear();
    this.#left.clear();
  }

  readonly #lastRead = (name: string): number => this.#readAt.get(name) ?? 0;

  async #read(name: string, signal?: AbortSignal): Promise<void> {
    const started = SYSTEM_CLOCK.now();
    this.#left.delete(name);
    let why: string | undefined;
    const read = await readInstances(this.#client, name, { signal }, this.#nodes.get('', name)).catch(
      (error: unknown) => {
        this.#expire([name]);
        if (!isOddName(name)) throw error;
        return void (why = describeError(error));
      },
    );
    if (started < this.#lastRead(name)) return;
    // What has outlived its Pod is the same as before, and is news all the same.
    const hasOutlived = read?.instances.some((entry) =>
      this.#sightings.wentAfter(read.node, entry, this.#lastRead(name)),
    );
    this.#readAt.set(name, started);
    if (!why)
      this.#sightings.sawNode(name, read, this.#hasReadAll ? (this.#nodes.get('', name)?.instances ?? []) : undefined);
    this.#keep(name, why ? this.#nodes.get('', name) : read, why);
    if (hasOutlived) this.#changed([{ name, instances: [] }]);
  }

  #keep(name: string, read: NodeInstances | undefined, unreadable?: string): void {
    if (read) this.#nodes.put({ ...read, failing: this.#critical.get(name) });
    else this.#nodes.remove('', name);
    if (unreadable === this.#unreadable.get(name)) return;
    if (unreadable) this.#unreadable.set(name, unreadable);
    else this.#unreadable.delete(name);
    this.#changed([{ name, instances: [] }]);
  }

  async #readRequested(): Promise<void> {
    const names = [...this.#requested].slice(0, 25);
    for (const name of names) {
      this.#requested.delete(name);
      await this.#read(name);
    }
    await this.#requireView();
    this.#changed(names.map((name) => ({ name, instances: [] })));
    this.refresh([]);
  }

  /** Reads the nodes that have waited longest. After a failure the poll goes on from where it was. */
  async #round(signal: AbortSignal): Promise<void> {
    const names = [...this.#catalog.value.values()].filter(mayHoldPods).map(({ name }) => name);
    const leastGapMs = 1000 / (this.#client.requestsPerSecond * POLL_SHARE);
    // Once all is known, a catalog that allows it is read at half that pace, so that no repair waits for the limit.
    const hasTime = !this.#status.failure && 2 * leastGapMs * names.length < this.#instancePollMs;
    const gapMs = hasTime ? 2 * leastGapMs : leastGapMs;
    // One is read even if none is due, or a failure of these reads alone would go unseen until the next poll.
    const due = names
      .toSorted((a, b) => this.#lastRead(a) - this.#lastRead(b))
      .filter((name, place) => place === 0 || SYSTEM_CLOCK.now() - this.#lastRead(name) >= this.#instancePollMs);
    const { failures } = this.#status;
    const batch = due.slice(0, Math.ceil(ROUND_MS / gapMs));
    await this.#requireView();
    for (const name of batch) await Promise.all([this.#read(name, signal), pause(gapMs, signal)]);
    const started = SYSTEM_CLOCK.now();
    const critical = await readCritical(this.#client, { signal });
    if (batch.length > 0) await this.#requireView();

    const wereCritical = this.#critical.keys();
    this.#critical = critical;
    this.#criticalReadAt = started;
    for (const name of [...wereCritical, ...critical.keys()]) {
      this.#keep(name, this.#nodes.get('', name), this.#unreadable.get(name));
    }
    for (const name of this.#readAt.keys()) {
      if (this.#catalog.value.has(name)) continue;
      this.#readAt.delete(name);
      this.#sightings.sawNode(name, undefined, []);
      this.#keep(name, undefined);
    }
    this.#hasReadAll ||= due.slice(batch.length).every((name) => this.#readAt.has(name));
    // A requested read that failed meanwhile is for the next round to make good.
    if (this.#hasReadAll && this.#status.failures === failures) this.#status.succeed();
  }

  /** What was read with a filtered token is wrong, so every node is due again. */
  async #requireView(): Promise<void> {
    try {
      await requireRead(this.#client, 'service');
    } catch (error) {
      if (hasStatus(error, 403)) this.#expire(this.#readAt.keys());
      throw error;
    }
  }

  /** Puts these nodes first in the next round, which cannot succeed without them. */
  #expire(names: Iterable<string>): void {
    for (const name of names) if (this.#readAt.has(name)) this.#readAt.set(name, 0);
  }
}

/** Of a node in its old form and its new, only the entries that are not in both, unless more than those has changed. */
function differencesOf(forms: readonly NodeInstances[]): Parameters<Changed>[0] {
  const [old, now] = forms;
  if (!old || !now || !dequal([old.node, old.failing], [now.node, now.failing])) return forms;
  const without = ({ name, instances }: NodeInstances, other: NodeInstances): Parameters<Changed>[0][number] => {
    const common = new Set(other.instances);
    return { name, instances: instances.filter((each) => !common.has(each)) };
  };
  return [without(old, now), without(now, old)];
}
