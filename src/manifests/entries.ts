// What each unit needs of the others' config entries, and the names that a whole repository defines.
import { namesConsul } from '../model/kubernetes/custom-resource.ts';
import { CONFIG_API_VERSION, CONFIG_KINDS, type ConfigResource } from '../model/consul/config-entry.ts';
import { declaredNames } from '../model/kubernetes/pod.ts';
import { projectDeclared } from '../sources/kubernetes/config-projection.ts';
import type { Declared } from '../sources/source.ts';
import { groupBy, unique, valueAt, valuesAt } from '../util/collections.ts';
import { Vocabulary } from '../util/slips.ts';
import type { Doubt } from './doubt.ts';
import type { Part } from './neighbours.ts';
import { areSiblings, type Tree } from './tree.ts';

/** More of one name are so many environments, and looking at all would be quadratic. */
const MOST_NAMESAKES = 20;

interface PlacedEntry extends Part {
  readonly resource: ConfigResource;
  readonly order: number;
}

export class Entries {
  readonly #tree: Tree;
  readonly #own = new Map<Part, readonly PlacedEntry[]>();
  readonly #named: ReadonlyMap<string, readonly PlacedEntry[]>;
  readonly #services: ReadonlyMap<string, readonly unknown[]>;

  constructor(parts: readonly Part[], tree: Tree) {
    this.#tree = tree;
    this.#services = groupBy(
      parts.flatMap(({ manifests }) => manifests.services),
      ({ name }) => name,
    );
    for (const [order, part] of parts.entries()) {
      const resources = part.manifests.raw.flatMap((object) => {
        const type = CONFIG_KINDS.find(({ kind }) => kind === object.kind && object.apiVersion === CONFIG_API_VERSION);
        return (type && projectDeclared(type, object)) ?? [];
      });
      this.#own.set(
        part,
        resources.map((resource) => ({ ...part, resource, order })),
      );
    }
    this.#named = groupBy([...this.#own.values()].flat(), ({ resource }) => keyOf(resource));
  }

  get all(): ConfigResource[] {
    return [...this.#own.values()].flat().map(({ resource }) => resource);
  }

  /** Its own, after those of other units that bear on them. The doubts are by UID. */
  of(part: Part): { entries: ConfigResource[]; doubts: Map<string, Doubt> } {
    const own = this.#own.get(part) ?? [];
    const local = groupBy(own, ({ resource }) => keyOf(resource));
    const keys = own.length > 0 ? [...part.unit.defines.values()].flat() : [];
    const related = new Map<Part['unit'], boolean>();
    const isShared = ({ unit }: PlacedEntry): boolean => {
      if (!related.has(unit))
        related.set(unit, unit !== part.unit && this.#tree.relation(part.unit, keys, unit) === 'shared');
      return related.get(unit) === true;
    };
    const elsewhere = (key: string): PlacedEntry[] =>
      (this.#named.get(key) ?? []).slice(0, MOST_NAMESAKES).filter(isShared);
    const doubts = new Map<string, Doubt>();
    const borrowed = own.flatMap(({ resource, order }) => {
      const services = unique([resource.entry, ...resource.targets.map(({ service }) => service)]);
      const hasProtocol = (name: string): boolean =>
        (local.get(`ServiceDefaults/${name}`) ?? elsewhere(`ServiceDefaults/${name}`)).some(
          (each) => each.resource.protocol,
        );
      const isChain = resource.targets.length + resource.intentions.length > 0;
      // Only what can decide a conflict, since each may cast a doubt on it.
      const wanted = [
        ...(isChain && !services.every(hasProtocol) ? ['ProxyDefaults/global'] : []),
        ...services.map((name) => `ServiceDefaults/${name}`),
        ...resource.targets.flatMap(({ service, subset }) =>
          subset === undefined ? [] : `ServiceResolver/${service}`,
        ),
      ].filter((key) => !local.has(key));
      // Of two rivals, the later is the one to report.
      const rivals = elsewhere(keyOf(resource)).filter(
        (each) => each.order < order && each.resource.name !== resource.name,
      );
      const found = [...wanted.flatMap(elsewhere), ...rivals];
      // A rival is reported before any other conflict, so nothing else then bears on the finding.
      const isRivalled = local.get(keyOf(resource))?.[0].resource.name !== resource.name;
      const [grounds = []] = isRivalled ? [] : [rivals, found].filter((each) => each.length > 0);
      // Folders that hold only entries are as often steps to try in turn, each on top of the service's own entries.
      // A chart is made to be installed.
      const far = grounds.find((each) =>
        keys.length === 0 && !(part.unit.rendering?.endsWith('Chart.yaml') && each.unit.origin === 'rendered')
          ? !this.#isServicesOwn(each)
          : !areSiblings(each.unit, part.unit) || each.unit.defines.size === 0,
      );
      const file = far?.manifests.origins.get(far.resource.uid)?.locate().file;
      if (file) doubts.set(resource.uid, { why: `That is if ${file} is applied with it.`, about: ['entries'] });
      return found;
    });
    return { entries: unique([...borrowed, ...own].map(({ resource }) => resource)), doubts };
  }

  /** It stands beside the Service that it is for, and the repository has no other of either to take its place. */
  #isServicesOwn({ resource, manifests }: PlacedEntry): boolean {
    const counts = [this.#named.get(keyOf(resource))?.length, this.#services.get(resource.entry)?.length];
    return counts.every((each) => each === 1) && manifests.serviceNames.has(`${resource.namespace}/${resource.entry}`);
  }
}

function keyOf({ type, entry }: ConfigResource): string {
  return `${type.kind}/${entry}`;
}

export function namesAmong(parts: readonly Part[], entries: readonly ConfigResource[]): Declared['names'] {
  const gateways = parts
    .flatMap(({ manifests }) => manifests.raw)
    .filter((each) => each.kind === 'Gateway' && namesConsul(valuesAt(each, 'spec.gatewayClassName').join()))
    .map((each) => String(valueAt(each, ['metadata', 'name'])));
  const services = [
    ...parts.flatMap(({ manifests }) => manifests.services.map(({ name }) => name)),
    ...parts.flatMap(({ manifests }) =>
      [...manifests.workloads].flatMap(([pod, { name }]) => [name, ...declaredNames(pod)]),
    ),
    ...entries.flatMap(({ type, entry, links, external, targets }) => [
      // A virtual service sends all of its calls to others.
      ...((targets.length > 0 && targets.every(({ service }) => service !== entry)) ||
      external ||
      type.kind.endsWith('Gateway')
        ? [entry]
        : []),
      ...(type.kind === 'TerminatingGateway' ? links.map(({ service }) => service) : []),
    ]),
    ...gateways,
  ];
  return { services: new Vocabulary(services), gateways: new Vocabulary(gateways) };
}
