// The auth-provider "oidc". OpenID libraries stand on fetch, which takes neither the provider's CA nor a proxy.
import { writeFileSync } from 'node:fs';
import { dump } from 'js-yaml';
import * as z from 'zod';
import { describeError, UserError } from '../util/errors.ts';
import { readSetting } from '../util/files.ts';
import { parseJson, readText, send, validate, type Request } from '../util/http.ts';
import { proxyFromEnvironment } from '../util/proxy.ts';
import { transportTo } from '../util/transport.ts';
import { isRecord } from '../util/collections.ts';
import type { Issued } from './exec-plugin.ts';
import { readDocument } from './kubeconfig-file.ts';
import type { KubeContext } from './kubeconfig.ts';

const EXPIRY_MARGIN_MS = 10_000;
const DEADLINE_MS = 15_000;

type Settings = Record<string, string>;

const claims = z.object({ exp: z.number().default(0) });
const discovery = z.object({ token_endpoint: z.url() });
const grant = z.object({ id_token: z.string(), refresh_token: z.string().nullish() });
const refusal = z.object({ error: z.string() });

/** Renews an expired id-token, in `settings` and in the kubeconfig. */
export async function idToken(settings: Settings, origin: KubeContext['origin']): Promise<Issued> {
  try {
    for (const key of ['idp-issuer-url', 'client-id']) if (!settings[key]) throw new Error(`it has no ${key}`);
    let token = settings['id-token'];
    if (!token || expiryOf(token) < Date.now()) {
      const { id_token, refresh_token } = await refresh(settings);
      token = id_token;
      Object.assign(settings, { 'id-token': token }, refresh_token ? { 'refresh-token': refresh_token } : {});
      save(settings, origin);
    }
    return { token, expires: expiryOf(token) };
  } catch (error) {
    throw new UserError(`the kubeconfig's oidc auth-provider gave no token: ${describeError(error)}. Log in again.`);
  }
}

function expiryOf(token: string): number {
  try {
    const payload = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
    return claims.parse(JSON.parse(payload)).exp * 1000 - EXPIRY_MARGIN_MS;
  } catch {
    throw new Error('its id-token is not a JWT');
  }
}

async function refresh(settings: Settings): Promise<z.infer<typeof grant>> {
  const { 'idp-issuer-url': issuer = '', 'client-id': id = '', 'client-secret': secret = '' } = settings;
  const { 'refresh-token': refreshToken, 'idp-certificate-authority': caFile } = settings;
  if (!refreshToken) throw new Error('it has no valid id-token, and no refresh-token');
  const ca =
    Buffer.from(settings['idp-certificate-authority-data'] ?? '', 'base64').toString() ||
    (caFile ? readSetting('idp-certificate-authority', caFile) : '');
  const ask = async (address: string, post?: Pick<Request, 'body' | 'headers'>): Promise<unknown> => {
    const url = new URL(address);
    const transport = await transportTo(url, proxyFromEnvironment(url), { ca });
    const reply = await send({ method: post ? 'POST' : 'GET', url, transport, deadlineMs: DEADLINE_MS, ...post });
    const body = await readText(reply);
    if (reply.statusCode === 200) return parseJson(body);
    throw new Error(`${url.host} answered ${reply.statusCode} ${errorCodeIn(body)}`);
  };
  const endpoint = validate(
    discovery,
    await ask(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`),
  ).token_endpoint;
  const form = { grant_type: 'refresh_token', refresh_token: refreshToken };
  const basic = btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`);
  // Providers differ in where they want the client's credentials, and kubectl tries both.
  const granted = await ask(endpoint, {
    body: new URLSearchParams(form),
    headers: { authorization: `Basic ${basic}` },
  }).catch(() =>
    ask(endpoint, { body: new URLSearchParams({ ...form, client_id: id, ...(secret && { client_secret: secret }) }) }),
  );
  return validate(grant, granted);
}

/** Only the code, since a description may quote the token. */
function errorCodeIn(body: string): string {
  try {
    return refusal.parse(JSON.parse(body)).error;
  } catch {
    return '';
  }
}

/** A refresh-token may be good only once, so keeping the new one to ourselves would log kubectl out. */
function save(settings: Settings, { file, user }: KubeContext['origin']): void {
  const document = readDocument(file);
  const entries: unknown[] = isRecord(document) && Array.isArray(document.users) ? document.users : [];
  const entry = entries.find((each) => isRecord(each) && each.name === user);
  const provider = isRecord(entry) && isRecord(entry.user) && entry.user['auth-provider'];
  if (!isRecord(provider)) return;
  Object.assign(provider, { config: settings });
  try {
    writeFileSync(file, dump(document, { lineWidth: -1 }));
  } catch (error) {
    // A mounted Secret cannot be written, and the tokens then last as long as the process.
    if (!(error instanceof Error && 'code' in error && /^(EROFS|EACCES|EPERM)$/.test(String(error.code)))) throw error;
  }
}
