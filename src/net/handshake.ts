import { once } from 'node:events';
import { connect, type ConnectionOptions, type DetailedPeerCertificate } from 'node:tls';
import { within } from '../util/clock.ts';

const DEADLINE_MS = 4000;

export interface Handshake {
  /** In DER. The server's own, then each issuer that it sent or that we trust. */
  readonly chain: readonly Buffer[];
  readonly verified: boolean;
}

/** It goes on where verification fails, since an expired certificate is what we look for. So it sends nothing. */
export async function handshake(
  address: URL,
  ip: string,
  tls: ConnectionOptions,
  stop?: AbortSignal,
): Promise<Handshake> {
  const socket = connect({ ...tls, host: ip, port: Number(address.port) || 443, rejectUnauthorized: false });
  try {
    await within(DEADLINE_MS, once(socket, 'secureConnect', { signal: stop }), 'no handshake');
    return { chain: chainOf(socket.getPeerCertificate(true)), verified: socket.authorized };
  } catch (error) {
    socket.destroy();
    throw error;
  } finally {
    // A server logs a handshake that is cut short, so ours is left to finish.
    socket.on('error', () => {}).destroySoon();
  }
}

function chainOf(first: Partial<DetailedPeerCertificate>): Buffer[] {
  // A root is its own issuer, and a set visits what is added to it only once.
  const chain = new Set([first]);
  for (const { issuerCertificate } of chain) if (issuerCertificate) chain.add(issuerCertificate);
  return [...chain].flatMap(({ raw }) => (raw ? [raw] : []));
}
