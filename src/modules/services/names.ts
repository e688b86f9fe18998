// Who else has a name that a generated Service would take. It goes by the last that was known.
import type { View } from '../../contracts/module.ts';
import { INSTANCES } from '../../inputs/instances.ts';
import { NODES } from '../../inputs/nodes.ts';
import { PODS } from '../../inputs/pods.ts';
import { SERVICES } from '../../inputs/services.ts';
import { consulKey } from '../../model/annotations.ts';
import type { Instance, NodeInstances } from '../../model/instance.ts';
import { byServiceName, Namespace } from '../../model/namespace.ts';
import { consulName, type Pod } from '../../model/pod.ts';
import { isOurs } from '../../model/service.ts';
import { groupBy, unique } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import { isEntryOf, ownershipBy } from '../ownership.ts';

const byDeclaredName: Indexer<Pod> = ({ annotations }) => [annotations[consulKey.service] ?? []].flat();

/** An entry's Consul name, and its Kubernetes Service's. */
const namesOf = ({ service, namespace, kubernetesService }: Instance): string[] => [
  service,
  `${namespace}/${kubernetesService}`,
];
const byEntryName: Indexer<NodeInstances> = ({ instances }) => unique(instances.flatMap(namesOf));

/** Without Consul namespaces, one name is one service, whichever namespace or cluster its Pods are in. */
export function holderOf(name: string, pod: Pod, view: View): string | undefined {
  const holder = namespaceUsing(name, pod, view);
  return holder ? `Pods in namespace ${holder}` : isForeign(name, view) ? "another cluster's Pods" : undefined;
}

export function hasForeignNamesake(namespace: string, service: string, view: View): boolean {
  return isForeign(`${namespace}/${service}`, view);
}

/** The first other namespace in which a user's Service registers Pods under this name. */
function namespaceUsing(name: string, pod: Pod, view: View): string | undefined {
  const [pods, services] = [view.lastKnown(PODS), view.lastKnown(SERVICES)?.store];
  if (!pods || !services) return undefined;
  const namesakes = groupBy(services.find(byServiceName, name), ({ namespace }) => namespace);
  const declaring = groupBy(pods.find(byDeclaredName, name), ({ namespace }) => namespace);
  const others = unique([...namesakes.keys(), ...declaring.keys()]).filter((other) => other !== pod.namespace);
  return others.toSorted().find((other) => {
    const namespace = new Namespace(other, pods, services);
    const selected = namesakes.get(other)?.flatMap(({ selector }) => namespace.livePods(selector)) ?? [];
    return [...selected, ...(declaring.get(other) ?? [])].some(
      (rival) =>
        !rival.systemPod &&
        rival.annotations[consulKey.namespace] === pod.annotations[consulKey.namespace] &&
        namespace.serving(rival).some((service) => !isOurs(service) && consulName(rival, service.name) === name),
    );
  });
}

/** Whether an entry of this name is of no Pod that we have, and is not proved ours. */
function isForeign(name: string, view: View): boolean {
  const pods = view.lastKnown(PODS);
  const ownership = ownershipBy(view.lastKnown(NODES) ?? (() => []), () => pods?.values() ?? [], view.settings.claim);
  return [...(view.lastKnown(INSTANCES)?.nodes.find(byEntryName, name) ?? [])].some(({ node, instances }) =>
    instances.some(
      (entry) =>
        namesOf(entry).includes(name) &&
        !isEntryOf(entry, pods?.get(entry.namespace, entry.pod)) &&
        ownership(node, entry) !== 'ours',
    ),
  );
}
