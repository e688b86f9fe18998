import { curl, restart, step, steps, type Advice } from '../../api/advice.ts';
import { clusterCheck, type Observation } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import { heardAmong } from '../../engine/object-check.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { entriesOf } from '../../model/mesh/entries.ts';
import type { Namespace } from '../../model/mesh/namespace.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { workloadOf } from '../../sources/kubernetes/workloads/index.ts';
import { groupBy, type Some } from '../../util/collections.ts';
import { count } from '../../util/text.ts';
import { invalidAnnotation } from '../annotations/invalid-annotation.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { hasSeveralNames, multipleServices } from '../services/multiple-services.ts';
import { targetPortMissing } from '../services/target-port-missing.ts';
import { lookAgain, readInjectorLog } from './controller.ts';
import { errorInEntries, type EntryError } from './entry-errors.ts';
import { overduePods, REGISTRATION_READS, type PodCandidate, type PodCandidates } from './overdue.ts';

export const registrationWrong = clusterCheck({
  reason: 'RegistrationWrong',
  summary: "A Pod's catalog entries are incomplete, duplicated, at another address, or critical while it is ready.",
  severity: 'error',
  alerts: { error: 'WorkloadBroken' },
  steps: ['registered', 'past init', 'sidecar ready', 'passing'],
  causedBy: [...OUTAGES, multipleServices, invalidAnnotation, targetPortMissing],
  transient: true,
  ...REGISTRATION_READS,
  find(view, earlier: PodCandidates<EntryError> | undefined) {
    const discrepancyOf = (pod: Pod, namespace: Namespace): EntryError | undefined => {
      const error = errorInEntries(entriesOf(pod, view.get(INSTANCES)), pod);
      // That is MultipleServices, also where it is silenced.
      return error?.surplus && hasSeveralNames(pod, namespace) ? undefined : error;
    };
    const overdue = overduePods({ graceMs: view.settings.graceMs, discrepancyOf }, view, earlier);
    return [...groupBy(overdue, ({ pod }) => workloadOf(pod, view).uid).values()].map((group) =>
      observe(
        heardAmong(group, ({ pod }) => pod, view),
        view,
      ),
    );
  },
});

function observe(candidates: Some<PodCandidate<EntryError>>, view: View): Observation<never> {
  const [{ pod, discrepancy }, ...others] = candidates;
  const workload = workloadOf(pod, view);
  return {
    subject: workload,
    pods: candidates.map((each) => each.pod),
    message: [
      `Pod ${pod.name} ${discrepancy.what}.`,
      others.length > 0 && `The entries of ${count(others.length, 'other Pod')} are wrong too.`,
    ],
    advice: adviceFor(candidates[0], workload, view),
  };
}

function adviceFor(
  { pod, discrepancy: { surplus, node } }: PodCandidate<EntryError>,
  workload: Workload,
  view: View,
): Advice {
  if (surplus) return [restart(workload, 'consul-k8s keeps such entries while their Pod exists, so replace the Pods')];
  return steps(
    lookAgain(pod.namespace),
    node !== undefined &&
      step(
        'If they stay critical, see which check fails, and why',
        curl(`/v1/health/node/${encodeURIComponent(node)}`),
      ),
    readInjectorLog(view.installation(pod.namespace)),
  );
}
