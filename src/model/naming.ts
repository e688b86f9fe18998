import { digest } from '../util/digest.ts';
import { consulKey } from './annotations.ts';
import { unique } from '../util/collections.ts';
import { declaredNames, type PodSettings } from './pod.ts';

const MAX_LENGTH = 63;

export interface Naming {
  readonly names: readonly string[];
  readonly from: 'kubernetes-service' | 'service-list' | 'suffix' | 'account' | 'workload';
}

/** The names that a Pod's Services must have, or are best given. */
export function namingOf(pod: PodSettings, workloadName: string): Naming {
  const exact = pod.annotations[consulKey.kubernetesService];
  if (exact !== undefined) return { names: [exact], from: 'kubernetes-service' };
  const declared = declaredNames(pod);
  if (declared.length > 1) return { names: unique(declared), from: 'service-list' };
  // The Consul name is set already, so the natural name can be left for the user's own Service.
  if (declared.length === 1) return { names: [derivedName(workloadName, '-mesh')], from: 'suffix' };
  if (pod.acls) return { names: [pod.serviceAccount], from: 'account' };
  return { names: [derivedName(workloadName)], from: 'workload' };
}

/** DNS-1035. */
export function isServiceName(name: string): boolean {
  return name.length <= MAX_LENGTH && /^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(name);
}

/** A name that had to be altered gets a hash of the original, so that `a.b` cannot take the name of `a-b`. */
export function derivedName(name: string, suffix = ''): string {
  if (isServiceName(name + suffix)) return name + suffix;
  const tail = `-${digest(name, 8)}${suffix}`;
  const letters = name.toLowerCase().replaceAll(/[^a-z0-9-]/g, '-');
  return (/^[a-z]/.test(letters) ? letters : `svc-${letters}`).slice(0, MAX_LENGTH - tail.length) + tail;
}
