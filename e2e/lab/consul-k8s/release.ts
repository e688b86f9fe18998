// What the parts of Consul's release do to one another: the injector needs a server, and a certificate from its manager.
import { mkdtempSync, readFileSync } from 'node:fs';
import type { Server } from 'node:https';
import { join } from 'node:path';
import type { V1Pod } from '@kubernetes/client-node';
import type { ControlPlane } from '../kubernetes/control-plane.ts';
import { expired } from '../expired.ts';
import type { Lab } from '../index.ts';
import { started } from '../kubernetes/pod-status.ts';
import { failingStatus } from '../kubernetes/pod-failure.ts';
import { tool } from '../processes.ts';
import { Reconciler } from '../kubernetes/reconciler.ts';
import { Watched } from '../kubernetes/watched.ts';
import { HOME, isReady } from './parts.ts';
import { serveWebhook, webhookUrl } from './webhook.ts';

const WEBHOOK = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/consul-connect-injector';

/** Helm marks what it installs, and so the webhook names Consul's namespace although it has no Service. */
export async function markWebhook({ api }: Lab, home = HOME): Promise<void> {
  await api.patch(WEBHOOK, { metadata: { annotations: { 'meta.helm.sh/release-namespace': home } } });
}

/** Serves the webhook in place of the lab's own, whose certificate is the API server's and cannot expire. */
export class RunningRelease {
  readonly #lab: Lab;
  readonly #address: string;
  readonly #reconciler = new Reconciler(() => this.#round());
  readonly #managers = new Set<string>();
  #pods: Watched<V1Pod> | undefined;
  #issued = { cert: '', key: '', ca: '', caKey: '' };
  #served = '';
  #webhook: Server | undefined;

  constructor(lab: Lab) {
    this.#lab = lab;
    this.#address = lab.addresses.next();
  }

  async start(): Promise<void> {
    const { api, processes } = this.#lab;
    const folder = mkdtempSync(join(processes.folder, 'webhook-'));
    const tls = `${tool('consul')} tls`;
    await this.#lab.shell(
      `cd ${folder} && ${tls} ca create && ${tls} cert create -server -additional-ipaddress ${this.#address}`,
    );
    const read = (name: string) => readFileSync(join(folder, `${name}.pem`), 'utf8');
    const [leaf, ca] = ['dc1-server-consul-0', 'consul-agent-ca'];
    this.#issued = { cert: read(leaf), key: read(`${leaf}-key`), ca: read(ca), caKey: read(`${ca}-key`) };
    this.#served = this.#issued.cert;
    const value = { url: webhookUrl(this.#place()), caBundle: btoa(this.#issued.ca) };
    const patch = [{ op: 'replace', path: '/webhooks/0/clientConfig', value }];
    await api.request('PATCH', WEBHOOK, patch, 'application/json-patch+json');
    await markWebhook(this.#lab);
    this.#pods = new Watched(api, `/api/v1/namespaces/${HOME}/pods`, () => this.#reconciler.add('all'));
  }

  /** As when the manager has stopped renewing it. The bundle's CA lasts for years more. */
  expireCertificate(): void {
    this.#serve(expired(this.#issued.cert, this.#issued.caKey));
  }

  stop(): void {
    this.#pods?.stop();
    this.#reconciler.stop();
    this.#webhook?.close().closeAllConnections();
  }

  #serve(cert: string): void {
    if (cert === this.#served) return;
    this.#served = cert;
    this.#webhook?.setSecureContext({ cert, key: this.#issued.key });
    this.#webhook?.closeAllConnections();
  }

  #place(): ControlPlane {
    const servingCertificate = () => ({ cert: this.#served, key: this.#issued.key });
    return { api: this.#lab.api, address: this.#address, servingCertificate } as ControlPlane;
  }

  async #round(): Promise<void> {
    const { api, consulK8s } = this.#lab;
    const of = (component: string) =>
      [...this.#pods!.objects.values()].filter(({ metadata }) => metadata.labels?.component === component);
    // The manager writes a certificate when it starts.
    for (const { metadata } of of('webhook-cert-manager').filter(isReady)) {
      if (!this.#managers.has(metadata.uid)) this.#serve(this.#issued.cert);
      this.#managers.add(metadata.uid);
    }
    // The injector connects to a server before it serves anything, and its startup probe ends it if it cannot.
    const hasServer = of('server').some(isReady);
    for (const pod of of('connect-injector')) {
      const { metadata, status } = pod;
      if (status?.phase !== 'Running' || metadata.deletionTimestamp || isReady(pod) === hasServer) continue;
      await api.patch(`/api/v1/namespaces/${HOME}/pods/${metadata.name}/status`, {
        status: hasServer
          ? started(pod, status.podIP!, 0)
          : failingStatus(pod, { kind: 'crashing', container: 'sidecar-injector' }, Date.now()),
      });
    }
    const isUp = hasServer && of('connect-injector').some(isReady);
    if (isUp === Boolean(this.#webhook?.listening)) return;
    if (isUp) this.#webhook = await serveWebhook(this.#place(), () => consulK8s.settings);
    else this.#webhook?.close().closeAllConnections();
    await (isUp ? consulK8s.resume() : consulK8s.pause());
  }
}
