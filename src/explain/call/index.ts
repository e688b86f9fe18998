// One call, from the name to the answer. What is seen to happen counts for more than what should.
import { PROXY_STEPS } from '../../api/steps.ts';
import { Lookups } from '../../engine/lookups.ts';
import { reader } from '../../engine/view.ts';
import type { Dialled } from '../../model/calls/dialled.ts';
import { isBypassed } from '../../model/calls/ends.ts';
import { ADMIN_PORT } from '../../model/calls/envoy.ts';
import { requireCatalogRead } from '../../net/consul/acl.ts';
import { DATACENTERS } from '../../sources/consul/places.ts';
import { readingsOf, watchProxies, type ProxyReadings } from '../../sources/envoy/index.ts';
import { needsConsul, type Clients } from '../../sources/source.ts';
import { unique, uniqueBy } from '../../util/collections.ts';
import { unknown, type Result } from '../../util/result.ts';
import type { TargetPod } from '../members.ts';
import { sidecarsToAsk } from '../proxies.ts';
import { attempt, failed, NEEDS_CONSUL, unchecked, type JudgedStep } from '../step.ts';
import type { Seen } from './counters.ts';
import { farPodsOf } from './legs.ts';
import { prepareProbe, probeTarget, type ProbeOptions, type ProbeOutcome } from './probe.ts';
import { inSync, unservedBy } from './sync.ts';
import { completed, trace, type Trace } from './trace.ts';
import { podAt, SERVICE_READ, type Look, type Tracing } from './tracing.ts';
import { traffic } from './traffic.ts';

/** A sidecar's inbound port and its admin port are as far from these as its service's place in the Pod. */
const INBOUND_PORT = 20_000;
const FAR_PROXIES_ASKED = 6;

export interface WantedCall {
  readonly dialled: Dialled;
  readonly probe?: ProbeOptions;
}

export interface FollowedCall {
  readonly steps: readonly JudgedStep[];
  /** The services that it is made to and ends at. */
  readonly services: readonly string[];
  /** It needs nothing of the caller's own place in the mesh. */
  readonly plain: boolean;
  /** Set where a call was seen to succeed. */
  readonly success: string | undefined;
  readonly probed: boolean;
  readonly probeTarget: string;
  readonly readings: ProxyReadings;
}

interface Caller {
  readonly members: readonly TargetPod[];
  readonly source: string | undefined;
  readonly clients: Clients;
  readonly hasConsul: boolean;
}

/** Reads the hops and asks any question. What it returns then watches the proxies, which takes a moment. */
export async function startCall({ dialled, probe }: WantedCall, from: Caller): Promise<() => Promise<FollowedCall>> {
  const { members, clients } = from;
  const look = await looking(from);
  const live = members.filter(({ phase }) => phase === 'live');
  const able = live.filter(({ mesh }) => !mesh?.injected || mesh.state === 'started');
  const chosen =
    able.find(({ mesh }) => mesh && isBypassed(mesh)) ??
    able.find(({ unready }) => unready.length === 0) ??
    able[0] ??
    live[0];
  const read = chosen && (await podAt(chosen, look));
  if (!chosen || !read?.known || !read.value) {
    const why = read?.known === false ? read.why : 'no Pod has come this far';
    const steps = [...completed([], why), ...PROXY_STEPS.map((name) => unchecked(name, why))];
    return async () => ({
      steps,
      services: [dialled.host],
      plain: false,
      success: undefined,
      probed: false,
      probeTarget: dialled.shown,
      readings: new Map(),
    });
  }
  const caller = read.value;
  const source = caller.gateway?.name ?? from.source;
  const tracing: Tracing = { dialled, caller, source, look, settings: clients.settings, get: reader(clients, {}) };
  const traced = await trace(tracing);
  const send = probe && able.includes(chosen) ? await prepareProbe(traced, tracing, probe) : undefined;
  // The Pods of another revision may have other upstreams.
  const siblings = live.filter(({ owners }) => owners[0]?.name === chosen.owners[0]?.name);
  return () => watch(traced, unique([chosen, ...siblings]), send, tracing, clients);
}

export async function looking({ clients, hasConsul }: Pick<Caller, 'clients' | 'hasConsul'>): Promise<Look> {
  const { read } = new Lookups(clients);
  const consul: Result<void> = hasConsul
    ? await attempt(requireCatalogRead(clients.consul()), SERVICE_READ)
    : unknown(NEEDS_CONSUL);
  return async (lookup, question, right) =>
    needsConsul(lookup) && !consul.known ? consul : attempt(read(lookup, question), right);
}

async function watch(
  traced: Trace,
  callers: readonly TargetPod[],
  send: (() => Promise<ProbeOutcome>) | undefined,
  tracing: Tracing,
  { envoy }: Clients,
): Promise<FollowedCall> {
  const { route, legs } = traced;
  const near = sidecarsToAsk(callers).map((sidecar) => ({ ...sidecar, leg: undefined }));
  const ends = farPodsOf(legs).flatMap(({ pod: { mesh }, endpoint, leg }) => {
    const adminPort = ADMIN_PORT + (endpoint.kind === 'connect-proxy' ? endpoint.port - INBOUND_PORT : 0);
    return mesh && adminPort >= ADMIN_PORT && adminPort < INBOUND_PORT ? { pod: mesh, leg, adminPort } : [];
  });
  const far = uniqueBy(ends, ({ pod }) => pod.uid).slice(0, FAR_PROXIES_ASKED);
  const services = unique(
    [route?.callee ?? [], ...legs.map(({ branch }) => branch.targets)].flat().map(({ name }) => name),
  );
  let outcome: ProbeOutcome | undefined;
  const meanwhile = send && (async (): Promise<boolean> => (outcome = await send()).is !== 'not sent');
  const asked = await watchProxies(envoy, [...near, ...far], { services, meanwhile });
  const datacenters = await tracing.look(DATACENTERS, undefined, SERVICE_READ);
  const heard = {
    here: datacenters.known ? datacenters.value[0] : undefined,
    near: asked.filter((each) => each.leg === undefined),
    far: asked.filter((each) => each.leg !== undefined),
  };

  const unserved = unservedBy(heard);
  const seen = traffic(heard, traced, outcome, tracing);
  const hops = traced.steps.map((each) =>
    unserved && each.name === 'reachable' && !each.failure ? failed(each.name, unserved) : each,
  );
  const judged = [...hops, inSync(heard, traced, tracing)];
  const isExplained = judged.some(({ failure }) => failure);
  return {
    steps: [...judged.map((each) => inLightOf(seen, each, isExplained)), seen.step],
    services: services.length > 0 ? services : [traced.address?.callee?.name ?? tracing.dialled.host],
    plain: !route?.callee,
    success: seen.by && seen.step.detail,
    probed: outcome !== undefined && outcome.is !== 'not sent',
    probeTarget: probeTarget(traced, tracing),
    readings: readingsOf(heard.near),
  };
}

function inLightOf({ by, hop, step: { failure } }: Seen, step: JudgedStep, isExplained: boolean): JudgedStep {
  if (failure && hop === step.name && !isExplained) return failed(hop, failure);
  const { overruledBy = 'a probe' } = step.failure ?? {};
  const isOverruled = step.failure && by && (overruledBy === by || overruledBy === 'any traffic');
  return isOverruled ? unchecked(step.name, `the call succeeds, though ${step.detail}`) : step;
}
