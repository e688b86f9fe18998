// Finds the objects, and the Pod templates, in a parsed document. Nothing here is validated yet.
import { consulKey } from '../consul-k8s/annotations.ts';
import { isRecord, valueAt } from '../util/collections.ts';
import { isBuiltIn, WORKLOAD_KINDS } from '../model/kubernetes/workload.ts';

type Fields = Record<string, unknown>;

export interface RawObject {
  /** This and the kind are empty if the object leaves them out. */
  readonly apiVersion: string;
  readonly kind: string;
  readonly fields: Fields;
  readonly templates: readonly RawTemplate[];
  /** It stands inside a custom resource, whose controller may fill in placeholders. */
  readonly wrapped?: boolean;
}

export interface RawTemplate {
  /** The mapping that it stands in. */
  readonly fields: Fields;
  readonly metadata: unknown;
  readonly spec: unknown;
  /** Only some of a Pod's settings. The rest, labels included, comes from the resource's controller. */
  readonly partial: boolean;
}

/** These describe or patch Pods without making any. */
const NO_TEMPLATES =
  /^(ConfigMap|Secret|Service|CustomResourceDefinition|ControllerRevision|PodTemplate|(Cluster)?Policy)$/;

export function objectsIn(document: unknown, listed?: { apiVersion: string; kind: string }): RawObject[] {
  if (Array.isArray(document)) return document.flatMap((item) => objectsIn(item, listed));
  if (!isRecord(document)) return [];
  const { apiVersion = listed?.apiVersion, kind = listed?.kind } = document;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !apiVersion || !kind) {
    const meantAsObject = valueAt(document, ['metadata', 'name']) && document.spec;
    return meantAsObject ? [{ apiVersion: '', kind: '', fields: document, templates: [] }] : [];
  }
  // The API leaves the type out of a typed list's items.
  if (kind.endsWith('List') && 'items' in document)
    return objectsIn(document.items, { apiVersion, kind: kind.slice(0, -4) });

  const object = { apiVersion, kind, fields: document, templates: [] };
  if (isBuiltIn(object) || (apiVersion === 'v1' && kind === 'Pod')) {
    const fields = valueAt(document, WORKLOAD_KINDS.get(kind)?.templatePath ?? []);
    if (!isRecord(fields)) return [object];
    return [{ ...object, templates: [{ ...wholeTemplate(fields), partial: isPatch(object, fields) }] }];
  }
  if (NO_TEMPLATES.test(kind)) return [object];
  const found: Found = { templates: [], objects: [] };
  for (const [key, value] of Object.entries(document)) if (key !== 'metadata' && key !== 'status') search(value, found);
  return [{ ...object, templates: found.templates }, ...found.objects];
}

const KNOWN_KINDS = [...WORKLOAD_KINDS.keys(), 'Pod', 'Service', 'Namespace', 'List', 'Application', 'HelmRelease'];
const KNOWN_APIS = /^((apps|batch)\/)?v1$|^(argoproj|helm\.toolkit\.fluxcd)\.io\//;

/** The kind that was meant by one such as `service`, which would otherwise pass for a custom resource. */
export function misspelledKind({ apiVersion, kind }: RawObject): string | undefined {
  if (KNOWN_KINDS.includes(kind) || !KNOWN_APIS.test(apiVersion)) return undefined;
  const letters = kind.normalize('NFKC').replaceAll(/\W/g, '').toLowerCase();
  return KNOWN_KINDS.find((known) => known.toLowerCase() === letters);
}

interface Found {
  readonly templates: RawTemplate[];
  /** Whole objects that the resource wraps, as an OpenShift Template does. */
  readonly objects: RawObject[];
}

function search(value: unknown, found: Found): void {
  if (!isRecord(value)) return;
  if (
    typeof value.apiVersion === 'string' &&
    typeof value.kind === 'string' &&
    typeof valueAt(value, ['metadata', 'name']) === 'string' &&
    'spec' in value
  ) {
    for (const object of objectsIn(value)) found.objects.push({ ...object, wrapped: true });
    return;
  }
  const template = templateAt(value);
  if (template) found.templates.push(template);
  if (template && !template.partial) return;
  for (const key in value) if (!template || key !== 'metadata') search(value[key], found);
}

function templateAt(fields: Fields): RawTemplate | undefined {
  const { metadata, spec } = fields;
  if (Array.isArray(valueAt(spec, ['containers']))) return wholeTemplate(fields);
  // Many resources take only a few Pod settings, and under names of their own.
  const annotations = [
    valueAt(metadata, ['annotations']),
    valueAt(fields, ['podMetadata', 'annotations']),
    fields.podAnnotations,
    fields.annotations,
  ].find((candidate) => isRecord(candidate) && consulKey.inject in candidate);
  const hostNetwork = valueAt(spec, ['hostNetwork']) ?? fields.hostNetwork ?? fields.HostNetwork;
  if (annotations) return { fields, metadata: { annotations }, spec: { hostNetwork }, partial: true };
  return undefined;
}

function wholeTemplate(fields: Fields): RawTemplate {
  return { fields, metadata: fields.metadata, spec: fields.spec ?? {}, partial: false };
}

/** A patch of a workload, as Kustomize takes, lacks what every whole one has. */
function isPatch({ kind, fields }: RawObject, template: Fields): boolean {
  const labelled = valueAt(fields, ['spec', 'selector']) ?? valueAt(template, ['metadata', 'labels']);
  return !valueAt(template, ['spec', 'containers']) || (!labelled && !/^(Pod|Job|CronJob)$/.test(kind));
}
