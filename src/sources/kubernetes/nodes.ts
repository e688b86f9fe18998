import type { Source } from '../source.ts';
import { listOf, message, text } from '../../net/kube/fields.ts';
import { list } from '../../net/kube/list.ts';
import type { Resource } from '../../net/kube/resource.ts';
import { canonicalAddress, type Hosts, type KubeNode } from '../../model/consul/catalog.ts';
import { groupBy, memoised } from '../../util/collections.ts';
import { describeError } from '../../util/errors.ts';
import { watchObjects } from './objects.ts';
import { IDENTITY } from './metadata.ts';

const node = message({
  metadata: [1, message(IDENTITY)],
  spec: [2, message({ podCIDRs: [7, listOf(text)] })],
  status: [
    3,
    message({
      conditions: [4, listOf(message({ type: [1, text], status: [2, text] }))],
      addresses: [5, listOf(message({ address: [2, text] }))],
    }),
  ],
});

export const NODE_RESOURCE: Resource<KubeNode> = {
  apiVersion: 'v1',
  plural: 'nodes',
  fields: node,
  project: (raw) => {
    const { metadata, spec, status } = node.parse(raw);
    const addresses = status.addresses.map(({ address }) => canonicalAddress(address));
    const conditions = status.conditions.flatMap((each) => (each.status === 'True' ? each.type : []));
    return { ...metadata, addresses, podRanges: spec.podCIDRs, conditions };
  },
};

const byName = memoised((nodes: ReturnType<Hosts>) => groupBy(nodes, ({ name }) => name));

export const NODES: Source<Hosts, KubeNode> = {
  name: 'nodes',
  title: 'the Nodes',
  first: true,
  permissions: [{ group: '', resources: ['nodes'], verbs: ['list', 'watch'], clusterWide: true }],
  watch(clients, changed) {
    const { memory } = clients;
    const { value: store, ...watch } = watchObjects(NODE_RESOURCE, clients, changed, { clusterScoped: true });
    // A standby remembers too, since the Node may go while there is no leader.
    store.on('delete', (deleted) => memory.recordDeletedNode(deleted));
    const value: Hosts = (name) => [store.get('', name) ?? [], byName(memory.deletedNodes).get(name) ?? []].flat();
    return { ...watch, value };
  },
  async read({ kube }, { onGap }) {
    const { items } = await list(kube, NODE_RESOURCE).catch((error: unknown) => {
      if (!onGap) throw error;
      const message = `Nodes could not be listed, so they prove no catalog node to be this cluster's: ${describeError(error)}`;
      onGap({ message, harmless: true });
      return { items: [] };
    });
    return (name) => byName(items).get(name) ?? [];
  },
};
