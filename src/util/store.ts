import { EventEmitter } from 'node:events';
import { dequal } from 'dequal';
import { getOrCreate, groupBy, unique } from './collections.ts';

export interface Named {
  readonly namespace?: string;
  readonly name: string;
  readonly uid: string;
}

/** The keys under which an object is to be found. */
export type Indexer<T> = (object: T) => readonly string[];

/** Most keys have one object, and a Set for each would cost more than the objects do. */
type StoreIndex<T> = Map<string, T | Set<T>>;

const NONE: ReadonlySet<never> = new Set();

/** What rules see of a store. Cluster-scoped objects are in the namespace ''. */
export type Objects<T extends Named> = Pick<Store<T>, 'namespaces' | 'size' | 'values' | 'in' | 'get' | 'has' | 'find'>;

/** Objects by namespace and name. `change` gives a namespace's changed objects, in their old form and their new. */
export class Store<T extends Named> extends EventEmitter<{
  change: [namespace: string, changed: readonly T[]];
  delete: [object: T];
}> {
  readonly #namespaces = new Map<string, Map<string, T>>();
  /** By namespace. Undefined is all of them. */
  readonly #indexes = new Map<string | undefined, Map<Indexer<T>, StoreIndex<T>>>();
  readonly #id: 'name' | 'uid';

  /** Manifests can define one name twice, so theirs are told apart by `uid`. */
  constructor(objects: readonly T[] = [], id: 'name' | 'uid' = 'name') {
    super();
    this.#id = id;
    for (const object of objects) this.#set(object.namespace ?? '', object[id], object);
  }

  namespaces(): string[] {
    return [...this.#namespaces.keys()];
  }

  size(namespace: string): number {
    return this.#namespaces.get(namespace)?.size ?? 0;
  }

  *values(): Generator<T> {
    for (const objects of this.#namespaces.values()) yield* objects.values();
  }

  in(namespace: string): T[] {
    return [...(this.#namespaces.get(namespace)?.values() ?? [])];
  }

  get(namespace: string, name: string): T | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  /** Whether this very form of the object is the current one. */
  has(object: T): boolean {
    return this.get(object.namespace ?? '', object[this.#id]) === object;
  }

  /** In one namespace, or in all. An index is built on first use and then kept up, so an unused one costs nothing. */
  find(indexer: Indexer<T>, key: string, namespace?: string): ReadonlySet<T> {
    if (namespace !== undefined && !this.#namespaces.has(namespace)) return NONE;
    const found = (this.#indexes.get(namespace)?.get(indexer) ?? this.#index(indexer, namespace)).get(key);
    return found instanceof Set ? found : found ? new Set([found]) : NONE;
  }

  /** Silent when nothing that we keep has changed. */
  put(object: T): void {
    const namespace = object.namespace ?? '';
    if (!dequal(this.get(namespace, object.name), object)) this.#apply(namespace, [[object.name, object]]);
  }

  remove(namespace: string, name: string): void {
    this.#apply(namespace, [[name, undefined]]);
  }

  /** The stored object if it is equal to this one, and otherwise this one. */
  twinOf(object: T): T {
    const stored = this.get(object.namespace ?? '', object.name);
    return stored && dequal(stored, object) ? stored : object;
  }

  /** Swaps in a complete list of one namespace, or of all, a namespace a step. What `twinOf` returned counts as unchanged. */
  *replacing(objects: readonly T[], only: string | undefined): Generator<string> {
    const listed = groupBy(objects, ({ namespace = '' }) => namespace);
    for (const namespace of only === undefined ? unique([...this.namespaces(), ...listed.keys()]) : [only]) {
      const next = new Map<string, T | undefined>(this.in(namespace).map(({ name }) => [name, undefined]));
      for (const object of listed.get(namespace) ?? []) next.set(object.name, object);
      this.#apply(namespace, next);
      yield namespace;
    }
  }

  #index(indexer: Indexer<T>, namespace: string | undefined): StoreIndex<T> {
    const index: StoreIndex<T> = new Map();
    for (const object of namespace === undefined ? this.values() : this.in(namespace)) enter(index, indexer, object);
    getOrCreate(this.#indexes, namespace, () => new Map()).set(indexer, index);
    return index;
  }

  #apply(namespace: string, next: Iterable<readonly [name: string, object: T | undefined]>): void {
    const changed: T[] = [];
    const deleted: T[] = [];
    for (const [name, object] of next) {
      const old = this.get(namespace, name);
      if (old === object) continue;
      this.#set(namespace, name, object);
      if (old) changed.push(old);
      if (object) changed.push(object);
      if (old && old.uid !== object?.uid) deleted.push(old);
    }
    for (const object of deleted) this.emit('delete', object);
    if (changed.length > 0) this.emit('change', namespace, changed);
  }

  #set(namespace: string, id: string, object: T | undefined): void {
    const objects = getOrCreate(this.#namespaces, namespace, () => new Map<string, T>());
    const old = objects.get(id);
    for (const scope of [namespace, undefined]) {
      for (const [indexer, index] of this.#indexes.get(scope) ?? []) {
        if (old) leave(index, indexer, old);
        if (object) enter(index, indexer, object);
      }
    }
    if (object) objects.set(id, object);
    else objects.delete(id);
    if (objects.size === 0) for (const map of [this.#namespaces, this.#indexes]) map.delete(namespace);
  }
}

function enter<T>(index: StoreIndex<T>, indexer: Indexer<T>, object: T): void {
  for (const key of indexer(object)) {
    const found = index.get(key) ?? object;
    index.set(key, found instanceof Set ? found.add(object) : found === object ? object : new Set([found, object]));
  }
}

function leave<T>(index: StoreIndex<T>, indexer: Indexer<T>, object: T): void {
  for (const key of indexer(object)) {
    const found = index.get(key);
    if (!(found instanceof Set) || (found.delete(object) && found.size === 0)) index.delete(key);
  }
}
