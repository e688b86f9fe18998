import type { Silence } from '../../consul-k8s/annotations.ts';
import type { Unknown } from '../../util/result.ts';
import type { PodSettings, Reference } from './pod.ts';
import type { Labels } from './selector.ts';

/** What a person deployed: the top of a Pod's chain of owners, or the bare Pod. */
export interface Workload extends Reference {
  readonly namespace: string;
  /** Selects its Pods across rollouts and runs. Empty when no label does. */
  readonly selector: Labels;
  readonly template?: PodSettings;
  /** What admission checks go by in its template, as JSON. It has no variable or argument, and is never shown. */
  readonly outline?: string;
  /** Its template is known to have no annotations at all. */
  readonly unannotated?: boolean;
  /** The resource that generates this one, and would undo a patch. */
  readonly generatedBy?: Reference;
  /** For a CronJob: the Job that the Pod at hand belongs to. */
  readonly run?: Workload;
  /** It, or its namespace, is deleted or being deleted. */
  readonly terminating?: boolean;
  readonly finished?: boolean;
  /** Its controller would make a Pod now, if it could. */
  readonly lacksPods?: boolean;
  /** The reasons that it asks not to hear about. */
  readonly silenced?: readonly Silence[];
  /** It is a manifest, so the fix is an edit and not a command. */
  readonly declared?: boolean;
  /** Its manifest has only a fragment of a Pod template, without the labels. */
  readonly partial?: boolean;
  /** Set when the chain could not be read. The workload is then only as far as we got. */
  readonly unknown?: Unknown;
}

/** Where each built-in kind lives in the API, and where it keeps its Pod template. */
export const WORKLOAD_KINDS: ReadonlyMap<string, { apiVersion: string; templatePath: readonly string[] }> = new Map([
  ['Deployment', { apiVersion: 'apps/v1', templatePath: ['spec', 'template'] }],
  ['ReplicaSet', { apiVersion: 'apps/v1', templatePath: ['spec', 'template'] }],
  ['StatefulSet', { apiVersion: 'apps/v1', templatePath: ['spec', 'template'] }],
  ['DaemonSet', { apiVersion: 'apps/v1', templatePath: ['spec', 'template'] }],
  ['ReplicationController', { apiVersion: 'v1', templatePath: ['spec', 'template'] }],
  ['Job', { apiVersion: 'batch/v1', templatePath: ['spec', 'template'] }],
  ['CronJob', { apiVersion: 'batch/v1', templatePath: ['spec', 'jobTemplate', 'spec', 'template'] }],
]);

/** Other controllers reuse these kinds' names in their own API groups. */
export function isBuiltIn({ apiVersion, kind }: Pick<Reference, 'apiVersion' | 'kind'>): boolean {
  return WORKLOAD_KINDS.get(kind)?.apiVersion === apiVersion;
}

/** Only for the built-in kinds that we read, whose plurals are all regular. */
export function pluralOf(kind: string): string {
  return `${kind.toLowerCase()}s`;
}

export function referenceTo({ apiVersion, kind, name, uid }: Reference): Reference {
  return { apiVersion, kind, name, uid };
}

/** As kubectl takes it. A kind is known by its group too, since other controllers have a Job or a Deployment. */
export function typedName(reference: Reference): string {
  const [group, version] = reference.apiVersion.split('/');
  return `${reference.kind.toLowerCase()}${isBuiltIn(reference) || !version ? '' : `.${group}`}/${reference.name}`;
}

export function templatePath({ kind }: Pick<Reference, 'kind'>): readonly string[] {
  return WORKLOAD_KINDS.get(kind)?.templatePath ?? [];
}
