// Whether the target goes with the Consul and the Kubernetes that it would meet.
import { KNOWN_CONSUL_BUGS, LINES, LONG_TERM_CONSUL, type ReleaseLine } from '../../consul-k8s/changes.ts';
import {
  formatVersion,
  hasFeature,
  lineOf,
  minorOf,
  parseVersion,
  predates,
  versionOf,
  type Version,
} from '../../consul-k8s/releases.ts';
import { isSet } from '../../consul-k8s/values.ts';
import type { Upgrade } from '../../model/mesh/upgrade.ts';
import { unique } from '../../util/collections.ts';
import { releaseSubject, valueSubject, type UpgradeConcern } from './concern.ts';

const CONSUL_LINES = unique(LINES.map(({ consul }) => consul));
const CONSUL_IMAGES = ['server.image', 'global.image'];

/** Consul's servers know the state and the protocol of this many earlier lines. */
const LONGEST_JUMP = 2;

export function versionsOutOfRange(upgrade: Upgrade): UpgradeConcern[] {
  const [before, after] = [lineOf(upgrade.from), lineOf(upgrade.to)];
  if (!before || !after) return [];
  return [consulOf, kubernetesOf, olderSchemas, pinnedControlPlane].flatMap((rule) => rule(upgrade, before, after));
}

function tagOf(image: unknown): Version | undefined {
  const tag = typeof image === 'string' ? /:v?(\d{1,9}\.\d{1,9})(\.\d{1,9})?[^/:@]*(@|$)/.exec(image) : undefined;
  // A tag of a minor release follows its patches.
  return tag ? parseVersion(`${tag[1]}${tag[2] ?? '.99'}`) : undefined;
}

function consulOf(upgrade: Upgrade, before: ReleaseLine, after: ReleaseLine): UpgradeConcern[] {
  const { values, shown, consul: running, to } = upgrade;
  const path = CONSUL_IMAGES.find((each) => tagOf(values?.(each)));
  const isExternal = isSet((values ?? shown)('externalServers.enabled'));
  const kept = isExternal ? running : path === undefined ? undefined : tagOf(values?.(path));
  if (isExternal && !kept) {
    const message = `consul-k8s ${formatVersion(to)} goes with Consul ${after.consul}, and your servers are external.`;
    return [{ subject: releaseSubject(to), message, first: 'Give --consul-address to have their version checked' }];
  }
  const [old, next] = [running ?? kept ?? versionOf(before.consul), kept ?? versionOf(after.consul)];
  const isEnterprise = CONSUL_IMAGES.some((each) => /enterprise|-ent\b/.test(JSON.stringify(values?.(each) ?? '')));
  const subject = isExternal || !path ? { kind: 'Consul', name: minorOf(next) } : valueSubject(path);
  const bug = kept && formatVersion(old) !== formatVersion(kept) && KNOWN_CONSUL_BUGS[formatVersion(kept)];
  return [
    ...jump(old, next, isEnterprise, upgrade),
    ...(kept && !goesWith(kept, after) && (before.consul !== after.consul || minorOf(old) !== minorOf(kept))
      ? [unpaired(kept, subject, after, upgrade)]
      : []),
    ...(bug
      ? [
          {
            severity: 'error' as const,
            subject,
            message: `Consul ${formatVersion(next)} ${bug}.`,
            first: 'Choose a later patch',
          },
        ]
      : []),
  ];
}

function goesWith([major, minor]: Version, { consul, oldestConsul = consul }: ReleaseLine): boolean {
  return !predates([major, minor, 0], versionOf(oldestConsul)) && !predates(versionOf(consul), [major, minor, 0]);
}

function unpaired(
  kept: Version,
  subject: UpgradeConcern['subject'],
  line: ReleaseLine,
  { to }: Upgrade,
): UpgradeConcern {
  const lacksDataplane = hasFeature(to, 'dataplane') && predates(kept, [1, 14, 0]);
  return {
    severity: lacksDataplane ? 'error' : 'warning',
    subject,
    message: `consul-k8s ${formatVersion(to)} goes with Consul ${line.consul}, and the servers would run ${minorOf(kept)}.${lacksDataplane ? ' Its sidecars cannot connect to a Consul before 1.14.' : ''}`,
    first: `First take the servers to Consul ${line.consul}`,
  };
}

