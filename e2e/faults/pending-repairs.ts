import { expect } from 'vitest';
import { catalogMatches } from '../lab/consul/catalog.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { eventually, type Lab, type Operator, service } from '../lab/index.ts';
import type { Status } from '../lab/operator.ts';
import type { Exchange, ReverseProxy } from '../lab/proxy.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { type Site, startSite } from '../lab/consul/site.ts';

/** Recovery includes a back-off of up to 30 s, and perhaps an election. */
export const PATIENT = { timeoutMs: 90_000, intervalMs: 500 };

export type Reason = 'StaleNode' | 'GhostInstance';

export const isTransaction = ({ path }: Exchange) => path === '/v1/txn';

/** The Healthy condition in every status that the operator has written, by the audit log. */
export function healthHistory(operator: Operator): (string | undefined)[] {
  const written = operator.writes().filter(({ resource }) => resource === 'meshhealths/status');
  const statuses = written.map(({ body }): Status => JSON.parse(JSON.stringify(body)).status);
  return statuses.map(({ conditions }) => conditions?.find(({ type }) => type === 'Healthy')?.status);
}

export interface Setting {
  /** The server that the test itself uses. */
  server: ConsulAgent;
  /** The servers that the operator is given, each behind a proxy. Default: that one. */
  addresses?: ConsulAgent[];
  clientConfig?: Record<string, unknown>;
  env?: Record<string, string>;
}

/** A stale node and a ghost, beside a live Pod. Both repairs are due, and wait only for `resume`. */
export class PendingRepairs {
  site!: Site;
  client!: ConsulAgent;
  operator!: Operator;
  proxies: ReverseProxy[] = [];
  staleId = '';
  readonly #lab: Lab;
  readonly #name: string;
  readonly #setting: Setting;

  constructor(lab: Lab, name: string, setting: Setting) {
    this.#lab = lab;
    this.#name = name;
    this.#setting = setting;
  }

  async arrange(): Promise<this> {
    const [lab, name] = [this.#lab, this.#name];
    const { server, addresses = [server], clientConfig: config } = this.#setting;
    this.site = await startSite(lab, name, server);
    this.client = await lab.consul.startAgent({ name: 'stale', join: [server.address], config });
    const healthy = async () => (await server.get<unknown[]>('/v1/health/node/stale')).length > 0;
    await eventually('the client to be healthy', healthy, PATIENT);
    this.staleId = await freezeNode(this.client);
    await lab.api.create(service(name, 'web', { selector: { app: 'live' } }));
    await this.site.run('live');
    await this.site.register(this.site.ghost('ghost'));
    this.proxies = await Promise.all(addresses.map((agent) => lab.consulProxy(agent)));
    return this;
  }

  async startSuspended(): Promise<this> {
    const name = this.#name;
    const object = { apiVersion: 'meshhealth.dev/v1alpha1', kind: 'MeshHealth', metadata: { name } };
    await this.#lab.api.create({ ...object, spec: { suspend: true } });
    this.operator = await this.#lab.startOperator({
      name,
      consulAddress: this.proxies.map(({ url }) => url).join(),
      args: ['--namespaces', name, '--repair', 'nodes,instances', '--node-settle', '1s', '--instance-settle', '1s'],
      env: this.#setting.env,
    });
    for (const reason of ['StaleNode', 'GhostInstance']) {
      await this.operator.waitForFinding({ reason, held: 'Suspended' }, PATIENT);
    }
    return this;
  }

  resume(): Promise<void> {
    return this.operator.patchSpec({ suspend: false });
  }

  /** Every write that has reached a proxy. Asking what a token may do is a POST, but no write. */
  get writes(): Exchange[] {
    const all = this.proxies.flatMap(({ exchanges }) => exchanges);
    return all.filter(({ method, path }) => method !== 'GET' && path !== '/v1/internal/acl/authorize');
  }

  /** The distinct things that those writes set out to change. */
  get targets(): string[] {
    const operations = this.writes.flatMap(({ body }): Operation[] => JSON.parse(body));
    const names = operations.map(
      ({ Node, Service, Check }) => Node?.Node.Node ?? Service?.Service.ID ?? Check?.Check.Node,
    );
    return [...new Set(names.map(String))].toSorted();
  }

  /** Resumes at once, so that the repairs meet the fault before the watches do. Call it as the fault begins. */
  async resumeUntilBlind(sources: readonly string[], held: readonly Reason[]): Promise<void> {
    const { operator } = this;
    const began = performance.now();
    const healthBefore = healthHistory(operator).length;
    await this.resume();
    const delays = await Promise.all(
      sources.map(async (source) => {
        await waitUntilBlind(operator, source);
        return `${source} ${((performance.now() - began) / 1000).toFixed(1)} s`;
      }),
    );
    console.log(`${this.#name}: blind after ${delays.join(', ')}`);
    // A source that fails, answers and fails again leaves its findings settling anew.
    const isHeld = async (reason: Reason) =>
      (await operator.findings({ reason })).some((finding) => /^(SourceUnknown|Settling)$/.test(finding.held ?? ''));
    for (const reason of held) await eventually(`${reason} to be held`, () => isHeld(reason), PATIENT);
    expect(await operator.condition('Ready')).toBe('False');
    expect(healthHistory(operator).slice(healthBefore)).not.toContain('True');
    expect(await operator.probe('/healthz')).toBe(200);
  }

  waitForNodeRepair(): Promise<boolean> {
    return eventually('the node to be repaired', () => catalogMatches(this.#setting.server, this.client), PATIENT);
  }

  /** Both repairs are made, by the process that met the fault, and nothing else was ever written. */
  async expectConvergence(): Promise<void> {
    const { operator, site } = this;
    await this.waitForNodeRepair();
    await eventually('the ghost to go', async () => !(await site.registered()).includes('ghost'), PATIENT);
    await eventually('health', async () => (await operator.condition('Healthy')) === 'True', PATIENT);
    expect(await site.registered()).toEqual(['live']);
    expect(this.writes.filter((write) => !isTransaction(write))).toEqual([]);
    expect(this.targets).toEqual(['ghost-web', 'ghost-web-sidecar-proxy', 'stale']);
    const others = operator
      .writes()
      .filter(({ resource }) => !/^(events|meshhealths\/status|meshsummaries)$/.test(resource));
    expect(others.filter(({ name }) => name !== `meshhealth-${operator.name}-suspension`)).toEqual([]);
    expect(await operator.stop()).toEqual({ code: 0, signal: null });
  }
}

interface Operation {
  Node?: { Node: { Node: string } };
  Service?: { Service: { ID: string } };
  Check?: { Check: { Node: string } };
}

/** By both the status and the metric. */
export async function waitUntilBlind(operator: Operator, source: string): Promise<void> {
  const blind = async () => {
    operator.process.assertRunning();
    const ready = (await operator.status()).conditions?.find(({ type }) => type === 'Ready');
    const named = ready?.message.split('; ').some((problem) => problem.startsWith(`${source}: `));
    return named && (await operator.metrics()).includes(`meshhealth_source_up{source="${source}"} 0`);
  };
  await eventually(`${operator.name} to report that it cannot see ${source}`, blind, PATIENT);
}
