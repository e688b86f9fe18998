import { isDeepStrictEqual } from 'node:util';
import { silencedBy } from '../consul-k8s/annotations.ts';
import type { UnquotedValue } from '../model/kubernetes/foreseen.ts';
import { isLive, type Pod } from '../model/kubernetes/pod.ts';
import { labelPairs, type Labels } from '../model/kubernetes/selector.ts';
import type { Service } from '../model/kubernetes/service.ts';
import type { Workload } from '../model/kubernetes/workload.ts';
import type { AnnotatedWorkload } from '../model/mesh/unused-annotations.ts';
import { stringMap } from '../net/kube/resource.ts';
import { listedPods } from '../sources/kubernetes/endpoints.ts';
import { controllerOf } from '../sources/kubernetes/metadata.ts';
import type { Declared } from '../sources/source.ts';
import { append, groupBy, valueAt } from '../util/collections.ts';
import { describeError } from '../util/errors.ts';
import { truncate } from '../util/text.ts';
import {
  declaredPod,
  declaredService,
  isRetired,
  isSavedPod,
  keyOf,
  likelyOwner,
  metadataOf,
  type Assumptions,
  type DeclaredPod,
  type Metadata,
} from './declared.ts';
import { misspelledKind, type RawTemplate } from './extract.ts';
import { Homes, isTokenless } from './homes.ts';
import { originOf, type Origin } from './origin.ts';
import type { ParsedObject } from './parse.ts';
import { concernsMesh, unquotedIn, type Unquoted } from './unquoted.ts';
import { declaredUnused } from './unused-annotations.ts';

export type { Origin };

interface Placed extends ParsedObject {
  readonly parsed: ParsedObject;
  readonly metadata: Metadata;
}

/** The Pods and Services that a set of manifests declares. An object that cannot be read stops no other. */
export class Manifests implements Omit<Declared, 'entries' | 'names'> {
  readonly workloads = new Map<Pod, Workload>();
  readonly listed = new Map<string, ReadonlySet<string>>();
  readonly services: Service[] = [];
  readonly raw: Declared['raw'][number][] = [];
  readonly unused: AnnotatedWorkload[] = [];
  readonly unquoted: UnquotedValue[] = [];
  /** Each message names the file and the line. */
  readonly errors: { readonly file: string; readonly message: string; readonly templated?: boolean }[] = [];
  /** As NAMESPACE/NAME. */
  readonly serviceNames = new Set<string>();
  /** The labels of the Pods outside the mesh, by each NAMESPACE,KEY=VALUE among them. */
  readonly outsiders = new Map<string, [Labels, ...Labels[]]>();
  /** By UID. */
  readonly origins = new Map<string, Origin>();
  readonly #assumed: Assumptions;
  readonly #homes = new Homes();
  readonly #nextId: () => string;

