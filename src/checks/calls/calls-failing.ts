import { describePod, explainPod, step, type Step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { describeUpstream, failingUpstreams, type UpstreamTraffic } from '../../model/calls/traffic.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import { PROXIES } from '../../sources/envoy/index.ts';
import { isSome } from '../../util/collections.ts';
import { livePods } from '../kinds/pods.ts';
import { MOST_SHOWN } from '../upstreams/calls.ts';
import { readingOf } from './readings.ts';

export const callsFailing = objectCheck({
  reason: 'CallsFailing',
  summary: "A sidecar's own counters show that calls through it are failing now.",
  severity: 'error',
  steps: ['traffic'],
  on: livePods,
  alerts: { error: false, warning: false },
  needs: [PROXIES],
  find(pod, view) {
    const reading = readingOf(pod, view);
    const failing = reading ? failingUpstreams(reading) : [];
    return isSome(failing) && failing;
  },
  describe: ({ objects: [pod], found: [failing] }) => ({
    message: [
      `While the sidecar of Pod ${pod.name} was watched, ${failing.slice(0, MOST_SHOWN).map(describeUpstream).join('; ')}.`,
      failing.length > MOST_SHOWN && `Calls to ${failing.length - MOST_SHOWN} more fail too.`,
    ],
    advice: [follow(failing[0], pod)],
  }),
});

export function follow({ service }: UpstreamTraffic, pod: Pod): Step {
  if (service !== undefined) return step('Follow the call to where it breaks', sh`${explainPod(pod)} --to ${service}`);
  const prose = `Have the application listen on 127.0.0.1 or on all addresses, at the port that ${consulKey.ports} names in`;
  return step(prose, describePod(pod));
}
