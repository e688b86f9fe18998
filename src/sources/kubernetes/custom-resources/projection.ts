import * as z from 'zod';
import { silencedBy } from '../../../consul-k8s/annotations.ts';
import type { RequestMatch } from '../../../model/calls/requests.ts';
import {
  EARLIER_CONTROLLER,
  GATEWAY_CONTROLLER,
  type CustomResource,
  type RouteRule,
  type StatusCondition,
} from '../../../model/kubernetes/custom-resource.ts';
import { validate } from '../../../net/http.ts';
import { many, optional, stringMap } from '../../../net/kube/resource.ts';
import type { ServedKind } from '../kinds.ts';
import { condition, timestamp, wordsOf } from '../metadata.ts';

const text = z.string().nullish();

export const resourceMetadata = z.object({
  name: z.string(),
  namespace: z.string().optional(),
  uid: z.string(),
  generation: optional(z.number(), 0),
  creationTimestamp: timestamp,
  deletionTimestamp: timestamp,
  annotations: stringMap,
  finalizers: many(z.string()),
  managedFields: many(z.object({ time: timestamp, subresource: text })),
});

/** When anything but its status last changed. */
export function lastEdit({ creationTimestamp = 0, managedFields }: z.infer<typeof resourceMetadata>): number {
  return Math.max(creationTimestamp, ...managedFields.map(({ time = 0, subresource }) => (subresource ? 0 : time)));
}

export const conditions = many(
  condition
    .extend({ observedGeneration: z.number().nullish() })
    .transform(({ type, status, reason, message, lastTransitionTime, observedGeneration }): StatusCondition => ({
      type,
      status,
      reason: reason ?? '',
      message: wordsOf(message),
      at: lastTransitionTime,
      generation: observedGeneration || undefined,
    })),
);

const reference = z.object({ kind: text, namespace: text, name: z.string() });
const match = z.object({
  path: z.object({ type: optional(z.string(), 'PathPrefix'), value: optional(z.string(), '/') }).nullish(),
  method: z.unknown().optional(),
  headers: many(z.unknown()),
  queryParams: many(z.unknown()),
});
const rule = z.object({
  matches: many(match),
  backendRefs: many(reference.extend({ weight: optional(z.number(), 1) })),
});

const classSpec = z.object({ controllerName: z.string() });
const gatewaySpec = z.object({
  gatewayClassName: z.string(),
  listeners: many(z.object({ name: z.string(), port: z.number(), protocol: z.string(), hostname: text })),
});
const routeSpec = z.object({
  parentRefs: many(reference.extend({ sectionName: text, port: z.number().nullish() })),
  hostnames: many(z.string()),
  rules: many(rule),
});
const meshServiceSpec = z.object({ name: z.string(), peer: text });

const resource = z.object({
  metadata: resourceMetadata,
  spec: z.unknown().optional(),
  status: z
    .object({
      conditions,
      listeners: many(z.object({ name: z.string(), conditions })),
      parents: many(z.object({ controllerName: z.string(), parentRef: reference, conditions })),
    })
    .nullish(),
});

export function projectResource({ apiVersion, kind, plural }: ServedKind, raw: unknown): CustomResource {
  const { metadata, spec, status } = validate(resource, raw);
  const { name, namespace, uid, generation } = metadata;
  const own = status?.parents.filter(({ controllerName }) => GATEWAY_CONTROLLER.test(controllerName)) ?? [];
  // That controller's routes work differently, so only what it says of them is passed on.
  const earlier = status?.parents.filter(({ controllerName }) => controllerName === EARLIER_CONTROLLER) ?? [];
  const isEarlier = own.length === 0 && earlier.length > 0;
  const parents = isEarlier ? earlier : own;
  return {
    apiVersion,
    kind,
    type: `${plural}.${apiVersion.replace(/\/.*/, '')}`,
    namespace,
    name,
    uid,
    generation,
    editedAt: lastEdit(metadata),
    terminating: metadata.deletionTimestamp !== undefined,
    silenced: silencedBy(metadata.annotations),
    conditions: [
      ...(status?.listeners.flatMap((each) => each.conditions.map((own) => ({ ...own, listener: each.name }))) ?? []),
      ...(status?.conditions ?? []),
      ...parents.flatMap(({ parentRef, conditions: own }) =>
        own.map((each) => ({
          ...each,
          parent: { namespace: parentRef.namespace ?? namespace ?? '', name: parentRef.name },
        })),
      ),
    ],
    ...(!isEarlier && partsOf(kind, spec ?? {}, namespace ?? '', own.length < (status?.parents.length ?? 0))),
  };
}

function partsOf(kind: string, spec: unknown, namespace: string, shared: boolean): Partial<CustomResource> {
  if (kind.endsWith('GatewayClass')) return { controller: validate(classSpec, spec).controllerName };
  const gateway = gatewaySpec.safeParse(spec).data;
  if (gateway) {
    const listeners = gateway.listeners.map((each) => ({ ...each, hostname: each.hostname ?? undefined }));
    return { gateway: { className: gateway.gatewayClassName, listeners } };
  }
  if (kind === 'MeshService') {
    const service = meshServiceSpec.safeParse(spec).data;
    return { service: service && { name: service.name, peer: service.peer ?? undefined } };
  }
  if (!/^(HTTP|GRPC|TCP|TLS|UDP)Route$/.test(kind)) return {};
  const { parentRefs, hostnames, rules } = validate(routeSpec, spec);
  const parents = parentRefs
    .filter((each) => (each.kind ?? 'Gateway') === 'Gateway')
    .map((each) => ({
      namespace: each.namespace ?? namespace,
      name: each.name,
      listener: each.sectionName ?? undefined,
      port: each.port ?? undefined,
    }));
  return { route: { parents, shared, hostnames, rules: rules.map((each) => toRule(each, namespace)) } };
}

function toRule({ matches, backendRefs }: z.infer<typeof rule>, namespace: string): RouteRule {
  return {
    matches: (matches.length > 0 ? matches : [match.parse({})]).map(toMatch),
    backends: backendRefs
      .filter(({ weight }) => weight > 0)
      .map((each) => ({
        kind: each.kind ?? 'Service',
        namespace: each.namespace ?? namespace,
        name: each.name,
        weight: each.weight,
      })),
  };
}

function toMatch({ path, method, headers, queryParams }: z.infer<typeof match>): RequestMatch {
  const { type, value } = path ?? { type: 'PathPrefix', value: '/' };
  return {
    [type === 'Exact' ? 'exact' : type === 'PathPrefix' ? 'prefix' : 'regex']: value,
    methods: typeof method === 'string' ? [method] : [],
    conditional: headers.length + queryParams.length > 0,
  };
}