  constructor(objects: readonly ParsedObject[], assumed: Assumptions, nextId: () => string) {
    this.#nextId = nextId;
    this.#assumed = assumed;
    const placed = objects.flatMap((item) => this.#guarded(item, () => this.#place(item)) ?? []);
    for (const item of placed) {
      const { object, metadata } = item;
      this.#homes.add(object, metadata);
      if (object.kind === 'Namespace') this.origins.set(metadata.uid, this.#originOf(item));
      if (object.kind !== 'Endpoints') continue;
      const key = `${metadata.namespace}/${metadata.name}`;
      this.#guarded(item, () => this.listed.set(key, listedPods({ ...object.fields, metadata })));
    }
    for (const [top, family] of families(placed)) {
      const declared = this.#guarded(top, () => this.#declare(top));
      if (declared) this.#guarded(top, () => this.#declareUnused(top));
      const [template] = declared ?? [];
      const saved = family.filter((item) => item !== top && isSavedPod(item.object));
      for (const item of saved) this.#guarded(item, () => this.#declareSaved(item, top, template));
    }
  }

  #place(item: ParsedObject): Placed | undefined {
    const { object } = item;
    if (object.kind === '') throw new Error('apiVersion or kind is missing. Add it');
    const meant = misspelledKind(object);
    if (meant) throw new Error(`the kind is misspelled. Write ${meant}`);
    const needed =
      object.templates.length > 0 ||
      isMeshResource(object) ||
      isTokenless(object) ||
      (object.apiVersion === 'v1' && /^(Service|Namespace|Endpoints)$/.test(object.kind));
    return needed ? { ...item, parsed: item, metadata: metadataOf(object, this.#nextId(), this.#assumed) } : undefined;
  }

  #declare(item: Placed): DeclaredPod[] {
    const { object, metadata } = item;
    const service =
      object.kind === 'Service' && object.apiVersion === 'v1' && declaredService(object, metadata, this.#assumed);
    if (service) {
      this.services.push(service);
      this.serviceNames.add(`${service.namespace}/${service.name}`);
      this.origins.set(service.uid, this.#originOf(item));
    }
    if (object.templates.length > 0 || isMeshResource(object)) {
      this.raw.push({ ...object.fields, apiVersion: object.apiVersion, kind: object.kind, metadata });
      this.origins.set(metadata.uid, this.#originOf(item));
    }
    const pods = object.templates.flatMap((template) => this.#declarePod(item, template) ?? []);
    const { spec } = object.fields;
    // A bare Pod is its own template.
    const own = object.templates[0]?.fields === object.fields ? [] : unquotedIn(object.fields.metadata);
    this.#noteUnquoted(item, own, pods.length > 0);
    this.#noteUnquoted(item, service ? unquotedIn(spec) : [], true);
    this.#noteUnquoted(item, unquotedIn(valueAt(spec, ['selector'])), pods.length > 0);
    return pods;
  }

  #declareUnused(item: Placed): void {
    const { object, metadata } = item;
    for (const template of object.templates) {
      const annotated = declaredUnused(object, template, { metadata, id: this.#nextId() });
      // Replicas that were saved without their owner would each repeat its finding.
      const isRepeat = (each: AnnotatedWorkload): boolean =>
        isDeepStrictEqual({ ...each, uid: annotated?.uid }, annotated);
      if (!annotated || (isSavedPod(object) && this.unused.some(isRepeat))) continue;
      this.unused.push(annotated);
      this.origins.set(annotated.uid, this.#originOf(item, template));
    }
  }

  /** An admitted Pod shows what its template cannot, such as ACLs and the injector's version, so it takes its place. */
  #declareSaved(item: Placed, top: Placed, template: DeclaredPod | undefined): void {
    const [saved] = this.#declare(item);
    if (!saved) return;
    this.workloads.delete(saved.pod);
    if (!isLive(saved.pod)) return;
    this.workloads.set(saved.pod, template?.workload ?? saved.workload);
    this.origins.set(saved.pod.uid, this.#originOf(top, top.object.templates[0]));
    if (template) this.workloads.delete(template.pod);
  }

  #declarePod(item: Placed, template: RawTemplate): DeclaredPod | undefined {
    const { object, metadata } = item;
    const home = this.#homes.get(metadata.namespace);
    const declared = declaredPod(object, template, { metadata, id: this.#nextId(), home }, this.#assumed);
    this.#noteUnquoted(item, unquotedIn(template.metadata), declared !== undefined, declared?.pod);
    if (!declared) {
      const labels = stringMap.safeParse(valueAt(template.metadata, ['labels'])).data ?? {};
      for (const pair of labelPairs(labels)) append(this.outsiders, `${metadata.namespace},${pair}`, labels);
      return undefined;
    }
    const origin = this.#originOf(item, template);
    this.workloads.set(declared.pod, declared.workload);
    this.origins.set(declared.pod.uid, origin);
    if (!this.origins.has(declared.workload.uid)) this.origins.set(declared.workload.uid, origin);
    return declared;
  }

  #originOf(item: Placed, template?: RawTemplate): Origin {
    return originOf(item.parsed, template, this.#assumed);
  }

  /** Outside the mesh, only Consul's own keys are our business. */
  #noteUnquoted(item: Placed, values: readonly Unquoted[], inMesh: boolean, pod?: Pod): void {
    const { namespace, name, annotations } = item.metadata;
    const silenced = [annotations, pod?.annotations ?? {}].flatMap(silencedBy);
    for (const { within, key, value } of inMesh ? values : values.filter(concernsMesh)) {
      const uid = this.#nextId();
      this.unquoted.push({ kind: item.object.kind, namespace, name, silenced, uid, key, value });
      this.origins.set(uid, { ...this.#originOf(item), doubts: [], locate: () => item.locate(within, key) });
    }
  }

  #guarded<T>({ object, locate, templated }: ParsedObject, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      const { file, line } = locate(object.fields);
      const place = file ? `${file}:${line}` : JSON.stringify(valueAt(object.fields, ['metadata', 'name']));
      const message = `${place}: in this ${truncate(object.kind, 63) || 'object'}, ${describeError(error)}`;
      this.errors.push({ file, message, templated });
      return undefined;
    }
  }
}

function isMeshResource({ apiVersion }: Placed['object']): boolean {
  return /^(consul\.hashicorp\.com|gateway\.networking\.k8s\.io)\//.test(apiVersion);
}

/** `kubectl get all` prints a workload, its ReplicaSets and its Pods. This groups them under the topmost. */
function families(placed: readonly Placed[]): Map<Placed, Placed[]> {
  const makesPods = ({ object }: Placed): boolean => object.templates.some(({ partial }) => !partial);
  const byKey = new Map(
    placed
      .filter(makesPods)
      .map((item) => [keyOf(item.metadata.namespace, { kind: item.object.kind, name: item.metadata.name }), item]),
  );
  const topOf = (item: Placed, depth = 0): Placed => {
    const owners = makesPods(item) ? [controllerOf(item.metadata), likelyOwner(item.metadata)] : [];
    const [parent] = owners.flatMap((owner) => (owner && byKey.get(keyOf(item.metadata.namespace, owner))) ?? []);
    // In a file, owners can form a ring.
    return parent && depth < 8 ? topOf(parent, depth + 1) : item;
  };
  return groupBy(
    placed.filter(({ object, metadata }) => !isRetired(object, metadata)),
    topOf,
  );
}
