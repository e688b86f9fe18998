import type { V1EndpointAddress, V1Endpoints, V1Pod, V1Service } from '@kubernetes/client-node';
import type { ConsulAgent } from '../consul/agent.ts';
import type { KubeApi } from '../kubernetes/kube-api.ts';
import type { Pod } from '../kubernetes/kubelet.ts';
import { Reconciler } from '../kubernetes/reconciler.ts';
import { Watched } from '../kubernetes/watched.ts';
import { entries, type Entry, readinessCheck, registrations, virtualNode } from './catalog.ts';
import { annotation, atLeast, isTrue, MANAGER, PREFIX, type SettingsFor } from './injection.ts';
import { Panic, resolveProbePorts, servicePort, upstreams, virtualAddress } from './registration.ts';
import type { CatalogWrite, Witness } from './witness.ts';

const SKIPPED_NAMESPACES = ['kube-system', 'kube-public', 'local-path-storage'];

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
    .filter(({ address }) => address.targetRef?.kind === 'Pod' && address.targetRef.namespace);
}

function registersThrough(pod: Pod, service: string): boolean {
  const managed = pod.metadata.labels?.[`${PREFIX}connect-inject-managed-by`] === MANAGER;
  return managed && (annotation(pod, 'kubernetes-service') ?? service) === service;
}

/** Registers Pods from Endpoints, and takes them out when those drop them, even if another Service selects them. */
export class EndpointsController {
  readonly #api: KubeApi;
  readonly #consul: ConsulAgent;
  readonly #witness: Witness;
  readonly #settingsFor: SettingsFor;
  readonly #endpoints: Watched<V1Endpoints>;
  readonly #reconciler = new Reconciler((key) => this.#inTurn(key));
  /** By namespace, the end of its latest pass. */
  readonly #turns = new Map<string, Promise<void>>();
  /** What each entry was last written from, by Service and Pod UID, so that a large Service costs only its changes. */
  readonly #written = new Map<string, string>();
  #paused = false;

  constructor(api: KubeApi, consul: ConsulAgent, witness: Witness, settingsFor: SettingsFor) {
    this.#api = api;
    this.#consul = consul;
    this.#witness = witness;
    this.#settingsFor = settingsFor;
    this.#endpoints = new Watched(api, '/api/v1/endpoints', (key) => this.#reconciler.add(key));
  }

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

  /** The real one has a single worker, so two Services never write one Pod's entries at the same time. */
  #inTurn(key: string): Promise<void> {
    const [namespace = ''] = key.split('/');
    const turn = Promise.allSettled([this.#turns.get(namespace)]).then(() => this.#reconcile(key));
    this.#turns.set(namespace, turn);
    return turn;
  }

  async #reconcile(key: string): Promise<void> {
    const [namespace = '', service = ''] = key.split('/');
    if (this.#paused || SKIPPED_NAMESPACES.includes(namespace)) return;
    const endpoints = this.#endpoints.objects.get(key);
    const meta = { 'k8s-namespace': namespace, 'k8s-service-name': service, 'managed-by': MANAGER };
    const existing = await entries(this.#consul, meta);
    const registered = new Set(existing.map(({ Meta }) => Meta['pod-uid']));
    const listed = new Set<string>();
    const errors: unknown[] = [];
    const notes = Object.entries(endpoints?.metadata.annotations ?? {}).filter(
      ([name]) => !name.startsWith('endpoints.'),
    );
    // These change with the Service's ports or by a person's hand, and the real one then registers every Pod again.
    const shape = JSON.stringify([notes, endpoints?.metadata.labels, endpoints?.subsets?.[0]?.ports]);

    for (const { address, ready } of targetsOf(endpoints)) {
      const { name, uid } = address.targetRef ?? {};
      if (registered.has(uid) && this.#written.get(`${key}/${uid}`) === `${ready} ${shape}`) {
        listed.add(address.ip);
        continue;
      }
      const pod = await this.#api.find<V1Pod>(`/api/v1/namespaces/${namespace}/pods/${name}`);
      if (!pod?.status?.podIP || !registersThrough(pod, service)) continue;
      listed.add(address.ip);
      try {
        await this.#register(pod, endpoints!, ready);
        this.#written.set(`${key}/${uid}`, `${ready} ${shape}`);
      } catch (error) {
        // The real one ends here, for every namespace. This one goes on for the other scenarios.
        if (error instanceof Panic)
          return void this.#witness.harm.push({ effect: 'InjectorCrashed', namespace, service });
        errors.push(error);
      }
    }
    const unlisted = ({ Address }: Entry) => !listed.has(Address);
    if (existing.some(unlisted)) {
      // Read again: a StatefulSet's new Pod has just overwritten the entries of the old one.
      for (const entry of (await entries(this.#consul, meta)).filter(unlisted)) await this.#retire(key, entry);
    }
    if (errors.length > 0) throw errors[0];
  }

  async #register(pod: Pod, endpoints: V1Endpoints, ready: boolean): Promise<void> {
    const { namespace = '', name = '' } = endpoints.metadata ?? {};
    const source = {
      name,
      service: await this.#api.find<V1Service>(`/api/v1/namespaces/${namespace}/services/${name}`),
      ports: endpoints.subsets?.flatMap(({ ports = [] }) => ports) ?? [],
      version: this.#settingsFor(namespace).version,
    };
    const port = servicePort(pod, source);
    const details = { port, upstreams: upstreams(pod, source), virtual: virtualAddress(pod, source, port) };
    resolveProbePorts(pod);
    for (const body of registrations(pod, name, ready, details)) await this.#write('register', body);
  }

  /** While its Pod exists, in whatever state, an entry is only failed, and looked at again after the grace. */
  async #retire(key: string, { Node, ID, Meta }: Entry): Promise<void> {
    const namespace = Meta['k8s-namespace']!;
    const { version, shutdownGraceSeconds } = this.#settingsFor(namespace);
    this.#written.delete(`${key}/${Meta['pod-uid']}`);
    const pod = await this.#api.find<V1Pod>(`/api/v1/namespaces/${namespace}/pods/${Meta['pod-name']}`);
    const present = pod !== undefined && pod.metadata.uid === Meta['pod-uid'] && virtualNode(pod) === Node;
    if (!present || shutdownGraceSeconds === 0 || !atLeast(version, '1.4.1')) {
      return this.#write('deregister', { Node, ServiceID: ID });
    }
    const draining = {
      Node,
      Address: pod.status?.hostIP,
      SkipNodeUpdate: true,
      Check: readinessCheck(namespace, ID, false),
    };
    await this.#write('register', draining);
    this.#reconciler.addAfter(key, Math.ceil(shutdownGraceSeconds * 1.2) * 1000);
  }

  async #write(verb: 'register' | 'deregister', body: CatalogWrite): Promise<void> {
    await this.#witness.observe(body);
    await this.#consul.put(`/v1/catalog/${verb}`, body);
  }
}
