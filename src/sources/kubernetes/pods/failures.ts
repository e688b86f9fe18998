// Keeps of a Pod's status only what is amiss with Consul's part of it, so that a sound Pod costs nothing.
import { consulKey } from '../../../consul-k8s/annotations.ts';
import type { Labels } from '../../../model/kubernetes/selector.ts';
import {
  hasLooped,
  LOOP_RESTARTS,
  type ContainerFailure,
  type PodFailures,
} from '../../../model/kubernetes/pod-failures.ts';
import { faultOf, joined, type Container } from './container-status.ts';
import type { RawPod } from './fields.ts';

/** A multi-port Pod has one of each for every service, with its name at the end. */
const INIT =
  /^(consul-connect-inject-init(-.+)?|copy-consul-bin|consul-connect-init|(mesh|ingress|terminating)-gateway-init)$/;
const DATAPLANE = /^consul-dataplane(-.+)?$/;
const SIDECAR_BEFORE_1 = /^(envoy-sidecar(-.+)?|consul-sidecar)$/;

export function failuresOf(raw: RawPod): PodFailures | undefined {
  const { annotations } = raw.metadata;
  if (!annotations[consulKey.injectStatus] && !annotations[consulKey.gatewayKind]) return undefined;
  const { initContainerStatuses, containerStatuses } = raw.status;
  const isCalm = [...initContainerStatuses, ...containerStatuses].every(
    ({ ready, restartCount }) => ready && restartCount < LOOP_RESTARTS,
  );
  if ((isCalm && !awaitsPlugin(annotations)) || isLeaving(raw)) return undefined;
  const found = Object.entries(partsOf(raw)).filter(([, part]) => part !== undefined);
  return found.length > 0 ? Object.fromEntries(found) : undefined;
}

function awaitsPlugin(annotations: Labels): boolean {
  // The webhook adds the first only where the CNI plugin is to redirect the Pod.
  return consulKey.redirection in annotations && annotations[consulKey.transparentProxyStatus] !== 'complete';
}

/** Its containers are being stopped from outside, so how they end says nothing of them. */
function isLeaving({ metadata: { deletionTimestamp }, status }: RawPod): boolean {
  return (
    Boolean(deletionTimestamp) ||
    status.phase === 'Succeeded' ||
    (status.phase === 'Failed' && Boolean(status.reason)) ||
    status.conditions.some((each) => each.type === 'DisruptionTarget' && each.status === 'True')
  );
}

function partsOf(raw: RawPod): PodFailures {
  const { spec, status } = raw;
  const inits = joined(spec.initContainers, status.initContainerStatuses);
  const mains = joined(spec.containers, status.containerStatuses);
  const all = [...inits, ...mains];
  const ofContainer = (container: Container): ContainerFailure | undefined =>
    faultOf(container, turnOf(inits.slice(0, all.indexOf(container)), raw));

  const pending = inits.find(({ restartPolicy, state }) => !restartPolicy && state.terminated?.exitCode !== 0);
  const init = pending && INIT.test(pending.name) ? ofInit(pending, ofContainer(pending)) : undefined;
  if (status.phase === 'Failed') return spec.restartPolicy === 'Never' && init?.exit ? { init } : {};

  const proxies = proxiesAmong(all, raw);
  const policy = spec.restartPolicy || 'Always';
  const heldOpen = heldOpenBy(proxies, mains, policy);
  // A sidecar that ends cleanly, and is not to be restarted, was asked to stop.
  const serving = proxies.filter(
    ({ restartPolicy, state }) => (restartPolicy || policy) === 'Always' || state.terminated?.exitCode !== 0,
  );
  const failures = init || heldOpen ? [] : serving.flatMap((each) => ofSidecar(each, ofContainer(each), raw) ?? []);
  const sidecar = failures.find(({ since }) => since !== undefined) ?? failures[0];
  return { init, sidecar, heldOpen, redirection: redirectionOf(raw) };
}

/** A new sandbox, as after a node's reboot, runs the init containers again. */
function turnOf(earlier: readonly Container[], raw: RawPod): number {
  const finished = earlier.map(({ restartPolicy, state }) => (restartPolicy ? 0 : (state.terminated?.finishedAt ?? 0)));
  const accepted = raw.status.startTime ?? raw.metadata.creationTimestamp ?? 0;
  return Math.max(accepted, transitionOf(raw, 'PodReadyToStartContainers', 'True') ?? 0, ...finished);
}

function transitionOf({ status }: RawPod, type: string, value: 'True' | 'False'): number | undefined {
  return status.conditions.find((each) => each.type === type && each.status === value)?.lastTransitionTime;
}

/** One that succeeded in an earlier sandbox has not failed in this one. */
function ofInit({ state }: Container, failure: ContainerFailure | undefined): ContainerFailure | undefined {
  if (failure?.exit?.code !== 0) return failure;
  return state.running || failure.blocked
    ? { ...failure, exit: undefined, since: failure.runningSince ?? failure.since }
    : undefined;
}

function proxiesAmong(containers: readonly Container[], { metadata: { annotations }, spec }: RawPod): Container[] {
  if (annotations[consulKey.gatewayKind]) return containers.filter(({ name }) => name === spec.containers[0]?.name);
  const dataplanes = containers.filter(({ name }) => DATAPLANE.test(name));
  return dataplanes.length > 0 ? dataplanes : containers.filter(({ name }) => SIDECAR_BEFORE_1.test(name));
}

function ofSidecar(
  { ready }: Container,
  failure: ContainerFailure | undefined,
  raw: RawPod,
): ContainerFailure | undefined {
  if (!failure) return undefined;
  if (ready) return hasLooped(failure) ? { ...failure, since: undefined } : undefined;
  // The conditions are of all the containers, so the sidecar has been unready for no longer than they say.
  const unready = transitionOf(raw, 'ContainersReady', 'False') ?? transitionOf(raw, 'Ready', 'False');
  return { ...failure, since: Math.max(failure.since ?? 0, unready ?? 0) };
}

/** A native sidecar is not among `mains`: the kubelet stops it. */
function heldOpenBy(
  proxies: readonly Container[],
  mains: readonly Container[],
  policy: string,
): PodFailures['heldOpen'] {
  const holder = mains.find((each) => proxies.includes(each) && each.state.running);
  const own = mains.filter((each) => !proxies.includes(each)).map(({ state }) => state.terminated);
  const areOver = own.every((ended) => ended && (policy === 'Never' || ended.exitCode === 0));
  if (policy === 'Always' || !holder || own.length === 0 || !areOver) return undefined;
  return { container: holder.name, since: Math.max(...own.map((ended) => ended?.finishedAt ?? 0)) };
}

/**
 * The plugin writes `waiting` as it begins, and fails the sandbox if it cannot finish. So a Pod that has a network and
 * says `waiting` is redirected, and only the write of `complete` was lost.
 */
function redirectionOf(raw: RawPod): PodFailures['redirection'] {
  const { annotations } = raw.metadata;
  if (!awaitsPlugin(annotations) || raw.spec.hostNetwork) return undefined;
  const { phase, podIP, startTime = 0 } = raw.status;
  if (annotations[consulKey.transparentProxyStatus] === 'waiting') {
    const since = transitionOf(raw, 'PodReadyToStartContainers', 'False') ?? startTime;
    return podIP ? undefined : { state: 'stuck', since };
  }
  return phase === 'Running' ? { state: 'bypassed', since: startTime } : undefined;
}
