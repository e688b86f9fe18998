// kubectl fetches any URL that a kustomization names, and has no flag against that. So it is given a copy that has none.
import { copyFileSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { dump } from 'js-yaml';
import { documentsIn } from '../../net/kube/yaml.ts';
import { isRecord, unique, valueAt } from '../../util/collections.ts';
import { listOf, quoted } from '../../util/text.ts';
import { textOf } from '../files.ts';
import { KUSTOMIZATION_NAMES } from '../survey.ts';
import type { Recipe } from './recipe.ts';

const ORIGIN = 'config.kubernetes.io/origin';

// Go matches a field's name in any case.
const INCLUDING = /^(resources|bases|components)$/iu;
const PLUGINS = /^(generators|transformers|validators)$/iu;
const CHARTS = /^(helmCharts|helmGlobals|helmChartInflationGenerator)$/iu;
const PATHS = /^(paths?|files|envs?|crds|configurations|patches|patchesStrategicMerge|targetFilePath)$/iu;
/** These can only add objects. */
const ADDING = /^(resources|bases|generators|helm.*)$/iu;

interface Staged {
  readonly file: string;
  readonly isComponent: boolean;
  readonly children: Staged[];
  /** Every file that it names, absolute. */
  readonly files: string[];
  readonly resources: string[];
  readonly omitted: { readonly what: string; readonly patches: boolean }[];
}

/** A repository's kustomizations, copied with the files that they name into a temporary folder. */
export class Kustomizations {
  readonly #stage: string;
  readonly #staged = new Map<string, Staged>();
  readonly #found: ReadonlyMap<string, Staged>;

  constructor(files: readonly string[], stage: string) {
    this.#stage = stage;
    this.#found = new Map(files.map((file) => [file, this.#add(resolve(file))]));
  }

  /** The files that are not to be judged on their own, absolute. */
  get included(): Set<string> {
    return new Set([...this.#staged.values()].flatMap(({ files }) => files));
  }

  /** Of those that no other includes. */
  get recipes(): Recipe[] {
    const all = [...this.#staged.values()];
    const bases = new Set(all.flatMap(({ children }) => children));
    const tops = new Set(all.filter((each) => !bases.has(each)).flatMap((each) => [...familyOf(each)]));
    // Those of a ring include each other, and kubectl says so.
    const isTop = (each: Staged): boolean => !each.isComponent && (!bases.has(each) || !tops.has(each));
    return [...this.#found].flatMap(([file, staged]) => (isTop(staged) ? this.#recipe(file, staged) : []));
  }

  #recipe(file: string, top: Staged): Recipe {
    const folder = dirname(file);
    const family = [...familyOf(top)];
    const omitted = family.flatMap((each) => each.omitted);
    const shown = (path: string): string => join(folder, relative(dirname(top.file), path));
    return {
      name: `the kustomization in ${quoted(folder)}`,
      whole: `the kustomization in ${quoted(folder)}`,
      folder,
      file,
      tool: 'kubectl',
      args: ['kustomize', '--load-restrictor=LoadRestrictionsNone', join(this.#stage, dirname(top.file))],
      omission:
        omitted.length > 0
          ? {
              what: listOf(unique(omitted.map(({ what }) => what)), 3),
              patches: omitted.some(({ patches }) => patches),
            }
          : undefined,
      sourceOf({ object }) {
        const origin = valueAt(object.fields, ['metadata', 'annotations', ORIGIN]);
        const path = typeof origin === 'string' ? valueAt(documentsIn(origin)?.[0], ['path']) : undefined;
        return typeof path === 'string' ? join(folder, path) : file;
      },
      files: unique(family.flatMap(({ resources }) => resources.map(shown))),
    };
  }

  #add(file: string): Staged {
    const known = this.#staged.get(file);
    if (known) return known;
    const [document] = documentsIn(textOf(file)) ?? [];
    const isComponent = valueAt(document, ['kind']) === 'Component';
    const staged: Staged = { file, isComponent, children: [], files: [], resources: [], omitted: [] };
    this.#staged.set(file, staged);
    // What we cannot read we cannot vet, so kubectl does not get it, and fails.
    if (!isRecord(document) || Array.isArray(document)) return staged;
    const fields = Object.entries(document).map(([key, value]) => [key, this.#vetField(key, value, staged)]);
    const copy: unknown = { ...Object.fromEntries(fields), buildMetadata: ['originAnnotations'] };
    writeFileSync(this.#copyOf(file), dump(copy, { skipInvalid: true, noRefs: true }));
    return staged;
  }

  #vetField(key: string, value: unknown, staged: Staged): unknown {
    const omit = (what: string): [] => {
      staged.omitted.push({ what, patches: !ADDING.test(key) });
      return [];
    };
    if (CHARTS.test(key)) return void omit('its Helm charts');
    const entries = [value ?? []].flat();
    if (INCLUDING.test(key)) return entries.flatMap((entry) => this.#include(entry, staged) ?? omit(nameOf(entry)));
    if (PLUGINS.test(key))
      return entries.flatMap((entry) => this.#builtIn(entry, staged) ?? omit(`the plugin ${nameOf(entry)}`));
    return this.#localised(key, value, staged, omit);
  }

  #include(entry: unknown, staged: Staged): string | undefined {
    if (typeof entry !== 'string') return undefined;
    const path = resolve(dirname(staged.file), entry);
    const nested = KUSTOMIZATION_NAMES.map((name) => join(path, name)).find(isFile);
    if (nested) staged.children.push(this.#add(nested));
    else if (isFile(path)) staged.resources.push(path);
    else return undefined;
    return nested ? referenceTo(path, staged) : this.#copy(path, staged);
  }

  /** Kustomize's own plugins, inline, so that the paths in them are vetted too. */
  #builtIn(entry: unknown, staged: Staged): string[] | undefined {
    if (typeof entry !== 'string') return undefined;
    const path = resolve(dirname(staged.file), entry);
    if (isFile(path)) staged.files.push(path);
    const documents = documentsIn(isFile(path) ? textOf(path) : entry)?.filter((each) => each !== null);
    const isSafe = (each: unknown): boolean =>
      valueAt(each, ['apiVersion']) === 'builtin' && /^(?!Helm)\w+$/.test(String(valueAt(each, ['kind'])));
    if (!documents?.every(isSafe)) return undefined;
    const omit = (what: string): unknown => staged.omitted.push({ what, patches: true });
    return documents.map((each) => dump(this.#localised('', each, staged, omit), { skipInvalid: true, noRefs: true }));
  }

  /** The value with its files copied. An entry that names a URL is dropped, and so is a generator's missing file. */
  #localised(key: string, value: unknown, staged: Staged, omit: (what: string) => unknown): unknown {
    if (Array.isArray(value)) return value.flatMap((item) => this.#localised(key, item, staged, omit) ?? []);
    if (isRecord(value)) {
      const fields = Object.entries(value).map(([name, item]) => [name, this.#localised(name, item, staged, omit)]);
      const lostPath = fields.some(([name, item]) => item === undefined && /^path$/iu.test(String(name)));
      return lostPath ? undefined : Object.fromEntries(fields);
    }
    if (typeof value !== 'string' || !PATHS.test(key) || value.includes('\n')) return value;
    const [, label = '', written = value] = /^files$/iu.test(key) ? (/^([^=]*=)(.*)$/.exec(value) ?? []) : [];
    if (/https?:/i.test(value)) return void omit(nameOf(written));
    const path = resolve(dirname(staged.file), written);
    if (isFile(path)) return label + this.#copy(path, staged);
    // Secrets are seldom committed, and no rule reads them. Any other `path` may be that of a field.
    return /^(files|envs?)$/iu.test(key) ? undefined : value;
  }

  #copy(path: string, staged: Staged): string {
    staged.files.push(path);
    // A kustomization's copy is the vetted one, and no other.
    if (!KUSTOMIZATION_NAMES.some((name) => path.toLowerCase().endsWith(`/${name.toLowerCase()}`)))
      copyFileSync(path, this.#copyOf(path));
    return referenceTo(path, staged);
  }

  #copyOf(path: string): string {
    const copy = join(this.#stage, path);
    mkdirSync(dirname(copy), { recursive: true });
    return copy;
  }
}

/** With the dot, a folder named like a repository is not taken for one. */
function referenceTo(path: string, { file }: Staged): string {
  return `./${relative(dirname(file), path)}`;
}

function familyOf(staged: Staged, family = new Set<Staged>()): Set<Staged> {
  if (family.has(staged)) return family;
  family.add(staged);
  for (const child of staged.children) familyOf(child, family);
  return family;
}

/** A URL may carry a password or a token. */
function nameOf(entry: unknown): string {
  const [line = ''] = (typeof entry === 'string' ? entry : '').split('\n');
  return quoted(line.replace(/\/\/[^/]*@/, '//').replace(/\?.*/, ''));
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
