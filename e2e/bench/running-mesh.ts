// Sound workloads whose Pods run and are in Consul's catalog. They are written directly, as no controller runs.
import type { V1Deployment, V1Endpoints, V1Pod, V1ReplicaSet } from '@kubernetes/client-node';
import PQueue from 'p-queue';
import { registrations } from '../lab/consul-k8s/catalog.ts';
import { HOME, injectorDeployment } from '../lab/consul-k8s/deployed.ts';
import { defaultSettings } from '../lab/consul-k8s/injection.ts';
import { registerWebhook, serveWebhook } from '../lab/consul-k8s/webhook.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { deployment, objectPath, service, serviceAccount, startLab, type Lab } from '../lab/index.ts';
import type { Pod } from '../lab/kubernetes/kubelet.ts';
import { accepted, started } from '../lab/kubernetes/pod-status.ts';
import { failingStatus } from '../lab/kubernetes/pod-failure.ts';
import { meshPod, uidOf } from './fleet.ts';

const PODS_PER_NODE = 20;
const APP_PORT = 8080;

export interface Workload {
  readonly namespace: string;
  readonly name: string;
  readonly replicas: number;
  /** As in the annotation. */
  readonly upstreams?: string;
  /** Of its one Pod, if that is to be dialled. Any other address is only data. */
  readonly address?: string;
}

export interface Replica {
  readonly workload: Workload;
  readonly set: V1ReplicaSet;
  pod: Pod;
}

const podAddress = (index: number): string => `198.19.${index >> 8}.${index & 255}`;

export function inParallel<T>(items: readonly T[], work: (item: T) => Promise<unknown>): Promise<unknown> {
  return new PQueue({ concurrency: 16 }).addAll(items.map((item) => () => work(item)));
}

export class RunningMesh {
  readonly lab: Lab;
  readonly consul: ConsulAgent;
  /** By the name of their workload. */
  readonly replicas = new Map<string, Replica[]>();
  #pods = 0;

  constructor(lab: Lab, consul: ConsulAgent) {
    this.lab = lab;
    this.consul = consul;
  }

  /** With Nodes for that many Pods, an injector, and the services that `meshPod` calls by default. */
  static async start(pods: number): Promise<RunningMesh> {
    const lab = await startLab({ kubelet: true, records: true, nodes: pods / PODS_PER_NODE });
    lab.kubelet.stop();
    await lab.controlPlane.killControllers();
    const mesh = new RunningMesh(lab, await lab.consul.startServer({ config: { log_level: 'warn' } }));
    await mesh.#addInjector();
    for (const DestinationServiceName of ['database', 'cache']) {
      const proxy = { Kind: 'connect-proxy', Port: 1, Proxy: { DestinationServiceName } };
      const Service = { ...proxy, Service: `${DestinationServiceName}-sidecar-proxy` };
      await mesh.consul.put('/v1/catalog/register', { Node: 'vm', Address: '192.0.2.1', Service });
    }
    return mesh;
  }

  async addNamespace(name: string): Promise<void> {
    await this.lab.api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    await this.lab.api.create(serviceAccount(name, 'default'));
  }

  async deployAll(workloads: readonly Workload[]): Promise<void> {
    await inParallel(workloads, (each) => this.deploy(each));
  }

