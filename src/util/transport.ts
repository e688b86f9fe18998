// The connections to one server: directly or through a proxy, and trusting what a Go program would.
import { readdirSync, readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';
import { hostOf } from './proxy.ts';

const POOL = { keepAlive: true, timeout: 60_000 };

/** Debian, Red Hat, SUSE, then Alpine and macOS. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** Certificates and keys are PEM. Empty is the same as absent. */
export interface TlsSettings {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly serverName?: string;
  readonly insecure?: boolean;
}

/** Each call makes a new pool of connections. The proxies' libraries are loaded only if one is used. */
export async function transportTo(
  server: URL,
  proxy: URL | undefined,
  settings: TlsSettings,
): Promise<https.RequestOptions> {
  const secure = server.protocol === 'https:';
  const trust = secure || proxy?.protocol === 'https:' ? trustOf(settings) : {};
  const toServer = { ...trust, ...expecting(settings.serverName || hostOf(server)) };
  if (!proxy) return { agent: secure ? new https.Agent({ ...POOL, ...toServer }) : new http.Agent(POOL) };
  if (proxy.protocol.startsWith('socks')) {
    const { SocksProxyAgent } = await import('socks-proxy-agent');
    // The proxy resolves the name, as it does for kubectl.
    return { ...toServer, agent: new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'), { keepAlive: true }) };
  }
  const toProxy = { ...POOL, ...trust };
  return secure
    ? { ...toServer, agent: new (await import('https-proxy-agent')).HttpsProxyAgent(proxy, toProxy) }
    : { agent: new (await import('http-proxy-agent')).HttpProxyAgent(proxy, toProxy) };
}

function trustOf({ ca, cert, key, insecure }: TlsSettings): tls.ConnectionOptions {
  const secureContext = tls.createSecureContext({
    ca: insecure ? undefined : ca || systemRoots(),
    cert: cert || undefined,
    key: key || undefined,
    // Go trusts any certificate that it is given, not only a root.
    allowPartialTrustChain: true,
  });
  return { secureContext, rejectUnauthorized: !insecure };
}

/** TLS carries no address and no final dot as the server's name. Through a proxy, Node would not know what to expect. */
function expecting(name: string): tls.ConnectionOptions {
  if (!isIP(name)) return { servername: name.replace(/\.$/, '') };
  return { servername: '', checkServerIdentity: (_, certificate) => tls.checkServerIdentity(name, certificate) };
}

/** Node's own list lacks a company's CA, and before version 22 it cannot ask the system. */
function systemRoots(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR = '', NODE_EXTRA_CA_CERTS = '' } = process.env;
  const inFolders = SSL_CERT_DIR.split(delimiter).flatMap((folder) =>
    ifReadable(() => readdirSync(folder).map((name) => join(folder, name))),
  );
  const files = [...(SSL_CERT_FILE ? [SSL_CERT_FILE] : SYSTEM_BUNDLES), ...inFolders, NODE_EXTRA_CA_CERTS];
  return [...tls.rootCertificates, ...files.flatMap((file) => ifReadable(() => [readFileSync(file, 'utf8')]))];
}

function ifReadable(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
