// The changes to our own Services that no finding calls for.
import type { Problem, ServiceAction } from '../../model/problem.ts';
import { unpinnedSelector, type OwnService } from '../../model/service.ts';
import { isBuiltIn } from '../../model/workload.ts';
import { conflicts } from './conflicts.ts';
import { asAdmitted, unsafeReason } from '../workloads/unsafe.ts';
import { lacksService, type Namespace } from '../../model/namespace.ts';
import type { View } from '../../model/rule.ts';

/** Our Services whose next step depends on their owner, which is not watched. */
export function awaitingCleanup(namespace: Namespace): OwnService[] {
  return namespace.ownServices.filter(
    (service) => service.marks.pinnedBy !== undefined || (isOfJob(service) && isIdle(service, namespace)),
  );
}

export function cleanup(view: View): Problem<ServiceAction>[] {
  return awaitingCleanup(view.namespace).flatMap((service) => {
    const action = nextStep(service, view);
    if (!action) return [];
    return [{ id: `cleanup/${service.uid}`, evidence: action.verb, objects: [service.marks.owner], plan: { action } }];
  });
}

function nextStep(service: OwnService, { namespace, owners }: View): ServiceAction | undefined {
  const owner = owners.get(service.marks.owner.uid);
  if (owner?.unread || owner?.terminating) return undefined;
  const idle = isIdle(service, namespace);
  if (owner?.finished && idle) return { verb: 'delete', service };
  if (service.marks.pinnedBy === undefined) return undefined;

  const selector = unpinnedSelector(service);
  const pods = namespace.livePods(selector);
  const template = owner?.template;
  const causeRemains =
    conflicts(namespace).has(service) ||
    // Between two bad Pods there is a moment with none, so the template has to be sound too.
    pods.some((pod) => pod.systemPod || (template && unsafeReason(asAdmitted(template, pod))));
  if (causeRemains || pods.length === 0) return idle ? { verb: 'delete', service } : undefined;
  // If a Pod lacks a Service, that is a finding, and its holds decide.
  return pods.some((pod) => lacksService(pod, namespace)) ? undefined : { verb: 'select', service, selector };
}

function isOfJob({ marks: { owner } }: OwnService): boolean {
  return owner.kind === 'Job' && isBuiltIn(owner);
}

/** A terminating Pod still counts: a StatefulSet makes its replacement only once it has gone. */
function isIdle(service: OwnService, namespace: Namespace): boolean {
  return namespace.pods(service.selector).every((pod) => pod.state === 'finished');
}
