import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Addresses } from '../addresses.ts';
import { eventually } from '../eventually.ts';
import { type Child, type Processes, tool } from '../processes.ts';

export interface AgentOptions {
  name: string;
  server?: boolean;
  /** Default: a new address. */
  address?: string;
  /** Default: a new, empty folder, which gives the agent a new node ID. */
  dataDir?: string;
  /** Addresses of the agents to join. */
  join?: string[];
  /** The ACL token of the lab's own requests. */
  token?: string;
  /** Merged over the lab's agent configuration. */
  config?: Record<string, unknown>;
}

export type AgentProcess = Omit<Child, 'pid' | 'stderr' | 'dismiss'>;

/** A way to run `consul agent` on a config file in the lab's folder. */
export type Launch = (processes: Processes, name: string, configFile: string) => Promise<AgentProcess>;

const launchAsProcess: Launch = async (processes, name, configFile) =>
  processes.start(name, tool('consul'), ['agent', '-config-file', configFile]);

type Placed = AgentOptions & { address: string; dataDir: string; configFile: string };

export class ConsulAgent {
  readonly name: string;
  readonly address: string;
  readonly dataDir: string;
  readonly url: string;
  readonly token: string;
  readonly process: AgentProcess;
  readonly #consul: Consul;
  readonly #options: Placed;

  constructor(consul: Consul, options: Placed, child: AgentProcess) {
    this.name = options.name;
    this.address = options.address;
    this.dataDir = options.dataDir;
    this.url = `http://${options.address}:8500`;
    this.token = options.token ?? '';
    this.process = child;
    this.#consul = consul;
    this.#options = options;
  }

  /** Calls the HTTP API, and throws unless it answers 200. */
  async http<T = unknown>(method: string, path: string, body?: unknown): Promise<T> {
    // The stand-ins ask often, and `fetch` takes several times the processor time.
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const sent = request(this.url + path, { method, headers: { 'x-consul-token': this.token } }, resolve);
      sent.setTimeout(15_000, () => sent.destroy(new Error(`${method} ${path} on ${this.name}: no answer`)));
      sent.on('error', reject).end(JSON.stringify(body));
    });
    const answer = await text(response);
    if (response.statusCode !== 200)
      throw new Error(`${method} ${path} on ${this.name}: ${response.statusCode} ${answer}`);
    return JSON.parse(answer || 'null');
  }

  get<T = unknown>(path: string): Promise<T> {
    return this.http<T>('GET', path);
  }

  put<T = unknown>(path: string, body?: unknown): Promise<T> {
    return this.http<T>('PUT', path, body);
  }

  /** Runs the consul command against this agent. */
  cli(...args: string[]): Promise<string> {
    const env = { CONSUL_HTTP_ADDR: this.url, CONSUL_HTTP_TOKEN: this.token };
    return this.#consul.processes.output('consul-cli', tool('consul'), args, { env });
  }

  /** Whether it is of this release or a later one, such as "1.11". */
  async isAtLeast(release: string): Promise<boolean> {
    const { Config } = await this.get<{ Config: { Version: string } }>('/v1/agent/self');
    return Config.Version.localeCompare(release, 'en', { numeric: true }) >= 0;
  }

  /** Waits until a leader has put this agent in the catalog. */
  async registered(): Promise<void> {
    await eventually(`${this.name} to be in the catalog`, () => {
      this.process.assertRunning();
      return this.get(`/v1/catalog/node/${this.name}`);
    });
  }

  /** The writes that this server's HTTP API has received, by its own log, such as "PUT /v1/txn". */
  writes(): string[] {
    return [...this.process.stdout().matchAll(/Request finished: method=(?!GET)(\w+) url="?([^\s?"]+)/g)]
      .map(([, method, path]) => `${method} ${path}`)
      .filter((request) => request !== 'POST /v1/internal/acl/authorize'); // A question, despite its method.
  }

  /** Changes settings that need no restart. */
  async reload(config: Record<string, unknown>): Promise<void> {
    const { configFile } = this.#options;
    writeFileSync(configFile, JSON.stringify({ ...JSON.parse(readFileSync(configFile, 'utf8')), ...config }));
    await this.put('/v1/agent/reload');
  }

  async kill(): Promise<void> {
    await this.process.kill();
  }

  async stop(): Promise<void> {
    await this.process.stop();
  }

  /** Kills the agent if it runs, and starts its successor. An undefined `address` or `dataDir` asks for a new one. */
  async restart(changes: Partial<AgentOptions> = {}): Promise<ConsulAgent> {
    await this.kill();
    return this.#consul.startAgent({ ...this.#options, ...changes });
  }
}

/** Starts real Consul agents on a lab's addresses. */
export class Consul {
  /** The container tests replace this, to run the same scenarios on an image. */
  static launch = launchAsProcess;

  readonly processes: Processes;
  readonly #addresses: Addresses;
  #started = 0;

  constructor(processes: Processes, addresses: Addresses) {
    this.processes = processes;
    this.#addresses = addresses;
  }

  /** Starts a lone server, and waits until it leads. */
  async startServer(options: Partial<AgentOptions> = {}): Promise<ConsulAgent> {
    const server = await this.startAgent({ name: 'server-0', server: true, ...options });
    await server.registered();
    return server;
  }

  /** Starts an agent, and waits only for its HTTP API. */
  async startAgent(options: AgentOptions): Promise<ConsulAgent> {
    const home = join(this.processes.folder, `consul-${++this.#started}`);
    const address = options.address ?? this.#addresses.next();
    const dataDir = options.dataDir ?? join(home, 'data');
    const configFile = join(home, 'config.json');
    mkdirSync(home);
    writeFileSync(
      configFile,
      JSON.stringify({
        node_name: options.name,
        data_dir: dataDir,
        bind_addr: address,
        client_addr: address,
        retry_join: options.join ?? [],
        retry_interval: '1s',
        disable_update_check: true,
        ...(options.server && {
          server: true,
          bootstrap_expect: 1,
          log_level: 'debug', // Logs each HTTP request.
          connect: { enabled: true },
          performance: { raft_multiplier: 1 },
        }),
        ...options.config,
      }),
    );
    const child = await Consul.launch(this.processes, `consul-${options.name}`, configFile);
    const agent = new ConsulAgent(this, { ...options, address, dataDir, configFile }, child);
    await eventually(`${options.name} to answer`, () => {
      child.assertRunning();
      return agent.get('/v1/agent/members');
    });
    return agent;
  }
}
