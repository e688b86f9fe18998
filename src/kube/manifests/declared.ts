// Turns manifests into the Pods that they would give, by playing the part of the controllers and of the injector.
import type * as z from 'zod';
import { validate } from '../../io/http.ts';
import { consulKey, ownKey, parseBool, silencedBy, type Version } from '../../mesh/annotations.ts';
import { isRecord, valueAt } from '../../mesh/collections.ts';
import { REASONS } from '../../mesh/finding.ts';
import type { Pod, PodSettings, Reference } from '../../mesh/pod.ts';
import { isEmpty, stableLabels, type Labels } from '../../mesh/selector.ts';
import type { Service } from '../../mesh/service.ts';
import { isBuiltIn, type Workload } from '../../mesh/workload.ts';
import { isInMesh, PODS, podSettings, podTemplate } from '../pods.ts';
import { controllerOf, metadata as storedMetadata } from '../resource.ts';
import { servicesOf } from '../services.ts';
import { lastingSelector } from '../workloads.ts';
import type { RawObject, RawTemplate } from './extract.ts';

/** What files cannot say. */
export interface Assumptions {
  readonly namespace: string;
  readonly instance: string;
  readonly acls: boolean;
  readonly defaultInject: boolean;
  readonly defaultTransparentProxy: boolean;
  readonly version: Version | undefined;
}

export type Metadata = z.infer<typeof storedMetadata>;

/** A label or an annotation whose value YAML read as something other than a string. */
export interface Unquoted {
  readonly key: string;
  readonly value: string;
}

export class UnrenderedError extends Error {}

/** `id` stands in for the UID that an object lacks until it is applied. */
export function metadataOf({ fields }: RawObject, id: string, assumed: Assumptions): Metadata {
  const raw = withStrings(fields.metadata).value;
  const name = raw.name ?? raw.generateName;
  const complete = { ...raw, name, namespace: raw.namespace || assumed.namespace, uid: raw.uid ?? id };
  const metadata = validate(storedMetadata, complete, 'metadata');
  requireRendered([metadata.name, metadata.namespace]);
  return metadata;
}

export function declaredService({ fields }: RawObject, metadata: Metadata, assumed: Assumptions): Service | undefined {
  const service = servicesOf(assumed.instance).project({ metadata, spec: fields.spec ?? {} });
  requireRendered(Object.values(service?.selector ?? {}));
  return service;
}

export interface DeclaredPod {
  readonly pod: Pod;
  readonly workload: Workload;
}

/** Undefined for a template that is outside the mesh. `proxyDefault` is the namespace's, or else the chart's. */
export function declaredPod(
  object: RawObject,
  template: RawTemplate,
  place: { metadata: Metadata; id: string; proxyDefault: boolean },
  assumed: Assumptions,
): DeclaredPod | undefined {
  const { metadata, id } = place;
  const { namespace, name } = metadata;
  const identity = { apiVersion: object.apiVersion, kind: object.kind, namespace, name, uid: id };
  const common = { declared: true, silenced: silencedBy(metadata.annotations) };
  // What kubectl printed has been through the injector, so nothing need be assumed.
  if (object.kind === 'Pod' && valueAt(object.fields, ['status', 'phase'])) {
    const pod = PODS.project({ ...object.fields, metadata });
    return (
      pod && { pod, workload: { ...identity, ...likelyWorkload(pod), selector: stableLabels(pod.labels), ...common } }
    );
  }

  const parsed = validate(podTemplate, { metadata: withStrings(template.metadata).value, spec: template.spec });
  const { annotations } = parsed.metadata;
  if (!isInMesh(annotations) && (consulKey.inject in annotations || !assumed.defaultInject)) return undefined;
  const settings = podSettings(parsed);
  requireRendered([...Object.values(settings.labels), ...Object.values(settings.annotations), settings.serviceAccount]);
  const labels = { ...settings.labels, ...controllerLabels(object, name) };
  const pod: Pod = {
    ...admitted(settings, place.proxyDefault, assumed),
    labels,
    namespace,
    name,
    uid: id,
    controller: undefined,
    state: 'waiting',
    address: undefined,
  };
  const declared =
    isBuiltIn(object) && object.kind !== 'Job'
      ? lastingSelector(object.kind, valueAt(object.fields, ['spec', 'selector']))
      : {};
  const selector = [declared, stableLabels(settings.labels)].find((candidate) => !isEmpty(candidate));
  return {
    pod,
    workload: {
      ...identity,
      ...common,
      selector: selector ?? (object.kind === 'Job' ? { 'job-name': name } : {}),
      // Without its labels, only the faults of the settings themselves can be told.
      ...(template.partial && { silenced: [...common.silenced, ...NEED_WHOLE_POD] }),
    },
  };
}

const NEED_WHOLE_POD = REASONS.filter((reason) => reason !== 'HostNetworkInjected' && reason !== 'InvalidAnnotation');

function admitted(settings: PodSettings, proxyDefault: boolean, assumed: Assumptions): PodSettings {
  if (settings.injected) return settings;
  const proxy = parseBool(settings.annotations[consulKey.transparentProxy] ?? String(proxyDefault)) ?? true;
  return {
    ...settings,
    injected: true,
    redirection: proxy ? 'init' : 'off',
    acls: assumed.acls,
    version: assumed.version,
  };
}

/** The labels that a controller adds and that a Service can know in advance. */
function controllerLabels({ kind }: RawObject, name: string): Labels {
  if (kind === 'Job') return { 'job-name': name, 'batch.kubernetes.io/job-name': name };
  return kind === 'StatefulSet'
    ? { 'statefulset.kubernetes.io/pod-name': `${name}-0`, 'apps.kubernetes.io/pod-index': '0' }
    : {};
}

/** For a Pod that was saved without its owners. A Deployment names each ReplicaSet after itself and the hash. */
function likelyWorkload({ controller, labels }: Pod): Reference | undefined {
  const suffix = `-${labels['pod-template-hash']}`;
  if (controller?.kind !== 'ReplicaSet' || !controller.name.endsWith(suffix)) return controller;
  const name = controller.name.slice(0, -suffix.length);
  return { apiVersion: 'apps/v1', kind: 'Deployment', name, uid: `Deployment/${name}` };
}

/** A past revision that its Deployment keeps for a rollback. */
export function isRetired({ kind, fields }: RawObject, metadata: Metadata): boolean {
  return kind === 'ReplicaSet' && controllerOf(metadata) !== undefined && valueAt(fields, ['spec', 'replicas']) === 0;
}

/** Metadata as it would be with every label and annotation quoted, and those that were not. */
export function withStrings(metadata: unknown): { value: Record<string, unknown>; unquoted: Unquoted[] } {
  const value = isRecord(metadata) ? { ...metadata } : {};
  const unquoted: Unquoted[] = [];
  for (const field of ['labels', 'annotations']) {
    const map = value[field];
    if (!isRecord(map) || Array.isArray(map)) continue;
    value[field] = Object.fromEntries(
      Object.entries(map).map(([key, item]) => {
        if (typeof item !== 'boolean' && typeof item !== 'number') return [key, item ?? ''];
        unquoted.push({ key, value: String(item) });
        return [key, String(item)];
      }),
    );
  }
  return { value, unquoted };
}

export function concernsMesh({ key }: Unquoted): boolean {
  return key.startsWith('consul.hashicorp.com/') || key === ownKey.generateService;
}

/** Only in the fields that rules read: other annotations, and ConfigMaps, hold templates of their own. */
function requireRendered(values: readonly string[]): void {
  if (values.some((value) => value.includes('{{'))) throw new UnrenderedError();
}
