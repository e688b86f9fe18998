// Parsers of option values. Each returns a value or throws a sentence that says what would do.
import { InvalidArgumentError } from 'commander';
import { REPAIRS } from '../../api/problem.ts';
import { lastPatchOf, parseVersion, versionOf, type Version } from '../../consul-k8s/releases.ts';
import { unique } from '../../util/collections.ts';
import { parseBool, quoted } from '../../util/text.ts';

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const MAX_DURATION_MS = 24 * 3_600_000;

/** Go's spelling, as Kubernetes users know it. Milliseconds come out. */
export function parseDuration(text: string): number {
  if (text === '0') return 0;
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?)(ms|s|m|h)/gy)];
  const total = parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? NaN), 0);
  if (text === '' || parts.map(([part]) => part).join('') !== text || !(total <= MAX_DURATION_MS)) {
    throw new InvalidArgumentError('Give a duration of up to 24h with its unit, such as 500ms, 20s or 1m30s.');
  }
  return total;
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** A DNS label, so that it is safe as an object's name, as a label's value and in a selector. */
export function parseName(text: string): string {
  if (text.length <= 63 && /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError(`${quoted(text)} is not a name: use up to 63 lower-case letters, digits and hyphens.`);
}

/** An empty list is an error: an unset shell variable must not come to mean every namespace. */
export function parseNames(text: string, earlier: readonly string[] = []): string[] {
  return unique([...earlier, ...text.split(',').map((name) => parseName(name.trim()))]);
}

/** False for `0`, which turns the server off, as in controller-runtime. */
export function parseBindAddress(text: string): { host: string | undefined; port: number } | false {
  if (text === '0') return false;
  const [, bracketed, plain, port] = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new InvalidArgumentError('Give HOST:PORT, :PORT, or 0 for none.');
  return { host: bracketed ?? (plain || undefined), port: Number(port) };
}

export function parseBoolean(text: string): boolean {
  const value = parseBool(text);
  if (value === undefined) throw new InvalidArgumentError('Give true or false.');
  return value;
}

export function parseRelease(text: string): Version {
  const version = parseVersion(text);
  if (!version) throw new InvalidArgumentError('Give a whole version, such as 1.9.11.');
  return version;
}

/** A minor release stands for its last patch. */
export function parseLooseRelease(text: string): Version {
  const written = text.trim().toLowerCase();
  const [, minor] = /^v?(\d+\.\d+)(\.[x*])?$/.exec(written) ?? [];
  const version = minor ? lastPatchOf(versionOf(minor)) : parseVersion(written);
  if (!version) throw new InvalidArgumentError('Give a version of consul-k8s, such as 1.9 or 1.9.11.');
  return version;
}

export function parseMarker(text: string): { key: string; value: string } {
  const [, key, value] = /^([\w-]+)=(.+)$/.exec(text) ?? [];
  // Every cluster's virtual nodes have synthetic-node, so it would claim them all.
  if (key && value && key !== 'synthetic-node') return { key, value };
  throw new InvalidArgumentError(
    "Give KEY=VALUE, as set for this cluster alone in consul-k8s's connectInject.consulNode.meta.",
  );
}

export function parseNamespaced(text: string): { namespace: string; name: string } {
  const [, namespace, name] = /^([a-z\d-]+)\/([a-z\d][a-z\d.-]*)$/.exec(text) ?? [];
  if (namespace && name) return { namespace, name };
  throw new InvalidArgumentError('Give NAMESPACE/NAME.');
}

export function someOf<T extends string>(choices: readonly T[]): (text: string) => T[] {
  return (text) => {
    const words = text.split(',').map((word) => word.trim());
    const chosen = choices.filter((choice) => words.includes(choice));
    if (text === 'none' || chosen.length === new Set(words).size) return chosen;
    throw new InvalidArgumentError(`Give any of ${choices.join(', ')}, separated by commas; or none.`);
  };
}

export const parseRepairs = someOf(REPAIRS);
