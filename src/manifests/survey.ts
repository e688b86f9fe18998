// What the paths given to `check -f` lead to. Nothing is read yet.
import { readdirSync, realpathSync, statSync, type Dirent } from 'node:fs';
import { join, relative } from 'node:path';
import picomatch from 'picomatch';
import { describeFileError, hasCode } from '../util/files.ts';

export const KUSTOMIZATION_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const MANIFEST_NAME = /\.(ya?ml|json)$/i;
/** Helm reads these, and they are not manifests as they stand. */
const OF_CHART = /^(templates|charts|crds|Chart\.yaml|values.*)$/;

export interface Survey {
  /** Files that were named one by one, and `-` for standard input. */
  readonly named: string[];
  /** Found in a folder, so each may well be no manifest at all. */
  readonly files: string[];
  /** Their folders. */
  readonly charts: string[];
  readonly kustomizations: string[];
  readonly problems: string[];
}

export type Excluded = (path: string) => boolean;

/** A pattern is relative to the working folder, or to any of `roots`. One with no slash matches a name at any depth. */
export function exclusion(patterns: readonly string[], roots: readonly string[]): Excluded {
  if (patterns.length === 0) return () => false;
  const globs = patterns.flatMap((pattern) => {
    const trimmed = pattern.replace(/(?<!\/)\/+$/, '');
    const glob = trimmed.includes('/') ? trimmed.replace(/^\.?\//, '') : `**/${trimmed}`;
    return [glob, `${glob}/**`];
  });
  const matches = picomatch(globs, { dot: true, nonegate: true });
  return (path) => ['.', ...roots].some((root) => matches(relative(root, path)));
}

/** Each file is listed once, whatever links lead to it. */
export function survey(paths: readonly string[], excluded: Excluded): Survey {
  const found: Survey = { named: [], files: [], charts: [], kustomizations: [], problems: [] };
  const seen = new Set<string>();
  const isNew = (identity: string): boolean => seen.size < seen.add(identity).size;

  const enter = (folder: string, real: string): void => {
    if (!isNew(real)) return;
    const entries = readdirSync(folder, { withFileTypes: true }).toSorted((a, b) => (a.name < b.name ? -1 : 1));
    const isChart = entries.some(({ name }) => name === 'Chart.yaml');
    if (isChart && !excluded(join(folder, 'Chart.yaml'))) found.charts.push(folder);
    for (const entry of entries) {
      const { name } = entry;
      if (name.startsWith('.') || name === 'node_modules' || (isChart && OF_CHART.test(name))) continue;
      visit(join(folder, name), join(real, name), entry);
    }
  };

  const visit = (path: string, real: string, entry: Dirent): void => {
    if (excluded(path)) return;
    const list = KUSTOMIZATION_NAMES.includes(entry.name)
      ? found.kustomizations
      : MANIFEST_NAME.test(entry.name) && found.files;
    try {
      const [stats, identity] = entry.isSymbolicLink() ? [statSync(path), realpathSync(path)] : [entry, real];
      if (stats.isDirectory()) enter(path, identity);
      // Reading a pipe could block for ever.
      else if (list && stats.isFile() && isNew(identity)) list.push(path);
    } catch (error) {
      // A broken link to something that is no manifest does not matter. A folder that we may not enter does.
      if (list || !hasCode(error, 'ENOENT', 'ELOOP')) found.problems.push(`${path}: ${describeFileError(error)}`);
    }
  };

  for (const path of paths.filter((each) => each === '-' || !excluded(each))) {
    try {
      const stats = path === '-' ? undefined : statSync(path);
      if (stats?.isDirectory()) enter(path, realpathSync(path));
      // A pipe, such as the shell's <(…), has no real path.
      else if (isNew(stats?.isFile() ? realpathSync(path) : path)) found.named.push(path);
    } catch (error) {
      found.problems.push(`${path}: ${describeFileError(error)}`);
    }
  }
  return found;
}
