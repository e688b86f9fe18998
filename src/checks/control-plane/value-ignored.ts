import { ALL_CHANGES } from '../../consul-k8s/changes.ts';
import { hasChange } from '../../consul-k8s/releases.ts';
import { isSet, VALUES_READ } from '../../consul-k8s/values.ts';
import { clusterCheck, type Observation } from '../../engine/check.ts';
import { CONSUL_VALUES } from '../../sources/files.ts';
import { groupBy, unique } from '../../util/collections.ts';
import { isSlip } from '../../util/slips.ts';
import { valueSubject } from '../upgrade/concern.ts';

/** Other charts have these, so people write them here. */
const LOOK_ALIKES = {
  'global.acls.enabled': 'global.acls.manageSystemACLs',
  'connectInject.transparentProxy.enabled': 'connectInject.transparentProxy.defaultEnabled',
};

export const valueIgnored = clusterCheck({
  reason: 'ValueIgnored',
  summary: "In files, Consul's values have a key that its chart does not read.",
  severity: 'warning',
  alerts: { error: false, warning: false },
  needs: [CONSUL_VALUES],
  find(view) {
    const { values, keysAt } = view.get(CONSUL_VALUES);
    const { consulK8sVersion: version } = view.settings;
    const changes = ALL_CHANGES.filter((change) => !version || hasChange(version, change));
    const gone = changes.flatMap(({ since: [release], gone: paths = {} }) =>
      Object.entries(paths).flatMap(([path, [, instead]]) =>
        isSet(values(path))
          ? ignored(path, `From consul-k8s ${release}, the chart does not read ${path}.`, instead)
          : [],
      ),
    );
    const slips = VALUES_READ.flatMap((path) =>
      path.split('.').flatMap((meant, depth, keys) => {
        const above = keys.slice(0, depth);
        const near = unique(keysAt(above)).filter((key) => isSlip(key, meant));
        return near.map((key) => [[...above, key].join('.'), [...above, meant].join('.')] as const);
      }),
    );
    const mistaken = [...slips, ...Object.entries(LOOK_ALIKES).filter(([path]) => isSet(values(path)))];
    return [
      ...gone,
      ...[...groupBy(mistaken, ([path]) => path).values()].map(([[path, meant]]) =>
        ignored(path, `The chart does not read ${path}, so it has no effect.`, `Write ${meant}`),
      ),
    ];
  },
});

function ignored(path: string, message: string, instead: string): Observation<never> {
  return { subject: valueSubject(path), message, advice: [`${instead}.`] };
}
