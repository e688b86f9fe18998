import { consulKey } from '../../consul-k8s/annotations.ts';
import { hasFeature, type Version } from '../../consul-k8s/releases.ts';
import { memoised } from '../../util/collections.ts';
import type { PodFailures } from './pod-failures.ts';
import type { Labels } from './selector.ts';

/** Names one object in the namespace at hand. */
export interface Reference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
}

/**
 * Who installs the transparent proxy's iptables rules: Consul's init container, the CNI plugin, or provably nobody.
 * `assumed` is a Pod that does not show it, where consul-k8s's default, on, has to be taken.
 */
export type Redirection = 'init' | 'cni' | 'off' | 'assumed';

export interface Port {
  readonly name?: string;
  readonly number: number;
  readonly protocol: string;
  /** Of a native sidecar. Endpoints see such a port, and consul-k8s does not. */
  readonly native: boolean;
  /** A port that injection may add to a manifest. */
  readonly assumed?: boolean;
}

/** What the Pods of one template have in common. */
export interface PodSettings {
  readonly labels: Labels;
  /** Only the annotations that a rule reads. */
  readonly annotations: Labels;
  readonly serviceAccount: string;
  readonly hostNetwork: boolean;
  readonly ports: readonly Port[];
  /** A port that no container has, named by an HTTP probe that consul-k8s has to route through the proxy. */
  readonly unknownProbePort: string | undefined;
  readonly injected: boolean;
  /** Not injected, and the webhook is never called for such a Pod. It runs outside the mesh, whatever it asks for. */
  readonly exempt: boolean;
  /** Gateways and the telemetry collector: in the mesh, but on consul-k8s's own terms. */
  readonly systemPod: boolean;
  /** Its kind, such as ingress-gateway, and its name in Consul. */
  readonly gateway?: { readonly kind: string; readonly name: string };
  readonly redirection: Redirection;
  readonly acls: boolean;
  /** Of the consul-k8s that injected it. */
  readonly injectedVersion: Version | undefined;
}

/** A Pod that is in the mesh or asks to be. No other Pod is kept. */
export interface Pod extends PodSettings {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly controller: Reference | undefined;
  /** `started` is past Consul's init container, which proves that the Pod once had a Service, if it needs one. */
  readonly state: 'waiting' | 'started' | 'terminating' | 'finished';
  readonly address: string | undefined;
  /** Of a dual-stack Pod, in the other family. Endpoints list it for a Service whose first family that is. */
  readonly secondAddress?: string;
  readonly nodeName?: string;
  /** By the wall clock. A manifest has neither. */
  readonly createdAt?: number;
  /** Set while the Pod is ready. */
  readonly readySince?: number;
  /** A sound Pod has none. */
  readonly failures?: PodFailures;
}

/** Only live Pods appear in Endpoints, so only they can be registered, or harmed, through a Service. */
export function isLive(pod: Pod): boolean {
  return pod.state === 'waiting' || pod.state === 'started';
}

export function isFinishedPhase(phase: string | null | undefined): boolean {
  return phase === 'Succeeded' || phase === 'Failed';
}

/** Its sidecar and its registration go through the client agent on its Node. */
export function usesClientAgent({ injectedVersion, systemPod }: PodSettings): boolean {
  return !systemPod && hasFeature(injectedVersion, 'dataplane') === false;
}

/**
 * Before consul-k8s 0.26 a Pod's init container registered it with the node's agent, and it needed no Service. Later
 * releases tell such a Pod by this label too, and leave its entries to it.
 */
export function registersItself(pod: PodSettings): boolean {
  return pod.injected && usesClientAgent(pod) && !(consulKey.managedBy in pod.labels);
}

/** The Gateway's own controller registers it, and no Service has a part in that. */
export function isApiGateway({ gateway }: PodSettings): boolean {
  return gateway?.kind === 'api-gateway';
}

/** The entries of connect-service. Like consul-k8s, this trims no spaces. */
export function declaredNames({ annotations }: PodSettings): readonly string[] {
  return namesIn(annotations).list;
}

export function declaresName({ annotations }: PodSettings, name: string): boolean {
  return namesIn(annotations).set.has(name);
}

const namesIn = memoised((annotations: Labels) => {
  const names = annotations[consulKey.service];
  const list = names ? names.split(',') : [];
  return { list, set: new Set(list) };
});

export function isMultiPort(pod: PodSettings): boolean {
  return pod.annotations[consulKey.service]?.includes(',') ?? false;
}

/** The name under which a Service of the given name registers this Pod. */
export function consulName(pod: PodSettings, serviceName: string): string {
  return pod.gateway?.name || (!isMultiPort(pod) && pod.annotations[consulKey.service]) || serviceName;
}

export function consulNamespaceOf({ annotations }: PodSettings): string {
  return annotations[consulKey.namespace] || 'default';
}

/** Whether consul-k8s lets a Service of the given name register this Pod. */
export function acceptsName(pod: PodSettings, serviceName: string): boolean {
  return (pod.annotations[consulKey.kubernetesService] ?? serviceName) === serviceName;
}

/** A port given by name or by number, as consul-k8s resolves it. Zero if it does not. */
export function portValue({ ports }: Pick<PodSettings, 'ports'>, text: string): number {
  const named = ports.find(({ name = '', native }) => !native && name === text);
  if (named) return named.number;
  // Go takes the base from the prefix, so a leading zero is octal.
  const literal = text.replace(/^\+/, '').replaceAll(/(?<=\w)_(?=\w)/g, '');
  return /^(\d+|0[box][\da-f]+)$/i.test(literal) ? Number(literal.replace(/^0(?=\d)/, '0o')) || 0 : 0;
}

export function byController({ controller }: Pod): string[] {
  return controller ? [controller.uid] : [];
}

/** Replicas share it. A bare Pod has its own UID. */
export function controllerUid({ controller, uid }: Pick<Pod, 'controller' | 'uid'>): string {
  return controller?.uid ?? uid;
}

export function podReference({ name, uid }: Pod): Reference {
  return { apiVersion: 'v1', kind: 'Pod', name, uid };
}

/** Its workload's, by names alone, which takes no read. A Deployment names each ReplicaSet after itself and the hash. */
export function ownerName({ name, labels, controller }: Pod): string {
  return controller?.name.replace(`-${labels['pod-template-hash']}`, '') ?? name;
}

export function countWorkloads(pods: Iterable<Pod>): number {
  const ownerOf = (pod: Pod): string => `${pod.namespace}/${pod.controller?.kind}/${ownerName(pod)}`;
  return new Set([...pods].filter((pod) => isLive(pod) && !pod.systemPod).map(ownerOf)).size;
}
