// What Consul's servers say of Raft. It can be read with no leader and no grant.
import * as z from 'zod';
import { pollMs, type Peer } from '../../model/consul/servers.ts';
import { mayRead } from '../../net/consul/acl.ts';
import { anyOf, label, type ConsulClient, type Endpoint } from '../../net/consul/client.ts';
import { pause, SYSTEM_CLOCK } from '../../util/clock.ts';
import { polled, twiceInGrace } from '../polled.ts';
import type { Source } from '../source.ts';

/** At Consul's default timing, an election starts within 10 s of a leader's loss. */
const ELECTION_MS = 15_000;

const SERVERS = {
  name: 'servers',
  title: "Consul's servers",
  permissions: [{ consul: 'node', access: 'read' }],
  optional: true,
} as const;

/** The agents that answer, if none of them knows a leader. Otherwise it is empty. */
export const LEADERLESS: Source<readonly string[], undefined> = {
  ...SERVERS,
  watch: ({ consul, settings }, changed) =>
    polled(
      { name: SERVERS.name, everyMs: pollMs(settings, 1 / 6), initial: [] },
      (signal) => readLeaderless(consul(), signal),
      changed,
    ),
  // A check has no settle time, so it sits out an election here.
  async read({ consul, settings }) {
    const until = SYSTEM_CLOCK.now() + Math.min(settings.graceMs, ELECTION_MS);
    for (;;) {
      const agents = await readLeaderless(consul());
      if (agents.length === 0 || SYSTEM_CLOCK.now() >= until) return agents;
      await pause(1000);
    }
  },
};

async function readLeaderless(client: ConsulClient, signal?: AbortSignal): Promise<readonly string[]> {
  const knowsLeader = async (endpoint?: Endpoint): Promise<boolean> =>
    (await client.call('/v1/status/leader', z.string(), { endpoint, signal, open: true })).value !== '';
  if (await knowsLeader()) return [];
  // That one may be cut off from the rest.
  const ask = async (endpoint: Endpoint): Promise<{ agent: string; led: boolean }> => ({
    agent: label(endpoint),
    led: await knowsLeader(endpoint),
  });
  const answers = await anyOf((await client.endpoints()).map(ask));
  return answers.some(({ led }) => led) ? [] : answers.map(({ agent }) => agent).toSorted();
}

export const PEERS: Source<readonly Peer[], undefined> = {
  ...SERVERS,
  watch: ({ consul, settings }, changed) =>
    polled(
      { name: SERVERS.name, everyMs: twiceInGrace(settings), initial: [] },
      (signal) => readPeers(consul(), signal),
      changed,
    ),
  read: ({ consul }) => readPeers(consul()),
};

async function readPeers(client: ConsulClient, signal?: AbortSignal): Promise<readonly Peer[]> {
  const { value } = await client.call('/v1/status/peers', z.array(z.string()).nullable(), { signal, open: true });
  const addresses = value?.toSorted() ?? [];
  // Gossip tells most of it, so we do without autopilot where it is refused or has no leader to answer for it.
  const health = addresses.length > 1 ? await readHealth(client, signal).catch(() => undefined) : undefined;
  return addresses.map((address) => ({ address, health: health?.get(address) }));
}

const autopilot = z.object({
  Servers: z.array(z.object({ Address: z.string(), Voter: z.boolean(), Healthy: z.boolean() })).nullable(),
});

async function readHealth(client: ConsulClient, signal?: AbortSignal): Promise<Map<string, Peer['health']>> {
  if (!(await mayRead(client, 'operator'))) return new Map();
  // It answers 429 while any server is unhealthy.
  const { value } = await client.call('/v1/operator/autopilot/health', autopilot, { signal, alsoOk: 429 });
  return new Map(value.Servers?.map(({ Address, Voter, Healthy }) => [Address, { votes: Voter, healthy: Healthy }]));
}
