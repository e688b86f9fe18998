import type { Subject } from '../../api/finding.ts';
import { clusterCheck, type CheckView, type Observation } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import { heardAmong } from '../../engine/object-check.ts';
import { isBad } from '../../model/kubernetes/custom-resource.ts';
import { consulNamespaceOf, controllerUid, isApiGateway, isLive, type Pod } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { entriesOf } from '../../model/mesh/entries.ts';
import type { Settings } from '../../model/settings.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { CUSTOM_RESOURCES } from '../../sources/kubernetes/custom-resources/index.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { workloadOf } from '../../sources/kubernetes/workloads/index.ts';
import { groupBy, memoised, unique, type Some } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import { count, listOf } from '../../util/text.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { causeOf, type RegistrationCause } from './causes.ts';
import { lookAgain, readInjectorLog, restartInjector } from './controller.ts';
import { ghostInstance } from './ghost-instance.ts';
import { overduePods, REGISTRATION_READS, SAMPLE, type Discrepancy, type PodCandidates } from './overdue.ts';
import { registrationWrong } from './registration-wrong.ts';

const SYMPTOM = 'an address and a Service, but no entry in the catalog';

/** With no cause to be seen, the controller is to blame. */
interface Unregistered {
  readonly pod: Pod;
  readonly cause: RegistrationCause | undefined;
}

export const podNotRegistered = clusterCheck({
  reason: 'PodNotRegistered',
  summary: 'A Pod has an address and a Service, but no entry in the catalog.',
  severity: 'error',
  alerts: { error: 'PodsUnregistered' },
  steps: ['registered'],
  causedBy: OUTAGES,
  transient: true,
  ...REGISTRATION_READS,
  optional: [CUSTOM_RESOURCES],
  find(view, earlier: PodCandidates | undefined) {
    const { registrationGraceMs, graceMs, consulNamespace = 'default' } = view.settings;
    const discrepancyOf = (pod: Pod): Discrepancy | undefined => {
      // We read one Consul namespace, so a Pod in another would only seem to be missing.
      const expected = pod.systemPod
        ? pod.gateway !== undefined && view.installation(pod.namespace).isOn('enable-namespaces') !== true
        : consulNamespaceOf(pod) === consulNamespace;
      return expected && entriesOf(pod, view.get(INSTANCES)).length === 0 ? { evidence: '' } : undefined;
    };
    skipOtherConsulNamespaces(view);
    const overdue = overduePods({ graceMs: registrationGraceMs ?? graceMs, discrepancyOf }, view, earlier).filter(
      ({ pod }) => !isUnprogrammed(pod, view),
    );
    const unregistered = [...groupBy(overdue, ({ pod }) => controllerUid(pod)).values()].flatMap((group, index) =>
      group.map((candidate) => ({ pod: candidate.pod, cause: causeOf(candidate, view, index < SAMPLE) })),
    );
    return observeAll(unregistered, view);
  },
});

/** The Gateway's own condition tells of it, as ResourceNotReady. */
function isUnprogrammed(pod: Pod, view: View): boolean {
  const gateways = isApiGateway(pod) ? view.lastKnown(CUSTOM_RESOURCES)?.all : undefined;
  const own = gateways?.find(
    ({ gateway, namespace, name }) => gateway && namespace === pod.namespace && name === pod.gateway?.name,
  );
  return own?.conditions.some((each) => each.type === 'Programmed' && !each.listener && isBad(each)) ?? false;
}

const byBeingUnread = memoised(
  ({ consulNamespace = 'default', scope }: Settings): Indexer<Pod> =>
    (pod) =>
      pod.injected && isLive(pod) && inScope(scope, pod.namespace) && consulNamespaceOf(pod) !== consulNamespace
        ? ['unread']
        : [],
);

/** Consul Enterprise mirrors Kubernetes' namespaces by default, and then this is nearly every Pod. */
function skipOtherConsulNamespaces(view: CheckView): void {
  const { settings } = view;
  if (view.get(PODS).find(byBeingUnread(settings), 'unread').size === 0) return;
  const why = `Some Pods are registered in another Consul namespace than ${settings.consulNamespace ?? 'default'}, the one that is read.`;
  for (const check of [podNotRegistered, registrationWrong, ghostInstance]) view.skip(why, check);
}

