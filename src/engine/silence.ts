// The one test of whether a finding is silenced: by an annotation on its objects, or by the MeshHealth spec.
import { isNamedBy, type Finding, type Reason } from '../api/finding.ts';
import type { SpecSilence } from '../api/meshhealth.ts';
import { ownKey, silencedBy, type Silence } from '../consul-k8s/annotations.ts';
import type { Labels } from '../model/kubernetes/selector.ts';
import { DATE_FORMS, parseDate } from '../util/dates.ts';
import { quoted } from '../util/text.ts';

/** A Pod has its annotations. Any other object has what was read from them. */
export interface Silenceable {
  readonly annotations?: Labels;
  readonly silenced?: readonly Silence[];
}

/** Whether the wall clock has come to a time. */
type HasReached = (time: number) => boolean;

/** The end of each silence of this reason. One of the objects, such as a workload, may give the end for the others. */
function endsOf(objects: readonly Silenceable[], reason: Reason): (string | undefined)[] {
  const all = objects.flatMap(({ annotations = {}, silenced = [] }) => [...silenced, ...silencedBy(annotations)]);
  const shared = all.find(({ reasons }) => reasons.length === 0)?.until;
  return all.flatMap(({ reasons, until = shared }) => (reasons.includes(reason) ? [until] : []));
}

/** A date that cannot be read silences nothing. */
function lasts(until: string | undefined, reached: HasReached): boolean {
  if (until === undefined) return true;
  const end = parseDate(until);
  return end !== undefined && !reached(end);
}

export function silences(objects: readonly Silenceable[], reason: Reason, reached: HasReached): boolean {
  return endsOf(objects, reason).some((until) => lasts(until, reached));
}

/** A sentence for the finding, if it is shown only because the end of its silence cannot be read. */
export function unreadableEnd(objects: readonly Silenceable[], reason: Reason): string | undefined {
  const text = endsOf(objects, reason).find((until) => until !== undefined && parseDate(until) === undefined);
  return text === undefined
    ? undefined
    : `${ownKey.ignoreUntil} ${quoted(text)} is no date, so it silences nothing. ${DATE_FORMS}`;
}

/** When the spec stops silencing a finding, by the wall clock. Undefined if it does not silence it now. */
export function silencedUntil(finding: Finding, all: readonly SpecSilence[], wall: number): number | undefined {
  const ends = all
    .filter(
      ({ reason, namespace = finding.subject.namespace }) =>
        reason === finding.reason && namespace === finding.subject.namespace,
    )
    .flatMap(({ name, until }) => (name === undefined || isNamedBy(finding, name) ? (parseDate(until) ?? []) : []));
  const last = Math.max(...ends);
  return last > wall ? last : undefined;
}
