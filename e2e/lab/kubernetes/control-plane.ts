import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { auditPolicy } from './audit.ts';
import { issue } from '../authority.ts';
import { eventually } from '../eventually.ts';
import { KubeApi } from './kube-api.ts';
import { type Child, type Processes, tool } from '../processes.ts';

// No node lifecycle controller: it would evict from Nodes that send no heartbeat.
const CONTROLLERS = [
  'clusterrole-aggregation',
  'cronjob',
  'daemonset',
  'deployment',
  'endpoint',
  'garbagecollector',
  'job',
  'namespace',
  'podgc',
  'replicaset',
  'replicationcontroller',
  'serviceaccount',
  'statefulset',
];

/** Undefined leaves a flag out. */
export type Flags = Record<string, string | number | boolean | undefined>;

/** Flags to put over the lab's own, by program. */
export type Overrides = Partial<Record<string, Flags>>;

export function flags(values: Flags): string[] {
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));
}

/** Real etcd, kube-apiserver and kube-controller-manager on one loopback address. */
export class ControlPlane {
  readonly address: string;
  readonly url: string;
  readonly auditLog: string;
  /** An administrator's. */
  readonly kubeconfig: string;
  readonly #processes: Processes;
  readonly #overrides: Overrides;
  readonly adminToken = randomUUID();
  #api: KubeApi | undefined;
  #etcd: Child | undefined;
  #apiServer: Child | undefined;
  #controllers: Child | undefined;

  constructor(processes: Processes, address: string, overrides: Overrides = {}) {
    this.#processes = processes;
    this.#overrides = overrides;
    this.address = address;
    this.url = `https://${address}:6443`;
    this.auditLog = this.#path('audit.log');
    this.kubeconfig = this.writeKubeconfig('admin', this.adminToken);
  }

