// The `consul` package ignores AbortSignal and hides the reply's headers, which blocking queries and ACL checks need.
import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import { valueAt } from '../../util/collections.ts';
import { describeError, hasStatus, isRefusal, StatusError } from '../../util/errors.ts';
import { pacer } from '../../util/retry.ts';
import { handshake, type Handshake } from '../handshake.ts';
import { send, urlOf, type Query, type Request } from '../http.ts';
import { hostOf } from '../proxy.ts';
import { poolFor } from '../transport.ts';
import { expecting, trustOf, type TlsSettings } from '../trust.ts';
import { Login, type LoginPost } from './login.ts';
import { decode, isKind, lackingRight, type ConsulReply } from './reply.ts';
import type { ConsulSettings } from './settings.ts';
import { KnownSetup } from './setup.ts';
import type http from 'node:http';
import * as z from 'zod';

/** Without a leader Consul takes about 7 s to say so, and that answer is worth waiting for. */
const DEADLINE_MS = 10_000;
/** A call tries no further agent after this long, so that many frozen servers are reported within half a minute too. */
const FAILOVER_MS = 18_000;

/** One agent's HTTP API: a configured address, and one of the IPs that its name stands for. */
export interface Endpoint {
  readonly address: URL;
  readonly ip: string;
}

export interface ConsulCall {
  /** POST is for a question with a body. What changes Consul goes through `write`. */
  readonly method?: 'GET' | 'POST';
  readonly query?: Query;
  readonly body?: unknown;
  readonly deadlineMs?: number;
  readonly signal?: AbortSignal;
  /** Ask this agent and no other. */
  readonly endpoint?: Endpoint;
  /** It needs no grant, so it does not wait for a login, which needs a leader. */
  readonly open?: boolean;
  /** A status besides 200 that carries the answer. */
  readonly alsoOk?: number;
}

interface ConsulRequest extends Omit<ConsulCall, 'method'> {
  readonly method?: Request['method'];
  /** What it changes. Undefined for a read, which is safe to send again. */
  readonly effect?: 'write' | 'login';
}

type AuthorisedCall = ConsulRequest & { readonly token: string | undefined };

export class ConsulClient {
  readonly requestsPerSecond: number;
  /** The Consul Enterprise namespace being read. Undefined leaves it to Consul: the token's own, or `default`. */
  readonly namespace: string | undefined;
  readonly partition: string | undefined;
  readonly setup = new KnownSetup();
  readonly #settings: ConsulSettings;
  readonly #pace: () => Promise<void>;
  readonly #beforeWrite: () => void;
  readonly #agents: Readonly<Record<string, http.Agent>>;
  readonly #login: Login | undefined;
  #preferred: Endpoint | undefined;
  #trust: { readonly from: TlsSettings; readonly options: ConnectionOptions } | undefined;

