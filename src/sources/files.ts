// What only the command line can give.
import type { UnquotedValue } from '../model/kubernetes/foreseen.ts';
import type { Upgrade } from '../model/mesh/upgrade.ts';
import { Absent } from '../util/errors.ts';
import type { Source } from './source.ts';

function notInCluster(): never {
  throw new Absent('Only the command line can give this.');
}

const GIVEN = { permissions: [], onRequest: true, watch: notInCluster, read: notInCluster };

/** A check that needs this source runs only on files. */
export const FILES: Source<{ readonly unquoted: readonly UnquotedValue[] }> = {
  ...GIVEN,
  name: 'files',
  title: 'the files',
  declared: (manifests) => manifests,
};

/** A check that needs this source runs only with --upgrade-to. */
export const UPGRADE: Source<Upgrade> = { ...GIVEN, name: 'upgrade', title: 'the upgrade' };
