// Who has the names that generated Services would take. Like a lookup it reads only what a rule asks for, so at rest it
// costs Consul nothing. Unlike one it answers at once and reads afterwards, so a frozen Consul delays no withdrawal.
import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Source, Watch, Watching } from '../../source.ts';
import { holderIn, namesToRead, type NameEntry, type WantedName } from '../../../model/mesh/name-holders.ts';
import type { Evidence } from '../../../model/mesh/ownership.ts';
import { requireRead } from '../../../net/consul/acl.ts';
import { SYSTEM_CLOCK } from '../../../util/clock.ts';
import { getOrCreate, groupBy, unique } from '../../../util/collections.ts';
import { StatusError, unknownBecause } from '../../../util/errors.ts';
import { SourceStatus } from '../../../util/source-status.ts';
import { known, unknown, type Result } from '../../../util/result.ts';
import { forever, pacer } from '../../../util/retry.ts';
import { INSTANCES } from '../instances/index.ts';
import { keyOf, NAME_ENTRIES, readEntries, readNames, together, type ConsulName } from './reads.ts';
import { NODES } from '../../kubernetes/nodes.ts';
import { PODS } from '../../kubernetes/pods/index.ts';

/** The longest that a create settles for want of Consul's first answer. Consul's init container waits 120 s. */
export const NAMES_WAIT_MS = 20_000;
/** An older answer is read again, and no create goes by it. */
const FRESH_MS = 15_000;
/** A rule that still wants a name asks every minute. */
const KEPT_MS = 150_000;
/** In one round, which leaves the poll its share of the requests. */
const MOST_REREADS = 10;
/** A lone name is read at once, and those of a burst share their lists. */
const MOST_ROUNDS_A_SECOND = 8;
/** Consul goes through every instance to list its names. Beside so many, a few are read one by one. */
const [MANY_NAMES, FEW_NAMES] = [200, 2];

const UNANSWERED = unknown('it has not answered');

/** With neither a holder nor `unchecked`, the name is free. */
export interface NameAnswer {
  readonly holder?: string;
  /** Why Consul has not shown it to be free. */
  readonly unchecked?: string;
  /** No read has failed, so the answer is worth waiting for. */
  readonly pending?: boolean;
  /** It was free a while ago. */
  readonly old?: boolean;
}

export type ConsulNames = (wanted: WantedName) => NameAnswer;

/** A change is a namespace that has a new answer. */
export const CONSUL_NAMES: Source<ConsulNames, string> = {
  name: 'names',
  title: "Consul's service names",
  first: true,
  permissions: NAME_ENTRIES.permissions,
  watch: (clients, changed) => new NameWatch(clients, changed),
  read: () => Promise.reject(new Error('a single pass asks for each name as a lookup')),
};

interface AskedName extends ConsulName {
  readonly namespaces: Set<string>;
  askedAt: number;
  readAt: number;
  read: Result<readonly NameEntry[]>;
}

