// Whether the catalog shows a name to be someone else's.
import { unique } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import { compareText } from '../../util/text.ts';
import type { CatalogNode } from '../consul/catalog.ts';
import type { Instance, Instances, NodeInstances } from '../consul/instance.ts';
import { isLive } from '../kubernetes/pod.ts';
import { inScope } from '../kubernetes/scope.ts';
import { isEntryAt } from './entries.ts';
import { ownershipIn, type Evidence } from './ownership.ts';

/** A name that Pods of a namespace would take: in Consul, or for their Kubernetes Service. */
export interface WantedName {
  readonly of: 'consul' | 'service';
  readonly namespace: string;
  readonly name: string;
  /** The Pods' Consul name, if the Service's does not decide it. */
  readonly registeredAs?: string;
  /** Of Consul Enterprise, if it is not the one that is read anyway. */
  readonly consulNamespace?: string;
}

/** An entry of any origin. Only one that names its Pod and that Pod's namespace has an `instance`. */
export interface NameEntry {
  readonly node: CatalogNode;
  readonly instance?: Instance;
  /** Before consul-k8s 0.24 an entry names no namespace. Its ID has the name of its Pod, if it is a Pod's. */
  readonly presumed?: { readonly pod: string; readonly address: string };
}

/** The Consul names whose entries can show that it is taken. */
export function namesToRead({ name, registeredAs = name }: WantedName): string[] {
  return unique([name, registeredAs]);
}

/** In words. `entries` are all of `namesToRead`. Without them it goes by the poll, which keeps only Pods' entries. */
export function holderIn(wanted: WantedName, known: Evidence, entries?: readonly NameEntry[]): string | undefined {
  const { pods, instances, settings } = known;
  const ownership = ownershipIn(known);
  const holderOf = ({ node, instance, presumed }: NameEntry): string | undefined => {
    if (!instance) {
      const pod = presumed && pods?.get(wanted.namespace, presumed.pod);
      return pod && pod.address === presumed.address ? undefined : `a service on catalog node ${node.name}`;
    }
    const { namespace } = instance;
    const pod = pods?.get(namespace, instance.pod);
    const present = pod !== undefined && isEntryAt(instance, node, pod);
    if (!present && ownership(node, instance) !== 'ours') return "another cluster's Pods";
    // Where we do not watch, a Pod that we lack may well be running.
    const running = present ? isLive(pod) : !inScope(settings.scope, namespace);
    return running && namespace !== wanted.namespace ? `Pods in namespace ${namespace}` : undefined;
  };
  return unique(evidence(wanted, instances, entries).flatMap((entry) => holderOf(entry) ?? [])).toSorted(
    compareText,
  )[0];
}

function evidence(wanted: WantedName, instances: Instances, entries?: readonly NameEntry[]): readonly NameEntry[] {
  const { of, namespace, name, consulNamespace } = wanted;
  const fromPoll = (key: string): NameEntry[] => (consulNamespace === undefined ? polledEntries(key, instances) : []);
  if (of === 'consul') return entries ?? fromPoll(name);
  // Another cluster's Service of this name may register its Pods under any Consul name, so the poll can know more.
  const key = `${namespace}/${name}`;
  return [...(entries ?? []).filter(({ instance }) => instance && namesOf(instance).includes(key)), ...fromPoll(key)];
}

/** An entry's Consul name, and its Kubernetes Service's. */
const namesOf = ({ service, namespace, kubernetesService }: Instance): string[] => [
  service,
  `${namespace}/${kubernetesService}`,
];
const byEntryName: Indexer<NodeInstances> = ({ instances }) => unique(instances.flatMap(namesOf));

function polledEntries(key: string, { nodes }: Instances): NameEntry[] {
  return [...nodes.find(byEntryName, key)].flatMap(({ node, instances }) =>
    instances.filter((instance) => namesOf(instance).includes(key)).map((instance) => ({ node, instance })),
  );
}
