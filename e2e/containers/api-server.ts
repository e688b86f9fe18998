import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { connect, createServer } from 'node:tls';
import type { Lab } from '../lab/index.ts';

/** How a Pod is told to reach the API server. */
export interface ApiServer {
  host: string;
  port: number;
  authority: string;
}

export function directly({ controlPlane }: Lab): ApiServer {
  const port = Number(new URL(controlPlane.url).port);
  return { host: controlPlane.address, port, authority: controlPlane.servingCertificate().cert };
}

/** Relays the lab's API server on IPv6 loopback, with a certificate for the address `certified`. */
export async function overIpv6(lab: Lab, certified: string): Promise<ApiServer> {
  const folder = mkdtempSync(join(lab.processes.folder, 'ipv6-'));
  const issue = 'consul tls ca create && consul tls cert create -server -additional-ipaddress "$ADDRESS"';
  await lab.shell(`cd "$FOLDER" && ${issue}`, { FOLDER: folder, ADDRESS: certified });
  const read = (name: string): string => readFileSync(join(folder, name), 'utf8');

  const { host, port, authority } = directly(lab);
  const certificate = { cert: read('dc1-server-consul-0.pem'), key: read('dc1-server-consul-0-key.pem') };
  const relay = createServer(certificate, (client) => {
    // Either side may hang up at any time.
    pipeline(client, connect({ host, port, ca: authority }), client, () => {});
  }).unref();
  await once(relay.listen(0, '::1'), 'listening');
  const address = relay.address();
  if (typeof address !== 'object' || !address) throw new Error('the relay has no port');
  return { host: '::1', port: address.port, authority: read('consul-agent-ca.pem') };
}
