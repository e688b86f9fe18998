import * as z from 'zod';
import { validate } from '../util/http.ts';
import { consulKey, MANAGER, ownKey, silencedBy } from '../model/annotations.ts';
import { isEmpty } from '../model/selector.ts';
import type { Marks, Service } from '../model/service.ts';
import { parseBool, quoted } from '../util/text.ts';
import { referenceTo } from '../model/workload.ts';
import { optional, stringMap, type Resource } from '../kube/resource.ts';
import { metadata } from './metadata.ts';

const managedFields = z.object({
  manager: optional(z.string(), ''),
  fieldsV1: z.object({ 'f:spec': z.unknown().optional() }).nullish(),
});

const port = z.object({
  port: z.number(),
  targetPort: z.union([z.number(), z.string()]).nullish(),
  protocol: optional(z.string(), 'TCP'),
});

const service = z.object({
  metadata: metadata.extend({
    resourceVersion: optional(z.string(), ''),
    managedFields: optional(z.array(managedFields), []),
  }),
  spec: z.object({
    type: z.string().nullish(),
    selector: stringMap,
    clusterIP: z.string().nullish(),
    ports: optional(z.array(port), []),
  }),
});
type RawService = z.infer<typeof service>;

export function servicesOf(operatorName: string): Resource<Service> {
  return {
    apiVersion: 'v1',
    plural: 'services',
    project: (raw) => projectService(validate(service, raw), operatorName),
  };
}

function projectService(raw: RawService, operatorName: string): Service {
  const { namespace, name, uid, resourceVersion, labels, annotations } = raw.metadata;
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    selector: raw.spec.type === 'ExternalName' ? {} : raw.spec.selector,
    manual: raw.spec.type !== 'ExternalName' && isEmpty(raw.spec.selector),
    ignored: parseBool(labels[consulKey.serviceIgnore]) ?? false,
    ignoreAnnotated: parseBool(annotations[consulKey.serviceIgnore]) ?? false,
    headless: raw.spec.clusterIP === 'None',
    ports: raw.spec.ports.map(({ port: number, targetPort, protocol }) => ({
      number,
      target: targetPort || number,
      protocol,
    })),
    silenced: silencedBy(annotations),
    marks: marksOf(raw, operatorName),
  };
}

function marksOf(raw: RawService, operatorName: string): Marks | undefined {
  const { labels, annotations, ownerReferences } = raw.metadata;
  if (labels[ownKey.managedBy] !== MANAGER || labels[ownKey.instance] !== operatorName) return undefined;
  const owner = ownerReferences.find(({ uid }) => uid === annotations[ownKey.ownerUid]);
  return owner && { owner: referenceTo(owner), pinnedBy: annotations[ownKey.pinnedBy], takenOver: takeoverOf(raw) };
}

/** Applying a manifest of the same name keeps our marks, so they alone do not prove that a Service is still ours. */
function takeoverOf({ metadata: { annotations, managedFields: managers }, spec }: RawService): string | undefined {
  const other = managers.find(({ manager, fieldsV1 }) => manager !== MANAGER && fieldsV1?.['f:spec']);
  if (other) return `${quoted(other.manager)} manages its spec`;
  // A client-side apply that changes no value takes over no field.
  if ('kubectl.kubernetes.io/last-applied-configuration' in annotations) return 'it was applied with kubectl';
  return spec.ports.length > 0 ? 'it has ports' : undefined;
}
