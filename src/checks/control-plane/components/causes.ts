// The object or the setting behind a component's failing Pod, where one can be seen.
import { step, steps, type Advice } from '../../../api/advice.ts';
import { sh } from '../../../api/command.ts';
import { isDown } from '../../../consul-k8s/injector.ts';
import type { View } from '../../../engine/module.ts';
import type { Component, ComponentPod } from '../../../model/kubernetes/component.ts';
import { MEMBERS } from '../../../sources/consul/members.ts';
import { CLAIMS, GATEWAY_KINDS, PENDING_BALANCERS } from '../../../sources/kubernetes/components/evidence.ts';
import { INJECTORS } from '../../../sources/kubernetes/injectors.ts';
import { listOf, quoted } from '../../../util/text.ts';
import { isLostNode } from '../../kinds/pods.ts';
import { isPullFailure } from '../../workloads/container-failure.ts';
import { eventsOf } from './state.ts';

export interface ComponentCause {
  readonly fact: string;
  readonly advice: Advice;
  /** Consul's state has no part in it. */
  readonly ownFault?: boolean;
  /** One value of the chart sets it for all, so the parts with the same fact are one finding. */
  readonly shared?: boolean;
}

type CauseSearch = (pod: ComponentPod, component: Component, view: View) => ComponentCause | false | undefined;

export function causeBehind(pod: ComponentPod, component: Component, view: View): ComponentCause | undefined {
  for (const search of [
    unboundClaim,
    noReadyNode,
    image,
    memory,
    lostNode,
    noGatewayApi,
    wrongGrpcPort,
    noBalancer,
    warning,
  ]) {
    const cause = search(pod, component, view);
    if (cause) return cause;
  }
  return undefined;
}

const unboundClaim: CauseSearch = ({ namespace, unscheduled, claims }, _, view) => {
  // A claim that waits for its first consumer is unbound whatever keeps the Pod from a Node.
  for (const name of unscheduled !== undefined && /volume|^$/i.test(unscheduled) ? claims : []) {
    const claim = view.ask(CLAIMS, { namespace, name });
    if (claim.known && claim.value?.phase === 'Bound') continue;
    const [event] = eventsOf({ kind: 'PersistentVolumeClaim', namespace, name }, view);
    const state = claim.known ? describeClaim(claim.value) : 'cannot be read';
    return {
      fact: `Its PersistentVolumeClaim ${name} ${state}${event ? `: ${event.message}` : '.'}`,
      advice: steps(
        step('See what should provide its volume', sh`kubectl -n ${namespace} describe pvc ${name}`),
        step(
          "Create a PersistentVolume for it, or install a provisioner for its class. server.storageClass in Consul's chart names one of these",
          sh`kubectl get storageclasses`,
        ),
      ),
    };
  }
  return undefined;
};

function describeClaim(claim: { phase: string; storageClass?: string } | null): string {
  if (!claim) return 'does not exist';
  const storageClass = claim.storageClass ? `the StorageClass ${quoted(claim.storageClass)}` : 'no StorageClass';
  return `is ${claim.phase}, and not bound, with ${storageClass}`;
}

const noReadyNode: CauseSearch = ({ unscheduled = '' }, _, view) => {
  const [, all, unready] = /^0\/(\d+) nodes are available: (\d+) node\(s\) [^,]*not.?ready/i.exec(unscheduled) ?? [];
  if (all === undefined || all !== unready) return undefined;
  const blocks = view.lastKnown(INJECTORS)?.some((each) => !each.failsOpen && isDown(each));
  return {
    fact: `No Node is ready.${blocks ? " Meanwhile Consul's webhook refuses Pods outside the mesh too, such as those of the network plugin that a Node needs to become ready." : ''}`,
    advice: steps(
      blocks &&
        step(
          "If it does, leave that plugin's namespace out of connectInject.namespaceSelector in Consul's chart. See what is refused",
          sh`kubectl get events -A --field-selector reason=FailedCreate`,
        ),
      step('See why the Nodes are not ready', sh`kubectl describe nodes`),
    ),
    shared: true,
    ownFault: true,
  };
};

const image: CauseSearch = ({ container }) =>
  isPullFailure(container) && {
    fact: container?.blocked?.message ? `The kubelet says: ${container.blocked.message}` : '',
    shared: Boolean(container?.blocked?.message),
    advice: steps(
      "Check the images in Consul's chart, such as global.image and global.imageK8S, and global.imagePullSecrets.",
    ),
  };

