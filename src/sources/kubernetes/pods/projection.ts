import * as z from 'zod';
import {
  consulKey,
  CONTROLLER_SWITCHES,
  isExempt,
  META_PREFIX,
  ownKey,
  WEBHOOK_SWITCHES,
} from '../../../consul-k8s/annotations.ts';
import { parseVersion } from '../../../consul-k8s/releases.ts';
import {
  isFinishedPhase,
  type Pod,
  type PodSettings,
  type Port,
  type Redirection,
} from '../../../model/kubernetes/pod.ts';
import { filterLabels, type Labels } from '../../../model/kubernetes/selector.ts';
import { mayBeUnused } from '../../../model/mesh/unused-annotations.ts';
import { validate } from '../../../net/http.ts';
import { Decoded } from '../../../net/kube/fields.ts';
import type { Resource } from '../../../net/kube/resource.ts';
import { parseBool } from '../../../util/text.ts';
import { controllerOf } from '../metadata.ts';
import { failuresOf } from './failures.ts';
import { podFields, type PodTemplate, type RawPod } from './fields.ts';
import { overwrittenProbePort } from './probes.ts';
import { shared } from './sharing.ts';

const CONSUL_INIT = 'consul-connect-inject-init';

const KEPT_ANNOTATIONS: ReadonlySet<string> = new Set([
  ...CONTROLLER_SWITCHES,
  consulKey.service,
  consulKey.ports,
  consulKey.defaultPort,
  consulKey.excludeInbound,
  consulKey.metricsPort,
  consulKey.upstreams,
  consulKey.kubernetesService,
  consulKey.namespace,
  ownKey.generateService,
  ownKey.ignore,
  ownKey.ignoreUntil,
]);

type InitContainer = PodTemplate['spec']['initContainers'][number];

/** Most Pods are outside the mesh, so in JSON these fields are all that is validated of them. */
const meshMarks = z.object({
  metadata: z.object({
    annotations: z
      .object({
        [consulKey.inject]: z.string().optional(),
        [consulKey.injectStatus]: z.string().optional(),
        [consulKey.gatewayKind]: z.string().optional(),
      })
      .nullish(),
  }),
});

/** A value that is not a boolean counts as asking, so that its mistake is reported. */
export function isInMesh(annotations: Partial<Labels>): boolean {
  const inject = annotations[consulKey.inject];
  const marked = Boolean(annotations[consulKey.injectStatus] || annotations[consulKey.gatewayKind]);
  return marked || (inject !== undefined && parseBool(inject) !== false);
}

export const POD_RESOURCE: Resource<Pod> = { apiVersion: 'v1', plural: 'pods', project: projectPod, fields: podFields };

function projectPod(raw: unknown): Pod | undefined {
  const marked = raw instanceof Decoded ? podFields.parse(raw) : validate(meshMarks, raw);
  if (!isInMesh(marked.metadata.annotations ?? {})) return undefined;
  const parsed = podFields.parse(raw);
  const { metadata, spec, status } = parsed;
  const state = stateOf(parsed);
  const common = shared({
    namespace: metadata.namespace,
    controller: controllerOf(metadata),
    ...podSettings(parsed, metadata.namespace),
  });
  const ready = status.conditions.find((each) => each.type === 'Ready' && each.status === 'True');
  return {
    name: metadata.name,
    uid: metadata.uid,
    state,
    address: status.podIP || undefined,
    secondAddress: status.podIPs[1]?.ip,
    nodeName: spec.nodeName || undefined,
    createdAt: metadata.creationTimestamp,
    readySince: ready && (ready.lastTransitionTime ?? 0),
    failures: failuresOf(parsed),
    namespace: common.namespace,
    controller: common.controller,
    labels: common.labels,
    annotations: common.annotations,
    serviceAccount: common.serviceAccount,
    hostNetwork: common.hostNetwork,
    ports: common.ports,
    injected: common.injected,
    exempt: common.exempt,
    systemPod: common.systemPod,
    gateway: common.gateway,
    redirection: common.redirection,
    acls: common.acls,
    injectedVersion: common.injectedVersion,
    // It keeps a Pod from starting, so no other Pod need be searched for it.
    unknownProbePort: state === 'waiting' ? overwrittenProbePort(parsed) : undefined,
  };
}

