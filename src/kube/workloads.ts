import * as z from 'zod';
import { validate } from '../io/http.ts';
import { filterLabels, isEmpty, REVISION_LABELS, stableLabels, type Labels } from '../mesh/selector.ts';
import { WORKLOAD_KINDS, type Workload } from '../mesh/workload.ts';
import { podSettings, podTemplate } from './pods.ts';
import { controllerOf, metadata, optional, stringMap } from './resource.ts';

const labelSelector = z.strictObject({
  matchLabels: stringMap,
  matchExpressions: optional(
    z.array(z.object({ key: z.string(), operator: z.string(), values: optional(z.array(z.string()), []) })),
    [],
  ),
});

const workload = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata,
  // A ReplicationController's selector is a plain map.
  spec: z.object({
    selector: z
      .union([labelSelector, stringMap.transform((matchLabels) => ({ matchLabels, matchExpressions: [] }))])
      .nullish(),
  }),
  status: z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })).nullish() }).nullish(),
});

/** Projects an object of one of the built-in workload kinds. */
export function projectWorkload(raw: unknown): Workload {
  const { apiVersion, kind, metadata: meta, spec, status } = validate(workload, raw);
  const template = podSettings(validate(podTemplate, valueAt(raw, WORKLOAD_KINDS.get(kind)?.templatePath ?? [])));
  const declared = spec.selector ? equalities(spec.selector) : {};
  // A Job is one run, so the label of that run is as lasting as it is.
  const lasting = kind === 'Job' ? declared : filterLabels(declared, (key) => !REVISION_LABELS.includes(key));
  return {
    apiVersion,
    kind,
    namespace: meta.namespace,
    name: meta.name,
    uid: meta.uid,
    selector: isEmpty(lasting) ? stableLabels(template.labels) : lasting,
    template,
    generatedBy: controllerOf(meta),
    leaving: Boolean(meta.deletionTimestamp),
    finished: status?.conditions?.some(
      (condition) => /^(Complete|Failed)$/.test(condition.type) && condition.status === 'True',
    ),
  };
}

/** The part of a workload's selector that a Service can express. */
function equalities({ matchLabels, matchExpressions }: z.infer<typeof labelSelector>): Labels {
  const single = matchExpressions.filter(({ operator, values }) => operator === 'In' && values.length === 1);
  return { ...matchLabels, ...Object.fromEntries(single.map(({ key, values: [value = ''] }) => [key, value])) };
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

export function valueAt(value: unknown, keys: readonly (string | number)[]): unknown {
  return keys.reduce((parent: unknown, key) => (isRecord(parent) ? parent[key] : undefined), value);
}
