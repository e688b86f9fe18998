// Consul's limits on a service's metadata. consul-k8s passes the annotations on unchecked.
import { META_PREFIX } from '../../../consul-k8s/annotations.ts';
import { nulls } from '../../../util/collections.ts';
import type { PodSettings } from '../../kubernetes/pod.ts';
import type { AnnotationError } from './error.ts';

const MAX_PAIRS = 64;
const MAX_VALUE_BYTES = 512;
const SET_BY_CONSUL_K8S = ['pod-name', 'pod-uid', 'k8s-namespace', 'k8s-service-name', 'managed-by', 'synthetic-node'];
const REFUSED = 'so Consul refuses to register the Pod';

export function metaErrors({ annotations }: PodSettings): AnnotationError[] {
  const keys = Object.keys(annotations).filter((key) => key.startsWith(META_PREFIX) && key !== META_PREFIX);
  const added = keys.filter((key) => !SET_BY_CONSUL_K8S.includes(key.slice(META_PREFIX.length))).toSorted();
  const room = MAX_PAIRS - SET_BY_CONSUL_K8S.length;
  const [first, ...more] = added.slice(room);
  if (first === undefined) return keys.flatMap((key) => pairError(key, annotations[key] ?? '') ?? []);
  const correction = nulls([first, ...more]);
  return [{ key: first, problem: `is one of more than ${room} such annotations, ${REFUSED}`, correction }];
}

function pairError(key: string, value: string): AnnotationError | undefined {
  if (Buffer.byteLength(value) > MAX_VALUE_BYTES) {
    return { key, problem: `is longer than ${MAX_VALUE_BYTES} bytes, ${REFUSED}`, correction: { [key]: null } };
  }
  const name = key.slice(META_PREFIX.length);
  const allowed = name.replaceAll(/[^\w-]/g, '_').replace(/^consul-/, 'consul_');
  if (allowed === name) return undefined;
  const rule = name.startsWith('consul-') ? 'starts with consul-' : 'is not only letters, digits, - and _';
  return {
    key,
    problem: `has a key that ${rule}, ${REFUSED}`,
    correction: { [key]: null, [META_PREFIX + allowed]: value },
    renamed: META_PREFIX + allowed,
  };
}
