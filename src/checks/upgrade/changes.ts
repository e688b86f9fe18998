// The rows of the table of changes that a step crosses.
import type { Severity } from '../../api/finding.ts';
import type { NewDefault, Risk } from '../../consul-k8s/changes.ts';
import { crossings, formatVersion, hasFeature, type CrossedChange } from '../../consul-k8s/releases.ts';
import { holds, isOn, isSet, type ChartValues } from '../../consul-k8s/values.ts';
import { namesConsul } from '../../model/kubernetes/custom-resource.ts';
import type { Upgrade } from '../../model/mesh/upgrade.ts';
import { valueAt, valuesAt } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { releaseSubject, valueSubject, type UpgradeConcern } from './concern.ts';

export function changesCrossed(upgrade: Upgrade): UpgradeConcern[] {
  return crossings(upgrade.from, upgrade.to).flatMap((change) => [
    ...(change.defaults ?? []).flatMap((each) => newDefault(each, change, upgrade) ?? []),
    ...(change.gained ? goneValues(change, upgrade) : []),
    ...(change.risks ?? []).flatMap((each) =>
      Boolean(each.back) === change.gained ? [] : (risk(each, change, upgrade) ?? []),
    ),
  ]);
}

/** A release does not show whether it has a value by default. So what the step changes the default of is taken as unset. */
function likelyValues({ values, shown, from, to }: Upgrade): ChartValues {
  const changing = crossings(from, to).flatMap(({ defaults = [], gained }) =>
    defaults.flatMap(({ value, before, after }) => (shown(value) === (gained ? before : after) ? value : [])),
  );
  return values ?? ((path) => (changing.includes(path) ? undefined : shown(path)));
}

/** What rests on values that were not given only warns. */
function softened(severity: Severity | undefined, { values }: Upgrade): Severity | undefined {
  return severity && (values ? severity : 'warning');
}

function newDefault(row: NewDefault, { gained, release }: CrossedChange, upgrade: Upgrade): UpgradeConcern | undefined {
  const { values, shown, from, to } = upgrade;
  const [old, next] = gained ? [row.before, row.after] : [row.after, row.before];
  const mayBeUnset = values ? values(row.value) === undefined : (shown(row.value) ?? old) === old;
  if (!mayBeUnset || !holds(likelyValues(upgrade), to, row.if)) return undefined;
  const [severity, effect] = (gained ? row.up : row.down) ?? [];
  const [was, becomes] = [[old, from] as const, [next, to] as const].map(([value, version]) =>
    value === '-' ? isOn(likelyValues(upgrade), version, row.value) : value,
  );
  if (was === becomes) return undefined;
  const unset = values ? 'your values do not set it' : 'your values may not set it';
  return {
    severity: values || shown(row.value) !== undefined ? softened(severity, upgrade) : undefined,
    subject: valueSubject(row.value),
    message: `${gained ? 'From' : 'Before'} consul-k8s ${formatVersion(release)}, ${row.value} defaults to ${becomes} and not ${was}, and ${unset}.${effect ? ` ${effect}` : ''}`,
    first: `To keep what you have, first set ${row.value}: ${was}`,
  };
}

function goneValues({ gone = {}, release }: CrossedChange, { values }: Upgrade): UpgradeConcern[] {
  return Object.entries(gone)
    .filter(([path]) => isSet(values?.(path)))
    .map(([path, [severity, first]]) => ({
      severity,
      subject: valueSubject(path),
      message: `From consul-k8s ${formatVersion(release)}, the value ${path} is gone, and your values set it.`,
      first,
    }));
}

function risk(row: Risk, { release }: CrossedChange, upgrade: Upgrade): UpgradeConcern | undefined {
  const { kinds, consuls, everyWorkload, back } = row;
  const objects = upgrade.objects
    .filter(({ kind, fields }) => kinds?.includes(kind) && (consuls === undefined || consuls === isConsuls(fields)))
    .map(({ kind, fields }) => `${kind} ${nameOf(fields)}`);
  const touched = everyWorkload ? upgrade.workloads : objects;
  if (!holds(likelyValues(upgrade), upgrade.to, row.if) || ((kinds || everyWorkload) && touched.length === 0))
    return undefined;
  return {
    // An object that is there is proof enough.
    severity: kinds || !row.if ? row.harm : softened(row.harm, upgrade),
    subject: releaseSubject(release),
    message: `${back ? 'Before' : 'From'} consul-k8s ${formatVersion(release)}: ${row.what}.${touched.length > 0 ? ` That touches ${listOf(touched)}.` : ''}`,
    first: row.first,
  };
}

function isConsuls(fields: unknown): boolean {
  return ['controllerName', 'gatewayClassName'].some((key) => namesConsul(valuesAt(fields, `spec.${key}`).join()));
}

function nameOf(fields: unknown): string {
  const parts = ['namespace', 'name'].map((key) => valueAt(fields, ['metadata', key]));
  return parts.filter((each) => typeof each === 'string').join('/');
}

/** A rollback from the dataplane brings client agents back, each with a new ID under its old name. */
export function returningAgents(upgrade: Upgrade): UpgradeConcern[] {
  const { from, to, values, shown, agentNodes = [], workloads } = upgrade;
  if (!hasFeature(from, 'dataplane') || hasFeature(to, 'dataplane')) return [];
  const likely = likelyValues(upgrade);
  const subject = valueSubject('client.enabled');
  const touched = workloads.length > 0 ? ` That touches ${listOf(workloads)}.` : '';
  const replace = 'Every mesh Pod must then be replaced, since its sidecar is the dataplane.';
  if (!isOn(likely, to, 'client.enabled')) {
    const message = `Before consul-k8s 1.0.0 a Pod registers through the client agent on its Node, and your values turn those off.${touched}`;
    return [{ severity: 'error', subject, message, first: 'First set client.enabled: true' }];
  }
  if (shown('client.enabled') === true || values?.('client.dataDirectoryHostPath'))
    return [{ subject, message: replace, first: 'Plan for that' }];
  const rows = agentNodes.length > 0 ? `still has ${listOf(agentNodes)}` : 'may still have their names';
  return [
    {
      severity: 'error',
      subject,
      message: `Before consul-k8s 1.0.0, client agents run again, and they come back with new IDs. The catalog ${rows} under the old ones, and discovery then hands out the old addresses. ${replace}${touched}`,
      first:
        "First deregister the catalog's nodes of the old agents, or let meshhealth replace them: it needs Consul's address and repair.nodes",
    },
  ];
}
