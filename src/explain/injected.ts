// The first step: there are Pods, and they have a sidecar.
import { step, type Step } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import type { StepName } from '../api/steps.ts';
import { annotationMisplaced } from '../checks/annotations/annotation-misplaced.ts';
import { annotationUnknown } from '../checks/annotations/annotation-unknown.ts';
import { componentFailing } from '../checks/control-plane/component-failing.ts';
import { consulKey } from '../consul-k8s/annotations.ts';
import { formatVersion } from '../consul-k8s/releases.ts';
import { isOfRelease } from '../model/kubernetes/component.ts';
import { logOf } from '../model/kubernetes/pod-failures.ts';
import { formatLabels } from '../model/kubernetes/selector.ts';
import { typedName } from '../model/kubernetes/workload.ts';
import { checksOf } from './findings.ts';
import type { TargetPod } from './members.ts';
import { failed, forEachPod, ok, unchecked, type JudgedStep, type StepFailure } from './step.ts';
import type { Target } from './target.ts';

const NAME = 'injected';

export function injected(target: Target, members: readonly TargetPod[]): JudgedStep {
  const missing = creation(NAME, target, members);
  if (missing) return missing;
  const live = members.filter(({ phase }) => phase === 'live');
  const injectedVersion = live[0]?.mesh?.injectedVersion;
  return forEachPod(
    live,
    outside,
    ok(NAME, injectedVersion?.some(Boolean) ? `by consul-k8s ${formatVersion(injectedVersion)}` : 'by consul-k8s'),
  );
}

function outside({ namespace, name, mesh }: TargetPod): StepFailure | undefined {
  if (mesh?.injected || mesh?.systemPod) return undefined;
  const annotations = sh`kubectl -n ${namespace} get pod ${name} -o 'jsonpath={.metadata.annotations}'`;
  return mesh
    ? { why: `Pod ${name} asks for a sidecar, and has none`, next: step('See how it asks', annotations) }
    : {
        why: `Pod ${name} does not ask to join the mesh`,
        causes: [...annotationMisplaced, ...annotationUnknown],
        next: step(`To join, its Pod template needs the annotation ${consulKey.inject}: "true". It has`, annotations),
      };
}

/** Undefined if it has live Pods, and none is refused. */
export function creation(name: StepName, target: Target, members: readonly TargetPod[]): JudgedStep | undefined {
  const { namespace, object } = target;
  const live = members.filter(({ phase }) => phase === 'live');
  if (object?.refusal === undefined)
    return live.length === 0 ? { ...withoutPods(target, members[0]), name } : undefined;
  const next = step('See each refusal', sh`kubectl -n ${namespace} get events --field-selector reason=FailedCreate`);
  const refused = failed(name, { why: `its Pods cannot be created: ${object.refusal}`, next });
  const passing = live.filter(({ mesh }) => name !== NAME || mesh?.injected).length;
  return { ...refused, pods: { passing, of: Math.max(object.replicas ?? 0, live.length + 1) } };
}

function withoutPods({ kind, typed, namespace, object }: Target, last: TargetPod | undefined): JudgedStep {
  const describe = (what: string): Step => step('Its Events say more', sh`kubectl -n ${namespace} describe ${what}`);
  if (object?.complete || last?.phase === 'succeeded') return unchecked(NAME, 'no Pod runs: it has completed');
  if (last?.phase === 'failed') {
    const log = logOf(last, last.mesh?.failures?.init);
    const causes = last.mesh?.failures?.init ? checksOf('past init') : [];
    return failed(NAME, {
      why: `no Pod runs: ${last.name} has failed`,
      next: describe(`pod/${last.name}`),
      log,
      causes,
    });
  }
  if (kind === 'CronJob') return unchecked(NAME, 'no Pod runs: it is between runs');
  if (object?.replicas === 0) {
    const next =
      object.owner === undefined
        ? step('To start one', sh`kubectl -n ${namespace} scale ${typed} --replicas 1`)
        : describe(typedName(object.owner));
    return failed(NAME, {
      why: 'it has no Pods: it is scaled to zero',
      next,
      causes: isOfRelease(object.labels) ? [componentFailing] : [],
    });
  }
  if (kind === 'Service') {
    const selector = formatLabels(object?.selector ?? {});
    const next = step("Compare that with the Pods' labels", sh`kubectl -n ${namespace} get pods --show-labels`);
    if (selector === '') return unchecked(NAME, 'no selector is seen: name its workload instead');
    return failed(NAME, { why: `no Pod has the labels that it selects, ${selector}`, next, causes: [] });
  }
  const why = last ? `no Pod runs: ${last.name} is being deleted` : 'it has no Pods';
  return failed(NAME, { why, next: describe(typed) });
}
