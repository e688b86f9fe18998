// From flags and variables to Consul's servers, also where the address is `auto`.
import type { PeerCertificate } from 'node:tls';
import { suggest } from '../../api/advice.ts';
import { sh, type Destination } from '../../api/command.ts';
import { requireCatalogRead } from '../../net/consul/acl.ts';
import { ConsulClient } from '../../net/consul/client.ts';
import { consulSettings, type ConsulFlags, type ConsulSettings } from '../../net/consul/settings.ts';
import { validate } from '../../net/http.ts';
import { KubeClient } from '../../net/kube/client.ts';
import { forwardPort } from '../../net/kube/port-forward.ts';
import { objectPath, stringMap } from '../../net/kube/resource.ts';
import {
  findInstallation,
  NoServer,
  parseAuto,
  type ServerInstallation,
  type Wanted,
} from '../../sources/kubernetes/consul-servers.ts';
import { describeError, hasStatus, UserError } from '../../util/errors.ts';
import type { CheckingOptions, ConnectionOptions } from './options.ts';
import * as z from 'zod';

export function readOnly(): never {
  throw new Error('this command writes nothing');
}

function wantedBy({ consulAddress }: ConsulFlags): Wanted | undefined {
  return parseAuto(consulAddress ?? process.env.CONSUL_HTTP_ADDR);
}

/** For the operator, which dials the servers' Service and reads no Secret. */
export async function consulInCluster(options: ConsulFlags & ConnectionOptions): Promise<ConsulSettings | undefined> {
  const wanted = wantedBy(options);
  if (!wanted) return consulSettings(options, process.env);
  const found = await findInstallation(new KubeClient(options, { beforeWrite: readOnly }), wanted);
  const settings = settingsAt([`${found.fullname}-server.${found.namespace}.svc`], found, options, process.env);
  if (lacksCa(found, settings))
    throw new UserError(`${nameOf(found)} uses TLS, and the operator reads no Secret. Set CONSUL_CACERT to its CA.`);
  return settings;
}

interface Reached {
  readonly client: ConsulClient;
  /** How a printed command gets there, unless the person's own CONSUL_HTTP_ADDR does. */
  readonly route: Destination['consul'];
}

/** Not Consul's own port, where a forward to another cluster may be running. */
const LOCAL_PORT = 18_500;

/** For a person's command, which goes through the API server with their rights. */
export async function consulFromOutside(kube: KubeClient, options: CheckingOptions): Promise<Reached | undefined> {
  const { consulTokenSecret: secret } = options;
  const wanted = wantedBy(options);
  const token =
    secret &&
    (await readSecret(
      kube,
      secret,
      'token',
      'Name another with --consul-token-secret, or set CONSUL_HTTP_TOKEN instead',
    ));
  if (token !== undefined && !/^[!-~]+$/.test(token))
    throw new UserError('the key token of that Secret is not one token. Correct --consul-token-secret.');
  const environment = token ? { ...process.env, CONSUL_HTTP_TOKEN: token, CONSUL_HTTP_TOKEN_FILE: '' } : process.env;
  if (!wanted) {
    const settings = consulSettings(options, environment);
    if (token && !settings) throw new UserError('--consul-token-secret needs an address. Add --consul-address auto.');
    const url = options.consulAddress && settings?.addresses[0]?.href.replace(/\/$/, '');
    return settings && { client: new ConsulClient(settings, readOnly), route: url ? { url } : undefined };
  }

  const found = await findInstallation(kube, wanted);
  const { namespace, pods, port } = found;
  const [first] = pods;
  if (first === undefined) {
    const describe = sh`kubectl -n ${namespace} describe pods -l component=server`;
    throw new NoServer(`no server of ${nameOf(found)} is running. ${suggest('See why', describe, kube.target)}`);
  }
  const settings = settingsAt(pods, found, options, environment);
  const tunnel: ConsulSettings['tunnel'] = (name) => forwardPort(kube, { namespace, name }, port);
  // Any other failure may be one server's, and is the check's to report.
  await tunnel(first).then(
    (stream) => stream.destroy(),
    (error: unknown) => {
      if (!hasStatus(error, 403)) return;
      throw new UserError(
        `you may not reach ${nameOf(found)}. Ask for get and create on pods/portforward there, or give --consul-address HOST:PORT.`,
      );
    },
  );
  const ca = lacksCa(found, settings) ? await readCa(kube, found) : undefined;
  const consul = new ConsulClient(
    { ...settings, tunnel, tls: () => ({ ...settings.tls(), ...(ca && { ca }) }) },
    readOnly,
  );
  await requireToken(consul, found, settings.token() !== undefined);
  const forward = sh`kubectl -n ${namespace} port-forward pod/${first} ${`${LOCAL_PORT}:${port}`}`;
  return { client: consul, route: { url: `${found.tls ? 'https' : 'http'}://127.0.0.1:${LOCAL_PORT}`, forward } };
}

