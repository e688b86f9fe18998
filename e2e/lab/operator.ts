import { AsyncLocalStorage } from 'node:async_hooks';
import type { KubernetesObject } from '@kubernetes/client-node';
import { readWrites, type Write } from './kubernetes/audit.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import { eventually, type Patience } from './eventually.ts';
import { type Account, MESHHEALTHS } from './operator-access.ts';
import type { Child, Exit, Processes } from './processes.ts';
import type { ReverseProxy } from './proxy.ts';
import { type RunOptions, startMeshhealth } from './warm.ts';

export { bundle } from './warm.ts';

export interface OperatorOptions extends Pick<RunOptions, 'bundle' | 'env' | 'newProcess'> {
  /** The `--name`. Each name has its own ServiceAccount. Default: "cluster". */
  name?: string;
  /** Further flags of `meshhealth run`. */
  args?: string[];
  /** Rights to withhold, such as "create services". */
  denied?: string[];
  /** Default: the lab's Consul server, if it has one. False leaves the flag out. */
  consulAddress?: string | false;
  /** Proxies to put between the operator and its servers. */
  through?: { kube?: ReverseProxy; consul?: ReverseProxy };
}

// The public interface is restated here rather than imported, so that a change to it fails a scenario.
export interface Finding {
  reason: string;
  severity: string;
  subject: { kind: string; namespace?: string; name: string };
  message: string;
  advice: string;
  since: string;
  held?: string;
  plan?: string;
  wouldHold?: string;
}

export interface Status {
  conditions?: { type: string; status: string; reason: string; message: string }[];
  findings?: Finding[];
}

export interface FindingQuery {
  reason?: string;
  held?: string;
  namespace?: string;
  name?: string;
}

function matches({ reason, held, subject }: Finding, query: FindingQuery): boolean {
  const actual: Record<string, string | undefined> = { reason, held, ...subject };
  return Object.entries(query).every(([field, wanted]) => actual[field] === wanted);
}

/** The commands in a finding's advice. Each runs from after ": " to the end of its line. */
export function commandsIn(advice: string): string[] {
  return advice.split('\n').flatMap((line) => /: ((?:kubectl|echo|curl|consul|meshhealth) .*)$/.exec(line)?.[1] ?? []);
}

export interface Placement {
  processes: Processes;
  controlPlane: ControlPlane;
  account: Account;
  address: string;
}

/** Collects the operators that a scenario starts. */
export const startedOperators = new AsyncLocalStorage<Operator[]>();

/** The built bundle as a separate process, under a ServiceAccount of its own. */
export class Operator {
  readonly name: string;
  readonly process: Child;
  readonly metricsUrl: string;
  readonly probeUrl: string;
  readonly #controlPlane: ControlPlane;
  readonly #user: string;

  constructor({ processes, controlPlane, account, address }: Placement, options: OperatorOptions) {
    this.name = options.name ?? 'cluster';
    this.metricsUrl = `http://${address}:8080/metrics`;
    this.probeUrl = `http://${address}:8081`;
    this.#controlPlane = controlPlane;
    this.#user = account.user;
    const args = [
      ['--kubeconfig', account.kubeconfig],
      ['--metrics-bind-address', `${address}:8080`],
      ['--health-probe-bind-address', `${address}:8081`],
      options.name ? ['--name', options.name] : [],
      options.consulAddress ? ['--consul-address', options.consulAddress] : [],
      options.args ?? [],
    ].flat();
    const identity = `${processes.folder} ${this.name}`;
    this.process = startMeshhealth(processes, ['run', ...args], { ...options, identity });
    startedOperators.getStore()?.push(this);
  }

  async ready(): Promise<void> {
    await eventually('the operator to be ready', async () => {
      this.process.assertRunning();
      return (await this.probe('/readyz')) === 200;
    });
  }

  async probe(path: string): Promise<number> {
    const response = await fetch(this.probeUrl + path, { signal: AbortSignal.timeout(10_000) });
    await response.body?.cancel();
    return response.status;
  }

  logs(): Record<string, unknown>[] {
    const lines = [this.process.stdout(), this.process.stderr()].flatMap((output) => output.split('\n').slice(0, -1));
    return lines.map((line) => JSON.parse(line));
  }

  async metrics(): Promise<string> {
    return (await fetch(this.metricsUrl, { signal: AbortSignal.timeout(10_000) })).text();
  }

  /** The sum of a metric's series that have the given labels; 0 if there is none. */
  async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
    const pairs = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    let sum = 0;
    for (const line of (await this.metrics()).split('\n')) {
      const [, series, labelText = '', value] = /^(\w+)(?:\{(.*)\})? (\S+)$/.exec(line) ?? [];
      if (series === name && pairs.every((pair) => labelText.split(',').includes(pair))) sum += Number(value);
    }
    return sum;
  }

  async status(): Promise<Status> {
    const path = `${MESHHEALTHS}/${this.name}`;
    return (await this.#controlPlane.api.get<KubernetesObject & { status?: Status }>(path)).status ?? {};
  }

  /** "True", "False" or "Unknown". */
  async condition(type: 'Ready' | 'Healthy'): Promise<string | undefined> {
    return (await this.status()).conditions?.find((condition) => condition.type === type)?.status;
  }

  async findings(query: FindingQuery = {}): Promise<Finding[]> {
    return ((await this.status()).findings ?? []).filter((finding) => matches(finding, query));
  }

  /** Waits for a finding that has settled, unless the query asks for `held: 'Settling'`. */
  waitForFinding(query: FindingQuery, patience?: Patience): Promise<Finding> {
    const probe = async () => {
      this.process.assertRunning();
      const nearby = await this.findings(query.namespace ? { namespace: query.namespace } : {});
      const found = nearby.find((finding) => matches(finding, query) && (query.held ?? finding.held !== 'Settling'));
      if (!found) throw new Error(`status has ${JSON.stringify(nearby, null, 1)}`);
      return found;
    };
    return eventually(`the finding ${JSON.stringify(query)}`, probe, patience);
  }

  async waitForNoFinding(query: FindingQuery, patience?: Patience): Promise<void> {
    const probe = async () => {
      this.process.assertRunning();
      const left = await this.findings(query);
      if (left.length > 0) throw new Error(`status has ${JSON.stringify(left, null, 1)}`);
      return true;
    };
    await eventually(`no finding ${JSON.stringify(query)}`, probe, patience);
  }

  async patchSpec(spec: object): Promise<void> {
    await this.#controlPlane.api.patch(`${MESHHEALTHS}/${this.name}`, { spec });
  }

  /** Every write that its ServiceAccount has attempted, across restarts, by the API server's audit log. */
  writes(): Write[] {
    return readWrites(this.#controlPlane.auditLog, this.#user);
  }

  /** Its attempted writes to a namespace's Services, such as "create web". */
  serviceWrites(namespace: string): string[] {
    return this.writes()
      .filter((write) => write.resource === 'services' && write.namespace === namespace)
      .map(({ verb, name }) => `${verb} ${name}`);
  }

  stop(): Promise<Exit> {
    return this.process.stop();
  }

  kill(): Promise<Exit> {
    return this.process.kill();
  }
}
