// What the checks on declared upstreams have in common.
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { CheckView, Description } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import type { NamespaceView } from '../../engine/namespace-view.ts';
import { consulNamespaceOf, isLive, type Pod } from '../../model/kubernetes/pod.ts';
import { callsOf, type Call } from '../../model/mesh/upstreams.ts';
import type { Destinations } from '../../sources/consul/destinations.ts';
import type { Some } from '../../util/collections.ts';
import { podsThat } from '../kinds/pods.ts';

/** Enough to show the pattern. */
export const MOST_SHOWN = 3;
/** What a verdict depends on can be in any namespace, so it is looked at again rather than triggered. */
const AGAIN_MS = 15_000;

export type CallerView = CheckView<NamespaceView>;

/** The Pods that declare an upstream. */
export const callers = podsThat('callers', (pod) => isLive(pod) && !pod.exempt && callsOf(pod).length > 0);

/** Whether what was found is worth reporting. What is deployed along with a Pod may come a little after it. */
export function isDue<T>(found: readonly T[], pod: Pod, { again, reached, settings }: CheckView): found is Some<T> {
  if (found.length === 0) return false;
  again(AGAIN_MS);
  return reached(Math.min(pod.createdAt ?? -Infinity, pod.readySince ?? Infinity) + settings.graceMs);
}

/** All but the advice, from one sentence for each upstream that is shown. */
export function onUpstreams(
  upstreams: readonly string[],
  sentences: readonly string[],
  { settings }: View,
): Omit<Description<never>, 'advice'> {
  const more = upstreams.length - MOST_SHOWN;
  return {
    message: [...sentences.slice(0, MOST_SHOWN), more > 0 && `The same goes for ${more} more.`],
    upstreams,
    field: consulKey.upstreams,
    // The other end has no timestamp of ours, and Consul is read twice in this time.
    forMs: settings.graceMs,
  };
}

/** The Pod's upstreams in the datacenter and the Consul namespace that are read. */
export function localCalls(pod: Pod, { datacenter }: Pick<Destinations, 'datacenter'>, view: CallerView): Call[] {
  if (consulNamespaceOf(pod) !== (view.settings.consulNamespace ?? 'default')) {
    view.skip('Some Pods are in another Consul namespace than the one that is read.');
    return [];
  }
  const dotIsText = (): boolean =>
    !(consulKey.namespace in pod.annotations) && view.namespace.installation.isOn('enable-namespaces') === false;
  return callsOf(pod).filter(
    (call) => (call.datacenter ?? datacenter) === datacenter && (!call.name.includes('.') || dotIsText()),
  );
}
