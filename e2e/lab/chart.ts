import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Deployment, V1PodSpec, V1Secret } from '@kubernetes/client-node';
import { loadAll } from 'js-yaml';
import { OPERATOR_NAMESPACE } from './kubernetes/audit.ts';
import { eventually } from './eventually.ts';
import type { Lab } from './index.ts';
import { KubeApi } from './kubernetes/kube-api.ts';
import type { Account } from './operator-access.ts';
import { Operator } from './operator.ts';
import { repositoryRoot, tool } from './processes.ts';

export const chart = join(repositoryRoot, 'config', 'chart');

/** A release of the chart, by real Helm. Its name must contain "meshhealth", so that it is the full name too. */
export class Release {
  readonly name: string;
  readonly namespace: string;
  readonly user: string;
  readonly #lab: Lab;

  constructor(lab: Lab, name: string, namespace = OPERATOR_NAMESPACE) {
    this.name = name;
    this.namespace = namespace;
    this.user = `system:serviceaccount:${this.namespace}:${name}`;
    this.#lab = lab;
  }

  /** Returns what Helm prints, which ends with the notes. */
  install(values: object = {}, from = chart): Promise<string> {
    return this.#helm(['install', this.name, from, '--create-namespace', '--values=-'], values);
  }

  upgrade(values: object): Promise<string> {
    return this.#helm(['upgrade', this.name, chart, '--values=-'], values);
  }

  uninstall(): Promise<string> {
    return this.#helm(['uninstall', this.name]);
  }

  deployment(): Promise<V1Deployment> {
    return this.#lab.api.get(`/apis/apps/v1/namespaces/${this.namespace}/deployments/${this.name}`);
  }

  /** Whether RBAC lets its ServiceAccount make a request. */
  async may(verb: string, resource: string, where: { namespace?: string; group?: string; name?: string } = {}) {
    const spec = { user: this.user, resourceAttributes: { verb, resource, ...where } };
    const path = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
    return (await this.#lab.api.request<{ status: { allowed: boolean } }>('POST', path, { spec })).status.allowed;
  }

  /** A client with the operator's identity, to play an operator whose code has gone wrong. */
  async client(): Promise<KubeApi> {
    const { controlPlane } = this.#lab;
    const { token } = await this.#account(this.name);
    return new KubeApi(controlPlane.url, controlPlane.servingCertificate().cert, token);
  }

  /**
   * Does the kubelet's part for one replica: the Deployment's arguments, environment, Secrets and ServiceAccount.
   * Only the listening addresses, the way to the API server and the folder of the mounts are the lab's.
   */
  async startOperator(bundle?: string): Promise<Operator> {
    const { processes, controlPlane, addresses } = this.#lab;
    const pod = (await this.deployment()).spec!.template.spec!;
    const [command, ...rendered] = pod.containers[0]!.args!;
    if (command !== 'run') throw new Error(`the chart starts "${command}"`);
    const consul = rendered.find((arg) => arg.startsWith('--consul-address='))?.split(/[=,]/) ?? [];
    if (consul.slice(1).some((url) => !/^https?:\/\/127\.[\d.]+:\d+$/.test(url))) {
      throw new Error('consul.addresses must be on loopback');
    }

    const address = addresses.next();
    const relocate = await this.#mount(pod);
    const args = rendered.map((arg) => relocate(arg).replace('-bind-address=:', `-bind-address=${address}:`));
    const env = Object.fromEntries(pod.containers[0]!.env?.map(({ name, value }) => [name, relocate(value!)]) ?? []);
    const name = args.find((arg) => arg.startsWith('--name='))!.slice('--name='.length);
    const account = await this.#account(pod.serviceAccountName!);
    if (args.some((arg) => arg.startsWith('--consul-auth-method='))) {
      // Ahead of the chart's arguments, so that a file which those name wins.
      const tokenFile = join(processes.folder, randomUUID());
      writeFileSync(tokenFile, account.token);
      args.unshift(`--consul-login-token-file=${tokenFile}`);
    }
    await eventually('the roles to take effect', () => this.may('list', 'nodes'));
    const operator = new Operator({ processes, controlPlane, account, address }, { name, args, env, bundle });
    await operator.ready();
    return operator;
  }

  /** Writes the mounted Secrets under a folder, and returns what moves a path in the container to there. */
  async #mount({ containers, volumes = [] }: V1PodSpec): Promise<(text: string) => string> {
    const root = join(this.#lab.processes.folder, randomUUID());
    const mounts = containers[0]!.volumeMounts ?? [];
    for (const { name, mountPath } of mounts) {
      const { secretName, items = [] } = volumes.find((volume) => volume.name === name)!.secret!;
      const secrets = `/api/v1/namespaces/${this.namespace}/secrets`;
      const { data = {} } = await this.#lab.api.get<V1Secret>(`${secrets}/${secretName}`);
      mkdirSync(root + mountPath, { recursive: true });
      for (const { key, path } of items) writeFileSync(join(root, mountPath, path), data[key]!, 'base64');
    }
    return (text) => mounts.reduce((moved, { mountPath }) => moved.replace(`${mountPath}/`, root + '$&'), text);
  }

  async #account(name: string): Promise<Account> {
    const { api, controlPlane } = this.#lab;
    const token = await api.token(this.namespace, name);
    return { user: this.user, token, kubeconfig: controlPlane.writeKubeconfig(`${name}-${randomUUID()}`, token) };
  }

  #helm(args: string[], values?: object): Promise<string> {
    return this.#lab.processes.output('helm', tool('helm'), [...args, '--namespace', this.namespace], {
      env: { KUBECONFIG: this.#lab.controlPlane.kubeconfig },
      input: values && JSON.stringify(values),
    });
  }
}

/** The Pods of the chart, as Helm renders them when it can look at the cluster. */
export async function renderedPods(lab: Lab, namespace: string, values: object) {
  const args = ['template', 'meshhealth', chart, '--dry-run=server', '--namespace', namespace, '--values=-'];
  const options = {
    env: { KUBECONFIG: lab.controlPlane.kubeconfig },
    input: JSON.stringify({ ...values, crds: { enabled: false } }),
  };
  const objects = loadAll(await lab.processes.output('helm', tool('helm'), args, options));
  const pods = objects.flatMap((object) => (object?.kind === 'Pod' ? object : (object?.spec?.template ?? [])));
  return { pods, job: objects.find((object) => object?.kind === 'Job')?.spec.template.spec };
}
