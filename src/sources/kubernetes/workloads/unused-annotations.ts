// An unused annotation can keep a workload out of the mesh, so no Pod that we keep would lead to it.
import type { Source } from '../../source.ts';
import { listOf, message, text, type Message, type ValueOf } from '../../../net/kube/fields.ts';
import type { Resource } from '../../../net/kube/resource.ts';
import { consulKey, isExempt, silencedBy } from '../../../consul-k8s/annotations.ts';
import type { Reference } from '../../../model/kubernetes/pod.ts';
import {
  unusedAnnotations,
  withUnused,
  type Levels,
  type AnnotatedWorkload,
} from '../../../model/mesh/unused-annotations.ts';
import { isBuiltIn, pluralOf, WORKLOAD_KINDS } from '../../../model/kubernetes/workload.ts';
import { Store, type Objects } from '../../../util/store.ts';
import { readObjects, watchObjects } from '../objects.ts';
import { controllerOf, objectMeta, templateMeta } from '../metadata.ts';

const template = message({ metadata: [1, templateMeta] });

/** Each kind has its template under another number. */
const withTemplateAt = (number: number): Message<{ readonly template: ValueOf<typeof template> }> =>
  message({ template: [number, template] });
const job = withTemplateAt(6);
const jobStatus = message({ conditions: [1, listOf(message({ type: [1, text], status: [2, text] }))] });

type RawWorkload = { readonly metadata: ValueOf<typeof objectMeta>; readonly status?: ValueOf<typeof jobStatus> } & {
  readonly spec:
    ValueOf<typeof job> | { readonly jobTemplate: { metadata: Levels['template']; spec: ValueOf<typeof job> } };
};

const FIELDS: Readonly<Record<string, Pick<Message<RawWorkload>, 'parse' | 'decode'>>> = {
  Deployment: message({ metadata: [1, objectMeta], spec: [2, withTemplateAt(3)] }),
  StatefulSet: message({ metadata: [1, objectMeta], spec: [2, withTemplateAt(3)] }),
  DaemonSet: message({ metadata: [1, objectMeta], spec: [2, withTemplateAt(2)] }),
  Job: message({ metadata: [1, objectMeta], spec: [2, job], status: [3, jobStatus] }),
  CronJob: message({
    metadata: [1, objectMeta],
    spec: [2, message({ jobTemplate: [5, message({ metadata: [1, templateMeta], spec: [2, job] })] })],
  }),
};

export const WORKLOAD_RESOURCES = Object.entries(FIELDS).map(([kind, fields]): Resource<AnnotatedWorkload> => {
  const apiVersion = WORKLOAD_KINDS.get(kind)?.apiVersion ?? '';
  // The items of a list do not name their type.
  return {
    apiVersion,
    plural: pluralOf(kind),
    fields,
    project: (raw) => project({ apiVersion, kind }, fields.parse(raw)),
  };
});

export function isWatched(workload: Pick<Reference, 'apiVersion' | 'kind'>): boolean {
  return isBuiltIn(workload) && workload.kind in FIELDS;
}

/** Only the workloads that have an unused annotation or a silence, in one store for each kind. */
export const ANNOTATED_WORKLOADS: Source<readonly Objects<AnnotatedWorkload>[], AnnotatedWorkload> = {
  name: 'workloads',
  title: 'the workloads',
  permissions: [
    { group: 'apps', resources: ['daemonsets', 'deployments', 'statefulsets'], verbs: ['list', 'watch'] },
    { group: 'batch', resources: ['cronjobs', 'jobs'], verbs: ['list', 'watch'] },
  ],
  optional: true,
  watch(clients, changed) {
    const watches = WORKLOAD_RESOURCES.map((each) => watchObjects(each, clients, changed, { source: 'workloads' }));
    return {
      value: watches.map(({ value }) => value),
      statuses: watches.flatMap(({ statuses }) => statuses),
      run: (signal) => Promise.all(watches.map((watch) => watch.run(signal))),
    };
  },
  read: (clients, reading) =>
    Promise.all(WORKLOAD_RESOURCES.map((each) => readObjects(each, clients, reading, { optional: true }))),
  declared: ({ unused }) => [new Store(unused, 'uid')],
};

function project(
  type: Pick<Reference, 'apiVersion' | 'kind'>,
  { metadata, spec, status }: RawWorkload,
): AnnotatedWorkload | undefined {
  const outer = 'jobTemplate' in spec ? spec.jobTemplate : { metadata: undefined, spec };
  const marks = outer.spec.template.metadata;
  const unused = unusedAnnotations({ template: marks, workload: metadata, jobTemplate: outer.metadata });
  const { namespace, name, uid } = metadata;
  const generatedBy = controllerOf(metadata);
  const isRun = generatedBy?.kind === 'CronJob' && isBuiltIn(generatedBy);
  if (isRun || (isExempt(namespace, marks.labels) && !marks.annotations[consulKey.injectStatus])) return undefined;
  const state = {
    silenced: silencedBy(metadata.annotations),
    terminating: Boolean(metadata.deletionTimestamp),
    finished: status?.conditions.some((each) => /^(Complete|Failed)$/.test(each.type) && each.status === 'True'),
  };
  const workload = { ...type, namespace, name, uid, selector: {}, generatedBy, ...state };
  return withUnused(workload, marks, unused) ?? (state.silenced.length > 0 ? { ...workload, unused: [] } : undefined);
}
