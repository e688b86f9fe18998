import * as z from 'zod';
import { X509Certificate } from 'node:crypto';
import { flagsIn, type Injector, type InjectorDeployment } from '../../consul-k8s/injector.ts';
import { parseVersion } from '../../consul-k8s/releases.ts';
import { validate } from '../../net/http.ts';
import { list } from '../../net/kube/list.ts';
import { readObject } from '../../net/kube/read.ts';
import { many, optional, stringMap, type Resource } from '../../net/kube/resource.ts';
import { Absent, hasStatus } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';
import { polled } from '../polled.ts';
import type { Clients, Source } from '../source.ts';
import { condition, timestamp } from './metadata.ts';

const POD_WEBHOOK = /connect-injector\.consul\.hashicorp\.com$/;

/** Polled, since where the Deployment is to be looked for depends on the webhook. */
export const INJECTORS: Source<readonly Injector[], undefined> = {
  name: 'injector',
  title: "consul-k8s's injector",
  permissions: [
    {
      group: 'admissionregistration.k8s.io',
      resources: ['mutatingwebhookconfigurations'],
      verbs: ['list'],
      clusterWide: true,
    },
    { group: 'apps', resources: ['deployments'], verbs: ['list'] },
    { group: '', resources: ['endpoints'], verbs: ['get'] },
  ],
  optional: true,
  first: true,
  watch: (clients, changed) =>
    polled(
      { name: 'injector', everyMs: pollMs(clients), initial: [] },
      (signal) => readInjectors(clients, signal),
      changed,
    ),
  read: (clients) => readInjectors(clients),
};

/** Several times in one grace, so that a restart that has ended is not taken for an outage. */
function pollMs({ settings }: Clients): number {
  return Math.min(Math.max(settings.graceMs / 6, 500), 10_000);
}

export async function readInjectors(
  { kube }: Pick<Clients, 'kube'>,
  signal?: AbortSignal,
): Promise<readonly Injector[]> {
  const cached = { notOlderThan: '0', signal };
  const { items } = await list(kube, WEBHOOKS, cached);
  if (items.length === 0) throw new Absent('consul-k8s is not installed: no webhook of its injector is configured.');
  const query = { labelSelector: 'component=connect-injector' };
  return Promise.all(
    items.map(async ({ home, webhook }): Promise<Injector> => {
      const { service } = webhook;
      const unseen = { ...webhook, namespace: home, deployment: undefined };
      try {
        const { items: found } = await list(kube, DEPLOYMENTS, { namespace: home, query, ...cached });
        // Outside Consul's own namespace anyone can use the label, so there it takes the name too, and the oldest counts.
        const named = found.filter(({ name }) => name === webhook.name).toSorted((a, b) => a.createdAt - b.createdAt);
        const own = named[0] ?? (home !== undefined && items.length === 1 ? found[0] : undefined);
        if (own) return { ...webhook, namespace: own.namespace, deployment: own.deployment };
        // Early charts do not label the Deployment, so not finding it proves nothing.
        return {
          ...unseen,
          deserted: service && !hasReadyAddress(await readObject(kube, ENDPOINTS, service, { signal })),
        };
      } catch (error) {
        if (!hasStatus(error, 403)) throw error;
        const where = home ? `in the namespace ${home}` : 'in all namespaces';
        return {
          ...unseen,
          denial: `Reading the injector's Deployment is not granted. It needs list on deployments.apps ${where}.`,
        };
      }
    }),
  );
}

/** The namespaces that Consul's webhooks name, which only an administrator can write. None for one who may not read them. */
export async function injectorNamespaces(kube: Clients['kube']): Promise<string[]> {
  try {
    return (await list(kube, WEBHOOKS)).items.flatMap(({ home }) => home ?? []);
  } catch (error) {
    if (hasStatus(error, 403)) return [];
    throw error;
  }
}

const ENDPOINTS = { apiVersion: 'v1', plural: 'endpoints' };
const endpoints = z.object({ subsets: many(z.object({ addresses: z.array(z.unknown()).nullish() })) });

function hasReadyAddress(raw: unknown): boolean {
  return validate(endpoints, raw ?? {}).subsets.some(({ addresses }) => addresses?.length);
}

