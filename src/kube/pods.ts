import * as z from 'zod';
import { validate } from '../io/http.ts';
import { BOOLEAN_ANNOTATIONS, consulKey, ownKey, parseBool, parseVersion } from '../mesh/annotations.ts';
import type { Pod, PodSettings, Redirection } from '../mesh/pod.ts';
import { filterLabels, type Labels } from '../mesh/selector.ts';
import { withoutManagedFields } from './page.ts';
import { controllerOf, metadata, optional, stringMap, type Resource } from './resource.ts';
import { shared } from './sharing.ts';

const CONSUL_INIT = 'consul-connect-inject-init';

const KEPT_ANNOTATIONS: ReadonlySet<string> = new Set([
  ...BOOLEAN_ANNOTATIONS,
  consulKey.service,
  consulKey.ports,
  consulKey.upstreams,
  consulKey.kubernetesService,
  consulKey.namespace,
  ownKey.generateService,
  ownKey.ignore,
]);

const words = optional(z.array(z.string()), []);

const ports = optional(
  z.array(z.object({ name: z.string().nullish(), containerPort: z.number(), protocol: optional(z.string(), 'TCP') })),
  [],
);

const initContainer = z.object({
  name: z.string(),
  restartPolicy: z.string().nullish(),
  ports,
  command: words,
  args: words,
  env: optional(z.array(z.object({ name: z.string() })), []),
  securityContext: z
    .object({ privileged: z.boolean().nullish(), capabilities: z.object({ add: words }).nullish() })
    .nullish(),
});
type InitContainer = z.infer<typeof initContainer>;

const podSpec = z.object({
  nodeName: z.string().nullish(),
  hostNetwork: z.boolean().nullish(),
  serviceAccountName: z.string().nullish(),
  serviceAccount: z.string().nullish(),
  containers: optional(z.array(z.object({ ports })), []),
  initContainers: optional(z.array(initContainer), []),
});

export const podTemplate = z.object({
  metadata: optional(z.object({ labels: stringMap, annotations: stringMap }), { labels: {}, annotations: {} }),
  spec: podSpec,
});

const podStatus = z.object({
  phase: z.string().nullish(),
  podIP: z.string().nullish(),
  initContainerStatuses: z
    .array(
      z.object({
        name: z.string(),
        state: z.object({ terminated: z.object({ exitCode: z.number() }).nullish() }).nullish(),
      }),
    )
    .nullish(),
});

const pod = z.object({ metadata, spec: podSpec, status: optional(podStatus, {}) });

/** Most Pods are outside the mesh, so these two fields are all that is read of them. */
const meshMarks = z.object({
  metadata: z.object({
    annotations: z
      .object({
        [consulKey.inject]: z.string().optional(),
        [consulKey.injectStatus]: z.string().optional(),
      })
      .nullish(),
  }),
});

/** A value that is not a boolean counts as asking, so that its mistake is reported. */
export function isInMesh(annotations: Partial<Labels>): boolean {
  const inject = annotations[consulKey.inject];
  return Boolean(annotations[consulKey.injectStatus]) || (inject !== undefined && parseBool(inject) !== false);
}

export const PODS: Resource<Pod> = {
  apiVersion: 'v1',
  plural: 'pods',
  project: projectPod,
  prune: withoutManagedFields,
};

function projectPod(raw: unknown): Pod | undefined {
  if (!isInMesh(validate(meshMarks, raw).metadata.annotations ?? {})) return undefined;
  const parsed = validate(pod, raw);
  const { namespace, name, uid } = parsed.metadata;
  return {
    name,
    uid,
    state: stateOf(parsed),
    address: parsed.status.podIP || undefined,
    nodeName: parsed.spec.nodeName ?? undefined,
    ...shared({ namespace, controller: controllerOf(parsed.metadata), ...podSettings(parsed) }),
  };
}

export function podSettings({ metadata: { labels, annotations }, spec }: z.infer<typeof podTemplate>): PodSettings {
  const inits = spec.initContainers.filter(({ name }) => name.startsWith(CONSUL_INIT));
  const injected = Boolean(annotations[consulKey.injectStatus]);
  const version = parseVersion(annotations[consulKey.version] ?? annotations[consulKey.legacyVersion]);
  return {
    labels,
    annotations: filterLabels(annotations, (key) => KEPT_ANNOTATIONS.has(key)),
    serviceAccount: spec.serviceAccountName || spec.serviceAccount || 'default',
    hostNetwork: spec.hostNetwork ?? false,
    ports: [...spec.containers, ...spec.initContainers.filter(({ restartPolicy }) => restartPolicy === 'Always')]
      .flatMap((container) => container.ports)
      .map(({ name, containerPort, protocol }) => ({ name: name ?? undefined, number: containerPort, protocol })),
    injected,
    // consul-k8s marks its own Pods as injected by hand, and tells the webhook to pass them by.
    infrastructure:
      consulKey.gatewayKind in annotations ||
      (injected && parseBool(annotations[consulKey.inject]) === false && !(consulKey.injectStatus in labels)),
    redirection: redirectionOf(inits, annotations),
    acls: inits.some((init) => uses(init, 'CONSUL_LOGIN_AUTH_METHOD', '-acl-auth-method=')),
    // Releases before 1.0 leave no version.
    version: version ?? (injected ? [0, 0, 0] : undefined),
  };
}

/** Reads the admitted Pod, since namespace labels and chart defaults may have changed since it was injected. */
function redirectionOf(inits: readonly InitContainer[], annotations: Labels): Redirection {
  if (inits.some(canRedirect)) return 'init';
  if (annotations[consulKey.transparentProxyStatus]) return 'cni';
  const asked = parseBool(annotations[consulKey.transparentProxy]);
  return asked === false || (asked === undefined && inits.length > 0) ? 'off' : 'assumed';
}

function canRedirect(init: InitContainer): boolean {
  const { privileged, capabilities } = init.securityContext ?? {};
  return (
    uses(init, 'CONSUL_REDIRECT_TRAFFIC_CONFIG', 'redirect-traffic') ||
    privileged === true ||
    (capabilities?.add ?? []).some((capability) => /^(CAP_)?(NET_ADMIN|ALL)$/.test(capability))
  );
}

/** From 1.0 the init container is configured by variables, and before that by a shell script. */
function uses(init: InitContainer, variable: string, scriptText: string): boolean {
  return (
    init.env.some(({ name }) => name === variable) ||
    [...init.command, ...init.args].some((word) => word.includes(scriptText))
  );
}

function stateOf({ metadata: { deletionTimestamp, annotations }, status }: z.infer<typeof pod>): Pod['state'] {
  if (status.phase === 'Succeeded' || status.phase === 'Failed') return 'finished';
  if (deletionTimestamp) return 'terminating';
  if (!annotations[consulKey.injectStatus]) return 'waiting';
  const inits = status.initContainerStatuses?.filter(({ name }) => name.startsWith(CONSUL_INIT)) ?? [];
  const passed = inits.length > 0 && inits.every(({ state }) => state?.terminated?.exitCode === 0);
  return passed || status.phase === 'Running' ? 'started' : 'waiting';
}
