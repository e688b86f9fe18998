import type { Labels } from './selector.ts';
import { serviceManifest, type ServicePlan } from './service.ts';
import { printable, shellWord } from '../util/text.ts';
import { isBuiltIn, WORKLOAD_KINDS, type Workload } from './workload.ts';

/** What a new template does not replace, if it never became ready. */
const LEFT_STUCK = new Map([
  ['StatefulSet', 'Pods'],
  ['CronJob', 'Jobs'],
]);

export function kubectl(namespace: string, ...words: readonly string[]): string {
  return ['kubectl', '-n', namespace, ...words].map(shellWord).join(' ');
}

/**
 * A line of advice that changes a workload's Pod template: a patch where one would work, else the change to make.
 * `first` is a command that the patch depends on, and that fails harmlessly if it has been run before.
 */
export function changeTemplate(workload: Workload, purpose: string, change: object, first?: string): string {
  const { kind, name, namespace, generatedBy } = workload;
  const fragment = printable(JSON.stringify(change));
  if (workload.declared) return `${purpose}, by merging this into its Pod definition: ${fragment}`;
  // A Job's template and a Pod's injection are fixed at creation, and other controllers keep templates anywhere.
  if (!isBuiltIn(workload) || kind === 'Job') {
    return `${purpose}, by creating ${kind} ${name} again with ${fragment} in its Pod definition.`;
  }
  const patch = (WORKLOAD_KINDS.get(kind)?.templatePath ?? []).reduceRight((inner, key) => ({ [key]: inner }), change);
  const source = generatedBy
    ? ` (and make the same change in ${generatedBy.kind} ${generatedBy.name}, its source)`
    : '';
  const command = kubectl(namespace, 'patch', kind.toLowerCase(), name, '--type', 'merge', '-p', JSON.stringify(patch));
  const stuck = LEFT_STUCK.has(kind) ? `, then delete its ${LEFT_STUCK.get(kind)} that are stuck` : '';
  return `${purpose}${source}${stuck}: ${first ? `${first}; ` : ''}${command}`;
}

/** Null removes an annotation. */
export function annotate(workload: Workload, purpose: string, annotations: Record<string, string | null>): string {
  return changeTemplate(workload, purpose, { metadata: { annotations } });
}

export function addLabels(workload: Workload, purpose: string, labels: Labels): string {
  if (workload.kind !== 'Pod' || workload.declared) return changeTemplate(workload, purpose, { metadata: { labels } });
  const pairs = Object.entries(labels).map((pair) => pair.join('='));
  return `${purpose}: ${kubectl(workload.namespace, 'label', 'pod', workload.name, ...pairs)}`;
}

export function createServices(purpose: string, plans: readonly ServicePlan[]): string {
  const manifests = plans.map((plan) => shellWord(JSON.stringify(serviceManifest(plan))));
  return `${purpose}: echo ${manifests.join(' ')} | kubectl create -f -`;
}

/** A line of advice that replaces a workload's Pods. */
export function restart(workload: Workload, purpose: string): string {
  const { kind, name, namespace } = workload;
  const restartable = isBuiltIn(workload) && /^(Deployment|StatefulSet|DaemonSet)$/.test(kind);
  if (restartable) return `${purpose}: ${kubectl(namespace, 'rollout', 'restart', kind.toLowerCase(), name)}`;
  return kind === 'CronJob'
    ? `${purpose}: its next run does that.`
    : `${purpose}, by deleting its Pods and creating them again.`;
}

export function curl(path: string): string {
  return `curl -sS -H "X-Consul-Token: $CONSUL_HTTP_TOKEN" "$CONSUL_HTTP_ADDR"${shellWord(path)}`;
}

export function transaction(operations: readonly object[]): string {
  return `${curl('/v1/txn')} -X PUT -d ${shellWord(JSON.stringify(operations))}`;
}
