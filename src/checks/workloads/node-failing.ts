import { step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { clusterCheck, ONE_KEY, type CheckView, type Definition, type Observation } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { viewOfNamespace } from '../../engine/namespace-view.ts';
import { isOfRelease } from '../../model/kubernetes/component.ts';
import type { ContainerFailure } from '../../model/kubernetes/pod-failures.ts';
import { byController, controllerUid, isLive, type Pod } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { EVENTS_OF } from '../../sources/kubernetes/components/evidence.ts';
import { ENDPOINTS } from '../../sources/kubernetes/endpoints.ts';
import { NODE_STATES } from '../../sources/kubernetes/node-readiness.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { twiceInGrace } from '../../sources/polled.ts';
import { groupBy, isSome, type Some } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import { byName, count, listOf, sentence } from '../../util/text.ts';
import { componentFailing } from '../control-plane/component-failing.ts';
import { eventsOf } from '../control-plane/components/state.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { currentFailure, describeContainer, lookAt } from './container-failure.ts';
import { visibleCause } from './init-causes.ts';

/** No longer than any of its symptoms waits. */
const GRACE_PERIODS = 2;

interface StuckPod {
  readonly pod: Pod;
  readonly since: number;
  /** Undefined for a Pod that has no network. */
  readonly container?: ContainerFailure;
}

export const nodeFailing = clusterCheck({
  reason: 'NodeFailing',
  summary: 'Mesh Pods of several workloads fail on one Node, and are sound elsewhere.',
  severity: 'error',
  steps: ['in Endpoints', 'registered', 'past init', 'sidecar ready', 'passing'],
  causedBy: OUTAGES,
  needs: [PODS, SERVICES],
  triggers: [on(PODS, (pod) => (isCandidate(pod) ? ONE_KEY : [])), on(SERVICES, () => [])],
  lookups: [NODE_STATES, EVENTS_OF, ENDPOINTS],

  find(view) {
    const candidates = [...view.get(PODS).find(byCandidacy, 'candidate')];
    const stuck = candidates.flatMap((pod) => asStuck(pod, view) ?? []);
    return [...groupBy(stuck, ({ pod }) => pod.nodeName ?? '')].flatMap(([node, all]) => judge(node, all, view) ?? []);
  },
});

/** What can hide a container's failure in which Consul's state has no part, such as an image that cannot be pulled. */
export function localCauses({ labels }: Pod): Definition[] {
  return isOfRelease(labels) ? [componentFailing] : [nodeFailing];
}

function isCandidate(pod: Pod): boolean {
  const lacksNetwork = pod.injected && pod.state === 'waiting' && pod.address === undefined;
  return isLive(pod) && pod.nodeName !== undefined && (pod.failures !== undefined || lacksNetwork);
}

const byCandidacy: Indexer<Pod> = (pod) => (isCandidate(pod) ? ['candidate'] : []);
const byNode: Indexer<Pod> = ({ nodeName }) => (nodeName ? [nodeName] : []);

function asStuck(pod: Pod, view: View): StuckPod | undefined {
  const { init, sidecar, redirection } = pod.failures ?? {};
  const container = currentFailure(init ?? sidecar, view);
  const since = container?.since ?? redirection?.since ?? (pod.address === undefined ? pod.createdAt : undefined);
  if (since === undefined || container?.exit?.outOfMemory || !inScope(view.settings.scope, pod.namespace))
    return undefined;
  return view.reached(since + GRACE_PERIODS * view.settings.graceMs) ? { pod, since, container } : undefined;
}

function judge(node: string, all: readonly StuckPod[], view: CheckView): Observation<never> | undefined {
  const workloadsOf = (some: readonly StuckPod[]): Some<StuckPod>[] => [
    ...groupBy(some, ({ pod }) => controllerUid(pod)).values(),
  ];
  if (workloadsOf(all).length < 2) return undefined;
  // The verdict depends on sound Pods too, whose changes start no pass.
  view.again(twiceInGrace(view.settings));
  const stuck = all.filter(({ pod }) => !visibleCause(pod, viewOfNamespace(view, pod.namespace)));
  const witnesses = workloadsOf(stuck).filter(([first]) => isSoundElsewhere(first, view));
  if (witnesses.length < 2) return undefined;
  const lastBegan = Math.max(...witnesses.map(([{ since }]) => since));
  // A Node on which a mesh Pod has since come up does not keep them from it.
  if (
    [...view.get(PODS).find(byNode, node)].some(
      (pod) => isSound(pod) && (pod.createdAt ?? 0) > lastBegan + view.settings.graceMs,
    )
  )
    return undefined;
  const state = view.ask(NODE_STATES, node);
  const sorted = stuck.toSorted((a, b) => byName(a.pod, b.pod));
  if ((state.known && state.value.lost) || !isSome(sorted)) return undefined;
  return observe(node, sorted, workloadsOf(stuck).length, state.known ? state.value.problems : [], view);
}

function isSound({ readySince, failures, state }: Pod): boolean {
  return readySince !== undefined && failures === undefined && state !== 'terminating';
}

/** Replicas of the same revision. If some fail elsewhere too, one has to have come up since, or it is every new Pod. */
function isSoundElsewhere({ pod, since }: StuckPod, view: View): boolean {
  const siblings = pod.controller ? [...view.get(PODS).find(byController, pod.controller.uid, pod.namespace)] : [];
  const elsewhere = siblings.filter(({ nodeName }) => nodeName !== pod.nodeName);
  const isAlone = !elsewhere.some((each) => isCandidate(each) && asStuck(each, view));
  return elsewhere.some((each) => isSound(each) && (isAlone || (each.readySince ?? 0) >= since));
}

function observe(
  node: string,
  stuck: Some<StuckPod>,
  workloads: number,
  problems: readonly string[],
  view: View,
): Observation<never> {
  const [{ pod, container }] = stuck;
  const symptom = container
    ? `the container ${container.container} of Pod ${pod.namespace}/${pod.name} ${describeContainer(container) ?? 'runs, and does not get through'}`
    : `Pod ${pod.namespace}/${pod.name} ${pod.address === undefined ? 'has no network' : 'was not redirected by the CNI plugin'}`;
  const event = container ? undefined : eventsOf({ ...pod, kind: 'Pod' }, view).find(({ warning }) => warning);
  return {
    subject: { kind: 'Node', name: node },
    pods: stuck.map((each) => each.pod),
    message: [
      `${count(stuck.length, 'mesh Pod')} of ${count(workloads, 'workload')} fail on Node ${node}, while replicas of theirs are sound on other Nodes.`,
      sentence(`For example, ${symptom}${event ? `: ${event.message}` : ''}`),
      problems.length > 0 && `The Node has ${listOf(problems, 3)}.`,
    ],
    advice: [
      step(
        'Keep new Pods off it, and then delete those that fail, so that they start elsewhere',
        sh`kubectl cordon ${node}`,
      ),
      container && lookAt(pod, container),
      step(
        "Compare it with a sound Node: its network and CNI Pods, its kernel's iptables, its clock, and its way to Consul's servers",
        sh`kubectl describe node ${node}`,
      ),
    ],
  };
}
