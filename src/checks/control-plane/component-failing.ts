import { step, type LooseStep } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { ALL_SERVICES } from '../../api/finding.ts';
import { COMPONENT_STEPS } from '../../api/steps.ts';
import { isAuxiliary, stageOf, waitsFor } from '../../consul-k8s/start-up.ts';
import { WHOLE_MESH } from '../../engine/causes.ts';
import { clusterCheck, type Observation, type Reported } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import type { Component } from '../../model/kubernetes/component.ts';
import { logOf } from '../../model/kubernetes/pod-failures.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { typedName } from '../../model/kubernetes/workload.ts';
import { MEMBERS } from '../../sources/consul/members.ts';
import { CLAIMS, EVENTS_OF, GATEWAY_KINDS, PENDING_BALANCERS } from '../../sources/kubernetes/components/evidence.ts';
import { COMPONENTS } from '../../sources/kubernetes/components/index.ts';
import { INJECTORS } from '../../sources/kubernetes/injectors.ts';
import { NODE_STATES } from '../../sources/kubernetes/node-readiness.ts';
import { groupBy } from '../../util/collections.ts';
import { byName, count, listOf, sentence } from '../../util/text.ts';
import { skipUnlisted } from '../unchecked.ts';
import { andOthers, describeContainer, lookAt } from '../workloads/container-failure.ts';
import { causeBehind, type ComponentCause } from './components/causes.ts';
import {
  failsByItself,
  hasRun,
  isDown,
  isHeldUpBy,
  stateOf,
  type ComponentState,
  type FailingPod,
} from './components/state.ts';
import { consulNoLeader } from './consul-no-leader.ts';

/** A Job that failed longer ago, and that nothing waits for, is only in the way of the next upgrade. */
const STALE_JOB_MS = 86_400_000;

export const componentFailing = clusterCheck({
  reason: 'ComponentFailing',
  summary: "A workload or Job of Consul's own release does not run.",
  severity: 'error',
  alerts: { error: 'ComponentFailing', warning: 'ConsulAtRisk' },
  steps: [
    ...COMPONENT_STEPS,
    'gateway ready',
    'injected',
    'in Endpoints',
    'registered',
    'past init',
    'sidecar ready',
    'passing',
  ],
  needs: [COMPONENTS],
  optional: [MEMBERS],
  triggers: [on(MEMBERS, () => [])],
  lookups: [EVENTS_OF, CLAIMS, PENDING_BALANCERS, GATEWAY_KINDS, NODE_STATES],

  find(view) {
    skipUnlisted(view.get(COMPONENTS), "Consul's namespace", view);
    const failures = view
      .get(COMPONENTS)
      .all.flatMap((component) => stateOf(component, view) ?? [])
      .toSorted((a, b) => stageOf(a.component.role) - stageOf(b.component.role) || byName(a.component, b.component))
      .map((state): ComponentFailure => ({
        ...state,
        cause: state.failing[0] && causeBehind(state.failing[0], state.component, view),
      }));
    const rootOf = (failure: ComponentFailure): ComponentFailure => {
      const earlier = failures.find(
        (other) =>
          !view.isSilenced(other.component) &&
          (isAlike(failure, other) || (!failure.cause?.ownFault && isHeldUpBy(failure, other))),
      );
      return earlier && earlier !== failure ? rootOf(earlier) : failure;
    };
    return [...groupBy(failures, rootOf)].map(([root, all]) =>
      observe(
        root,
        all.filter((each) => each !== root),
        view,
      ),
    );
  },
});

interface ComponentFailure extends ComponentState {
  readonly cause: ComponentCause | undefined;
}

function isAlike({ cause, component }: ComponentFailure, other: ComponentFailure): boolean {
  return (
    cause?.shared === true && cause.fact === other.cause?.fact && component.namespace === other.component.namespace
  );
}

function observe(failure: ComponentFailure, others: readonly ComponentFailure[], view: View): Observation<never> {
  const alike = others.filter((each) => isAlike(each, failure));
  const waiting = others.filter((each) => !alike.includes(each));
  const { component, failing, cause, since } = failure;
  const [pod] = failing;
  const stopsMesh = isMeshStopped(failure, others, view);
  const names = waiting.map((each) => each.component.name);
  return {
    subject: subjectOf(component, view),
    identity: [component.namespace, component.name, component.uid],
    severity: [failure, ...others].some((each) => isSerious(each, view)) ? 'error' : 'warning',
    message: [
      headline(failure),
      pod && describePod(pod),
      cause && sentence(cause.fact),
      andOthers(failing),
      alike.length > 0 && `The same stops ${listOf(alike.map((each) => each.component.name))}.`,
      names.length > 0 && `${listOf(names)} ${names.length > 1 ? 'need it, and fail' : 'needs it, and fails'} too.`,
      stopsMesh && 'Until it runs, no new mesh Pod can start.',
    ],
    advice: adviceFor(failure),
    // Where no object says since when, the wait begins now.
    forMs: since === undefined ? view.settings.graceMs : undefined,
    causedBy: mayLackLeader(failure) ? [consulNoLeader] : [],
    about: [
      ...(stopsMesh ? [WHOLE_MESH] : []),
      ...[failure, ...others].flatMap((each) => [each.component.uid, ...each.failing.map(({ uid }) => uid)]),
    ],
    services: stopsMesh ? [ALL_SERVICES] : undefined,
    log: pod && logOf(pod, pod.container),
    rank: stageOf(component.role),
  };
}

