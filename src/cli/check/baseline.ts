// The findings that a repository already has, so that only a new one fails its build.
import * as z from 'zod';
import { dirname, relative, sep } from 'node:path';
import type { CheckedFinding, CheckResult } from '../../api/check-result.ts';
import { describeSubject, SEVERITIES } from '../../api/finding.ts';
import { STANDARD_INPUT } from '../../manifests/files.ts';
import { documentsIn } from '../../net/kube/yaml.ts';
import { printableJson } from '../../output/check.ts';
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { describeFileError, readSetting, saveFile } from '../../util/files.ts';
import { compareText, printable, quoted } from '../../util/text.ts';

/** It has no line and no message, so it survives edits and upgrades. */
const entry = z.object({
  reason: z.string(),
  severity: z.enum(SEVERITIES),
  subject: z.string(),
  file: z.string().optional(),
  rendering: z.string().optional(),
});
type BaselineEntry = z.infer<typeof entry>;
const stored = z.object({ version: z.literal(1), findings: z.array(entry) });

/** Paths are from the baseline's folder, so it works from any other. */
function entryOf({ reason, severity, subject, file, rendering }: CheckedFinding, baseline: string): BaselineEntry {
  const portable = (path: string | undefined): string | undefined =>
    path === undefined || path === STANDARD_INPUT ? undefined : relative(dirname(baseline), path).replaceAll(sep, '/');
  return { reason, severity, subject: describeSubject(subject), file: portable(file), rendering: portable(rendering) };
}

function keyOf({ reason, subject, file, rendering }: BaselineEntry): string {
  return JSON.stringify([file, subject, reason, rendering]);
}

export function writeBaseline(baseline: string, { findings, unseen }: CheckResult): void {
  if (unseen.length > 0)
    throw new UserError(`the baseline was not updated, since the check is incomplete: ${printable(unseen[0] ?? '')}`);
  const entries = findings.map((each) => entryOf(each, baseline)).toSorted((a, b) => compareText(keyOf(a), keyOf(b)));
  try {
    saveFile(baseline, printableJson({ version: 1, findings: entries }));
  } catch (error) {
    throw new UserError(`cannot write ${quoted(baseline)}: ${describeFileError(error)}. Correct --baseline.`);
  }
}

/** Each entry stands for one finding. A warning that has become an error is new. */
export function withoutBaseline(baseline: string, result: CheckResult): CheckResult {
  const text = readSetting('--baseline, or make the file with --update-baseline', baseline);
  const { data } = stored.safeParse(documentsIn(text)?.[0]);
  if (!data) throw new UserError(`${quoted(baseline)} is not a baseline. Make it again with --update-baseline.`);
  const left = groupBy(data.findings, keyOf);
  const findings = result.findings.filter((finding) => {
    const entries = left.get(keyOf(entryOf(finding, baseline))) ?? [];
    const index = entries.findIndex(({ severity }) => severity === 'error' || finding.severity === 'warning');
    return index < 0 || entries.splice(index, 1).length === 0;
  });
  const stale = [...left.values()].flat().length;
  const note = `${stale} of the baseline's entries no longer match a finding. --update-baseline drops them.`;
  const notes = stale > 0 ? [...result.notes, note] : result.notes;
  return { ...result, findings, notes, baselined: result.findings.length - findings.length };
}
