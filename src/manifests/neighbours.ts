// What each unit needs of the others to be judged: the Services that select its Pods, and the Pods that its own would.
import { consulKey } from '../consul-k8s/annotations.ts';
import { acceptsName, declaredNames, isMultiPort, type Pod } from '../model/kubernetes/pod.ts';
import { formatLabels, isEmpty, labelPairs, selects, type Labels } from '../model/kubernetes/selector.ts';
import type { Service } from '../model/kubernetes/service.ts';
import type { Workload } from '../model/kubernetes/workload.ts';
import { append, getOrCreate, groupBy, unique } from '../util/collections.ts';
import type { Doubt } from './doubt.ts';
import type { Manifests } from './index.ts';
import { isPlaceholder } from './placeholders.ts';
import { areSiblings, branchesOf, type Relation, type Tree } from './tree.ts';
import type { Skip, Unit } from './units.ts';

/** Enough to show that a selector would catch others, and to keep a repository of look-alikes from being quadratic. */
const MOST_NEIGHBOURS = 20;

/** A template that has workloads has its Services for them, unless it also mentions another's labels. */
const HAS_SERVICE = /kind["']?: *["']?(Service\b|\{\{)/;
const HAS_WORKLOAD = /kind["']?: *["']?(Deployment|StatefulSet|DaemonSet)\b/;

export interface Part {
  readonly unit: Unit;
  readonly manifests: Manifests;
}

export interface Borrowed {
  /** By namespace and name. */
  readonly services: Map<string, Service>;
  readonly workloads: Map<Pod, Workload>;
  /** By the Pod's UID. */
  readonly doubts: Map<string, [Doubt, ...Doubt[]]>;
}

interface Offer extends Part {
  readonly service: Service;
}

interface Taker extends Part {
  readonly pod: Pod;
  readonly workload: Workload;
  readonly keys: readonly string[];
}

/** The Services with one selector, in any namespace, and the Pods that it selects. */
interface Match {
  readonly offers: Offer[];
  readonly takers: Taker[];
  /** A Service is meant for the Pods nearest to it. By the namespace and the branch that holds both. */
  readonly meantFor: Map<string, [Offer, ...Offer[]]>;
}

export class Neighbours {
  readonly #tree: Tree;
  readonly #takers: readonly Taker[];
  readonly #matches = new Map<Taker, [Match, ...Match[]]>();
  readonly #byName: ReadonlyMap<string, readonly Offer[]>;
  readonly #vague: readonly Offer[];
  readonly #skips = new Map<string, [Skip, ...Skip[]]>();
  readonly #borrowed = new Map<Unit, Borrowed>();
  #byLabel: Map<string, [Taker, ...Taker[]]> | undefined;

  constructor(parts: readonly Part[], skips: readonly Skip[], tree: Tree) {
    this.#tree = tree;
    const offers = parts.flatMap((part) => part.manifests.services.map((service) => ({ ...part, service })));
    this.#takers = parts.flatMap(({ unit, manifests }) =>
      [...manifests.workloads].map(([pod, workload]) => {
        const item = manifests.origins.get(pod.uid)?.item;
        return { unit, manifests, pod, workload, keys: (item && unit.defines.get(item)) ?? [] };
      }),
    );
    this.#byName = groupBy(offers, ({ service }) => nameOf(service));
    this.#vague = offers.filter(({ service }) => Object.values(service.selector).some(isPlaceholder));
    this.#match(offers);
    const inhabited = new Set(this.#takers.flatMap(({ unit }) => branchesOf(unit.place)));
    for (const skip of skips.filter(({ text = '' }) => HAS_SERVICE.test(text)))
      append(this.#skips, branchesOf(skip.place).findLast((each) => inhabited.has(each)) ?? '', skip);
    for (const taker of this.#takers) this.#serve(taker);
  }

  of(unit: Unit): Borrowed {
    return getOrCreate(this.#borrowed, unit, () => ({ services: new Map(), workloads: new Map(), doubts: new Map() }));
  }

  #match(offers: readonly Offer[]): void {
    const matches = new Map<string, Match>();
    const selecting = offers.filter(({ service }) => !isEmpty(service.selector));
    for (const offer of selecting) {
      const match = getOrCreate(matches, formatLabels(offer.service.selector), (): Match => ({
        offers: [],
        takers: [],
        meantFor: new Map(),
      }));
      match.offers.push(offer);
    }
    // Selectors are many, and the sets of keys that they use are few.
    const shapes = unique(selecting.map(({ service }) => Object.keys(service.selector).toSorted().join('\0')));
    for (const keys of shapes.map((shape) => shape.split('\0'))) {
      for (const taker of this.#takers.filter(({ pod }) => keys.every((key) => key in pod.labels))) {
        const match = matches.get(
          formatLabels(Object.fromEntries(keys.map((key) => [key, taker.pod.labels[key] ?? '']))),
        );
        match?.takers.push(taker);
        if (match) append(this.#matches, taker, match);
      }
    }
    for (const { offers: alike, takers, meantFor } of matches.values()) {
      const inhabited = new Set(takers.flatMap(({ unit, pod }) => spotsOf(unit, pod)));
      for (const offer of alike) {
        const spots = spotsOf(offer.unit, offer.service).slice(0, servesOutsider(offer) ? 1 : undefined);
        const spot = spots.find((each) => inhabited.has(each));
        if (spot !== undefined) append(meantFor, spot, offer);
      }
    }
  }

  #serve(taker: Taker): void {
    const { pod, unit } = taker;
    const matches = this.#matches.get(taker) ?? [];
    const serves = ({ service }: Offer): boolean => !service.ignored && acceptsName(pod, service.name);
    const meant = spotsOf(unit, pod)
      .flatMap((spot) => matches.flatMap(({ meantFor }) => meantFor.get(spot) ?? []))
      .filter((offer) => this.#isRelated(taker, offer, 'shared'));
    for (const offer of meant) this.#lend(taker, offer);
    const remote = meant.find((offer) => serves(offer) && !areSiblings(unit, offer.unit));
    if (remote) this.#doubt(taker, `${describe(remote)} is far from it, and may not be applied with it.`, ['names']);
    if (meant.some(serves) && !isMultiPort(pod)) return;

    const candidates = matches.flatMap(({ offers }) => offers).filter(serves);
    const here = candidates.filter(({ service }) => service.namespace === pod.namespace);
    const spare = here.find((offer) => this.#isRelated(taker, offer, 'shared', 'spare'));
    // Those of a name that its own would take hold the repair.
    const { name } = taker.workload;
    const names = [
      ...declaredNames(pod),
      pod.annotations[consulKey.kubernetesService],
      name,
      `${name}-mesh`,
      pod.serviceAccount,
    ];
    const namesakes = names.flatMap(
      (each = '') =>
        this.#byName
          .get(nameOf({ ...pod, name: each }))
          ?.find((offer) => this.#isRelated(taker, offer, 'shared', 'spare')) ?? [],
    );
    if (spare && !isMultiPort(pod)) return this.#lend(taker, spare);
    for (const offer of namesakes) this.#lend(taker, offer);
    for (const other of this.#lookAlikes(taker)) this.of(unit).workloads.set(other.pod, other.workload);
    const why = this.#whyUnsure(taker, candidates);
    if (why) this.#doubt(taker, why, ['services']);
  }

  #whyUnsure(taker: Taker, candidates: readonly Offer[]): string | undefined {
    const { pod, unit } = taker;
    const isPossible = (offer: Offer): boolean => !this.#isRelated(taker, offer, 'rival');
    const elsewhere = candidates.find(
      (offer) => offer.service.namespace === pod.namespace && this.#isRelated(taker, offer, 'doubtful'),
    );
    if (elsewhere) return `${describe(elsewhere)} would, if that is applied too.`;
    const isUnplaced = (part: Part, { namespace, uid }: Pod | Service): boolean =>
      isPlaceholder(namespace) ||
      (part.unit.origin !== 'named' && part.manifests.origins.get(uid)?.namespaceless === true);
    const abroad = candidates.find(
      (offer) =>
        offer.service.namespace !== pod.namespace &&
        (isUnplaced(taker, pod) || isUnplaced(offer, offer.service)) &&
        isPossible(offer),
    );
    if (abroad) return `${describe(abroad)} would, if both are applied to one namespace. Give that with -n.`;
    const own = Object.values(pod.labels).some(isPlaceholder) ? taker.manifests.services : [];
    const vague = [...this.#vague, ...own.map((service) => ({ ...taker, service }))].find(
      (offer) =>
        offer.service.namespace === pod.namespace && maySelect(offer.service.selector, pod.labels) && isPossible(offer),
    );
    if (vague) return `${describe(vague)} may, once its placeholders are filled in.`;
    const skip = branchesOf(unit.place)
      .flatMap((branch) => this.#skips.get(branch)?.slice(0, MOST_NEIGHBOURS) ?? [])
      .find(
        ({ text = '' }) =>
          !HAS_WORKLOAD.test(text) || Object.values(taker.workload.selector).some((value) => text.includes(value)),
      );
    return skip && `One may be in ${skip.name}, which was skipped.`;
  }

  /** The Pods of other units that a Service for this one would catch, the dangerous ones first. */
  #lookAlikes(taker: Taker): Taker[] {
    if (this.#takers.length === taker.manifests.workloads.size) return [];
    const { selector, namespace } = taker.workload;
    const pairsOf = (labels: Labels, where: string): string[] =>
      Object.entries(labels).map((pair) => [where, ...pair].join('\0'));
    if (!this.#byLabel) {
      this.#byLabel = new Map();
      for (const each of this.#takers.toSorted((a, b) => Number(b.pod.hostNetwork) - Number(a.pod.hostNetwork))) {
        for (const pair of pairsOf(each.pod.labels, each.pod.namespace)) append(this.#byLabel, pair, each);
      }
    }
    const lists = pairsOf(selector, namespace).map((pair) => this.#byLabel?.get(pair) ?? []);
    const found: Taker[] = [];
    for (const other of lists.toSorted((a, b) => a.length - b.length)[0] ?? []) {
      if (other.unit === taker.unit || !selects(selector, other.pod.labels)) continue;
      // Another definition in its folder may come to replace it, and inherit that Service.
      const counts = this.#isRelated(taker, other, 'shared', other.pod.hostNetwork ? 'spare' : 'shared');
      if (counts && found.push(other) >= MOST_NEIGHBOURS) break;
    }
    return found;
  }

  #isRelated({ unit, keys }: Taker, other: Part, ...relations: readonly Relation[]): boolean {
    return relations.includes(this.#tree.relation(unit, keys, other.unit));
  }

  /** Of two with one name, the first that is lent stands, and none replaces the unit's own. */
  #lend({ unit, manifests }: Taker, { service }: Offer): void {
    const name = nameOf(service);
    if (!manifests.serviceNames.has(name)) getOrCreate(this.of(unit).services, name, () => service);
  }

  #doubt({ unit, pod }: Taker, why: string, about: Doubt['about']): void {
    append(this.of(unit).doubts, pod.uid, { why, about });
  }
}

/** Its own folder has Pods for it, outside the mesh. */
function servesOutsider({ service: { namespace, selector }, manifests }: Offer): boolean {
  const candidates = manifests.outsiders.get(`${namespace},${labelPairs(selector)[0]}`) ?? [];
  return candidates.slice(0, MOST_NEIGHBOURS).some((labels) => selects(selector, labels));
}

function nameOf({ namespace, name }: Pick<Service, 'namespace' | 'name'>): string {
  return `${namespace}/${name}`;
}

/** Nearest first. */
function spotsOf({ place }: Unit, { namespace }: Pod | Service): string[] {
  return branchesOf(place)
    .map((branch) => namespace + branch)
    .toReversed();
}

function maySelect(selector: Labels, labels: Labels): boolean {
  const fits = ([key, value]: [string, string]): boolean =>
    key in labels && (labels[key] === value || isPlaceholder(value) || isPlaceholder(labels[key]));
  return !isEmpty(selector) && Object.entries(selector).every(fits);
}

function describe({ service, manifests }: Offer): string {
  return `Service ${nameOf(service)} in ${manifests.origins.get(service.uid)?.locate().file}`;
}
