import { describeError } from '../../io/errors.ts';
import { consulKey, parseBool } from '../../mesh/annotations.ts';
import { valueAt } from '../../mesh/collections.ts';
import type { Subject } from '../../mesh/finding.ts';
import type { Service } from '../../mesh/service.ts';
import { controllerOf } from '../resource.ts';
import { YamlError, YamlText } from '../yaml.ts';
import {
  concernsMesh,
  declaredPod,
  declaredService,
  isRetired,
  metadataOf,
  UnrenderedError,
  withStrings,
  type Assumptions,
  type DeclaredPod,
  type Metadata,
  type Unquoted,
} from './declared.ts';
import { objectsIn, type RawObject } from './extract.ts';
import type { ManifestFile } from './files.ts';

const UNRENDERED = 'this is an unrendered Helm template. Check the output of `helm template` instead';

export interface Location {
  readonly file: string;
  readonly line: number;
}

/** Where an object stands or, given a field's name, where that does. */
export type Locator = (field?: string) => Location;

interface Placed {
  readonly object: RawObject;
  readonly metadata: Metadata;
  readonly locate: (within: unknown, field?: string) => Location;
}

/** The Pods and Services that a set of manifests declares. A file or an object that cannot be read stops no other. */
export class Manifests {
  readonly pods: DeclaredPod[] = [];
  readonly services: Service[] = [];
  readonly unquoted: (Unquoted & Location & { readonly subject: Subject })[] = [];
  /** Each names a file, and where it can a line. */
  readonly problems: string[] = [];
  /** By the UID of a workload or a Service. */
  readonly locators = new Map<string, Locator>();
  objects = 0;
  readonly #assumed: Assumptions;
  readonly #proxyDefaults = new Map<string, boolean | undefined>();
  #ids = 0;

  constructor(files: readonly ManifestFile[], assumed: Assumptions) {
    this.#assumed = assumed;
    const placed = files.flatMap((file) => this.#read(file));
    for (const { object, metadata } of placed) {
      if (object.kind === 'Namespace')
        this.#proxyDefaults.set(metadata.name, parseBool(metadata.labels[consulKey.transparentProxy]));
    }
    // `kubectl get all` prints a workload, its ReplicaSets and its Pods. The topmost speaks for them all.
    const parents = new Set(
      placed
        .filter(({ object }) => object.templates.some(({ partial }) => !partial))
        .map(({ metadata }) => metadata.uid),
    );
    for (const item of placed) {
      if (parents.has(controllerOf(item.metadata)?.uid ?? '') || isRetired(item.object, item.metadata)) continue;
      this.#guarded(item, () => this.#declare(item));
    }
  }

  #read(source: ManifestFile): Placed[] {
    const { file } = source;
    const yaml = this.#parse(source);
    if (!yaml) return [];
    const locate = (within: unknown, field?: string): Location => ({ file, line: yaml.lineOf(within, field) });
    const objects = yaml.documents.flatMap((document) => objectsIn(document));
    this.objects += objects.length;
    for (const document of yaml.documents) {
      if (valueAt(document, ['metadata', 'name']) && valueAt(document, ['spec']) && objectsIn(document).length === 0) {
        this.problems.push(`${file}:${yaml.lineOf(document)}: this object has no apiVersion or no kind. Add it`);
      }
    }
    return objects
      .filter(
        ({ apiVersion, kind, templates }) =>
          templates.length > 0 || (apiVersion === 'v1' && /^(Service|Namespace)$/.test(kind)),
      )
      .flatMap((object) => {
        const metadata = this.#guarded({ object, locate }, () => metadataOf(object, this.#nextId(), this.#assumed));
        return metadata ? [{ object, metadata, locate }] : [];
      });
  }

  #parse(source: ManifestFile): YamlText | undefined {
    if ('problem' in source) return void this.problems.push(`${source.file}: ${source.problem}`);
    const { file, text, incidental } = source;
    if (incidental && !(text.includes('apiVersion') && text.includes('kind'))) return undefined;
    try {
      return new YamlText(text);
    } catch (error) {
      if (!(error instanceof YamlError)) throw error;
      // The parser often stumbles a line or two after the directive that misled it.
      const nearby = text
        .split('\n', error.line)
        .findLastIndex((line, index) => index >= error.line - 3 && isDirective(line));
      this.problems.push(
        nearby >= 0 ? `${file}:${nearby + 1}: ${UNRENDERED}` : `${file}:${error.line}: ${error.message}`,
      );
      return undefined;
    }
  }

  #declare({ object, metadata, locate }: Placed): void {
    const subject = { kind: object.kind, namespace: metadata.namespace, name: metadata.name };
    const noteUnquoted = (within: Record<string, unknown>, raw: unknown, inMesh: boolean): void => {
      for (const item of withStrings(raw).unquoted) {
        if (inMesh || concernsMesh(item)) this.unquoted.push({ ...item, subject, ...locate(within, item.key) });
      }
    };
    if (object.kind === 'Service') {
      const service = declaredService(object, metadata, this.#assumed);
      if (service) this.services.push(service);
      this.locators.set(metadata.uid, (field) => locate(object.fields, field));
      noteUnquoted(object.fields, object.fields.metadata, false);
    }
    const proxyDefault = this.#proxyDefaults.get(metadata.namespace) ?? this.#assumed.defaultTransparentProxy;
    for (const template of object.templates) {
      const declared = declaredPod(object, template, { metadata, id: this.#nextId(), proxyDefault }, this.#assumed);
      noteUnquoted(template.fields, template.metadata, declared !== undefined);
      if (!declared) continue;
      this.pods.push(declared);
      if (this.locators.has(declared.workload.uid)) continue;
      const whole = object.templates.length === 1 ? object.fields : template.fields;
      this.locators.set(declared.workload.uid, (field) => (field ? locate(template.fields, field) : locate(whole)));
    }
  }

  #guarded<T>({ object, locate }: Omit<Placed, 'metadata'>, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      // `name: {{ .Values.name }}` is valid YAML: a mapping whose key is a mapping.
      const unrendered =
        error instanceof UnrenderedError || JSON.stringify(object.fields).includes('"[object Object]":');
      const { file, line } = locate(object.fields, unrendered ? '{{' : undefined);
      this.problems.push(
        `${file}:${line}: ${unrendered ? UNRENDERED : `in this ${object.kind}, ${describeError(error)}`}`,
      );
      return undefined;
    }
  }

  #nextId(): string {
    return `declared-${++this.#ids}`;
  }
}

function isDirective(line: string): boolean {
  return /(?<!\$)\{\{/.test(line) && !line.trimStart().startsWith('#');
}