  /** `beforeWrite` runs last thing before a write is sent, and may throw to stop it. */
  constructor(settings: ConsulSettings, beforeWrite: () => void) {
    this.requestsPerSecond = settings.load.requestsPerSecond;
    this.namespace = settings.tenancy.ns;
    this.partition = settings.tenancy.partition;
    this.#settings = settings;
    // A little over a second, since requests can bunch up on their way.
    this.#pace = pacer(this.requestsPerSecond, 1100);
    this.#beforeWrite = beforeWrite;
    this.#agents = { 'http:': poolFor('http:', settings.tunnel), 'https:': poolFor('https:', settings.tunnel) };
    const post: LoginPost = async (path, schema, call) =>
      (await this.#callAny(path, schema, { method: 'POST', effect: 'login', ...call })).value;
    this.#login = settings.login && new Login(settings.login, settings.tenancy.ns, post);
  }

  /** Servers are in the default partition alone, so any other may have neither nodes nor members. */
  get mayBeEmpty(): boolean {
    return (this.partition ?? 'default').toLowerCase() !== 'default';
  }

  /** Resolved afresh each time, since a headless Service's addresses change with its Pods. */
  async endpoints(): Promise<Endpoint[]> {
    const lookups = this.#settings.addresses.map(async (address) => {
      if (this.#settings.tunnel) return [{ address, ip: address.hostname }];
      const found = await lookup(hostOf(address), { all: true });
      return found.map(({ address: ip }) => ({ address, ip }));
    });
    const endpoints = (await anyOf(lookups)).flat();
    // One server gets the reads, and each other a connection for its members. A blocking query holds one for good.
    const maxSockets = Math.max(this.#settings.load.connections - (endpoints.length - 1), 2);
    for (const agent of Object.values(this.#agents)) agent.maxSockets = maxSockets;
    return endpoints;
  }

  call<T>(path: string, schema: z.ZodType<T>, options: ConsulCall = {}): Promise<ConsulReply<T>> {
    return this.#authorised(path, schema, options);
  }

  /** The only way to change Consul. It is fenced, and sent once, since its reply may merely be lost. */
  async write(path: string, body: unknown, query?: Query): Promise<void> {
    await this.#authorised(path, z.unknown(), { method: 'PUT', effect: 'write', body, query }).catch(
      (error: unknown) => {
        throw isKind(error, 'denied') ? lackingRight(body) : error;
      },
    );
  }

  /** What an HTTPS agent shows in its handshake, whether or not it can be trusted. No request is sent. */
  async handshake({ address, ip }: Endpoint, signal?: AbortSignal): Promise<Handshake> {
    const { tunnel } = this.#settings;
    const tls = { ...this.#tlsTo(address), ...(tunnel && { socket: await tunnel(ip) }) };
    return handshake(address, ip, tls, signal).catch((error: unknown) => {
      throw new Error(`cannot read Consul at ${address.host}: ${describeError(error)}`, { cause: error });
    });
  }

  /** Gives back the token that a login gave us. */
  async close(): Promise<void> {
    await this.#login?.logOut();
  }

  /** The certificate is checked against the address's host, and not the IP that we dial. */
  #tlsTo(address: URL): ConnectionOptions {
    const { tls, checkServerIdentity } = this.#settings;
    const from = tls();
    if (!this.#trust || !isDeepStrictEqual(this.#trust.from, from)) {
      // An agent tells its connections apart by these two, so none is used again after a rotation.
      this.#trust = { from, options: { ...trustOf(from), ca: from.ca, cert: from.cert } };
    }
    const identity = expecting(from.serverName ?? hostOf(address));
    return { ...this.#trust.options, ...identity, ...(checkServerIdentity && { checkServerIdentity }) };
  }

  async #authorised<T>(path: string, schema: z.ZodType<T>, options: ConsulRequest): Promise<ConsulReply<T>> {
    const token = this.#login && !options.open ? await this.#login.token() : this.#settings.token();
    try {
      return await this.#callAny(path, schema, { ...options, token });
    } catch (error) {
      if (hasStatus(error, 403) && describeError(error).includes('ACL not found')) this.#login?.rejected(token);
      throw error;
    }
  }

  /** Moves on to the next agent when one fails: in this call if it may be sent again, and otherwise in the next. */
  async #callAny<T>(path: string, schema: z.ZodType<T>, options: AuthorisedCall): Promise<ConsulReply<T>> {
    const tried: string[] = [];
    const lastStart = SYSTEM_CLOCK.now() + FAILOVER_MS;
    let endpoint = options.endpoint ?? this.#preferred ?? (await this.endpoints())[0];
    for (;;) {
      if (!endpoint) throw new Error('no Consul address resolves');
      try {
        const reply = await this.#callAt(endpoint, path, schema, options);
        if (!options.endpoint) this.#preferred = endpoint;
        return reply;
      } catch (error) {
        if (isFinal(error) || options.endpoint || options.signal?.aborted) throw error;
        tried.push(label(endpoint));
        endpoint = nextInTurn(await this.endpoints(), tried);
        this.#preferred = endpoint;
        if (!endpoint || !mayResend(options, error) || SYSTEM_CLOCK.now() > lastStart) throw error;
      }
    }
  }

  async #callAt<T>(
    { address, ip }: Endpoint,
    path: string,
    schema: z.ZodType<T>,
    options: AuthorisedCall,
  ): Promise<ConsulReply<T>> {
    const { method = 'GET', query, body, deadlineMs = DEADLINE_MS, signal, token } = options;
    const { tenancy, basicAuth } = this.#settings;
    const url = urlOf(address.href, path, { ...tenancy, ...query });
    url.hostname = isIP(ip) === 6 ? `[${ip}]` : ip;
    const headers = { host: address.host, ...(token && { 'x-consul-token': token }) };
    const tls = url.protocol === 'https:' && this.#tlsTo(address);
    const transport = { agent: this.#agents[url.protocol], auth: basicAuth, ...tls };
    await this.#pace();
    if (options.effect === 'write') this.#beforeWrite();
    try {
      const reply = await send({ method, url, headers, body, deadlineMs, signal, transport });
      return await decode(reply, path, schema, options.alsoOk);
    } catch (error) {
      if (!isRefusal(error)) this.setup.forget();
      if (error instanceof StatusError) throw error;
      const cause = describeError(error);
      const fix = /certificate|tls|ssl/i.test(cause)
        ? 'the scheme, CONSUL_CACERT, CONSUL_TLS_SERVER_NAME and the client certificate'
        : '--consul-address';
      throw new Error(`cannot read Consul at ${address.host}: ${cause}. Check ${fix}`, { cause: error });
    }
  }
}

/** Goes round from the last one tried, so that calls which each give up early still reach every agent. */
function nextInTurn(endpoints: readonly Endpoint[], tried: readonly string[]): Endpoint | undefined {
  const last = endpoints.findIndex((endpoint) => label(endpoint) === tried.at(-1));
  return [...endpoints.slice(last + 1), ...endpoints].find((endpoint) => !tried.includes(label(endpoint)));
}

/** A login that may have been carried out would leave a spare token for each server tried. */
function mayResend({ effect }: ConsulRequest, error: unknown): boolean {
  if (effect !== 'login') return effect === undefined;
  return isRefusal(error) || valueAt(error, ['cause', 'syscall']) === 'connect';
}

/** A 429 is one server's limit, or the limit of its connections, so another may well answer. */
function isFinal(error: unknown): boolean {
  return isRefusal(error) && (!hasStatus(error, 429) || isKind(error, 'leaderBusy'));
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
