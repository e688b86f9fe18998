// What Kubernetes and consul-k8s would do with raw objects. It shares no code with the rules, so it can disagree.
import { C } from '../support/objects.ts';

/** The generator's only invalid annotations, listed so that no parser is needed to know them. */
const CRASHING = [{ 'connect-service-upstreams': 'db' }, { 'connect-service-port': '80,81' }];
export const INVALID = [...CRASHING, { 'enable-metrics': 'yes' }];

const annotation = (pod, key) => pod.metadata.annotations[C + key];
const listed = (pod) => annotation(pod, 'connect-service')?.split(',') ?? [];

export const isLive = ({ metadata, status }) => !metadata.deletionTimestamp && status.phase !== 'Succeeded';
export const isInjected = (pod) => annotation(pod, 'connect-inject-status') !== undefined;
export const isRunning = (pod) => isLive(pod) && isInjected(pod) && pod.status.phase === 'Running';
export const isGateway = (pod) => annotation(pod, 'gateway-kind') !== undefined;
export const isMultiPort = (pod) => listed(pod).length > 1;

export function isGenerated({ metadata, spec }) {
  const { labels = {}, annotations = {}, ownerReferences = [], managedFields = [] } = metadata;
  return (
    labels['app.kubernetes.io/managed-by'] === 'meshhealth' &&
    labels['meshhealth.dev/instance'] === 'cluster' &&
    ownerReferences.some(({ uid }) => uid === annotations['meshhealth.dev/owner-uid']) &&
    managedFields.every(({ manager }) => manager === 'meshhealth') &&
    !annotations['kubectl.kubernetes.io/last-applied-configuration'] &&
    !spec.ports
  );
}

export const pinOf = (service) => service.metadata.annotations?.['meshhealth.dev/pinned-by'];

export function selects({ spec }, pod) {
  const pairs = spec.type === 'ExternalName' ? [] : Object.entries(spec.selector ?? {});
  return isLive(pod) && pairs.length > 0 && pairs.every(([key, value]) => pod.metadata.labels[key] === value);
}

/** The name under which a Service registers a Pod once that has an address, if it does. */
export function registeredName(service, pod) {
  const { name, labels } = service.metadata;
  if (!selects(service, pod) || labels?.[`${C}service-ignore`] === 'true') return undefined;
  // No generated Pod names a port.
  if (service.spec.ports?.every(({ targetPort }) => typeof targetPort === 'string')) return undefined;
  if ((annotation(pod, 'kubernetes-service') ?? name) !== name) return undefined;
  return listed(pod).length === 1 ? listed(pod)[0] : name;
}

export function consulNames(services, pod) {
  return [...new Set(services.flatMap((service) => registeredName(service, pod) ?? []))];
}

export function cutsOffNode(pod) {
  const variables = pod.spec.initContainers?.flatMap(({ env }) => env) ?? [];
  return Boolean(pod.spec.hostNetwork) && variables.some(({ name }) => name === 'CONSUL_REDIRECT_TRAFFIC_CONFIG');
}

export function isUnsound(pod) {
  const optedIn = pod.metadata.annotations['meshhealth.dev/generate-service'] === 'true';
  if (pod.spec.hostNetwork && (cutsOffNode(pod) || !isInjected(pod) || !optedIn)) return true;
  return CRASHING.some((bad) => Object.entries(bad).every(([key, value]) => annotation(pod, key) === value));
}

/** Whether a Service selects a Pod that it must not: a gateway, an unsound one, or a multi-port one that does not list it. */
export function harms(service, pod) {
  if (!selects(service, pod)) return false;
  // Once a gateway has an address, the greater harm is to leave it.
  if (isGateway(pod)) return !pod.status.podIP;
  const unlisted = isMultiPort(pod) && !listed(pod).includes(service.metadata.name);
  return isUnsound(pod) || (unlisted && registeredName(service, pod) !== undefined);
}

export function givesSecondName(service, services, pod) {
  if (isGateway(pod) || isMultiPort(pod) || registeredName(service, pod) === undefined) return false;
  return consulNames([service, ...services], pod).length > 1;
}
