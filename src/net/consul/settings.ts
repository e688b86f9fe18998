import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createSecureContext, type ConnectionOptions } from 'node:tls';
import { describeError, UserError } from '../../util/errors.ts';
import { describeFileError, readSetting } from '../../util/files.ts';
import { parseBool, quoted } from '../../util/text.ts';
import type { Tunnel } from '../transport.ts';
import { certificatesIn, textIfReadable, type TlsSettings } from '../trust.ts';

const POD_TOKEN_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/token';

export const DEFAULT_LOAD = { requestsPerSecond: 50, connections: 8 } as const;

export interface ConsulFlags {
  readonly consulAddress?: string;
  readonly consulAuthMethod?: string;
  readonly consulLoginTokenFile?: string;
  readonly consulMaxRequests?: number;
  readonly consulMaxConnections?: number;
}

/** Files are behind functions, and read again on use, so that a rotation needs no restart. */
export interface ConsulSettings {
  /** Each is a scheme, a host, a port and perhaps a path prefix. */
  readonly addresses: readonly URL[];
  readonly token: () => string | undefined;
  readonly login: { readonly method: string; readonly bearerToken: () => string } | undefined;
  readonly basicAuth: string | undefined;
  readonly load: { readonly requestsPerSecond: number; readonly connections: number };
  readonly tls: () => TlsSettings;
  /** Judges a trusted certificate in place of the address's host. */
  readonly checkServerIdentity?: ConnectionOptions['checkServerIdentity'];
  /** With it, an address's host is not resolved. */
  readonly tunnel?: Tunnel;
  /** Consul Enterprise's namespace and partition, sent with every request. */
  readonly tenancy: { readonly ns: string | undefined; readonly partition: string | undefined };
}

type Variables = (name: string) => string | undefined;

/** Reads the variables that Consul's own CLI reads. Undefined when no address is given. */
export function consulSettings(flags: ConsulFlags, environment: NodeJS.ProcessEnv): ConsulSettings | undefined {
  const variable: Variables = (name) => environment[name]?.trim() || undefined;
  const list = flags.consulAddress?.trim() ?? variable('CONSUL_HTTP_ADDR');
  if (!list) return undefined;
  const forceTls = booleanOf(variable, 'CONSUL_HTTP_SSL') ?? false;
  const tokenFile = variable('CONSUL_HTTP_TOKEN_FILE');
  const { consulAuthMethod: method, consulLoginTokenFile: loginFile = POD_TOKEN_FILE } = flags;
  if (method && (tokenFile ?? variable('CONSUL_HTTP_TOKEN'))) {
    throw new UserError('both --consul-auth-method and a Consul token are set. Use one or the other.');
  }
  const settings: ConsulSettings = {
    addresses: list.split(',').map((address) => parseAddress(address.trim(), forceTls)),
    token: () => (tokenFile ? readToken('CONSUL_HTTP_TOKEN_FILE', tokenFile) : variable('CONSUL_HTTP_TOKEN')),
    login: method ? { method, bearerToken: () => readToken('--consul-login-token-file', loginFile) } : undefined,
    basicAuth: variable('CONSUL_HTTP_AUTH'),
    load: {
      requestsPerSecond: flags.consulMaxRequests ?? DEFAULT_LOAD.requestsPerSecond,
      connections: flags.consulMaxConnections ?? DEFAULT_LOAD.connections,
    },
    tls: () => readTls(variable),
    tenancy: { ns: variable('CONSUL_NAMESPACE'), partition: variable('CONSUL_PARTITION') },
  };
  requireUsable(settings);
  return settings;
}

export function parseAddress(text: string, forceTls = false): URL {
  const plain = text.includes('://') ? text : `http://${text}`;
  const spelled = forceTls ? plain.replace(/^http:/i, 'https:') : plain;
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.username || url.password) {
    // What comes before an @ or after a ? may be a secret.
    const shown = quoted(text.replace(/(?<![^/])[^/]*@/, '…@').replace(/\?.*/, '?…'));
    throw new UserError(`${shown} is not a Consul address. Give --consul-address as HOST:PORT or https://HOST:PORT.`);
  }
  return url;
}

/** Reads every file once at start, where a mistake is cheapest to report. */
function requireUsable({ token, login, tls }: ConsulSettings): void {
  token();
  login?.bearerToken();
  const { cert, key } = tls();
  try {
    // The empty list keeps it from loading Node's own CAs, which takes time and memory.
    if (cert) createSecureContext({ cert, key, ca: [] });
  } catch (error) {
    throw new UserError(
      `cannot use the client certificate: ${describeError(error)}. Correct CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY.`,
    );
  }
}

function readToken(setting: string, file: string): string {
  const token = readSetting(setting, file).trim();
  // An empty one would quietly make us anonymous.
  if (!/^[!-~]+$/.test(token))
    throw new UserError(`${quoted(file)} does not hold one token and nothing else. Correct ${setting}.`);
  return token;
}

function readTls(variable: Variables): TlsSettings {
  const pem = (name: string): string | undefined => {
    const file = variable(name);
    const text = file && readSetting(name, file);
    if (file && !text?.includes('-----BEGIN '))
      throw new UserError(`${quoted(file)} is not a PEM file. Correct ${name}.`);
    return text;
  };
  const [cert, key] = [pem('CONSUL_CLIENT_CERT'), pem('CONSUL_CLIENT_KEY')];
  if (!cert !== !key)
    throw new UserError('a client certificate needs its key. Set both CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY.');
  const folder = variable('CONSUL_CAPATH');
  return {
    ca: pem('CONSUL_CACERT') ?? (folder && authoritiesIn(folder)),
    cert,
    key,
    // The consul command drops a port too.
    serverName: variable('CONSUL_TLS_SERVER_NAME')?.replace(/^(?:\[(.*)\]|([^:]*)):\d+$/, '$1$2'),
    insecure: booleanOf(variable, 'CONSUL_HTTP_SSL_VERIFY') === false,
  };
}

function authoritiesIn(folder: string): string {
  try {
    const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
    const certificates = certificatesIn(entries.map(({ parentPath, name }) => textIfReadable(join(parentPath, name))));
    // No CA at all would mean the system's.
    if (certificates.length === 0) throw new Error('it holds no PEM certificate that can be read');
    return certificates.join('\n');
  } catch (error) {
    throw new UserError(`cannot use the folder ${quoted(folder)}: ${describeFileError(error)}. Correct CONSUL_CAPATH.`);
  }
}

function booleanOf(variable: Variables, name: string): boolean | undefined {
  const text = variable(name);
  const value = parseBool(text);
  if (text !== undefined && value === undefined)
    throw new UserError(`${name} is ${quoted(text)}. Set it to true or false.`);
  return value;
}
