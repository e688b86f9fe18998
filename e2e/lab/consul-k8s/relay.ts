import { rmSync } from 'node:fs';
import { connect, createServer, type Server } from 'node:net';
import { pipeline } from 'node:stream';

function endpoint(address: string) {
  const [host, port] = address.split(':');
  return port ? { host, port: Number(port) } : { path: address };
}

/** Carries each connection from one address to another. An address is HOST:PORT, or the path of a Unix socket. */
export function relay(from: string, to: string): Server {
  if (from.startsWith('/')) rmSync(from, { force: true });
  return createServer((client) => pipeline(client, connect(endpoint(to)), client, () => {})).listen(endpoint(from));
}
