import { groupBy } from '../mesh/collections.ts';
import type { Drift, ServiceAction } from '../mesh/drift.ts';
import { compareText } from '../mesh/finding.ts';
import { podReference, type Pod } from '../mesh/pod.ts';
import { referenceTo } from '../mesh/workload.ts';
import { hazardOf } from './hazards.ts';
import { hostNetworkInjected } from './host-network.ts';
import { invalidAnnotation } from './invalid-annotation.ts';
import { byName, type Namespace } from './namespace.ts';
import type { Case, PodRule, View } from './rule.ts';
import { serviceMissing } from './service-missing.ts';
import { upkeep } from './upkeep.ts';

const RULES: readonly PodRule[] = [hostNetworkInjected, invalidAnnotation, serviceMissing];

/** Enough that `kubectl describe` explains a stuck Pod of most workloads, without an Event for each of thousands. */
const PODS_TOLD = 10;

/** The Pods whose workloads `diagnose` needs. */
export function troubledPods(namespace: Namespace): Pod[] {
  return namespace.applications.filter((pod) => RULES.some((rule) => rule.applies(pod, namespace)));
}

/** One drift per workload and cause, in an order that does not depend on the order of the input. */
export function diagnose(view: View): Drift<ServiceAction>[] {
  const pods = [...view.workloads.keys()].filter((pod) => !pod.infrastructure).toSorted(byName);
  const drifts = [...groupBy(pods, (pod) => view.workloads.get(pod)?.uid).values()].flatMap((group) => {
    const workload = view.workloads.get(group[0]);
    return workload && !workload.leaving ? diagnoseWorkload({ workload, pods: group }, view) : [];
  });
  return [...drifts, ...upkeep(view)].toSorted((a, b) => compareText(a.id, b.id));
}

function diagnoseWorkload({ workload, pods }: Case, view: View): Drift<ServiceAction>[] {
  const cases = RULES.flatMap((rule) => {
    const [first, ...rest] = pods.filter((pod) => rule.applies(pod, view.namespace));
    return first ? [{ rule, subject: { workload, pods: [first, ...rest] } satisfies Case }] : [];
  });
  // A root cause replaces its symptoms.
  const replaced = new Set(cases.flatMap(({ rule }) => rule.replaces ?? []));
  if (pods.some(hazardOf)) replaced.add('ServiceMissing');
  return cases
    .filter(({ rule }) => !replaced.has(rule.reason))
    .map(({ rule, subject }) => driftOf(rule, subject, view));
}

function driftOf({ reason, explain }: PodRule, { workload, pods }: Case, view: View): Drift<ServiceAction> {
  const { evidence = '', remedy, ...words } = explain({ workload, pods }, view);
  const { kind, namespace, name, uid } = workload;
  const waiting = pods.filter((pod) => pod.state === 'waiting' && pod.uid !== uid).slice(0, PODS_TOLD);
  return {
    id: `${reason}/${namespace}/${name}/${uid}`,
    evidence,
    diagnosis: { reason, subject: { kind, namespace, name }, ...words },
    objects: [referenceTo(workload), ...waiting.map(podReference)],
    remedy,
  };
}
