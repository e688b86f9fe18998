import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import PQueue from 'p-queue';
import { groupBy } from '../../util/collections.ts';
import { describeFileError } from '../../util/files.ts';
import type { HelmInstall } from '../installs.ts';
import type { Excluded, Survey } from '../survey.ts';
import { chartIn } from './helm.ts';
import { Kustomizations } from './kustomize.ts';
import type { Recipe } from './recipe.ts';
import { runTool, type Output } from './tool.ts';

export interface RenderOptions {
  readonly namespace: string | undefined;
  readonly excluded: Excluded;
  readonly timeoutMs: number;
  readonly onProgress: (step: string) => void;
}

export interface Rendered {
  readonly outputs: readonly (readonly [Recipe, Output])[];
  /** The files that those stand for, absolute. */
  readonly included: ReadonlySet<string>;
  readonly problems: readonly string[];
}

interface Renderable extends Pick<Survey, 'charts' | 'kustomizations'> {
  readonly installs?: readonly HelmInstall[];
}

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/** Renders each chart and kustomization that no other includes. It leaves no file and no process behind. */
export async function render(found: Renderable, options: RenderOptions): Promise<Rendered> {
  if (found.charts.length + found.kustomizations.length === 0)
    return { outputs: [], included: new Set(), problems: [] };
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-'));
  const ending = new AbortController();
  const end = (signal?: NodeJS.Signals): void => {
    for (const each of SIGNALS) process.off(each, end);
    ending.abort();
    rmSync(folder, { recursive: true, force: true });
    if (signal) process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.on(signal, end);
  try {
    const { recipes, ...rest } = prepare(found, folder, options);
    const workshop = { folder, timeoutMs: options.timeoutMs, signal: ending.signal };
    const outputs = await new PQueue({ concurrency: availableParallelism() }).addAll(
      recipes.map((recipe, index) => async () => {
        options.onProgress(`rendering ${index + 1} of ${recipes.length}`);
        return [recipe, await runTool(recipe.tool, recipe.args, workshop)] as const;
      }),
    );
    return { outputs, ...rest };
  } finally {
    end();
  }
}

function prepare(
  found: Renderable,
  stage: string,
  options: RenderOptions,
): Omit<Rendered, 'outputs'> & { recipes: Recipe[] } {
  const problems: string[] = [];
  const guarded = <T>(what: string, work: () => T): T | undefined => {
    try {
      return work();
    } catch (error) {
      return void problems.push(`${what}: ${describeFileError(error)}`);
    }
  };
  const installs = groupBy(found.installs ?? [], ({ folder }) => folder);
  const charts = found.charts.map((folder) => ({
    folder,
    ...guarded(folder, () => chartIn(folder, { ...options, stage, installs: installs.get(resolve(folder)) ?? [] })),
  }));
  const dependencies = new Set(charts.flatMap(({ includes = [] }) => includes));
  const kustomizations = guarded('a kustomization', () => new Kustomizations(found.kustomizations, stage));
  return {
    recipes: [
      ...charts.flatMap(({ folder, recipes = [] }) =>
        dependencies.has(resolve(folder)) && !installs.has(resolve(folder)) ? [] : recipes,
      ),
      ...(kustomizations?.recipes ?? []),
    ],
    included: kustomizations?.included ?? new Set(),
    problems,
  };
}
