import { UserError } from '../io/errors.ts';
import { quoted } from '../mesh/text.ts';

export interface ConsulSettings {
  /** Each is a scheme, a host, a port and perhaps a path prefix. */
  readonly addresses: readonly URL[];
  readonly token: string | undefined;
}

/** Reads the variables that Consul's own CLI reads. Undefined when no address is given. */
export function consulSettings(flag: string | undefined, environment: NodeJS.ProcessEnv): ConsulSettings | undefined {
  const list = (flag ?? environment.CONSUL_HTTP_ADDR ?? '').trim();
  if (list === '') return undefined;
  return {
    addresses: list.split(',').map((address) => parseAddress(address.trim())),
    token: environment.CONSUL_HTTP_TOKEN?.trim() || undefined,
  };
}

export function parseAddress(text: string): URL {
  const spelled = text.includes('://') ? text : `http://${text}`;
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.username || url.password) {
    // What comes before an @ or after a ? may be a secret.
    const shown = quoted(text.replace(/[^/]*@/, '…@').replace(/\?.*/, '?…'));
    throw new UserError(`${shown} is not a Consul address. Give --consul-address as HOST:PORT or https://HOST:PORT.`);
  }
  return url;
}
