// What the two findings on the injector have in common.
import { ALL_SERVICES, describeSubject } from '../../api/finding.ts';
import { isDown, type Injector } from '../../consul-k8s/injector.ts';
import { ONE_KEY, type Description, type Observation, type Reads } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import type { RefusalCause } from '../../model/kubernetes/refusal.ts';
import { INJECTORS } from '../../sources/kubernetes/injectors.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { REFUSALS, REPLICA_FAILURES } from '../../sources/kubernetes/refusals.ts';
import { WORKLOAD_LOOKUPS } from '../../sources/kubernetes/workloads/index.ts';
import { compareText, count, listOf } from '../../util/text.ts';
import { blockedBy, type Blocked } from './blocked.ts';
import { provesOutage, stillFailing } from './failed-calls.ts';

/** The API server's words, if its calls are proved to go on failing in this way. */
export function lastingFailure(
  kind: RefusalCause['kind'],
  blocked: readonly Blocked[],
  injector: Injector,
  view: View,
): string | undefined {
  const alike = blocked.filter(({ cause }) => cause.kind === kind);
  const failing = stillFailing(alike, injector, view).toSorted((a, b) => b.lastAt - a.lastAt);
  return provesOutage(failing, injector, view) ? failing[0]?.cause.words : undefined;
}

/** One pass for the whole cluster, since one injector blocks the workloads of every namespace. */
export const INJECTOR_READS: Reads = {
  needs: [PODS, INJECTORS],
  optional: [REFUSALS],
  lookups: [...WORKLOAD_LOOKUPS, REPLICA_FAILURES],
  triggers: [on(PODS, ({ namespace }, view) => (view.lastKnown(REFUSALS)?.size(namespace) ? ONE_KEY : []))],
};

export interface Outage extends Pick<Description<never>, 'advice' | 'causedBy' | 'forMs'> {
  readonly cause: string;
}

export function outages(
  view: View,
  outageOf: (injector: Injector, blocked: readonly Blocked[], view: View) => Outage | undefined,
): Observation<never>[] {
  const injectors = view.get(INJECTORS);
  return injectors.flatMap((injector) => {
    const { name, webhook, failsOpen } = injector;
    const refusals = view.lastKnown(REFUSALS)?.values() ?? [];
    const blocked = blockedBy(refusals, (cause) => cause.webhook === webhook && cause.kind !== 'denied', view);
    const outage = outageOf(injector, blocked, view);
    if (!outage) return [];
    const names = blocked.map(({ workload }) => describeSubject(workload)).toSorted(compareText);
    return {
      ...outage,
      subject: { kind: 'Injector', name },
      message: [
        outage.cause,
        failsOpen
          ? 'New Pods start with no sidecar, outside the mesh.'
          : 'No Pod can be created in the namespaces that it covers, in the mesh or not.',
        names.length > 0 && `It blocks ${count(names.length, 'workload')}: ${listOf(names, 3)}.`,
      ],
      // One that runs still registers Pods, and another installation's Pods do not depend on it.
      about: isDown(injector) && injectors.length === 1 ? undefined : blocked.map(({ workload }) => workload.uid),
      blocked: blocked.map(({ workload }) => workload),
      services: [ALL_SERVICES],
    };
  });
}