function jump(old: Version, next: Version, isEnterprise: boolean, { to }: Upgrade): UpgradeConcern[] {
  const [start, end] = [CONSUL_LINES.indexOf(minorOf(old)), CONSUL_LINES.indexOf(minorOf(next))];
  const lines = start < 0 || end < 0 ? (next[0] - old[0]) * 100 + next[1] - old[1] : end - start;
  const subject = releaseSubject(to);
  const step = `Consul's servers would go from ${minorOf(old)} ${lines < 0 ? 'back ' : ''}to ${minorOf(next)}`;
  const isLongTerm = isEnterprise && [old, next].every((each) => LONG_TERM_CONSUL.includes(minorOf(each)));
  if (Math.abs(lines) <= (isLongTerm ? LONGEST_JUMP + 1 : LONGEST_JUMP)) {
    const message = `${step}, and a server may not read what a later one wrote.`;
    return lines < 0 ? [{ subject, message, first: 'Have the snapshot from before the upgrade at hand' }] : [];
  }
  const stop = LINES.findLast(({ consul }) => consul === CONSUL_LINES[start + Math.sign(lines) * LONGEST_JUMP]);
  return [
    {
      severity: 'error',
      subject,
      message: `${step}, and may cross at most ${LONGEST_JUMP} release lines at a time.`,
      first: `First go to ${stop && start >= 0 ? `consul-k8s ${stop.last}, with Consul ${stop.consul}` : 'a release in between'}`,
    },
  ];
}

function kubernetesOf(
  { kubernetes, to }: Upgrade,
  before: ReleaseLine,
  { needs = 0, tested }: ReleaseLine,
): UpgradeConcern[] {
  if (!kubernetes) return [];
  const [, minor] = kubernetes;
  const subject = { kind: 'Kubernetes', name: minorOf(kubernetes) };
  const target = `consul-k8s ${formatVersion(to)}`;
  if (minor < needs) {
    const message = `The chart of ${target} installs only on Kubernetes 1.${needs} or later.`;
    return [{ severity: 'error', subject, message, first: 'First upgrade Kubernetes' }];
  }
  const distance = ([least, most]: readonly [number, number]): number => Math.max(least - minor, minor - most, 0);
  // A cluster that is as far out today has shown that it works.
  if (!tested || distance(tested) <= (before.tested ? distance(before.tested) : minor < tested[0] ? 0 : Infinity))
    return [];
  return [
    {
      severity: 'warning',
      subject,
      message: `${target} was tested on Kubernetes 1.${tested[0]} to 1.${tested[1]}.`,
      first:
        minor < tested[0]
          ? 'First upgrade Kubernetes, or try the step on a copy of the cluster'
          : 'First try the step on a copy of the cluster',
    },
  ];
}

function olderSchemas({ from, to }: Upgrade): UpgradeConcern[] {
  if (!predates(to, [from[0], from[1], 0])) return [];
  const message =
    'The older CRDs drop the fields that they do not know, with no word, and an upgrade does not restore them.';
  return [
    { subject: releaseSubject(to), message, first: 'Save your config entries, and look for fields that are newer' },
  ];
}

function pinnedControlPlane({ values, to }: Upgrade): UpgradeConcern[] {
  return ['global.imageK8S', 'connectInject.image'].flatMap((path) => {
    const pinned = tagOf(values?.(path));
    if (!pinned || minorOf(pinned) === minorOf(to)) return [];
    return {
      severity: 'error',
      subject: valueSubject(path),
      message: `Your values keep consul-k8s at ${minorOf(pinned)}, which may not know the flags that the chart of ${formatVersion(to)} gives it.`,
      first: `First change the tag in ${path} to ${formatVersion(to)}`,
    };
  });
}
