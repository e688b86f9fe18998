// Turns manifests into the Pods that they would give, by playing the part of the controllers.
import type * as z from 'zod';
import { consulKey, silencedBy } from '../consul-k8s/annotations.ts';
import type { Installation } from '../consul-k8s/installation.ts';
import type { RefusablePod } from '../model/kubernetes/foreseen.ts';
import type { Pod, Reference } from '../model/kubernetes/pod.ts';
import { isEmpty, stableLabels, type Labels } from '../model/kubernetes/selector.ts';
import type { Service } from '../model/kubernetes/service.ts';
import { isBuiltIn, type Workload } from '../model/kubernetes/workload.ts';
import { validate } from '../net/http.ts';
import { controllerOf, metadata as storedMetadata } from '../sources/kubernetes/metadata.ts';
import { podTemplate } from '../sources/kubernetes/pods/fields.ts';
import { isInMesh, POD_RESOURCE, podSettings } from '../sources/kubernetes/pods/projection.ts';
import { servicesOf } from '../sources/kubernetes/services/projection.ts';
import { lastingSelector } from '../sources/kubernetes/workloads/projection.ts';
import { valueAt } from '../util/collections.ts';
import { parseBool } from '../util/text.ts';
import { admitted, type Home } from './admission.ts';
import type { RawObject, RawTemplate } from './extract.ts';
import { refusalsOf } from './refusals/index.ts';
import { withStrings } from './unquoted.ts';

/** What files cannot say. */
export interface Assumptions {
  /** Of the objects that name none. Undefined leaves it to whoever applies them, and checks them as `default`. */
  readonly namespace: string | undefined;
  readonly operatorName: string;
  readonly installation: Installation;
}

export type Metadata = z.infer<typeof storedMetadata>;

/** `id` stands in for the UID that an object lacks until it is applied. */
export function metadataOf({ fields }: RawObject, id: string, assumed: Assumptions): Metadata {
  const raw = withStrings(fields.metadata);
  const name = raw.name || raw.generateName;
  if (!name) throw new Error('metadata.name is missing. Add it');
  const namespace = raw.namespace || assumed.namespace || 'default';
  return validate(storedMetadata, { ...raw, name, namespace, uid: id }, 'metadata');
}

export function declaredService({ fields }: RawObject, metadata: Metadata, assumed: Assumptions): Service | undefined {
  return servicesOf(assumed.operatorName).project({ metadata, spec: withStrings(fields.spec) });
}

export interface DeclaredPod {
  readonly pod: Pod;
  readonly workload: Workload;
}

/** Undefined for a template that is outside the mesh. */
export function declaredPod(
  object: RawObject,
  template: RawTemplate,
  place: { metadata: Metadata; id: string; home: Home },
  assumed: Assumptions,
): DeclaredPod | undefined {
  const { metadata, id, home } = place;
  const { namespace, name } = metadata;
  const common = { declared: true, silenced: silencedBy(metadata.annotations) };
  // Two definitions of a workload, as in two overlays, are two revisions of it and not rivals for one selector.
  const named = !template.partial && object.templates.length === 1 && valueAt(object.fields, ['metadata', 'name']);
  const uid = named ? `${keyOf(namespace, { kind: object.kind, name })}/${JSON.stringify(common.silenced)}` : id;
  const identity = { apiVersion: object.apiVersion, kind: object.kind, namespace, name, uid };
  // What kubectl printed has been through the injector, so nothing need be assumed.
  if (isSavedPod(object)) {
    const pod = POD_RESOURCE.project({ ...object.fields, metadata });
    if (!pod) return undefined;
    const owner = likelyOwner(metadata);
    const inferred = owner && { ...owner, uid: keyOf(namespace, owner) };
    return { pod, workload: { ...identity, ...inferred, selector: stableLabels(pod.labels), ...common } };
  }

  const parsed = podTemplate.parse({ metadata: withStrings(template.metadata), spec: template.spec });
  const { annotations } = parsed.metadata;
  if (!isInMesh(annotations) && (consulKey.inject in annotations || !assumed.installation.injectsByDefault(namespace)))
    return undefined;
  const settings = admitted({ ...parsed, rawSpec: template.spec }, home, assumed.installation);
  if (settings.exempt && !isInMesh(annotations)) return undefined;
  const labels = { ...settings.labels, ...controllerLabels(object, name) };
  const optsOut = parseBool(annotations[consulKey.inject]) === false;
  const mutated = !settings.exempt && !optsOut && !annotations[consulKey.injectStatus];
  const applicant = {
    settings: podSettings(parsed, namespace),
    annotations,
    spec: template.spec,
    home,
    installation: assumed.installation,
  };
  const pod: RefusablePod = {
    ...settings,
    labels,
    namespace,
    name,
    uid: id,
    controller: undefined,
    state: 'waiting',
    address: undefined,
    refusals: mutated ? refusalsOf(applicant) : [],
  };
  const declared = isBuiltIn(object) && object.kind !== 'Job' ? lastingSelector(object.kind, selectorOf(object)) : {};
  const selector = [declared, stableLabels(settings.labels)].find((candidate) => !isEmpty(candidate));
  return {
    pod,
    workload: {
      ...identity,
      ...common,
      selector: selector ?? (object.kind === 'Job' ? { 'job-name': name } : {}),
      partial: template.partial,
    },
  };
}

export function isSavedPod({ kind, fields }: RawObject): boolean {
  return kind === 'Pod' && Boolean(valueAt(fields, ['status', 'phase']));
}

function selectorOf({ fields }: RawObject): unknown {
  return withStrings(withStrings(fields.spec).selector);
}

/** Names one object among all those in the files. */
export function keyOf(namespace: string, { kind, name }: Pick<Reference, 'kind' | 'name'>): string {
  return `${namespace}/${kind}/${name}`;
}

/** The labels that a controller adds and that a Service can know in advance. */
function controllerLabels({ kind }: RawObject, name: string): Labels {
  if (kind === 'Job') return { 'job-name': name, 'batch.kubernetes.io/job-name': name };
  return kind === 'StatefulSet'
    ? { 'statefulset.kubernetes.io/pod-name': `${name}-0`, 'apps.kubernetes.io/pod-index': '0' }
    : {};
}

/** For a Pod that was saved without its owners. A Deployment names each ReplicaSet after itself and the hash. */
export function likelyOwner(metadata: Metadata): Reference | undefined {
  const controller = controllerOf(metadata);
  const suffix = `-${metadata.labels['pod-template-hash']}`;
  if (controller?.kind !== 'ReplicaSet' || !controller.name.endsWith(suffix)) return controller;
  const name = controller.name.slice(0, -suffix.length);
  return { ...controller, kind: 'Deployment', name };
}

/** A past revision that its Deployment keeps for a rollback. */
export function isRetired({ kind, fields }: RawObject, metadata: Metadata): boolean {
  return kind === 'ReplicaSet' && controllerOf(metadata) !== undefined && valueAt(fields, ['spec', 'replicas']) === 0;
}
