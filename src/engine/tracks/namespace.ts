import type { KubeClient } from '../../kube/client.ts';
import { Owners } from '../../inputs/owners.ts';
import type { Version } from '../../model/annotations.ts';
import type { ServiceAction } from '../../model/problem.ts';
import type { Instance } from '../../model/instance.ts';
import type { Service } from '../../model/service.ts';
import { ServiceRepair } from '../../modules/services/repair.ts';
import type { Namespace } from '../../model/namespace.ts';
import type { ClusterView } from '../../model/rule.ts';
import { nameHolderAmong, surveyNamespace } from '../../modules/services/evaluate.ts';
import type { Cluster } from '../cluster.ts';
import type { Track } from '../reconciler.ts';

/** Workloads are not watched, so what was read of them is reused only briefly. */
const OWNERS_KEPT_MS = 3000;
/** For what we can only learn by asking again: a Job's end, a corrected template, a look-up that failed. */
const OWNERS_POLL_MS = 30_000;

export interface NamespaceTrackOptions {
  readonly namespace: string;
  readonly client: KubeClient;
  readonly cluster: Cluster;
  readonly instance: string;
  readonly consulK8sVersion: Version | undefined;
  readonly foreign: () => readonly Instance[];
  readonly onDeleting: (service: Service) => void;
}

export function namespaceTrack(options: NamespaceTrackOptions): Track<ServiceAction> {
  const { namespace, client, cluster } = options;
  const clusterView = (): ClusterView => {
    let foreign: readonly Instance[] | undefined;
    return {
      recentlyDeleted: cluster.recentlyDeleted(namespace),
      foreign: () => (foreign ??= options.foreign()),
      nameHolder: nameHolderAmong(() => cluster.namespaceNames().map((name) => cluster.namespace(name))),
    };
  };
  let lookUps: { owners: Owners; expires: number } | undefined;
  let lastView: Namespace | undefined;
  let delay = Infinity;
  return {
    repair: 'services',
    namespace,
    inputs: cluster.inputs('pods', 'services'),
    pace: { batch: 25, intervalMs: 0 },
    repairer: new ServiceRepair({ ...options, clusterView }),
    async survey() {
      const started = Date.now();
      const reused = lookUps && started < lookUps.expires ? lookUps : undefined;
      const owners = reused?.owners ?? new Owners(client);
      const view = cluster.namespace(namespace);
      const problems = await surveyNamespace(view, owners, clusterView());
      // Kept longer when they took long to make, so that a thousand look-ups are not repeated for every batch.
      const expires = reused?.expires ?? Date.now() + OWNERS_KEPT_MS + 10 * (Date.now() - started);
      lookUps = owners.size > 0 ? { owners, expires } : undefined;
      // A pass that went by old look-ups, or by news that a workload may be about to follow, gets a second look.
      const secondLook = lookUps && (reused || view !== lastView);
      delay = secondLook ? expires - Date.now() : lookUps ? OWNERS_POLL_MS : Infinity;
      lastView = view;
      return problems;
    },
    afterwards: () => Promise.resolve(delay),
  };
}