  /** An administrator's client. */
  get api(): KubeApi {
    if (!this.#api) throw new Error('the control plane has not started');
    return this.#api;
  }

  get apiServer(): Child {
    if (!this.#apiServer) throw new Error('the control plane has not started');
    return this.#apiServer;
  }

  /** The API server signs its own certificate for `address`. `cert` ends with the CA that verifies it. */
  servingCertificate(): { cert: string; key: string } {
    const key = readFileSync(this.#path('certs/apiserver.key'), 'utf8');
    return { cert: readFileSync(this.#path('certs/apiserver.crt'), 'utf8'), key };
  }

  /** Before the start. The one that the API server would make is RSA, which costs it more at each handshake. */
  issueCheapCertificate(): void {
    const ca = issue('lab-ca');
    const names = [this.address, '10.96.0.1', 'kubernetes', 'kubernetes.default', 'kubernetes.default.svc'];
    const { cert, key } = issue('kube-apiserver', ca, names);
    mkdirSync(this.#path('certs'));
    this.#write('certs/apiserver.crt', cert + ca.cert);
    this.#write('certs/apiserver.key', key);
  }

  writeKubeconfig(user: string, token: string, server = this.url, namespace?: string): string {
    return this.#write(`${user}.kubeconfig`, {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'lab', cluster: { server, 'certificate-authority': this.#path('certs/apiserver.crt') } }],
      users: [{ name: user, user: { token } }],
      contexts: [{ name: 'lab', context: { cluster: 'lab', user, namespace } }],
      'current-context': 'lab',
    });
  }

  kubectl(args: string[], input?: string): Promise<string> {
    return this.#processes.output('kubectl', tool('kubectl'), args, { env: { KUBECONFIG: this.kubeconfig }, input });
  }

  async start(): Promise<void> {
    await this.startServers();
    await this.startControllers();
  }

  /** Starts etcd and the API server. */
  async startServers(): Promise<void> {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    this.#write('token-signing.key', privateKey.export({ type: 'sec1', format: 'pem' }));
    this.#write('tokens.csv', `${this.adminToken},admin,admin,system:masters\n`);
    this.#write('audit-policy.json', auditPolicy);
    this.#startEtcd();
    await this.startApiServer();
  }

  async killControllers(): Promise<void> {
    await this.#controllers?.kill();
  }

  /** Cuts off whatever still holds the administrator's client, and makes a new one. */
  renewApi(): void {
    this.#api?.close();
    this.#api = new KubeApi(this.url, this.servingCertificate().cert, this.adminToken);
  }

  async killApiServer(): Promise<void> {
    await this.#apiServer?.kill();
  }

  async startApiServer(): Promise<void> {
    const apiServer = this.#start('kube-apiserver', {
      'etcd-servers': `http://${this.address}:2379`,
      'bind-address': this.address,
      'advertise-address': this.address,
      'cert-dir': this.#path('certs'),
      'endpoint-reconciler-type': 'none',
      'service-cluster-ip-range': '10.96.0.0/16',
      'token-auth-file': this.#path('tokens.csv'),
      'allow-privileged': true,
      'authorization-mode': 'RBAC',
      'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement',
      'disable-admission-plugins': 'TaintNodesByCondition',
      'service-account-issuer': this.url,
      'service-account-key-file': this.#path('token-signing.key'),
      'service-account-signing-key-file': this.#path('token-signing.key'),
      'audit-policy-file': this.#path('audit-policy.json'),
      'audit-log-path': this.auditLog,
      // The lab's Nodes have no address of this type, so not even "kubectl logs" makes the server dial one.
      'kubelet-preferred-address-types': 'ExternalDNS',
      'enable-priority-and-fairness': false,
      profiling: false,
    });
    this.#apiServer = apiServer;
    await eventually(
      'the API server',
      async () => {
        apiServer.assertRunning();
        this.#api ??= new KubeApi(this.url, this.servingCertificate().cert, this.adminToken);
        return text(await this.#api.open('GET', '/readyz'));
      },
      { timeoutMs: 90_000 },
    );
  }

  /** Saves a snapshot of etcd, and returns its file. */
  async backUp(): Promise<string> {
    const file = this.#path(`${randomUUID()}.snapshot`);
    await this.etcdctl('snapshot', 'save', file);
    return file;
  }

  /** Restores etcd with no revision bump. The API server is left as it is. */
  async restore(snapshot: string): Promise<void> {
    const restored = `${snapshot}.data`;
    await this.etcdctl('snapshot', 'restore', snapshot, ...flags({ ...this.#etcdMember(), 'data-dir': restored }));
    await this.#etcd?.kill();
    rmSync(this.#path('etcd'), { recursive: true });
    renameSync(restored, this.#path('etcd'));
    this.#startEtcd();
    await eventually('etcd', () => this.etcdctl('endpoint', 'status'));
  }

  etcdctl(...args: string[]): Promise<string> {
    return this.#processes.output('etcdctl', tool('etcdctl'), [`--endpoints=http://${this.address}:2379`, ...args]);
  }

  #etcdMember(): Flags {
    const peerUrl = `http://${this.address}:2380`;
    return {
      'data-dir': this.#path('etcd'),
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
    };
  }

  #startEtcd(): void {
    this.#etcd = this.#start('etcd', {
      ...this.#etcdMember(),
      'listen-client-urls': `http://${this.address}:2379`,
      'advertise-client-urls': `http://${this.address}:2379`,
      'listen-peer-urls': `http://${this.address}:2380`,
      'unsafe-no-fsync': true,
    });
  }

  async startControllers(): Promise<void> {
    const manager = this.#start('kube-controller-manager', {
      kubeconfig: this.kubeconfig,
      controllers: CONTROLLERS.join(','),
      'leader-elect': false,
      'secure-port': 0,
      'kube-api-qps': 500,
      'kube-api-burst': 1000,
    });
    this.#controllers = manager;
    await eventually('the controllers', () => {
      manager.assertRunning();
      return this.api.find('/api/v1/namespaces/default/serviceaccounts/default');
    });
  }

  #start(name: string, values: Flags): Child {
    const args = flags({ ...values, ...this.#overrides[name] });
    // Collecting garbage less often trades a little memory for the CPU that parallel labs compete for.
    return this.#processes.start(name, tool(name), args, { env: { GOGC: '300' } });
  }

  #path(name: string): string {
    return join(this.#processes.folder, name);
  }

  #write(name: string, content: string | object): string {
    const data = typeof content === 'string' ? content : JSON.stringify(content);
    // A process that is starting may be reading the one before.
    writeFileSync(this.#path(`${name}.new`), data, { mode: 0o600 });
    renameSync(this.#path(`${name}.new`), this.#path(name));
    return this.#path(name);
  }
}
