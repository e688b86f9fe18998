import { dequal } from 'dequal';
import * as z from 'zod';
import type { CatalogNode } from '../../../model/consul/catalog.ts';
import { ENDPOINTS_CONTROLLER, type Instance, type NodeInstances } from '../../../model/consul/instance.ts';
import type { ConsulCall, ConsulClient } from '../../../net/consul/client.ts';
import { getOrCreate, groupBy } from '../../../util/collections.ts';
import { toCatalogNode } from '../catalog.ts';
import { nodeServicesOf, rawService, readServices } from '../node-contents.ts';

/** The API gateway's controller marks its entries with this, and with no manager. */
const API_GATEWAY = 'consul-api-gateway';

const FILTER = `Meta["managed-by"] == "${ENDPOINTS_CONTROLLER}" or Meta["external-source"] == "${API_GATEWAY}"`;

/** Catalog sync's node and external nodes hold none of consul-k8s's Pods. */
export function mayHoldPods({ virtual, agentless }: CatalogNode): boolean {
  return virtual || !agentless;
}

const word = z.string().optional();

/** No more than is kept, since the poll reads every entry once a minute. */
const entry = rawService
  .pick({ ID: true, Service: true, Kind: true, Address: true, ModifyIndex: true, Namespace: true })
  .strip()
  .extend({
    Meta: z
      .object({
        'managed-by': word,
        'external-source': word,
        'k8s-namespace': word,
        'k8s-service-name': word,
        'pod-name': word,
        'pod-uid': word,
      })
      .nullish(),
  });
const entries = nodeServicesOf(entry);

/**
 * Undefined when the node is absent. The caller must rule out a token that cannot read services. An entry that is as it
 * was `earlier` stays the same object.
 */
export async function readInstances(
  client: ConsulClient,
  name: string,
  call: ConsulCall = {},
  earlier?: NodeInstances,
): Promise<NodeInstances | undefined> {
  const found = await readServices(client, name, entries, { ...call, query: { ...call.query, filter: FILTER } });
  if (!found) return undefined;
  const node = toCatalogNode(found.node);
  const known = new Map(earlier?.instances.map((each) => [each.id, each]));
  const texts = new Map<string, string>();
  // A Pod's two entries say much the same, and one copy of each text will do.
  const shared = (text: string): string => getOrCreate(texts, text, () => text);
  const instances = found.services
    .flatMap((raw) => toInstance(raw, shared))
    .map((each) => {
      const twin = known.get(each.id);
      return twin && dequal(twin, each) ? twin : each;
    });
  return { name, uid: node.id, node, instances };
}

/** Consul registers any name, and then cannot route one such as `a//b` or `..`. That is no fault of the rest. */
export function isOddName(name: string): boolean {
  return !/^\w[\w.-]{0,299}$/.test(name);
}

/** Checks again what the filter should have, since a server that does not know a filter ignores it. */
export function toInstance(
  { ID, Service, Kind, Address, ModifyIndex, Meta, Namespace }: z.infer<typeof entry>,
  shared = (text: string): string => text,
): Instance[] {
  const { 'managed-by': manager, 'k8s-namespace': namespace = '', 'pod-name': pod = '' } = Meta ?? {};
  // consul-k8s starts each ID with the Pod's name. If they differ, an annotation has overwritten the metadata.
  const namesPod =
    /^[a-z0-9][a-z0-9.-]*$/.test(pod) && /^[a-z0-9-]+$/.test(namespace) && (ID === pod || ID.startsWith(`${pod}-`));
  const ofApiGateway = Meta?.['external-source'] === API_GATEWAY && ID === pod;
  if ((manager !== ENDPOINTS_CONTROLLER && !ofApiGateway) || !namesPod) return [];
  const { 'pod-uid': podUid, 'k8s-service-name': kubernetesService } = Meta ?? {};
  return [
    {
      id: ID,
      service: Service,
      proxy: Kind === 'connect-proxy',
      address: shared(Address ?? ''),
      modifyIndex: ModifyIndex,
      namespace: shared(namespace),
      pod: shared(pod),
      podUid: podUid ? shared(podUid) : undefined,
      kubernetesService: kubernetesService && shared(kubernetesService),
      consulNamespace: Namespace,
      ofApiGateway: ofApiGateway || undefined,
    },
  ];
}

const checks = z.array(z.object({ Node: z.string(), ServiceID: z.string(), Status: z.string() }));

/** The IDs of the entries with a critical check, by node. */
export type Critical = ReadonlyMap<string, ReadonlySet<string>>;

/** One call for the whole catalog, and a small one while the mesh is well. */
export async function readCritical(client: ConsulClient, call: ConsulCall = {}): Promise<Critical> {
  const { value } = await client.call('/v1/health/state/critical', checks, call);
  const byNode = groupBy(
    value.filter(({ Status }) => Status === 'critical'),
    ({ Node }) => Node,
  );
  return new Map([...byNode].map(([node, failing]) => [node, new Set(failing.map(({ ServiceID }) => ServiceID))]));
}
