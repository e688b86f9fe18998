// What became of the calls that the application made while the proxies were watched.
import { describePod, explainPod, step, type Step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { StepName } from '../../api/steps.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { describeTarget, type Branch, type ChainTarget } from '../../model/calls/chain.ts';
import { isClusterOf, LOCAL_APP } from '../../model/calls/envoy.ts';
import {
  describeFailures,
  isFailingTraffic,
  trafficOf,
  type FailureCause,
  type Traffic,
} from '../../model/calls/traffic.ts';
import { sumOf } from '../../util/collections.ts';
import { count } from '../../util/text.ts';
import { heardOf, NO_TRAFFIC, whyUnheard } from '../proxies.ts';
import { failed, ok, unchecked, type JudgedStep } from '../step.ts';
import type { Heard } from './sync.ts';
import type { Trace } from './trace.ts';
import type { Tracing } from './tracing.ts';

const NAME = 'traffic';

export interface Seen {
  readonly step: JudgedStep;
  /** Set where a call is seen to succeed. Only the answer to a probe's request shows that this very call does. */
  readonly by?: 'a probe' | 'any traffic';
  /** Why calls fail, by the counters. */
  readonly cause?: FailureCause;
  /** The earlier hop that a failure points to. */
  readonly hop?: StepName;
}

interface Flow {
  readonly target: ChainTarget;
  /** Undefined without Consul. */
  readonly branch?: Branch;
  readonly traffic: Traffic;
}

/** One for each target. Without Consul, a declared upstream's own clusters are all that can be told apart. */
function flowsOf({ near, far, here }: Heard, { route, legs }: Trace): Flow[] {
  const rises = heardOf(near).flatMap(({ said }) => [...said.rises]);
  const isDirect = (cluster: string): boolean => cluster.startsWith('passthrough~');
  const flowOf = (target: ChainTarget, isOwn: (cluster: string) => boolean, ends = far): Flow => ({
    target,
    traffic: trafficOf(
      rises.flatMap(([cluster, each]) =>
        isOwn(cluster) && isDirect(cluster) === (route?.form === 'direct') ? [each] : [],
      ),
      heardOf(ends).map(({ said, pod }) => ({
        denied: said.denied,
        gateway: pod.systemPod,
        onwards: [...said.rises].flatMap(([cluster, each]) =>
          (pod.systemPod ? isOwn(cluster) : cluster === LOCAL_APP) ? [each] : [],
        ),
      })),
    ),
  });
  const callee = route?.listener && route.callee;
  if (legs.length === 0) return callee ? [flowOf(callee, (cluster) => isClusterOf(cluster, callee, here))] : [];
  return legs.map(({ target, branch }) => ({
    ...flowOf(
      target,
      (cluster) => isClusterOf(cluster, branch.targets[0], here),
      far.filter(({ leg }) => leg.target.name === target.name),
    ),
    branch,
  }));
}

/** A target with a share of the calls, of which none was seen to succeed. Success elsewhere says nothing of that share. */
export function unprovenShare(heard: Heard, trace: Trace): ChainTarget | undefined {
  return flowsOf(heard, trace).find(({ traffic, branch }) => !traffic.answered && branch && branch.weight < 100)
    ?.target;
}

export function byCounters(heard: Heard, trace: Trace, tracing: Tracing): Seen {
  const [{ near }, { route, address, steps }, { dialled }] = [heard, trace, tracing];
  const flows = flowsOf(heard, trace);
  if (flows.length === 0)
    return {
      step: unchecked(
        NAME,
        address && route && !route.callee
          ? 'no proxy counts plain TCP by its address'
          : 'the call is not followed this far',
      ),
    };
  // A busy replica would hide one whose calls all fail. The callee's counters do not tell the replicas apart.
  const ofEachPod = near.flatMap((each) => flowsOf({ ...heard, near: [each], far: [] }, trace));
  const failing = [...flows, ...ofEachPod].find((each) => isFailingTraffic(each.traffic));
  if (failing) {
    const { answered, cause } = failing.traffic;
    const why = describeFailures(failing.traffic, describeTarget(failing.target));
    const mayBeOthers = dialled.http && answered && (cause === '5xx' || cause === 'timeout');
    if (mayBeOthers) return { step: unchecked(NAME, `${why}, perhaps on other paths`) };
    return { step: failed(NAME, { why, next: adviceOn(cause, heard, tracing) }), cause };
  }
  // Calls on a route that asks for more than the path are not this one.
  const own = flows.filter(({ branch }) => !branch?.perhaps);
  const working = own.filter((each) => each.traffic.answered);
  const [first] = working;
  if (!first && heardOf(near).some(({ said }) => said.clusterless)) {
    const why = 'its own proxy answers 503, since a route leads to a cluster that Consul has not given it';
    const next = step(
      'Suspect a router or a splitter of the service. See which exist',
      sh`kubectl get servicerouters,servicesplitters -A`,
    );
    return { step: failed(NAME, { why, next }) };
  }
  if (!first) {
    const calls = sumOf(own, (each) => each.traffic.calls);
    const unheard = heardOf(near).length === 0 && whyUnheard(near);
    return {
      step: unchecked(
        NAME,
        unheard || (calls > 0 ? `${count(calls, 'call')} went out, and none was seen to succeed` : NO_TRAFFIC),
      ),
    };
  }
  // The counters tell neither by which name a call came, nor with which headers.
  const doubt = steps.find(
    ({ name, result }) =>
      result === 'unchecked' &&
      ((name === 'resolves' && address?.via !== 'cluster IP' && route?.form !== 'destination') ||
        (name === 'allowed' && dialled.http && trace.legs.some(({ ends }) => ends.length > 0))),
  );
  if (doubt)
    return { step: unchecked(NAME, `other calls succeed, which proves nothing unless "${doubt.name}" passes`) };
  const calls = sumOf(working, (each) => each.traffic.calls);
  const lost = sumOf(working, (each) => each.traffic.failed);
  const what = first.traffic.unit === 'request' ? `${count(calls, 'request')} went through` : 'data came back';
  return { step: ok(NAME, `${what}${lost > 0 ? `; ${lost} failed` : ''}`), by: 'any traffic' };
}

export function adviceOn(cause: FailureCause | undefined, { far }: Heard, { caller }: Tracing): Step {
  const pod = far[0]?.pod ?? caller;
  const describe = describePod(pod);
  const ask = explainPod(pod);
  const log = sh`kubectl -n ${pod.namespace} logs ${pod.name} --all-containers --tail=20`;
  const advice: Readonly<Record<FailureCause, Step>> = {
    'no healthy host': step('Envoy ejects hosts whose calls fail, for 30 s at first. Ask about the callee', ask),
    TLS: step(
      "One side's certificate is from another CA, or another service has the address now. Ask about the callee",
      ask,
    ),
    overflow: step(
      "Raise upstreamConfig's limits in the caller's ServiceDefaults, or add replicas",
      sh`kubectl get servicedefaults -A`,
    ),
    connect: step(
      "Open the way to the callee's proxy, through any firewall between the Nodes. See where it runs",
      describe,
    ),
    'no backend': step('Start what is behind the gateway, or open the way to it. The gateway says', log),
    timeout: step('Raise requestTimeout in its ServiceRouter or ServiceResolver, or see why it is slow', log),
    denied: step("The callee's proxy has other intentions than Consul has. Ask about it", ask),
    'not listening': step(
      `Have the application listen on 127.0.0.1 or on all addresses, at the port that ${consulKey.ports} names in`,
      describe,
    ),
    '5xx': step('The mesh delivers these calls, and the application fails them. See its log', log),
  };
  return cause ? advice[cause] : step(`See what the ${far[0] ? 'callee' : 'caller'} says of it`, log);
}