function observeAll(unregistered: readonly Unregistered[], view: CheckView): Observation<never>[] {
  const shared: Observation<never>[] = [];
  const scattered: Unregistered[][] = [];
  const silenced: Unregistered[] = [];
  for (const alike of groupBy(unregistered, ({ cause }) => cause?.why).values()) {
    const heard = new Set(
      reported(
        alike.filter(({ pod }) => !view.isSilenced(pod)),
        view,
      ),
    );
    silenced.push(...alike.filter((each) => !heard.has(each)));
    const [first, ...more] = heard;
    if (!first) continue;
    const group: Some<Unregistered> = [first, ...more];
    const subject = first.cause ? first.cause.shared : controller(first.pod, view);
    if (subject && isWidespread(podsOf(group))) shared.push(widespread(subject, group, view));
    // A team keeps its own findings unless it has that many itself, so that another team's fault takes none away.
    for (const own of groupBy(group, ({ pod }) => pod.namespace).values()) {
      if (!subject || !isWidespread(podsOf(own))) scattered.push(own);
    }
  }
  const byWorkload = groupBy([...scattered.flat(), ...silenced], ({ pod }) => workloadOf(pod, view).uid);
  return [
    ...shared,
    ...[...byWorkload.values()].map((group) =>
      notRegistered(
        heardAmong(group, ({ pod }) => pod, view),
        view,
      ),
    ),
  ];
}

/** Those that count toward a shared finding. Past the sample, workloads are read only while that is in doubt. */
function reported(unregistered: readonly Unregistered[], view: CheckView): Unregistered[] {
  const isHeard = ([{ pod }]: Some<Unregistered>): boolean => {
    const workload = workloadOf(pod, view);
    return !workload.terminating && !view.isSilenced(workload);
  };
  const groups = [...groupBy(unregistered, ({ pod }) => controllerUid(pod)).values()];
  const [sampled, rest] = [groups.slice(0, SAMPLE).filter(isHeard).flat(), groups.slice(SAMPLE)];
  return [...sampled, ...(isWidespread(podsOf(sampled)) ? rest : rest.filter(isHeard)).flat()];
}

function podsOf(unregistered: readonly Unregistered[]): Pod[] {
  return unregistered.map(({ pod }) => pod);
}

/** Many Pods of several workloads at once point to the one thing that they share. */
export function isWidespread(pods: readonly Pod[]): boolean {
  const controllers = unique(pods.map(controllerUid)).length;
  return controllers >= 5 || (controllers >= 3 && pods.length >= 10);
}

function controller(pod: Pod, view: View): Subject {
  return {
    kind: 'Controller',
    name: view.installation(pod.namespace).injector?.deployment?.name ?? 'consul-connect-injector',
  };
}

function widespread(subject: Subject, unregistered: Some<Unregistered>, view: View): Observation<never> {
  const [{ pod, cause }] = unregistered;
  const pods = podsOf(unregistered);
  const namespaces = unique(pods.map(({ namespace }) => namespace)).toSorted();
  const installation = view.installation(pod.namespace);
  const why = cause?.why ?? "consul-k8s's endpoints controller is not registering them.";
  return {
    subject,
    identity: cause ? [subject.kind, subject.name] : ['controller'],
    pods,
    message: `${count(pods.length, 'Pod')} in ${listOf(namespaces)} have ${SYMPTOM}. ${why}`,
    advice: cause?.advice(workloadOf(pod, view), pods) ?? [
      readInjectorLog(installation),
      restartInjector(installation, 'A restart makes it register every Pod again'),
    ],
  };
}

/** One cause is named at a time, and the controller last. */
function notRegistered(unregistered: Some<Unregistered>, view: View): Observation<never> {
  const { pod, cause } = unregistered.find((each) => each.cause) ?? unregistered[0];
  const pods = podsOf(unregistered.filter((each) => each.cause?.why === cause?.why));
  const workload = workloadOf(pod, view);
  const names = pods.map(({ name }) => name).toSorted();
  return {
    subject: workload,
    pods,
    message: [`Pod ${listOf(names, 3)} has ${SYMPTOM}, so the mesh cannot reach it.`, cause?.why],
    advice: cause?.advice(workload, pods) ?? [
      lookAgain(pod.namespace),
      readInjectorLog(view.installation(pod.namespace)),
    ],
  };
}
