import * as z from 'zod';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { dump } from 'js-yaml';
import { many, optional } from '../../net/kube/resource.ts';
import { documentsIn } from '../../net/kube/yaml.ts';
import { isRecord } from '../../util/collections.ts';
import { listOf, quoted } from '../../util/text.ts';
import { textOf } from '../files.ts';
import type { HelmInstall } from '../installs.ts';
import type { ParsedObject } from '../parse.ts';
import type { Excluded } from '../survey.ts';
import type { Recipe } from './recipe.ts';

const MAX_DEPTH = 8;

const dependency = z.looseObject({ name: z.string(), repository: optional(z.string(), '') });
const definition = z.looseObject({ type: z.string().nullish(), dependencies: many(dependency) });

export interface Chart {
  readonly recipes: readonly Recipe[];
  /** The folders of the charts that it depends on by `file://`. */
  readonly includes: readonly string[];
}

interface ChartOptions {
  readonly stage: string;
  readonly namespace: string | undefined;
  readonly excluded: Excluded;
  readonly installs: readonly HelmInstall[];
}

/** One recipe for each install of it. With none, one for the default values, and one for each other file of values. */
export function chartIn(folder: string, { stage, namespace, excluded, installs }: ChartOptions): Chart {
  if (definitionOf(folder)?.type === 'library') return { recipes: [], includes: [] };
  const staged: StagedChart = { includes: [], missing: [] };
  const target = join(mkdtempSync(join(stage, 'chart-')), 'chart');
  link(folder, target, staged, 0);
  const variants = valuesIn(folder).filter((file) => !excluded(file));
  const whole = `the chart in ${quoted(folder)}`;
  const recipe = (release: string, files: readonly string[], where = namespace): Recipe => ({
    name: whole,
    whole,
    folder,
    file: join(folder, 'Chart.yaml'),
    tool: 'helm',
    args: [
      'template',
      /^[a-z\d]([a-z\d.-]{0,51}[a-z\d])?$/.test(release) ? release : 'release',
      target,
      `--namespace=${where ?? 'default'}`,
      '--skip-tests',
      // A schema can refer to a URL, which Helm would fetch.
      '--skip-schema-validation',
      // Helm splits this flag at commas, unless it is quoted.
      ...files.map((file) => `--values="${resolve(file).replaceAll('"', '""')}"`),
    ],
    omission:
      staged.missing.length > 0
        ? { what: `its dependency ${listOf(staged.missing.map(quoted))}, which is not in charts/`, patches: false }
        : undefined,
    sourceOf: (item) => templateOf(item, folder),
    files: [],
    templates: () => [join(folder, 'values.yaml'), ...filesIn(join(folder, 'templates'))].map(textOf).join('\n'),
  });
  const installed = (
    { name, file, release, namespace: written, values, unseen }: HelmInstall,
    index: number,
  ): Recipe => {
    const files = values.map((each, layer) => {
      if (typeof each === 'string') return each;
      const copy = join(dirname(target), `values-${index}-${layer}.json`);
      writeFileSync(copy, JSON.stringify(each));
      return copy;
    });
    const where = written !== undefined && /^[a-z\d][a-z\d-]*$/.test(written) ? written : undefined;
    const doubt =
      unseen.length > 0 ? { why: `That is without ${listOf(unseen, 2)}, which ${name} gives it.` } : undefined;
    return { ...recipe(release, files, where), name: `${whole} for ${name}`, file, namespace: where, doubt };
  };
  const plain = recipe(releaseOf(folder), []);
  const doubt = { why: 'That is with the default values, and the chart has others.', about: ['services'] as const };
  const recipes = [
    variants.length > 0 ? { ...plain, doubt } : plain,
    ...variants.map((file) => ({ ...recipe(releaseOf(folder), [file]), name: `${whole} with ${quoted(file)}`, file })),
  ];
  return { recipes: installs.length > 0 ? installs.map(installed) : recipes, includes: staged.includes };
}

function filesIn(folder: string): string[] {
  return namesIn(folder).flatMap((name) => [
    join(folder, name),
    ...namesIn(join(folder, name)).map((each) => join(folder, name, each)),
  ]);
}

interface StagedChart {
  readonly includes: string[];
  readonly missing: string[];
}

/** The chart as links, with its local dependencies in place and without those that would have to be downloaded. */
function link(folder: string, target: string, staged: StagedChart, depth: number): void {
  const linkAll = (from: string, to: string, names: readonly string[]): void => {
    mkdirSync(to, { recursive: true });
    for (const name of names) symlinkSync(resolve(from, name), join(to, name));
  };
  const chart = definitionOf(folder);
  const isWanted = (name: string): boolean =>
    !/^(\.git|node_modules|charts|Chart\.yaml|requirements\.(yaml|lock))$/.test(name);
  linkAll(folder, target, namesIn(folder).filter(isWanted));
  const vendored = namesIn(join(folder, 'charts'));
  linkAll(join(folder, 'charts'), join(target, 'charts'), vendored);
  const dependencies = chart?.dependencies.filter(({ name, repository }, index, all) => {
    if (
      vendored.some(
        (entry) => entry === name || (entry.startsWith(`${name}-`) && /^v?\d/.test(entry.slice(name.length + 1))),
      )
    )
      return true;
    const local = resolve(folder, repository.slice('file://'.length));
    if (!repository.startsWith('file://') || depth >= MAX_DEPTH || !existsSync(join(local, 'Chart.yaml'))) {
      staged.missing.push(name);
      return false;
    }
    // One chart can be listed under several aliases.
    if (all.findIndex((other) => other.name === name) < index) return true;
    staged.includes.push(local);
    link(local, join(target, 'charts', `local-${index}`), staged, depth + 1);
    return true;
  });
  writeFileSync(
    join(target, 'Chart.yaml'),
    chart ? dump({ ...chart, dependencies }) : textOf(join(folder, 'Chart.yaml')),
  );
}

/** Undefined leaves it to Helm to say what is wrong. */
function definitionOf(folder: string): z.infer<typeof definition> | undefined {
  // Before Helm 3, dependencies had a file of their own.
  const [own, requirements] = ['Chart.yaml', 'requirements.yaml'].map(
    (name) => documentsIn(textOf(join(folder, name)))?.[0],
  );
  return definition.safeParse(isRecord(own) && isRecord(requirements) ? { ...own, ...requirements } : own).data;
}

function namesIn(folder: string): string[] {
  return statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(folder).toSorted() : [];
}

export function valuesIn(folder: string): string[] {
  const below = (name: string): string[] => namesIn(join(folder, name)).map((file) => join(folder, name, file));
  const beside = namesIn(folder).filter((name) => /^values[-._].+\.|.[-._]values\./.test(name));
  return [...beside.map((name) => join(folder, name)), ...below('values'), ...below('ci')].filter((file) =>
    /\.ya?ml$/.test(file),
  );
}

/** Most charts are installed under their own name. */
function releaseOf(folder: string): string {
  const name = basename(resolve(folder));
  return /^[a-z][a-z\d-]{0,38}[a-z\d]$/.test(name) ? name : 'release';
}

/** The line starts with the chart's name, which need not be its folder's. A packed dependency has no file to show. */
function templateOf({ object, locate }: ParsedObject, folder: string): string {
  const file = join(folder, locate(object.fields).source?.replace(/^[^/]*\//, '') ?? 'Chart.yaml');
  return existsSync(file) ? file : join(folder, 'Chart.yaml');
}