const configuration = z.object({
  metadata: z.object({ name: z.string(), uid: z.string(), creationTimestamp: timestamp, annotations: stringMap }),
  webhooks: many(
    z.object({
      name: z.string(),
      failurePolicy: z.string().nullish(),
      clientConfig: z.object({
        caBundle: optional(z.string(), ''),
        url: z.string().nullish(),
        service: z.object({ namespace: z.string(), name: z.string(), port: optional(z.number(), 443) }).nullish(),
      }),
    }),
  ),
});

interface Configured extends Named {
  /** Consul's namespace, if the webhook says. */
  readonly home: string | undefined;
  readonly webhook: Omit<Injector, 'namespace' | 'deployment'>;
}

const WEBHOOKS: Resource<Configured> = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  plural: 'mutatingwebhookconfigurations',
  project(raw) {
    const { metadata, webhooks } = validate(configuration, raw);
    const found = webhooks.find(({ name }) => POD_WEBHOOK.test(name));
    if (!found) return undefined;
    const { url, service, caBundle } = found.clientConfig;
    const bundle = certificatesIn(Buffer.from(caBundle, 'base64').toString());
    const webhook = {
      service: service ?? undefined,
      url: url ?? undefined,
      bundle: bundle.map(String),
      name: metadata.name,
      webhook: found.name,
      failsOpen: found.failurePolicy === 'Ignore',
      trustedUntil: bundle.length > 0 ? Math.max(...bundle.map(({ validTo }) => Date.parse(validTo))) : undefined,
      configuredAt: metadata.creationTimestamp ?? 0,
    };
    const home = service?.namespace ?? metadata.annotations['meta.helm.sh/release-namespace'];
    return { name: metadata.name, uid: metadata.uid, home, webhook };
  },
};

function certificatesIn(bundle: string): X509Certificate[] {
  return (bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).flatMap((pem) => {
    try {
      return new X509Certificate(pem);
    } catch {
      // The API server passes over it too.
      return [];
    }
  });
}

const words = many(z.string());
const amount = optional(z.number(), 0);

const deployment = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string(),
    uid: z.string(),
    generation: amount,
    labels: stringMap,
    creationTimestamp: timestamp,
  }),
  spec: z.object({
    replicas: optional(z.number(), 1),
    template: z.object({
      spec: z.object({
        containers: z.array(z.object({ image: optional(z.string(), ''), command: words, args: words })),
      }),
    }),
  }),
  status: z.object({
    observedGeneration: amount,
    replicas: amount,
    updatedReplicas: amount,
    readyReplicas: amount,
    conditions: many(condition.extend({ lastUpdateTime: timestamp })),
  }),
});

const DEPLOYMENTS: Resource<Named & { createdAt: number; deployment: InjectorDeployment }> = {
  apiVersion: 'apps/v1',
  plural: 'deployments',
  project(raw) {
    const { metadata, spec, status } = validate(deployment, raw);
    const containers = spec.template.spec.containers.map(({ image, command, args }) => ({
      image,
      line: [...command, ...args].join(' '),
    }));
    const { image = '', line = '' } =
      containers.find((each) => each.line.includes('inject-connect')) ?? containers[0] ?? {};
    const available = status.conditions.find(({ type }) => type === 'Available');
    const progress = status.conditions.find(({ type }) => type === 'Progressing');
    // With no replica wanted it counts as available, so the condition's time says nothing of when the last one went.
    const agrees = (available?.status === 'True') === status.readyReplicas > 0;
    return {
      name: metadata.name,
      namespace: metadata.namespace,
      uid: metadata.uid,
      createdAt: metadata.creationTimestamp ?? 0,
      deployment: {
        name: metadata.name,
        app: metadata.labels.app,
        wanted: spec.replicas,
        ready: status.readyReplicas,
        since: agrees ? available?.lastTransitionTime : undefined,
        rolling: status.observedGeneration < metadata.generation || status.updatedReplicas < status.replicas,
        settledAt: progress?.lastUpdateTime,
        installing: metadata.generation === 1 && progress?.reason !== 'NewReplicaSetAvailable',
        // A rebuilt image under another name has tags of its own.
        version: parseVersion(/consul-k8s[^/:]{0,255}:([^/@]{1,128})(@|$)/.exec(image)?.[1]),
        flags: flagsIn(line, 'inject-connect'),
      },
    };
  },
};
