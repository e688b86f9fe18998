// Deleting a Service deregisters its Pods, so ours steps back only as far as it has to.
import { groupBy } from '../mesh/collections.ts';
import type { Remedy, ServiceAction } from '../mesh/drift.ts';
import type { Pod } from '../mesh/pod.ts';
import { formatLabels, REVISION_LABELS, selects, type Labels } from '../mesh/selector.ts';
import { unpinnedSelector, type OwnService } from '../mesh/service.ts';
import { hazardOf, redirectsNode } from './hazards.ts';
import { byName, honours, type Namespace } from './namespace.ts';

export interface Withdrawal {
  /** A sentence for the finding's message. */
  readonly note: string;
  readonly remedy?: Remedy<ServiceAction>;
}

/** The Pods that a Service of ours would harm if it were not pinned. */
export function endangered(service: OwnService, namespace: Namespace): Pod[] {
  return namespace.livePods(unpinnedSelector(service)).filter((pod) => !pod.infrastructure && hazardOf(pod));
}

/** What our Services must do about Pods that may not have one. One step at a time: each step brings a new pass. */
export function withdrawalFrom(pods: readonly Pod[], namespace: Namespace): Withdrawal | undefined {
  const services = new Set(pods.filter(hazardOf).flatMap((pod) => namespace.reaching(pod)));
  const steps = [...services].toSorted(byName).map((service) => escape(service, namespace));
  return steps.find((step) => step.remedy?.action) ?? steps[0];
}

function escape(service: OwnService, namespace: Namespace): Withdrawal {
  const { name } = service;
  const avoid = endangered(service, namespace);
  if (!avoid.some((pod) => selects(service.selector, pod.labels))) {
    return { note: `The generated Service ${name} is pinned to the Pods that were running, and passes these by.` };
  }
  const note = `The generated Service ${name} selects these Pods and has to withdraw.`;
  const keep = registeredThrough(service, namespace).filter((pod) => !avoid.includes(pod));
  const pin = separatingLabel(keep, avoid);
  if (pin) return { note, remedy: { action: pinAction(service, pin), urgent: true } };
  // The node matters more than the registration of the Pods beside it.
  if (keep.length === 0 || avoid.some(redirectsNode)) {
    return { note, remedy: { action: { verb: 'delete', service }, urgent: true } };
  }
  return {
    note: `The generated Service ${name} selects these Pods, and no label tells them from the running Pods that need it.`,
    remedy: { hold: 'NoSafeSelector', urgent: true },
  };
}

/** The Pods that would lose their registration if the Service went. */
function registeredThrough(service: OwnService, namespace: Namespace): Pod[] {
  return namespace.livePods(service.selector).filter((pod) => pod.address && honours(service, pod));
}

function pinAction(service: OwnService, pin: Labels): ServiceAction {
  return { verb: 'select', service, selector: { ...unpinnedSelector(service), ...pin }, pinnedBy: Object.keys(pin)[0] };
}

/** The label that keeps most of `keep` and none of `avoid`. Among equals, a revision's. */
function separatingLabel(keep: readonly Pod[], avoid: readonly Pod[]): Labels | undefined {
  const pairs = keep.flatMap((pod) => Object.entries(pod.labels).map(([key, value]) => ({ [key]: value })));
  const isRevision = (label: Labels): number => Number(REVISION_LABELS.some((key) => key in label));
  const candidates = [...groupBy(pairs, formatLabels)]
    .map(([name, [label, ...others]]) => ({ name, label, kept: others.length + 1 }))
    .filter(({ label }) => !avoid.some((pod) => selects(label, pod.labels)))
    // Giving up some running Pods is only worth it for a revision, or for the node's sake.
    .filter(({ label, kept }) => kept === keep.length || isRevision(label) || avoid.some(redirectsNode));
  candidates.sort((a, b) => b.kept - a.kept || isRevision(b.label) - isRevision(a.label) || byName(a, b));
  return candidates[0]?.label;
}
