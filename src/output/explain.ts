// What `explain` prints: one screen, that ends with the command to run.
import { renderAdvice, renderStep } from '../api/advice.ts';
import type { CheckedFinding } from '../api/check-result.ts';
import type { CallVerdict, Explanation, LogReading, StepResult } from '../api/explanation.ts';
import { describeSubject, renderFinding, renderMessage } from '../api/finding.ts';
import { OWN_STEPS } from '../api/steps.ts';
import { unique } from '../util/collections.ts';
import { redact } from '../util/secrets.ts';
import { count, listOf, printable, truncate } from '../util/text.ts';
import { COLOURS, painter, printableJson, roomAbove, WIDTH, type Paint } from './check.ts';

/** Text that is wrapped. Each part gets its least, and what is left of the screen goes to them in turn. */
interface Paragraph {
  readonly text: string;
  readonly least: number;
  readonly style?: Parameters<Paint>[0];
  readonly indent?: string;
}

export function explainText(explanation: Explanation, coloured: boolean): string {
  const { broken, lead, log, caveats, advice, printing } = explanation;
  const paint = painter(coloured);
  const options = advice.map((each) => renderStep(each, printing));
  const [prose = '', command = ''] = options.pop() ?? [];
  const head = [
    paint('bold', truncate(headline(explanation), WIDTH)),
    ...stepLines(shownSteps(explanation), broken, paint),
    '',
  ];
  const parts: Paragraph[] = [
    ...(lead
      ? [{ text: `${lead.severity} ${lead.reason}: ${renderMessage(lead)}`, least: 2, style: COLOURS[lead.severity] }]
      : broken
        ? [{ text: `${capitalised(redact(broken.detail))}.`, least: 2, style: COLOURS.error }]
        : []),
    ...(log ? logParts(log) : []),
    ...caveats.map((text) => ({ text, least: 1 })),
    ...others(explanation),
    ...options.map(([text], index) => ({ text, least: index === 0 && !log ? 2 : 0 })),
    { text: prose, least: 2 },
  ];
  const room = roomAbove(command) - head.length;
  return `${[...head, ...fit(parts, room, paint), `  ${paint('cyan', command)}`].join('\n')}\n`;
}

function headline(explanation: Explanation): string {
  const { subject, call } = explanation;
  const verdict = call ? onCall(call, explanation) : onWorkload(explanation);
  const title = printable(redact(`${describeSubject(subject)}${call ? ` to ${call.target}` : ''}`));
  return `${truncate(title, WIDTH - verdict.length - 2)}: ${verdict}`;
}

function onCall({ verdict, hop, probed }: CallVerdict, { broken, findings }: Explanation): string {
  if (hop) return `broken at "${hop}"`;
  if (broken) return `untried; the caller fails "${broken.name}"`;
  const found = findings.length > 0 ? ` (${count(findings.length, 'finding')})` : '';
  if (verdict === 'works') return `works${found}`;
  return `untried${found}; ${probed ? 'the probe proved nothing' : '--probe tries it'}`;
}

function onWorkload({ steps, broken, findings, unseen }: Explanation): string {
  if (broken) return `broken at "${broken.name}"`;
  const unchecked = steps.filter(({ result }) => result === 'unchecked').length;
  const rest = [
    ...(unchecked > 0 ? [`${unchecked} unchecked`] : []),
    ...(findings.length > 0 ? [count(findings.length, 'finding')] : []),
    ...(unseen.length > 0 ? ['the check is incomplete'] : []),
  ];
  return `${unchecked > 0 ? 'no step is seen to fail' : 'every step passes'}${rest.length > 0 ? ` (${rest.join(', ')})` : ''}`;
}

type StepLine = Omit<StepResult, 'name'> & { readonly name: string };

/** The workload's steps and a call's would not fit one screen, so the part that is not at issue takes one line. */
function shownSteps({ steps, call, broken }: Explanation): StepLine[] {
  if (steps[0]?.name !== OWN_STEPS[0]) return [...steps];
  const [own, rest] = [steps.slice(0, OWN_STEPS.length), steps.slice(OWN_STEPS.length)];
  if (broken && own.includes(broken)) return call ? [...own, inOneLine('the call', rest)] : own;
  return call ? [inOneLine('the caller', own), ...rest] : [...own, ...rest];
}

