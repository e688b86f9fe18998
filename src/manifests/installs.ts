// How Argo CD's Applications and Flux's HelmReleases install a chart.
import * as z from 'zod';
import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { many, optional } from '../net/kube/resource.ts';
import { documentsIn } from '../net/kube/yaml.ts';
import { valueAt, valuesAt } from '../util/collections.ts';
import { quoted } from '../util/text.ts';
import type { ParsedObject } from './parse.ts';

export interface HelmInstall {
  readonly item: ParsedObject;
  /** Such as "Application web". */
  readonly name: string;
  readonly file: string;
  readonly chart: string;
  /** Of a chart in this repository, absolute. */
  readonly folder: string | undefined;
  /** Of a chart that is not. */
  readonly version: string | undefined;
  readonly release: string;
  readonly namespace: string | undefined;
  /** A string is a file, and anything else is written out in the resource. A later one wins. */
  readonly values: readonly unknown[];
  /** What else it is given, which the repository does not show. */
  readonly unseen: readonly string[];
}

const text = optional(z.string(), '');
const revision = z.union([z.string(), z.number()]).transform(String).nullish();
const metadata = z.object({ name: text, namespace: text });

const source = z.object({
  path: text,
  chart: text,
  targetRevision: revision,
  helm: z
    .object({
      releaseName: text,
      valueFiles: many(z.string()),
      ignoreMissingValueFiles: z.boolean().nullish(),
      values: text,
      valuesObject: z.unknown().optional(),
      parameters: many(
        z.object({ name: z.string(), value: z.unknown().optional(), forceString: z.boolean().nullish() }),
      ),
    })
    .nullish(),
});
const application = z.object({
  metadata,
  spec: z.object({
    source: source.nullish(),
    sources: many(source),
    destination: z.object({ namespace: text }).nullish(),
  }),
});
const valuesReference = z.object({ kind: text, name: text, valuesKey: text, targetPath: text });
const helmRelease = z.object({
  metadata,
  spec: z.object({
    chart: z.object({ spec: z.object({ chart: z.string(), version: revision, valuesFiles: many(z.string()) }) }),
    releaseName: text,
    targetNamespace: text,
    values: z.unknown().optional(),
    valuesFrom: many(valuesReference),
    postRenderers: many(z.unknown()),
  }),
});

/** `charts` are the folders of the repository's own, absolute. `maps` are the ConfigMaps that are applied with it. */
export function installsOf(
  item: ParsedObject,
  charts: ReadonlySet<string>,
  maps: readonly ParsedObject[],
): HelmInstall[] {
  const { apiVersion, kind, fields } = item.object;
  if (apiVersion.startsWith('helm.toolkit.fluxcd.io/') && kind === 'HelmRelease') return ofFlux(item, charts, maps);
  if (!apiVersion.startsWith('argoproj.io/') || !/^Application(Set)?$/.test(kind)) return [];
  const { data } = application.safeParse(kind === 'Application' ? fields : valueAt(fields, ['spec', 'template']));
  const sources = data?.spec.sources.length ? data.spec.sources : [data?.spec.source ?? []].flat();
  return data ? sources.flatMap((each) => ofArgo(item, data, each, charts) ?? []) : [];
}

function ofArgo(
  item: ParsedObject,
  { metadata: { name }, spec }: z.infer<typeof application>,
  { path, chart, targetRevision, helm }: z.infer<typeof source>,
  charts: ReadonlySet<string>,
): HelmInstall | undefined {
  const { file, roots, folder } = whereabouts(item, path, charts);
  if (!folder && !chart) return undefined;
  const files = (helm?.valueFiles ?? []).map((written) => {
    const fromRoot = /^(\$[\w-]+)?\/(.*)/.exec(written)?.[2];
    return {
      written,
      found: fileIn(roots, (root) => (fromRoot ? join(root, fromRoot) : folder && join(folder, written))),
    };
  });
  const parameters = helm?.parameters ?? [];
  const inline = helm?.valuesObject ?? documentsIn(helm?.values ?? '')?.[0];
  return {
    item,
    name: `${item.object.kind} ${quoted(name)}`,
    file,
    chart: chart || basename(folder ?? ''),
    folder,
    version: folder ? undefined : (targetRevision ?? undefined),
    release: helm?.releaseName || name,
    namespace: spec.destination?.namespace || undefined,
    values: [
      ...files.flatMap(({ found }) => found ?? []),
      ...(inline instanceof Object ? [inline] : []),
      ...parameters.filter((each) => !each.name.includes('[')).map(asValues),
    ],
    unseen: [
      // Such a path may hold a password.
      ...(files.some(({ found, written }) => !found && (!helm?.ignoreMissingValueFiles || written.includes('{{')))
        ? ['a file of values that is not here']
        : []),
      ...(parameters.some((each) => each.name.includes('[')) ? ['a parameter that sets an item of a list'] : []),
      ...(item.object.kind === 'ApplicationSet' && JSON.stringify(helm ?? {}).includes('{{')
        ? ["its generators' values"]
        : []),
    ],
  };
}

