// Advice is data until it is shown, so that users' text is escaped in one place.
import { HIDDEN, redact } from '../util/secrets.ts';
import { printable } from '../util/text.ts';
import { mayBeSecret } from '../consul-k8s/annotation-values.ts';
import { inTurn, json, renderCommand, sh, type Command, type Destination } from './command.ts';
import type { NamespacedName } from '../model/kubernetes/custom-resource.ts';
import type { Labels } from '../model/kubernetes/selector.ts';
import { serviceManifest, type Service, type ServicePlan } from '../model/kubernetes/service.ts';
import { isBuiltIn, templatePath, type Workload } from '../model/kubernetes/workload.ts';

export interface Step {
  readonly prose: string;
  readonly command?: Command;
  /** It is a way out, such as leaving the mesh, and not the cure. */
  readonly alternative?: boolean;
}

/** A string is a step with no command, and what is false is left out. */
export type LooseStep = Step | string | false | undefined;

export type Advice = readonly Step[];

export interface Rendering extends Destination {
  /** Commands change a cluster, so they are left out where the fix is an edit to a file. */
  readonly commands?: boolean;
}

/** Users' text in prose must not look like the start of a command. */
const BEFORE_COMMAND = /(?<=:) (?=(?:kubectl|echo|curl|consul|meshhealth) )/g;

/** What a new template does not replace, if it never became ready. */
const LEFT_STUCK = new Map([
  ['StatefulSet', 'Pods'],
  ['CronJob', 'Jobs'],
]);

/** The prose ends in a colon if a command follows it. */
export function renderStep(
  { prose, command }: Step,
  { commands = true, ...destination }: Rendering = {},
): [prose: string, command?: string] {
  const words = printable(redact(prose)).replaceAll(BEFORE_COMMAND, '\\u0020');
  const shown = commands && command && renderCommand(command, destination);
  if (!shown) return [command ? `${words}.` : words];
  const forward = destination.consul && shown.includes(destination.consul.url) && destination.consul.forward;
  return [`${words}${forward ? ` (while ${renderCommand(forward, destination)} runs)` : ''}:`, shown];
}

/** One line a step. */
export function renderAdvice(advice: Advice, rendering?: Rendering): string {
  return advice.map((each) => renderStep(each, rendering).join(' ')).join('\n');
}

/** One line, for the end of a message. */
export function suggest(prose: string, command: Command, destination: Destination): string {
  return renderAdvice([step(prose, command)], destination);
}

export function steps(...parts: readonly LooseStep[]): Advice {
  return parts.flatMap((part) => (part ? [typeof part === 'string' ? { prose: part } : part] : []));
}

export function step(prose: string, command: Command): Step {
  return { prose, command };
}

/** Makes a step an alternative to those before it. Its prose follows the word "Or". */
export function or(other: Step | string): Step {
  const { prose, command } = typeof other === 'string' ? { prose: other, command: undefined } : other;
  return { prose: `Or ${prose}`, command, alternative: true };
}

export function handover({ namespace, name, stranded }: Service): Command {
  const command = sh`meshhealth handover ${name} -n ${namespace}`;
  return stranded && stranded.operatorName !== 'cluster' ? sh`${command} --name ${stranded.operatorName}` : command;
}

export function describePod({ namespace, name }: NamespacedName): Command {
  return sh`kubectl -n ${namespace} describe pod ${name}`;
}

export function explainPod({ namespace, name }: NamespacedName): Command {
  return sh`meshhealth explain ${`pod/${name}`} -n ${namespace}`;
}

export function touchEndpoints(namespace: string): Command {
  return sh`kubectl -n ${namespace} annotate endpoints --all --overwrite meshhealth.dev/touched="$(date +%s)"`;
}

/** Where the injector's namespace is not known, the command finds it. */
export function onInjector(namespace: string | undefined, action: Command): Command {
  const label = sh`-l component=connect-injector`;
  if (namespace !== undefined) return sh`kubectl -n ${namespace} ${action} ${label}`;
  const find = sh`kubectl get deploy,pods -A ${label} -o 'jsonpath={.items[0].metadata.namespace}'`;
  return sh`kubectl ${action} ${label} -n "$(${find})"`;
}

export function curl(path: string): Command {
  return sh`curl -sS -H "X-Consul-Token: $CONSUL_HTTP_TOKEN" "$CONSUL_HTTP_ADDR"${path}`;
}

export function transaction(operations: readonly object[]): Command {
  return sh`${curl('/v1/txn')} -X PUT -d ${json(operations)}`;
}

/**
 * Changes a workload's Pod template: a patch where one would work, else the change to make.
 * `first` is a command that the patch depends on, and that fails harmlessly if it has been run before.
 */
