import { createHash } from 'node:crypto';
import type { KubeNode } from '../model/catalog.ts';
import { getOrCreate } from '../util/collections.ts';
import type { Action } from '../model/problem.ts';
import { LIMITS, type Approval, type Removal, type StoredLedger } from '../model/meshhealth.ts';
import { truncate } from '../util/text.ts';

/** For this long after a removal, the return of the same thing is `Contested`. */
export const COOLDOWN_MS = 30 * 60_000;

/** In time, another cluster may get the same name and address. */
const DELETED_NODE_KEPT_MS = 7 * 24 * 3_600_000;

export interface Removing {
  readonly repair: 'nodes' | 'instances';
  readonly name: string;
  readonly fingerprint: string;
}

/** What an action takes out of the catalog, if anything. */
export function removalOf(action: Action): Removing | undefined {
  if (action.verb === 'remove') {
    const { node, instances } = action.registration;
    const [{ namespace, pod, podUid, address }] = instances;
    // A StatefulSet's next Pod has the same name, and its ghost is not the return of this one.
    const name = truncate(`${digest(`${node.name}/${podUid ?? address}`)} ${namespace}/${pod}`, LIMITS.name);
    return { repair: 'instances', name, fingerprint: digest(instances.map(({ modifyIndex }) => modifyIndex).join()) };
  }
  if (action.verb !== 'replace') return undefined;
  const { name, id, modifyIndex } = action.node;
  return { repair: 'nodes', name: truncate(name, LIMITS.name), fingerprint: digest(`${id}/${modifyIndex}`) };
}

/** The operator's memory. It is kept in the MeshHealth status, so that a restart or a failover forgets nothing. */
export class Ledger {
  removals: readonly Removal[] = [];
  deletedNodes: StoredLedger['deletedNodes'] = [];
  readonly #keepMs: number;
  readonly #restored = new Map<string, number>();
  #approvalsSeen = new Map<string, number>();
  #loaded = false;

  constructor(budgetWindowMs: number) {
    this.#keepMs = Math.max(budgetWindowMs, COOLDOWN_MS);
  }

  /** Merges in what another process, or an earlier one, stored. */
  absorb(stored: StoredLedger): void {
    const theirs = stored.removals.filter((removal) => !this.removals.some((ours) => isSame(ours, removal)));
    this.removals = [...theirs, ...this.removals];
    this.#keepNodes([...stored.deletedNodes, ...this.deletedNodes]);
    // Later loads mostly return our own list, which may name findings that have closed since.
    if (!this.#loaded) for (const { id, time } of stored.firstSeen) this.#restored.set(id, Date.parse(time));
    this.#loaded = true;
  }

  recordDeletedNode({ name, addresses, podRanges }: KubeNode): void {
    const node = { name, addresses: addresses.slice(0, 8), podRanges: podRanges?.slice(0, 2) };
    this.#keepNodes([...this.deletedNodes, { ...node, time: new Date().toISOString() }]);
  }

  record(removal: Removal): void {
    const kept = this.removals.filter(
      (old) => !isSame(old, removal) && Date.now() - Date.parse(old.time) < this.#keepMs,
    );
    this.removals = [...kept, removal];
  }

  /** When an earlier process first saw this finding. It answers once: should the finding return, it is a new one. */
  claimFirstSeen(id: string): number | undefined {
    const time = this.#restored.get(digest(id));
    this.#restored.delete(digest(id));
    return time;
  }

  /** Once everything has been surveyed, what is still unclaimed has been resolved meanwhile. */
  dropUnclaimed(): void {
    this.#restored.clear();
  }

  /** Caps each approval at the moment we first saw it, so that a date in the future cannot cover later findings. */
  cap(approvals: readonly Approval[], now: number): Approval[] {
    const seen = new Map<string, number>();
    const capped = approvals.map((approval) => {
      const id = JSON.stringify([approval.reason, approval.name, approval.before]);
      const first = getOrCreate(seen, id, () => this.#approvalsSeen.get(id) ?? this.claimFirstSeen(id) ?? now);
      return { ...approval, before: new Date(Math.min(Date.parse(approval.before), first)).toISOString() };
    });
    this.#approvalsSeen = seen;
    return capped;
  }

  /** `open` is each open finding's id and first sight, the most important first. */
  toStored(open: readonly (readonly [id: string, time: number])[]): StoredLedger {
    const current = [...this.#approvalsSeen, ...open].slice(0, LIMITS.firstSeen);
    const times = new Map([...current.map(([id, time]) => [digest(id), time] as const), ...this.#restored]);
    // A flood of one repair must not push out the other's records, which would refill its budget.
    const latest = (repair: string): Removal[] =>
      this.removals.filter((removal) => removal.repair === repair).slice(-LIMITS.removals / 2);
    return {
      removals: [...latest('nodes'), ...latest('instances')],
      deletedNodes: this.deletedNodes,
      firstSeen: [...times]
        .slice(0, LIMITS.firstSeen)
        .map(([id, time]) => ({ id, time: new Date(time).toISOString() })),
    };
  }

  #keepNodes(nodes: StoredLedger['deletedNodes']): void {
    const recent = nodes.filter(({ time }) => Date.now() - Date.parse(time) < DELETED_NODE_KEPT_MS);
    const distinct = new Map(recent.map((node) => [[node.name, node.addresses, node.podRanges].join(' '), node]));
    this.deletedNodes = [...distinct.values()].slice(-LIMITS.deletedNodes);
  }
}

/** One attempt and its retries. A removal that is done stays on record when the very same thing is removed again. */
function isSame(a: Removal, b: Removal): boolean {
  const sameTarget = a.repair === b.repair && a.name === b.name && a.fingerprint === b.fingerprint;
  return sameTarget && (a.state !== 'done' || a.time === b.time);
}

function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}