function settingsAt(
  hosts: readonly string[],
  { tls, port }: ServerInstallation,
  flags: ConsulFlags,
  environment: NodeJS.ProcessEnv,
): ConsulSettings {
  const consulAddress = hosts.map((host) => `${tls ? 'https' : 'http'}://${host}:${port}`).join();
  const settings = consulSettings({ ...flags, consulAddress }, { ...environment, CONSUL_HTTP_SSL: '' });
  if (!settings) throw new Error('an installation has no address');
  return settings.tls().serverName ? settings : { ...settings, checkServerIdentity: requireServer };
}

/** Consul's CA gives the name server.DATACENTER.DOMAIN to servers alone. */
function requireServer(_: string, { subjectaltname = '' }: PeerCertificate): Error | undefined {
  return /(^|, )DNS:server\.[\w-]+\./.test(subjectaltname)
    ? undefined
    : new Error("its certificate is not a Consul server's");
}

/** The system's CAs will not do here: they would vouch for server.example.com too. */
function lacksCa({ tls }: ServerInstallation, settings: ConsulSettings): boolean {
  const { ca, insecure } = settings.tls();
  return tls && !ca && !insecure;
}

function readCa(kube: KubeClient, found: ServerInstallation): Promise<string> {
  const { namespace, ca = { secret: `${found.fullname}-ca-cert`, key: 'tls.crt' } } = found;
  return readSecret(
    kube,
    { namespace, name: ca.secret },
    ca.key,
    "To do without it, set CONSUL_CACERT to a file with Consul's CA",
  );
}

async function readSecret(
  kube: KubeClient,
  secret: { namespace: string; name: string },
  key: string,
  fix: string,
): Promise<string> {
  const fail = (cause: string): UserError =>
    new UserError(`cannot read the Secret ${secret.namespace}/${secret.name}: ${cause}. ${fix}.`);
  const raw = await kube.get(objectPath({ apiVersion: 'v1', plural: 'secrets' }, secret)).catch((error: unknown) => {
    if (hasStatus(error, 403)) throw fail('you may not get it. Ask for get on that Secret');
    throw fail(hasStatus(error, 404) ? 'there is none' : describeError(error));
  });
  const value = validate(z.object({ data: stringMap }), raw).data[key];
  if (!value) throw fail(`it has no key ${key}`);
  return Buffer.from(value, 'base64').toString().trim();
}

/** One line, in place of one for each source. */
async function requireToken(consul: ConsulClient, found: ServerInstallation, hasToken: boolean): Promise<void> {
  try {
    await requireCatalogRead(consul);
  } catch (error) {
    if (!hasStatus(error, 403)) return;
    const cause = hasToken ? `refuses the token (${describeError(error)})` : 'has ACLs on, and no token is set';
    const example = `${found.namespace}/${found.fullname}-bootstrap-acl-token`;
    throw new UserError(
      `${nameOf(found)} ${cause}. Set CONSUL_HTTP_TOKEN, or add --consul-token-secret NAMESPACE/NAME, such as ${example}.`,
    );
  }
}

function nameOf({ namespace, fullname }: ServerInstallation): string {
  return `Consul ${fullname} in the namespace ${namespace}`;
}
