import type { ConsulClient } from '../../consul/client.ts';
import type { InstanceWatch } from '../../inputs/instance-watch.ts';
import type { InputStatus } from '../../util/input-status.ts';
import type { Logger } from '../../util/log.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { InstanceAction, BlastRadius } from '../../model/problem.ts';
import { catalogNamesOf } from '../../model/instance.ts';
import type { Pod } from '../../model/pod.ts';
import { InstanceRepair } from '../../modules/registration/repair.ts';
import type { InstancesView } from '../../modules/registration/ghost-instance.ts';
import { unregisteredPods } from '../../modules/registration/pod-not-registered.ts';
import { readSparingly, surveyGhosts, surveyUnregistered } from '../../modules/registration/evaluate.ts';
import type { Cluster } from '../cluster.ts';
import type { Track } from '../reconciler.ts';

/** A failed read of a Pod is tried again this soon. */
const RETRY_MS = 5000;

export interface InstancesTrackOptions {
  readonly kube: KubeClient;
  readonly consul: ConsulClient;
  readonly watch: InstanceWatch;
  readonly catalog: InputStatus;
  readonly cluster: Cluster;
  readonly view: () => InstancesView;
  /** How long a Pod may go without an entry. */
  readonly graceMs: number;
  readonly log: Logger;
}

export function instancesTrack(options: InstancesTrackOptions): Track<InstanceAction> {
  const { kube, watch, cluster, view, graceMs } = options;
  const read = readSparingly(kube);
  let blastRadius: BlastRadius = { affected: 0, of: 0 };
  /** By UID. Each Pod is timed by itself, since in a busy workload some Pod is always new. */
  let dueAt = new Map<string, number>();
  let delay = Infinity;

  /** The Pods whose node was read after their grace ran out, and still had no entry for them. */
  const overdue = (): Pod[] => {
    const now = Date.now();
    const absent = unregisteredPods(
      cluster.pods.all(),
      watch.nodes,
      (name) => cluster.namespace(name),
      options.consul.namespace,
    );
    dueAt = new Map(absent.map(({ uid }) => [uid, dueAt.get(uid) ?? now + graceMs]));
    return absent.filter(({ uid, nodeName = '' }) => {
      const due = dueAt.get(uid) ?? now;
      const places = catalogNamesOf(nodeName);
      if (watch.readAt(places) >= due) return true;
      if (now >= due) watch.request(places);
      else delay = Math.min(delay, due - now);
      return false;
    });
  };

  return {
    repair: 'instances',
    inputs: [...cluster.inputs(), options.catalog, watch.status],
    pace: { batch: 10, intervalMs: 1000 },
    repairer: new InstanceRepair({ ...options, blastRadius: () => blastRadius }),
    async survey() {
      const ghosts = await surveyGhosts(view(), { read });
      blastRadius = ghosts.blastRadius;
      delay = ghosts.problems.some(({ plan }) => plan && !plan.action) ? RETRY_MS : Infinity;
      return [...ghosts.problems, ...(await surveyUnregistered(kube, overdue()))];
    },
    afterwards(unconfirmed) {
      watch.request(unconfirmed.flatMap(({ finding }) => finding?.node ?? []));
      return Promise.resolve(delay);
    },
  };
}
