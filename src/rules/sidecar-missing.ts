import { consulKey, parseBool } from '../mesh/annotations.ts';
import { restart } from './advice.ts';
import { hazardOf } from './hazards.ts';
import type { PodRule } from './rule.ts';

export const sidecarMissing: PodRule = {
  reason: 'SidecarMissing',
  // Its advice would be to inject a Pod that is better left as it is.
  applies: (pod) => !pod.injected && parseBool(pod.annotations[consulKey.inject]) === true && !hazardOf(pod),
  explain: ({ workload, pods: [pod] }) => ({
    severity: 'warning',
    message: `Pod ${pod.name} asked for injection and has no sidecar, so it is outside the mesh. The injector was bypassed when the Pod was made, or does not cover this namespace.`,
    advice: restart(workload, 'Check that the injector is up and allows the namespace, then replace the Pods'),
  }),
};
