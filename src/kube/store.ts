import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { getOrCreate, groupBy, unique } from '../util/collections.ts';
import type { Named } from './resource.ts';

/** Objects by namespace and name. Cluster-scoped ones are in the namespace ''. */
export class Store<T extends Named> extends EventEmitter<{ change: [namespace: string]; delete: [object: T] }> {
  readonly #namespaces = new Map<string, Map<string, T>>();

  namespaces(): string[] {
    return [...this.#namespaces.keys()];
  }

  has(namespace: string): boolean {
    return this.#namespaces.has(namespace);
  }

  all(): T[] {
    return [...this.#namespaces.values()].flatMap((objects) => [...objects.values()]);
  }

  in(namespace: string): T[] {
    return [...(this.#namespaces.get(namespace)?.values() ?? [])];
  }

  get(namespace: string, name: string): T | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  /** Silent when nothing that we keep has changed. */
  put(object: T): void {
    const namespace = object.namespace ?? '';
    const old = this.get(namespace, object.name);
    if (isDeepStrictEqual(old, object)) return;
    if (old && old.uid !== object.uid) this.remove(namespace, old.name);
    getOrCreate(this.#namespaces, namespace, () => new Map<string, T>()).set(object.name, object);
    this.emit('change', namespace);
  }

  remove(namespace: string, name: string): void {
    const objects = this.#namespaces.get(namespace);
    const old = objects?.get(name);
    if (!objects || !old) return;
    objects.delete(name);
    if (objects.size === 0) this.#namespaces.delete(namespace);
    this.emit('delete', old);
    this.emit('change', namespace);
  }

  /** The stored object if it is equal to this one, and otherwise this one. */
  twinOf(object: T): T {
    const stored = this.get(object.namespace ?? '', object.name);
    return stored && isDeepStrictEqual(stored, object) ? stored : object;
  }

  /** Swaps in a complete list of one namespace, or of all, in one step. What `twinOf` returned counts as unchanged. */
  replace(objects: readonly T[], only: string | undefined): void {
    const listed = groupBy(objects, ({ namespace = '' }) => namespace);
    for (const namespace of only === undefined ? unique([...this.namespaces(), ...listed.keys()]) : [only]) {
      const old = this.#namespaces.get(namespace) ?? new Map<string, T>();
      const current: readonly T[] = listed.get(namespace) ?? [];
      if (current.length === old.size && current.every((object) => old.get(object.name) === object)) continue;
      const byName = new Map(current.map((object) => [object.name, object]));
      if (byName.size > 0) this.#namespaces.set(namespace, byName);
      else this.#namespaces.delete(namespace);
      for (const object of old.values()) if (byName.get(object.name)?.uid !== object.uid) this.emit('delete', object);
      this.emit('change', namespace);
    }
  }
}
