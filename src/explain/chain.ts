// The steps from a Service to a passing instance. They go by the same predicates as the checks.
import { curl, step } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import { OWN_STEPS } from '../api/steps.ts';
import { readInjectorLog } from '../checks/registration/controller.ts';
import { errorInEntries } from '../checks/registration/entry-errors.ts';
import type { Installation } from '../consul-k8s/installation.ts';
import type { Instances } from '../model/consul/instance.ts';
import {
  consulName,
  consulNamespaceOf,
  declaredNames,
  isApiGateway,
  isMultiPort,
  registersItself,
} from '../model/kubernetes/pod.ts';
import { selects } from '../model/kubernetes/selector.ts';
import type { Service } from '../model/kubernetes/service.ts';
import { entriesOf, isCritical, type PlacedInstance } from '../model/mesh/entries.ts';
import { lacksService, unserved } from '../model/mesh/namespace.ts';
import { accepts } from '../model/mesh/registration.ts';
import { memoised, unique } from '../util/collections.ts';
import { known, unknown, type Result } from '../util/result.ts';
import { listOf } from '../util/text.ts';
import { initFailure, notStarted, readinessFailure, sidecarFailure } from './containers.ts';
import { forEachPod, ok, unchecked, type InjectedPod, type JudgedStep, type StepFailure } from './step.ts';

export interface Facts {
  /** The target's live Pods that are in the mesh. */
  readonly pods: readonly InjectedPod[];
  readonly services: Result<readonly Service[]>;
  /** The Pods in the Endpoints of each Service that selects one of these, or has no selector. */
  readonly endpoints: ReadonlyMap<Service, Result<ReadonlySet<string>>>;
  readonly instances: Result<Instances>;
  readonly installation: Installation;
  readonly consulNamespace: string | undefined;
}

type EntriesOf = (pod: InjectedPod) => PlacedInstance[];

/** All but the first. */
export function chain(facts: Facts): JudgedStep[] {
  const { pods } = facts;
  if (pods.length === 0) return OWN_STEPS.slice(1).map((name) => unchecked(name, 'no Pod has come this far'));
  const entries = entriesIn(facts);
  return [
    ...serviceSteps(facts),
    registered(facts, entries),
    forEachPod(pods, initFailure, ok('past init', '')),
    forEachPod(pods, sidecarFailure, ok('sidecar ready', '')),
    passing(pods, entries),
  ];
}

/** Whether or not consul-k8s accepts them. */
export function servicesOf({ name, labels }: InjectedPod, { endpoints }: Pick<Facts, 'endpoints'>): Service[] {
  return [...endpoints].flatMap(([service, listed]) =>
    (service.manual ? listed.known && listed.value.has(name) : selects(service.selector, labels)) ? service : [],
  );
}

/** Their services' names in Consul. */
export function namesOf(facts: Pick<Facts, 'pods' | 'endpoints'>): string[] {
  const namesOfPod = (pod: InjectedPod): string[] =>
    servicesOf(pod, facts).flatMap((service) => (accepts(service, pod.mesh) ? consulName(pod.mesh, service.name) : []));
  return unique(
    facts.pods.flatMap((pod) => pod.mesh.gateway?.name ?? [...declaredNames(pod.mesh), ...namesOfPod(pod)]),
  );
}

function entriesIn({ pods, instances, installation, consulNamespace = 'default' }: Facts): Result<EntriesOf> {
  if (!instances.known) return instances;
  if (pods.some(({ mesh }) => mesh.systemPod && (!mesh.gateway || installation.isOn('enable-namespaces'))))
    return unknown("it is one of consul-k8s's own, and is registered on its own terms");
  if (pods.some(({ mesh }) => registersItself(mesh)))
    return unknown('a Pod from before consul-k8s 0.26 registers itself');
  const elsewhere = pods.map(({ mesh }) => consulNamespaceOf(mesh)).find((name) => name !== consulNamespace);
  if (elsewhere !== undefined) return unknown(`needs CONSUL_NAMESPACE=${elsewhere}`);
  return known(memoised(({ mesh }: InjectedPod) => entriesOf(mesh, instances.value)));
}

