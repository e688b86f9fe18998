import { randomUUID } from 'node:crypto';
import type { V1Node } from '@kubernetes/client-node';
import { entries, registrations } from '../consul-k8s/catalog.ts';
import type { ConsulAgent } from './agent.ts';
import { eventually } from '../eventually.ts';
import type { Lab } from '../index.ts';
import { objectPath } from '../kubernetes/kube-api.ts';
import type { Pod } from '../kubernetes/kubelet.ts';
import type { Operator, OperatorOptions } from '../operator.ts';
import { pod } from '../kubernetes/workloads.ts';

export interface Host {
  name: string;
  address: string;
}

export type Registration = ReturnType<typeof registrations>[number];

let addressesGiven = 0;

/** From 198.18.0.0/15, and only data. */
function nextAddress(): string {
  const index = addressesGiven++;
  return `198.18.${100 + Math.floor(index / 250)}.${(index % 250) + 1}`;
}

/**
 * A namespace, a Node and a MeshHealth name for one scenario, in a lab with no kubelet and no consul-k8s.
 * The scenario writes Pods and their entries itself, so nothing else cleans up after them.
 */
export class Site {
  readonly name: string;
  readonly host: Host;
  readonly consul: ConsulAgent;
  readonly #lab: Lab;

  constructor(lab: Lab, name: string, consul: ConsulAgent) {
    this.#lab = lab;
    this.consul = consul;
    this.name = name;
    this.host = this.hostNamed('a');
  }

  /** A machine that this cluster knows nothing of, until it is passed to `addNode`. */
  hostNamed(suffix: string): Host {
    return { name: `${this.name}-${suffix}`, address: nextAddress() };
  }

  async addNode(host: Host, spec?: V1Node['spec']): Promise<Host> {
    const status = { addresses: [{ type: 'InternalIP', address: host.address }] };
    await this.#lab.api.create<V1Node>({ apiVersion: 'v1', kind: 'Node', metadata: { name: host.name }, spec, status });
    return host;
  }

  /** Starts a mesh Pod, and registers it. */
  async run(name: string, host = this.host, podIP = nextAddress()): Promise<Pod> {
    const { api } = this.#lab;
    const labels = { app: name, 'consul.hashicorp.com/connect-inject-status': 'injected' };
    const options = { labels, consul: { 'connect-inject-status': 'injected' }, spec: { nodeName: host.name } };
    const created = await api.create(pod(this.name, name, options));
    const status = { phase: 'Running', hostIP: host.address, podIP };
    const running: Pod = await api.patch(`${objectPath(created)}/status`, { status });
    await this.register(registrations(running, 'web', true));
    return running;
  }

  /** Deletes a Pod as its kubelet finally would, and leaves its entries. */
  lose(lost: Pod): Promise<void> {
    return this.#lab.api.delete(objectPath(lost), { gracePeriodSeconds: 0 });
  }

  /** The service and the proxy of a Pod that this cluster does not have. */
  ghost(name: string, { host = this.host, ready = true, namespace = this.name } = {}): Registration[] {
    const metadata = { name, namespace, uid: randomUUID(), resourceVersion: '' };
    const status = { hostIP: host.address, podIP: nextAddress() };
    return registrations({ metadata, spec: { nodeName: host.name, containers: [] }, status }, 'web', ready);
  }

  async register(bodies: readonly object[]): Promise<void> {
    for (const body of bodies) await this.consul.put('/v1/catalog/register', body);
  }

  /** The names of the Pods that have an entry on a virtual node. */
  async registered(namespace = this.name): Promise<string[]> {
    const found = await entries(this.consul, { 'k8s-namespace': namespace });
    return [...new Set(found.map(({ Meta }) => Meta['pod-name'] ?? ''))].toSorted();
  }

  async waitForRemoval(...names: string[]): Promise<void> {
    const removed = async () => !(await this.registered()).some((name) => names.includes(name));
    await eventually(`the entries of ${names.join()} in ${this.name} to go`, removed);
  }

  /** Has one more ghost removed. That shows the operator at work, and that whatever came earlier has had its chance. */
  async removeCanary(): Promise<void> {
    await this.lose(await this.run('canary'));
    await this.waitForRemoval('canary');
  }

  /** Starts an operator with the instances repair on, which settles and polls quickly. */
  startOperator(args: string[] = [], options: OperatorOptions = {}): Promise<Operator> {
    const quick = ['--instance-settle', '1s', '--sweep-interval', '1s'];
    return this.#lab.startOperator({
      name: this.name,
      args: ['--namespaces', this.name, '--repair', 'instances', ...quick, ...args],
      consulAddress: (options.through?.consul ?? this.consul).url,
      ...options,
    });
  }

  /** Runs a command line with this site's Consul. */
  shell(command: string, variables: Record<string, string> = {}): Promise<string> {
    return this.#lab.shell(command, { CONSUL_HTTP_ADDR: this.consul.url, ...variables });
  }
}

/** In a lab with no Consul it gets a server of its own, so that its operator polls no other site's nodes. */
export async function startSite(lab: Lab, name: string, consul?: ConsulAgent): Promise<Site> {
  const site = new Site(lab, name, consul ?? (lab.hasConsul ? lab.consulServer : await lab.consul.startServer()));
  await Promise.all([lab.namespace(name), site.addNode(site.host)]);
  return site;
}

export function withNodeMeta(bodies: readonly Registration[], meta: Record<string, string>): object[] {
  return bodies.map((body) => ({ ...body, NodeMeta: { ...body.NodeMeta, ...meta } }));
}
