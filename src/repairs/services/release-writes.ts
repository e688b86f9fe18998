// Each write carries the resourceVersion of the one before, and leaves a state from which the rule finds the rest.
import type { ServicePatch, Writer, Written } from '../../engine/repair.ts';
import {
  setAside,
  STORED_SERVICE,
  STORED_SERVICES,
  type StoredService,
} from '../../sources/kubernetes/services/stored.ts';
import { MANAGER, ownKey } from '../../consul-k8s/annotations.ts';
import { HALFWAY_NAME, isUnusedPort, type Leftovers, type ServiceAction } from '../../model/kubernetes/service.ts';
import { nulls, valueAt } from '../../util/collections.ts';
import { StatusError } from '../../util/errors.ts';

type Release = Extract<ServiceAction, { verb: 'release' }>;

export async function writeRelease({ service, leftovers, ownerOnly }: Release, writer: Writer): Promise<Written> {
  const { owner, address, selector, unusedPort } = leftovers;
  const patch = async ({ metadata }: StoredService, change: ServicePatch): Promise<StoredService> =>
    present(await writer.patch(STORED_SERVICES, metadata, change));
  let stored = present(await writer.read(STORED_SERVICE, service));
  if (stored.metadata.resourceVersion !== service.resourceVersion) throw new StatusError(409, 'it has changed');

  if (owner !== undefined) {
    const ownerReferences = stored.metadata.ownerReferences.filter(({ uid }) => uid !== owner);
    stored = await patch(stored, { metadata: { ownerReferences } });
  }
  const subject = `Service ${service.name}`;
  if (ownerOnly) {
    const message = `${subject} no longer goes with its workload. The rest waits, since it would drop a Pod, or let in one that must not have it.`;
    return { event: 'ServiceHandedOver', message, verified: true };
  }

  if (address && service.headless) stored = await patch(stored, toHalfway(stored));
  if (address || selector || unusedPort) {
    const before = stored;
    stored = await patch(before, { spec: specAskedFor(before, leftovers) }).catch(async (error: unknown) => {
      // Headless, it works. If the write that failed was stored after all, the resourceVersion stops this one.
      if (address) await patch(before, { spec: { ...fromHalfway(before), clusterIP: 'None' } }).catch(() => {});
      throw error;
    });
  }
  stored = await patch(stored, { metadata: unmarked(stored, leftovers) });
  const gained = address ? `, and has the cluster IP ${stored.spec.clusterIP}` : '';
  const message = `${subject} is yours: it has lost meshhealth's marks and its owner${gained}.`;
  return { event: 'ServiceHandedOver', message, verified: !address || stored.spec.clusterIP !== 'None' };
}

function present(stored: StoredService | undefined): StoredService {
  if (!stored) throw new StatusError(404, 'it has gone');
  return stored;
}

/** A cluster IP cannot change, but an ExternalName can be given one. Kubernetes leaves its Endpoints alone meanwhile. */
function toHalfway({ spec }: StoredService): ServicePatch {
  const unset = nulls(['clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy']);
  return {
    metadata: { annotations: { [ownKey.setAside]: JSON.stringify(setAside.parse(spec)) } },
    spec: { ...unset, type: 'ExternalName', externalName: HALFWAY_NAME },
  };
}

function fromHalfway({ metadata }: StoredService): ServicePatch['spec'] {
  const kept = setAside.parse(JSON.parse(metadata.annotations[ownKey.setAside] ?? '{}'));
  return { ...kept, type: 'ClusterIP', externalName: null };
}

function specAskedFor(stored: StoredService, { address, selector, unusedPort }: Leftovers): ServicePatch['spec'] {
  return {
    ...(address && fromHalfway(stored)),
    ...(selector && { selector: { ...nulls(Object.keys(stored.spec.selector ?? {})), ...selector } }),
    ...(unusedPort && { ports: stored.spec.ports?.filter((port) => !isUnusedPort(port)) }),
  };
}

/** We stop managing its fields too, or a server-side apply that changed one would conflict. */
function unmarked(
  { metadata, spec }: StoredService,
  { labels, annotations, staysHeadless }: Leftovers,
): ServicePatch['metadata'] {
  const managedFields = metadata.managedFields.flatMap((entry) => {
    if (entry.manager !== MANAGER) return entry;
    // A later apply may yet call for the removal of these.
    const fieldsV1 = staysHeadless
      ? { 'f:metadata': { 'f:labels': { [`f:${ownKey.instance}`]: {} } }, 'f:spec': { 'f:clusterIP': {} } }
      : spec.ports?.some(isUnusedPort) && { 'f:spec': { 'f:ports': valueAt(entry.fieldsV1, ['f:spec', 'f:ports']) } };
    return fieldsV1 ? { ...entry, fieldsV1 } : [];
  });
  return {
    labels: nulls(labels),
    annotations: nulls([...annotations, ownKey.setAside]),
    managedFields,
  };
}
