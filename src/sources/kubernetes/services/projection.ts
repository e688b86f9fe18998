import { consulKey, MANAGER, ownKey, silencedBy } from '../../../consul-k8s/annotations.ts';
import { isEmpty } from '../../../model/kubernetes/selector.ts';
import {
  HALFWAY_NAME,
  isUnusedPort,
  type Marks,
  type Service,
  type Stranded,
} from '../../../model/kubernetes/service.ts';
import { referenceTo } from '../../../model/kubernetes/workload.ts';
import type { Resource } from '../../../net/kube/resource.ts';
import { valueAt } from '../../../util/collections.ts';
import { parseBool, quoted } from '../../../util/text.ts';
import { serviceFields, type RawService } from './fields.ts';
import { isInherited, leftoversOf, wasApplied } from './leftovers.ts';

export function servicesOf(operatorName: string): Resource<Service> {
  return {
    apiVersion: 'v1',
    plural: 'services',
    fields: serviceFields,
    project: (raw) => projectService(serviceFields.parse(raw), operatorName),
  };
}

function projectService(raw: RawService, operatorName: string): Service {
  const { namespace, name, uid, resourceVersion, labels, annotations } = raw.metadata;
  // A Service that has been applied over may have lost any of the marks.
  const mayBeOurs = (labels[ownKey.instance] ?? operatorName) === operatorName;
  const marks = marksOf(raw, operatorName);
  const leftovers = mayBeOurs && (!hasMarkings(raw) || takeoverOf(raw)) ? leftoversOf(raw) : undefined;
  const stranded = mayBeOurs ? strandingOf(raw, leftovers !== undefined && !marks) : undefined;
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    createdAt: raw.metadata.creationTimestamp,
    // Halfway, its Endpoints stand as they were, and so its Pods must not be taken to lack a Service.
    selector: raw.spec.type === 'ExternalName' && stranded !== 'halfway' ? {} : raw.spec.selector,
    manual: raw.spec.type !== 'ExternalName' && isEmpty(raw.spec.selector),
    ignored: parseBool(labels[consulKey.serviceIgnore]) ?? false,
    ignoreAnnotated: parseBool(annotations[consulKey.serviceIgnore]) ?? false,
    headless: raw.spec.clusterIP === 'None',
    ports: portsOfService(raw.spec),
    ...(labels.consul === 'true' && raw.spec.type === 'ExternalName' && { syncedAs: raw.spec.externalName }),
    silenced: silencedBy(annotations),
    marks,
    leftovers,
    stranded: stranded && { as: stranded, operatorName },
  };
}

export function portsOfService(spec: RawService['spec']): Service['ports'] {
  return usedPorts(spec).map(({ name, port: number, targetPort, protocol }) => ({
    ...(spec.ports.length > 1 && { name }),
    number,
    target: targetPort || number,
    protocol: protocol || 'TCP',
  }));
}

function usedPorts({ ports, type, clusterIP }: RawService['spec']): RawService['spec']['ports'] {
  const [only, ...more] = ports;
  const unused = only !== undefined && isUnusedPort(only) && more.length === 0;
  return unused && clusterIP !== 'None' && (type || 'ClusterIP') === 'ClusterIP' ? [] : ports;
}

function strandingOf(raw: RawService, unfinished: boolean): Stranded['as'] | undefined {
  const { metadata, spec } = raw;
  if (spec.type === 'ExternalName') return spec.externalName === HALFWAY_NAME ? 'halfway' : undefined;
  // With no ports it could be nothing but headless.
  if (spec.clusterIP === 'None' && spec.ports.length > 0 && isInherited(metadata, ['spec', 'clusterIP']))
    return 'headless';
  if (unfinished) return 'unfinished';
  const owned = metadata.ownerReferences.some(({ uid }) => uid === metadata.annotations[ownKey.ownerUid]);
  return hasMarkings(raw) && !owned ? 'orphaned' : undefined;
}

/** The labels and the annotation, whatever has become of the owner. */
function hasMarkings({ metadata: { labels, annotations } }: RawService): boolean {
  return labels[ownKey.managedBy] === MANAGER && ownKey.instance in labels && ownKey.ownerUid in annotations;
}

function marksOf(raw: RawService, operatorName: string): Marks | undefined {
  const { labels, annotations, ownerReferences } = raw.metadata;
  if (labels[ownKey.managedBy] !== MANAGER || labels[ownKey.instance] !== operatorName) return undefined;
  const owner = ownerReferences.find(({ uid }) => uid === annotations[ownKey.ownerUid]);
  return owner && { owner: referenceTo(owner), pinnedBy: annotations[ownKey.pinnedBy], takenOver: takeoverOf(raw) };
}

/** Applying a manifest of the same name keeps our marks, so they alone do not prove that a Service is still ours. */
function takeoverOf({ metadata, spec }: RawService): string | undefined {
  if (spec.type === 'ExternalName') return 'it is an ExternalName';
  const other = metadata.managedFields.find(
    ({ manager, fieldsV1 }) => manager !== MANAGER && valueAt(fieldsV1, ['f:spec']),
  );
  if (other) return `${quoted(other.manager)} manages its spec`;
  // A client-side apply that changes no value takes over no field.
  if (wasApplied(metadata)) return 'it was applied with kubectl';
  return usedPorts(spec).length > 0 ? 'it has ports' : undefined;
}
