import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { InputStatus } from '../util/input-status.ts';
import { forever } from '../util/retry.ts';
import type { CatalogNode, Gossip } from '../model/catalog.ts';
import { readNodes } from './catalog.ts';
import type { ConsulClient } from '../consul/client.ts';
import { readGossip, requireAgreement } from './members.ts';

const MEMBER_POLL_MS = 5000;
/** Short, so that a frozen connection is noticed within half a minute. */
const WAIT_SECONDS = 15;
const WAIT_DEADLINE_MS = 24_000;
const MIN_QUERY_INTERVAL_MS = 1000;

/** Keeps the catalog's nodes and the servers' members up to date. Emits `change` when either differs. */
export class NodeWatch extends EventEmitter<{ change: [] }> {
  readonly catalog = new InputStatus('catalog');
  readonly members = new InputStatus('members');
  nodes: readonly CatalogNode[] = [];
  gossip: Gossip = [];
  readonly #client: ConsulClient;
  #names: ReadonlySet<string> = new Set();
  #index = 0;

  constructor(client: ConsulClient) {
    super();
    this.#client = client;
  }

  has(name: string): boolean {
    return this.#names.has(name);
  }

  async run(signal: AbortSignal): Promise<void> {
    const onCatalogError = (error: unknown): void => {
      this.#index = 0;
      this.catalog.fail(error);
    };
    await Promise.all([
      forever(() => this.#queryCatalog(signal), { signal, everyMs: MIN_QUERY_INTERVAL_MS, onError: onCatalogError }),
      forever(() => this.#pollMembers(signal), {
        signal,
        everyMs: MEMBER_POLL_MS,
        onError: (error) => this.members.fail(error),
      }),
    ]);
  }

  async #queryCatalog(signal: AbortSignal): Promise<void> {
    const query = { index: this.#index, wait: `${WAIT_SECONDS}s` };
    const { value, index } = await readNodes(this.#client, { query, deadlineMs: WAIT_DEADLINE_MS, signal });
    // A restored snapshot moves the index back, and a query from the future would sleep through changes.
    this.#index = index < this.#index ? 0 : Math.max(index, 1);
    const changed = !isDeepStrictEqual(value, this.nodes);
    this.nodes = value;
    if (changed) this.#names = new Set(value.map(({ name }) => name));
    this.catalog.succeed();
    if (changed) this.emit('change');
  }

  async #pollMembers(signal: AbortSignal): Promise<void> {
    const gossip = await readGossip(this.#client, signal);
    requireAgreement(gossip, this.nodes);
    this.gossip = gossip;
    this.members.succeed();
    // Servers list members in no fixed order, so comparing would cost as much as the pass that this starts.
    this.emit('change');
  }
}
