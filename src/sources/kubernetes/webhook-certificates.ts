// The injector stays ready with a certificate that has expired, and its Secret is not ours to read. So we shake hands.
import { X509Certificate } from 'node:crypto';
import { isDown, type Injector } from '../../consul-k8s/injector.ts';
import { pollMs } from '../../model/consul/servers.ts';
import { handshake, type Handshake } from '../../net/handshake.ts';
import { validate } from '../../net/http.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { forwardPort } from '../../net/kube/port-forward.ts';
import { readObject } from '../../net/kube/read.ts';
import { many } from '../../net/kube/resource.ts';
import { hostOf } from '../../net/proxy.ts';
import { unknownBecause } from '../../util/errors.ts';
import { known, type Result } from '../../util/result.ts';
import { polled } from '../polled.ts';
import type { Source } from '../source.ts';
import { INJECTORS } from './injectors.ts';
import * as z from 'zod';

export interface WebhookCertificate {
  /** By the wall clock. */
  readonly until: number;
  /** A certificate of the webhook's bundle vouches for it. */
  readonly trusted: boolean;
}

/** By the name of the webhook's configuration. An injector that is down has none. */
type WebhookCertificates = ReadonlyMap<string, Result<WebhookCertificate>>;

export const WEBHOOK_CERTIFICATES: Source<WebhookCertificates, undefined> = {
  name: INJECTORS.name,
  title: "the injector's certificate",
  permissions: [{ group: '', resources: ['endpoints'], verbs: ['get'] }],
  optional: true,
  watch({ kube, follow, settings }, changed) {
    const injectors = follow(INJECTORS);
    const poll = async (signal: AbortSignal): Promise<WebhookCertificates> => {
      await injectors.statuses[0]?.tried(signal);
      return readAll(injectors.value, (injector) => directly(injector, kube, signal));
    };
    return polled<WebhookCertificates>(
      { name: INJECTORS.name, everyMs: pollMs(settings, 1), initial: new Map() },
      poll,
      changed,
    );
  },
  read: async ({ kube }, { get }) =>
    readAll(await get(INJECTORS).catch(() => []), (injector) =>
      injector.service && !kube.inCluster ? byPortForward(injector.service, kube) : directly(injector, kube),
    ),
};

async function readAll(
  injectors: readonly Injector[],
  shake: (injector: Injector) => Promise<Handshake>,
): Promise<WebhookCertificates> {
  const read = async (injector: Injector): Promise<[string, Result<WebhookCertificate>]> => [
    injector.name,
    await shake(injector)
      .then(({ chain }) => known(summary(chain, injector.bundle)))
      .catch(unknownBecause),
  ];
  return new Map(await Promise.all(injectors.filter((each) => !isDown(each)).map(read)));
}

/** Where the API server dials it, which only an administrator can write. */
async function directly({ url, service }: Injector, kube: KubeClient, signal?: AbortSignal): Promise<Handshake> {
  if (service && !kube.inCluster) throw new Error('its Service can be reached only from inside the cluster');
  const address = new URL(service ? `https://${service.name}.${service.namespace}.svc:${service.port}` : (url ?? ''));
  return handshake(address, hostOf(address), {}, signal);
}

const endpoints = z.object({
  subsets: many(
    z.object({
      addresses: many(z.object({ targetRef: z.object({ name: z.string() }).nullish() })),
      ports: many(z.object({ port: z.number() })),
    }),
  ),
});

async function byPortForward(service: { namespace: string; name: string }, kube: KubeClient): Promise<Handshake> {
  const raw = await readObject(kube, { apiVersion: 'v1', plural: 'endpoints' }, service);
  const subset = validate(endpoints, raw ?? {}).subsets.find(({ addresses }) => addresses.length > 0);
  const [name, port] = [subset?.addresses[0]?.targetRef?.name, subset?.ports[0]?.port];
  if (name === undefined || port === undefined) throw new Error('its Service has no ready Pod');
  const socket = await forwardPort(kube, { namespace: service.namespace, name }, port);
  return handshake(new URL(`https://${name}:${port}`), name, { socket });
}

/** By signatures alone, since OpenSSL and Go differ in what else they ask of a chain. */
function summary(chain: readonly Buffer[], bundle: readonly string[]): WebhookCertificate {
  const shown = chain.map((raw) => new X509Certificate(raw));
  const roots = bundle.map((pem) => new X509Certificate(pem));
  if (!shown[0]) throw new Error('it shows no certificate');
  return {
    until: Date.parse(shown[0].validTo),
    trusted: shown.some((each) => roots.some((root) => each.raw.equals(root.raw) || each.verify(root.publicKey))),
  };
}
