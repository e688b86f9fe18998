import type { Lookup } from '../../source.ts';
import { listOf, message, requiredText, text } from '../../../net/kube/fields.ts';
import { list } from '../../../net/kube/list.ts';
import type { Resource } from '../../../net/kube/resource.ts';
import { plainAddress } from '../../../model/consul/catalog.ts';
import { isFinishedPhase } from '../../../model/kubernetes/pod.ts';
import { requestNamespaces } from '../../../model/kubernetes/scope.ts';
import { hasStatus } from '../../../util/errors.ts';
import { IDENTITY } from '../metadata.ts';

export interface AddressedPod {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  /** One for each address family. */
  readonly addresses: readonly string[];
}

const pod = message({
  metadata: [1, message({ ...IDENTITY, namespace: [3, requiredText] })],
  status: [3, message({ phase: [1, text], podIP: [6, text], podIPs: [12, listOf(message({ ip: [1, text] }))] })],
});

const LIVE_PODS: Resource<AddressedPod> = {
  apiVersion: 'v1',
  plural: 'pods',
  fields: pod,
  project(raw) {
    const { metadata, status } = pod.parse(raw);
    // A finished Pod still shows the address that it has given back.
    if (isFinishedPhase(status.phase)) return undefined;
    return {
      ...metadata,
      addresses: [status.podIP, ...status.podIPs.map(({ ip }) => ip)].filter(Boolean).map(plainAddress),
    };
  },
};

/** Every live Pod, in the mesh or not, read with a quorum. No field selector finds a Pod by its second address. */
export const POD_ADDRESSES: Lookup<undefined, readonly AddressedPod[]> = {
  name: 'list of Pods',
  permissions: [{ group: '', resources: ['pods'], verbs: ['list'] }],
  key: () => '',
  async read(_, { kube, settings: { scope } }) {
    const listIn = async (namespace?: string): Promise<AddressedPod[]> =>
      (await list(kube, LIVE_PODS, { namespace })).items;
    return listIn().catch(async (error: unknown) => {
      // An install for some namespaces has roles in those alone.
      if (!hasStatus(error, 403) || !scope.namespaces) throw error;
      return (await Promise.all(requestNamespaces(scope).map(listIn))).flat();
    });
  },
};
