import * as z from 'zod';
import { MEMBER_STATUSES } from '../../model/consul/catalog.ts';
import type { Agent, AgentViews } from '../../model/consul/servers.ts';
import { everyNode } from '../../net/consul/acl.ts';
import { anyOf, label, type ConsulCall, type ConsulClient, type Endpoint } from '../../net/consul/client.ts';
import { isKind } from '../../net/consul/reply.ts';
import { hasStatus } from '../../util/errors.ts';
import { forever } from '../../util/retry.ts';
import { SourceStatus } from '../../util/source-status.ts';
import type { Source } from '../source.ts';

const POLL_MS = 5000;
/** Shorter than the poll's period, so one frozen server does not slow the view of the others. */
const DEADLINE_MS = 4000;

export const MEMBERS: Source<AgentViews, undefined> = {
  name: 'members',
  title: "Consul's catalog",
  permissions: [{ consul: 'node', access: 'read' }],
  watch({ consul }, changed) {
    const status = new SourceStatus('members');
    const poll = async (signal: AbortSignal): Promise<void> => {
      watch.value = await readGossip(consul(), signal);
      // Servers list members in no fixed order, so comparing would cost as much as the pass that this starts.
      changed([undefined]);
      status.succeed();
    };
    const run = (signal: AbortSignal): Promise<void> =>
      forever(() => poll(signal), { signal, everyMs: POLL_MS, onError: (error) => status.fail(error) });
    const watch = { value: [] as AgentViews, statuses: [status], run };
    return watch;
  },
  read: ({ consul }) => readGossip(consul()),
};

const tag = z.string().optional();

const member = z
  .object({
    Name: z.string(),
    Addr: z.string(),
    Status: z.number(),
    Tags: z
      .object({
        id: tag,
        dc: tag,
        role: tag,
        ap: tag,
        port: tag,
        expect: tag,
        nonvoter: tag,
        read_replica: tag,
        build: tag,
        grpc_port: tag,
        grpc_tls_port: tag,
      })
      .nullish(),
  })
  .transform(({ Name, Addr, Status, Tags }): Agent => ({
    name: Name,
    id: Tags?.id ?? '',
    address: Addr,
    datacenter: Tags?.dc ?? '',
    status: MEMBER_STATUSES[Status] ?? 'none',
    server: Tags?.role === 'consul',
    partition: Tags?.ap,
    ...(Tags?.role === 'consul' && {
      build: Tags.build,
      raft: {
        port: Number(Tags.port),
        expected: Number(Tags.expect) || undefined,
        votes: (Tags.read_replica ?? Tags.nonvoter) !== '1',
      },
    }),
    ...(Tags &&
      namesGrpcPorts(Tags) && {
        grpc: { plain: Number(Tags.grpc_port) || undefined, tls: Number(Tags.grpc_tls_port) || undefined },
      }),
  }));

/** Before 1.14 the one port had TLS whenever HTTPS did. */
function namesGrpcPorts({
  build = '',
  grpc_port: plain,
  grpc_tls_port: tls,
}: Partial<Record<string, string>>): boolean {
  return tls !== undefined || (plain !== undefined && !/^1\.(\d|1[0-3])\./.test(build));
}

/** The members as each server that answers sees them. */
export async function readGossip(client: ConsulClient, signal?: AbortSignal): Promise<AgentViews> {
  const endpoints = await client.endpoints();
  return anyOf(endpoints.map((endpoint) => readMembers(client, { endpoint, signal, deadlineMs: DEADLINE_MS })));
}

async function readMembers(client: ConsulClient, call: ConsulCall & { endpoint: Endpoint }): Promise<Agent[]> {
  const agent = `Consul at ${label(call.endpoint)}`;
  // Members are served with or without a leader, and an agent that has none may be cut off from the rest.
  const leader = await client.call('/v1/status/leader', z.string(), call);
  if (leader.value === '') throw new Error(`${agent} has no leader`);
  const read = client.call('/v1/agent/members', z.array(member).nullable(), { ...call, query: { segment: '_all' } });
  const members = (await everyNode(client, read)).value ?? [];
  if (members.length === 0 && client.mayBeEmpty) return [];
  if (members.length === 0) throw new Error(`${agent} lists no members, not even itself`);
  if (!(await isServer(client, call))) {
    throw new Error(
      `${agent} is not a server, and a client's view of gossip can be frozen. Point --consul-address at the servers`,
    );
  }
  return members;
}

/** Only servers are in the WAN pool, and listing it needs no further grant. One with that pool off has to say so. */
async function isServer(client: ConsulClient, call: ConsulCall): Promise<boolean> {
  const wan = await client.call('/v1/agent/members', z.array(z.unknown()).nullable(), { ...call, query: { wan: 1 } });
  if (wan.value?.length) return true;
  try {
    const self = await client.call('/v1/agent/self', z.object({ Config: z.object({ Server: z.boolean() }) }), call);
    return self.value.Config.Server;
  } catch (error) {
    if (hasStatus(error, 403) && !isKind(error, 'blocked')) return false;
    throw error;
  }
}
