// The Pods of a target. Unlike the operator, this keeps those outside the mesh too, and the application's containers.
import * as z from 'zod';
import type { Pod, Reference } from '../model/kubernetes/pod.ts';
import { formatLabels, isEmpty, type Labels } from '../model/kubernetes/selector.ts';
import { isBuiltIn } from '../model/kubernetes/workload.ts';
import { validate } from '../net/http.ts';
import { list } from '../net/kube/list.ts';
import { many } from '../net/kube/resource.ts';
import { condition, controllerOf } from '../sources/kubernetes/metadata.ts';
import { joined, type Container } from '../sources/kubernetes/pods/container-status.ts';
import { podFields } from '../sources/kubernetes/pods/fields.ts';
import { POD_RESOURCE } from '../sources/kubernetes/pods/projection.ts';
import { OWNERS } from '../sources/kubernetes/workloads/index.ts';
import type { Ask, Clients } from '../sources/source.ts';
import type { Target } from './target.ts';

/** Owners can be made to form a ring. */
const DEEPEST = 4;

export type OwnerName = Pick<Reference, 'kind' | 'name'>;

export interface TargetPod {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly phase: 'live' | 'terminating' | 'succeeded' | 'failed';
  /** Undefined if it neither is in the mesh nor asks to be. */
  readonly mesh: Pod | undefined;
  /** Its controller, and that one's, upwards. */
  readonly owners: readonly OwnerName[];
  /** The containers that are neither ready nor done with their init, in the order in which they start. */
  readonly unready: readonly Container[];
  readonly containers: readonly string[];
  /** Why no node takes it. */
  readonly unscheduled: string | undefined;
}

/** The operator has no use for a condition's words. */
const conditions = z.object({ status: z.object({ conditions: many(condition) }) });

/** Newest first, since in a rollout that has stalled those are the broken ones. */
export async function readMembers(target: Target, { kube }: Clients, ask: Ask): Promise<TargetPod[]> {
  const { kind, namespace, name, object } = target;
  if (kind === 'Service' && isEmpty(object?.selector ?? {})) return [];
  const query =
    kind === 'Pod'
      ? { fieldSelector: `metadata.name=${name}` }
      : { labelSelector: formatLabels(object?.selector ?? {}) || undefined };
  const project = (raw: unknown): ReturnType<typeof projectMember> => projectMember(raw, POD_RESOURCE.project(raw));
  // The check of the namespace reports a Pod that cannot be read.
  const { items } = await list(
    kube,
    { ...POD_RESOURCE, project, fields: undefined },
    { namespace, query, notOlderThan: '0', onMalformed: () => {} },
  );
  const members: TargetPod[] = [];
  for (const { controller, ...member } of items) {
    const owners = await ownersFrom(controller, member, ask);
    if (kind === 'Pod' || kind === 'Service' || owners.some((owner) => isTarget(owner, target)))
      members.push({ ...member, owners });
  }
  return members.toSorted((a, b) => b.createdAt - a.createdAt);
}

/** A custom resource's type may have been typed in the plural. */
export function isTarget(owner: OwnerName, { kind, name }: Target): boolean {
  const singular = owner.kind.toLowerCase();
  const spellings = [owner.kind, singular, `${singular}s`, `${singular}es`, singular.replace(/y$/, 'ies')];
  return owner.name === name && spellings.includes(kind);
}

async function ownersFrom(
  first: Reference | undefined,
  { namespace, labels }: Pick<TargetPod, 'namespace' | 'labels'>,
  ask: Ask,
): Promise<OwnerName[]> {
  const owners: OwnerName[] = [];
  for (let owner = first; owner && owners.length < DEEPEST;) {
    owners.push(owner);
    if (!isBuiltIn(owner)) break;
    const read = await ask(OWNERS, { ...owner, namespace }).catch(() => undefined);
    // A Deployment names its ReplicaSets after itself, which is all that is left to go by if they may not be read.
    const suffix = `-${labels['pod-template-hash']}`;
    if (!read && owner.name.endsWith(suffix))
      owners.push({ kind: 'Deployment', name: owner.name.slice(0, -suffix.length) });
    owner = read?.generatedBy;
  }
  return owners;
}

function projectMember(raw: unknown, mesh: Pod | undefined): Omit<TargetPod, 'owners'> & { controller?: Reference } {
  const { metadata: meta, spec, status } = podFields.parse(raw);
  const inits = joined(spec.initContainers, status.initContainerStatuses).filter(
    ({ state }) => state.terminated?.exitCode !== 0,
  );
  const ended = status.phase === 'Succeeded' ? 'succeeded' : status.phase === 'Failed' ? 'failed' : undefined;
  const scheduling = validate(conditions, raw).status.conditions.find(
    (each) => each.type === 'PodScheduled' && each.status === 'False',
  );
  return {
    namespace: meta.namespace,
    name: meta.name,
    uid: meta.uid,
    labels: meta.labels,
    createdAt: meta.creationTimestamp ?? 0,
    phase: meta.deletionTimestamp ? 'terminating' : (ended ?? 'live'),
    mesh,
    controller: controllerOf(meta),
    unready: [...inits, ...joined(spec.containers, status.containerStatuses)].filter(({ ready }) => !ready),
    containers: spec.containers.map(({ name }) => name),
    unscheduled: scheduling && (scheduling.message ?? scheduling.reason ?? 'no reason is given'),
  };
}
