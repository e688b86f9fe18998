// The advice of an explanation. Whatever was found, it ends with one command.
import { renderStep, step, type Advice, type Rendering, type Step } from '../api/advice.ts';
import type { CheckedFinding } from '../api/check-result.ts';
import { sh } from '../api/command.ts';
import type { CallVerdict } from '../api/explanation.ts';
import type { Subject } from '../api/finding.ts';
import type { StepFailure } from './step.ts';

interface Diagnosis {
  readonly subject: Required<Subject>;
  readonly lead: CheckedFinding | undefined;
  /** Of the first broken step. */
  readonly failure: StepFailure | undefined;
  readonly fromLog: Step | undefined;
  readonly hasPods: boolean;
  readonly hasConsul: boolean;
  readonly call: (CallVerdict & { readonly probeTarget: string }) | undefined;
  /** The target as TYPE/NAME, with its API group if it is not one of Kubernetes' own. */
  readonly typed: string;
  readonly printing: Rendering;
}

export function adviceFor(diagnosis: Diagnosis): Advice {
  const { lead, failure, fromLog, printing } = diagnosis;
  // A finding that points to a log knows only the Pod's status, so a cause that the log names is the better guide.
  if (fromLog && (!lead || lead.impact.log)) return [fromLog];
  const advice = lead?.advice ?? [];
  const first = advice.find((each) => renderStep(each, printing)[1] !== undefined);
  const before = first ? advice.slice(0, advice.indexOf(first)) : advice;
  // The last line gets run unread, so it must be the cure, and not a way out such as leaving the mesh.
  if (first && !first.alternative) return [...before, first];
  // A step's own advice knows nothing of the finding, and could go against it.
  return [...before, failure && !lead ? failure.next : onwards(diagnosis)];
}

/** With no broken step, the way on is to look further. */
function onwards({ subject: { namespace }, typed, lead, hasPods, hasConsul, call }: Diagnosis): Step {
  const again = sh`meshhealth explain ${typed} -n ${namespace}`;
  if (lead) return step('Then look again', again);
  if (!hasPods) return step('See what Kubernetes says of it', sh`kubectl -n ${namespace} describe ${typed}`);
  if (!hasConsul) {
    const same = call ? sh`${again} --to ${call.target}` : again;
    return step("To check Consul's side too, give its address", sh`${same} --consul-address HOST:8500`);
  }
  if (!call) return step('If its calls to another service fail, name that service', sh`${again} --to SERVICE`);
  return call.verdict === 'untried' && !call.probed
    ? step('To make one real call from its Pod', sh`${again} --to ${call.probeTarget} --probe`)
    : step('If other calls fail, ask every sidecar', sh`meshhealth check --proxies`);
}
