// The library's informer stops for good after a restart, a 401 or a 429, does not page, and keeps whole objects.
import * as z from 'zod';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import { describeError, hasStatus, isRefusal } from '../../util/errors.ts';
import { SourceStatus } from '../../util/source-status.ts';
import type { Query } from '../http.ts';
import type { Logger } from '../../util/log.ts';
import { forever } from '../../util/retry.ts';
import { count } from '../../util/text.ts';
import type { KubeClient } from './client.ts';
import { Decoded } from './fields.ts';
import { list } from './list.ts';
import { accepting } from './protobuf.ts';
import { collectionPath, type Resource } from './resource.ts';
import { requireReached, requireSoundCache } from './revisions.ts';
import { isBefore } from './timeline.ts';
import { readEvents, type WatchEvent } from './watch.ts';
import type { Named, Store } from '../../util/store.ts';

/** A quiet watch looks just like a frozen one, so each is short, and one that overstays is taken for dead. */
const WATCH_SECONDS = 20;
/** For a kind that the server does not cache. It is taken for dead along with any of the short ones. */
const LONG_WATCH_SECONDS = 1800;
/** Past its end. */
const [OVERSTAYED_MS, DEADLINE_MS] = [3000, 5000];
const KEEP_ALIVE_MS = 10_000;
/** How long the store is believed while it is listed again. It is no older then than behind a frozen watch. */
const RELIST_MS = 20_000;
/** Watches that break more often than this are a failure, and call for backing off. */
const RECURRING_MS = 5000;

const names = z.object({ name: z.string().default(''), namespace: z.string().default('') });
const named = z.object({ metadata: names }).catch({ metadata: { name: '', namespace: '' } });

export interface InformerOptions<T extends Named> {
  readonly client: KubeClient;
  readonly resource: Resource<T>;
  readonly store: Store<T>;
  readonly log: Logger;
  readonly namespace?: string;
  readonly query?: Query;
  /** Its name in the status. Default: the plural. */
  readonly source?: string;
}

/** Keeps a store in step with the API server: list, then watch, for ever. */
export class Informer<T extends Named> {
  readonly status: SourceStatus;
  /** How far the store has got. Undefined while a list is needed. */
  #resourceVersion: string | undefined;
  /** The oldest version that a list from the cache may have. Undefined calls for a quorum read. */
  #floor: string | undefined = '0';
  /** When the watch was asked for, if this round has got that far. */
  #watchingSince: number | undefined;
  #relistedAt = -Infinity;
  /** Ends the list or the watch that is under way. */
  #round = new AbortController();
  /** Why each object that cannot be read cannot, by namespace and name. */
  readonly #unreadable = new Map<string, string>();
  readonly #options: InformerOptions<T>;
  readonly #watchMs: number;

  constructor(options: InformerOptions<T>) {
    this.#options = options;
    this.#watchMs = 1000 * (options.resource.uncached ? LONG_WATCH_SECONDS : WATCH_SECONDS);
    this.status = new SourceStatus(options.source ?? options.resource.plural);
  }

