// The chain: every target that would get the call needs a passing instance with a live Pod.
import { curl, explainPod, step, type Step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { describeShare, describeTarget, type Chain } from '../../model/calls/chain.ts';
import { describeCallee, queryFor, type Callee } from '../../model/calls/names.ts';
import { MESH_ENDPOINTS } from '../../sources/consul/chains.ts';
import { SERVICE_NAMES } from '../../sources/consul/places.ts';
import { unique } from '../../util/collections.ts';
import { count, listOf } from '../../util/text.ts';
import { failed, ok, unchecked, worstOf, type JudgedStep } from '../step.ts';
import { nearestName } from '../target.ts';
import type { Address, Route } from './address.ts';
import { isPassing, type Leg } from './legs.ts';
import { SERVICE_READ, type Tracing } from './tracing.ts';

const PASSING = 'has passing instances';

export async function exists(
  callee: Callee,
  chain: Chain,
  legs: readonly Leg[],
  { look }: Tracing,
): Promise<JudgedStep> {
  const [only] = legs;
  if (!chain.plain)
    return ok('exists', `leads to ${listOf(unique(legs.map(({ target }) => describeTarget(target))), 3)}`);
  if (!only) return unchecked('exists', 'its chain leads nowhere');
  if (!only.endpoints.known) return unchecked('exists', only.endpoints.why);
  // A service keeps its addresses while it is scaled to zero. Any chain has those of this datacenter.
  const hasAddress = chain.addresses.length > 1 && !only.target.datacenter;
  if (only.endpoints.value.length > 0 || hasAddress) return ok('exists', '');
  if (callee.peer) {
    const next = step(
      'Add it to the ExportedServices of that cluster. Its peering is',
      curl(`/v1/peering/${encodeURIComponent(callee.peer)}?pretty`),
    );
    return failed('exists', { why: `peer ${callee.peer} exports no instance of ${callee.name}`, next });
  }
  const listed = await look(SERVICE_NAMES, undefined, SERVICE_READ);
  const names = listed.known && !callee.datacenter ? [...listed.value] : [];
  const near = nearestName(
    callee.name,
    names.filter((each) => each !== callee.name && !each.endsWith('-sidecar-proxy')),
  );
  const hint = names.includes(callee.name)
    ? '; the one in the catalog has no sidecar or terminating gateway'
    : near
      ? `; the nearest is ${near}`
      : '';
  const next = step(
    'See which there are',
    callee.datacenter ? curl(`/v1/catalog/services${queryFor(callee)}`) : sh`consul catalog services`,
  );
  return failed('exists', { why: `the mesh has no service ${describeCallee(callee)}${hint}`, next });
}

export async function hasPassing(legs: readonly Leg[], route: Route, tracing: Tracing): Promise<JudgedStep> {
  const steps = await Promise.all(legs.map((leg) => onLeg(leg, route, tracing)));
  const all = unique(legs.flatMap(({ endpoints }) => (endpoints.known ? endpoints.value : [])));
  const rescued = legs.find(({ failedOver }) => failedOver);
  const note = rescued ? `, by failover to ${describeTarget(rescued.target)}` : '';
  return worstOf(steps, ok(PASSING, `${all.filter(({ passing }) => passing).length} of ${all.length}${note}`));
}

async function onLeg(leg: Leg, { form }: Route, { look }: Tracing): Promise<JudgedStep> {
  const { branch, target, endpoints, ends } = leg;
  if (!endpoints.known) return unchecked(PASSING, endpoints.why);
  const share = describeShare(branch);
  const subject = share === 'calls' ? describeTarget(target) : `${share} go to ${describeTarget(target)}, which`;
  if (!isPassing(leg)) {
    const { length } = endpoints.value;
    const why =
      form === 'destination' && length === 0
        ? `no terminating gateway links ${target.name}`
        : length > 0
          ? `${subject} has ${count(length, 'instance')}, and none passes`
          : `${subject} has no instance`;
    return failed(PASSING, { why, next: whyNone(leg) });
  }
  const gone = ends.flatMap(({ pod, endpoint }) => (pod === 'gone' && endpoint.instance ? endpoint.instance : []));
  if (gone[0]) {
    const { namespace, pod } = gone[0];
    const next = step('See how to remove its entries', sh`meshhealth check -n ${namespace}`);
    const why = `${subject} has a passing instance whose Pod ${pod} is gone`;
    const hasOthers = gone.length < endpoints.value.filter(({ passing }) => passing).length;
    return failed(PASSING, { why, next, overruledBy: hasOthers ? 'nothing' : 'a probe' });
  }
  // Consul lists a terminating gateway as passing whether or not anything is behind it.
  if (form !== 'destination' && endpoints.value.every(({ kind }) => kind === 'terminating-gateway')) {
    const behind = await look(MESH_ENDPOINTS, { ...target, of: 'service' }, SERVICE_READ);
    if (behind.known && !isPassing({ endpoints: behind })) {
      const next = step(
        `Register an instance of ${target.name}, or fix its checks. It has`,
        curl(`/v1/health/service/${encodeURIComponent(target.name)}${queryFor(target)}`),
      );
      return failed(PASSING, { why: `${subject} has no passing instance behind its terminating gateway`, next });
    }
  }
  return ok(PASSING, '');
}

function whyNone({ target: { name, subset, peer, datacenter }, endpoints, branch }: Leg): Step {
  const instance = endpoints.known && !peer && !datacenter ? endpoints.value[0]?.instance : undefined;
  if (instance)
    return step(`Ask why ${name} does not pass`, explainPod({ namespace: instance.namespace, name: instance.pod }));
  if (subset || branch.route || branch.weight < 100) {
    const fix = subset ? "Start Pods that the subset's filter matches" : `Start ${name}`;
    return step(
      `${fix}, or send those calls elsewhere in one of these`,
      sh`kubectl get servicerouters,servicesplitters,serviceresolvers -A`,
    );
  }
  return step(
    `Start ${name} with a sidecar. Consul lists`,
    curl(`/v1/health/connect/${encodeURIComponent(name)}${queryFor({ peer, datacenter })}`),
  );
}

/** Of a call that goes as plain TCP, for which Kubernetes picks the Pod. */
export function hasReady({ service, ready }: Address): JudgedStep {
  if (!service || ready === undefined) return unchecked(PASSING, 'the mesh does not carry it');
  if (ready > 0) return ok(PASSING, `${count(ready, 'ready endpoint')} in Kubernetes`);
  const next = step(
    'Ask why no Pod is ready',
    sh`meshhealth explain ${`service/${service.name}`} -n ${service.namespace}`,
  );
  return failed(PASSING, { why: `Service ${service.namespace}/${service.name} has no ready endpoint`, next });
}
