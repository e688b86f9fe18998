// A repository as units: what is applied in one go, such as a folder's files, a chart or an overlay.
import { dirname, join, resolve, sep } from 'node:path';
import { getOrCreate, groupBy, isRecord, valueAt } from '../util/collections.ts';
import { renderAsInstalled } from './charts.ts';
import { consulValuesAmong, MAY_BE_VALUES, type ConsulValues } from './consul-values.ts';
import type { Doubt } from './doubt.ts';
import { objectsIn } from './extract.ts';
import { readFound, readNamed, textOf, type ManifestFile } from './files.ts';
import { foldersSyncedBy } from './installs.ts';
import { parseManifestFile, type Parsed, type ParsedObject } from './parse.ts';
import { valuesIn } from './render/helm.ts';
import { render, type RenderOptions } from './render/index.ts';
import type { Recipe } from './render/recipe.ts';
import type { Output } from './render/tool.ts';
import { relocated, withSources } from './sources.ts';
import { survey } from './survey.ts';

/** In a place, it stands for the files that are directly in a folder. */
export const LOOSE = '.';

/** Folders from the root down, and then what tells a unit from the others in its folder. */
export type Place = readonly string[];

export interface Unit {
  readonly place: Place;
  readonly objects: readonly ParsedObject[];
  /** The workloads that it defines, in the mesh or not. Two units that share one are alternatives. */
  readonly defines: ReadonlyMap<ParsedObject, readonly string[]>;
  readonly doubts: readonly Doubt[];
  readonly origin: 'named' | 'found' | 'unlisted' | 'rendered';
  readonly rendering?: string;
}

/** Something that was passed over, in whole or in part. */
export interface Skip {
  readonly place: Place;
  readonly name: string;
  /** Of a template, which shows whether it may hold another unit's Service. */
  readonly text?: string;
}

export class Repository {
  readonly units: Unit[] = [];
  readonly skips: Skip[] = [];
  readonly notes: string[] = [];
  /** Each names a file, and where it can a line. */
  readonly problems: string[] = [];
  /** Each release of Consul's chart that it holds. */
  readonly consulValues: ConsulValues[] = [];
  hasUnreadValues = false;
  /** The folders that Argo CD or Flux applies. */
  readonly synced: Place[] = [];
  /** The texts that may be Consul's values, by file. */
  readonly #values = new Map<string, string>();
  readonly #options: Pick<RenderOptions, 'namespace'>;
  readonly #texts = new Map<string, string>();

  private constructor(options: Pick<RenderOptions, 'namespace'>) {
    this.#options = options;
  }

  static async read(paths: readonly string[], options: RenderOptions): Promise<Repository> {
    const repository = new Repository(options);
    const found = survey(paths, options.excluded);
    const { outputs, included, problems } = await render({ ...found, charts: [] }, options);
    repository.problems.push(...found.problems, ...problems);
    const named: (readonly ParsedObject[])[] = [];
    for (const path of found.named) named.push(repository.#parse(await readNamed(path), false));
    repository.#add({ place: [''], objects: named.flat(), origin: 'named' });
    for (const [recipe, output] of outputs) repository.#addRendered(recipe, output);
    const kustomized = new Set(found.kustomizations.map((file) => dirname(file)));
    const loose = included.size > 0 ? found.files.filter((file) => !included.has(resolve(file))) : found.files;
    const folders = [...groupBy(loose, (file) => dirname(file))];
    for (const [index, [folder, files]] of folders.entries()) {
      options.onProgress(`reading folder ${index + 1} of ${folders.length}`);
      repository.#addFolder(folder, files, kustomized.has(folder) ? 'unlisted' : 'found');
    }
    await repository.#addCharts(found.charts, options);
    const synced = repository.units.flatMap(({ objects }) => objects.flatMap(foldersSyncedBy));
    repository.synced.push(...synced.map((folder) => placeOf(folder)));
    return repository;
  }

  /** They come last, since the rest may say how they are installed. */
  async #addCharts(charts: readonly string[], options: RenderOptions): Promise<void> {
    const objectsOf = (recipe: Recipe, text: string): readonly ParsedObject[] => this.#objectsOf(recipe, text).objects;
    const units = this.units.map(({ objects }) => objects);
    const { outputs, installs, problems } = await renderAsInstalled(charts, units, objectsOf, options);
    const others = this.notes.splice(0);
    for (const [recipe, output] of outputs) this.#addRendered(recipe, output);
    this.notes.push(...others);
    this.problems.push(...problems);

    for (const file of charts.flatMap((folder) => [join(folder, 'values.yaml'), ...valuesIn(folder)]))
      if (!options.excluded(file)) this.#noteValues(file, textOf(file));
    const folders = new Set(charts.map((folder) => resolve(folder)));
    const { found, unreadable } = consulValuesAmong(installs, this.#values, folders);
    this.consulValues.push(...found);
    this.hasUnreadValues = unreadable.length > 0;
    this.skips.push(...unreadable.map((name) => ({ place: [], name })));
    this.notes.push(...unreadable.map((problem) => `Skipped what may be Consul's values: ${problem}`));
  }

  #noteValues(file: string, text: string): void {
    if (MAY_BE_VALUES.test(text)) this.#values.set(file, text);
  }

  /** Objects that are in no file, as one unit. */
  static of(documents: readonly unknown[], problems: readonly string[]): Repository {
    const repository = new Repository({ namespace: undefined });
    const objects = objectsIn(documents).map((object) => ({
      object,
      locate: () => ({ file: '', line: 0 }),
      doubts: [],
    }));
    repository.#add({ place: [''], objects, origin: 'named' });
    repository.problems.push(...problems);
    return repository;
  }

