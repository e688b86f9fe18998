// Versions of consul-k8s, and what lies between two of them.
import { ALL_CHANGES, CHANGES, LINES, type ReleaseChange, type ReleaseLine } from './changes.ts';

export type Version = readonly [major: number, minor: number, patch: number];

export type Feature = keyof typeof CHANGES;

export function parseVersion(text: string | undefined): Version | undefined {
  const match = /^v?(\d+)\.(\d+)\.(\d+)/.exec(text ?? '');
  return match ? [Number(match[1]), Number(match[2]), Number(match[3])] : undefined;
}

/** Of the tables, whose versions may lack the patch. */
export function versionOf(text: string): Version {
  const [major = 0, minor = 0, patch = 0] = text.split('.').map(Number);
  return [major, minor, patch];
}

/** Files are checked as for this, unless something says otherwise. */
export const RECENT = versionOf(LINES.findLast(({ last }) => last.startsWith('1.'))?.last ?? '');

/** A Pod that was injected before 1.0 does not say by which release, and has the version 0.0.0. */
export function formatVersion(version: Version): string {
  return version.some(Boolean) ? version.join('.') : '0.x';
}

export function minorOf([major, minor]: Version): string {
  return `${major}.${minor}`;
}

export function compareVersions([major, minor, patch]: Version, other: Version): number {
  return major - other[0] || minor - other[1] || patch - other[2];
}

export function predates(version: Version, other: Version): boolean {
  return compareVersions(version, other) < 0;
}

const FIRSTS = new Map<readonly string[], Version[]>(
  ALL_CHANGES.flatMap(({ since, until = [] }) => [since, until].map((each) => [each, each.map(versionOf)])),
);

/** Of several releases that each brought a change to their line, the one that counts for this version. */
function firstFor(version: Version, releases: readonly string[]): Version | undefined {
  const firsts = FIRSTS.get(releases) ?? [];
  return firsts.find(([major, minor]) => major === version[0] && minor === version[1]) ?? firsts.at(-1);
}

export function hasChange(version: Version, { since, until = [] }: ReleaseChange): boolean {
  const [first, end] = [firstFor(version, since), firstFor(version, until)];
  return first !== undefined && !predates(version, first) && (!end || predates(version, end));
}

/** Undefined if the version is not known. */
export function hasFeature(version: Version | undefined, feature: Feature): boolean | undefined {
  return version && hasChange(version, CHANGES[feature]);
}

export interface CrossedChange extends ReleaseChange {
  readonly release: Version;
  /** The step brings the change, where a rollback takes it away. */
  readonly gained: boolean;
}

/** The changes that only one end of a step has, oldest first. */
export function crossings(from: Version, to: Version): CrossedChange[] {
  return ALL_CHANGES.flatMap((change) => {
    const gained = hasChange(to, change);
    const release = gained !== hasChange(from, change) && firstFor(gained ? to : from, change.since);
    return release ? { ...change, release, gained } : [];
  }).toSorted((a, b) => compareVersions(a.release, b.release));
}

/** Undefined for a minor release that is not known. */
export function lineOf([major, minor]: Version): ReleaseLine | undefined {
  const start: Version = [major, minor, 0];
  return LINES.find(({ first, last }) => !predates(start, versionOf(first)) && !predates(versionOf(last), start));
}

/** The last patch of a minor release, as far as it is known. */
export function lastPatchOf(version: Version): Version {
  const last = versionOf(lineOf(version)?.last ?? '');
  return minorOf(last) === minorOf(version) ? last : [version[0], version[1], 0];
}
