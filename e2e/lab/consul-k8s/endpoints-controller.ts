import type { V1EndpointAddress, V1Endpoints, V1Pod } from '@kubernetes/client-node';
import type { ConsulAgent } from '../consul.ts';
import type { KubeApi } from '../kube-api.ts';
import type { Pod } from '../kubelet.ts';
import { Reconciler } from '../reconciler.ts';
import { Watched } from '../watched.ts';
import { crashesController, entries, type Entry, registrations } from './catalog.ts';
import { annotation, initRedirects, isTrue, MANAGER, PREFIX } from './injection.ts';
import { SKIPPED_NAMESPACES } from './webhook.ts';

/** An outage that a real cluster would have had, because a Service selected this Pod. */
export interface Harm {
  effect: 'NodeTrafficRedirected' | 'InjectorCrashed';
  namespace: string;
  pod: string;
  service: string;
}

interface Target {
  address: V1EndpointAddress;
  ready: boolean;
}

function targetsOf(endpoints: V1Endpoints | undefined): Target[] {
  if (isTrue(endpoints?.metadata?.labels?.[`${PREFIX}service-ignore`])) return [];
  return (endpoints?.subsets ?? [])
    .flatMap(({ addresses = [], notReadyAddresses = [] }) => [
      ...addresses.map((address) => ({ address, ready: true })),
      ...notReadyAddresses.map((address) => ({ address, ready: false })),
    ])
    .filter(({ address }) => address.targetRef?.kind === 'Pod');
}

function registersThrough(pod: Pod, service: string): boolean {
  const managed = pod.metadata.labels?.[`${PREFIX}connect-inject-managed-by`] === MANAGER;
  return managed && (annotation(pod, 'kubernetes-service') ?? service) === service;
}

/**
 * Registers Pods from Endpoints. When Endpoints drop a Pod its entries go at once, even if another Service
 * selects it, as consul-k8s does with no shutdown grace.
 */
export class EndpointsController {
  readonly harm: Harm[] = [];
  /** Every entry removed so far, to show that a Pod was never deregistered. */
  readonly deregistered: Entry[] = [];
  /** Those of them whose Pod was running at the time, and not on its way out. */
  readonly cutOff: Entry[] = [];
  readonly #api: KubeApi;
  readonly #consul: ConsulAgent;
  readonly #endpoints: Watched<V1Endpoints>;
  readonly #reconciler = new Reconciler((key) => this.#reconcile(key));
  /** Readiness as last written, by Service and Pod UID, so that a large Service costs only its changes. */
  readonly #written = new Map<string, boolean>();
  #paused = false;

  constructor(api: KubeApi, consul: ConsulAgent) {
    this.#api = api;
    this.#consul = consul;
    this.#endpoints = new Watched(api, '/api/v1/endpoints', (key) => this.#reconciler.add(key));
  }

  /** As if the injector were down: the entries of Endpoints that are deleted meanwhile leak. */
  pause(): void {
    this.#paused = true;
  }

  resume(): void {
    this.#paused = false;
    for (const key of this.#endpoints.objects.keys()) this.#reconciler.add(key);
  }

  stop(): void {
    this.#endpoints.stop();
    this.#reconciler.stop();
  }

  async #reconcile(key: string): Promise<void> {
    const [namespace = '', service = ''] = key.split('/');
    if (this.#paused || SKIPPED_NAMESPACES.includes(namespace)) return;
    const targets = targetsOf(this.#endpoints.objects.get(key));
    const meta = { 'k8s-namespace': namespace, 'k8s-service-name': service, 'managed-by': MANAGER };
    const existing = await entries(this.#consul, meta);
    const registered = new Set(existing.map(({ Meta }) => Meta['pod-uid']));

    for (const { address, ready } of targets) {
      const { name, uid } = address.targetRef ?? {};
      if (registered.has(uid) && this.#written.get(`${key}/${uid}`) === ready) continue;
      const pod = await this.#api.find<V1Pod>(`/api/v1/namespaces/${namespace}/pods/${name}`);
      if (!pod?.status?.podIP || !registersThrough(pod, service)) continue;
      if (crashesController(pod, service)) return this.#record('InjectorCrashed', pod, service);
      await this.#register(pod, service, ready);
      this.#written.set(`${key}/${uid}`, ready);
    }
    await this.#deregisterOthers(meta, existing, new Set(targets.map(({ address }) => address.ip)));
  }

  async #register(pod: Pod, service: string, ready: boolean): Promise<void> {
    if (pod.spec?.hostNetwork && initRedirects(pod)) this.#record('NodeTrafficRedirected', pod, service);
    for (const body of registrations(pod, service, ready)) await this.#consul.put('/v1/catalog/register', body);
  }

  async #deregisterOthers(meta: Record<string, string>, existing: Entry[], listed: Set<string>): Promise<void> {
    const unlisted = ({ Address }: Entry) => !listed.has(Address);
    if (!existing.some(unlisted)) return;
    // Read again: a StatefulSet's new Pod has just overwritten the entries of the old one.
    for (const entry of (await entries(this.#consul, meta)).filter(unlisted)) {
      if (await this.#isRunning(entry)) this.cutOff.push(entry);
      await this.#consul.put('/v1/catalog/deregister', { Node: entry.Node, ServiceID: entry.ID });
      this.deregistered.push(entry);
    }
  }

  async #isRunning({ Meta }: Entry): Promise<boolean> {
    const pod = await this.#api.find<V1Pod>(`/api/v1/namespaces/${Meta['k8s-namespace']}/pods/${Meta['pod-name']}`);
    return pod?.status?.phase === 'Running' && pod.metadata.uid === Meta['pod-uid'] && !pod.metadata.deletionTimestamp;
  }

  #record(effect: Harm['effect'], { metadata }: Pod, service: string): void {
    this.harm.push({ effect, namespace: metadata.namespace, pod: metadata.name, service });
  }
}
