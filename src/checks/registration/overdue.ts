// Finds the Pods whose registration is wrong, looking only at those that a change can affect, and times each.
import type { CheckView, Reads } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { catalogNamesOf, catalogNodesOf } from '../../model/consul/instance.ts';
import { isApiGateway, isLive, registersItself, type Pod } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import type { Service } from '../../model/kubernetes/service.ts';
import { annotationErrors } from '../../model/mesh/annotation-errors/index.ts';
import { lacksService, Namespace } from '../../model/mesh/namespace.ts';
import { awaitsOptIn, unsafeReason } from '../../model/mesh/unsafe.ts';
import { CATALOG } from '../../sources/consul/catalog.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { LISTINGS, MESH_GATEWAY_MODE } from '../../sources/consul/registration-reads.ts';
import { INJECTORS } from '../../sources/kubernetes/injectors.ts';
import { CLIENT_AGENTS, POD_FACTS } from '../../sources/kubernetes/pods/facts.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { WORKLOAD_LOOKUPS } from '../../sources/kubernetes/workloads/index.ts';
import { getOrCreate, groupBy, unique } from '../../util/collections.ts';
import { byName } from '../../util/text.ts';
import { agentsOf } from './controller.ts';

/** A stalled controller can leave thousands of Pods behind, and reading about this many settles the matter. */
export const SAMPLE = 50;
const HEALTH_POLL_MS = 1000;

/** One pass for the whole cluster, since many Pods can be one finding, and a change to a node names no namespace. */
export const REGISTRATION_READS: Reads = {
  needs: [PODS, SERVICES, CATALOG, INSTANCES],
  lookups: [...WORKLOAD_LOOKUPS, POD_FACTS, LISTINGS, CLIENT_AGENTS, MESH_GATEWAY_MODE],
  // A change to a node's row reaches us as a change to its instances.
  triggers: [on(CATALOG, () => [])],
};

export interface Discrepancy {
  /** The wait begins again when this changes. */
  readonly evidence: string;
  /** It is about the entries' health, which follows the Pod's readiness. */
  readonly ofHealth?: boolean;
}

export interface PodCandidate<F extends Discrepancy = Discrepancy> {
  readonly pod: Pod;
  readonly discrepancy: F;
  /** Those that should register it. */
  readonly services: readonly Service[];
  /** When the grace ends at the latest. Monotonic. */
  readonly dueAt: number;
  /** The discrepancy was there when we first looked, so only timestamps can tell its age. */
  readonly predates: boolean;
}

/** By UID. Each Pod is timed by itself, since in a busy workload some Pod is always new. */
export type PodCandidates<F extends Discrepancy = Discrepancy> = ReadonlyMap<string, PodCandidate<F>>;

export interface Inquiry<F extends Discrepancy> {
  readonly graceMs: number;
  readonly discrepancyOf: (pod: Pod, namespace: Namespace) => F | undefined;
}

/** Overdue are the Pods whose entries were read after their grace ran out, and still had the discrepancy. In order of name. */
export function overduePods<F extends Discrepancy>(
  inquiry: Inquiry<F>,
  view: CheckView,
  earlier: PodCandidates<F> | undefined,
): PodCandidate<F>[] {
  const { now, wall } = view;
  const instances = view.get(INSTANCES);
  const candidates = candidatesOf(inquiry, view, earlier);
  const began = beginnings(candidates, inquiry.graceMs, view);
  const memo = new Map(candidates.map((each) => [each.pod.uid, each]));
  const overdue: PodCandidate<F>[] = [];
  for (const candidate of candidates) {
    const { pod, discrepancy, dueAt } = candidate;
    const due = Math.min(dueAt, (began.get(pod) ?? Infinity) + inquiry.graceMs - wall + now);
    const places = catalogNodesOf(pod, instances);
    if (now < due) view.again(due - now);
    else if (instances.readAt(places) < due) view.refresh(places);
    else if (discrepancy.ofHealth && (instances.healthReadAt?.() ?? due) < due) view.again(HEALTH_POLL_MS);
    else {
      overdue.push(candidate);
      memo.set(pod.uid, { ...candidate, dueAt: due, predates: false });
    }
  }
  view.remember(memo);
  return overdue;
}

