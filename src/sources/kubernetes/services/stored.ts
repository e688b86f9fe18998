// A Service whole, for a write that has to repeat part of it.
import * as z from 'zod';
import type { Lookup } from '../../source.ts';
import { list } from '../../../net/kube/list.ts';
import { many, optional, stringMap, type Resource } from '../../../net/kube/resource.ts';
import { validate } from '../../../net/http.ts';
import type { Named } from '../../../util/store.ts';

/** Loose, since it is written back. */
export const storedService = z.looseObject({
  metadata: z.looseObject({
    name: z.string(),
    namespace: z.string(),
    uid: z.string(),
    resourceVersion: z.string(),
    labels: stringMap,
    annotations: stringMap,
    ownerReferences: many(z.looseObject({ uid: z.string() })),
    managedFields: many(
      z.looseObject({ manager: optional(z.string(), ''), fieldsV1: z.record(z.string(), z.unknown()).nullish() }),
    ),
  }),
  spec: z.looseObject({
    clusterIP: z.string().optional(),
    ports: z.array(z.looseObject({ name: z.string().optional(), port: z.number() })).optional(),
  }),
});
export type StoredService = z.infer<typeof storedService>;

/** An ExternalName cannot have these, so they wait in an annotation. */
export const setAside = z.object({
  ipFamilies: z.array(z.string()).optional(),
  ipFamilyPolicy: z.string().optional(),
  internalTrafficPolicy: z.string().optional(),
  externalTrafficPolicy: z.string().optional(),
});

export const STORED_SERVICES: Resource<Named & StoredService> = {
  apiVersion: 'v1',
  plural: 'services',
  project(raw) {
    const stored = validate(storedService, raw);
    const { namespace, name, uid } = stored.metadata;
    return { ...stored, namespace, name, uid };
  },
};

/** By a list, which the operator has the right to already. */
export const STORED_SERVICE: Lookup<Named, StoredService | undefined> = {
  name: 'Service',
  permissions: [{ group: '', resources: ['services'], verbs: ['list'] }],
  key: ({ uid }) => uid,
  async read({ namespace, name }, { kube }) {
    const { items } = await list(kube, STORED_SERVICES, {
      namespace,
      query: { fieldSelector: `metadata.name=${name}` },
    });
    return items[0];
  },
};