  async deploy(workload: Workload): Promise<void> {
    const { api } = this.lab;
    const { namespace, name } = workload;
    const top = await api.create(deployment(namespace, name, { replicas: workload.replicas }));
    const set = await api.create<V1ReplicaSet>({
      apiVersion: 'apps/v1',
      kind: 'ReplicaSet',
      metadata: { namespace, name: `${name}-${uidOf(name).slice(0, 8)}`, ownerReferences: [ownerOf(top)] },
      spec: top.spec,
    });
    await api.create(service(namespace, name, { ports: [{ port: 80, targetPort: APP_PORT }] }));
    const replicas: Replica[] = [];
    while (replicas.length < workload.replicas) replicas.push({ workload, set, pod: await this.#run(workload, set) });
    this.replicas.set(name, replicas);
    const addresses = replicas.map(({ pod }, index) => ({
      // Endpoints may not hold a loopback address.
      ip: workload.address ? podAddress(index) : (pod.status?.podIP ?? ''),
      targetRef: { kind: 'Pod', namespace, name: pod.metadata.name },
    }));
    const subsets = [{ addresses, ports: [{ port: APP_PORT }] }];
    await api.create<V1Endpoints>({ apiVersion: 'v1', kind: 'Endpoints', metadata: { namespace, name }, subsets });
  }

  /** Puts a Pod on the next Node, and starts it. */
  async startPod(wanted: V1Pod, address?: string): Promise<Pod> {
    const { api, kubelet } = this.lab;
    const index = this.#pods++;
    const nodeName = `node-${(index % kubelet.nodes.size) + 1}`;
    Object.assign(wanted.metadata ?? {}, { name: `${wanted.metadata?.name}-${index}` });
    Object.assign(wanted.spec ?? {}, { nodeName });
    const pod = await api.create(wanted);
    const status = Object.assign(
      accepted(pod, kubelet.nodes.get(nodeName) ?? ''),
      started(pod, address ?? podAddress(index), pod.spec?.initContainers?.length ?? 0),
    );
    return api.patch<V1Pod>(`${objectPath(pod)}/status`, { status });
  }

  /** As in a rollout: a new Pod starts and is registered, and then the old one goes. */
  async replace(replica: Replica): Promise<void> {
    const { workload, set, pod } = replica;
    replica.pod = await this.#run(workload, set);
    for (const { Node, Service } of registrations(pod, workload.name, true))
      await this.consul.put('/v1/catalog/deregister', { Node, ServiceID: Service.ID });
    await this.lab.api.delete(objectPath(pod), { gracePeriodSeconds: 0 });
  }

  /** Its sidecar has just crashed again, after half an hour of that. */
  async crash({ workload, pod }: Replica): Promise<void> {
    const status = failingStatus(pod, { kind: 'crashing', container: 'consul-dataplane' }, Date.now() - 1_800_000);
    await this.lab.api.patch(`${objectPath(pod)}/status`, { status });
    await this.#register(workload, pod, false);
  }

  async recover({ workload, pod }: Replica): Promise<void> {
    await this.lab.api.patch(`${objectPath(pod)}/status`, { status: pod.status });
    await this.#register(workload, pod, true);
  }

  async #run(workload: Workload, set: V1ReplicaSet): Promise<Pod> {
    const wanted = meshPod(workload.namespace, set.metadata?.name ?? '', workload.name, workload.upstreams);
    Object.assign(wanted.metadata ?? {}, { ownerReferences: [ownerOf(set)] });
    const pod = await this.startPod(wanted, workload.address);
    await this.#register(workload, pod, true);
    return pod;
  }

  async #register({ name, upstreams: declared }: Workload, pod: Pod, ready: boolean): Promise<void> {
    const upstreams = (declared?.split(',') ?? [])
      .map((entry) => entry.split(':'))
      .map(([DestinationName, port]) => ({ DestinationName, LocalBindPort: Number(port) }));
    for (const body of registrations(pod, name, ready, { port: APP_PORT, upstreams }))
      await this.consul.put('/v1/catalog/register', body);
  }

  async #addInjector(): Promise<void> {
    const { api, controlPlane } = this.lab;
    await this.addNamespace(HOME);
    const injector = await api.create(injectorDeployment(defaultSettings.version));
    const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1 };
    await api.patch(`${objectPath(injector)}/status`, { status });
    (await serveWebhook(controlPlane, () => defaultSettings)).unref();
    await registerWebhook(controlPlane);
    // The Pods come injected, and a call to the webhook would add the same to every contender's latency.
    const never = [{ op: 'replace', path: '/webhooks/0/objectSelector', value: { matchLabels: { never: 'set' } } }];
    const [name] = (await this.lab.kubectl('get', 'mutatingwebhookconfigurations', '-o', 'name')).split('\n');
    await this.lab.kubectl('patch', name, '--type', 'json', '-p', JSON.stringify(never));
  }
}

export function ownerOf({ apiVersion = '', kind = '', metadata }: V1Deployment | V1ReplicaSet) {
  return { apiVersion, kind, name: metadata?.name ?? '', uid: metadata?.uid ?? '', controller: true };
}
