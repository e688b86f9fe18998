import { onInjector, step, steps } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { isDown, type Injector } from '../../consul-k8s/injector.ts';
import { clusterCheck } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import { INJECTORS } from '../../sources/kubernetes/injectors.ts';
import type { Blocked } from './blocked.ts';
import { componentFailing } from './component-failing.ts';
import { consulNoLeader } from './consul-no-leader.ts';
import { provesOutage } from './failed-calls.ts';
import { INJECTOR_READS, lastingFailure, outages, type Outage } from './injector-outage.ts';

/** On a first install it waits for images, certificates, the servers' election and its ACL role. */
const GRACE_PERIODS_TO_INSTALL = 5;

export const injectorDown = clusterCheck({
  reason: 'InjectorDown',
  summary: "consul-k8s's injector has no ready replica, or the API server cannot reach it.",
  severity: 'error',
  alerts: { error: 'InjectorFailing' },
  steps: ['injected', 'registered', 'past init'],
  ...INJECTOR_READS,
  find(view) {
    for (const { denial } of view.get(INJECTORS))
      if (denial) view.skip(`${denial} Until then it shows only once Pods are refused.`);
    return outages(view, (injector, blocked) =>
      (isDown(injector) ? withNoReplica : unreachable)(injector, blocked, view),
    );
  },
});

function withNoReplica(injector: Injector, blocked: readonly Blocked[], view: View): Outage | undefined {
  const { name, namespace = '', deployment, configuredAt } = injector;
  const { graceMs } = view.settings;
  // A new installation gets longer, unless Pods are being refused.
  const installing = deployment?.installing && !view.reached(configuredAt + GRACE_PERIODS_TO_INSTALL * graceMs);
  if (installing && !provesOutage(blocked, injector, view)) return undefined;
  const since = deployment?.since;
  if (since !== undefined && !view.reached(since + graceMs)) return undefined;
  // Where no object says since when, the wait begins now.
  const forMs = since === undefined ? graceMs : undefined;
  if (!deployment) {
    return {
      forMs,
      cause: `Consul's webhook is configured, and its Service in the namespace ${namespace} has no ready replica behind it.`,
      advice: steps(
        step('See what is left of the installation', sh`kubectl -n ${namespace} get deployments,pods`),
        step(
          'If Consul was uninstalled on purpose, remove its webhook',
          sh`kubectl delete mutatingwebhookconfiguration ${name}`,
        ),
      ),
    };
  }
  const what = `Consul's injector, Deployment ${namespace}/${deployment.name},`;
  if (deployment.wanted === 0) {
    return {
      forMs,
      cause: `${what} is scaled to zero.`,
      advice: [step('Scale it up', sh`kubectl -n ${namespace} scale deployment ${deployment.name} --replicas 1`)],
    };
  }
  return {
    forMs,
    // It is not ready until it has found a server with a leader.
    causedBy: [componentFailing, consulNoLeader],
    cause: `${what} has no ready replica.`,
    advice: steps(
      step('See why its Pods are not ready', onInjector(injector.namespace, sh`describe pods`)),
      step('Read their log', onInjector(injector.namespace, sh`logs --tail 100`)),
      step(
        'If a change to it did this, go back',
        sh`kubectl -n ${namespace} rollout undo deployment ${deployment.name}`,
      ),
    ),
  };
}

function unreachable(injector: Injector, blocked: readonly Blocked[], view: View): Outage | undefined {
  const words = lastingFailure('unreachable', blocked, injector, view);
  if (words === undefined) return undefined;
  return {
    cause: `The API server cannot reach Consul's injector${injector.deployment ? ', though it is ready' : ''}: ${words}.`,
    advice: steps(
      step('See whether its Pods are up', onInjector(injector.namespace, sh`get pods -o wide`)),
      "Let the API server reach those Pods on port 8080. A private cluster's firewall, a NetworkPolicy or an overlay network can be in the way.",
    ),
  };
}
