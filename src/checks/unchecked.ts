// How a check says that it could not see all that it judges.
import type { Notes } from '../engine/check.ts';
import type { CustomResources } from '../sources/kubernetes/custom-resources/index.ts';
import type { Listed } from '../sources/kubernetes/kinds.ts';
import type { Result } from '../util/result.ts';
import { listOf } from '../util/text.ts';

/** Lists the reason as unchecked, if part of a source of several kinds was not read. */
export function skipUnlisted({ refused, malformed }: Listed<unknown>, place: string, { skip }: Notes): void {
  if (refused.length > 0) skip(`Listing ${listOf(refused)} in ${place} is not granted.`);
  if (malformed.length > 0) skip(`${listOf(malformed)} cannot be read.`);
}

export function skipUnjudged(resources: CustomResources, notes: Notes): void {
  skipUnlisted(resources, "Consul's API group and the Gateway API", notes);
  for (const why of resources.unjudged) notes.skip(why);
}

/** Lists the reason as unchecked, if a lookup has failed. */
export function readOrSkip<T>(read: Result<T>, what: string, { skip }: Notes): T | undefined {
  return read.known ? read.value : skip(`${what} cannot be read: ${read.why}`);
}
