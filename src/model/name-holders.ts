// Whether the catalog shows a name to be someone else's.
import { unique } from '../util/collections.ts';
import type { Indexer, Objects } from '../util/store.ts';
import type { CatalogNode, Hosts } from './catalog.ts';
import { compareText } from './finding.ts';
import type { Instance, Instances, NodeInstances } from './instance.ts';
import { isEntryOf, ownershipBy } from './ownership.ts';
import { isLive, type Pod } from './pod.ts';
import { inScope } from './scope.ts';
import type { Settings } from './settings.ts';

/** A name that Pods of a namespace would take: in Consul, or for their Kubernetes Service. */
export interface WantedName {
  readonly of: 'consul' | 'service';
  readonly namespace: string;
  readonly name: string;
}

/** An entry of any origin. Only one that consul-k8s made for a Pod has an `instance`. */
export interface NameEntry {
  readonly node: CatalogNode;
  readonly instance?: Instance;
}

export interface Surroundings {
  readonly pods: Objects<Pod> | undefined;
  readonly hosts: Hosts | undefined;
  readonly instances: Instances;
  readonly settings: Settings;
}

/** In words. `entries` are all of that Consul name. Without them it goes by the sweep, which keeps only Pods' entries. */
export function holderIn(wanted: WantedName, known: Surroundings, entries?: readonly NameEntry[]): string | undefined {
  const { pods, hosts = () => [], instances, settings } = known;
  const ownership = ownershipBy(hosts, () => pods?.values() ?? [], settings.claim);
  const holderOf = ({ node, instance }: NameEntry): string | undefined => {
    if (!instance) return `a service on catalog node ${node.name}`;
    const { namespace } = instance;
    const pod = pods?.get(namespace, instance.pod);
    const present = pod !== undefined && isEntryOf(instance, pod);
    if (!present && ownership(node, instance) !== 'ours') return "another cluster's Pods";
    // Where we do not watch, a Pod that we lack may well be running.
    const running = present ? isLive(pod) : !inScope(settings.scope, namespace);
    return running && namespace !== wanted.namespace ? `Pods in namespace ${namespace}` : undefined;
  };
  return unique((entries ?? swept(wanted, instances)).flatMap((entry) => holderOf(entry) ?? [])).toSorted(
    compareText,
  )[0];
}

/** An entry's Consul name, and its Kubernetes Service's. */
const namesOf = ({ service, namespace, kubernetesService }: Instance): string[] => [
  service,
  `${namespace}/${kubernetesService}`,
];
const byEntryName: Indexer<NodeInstances> = ({ instances }) => unique(instances.flatMap(namesOf));

function swept({ of, namespace, name }: WantedName, { nodes }: Instances): NameEntry[] {
  const key = of === 'consul' ? name : `${namespace}/${name}`;
  return [...nodes.find(byEntryName, key)].flatMap(({ node, instances }) =>
    instances.filter((instance) => namesOf(instance).includes(key)).map((instance) => ({ node, instance })),
  );
}
