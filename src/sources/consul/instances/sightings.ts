// Holds each read of a catalog node against the Pods that this cluster has and had.
import type { Watch, Watching } from '../../source.ts';
import { plainAddress, type CatalogNode } from '../../../model/consul/catalog.ts';
import { addressesOf, podOf } from '../../../model/mesh/entries.ts';
import type { Instance, NodeInstances, Sightings } from '../../../model/consul/instance.ts';
import type { Pod } from '../../../model/kubernetes/pod.ts';
import { inScope } from '../../../model/kubernetes/scope.ts';
import { SYSTEM_CLOCK } from '../../../util/clock.ts';
import type { Objects } from '../../../util/store.ts';

/** A Pod that still has entries is renewed at each read, so this need only outlast the wait for one. */
const MOST_KEPT = 20_000;
/** One write of entries that have no Pod can be a restored snapshot, an undo, or a gap in our watch of the Pods. */
const WRITES_OF_ANOTHER = 2;

export class InstanceSightings implements Sightings {
  readonly #pods: Watch<Objects<Pod>>;
  readonly #clients: Pick<Watching, 'memory' | 'settings'>;
  /** When each went, on the monotonic clock. The least lately renewed is first. */
  readonly #former = new Map<string, number>();
  /** By node: one entry from each read that showed a write for a Pod that we never had. */
  readonly #writes = new Map<string, readonly Instance[]>();
  readonly #shared = new Set<string>();

  constructor(pods: Watch<Objects<Pod>>, clients: Pick<Watching, 'memory' | 'settings'>) {
    this.#pods = pods;
    this.#clients = clients;
  }

  hadPod(node: CatalogNode, entry: Instance): boolean {
    return this.#former.has(keyOf(node, entry));
  }

  wentAfter(node: CatalogNode, entry: Instance, time: number): boolean {
    return (this.#former.get(keyOf(node, entry)) ?? -Infinity) > time;
  }

  isShared({ name }: Pick<CatalogNode, 'name'>): boolean {
    return this.#shared.has(name) || this.#clients.memory.holderOfName(idOf(name)) !== undefined;
  }

  /** Takes changed Pods in their old form and their new, and keeps those that have gone or have lost their address. */
  sawPods(changed: readonly Pod[]): void {
    for (const pod of changed) {
      const { namespace, name, uid, nodeName, address } = pod;
      const current = this.#pods.value.get(namespace, name);
      if (current?.uid === uid && (address === undefined || current.address === address)) continue;
      this.#keep(uid);
      for (const each of addressesOf(pod)) this.#keep(`${namespace}/${name} ${nodeName}-virtual ${each}`);
    }
  }

  /** `earlier` is what the node had before. It is undefined at the first poll, which cannot tell what is new. */
  sawNode(name: string, read: NodeInstances | undefined, earlier: readonly Instance[] | undefined): void {
    for (const key of read?.instances.map((entry) => keyOf(read.node, entry)) ?? [])
      if (this.#former.has(key)) this.#keep(key, this.#former.get(key));
    if (this.#pods.statuses.some(({ failure, lastSuccess }) => failure || lastSuccess === undefined)) return;
    const { settings } = this.#clients;
    const isStranger = (entry: Instance): boolean =>
      read?.node.virtual === true &&
      inScope(settings.scope, entry.namespace) &&
      !podOf(entry, read.node, this.#pods.value) &&
      !this.hadPod(read.node, entry);
    const strangers = read?.instances.filter(isStranger) ?? [];
    // With none left there is nothing to mistake. A token that has been narrowed lists no entries at all, though.
    if (strangers.length === 0 && read?.instances.length !== 0) {
      this.#writes.delete(name);
      return this.#record(name, false);
    }

    const before = this.#writes.get(name) ?? [];
    const known = new Set((earlier ?? strangers).map(versionOf));
    // A proxy is written just after its service, and a read can fall between the two.
    const written = strangers.find((entry) => !entry.proxy && !known.has(versionOf(entry)));
    // A Pod can reach our cache later than its entry does.
    const writes = [...before.filter(isStranger), ...(written ? [written] : [])].slice(-WRITES_OF_ANOTHER);
    this.#writes.set(name, writes);
    const storedEarlier = before.length < WRITES_OF_ANOTHER && this.isShared({ name });
    this.#record(name, writes.length === WRITES_OF_ANOTHER || storedEarlier);
  }

  /** Again at each read, since what is stored expires. */
  #record(name: string, shared: boolean): void {
    if (shared) this.#shared.add(name);
    else this.#shared.delete(name);
    this.#clients.memory.recordName(idOf(name), shared ? 'another cluster' : undefined);
  }

  #keep(key: string, goneSince = SYSTEM_CLOCK.now()): void {
    this.#former.delete(key);
    this.#former.set(key, goneSince);
    const [oldest = key] = this.#former.size > MOST_KEPT ? this.#former.keys() : [];
    if (oldest !== key) this.#former.delete(oldest);
  }
}

/** Without a UID, only its place tells a Pod from another cluster's of the same name. */
function keyOf(node: CatalogNode, { podUid, namespace, pod, address }: Instance): string {
  return podUid ?? `${namespace}/${pod} ${node.name} ${plainAddress(address)}`;
}

function versionOf({ id, modifyIndex }: Instance): string {
  return `${id}@${modifyIndex}`;
}

/** It is stored with the other names in use, since after a restart the other cluster's entries are no longer new. */
function idOf(node: string): string {
  return `node ${node}`;
}
