import * as z from 'zod';
import { silencedBy } from '../../../consul-k8s/annotations.ts';
import {
  filterLabels,
  isEmpty,
  REVISION_LABELS,
  stableLabels,
  type Labels,
} from '../../../model/kubernetes/selector.ts';
import { WORKLOAD_KINDS, type Workload } from '../../../model/kubernetes/workload.ts';
import { validate } from '../../../net/http.ts';
import { many, stringMap } from '../../../net/kube/resource.ts';
import { valueAt } from '../../../util/collections.ts';
import { controllerOf, metadata } from '../metadata.ts';
import { podTemplate } from '../pods/fields.ts';
import { podSettings } from '../pods/projection.ts';
import { lacksPods } from './shortfall.ts';

const labelSelector = z.strictObject({
  matchLabels: stringMap,
  matchExpressions: many(z.object({ key: z.string(), operator: z.string(), values: many(z.string()) })),
});

// A ReplicationController's selector is a plain map.
const anySelector = z.union([
  labelSelector,
  stringMap.transform((matchLabels) => ({ matchLabels, matchExpressions: [] })),
]);

const workload = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata,
  status: z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })).nullish() }).nullish(),
});

const OUTLINE = `containers initContainers image resources limits requests cpu memory volumes emptyDir
  securityContext privileged capabilities add runAsUser runAsNonRoot`.split(/\s+/);

/** Projects an object of one of the built-in workload kinds. */
export function projectWorkload(raw: unknown): Workload {
  const { apiVersion, kind, metadata: meta, status } = validate(workload, raw);
  const written = valueAt(raw, WORKLOAD_KINDS.get(kind)?.templatePath ?? []);
  const template = podSettings(podTemplate.parse(written), meta.namespace);
  const lasting = lastingSelector(kind, valueAt(raw, ['spec', 'selector']));
  return {
    apiVersion,
    kind,
    namespace: meta.namespace,
    name: meta.name,
    uid: meta.uid,
    selector: isEmpty(lasting) ? stableLabels(template.labels) : lasting,
    template,
    outline: JSON.stringify(valueAt(written, ['spec']), OUTLINE),
    generatedBy: controllerOf(meta),
    silenced: silencedBy(meta.annotations),
    lacksPods: lacksPods(kind, raw),
    terminating: Boolean(meta.deletionTimestamp),
    finished: status?.conditions?.some(
      (condition) => /^(Complete|Failed)$/.test(condition.type) && condition.status === 'True',
    ),
  };
}

/** The part of a workload's selector that a Service can express, and that outlasts a revision. */
export function lastingSelector(kind: string, raw: unknown): Labels {
  const { matchLabels, matchExpressions } = validate(anySelector, raw ?? {}, 'spec.selector');
  const single = matchExpressions.filter(({ operator, values }) => operator === 'In' && values.length === 1);
  const declared = {
    ...matchLabels,
    ...Object.fromEntries(single.map(({ key, values: [value = ''] }) => [key, value])),
  };
  // A Job is one run, so the label of that run is as lasting as it is.
  return kind === 'Job' ? declared : filterLabels(declared, (key) => !REVISION_LABELS.includes(key));
}
