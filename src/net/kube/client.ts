// client-node's typed client opens a TLS connection per call and has no deadline.
import type http from 'node:http';
import { resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { TLSSocket } from 'node:tls';
import { PatchStrategy } from '@kubernetes/client-node/dist/patch.js';
import { setWallClock, SYSTEM_CLOCK } from '../../util/clock.ts';
import { describeError, hasStatus, StatusError, UserError } from '../../util/errors.ts';
import { chunksOf, parseJson, readText, retryAfterMs, send, urlOf, type Query, type Request } from '../http.ts';
import { Connection, type KubeAccess } from './connection.ts';
import type { KubeTarget } from './kubeconfig.ts';
import { failureIn, isProtobuf } from './protobuf.ts';
import { Timeline } from './timeline.ts';
import * as z from 'zod';

export const DEADLINE_MS = 15_000;

export interface CallOptions {
  readonly query?: Query;
  readonly body?: unknown;
  readonly headers?: http.OutgoingHttpHeaders;
  readonly deadlineMs?: number;
  readonly whileMoving?: boolean;
  readonly signal?: AbortSignal;
}

export interface KubeHooks {
  /** Runs last thing before any request but a GET is sent, and may throw to stop it. */
  readonly beforeWrite?: (path: string) => void;
  readonly onReply?: (reply: { code: string; method: string; host: string }) => void;
}

export class KubeClient {
  /** The flags that chose this cluster, for commands that are printed. */
  readonly target: KubeTarget;
  readonly server: string;
  readonly proxy: URL | undefined;
  /** The context's namespace, or the Pod's own. */
  readonly namespace: string;
  readonly inCluster: boolean;
  readonly timeline = new Timeline();
  readonly connection: Connection;
  readonly #hooks: KubeHooks;
  /** Refusals whose Retry-After has not run out, by method and path. */
  readonly #standing = new Map<string, StatusError>();

  constructor(target: KubeTarget, hooks: KubeHooks = {}) {
    this.target = { kubeconfig: target.kubeconfig && resolve(target.kubeconfig), context: target.context };
    this.connection = new Connection(target);
    this.server = this.connection.server;
    this.proxy = this.connection.proxy;
    this.namespace = this.connection.namespace;
    this.inCluster = this.connection.inCluster;
    this.#hooks = hooks;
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
    const deadlineMs = options.deadlineMs ?? DEADLINE_MS;
    const access = await this.connection.access(deadlineMs);
    let reply = await this.#send(method, path, { ...options, deadlineMs }, access);
    if (reply.statusCode === 401) {
      reply.resume();
      this.connection.discard(access);
      reply = await this.#send(method, path, { ...options, deadlineMs }, await this.connection.access(deadlineMs));
    }
    const status = reply.statusCode ?? 0;
    if (status >= 200 && status < 300) return reply;
    const refusal = await refusalIn(reply);
    if (status === 429 && refusal.retryAfterMs > 0) {
      this.#standing.set(route, refusal);
      SYSTEM_CLOCK.after(
        refusal.retryAfterMs,
        () => this.#standing.get(route) === refusal && this.#standing.delete(route),
      );
    }
    throw refusal;
  }

  async #send(
    method: Request['method'],
    path: string,
    options: CallOptions & { deadlineMs: number },
    { headers, transport }: KubeAccess,
  ): Promise<http.IncomingMessage> {
    const url = urlOf(this.server, path, options.query);
    if (method !== 'GET') this.#hooks.beforeWrite?.(path);
    let code = '<error>';
    const sent = SYSTEM_CLOCK.now();
    try {
      const type = method === 'PATCH' && { 'content-type': PatchStrategy.MergePatch };
      const reply = await send({
        ...options,
        method,
        url,
        transport,
        headers: { ...headers, ...type, ...options.headers },
      });
      // A proxy's refusal to open a tunnel arrives as a reply, and its 403 or 404 must not pass for the server's.
      if (url.protocol === 'https:' && !(reply.socket instanceof TLSSocket)) {
        reply.destroy();
        throw new Error(`the proxy answered ${reply.statusCode}`);
      }
      code = String(reply.statusCode);
      // An error page may be a gateway's, with that machine's time.
      if (code.startsWith('2')) setWallClock(reply.headers.date, SYSTEM_CLOCK.now() - sent);
      return reply;
    } finally {
      this.#hooks.onReply?.({ code, method, host: url.host });
    }
  }
}

/** For a command's first request, when the likeliest cause of a failure is the kubeconfig. */
export function unreachable({ server, proxy }: KubeClient, error: unknown): UserError {
  if (error instanceof UserError) return error;
  const route = proxy ? `${server} through the proxy ${proxy.host}` : server;
  const fix = !hasStatus(error, 401, 403)
    ? `Check ${proxy ? 'the proxy, and ' : ''}the kubeconfig's server address and certificates.`
    : server.startsWith('https:')
      ? "Check the kubeconfig's credentials."
      : 'Credentials are sent only to an https:// server.';
  return new UserError(`cannot use the Kubernetes API at ${route}: ${describeError(error).replace(/\.$/, '')}. ${fix}`);
}

export async function refusalIn(reply: http.IncomingMessage): Promise<StatusError> {
  const status = reply.statusCode ?? 0;
  return new StatusError(
    status,
    `Kubernetes answered ${status}: ${explain(await buffer(chunksOf(reply)), reply)}`,
    retryAfterMs(reply),
  );
}

const failure = z.object({ message: z.string() });

function explain(body: Buffer, reply: http.IncomingMessage): string {
  try {
    return isProtobuf(reply) ? failureIn(body) : failure.parse(JSON.parse(body.toString())).message;
  } catch {
    return body.toString('utf8', 0, 200);
  }
}
