// The branches of Consul's routers, splitters and resolvers that lead to no instance.
import { branchesOf, type Branch, type ChainTarget } from '../../model/calls/chain.ts';
import { requireCatalogRead } from '../../net/consul/acl.ts';
import type { ConsulClient } from '../../net/consul/client.ts';
import { getOrCreate, groupBy } from '../../util/collections.ts';
import { hasStatus, unknownBecause } from '../../util/errors.ts';
import { known, type Result } from '../../util/result.ts';
import { polled, twiceInGrace } from '../polled.ts';
import type { Source } from '../source.ts';
import { MESH_ENDPOINTS, readChain, readEndpoints } from './chains.ts';
import { isDiverted, readDetours, readRoutes, type Detours } from './config-entries.ts';

/** Of the chains that were sound and have not changed, one poll reads this many, in turn. */
const IN_TURN = 10;

/** By the name of the service that is called. */
export type DeadEnds = ReadonlyMap<string, Result<readonly Branch[]>>;

/** Oldest read first. */
type ChainsRead = Map<string, { readonly version: string; readonly dead: Result<readonly Branch[]> }>;

export const DEAD_ENDS: Source<DeadEnds, undefined> = {
  name: 'upstreams',
  title: "Consul's discovery chains",
  permissions: MESH_ENDPOINTS.permissions,
  optional: true,
  watch({ consul, settings }, changed) {
    const read: ChainsRead = new Map();
    const watching = { name: 'upstreams', everyMs: twiceInGrace(settings), initial: new Map() };
    return polled<DeadEnds>(watching, (signal) => readDeadEnds(consul(), read, signal), changed);
  },
  read: ({ consul }) => readDeadEnds(consul(), new Map()),
};

/** Only the chains of these services, since each takes two requests or more. */
export function deadEndsOf(names: () => Promise<readonly string[]>): Source<DeadEnds> {
  return { ...DEAD_ENDS, read: async ({ consul }) => readDeadEnds(consul(), new Map(), undefined, await names()) };
}

async function readDeadEnds(
  client: ConsulClient,
  read: ChainsRead,
  signal?: AbortSignal,
  only?: readonly string[],
): Promise<DeadEnds> {
  const routes = (await readRoutes(client, signal)).filter(
    ({ Redirect, DefaultSubset, Routes, Splits }) => Redirect || DefaultSubset || Routes?.length || Splits?.length,
  );
  const entries = groupBy(
    routes.filter(({ Name }) => only?.includes(Name) ?? true),
    ({ Name }) => Name,
  );
  for (const name of read.keys()) if (!entries.has(name)) read.delete(name);
  if (entries.size === 0) return new Map();
  await requireCatalogRead(client);

  const isSound = ({ dead }: { dead: Result<readonly Branch[]> }): boolean => dead.known && dead.value.length === 0;
  const inTurn = new Set([...read].flatMap(([name, each]) => (isSound(each) ? name : [])).slice(0, IN_TURN));
  const deadBranches = deadBranchesIn(client, signal);
  for (const [name, own] of entries) {
    const [version, last] = [own.map(({ ModifyIndex }) => ModifyIndex).join(), read.get(name)];
    if (last?.version === version && isSound(last) && !inTurn.has(name)) continue;
    // One chain that does not compile, or whose filter is refused, says nothing of the rest.
    const dead = await deadBranches(name).then(known, (error: unknown) => {
      if (!hasStatus(error, 400, 500)) throw error;
      return unknownBecause(error);
    });
    read.delete(name);
    read.set(name, { version, dead });
  }
  return new Map([...read].flatMap(([name, each]) => (isSound(each) ? [] : [[name, each.dead] as const])));
}

function deadBranchesIn(client: ConsulClient, signal?: AbortSignal): (name: string) => Promise<Branch[]> {
  const answers = new Map<string, Promise<boolean>>();
  let detours: Promise<Detours> | undefined;
  const isEmpty = async (target: ChainTarget): Promise<boolean> => {
    if (target.peer || target.datacenter || target.foreign || target.external) return false;
    const read = async (): Promise<boolean> => (await readEndpoints(client, target, { signal })).length === 0;
    if (!(await getOrCreate(answers, MESH_ENDPOINTS.key(target), read))) return false;
    return !isDiverted(target.name, await (detours ??= readDetours(client, signal)));
  };
  return async (name) => {
    const branches = branchesOf((await readChain(client, { name }, signal)).start);
    const dead: Branch[] = [];
    for (const branch of branches)
      if ((await Promise.all(branch.targets.map(isEmpty))).every(Boolean)) dead.push(branch);
    const isSplit = ({ route }: Branch): boolean =>
      branches.some((each) => each.route === route && !dead.includes(each));
    // A service that is scaled to zero, or is only a name for routes, is no fault of them, unless they split its calls.
    const own = dead.filter((each) => each.targets[0].name === name && !isSplit(each));
    return own.length > 0 && (await isEmpty({ name })) ? dead.filter((each) => !own.includes(each)) : dead;
  };
}
