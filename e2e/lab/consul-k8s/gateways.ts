// Stands in for what consul-k8s does for the chart's gateways and for peers. What the pinned Consul lacks, a proxy answers.
import type { ConsulAgent } from '../consul/agent.ts';
import type { Lab } from '../index.ts';
import type { ReverseProxy } from '../proxy.ts';
import { Reconciler } from '../kubernetes/reconciler.ts';
import { Watched } from '../kubernetes/watched.ts';
import { entriesOn, virtualNode } from './catalog.ts';
import { annotation, PREFIX } from './injection.ts';
import { CHART_GATEWAYS, GATEWAY_PORTS, HOME } from './parts.ts';
import { condition, consulKind, type Kind, type Resource } from './resources.ts';

export const INGRESS = consulKind('IngressGateway');
export const TERMINATING = consulKind('TerminatingGateway');
export const DEFAULTS = consulKind('ServiceDefaults');
export const INTENTIONS = consulKind('ServiceIntentions');
export const DIALER = consulKind('PeeringDialer');

/** What the other cluster does. */
export interface Peer {
  exports: string[];
  /** The `peering-version` of the token that it takes. */
  version?: string;
}

/** The endpoints controller's stand-in registers a service and a proxy. A gateway is one entry, with its Pod's name. */
export function registerGateways(lab: Lab): void {
  const { consulServer, kubelet } = lab;
  const put = consulServer.put.bind(consulServer);
  consulServer.put = async (path, body) => {
    const { Service, Check } = body ?? {};
    const Kind = CHART_GATEWAYS.find((each) => Service?.Meta?.['k8s-service-name'] === `consul-${each}`);
    if (!Kind) return put(path, body);
    if (Service.Proxy) return true;
    const { 'pod-name': ID, 'k8s-namespace': namespace } = Service.Meta;
    return put(path, {
      ...body,
      Service: { ...Service, Kind, ID, Service: Kind, Port: GATEWAY_PORTS[Kind][2] },
      Check: { ...Check, CheckID: `${namespace}/${ID}`, ServiceID: ID },
    });
  };
  const { initCheck } = kubelet;
  kubelet.initCheck = async (pod, container) =>
    annotation(pod, 'gateway-kind')
      ? (await entriesOn(consulServer, virtualNode(pod), { 'pod-name': pod.metadata.name })).length > 0
      : initCheck(pod, container);
}

const named = (services: { name: string }[]) => services.map(({ name }) => ({ Name: name }));

function answer(proxy: ReverseProxy, path: string, read: () => unknown): () => void {
  return proxy.add({
    match: (exchange) => exchange.path === path,
    get answer() {
      return { status: 200, body: JSON.stringify(read()) };
    },
  });
}

export class GatewayEntries {
  readonly #peers = new Map<string, Peer>();
  readonly #proxy: ReverseProxy;
  readonly #stopPeerings: () => void;
  readonly #lab: Lab;
  readonly #reconciler = new Reconciler(() => this.#round());
  readonly #watches = new Map<Kind, Watched<Resource>>();

