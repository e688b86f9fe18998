import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ConsulAgent } from './agent.ts';
import { eventually } from '../eventually.ts';
import type { Lab } from '../index.ts';
import { repositoryRoot, tool } from '../processes.ts';

export interface Token {
  AccessorID: string;
  SecretID: string;
}

/** The rules of these policies together. */
export function shippedPolicy(...names: string[]): string {
  return names.map((name) => readFileSync(join(repositoryRoot, 'config', 'consul', `${name}.hcl`), 'utf8')).join('\n');
}

/**
 * Three servers with default-deny ACLs, whose HTTPS port demands a client certificate. The lab itself works through
 * client agents, which lend the management token to plain requests. The servers lend it to nobody.
 */
export class SecuredConsul {
  servers: ConsulAgent[] = [];
  #admin: ConsulAgent | undefined;
  readonly #lab: Lab;
  readonly #management = randomUUID();

  constructor(lab: Lab) {
    this.#lab = lab;
  }

  get admin(): ConsulAgent {
    if (!this.#admin) throw new Error('Consul has not started');
    return this.#admin;
  }

  get address(): string {
    return this.servers.map(({ address }) => `https://${address}:8501`).join(',');
  }

  /** What a client needs to get through TLS. */
  get tlsEnvironment(): Record<string, string> {
    return {
      CONSUL_CACERT: this.#file('consul-agent-ca.pem'),
      CONSUL_CLIENT_CERT: this.#file('dc1-cli-consul-0.pem'),
      CONSUL_CLIENT_KEY: this.#file('dc1-cli-consul-0-key.pem'),
      CONSUL_TLS_SERVER_NAME: 'server.dc1.consul',
    };
  }

  async start(): Promise<void> {
    const { processes, consul, addresses } = this.#lab;
    for (const words of ['ca create', 'cert create -server', 'cert create -cli']) {
      await processes.output('consul-tls', tool('consul'), ['tls', ...words.split(' ')]);
    }
    const config = {
      bootstrap_expect: 3,
      ports: { https: 8501 },
      ca_file: this.#file('consul-agent-ca.pem'),
      cert_file: this.#file('dc1-server-consul-0.pem'),
      key_file: this.#file('dc1-server-consul-0-key.pem'),
      verify_incoming_https: true,
      // The election timeout is left at its default, as a busy machine would otherwise depose leaders.
      performance: {},
      acl: this.#acl({ master: this.#management, agent: this.#management }),
    };
    const all = [addresses.next(), addresses.next(), addresses.next()];
    this.servers = await Promise.all(
      all.map((address, index) =>
        consul.startAgent({ name: `server-${index}`, server: true, address, join: all, config }),
      ),
    );
    this.#admin = await this.startClient('admin');
    await eventually('the ACL system', () => this.admin.get('/v1/acl/policies'));
  }

  async startClient(name: string): Promise<ConsulAgent> {
    const config = { acl: this.#acl({ default: this.#management }) };
    const client = await this.#lab.consul.startAgent({
      name,
      join: this.servers.map(({ address }) => address),
      config,
    });
    await eventually(
      `${name} to be healthy`,
      async () => (await client.get<unknown[]>(`/v1/health/node/${name}`)).length > 0,
      { timeoutMs: 90_000 },
    );
    // For a moment after it has joined, it may not know the token.
    await eventually(`${name} to take the token`, () => client.get('/v1/agent/self'));
    return client;
  }

  async policy(rules: string): Promise<{ ID: string }> {
    const { ID } = await this.admin.put<{ ID: string }>('/v1/acl/policy', { Name: randomUUID(), Rules: rules });
    return { ID };
  }

  async token(rules: string): Promise<Token> {
    return this.admin.put<Token>('/v1/acl/token', { Policies: [await this.policy(rules)] });
  }

  #acl(tokens: Record<string, string>): object {
    return { enabled: true, default_policy: 'deny', tokens };
  }

  #file(name: string): string {
    return join(this.#lab.processes.folder, name);
  }
}
