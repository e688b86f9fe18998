// What a workload's own proxies say, with no one call in mind.
import { follow } from '../checks/calls/calls-failing.ts';
import { cureFor } from '../checks/calls/proxy-stale.ts';
import { faultsOf, type ProxyReading } from '../model/calls/envoy.ts';
import { describeUpstream, failingUpstreams, upstreamsOf } from '../model/calls/traffic.ts';
import type { VisitAdmin } from '../net/envoy-admin.ts';
import {
  hasRunningProxy,
  readingsOf,
  WATCH_MS,
  watchProxies,
  type Asked,
  type ProxyReadings,
  type Sidecar,
} from '../sources/envoy/index.ts';
import { SYSTEM_CLOCK } from '../util/clock.ts';
import { unique } from '../util/collections.ts';
import { listOf } from '../util/text.ts';
import type { TargetPod } from './members.ts';
import { forEachPod, ok, unchecked, type JudgedStep, type StepFailure } from './step.ts';

/** Of one workload, newest first. */
const PODS_ASKED = 5;

export const NO_TRAFFIC = `no call was seen in ${WATCH_MS / 1000} s`;

export function sidecarsToAsk(members: readonly TargetPod[]): Sidecar[] {
  return members.flatMap(({ mesh }) => (mesh && hasRunningProxy(mesh) ? { pod: mesh } : [])).slice(0, PODS_ASKED);
}

export function heardOf<A extends Asked>(asked: readonly A[]): (A & { readonly said: ProxyReading })[] {
  return asked.flatMap((each) => (each.reading.known ? { ...each, said: each.reading.value } : []));
}

export function whyUnheard(asked: readonly Asked[]): string | undefined {
  return asked.length === 0 ? 'no sidecar runs' : asked.flatMap(({ reading }) => (reading.known ? [] : reading.why))[0];
}

export async function watchOwn(
  members: readonly TargetPod[],
  envoy: VisitAdmin,
): Promise<{ steps: readonly JudgedStep[]; readings: ProxyReadings }> {
  const asked = await watchProxies(envoy, sidecarsToAsk(members));
  return { steps: proxySteps(asked), readings: readingsOf(asked) };
}

function proxySteps(asked: readonly Asked[]): JudgedStep[] {
  const [heard, why] = [heardOf(asked), whyUnheard(asked)];
  const faultOf = ({ pod, said }: (typeof heard)[number]): StepFailure | undefined => {
    const [fault] = faultsOf(said, SYSTEM_CLOCK.wall());
    return fault && { why: `the sidecar of Pod ${pod.name} ${fault.what}`, next: cureFor(fault, pod) };
  };
  const inSync = forEachPod(heard, faultOf, why ? unchecked('proxies in sync', why) : ok('proxies in sync', ''));

  const failureOf = ({ pod, said }: (typeof heard)[number]): StepFailure | undefined => {
    const failing = failingUpstreams(said);
    return failing[0] && { why: failing.map(describeUpstream).join('; '), next: follow(failing[0], pod) };
  };
  const upstreams = heard.flatMap(({ said }) => upstreamsOf(said));
  const working = unique(upstreams.flatMap(({ service, traffic }) => (service && traffic.answered ? service : [])));
  const otherwise =
    working.length > 0
      ? ok('traffic', `its calls to ${listOf(working, 3)} succeed`)
      : unchecked('traffic', (heard.length === 0 && why) || NO_TRAFFIC);
  return [inSync, forEachPod(heard, failureOf, otherwise)];
}
