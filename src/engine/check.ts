// What a check is. It has one of two shapes: `clusterCheck` returns a list, and `objectCheck` judges one object at a time.
import type { LooseStep } from '../api/advice.ts';
import type { Alerts } from '../api/alerts.ts';
import type { Impact, Reason, Severity, Subject } from '../api/finding.ts';
import type { BlastRadius, Problem, RepairName } from '../api/problem.ts';
import type { StepName } from '../api/steps.ts';
import type { Aspect } from '../manifests/doubt.ts';
import type { Pod } from '../model/kubernetes/pod.ts';
import type { Workload } from '../model/kubernetes/workload.ts';
import { INJECTORS } from '../sources/kubernetes/injectors.ts';
import type { Lookup, Source } from '../sources/source.ts';
import { uniqueBy } from '../util/collections.ts';
import type { Trigger, View } from './module.ts';
import type { Repair } from './repair.ts';
import type { Silenceable } from './silence.ts';

/** All that is said of a reason. Its alert, its SARIF rule, its place in `explain` and the docs' index follow from it. */
export interface Definition {
  readonly reason: Reason;
  /** One sentence. */
  readonly summary: string;
  readonly severity: Severity;
  readonly alerts?: Alerts;
  /** The steps of `explain` that it can break. */
  readonly steps?: readonly StepName[];
  /** It is not reported while these are, for the same Pods and at least as urgently. */
  readonly causedBy?: readonly Definition[];
  /** Its servers fix most such things within minutes, so one sighting proves little. */
  readonly transient?: boolean;
  /** In files, it is only a warning while one of these is not known. */
  readonly dependsOn?: readonly Aspect[];
  /** It holds for a fragment of a Pod template too, such as a patch. */
  readonly inFragments?: boolean;
}

export interface Reads {
  /** Nothing is judged while one of these is failing or absent. */
  readonly needs?: readonly Source[];
  /** The last that was known of these will do. */
  readonly optional?: readonly Source[];
  readonly lookups?: readonly Lookup[];
  /** For findings that are many and in no hurry: how long what was looked up is believed. */
  readonly answersKeptMs?: number;
  /** Which keys a change touches. For a check's own sources, the default is all of them. */
  readonly triggers?: readonly Trigger[];
}

/** The parts in which checks are evaluated, such as namespaces. Checks with one scope and the same needs share a pass. */
export interface CheckScope<V extends View = View, A = unknown> extends Reads {
  readonly name: string;
  keys(view: View): Iterable<string>;
  view(view: View, key: string): V;
  /** All the changes of this long make one pass. */
  readonly gatherMs?: number;
  /** The repair whose settle time applies. With none, its checks do their own waiting. */
  readonly settle?: RepairName;
  /** Carries out the plans of its checks. */
  readonly repair?: Repair<A>;
  /** The repair's work that no finding calls for. */
  cleanup?(view: V): readonly Problem<A>[];
}

/** What a check can tell the engine besides its results. */
export interface Notes {
  /** Lists its own reason, or another, as unchecked. */
  readonly skip: (why: string, other?: Definition) => undefined;
  /** Has it look again within this long, though nothing changes. */
  readonly again: (ms: number) => void;
  /** Has these parts of a polled source read anew. */
  readonly refresh: (parts: readonly string[]) => void;
  /** Counts this key's part for the breaker. */
  readonly count: (blastRadius: BlastRadius) => void;
  /** Keeps a value for its next pass over this key. */
  readonly remember: (memo: unknown) => void;
  /** Whether this Pod or workload silences its reason. */
  readonly isSilenced: (object: Silenceable) => boolean;
}

export type CheckView<V extends View = View> = V & Notes;

export interface Check extends Definition, Reads {
  readonly scope: CheckScope;
  run(view: CheckView, memo: unknown): readonly Observation[];
}

/** What a check says of one subject. The severity, steps and causes default to its definition's. */
export interface Description<A = unknown>
  extends
    Partial<Pick<Definition, 'severity' | 'causedBy'>>,
    Partial<Omit<Impact, 'pods'>>,
    Pick<
      Problem<A>,
      'origin' | 'field' | 'suggestion' | 'observed' | 'forMs' | 'serviceLost' | 'about' | 'quiet' | 'plan'
    > {
  /** Of a list of sentences, what is false is left out. */
  readonly message: string | readonly (string | false | undefined)[];
  readonly advice: readonly LooseStep[];
  /** What must stay the same for it to settle. */
  readonly evidence?: string;
  /** The Pods that it is about. Those that are stuck get its Event too. */
  readonly pods?: readonly Pod[];
  /** Workloads that it keeps from having any Pod. */
  readonly blocked?: readonly Workload[];
  /** The catalog node that an instance is on. */
  readonly node?: string;
}

/** What a finding is reported on. An object of Kubernetes has a UID. */
export type Reported = Subject & Partial<Pick<Workload, 'apiVersion' | 'uid' | 'silenced' | 'terminating' | 'partial'>>;

export interface Observation<A = unknown> extends Description<A> {
  readonly subject: Reported;
  /** Tells it from the others of its reason, if its subject does not. The ledger stores this, so it cannot change. */
  readonly identity?: readonly string[];
}

interface ClusterRule<V extends View, A, M> extends Definition, Reads {
  /** Default: the whole cluster, in one pass. */
  readonly scope?: CheckScope<V, A>;
  /** `memo` is what it had the view remember last time. */
  readonly find: (view: CheckView<V>, memo: M | undefined) => readonly Observation<NoInfer<A>>[];
}

export function clusterCheck<V extends View = View, A = never, M = undefined>(rule: ClusterRule<V, A, M>): Check {
  return { ...rule, scope: rule.scope ?? wholeCluster, run: rule.find };
}

/** The keys of a scope that has only one. */
export const ONE_KEY = ['all'];

const wholeCluster: CheckScope = { name: 'cluster', keys: () => ONE_KEY, view: (view) => view, gatherMs: 1000 };

/** What a check reads beyond its scope. Any check may ask about the installation. */
export function ownSourcesOf({ needs = [], optional = [] }: Reads): Source[] {
  return [...needs, ...optional, INJECTORS];
}

/** One for each reason, in their order. */
export function definitionsOf(checks: readonly Check[]): Definition[] {
  return uniqueBy(checks, ({ reason }) => reason);
}

/** For a second rule with the same reason. */
export function definitionOf(check: Definition): Definition {
  const { reason, summary, severity, alerts, steps, causedBy, transient, dependsOn, inFragments } = check;
  return { reason, summary, severity, alerts, steps, causedBy, transient, dependsOn, inFragments };
}

export type KeyedView = View & { readonly key: string };

/** For a scope whose checks need only know their key. */
export function withKey(view: View, key: string): KeyedView {
  return { ...view, key };
}
