// What an application dials, as a person types it.
import { isIP } from 'node:net';
import { UserError } from '../../util/errors.ts';
import { quoted } from '../../util/text.ts';

export interface Dialled {
  /** With no password and no query, so that it can be printed. */
  readonly shown: string;
  readonly host: string;
  readonly port?: number;
  /** A name alone, which means a service in Consul. */
  readonly bare?: boolean;
  /** It is a URL that starts with https. */
  readonly tls?: boolean;
  /** Set for a URL that is plain HTTP. */
  readonly http?: { readonly path: string; readonly query: string; readonly authority: string };
}

const FORMS =
  'Give a Consul service (db), or what the application dials: db.data.svc:5432, http://front/admin, localhost:1234, db.virtual.consul or 10.0.0.7:80.';

const DEFAULT_PORTS = new Map([
  ['http', 80],
  ['https', 443],
]);

export function parseDialled(text: string): Dialled {
  const typed = text.trim().replace(/^(svc|services?)\//, '');
  if (/^(?!localhost$|\d+$)\w[\w-]{0,255}$/.test(typed)) return { shown: typed, host: typed, bare: true };
  const [, given, rest = ''] = /^(?:([a-z][a-z\d+.-]*):\/\/)?(\S{0,2000})$/i.exec(typed) ?? [];
  // A scheme of no meaning keeps port 80, which the parser would drop.
  const loose = `x://${isIP(rest) === 6 ? `[${rest}]` : rest}`;
  const url = URL.canParse(loose) ? new URL(loose) : undefined;
  const host = url?.hostname.replace(/^\[(.*)\]$/, '$1').toLowerCase() ?? '';
  const scheme = given?.toLowerCase() ?? (url?.pathname ? 'http' : '');
  const port = url?.port ? Number(url.port) : DEFAULT_PORTS.get(scheme);
  if (!url || !isHost(host) || port === 0 || (isLoopback(host) && port === undefined))
    throw new UserError(`--to cannot read ${quoted(text.replace(/(?<![^/])[^/]*@|\?.*/gs, ''))}. ${FORMS}`);
  const path = url.pathname || '/';
  if (scheme === 'https') return { shown: `https://${url.host}`, host, port, tls: true };
  if (scheme !== 'http') return { shown: joined(host, port), host, port };
  return { shown: `http://${url.host}${path}`, host, port, http: { path, query: url.search, authority: url.host } };
}

function isHost(host: string): boolean {
  return isIP(host) > 0 || (host.length < 255 && /^(?![\d.]+$)(\w[\w-]*\.)*\w[\w-]*\.?$/.test(host));
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127\.\d+\.\d+\.\d+|0\.0\.0\.0|::1)$/.test(host);
}

export function joined(host: string, port: number | undefined): string {
  return port === undefined ? host : `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}
