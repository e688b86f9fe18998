import * as z from 'zod';
import { silencedBy } from '../../consul-k8s/annotations.ts';
import type { ConfigKind, ConfigResource, EntryTarget } from '../../model/consul/config-entry.ts';
import type { Intention } from '../../model/consul/intention.ts';
import { isBad } from '../../model/kubernetes/custom-resource.ts';
import { validate } from '../../net/http.ts';
import { many, optional } from '../../net/kube/resource.ts';
import { unique, valuesAt } from '../../util/collections.ts';
import { conditions, lastEdit, resourceMetadata } from './custom-resources/projection.ts';

const text = z.string().nullish();

const source = z.object({
  name: text,
  namespace: text,
  peer: text,
  partition: text,
  samenessGroup: text,
  action: text,
  permissions: many(z.unknown()),
});

const linked = z.object({ name: optional(z.string(), '') });

const resource = z.object({
  metadata: resourceMetadata,
  spec: z
    .object({
      protocol: text,
      // Kubernetes keeps whatever is written here.
      config: z.object({ protocol: text }).nullish().catch(undefined),
      destination: z.object({ name: text, namespace: text, port: z.unknown().optional() }).nullish(),
      sources: z.array(source).nullish(),
      redirect: z.unknown().optional(),
      routes: z.unknown().optional(),
      splits: z.unknown().optional(),
      subsets: z.unknown().optional(),
      listeners: many(z.object({ port: z.number().optional(), protocol: text, services: many(linked) })),
      services: many(linked.extend({ consumers: many(z.object({ peer: text })) })),
      transparentProxy: z.object({ dialedDirectly: z.boolean().nullish() }).nullish(),
      mutualTLSMode: text,
    })
    .nullish(),
  status: z.object({ conditions }).nullish(),
});

export function projectConfig(type: ConfigKind, raw: unknown): ConfigResource {
  const { metadata, spec, status } = validate(resource, raw);
  const { name, uid, creationTimestamp: createdAt = 0 } = metadata;
  const destination = type.kind === 'ServiceIntentions' ? spec?.destination : undefined;
  const entry = destination?.name ?? name;
  const synced = status?.conditions.find((each) => each.type === 'Synced');
  // Each retry rewrites the condition's time, so the last edit stands in for it.
  const since = Math.min(lastEdit(metadata), synced?.at ?? Infinity);
  return {
    type,
    namespace: type.clusterScoped ? undefined : metadata.namespace,
    name,
    uid,
    entry,
    destinationNamespace: destination?.namespace || undefined,
    protocol: spec?.protocol || spec?.config?.protocol || undefined,
    intentions: spec?.sources?.flatMap((each) => toIntention(each, entry)) ?? [],
    reroutes: /^Service(Router|Splitter)$/.test(type.kind) || Boolean(spec?.redirect),
    links: [
      ...(spec?.listeners.flatMap(({ port, services }) => services.map((each) => ({ service: each.name, port }))) ??
        []),
      ...(type.kind === 'TerminatingGateway' ? (spec?.services ?? []) : []).map((each) => ({ service: each.name })),
    ],
    targets: [
      ...['routes.*.destination', 'splits.*', 'redirect'].flatMap((path) =>
        valuesAt(spec, path).flatMap((each) => toTarget(each, name)),
      ),
      ...(spec?.listeners.flatMap(({ protocol, services }) =>
        services.map((each) => ({ service: each.name, protocol: protocol || 'tcp' })),
      ) ?? []),
    ].filter(({ service }) => service !== '*'),
    subsets: Object.keys(spec?.subsets ?? {}),
    external: spec?.destination?.port !== undefined,
    peers: unique(spec?.services.flatMap(({ consumers }) => consumers.flatMap(({ peer }) => peer || [])) ?? []),
    takesPodAddresses: Boolean(spec?.transparentProxy?.dialedDirectly) || spec?.mutualTLSMode === 'permissive',
    createdAt,
    unsynced:
      synced?.status === 'True'
        ? undefined
        : { since, reason: synced?.reason ?? '', words: cut(synced?.message ?? '') },
    failures: status?.conditions.filter((each) => each !== synced && isBad(each)) ?? [],
    deletedAt: metadata.deletionTimestamp,
    finalizers: metadata.finalizers,
    silenced: silencedBy(metadata.annotations),
  };
}

/** Undefined if it cannot be made out. The API server then refuses it, in better words than ours. */
export function projectDeclared(type: ConfigKind, raw: unknown): ConfigResource | undefined {
  return resource.safeParse(raw).success ? { ...projectConfig(type, raw), manifest: raw } : undefined;
}

const target = z.object({
  service: text,
  serviceSubset: text,
  namespace: text,
  partition: text,
  peer: text,
  datacenter: text,
  samenessGroup: text,
});

/** None for one that is elsewhere, whose entries are not ours. */
function toTarget(raw: unknown, own: string): EntryTarget[] {
  const { service, serviceSubset, ...place } = target.safeParse(raw).data ?? {};
  return Object.values(place).some(Boolean) ? [] : [{ service: service || own, subset: serviceSubset || undefined }];
}

/** A source from elsewhere keeps its place in its name, so that it is not taken for the local service. */
function toIntention(each: z.infer<typeof source>, destination: string): Intention {
  const place = [each.peer, each.partition, each.samenessGroup, each.namespace].filter(Boolean);
  const action = each.permissions.length > 0 ? 'l7' : each.action === 'deny' ? 'deny' : 'allow';
  return { source: [...place, each.name].join('/'), destination, action };
}

/** A failed migration goes on to quote both entries whole, and an entry can hold a secret. */
function cut(message: string): string {
  return message.replace(/: consul=.*/s, '');
}
