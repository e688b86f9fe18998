import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { dump } from 'js-yaml';
import { claimAddresses } from '../../lab/addresses.ts';
import { ControlPlane } from '../../lab/kubernetes/control-plane.ts';
import { eventually } from '../../lab/eventually.ts';
import { runMeshhealth } from '../../lab/warm.ts';
import { type Output, Processes, tool } from '../../lab/processes.ts';
import { type Certificate, Servers } from './servers.ts';

/** None of them may list Pods, so the API server's refusal says whom it took a client for. */
export const ALICE = 'system:serviceaccount:default:alice';
export const BOB = 'system:serviceaccount:default:bob';
export const CERTIFIED = 'cli.dc1.consul';

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** A control plane that also takes client certificates. */
export async function startCluster() {
  const [processes, addresses] = [new Processes(), await claimAddresses()];
  const read = (name: string) => readFileSync(join(processes.folder, name), 'utf8');
  for (const words of ['ca create', 'cert create -cli']) {
    await processes.output('consul-tls', tool('consul'), ['tls', ...words.split(' ')]);
  }
  const controlPlane = new ControlPlane(processes, addresses.next(), {
    'kube-apiserver': { 'client-ca-file': join(processes.folder, 'consul-agent-ca.pem') },
  });
  await controlPlane.startServers();
  const tokenOf = async (name: string) => {
    await controlPlane.kubectl(['create', 'serviceaccount', name]);
    return (await controlPlane.kubectl(['create', 'token', name])).trim();
  };
  const [alice, bob] = await Promise.all([tokenOf('alice'), tokenOf('bob')]);
  const admin: string = JSON.parse(readFileSync(controlPlane.kubeconfig, 'utf8')).users[0].user.token;
  return {
    processes,
    controlPlane,
    tokens: { alice, bob, admin },
    client: { cert: read('dc1-cli-consul-0.pem'), key: read('dc1-cli-consul-0-key.pem') } satisfies Certificate,
    otherCa: read('consul-agent-ca.pem'),
    nowhere: `${addresses.next()}:6443`,
    async stop() {
      await processes.close();
      addresses.release();
    },
  };
}

/** Fields go over those of a kubeconfig that works. Undefined removes one. */
export interface Parts {
  cluster?: object;
  /** Replaces the token. */
  user?: object;
  top?: object;
}

/** One person's home folder, variables and flags, which kubectl and meshhealth are both given. */
export class Desk {
  readonly lab: Cluster;
  readonly home: string;
  readonly ca: string;
  readonly servers: Servers;
  readonly env: Record<string, string>;
  readonly args: string[] = [];

  constructor(lab: Cluster) {
    this.lab = lab;
    this.home = mkdtempSync(join(lab.processes.folder, 'home-'));
    this.ca = lab.controlPlane.servingCertificate().cert;
    this.servers = new Servers(lab.controlPlane.url, lab.controlPlane.servingCertificate());
    // With no cluster to go to, kubectl would try localhost:8080.
    this.env = { HOME: this.home, KUBERNETES_MASTER: `http://${lab.nowhere}` };
  }

  file(name: string, content: string | Buffer): string {
    const path = join(this.home, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode: 0o700 });
    return path;
  }

  read(name: string): string {
    return readFileSync(join(this.home, name), 'utf8');
  }

  document({ cluster, user = { token: this.lab.tokens.alice }, top }: Parts = {}) {
    const usual = { server: this.lab.controlPlane.url, 'certificate-authority-data': btoa(this.ca) };
    return {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'lab',
      contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'me' } }],
      clusters: [{ name: 'lab', cluster: { ...usual, ...cluster } }],
      users: [{ name: 'me', user }],
      ...top,
    };
  }

  config(parts?: Parts, name = '.kube/config'): string {
    return this.file(name, dump(this.document(parts), { lineWidth: -1 }));
  }

  /** Writes a credential plugin beside the kubeconfig, and returns the user that runs it. */
  plugin(status: object, exec: { apiVersion?: string; [field: string]: unknown } = {}, first = ''): object {
    const { apiVersion = 'client.authentication.k8s.io/v1' } = exec;
    const answer = JSON.stringify({ apiVersion, kind: 'ExecCredential', status });
    this.file('.kube/login.sh', `#!/bin/sh\n${first}\nprintf %s '${answer}'\n`);
    return { exec: { apiVersion, command: './login.sh', interactiveMode: 'Never', ...exec } };
  }

  /** Starts `kubectl proxy` as Bob, and returns its host and port. */
  async kubectlProxy(): Promise<string> {
    const env = { KUBECONFIG: this.config({ user: { token: this.lab.tokens.bob } }, 'for-proxy') };
    const child = this.lab.processes.start('kubectl', tool('kubectl'), ['proxy', '--port=0'], { env });
    return eventually('kubectl proxy', () => /127\.0\.0\.1:\d+/.exec(child.stdout())?.[0]);
  }

  kubectl(...args: string[]): Promise<Output> {
    return this.lab.processes.run('kubectl', tool('kubectl'), [...this.args, ...args], { env: this.env });
  }

  check(): Promise<Output> {
    const args = ['check', '-n', 'default', ...this.args];
    return runMeshhealth(this.lab.processes, args, { env: this.env });
  }
}
