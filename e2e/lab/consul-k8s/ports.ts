import type { V1Pod } from '@kubernetes/client-node';

/** A port given by name or number, as consul-k8s resolves it: native sidecars are not searched. */
export function portValue(pod: V1Pod, text: string): number | undefined {
  const [first = ''] = text.split(',');
  const named = pod.spec?.containers.flatMap(({ ports }) => ports ?? []).find(({ name = '' }) => name === first);
  if (named) return named.containerPort;
  // Go reads a leading zero as octal.
  const number = /^\d+$/.test(first) ? Number(first.replace(/^0(?=\d)/, '0o')) : NaN;
  return Number.isNaN(number) ? undefined : number;
}

export function requirePort(pod: V1Pod, port: string | number): number {
  const value = typeof port === 'number' ? port : portValue(pod, port);
  if (value === undefined) throw new Error(`no port is named "${port}"`);
  return value;
}
