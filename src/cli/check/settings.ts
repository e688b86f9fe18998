// Which consul-k8s a repository is judged for: by the flags, by its values, or by the chart's defaults.
import type { CheckedFinding, CheckResult } from '../../api/check-result.ts';
import { describeSubject } from '../../api/finding.ts';
import { CHECKS, worstFirst } from '../../checks/index.ts';
import type { Flags } from '../../consul-k8s/injector.ts';
import { Installation, type StatedInstallation } from '../../consul-k8s/installation.ts';
import { formatVersion, RECENT } from '../../consul-k8s/releases.ts';
import { injectorFlagsOf, isOn, type ChartValues } from '../../consul-k8s/values.ts';
import { checkGiven, checkRepository } from '../../engine/check-manifests.ts';
import type { ConsulValues } from '../../manifests/consul-values.ts';
import { isPlaceholder } from '../../manifests/placeholders.ts';
import type { Repository } from '../../manifests/units.ts';
import type { Settings } from '../../model/settings.ts';
import { CONSUL_VALUES } from '../../sources/files.ts';
import { groupBy, isSome, unique, uniqueBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';

const CHART_DEFAULTS: Flags = { 'default-inject': ['false'], 'default-enable-transparent-proxy': ['true'] };

export interface Stated {
  readonly settings: Settings;
  readonly namespace: string | undefined;
  /** The flags that a person gave, which win over any values. */
  readonly flags: Flags;
}

export function checkWithValues(
  repository: Repository,
  releases: readonly ConsulValues[],
  stated: Stated,
): CheckResult {
  const { settings, namespace, flags } = stated;
  const under = (installed: StatedInstallation): CheckResult =>
    checkRepository(CHECKS, repository, namespace, { ...settings, ...installed });
  const installed = (values: ChartValues, { version }: ConsulValues): StatedInstallation => {
    const consulK8sVersion = settings.consulK8sVersion ?? version;
    return { consulK8sVersion, consulK8sFlags: { ...injectorFlagsOf(values, consulK8sVersion ?? RECENT), ...flags } };
  };
  // A release with no injector, such as one of only servers, says nothing of mesh Pods.
  const meshes = releases.filter(({ values }) => values('connectInject.enabled') !== false);
  const choices = distinct(meshes.map((each) => installed(each.values, each)));
  const guesses = distinct([...choices, ...meshes.map((each) => installed(guessAt(each), each))]);
  const results = guesses.map(under);
  const result = isSome(results)
    ? agreed(results, choices.length)
    : under({ consulK8sFlags: { ...CHART_DEFAULTS, ...flags } });

  const ignored = releases.flatMap((release) => {
    const consulK8sVersion = settings.consulK8sVersion ?? release.version;
    return checkGiven(CHECKS, CONSUL_VALUES, release, { ...settings, consulK8sVersion }).map((each) => ({
      ...each,
      ...release.locate(each.subject.name),
    }));
  });
  const names = listOf(
    meshes.map(({ name }) => name),
    3,
  );
  const open = meshes.some(({ partial }) => partial) ? ' Values that could not be read may change that.' : '';
  const used = choices.map((choice) =>
    choices.length > 1
      ? `Consul's values differ between ${names}, so a finding that depends on the choice is only a warning. Choose with --consul-values.`
      : `Consul's settings are from ${names}: ${describe(choice)}.${open}`,
  );
  return {
    ...result,
    findings: [...result.findings, ...uniqueBy(ignored, keyOf)].toSorted(worstFirst),
    notes: unique([...used, ...result.notes]),
  };
}

function distinct(all: readonly StatedInstallation[]): StatedInstallation[] {
  return uniqueBy(all, (each) => JSON.stringify(each));
}

/** What they may be instead, where a placeholder, a selector or values from elsewhere leave them open. */
function guessAt({ values, partial }: ConsulValues): ChartValues {
  const isOpen = (path: string): boolean =>
    values(path) === undefined ? partial === true : isPlaceholder(values(path));
  return (path) => {
    if (path === 'connectInject.default' && values('connectInject.namespaceSelector')) return false;
    return isOpen(path) && !/k8s(Allow|Deny)Namespaces$/.test(path) ? !isOn(values, RECENT, path) : values(path);
  };
}

/** A finding stays an error only if it is one under every result. Those after the first `real` only soften. */
function agreed(results: readonly [CheckResult, ...CheckResult[]], real: number): CheckResult {
  const [first] = results;
  const errors = results.map(
    ({ findings }) => new Set(findings.filter(({ severity }) => severity === 'error').map(keyOf)),
  );
  const found = groupBy(
    results.slice(0, real).flatMap(({ findings }, index) => findings.map((each) => ({ each, index }))),
    ({ each }) => keyOf(each),
  );
  const findings = [...found].flatMap(([key, all]) =>
    all
      .filter(({ index }) => index === all[0].index)
      .map(({ each }): CheckedFinding =>
        each.severity === 'error' && !errors.every((keys) => keys.has(key))
          ? { ...each, severity: 'warning', message: `${each.message} That depends on Consul's values.` }
          : each,
      ),
  );
  return { ...first, findings, meshWorkloads: Math.max(...results.slice(0, real).map((each) => each.meshWorkloads)) };
}

function keyOf({ reason, subject, file, rendering }: CheckedFinding): string {
  return JSON.stringify([reason, describeSubject(subject), file, rendering]);
}

function describe(stated: StatedInstallation): string {
  const installation = new Installation(stated);
  const state = (flag: string): string => (installation.isOn(flag) ? 'on' : 'off');
  return listOf([
    ...(installation.version ? [`consul-k8s ${formatVersion(installation.version)}`] : []),
    `ACLs ${installation.flag('acl-auth-method') ? 'on' : 'off'}`,
    `injection by default ${state('default-inject')}`,
    `the transparent proxy ${state('default-enable-transparent-proxy')}`,
  ]);
}
