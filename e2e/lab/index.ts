import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Addresses, claimAddresses } from './addresses.ts';
import { ConsulK8s } from './consul-k8s/index.ts';
import { AUTH_METHOD, type Settings } from './consul-k8s/injection.ts';
import type { Installation } from './consul-k8s/installation.ts';
import { CONSUL_CONFIG, RealConsulK8s } from './consul-k8s/real.ts';
import { Consul, type ConsulAgent } from './consul/agent.ts';
import { ControlPlane } from './kubernetes/control-plane.ts';
import type { KubeApi } from './kubernetes/kube-api.ts';
import { Kubelet } from './kubernetes/kubelet.ts';
import { createLoginMethod, startAclServer } from './consul/logins.ts';
import { createNamespace, type Namespace } from './kubernetes/namespace.ts';
import { grantAccess, installCrd } from './operator-access.ts';
import { bundle, type Finding, Operator, type OperatorOptions } from './operator.ts';
import { namedProgram, type Output, Processes, tool } from './processes.ts';
import { ReverseProxy } from './proxy.ts';
import { runMeshhealth } from './warm.ts';

export { eventually } from './eventually.ts';
export { objectPath } from './kubernetes/kube-api.ts';
export type { Namespace } from './kubernetes/namespace.ts';
export { commandsIn, type Finding, type Operator } from './operator.ts';
export * from './kubernetes/workloads.ts';

/** Why a scenario is skipped under the real consul-k8s, which has one version and one set of flags. */
export const STAND_IN_ONLY = 'only the stand-in can play these settings';

/** A lab always has a control plane. A scenario asks for the rest. */
export interface LabOptions {
  /** Starts a Consul server. */
  consul?: boolean;
  /** Starts the agent that stands as `consulServer`, in place of a lone server. */
  startConsul?: (lab: Lab) => Promise<ConsulAgent>;
  /** Plays the scheduler and the kubelet. */
  kubelet?: boolean;
  /** Runs consul-k8s, which implies the two above: the one that is named, or else the stand-in. */
  consulK8s?: boolean | Partial<Settings>;
  /** Keeps to the stand-in, for scenarios that play other releases and settings throughout. */
  standIn?: boolean;
  /** How many Nodes the kubelet has. Default: 2. */
  nodes?: number;
  /** Installs the MeshHealth CRD. Default: true. */
  crd?: boolean;
  /** Installs the MeshFinding and MeshRepair CRDs too. */
  records?: boolean;
}

function present<T>(part: T | undefined, option: keyof LabOptions): T {
  if (part === undefined) throw new Error(`this lab was started without the "${option}" option`);
  return part;
}

export class Lab {
  readonly processes = new Processes();
  readonly addresses: Addresses;
  readonly controlPlane: ControlPlane;
  /** Starts further agents. */
  readonly consul: Consul;
  readonly #ownsServers: boolean;
  readonly #proxies: ReverseProxy[] = [];
  #consulServer: ConsulAgent | undefined;
  #kubelet: Kubelet | undefined;
  #consulK8s: Installation | undefined;

  /** A `running` control plane has its servers up and no controllers. It outlasts the lab. */
  constructor(addresses: Addresses, running?: ControlPlane) {
    this.addresses = addresses;
    this.#ownsServers = !running;
    this.controlPlane = running ?? new ControlPlane(this.processes, addresses.next());
    this.consul = new Consul(this.processes, addresses);
  }

  get api(): KubeApi {
    return this.controlPlane.api;
  }

  get consulServer(): ConsulAgent {
    return present(this.#consulServer, 'consul');
  }

  get hasConsul(): boolean {
    return this.#consulServer !== undefined;
  }

  get kubelet(): Kubelet {
    return present(this.#kubelet, 'kubelet');
  }

  get consulK8s(): Installation {
    return present(this.#consulK8s, 'consulK8s');
  }

  async start({
    consulK8s = false,
    standIn = false,
    consul = false,
    kubelet = false,
    nodes = 2,
    crd = true,
    records = false,
    startConsul,
  }: LabOptions): Promise<void> {
    const settings = typeof consulK8s === 'object' ? consulK8s : {};
    const binary = consulK8s && !standIn ? namedProgram('MESHHEALTH_LAB_CONSUL_K8S') : undefined;
    if (binary && !namedProgram('MESHHEALTH_LAB_CONSUL')) {
      throw new Error('consul-k8s needs a newer Consul than the pinned one. Name it in MESHHEALTH_LAB_CONSUL.');
    }
    const server = { config: binary ? CONSUL_CONFIG : {} };
    const startServer = () => (settings.acls ? startAclServer(this.consul, server) : this.consul.startServer(server));
    [this.#consulServer] = await Promise.all([
      startConsul?.(this) ?? (consul || consulK8s ? startServer() : undefined),
      this.#startKubernetes([
        ...(crd ? ['meshhealths', 'meshsummaries'] : []),
        ...(records ? ['meshfindings', 'meshrepairs'] : []),
      ]),
    ]);
    if (kubelet || consulK8s) {
      this.#kubelet = new Kubelet(this.api);
      for (let node = 1; node <= nodes; node++) await this.#kubelet.addNode(`node-${node}`);
    }
    if (consulK8s) {
      const { controlPlane, consulServer, processes } = this;
      if (settings.acls) await createLoginMethod(controlPlane, consulServer, AUTH_METHOD);
      this.#consulK8s = binary
        ? new RealConsulK8s(controlPlane, consulServer, settings, { processes, binary })
        : new ConsulK8s(controlPlane, consulServer, settings);
      this.kubelet.initCheck = this.#consulK8s.initCheck;
      await this.#consulK8s.start();
    }
  }

