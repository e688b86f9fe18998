// What `check` prints.
import { styleText } from 'node:util';
import { dump } from 'js-yaml';
import { renderStep, type Rendering } from '../api/advice.ts';
import type { CheckedFinding, CheckResult } from '../api/check-result.ts';
import { describeSubject, renderFinding, renderMessage, type Severity } from '../api/finding.ts';
import { serviceManifest, type ServicePlan } from '../model/kubernetes/service.ts';
import { groupBy, isRecord, uniqueBy, valueAt } from '../util/collections.ts';
import { count, listOf, printable } from '../util/text.ts';

export const COLOURS = { error: 'red', warning: 'yellow' } as const satisfies Record<Severity, string>;

export type Paint = (style: Parameters<typeof styleText>[0], text: string) => string;

export const WIDTH = 100;
/** With the line that was typed, or the next prompt, that makes 24. */
const HEIGHT = 23;

/** How many lines of the screen are left above its last command. */
export function roomAbove(command: string): number {
  return HEIGHT - Math.ceil((command.length + 2) / WIDTH);
}

export function wantsColour(): boolean {
  return process.stdout.isTTY && process.stdout.hasColors();
}

/** What is painted is made printable, since names and paths come from users. */
export function painter(coloured: boolean): Paint {
  return (style, text) => (coloured ? styleText(style, printable(text), { validateStream: false }) : printable(text));
}

/** Grouped by reason, worst first. */
export function checkText(result: CheckResult, coloured: boolean): string {
  const paint = painter(coloured);
  const groups = [...groupBy(result.findings, ({ severity, reason }) => `${severity} ${reason}`)].map(
    ([title, findings]) => [
      paint(['bold', COLOURS[findings[0].severity]], `${title} (${findings.length})`),
      ...findings.flatMap((finding) => findingLines(finding, result.printing, paint)),
    ],
  );
  return `${[...groups.flat(), ...result.notes.map((note) => paint('dim', note)), checkSummary(result)].join('\n')}\n`;
}

/** Where a finding in files comes from, if its file does not say it all. */
export function provenance({
  file,
  source,
  rendering = source,
  alsoRendering = [],
}: CheckedFinding): string | undefined {
  return rendering === undefined || rendering === file
    ? undefined
    : `Rendered from ${listOf([rendering, ...alsoRendering], 2)}.`;
}

function findingLines(finding: CheckedFinding, printing: Rendering, paint: Paint): string[] {
  const { subject, file, line, advice } = finding;
  const from = provenance(finding);
  return [
    `  ${paint('bold', describeSubject(subject))}${file ? `  ${paint('dim', `${file}:${line}`)}` : ''}`,
    ...(from ? [`    ${paint('dim', from)}`] : []),
    `    ${renderMessage(finding)}`,
    // A command gets a line to itself, so that it can be copied whole.
    ...advice.flatMap((option) => {
      const [prose, command] = renderStep(option, printing);
      return [`    - ${prose}`, ...(command ? [`        ${paint('cyan', command)}`] : [])];
    }),
    '',
  ];
}

export function checkSummary(result: CheckResult): string {
  const { findings, covered, unseen, meshWorkloads, silenced, baselined, skipped } = result;
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  const tally =
    findings.length === 0
      ? 'No findings'
      : `${count(errors, 'error')} and ${count(findings.length - errors, 'warning')}`;
  const gap = `, but the check is incomplete: ${count(unseen.length, 'input')} could not be read`;
  const counts = [
    count(meshWorkloads, 'mesh workload'),
    silenced && `${count(silenced, 'finding')} silenced`,
    baselined && `${count(baselined, 'finding')} in the baseline`,
    skipped && `${count(skipped, 'input')} skipped`,
  ];
  return `${tally} in ${covered} (${counts.filter(Boolean).join(', ')})${unseen.length > 0 ? gap : ''}.`;
}

export function checkJson(result: CheckResult): string {
  const { unseen, notes, unchecked, meshWorkloads, silenced, baselined } = result;
  const findings = result.findings.map((finding) => renderFinding(finding, result.printing));
  return printableJson({ findings, unseen, notes, unchecked, meshWorkloads, silenced, baselined });
}

/** JSON.stringify leaves some control characters as they are. Their printable form is JSON's own escape. */
export function printableJson(value: object): string {
  return `${JSON.stringify(value, undefined, 2).split('\n').map(printable).join('\n')}\n`;
}

/** The missing Services, with none of the operator's marks. */
export function checkManifests(result: CheckResult): string {
  return distinctServices(result)
    .map((plan) => `---\n${dump(manifestOf(plan))}`)
    .join('');
}

/** Goes beside the Services, since they need not close every finding. */
export function checkManifestsSummary(result: CheckResult): string {
  return `${checkSummary(result)} Printed ${count(distinctServices(result).length, 'Service')}.`;
}

/** Of two Services with one name, the second would replace the first. The next check explains the clash. */
function distinctServices({ services }: CheckResult): ServicePlan[] {
  return uniqueBy(services, ({ namespace, name }) => `${namespace}/${name}`);
}

function manifestOf(plan: ServicePlan): object {
  const manifest = serviceManifest(plan);
  const metadata = valueAt(manifest, ['metadata']);
  if (plan.namespace === '' && isRecord(metadata)) delete metadata.namespace;
  return manifest;
}
