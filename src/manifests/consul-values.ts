// The values of Consul's chart: those that a person names, and those that a repository holds.
import { basename, dirname, relative, resolve } from 'node:path';
import { lastPatchOf, lineOf, parseVersion, versionOf, type Version } from '../consul-k8s/releases.ts';
import type { ChartValues } from '../consul-k8s/values.ts';
import { YamlError, YamlText } from '../net/kube/yaml.ts';
import { isRecord, valueAt } from '../util/collections.ts';
import { UserError } from '../util/errors.ts';
import { readSetting } from '../util/files.ts';
import { listOf, printable } from '../util/text.ts';
import { textOf } from './files.ts';
import type { HelmInstall } from './installs.ts';
import type { Location } from './parse.ts';

const SECTIONS =
  /^(global|server|client|connectInject|controller|dns|ui|syncCatalog|externalServers|\w+Gateways?|(full)?nameOverride)$/;

/** Only a text with one of these is worth parsing. */
export const MAY_BE_VALUES = /connectInject|manageSystemACLs|^ +datacenter:|^ +name: *["']?consul\b/im;

/** One release of Consul's chart. */
export interface ConsulValues {
  /** Where they are, for a sentence. */
  readonly name: string;
  readonly values: ChartValues;
  /** The keys that any of them has at a path. */
  readonly keysAt: (path: readonly string[]) => string[];
  /** Where a value is set or, if it is not, where it could be. */
  readonly locate: (path: string) => Location | undefined;
  readonly version?: Version;
  /** It has more, which the repository does not show. */
  readonly partial?: boolean;
}

interface Layer {
  readonly root: unknown;
  readonly locate: (mapping: unknown, key?: string) => Location;
}

/** As in Helm, a later layer wins, and null unsets a value. */
function merged(name: string, oldestFirst: readonly Layer[]): ConsulValues {
  // An umbrella chart keeps them under the name of its dependency, and shares only global with it.
  const isUmbrella = oldestFirst.some(({ root }) => isRecord(valueAt(root, ['consul'])));
  const layers = oldestFirst.toReversed().flatMap(({ root, locate }) => {
    const roots = isUmbrella ? [{ global: valueAt(root, ['global']) }, valueAt(root, ['consul'])] : [root];
    return roots.map((each) => ({ root: each, locate }));
  });
  const setting = (keys: readonly string[]): Layer | undefined =>
    layers.find(({ root }) => valueAt(root, keys) !== undefined);
  return {
    name,
    values: (path) => valueAt(setting(path.split('.'))?.root, path.split('.')) ?? undefined,
    keysAt: (path) =>
      layers.flatMap(({ root }) => {
        const mapping = valueAt(root, path);
        return isRecord(mapping) ? Object.keys(mapping).filter((key) => mapping[key] !== undefined) : [];
      }),
    locate(path) {
      const keys = path.split('.');
      while (keys.length > 0 && !setting(keys)) keys.pop();
      const layer = setting(keys);
      const key = keys.pop();
      return layer?.locate(valueAt(layer.root, keys), key);
    },
  };
}

/** Stands in for values that are there and cannot be read. */
export const UNREAD_VALUES: ConsulValues = { ...merged("the chart's defaults", []), partial: true };

/** Throws a `UserError` that names the line. */
function layersIn(file: string, text: string): Layer[] {
  try {
    const yaml = new YamlText(text);
    const locate: Layer['locate'] = (mapping, key) => ({ file, line: yaml.lineOf(mapping, key) });
    return yaml.documents.map((root) => ({ root: root ?? {}, locate }));
  } catch (error) {
    throw error instanceof YamlError ? new UserError(printable(`${file}:${error.line}: ${error.message}.`)) : error;
  }
}

/** Of --consul-values. */
export function readValues(files: readonly string[]): ConsulValues {
  const layers = files.flatMap((file) => {
    const own = layersIn(file, readSetting('--consul-values', file));
    // `helm get values` starts with a heading, and prints null for none.
    const keys = merged(file, own)
      .keysAt([])
      .filter((key) => !key.endsWith(' VALUES'));
    if (own.every(({ root }) => isRecord(root)) && (keys.length === 0 || keys.some((key) => SECTIONS.test(key))))
      return own;
    const fix = 'Give what `helm get values RELEASE -o yaml` prints';
    throw new UserError(printable(`${file}:1: these are not values of Consul's chart. ${fix}.`));
  });
  return merged(listOf(files), layers);
}

/** Other charts have a global and a server too. */
function areConsuls({ values, keysAt }: ConsulValues): boolean {
  const isNamed = values('global.datacenter') !== undefined || values('global.name') === 'consul';
  const sections = keysAt([]);
  return (
    !sections.includes('kind') &&
    (sections.some((key) => key.toLowerCase() === 'connectinject') ||
      values('global.acls.manageSystemACLs') !== undefined ||
      (isNamed && sections.some((key) => /^(server|client|externalServers|syncCatalog)$/.test(key))))
  );
}

/** Every release of Consul's chart among these. `texts` are by file, and `charts` are folders, absolute. */
export function consulValuesAmong(
  installs: readonly HelmInstall[],
  texts: ReadonlyMap<string, string>,
  charts: ReadonlySet<string>,
): { found: ConsulValues[]; unreadable: string[] } {
  const unreadable: string[] = [];
  const shown = new Map([...texts.keys()].map((file) => [resolve(file), file]));
  const layersOf = (path: string): Layer[] => {
    const file = shown.get(resolve(path)) ?? relative('.', path);
    const text = texts.get(file) ?? textOf(path);
    try {
      return layersIn(file, text);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      if (/connectInject/.test(text)) unreadable.push(error.message);
      return [];
    }
  };
  const defaultsOf = (folder: string | undefined): string[] => (folder ? [resolve(folder, 'values.yaml')] : []);
  const used = new Set<unknown>();
  const installed = installs.flatMap(({ item, name, file, chart, folder, version, values, unseen }) => {
    const all = [...defaultsOf(folder), ...values];
    const mentions = (each: unknown): boolean =>
      typeof each === 'string' ? shown.has(each) : MAY_BE_VALUES.test(JSON.stringify(each));
    if (chart !== 'consul' && !all.some(mentions)) return [];
    const layers = all.flatMap((root) => (typeof root === 'string' ? layersOf(root) : { root, locate: item.locate }));
    const own = merged(`${name} in ${file}`, layers);
    // Another maker's chart of that name has none of these sections.
    const isMakers = chart === 'consul' && own.keysAt([]).every((key) => SECTIONS.test(key));
    if (!isMakers && !areConsuls(own)) return [];
    for (const each of all) used.add(each);
    return { ...own, version: chart === 'consul' ? releaseOf(version) : undefined, partial: unseen.length > 0 };
  });
  const loose = [...texts.keys()]
    .filter((file) => !used.has(resolve(file)))
    .map((file) => {
      const folder = dirname(resolve(file));
      const below = charts.has(folder) && basename(file) !== 'values.yaml' ? defaultsOf(folder) : [];
      return merged(file, [...below, file].flatMap(layersOf));
    });
  return { found: [...installed, ...loose.filter(areConsuls)], unreadable };
}

/** A range, such as 1.9.x, stands for its last patch. Any wider one says nothing. */
function releaseOf(text = ''): Version | undefined {
  const minor = /^v?(\d+\.\d+)\.[x*]$|^~(\d+\.\d+)/.exec(text)?.slice(1).find(Boolean);
  const version = minor ? lastPatchOf(versionOf(minor)) : parseVersion(text);
  return version && lineOf(version) && version;
}
