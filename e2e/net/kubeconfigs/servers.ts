// What may stand between a client and the API server. Each listens on loopback and leads only to the lab.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';

export interface Certificate {
  cert: string;
  key: string;
}

export const PROXY_LOGIN = 'me:SECRET%40proxy';

export class Servers {
  /** The host and port of each connection that a proxy was asked for. */
  readonly proxied: string[] = [];
  readonly #api: URL;
  readonly #certificate: Certificate;
  readonly #open: (() => void)[] = [];

  constructor(api: string, certificate: Certificate) {
    this.#api = new URL(api);
    this.#certificate = certificate;
  }

  /** Go uses no proxy for a loopback address. 0.0.0.0 is not one to it, and yet leads to 127.0.0.1. */
  async farAddress(): Promise<string> {
    const host = await this.#listen(
      net.createServer((socket) => this.#join(socket)),
      '127.0.0.1',
    );
    return host.replace('127.0.0.1', '0.0.0.0');
  }

  /** `plain` is where requests for an http:// server go. */
  httpProxy({ secure = false, login = false, plain = '' } = {}): Promise<string> {
    const server = secure ? https.createServer(this.#certificate) : http.createServer();
    const wanted = login ? `Basic ${btoa(decodeURIComponent(PROXY_LOGIN))}` : undefined;
    server.on('connect', ({ url, headers }: http.IncomingMessage, socket: Duplex) => {
      if (headers['proxy-authorization'] !== wanted) return void socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
      this.proxied.push(url!);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      this.#join(socket);
    });
    server.on('request', (request: http.IncomingMessage, response: http.ServerResponse) => {
      const { host, pathname, search } = new URL(request.url!);
      this.proxied.push(host);
      http.get(`${plain}${pathname}${search}`, (reply) => reply.pipe(response.writeHead(reply.statusCode!)));
    });
    return this.#listen(server);
  }

  /** Takes names only, so a client that resolves the name itself is refused. */
  socksProxy(): Promise<string> {
    const serve = async (socket: net.Socket) => {
      await once(socket, 'data');
      socket.write(Buffer.from([5, 0]));
      const [request] = (await once(socket, 'data')) as [Buffer];
      if (request[3] !== 3) return void socket.destroy();
      this.proxied.push(`${request.subarray(5, -2).toString()}:${request.readUInt16BE(request.length - 2)}`);
      socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
      this.#join(socket);
    };
    return this.#listen(net.createServer((socket) => void serve(socket).catch(() => socket.destroy())));
  }

  /** Serves the API under /clusters/lab, and exchanges the basic login me:SECRET for a token. */
  gateway(token: string): Promise<string> {
    const server = https.createServer(this.#certificate, ({ url, headers }, response) => {
      const [, path] = /^\/clusters\/lab(\/[^/].*)/.exec(url!) ?? [];
      if (!path) return void response.writeHead(404).end();
      const { authorization = '' } = headers;
      const onward = {
        authorization: authorization === `Basic ${btoa('me:SECRET')}` ? `Bearer ${token}` : authorization,
      };
      https.get(new URL(path, this.#api), { ca: this.#certificate.cert, headers: onward }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode!, reply.headers)),
      );
    });
    return this.#listen(server);
  }

  /** An OpenID provider. Each refresh token is good once, and only with the client's secret in the form. */
  identityProvider(idToken: string): Promise<string> {
    let issued = 0;
    const server = https.createServer(this.#certificate, (request, response) => {
      const json = (status: number, body: object) =>
        response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
      if (request.method === 'GET') return void json(200, { token_endpoint: `https://${request.headers.host}/token` });
      void text(request).then((body) => {
        const form = new URLSearchParams(body);
        return form.get('client_secret') === 'SECRET' && form.get('refresh_token') === `SECRET-${issued}`
          ? json(200, { access_token: 'unused', id_token: idToken, refresh_token: `SECRET-${++issued}` })
          : json(400, { error: 'invalid_grant', error_description: body });
      });
    });
    return this.#listen(server);
  }

  stop(): void {
    for (const close of this.#open) close();
  }

  #join(client: Duplex): void {
    const server = net.connect(Number(this.#api.port), this.#api.hostname);
    client.on('error', () => server.destroy());
    server.on('error', () => client.destroy());
    client.pipe(server).pipe(client);
  }

  async #listen(server: net.Server, address = this.#api.hostname): Promise<string> {
    server.on('connection', (socket) => this.#open.push(() => socket.destroy()));
    this.#open.push(() => server.close());
    await once(server.listen(0, address), 'listening');
    return `${address}:${(server.address() as net.AddressInfo).port}`;
  }
}
