// What the endpoints controller works out before it registers a Pod. It throws where that fails or panics.
import type { CoreV1EndpointPort, V1Pod, V1Service } from '@kubernetes/client-node';
import type { Pod } from '../kubernetes/kubelet.ts';
import { annotation, atLeast, connectServices, isTrue } from './injection.ts';
import { portValue, requirePort } from './ports.ts';

/** An index out of range, which takes the whole injector down. */
export class Panic extends Error {}

export interface Source {
  /** Undefined for Endpoints that were written by hand, with no Service. */
  service: V1Service | undefined;
  name: string;
  ports: CoreV1EndpointPort[];
  /** Of the controller, which need not be the one that injected the Pod. */
  version: string;
}

export function servicePort(pod: Pod, { name, ports, version }: Source): number {
  const tokens = annotation(pod, 'connect-service-port')?.split(',') ?? [];
  const names = connectServices(pod);
  const index = names.length === 1 ? 0 : names.indexOf(name);
  const modern = atLeast(version, '2.0');
  if (modern && names.length < 2) {
    const compared = ports.slice(0, tokens.length || undefined).map(({ protocol }) => protocol);
    if (new Set(compared).size > 1) throw new Error('the ports are of several protocols');
    return tokens.map((token) => portValue(pod, token.trim())).find(Boolean) ?? ports[0]?.port ?? 0;
  }
  const token = tokens.length > 1 ? tokens[index] : (tokens[0] ?? '0');
  if (token === undefined && !modern) throw new Panic();
  return portValue(pod, token ?? '0') ?? 0;
}

export function upstreams(pod: Pod, { name, version }: Source): object[] {
  const text = annotation(pod, 'connect-service-upstreams');
  if (!text || connectServices(pod).indexOf(name) > 0) return [];
  const modern = atLeast(version, '2.0');
  return text.split(',').map((entry) => {
    const parts = entry.split(':').map((part) => part.trim());
    const query = parts[0] === 'prepared_query';
    const [target = '', portText, Datacenter] = query ? parts.slice(1) : parts;
    if (portText === undefined) throw modern ? new Error('the upstream has no port') : new Panic();
    const [service = '', label, ...scope] = target.split('.');
    const labelled = !query && label === 'svc';
    if (labelled && !/^(.+\.(peer|dc))?$/.test(scope.join('.'))) throw new Error('the labels are out of order');
    const LocalBindPort = portValue(pod, portText);
    if (!LocalBindPort && modern) throw new Error("the upstream's port is invalid");
    // Consul is left to refuse the empty one.
    if (!LocalBindPort) return {};
    const destination = labelled
      ? { DestinationName: service, Datacenter: scope[0] }
      : { DestinationName: target, Datacenter };
    return { ...destination, DestinationType: query ? 'prepared_query' : 'service', LocalBindPort };
  });
}

/** With the transparent proxy: the cluster IP, and the Service's port that leads to the Pod's. */
export function virtualAddress(pod: Pod, { service }: Source, registered: number): object | undefined {
  if (!annotation(pod, 'transparent-proxy-status')) return undefined;
  if (!service) throw new Error('the Service does not exist');
  const { clusterIP, ports = [] } = service.spec ?? {};
  if (clusterIP === 'None') return undefined;
  const leading = ports.find(({ port, targetPort = port }) =>
    [requirePort(pod, targetPort), port].includes(registered),
  );
  return clusterIP ? { Address: clusterIP, Port: leading?.port ?? 0 } : undefined;
}

/** With the transparent proxy, it looks for each probe's port too. */
export function resolveProbePorts(pod: Pod): void {
  if (!annotation(pod, 'transparent-proxy-status')) return;
  if (!isTrue(annotation(pod, 'transparent-proxy-overwrite-probes') ?? 'true')) return;
  const original: V1Pod = JSON.parse(annotation(pod, 'original-pod') ?? '{}');
  for (const { livenessProbe, readinessProbe, startupProbe } of original.spec?.containers ?? []) {
    for (const probe of [livenessProbe, readinessProbe, startupProbe]) requirePort(original, probe?.httpGet?.port ?? 0);
  }
}