export function podSettings(template: PodTemplate, namespace: string): PodSettings {
  const {
    metadata: { labels, annotations },
    spec,
  } = template;
  const inits = spec.initContainers.filter(({ name }) => name.startsWith(CONSUL_INIT));
  const injected = Boolean(annotations[consulKey.injectStatus]);
  const kind = annotations[consulKey.gatewayKind];
  // Releases before 1.0 leave no version.
  const injectedVersion = parseVersion(
    annotations[consulKey.version] ?? annotations[consulKey.legacyVersion] ?? (injected ? '0.0.0' : undefined),
  );
  // The webhook has accepted what an injected Pod has, and will not read it again.
  const isRead = (key: string): boolean =>
    KEPT_ANNOTATIONS.has(key) ||
    mayBeUnused(key, labels) ||
    key.startsWith(META_PREFIX) ||
    (!injected && WEBHOOK_SWITCHES.includes(key));
  return {
    labels,
    annotations: filterLabels(annotations, isRead),
    serviceAccount: spec.serviceAccountName || spec.serviceAccount || 'default',
    hostNetwork: spec.hostNetwork,
    ports: portsOf(spec),
    unknownProbePort: undefined,
    injected,
    exempt: !injected && isExempt(namespace, labels),
    // consul-k8s marks its own Pods as injected by hand, and tells the webhook to pass them by.
    systemPod:
      Boolean(kind) ||
      (injected && parseBool(annotations[consulKey.inject]) === false && !(consulKey.injectStatus in labels)),
    ...(kind && { gateway: { kind, name: annotations[consulKey.gatewayName] ?? '' } }),
    redirection: redirectionOf(inits, annotations),
    acls: inits.some((init) => uses(init, 'CONSUL_LOGIN_AUTH_METHOD', '-acl-auth-method=')),
    injectedVersion,
  };
}

function portsOf({ containers, initContainers }: PodTemplate['spec']): Port[] {
  const all: Port[] = [];
  const add = ({ ports }: Pick<InitContainer, 'ports'>, native: boolean): void => {
    for (const { name, containerPort, protocol } of ports)
      all.push({ name: name || undefined, number: containerPort, protocol: protocol || 'TCP', native });
  };
  for (const container of containers) add(container, false);
  for (const container of initContainers) if (container.restartPolicy === 'Always') add(container, true);
  return all;
}

/** Reads the admitted Pod, since namespace labels and chart defaults may have changed since it was injected. */
function redirectionOf(inits: readonly InitContainer[], annotations: Labels): Redirection {
  if (inits.some(canRedirect)) return 'init';
  if (annotations[consulKey.transparentProxyStatus]) return 'cni';
  const asked = parseBool(annotations[consulKey.transparentProxy]);
  return asked === false || (asked === undefined && inits.length > 0) ? 'off' : 'assumed';
}

function canRedirect(init: InitContainer): boolean {
  const { privileged, capabilities } = init.securityContext;
  return (
    uses(init, 'CONSUL_REDIRECT_TRAFFIC_CONFIG', 'redirect-traffic') ||
    privileged ||
    capabilities.add.some((capability) => /^(CAP_)?(NET_ADMIN|ALL)$/.test(capability))
  );
}

/** From 1.0 the init container is configured by variables, and before that by a shell script. */
function uses(init: InitContainer, variable: string, scriptText: string): boolean {
  return (
    init.env.some(({ name }) => name === variable) ||
    [...init.command, ...init.args].some((word) => word.includes(scriptText))
  );
}

function stateOf({ metadata: { deletionTimestamp, annotations }, status }: RawPod): Pod['state'] {
  if (isFinishedPhase(status.phase)) return 'finished';
  if (deletionTimestamp) return 'terminating';
  if (!annotations[consulKey.injectStatus]) return 'waiting';
  const inits = status.initContainerStatuses.filter(({ name }) => name.startsWith(CONSUL_INIT));
  const passed = inits.length > 0 && inits.every(({ state }) => state.terminated?.exitCode === 0);
  return passed || status.phase === 'Running' ? 'started' : 'waiting';
}
