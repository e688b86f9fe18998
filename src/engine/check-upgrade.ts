// The same checks, asked of two installations, with only the difference shown.
import type { CheckedFinding, CheckResult } from '../api/check-result.ts';
import { bySeverity, describeSubject } from '../api/finding.ts';
import { crossings, formatVersion, predates, type Version } from '../consul-k8s/releases.ts';
import type { Upgrade } from '../model/mesh/upgrade.ts';
import type { Settings } from '../model/settings.ts';
import { UPGRADE } from '../sources/files.ts';
import { getOrCreate } from '../util/collections.ts';
import { checkGiven } from './check-manifests.ts';
import type { Check } from './check.ts';

export interface Rehearsal {
  /** What is found if every Pod is created anew by the installation that runs now. */
  readonly today: CheckResult;
  /** The same under a release, with the values of the step. */
  readonly under: (version: Version) => CheckResult;
}

export function checkUpgrade(
  checks: readonly Check[],
  upgrade: Upgrade,
  { today, under }: Rehearsal,
  settings: Settings,
): CheckResult {
  const { from, to } = upgrade;
  const after = under(to);
  const known = keysOf(today);
  const newly = after.findings.filter((finding) => !known.has(keyOf(finding)));

  const seen = new Map<string, ReadonlySet<string>>();
  const isFoundUnder = (version: Version, finding: CheckedFinding): boolean =>
    getOrCreate(seen, formatVersion(version), () => keysOf(under(version))).has(keyOf(finding));
  const isRollback = predates(to, from);
  const releases = crossings(from, to).map(({ release }) => release);
  const attributed = newly.map((finding): CheckedFinding => {
    if (isFoundUnder(from, finding))
      return { ...finding, message: `With the values that you gave: ${finding.message}` };
    const release = formatVersion(releases.find((each) => isFoundUnder(each, finding) !== isRollback) ?? to);
    return {
      ...finding,
      release,
      message: `${isRollback ? 'Before' : 'From'} consul-k8s ${release}: ${finding.message}`,
    };
  });

  const ofStep = checkGiven(checks, UPGRADE, upgrade, settings);
  const wanted = new Set(today.services.map((plan) => JSON.stringify(plan)));
  return {
    ...after,
    findings: [...ofStep, ...attributed].toSorted(bySeverity(checks.map(({ reason }) => reason))),
    services: after.services.filter((plan) => !wanted.has(JSON.stringify(plan))),
    skipped: today.skipped,
    silenced: Math.max((after.silenced ?? 0) - (today.silenced ?? 0), 0),
  };
}

function keyOf({ reason, severity, subject, file, rendering }: CheckedFinding): string {
  return JSON.stringify([reason, severity, describeSubject(subject), file, rendering]);
}

/** An error that eases to a warning is not new. */
function keysOf({ findings }: CheckResult): Set<string> {
  return new Set(findings.flatMap((finding) => [keyOf(finding), keyOf({ ...finding, severity: 'warning' })]));
}
