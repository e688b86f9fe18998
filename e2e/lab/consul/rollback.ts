import { randomUUID } from 'node:crypto';
import { member, memberStatus, nodeId } from './catalog.ts';
import type { ConsulAgent } from './agent.ts';
import { eventually } from '../eventually.ts';

export interface Pair {
  server: ConsulAgent;
  client: ConsulAgent;
}

/**
 * Kills a server and its only client. The server returns with its data, the client with none and so with a new
 * node ID. The catalog keeps the old node, passing, and refuses every write from the new one.
 */
export async function rollBack(before: Pair, returnsAt: 'new address' | 'same address'): Promise<Pair> {
  const oldId = await nodeId(before.client);
  // The server goes first, so that it never sees the client fail.
  await before.server.kill();
  const client = await before.client.restart({
    dataDir: undefined,
    ...(returnsAt === 'new address' && { address: undefined }),
  });
  // A new leader drops nodes that have no member, so the two must meet before the election: slow it down.
  const server = await before.server.restart({
    join: [client.address],
    config: { performance: { raft_multiplier: 3 } },
  });

  const newId = await nodeId(client);
  await eventually(`${client.name} to be alive under its new ID`, async () => {
    const seen = await member(server, client.name);
    return seen?.Status === memberStatus.alive && seen.Tags.id === newId;
  });
  await eventually('the leader to be refused the new ID', () =>
    server.process.stdout().includes(`is reserved by node ${oldId}`),
  );
  return { server, client };
}

/**
 * The quick way to the same state: replaces a live client's catalog node with one of another ID, and returns that ID.
 * It writes through the client, which keeps the fixture out of the server's `writes()`.
 */
export async function freezeNode(
  client: ConsulAgent,
  staleId: string = randomUUID(),
  address = client.address,
): Promise<string> {
  const { name } = client;
  await client.put('/v1/txn', [
    { Node: { Verb: 'delete', Node: { Node: name } } },
    { Node: { Verb: 'set', Node: { Node: name, ID: staleId, Address: address } } },
    {
      Check: {
        Verb: 'set',
        Check: { Node: name, CheckID: 'serfHealth', Name: 'Serf Health Status', Status: 'passing' },
      },
    },
  ]);
  return staleId;
}