function inOneLine(name: string, steps: readonly StepResult[]): StepLine {
  const worst = steps.find(({ result }) => result === 'failed') ?? steps.find(({ result }) => result === 'unchecked');
  const detail = worst ? `${worst.name}: ${worst.detail}` : `all ${steps.length} of its steps pass`;
  return { name, result: worst?.result ?? 'ok', detail };
}

/** Only the first broken step stands out. Those after it mostly follow from it. */
function stepLines(steps: readonly StepLine[], broken: StepLine | undefined, paint: Paint): string[] {
  const tally = ({ pods }: StepLine): string => (pods && pods.of > 1 ? `${pods.passing}/${pods.of} Pods  ` : '');
  const tallyWidth = Math.max(...steps.map((step) => tally(step).length));
  return steps.map((step) => {
    const { name, result, detail } = step;
    const mark = step === broken ? '> FAILED' : `  ${result}`;
    const line = `${mark.padEnd(13)}${name.padEnd(23)}${tally(step).padStart(tallyWidth)}${printable(redact(detail))}`;
    const style = step === broken ? (['bold', 'red'] as const) : result === 'ok' ? 'green' : 'dim';
    return paint(typeof style === 'string' ? style : [...style], truncate(line.trimEnd(), WIDTH));
  });
}

function logParts({ container, previous, cause, line, unread }: LogReading): Paragraph[] {
  const title = `The log of ${container}${previous ? ', before its restart' : ''}`;
  if (line === undefined) return [{ text: `${title} is unchecked: ${unread}.`, least: 1, style: 'dim' }];
  return [
    { text: cause ? `${title}: ${cause}` : `${title} names no cause that is known. It says:`, least: 2 },
    { text: line, least: 1, style: 'dim', indent: '  | ' },
  ];
}

function others({ findings, lead }: Explanation): Paragraph[] {
  const names = unique(findings.filter((each) => each !== lead).map(({ reason }: CheckedFinding) => reason));
  return names.length > 0 ? [{ text: `Also found: ${listOf(names, 3)}. -o json has all.`, least: 1 }] : [];
}

function fit(parts: readonly Paragraph[], room: number, paint: Paint): string[] {
  const wrapped = parts.map((part) => ({
    ...part,
    lines: wrap(printable(part.text), WIDTH - (part.indent?.length ?? 0)),
  }));
  let spare = wrapped.reduce((left, { least, lines }) => left - Math.min(least, lines.length), room);
  return wrapped.flatMap(({ lines, least, style, indent = '' }) => {
    const wanted = Math.max(lines.length - least, 0);
    // Half of an alternative is of no use.
    const extra = least === 0 && wanted > spare ? 0 : Math.max(Math.min(wanted, spare), 0);
    spare -= extra;
    const shown = lines.slice(0, least + extra);
    return shown.map((line, index) => {
      const isCut = index === shown.length - 1 && shown.length < lines.length;
      const text = indent + (isCut ? truncate(lines.slice(index).join(' '), WIDTH - indent.length) : line);
      return style ? paint(style, text) : text;
    });
  });
}

function wrap(text: string, width: number): string[] {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{${width}}`, 'gu')) ?? [];
}

function capitalised(text: string): string {
  return text.replace(
    /^(no|its?|the|there|nothing|an?|container)\b/,
    (word) => word.charAt(0).toUpperCase() + word.slice(1),
  );
}

export function explainJson(explanation: Explanation): string {
  const { log, unseen, notes, unchecked, printing } = explanation;
  const steps = explanation.steps.map((step) => ({ ...step, detail: redact(step.detail) }));
  const findings = explanation.findings.map((finding) => renderFinding(finding, printing));
  const advice = renderAdvice(explanation.advice, printing);
  const call = explanation.call && {
    ...explanation.call,
    target: redact(explanation.call.target),
    evidence: redact(explanation.call.evidence),
  };
  return printableJson({ call, steps, findings, log, advice, unseen, notes, unchecked });
}