  run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#round.abort());
    const { client, resource } = this.#options;
    if (resource.uncached) client.timeline.on('stalled', (cause) => this.#round.abort(cause));
    client.timeline.on('restored', (cause) => {
      this.#resourceVersion = undefined;
      this.#floor = undefined;
      this.#round.abort(cause);
      this.status.fail(cause);
    });
    return forever(() => this.#step(), { signal, everyMs: 1000, onError: (error) => this.status.fail(error) });
  }

  /** Watches expire and connections are cut in the normal run of things, so that fails only if the next list does. */
  async #step(): Promise<void> {
    const { signal } = (this.#round = new AbortController());
    try {
      await this.#follow(signal);
    } catch (error) {
      const now = SYSTEM_CLOCK.now();
      const overstayed = now - (this.#watchingSince ?? now) >= this.#watchMs + OVERSTAYED_MS;
      if (overstayed) this.#options.client.timeline.emit('stalled', error);
      const routine = this.#watchingSince !== undefined && !overstayed && now - this.#relistedAt > RECURRING_MS;
      if (!routine || signal.aborted || this.#resourceVersion !== undefined) throw error;
      this.#relistedAt = now;
      const cancel = SYSTEM_CLOCK.after(RELIST_MS, () => this.status.fail(error));
      await this.#relist(signal)
        .catch((next: unknown) => {
          const { source } = this.status;
          if (!signal.aborted) this.#options.log.warn({ source }, `cannot list again after: ${describeError(error)}`);
          throw signal.aborted ? signal.reason : next;
        })
        .finally(cancel);
    }
  }

  async #relist(signal: AbortSignal): Promise<void> {
    if (!this.#options.resource.uncached) await requireSoundCache(this.#options, signal);
    const resourceVersion = await this.#list(signal);
    signal.throwIfAborted();
    this.#floor = this.#resourceVersion = resourceVersion;
  }

  async #follow(signal: AbortSignal): Promise<void> {
    this.#watchingSince = undefined;
    try {
      if (this.#resourceVersion === undefined) await this.#relist(signal);
      // A watch from a version that etcd has not reached is accepted, and stays silent.
      else await requireReached(this.#options, this.#resourceVersion, signal);
      await this.#watch(signal);
      signal.throwIfAborted();
    } catch (error) {
      // 410: the server has forgotten our position. And any outage may have been a restore, which no version shows
      // once etcd has passed that position again.
      if (hasStatus(error, 410) || !isRefusal(error)) this.#resourceVersion = undefined;
      throw signal.aborted ? signal.reason : error;
    }
  }

  async #list(signal: AbortSignal): Promise<string> {
    const { client, resource, store, namespace, query } = this.#options;
    // In a relist most objects are unchanged, and keeping the old ones halves the peak of memory.
    const project = (raw: unknown): T | undefined => {
      const object = this.#project(raw);
      return object && store.twinOf(object);
    };
    this.#unreadable.clear();
    client.timeline.followed.delete(collectionPath(resource, namespace));
    // If the cache fails us, as one that is behind does, the next try is a quorum read.
    const notOlderThan = this.#floor;
    this.#floor = undefined;
    if (notOlderThan !== undefined && notOlderThan !== '0') await requireReached(this.#options, notOlderThan, signal);
    const { items, resourceVersion } = await list(
      client,
      { ...resource, project },
      { namespace, query, signal, notOlderThan },
    );
    if (isBefore(resourceVersion, notOlderThan ?? '0'))
      throw new Error("the API server's cache is behind what it has sent");
    // In one step, a large cluster would stall the probes. Rules see each namespace change as if by a watch.
    for (const _ of store.replacing(items, namespace)) {
      await new Promise<void>((resume) => SYSTEM_CLOCK.after(0, resume));
      signal.throwIfAborted();
    }
    this.#reportUnreadable();
    return resourceVersion;
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const { client, resource, namespace, query } = this.#options;
    const watch = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: this.#watchMs / 1000 };
    this.#watchingSince = SYSTEM_CLOCK.now();
    const reply = await client.open('GET', collectionPath(resource, namespace), {
      query: { ...query, ...watch, resourceVersion: this.#resourceVersion },
      headers: accepting(resource),
      deadlineMs: this.#watchMs + DEADLINE_MS,
      signal,
    });
    // This shows a server that has gone, and keeps a load balancer from dropping a quiet connection.
    reply.socket.setKeepAlive(true, KEEP_ALIVE_MS);
    this.status.succeed();
    await readEvents(reply, resource.fields, (event) => this.#apply(event));
  }

  #apply({ type, metadata: { resourceVersion, namespace, name }, object }: WatchEvent): void {
    this.#floor = this.#resourceVersion = resourceVersion;
    if (type === 'BOOKMARK') return;
    const { client, resource } = this.#options;
    client.timeline.followed.set(collectionPath(resource, this.#options.namespace), resourceVersion);
    this.#unreadable.delete(`${namespace}/${name}`);
    const kept = type === 'DELETED' ? undefined : this.#project(object);
    if (kept) this.#options.store.put(kept);
    else this.#options.store.remove(namespace, name);
    this.#reportUnreadable();
  }

  /** An object that has become unreadable has not gone, so its last readable form stays. */
  #project(raw: unknown): T | undefined {
    const { log, resource, store } = this.#options;
    try {
      return resource.project(raw);
    } catch (error) {
      const { metadata } = named.parse(raw instanceof Decoded ? raw.value : raw);
      log.warn({ object: metadata }, `skipped one of the ${resource.plural}: ${describeError(error)}`);
      this.#unreadable.set(`${metadata.namespace}/${metadata.name}`, describeError(error));
      return store.get(metadata.namespace, metadata.name);
    }
  }

  #reportUnreadable(): void {
    const [first] = this.#unreadable;
    const amount = count(this.#unreadable.size, 'object');
    this.status.skip(first && `${amount} cannot be read, such as ${first[0].replace(/^\//, '')}: ${first[1]}`);
  }
}
