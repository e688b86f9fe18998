// The release that a person names.
import { InvalidArgumentError } from 'commander';
import { LINES } from '../../../consul-k8s/changes.ts';
import { lineOf, minorOf, predates, versionOf, type Version } from '../../../consul-k8s/releases.ts';
import { parseLooseRelease } from '../../shared/values.ts';

const NEWEST = versionOf(LINES.at(-1)?.last ?? '');

export function parseTarget(text: string): Version {
  const version = parseLooseRelease(text);
  const why = whyUnknown(version);
  if (why) throw new InvalidArgumentError(why);
  return version;
}

/** Nothing can be said of such a release, least of all that it is safe. */
export function whyUnknown(version: Version): string | undefined {
  if (lineOf(version)) return undefined;
  const minor = minorOf(version);
  const shipping = LINES.findLast(({ consul }) => consul === minor);
  if (shipping)
    return `${minor} is a version of Consul. Give that of consul-k8s and its chart: ${minorOf(versionOf(shipping.last))} ships Consul ${minor}.`;
  if (predates(version, versionOf('0.33')))
    return `consul-k8s has no release ${minor}. Until 0.33 the chart had numbers of its own: give the tag of its image consul-k8s, such as 0.26.`;
  return `This meshhealth knows consul-k8s up to ${minorOf(NEWEST)}, and nothing of ${minor}. Check the number, or get a later meshhealth.`;
}