export function changeTemplate(workload: Workload, purpose: string, change: object, first?: Command): Step {
  const fragment = JSON.stringify(change, hideSecrets);
  if (fragment.includes(HIDDEN))
    return { prose: `${purpose}, by merging this into its Pod definition, with your value for ${HIDDEN}: ${fragment}` };
  if (workload.declared) return { prose: `${purpose}, by merging this into its Pod definition: ${fragment}` };
  if (!isPatchable(workload)) {
    const { kind, name } = workload;
    return { prose: `${purpose}, by creating ${kind} ${name} again with ${fragment} in its Pod definition.` };
  }
  const patch = templatePath(workload).reduceRight((inner, key) => ({ [key]: inner }), change);
  const command = patchWorkload(workload, 'merge', patch);
  return patchStep(workload, purpose, first ? inTurn([first, command]) : command);
}

/** A Job's template and a Pod's injection are fixed at creation, and other controllers keep templates anywhere. */
function isPatchable(workload: Workload): boolean {
  return !workload.declared && isBuiltIn(workload) && workload.kind !== 'Job';
}

function patchWorkload({ namespace, kind, name }: Workload, type: 'merge' | 'json', patch: object): Command {
  return sh`kubectl -n ${namespace} patch ${kind.toLowerCase()} ${name} --type ${type} -p ${json(patch)}`;
}

function patchStep({ kind, generatedBy }: Workload, purpose: string, command: Command): Step {
  const source = generatedBy
    ? ` (and make the same change in ${generatedBy.kind} ${generatedBy.name}, its source)`
    : '';
  const stuck = LEFT_STUCK.has(kind) ? `, then delete its ${LEFT_STUCK.get(kind)} that are stuck` : '';
  return step(`${purpose}${source}${stuck}`, command);
}

function pointer(keys: readonly string[]): string {
  return keys.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

function hideSecrets(key: string, value: unknown): unknown {
  return typeof value === 'string' && (value === HIDDEN || mayBeSecret(key, value)) ? HIDDEN : value;
}

/** Where a workload has a value now, as a path from its root. */
export type ValuePath = readonly string[];

/** Null removes an annotation. A value that may be a secret is copied from its source, so that it is not printed. */
export function annotate(
  workload: Workload,
  purpose: string,
  annotations: Record<string, string | null>,
  sources: Readonly<Record<string, ValuePath>> = {},
): Step {
  const changes = Object.entries(annotations);
  const secret = changes.flatMap(([key, value]) => (hideSecrets(key, value) === HIDDEN ? key : []));
  if (secret.length === 0 || !secret.every((key) => key in sources) || !isPatchable(workload))
    return changeTemplate(workload, purpose, { metadata: { annotations } });
  const pathOf = (...key: string[]): string => pointer([...templatePath(workload), 'metadata', 'annotations', ...key]);
  const writes = changes.flatMap(([key, value]): object[] => {
    if (secret.includes(key)) return [{ op: 'copy', from: pointer(sources[key] ?? []), path: pathOf(key) }];
    return value === null ? [] : [{ op: 'add', path: pathOf(key), value }];
  });
  const removals = changes.flatMap(([key, value]) => (value === null ? { op: 'remove', path: pathOf(key) } : []));
  // A JSON patch cannot add to a map that is not there.
  const map = workload.unannotated ? [{ op: 'add', path: pathOf(), value: {} }] : [];
  return patchStep(workload, purpose, patchWorkload(workload, 'json', [...map, ...writes, ...removals]));
}

export function addLabels(workload: Workload, purpose: string, labels: Labels): Step {
  if (workload.kind !== 'Pod' || workload.apiVersion !== 'v1' || workload.declared)
    return changeTemplate(workload, purpose, { metadata: { labels } });
  const pairs = Object.entries(labels).map((pair) => pair.join('='));
  return step(purpose, sh`kubectl -n ${workload.namespace} label pod ${workload.name} ${pairs}`);
}

export function createServices(purpose: string, plans: readonly ServicePlan[]): Step {
  return step(purpose, sh`echo ${plans.map((plan) => json(serviceManifest(plan)))} | kubectl create -f -`);
}

/** Replaces a workload's Pods. */
export function restart(workload: Workload, purpose: string): Step {
  const { kind, name, namespace } = workload;
  const restartable = isBuiltIn(workload) && /^(Deployment|StatefulSet|DaemonSet)$/.test(kind);
  if (restartable) return step(purpose, sh`kubectl -n ${namespace} rollout restart ${kind.toLowerCase()} ${name}`);
  const how = kind === 'CronJob' ? ': its next run does that' : ', by deleting its Pods and creating them again';
  return { prose: `${purpose}${how}.` };
}
