import { describePod, step, type Step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { faultsOf, type ProxyFault } from '../../model/calls/envoy.ts';
import { usesClientAgent, type Pod } from '../../model/kubernetes/pod.ts';
import { PROXIES } from '../../sources/envoy/index.ts';
import { isSome } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { livePods } from '../kinds/pods.ts';
import { readingOf } from './readings.ts';

const CONSEQUENCES: Readonly<Record<ProxyFault['kind'], string>> = {
  'cut off': 'It stays ready, and goes by the endpoints and intentions that it last had.',
  rejected: 'It stays ready, and keeps what it had before.',
  'port taken': 'Calls to that port go to whatever has it.',
  expired: 'Every new connection to it or from it fails.',
  expiring: 'Every new connection fails from then on.',
};

export const proxyStale = objectCheck({
  reason: 'ProxyStale',
  summary: 'A sidecar is cut off from Consul, rejects its configuration, or has an old certificate.',
  severity: 'error',
  steps: ['proxies in sync'],
  on: livePods,
  alerts: { error: false, warning: false },
  needs: [PROXIES],
  find(pod, view) {
    const reading = readingOf(pod, view);
    const faults = reading ? faultsOf(reading, view.wall) : [];
    return isSome(faults) && faults;
  },
  describe: ({ objects: [pod], found: [faults] }) => ({
    message: [
      `The sidecar of Pod ${pod.name} ${listOf(
        faults.map(({ what }) => what),
        3,
      )}.`,
      CONSEQUENCES[faults[0].kind],
    ],
    advice: [cureFor(faults[0], pod)],
  }),
});

export function cureFor({ kind }: Pick<ProxyFault, 'kind'>, pod: Pod): Step {
  const { namespace, name } = pod;
  if (kind === 'port taken') {
    const prose = `Give the upstream a free port in ${consulKey.upstreams}, and dial that. The Pod's ports are in`;
    return step(prose, describePod({ namespace, name }));
  }
  const container = pod.systemPod
    ? sh`--all-containers`
    : sh`-c ${usesClientAgent(pod) ? 'envoy-sidecar' : 'consul-dataplane'}`;
  // While the servers are away a new Pod cannot start, and the old one still serves.
  const prose =
    kind === 'rejected'
      ? 'Correct the config entry that Envoy refuses. Its log names the field'
      : 'If its log says "ACL not found", replace the Pod, which logs in again. If not, fix its connection to the servers first';
  return step(prose, sh`kubectl -n ${namespace} logs ${name} ${container} --tail=20`);
}