class NameWatch implements Watch<ConsulNames> {
  readonly #status = new SourceStatus('names');
  readonly statuses = [this.#status];
  readonly #clients: Watching;
  readonly #changed: (namespaces: readonly string[]) => void;
  readonly #poll: Watch;
  readonly #known: () => Evidence;
  readonly #asked = new Map<string, AskedName>();
  readonly #due = new Set<AskedName>();
  readonly #wanting = new EventEmitter<{ due: [] }>();
  readonly #pace = pacer(MOST_ROUNDS_A_SECOND, 1000);
  /** What a new name is answered with until it is read. */
  #unread: Result<never> = UNANSWERED;
  #listed = 0;

  constructor(clients: Watching, changed: (namespaces: readonly string[]) => void) {
    const { follow, settings } = clients;
    const [pods, hosts, poll] = [follow(PODS), follow(NODES), follow(INSTANCES)];
    this.#clients = clients;
    this.#changed = changed;
    this.#poll = poll;
    this.#known = () => ({ pods: pods.value, hosts: hosts.value, instances: poll.value, settings });
  }

  readonly value: ConsulNames = (wanted) => {
    const { memory } = this.#clients;
    const id = `${wanted.of} ${wanted.namespace}/${wanted.name}`;
    const asked = namesToRead(wanted).map((name) => this.#ask(name, wanted));
    const { entries, why } = together(asked.map(({ read }) => read));
    const found = holderIn(wanted, this.#known(), entries);
    // Part of the evidence can show that a name is taken, but only all of it that it has come free.
    const isPolled = wanted.of === 'consul' || this.#poll.statuses[0]?.lastSuccess !== undefined;
    if (found || (entries && isPolled)) memory.recordName(id, found);
    const holder = memory.holderOfName(id);
    if (holder) return { holder };
    if (!entries) return { unchecked: why, pending: asked.some(({ read }) => read === UNANSWERED) };
    return { old: asked.some((each) => this.#due.has(each)) };
  };

  async run(signal: AbortSignal): Promise<void> {
    const round = async (): Promise<void> => {
      if (this.#due.size === 0 && !this.#status.failure) await once(this.#wanting, 'due', { signal });
      await this.#pace();
      await this.#round(signal);
    };
    const onError = (error: unknown): void => {
      this.#unread = unknownBecause(error);
      this.#keep([...this.#due], this.#unread);
      this.#status.fail(error);
    };
    await forever(round, { signal, everyMs: 0, onError });
  }

  #ask(name: string, { namespace, consulNamespace }: WantedName): AskedName {
    const now = SYSTEM_CLOCK.now();
    const asked = getOrCreate(this.#asked, keyOf({ name, consulNamespace }), (): AskedName => {
      return { name, consulNamespace, namespaces: new Set(), askedAt: now, readAt: -Infinity, read: this.#unread };
    });
    // Nobody has wanted it for a while, so what was free then proves nothing.
    if (now - asked.askedAt > KEPT_MS) asked.read = this.#unread;
    asked.askedAt = now;
    asked.namespaces.add(namespace);
    if (now - asked.readAt > FRESH_MS) {
      this.#due.add(asked);
      this.#wanting.emit('due');
    }
    return asked;
  }

  async #round(signal: AbortSignal): Promise<void> {
    for (const [key, asked] of this.#asked) {
      if (SYSTEM_CLOCK.now() - asked.askedAt <= KEPT_MS) continue;
      this.#asked.delete(key);
      this.#due.delete(asked);
    }
    const due = groupBy([...this.#due], ({ consulNamespace }) => consulNamespace);
    await this.#readIn(undefined, due.get(undefined) ?? [], signal);
    this.#unread = UNANSWERED;
    for (const [consulNamespace, asked] of due) {
      if (consulNamespace === undefined) continue;
      await this.#readIn(consulNamespace, asked, signal).catch((error: unknown) => {
        this.#answer(asked, unknownBecause(error));
      });
    }
    this.#status.succeed();
  }

  /** One list answers for every free name. Only a name that is on it takes a read, whose failure holds no other. */
  async #readIn(consulNamespace: string | undefined, due: readonly AskedName[], signal: AbortSignal): Promise<void> {
    const client = this.#clients.consul();
    const areFew = this.#listed > MANY_NAMES && due.length > 0 && due.length <= FEW_NAMES;
    if (areFew && (await this.#readEach(due, signal))) return;
    const names = await readNames(client, signal, consulNamespace);
    this.#listed = names.size;
    const listed = groupBy(due, ({ name, read }) => {
      if (!names.has(name.toLowerCase())) return 'no';
      return read.known ? 'read' : 'unread';
    });
    this.#answer(listed.get('no') ?? [], known([]));
    for (const asked of [...(listed.get('unread') ?? []), ...(listed.get('read')?.slice(0, MOST_REREADS) ?? [])]) {
      this.#answer([asked], await readEntries(client, asked, signal).then(known, unknownBecause));
    }
  }

  /** False if Consul refuses a read, since only the list tells one name's failure from Consul's. */
  async #readEach(due: readonly AskedName[], signal: AbortSignal): Promise<boolean> {
    const client = this.#clients.consul();
    try {
      const found = await Promise.all(due.map((asked) => readEntries(client, asked, signal)));
      await requireRead(client, 'service');
      due.forEach((asked, index) => this.#answer([asked], known(found[index] ?? [])));
      return true;
    } catch (error) {
      if (error instanceof StatusError) return false;
      throw error;
    }
  }

  #answer(answered: readonly AskedName[], read: Result<readonly NameEntry[]>): void {
    for (const asked of answered) {
      asked.readAt = SYSTEM_CLOCK.now();
      this.#due.delete(asked);
    }
    this.#keep(answered, read);
  }

  #keep(all: readonly AskedName[], read: Result<readonly NameEntry[]>): void {
    const news = all.filter((asked) => !isDeepStrictEqual(asked.read, read));
    for (const asked of news) asked.read = read;
    if (news.length > 0) this.#changed(unique(news.flatMap(({ namespaces }) => [...namespaces])));
  }
}
