// A repository's charts, with the values that Argo CD or Flux gives them.
import { resolve } from 'node:path';
import { installsOf, type HelmInstall } from './installs.ts';
import type { ParsedObject } from './parse.ts';
import { render, type Rendered, type RenderOptions } from './render/index.ts';
import type { Recipe } from './render/recipe.ts';

const MAY_INSTALL = /argoproj\.io\/|fluxcd\.io\//;

interface InstalledCharts extends Omit<Rendered, 'included'> {
  readonly installs: readonly HelmInstall[];
}

/** A chart may install another, as an app of apps does. That one is then rendered again. */
export async function renderAsInstalled(
  charts: readonly string[],
  units: readonly (readonly ParsedObject[])[],
  objectsOf: (recipe: Recipe, text: string) => readonly ParsedObject[],
  options: RenderOptions,
): Promise<InstalledCharts> {
  const folders = new Set(charts.map((folder) => resolve(folder)));
  const installsIn = (objects: readonly ParsedObject[]): HelmInstall[] => {
    const maps = objects.filter(({ object }) => object.kind === 'ConfigMap');
    return objects.flatMap((item) => installsOf(item, folders, maps));
  };
  const direct = units.flatMap(installsIn);
  const first = await render({ charts: [...charts], kustomizations: [], installs: direct }, options);
  const nested = first.outputs.flatMap(([recipe, output]) =>
    'text' in output && MAY_INSTALL.test(output.text)
      ? installsIn(objectsOf(recipe, output.text)).filter(({ folder }) => folder !== resolve(recipe.folder))
      : [],
  );

  const installs = [...direct, ...nested];
  const nestedFolders = new Set(nested.map(({ folder }) => folder));
  const isNested = (folder: string): boolean => nestedFolders.has(resolve(folder));
  const second = await render({ charts: charts.filter(isNested), kustomizations: [], installs }, options);
  return {
    installs,
    outputs: [...first.outputs.filter(([{ folder }]) => !isNested(folder)), ...second.outputs],
    problems: [...first.problems, ...second.problems],
  };
}
