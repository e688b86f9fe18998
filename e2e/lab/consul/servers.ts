import type { AgentOptions, ConsulAgent } from './agent.ts';
import { eventually } from '../eventually.ts';
import type { Lab } from '../index.ts';

/** As consul-k8s's chart sets up three servers: they leave when stopped, and autopilot keeps a dead one in Raft. */
const CHART = { bootstrap_expect: 3, leave_on_terminate: true, autopilot: { min_quorum: 3 } };
/** A busy machine would depose leaders at the shortest election timeout. */
const TIMING = { performance: { raft_multiplier: 2, leave_drain_time: '1s' } };

/** Three Consul servers in one datacenter. */
export class Servers {
  readonly agents: ConsulAgent[];

  constructor(agents: ConsulAgent[]) {
    this.agents = agents;
  }

  /** For `--consul-address`. It outlasts restarts. */
  get address(): string {
    return this.agents.map(({ url }) => url).join(',');
  }

  /** Starts one again on its own address and data. If it still runs, it leaves first, as in a rollout. */
  async restart(index: number): Promise<void> {
    const agent = this.agents[index]!;
    await agent.stop();
    this.agents[index] = await agent.restart();
  }

  /** Waits until all three vote, by Raft and by autopilot, which lags behind it. */
  async whole(): Promise<void> {
    const isWhole = async (agent: ConsulAgent) => {
      const paths = ['raft/configuration', 'autopilot/health'].map((path) => `/v1/operator/${path}`);
      const views = await Promise.all(paths.map((path) => agent.get<{ Servers: { Voter: boolean }[] }>(path)));
      return views.every((view) => view.Servers.filter(({ Voter }) => Voter).length === 3);
    };
    await eventually('three voters', async () => (await Promise.all(this.agents.map(isWhole))).every(Boolean), {
      timeoutMs: 90_000,
    });
  }
}

export async function startServers({ consul, addresses }: Lab, options: Partial<AgentOptions> = {}): Promise<Servers> {
  const join = [addresses.next(), addresses.next(), addresses.next()];
  const autopilot = { ...CHART.autopilot, server_stabilization_time: '1s' };
  const config = { ...CHART, ...TIMING, autopilot, ...options.config };
  const start = (address: string, index: number) =>
    consul.startAgent({ ...options, name: `server-${index}`, server: true, address, join, config });
  const servers = new Servers(await Promise.all(join.map(start)));
  await servers.whole();
  return servers;
}
