// Stands in for the parts of the scheduler that the lab's kubelet leaves out: cordons, spreading and volume claims.
import type { V1Node, V1PersistentVolume, V1PersistentVolumeClaim, V1Pod } from '@kubernetes/client-node';
import type { KubeApi } from './kube-api.ts';
import { objectPath } from './kube-api.ts';
import type { Pod } from './kubelet.ts';
import { Reconciler } from './reconciler.ts';
import { Watched } from './watched.ts';

const HOSTNAME = 'kubernetes.io/hostname';

/** In a Pod's spec, it keeps the kubelet from binding the Pod until this scheduler has chosen its Node. */
export const SCHEDULED = { schedulingGates: [{ name: 'example.com/lab' }] };

export class Scheduler {
  readonly #api: KubeApi;
  readonly #reconciler = new Reconciler(() => this.#round());
  readonly #pods: Watched<V1Pod>;
  readonly #volumes: Watched<V1PersistentVolume>;
  /** By Pod UID. */
  readonly #placed = new Map<string, string>();

  constructor(api: KubeApi) {
    this.#api = api;
    this.#pods = new Watched(api, '/api/v1/pods', () => this.#reconciler.add('all'));
    this.#volumes = new Watched(api, '/api/v1/persistentvolumes', () => this.#reconciler.add('all'));
  }

  stop(): void {
    for (const each of [this.#pods, this.#volumes, this.#reconciler]) each.stop();
  }

  async #round(): Promise<void> {
    for (const pod of this.#pods.objects.values()) {
      if (!pod.spec?.schedulingGates?.length || this.#placed.has(pod.metadata.uid)) continue;
      const path = `/api/v1/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}`;
      const nodes = await this.#api.list<V1Node>('/api/v1/nodes');
      if (await this.#bindClaims(pod)) {
        const open = nodes.flatMap(({ metadata, spec }) => (spec?.unschedulable ? [] : metadata.name));
        const [node] = open.toSorted((a, b) => this.#replicasOn(a, pod) - this.#replicasOn(b, pod));
        await this.#api.patch(path, { spec: { schedulingGates: null, nodeSelector: { [HOSTNAME]: node } } });
        this.#placed.set(pod.metadata.uid, node!);
      } else if (pod.status?.conditions?.[0]?.reason !== 'Unschedulable') {
        const message = `0/${nodes.length} nodes are available: pod has unbound immediate PersistentVolumeClaims.`;
        const condition = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message };
        await this.#api.patch(`${path}/status`, {
          status: { conditions: [{ ...condition, lastTransitionTime: new Date() }] },
        });
      }
    }
  }

  #replicasOn(node: string, pod: Pod): number {
    const ownerOf = ({ metadata }: Pod) => metadata.ownerReferences?.[0]?.uid;
    return [...this.#pods.objects.values()].filter(
      (each) => ownerOf(each) === ownerOf(pod) && this.#placed.get(each.metadata.uid) === node,
    ).length;
  }

  /** Nothing provisions volumes, so a claim is bound only once a person has made one of its class. */
  async #bindClaims({ metadata: { namespace }, spec }: Pod): Promise<boolean> {
    for (const name of spec?.volumes?.flatMap((each) => each.persistentVolumeClaim?.claimName ?? []) ?? []) {
      const path = objectPath({ kind: 'PersistentVolumeClaim', metadata: { namespace, name } });
      const claim = await this.#api.get<V1PersistentVolumeClaim>(path);
      const volumes = [...this.#volumes.objects.values()];
      if (!volumes.some((each) => each.spec?.storageClassName === claim.spec?.storageClassName)) return false;
      await this.#api.patch(`${path}/status`, { status: { phase: 'Bound' } });
    }
    return true;
  }
}
