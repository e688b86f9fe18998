// check --upgrade-to: what a step to another consul-k8s would newly break.
import type { CheckedFinding, CheckResult } from '../../../api/check-result.ts';
import { CHECKS } from '../../../checks/index.ts';
import { upgradeNotes } from '../../../checks/upgrade/upgrade-unsupported.ts';
import type { Flags } from '../../../consul-k8s/injector.ts';
import { formatVersion, lastPatchOf, lineOf, predates, RECENT, type Version } from '../../../consul-k8s/releases.ts';
import { injectorFlagsOf, type ChartValues } from '../../../consul-k8s/values.ts';
import type { LiveCheck } from '../../../engine/check-live.ts';
import { checkRepository } from '../../../engine/check-manifests.ts';
import { checkUpgrade } from '../../../engine/check-upgrade.ts';
import type { ConsulValues } from '../../../manifests/consul-values.ts';
import type { Repository } from '../../../manifests/units.ts';
import type { Upgrade } from '../../../model/mesh/upgrade.ts';
import type { Settings } from '../../../model/settings.ts';
import { UserError } from '../../../util/errors.ts';
import { count } from '../../../util/text.ts';
import type { Stated } from '../settings.ts';
import { readSite, type Site } from './cluster.ts';
import { whyUnknown } from './target.ts';

export interface UpgradeTarget {
  readonly to: Version;
  readonly given: ConsulValues | undefined;
}

interface Assumed {
  readonly settings: Settings;
  readonly namespace?: string;
  /** The injector's, now and under a release with the values of the step. */
  readonly flagsToday: Flags;
  readonly flagsUnder: (version: Version) => Flags;
}

export async function upgradeOfCluster(live: LiveCheck, target: UpgradeTarget): Promise<CheckResult> {
  const site = await readSite(live, target.to);
  const { flags = {}, shown, from } = site;
  const flagsToday = { ...flags, ...injectorFlagsOf(shown, from) };
  const flagsUnder = (version: Version): Flags => ({
    ...flags,
    ...injectorFlagsOf(target.given?.values ?? shown, version),
  });
  const result = rehearse(site, target, { settings: live.clients.settings, flagsToday, flagsUnder });
  const findings = result.findings.map((each) =>
    each.file === '' ? { ...each, file: undefined, line: undefined } : each,
  );
  return { ...result, findings };
}

export function upgradeOfFiles(
  repository: Repository,
  target: UpgradeTarget,
  { settings, namespace, flags: stated }: Stated,
): CheckResult {
  const from = settings.consulK8sVersion ?? RECENT;
  if (!settings.consulK8sVersion && !predates(from, target.to))
    throw new UserError('files do not say which consul-k8s runs now. Add --consul-k8s-version.');
  const unset: ChartValues = () => undefined;
  const flagsUnder = (version: Version): Flags => ({
    ...injectorFlagsOf(target.given?.values ?? unset, version),
    ...stated,
  });
  const result = rehearse({ from, repository, shown: unset }, target, {
    settings,
    namespace,
    flagsToday: flagsUnder(from),
    flagsUnder,
  });
  const assumption = `Files do not say which consul-k8s runs now, so ${formatVersion(from)} is assumed. Give --consul-k8s-version if it is another.`;
  return settings.consulK8sVersion ? result : { ...result, notes: [assumption, ...result.notes] };
}

function rehearse(
  site: Site,
  { to, given }: UpgradeTarget,
  { settings, namespace, flagsToday, flagsUnder }: Assumed,
): CheckResult {
  const { from, repository } = site;
  const why = whyUnknown(from);
  if (why) throw new UserError(`cannot start from consul-k8s ${formatVersion(from)}. ${why}`);
  const check = (consulK8sVersion: Version, consulK8sFlags: Flags): CheckResult =>
    checkRepository(CHECKS, repository, namespace, { ...settings, consulK8sVersion, consulK8sFlags });
  const today = check(from, flagsToday);
  const objects = repository.units.flatMap((unit) => unit.objects.map(({ object }) => object));
  const upgrade: Upgrade = { ...site, to, values: given?.values, objects, workloads: today.workloads ?? [] };
  const result = checkUpgrade(
    CHECKS,
    upgrade,
    { today, under: (version) => check(version, flagsUnder(version)) },
    settings,
  );
  const located = (finding: CheckedFinding): CheckedFinding =>
    finding.subject.kind === 'Value' ? { ...finding, ...given?.locate(finding.subject.name) } : finding;
  const notes = [
    ...upgradeNotes(upgrade),
    !given && "Consul's values were not given, so those that go or change were not all checked. Add --consul-values.",
    predates(lastPatchOf(to), to) &&
      `This meshhealth knows that line up to ${formatVersion(lastPatchOf(to))}, and nothing of what later patches change.`,
    today.findings.length > 0 &&
      `Left out, as the step does not cause them: ${count(today.findings.length, 'finding')}.`,
  ];
  return {
    ...result,
    findings: result.findings.map(located),
    notes: [...result.notes, ...notes.filter((note) => note !== false)],
    covered: `${result.covered}, from consul-k8s ${formatVersion(from)} to ${formatVersion(to)}, which ships Consul ${lineOf(to)?.consul}`,
  };
}
