import PQueue from 'p-queue';
import type { KubeClient } from '../../kube/client.ts';
import { Owners } from '../../inputs/owners.ts';
import { readPod } from '../../inputs/pod-read.ts';
import { canonicalAddress } from '../../model/catalog.ts';
import { groupBy } from '../../util/collections.ts';
import type { Problem, InstanceAction, BlastRadius } from '../../model/problem.ts';
import type { Instance } from '../../model/instance.ts';
import type { Pod } from '../../model/pod.ts';
import { ghostInstance, isGone, suspectsIn, type InstancesView, type PodRead, type Suspect } from './ghost-instance.ts';
import { controllerStalled, isWidespread, podsNotRegistered } from './pod-not-registered.ts';

export interface GhostSurvey {
  /** Undefined trusts the cache's word that the Pod is absent. */
  readonly read: (suspect: Suspect) => Promise<PodRead | undefined>;
  /** For a view of only some nodes: the blastRadius over all of them. */
  readonly blastRadius?: BlastRadius;
}

/** Asks the API server about each Pod that our cache lacks, then runs the rule. */
export async function surveyGhosts(
  view: InstancesView,
  survey: GhostSurvey,
): Promise<{ problems: Problem<InstanceAction>[]; blastRadius: BlastRadius }> {
  const { suspects, registered } = suspectsIn(view);
  const reads = await new PQueue({ concurrency: 8 }).addAll(
    suspects.map((suspect) => async () => ({ suspect, read: await survey.read(suspect) })),
  );
  const ghosts = reads.filter(({ suspect, read }) => !read?.known || isGone(suspect, read));
  const affected = ghosts.filter(({ suspect }) => suspect.ownership === 'ours' && suspect.node.virtual).length;
  const blastRadius = survey.blastRadius ?? { affected, of: registered };
  return { problems: ghosts.map(({ suspect, read }) => ghostInstance(suspect, read, blastRadius, view)), blastRadius };
}

export function readDirectly(client: KubeClient): GhostSurvey['read'] {
  return ({ instances: [{ namespace, pod }] }) => readPod(client, namespace, pod);
}

/** For reporting. Another cluster's thousands of Pods cost no reads, and a Pod that is gone is asked for once. */
export function readSparingly(client: KubeClient): GhostSurvey['read'] {
  const gone = new WeakMap<Instance, PodRead>();
  return async (suspect) => {
    if (suspect.ownership !== 'ours') return undefined;
    const [instance] = suspect.instances;
    const read = gone.get(instance) ?? (await readPod(client, instance.namespace, instance.pod));
    if (isGone(suspect, read)) gone.set(instance, read);
    else gone.delete(instance);
    return read;
  };
}

/** Built on first use, which a catalog with no suspect never gets to. */
export function podIndex(pods: () => readonly Pod[]): InstancesView['pods'] {
  let index: ReturnType<InstancesView['pods']> | undefined;
  return () => {
    if (index) return index;
    const present = pods().filter(({ state }) => state !== 'finished');
    const atAddress = groupBy(present, ({ address }) => (address?.includes(':') ? canonicalAddress(address) : address));
    return (index = { withUid: new Set(present.map(({ uid }) => uid)), atAddress });
  };
}

export async function surveyUnregistered(client: KubeClient, pods: readonly Pod[]): Promise<Problem<never>[]> {
  if (isWidespread(pods)) return [controllerStalled(pods)];
  const owners = new Owners(client);
  return podsNotRegistered(await Promise.all(pods.map(async (pod) => [pod, await owners.workloadOf(pod)] as const)));
}
