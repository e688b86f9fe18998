// The library's typed client opens a TLS connection per call and has no deadline, so it only supplies credentials here.
import http from 'node:http';
import https from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import * as z from 'zod';
import { describeError, hasStatus, StatusError, UserError } from '../io/errors.ts';
import { parseJson, readText, retryAfterMs, send, urlOf, type Query, type Request } from '../io/http.ts';
import { loadKubeconfig, type KubeTarget } from './kubeconfig.ts';
import { Timeline } from './timeline.ts';

const DEADLINE_MS = 15_000;
/** How soon a rotated certificate or token is picked up when no 401 forces it. */
const CREDENTIALS_TTL_MS = 30_000;

export interface CallOptions {
  readonly query?: Query;
  readonly body?: unknown;
  readonly headers?: http.OutgoingHttpHeaders;
  readonly deadlineMs?: number;
  readonly signal?: AbortSignal;
}

export interface KubeHooks {
  /** Runs last thing before any request but a GET is sent, and may throw to stop it. */
  readonly beforeWrite?: (path: string) => void;
  readonly onReply?: (reply: { code: string; method: string; host: string }) => void;
}

interface Credentials {
  readonly headers: http.OutgoingHttpHeaders;
  readonly transport: https.RequestOptions;
}

export class KubeClient {
  readonly server: string;
  /** The context's namespace, or the Pod's own. */
  readonly namespace: string;
  readonly timeline = new Timeline();
  readonly #target: KubeTarget;
  readonly #hooks: KubeHooks;
  readonly #agent: http.Agent;
  /** Refusals whose Retry-After has not run out, by method and path. */
  readonly #standing = new Map<string, StatusError>();
  #config: KubeConfig | undefined;
  #credentials: { expires: number; value: Promise<Credentials> } | undefined;

  constructor(target: KubeTarget, hooks: KubeHooks = {}) {
    const config = loadKubeconfig(target);
    this.server = config.getCurrentCluster()?.server ?? '';
    this.namespace = config.getContextObject(config.currentContext)?.namespace?.trim() || 'default';
    this.#target = target;
    this.#hooks = hooks;
    this.#config = config;
    this.#agent = new (this.server.startsWith('https:') ? https : http).Agent({ keepAlive: true, timeout: 60_000 });
  }

  get(path: string, options?: CallOptions): Promise<unknown> {
    return this.call('GET', path, options);
  }

  async call(method: Request['method'], path: string, options?: CallOptions): Promise<unknown> {
    return parseJson(await readText(await this.open(method, path, options)));
  }

  /** Resolves with a successful reply whose body is still to be read. */
  async open(method: Request['method'], path: string, options: CallOptions = {}): Promise<http.IncomingMessage> {
    // Callers back off, but news can wake them early.
    const route = `${method} ${path}`;
    const standing = this.#standing.get(route);
    if (standing) throw standing;
    let reply = await this.#send(method, path, options);
    if (reply.statusCode === 401) {
      // The library caches a token through 401s, so start again from the files.
      reply.resume();
      this.#config = this.#credentials = undefined;
      reply = await this.#send(method, path, options);
    }
    const status = reply.statusCode ?? 0;
    if (status >= 200 && status < 300) return reply;
    const message = `Kubernetes answered ${status}: ${explain(await readText(reply))}`;
    const refusal = new StatusError(status, message, retryAfterMs(reply));
    if (status === 429 && refusal.retryAfterMs > 0) {
      this.#standing.set(route, refusal);
      setTimeout(
        () => this.#standing.get(route) === refusal && this.#standing.delete(route),
        refusal.retryAfterMs,
      ).unref();
    }
    throw refusal;
  }

  async #send(method: Request['method'], path: string, options: CallOptions): Promise<http.IncomingMessage> {
    const { headers, transport } = await this.#currentCredentials();
    const url = urlOf(this.server, path, options.query);
    if (method !== 'GET') this.#hooks.beforeWrite?.(path);
    let code = '<error>';
    try {
      const deadlineMs = options.deadlineMs ?? DEADLINE_MS;
      const reply = await send({
        ...options,
        method,
        url,
        transport,
        deadlineMs,
        headers: { ...headers, ...options.headers },
      });
      code = String(reply.statusCode);
      return reply;
    } finally {
      this.#hooks.onReply?.({ code, method, host: url.host });
    }
  }

  #currentCredentials(): Promise<Credentials> {
    if (!this.#credentials || this.#credentials.expires < Date.now()) {
      const value = this.#readCredentials();
      this.#credentials = { expires: Date.now() + CREDENTIALS_TTL_MS, value };
      value.catch(() => (this.#credentials = undefined));
    }
    return this.#credentials.value;
  }

  async #readCredentials(): Promise<Credentials> {
    const config = (this.#config ??= loadKubeconfig(this.#target));
    // Someone who switches context meanwhile must not have that cluster's credentials sent to this one.
    if (config.getCurrentCluster()?.server !== this.server) {
      this.#config = undefined;
      throw new Error(`the kubeconfig no longer points at ${this.server}`);
    }
    const headers: Record<string, string> = {};
    const transport: https.RequestOptions = { headers };
    await config.applyToHTTPSOptions(transport);
    if (!config.getCurrentCluster()?.proxyUrl) transport.agent = this.#agent;
    // A token file may end in a newline.
    return { transport, headers: Object.fromEntries(Object.entries(headers).map(([key, text]) => [key, text.trim()])) };
  }
}

/** For a command's first request, when the likeliest cause of a failure is the kubeconfig. */
export function unreachable(client: KubeClient, error: unknown): UserError {
  const fix = hasStatus(error, 401, 403) ? 'credentials' : 'server address and certificates';
  return new UserError(
    `cannot use the Kubernetes API at ${client.server}: ${describeError(error)}. Check the kubeconfig's ${fix}.`,
  );
}

const failure = z.object({ message: z.string() });

function explain(body: string): string {
  try {
    return failure.parse(JSON.parse(body)).message;
  } catch {
    return body.slice(0, 200);
  }
}
