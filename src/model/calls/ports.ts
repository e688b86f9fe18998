// Which of a Service's ports a sidecar delivers calls to.
import { consulKey } from '../../consul-k8s/annotations.ts';
import { portValue, type PodSettings, type Port } from '../kubernetes/pod.ts';
import type { Service, ServicePort } from '../kubernetes/service.ts';

/** Envoy's admin, inbound, merged metrics, Prometheus and health ports. */
export const SIDECAR_PORTS: ReadonlySet<number> = new Set([19_000, 20_000, 20_100, 20_200, 21_000]);

/** Ports for tools, which a Service may list with no thought of the mesh. */
const FOR_TOOLS =
  /metric|prom|health|admin|debug|pprof|actuator|manage|mgmt|monitor|exporter|telemetry|stats|jmx|probe/;

export function targetOf({ target }: ServicePort, ports: readonly Port[]): number | undefined {
  return typeof target === 'number' ? target : ports.find(({ name }) => name === target)?.number;
}

/** iptables takes FIRST:LAST too. */
export function hasPort(list: readonly string[], port: number | undefined): boolean {
  return list.some((entry) => {
    const [first = NaN, last = first] = entry.split(':').map(Number);
    return port !== undefined && port >= first && port <= last;
  });
}

export function excludedInbound({ annotations }: PodSettings): string[] {
  return annotations[consulKey.excludeInbound]?.split(',').flatMap((each) => each.trim() || []) ?? [];
}

/** A Service's TCP ports that lead to the application, and not to its metrics or to a sidecar. */
export function applicationPorts(
  { ports }: Pick<Service, 'ports'>,
  pod: PodSettings,
): { number: number; target: number }[] {
  const registered = portValue(pod, pod.annotations[consulKey.ports] ?? '');
  const metrics = portValue(pod, pod.annotations[consulKey.metricsPort] ?? '');
  return ports.flatMap((port) => {
    const target = targetOf(port, pod.ports);
    if (target === undefined || port.protocol !== 'TCP') return [];
    const declared = pod.ports.find(({ number }) => number === target);
    const isForTools =
      SIDECAR_PORTS.has(target) || target === metrics || FOR_TOOLS.test(`${port.name} ${declared?.name}`);
    return isForTools && target !== registered ? [] : { number: port.number, target };
  });
}

export interface PortMismatch {
  readonly expected: number;
  /** A container declares that port, or someone chose it as the target. A default target is often never used. */
  readonly meant: boolean;
}

/** `dialled` is the Service's port that a call names. Without one, any of its ports may lead to the registered one. */
export function mismatchOf(
  registered: number,
  service: Pick<Service, 'ports'>,
  ports: readonly Port[],
  dialled?: number,
): PortMismatch | undefined {
  const named = service.ports.filter(({ number }) => number === dialled);
  const targets = (named.length > 0 ? named : service.ports).flatMap((port) => {
    const expected = targetOf(port, ports);
    const declared = ports.find(({ number }) => number === expected);
    const isForTools = named.length === 0 && (SIDECAR_PORTS.has(expected ?? 0) || FOR_TOOLS.test(declared?.name ?? ''));
    if (expected === undefined || port.protocol !== 'TCP' || (isForTools && expected !== registered)) return [];
    // A native sidecar that serves a port is a proxy before the application, which the mesh may well pass by.
    return { expected, meant: declared ? !declared.native : expected !== port.number };
  });
  if (targets.some(({ expected }) => expected === registered)) return undefined;
  return targets.find(({ meant }) => meant) ?? targets[0];
}
