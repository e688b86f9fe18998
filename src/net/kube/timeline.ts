import { EventEmitter } from 'node:events';

/** False for versions that are not numbers, which have no order. */
export function isBefore(version: string, other: string): boolean {
  return /^\d+$/.test(version) && /^\d+$/.test(other) && BigInt(version) < BigInt(other);
}

/**
 * Versions only grow, unless etcd is restored from a backup. Kubernetes tells no watcher of that, so whoever sees one
 * go back says so here, and everything that remembers a version starts again on `restored`.
 */
export class Timeline extends EventEmitter<{
  restored: [cause: Error];
  /** A short watch has overstayed, so a long one may be just as dead. */
  stalled: [cause: unknown];
}> {
  /** An API server that outlives a restore keeps objects that etcd has lost, and no version shows that for long. */
  cacheMayBeStale = false;
  /** By collection: the last change that a watch has brought since its list. Until then, all rests on that list. */
  readonly followed = new Map<string, string>();
  readonly #latest = new Map<string, string>();

  constructor() {
    super();
    this.setMaxListeners(0);
  }

  /** Takes an object's version from a reply. It shows a restore even after etcd has passed its old revision. */
  witness(object: string, version: string): void {
    const seen = this.#latest.get(object) ?? version;
    if (isBefore(version, seen)) this.wentBack(seen, version);
    this.#latest.set(object, version);
  }

  /** Announces a restore, and returns it as an error. */
  wentBack(from: string, to: string): Error {
    const cause = new Error(`versions went back from ${from} to ${to}, as after a restore of etcd`);
    this.cacheMayBeStale = true;
    this.#latest.clear();
    this.followed.clear();
    this.emit('restored', cause);
    return cause;
  }
}
