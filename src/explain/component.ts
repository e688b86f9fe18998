// The steps of a part of Consul's own release, which has no sidecar and is in no catalog.
import { step } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import { COMPONENT_STEPS } from '../api/steps.ts';
import type { LiveCheck } from '../engine/check-live.ts';
import { isOfRelease } from '../model/kubernetes/component.ts';
import { UserError } from '../util/errors.ts';
import type { WantedCall } from './call/index.ts';
import { containerFailure, notStarted } from './containers.ts';
import { creation } from './injected.ts';
import { readRecentErrors } from './logs.ts';
import type { TargetPod } from './members.ts';
import { failed, forEachPod, ok, unchecked, type JudgedStep, type StepFailure } from './step.ts';
import type { Target } from './target.ts';
import { checkNear, vicinityOf, walkOf, type Walk } from './walk.ts';

/** A gateway is of the release too, and is explained as any other workload is. */
export function isComponent({ object }: Target, members: readonly TargetPod[]): boolean {
  const labels = members[0]?.labels ?? object?.labels ?? {};
  return isOfRelease(labels) && !members.some(({ mesh }) => mesh) && !labels.component?.endsWith('-gateway');
}

export async function walkComponent(
  target: Target,
  members: readonly TargetPod[],
  live: LiveCheck,
  to: WantedCall | undefined,
): Promise<Walk> {
  if (to) throw new UserError(`${target.typed} is a part of Consul itself, and makes no calls in the mesh. Drop --to.`);
  const check = await checkNear(live, vicinityOf(target, [], []));
  const walk = walkOf(target, componentSteps(target, members), check, members);
  const pod = walk.broken ? undefined : members.find(({ phase }) => phase === 'live');
  const log = pod && { pod: pod.name, container: pod.containers[0] ?? '', restarts: 0 };
  return { ...walk, complaint: log && (await readRecentErrors(live.clients.kube, target.namespace, log)) };
}

function componentSteps(target: Target, members: readonly TargetPod[]): JudgedStep[] {
  const live = members.filter(({ phase }) => phase === 'live');
  const [last] = members;
  // A Job's failed Pod has the log that says why.
  const hasFailed = live.length === 0 && last?.phase === 'failed' && !target.object?.complete;
  const pods = hasFailed ? [last] : live;
  const missing = hasFailed ? undefined : creation('created', target, members);
  if (missing) return [missing, ...COMPONENT_STEPS.slice(1).map((name) => unchecked(name, 'no Pod has come this far'))];
  return [
    forEachPod(pods, () => undefined, ok('created', '')),
    forEachPod(pods, (pod) => (pod.unscheduled === undefined ? undefined : notStarted(pod)), ok('scheduled', '')),
    forEachPod(pods, (pod) => (pod.unready[0]?.state.running ? undefined : failureOf(pod)), ok('started', '')),
    target.kind === 'Job' && !hasFailed ? running(pods) : forEachPod(pods, failureOf, ok('ready', '')),
  ];
}

function failureOf(pod: TargetPod): StepFailure | undefined {
  const [first] = pod.unready;
  if (!first) return undefined;
  const { running: runs, terminated } = first.state;
  const hasRun = runs ?? terminated ?? first.lastState.terminated;
  const log = hasRun && { pod: pod.name, container: first.name, restarts: first.restartCount };
  return { ...containerFailure(pod, first.name, 'is not ready'), log };
}

/** A Job's Pod is ready for as long as it runs, which says nothing of its work. */
function running([pod]: readonly TargetPod[]): JudgedStep {
  if (!pod) return unchecked('ready', 'no Pod runs');
  const next = step('Read its log', sh`kubectl -n ${pod.namespace} logs ${pod.name} --tail 50`);
  const log = { pod: pod.name, container: pod.containers[0] ?? '', restarts: 0 };
  return failed('ready', failureOf(pod) ?? { why: `Pod ${pod.name} has not finished`, next, log });
}
