// What can be seen to keep consul-k8s from registering a Pod that has an address and a Service.
import { annotate, or, restart, step, steps, type Advice } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { Subject } from '../../api/finding.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { View } from '../../engine/module.ts';
import { ENDPOINTS_CONTROLLER } from '../../model/consul/instance.ts';
import { isApiGateway, usesClientAgent, type Pod } from '../../model/kubernetes/pod.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { overriddenKeys } from '../../model/mesh/entries.ts';
import { INSTANCES } from '../../sources/consul/instances/index.ts';
import { LISTINGS, MESH_GATEWAY_MODE } from '../../sources/consul/registration-reads.ts';
import { CLIENT_AGENT_LABELS } from '../../sources/kubernetes/pods/facts.ts';
import { nulls } from '../../util/collections.ts';
import { listOf, quoted } from '../../util/text.ts';
import { agentsOf, lookAgain, readInjectorLog } from './controller.ts';
import type { PodCandidate } from './overdue.ts';

export interface RegistrationCause {
  /** The same words for the Pods that share it. */
  readonly why: string;
  readonly advice: (workload: Workload, pods: readonly Pod[]) => Advice;
  /** What is reported instead of the workloads, if there are many. */
  readonly shared?: Subject;
}

type Search = (candidate: PodCandidate, view: View) => RegistrationCause | undefined;

/** `thorough` also allows a read for each of its Services. */
export function causeOf(candidate: PodCandidate, view: View, thorough: boolean): RegistrationCause | undefined {
  const searches = [apiGateway, namespaceExcluded, tooOld, unlabelled, renamed, noAgent, noGatewayMode];
  for (const search of thorough ? [...searches, unlisted] : searches) {
    const found = search(candidate, view);
    if (found) return found;
  }
  return undefined;
}

const apiGateway: Search = ({ pod }, view) =>
  isApiGateway(pod)
    ? {
        why: "The API gateway's controller registers it, once its Gateway is accepted.",
        advice: ({ namespace }) => [
          step(
            "See the Gateway's conditions",
            sh`kubectl -n ${namespace} describe gateways.gateway.networking.k8s.io ${pod.gateway?.name ?? ''}`,
          ),
          readInjectorLog(view.installation(namespace)),
        ],
      }
    : undefined;

const namespaceExcluded: Search = ({ pod: { namespace } }, view) => {
  const list = view.installation(namespace).listExcluding(namespace);
  if (!list) return undefined;
  const [flag, edit] =
    list === 'deny'
      ? ['is in the -deny-k8s-namespace', `Take ${namespace} out of connectInject.k8sDenyNamespaces`]
      : ['is not in the -allow-k8s-namespace', `Add ${namespace} to connectInject.k8sAllowNamespaces`];
  return {
    why: `Namespace ${namespace} ${flag} list of Consul's injector, so consul-k8s passes it over.`,
    advice: (workload) =>
      steps(
        `${edit} in the values of Consul's chart, and upgrade the release.`,
        or(restart(workload, 'replace the Pods, if they are to leave the mesh')),
      ),
  };
};

const tooOld: Search = ({ pod }, view) => {
  const installation = view.installation(pod.namespace);
  if (!usesClientAgent(pod) || !installation.supports('dataplane')) return undefined;
  return {
    why: `consul-k8s 0.x injected it, and ${installation.version?.join('.')}, which runs now, does not register such a Pod.`,
    advice: (workload) => [restart(workload, 'Have the Pods injected anew')],
  };
};

const unlabelled: Search = ({ pod }) => {
  if (pod.labels[consulKey.managedBy] === ENDPOINTS_CONTROLLER) return undefined;
  const label = `${consulKey.managedBy}=${ENDPOINTS_CONTROLLER}`;
  return {
    why: `It lacks the label ${label}, without which consul-k8s passes it over.`,
    advice: ({ namespace }, pods) =>
      steps(
        step(
          'Put the label back',
          sh`kubectl -n ${namespace} label --overwrite pod ${pods.slice(0, 10).map(({ name }) => name)} ${label}`,
        ),
        lookAgain(namespace),
        'If new Pods lack it too, look for a webhook or a controller that rewrites labels.',
      ),
  };
};

