// Each unit of a repository with what it borrows of the others, ready to be judged.
import { CONSUL } from '../consul-k8s/annotations.ts';
import type { Declared } from '../sources/source.ts';
import { groupBy, unique, valueAt } from '../util/collections.ts';
import type { Assumptions } from './declared.ts';
import type { Doubt } from './doubt.ts';
import { Entries, namesAmong } from './entries.ts';
import { Manifests } from './index.ts';
import { Neighbours, type Part } from './neighbours.ts';
import type { ParsedObject } from './parse.ts';
import { branchesOf, Tree } from './tree.ts';
import type { Repository, Unit } from './units.ts';

export interface ManifestSet extends Part {
  readonly declared: Declared;
  /** What could explain a finding on this object. */
  readonly doubtsOn: (uid: string) => readonly Doubt[];
}

export function setsOf(repository: Repository, assumed: Assumptions): ManifestSet[] {
  const namespacesFor = namespacesAmong(repository.units, assumed.namespace ?? 'default');
  let ids = 0;
  const parts = repository.units.map((unit) => ({
    unit,
    manifests: new Manifests([...namespacesFor(unit), ...unit.objects], assumed, () => `declared-${++ids}`),
  }));
  for (const { file, message, templated } of parts.flatMap(({ manifests }) => manifests.errors)) {
    if (templated) repository.skipTemplate(file, message);
    else repository.problems.push(message);
  }
  const tree = new Tree(repository.units, repository.synced);
  const neighbours = new Neighbours(parts, repository.skips, tree);
  const entries = new Entries(parts, tree);
  const names = namesAmong(parts, entries.all);
  // Endpoints that are written by hand name their Pods, wherever those are.
  const listed = new Map(parts.flatMap(({ manifests }) => [...manifests.listed]));
  const manual = parts.flatMap(({ manifests }) =>
    manifests.services.filter(({ manual: is, namespace, name }) => is && listed.get(`${namespace}/${name}`)?.size),
  );

  return parts.map((part): ManifestSet => {
    const { unit, manifests } = part;
    const config = entries.of(part);
    const borrowed = neighbours.of(unit);
    const { raw, unused, unquoted, origins } = manifests;
    const others = manual.filter(({ namespace, name }) => !manifests.serviceNames.has(`${namespace}/${name}`));
    const services = [...manifests.services, ...borrowed.services.values(), ...others];
    const workloads = new Map([...manifests.workloads, ...borrowed.workloads]);
    return {
      unit,
      manifests,
      declared: { workloads, services, listed, raw, unused, unquoted, entries: config.entries, names },
      doubtsOn: (uid) => [
        ...unit.doubts,
        ...(origins.get(uid)?.doubts ?? []),
        ...(borrowed.doubts.get(uid) ?? []),
        ...[config.doubts.get(uid) ?? []].flat(),
      ],
    };
  });
}

/** The Namespaces whose labels bear on injection, each as it is defined nearest to the unit. */
function namespacesAmong(units: readonly Unit[], fallback: string): (unit: Unit) => ParsedObject[] {
  const metadataOf = ({ object }: ParsedObject, key: string): unknown => valueAt(object.fields, ['metadata', key]);
  const all = units.flatMap((unit) =>
    unit.objects.flatMap((item) => (item.object.kind === 'Namespace' ? { unit, item } : [])),
  );
  const bears = ({ item }: (typeof all)[number]): boolean =>
    Object.keys(metadataOf(item, 'labels') ?? {}).some(
      (key) => key.startsWith(CONSUL) || key.startsWith('openshift.io/'),
    );
  const labelled = [...groupBy(all, ({ item }) => metadataOf(item, 'name')).values()].filter((each) =>
    each.some(bears),
  );
  const byBranch = new Map<string, (typeof all)[number]>();
  for (const each of labelled.flat().toReversed())
    for (const branch of branchesOf(each.unit.place))
      byBranch.set(`${JSON.stringify(metadataOf(each.item, 'name'))}${branch}`, each);
  return (unit) =>
    unique([...unit.defines.keys()].map((item) => metadataOf(item, 'namespace') || fallback)).flatMap((name) => {
      const nearest = branchesOf(unit.place)
        .flatMap((branch) => byBranch.get(`${JSON.stringify(name)}${branch}`) ?? [])
        .at(-1);
      return nearest && nearest.unit !== unit ? nearest.item : [];
    });
}
