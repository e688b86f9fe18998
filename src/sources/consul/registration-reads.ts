// What consul-k8s goes by when it registers a Pod. It is read only for a Pod that has not been registered rightly.
import * as z from 'zod';
import type { Lookup } from '../source.ts';
import { readObject } from '../../net/kube/read.ts';
import { stringMap } from '../../net/kube/resource.ts';
import type { Service } from '../../model/kubernetes/service.ts';
import { orAbsent } from '../../util/errors.ts';
import { validate } from '../../net/http.ts';
import { listedPods } from '../kubernetes/endpoints.ts';
import { timestamp } from '../kubernetes/metadata.ts';

export interface Listing {
  readonly pods: ReadonlySet<string>;
  readonly createdAt: number | undefined;
  /** Kubernetes has left Pods out, for there are too many. */
  readonly truncated: boolean;
}

const endpoints = z.object({ metadata: z.object({ creationTimestamp: timestamp, annotations: stringMap }) });

/** A Service's Endpoints. Null if it has none. */
export const LISTINGS: Lookup<Service, Listing | null> = {
  name: "list of a Service's Pods",
  permissions: [{ group: '', resources: ['endpoints'], verbs: ['get'] }],
  key: ({ uid }) => uid,
  async read(service, { kube }) {
    const raw = await readObject(kube, { apiVersion: 'v1', plural: 'endpoints' }, service);
    if (raw === undefined) return null;
    const { creationTimestamp, annotations } = validate(endpoints, raw).metadata;
    const truncated = annotations['endpoints.kubernetes.io/over-capacity'] === 'truncated';
    return { pods: listedPods(raw), createdAt: creationTimestamp, truncated };
  },
};

const proxyDefaults = z.object({ MeshGateway: z.object({ Mode: z.string().nullish() }).nullish() });

/** Of the global proxy-defaults, which any token may read. Empty if there is none. */
export const MESH_GATEWAY_MODE: Lookup<undefined, string> = {
  name: 'mesh gateway mode',
  permissions: [],
  key: () => '',
  async read(_, { consul }) {
    const reply = await orAbsent(consul().call('/v1/config/proxy-defaults/global', proxyDefaults));
    return reply?.value.MeshGateway?.Mode ?? '';
  },
};
