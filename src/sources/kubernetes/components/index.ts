// Polled, since they are few, and where to look for them depends on the webhook.
import type { Injector } from '../../../consul-k8s/injector.ts';
import type { Component, ComponentPod } from '../../../model/kubernetes/component.ts';
import { controllerUid } from '../../../model/kubernetes/pod.ts';
import { formatLabels, selects } from '../../../model/kubernetes/selector.ts';
import { pluralOf, WORKLOAD_KINDS } from '../../../model/kubernetes/workload.ts';
import { groupBy, unique } from '../../../util/collections.ts';
import { StatusError } from '../../../util/errors.ts';
import { parseBool } from '../../../util/text.ts';
import { polled, twiceInGrace } from '../../polled.ts';
import type { Clients, Source } from '../../source.ts';
import { INJECTORS } from '../injectors.ts';
import { listKinds, type KindToList, type Listed } from '../kinds.ts';
import { projectComponent, projectComponentPod } from './projection.ts';

const KINDS = ['StatefulSet', 'Deployment', 'DaemonSet', 'Job'];

/** These have a Pod on every Node, which are read only while their DaemonSet says that some are not ready. */
const ON_EVERY_NODE = ['client', 'cni'];

export const COMPONENTS: Source<Listed<Component>, undefined> = {
  name: 'components',
  title: "the workloads of Consul's release",
  permissions: [
    { group: '', resources: ['pods'], verbs: ['list'] },
    { group: 'apps', resources: ['daemonsets', 'deployments', 'statefulsets'], verbs: ['list'] },
    { group: 'batch', resources: ['jobs'], verbs: ['list'] },
  ],
  optional: true,
  watch(clients, changed) {
    const injectors = clients.follow(INJECTORS);
    const poll = async (signal: AbortSignal): Promise<Listed<Component>> => {
      const [status] = injectors.statuses;
      await status?.tried(signal);
      if (status?.failure && injectors.value.length === 0) throw new Error(status.failure.why);
      return readComponents(clients, injectors.value, signal);
    };
    const initial = { all: [], refused: [], malformed: [] };
    return polled({ name: 'components', everyMs: twiceInGrace(clients.settings), initial }, poll, changed);
  },
  read: async (clients, { get }) => readComponents(clients, await get(INJECTORS).catch(() => [])),
};

async function readComponents(
  { kube }: Clients,
  injectors: readonly Injector[],
  signal?: AbortSignal,
): Promise<Listed<Component>> {
  // Any team can use the labels, so they count only in a namespace that a webhook names.
  const homes = unique(injectors.flatMap(({ namespace }) => namespace ?? []));
  const namespaces = homes.length > 0 ? homes : [undefined];
  const app = `app in (${unique(['consul', ...injectors.flatMap(({ deployment }) => deployment?.app ?? [])]).join()})`;
  const usesCni = injectors.some(({ deployment }) => parseBool(deployment?.flags['enable-cni']?.at(-1)));
  const kinds = [
    ...KINDS.map((kind) => workloadsOf(kind, namespaces, app)),
    ...(usesCni && homes.length > 0 && !homes.includes('kube-system')
      ? [workloadsOf('DaemonSet', ['kube-system'], `${app},component=cni`)]
      : []),
  ];
  const workloads = await listKinds(kube, kinds, signal);
  const short = workloads.all.filter(({ role, ready, wanted }) => ON_EVERY_NODE.includes(role) && ready < wanted);
  const pods = await listKinds(
    kube,
    [
      podsOf(namespaces, `${app},component notin (${ON_EVERY_NODE.join()})`),
      ...short.map(({ namespace, selector }) => podsOf([namespace], formatLabels(selector))),
    ],
    signal,
  );
  if (pods.refused.length > 0 && workloads.all.length === 0) throw new StatusError(403, 'no Pod may be listed');
  return {
    all: withPods(workloads.all, pods.all),
    refused: [...workloads.refused, ...pods.refused],
    malformed: [...workloads.malformed, ...pods.malformed],
  };
}

type Places = KindToList<Component>['namespaces'];

function workloadsOf(kind: string, namespaces: Places, labelSelector: string): KindToList<Component> {
  const type = { kind, apiVersion: WORKLOAD_KINDS.get(kind)?.apiVersion ?? '', plural: pluralOf(kind) };
  return { ...type, namespaces, query: { labelSelector }, project: (raw) => projectComponent(type, raw) };
}

function podsOf(namespaces: Places, labelSelector: string): KindToList<ComponentPod> {
  const type = { kind: 'Pod', apiVersion: 'v1', plural: 'pods' };
  return { ...type, namespaces, query: { labelSelector }, project: projectComponentPod };
}

function withPods(workloads: readonly Component[], pods: readonly ComponentPod[]): Component[] {
  const ownerOf = (pod: ComponentPod): Component | undefined =>
    workloads.find(({ uid }) => uid === pod.controller?.uid) ??
    workloads.find(({ namespace, selector }) => namespace === pod.namespace && selects(selector, pod.labels));
  const owned = groupBy(pods, ownerOf);
  const rest = groupBy(owned.get(undefined) ?? [], controllerUid);
  return [
    ...workloads.map((workload) => ({ ...workload, pods: owned.get(workload) ?? [] })),
    ...[...rest.values()].flatMap((own) => unlisted(own[0], own)),
  ];
}

/** Early charts label only the Pods. A Job's Pods can outlast it, and then say nothing of the release. */
function unlisted(first: ComponentPod, pods: readonly ComponentPod[]): Component[] {
  const { namespace, name, uid, labels, controller = { apiVersion: 'v1', kind: 'Pod', name, uid } } = first;
  if (controller.kind === 'Job' || first.deletedAt !== undefined) return [];
  const state = { wanted: pods.length, lacksPods: false, rolling: false, ready: 0, silenced: [], flags: {} };
  return [
    { ...controller, namespace, role: labels.component ?? '', release: labels.release, selector: {}, ...state, pods },
  ];
}
