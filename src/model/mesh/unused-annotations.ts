// Keys that were meant for consul-k8s, and that it passes over without a word.
import { nearest, parseBool } from '../../util/text.ts';
import { CONSUL, consulKey, META_PREFIX, silencedBy } from '../../consul-k8s/annotations.ts';
import { isKnownKey, isPodKey, KNOWN_KEYS } from '../../consul-k8s/known-keys.ts';
import { isEmpty, type Labels } from '../kubernetes/selector.ts';
import type { Workload } from '../kubernetes/workload.ts';

export interface LabelsAndAnnotations {
  readonly labels: Labels;
  readonly annotations: Labels;
}

/** The metadata of a workload, at each level that has any. */
export interface Levels {
  readonly template: LabelsAndAnnotations;
  readonly workload?: LabelsAndAnnotations;
  readonly jobTemplate?: LabelsAndAnnotations;
}

export interface UnusedAnnotation {
  readonly key: string;
  readonly level: keyof Levels;
  readonly map: keyof LabelsAndAnnotations;
  /** The key itself, if only its place is wrong. Undefined if no known key is near. */
  readonly meant: string | undefined;
  /** What the template's annotations need. Null removes one. */
  readonly correction: Readonly<Record<string, string | null>>;
}

export interface AnnotatedWorkload extends Workload {
  readonly unused: readonly UnusedAnnotation[];
}

const LEVELS = ['template', 'workload', 'jobTemplate'] as const;
const MAPS = ['annotations', 'labels'] as const;
const NAMES = [...KNOWN_KEYS].map((key) => key.slice(CONSUL.length));
const DOMAIN = CONSUL.slice(0, -1);
/** The chart's values.yaml gives this name, which no release reads. */
const MISDOCUMENTED = `${CONSUL}enable-sidecar-proxy-shutdown-drain-listeners`;

/** Cheap, for every key of every workload and mesh Pod. Subdomains have keys of their own. */
function looksMeant(key: string): boolean {
  return !isKnownKey(key) && /consul|hashicorp|^connect-(inject|service)/i.test(key) && !key.includes(`.${CONSUL}`);
}

/** Whether `unusedAnnotations` needs this annotation of a Pod: one that looks meant for consul-k8s, or one that a label may only mirror. */
export function mayBeUnused(key: string, labels: Labels): boolean {
  return looksMeant(key) || (key in labels && isPodKey(key));
}

/** Undefined for a workload that has none, or is past caring. */
export function withUnused(
  workload: Workload,
  { annotations }: LabelsAndAnnotations,
  unused: readonly UnusedAnnotation[],
): AnnotatedWorkload | undefined {
  if (unused.length === 0 || workload.terminating || workload.finished) return undefined;
  return {
    ...workload,
    silenced: [...(workload.silenced ?? []), ...silencedBy(annotations)],
    unused,
    unannotated: isEmpty(annotations),
  };
}

export function unusedAnnotations(levels: Levels): UnusedAnnotation[] {
  const { annotations } = levels.template;
  // Nothing is read of a Pod that opts out. consul-k8s's own do, so the keys of a later chart raise nothing.
  if (parseBool(annotations[consulKey.inject]) === false) return [];
  const unused: UnusedAnnotation[] = [];
  for (const level of LEVELS) {
    for (const map of MAPS) {
      for (const [key, value] of Object.entries(levels[level]?.[map] ?? {})) {
        const annotation = (level === 'template' && map === 'annotations' ? inPlace : outOfPlace)(
          key,
          value,
          annotations,
        );
        if (annotation) unused.push({ key, level, map, ...annotation });
      }
    }
  }
  return unused;
}

type KeyVerdict = Pick<UnusedAnnotation, 'meant' | 'correction'> | undefined;

function inPlace(key: string, value: string, annotations: Labels): KeyVerdict {
  if (!looksMeant(key)) return undefined;
  const meant = meantBy(key);
  if (!meant && !key.toLowerCase().startsWith(CONSUL)) return undefined;
  return { meant, correction: { [key]: null, ...(meant && !(meant in annotations) && { [meant]: value }) } };
}

/** Charts copy keys to every object, so one counts only if the template goes without it. */
function outOfPlace(key: string, value: string, annotations: Labels): KeyVerdict {
  // Without a prefix it may well be a label of the user's own.
  const meant = looksMeant(key) && /[./]/.test(key) ? meantBy(key) : key;
  if (!meant || !isPodKey(meant) || meant in annotations) return undefined;
  // Catalog sync reads these from a Service, which needs no mesh.
  const ofSync = meant === consulKey.tags || meant.startsWith(META_PREFIX);
  const inMesh = consulKey.inject in annotations || consulKey.injectStatus in annotations;
  return ofSync && !inMesh ? undefined : { meant, correction: { [meant]: value } };
}

function meantBy(key: string): string | undefined {
  if (key === MISDOCUMENTED) return consulKey.drainListeners;
  const [, prefix = '', written = key] =
    /^(.*)\/(.*)$/s.exec(key) ?? /^(.*hashicorp\.[a-z]+)[._-](.*)$/is.exec(key) ?? [];
  const meta = /^(?:connect-)?service[_-]meta[._-](.+)/i.exec(written)?.[1];
  const name = meta ? `service-meta-${meta}` : written.toLowerCase();
  const exact = isKnownKey(CONSUL + name) ? name : undefined;
  const domain = prefix.toLowerCase();
  // Other tools use short prefixes such as consul.io, with names such as service-name.
  const short =
    /^(consul(\.[a-z]+)?|hashicorp\.com)?$/.test(domain) && exact?.startsWith('connect-') ? exact : undefined;
  const meant = domain === DOMAIN ? (exact ?? nearest(name, NAMES)) : isMisspeltDomain(domain) ? exact : short;
  return meant && CONSUL + meant;
}

/** vault.hashicorp.com is near too, but not in its first word. */
function isMisspeltDomain(domain: string): boolean {
  const words = domain.split(/[^a-z]+/);
  if (words.length <= 3 && ['consul', 'hashicorp'].every((word) => nearest(word, words))) return true;
  return domain.replaceAll('.', '') === DOMAIN.replaceAll('.', '');
}
