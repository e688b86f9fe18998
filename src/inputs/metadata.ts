import * as z from 'zod';
import { optional, stringMap } from '../kube/resource.ts';
import type { Reference } from '../model/pod.ts';

const ownerReference = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().nullish(),
});

export const metadata = z.object({
  name: z.string(),
  namespace: z.string(),
  uid: z.string(),
  deletionTimestamp: z.string().nullish(),
  labels: stringMap,
  annotations: stringMap,
  ownerReferences: optional(z.array(ownerReference), []),
});

export function controllerOf({ ownerReferences }: z.infer<typeof metadata>): Reference | undefined {
  const owner = ownerReferences.find(({ controller }) => controller);
  return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
}
