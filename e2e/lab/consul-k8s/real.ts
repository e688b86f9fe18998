import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ConsulAgent } from '../consul/agent.ts';
import { flags, type ControlPlane } from '../kubernetes/control-plane.ts';
import { eventually } from '../eventually.ts';
import { hasStatus } from '../kubernetes/kube-api.ts';
import type { InitCheck } from '../kubernetes/kubelet.ts';
import { createNamespace } from '../kubernetes/namespace.ts';
import type { Child, Processes } from '../processes.ts';
import { ReverseProxy } from '../proxy.ts';
import { serviceAccount } from '../kubernetes/workloads.ts';
import { AUTH_METHOD, type Settings } from './injection.ts';
import { Installation } from './installation.ts';
import { installCustomResources } from './real-crds.ts';
import { realConnectInit } from './real-init.ts';
import { Sandbox } from './sandbox.ts';
import { probeWebhook, registerWebhook, webhookUrl } from './webhook.ts';

/** What the servers need for consul-k8s to reach them. */
export const CONSUL_CONFIG = { ports: { grpc: 8502 } };

const LEASE = '/apis/coordination.k8s.io/v1/namespaces/consul/leases/consul-controller-lock';

export interface Program {
  processes: Processes;
  /** The path of consul-k8s-control-plane. */
  binary: string;
  /** Put over the injector's flags, such as the images that it names. */
  flags?: Record<string, string>;
}

/** The gateway controller holds the injector's start until it has listed kinds that an older Consul does not have. */
function listUnknownKindsAsEmpty(proxy: ReverseProxy): void {
  const unknown = new Set<string>();
  proxy.add({ match: ({ path, query }) => unknown.has(path) && query.has('index'), freeze: true });
  proxy.add({
    match: ({ method, path }) => method === 'GET' && /^\/v1\/config\/[^/]+$/.test(path),
    rewrite: (reply) => {
      const kind = /invalid config entry kind: ([\w-]+)/.exec(reply.body)?.[1];
      if (!kind) return reply;
      unknown.add(`/v1/config/${kind}`);
      return { status: 200, headers: { 'x-consul-index': '1', 'x-consul-lastcontact': '0' }, body: '[]' };
    },
  });
}

/** The real webhook and controllers, as the chart starts them. With ACLs, the auth method must exist already. */
export class RealConsulK8s extends Installation {
  readonly initCheck: InitCheck;
  readonly #program: Program;
  readonly #proxy = new ReverseProxy(this.consul.url);
  #sandbox: Sandbox | undefined;
  #injector: Child | undefined;

  constructor(controlPlane: ControlPlane, consul: ConsulAgent, settings: Partial<Settings>, program: Program) {
    super(controlPlane, consul, settings);
    this.#program = program;
    this.initCheck = realConnectInit(controlPlane.api, program.processes, program.binary);
  }

  async start(): Promise<void> {
    const { controlPlane, consul } = this;
    await Promise.all([installCustomResources(controlPlane.api), this.#proxy.start()]);
    this.#proxy.add({
      match: ({ path }) => /^\/v1\/catalog\/(de)?register$/.test(path),
      before: ({ body }) => this.witness.observe(JSON.parse(body)),
    });
    listUnknownKindsAsEmpty(this.#proxy);
    this.#sandbox = new Sandbox(this.#program.processes, {
      out: {
        [new URL(controlPlane.url).host]: new URL(controlPlane.url).host,
        [`${consul.address}:8500`]: new URL(this.#proxy.url).host,
        [`${consul.address}:8502`]: `${consul.address}:8502`,
      },
      in: [new URL(webhookUrl(controlPlane)).host],
      account: { token: await this.#createAccount(), 'ca.crt': controlPlane.servingCertificate().cert },
    });
    this.#startInjector();
    this.settings.version = await registerWebhook(controlPlane, () => this.#injector?.assertRunning());
  }

  plays(settings: Partial<Settings> = {}): boolean {
    const own: Record<string, unknown> = { ...this.settings };
    return Object.entries(settings).every(([key, value]) => own[key] === value);
  }

  configure(_namespace: string, settings: Partial<Settings>): void {
    if (!this.plays(settings)) throw new Error(`only the stand-in can play ${JSON.stringify(settings)}`);
  }

  async pause(): Promise<void> {
    await this.#injector?.kill();
  }

  async resume(): Promise<void> {
    await this.pause();
    // Its successor would wait 90 s for the Lease.
    await this.controlPlane.api.delete(LEASE).catch((error: unknown) => hasStatus(error, 404) || Promise.reject(error));
    this.#startInjector();
    await eventually('the injector to lead', () => this.controlPlane.api.find(LEASE));
    await probeWebhook(this.controlPlane.api);
  }

  stop(): void {
    this.#sandbox?.close();
    this.#proxy.stop();
  }

  async #createAccount(): Promise<string> {
    const kubectl = (words: string) => this.controlPlane.kubectl(words.split(' '));
    await createNamespace(this.controlPlane.api, 'consul');
    await this.controlPlane.api.create(serviceAccount('consul', 'injector'));
    await kubectl('create clusterrolebinding injector --clusterrole cluster-admin --serviceaccount consul:injector');
    return (await kubectl('create token injector -n consul --duration 24h')).trim();
  }

  #startInjector(): void {
    const { controlPlane, consul } = this;
    const { hostname, port } = new URL(controlPlane.url);
    const injector = this.#sandbox!.start('consul-k8s', this.#program.binary, ['inject-connect', ...this.#flags()], {
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
      CONSUL_ADDRESSES: consul.address,
      CONSUL_GRPC_PORT: '8502',
      CONSUL_HTTP_PORT: '8500',
      CONSUL_DATACENTER: 'dc1',
      CONSUL_API_TIMEOUT: '30s',
      CONSUL_ACL_TOKEN: consul.token,
    });
    this.#injector = injector;
    void injector.exited.then(({ signal }) => {
      if (signal) return;
      const panic = /Observed a panic in reconciler.*?"namespace": "([^"]*)", "name": "([^"]*)"/.exec(
        injector.stderr(),
      );
      if (panic) this.witness.harm.push({ effect: 'InjectorCrashed', namespace: panic[1]!, service: panic[2]! });
    });
  }

  /** The chart's defaults, where they differ from the program's. */
  #flags(): string[] {
    const { controlPlane, settings } = this;
    const certificates = join(this.#program.processes.folder, 'injector-certs');
    const { cert, key } = controlPlane.servingCertificate();
    mkdirSync(certificates, { recursive: true });
    writeFileSync(join(certificates, 'tls.crt'), cert);
    writeFileSync(join(certificates, 'tls.key'), key);
    return flags({
      listen: new URL(webhookUrl(controlPlane)).host,
      'tls-cert-dir': certificates,
      'release-name': 'consul',
      'release-namespace': 'consul',
      'resource-prefix': 'consul',
      'consul-image': 'consul',
      'consul-dataplane-image': 'consul-dataplane',
      'consul-k8s-image': 'consul-k8s-control-plane',
      'allow-k8s-namespace': '*',
      'acl-auth-method': settings.acls ? AUTH_METHOD : undefined,
      'default-inject': settings.injectByDefault,
      'default-enable-transparent-proxy': settings.transparentProxy,
      'enable-cni': settings.cni,
      'enable-consul-dns': true,
      'default-merged-metrics-port': 20_100,
      'default-prometheus-scrape-port': 20_200,
      'default-enable-sidecar-proxy-lifecycle': true,
      'default-sidecar-proxy-lifecycle-shutdown-grace-period-seconds': settings.shutdownGraceSeconds,
      ...this.#program.flags,
    });
  }
}
