// For a person who cannot reach Consul: its side of a workload, from what the operator has reported.
import type { Step } from '../api/advice.ts';
import type { CheckedFinding } from '../api/check-result.ts';
import { sh } from '../api/command.ts';
import { ALL_SERVICES, describeSubject, type ReportedFinding } from '../api/finding.ts';
import { isCurrent } from '../api/overview.ts';
import type { StepName } from '../api/steps.ts';
import { DEFINITIONS, worstFirst } from '../checks/index.ts';
import { podNotRegistered } from '../checks/registration/pod-not-registered.ts';
import { registrationWrong } from '../checks/registration/registration-wrong.ts';
import type { LiveCheck } from '../engine/check-live.ts';
import { NO_CONSUL } from '../engine/sources.ts';
import { readTeamReport, type TeamReport } from '../sources/kubernetes/reported.ts';
import { printable } from '../util/text.ts';
import { findingsOn } from './findings.ts';
import { failed, NEEDS_CONSUL, ok, type JudgedStep } from './step.ts';
import type { Walk } from './walk.ts';

/** The steps that only Consul can answer, and the checks that would fail them. */
const CONSULS_STEPS = new Map<StepName, readonly string[]>([
  ['registered', [podNotRegistered.reason, registrationWrong.reason]],
  ['passing', []],
]);

/** Undefined unless a live operator has something to add. */
export async function readReported(
  { clients, hasConsul }: LiveCheck,
  namespace: string,
): Promise<TeamReport | undefined> {
  const report = hasConsul
    ? undefined
    : await readTeamReport(clients.kube, clients.settings.operatorName, namespace).catch(() => undefined);
  return report && isCurrent(report.state) ? report : undefined;
}

export function withReported(walk: Walk, report: TeamReport): Walk {
  const { check, concerns } = walk;
  const theirs = [...report.faults.map(asSharedFinding), ...report.findings.map(asFinding)];
  const keyOf = ({ reason, subject }: CheckedFinding): string => `${reason} ${describeSubject(subject)}`;
  const [own, reported] = [new Set(check.findings.map(keyOf)), new Set(theirs.map(keyOf))];
  // Whatever this check could look for itself, it knows better.
  const added = theirs.filter(
    (each) => !own.has(keyOf(each)) && check.unchecked?.some(({ reason }) => reason === each.reason),
  );
  const isSymptom = (finding: CheckedFinding): boolean =>
    !reported.has(keyOf(finding)) &&
    added.some(
      (cause) =>
        definitionOf(finding.reason)?.causedBy?.some(({ reason }) => reason === cause.reason) &&
        (cause.impact.services !== undefined || describeSubject(cause.subject) === describeSubject(finding.subject)),
    );
  const findings = [...added, ...check.findings.filter((each) => !isSymptom(each))].toSorted(worstFirst);
  const isWhole = report.state === 'watching' && report.summary?.consul === true;
  const near = findingsOn(concerns, findings);
  const isStarted = walk.results.find(({ name }) => name === 'past init')?.result === 'ok';
  const results = walk.results.map((step) => inLightOf(step, near, isWhole && isStarted, report));
  const firstFailed = results.find(({ failure }) => failure);
  const lacking = report.summary?.unchecked ?? [];
  return {
    ...walk,
    results,
    // The verdict on a call has its own rule for which step blocks it.
    broken: walk.call ? results.find(({ name }) => name === walk.broken?.name) : firstFailed,
    check: {
      ...check,
      findings,
      unchecked: check.unchecked?.filter(
        ({ reason, why }) => !(isWhole && why === NO_CONSUL && !lacking.includes(reason)),
      ),
    },
    hasConsul: isWhole,
  };
}

function definitionOf(reason: string): (typeof DEFINITIONS)[number] | undefined {
  return DEFINITIONS.find((each) => each.reason === reason);
}

/** `mayPass` is set if the operator would by now have reported whatever is wrong with its entries. */
function inLightOf(
  step: JudgedStep,
  near: readonly CheckedFinding[],
  mayPass: boolean,
  { summary, silenced }: TeamReport,
): JudgedStep {
  const reasons = CONSULS_STEPS.get(step.name);
  if (!reasons || step.result !== 'unchecked' || !step.detail.endsWith(NEEDS_CONSUL)) return step;
  const finding = near.find(({ reason }) => reasons.includes(reason));
  const next = finding?.advice.find(({ command }) => command) ?? { prose: 'Tell whoever runs Consul.' };
  if (finding) return failed(step.name, { why: `the operator reports ${finding.reason}`, next });
  const all = CONSULS_STEPS.get('registered') ?? [];
  const isLookedFor = !all.some(
    (reason) => summary?.unchecked.includes(reason) || near.some((each) => each.reason === reason),
  );
  if (mayPass && isLookedFor && silenced === 0) return ok(step.name, 'by the operator, which reads Consul');
  return mayPass && isLookedFor
    ? { ...step, detail: 'the operator reports nothing, but some findings here are silenced' }
    : step;
}

function asFinding({ advice, wouldHold: _wouldHold, ...finding }: ReportedFinding): CheckedFinding {
  return {
    ...finding,
    advice: advice.split('\n').filter(Boolean).map(asStep),
    impact: { steps: definitionOf(finding.reason)?.steps ?? [] },
  };
}

/** A stored line of advice is prose, and may end in a colon and a command. */
function asStep(line: string): Step {
  const [, prose, command] = /^(.*?): ((?:kubectl|echo|curl|consul|meshhealth) .*)$/s.exec(line) ?? [];
  return prose === undefined || command === undefined ? { prose: line } : { prose, command: sh([printable(command)]) };
}

function asSharedFinding({ reason, subject, since, message }: TeamReport['faults'][number]): CheckedFinding {
  return {
    reason,
    severity: 'error',
    subject,
    since,
    message: `${message} This is a fault of the mesh, on ${describeSubject(subject)}, and not of this workload.`,
    advice: [{ prose: 'Tell whoever runs Consul.' }],
    impact: { steps: definitionOf(reason)?.steps ?? [], services: [ALL_SERVICES] },
  };
}