const renamed: Search = ({ pod }) => {
  const keys = overriddenKeys(pod);
  if (keys.length === 0) return undefined;
  return {
    why: `The annotation ${listOf(keys)} overwrites the metadata by which its entries are known as its own.`,
    advice: (workload) => [annotate(workload, 'Remove it', nulls(keys))],
  };
};

const noAgent: Search = ({ pod }, view) => {
  const { nodeName = '' } = pod;
  const agents = agentsOf(pod, view);
  if (!agents || agents.some(({ ready }) => ready)) return undefined;
  const [agent] = agents;
  const member = view.get(INSTANCES).nodes.get('', nodeName);
  // An agent can also run on the host itself.
  if (!agent && member && !member.failing?.has('')) return undefined;
  const home = view.installation(pod.namespace).injector?.namespace;
  const daemonSets = sh`describe daemonsets -l ${CLIENT_AGENT_LABELS}`;
  // The team that reads this may not see another namespace's Pods, so the agent's is found by its labels.
  const onNode = sh`-l ${CLIENT_AGENT_LABELS} --field-selector spec.nodeName=${nodeName}`;
  const state = agent ? 'its Pod is not ready' : 'none runs there';
  return {
    why: `consul-k8s 0.x registers through the client agent on Node ${nodeName}, and ${state}.`,
    shared: { kind: 'Node', name: nodeName },
    advice: () => [
      agent
        ? step('See why the agent is not ready', sh`kubectl -n ${agent.namespace} get pods ${onNode}`)
        : step(
            "Set client.enabled in the values of Consul's chart, and have client.tolerations and client.nodeSelector admit this Node. See what they are now",
            home === undefined ? sh`kubectl ${daemonSets} -A` : sh`kubectl -n ${home} ${daemonSets}`,
          ),
    ],
  };
};

const noGatewayMode: Search = ({ pod }, view) => {
  const upstreams = usesClientAgent(pod) ? pod.annotations[consulKey.upstreams]?.split(',') : undefined;
  const remote = upstreams?.find((entry) => entry.split(':').length > 2 && !/^\s*prepared_query\s*:/.test(entry));
  if (remote === undefined) return undefined;
  const mode = view.ask(MESH_GATEWAY_MODE, undefined);
  if (!mode.known || mode.value === 'local' || mode.value === 'remote') return undefined;
  return {
    why: `Its upstream ${quoted(remote.trim())} names a datacenter, which consul-k8s 0.x refuses unless the global proxy-defaults sets a mesh gateway mode.`,
    advice: ({ namespace }) =>
      steps('Set spec.meshGateway.mode to local or remote in the ProxyDefaults named global.', lookAgain(namespace)),
  };
};

const unlisted: Search = ({ pod, services }, view) => {
  const listings = services.map((service) => view.ask(LISTINGS, service));
  if (listings.some((listing) => !listing.known || listing.value?.pods.has(pod.name))) return undefined;
  const truncated = listings.some((listing) => listing.known && listing.value?.truncated);
  const names = services.map(({ name }) => name);
  return {
    why: `consul-k8s registers from Endpoints, and those of Service ${listOf(names)} ${truncated ? 'are cut off at 1000 addresses' : 'do not list it'}.`,
    advice: ({ namespace }) =>
      truncated
        ? steps(`Spread the Pods over several Services, and give them one Consul name with ${consulKey.service}.`)
        : [
            step(
              "kube-controller-manager writes them. Make sure that it runs, and read the Endpoints' Events",
              sh`kubectl -n ${namespace} describe endpoints ${names}`,
            ),
          ],
  };
};
