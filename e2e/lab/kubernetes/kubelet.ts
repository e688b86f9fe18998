import type { V1Container, V1Node, V1Pod, V1PodStatus } from '@kubernetes/client-node';
import { hasStatus, type KubeApi, type Stored } from './kube-api.ts';
import { accepted, ended, started } from './pod-status.ts';
import { failingStatus, type PodFailure } from './pod-failure.ts';
import { Reconciler } from './reconciler.ts';
import { Watched } from './watched.ts';

export type Pod = Stored<V1Pod>;

/** Says whether an init container would have finished by now. */
export type InitCheck = (pod: Pod, container: V1Container) => Promise<boolean>;

const SANDBOX_MS = 1000;
const INIT_RETRY_MS = 1000;
const REDIRECT_CONFIG = 'consul.hashicorp.com/redirect-traffic-config';
const REDIRECT_STATUS = 'consul.hashicorp.com/transparent-proxy-status';

function podPath({ metadata }: Pod): string {
  return `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;
}

/** A DaemonSet names the Node by affinity; a scenario can do so by hostname label. */
function requiredNode({ spec }: Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return terms?.[0]?.matchFields?.[0]?.values?.[0] ?? spec?.nodeSelector?.['kubernetes.io/hostname'];
}

/**
 * Stands in for the scheduler and every Node's kubelet. It writes status and runs nothing.
 * Node and Pod addresses come from 198.18.0.0/15, and are only data.
 */
export class Kubelet {
  /** Addresses by Node name. */
  readonly nodes = new Map<string, string>();
  initCheck: InitCheck = () => Promise.resolve(true);
  readonly #api: KubeApi;
  readonly #reconciler = new Reconciler((key) => this.#sync(key));
  readonly #pods: Watched<V1Pod>;
  readonly #holds = new Set<(pod: Pod) => boolean>();
  readonly #initHolds = new Set<(pod: Pod) => boolean>();
  readonly #afflicted = new Set<string>();
  readonly #sandboxReadyAt = new Map<string, number>();
  readonly #counts = { nodes: 0, bindings: 0, addresses: 0 };

  constructor(api: KubeApi) {
    this.#api = api;
    this.#pods = new Watched(api, '/api/v1/pods', (key) => this.#reconciler.add(key));
  }

  async addNode(name: string): Promise<void> {
    const index = ++this.#counts.nodes;
    const address = `198.18.${index >> 8}.${index & 255}`;
    await this.#api.create<V1Node>({
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' } },
      status: {
        addresses: [{ type: 'InternalIP', address }],
        conditions: [{ type: 'Ready', status: 'True', reason: 'KubeletReady' }],
      },
    });
    this.nodes.set(name, address);
  }

  /** Keeps matching Pods from getting an address, until the returned function is called. */
  holdBack(matches: (pod: Pod) => boolean): () => void {
    this.#holds.add(matches);
    return () => {
      this.#holds.delete(matches);
      for (const [key, pod] of this.#pods.objects) if (matches(pod)) this.#reconciler.add(key);
    };
  }

  /** Keeps matching Pods from running their init containers, until the returned function is called. */
  holdInit(matches: (pod: Pod) => boolean): () => void {
    this.#initHolds.add(matches);
    return () => void this.#initHolds.delete(matches);
  }

  /** Ends a Pod's containers, as when a Job's work is done. */
  async finish(pod: Pod, phase: 'Succeeded' | 'Failed' = 'Succeeded'): Promise<void> {
    await this.#api.patch(`${podPath(pod)}/status`, { status: ended(await this.#api.get(podPath(pod)), phase) });
  }

  /** Puts a Pod that has an address into a state that it has been in for `agoMs`. It stays so until it is deleted. */
  async afflict(pod: Pod, failure: PodFailure, agoMs = 1_800_000): Promise<void> {
    this.#afflicted.add(pod.metadata.uid);
    const status = failingStatus(await this.#api.get(podPath(pod)), failure, Date.now() - agoMs);
    const metadata = failure.kind === 'unredirected' ? { annotations: { [REDIRECT_STATUS]: 'enabled' } } : {};
    await this.#api.patch(`${podPath(pod)}/status`, { metadata, status });
  }

  stop(): void {
    this.#pods.stop();
    this.#reconciler.stop();
  }

  async #sync(key: string): Promise<void> {
    const pod = this.#pods.objects.get(key);
    if (!pod) return;
    try {
      if (pod.metadata.deletionTimestamp) await this.#terminate(pod);
      else if (!pod.spec?.nodeName) await this.#bind(pod);
      else if (pod.status?.phase === 'Pending') await this.#advance(key, pod, pod.spec.nodeName);
    } catch (error) {
      // The Pod has changed or gone, so the watch is about to deliver it again.
      if (!hasStatus(error, 404, 409)) throw error;
    }
  }

  async #bind(pod: Pod): Promise<void> {
    // A binding that was sent while the gate was shut could land just after it opens, on any Node.
    if (pod.spec?.schedulingGates?.length) return;
    const node = requiredNode(pod) ?? [...this.nodes.keys()][this.#counts.bindings++ % this.nodes.size];
    await this.#api.request('POST', `${podPath(pod)}/binding`, {
      metadata: { name: pod.metadata.name, uid: pod.metadata.uid },
      target: { kind: 'Node', name: node },
    });
  }

  async #advance(key: string, pod: Pod, node: string): Promise<void> {
    const hostIP = this.nodes.get(node);
    if (!hostIP || this.#afflicted.has(pod.metadata.uid)) return;
    if (!pod.status?.hostIP) await this.#writeStatus(pod, accepted(pod, hostIP));
    else if (pod.status.podIP) await this.#runInit(key, pod, pod.status.podIP);
    else if (this.#sandboxReady(key, pod)) {
      const { hostNetwork } = pod.spec ?? {};
      // Consul's CNI plugin runs as the sandbox gets its network.
      const redirected = !hostNetwork && pod.metadata.annotations?.[REDIRECT_CONFIG];
      const status = started(pod, hostNetwork ? hostIP : this.#nextPodAddress(), 0);
      await this.#writeStatus(pod, status, redirected ? { [REDIRECT_STATUS]: 'complete' } : undefined);
      this.#sandboxReadyAt.delete(pod.metadata.uid);
    }
  }

  #sandboxReady(key: string, pod: Pod): boolean {
    const readyAt = this.#sandboxReadyAt.get(pod.metadata.uid) ?? performance.now() + SANDBOX_MS;
    this.#sandboxReadyAt.set(pod.metadata.uid, readyAt);
    const remaining = readyAt - performance.now();
    if (remaining > 0) this.#reconciler.addAfter(key, remaining);
    return remaining <= 0 && ![...this.#holds].some((matches) => matches(pod));
  }

  async #runInit(key: string, pod: Pod, podIP: string): Promise<void> {
    const finished = pod.status?.initContainerStatuses?.filter(({ ready }) => ready).length ?? 0;
    const current = pod.spec?.initContainers?.[finished];
    const held = [...this.#initHolds].some((matches) => matches(pod));
    if (current && !held && (await this.initCheck(pod, current)))
      await this.#writeStatus(pod, started(pod, podIP, finished + 1));
    else this.#reconciler.addAfter(key, INIT_RETRY_MS);
  }

  async #terminate(pod: Pod): Promise<void> {
    const phase = pod.status?.phase;
    if (phase === 'Pending' || phase === 'Running') {
      const graceful = phase === 'Running' && pod.spec?.restartPolicy === 'Always';
      await this.#writeStatus(pod, ended(pod, graceful ? 'Succeeded' : 'Failed'));
    } else if (pod.metadata.deletionGracePeriodSeconds !== 0) {
      await this.#api.delete(podPath(pod), { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } });
    }
  }

  async #writeStatus(pod: Pod, status: V1PodStatus, annotations?: Record<string, string>): Promise<void> {
    const metadata = { resourceVersion: pod.metadata.resourceVersion, annotations };
    await this.#api.patch(`${podPath(pod)}/status`, { metadata, status });
  }

  #nextPodAddress(): string {
    const index = this.#counts.addresses++;
    return `198.19.${Math.floor(index / 250) % 256}.${(index % 250) + 1}`;
  }
}
