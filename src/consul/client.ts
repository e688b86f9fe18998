// The `consul` package ignores AbortSignal and hides the reply's headers, which blocking queries and ACL checks need.
import { lookup } from 'node:dns/promises';
import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import type * as z from 'zod';
import { describeError, StatusError } from '../io/errors.ts';
import { parseJson, readText, retryAfterMs, send, urlOf, validate, type Query, type Request } from '../io/http.ts';
import type { ConsulSettings } from './settings.ts';

/** Without a leader Consul takes about 7 s to say so, and that answer is worth waiting for. */
const DEADLINE_MS = 10_000;
const MAX_CONNECTIONS = 8;

/** One agent's HTTP API: a configured address, and one of the IPs that its name stands for. */
export interface Endpoint {
  readonly address: URL;
  readonly ip: string;
}

export interface ConsulCall {
  readonly method?: Request['method'];
  readonly query?: Query;
  readonly body?: unknown;
  readonly deadlineMs?: number;
  readonly signal?: AbortSignal;
  /** Ask this agent and no other. */
  readonly endpoint?: Endpoint;
}

export interface ConsulReply<T> {
  readonly value: T;
  readonly index: number;
}

export class ConsulClient {
  readonly #settings: ConsulSettings;
  readonly #beforeWrite: () => void;
  readonly #agents: Readonly<Record<string, http.Agent>>;
  #preferred: Endpoint | undefined;

  /** `beforeWrite` runs last thing before a transaction is sent, and may throw to stop it. */
  constructor(settings: ConsulSettings, beforeWrite: () => void) {
    const pool = { keepAlive: true, maxSockets: MAX_CONNECTIONS, timeout: 60_000 };
    this.#settings = settings;
    this.#beforeWrite = beforeWrite;
    this.#agents = { 'http:': new http.Agent(pool), 'https:': new https.Agent(pool) };
  }

  /** Resolved afresh each time, since a headless Service's addresses change with its Pods. */
  async endpoints(): Promise<Endpoint[]> {
    const lookups = this.#settings.addresses.map(async (address) => {
      const found = await lookup(address.hostname.replaceAll(/[[\]]/g, ''), { all: true });
      return found.map(({ address: ip }) => ({ address, ip }));
    });
    return (await anyOf(lookups)).flat();
  }

  /** A read moves on to the next agent when one fails. A write is sent once, since its reply may merely be lost. */
  async call<T>(path: string, schema: z.ZodType<T>, options: ConsulCall = {}): Promise<ConsulReply<T>> {
    if (options.endpoint) return this.#callAt(options.endpoint, path, schema, options);
    const tried: Endpoint[] = [];
    let endpoint = this.#preferred ?? (await this.endpoints())[0];
    for (;;) {
      if (!endpoint) throw new Error('no Consul address resolves');
      try {
        const reply = await this.#callAt(endpoint, path, schema, options);
        this.#preferred = endpoint;
        return reply;
      } catch (error) {
        if ((error instanceof StatusError && error.status < 500) || options.signal?.aborted) throw error;
        tried.push(endpoint);
        endpoint = (await this.endpoints()).find((other) => !tried.some((done) => label(done) === label(other)));
        this.#preferred = endpoint;
        if (!endpoint || options.method === 'PUT') throw error;
      }
    }
  }

  async #callAt<T>(
    endpoint: Endpoint,
    path: string,
    schema: z.ZodType<T>,
    options: ConsulCall,
  ): Promise<ConsulReply<T>> {
    const { address, ip } = endpoint;
    const { method = 'GET', query, body, deadlineMs = DEADLINE_MS, signal } = options;
    const { token } = this.#settings;
    const url = urlOf(address.href, path, query);
    url.hostname = isIP(ip) === 6 ? `[${ip}]` : ip;
    const headers = { host: address.host, ...(token && { 'x-consul-token': token }) };
    if (path === '/v1/txn') this.#beforeWrite();
    try {
      const transport = { agent: this.#agents[url.protocol] };
      const reply = await send({ method, url, headers, body, deadlineMs, signal, transport });
      const text = await readText(reply);
      const status = reply.statusCode ?? 0;
      if (status !== 200)
        throw new StatusError(status, `Consul answered ${status}: ${text.slice(0, 300)}`, retryAfterMs(reply));
      if (reply.headers['x-consul-results-filtered-by-acls'] === 'true') {
        throw new StatusError(403, `ACLs hid part of ${path}. Grant the token read on every node, service and session`);
      }
      return { value: validate(schema, parseJson(text)), index: Number(reply.headers['x-consul-index']) || 0 };
    } catch (error) {
      if (error instanceof StatusError) throw error;
      throw new Error(`cannot read Consul at ${address.host}: ${describeError(error)}. Check --consul-address`, {
        cause: error,
      });
    }
  }
}

export function label({ address, ip }: Endpoint): string {
  return `${ip}:${address.port}`;
}

/** The results of those that succeed. Rejects, with the first failure, only if none does. */
export async function anyOf<T>(attempts: readonly Promise<T>[]): Promise<T[]> {
  const results = await Promise.allSettled(attempts);
  const values = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  return values.length > 0 ? values : Promise.all(attempts);
}