/** As Helm's --set takes it. */
function asValues({
  name,
  value,
  forceString,
}: {
  name: string;
  value?: unknown;
  forceString?: boolean | null;
}): unknown {
  const isTyped = !forceString && typeof value === 'string' && /^(true|false|null|0|[1-9]\d{0,14})$/.test(value);
  const keys = name.split(/(?<!\\)\./).map((key) => key.replaceAll('\\.', '.'));
  return keys.reduceRight((inner: unknown, key) => ({ [key]: inner }), isTyped ? JSON.parse(value) : value);
}

function ofFlux(item: ParsedObject, charts: ReadonlySet<string>, maps: readonly ParsedObject[]): HelmInstall[] {
  const { data } = helmRelease.safeParse(item.object.fields);
  if (!data) return [];
  const [{ name, namespace }, { spec }] = [data.metadata, data];
  const { chart, version, valuesFiles } = spec.chart.spec;
  const isRemote = valueAt(item.object.fields, ['spec', 'chart', 'spec', 'sourceRef', 'kind']) === 'HelmRepository';
  const { file, roots, folder } = whereabouts(item, isRemote ? '' : chart, charts);
  const files = folder ? valuesFiles.map((written) => fileIn(roots, (root) => join(root, written))) : [];
  const referred = spec.valuesFrom.map((each) => valuesOf(each, namespace, maps));
  return [
    {
      item,
      name: `HelmRelease ${quoted(name)}`,
      file,
      chart: basename(chart),
      folder,
      version: folder ? undefined : (version ?? undefined),
      release: spec.releaseName || [spec.targetNamespace, name].filter(Boolean).join('-'),
      namespace: spec.targetNamespace || namespace || undefined,
      values: [...files, ...referred, ...(spec.values instanceof Object ? [spec.values] : [])].filter(Boolean),
      unseen: [
        ...(files.includes(undefined) ? ['a file of values that is not here'] : []),
        ...spec.valuesFrom
          .filter((_, index) => !referred[index])
          .map((each) => `the values in ${each.kind} ${quoted(each.name)}`),
        ...(spec.postRenderers.length > 0 ? ['its post-renderers'] : []),
      ],
    },
  ];
}

function valuesOf(
  { kind, name, valuesKey, targetPath }: z.infer<typeof valuesReference>,
  namespace: string,
  maps: readonly ParsedObject[],
): object | undefined {
  if (kind !== 'ConfigMap' || targetPath) return undefined;
  const map = maps.find(({ object }) => {
    const { data } = metadata.safeParse(object.fields.metadata);
    return data?.name === name && data.namespace === namespace;
  });
  const written = valueAt(map?.object.fields, ['data', valuesKey || 'values.yaml']);
  const values = typeof written === 'string' ? documentsIn(written)?.[0] : undefined;
  return values instanceof Object ? values : undefined;
}

/** The folders that an Application or a Flux Kustomization may mean by its paths, absolute. */
export function foldersSyncedBy(item: ParsedObject): string[] {
  const { apiVersion, kind, fields } = item.object;
  if (
    !/^(argoproj\.io\/.* Application|kustomize\.toolkit\.fluxcd\.io\/.* Kustomization)$/.test(`${apiVersion} ${kind}`)
  )
    return [];
  const { roots } = whereabouts(item, '', new Set());
  return ['spec.path', 'spec.source.path', 'spec.sources.*.path']
    .flatMap((path) => valuesAt(fields, path))
    .flatMap((path) => (typeof path === 'string' ? roots.map((root) => resolve(join(root, path))) : []));
}

/** Paths start from the repository's root, which is one of the folders above the resource. */
function whereabouts(
  { object, locate }: ParsedObject,
  path: string,
  charts: ReadonlySet<string>,
): { file: string; roots: string[]; folder: string | undefined } {
  const { file } = locate(object.fields);
  const above = [dirname(resolve(file))];
  for (let at = above[0] ?? ''; at !== dirname(at) && !existsSync(join(at, '.git'));) above.push((at = dirname(at)));
  const root = path ? above.find((each) => charts.has(resolve(join(each, path)))) : undefined;
  // The root of the file system is no repository's.
  return {
    file,
    roots: root ? [root] : above.filter((each) => each !== dirname(each)),
    folder: root && resolve(join(root, path)),
  };
}

/** Never one outside the repository, which a pull request could otherwise have us read. */
function fileIn(roots: readonly string[], pathUnder: (root: string) => string | undefined): string | undefined {
  return roots
    .flatMap((root) => {
      const path = pathUnder(root);
      return path?.startsWith(root + sep) && /\.(ya?ml|json)$/.test(path) ? path : [];
    })
    .find((path) => existsSync(path));
}
