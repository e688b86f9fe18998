// With the transparent proxy, consul-k8s routes HTTP probes through it, and has to find the port that each names.
import * as z from 'zod';
import { consulKey } from '../model/annotations.ts';
import { valueAt } from '../util/collections.ts';
import type { Labels } from '../model/selector.ts';
import { optional } from '../kube/resource.ts';

const probe = z.object({ httpGet: z.object({ port: z.unknown() }).nullish() }).nullish();

const probedSpec = z.object({
  containers: z.array(
    z.object({
      ports: optional(z.array(z.object({ name: z.string().nullish() })), []),
      livenessProbe: probe,
      readinessProbe: probe,
      startupProbe: probe,
    }),
  ),
});

/** A port that an HTTP probe names and no container has. */
export function unknownProbePort(spec: unknown): string | undefined {
  const containers = probedSpec.safeParse(spec).data?.containers ?? [];
  const names = new Set(containers.flatMap(({ ports }) => ports.map(({ name }) => name)));
  return containers
    .flatMap(({ livenessProbe, readinessProbe, startupProbe }) => [livenessProbe, readinessProbe, startupProbe])
    .map((each) => each?.httpGet?.port)
    .find((port): port is string => typeof port === 'string' && /[a-z]/.test(port) && !names.has(port));
}

/** The same of an admitted Pod, if the webhook has overwritten its probes. It keeps the originals in an annotation. */
export function overwrittenProbePort(pod: unknown, annotations: Labels): string | undefined {
  const original = annotations[consulKey.originalPod];
  if (!original?.includes('"port":"') || unknownProbePort(valueAt(pod, ['spec']))) return undefined;
  try {
    return unknownProbePort(valueAt(JSON.parse(original), ['spec']));
  } catch {
    return undefined;
  }
}
