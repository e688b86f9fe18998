// Turns what a check has observed into a problem. This is where findings get their ids, and where they are silenced.
import { steps } from '../api/advice.ts';
import { isPage } from '../api/alerts.ts';
import { ALL_SERVICES, isWorkload, workloadKey, type Finding } from '../api/finding.ts';
import type { Problem } from '../api/problem.ts';
import { ownerName, podReference, type Reference } from '../model/kubernetes/pod.ts';
import { unique } from '../util/collections.ts';
import type { Definition, Observation, Reported } from './check.ts';
import type { View } from './module.ts';
import { silences, unreadableEnd } from './silence.ts';

/** Enough that `kubectl describe` explains a stuck Pod of most workloads, without an Event for each of thousands. */
const PODS_WITH_EVENTS = 10;

/** Undefined if there is nothing to say or to do. */
export function problemOf(
  definition: Definition,
  observation: Observation,
  { reached }: Pick<View, 'reached'>,
): Problem | undefined {
  const { subject, pods, identity = identityOf(subject), evidence = '', causedBy = definition.causedBy } = observation;
  const { field, suggestion, observed, forMs, serviceLost, quiet, plan } = observation;
  if (subject.partial && !definition.inFragments) return undefined;
  // What is being deleted has no findings, but its Pods can do harm for as long as they live.
  if (subject.terminating && !(plan?.urgent && plan.action)) return undefined;
  const { reason, transient } = definition;
  const silenced = pods?.length
    ? pods.every((pod) => silences([subject, pod], reason, reached))
    : silences([subject], reason, reached);
  // Other checks judge only live Pods, so what they find of its workload explains one that has finished.
  const about = observation.about ?? pods?.map(({ uid, state }) => (state === 'finished' && subject.uid) || uid);
  const finding = findingOf(definition, observation);
  const pages = serviceLost === true || isPage(definition.alerts?.error);
  return {
    id: [reason, ...identity].join('/'),
    evidence,
    // Silence drops the words and nothing else: every refusal and every repair stands.
    finding: silenced || subject.terminating ? undefined : finding,
    silenced: silenced && !subject.terminating ? reason : undefined,
    workloads: workloadsOf(observation),
    blocks: blockedNamespaces(observation),
    urgency: finding.severity === 'warning' ? 0 : pages ? 2 : 1,
    objects: objectsOf(observation),
    namespace: subject.namespace,
    origin: observation.origin ?? pods?.[0]?.uid ?? subject.uid,
    causedBy: causedBy?.map((cause) => cause.reason),
    about,
    transient,
    field,
    suggestion,
    observed,
    forMs,
    serviceLost,
    quiet,
    plan,
  };
}

function identityOf({ namespace = '', name, uid }: Reported): string[] {
  return uid === undefined ? [name] : [namespace, name, uid];
}

function findingOf(definition: Definition, observation: Observation): Finding {
  const { severity = definition.severity, subject, node, message, advice, services, upstreams, log } = observation;
  const { kind, namespace, name } = subject;
  const pods = observation.pods?.map(({ uid }) => uid) ?? observation.about;
  return {
    reason: definition.reason,
    severity,
    subject: namespace === undefined ? { kind, name } : { kind, namespace, name },
    ...(node !== undefined && { node }),
    message: [message, unreadableEnd([subject, ...(observation.pods?.slice(0, 1) ?? [])], definition.reason)]
      .flat()
      .filter(Boolean)
      .join(' '),
    advice: steps(...advice),
    impact: {
      steps: observation.steps ?? definition.steps ?? [],
      services,
      upstreams,
      pods,
      log,
      rank: observation.rank,
    },
  };
}

function objectsOf({ subject, pods = [] }: Observation): Reference[] {
  const { apiVersion, kind, namespace, name, uid } = subject;
  if (apiVersion === undefined || namespace === undefined || uid === undefined) return [];
  const stuck = pods.filter((pod) => (pod.state === 'waiting' || pod.failures) && pod.uid !== uid);
  return [{ apiVersion, kind, name, uid }, ...stuck.slice(0, PODS_WITH_EVENTS).map(podReference)];
}

function workloadsOf({ subject, pods = [], blocked = [], services }: Observation): string[] {
  if (isWorkload(subject) && !services?.includes(ALL_SERVICES)) return [workloadKey(subject)];
  return unique([...blocked.map(workloadKey), ...pods.map((pod) => workloadKey({ ...pod, name: ownerName(pod) }))]);
}

/** Of a fault that is no team's own. */
function blockedNamespaces({ subject, pods, services }: Observation): Problem['blocks'] {
  if (services?.includes(ALL_SERVICES)) return 'all';
  return subject.namespace === undefined && pods ? unique(pods.map(({ namespace }) => namespace)) : undefined;
}
