import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { V1Pod } from '@kubernetes/client-node';
import { ConsulK8s } from '../lab/consul-k8s/index.ts';
import { CONSUL_CONFIG, RealConsulK8s } from '../lab/consul-k8s/real.ts';
import { Consul, type ConsulAgent } from '../lab/consul/agent.ts';
import { ControlPlane, flags } from '../lab/kubernetes/control-plane.ts';
import type { KubeApi } from '../lab/kubernetes/kube-api.ts';
import { createNamespace, type Namespace } from '../lab/kubernetes/namespace.ts';
import { bundle } from '../lab/operator.ts';
import { namedProgram, Processes, repositoryRoot, tool } from '../lab/processes.ts';
import { pod } from '../lab/kubernetes/workloads.ts';
import { publish, startDns } from './dns.ts';
import { Images } from './images.ts';
import { CONSUL_ADDRESS, CONTROL_ADDRESS, makeNetwork } from './network.ts';
import { RealNode, REGISTRY } from './node.ts';
import { serveSidecarLimits } from './sidecar-limits.ts';

/** Records who made each of the operator's requests, and with which token. */
const auditPolicy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    {
      level: 'Metadata',
      users: ['system:serviceaccount:consul:meshhealth'],
      verbs: ['create', 'update', 'patch', 'delete'],
    },
  ],
};

const realConsulK8s = namedProgram('MESHHEALTH_LAB_CONSUL_K8S');
const consulConfig = realConsulK8s ? CONSUL_CONFIG : {};

/** A control plane, a Consul server and consul-k8s, and one real node. It ends with the sandbox. */
export class Cluster {
  readonly processes = new Processes();
  readonly controlPlane = new ControlPlane(this.processes, CONTROL_ADDRESS, {
    'kube-apiserver': {
      'audit-policy-file': this.#path('operator-audit.json'),
      'endpoint-reconciler-type': undefined,
      'kubelet-preferred-address-types': 'InternalIP',
    },
    'kube-controller-manager': {
      controllers: '*',
      'flex-volume-plugin-dir': this.#path('volume-plugins'),
      'root-ca-file': this.#path('certs/apiserver.crt'),
    },
  });
  readonly node = new RealNode(this.processes, this.controlPlane);
  readonly images = new Images(this.node);
  #consulServer: ConsulAgent | undefined;

  get api(): KubeApi {
    return this.controlPlane.api;
  }

  get consulServer(): ConsulAgent {
    if (!this.#consulServer) throw new Error('Consul has not started');
    return this.#consulServer;
  }

  async start(): Promise<void> {
    makeNetwork();
    mkdirSync(this.#path('bin'));
    symlinkSync(tool('consul'), this.#path('bin/consul'));
    symlinkSync(bundle, this.#path('bin/kubectl-meshhealth'));
    const { images } = this;
    await Promise.all([
      images.provideDocker(this.#path('bin/docker')),
      this.node.startRuntime().then(() => images.loadWorkloadImages()),
      this.#startControlPlane(),
      this.#startConsul(),
    ]);
    const ports = [{ name: 'http', port: 8500 }];
    await publish(this.api, 'consul/consul-server', CONSUL_ADDRESS, { clusterIP: 'None', ports });
    await Promise.all([this.node.join(), startDns(this.processes, this.controlPlane), this.#startConsulK8s()]);
    const dryRun = '/api/v1/namespaces/default/pods?dryRun=All';
    await images.nameAsIn(await this.api.request<V1Pod>('POST', dryRun, pod('default', 'probe')));
  }

  /** A new leader drops nodes that have no member, so the election is slowed until the server has met `agent`. */
  async restartConsul(agent: string): Promise<void> {
    const config = { ...consulConfig, performance: { raft_multiplier: 3 } };
    this.#consulServer = await this.consulServer.restart({ join: [agent], config });
  }

  namespace(name: string, labels?: Record<string, string>): Promise<Namespace> {
    return createNamespace(this.api, name, labels);
  }

  /**
   * Runs commands as a person would paste them at the top of the repository, and stops at the first that fails.
   * The current namespace is Consul's.
   */
  shell(commands: string): Promise<string> {
    const env = {
      PATH: `${this.#path('bin')}:${dirname(tool('kubectl'))}:${process.env.PATH}`,
      KUBECONFIG: this.#path('shell.kubeconfig'),
      CONSUL_HTTP_ADDR: `${CONSUL_ADDRESS}:8500`,
      REGISTRY,
    };
    // -e alone would go on after a failure on the left of "&&".
    const script = `cd "$0"\n${commands.replaceAll(' && ', '\n')}`;
    return this.processes.output('shell', 'sh', ['-ec', script, repositoryRoot], { env });
  }

  async #startControlPlane(): Promise<void> {
    const { kubeconfig } = this.controlPlane;
    writeFileSync(this.#path('operator-audit.json'), JSON.stringify(auditPolicy));
    await this.controlPlane.start();
    this.processes.start(
      'kube-scheduler',
      tool('kube-scheduler'),
      flags({ kubeconfig, 'leader-elect': false, 'secure-port': 0 }),
    );
    await this.namespace('consul');
    copyFileSync(kubeconfig, this.#path('shell.kubeconfig'));
    await this.shell('kubectl config set-context --current --namespace consul');
  }

  async #startConsul(): Promise<void> {
    const addresses = { prefix: '', next: () => CONSUL_ADDRESS, release: () => {} };
    this.#consulServer = await new Consul(this.processes, addresses).startServer({ config: consulConfig });
  }

  async #startConsulK8s(): Promise<void> {
    const { controlPlane, consulServer, processes } = this;
    // The kubelet would pull an image with no tag.
    const images = { 'consul-k8s-image': 'consul-k8s-control-plane:1', 'consul-dataplane-image': 'consul-dataplane:1' };
    const installation = realConsulK8s
      ? new RealConsulK8s(controlPlane, consulServer, {}, { processes, binary: realConsulK8s, flags: images })
      : new ConsulK8s(controlPlane, consulServer, {});
    await installation.start();
    if (!realConsulK8s) await serveSidecarLimits(controlPlane);
  }

  #path(name: string): string {
    return join(this.processes.folder, name);
  }
}

let shared: Promise<Cluster> | undefined;

/** The one cluster of this run, started by whichever file comes first. */
export function sharedCluster(): Promise<Cluster> {
  shared ??= (async () => {
    const cluster = new Cluster();
    await cluster.start();
    return cluster;
  })();
  return shared;
}
