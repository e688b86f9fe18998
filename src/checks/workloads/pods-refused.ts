import { annotate, changeTemplate, or, steps, type Advice } from '../../api/advice.ts';
import { consulKey, silencedBy } from '../../consul-k8s/annotations.ts';
import { isDown } from '../../consul-k8s/injector.ts';
import type { Installation } from '../../consul-k8s/installation.ts';
import {
  clusterCheck,
  definitionOf,
  withKey,
  type CheckScope,
  type KeyedView,
  type Observation,
} from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { objectCheck } from '../../engine/object-check.ts';
import type { RefusablePod } from '../../model/kubernetes/foreseen.ts';
import type { RefusalCause } from '../../model/kubernetes/refusal.ts';
import { FILES } from '../../sources/files.ts';
import { INJECTORS } from '../../sources/kubernetes/injectors.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { REFUSALS, REPLICA_FAILURES } from '../../sources/kubernetes/refusals.ts';
import { WORKLOAD_LOOKUPS } from '../../sources/kubernetes/workloads/index.ts';
import { isSome } from '../../util/collections.ts';
import { blockedBy, type Blocked } from '../control-plane/blocked.ts';
import { componentFailing } from '../control-plane/component-failing.ts';
import { consulNoLeader } from '../control-plane/consul-no-leader.ts';
import { provesOutage, stillFailing } from '../control-plane/failed-calls.ts';
import { injectorDown } from '../control-plane/injector-down.ts';
import { injectorUntrusted } from '../control-plane/injector-untrusted.ts';
import { livePods } from '../kinds/pods.ts';
import { readInjectorLog } from '../registration/controller.ts';

const MOST_SHOWN = 5;

/** Its keys are namespaces. */
const refusals: CheckScope<KeyedView, never> = {
  name: 'refusals',
  needs: [PODS, REFUSALS],
  lookups: [...WORKLOAD_LOOKUPS, REPLICA_FAILURES],
  keys: (view) => view.get(REFUSALS).namespaces(),
  triggers: [
    on(REFUSALS, ({ namespace }) => [namespace]),
    on(PODS, ({ namespace }, view) => (view.get(REFUSALS).size(namespace) > 0 ? [namespace] : [])),
  ],
  view: withKey,
  gatherMs: 1000,
};

export const podsRefused = clusterCheck({
  reason: 'PodsRefused',
  summary: "A workload's Pods cannot be created, because of Consul's webhook or of what it adds.",
  severity: 'error',
  alerts: { error: 'WorkloadBroken' },
  steps: ['injected'],
  dependsOn: ['redirection', 'podSpec'],
  scope: refusals,
  find: (view) =>
    blockedBy(view.get(REFUSALS).in(view.key), () => true, view)
      .filter((blocked) => view.reached(blocked.firstAt + view.settings.graceMs) && isOwn(blocked, view))
      .map((blocked) => describe(blocked, view)),
});

/** In files. A Service that they lack is still missing once the Pods are admitted, so this hides no other finding. */
export const manifestRefused = objectCheck({
  ...definitionOf(podsRefused),
  // Each definition of a workload has a finding of its own.
  on: { ...livePods, subjectOf: (pod, view) => ({ ...view.workloadOf(pod), uid: pod.uid }) },
  needs: [FILES],
  find: (pod: RefusablePod) => pod.refusals && isSome(pod.refusals) && pod.refusals,
  describe: ({ subject: workload, found: [all] }) => ({
    message: [
      "consul-k8s's webhook would refuse every Pod.",
      ...all.slice(0, MOST_SHOWN).map(({ cause }) => `${cause}.`),
    ],
    advice: all
      .slice(0, MOST_SHOWN)
      .map(({ remedy, change }) => (change ? changeTemplate(workload, remedy, change) : `${remedy}.`)),
    origin: all[0].within?.uid,
    field: all[0].field,
  }),
});

function isFailedCall({ kind }: RefusalCause): boolean {
  return kind === 'unreachable' || kind === 'untrusted';
}

/** A webhook that cannot be called is the injector's finding, if that can be seen and this proves it. */
function isOwn(blocked: Blocked, view: View): boolean {
  const injectors = view.lastKnown(INJECTORS);
  if (!injectors || !isFailedCall(blocked.cause)) return true;
  const injector = injectors.find(({ webhook }) => webhook === blocked.cause.webhook);
  if (!injector || isDown(injector)) return false;
  return !provesOutage([blocked], injector, view) && stillFailing([blocked], injector, view).length > 0;
}

const REFUSERS: Readonly<Record<RefusalCause['kind'], string>> = {
  denied: "Consul's webhook refuses them",
  unreachable: "the API server cannot reach Consul's webhook",
  untrusted: "the API server does not trust Consul's webhook",
  guard: "meshhealth's guard refuses them",
  injected: 'the containers that Consul adds are refused',
};

function describe(blocked: Blocked, view: View): Observation<never> {
  const { workload, cause } = blocked;
  // With no Pod to bear the annotation, the template's counts.
  const silenced = [...(workload.silenced ?? []), ...silencedBy(workload.template?.annotations ?? {})];
  return {
    subject: { ...workload, silenced },
    message: `Its Pods cannot be created, since ${REFUSERS[cause.kind]}: ${cause.words}`,
    advice: adviceFor(blocked, view.installation(workload.namespace)),
    causedBy: isFailedCall(cause)
      ? [componentFailing, injectorDown, injectorUntrusted]
      : needsServers(cause)
        ? [componentFailing, consulNoLeader]
        : [],
  };
}

/** Some releases read the proxy defaults from Consul for each Pod. */
function needsServers({ words }: RefusalCause): boolean {
  return /proxy.?defaults|No cluster leader|consul (api )?client/i.test(words);
}

function adviceFor({ workload, cause }: Blocked, installation: Installation): Advice {
  const { kind, words } = cause;
  const log = readInjectorLog(installation);
  if (isFailedCall(cause) || needsServers(cause)) {
    return steps("The fault is not this workload's. Tell whoever runs Consul.", log);
  }
  const leave = or(annotate(workload, 'take it out of the mesh', { [consulKey.inject]: 'false' }));
  if (kind === 'guard')
    return steps(changeTemplate(workload, "Take it off the host's network", { spec: { hostNetwork: false } }), leave);
  if (/dnsConfig/i.test(words)) {
    return steps(
      annotate(workload, "Keep its own DNS settings, by turning off Consul's", { [consulKey.dns]: 'false' }),
      or(changeTemplate(workload, 'drop them', { spec: { dnsConfig: null } })),
    );
  }
  if (kind === 'denied')
    return steps('Correct what the webhook names, in the Pod template or in the labels of the namespace.', leave);
  return steps(
    words.includes('PodSecurity') &&
      "Consul's init container needs NET_ADMIN and root to redirect traffic. Set connectInject.cni.enabled in Consul's chart, or lower the namespace's Pod Security level.",
    words.includes('security context constraint') &&
      "On OpenShift, set global.openshift.enabled and connectInject.cni.enabled in Consul's chart.",
    /quota|limit/i.test(words) &&
      "Give Consul's containers the resources that the namespace asks for: connectInject.sidecarProxy.resources and connectInject.initContainer.resources in Consul's chart.",
    "Allow Consul's containers in the policy that refuses them.",
    leave,
  );
}
