import { silencedBy } from '../../model/annotations.ts';
import { groupBy } from '../../util/collections.ts';
import type { Problem, ServiceAction } from '../../model/problem.ts';
import { compareText, type Reason } from '../../model/finding.ts';
import { podReference, type Pod, type Reference } from '../../model/pod.ts';
import type { Service } from '../../model/service.ts';
import { referenceTo, type Workload } from '../../model/workload.ts';
import { asAdmitted, unsafeReason, revisionApartFrom } from '../workloads/unsafe.ts';
import { headlessProxyUnsupported } from '../workloads/headless-proxy.ts';
import { hostNetworkInjected } from '../workloads/host-network.ts';
import { ignoreMisplaced } from './ignore-misplaced.ts';
import { invalidAnnotation } from '../workloads/invalid-annotation.ts';
import { multipleServices } from './multiple-services.ts';
import { byName, type Namespace } from '../../model/namespace.ts';
import type { Case, Explanation, PodRule, ServiceRule, View } from '../../model/rule.ts';
import { serviceAccountMismatch } from '../workloads/service-account.ts';
import { serviceMissing } from './service-missing.ts';
import { serviceSuperseded, serviceTakenOver } from './service-superseded.ts';
import { sidecarMissing } from '../workloads/sidecar-missing.ts';
import { targetPortMissing } from '../workloads/target-port.ts';
import { cleanup } from './cleanup.ts';

const RULES: readonly PodRule[] = [
  hostNetworkInjected,
  invalidAnnotation,
  serviceAccountMismatch,
  multipleServices,
  targetPortMissing,
  serviceMissing,
  sidecarMissing,
  headlessProxyUnsupported,
  serviceSuperseded,
];
const SERVICE_RULES: readonly ServiceRule[] = [ignoreMisplaced, serviceTakenOver];

/** Enough that `kubectl describe` explains a stuck Pod of most workloads, without an Event for each of thousands. */
const PODS_TOLD = 10;

/** The Pods whose workloads `diagnose` needs. */
export function troubledPods(namespace: Namespace): Pod[] {
  return namespace.applications.filter((pod) => rulesFor(pod).some((rule) => rule.applies(pod, namespace)));
}

/** A Pod that is never injected starts by itself, and can harm nothing. */
function rulesFor(pod: Pod): readonly PodRule[] {
  return pod.exempt ? [sidecarMissing] : RULES;
}

/** One problem per workload and cause, in an order that does not depend on the order of the input. */
export function diagnose(view: View): Problem<ServiceAction>[] {
  const pods = [...view.workloads.keys()].filter((pod) => !pod.systemPod).toSorted(byName);
  const problems = [...groupBy(pods, (pod) => view.workloads.get(pod)?.uid).values()].flatMap((group) => {
    const workload = view.workloads.get(group[0]);
    if (!workload) return [];
    const found = diagnoseWorkload({ workload, pods: group }, view);
    // A workload that is being deleted has no findings, but its Pods can do harm for as long as they live.
    return workload.terminating
      ? found.flatMap((problem) =>
          problem.plan?.urgent && problem.plan.action ? { ...problem, finding: undefined } : [],
        )
      : found;
  });
  return [...problems, ...view.namespace.services.flatMap(diagnoseService), ...cleanup(view)]
    .filter(({ finding, plan }) => finding ?? plan)
    .toSorted((a, b) => compareText(a.id, b.id));
}

function diagnoseWorkload({ workload, pods }: Case, view: View): Problem<ServiceAction>[] {
  // A root cause replaces its symptoms.
  const causes = new Map(pods.map((pod) => [pod, rulesFor(pod).filter((rule) => rule.applies(pod, view.namespace))]));
  const shows = (pod: Pod, rule: PodRule): boolean => {
    const rules = causes.get(pod) ?? [];
    return rules.includes(rule) && !rules.some(({ replaces }) => replaces?.includes(rule.reason));
  };
  const unsafe = pods.filter(unsafeReason);
  return RULES.flatMap((rule) => {
    const affected = pods.filter((pod) => shows(pod, rule));
    const [first, ...rest] =
      rule === serviceMissing && unsafe.length > 0 ? corrected(affected, unsafe, workload, view) : affected;
    return first ? [problemOf(rule, { workload, pods: [first, ...rest] }, view)] : [];
  });
}

/**
 * A workload that must not have a Service does not lack one, until its template is corrected. A Deployment then keeps
 * its bad Pod until a good one is ready, and the good one cannot be without a Service.
 */
function corrected(pods: readonly Pod[], unsafe: readonly Pod[], { template }: Workload, { namespace }: View): Pod[] {
  return pods.filter(
    (pod) =>
      template &&
      !unsafeReason(asAdmitted(template, pod)) &&
      namespace.reaching(pod).length === 0 &&
      revisionApartFrom(unsafe, pod),
  );
}

function problemOf({ reason, explain }: PodRule, { workload, pods }: Case, view: View): Problem<ServiceAction> {
  const waiting = pods.filter((pod) => pod.state === 'waiting' && pod.uid !== workload.uid).slice(0, PODS_TOLD);
  const silenced =
    workload.silenced?.includes(reason) || pods.every((pod) => silencedBy(pod.annotations).includes(reason));
  const problem = toProblem(reason, workload, explain({ workload, pods }, view), silenced);
  return { ...problem, objects: [...problem.objects, ...waiting.map(podReference)] };
}

function diagnoseService(service: Service): Problem<ServiceAction>[] {
  return SERVICE_RULES.flatMap(({ reason, explain }) => {
    const explanation = explain(service);
    if (!explanation) return [];
    return toProblem(
      reason,
      { ...service, apiVersion: 'v1', kind: 'Service' },
      explanation,
      service.silenced.includes(reason),
    );
  });
}

/** Silencing drops the words and nothing else: every refusal and every repair stands. */
function toProblem(
  reason: Reason,
  object: Reference & { namespace: string },
  { severity, message, advice, evidence = '', ...rest }: Explanation,
  silenced: boolean,
): Problem<ServiceAction> {
  const { kind, namespace, name, uid } = object;
  return {
    id: `${reason}/${namespace}/${name}/${uid}`,
    evidence,
    finding: silenced ? undefined : { reason, severity, subject: { kind, namespace, name }, message, advice },
    objects: [referenceTo(object)],
    ...rest,
  };
}
