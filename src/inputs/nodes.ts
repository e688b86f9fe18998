import * as z from 'zod';
import { validate } from '../util/http.ts';
import { canonicalAddress, type KubeNode } from '../model/catalog.ts';
import { optional, type Resource } from '../kube/resource.ts';

const node = z.object({
  metadata: z.object({ name: z.string(), uid: z.string() }),
  spec: z.object({ podCIDRs: optional(z.array(z.string()), []) }).nullish(),
  status: z.object({ addresses: optional(z.array(z.object({ address: z.string() })), []) }).nullish(),
});

export const NODES: Resource<KubeNode> = {
  apiVersion: 'v1',
  plural: 'nodes',
  project: (raw) => {
    const { metadata, spec, status } = validate(node, raw);
    const addresses = status?.addresses.map(({ address }) => canonicalAddress(address)) ?? [];
    return { ...metadata, addresses, podRanges: spec?.podCIDRs };
  },
};
