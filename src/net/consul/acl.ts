// Consul filters what a token may not read out of a list and still answers 200, so a list alone proves no absence.
import * as z from 'zod';
import { describeError, hasStatus, StatusError } from '../../util/errors.ts';
import type { ConsulClient } from './client.ts';
import { isKind } from './reply.ts';

type AclResource = 'node' | 'service' | 'session';

const AUTHORIZE = '/v1/internal/acl/authorize';
const ANONYMOUS = '00000000-0000-0000-0000-000000000002';
/** No rule names it, so only one for every namespace covers it. */
const ANY_NAMESPACE = '0-any-namespace';

const decisions = z.array(z.object({ Allow: z.boolean() })).length(1);

/** Throws unless the token is proved to read the named resource. The empty name stands for all of them. */
export async function requireRead(client: ConsulClient, resource: AclResource, name = ''): Promise<void> {
  // Nodes are in no namespace.
  const Namespace = resource === 'node' ? undefined : client.namespace;
  if (await canRead(client, { Resource: resource, Segment: name, Namespace })) return;
  throw new StatusError(403, `the Consul token lacks ${resource}_prefix "" { policy = "read" }`);
}

/** The same, for every node and every service. */
export async function requireCatalogRead(client: ConsulClient): Promise<void> {
  for (const resource of ['node', 'service'] as const) await requireRead(client, resource);
}

/** The same, for all of Consul Enterprise's namespaces. */
export async function requireReadEverywhere(client: ConsulClient, resource: AclResource, name = ''): Promise<void> {
  if (await canRead(client, { Resource: resource, Segment: name, Namespace: ANY_NAMESPACE })) return;
  const rule = `namespace_prefix "" { ${resource}_prefix "" { policy = "read" } }`;
  throw new StatusError(403, `the Consul token lacks ${rule}`);
}

/** A list of nodes or members, once it is proved to be whole. */
export async function everyNode<T>(client: ConsulClient, read: Promise<T>): Promise<T> {
  const list = await read.catch(async (error: unknown) => {
    // Naming the missing rule helps more than Consul's mark does.
    if (isKind(error, 'filtered')) await requireRead(client, 'node');
    throw error;
  });
  await requireRead(client, 'node');
  return list;
}

/** Asked first, since a server logs each refusal as an error. Where Consul cannot say, the read itself will. */
export function mayRead(client: ConsulClient, resource: 'operator' | 'acl'): Promise<boolean> {
  return canRead(client, { Resource: resource, Segment: '', Namespace: undefined });
}

interface AclQuestion {
  readonly Resource: AclResource | 'operator' | 'acl';
  readonly Segment: string;
  readonly Namespace: string | undefined;
}

async function canRead(client: ConsulClient, question: AclQuestion): Promise<boolean> {
  if (client.setup.has('hidesNothing')) return true;
  // This endpoint takes tenancy from the body alone.
  const body = [{ ...question, Partition: client.partition, Access: 'read' }];
  try {
    const { value } = await client.call(AUTHORIZE, decisions, { method: 'POST', body });
    return value.every(({ Allow }) => Allow);
  } catch (error) {
    // The endpoint is internal, so it may go, and a server that is locked down turns it away.
    if (isKind(error, 'blocked')) await proveByGets(client, error.message);
    else if (hasStatus(error, 404, 405)) await proveByGets(client, `${AUTHORIZE} is not served`);
    else if (aclsAreOff(error)) client.setup.learn('hasNoAcls');
    else throw error;
  }
  client.setup.learn('hidesNothing');
  return true;
}

/** Throws unless ACLs are off, or Consul would mark a list that they shorten. */
async function proveByGets(client: ConsulClient, cause: string): Promise<void> {
  const unproved = `Consul does not say what the token may read: ${cause}`;
  try {
    const { value } = await client.call('/v1/acl/token/self', z.object({ AccessorID: z.string() }));
    if (value.AccessorID !== ANONYMOUS && (await marksFilteredLists(client))) return;
  } catch (error) {
    if (aclsAreOff(error) || (isKind(error, 'blocked') && (await saysAclsAreOff(client)))) return;
    throw new Error(`${unproved}. Nor could the token be looked up: ${describeError(error)}`, { cause: error });
  }
  throw new Error(`${unproved}. Doing without it takes a token, and Consul 1.11`);
}

const builds = z.array(
  z.object({ Tags: z.object({ role: z.string().optional(), build: z.string().optional() }).nullish() }),
);

/** Every server has to, since any of them may come to lead. */
async function marksFilteredLists(client: ConsulClient): Promise<boolean> {
  const { value } = await client.call('/v1/agent/members', builds, { query: { partition: undefined } });
  const servers = value.filter(({ Tags }) => Tags?.role === 'consul');
  const marks = (build = ''): boolean => {
    const [, major, minor] = /^(\d+)\.(\d+)\./.exec(build) ?? [];
    return Number(major) > 1 || (major === '1' && Number(minor) >= 11);
  };
  return servers.length > 0 && servers.every(({ Tags }) => marks(Tags?.build));
}

/** For a server that blocks all of /v1/acl too. */
async function saysAclsAreOff(client: ConsulClient): Promise<boolean> {
  const off = z.object({ DebugConfig: z.object({ ACLsEnabled: z.literal(false) }) });
  return client.call('/v1/agent/self', off).then(
    () => true,
    () => false,
  );
}

/** A proxy in front of Consul may answer 401 too. */
export function aclsAreOff(error: unknown): boolean {
  return error instanceof StatusError && error.status === 401 && error.message.includes('ACL support disabled');
}
