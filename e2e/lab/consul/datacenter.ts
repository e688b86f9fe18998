import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { catalogMatches, startClient } from './catalog.ts';
import type { ConsulAgent } from './agent.ts';
import { documented } from '../docs.ts';
import { eventually } from '../eventually.ts';
import type { Lab } from '../index.ts';
import { commandsIn, type Finding, type Operator, type Status } from '../operator.ts';
import { freezeNode } from './rollback.ts';

/** What one node repair looks like in a server's `writes()`. */
export const ONE_REPAIR = 'PUT /v1/txn';

export interface RepairRecord {
  repair: string;
  subject: { kind: string; name: string };
  outcome: string;
  message: string;
  time: string;
}

export async function recentRepairs(operator: Operator): Promise<RepairRecord[]> {
  const status: Status & { recentRepairs?: RepairRecord[] } = await operator.status();
  return status.recentRepairs ?? [];
}

/** Pastes the `kubectl patch` from a held finding's advice into a shell. */
export async function approve(lab: Lab, { advice }: Pick<Finding, 'advice'>): Promise<void> {
  const patch = commandsIn(advice).find((command) => command.startsWith('kubectl patch'));
  if (!patch) throw new Error(`the advice has no kubectl patch:\n${advice}`);
  await lab.shell(patch);
}

/** Runs the documented recipe on the log line of the operator's first removal. */
export async function undoRemoval(lab: Lab, operator: Operator, server: ConsulAgent): Promise<void> {
  const [recipe] = documented('docs/safety.md', 'Limits on removals');
  const folder = mkdtempSync(join(lab.processes.folder, 'undo-'));
  writeFileSync(join(folder, 'line.json'), JSON.stringify(operator.logs().find((line) => 'restore' in line)));
  await lab.shell(`cd ${folder}\n${recipe}`, { CONSUL_HTTP_ADDR: server.url, CONSUL_HTTP_TOKEN: server.token });
}

/** A Consul server and a MeshHealth name for one scenario, so that scenarios can share a control plane. */
export class Datacenter {
  readonly server: ConsulAgent;
  readonly #lab: Lab;
  readonly #name: string;

  constructor(lab: Lab, name: string, server: ConsulAgent) {
    this.#lab = lab;
    this.#name = name;
    this.server = server;
  }

  startClient(name: string): Promise<ConsulAgent> {
    return startClient(this.#lab.consul, this.server, name);
  }

  async startFrozenClient(name: string): Promise<ConsulAgent> {
    const client = await this.startClient(name);
    await freezeNode(client);
    return client;
  }

  /** Starts an operator that settles quickly. */
  startOperator(args: string[] = [], agent = this.server): Promise<Operator> {
    return this.#lab.startOperator({
      name: this.#name,
      consulAddress: agent.url,
      args: ['--node-settle', '2s', ...args],
    });
  }

  async waitForRepair(client: ConsulAgent): Promise<void> {
    await eventually(`${client.name} to be repaired`, () => catalogMatches(this.server, client));
  }

  /** Has one more node repaired. That shows the operator at work, and that whatever came earlier has had its chance. */
  async repairCanary(): Promise<void> {
    await this.waitForRepair(await this.startFrozenClient('canary'));
    // The server logs a request after answering it.
    await eventually('the repair to be logged', () => this.server.writes().length > 0);
  }
}

export async function startDatacenter(lab: Lab, name: string): Promise<Datacenter> {
  return new Datacenter(lab, name, await lab.consul.startServer());
}
