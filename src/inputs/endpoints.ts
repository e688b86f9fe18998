import * as z from 'zod';
import { orAbsent, unknownBecause } from '../util/errors.ts';
import { validate } from '../util/http.ts';
import { consulKey, parseBool } from '../model/annotations.ts';
import { known, type Result } from '../util/result.ts';
import type { KubeClient } from '../kube/client.ts';
import { objectPath, optional, stringMap, type Named } from '../kube/resource.ts';

const targetRef = z.object({
  kind: z.string().nullish(),
  namespace: z.string().nullish(),
  name: optional(z.string(), ''),
});
const addresses = optional(z.array(z.object({ targetRef: targetRef.nullish() })), []);

const endpoints = z.object({
  metadata: z.object({ namespace: z.string(), labels: stringMap }),
  subsets: optional(z.array(z.object({ addresses, notReadyAddresses: addresses })), []),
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

export async function readListedPods(client: KubeClient, service: Named): Promise<Result<ReadonlySet<string>>> {
  try {
    const raw = await orAbsent(client.get(objectPath({ apiVersion: 'v1', plural: 'endpoints' }, service)));
    return known(raw === undefined ? new Set() : listedPods(raw));
  } catch (error) {
    return unknownBecause(error);
  }
}
