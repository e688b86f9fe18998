import type { Installation } from '../../consul-k8s/installation.ts';
import { getOrCreate, groupBy, memoised, unique } from '../../util/collections.ts';
import type { Result } from '../../util/result.ts';
import type { Indexer, Objects } from '../../util/store.ts';
import { byName } from '../../util/text.ts';
import { consulName, declaredNames, isLive, isMultiPort, registersItself, type Pod } from '../kubernetes/pod.ts';
import { formatLabels, isEmpty, labelPairs, selects, type Labels } from '../kubernetes/selector.ts';
import { isOurs, unpinnedSelector, type OwnService, type Service } from '../kubernetes/service.ts';
import { honours } from './registration.ts';

type Serving = Pick<Namespace, 'serving'>;

/** Those of the named Services that do not register this Pod. */
export function unserved(names: readonly string[], pod: Pod, namespace: Serving): string[] {
  const serving = new Set(namespace.serving(pod).map(({ name }) => name));
  return names.filter((name) => !serving.has(name));
}

export function lacksService(pod: Pod, namespace: Serving): boolean {
  if (registersItself(pod)) return false;
  return isMultiPort(pod)
    ? unserved(declaredNames(pod), pod, namespace).length > 0
    : namespace.serving(pod).length === 0;
}

/** All that a Service selects, or would if it were not pinned. */
export function reachOf(service: Service): Labels {
  const unpinned = isOurs(service) ? unpinnedSelector(service) : {};
  return isEmpty(unpinned) ? service.selector : unpinned;
}

const byLabel: Indexer<Pod> = ({ labels }) => labelPairs(labels);

/** A trie: each beginning of the sorted selector, and then the whole of it with a full stop. */
const bySelector: Indexer<Service> = (service) => {
  let path = '';
  const beginnings = labelPairs(reachOf(service)).map((pair) => (path += `,${pair}`));
  return [...beginnings, `${path} .`];
};

const byKind: Indexer<Service> = (service) =>
  // The API server writes the Endpoints of its own Service, which every cluster has.
  isOurs(service)
    ? ['own']
    : service.manual && `${service.namespace}/${service.name}` !== 'default/kubernetes'
      ? ['manual']
      : [];

/**
 * The mesh Pods and the Services of one namespace at one moment. It is a window on the stores' indexes, so a question
 * costs what its answer holds, whatever the size of the namespace. Pods and Services come in order of name.
 */
export class Namespace {
  readonly name: string;
  readonly installation: Installation;
  readonly #pods: Objects<Pod>;
  readonly #services: Objects<Service>;
  readonly #listedBy: ((service: Service) => Result<ReadonlySet<string>>) | undefined;
  readonly #matches = new Map<string, { all: readonly Pod[]; live: readonly Pod[] }>();
  #endpoints: Endpoints | undefined;

  /** `listedBy` names the Pods in a Service's hand-written Endpoints. Without it, those are passed over. */
  constructor(
    name: string,
    installation: Installation,
    pods: Objects<Pod>,
    services: Objects<Service>,
    listedBy?: (service: Service) => Result<ReadonlySet<string>>,
  ) {
    this.name = name;
    this.installation = installation;
    this.#pods = pods;
    this.#services = services;
    this.#listedBy = listedBy;
  }

  get hasOwnServices(): boolean {
    return this.#services.find(byKind, 'own', this.name).size > 0;
  }

  service(name: string): Service | undefined {
    return [...this.#services.find(byServiceName, name, this.name)].at(-1);
  }

  /** The Pods that a selector matches, in any state. */
  pods(selector: Labels): readonly Pod[] {
    return this.#matching(selector).all;
  }

  /** The very same list for equal selectors, so that what is worked out from it can be remembered. */
  livePods(selector: Labels): readonly Pod[] {
    return this.#matching(selector).live;
  }

  /** Endpoints that are written by hand are read for the sake of a Pod that has no other Service of its user's. */
  readonly selecting = memoised((pod: Pod): readonly Service[] => {
    if (!isLive(pod)) return [];
    const direct = this.#near(pod.labels).filter(({ selector }) => selects(selector, pod.labels));
    const serving = direct.filter((service) => honours(service, pod, this.installation));
    const adrift = !pod.systemPod && (serving.every(isOurs) || lacksService(pod, { serving: () => serving }));
    return adrift ? [...direct, ...(this.endpoints.listing.get(pod.name) ?? []).map(({ service }) => service)] : direct;
  });

  /** The Services through which consul-k8s registers this Pod. */
  serving(pod: Pod): Service[] {
    return this.selecting(pod).filter((service) => honours(service, pod, this.installation));
  }

  /** The names that those Services give it in Consul, each once. */
  consulNames(pod: Pod): string[] {
    return unique(this.serving(pod).map(({ name }) => consulName(pod, name)));
  }

  /** Our Services that select this Pod, or would if they were not pinned. */
  reaching(pod: Pod): readonly OwnService[] {
    const own = isLive(pod) ? this.#near(pod.labels).filter(isOurs) : [];
    return own.filter((service) => selects(unpinnedSelector(service), pod.labels));
  }

  /** Those that are written by hand. */
  get endpoints(): Endpoints {
    if (this.#endpoints) return this.#endpoints;
    const reads = [...this.#services.find(byKind, 'manual', this.name)].toSorted(byName).flatMap((service) => {
      const listed = this.#listedBy?.(service);
      return listed ? { service, listed } : [];
    });
    const entries = reads.flatMap(({ service, listed }) =>
      [...(listed.known ? listed.value : [])].map((pod) => ({ pod, service })),
    );
    return (this.#endpoints = { reads, listing: groupBy(entries, ({ pod }) => pod) });
  }

  #matching(selector: Labels): { all: readonly Pod[]; live: readonly Pod[] } {
    return getOrCreate(this.#matches, formatLabels(selector), () => {
      const candidates = labelPairs(selector).map((pair) => this.#pods.find(byLabel, pair, this.name));
      const [rarest = []] = candidates.toSorted((a, b) => a.size - b.size);
      const all = [...rarest].filter((pod) => selects(selector, pod.labels)).toSorted(byName);
      return { all, live: all.filter(isLive) };
    });
  }

  /** The Services whose reach these labels are in. Replicas share their labels, and so one search. */
  readonly #near = memoised((labels: Labels): Service[] => {
    const pairs = labelPairs(labels);
    const find = (key: string): ReadonlySet<Service> => this.#services.find(bySelector, key, this.name);
    const below = (path: string, from: number): Service[] =>
      pairs.slice(from).flatMap((pair, skipped) => {
        const next = `${path},${pair}`;
        return find(next).size > 0 ? [...find(`${next} .`), ...below(next, from + skipped + 1)] : [];
      });
    return below('', 0).toSorted(byName);
  });
}

interface Endpoints {
  readonly reads: readonly { readonly service: Service; readonly listed: Result<ReadonlySet<string>> }[];
  /** By the name of a Pod that they list. */
  readonly listing: ReadonlyMap<string, readonly { readonly service: Service }[]>;
}

export const byServiceName: Indexer<Service> = ({ name }) => [name];

export const byDeclaredName: Indexer<Pod> = declaredNames;

/** Whether one of these Pods was serving, and is now out of the mesh for want of a Service. */
export function hasLostService(pods: readonly Pod[], namespace: Serving): boolean {
  return pods.some((pod) => pod.state === 'started' && lacksService(pod, namespace));
}
