import { step } from '../../api/advice.ts';
import { sh, type Command } from '../../api/command.ts';
import { clusterCheck, definitionOf, type Observation } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { ACL_CONDITION } from '../../model/consul/config-entry.ts';
import { describeCondition, isSameObject, type CustomResource } from '../../model/kubernetes/custom-resource.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import { entriesOf } from '../../model/mesh/entries.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { CUSTOM_RESOURCES } from '../../sources/kubernetes/custom-resources/index.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { sentence } from '../../util/text.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { ON_GATEWAY_PODS, podsOfGateway } from '../gateways/pods.ts';
import { configResources } from '../kinds/config-resources.ts';
import { skipUnjudged } from '../unchecked.ts';
import { MOST_SHOWN } from '../upstreams/calls.ts';
import { lookAt } from '../workloads/container-failure.ts';
import { complaintsOf, type Complaint } from './conditions.ts';
import { controllerLog, NOT_APPLIED, onResource } from './resources.ts';

/** What the reasons of the Gateway API mean for Consul's controller. Any other is passed on as it is. */
const CURES: ReadonlyMap<string, string> = new Map([
  ['BackendNotFound', 'Each backend has to be a Service with a ready Pod, and without the label service-ignore.'],
  ['RefNotPermitted', 'A Secret or a backend in another namespace needs a ReferenceGrant there.'],
  ['InvalidCertificateRef', 'The Secret has to exist, and to hold a certificate with its key of at least 2048 bits.'],
  ['NotAllowedByListeners', "Allow the route's namespace and kind in the listener's allowedRoutes."],
  ['NoMatchingListenerHostname', "Give the route a hostname that the listener's matches."],
  ['NoMatchingParent', "Name one of the Gateway's listeners in sectionName."],
  ['InvalidDiscoveryChain', "Give each backend the route's protocol, such as http, in its ServiceDefaults."],
  ['InvalidParameters', 'Create the GatewayClassConfig that its parametersRef names.'],
  ['UnsupportedAddress', 'Remove spec.addresses.'],
]);

export const resourceNotReady = clusterCheck({
  reason: 'ResourceNotReady',
  summary: "Consul's controller reports a bad condition on a resource, or has not taken the resource up.",
  severity: 'error',
  alerts: NOT_APPLIED,
  steps: ['accepted', 'gateway ready', 'registered', 'past init', 'routed'],
  causedBy: OUTAGES,
  needs: [CUSTOM_RESOURCES],
  optional: [PODS, INSTANCES],
  triggers: [ON_GATEWAY_PODS, on(INSTANCES, () => [])],

  find(view) {
    const resources = view.get(CUSTOM_RESOURCES);
    skipUnjudged(resources, view);
    const failing = new Map(
      resources.all.flatMap((resource) => {
        const complaints = complaintsOf(resource, resources, view);
        return complaints.length > 0 ? [[resource, complaints]] : [];
      }),
    );
    const causes = [...failing.keys()].filter((each) => !each.route && !view.isSilenced(each));
    return [...failing].flatMap(([resource, complaints]) => {
      const own = complaints.filter((each) => !causes.some((cause) => follows(each, resource, cause)));
      return own.length > 0 ? observe(resource, own, view) : [];
    });
  },
});

/** A config entry's `Synced` is ConfigNotSynced. Whatever else its controller says is passed on here. */
export const configEntryNotReady = objectCheck({
  ...definitionOf(resourceNotReady),
  on: configResources,
  find: ({ failures, deletedAt }) => deletedAt === undefined && failures.find(({ type }) => type !== ACL_CONDITION),
  describe: ({ objects: [resource], found: [condition] }, view) => ({
    message: sentence(describeCondition(condition)),
    advice: [step('See its conditions', onResource('describe', resource)), controllerLog(view)],
    forMs: view.settings.graceMs,
  }),
});

/** A Gateway waits for its class, and a route for its Gateway. What is wrong with its own references is its own. */
function follows({ condition, parent }: Complaint, resource: CustomResource, cause: CustomResource): boolean {
  if (cause.controller !== undefined) return !condition && resource.gateway?.className === cause.name;
  const isOwn = condition && (condition.type === 'ResolvedRefs' || CURES.has(condition.reason));
  return cause.gateway !== undefined && parent !== undefined && isSameObject(parent, cause) && !isOwn;
}

export function onCustomResource(verb: string, { type, namespace, name }: CustomResource): Command {
  return namespace === undefined
    ? sh`kubectl ${verb} ${type} ${name}`
    : sh`kubectl -n ${namespace} ${verb} ${type} ${name}`;
}

function observe(resource: CustomResource, complaints: readonly Complaint[], view: View): Observation<never> {
  const shown = complaints.slice(0, MOST_SHOWN);
  const isUnprogrammed =
    resource.gateway && complaints.some(({ condition }) => !condition?.listener && condition?.type === 'Programmed');
  const pods = isUnprogrammed ? podsOfGateway({ ...resource, kind: 'api-gateway' }, view) : [];
  const waiting = pods.find(({ failures }) => failures?.init);
  const isAnswered = shown.some(({ condition, isOwnFault }) => isOwnFault ?? CURES.has(condition?.reason ?? ''));
  return {
    subject: resource,
    identity: [resource.namespace ?? '', resource.name, resource.uid],
    message: [
      ...shown.map(({ words }) => sentence(words)),
      complaints.length > shown.length && `It has ${complaints.length - shown.length} more.`,
      waiting && describeWaiting(waiting, view),
      isUnprogrammed && pods.length === 0 && view.lastKnown(PODS) && 'It has no Pod.',
    ],
    advice: [
      ...new Set(shown.map(({ condition }) => CURES.get(condition?.reason ?? ''))),
      isAnswered && step('Correct it', onCustomResource('edit', resource)),
      !isAnswered && controllerLog(view),
      waiting?.failures?.init && lookAt(waiting, waiting.failures.init),
      step('See all of its conditions', onCustomResource('describe', resource)),
    ],
    about: [resource.uid, ...pods.map(({ uid }) => uid)],
    causedBy: isAnswered ? [] : undefined,
    // Each retry rewrites the time of this one, so the wait begins now.
    forMs: shown.some(({ condition }) => condition?.type === 'Synced') ? view.settings.graceMs : undefined,
  };
}

function describeWaiting(pod: Pod, view: View): string {
  const instances = view.lastKnown(INSTANCES);
  const waits = `Its Pod ${pod.name} waits in its init container`;
  if (!instances) return `${waits}, which ends only once the Pod is registered in Consul.`;
  return entriesOf(pod, instances).length === 0
    ? `${waits}, and was never registered in Consul's catalog.`
    : `${waits}.`;
}