  /** A file with a mistake that its rendering may fix. */
  skipTemplate(file: string, problem: string): void {
    this.notes.push(`Skipped, as a template: ${problem}.`);
    this.skips.push({ place: placeOf(dirname(file), LOOSE, file), name: `the template ${file}`, text: textOf(file) });
  }

  #parse(source: ManifestFile, incidental: boolean): readonly ParsedObject[] {
    const { objects, problem, templated } = parseManifestFile(source, incidental);
    if (problem && templated) this.skipTemplate(source.file, problem);
    else if (problem) this.problems.push(problem);
    else if (objects.length === 0 && 'text' in source) this.#noteValues(source.file, source.text);
    return ('text' in source ? withSources(objects, source.text) : objects).map((item) =>
      withoutBulk(item, source.file),
    );
  }

  /** Files that define one workload differently are alternatives too, though they share the rest of their folder. */
  #addFolder(folder: string, files: readonly string[], origin: Unit['origin']): void {
    const parsed = files.map((file) => ({ file, objects: this.#parse(readFound(file), true) }));
    const keysIn = ({ objects }: (typeof parsed)[number]): string[] => objects.flatMap((item) => this.#keysOf(item));
    const definitions = groupBy(
      parsed.flatMap((each) => [...new Set(keysIn(each))]),
      String,
    );
    const apart = groupBy(parsed, (each) =>
      keysIn(each).some((key) => (definitions.get(key)?.length ?? 0) > 1) ? each.file : '',
    );
    for (const [name, group] of apart) {
      this.#add({ place: placeOf(folder, LOOSE, name), objects: group.flatMap(({ objects }) => objects), origin });
    }
  }

  #addRendered(recipe: Recipe, output: Output): void {
    const { name, whole, omission } = recipe;
    const place = placeOf(recipe.folder, name);
    const parsed = 'text' in output ? this.#objectsOf(recipe, output.text) : undefined;
    if ('failure' in output || !parsed || parsed.problem) {
      const cause = 'failure' in output ? output.failure.replace(/\.$/, '') : parsed?.problem;
      this.notes.push(`Skipped ${name}: ${omission ? `without ${omission.what}, ` : ''}${cause}.`);
      this.skips.push({ place, name, text: recipe.templates?.() });
      // Its files still show something, such as a broken one that is the cause.
      const objects = recipe.files.flatMap((file) => this.#parse(readFound(file), true));
      this.#add({ place, objects, origin: 'found', doubts: [{ why: `That is without ${name}, which was skipped.` }] });
      return;
    }
    const doubts = recipe.doubt ? [recipe.doubt] : [];
    if (omission) {
      this.notes.push(`Rendered ${whole} without ${omission.what}. Nothing is fetched, and no plugin is run.`);
      this.skips.push({ place, name: `the rest of ${whole}` });
      doubts.push({
        why: `That is without ${omission.what}.`,
        ...(!omission.patches && { about: ['services'], onlyAdds: true }),
      });
    }
    this.#add({ place, objects: parsed.objects, origin: 'rendered', rendering: recipe.file, doubts });
  }

  #objectsOf({ sourceOf, namespace }: Recipe, text: string): Parsed {
    const parsed = parseManifestFile({ file: 'its output', text });
    for (const { object } of namespace === undefined ? [] : parsed.objects) {
      const { metadata } = object.fields;
      if (isRecord(metadata)) metadata.namespace ||= namespace;
    }
    const read = (file: string): string => getOrCreate(this.#texts, file, () => textOf(file));
    return {
      ...parsed,
      objects: withSources(parsed.objects, text).map((item) => relocated(item, () => sourceOf(item), read)),
    };
  }

  #add(unit: Omit<Unit, 'defines' | 'doubts'> & Partial<Unit>): void {
    const keysOf = (item: ParsedObject): string[] => {
      const keys = this.#keysOf(item);
      if (unit.origin !== 'rendered' || keys.length === 0) return keys;
      // Overlays may each give one base's workload another name.
      const { file, line } = item.locate(item.object.fields);
      return [...keys, `${resolve(file)}:${line}`];
    };
    const workloads = unit.objects.filter(({ object }) => object.templates.length > 0);
    const defines = new Map(workloads.map((item) => [item, keysOf(item)]));
    if (unit.objects.length > 0) this.units.push({ doubts: [], ...unit, defines });
  }

  #keysOf({ object: { kind, fields, templates } }: ParsedObject): string[] {
    const [name, namespace] = ['name', 'namespace'].map((key) => valueAt(fields, ['metadata', key]));
    if (typeof name !== 'string' || templates.every(({ partial }) => partial)) return [];
    return [
      [(typeof namespace === 'string' && namespace) || (this.#options.namespace ?? 'default'), kind, name].join('/'),
    ];
  }
}

/** These kinds are most of a repository's bytes, and only a chart's values in them need to stay in memory. */
function withoutBulk(item: ParsedObject, file: string): ParsedObject {
  if (!/^(ConfigMap|Secret|CustomResourceDefinition)$/.test(item.object.kind)) return item;
  const { metadata, data } = item.object.fields;
  const isValues =
    item.object.kind === 'ConfigMap' && isRecord(data) && Object.keys(data).some((key) => /values/i.test(key));
  return {
    object: { ...item.object, fields: isValues ? { metadata, data } : {} },
    locate: () => ({ file, line: 1 }),
    doubts: [],
  };
}

function placeOf(folder: string, ...rest: readonly string[]): Place {
  return ['/', ...resolve(folder).split(sep).filter(Boolean), ...rest];
}
