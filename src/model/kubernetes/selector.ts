export type Labels = Readonly<Record<string, string>>;

/** Labels that a controller stamps on one revision or one run of a workload. */
export const REVISION_LABELS: readonly string[] = [
  'pod-template-hash',
  'controller-revision-hash',
  'rollouts-pod-template-hash',
  'batch.kubernetes.io/controller-uid',
  'controller-uid',
];

const VOLATILE_LABELS: ReadonlySet<string> = new Set([
  ...REVISION_LABELS,
  'batch.kubernetes.io/job-name',
  'job-name',
  'batch.kubernetes.io/job-completion-index',
  'pod-template-generation',
  'statefulset.kubernetes.io/pod-name',
  'apps.kubernetes.io/pod-index',
  'app.kubernetes.io/version',
  'version',
  'helm.sh/chart',
  'chart',
]);

/** As for a Service: an empty selector selects nothing. */
export function selects(selector: Labels, labels: Labels): boolean {
  let matched = false;
  for (const key in selector) {
    if (labels[key] !== selector[key]) return false;
    matched = true;
  }
  return matched;
}

export function isEmpty(labels: Labels): boolean {
  return Object.keys(labels).length === 0;
}

export function filterLabels(labels: Labels, keep: (key: string, value: string) => boolean): Labels {
  const kept: [string, string][] = [];
  for (const key in labels) if (keep(key, labels[key] ?? '')) kept.push([key, labels[key] ?? '']);
  return Object.fromEntries(kept);
}

/** The labels that can be expected to outlive a rollout, without those that others add to many workloads' Pods. */
export function stableLabels(labels: Labels): Labels {
  const isAdded = (key: string): boolean => /^(consul\.hashicorp\.com|topology\.kubernetes\.io)\//.test(key);
  return filterLabels(labels, (key) => !VOLATILE_LABELS.has(key) && !isAdded(key));
}

/** Whether a key reads like that of one revision, run or Pod, as Spark's and OpenShift's do. */
export function looksTransient(key: string): boolean {
  return /(^|[-_./])(hash|revision|generation|u?u?id|spark-app-selector|spark-version|deployment)$/i.test(key);
}

/** Those of `labels` that all the others have too. */
export function sharedLabels(labels: Labels, others: readonly Labels[]): Labels {
  return filterLabels(labels, (key, value) => others.every((other) => other[key] === value));
}

/** Sorted, so equal selectors give equal text. */
export function formatLabels(labels: Labels): string {
  return labelPairs(labels).join(',');
}

export function labelPairs(labels: Labels): string[] {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .toSorted();
}