function candidatesOf<F extends Discrepancy>(
  { graceMs, discrepancyOf }: Inquiry<F>,
  view: CheckView,
  earlier: PodCandidates<F> | undefined,
): PodCandidate<F>[] {
  const [pods, { store }] = [view.get(PODS), view.get(SERVICES)];
  const namespaces = new Map<string, Namespace>();
  const namespaceOf = (name: string): Namespace =>
    getOrCreate(namespaces, name, () => new Namespace(name, view.installation(name), pods, store));
  // A check has no such setting, and sees everything for the first time.
  const predates = !earlier || view.settings.registrationGraceMs === undefined;
  const touched = earlier && touchedPods(view, namespaceOf);
  // A rollout has hundreds of new Pods whose node is yet to be polled. They are judged again when their time is up.
  const stands = ({ pod, dueAt, predates: old }: PodCandidate): boolean =>
    !old && view.now < dueAt && touched?.has(pod) === false && pods.has(pod);
  const before = groupBy(earlier?.values() ?? [], stands);
  const due = touched ? unique([...touched, ...(before.get(false) ?? []).map(({ pod }) => pod)]) : [...pods.values()];
  const judged = due
    .filter((pod) => pods.has(pod))
    .flatMap((pod) => {
      const namespace = namespaceOf(pod.namespace);
      const discrepancy = isRead(pod, view) && isRegistrable(pod, view) && discrepancyOf(pod, namespace);
      if (!discrepancy || (!isApiGateway(pod) && lacksService(pod, namespace))) return [];
      const last = earlier?.get(pod.uid);
      const timer =
        last?.discrepancy.evidence === discrepancy.evidence ? last : { dueAt: view.now + graceMs, predates };
      return { ...timer, pod, discrepancy, services: namespace.serving(pod) };
    })
    .toSorted((a, b) => byName(a.pod, b.pod));
  // Those that stand are not due yet, so their order is never seen.
  return [...judged, ...(before.get(true) ?? [])];
}

/** Undefined if any may be. */
function touchedPods(view: View, namespaceOf: (name: string) => Namespace): ReadonlySet<Pod> | undefined {
  const all = view.get(PODS);
  const [pods, services, nodes] = [view.changes(PODS), view.changes(SERVICES), view.changes(INSTANCES)];
  if (!pods || !services || !nodes || view.changes(INJECTORS)?.length) return undefined;
  const touched = new Set([
    ...pods,
    ...unique(services.map(({ namespace, selector }) => namespaceOf(namespace).livePods(selector))).flat(),
  ]);
  for (const { namespace, pod: name } of nodes.flatMap(({ instances }) => instances)) {
    const pod = all.get(namespace, name);
    if (pod) touched.add(pod);
  }
  return touched;
}

/** `explain` leaves out the nodes that its workload is not on. */
function isRead({ nodeName = '' }: Pod, view: View): boolean {
  return view.get(INSTANCES).readAt(catalogNamesOf(nodeName)) > -Infinity;
}

/** Given a Service, consul-k8s has all that it needs to register the Pod. */
function isRegistrable(pod: Pod, view: View): boolean {
  const [{ settings }, installation] = [view, view.installation(pod.namespace)];
  return (
    pod.address !== undefined &&
    isLive(pod) &&
    !registersItself(pod) &&
    inScope(settings.scope, pod.namespace) &&
    // These have findings of their own, which name the cause.
    (pod.systemPod ||
      (pod.injected &&
        (!unsafeReason(pod, installation) || awaitsOptIn(pod)) &&
        annotationErrors(pod, installation).length === 0)) &&
    pod.unknownProbePort === undefined
  );
}

/**
 * When the discrepancies that predate us began to count, by the wall clock. Timestamps serve for no other: an old Pod may have
 * lost its entries, or got its Service, only a moment ago.
 */
function beginnings(candidates: readonly PodCandidate[], graceMs: number, view: View): Map<Pod, number> {
  const byPod = ({ pod, discrepancy }: PodCandidate): number =>
    (discrepancy.ofHealth ? pod.readySince : pod.createdAt) ?? 0;
  const old = candidates.filter((each) => each.predates && view.reached(byPod(each) + graceMs));
  const sampled = old.slice(0, SAMPLE).map((candidate) => lastChange(candidate, view));
  const earliest = Math.min(...sampled);
  return new Map(old.map((each, index) => [each.pod, Math.max(byPod(each), sampled[index] ?? earliest)]));
}

/** The last event that gave consul-k8s work to do for this Pod. */
function lastChange({ pod, discrepancy, services }: PodCandidate, view: View): number {
  const read = view.ask(POD_FACTS, { ...pod, occasion: pod.uid });
  const live = read.known ? read.value : undefined;
  // It may have been stopped between the read of the Pods and that of the catalog.
  if (read.known && (live?.uid !== pod.uid || live.terminating || live.finished)) return Infinity;
  const listings = services.map((service) => view.ask(LISTINGS, service));
  return Math.max(
    live?.placedAt ?? 0,
    discrepancy.ofHealth ? (live?.readinessChangedAt ?? 0) : 0,
    ...listings.map((listing) => (listing.known ? (listing.value?.createdAt ?? 0) : 0)),
    // An agent that restarts comes back empty.
    ...(agentsOf(pod, view) ?? []).map((agent) =>
      agent.terminating ? view.wall : Math.max(agent.placedAt, agent.readinessChangedAt),
    ),
  );
}