function serviceSteps(facts: Facts): JudgedStep[] {
  const { pods, services, endpoints } = facts;
  if (pods.every(({ mesh }) => isApiGateway(mesh)))
    return [
      ok('selected by a Service', "it needs none: the Gateway's controller registers it"),
      ok('in Endpoints', ''),
    ];
  if (!services.known)
    return [unchecked('selected by a Service', services.why), unchecked('in Endpoints', services.why)];
  const accepted = memoised((pod: InjectedPod) => servicesOf(pod, facts).filter((each) => accepts(each, pod.mesh)));
  const used = unique(pods.flatMap(accepted));
  const [unread] = [...endpoints].flatMap(([service, listed]) => (listed.known ? [] : { ...listed, service }));

  const unselected = (pod: InjectedPod): StepFailure | undefined => {
    const { namespace, name, mesh } = pod;
    // Whether their Endpoints list it is the next step.
    const selecting = { serving: () => accepted(pod) };
    if (!lacksService(mesh, selecting)) return undefined;
    const lacking = isMultiPort(mesh) ? unserved(declaredNames(mesh), mesh, selecting) : [];
    const passedOver = servicesOf(pod, facts).map((each) => each.name);
    const why =
      lacking.length > 0
        ? `no Service named ${listOf(lacking)} selects Pod ${name}`
        : passedOver.length > 0
          ? `consul-k8s passes over Service ${listOf(passedOver)}, and no other selects the Pod`
          : `no Service selects Pod ${name}`;
    return {
      why,
      next: step("Compare their selectors with the Pod's labels", sh`kubectl -n ${namespace} get services -o wide`),
    };
  };

  const unlisted = (pod: InjectedPod): StepFailure | undefined => {
    if (registersItself(pod.mesh)) return undefined;
    const lists = accepted(pod).map((service) => ({ service, listed: endpoints.get(service) }));
    const lacking = lists.filter(({ listed }) => listed?.known && !listed.value.has(pod.name));
    if (lacking.length === 0 && lists.length > 0) return undefined;
    if (lacking.length < lists.length && !isMultiPort(pod.mesh)) return undefined;
    if (!pod.mesh.address) return notStarted(pod);
    const name = lacking[0]?.service.name;
    if (name === undefined)
      return { why: 'it has no Service', next: step('See', sh`kubectl -n ${pod.namespace} get endpoints`) };
    const next = step(
      "Compare its target ports with the Pod's ports",
      sh`kubectl -n ${pod.namespace} describe service ${name}`,
    );
    return { why: `the Endpoints of ${name} leave out Pod ${pod.name}`, next };
  };

  // Endpoints that were written by hand, and cannot be read, may list the Pod.
  const isHidden = [...endpoints].some(([{ manual }, { known }]) => manual && !known);
  if (unread && isHidden && pods.some(unselected))
    return [unchecked('selected by a Service', unread.why), unchecked('in Endpoints', unread.why)];
  const isUnread = unread && used.some((service) => !endpoints.get(service)?.known);
  return [
    forEachPod(pods, unselected, ok('selected by a Service', listOf(used.map(({ name }) => name)))),
    forEachPod(pods, unlisted, isUnread ? unchecked('in Endpoints', unread.why) : ok('in Endpoints', '')),
  ];
}

function registered({ pods, installation }: Facts, entries: Result<EntriesOf>): JudgedStep {
  if (!entries.known) return unchecked('registered', entries.why);
  const names = unique(pods.flatMap(entries.value).flatMap(({ proxy, service }) => (proxy ? [] : service)));
  const next = readInjectorLog(
    installation,
    'That takes a few seconds. If it lasts, see why in the log of the injector',
  );
  const failureOf = (pod: InjectedPod): StepFailure | undefined => {
    const own = entries.value(pod);
    if (own.length === 0) return { why: `Consul has no entry for Pod ${pod.name}`, next };
    const error = errorInEntries(own, pod.mesh);
    // Their health is a later step.
    return error && !error.ofHealth ? { why: `Pod ${pod.name} ${error.what}`, next } : undefined;
  };
  return forEachPod(pods, failureOf, ok('registered', `as ${listOf(names)}`));
}

function passing(pods: readonly InjectedPod[], entries: Result<EntriesOf>): JudgedStep {
  if (!entries.known)
    return forEachPod(
      pods,
      readinessFailure,
      unchecked('passing', `ready in Kubernetes; Consul's side ${sideOf(entries.why)}`),
    );
  const criticalOf = (pod: InjectedPod): StepFailure | undefined => {
    const own = entries.value(pod);
    const critical = own.some(isCritical);
    if (own.length > 0 && !critical) return undefined;
    const why = critical ? `Pod ${pod.name} is ready, and critical in Consul` : 'it is not registered';
    return { why, next: step('See which check fails', curl('/v1/health/state/critical?pretty')) };
  };
  return forEachPod(pods, (pod) => readinessFailure(pod) ?? criticalOf(pod), ok('passing', ''));
}

function sideOf(why: string): string {
  return why.startsWith('needs ') ? why : 'is not known';
}
