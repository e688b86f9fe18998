// The formats in which a forge shows findings beside the code.
import manifest from '../../package.json' with { type: 'json' };
import { relative, sep } from 'node:path';
import { renderAdvice, type Rendering } from '../api/advice.ts';
import type { CheckedFinding, CheckResult } from '../api/check-result.ts';
import { describeSubject, renderMessage } from '../api/finding.ts';
import { DEFINITIONS } from '../checks/index.ts';
import { STANDARD_INPUT } from '../manifests/files.ts';
import { digest } from '../util/digest.ts';
import { printable } from '../util/text.ts';
import { checkSummary, printableJson, provenance } from './check.ts';

function linesOf(finding: CheckedFinding, printing: Rendering): string[] {
  const lines = [
    `${describeSubject(finding.subject)}: ${renderMessage(finding)}`,
    provenance(finding) ?? [],
    finding.advice.map((each) => renderAdvice([each], printing)),
  ];
  return lines.flat().map(printable);
}

/** A forge wants it from the repository's root, which is where CI runs. Standard input has none. */
function pathOf({ file }: CheckedFinding): string[] | undefined {
  return file === undefined || file === STANDARD_INPUT ? undefined : relative('.', file).split(sep);
}

function uriOf(path: readonly string[]): string {
  return path.map((name) => encodeURIComponent(Buffer.from(name).toString())).join('/');
}

/** GitHub refuses a whole upload if one result has no file, but the file need not exist. */
function standInFor({ file, subject: { namespace, kind, name } }: CheckedFinding): string {
  return file === undefined ? uriOf(['cluster', namespace ?? [], kind, name].flat()) : 'stdin';
}

export function checkSarif({ findings, printing, unseen, notes, meshWorkloads }: CheckResult): string {
  const reported = DEFINITIONS.filter(({ reason }) => findings.some((each) => each.reason === reason));
  const rules = reported.map(({ reason: id, summary, severity }) => ({
    id,
    shortDescription: { text: summary },
    defaultConfiguration: { level: severity },
    help: { text: `See ${id} in meshhealth's docs/findings.md.` },
  }));
  const results = findings.map((finding) => {
    const { reason, severity, subject, line } = finding;
    const path = pathOf(finding);
    const uri = path && uriOf(path);
    return {
      ruleId: reason,
      ruleIndex: rules.findIndex(({ id }) => id === reason),
      level: severity,
      message: sarifMessage(linesOf(finding, printing).join('\n')),
      locations: [
        {
          physicalLocation: { artifactLocation: { uri: uri ?? standInFor(finding) }, region: { startLine: line ?? 1 } },
          logicalLocations: [{ fullyQualifiedName: describeSubject(subject), kind: 'resource' }],
        },
      ],
      partialFingerprints: { 'subject/v1': digest(JSON.stringify([reason, describeSubject(subject), uri])) },
    };
  });
  const toolExecutionNotifications = [
    ...unseen.map((text) => ({ level: 'error', message: sarifMessage(printable(text)) })),
    ...notes.map((text) => ({ level: 'note', message: sarifMessage(printable(text)) })),
  ];
  const run = {
    tool: { driver: { name: manifest.name, version: manifest.version, rules } },
    invocations: [{ executionSuccessful: unseen.length === 0, toolExecutionNotifications }],
    results,
    properties: { meshWorkloads },
  };
  return printableJson({ $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] });
}

/** In SARIF's plain text, brackets make a link and braces a placeholder. */
function sarifMessage(text: string): { text: string } {
  return { text: text.replaceAll(/[\\[\]]/g, '\\$&').replaceAll(/[{}]/g, '$&$&') };
}

/** GitHub Actions' workflow commands. Every line is one but the summary, which holds no text of the user's. */
export function checkGithub(result: CheckResult): string {
  const command = (
    name: string,
    lines: readonly string[],
    properties: Record<string, string | number | undefined> = {},
  ): string => {
    const stated = Object.entries(properties).flatMap(([key, value]) =>
      value === undefined ? [] : `${key}=${printable(String(value)).replaceAll(/[%:,]/g, encodeURIComponent)}`,
    );
    const data = lines.join('\n').replaceAll(/[%\n]/g, encodeURIComponent);
    return `::${name}${stated.length > 0 ? ` ${stated.join(',')}` : ''}::${data}\n`;
  };
  return [
    ...result.findings.map((finding) => {
      const file = pathOf(finding)?.join('/');
      return command(finding.severity, linesOf(finding, result.printing), {
        file,
        line: file && finding.line,
        title: finding.reason,
      });
    }),
    ...result.unseen.map((problem) => command('error', [printable(problem)])),
    ...result.notes.map((note) => command('notice', [printable(note)])),
    `${checkSummary(result)}\n`,
  ].join('');
}
