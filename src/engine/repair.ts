// A change to the world. The engine reads again, holds, charges, paces and records it, and lends it the only writer.
import type { Removal } from '../api/meshhealth.ts';
import type { ActionReason, RepairName } from '../api/problem.ts';
import type { Restorable } from '../api/undo.ts';
import type { Settings } from '../model/settings.ts';
import type { ServiceBody, ServicePatch } from '../net/kube/bodies.ts';
import type { Resource } from '../net/kube/resource.ts';
import type { Asking, Focus, Lookup, Permission, Source } from '../sources/source.ts';
import type { Named } from '../util/store.ts';
import type { Policy } from './policy.ts';

export type { ServicePatch };

export interface Repair<A = unknown> {
  /** As in `--repair`. */
  readonly name: RepairName;
  readonly permissions: readonly Permission[];
  limits(policy: Policy): Limits<A>;
  /** Equal for two actions that make the same change to the same object. */
  target(action: A): string;
  /** One line that says what it would write. */
  describe(action: A): string;
  /** What a person who approves it has to know, beyond the finding's own message. */
  readonly approvalCost: string;
  /** Read live before each write. The checks must then call for the same action. */
  readonly rereads: readonly Source[];
  focus(actions: readonly A[], key: string): Focus;
  /** Starts lookups that the checks will ask, where their order does not matter. */
  readAhead?(actions: readonly A[], ask: Asking['ask']): void;
  /** Carries a precondition that the server checks. */
  write(action: A, writer: Writer): Promise<Written>;
  /** Whether what a write left `awaiting` has come. Undefined while it is too early to say. */
  verify?(removal: Pick<Removal, 'name' | 'awaiting'>, reader: Reader, ageMs: number): Promise<Verified | undefined>;
  /** Or why there can be none, and what to do instead. */
  readonly undo: Undo | { readonly impossible: string };
}

/** Puts back what a record says was removed. A `UserError` from any of these says why that must not be done. */
export interface Undo {
  /** One line for each write. */
  describe(removed: readonly unknown[]): string[];
  /** For the command, which reads only Kubernetes. */
  check(removed: readonly unknown[], reader: Reader): Promise<void>;
  /** Makes the same check first, and may be run again. Resolves with what it did. */
  write(removed: readonly unknown[], writer: Writer): Promise<string>;
}

export interface Limits<A = unknown> {
  /** At most this many actions share one live read. */
  readonly batch: number;
  /** Between batches, approved or not. With none, each key's batches go by themselves. */
  readonly intervalMs: number;
  readonly removals: RemovalLimits<A> | { readonly exemptBecause: string };
}

/** The cooldown and the budget's window are the same for every repair. */
export interface RemovalLimits<A = unknown> {
  readonly budget: number;
  /** It trips above both this count and the policy's share. */
  readonly breaker: number;
  identify(action: A): Pick<Removal, 'name' | 'fingerprint' | 'removed' | 'written'>;
}

export interface Reader {
  readonly settings: Settings;
  /** Live, and never from a cache. */
  read<Q, V>(lookup: Lookup<Q, V>, question: Q): Promise<V>;
}

/** An object as it was read. The server refuses the write if it has changed since. */
export type Versioned = Named & { readonly resourceVersion: string };

/** Each write is fenced by the Lease at the last moment, and is never sent twice. */
export interface Writer extends Reader {
  /** A POST, never an apply: if the name is taken it fails, and adopts nothing. */
  create<T extends Named>(resource: Resource<T>, namespace: string, body: ServiceBody): Promise<T | undefined>;
  patch<T extends Named>(resource: Resource<T>, object: Versioned, patch: ServicePatch): Promise<T | undefined>;
  /** Resolves with the finalizers that keep the object for now. */
  delete<T extends Named>(resource: Resource<T>, object: Versioned): Promise<readonly string[]>;
  /** What would undo it goes on record first, and `lastCheck` may then throw. */
  transact(
    operations: readonly object[],
    undo: Restorable & { node: string },
    lastCheck?: () => Promise<void>,
  ): Promise<void>;
  /** For an undo alone, since Consul takes no precondition here. */
  register(body: object): Promise<void>;
}

export interface Verified {
  readonly event: ActionReason;
  readonly subjectKind: string;
  readonly message: string;
  readonly verified: boolean;
}

export interface Written extends Omit<Verified, 'subjectKind'> {
  /** What must come back before the repair counts as verified. */
  readonly awaiting?: string[];
}
