// Finds the Pods that lack an entry, looking only at those that a change can affect, and times each.
import type { Evaluation, View } from '../../contracts/module.ts';
import { INSTANCES } from '../../inputs/instances.ts';
import { PODS } from '../../inputs/pods.ts';
import { SERVICES } from '../../inputs/services.ts';
import { consulKey, silencedBy } from '../../model/annotations.ts';
import { catalogNamesOf, nodesWithEntriesOf } from '../../model/instance.ts';
import { lacksService, Namespace } from '../../model/namespace.ts';
import { isLive, type Pod } from '../../model/pod.ts';
import { inScope } from '../../model/scope.ts';
import { getOrCreate, unique } from '../../util/collections.ts';
import { annotationFaults } from '../workloads/annotations/index.ts';
import { unsafeReason } from '../workloads/unsafe.ts';
import { podOf } from './ghost-instance.ts';

/** By UID. Each Pod is timed by itself, since in a busy workload some Pod is always new. */
export type Absentees = ReadonlyMap<string, { readonly pod: Pod; readonly dueAt: number }>;

/** Overdue are the Pods whose node was read after their grace ran out, and still had no entry for them. */
export function overduePods(
  view: View,
  earlier: Absentees | undefined,
): Omit<Evaluation<never, Absentees>, 'problems'> & { overdue: Pod[] } {
  const { now, settings } = view;
  const [pods, { store }, instances] = [view.get(PODS), view.get(SERVICES), view.get(INSTANCES)];
  const namespaces = new Map<string, Namespace>();
  const namespaceOf = (name: string): Namespace =>
    getOrCreate(namespaces, name, () => new Namespace(name, pods, store));
  const absent = candidates(view, earlier, namespaceOf).filter(
    (pod) =>
      nodesWithEntriesOf(pod, instances).length === 0 &&
      isReady(pod, view) &&
      !lacksService(pod, namespaceOf(pod.namespace)),
  );
  const dueAt = settings.registrationGraceMs === undefined ? -Infinity : now + settings.registrationGraceMs;
  const memo = new Map(absent.map((pod) => [pod.uid, { pod, dueAt: earlier?.get(pod.uid)?.dueAt ?? dueAt }]));
  const overdue: Pod[] = [];
  const refresh: string[] = [];
  let againInMs = Infinity;
  for (const { pod, dueAt: due } of memo.values()) {
    const places = catalogNamesOf(pod.nodeName ?? '');
    if (instances.readAt(places) >= due) overdue.push(pod);
    else if (now >= due) refresh.push(...places);
    else againInMs = Math.min(againInMs, due - now);
  }
  return { overdue, memo, refresh, againInMs };
}

function candidates(view: View, earlier: Absentees | undefined, namespaceOf: (name: string) => Namespace): Pod[] {
  const all = view.get(PODS);
  const [pods, services, nodes] = [view.changes(PODS), view.changes(SERVICES), view.changes(INSTANCES)];
  if (!earlier || !pods || !services || !nodes) return [...all.values()];
  return unique([
    ...[...earlier.values()].map(({ pod }) => pod),
    ...pods,
    ...unique(services.map(({ namespace, selector }) => namespaceOf(namespace).livePods(selector))).flat(),
    ...nodes.flatMap(({ instances }) => instances.flatMap((entry) => podOf(entry, all) ?? [])),
  ]).filter((pod) => all.has(pod));
}

/** Given a Service, consul-k8s has all that it needs to register the Pod. */
function isReady(pod: Pod, { settings }: View): boolean {
  return (
    pod.address !== undefined &&
    isLive(pod) &&
    pod.injected &&
    !pod.systemPod &&
    inScope(settings.scope, pod.namespace) &&
    // We read one Consul namespace, so a Pod in another would only seem to be missing.
    (pod.annotations[consulKey.namespace] || 'default') === (settings.consulNamespace ?? 'default') &&
    !silencedBy(pod.annotations).includes('PodNotRegistered') &&
    // These have findings of their own, which name the cause.
    !unsafeReason(pod) &&
    annotationFaults(pod).length === 0 &&
    pod.unknownProbePort === undefined
  );
}
