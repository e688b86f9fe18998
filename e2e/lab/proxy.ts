import { EventEmitter, once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { buffer, text } from 'node:stream/consumers';

export interface Exchange {
  readonly method: string;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly body: string;
  /** When the request arrived, as `Date.now()`. */
  readonly time: number;
  /** The server's, or a rule's `answer`. Unset until there is one. */
  status?: number;
}

export interface Reply {
  status: number;
  headers?: http.OutgoingHttpHeaders;
  body: string;
}

/** The oldest rule that matches a request decides. One with no action passes the request on. */
export interface Rule {
  match(exchange: Exchange): boolean;
  /** How many requests it takes. Default: all. */
  times?: number;
  /** Awaited before the request is forwarded or answered. */
  before?(exchange: Exchange): unknown;
  /** Sent without asking the server. */
  answer?: Reply;
  /** Awaited once the server has answered, before the client hears of it. */
  after?(exchange: Exchange): unknown;
  /** The server acts on the request, and the client's connection is closed in place of the reply. */
  drop?: boolean;
  /** Needs the whole reply, so it does not suit a watch. The server is asked for JSON. */
  rewrite?(reply: Reply): Reply;
  /** The same for a reply in whatever form the client asked for. */
  rewriteBytes?(body: Buffer): Buffer;
  /** Closes the connection after this many bytes of the reply's body. */
  cutAfter?: number;
  /** Nothing moves or closes until the rule is removed. Takes every match, also replies already streaming. */
  freeze?: boolean;
}

/** A reverse proxy on its server's own loopback address, where the server's certificate is good for it too. */
export class ReverseProxy {
  readonly exchanges: Exchange[] = [];
  peakConnections = 0;
  url = '';
  readonly #target: URL;
  readonly #server: http.Server;
  readonly #agent: http.Agent;
  /** How many more requests each may take. */
  readonly #rules = new Map<Rule, number>();
  readonly #removals = new EventEmitter().setMaxListeners(0);
  #connections = 0;

  constructor(target: string, certificate?: { cert: string; key: string }) {
    this.#target = new URL(target);
    this.#server = certificate ? https.createServer(certificate) : http.createServer();
    this.#agent = certificate
      ? new https.Agent({ keepAlive: true, ca: certificate.cert })
      : new http.Agent({ keepAlive: true });
    // Closing an idle connection could race with the client's next request.
    this.#server.keepAliveTimeout = 0;
    this.#server.on('connection', (socket) => {
      this.peakConnections = Math.max(this.peakConnections, ++this.#connections);
      socket.once('close', () => this.#connections--);
    });
    this.#server.on('request', (request, response) => {
      this.#serve(request, response).catch(() => response.destroy());
    });
  }

  async start(): Promise<void> {
    await once(this.#server.listen(0, this.#target.hostname).unref(), 'listening');
    const bound = this.#server.address();
    if (!bound || typeof bound === 'string') throw new Error('the proxy has no port');
    this.url = `${this.#target.protocol}//${bound.address}:${bound.port}`;
  }

  /** Returns the function that removes the rule. */
  add(rule: Rule): () => void {
    this.#rules.set(rule, rule.times ?? Infinity);
    return () => {
      this.#rules.delete(rule);
      this.#removals.emit('removed');
    };
  }

  stop(): void {
    this.#server.close().closeAllConnections();
    this.#agent.destroy();
  }

  async #serve(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const { method = 'GET', url = '/' } = request;
    const { pathname: path, searchParams: query } = new URL(url, this.#target);
    const closed = new AbortController();
    response.once('close', () => response.writableFinished || closed.abort());
    const exchange: Exchange = { method, path, query, time: Date.now(), body: await text(request) };
    this.exchanges.push(exchange);
    await this.#thawed(exchange);
    const rule = this.#take(exchange);
    await rule?.before?.(exchange);
    if (rule?.answer) {
      exchange.status = rule.answer.status;
      return sendWhole(response, rule.answer);
    }

    if (rule?.rewrite) request.headers.accept = 'application/json';
    const upstream = await this.#forward(request, exchange.body, closed.signal);
    const { statusCode: status = 502, headers } = upstream;
    exchange.status = status;
    await rule?.after?.(exchange);
    await this.#thawed(exchange);
    if (rule?.drop) return void response.destroy();
    if (rule?.rewrite) return sendWhole(response, rule.rewrite({ status, headers, body: await text(upstream) }));
    if (rule?.rewriteBytes)
      return sendWhole(response, { status, headers, body: rule.rewriteBytes(await buffer(upstream)) });
    response.writeHead(status, headers).flushHeaders();
    await this.#stream(exchange, upstream, response, rule?.cutAfter ?? Infinity);
  }

  #forward(request: http.IncomingMessage, body: string, signal: AbortSignal): Promise<http.IncomingMessage> {
    // Uncompressed, so that a rule can read the reply.
    const headers = { ...request.headers, 'accept-encoding': 'identity' };
    const options = { method: request.method, path: request.url, headers, agent: this.#agent, signal };
    const transport = this.#target.protocol === 'https:' ? https : http;
    return new Promise((resolve, reject) => {
      transport.request(this.#target, options, resolve).on('error', reject).end(body);
    });
  }

  async #stream(exchange: Exchange, chunks: AsyncIterable<Buffer>, response: http.ServerResponse, limit: number) {
    let left = limit;
    try {
      for await (const chunk of chunks) {
        await this.#thawed(exchange);
        if (chunk.length > left) return void response.write(chunk.subarray(0, left), () => response.destroy());
        left -= chunk.length;
        response.write(chunk);
      }
    } finally {
      await this.#thawed(exchange);
    }
    response.end();
  }

  #take(exchange: Exchange): Rule | undefined {
    const [rule, left = 0] = [...this.#rules].find(([each, times]) => times > 0 && each.match(exchange)) ?? [];
    if (rule) this.#rules.set(rule, left - 1);
    return rule;
  }

  async #thawed(exchange: Exchange): Promise<void> {
    while ([...this.#rules.keys()].some((rule) => rule.freeze && rule.match(exchange))) {
      await once(this.#removals, 'removed');
    }
  }
}

function sendWhole(
  response: http.ServerResponse,
  { status, headers, body }: Omit<Reply, 'body'> & { body: string | Buffer },
): void {
  const { 'transfer-encoding': _chunked, ...kept } = headers ?? {};
  const length = Buffer.byteLength(body);
  response.writeHead(status, { 'content-type': 'application/json', ...kept, 'content-length': length }).end(body);
}