  async #startKubernetes(crds: string[]): Promise<void> {
    if (this.#ownsServers) await this.controlPlane.startServers();
    // The garbage collector looks for new kinds only every 30 s.
    await Promise.all(crds.map((plural) => installCrd(this.api, plural)));
    await this.controlPlane.startControllers();
  }

  namespace(name: string, labels?: Record<string, string>): Promise<Namespace> {
    return createNamespace(this.api, name, labels);
  }

  /** Runs kubectl as an administrator. */
  kubectl(...args: string[]): Promise<string> {
    return this.controlPlane.kubectl(args);
  }

  #environment(variables: Record<string, string> = {}): Record<string, string> {
    return {
      PATH: `${this.#commands()}:${dirname(tool('kubectl'))}:${process.env.PATH}`,
      KUBECONFIG: this.controlPlane.kubeconfig,
      // Never Consul's default address, where the developer's own agent may listen.
      CONSUL_HTTP_ADDR: this.#consulServer?.url ?? `http://${this.controlPlane.address}:8500`,
      ...variables,
    };
  }

  /** Runs a command line as a person would paste it, with the lab's kubectl and consul aimed at the lab. */
  shell(command: string, variables?: Record<string, string>): Promise<string> {
    return this.processes.output('shell', 'sh', ['-c', command], { env: this.#environment(variables) });
  }

  /** Runs `meshhealth` with the variables of `shell`, at a fraction of its cost. No shell reads the words. */
  meshhealth(words: string, variables?: Record<string, string>, input?: string): Promise<Output> {
    const args = words.split(' ').filter(Boolean);
    return runMeshhealth(this.processes, args, { env: this.#environment(variables), input });
  }

  /** All that `meshhealth` prints, and then its exit code. */
  async outcomeOf(words: string, variables?: Record<string, string>): Promise<string> {
    const { code, stdout, stderr } = await this.meshhealth(words, variables);
    return `${stdout}${stderr}exit ${code}\n`;
  }

  /** The findings of `meshhealth check` with these flags. */
  async check(flags = '', variables?: Record<string, string>, input?: string): Promise<Finding[]> {
    const { code, stdout, stderr } = await this.meshhealth(`check -o json ${flags}`, variables, input);
    if (code !== 0 && code !== 1) throw new Error(`check ${flags} exited with ${code}: ${stderr || stdout}`);
    return JSON.parse(stdout).findings;
  }

  /** A folder with the commands whose files go by other names. */
  #commands(): string {
    const folder = join(this.processes.folder, 'bin');
    if (mkdirSync(folder, { recursive: true })) {
      symlinkSync(tool('consul'), join(folder, 'consul'));
      symlinkSync(bundle, join(folder, 'meshhealth'));
    }
    return folder;
  }

  /** A proxy to the API server, for an operator's `through.kube`. */
  kubeProxy(): Promise<ReverseProxy> {
    return this.#startProxy(new ReverseProxy(this.controlPlane.url, this.controlPlane.servingCertificate()));
  }

  /** A proxy to an agent's plain HTTP port, for an operator's `through.consul`. */
  consulProxy(agent = this.consulServer): Promise<ReverseProxy> {
    return this.#startProxy(new ReverseProxy(agent.url));
  }

  async #startProxy(proxy: ReverseProxy): Promise<ReverseProxy> {
    this.#proxies.push(proxy);
    await proxy.start();
    return proxy;
  }

  /** Starts the operator without waiting for it, for scenarios in which it must fail. */
  async spawnOperator(options: OperatorOptions = {}): Promise<Operator> {
    const { processes, controlPlane } = this;
    const account = await grantAccess(controlPlane, options.name ?? 'cluster', options.denied);
    const { kube, consul } = options.through ?? {};
    if (kube)
      account.kubeconfig = controlPlane.writeKubeconfig(`via-${new URL(kube.url).port}`, account.token, kube.url);
    const placement = { processes, controlPlane, account, address: this.addresses.next() };
    const token = this.#consulServer?.token;
    const env = { ...(token && { CONSUL_HTTP_TOKEN: token }), ...options.env };
    return new Operator(placement, { consulAddress: (consul ?? this.#consulServer)?.url, ...options, env });
  }

  async startOperator(options: OperatorOptions = {}): Promise<Operator> {
    const operator = await this.spawnOperator(options);
    await operator.ready();
    return operator;
  }

  async stop(): Promise<void> {
    this.#kubelet?.stop();
    this.#consulK8s?.stop();
    await this.processes.close();
    for (const proxy of this.#proxies) proxy.stop();
    this.addresses.release();
  }
}

/** A lab with a control plane of its own. Test files that restart no server of it use `useLab`. */
export async function startLab(options: LabOptions = {}): Promise<Lab> {
  const lab = new Lab(await claimAddresses());
  try {
    await lab.start(options);
    return lab;
  } catch (error) {
    await lab.stop();
    throw error;
  }
}
