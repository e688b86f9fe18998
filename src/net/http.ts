// On node:http because fetch takes no CA or client certificate without another package, and loads a second HTTP stack.
import { on } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type * as z from 'zod';
import { SYSTEM_CLOCK } from '../util/clock.ts';
import { describeError } from '../util/errors.ts';

export interface Request {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly url: URL;
  readonly headers?: http.OutgoingHttpHeaders;
  /** Sent as JSON, unless it is a form. */
  readonly body?: unknown;
  /** Covers connecting, the reply and its whole body. */
  readonly deadlineMs: number;
  /** The deadline starts again as long as more of the body has come. */
  readonly whileMoving?: boolean;
  readonly signal?: AbortSignal;
  readonly transport: https.RequestOptions;
}

export type Query = Readonly<Record<string, string | number | undefined>>;

/** A path in which every substituted value is one segment, whatever it holds. */
export function path(parts: TemplateStringsArray, ...values: readonly string[]): string {
  const segments = values.map((value) => {
    // These would address the collection, or its parent, instead of one object in it.
    if (/^\.{0,2}$/.test(value)) throw new Error(`"${value}" cannot be the name of an object`);
    return encodeURIComponent(value);
  });
  return String.raw(parts, ...segments);
}

/** Keeps a path prefix that the base may have. */
export function urlOf(base: string, requestPath: string, query: Query = {}): URL {
  const url = new URL(base.replace(/(?<!\/)\/+$/, '') + requestPath);
  for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, String(value));
  return url;
}

/** Resolves when the headers arrive. The deadline goes on to cover the body. */
export function send(request: Request): Promise<http.IncomingMessage> {
  const { method, url, transport, signal, deadlineMs } = request;
  const [type, text] =
    request.body instanceof URLSearchParams
      ? ['application/x-www-form-urlencoded', request.body.toString()]
      : ['application/json', JSON.stringify(request.body)];
  const body = request.body === undefined ? undefined : Buffer.from(text);
  const headers = {
    'user-agent': 'meshhealth',
    accept: 'application/json',
    ...(body && { 'content-type': type, 'content-length': body.length }),
    ...request.headers,
  };
  return new Promise((resolve, reject) => {
    let reply: http.IncomingMessage | undefined;
    const call = (url.protocol === 'https:' ? https : http).request(url, { ...transport, method, headers, signal });
    let received = 0;
    const expire = (): void => {
      const before = received;
      received = reply?.socket.bytesRead ?? 0;
      if (request.whileMoving && received > before) return void (cancel = SYSTEM_CLOCK.after(deadlineMs, expire));
      const late = new Error(`no complete answer from ${url.host} in ${deadlineMs / 1000} s`);
      (reply ?? call).destroy(late);
      // A request that still waits for a proxy's tunnel has no socket, and reports no error until it gets one.
      reject(late);
    };
    let cancel = SYSTEM_CLOCK.after(deadlineMs, expire);
    call.on('close', () => cancel());
    call.on('response', (response) => resolve((reply = response)));
    call.on('error', (error: NodeJS.ErrnoException) => {
      // The server may close an idle connection just as we reuse it. Only a read is safe to send twice.
      if (!reply && call.reusedSocket && error.code === 'ECONNRESET' && method === 'GET') resolve(send(request));
      else reject(error);
    });
    call.end(body);
  });
}

const MAX_BODY_LENGTH = 256 * 1024 * 1024;

/** Each piece takes a trip to another thread, so they are larger than by default. */
const INFLATING = { chunkSize: 128 * 1024 };

export class TooLarge extends Error {}

/** The body, piece by piece. Throws if it is cut short. */
export async function* chunksOf<T extends Buffer | string = Buffer>(
  reply: http.IncomingMessage,
  encoding?: 'utf8',
): AsyncGenerator<T> {
  // An error on the way destroys both streams, and is reported by the last.
  const body =
    reply.headers['content-encoding'] === 'gzip' ? pipeline(reply, createGunzip(INFLATING), () => {}) : reply;
  if (encoding) body.setEncoding(encoding);
  try {
    // The stream's own iterator copies the pieces together, and takes twice the time.
    if (!body.destroyed) for await (const [chunk] of on(body, 'data', { close: ['close'] })) yield chunk as T;
    if (!body.readableEnded) throw body.errored ?? new Error('aborted');
  } catch (error) {
    throw new Error(`the reply broke off: ${describeError(error)}`, { cause: error });
  } finally {
    body.destroy();
  }
}

export function textOf(reply: http.IncomingMessage): AsyncGenerator<string> {
  return chunksOf<string>(reply, 'utf8');
}

export async function readText(reply: http.IncomingMessage, most = MAX_BODY_LENGTH): Promise<string> {
  let text = '';
  for await (const chunk of textOf(reply)) {
    text += chunk;
    if (text.length > most) throw new TooLarge(`the reply is larger than ${most / 2 ** 20} MiB`);
  }
  return text;
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may hold a secret.
    throw new Error('the reply is not JSON');
  }
}

/** Undefined for a text that is not JSON of that shape, such as a proxy's error page. */
export function jsonAs<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** `at` is the path to the value, for the message. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, at?: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Error(
    `${[at ?? [], issue?.path ?? []].flat().join('.') || 'the top level'} is malformed: ${issue?.message}`,
  );
}

export function retryAfterMs(reply: http.IncomingMessage): number {
  return Math.min(Number(reply.headers['retry-after']) || 0, 60) * 1000;
}
