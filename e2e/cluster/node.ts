import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { V1Node } from '@kubernetes/client-node';
import { type ControlPlane, flags } from '../lab/kubernetes/control-plane.ts';
import { eventually } from '../lab/eventually.ts';
import { type Child, type Processes, tool } from '../lab/processes.ts';
import { DNS_ADDRESS, NODE_ADDRESS, ON_NODE, POD_RANGE } from './network.ts';
import { CNI_PLUGINS, nodeProgram } from './programs.ts';

export const NODE_NAME = 'node-1';
export const PAUSE_IMAGE = 'localhost/pause:1';
/** On the node's loopback, where Docker and containerd alike do without TLS. */
export const REGISTRY = '127.0.0.1:5000';

const SOCKET = '/run/containerd/containerd.sock';

const containerdSettings = (networks: string) => `
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "${CNI_PLUGINS}", conf_dir = "${networks}" }
`;

const podNetwork = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    { type: 'bridge', bridge: 'pods', isDefaultGateway: true, ipam: { type: 'host-local', subnet: POD_RANGE } },
  ],
};

const kubeletSettings = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  containerRuntimeEndpoint: `unix://${SOCKET}`,
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  clusterDNS: [DNS_ADDRESS],
  clusterDomain: 'cluster.local',
  // The rest let it run without owning the machine.
  cgroupDriver: 'cgroupfs',
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  evictionHard: { 'memory.available': '0%' },
  failSwapOn: false,
  featureGates: { KubeletInUserNamespace: true },
  oomScoreAdj: 0,
  volumePluginDir: '/var/lib/kubelet/volume-plugins',
};

const registrySettings = {
  version: '0.1',
  log: { level: 'warn' },
  storage: { filesystem: { rootdirectory: '/var/lib/registry' } },
  http: { addr: REGISTRY },
};

/** containerd, a kubelet, kube-proxy and an image registry, on the node's network. */
export class RealNode {
  readonly #processes: Processes;
  readonly #controlPlane: ControlPlane;
  #kubelet: Child | undefined;

  constructor(processes: Processes, controlPlane: ControlPlane) {
    this.#processes = processes;
    this.#controlPlane = controlPlane;
  }

  async startRuntime(): Promise<void> {
    const networks = dirname(this.#write('cni/pods.conflist', podNetwork));
    const settings = this.#write('containerd.toml', containerdSettings(networks));
    const containerd = this.#start('containerd', nodeProgram('containerd'), ['--config', settings]);
    this.#start('registry', nodeProgram('docker-registry'), ['serve', this.#write('registry.yml', registrySettings)]);
    await eventually('containerd', () => {
      containerd.assertRunning();
      return this.#ctr('version');
    });
  }

  /** Starts what needs the API server, and waits until the Node is Ready. */
  async join(): Promise<void> {
    const proxy = this.#start(
      'kube-proxy',
      tool('kube-proxy'),
      flags({
        kubeconfig: this.#controlPlane.kubeconfig,
        'hostname-override': NODE_NAME,
        'cluster-cidr': POD_RANGE,
        'oom-score-adj': 0,
        // Zero leaves the machine's values alone.
        'conntrack-max-per-core': 0,
        'conntrack-tcp-timeout-established': '0s',
        'conntrack-tcp-timeout-close-wait': '0s',
      }),
    );
    const kubelet = this.#startKubelet();
    const isReady = async () => {
      for (const child of [proxy, kubelet]) child.assertRunning();
      const { status } = await this.#controlPlane.api.get<V1Node>(`/api/v1/nodes/${NODE_NAME}`);
      return status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True');
    };
    await eventually('the Node to be Ready', isReady, { timeoutMs: 90_000 });
  }

  /** Containers run on. Returns the new kubelet. */
  async restartKubelet(): Promise<Child> {
    await this.#kubelet?.stop();
    return this.#startKubelet();
  }

  /** Loads a Docker archive that holds `image`. */
  async load(archive: string): Promise<void> {
    await this.#ctr('images', 'import', archive);
  }

  async tag(image: string, name: string): Promise<void> {
    await this.#ctr('images', 'tag', '--force', image, name);
  }

  /** Runs commands as root at the node's console, and stops at the first that fails. */
  console(commands: string): Promise<string> {
    return this.#processes.output('console', 'env', [...ON_NODE, 'sh', '-ec', commands]);
  }

  #startKubelet(): Child {
    const args = flags({
      config: this.#write('kubelet.json', kubeletSettings),
      kubeconfig: this.#controlPlane.kubeconfig,
      'hostname-override': NODE_NAME,
      'node-ip': NODE_ADDRESS,
    });
    this.#kubelet = this.#start('kubelet', tool('kubelet'), args);
    return this.#kubelet;
  }

  #ctr(...args: string[]): Promise<string> {
    return this.#processes.output('ctr', nodeProgram('ctr'), ['--namespace', 'k8s.io', ...args]);
  }

  #start(name: string, program: string, args: string[]): Child {
    // containerd looks for its shim on PATH.
    const env = { PATH: `${dirname(nodeProgram('containerd'))}:${process.env.PATH}` };
    return this.#processes.start(name, 'env', [...ON_NODE, program, ...args], { env });
  }

  #write(name: string, content: string | object): string {
    const path = join(this.#processes.folder, 'node', name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
    return path;
  }
}