/** A server is not ready without a leader, though it does not crash for that. The rest cannot log in. */
function mayLackLeader(failure: ComponentFailure): boolean {
  const { role } = failure.component;
  const [pod] = failure.failing;
  if (failsByItself(failure) || failure.cause?.ownFault || (pod && !hasRun(pod))) return false;
  return role === 'server' ? pod !== undefined && !pod.container?.exit : waitsFor(role, 'server');
}

/** Outside the namespaces that are watched, we may have no right to send it Events. */
function subjectOf({ apiVersion, kind, namespace, name, uid, silenced }: Component, view: View): Reported {
  return { kind, namespace, name, silenced, ...(inScope(view.settings.scope, namespace) && { apiVersion, uid }) };
}

/** Another installation's Pods do not depend on it. */
function isMeshStopped(failure: ComponentFailure, waiting: readonly ComponentFailure[], view: View): boolean {
  const injectors = view.lastKnown(INJECTORS) ?? [];
  const isEssential = (each: ComponentState, role: string): boolean => each.component.role === role && isDown(each);
  const stopped = [failure, ...waiting].some((each) => isEssential(each, 'server'));
  return injectors.length <= 1 && (stopped || waiting.some((each) => isEssential(each, 'connect-injector')));
}

function isStuck({ component: { rolling, verdict }, refusal }: ComponentState): boolean {
  return rolling || (verdict?.type === 'Progressing' && refusal === undefined);
}

function isSerious(state: ComponentState, view: View): boolean {
  const { role, verdict } = state.component;
  const isStale = verdict?.type === 'Failed' && view.reached(verdict.at + STALE_JOB_MS);
  return !isAuxiliary(role) && !isStale && (isDown(state) || isStuck(state));
}

function headline(state: ComponentState): string {
  const { component, ready, refusal, failing } = state;
  const { kind, role, wanted, verdict } = component;
  const part = `Consul's ${role}`;
  if (refusal !== undefined) return sentence(`The Pods of ${part} cannot be created: ${refusal}`);
  const words = verdict ? ` (${verdict.reason}${failing.length > 0 ? '' : `: ${verdict.message}`})` : '';
  if (kind === 'Job') return `${part} Job ${verdict ? `has failed${words}` : 'has not finished'}.`;
  if (wanted === 0) return `${part} is scaled to zero.`;
  if (isDown(state)) return `${part} has no ready Pod${failing.length > 0 ? '' : words}.`;
  const counted = `${ready} of ${count(wanted, 'Pod')} ready`;
  return isStuck(state)
    ? `The rollout of ${part} is stuck${words}. The Pods from before it carry on, with ${counted}.`
    : `${part} has ${counted}.`;
}

function describePod({ name, unscheduled, container, deletedAt, controller }: FailingPod): string {
  if (deletedAt !== undefined) return `Pod ${name} was deleted, and does not end.`;
  if (unscheduled !== undefined)
    return sentence(`Pod ${name} is Pending, since it cannot be scheduled: ${unscheduled}`);
  if (!container) return `Pod ${name} has not started.`;
  const isFinite = controller?.kind === 'Job' || container.container.endsWith('init');
  const state = describeContainer(container) ?? (isFinite ? 'is still running' : 'runs but is not ready');
  return `The container ${container.container} of Pod ${name} ${state}.`;
}

function adviceFor(failure: ComponentFailure): LooseStep[] {
  const { component, failing, cause, refusal } = failure;
  const [{ namespace, kind, role, wanted }, [pod], typed] = [component, failing, typedName(component)];
  if (wanted === 0) {
    const replicas = role === 'server' ? sh`--replicas SERVERS` : sh`--replicas 1`;
    return [step("Scale it back up, as Consul's chart has it", sh`kubectl -n ${namespace} scale ${typed} ${replicas}`)];
  }
  const canUndo = isStuck(failure) && /^(Deployment|DaemonSet)$/.test(kind);
  return [
    ...(cause?.advice ?? []),
    refusal !== undefined &&
      "Allow Consul's Pods in the policy or the quota that refuses them. On OpenShift, set global.openshift.enabled in its chart.",
    pod?.container
      ? lookAt(pod, pod.container)
      : step('Its Events say more', sh`kubectl -n ${namespace} describe ${pod ? `pod/${pod.name}` : typed}`),
    canUndo && step('If a change to it did this, go back', sh`kubectl -n ${namespace} rollout undo ${typed}`),
    kind === 'Job' &&
      step(
        'Once that is fixed, delete the Job, and upgrade the release to run it again',
        sh`kubectl -n ${namespace} delete ${typed}`,
      ),
  ];
}
