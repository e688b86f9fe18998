import * as z from 'zod';
import type { Lookup } from '../source.ts';
import { readObject } from '../../net/kube/read.ts';
import { many, optional, stringMap } from '../../net/kube/resource.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { parseBool } from '../../util/text.ts';
import type { Service } from '../../model/kubernetes/service.ts';
import { validate } from '../../net/http.ts';

const targetRef = z.object({
  kind: z.string().nullish(),
  namespace: z.string().nullish(),
  name: optional(z.string(), ''),
});
const addresses = many(z.object({ targetRef: targetRef.nullish() }));

const endpoints = z.object({
  metadata: z.object({ namespace: z.string(), labels: stringMap }),
  subsets: many(z.object({ addresses, notReadyAddresses: addresses })),
});

/** The names of the Pods that consul-k8s registers from these Endpoints. It finds none without its namespace. */
export function listedPods(raw: unknown): ReadonlySet<string> {
  const { metadata, subsets } = validate(endpoints, raw);
  if (parseBool(metadata.labels[consulKey.serviceIgnore])) return new Set();
  const targets = subsets
    .flatMap((subset) => [...subset.addresses, ...subset.notReadyAddresses])
    .flatMap((address) => address.targetRef ?? [])
    .filter(({ kind, namespace }) => kind === 'Pod' && namespace === metadata.namespace);
  return new Set(targets.map(({ name }) => name));
}

/** The Pods that a Service's hand-written Endpoints name. */
export const ENDPOINTS: Lookup<Service, ReadonlySet<string>> = {
  name: 'Endpoints',
  permissions: [{ group: '', resources: ['endpoints'], verbs: ['get'] }],
  key: ({ uid }) => uid,
  async read(service, { kube }) {
    const raw = await readObject(kube, { apiVersion: 'v1', plural: 'endpoints' }, service);
    return raw === undefined ? new Set() : listedPods(raw);
  },
  declared: ({ namespace, name }, { listed }) => listed.get(`${namespace}/${name}`) ?? new Set(),
};
