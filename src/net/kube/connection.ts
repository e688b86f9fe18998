import type { RequestOptions } from 'node:https';
import { isDeepStrictEqual } from 'node:util';
import { machineTime, SYSTEM_CLOCK, within } from '../../util/clock.ts';
import { parseProxy, proxyFromEnvironment } from '../proxy.ts';
import { transportTo } from '../transport.ts';
import { readCredentials, type Credentials } from './credentials.ts';
import { contextError, requireUsable } from './kubeconfig-refusals.ts';
import { loadKubeconfig, type KubeContext, type KubeTarget } from './kubeconfig.ts';

/** How soon a rotated certificate or token is picked up when no 401 forces it. */
const CREDENTIALS_TTL_MS = 30_000;

export interface KubeAccess extends Credentials {
  readonly transport: RequestOptions;
}

/** The way to one API server, with credentials that are kept up to date. */
export class Connection {
  /** With its path prefix, and without any password. */
  readonly server: string;
  readonly proxy: URL | undefined;
  readonly namespace: string;
  /** It goes by a Pod's own ServiceAccount, so the cluster's Services can be dialled. */
  readonly inCluster: boolean;
  readonly #target: KubeTarget;
  /** Undefined when the kubeconfig has to be read again. */
  #context: KubeContext | undefined;
  #access: KubeAccess | undefined;
  #goodUntil = 0;
  #renewal: Promise<KubeAccess> | undefined;

  constructor({ kubeconfig, context: chosen }: KubeTarget) {
    const context = loadKubeconfig({ kubeconfig, context: chosen });
    const url = serverOf(context);
    this.server = addressOf(url);
    this.proxy = proxyOf(context, url);
    this.namespace = context.namespace;
    this.inCluster = context.name === '' && context.file === '' && Boolean(context.written.user.tokenFile);
    // A later `kubectl config use-context` is not meant for us.
    this.#target = { kubeconfig, context: context.name };
    this.#context = context;
  }

  /** Only the first login may outlast the deadline: a person may be at work on it, and nothing can go stale yet. */
  async access(deadlineMs: number): Promise<KubeAccess> {
    const expired = machineTime() >= (this.#access?.issued?.expires ?? Infinity);
    if (this.#access && !expired && SYSTEM_CLOCK.now() < this.#goodUntil) return this.#access;
    const renewal = (this.#renewal ??= this.#renew().finally(() => (this.#renewal = undefined)));
    return this.#access ? within(deadlineMs, renewal, 'no new credentials') : renewal;
  }

  /** After a 401. Of several requests that were refused together, only the first has any effect. */
  discard(refused: KubeAccess): void {
    if (refused !== this.#access || this.#renewal) return;
    this.#context = undefined;
    this.#goodUntil = 0;
  }

  async #renew(): Promise<KubeAccess> {
    const old = this.#access;
    const issued = this.#context && old?.issued;
    const context = this.#context ?? loadKubeconfig(this.#target);
    this.#context = undefined;
    const url = serverOf(context);
    // Another cluster's credentials must not be sent to this one.
    if (addressOf(url) !== this.server) throw new Error(`the kubeconfig no longer points at ${this.server}`);
    requireUsable(context, url.protocol === 'https:');
    const credentials = await readCredentials(context, url, issued);
    const transport =
      old && isDeepStrictEqual(old.tls, credentials.tls)
        ? old.transport
        : await transportTo(url, this.proxy, credentials.tls);
    this.#context = context;
    this.#goodUntil = SYSTEM_CLOCK.now() + CREDENTIALS_TTL_MS;
    return (this.#access = { ...credentials, transport });
  }
}

/** To kubectl a bare host and port mean http://, whatever certificates the kubeconfig has. */
function serverOf(context: KubeContext): URL {
  const { server } = context.cluster;
  const address = /^[^/]+\/?$/.test(server) ? `http://${server}` : server;
  if (/^https?:\/\/\S+$/i.test(address) && URL.canParse(address)) return new URL(address);
  throw contextError(context, 'its server is not an https:// or http:// address');
}

export function proxyOf({ name, cluster }: KubeContext, server: URL, env = process.env): URL | undefined {
  if (cluster.proxyUrl) return parseProxy("the kubeconfig's proxy-url", cluster.proxyUrl);
  // A proxy that is set for all Pods leads out of the cluster, and seldom back to its own API server.
  return name ? proxyFromEnvironment(server, env) : undefined;
}

function addressOf({ origin, pathname }: URL): string {
  return origin + pathname.replace(/(?<!\/)\/+$/, '');
}