const memory: CauseSearch = ({ container }, { role }) =>
  container?.exit?.outOfMemory && {
    fact: '',
    advice: steps(
      `Raise ${role === 'server' ? 'server.resources.limits.memory' : `the memory limit of ${role}`} in Consul's chart, and upgrade the release.`,
    ),
  };

const lostNode: CauseSearch = ({ nodeName }, _, view) => {
  if (nodeName === undefined || !isLostNode(nodeName, view)) return undefined;
  return {
    fact: `Its Node ${nodeName} is not ready.`,
    advice: [
      step('Bring the Node back, or delete it so that its Pods can move', sh`kubectl describe node ${nodeName}`),
    ],
    ownFault: true,
  };
};

const NEEDED_KINDS = ['gatewayclasses', 'gateways', 'httproutes', 'tcproutes', 'referencegrants'];

const noGatewayApi: CauseSearch = ({ container }, { role }, view) => {
  const installation = view.installation();
  if (role !== 'connect-injector' || !container?.exit || installation.supports('apiGateway') === false)
    return undefined;
  const served = view.ask(GATEWAY_KINDS, undefined);
  const needed = NEEDED_KINDS.filter(
    (plural) => plural !== 'tcproutes' || installation.supports('optionalTcpRoutes') === false,
  );
  const missing = served.known ? needed.filter((plural) => !served.value.includes(plural)) : [];
  return (
    missing.length > 0 && {
      fact: `From consul-k8s 1.2 it cannot start without the Gateway API's CRDs, and this cluster lacks ${listOf(missing)} in gateway.networking.k8s.io.`,
      advice: steps(
        "Install those CRDs, or set connectInject.apiGateway.manageExternalCRDs to true in Consul's chart. If another tool owns the standard ones, set manageNonStandardCRDs.",
      ),
      ownFault: true,
    }
  );
};

const wrongGrpcPort: CauseSearch = ({ grpc }, _, view) => {
  const servers = view.lastKnown(MEMBERS)?.flatMap((members) => members.filter(({ status }) => status === 'alive'));
  const offered = servers?.flatMap((server) => server.grpc ?? []) ?? [];
  const [ports] = offered;
  if (!grpc || !ports || offered.some(({ plain, tls }) => (grpc.tls ? tls : plain) === grpc.port)) return undefined;
  // Any other port may be that of a load balancer.
  if ((grpc.tls ? ports.plain : ports.tls) !== grpc.port) return undefined;
  const [how, theirs, right] = grpc.tls ? ['with', 'without', ports.tls] : ['without', 'with', ports.plain];
  return {
    fact: `It dials the servers' gRPC port ${grpc.port} ${how} TLS, and their gossip tags say that this port is ${theirs} TLS. They have ${right ? `port ${right}` : 'no port'} ${how} it.`,
    advice: steps(
      right
        ? `Set externalServers.grpcPort to ${right} in Consul's chart. If the chart runs the servers, take the gRPC ports out of server.extraConfig.`
        : `Make global.tls.enabled in Consul's chart agree with the servers' ports.grpc and ports.grpc_tls.`,
    ),
    shared: true,
    ownFault: true,
  };
};

const noBalancer: CauseSearch = (pod, { role }, view) => {
  const isWaiting = /^(ingress|mesh)-gateway$/.test(role) && pod.container?.container.endsWith('-init');
  const service = isWaiting ? view.ask(PENDING_BALANCERS, pod) : undefined;
  const value = role === 'mesh-gateway' ? 'meshGateway.service.type' : 'ingressGateways.defaults.service.type';
  return (
    service?.known &&
    service.value !== null && {
      fact: `Its LoadBalancer Service ${service.value} has no address, and consul-k8s does not register the gateway without one.`,
      advice: steps(
        step('See why it gets none', sh`kubectl -n ${pod.namespace} describe service ${service.value}`),
        `If this cluster has no load balancers, set ${value} to NodePort or ClusterIP in Consul's chart.`,
      ),
    }
  );
};

/** That the kubelet backs off says nothing new, and neither does the scheduler's word a second time. */
const warning: CauseSearch = (pod, _, view) => {
  const event = eventsOf({ ...pod, kind: 'Pod' }, view).find(
    (each) => each.warning && !/^(BackOff|FailedScheduling)$/.test(each.reason),
  );
  return (
    event && !pod.container?.blocked && { fact: `Its last warning is ${event.reason}: ${event.message}`, advice: [] }
  );
};
