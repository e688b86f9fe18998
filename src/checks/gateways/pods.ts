// The Pods of a gateway, of any of the four kinds.
import { ONE_KEY } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { isLive, type Pod } from '../../model/kubernetes/pod.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import type { Indexer } from '../../util/store.ts';
import { byName } from '../../util/text.ts';

/** For a check of the whole cluster, to which other Pods make no difference. */
export const ON_GATEWAY_PODS = on(PODS, ({ gateway }) => (gateway ? ONE_KEY : []));

const byGatewayKind: Indexer<Pod> = (pod) => (pod.gateway && isLive(pod) ? [pod.gateway.kind] : []);

export function gatewayPods(kind: string, view: Pick<View, 'lastKnown'>): Pod[] {
  return [...(view.lastKnown(PODS)?.find(byGatewayKind, kind) ?? [])].toSorted(byName);
}

/** Only an API gateway's Pods are sure to be in the namespace of its resource. */
export function podsOfGateway(gateway: { kind: string; name: string; namespace?: string }, view: View): Pod[] {
  const { kind, name, namespace } = gateway;
  return gatewayPods(kind, view).filter(
    (pod) => pod.gateway?.name === name && (kind !== 'api-gateway' || pod.namespace === namespace),
  );
}
