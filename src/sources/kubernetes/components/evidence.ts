// What Kubernetes says of the objects behind a component. It is read only while the component fails.
import * as z from 'zod';
import { GATEWAY_GROUP } from '../../../model/kubernetes/custom-resource.ts';
import { selects, type Labels } from '../../../model/kubernetes/selector.ts';
import { validate } from '../../../net/http.ts';
import { list } from '../../../net/kube/list.ts';
import { readObject } from '../../../net/kube/read.ts';
import { many, stringMap } from '../../../net/kube/resource.ts';
import type { Lookup } from '../../source.ts';
import { kindsOfGroup } from '../kinds.ts';
import { metadata, timestamp, wordsOf } from '../metadata.ts';

interface Involved {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid?: string;
}

export interface Remark {
  readonly reason: string;
  readonly message: string;
  readonly warning: boolean;
  /** By the wall clock. */
  readonly firstAt: number;
  readonly lastAt: number;
}

const event = z.object({
  metadata,
  involvedObject: z.object({ kind: z.string().nullish(), name: z.string().nullish(), uid: z.string().nullish() }),
  type: z.string().nullish(),
  reason: z.string().nullish(),
  message: z.string().nullish(),
  firstTimestamp: timestamp,
  lastTimestamp: timestamp,
});

/** The Events of one object, newest first. */
export const EVENTS_OF: Lookup<Involved, readonly Remark[]> = {
  name: "list of an object's Events",
  permissions: [{ group: '', resources: ['events'], verbs: ['list'] }],
  key: ({ kind, namespace, name, uid }) => [kind, namespace, name, uid].join(),
  async read({ kind, namespace, name, uid }, { kube }) {
    const project = (raw: unknown): (Remark & { name: string; uid: string }) | undefined => {
      const { metadata: meta, involvedObject: about, type, reason, message, ...times } = validate(event, raw);
      // A StatefulSet's new Pod has the name of its last.
      if (about.kind !== kind || about.name !== name || (about.uid && uid && about.uid !== uid)) return undefined;
      const { firstTimestamp: firstAt = meta.creationTimestamp ?? 0, lastTimestamp: lastAt = firstAt } = times;
      return { ...meta, reason: reason ?? '', message: wordsOf(message), warning: type === 'Warning', firstAt, lastAt };
    };
    const options = { namespace, query: { fieldSelector: `involvedObject.name=${name}` }, onMalformed: (): void => {} };
    const { items } = await list(kube, { apiVersion: 'v1', plural: 'events', project }, options);
    return items.toSorted((a, b) => b.lastAt - a.lastAt);
  },
};

const claim = z.object({
  spec: z.object({ storageClassName: z.string().nullish() }),
  status: z.object({ phase: z.string().nullish() }).nullish(),
});

/** Null if there is none. */
export const CLAIMS: Lookup<Omit<Involved, 'kind'>, { phase: string; storageClass?: string } | null> = {
  name: 'PersistentVolumeClaim',
  permissions: [{ group: '', resources: ['persistentvolumeclaims'], verbs: ['get'] }],
  key: ({ namespace, name }) => `${namespace}/${name}`,
  async read(wanted, { kube }) {
    const raw = await readObject(kube, { apiVersion: 'v1', plural: 'persistentvolumeclaims' }, wanted);
    if (raw === undefined) return null;
    const { spec, status } = validate(claim, raw);
    return { phase: status?.phase ?? 'Pending', storageClass: spec.storageClassName || undefined };
  },
};

const service = z.object({
  metadata,
  spec: z.object({ type: z.string().nullish(), selector: stringMap }),
  status: z.object({ loadBalancer: z.object({ ingress: many(z.unknown()) }).nullish() }).nullish(),
});

/** The name of a LoadBalancer Service that selects a Pod and has no address, or null. */
export const PENDING_BALANCERS: Lookup<{ namespace: string; uid: string; labels: Labels }, string | null> = {
  name: "list of a gateway's Services",
  permissions: [{ group: '', resources: ['services'], verbs: ['list'] }],
  key: ({ uid }) => uid,
  async read({ namespace, labels }, { kube }) {
    const project = (raw: unknown): z.infer<typeof metadata> | undefined => {
      const { metadata: meta, spec, status } = validate(service, raw);
      const isPending = spec.type === 'LoadBalancer' && !status?.loadBalancer?.ingress.length;
      return isPending && selects(spec.selector, labels) ? meta : undefined;
    };
    const options = { namespace, notOlderThan: '0', onMalformed: (): void => {} };
    return (await list(kube, { apiVersion: 'v1', plural: 'services', project }, options)).items[0]?.name ?? null;
  },
};

/** The plurals of the Gateway API that are served. */
export const GATEWAY_KINDS: Lookup<undefined, readonly string[]> = {
  name: "list of the Gateway API's kinds",
  permissions: [],
  key: () => '',
  read: async (_, { kube }) => (await kindsOfGroup(kube, GATEWAY_GROUP)).map(({ plural }) => plural),
};