  constructor(lab: Lab, proxy: ReverseProxy) {
    this.#lab = lab;
    const answers: Record<string, () => unknown> = {
      '/v1/config/ingress-gateway': () =>
        this.#all(INGRESS).map(({ metadata, spec }) => ({
          Kind: 'ingress-gateway',
          Name: metadata.name,
          Listeners: spec.listeners.map((each) => ({
            Port: each.port,
            Protocol: each.protocol,
            Services: named(each.services),
          })),
        })),
      '/v1/catalog/gateway-services/ingress-gateway': () =>
        this.#all(INGRESS)
          .filter(({ metadata }) => metadata.name === 'ingress-gateway')
          .flatMap(({ spec }) => spec.listeners)
          .flatMap(({ port, protocol, services }) =>
            named(services).map((Service) => ({ Service, Port: port, Protocol: protocol })),
          ),
      '/v1/config/terminating-gateway': () =>
        this.#all(TERMINATING).map(({ metadata, spec }) => ({
          Kind: 'terminating-gateway',
          Name: metadata.name,
          Services: named(spec.services),
        })),
    };
    for (const [path, read] of Object.entries(answers)) answer(proxy, path, read);
    this.#stopPeerings = answer(proxy, '/v1/peerings', () => this.#peerings());
    this.#proxy = proxy;
  }

  /** From now on, as Consul 1.16 answers a token that lacks the right. */
  refusePeerings(): void {
    const body = "Permission denied: token with AccessorID '0' lacks permission 'peering:read'";
    this.#proxy.add({ match: ({ path }) => path === '/v1/peerings', answer: { status: 403, body } });
    this.#stopPeerings();
  }

  /** The other cluster, and a PeeringDialer for it. */
  async addPeer(name: string, exports: string[]): Promise<Peer> {
    this.#peers.set(name, { exports });
    answer(this.#proxy, `/v1/peering/${name}`, () => this.#peerings().find(({ Name }) => Name === name));
    await DIALER.apply(this.#lab.api, HOME, name, { peer: { secret: { backend: 'kubernetes', name, key: 'data' } } });
    return this.#peers.get(name)!;
  }

  async start(): Promise<void> {
    const kinds = [INGRESS, TERMINATING, DEFAULTS, INTENTIONS, DIALER];
    await Promise.all(kinds.map((kind) => kind.install(this.#lab.api)));
    for (const kind of kinds)
      this.#watches.set(kind, new Watched(this.#lab.api, kind.path(), () => this.#reconciler.add('all')));
  }

  stop(): void {
    for (const each of [this.#reconciler, ...this.#watches.values()]) each.stop();
  }

  #all(kind: Kind): Resource[] {
    return [...(this.#watches.get(kind)?.objects.values() ?? [])];
  }

  /** A stream that has failed keeps its last lists, and an empty list is null. */
  #peerings() {
    return this.#all(DIALER).map(({ metadata: { name, annotations } }) => {
      const { exports, version } = this.#peers.get(name)!;
      return {
        Name: name,
        State: annotations?.[`${PREFIX}peering-version`] === version ? 'ACTIVE' : 'FAILING',
        PeerServerAddresses: ['198.18.9.1:8503'],
        StreamStatus: { ImportedServices: exports.length > 0 ? exports : null, ExportedServices: null },
      };
    });
  }

  /** `Synced` says only that Consul took the write. */
  async #round(): Promise<void> {
    const { api, consulServer } = this.#lab;
    for (const { metadata, spec } of this.#all(DEFAULTS))
      await consulServer.put('/v1/config', { Kind: 'service-defaults', Name: metadata.name, Protocol: spec.protocol });
    await writeIntentions(consulServer, this.#all(INTENTIONS));
    for (const kind of this.#watches.keys())
      for (const each of this.#all(kind)) await kind.report(api, each, { conditions: [condition('Synced', true)] });
  }
}

type Intention = Record<string, string>;

/** The pinned Consul has intentions one by one, and not yet as config entries. */
async function writeIntentions(consul: ConsulAgent, resources: Resource[]): Promise<void> {
  const wanted = resources.flatMap(({ spec }) =>
    spec.sources.map(({ name, action }) => ({
      SourceName: name,
      DestinationName: spec.destination.name,
      Action: action,
    })),
  );
  const stored = await consul.get<Intention[]>('/v1/connect/intentions');
  const isAmong = (all: Intention[], one: Intention) =>
    all.some((each) => ['SourceName', 'DestinationName', 'Action'].every((key) => each[key] === one[key]));
  for (const each of stored)
    if (!isAmong(wanted, each)) await consul.http('DELETE', `/v1/connect/intentions/${each.ID}`);
  for (const each of wanted)
    if (!isAmong(stored, each)) await consul.http('POST', '/v1/connect/intentions', { ...each, SourceType: 'consul' });
}

/** What catalog sync writes for one ready Pod of a Service. */
export async function sync(consul: ConsulAgent, Node: string, tag: string, name: string, host: string): Promise<void> {
  const source = { 'external-source': 'kubernetes' };
  const Meta = { ...source, 'external-k8s-ns': 'shop', 'external-k8s-ref-kind': 'Pod', 'external-k8s-node-name': host };
  await consul.put('/v1/catalog/register', {
    Node,
    Address: '127.0.0.1',
    NodeMeta: source,
    SkipNodeUpdate: true,
    Service: { ID: `${name}-${host}`, Service: name, Tags: [tag], Address: '198.19.9.1', Port: 80, Meta },
  });
}
