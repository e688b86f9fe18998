// Where each branch of a call ends: at which target, after failover, and at which Pods.
import { branchesOf, type Branch, type Chain, type ChainTarget, type MeshEndpoint } from '../../model/calls/chain.ts';
import type { CallPod } from '../../model/calls/ends.ts';
import { isEntryAt } from '../../model/mesh/entries.ts';
import { ownershipIn } from '../../model/mesh/ownership.ts';
import { MESH_ENDPOINTS } from '../../sources/consul/chains.ts';
import { DETOURS, isDiverted } from '../../sources/consul/config-entries.ts';
import { NODES } from '../../sources/kubernetes/nodes.ts';
import { known, unknown, type Result } from '../../util/result.ts';
import { Store } from '../../util/store.ts';
import { crossingTo, placed, type Crossing } from './places.ts';
import { podAt, PODS_READ, SERVICE_READ, type Tracing } from './tracing.ts';

export interface FarEnd {
  readonly endpoint: MeshEndpoint;
  /** This cluster has no such Pod: `gone` where the entry is proved to be this cluster's, and else `elsewhere`. */
  readonly pod: CallPod | 'gone' | 'elsewhere' | undefined;
}

export interface Leg {
  readonly branch: Branch;
  /** The first that has a passing instance, or else the one that is meant. */
  readonly target: ChainTarget;
  readonly failedOver: boolean;
  /** Set if it is in a peer or another datacenter. */
  readonly crossing?: Crossing;
  readonly endpoints: Result<readonly MeshEndpoint[]>;
  /** Some of the passing ones. */
  readonly ends: readonly FarEnd[];
}

export function isPassing({ endpoints }: Pick<Leg, 'endpoints'>): boolean {
  return endpoints.known && endpoints.value.some(({ passing }) => passing);
}

export function farPodsOf(legs: readonly Leg[]): (FarEnd & { readonly pod: CallPod; readonly leg: Leg })[] {
  return legs.flatMap((leg) =>
    leg.ends.flatMap(({ endpoint, pod }) => (typeof pod === 'object' ? { endpoint, pod, leg } : [])),
  );
}

/** `only` is the address of the one instance that is dialled. */
export async function legsOf(chain: Chain, only: string | undefined, tracing: Tracing): Promise<Leg[]> {
  const path = tracing.dialled.http?.path;
  const legs = await Promise.all(branchesOf(chain.start, path).map((branch) => legOf(branch, only, tracing)));
  // A service that is only a name for its routes has no instance of its own, and is never meant to get the rest.
  const isUnused = ({ branch, endpoints }: Leg): boolean =>
    path === undefined &&
    branch.route === 'rest' &&
    !branch.targets[0].subset &&
    branch.weight === 100 &&
    endpoints.known &&
    endpoints.value.length === 0;
  return legs.every(isUnused) ? legs : legs.filter((leg) => !isUnused(leg));
}

async function legOf(branch: Branch, only: string | undefined, tracing: Tracing): Promise<Leg> {
  const [meant, ...failover] = branch.targets;
  let [found, failedOver] = [await lookAt(meant, only, tracing), false];
  for (const target of failover) {
    if (isPassing(found)) break;
    const next = await lookAt(target, only, tracing);
    const mayPass = !next.endpoints.known && !next.crossing?.hostless;
    if (isPassing(next) || mayPass) [found, failedOver] = [next, true];
  }
  const { crossing, endpoints } = found;
  const passing = endpoints.known && !crossing ? endpoints.value.filter((each) => each.passing) : [];
  const ends = await Promise.all(passing.slice(0, PODS_READ).map((each) => endOf(each, tracing)));
  return { branch, ...found, failedOver, ends };
}

async function lookAt(
  given: ChainTarget,
  only: string | undefined,
  tracing: Tracing,
): Promise<Pick<Leg, 'target' | 'crossing' | 'endpoints'>> {
  if (given.foreign)
    return { target: given, endpoints: unknown('it is a query, or in another Consul namespace or partition') };
  const target = await placed(given, tracing);
  const crossing = await crossingTo(target, tracing);
  const endpoints = crossing?.hostless ? unknown(crossing.detail) : await endpointsAt(target, only, tracing);
  return { target, crossing, endpoints };
}

async function endpointsAt(
  target: ChainTarget,
  only: string | undefined,
  { look }: Tracing,
): Promise<Leg['endpoints']> {
  const endpoints = await look(MESH_ENDPOINTS, target, SERVICE_READ);
  if (!endpoints.known) return endpoints;
  // A call to one Pod goes there whatever its checks say.
  if (only) return known(endpoints.value.flatMap((each) => (each.address === only ? { ...each, passing: true } : [])));
  if (isPassing({ endpoints })) return endpoints;
  const detours = await look(DETOURS, undefined, SERVICE_READ);
  const leaves = target.external || (detours.known && isDiverted(target.name, detours.value));
  return leaves ? unknown('none here, and calls can go to a sameness group or a Lambda') : endpoints;
}

async function endOf(endpoint: MeshEndpoint, { look, get, settings }: Tracing): Promise<FarEnd> {
  const { instance, node } = endpoint;
  const read = instance && (await podAt({ ...instance, name: instance.pod }, look));
  if (!instance || !read?.known) return { endpoint, pod: undefined };
  const pod = read.value;
  if (pod && !pod.finished && isEntryAt(instance, node, pod.mesh ?? pod)) return { endpoint, pod };
  const hosts = await get(NODES).catch(() => undefined);
  const instances = { nodes: new Store([]), readAt: () => 0, unreadable: new Map() };
  const isOurs = ownershipIn({ pods: undefined, hosts, instances, settings })(node, instance) === 'ours';
  return { endpoint, pod: isOurs ? 'gone' : 'elsewhere' };
}
