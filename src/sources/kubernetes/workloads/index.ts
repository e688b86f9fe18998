// Workloads are read on demand rather than watched, since only a Pod with a problem needs its workload.
import * as z from 'zod';
import { podReference, type Pod, type Reference } from '../../../model/kubernetes/pod.ts';
import { filterLabels, stableLabels } from '../../../model/kubernetes/selector.ts';
import { isBuiltIn, pluralOf, referenceTo, type Workload } from '../../../model/kubernetes/workload.ts';
import { validate } from '../../../net/http.ts';
import { readObject } from '../../../net/kube/read.ts';
import { unknownBecause } from '../../../util/errors.ts';
import type { Result } from '../../../util/result.ts';
import type { Ask, Asking, Lookup } from '../../source.ts';
import { projectWorkload } from './projection.ts';
import { ANNOTATED_WORKLOADS } from './unused-annotations.ts';

type Owner = Reference & { readonly namespace: string };

/** One object of a built-in kind. */
export const OWNERS: Lookup<Owner, Workload> = {
  name: 'workload',
  permissions: [
    { group: '', resources: ['replicationcontrollers'], verbs: ['get'] },
    { group: 'apps', resources: ['daemonsets', 'deployments', 'replicasets', 'statefulsets'], verbs: ['get'] },
    { group: 'batch', resources: ['cronjobs', 'jobs'], verbs: ['get'] },
  ],
  consequence: 'some findings name a ReplicaSet or a Job',
  key: ({ uid }) => uid,
  expiresWith: { source: ANNOTATED_WORKLOADS, key: ({ uid }: Workload) => uid },
  async read(owner, { kube }) {
    const raw = await readObject(kube, { ...owner, plural: pluralOf(owner.kind) }, owner);
    const workload = raw === undefined ? undefined : projectWorkload(raw);
    return workload?.uid === owner.uid ? workload : { ...outline(owner), terminating: true };
  },
};

const namespaceState = z.object({ metadata: z.object({ deletionTimestamp: z.string().nullish() }) });

export const NAMESPACES: Lookup<string, 'present' | 'terminating' | 'absent'> = {
  name: 'namespace',
  permissions: [{ group: '', resources: ['namespaces'], verbs: ['get'] }],
  key: (name) => name,
  async read(name, { kube }) {
    const raw = await readObject(kube, { apiVersion: 'v1', plural: 'namespaces' }, { name });
    if (raw === undefined) return 'absent';
    return validate(namespaceState, raw).metadata.deletionTimestamp ? 'terminating' : 'present';
  },
};

/** The top of a Pod's chain of owners, or as far as that could be read. */
const TOPS: Lookup<Pod, Workload> = {
  name: 'chain of owners',
  permissions: [],
  key: ({ controller }) => controller?.uid ?? '',
  atHand: (pod) => (pod.controller && isBuiltIn(pod.controller) ? undefined : unmanaged(pod)),
  read: (pod, _, ask) => topOf(controllerOf(pod), ask),
  declared: (pod, { workloads }) => workloads.get(pod),
};

/** The same, from an owner that may have no Pod. */
const TOPS_OF_OWNERS: Lookup<Owner, Workload> = {
  name: TOPS.name,
  permissions: [],
  key: ({ uid }) => uid,
  atHand: (owner) => (isBuiltIn(owner) ? undefined : outline(owner)),
  read: (owner, _, ask) => topOf(owner, ask),
};

/** What `workloadOf` and `workloadAbove` ask. */
export const WORKLOAD_LOOKUPS: readonly Lookup[] = [TOPS, OWNERS, NAMESPACES];

export function workloadOf(pod: Pod, view: Asking): Workload {
  return resolved(view.ask(TOPS, pod), controllerOf(pod), view);
}

export function workloadAbove(owner: Owner, view: Asking): Workload {
  return resolved(view.ask(TOPS_OF_OWNERS, owner), owner, view);
}

function resolved(top: Result<Workload>, owner: Owner, view: Asking): Workload {
  const workload = top.known ? top.value : { ...outline(owner), unknown: top };
  // A namespace that cannot be read is taken to stay: the server refuses a create in one that is going.
  const namespace = view.ask(NAMESPACES, owner.namespace);
  return namespace.known && namespace.value !== 'present' ? { ...workload, terminating: true } : workload;
}

async function topOf(controller: Owner, ask: Ask): Promise<Workload> {
  const { namespace } = controller;
  const read = (owner: Owner): Promise<Workload> =>
    ask(OWNERS, owner).catch((error: unknown) => ({ ...outline(owner), unknown: unknownBecause(error) }));
  const child = await read(controller);
  const parent = child.generatedBy && { ...child.generatedBy, namespace };
  if (!parent || child.terminating) return child;
  if (child.kind === 'Job' && parent.kind === 'CronJob' && isBuiltIn(parent))
    return { ...(await read(parent)), run: child };
  if (child.kind !== 'ReplicaSet' && child.kind !== 'ReplicationController') return child;
  // These are one revision of their owner, which we may have no right to read.
  return isBuiltIn(parent) ? read(parent) : { ...parent, selector: child.selector };
}

/** For a Pod whose owner we cannot read, or that has none. */
function unmanaged(pod: Pod): Workload {
  const { namespace, controller } = pod;
  const stable = stableLabels(pod.labels);
  // A Node owns its static Pods, but a Service must only have an owner in its own namespace.
  if (!controller || controller.kind === 'Node') return { ...podReference(pod), namespace, selector: stable };
  const selector = filterLabels(stable, (_, value) => value !== pod.name || value === controller.name);
  return { ...controller, namespace, selector };
}

function controllerOf(pod: Pod): Owner {
  return { ...(pod.controller ?? podReference(pod)), namespace: pod.namespace };
}

function outline(owner: Owner): Workload {
  return { ...referenceTo(owner), namespace: owner.namespace, selector: {} };
}
