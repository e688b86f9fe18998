// What only the command line can give.
import type { ChartValues } from '../consul-k8s/values.ts';
import type { Upgrade } from '../model/mesh/upgrade.ts';
import { Absent } from '../util/errors.ts';
import type { Declared, Source } from './source.ts';

function notInCluster(): never {
  throw new Absent('Only the command line can give this.');
}

const GIVEN = { permissions: [], onRequest: true, watch: notInCluster, read: notInCluster };

/** A check that needs this source runs only on files. */
export const FILES: Source<Declared> = {
  ...GIVEN,
  name: 'files',
  title: 'the files',
  declared: (manifests) => manifests,
};

/** A check that needs this source runs only with --upgrade-to. */
export const UPGRADE: Source<Upgrade> = { ...GIVEN, name: 'upgrade', title: 'the upgrade' };

/** One release of Consul's chart, in a repository or by --consul-values. */
export const CONSUL_VALUES: Source<{
  readonly values: ChartValues;
  readonly keysAt: (path: readonly string[]) => string[];
}> = { ...GIVEN, name: 'values', title: "Consul's values" };
