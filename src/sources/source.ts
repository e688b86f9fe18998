// What is read. A source is watched; a lookup is read only when a check asks for it.
import type { KubeNode } from '../model/consul/catalog.ts';
import type { ConfigResource } from '../model/consul/config-entry.ts';
import type { UnquotedValue } from '../model/kubernetes/foreseen.ts';
import type { Pod } from '../model/kubernetes/pod.ts';
import type { Labels } from '../model/kubernetes/selector.ts';
import type { Service } from '../model/kubernetes/service.ts';
import type { Workload } from '../model/kubernetes/workload.ts';
import type { AnnotatedWorkload } from '../model/mesh/unused-annotations.ts';
import type { Settings } from '../model/settings.ts';
import type { ConsulClient } from '../net/consul/client.ts';
import type { VisitAdmin } from '../net/envoy-admin.ts';
import type { KubeClient } from '../net/kube/client.ts';
import type { Logger } from '../util/log.ts';
import type { Result } from '../util/result.ts';
import type { Vocabulary } from '../util/slips.ts';
import type { SourceStatus } from '../util/source-status.ts';

export interface KubePermission {
  readonly group: string;
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
  readonly clusterWide?: boolean;
}

export interface ConsulPermission {
  readonly consul: 'node' | 'service' | 'session' | 'intentions' | 'peering' | 'operator' | 'acl';
  readonly access: 'read' | 'write';
}

export type Permission = KubePermission | ConsulPermission;

/** `T` is what a check sees of it, and `C` is one change to that. */
export interface Source<T = unknown, C = unknown> {
  /** As in `status.sources` and the metrics. */
  readonly name: string;
  /** In a sentence, after "cannot read". */
  readonly title: string;
  /** One that needs Consul is absent while no address is set. */
  readonly permissions: readonly Permission[];
  /** It is absent where it is refused or not found, and where it throws `Absent`. The operator starts without it. */
  readonly optional?: boolean;
  /** A Service is created from these alone, so at the start the others wait for them. */
  readonly first?: boolean;
  /** The checks that need it run only where it is asked for. */
  readonly onRequest?: boolean;
  watch(clients: Watching, changed: (changes: readonly C[]) => void): Watch<T>;
  /** Whether these changes are only more of the same, so that what was looked up need not be read again for them. */
  isRoutine?(this: void, changes: readonly C[]): boolean;
  /** Whole, or it rejects, unless `reading.onGap` is set. */
  read(clients: Clients, reading: Reading): Promise<T>;
  /** Absent where files cannot tell. */
  declared?(manifests: Declared): T;
  /** How much a check has covered, as words for its summary. */
  covered?(value: T): string;
}

export interface Watch<T = unknown> {
  /** The last that was known, whether or not it can still be believed. */
  readonly value: T;
  /** One for each connection that it depends on. */
  readonly statuses: readonly SourceStatus[];
  run(signal: AbortSignal): Promise<unknown>;
  /** For a source that is polled: has these parts read ahead of their turn. */
  refresh?(parts: readonly string[]): void;
}

export interface Lookup<A = unknown, V = unknown> {
  /** A noun for one answer. */
  readonly name: string;
  readonly permissions: readonly Permission[];
  /** What a check lacks when this cannot be read, unless the findings say so themselves. */
  readonly consequence?: string;
  /** Equal for two questions that have one answer. */
  key(question: A): string;
  /** `ask` shares its answers with every other question of the same pass. */
  read(question: A, clients: Clients, ask: Ask): Promise<V>;
  /** An answer that takes no read. */
  atHand?(question: A): V | undefined;
  /** An answer that can never change is not read again. */
  isFinal?(answer: V): boolean;
  /** A watch whose changes show an answer to be out of date, and the key of that answer. */
  readonly expiresWith?: { readonly source: Source; key(change: unknown): string };
  /** Absent where files cannot tell. */
  declared?(question: A, manifests: Declared): V | undefined;
}

/** What a check has of lookups. An answer is unknown until it is read. The engine then evaluates again. */
export interface Asking {
  readonly ask: <Q, V>(lookup: Lookup<Q, V>, question: Q) => Result<V>;
}

export type Ask = <A, V>(lookup: Lookup<A, V>, question: A) => Promise<V>;

export interface Clients {
  readonly kube: KubeClient;
  /** Throws while no address is set. */
  readonly consul: () => ConsulClient;
  readonly envoy: VisitAdmin;
  readonly settings: Settings;
}

export interface Watching extends Clients {
  readonly log: Logger;
  /** Outlives the process. */
  readonly memory: {
    readonly deletedNodes: readonly Omit<KubeNode, 'uid'>[];
    recordDeletedNode(node: KubeNode): void;
    holderOfName(id: string): string | undefined;
    /** With no holder, the name is free again. */
    recordName(id: string, holder: string | undefined): void;
  };
  /** The watch of another source, and its changes. */
  readonly follow: <T, C>(source: Source<T, C>, changed?: (changes: readonly C[]) => void) => Watch<T>;
}

/** Narrows a read to what a repair depends on. */
export interface Focus {
  readonly namespace?: string;
  /** Of Pods. */
  readonly selectors?: readonly Labels[];
  /** Nothing is taken away, so the API server's cache will do. */
  readonly cached?: boolean;
  readonly catalogNodes?: readonly string[];
  /** Whose catalog entries are wanted, by name. */
  readonly pods?: readonly string[];
}

export interface Reading extends Focus {
  /** Another source of the same pass. */
  readonly get: <T>(source: Source<T>) => Promise<T>;
  /** Before a write: what the operator's watches last knew. */
  readonly lastKnown?: <T>(source: Source<T>) => T | undefined;
  /** For a check, which goes on without what it cannot read. */
  readonly onGap?: (gap: Gap) => void;
  readonly onProgress?: (step: string) => void;
}

export interface Gap {
  readonly message: string;
  /** Set when nothing of this namespace is known. */
  readonly namespace?: string;
  /** No finding can be missed for it. */
  readonly harmless?: boolean;
}

/** What a set of manifests would give. */
export interface Declared {
  readonly workloads: ReadonlyMap<Pod, Workload>;
  readonly services: readonly Service[];
  /** The Pods that hand-written Endpoints name, by NAMESPACE/NAME. */
  readonly listed: ReadonlyMap<string, ReadonlySet<string>>;
  /** Those with a key that does nothing, in the mesh or not. */
  readonly unused: readonly AnnotatedWorkload[];
  readonly unquoted: readonly UnquotedValue[];
  /** With those of other folders that bear on them. */
  readonly entries: readonly ConfigResource[];
  /** All that the whole repository defines. The gateways are Consul's. */
  readonly names: { readonly services: Vocabulary; readonly gateways: Vocabulary };
  /** Workloads, in the mesh or not, routes and consul-k8s's resources, each with a namespace and a UID that locates it. */
  readonly raw: readonly Readonly<Record<string, unknown> & { apiVersion: string; kind: string }>[];
}

export function needsConsul({ permissions }: Pick<Source, 'permissions'>): boolean {
  return permissions.some((permission) => 'consul' in permission);
}
