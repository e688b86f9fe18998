// Resources whose controller is Consul's, by their shape and not by their kind, so that a new kind needs no code.
import type { Silence } from '../../consul-k8s/annotations.ts';
import type { RequestMatch } from '../calls/requests.ts';
import type { Reference } from './pod.ts';

export const GATEWAY_GROUP = 'gateway.networking.k8s.io';

/** From 2.0 it has a twin, for copies of the Gateway API's kinds in Consul's own group. */
export const GATEWAY_CONTROLLER = /^consul\.hashicorp\.com\/gateway-controller(-consul)?$/;

/** Before consul-k8s 1.2, a controller of its own made API gateways. */
export const EARLIER_CONTROLLER = 'hashicorp.com/consul-api-gateway-controller';

export interface NamespacedName {
  readonly namespace: string;
  readonly name: string;
}

export interface StatusCondition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  /** By the wall clock. */
  readonly at: number | undefined;
  /** The generation that it was written for, if it says. */
  readonly generation: number | undefined;
  readonly listener?: string;
  /** Of a route, which has conditions for each of its Gateways. */
  readonly parent?: NamespacedName;
}

export interface RouteParent extends NamespacedName {
  readonly listener: string | undefined;
  readonly port: number | undefined;
  /** There is no such Gateway, and no other controller that it could be meant for. */
  readonly missing?: boolean;
}

export interface RouteBackend extends NamespacedName {
  readonly kind: string;
  readonly weight: number;
}

export interface RouteRule {
  readonly matches: readonly RequestMatch[];
  readonly backends: readonly RouteBackend[];
}

export interface GatewayListener {
  readonly name: string;
  readonly port: number;
  readonly protocol: string;
  readonly hostname: string | undefined;
}

export interface CustomResource extends Reference {
  readonly namespace?: string;
  /** As kubectl takes its kind. */
  readonly type: string;
  readonly generation: number;
  /** When anything but its status last changed, by the wall clock. */
  readonly editedAt: number;
  readonly terminating: boolean;
  readonly silenced: readonly Silence[];
  /** Only those that Consul's controller has written. */
  readonly conditions: readonly StatusCondition[];
  /** Set for a GatewayClass. */
  readonly controller?: string;
  readonly gateway?: { readonly className: string; readonly listeners: readonly GatewayListener[] };
  readonly route?: {
    /** Only Consul's Gateways. */
    readonly parents: readonly RouteParent[];
    /** Another controller has written a status for it. */
    readonly shared: boolean;
    readonly hostnames: readonly string[];
    readonly rules: readonly RouteRule[];
  };
  /** Set for a MeshService: what it stands for in Consul. */
  readonly service?: { readonly name: string; readonly peer: string | undefined };
}

export function isSameObject(a: NamespacedName, b: Partial<NamespacedName> | undefined): boolean {
  return a.namespace === b?.namespace && a.name === b.name;
}

/** Most conditions are good when they hold. These name what is wrong. */
const BAD_WHEN_TRUE = /Conflict|Degraded|Detached|Error|Fail|Invalid|Overlapping|Stalled/;
/** These say what the controller is doing, and are neither good nor bad. */
const ACTIVITIES = /^(Progressing|Reconciling|Paused|Suspended)$/;

export function isBad({ type, status }: StatusCondition): boolean {
  if (ACTIVITIES.test(type)) return false;
  return BAD_WHEN_TRUE.test(type) ? status === 'True' : status !== 'True';
}

export function describeCondition({ type, status, reason, message, listener, parent }: StatusCondition): string {
  const part = listener === undefined ? parent && ` for Gateway ${parent.name}` : ` on its listener ${listener}`;
  return `${type} is ${status}${part ?? ''}${reason && ` (${reason})`}${message && `: ${message}`}`;
}

/** For a GatewayClass or its controller, where only the name is at hand. */
export function namesConsul(name: string): boolean {
  return /consul/i.test(name);
}

/** Leaves out what belongs to another controller. `sees` says whether a namespace's Gateways are among them. */
export function consulsOwn(all: readonly CustomResource[], sees: (namespace: string) => boolean): CustomResource[] {
  const classes = new Map(
    all.flatMap(({ name, controller }) => (controller === undefined ? [] : [[name, controller]])),
  );
  // A class that does not exist has no controller, so only its name can say whose it was meant to be.
  const isOurClass = (name: string): boolean =>
    classes.has(name) ? GATEWAY_CONTROLLER.test(classes.get(name) ?? '') : namesConsul(name);
  const gateways = new Map(
    all.flatMap(({ namespace, name, gateway }) =>
      gateway ? [[`${namespace}/${name}`, isOurClass(gateway.className)]] : [],
    ),
  );
  const isAlone = classes.size > 0 && [...classes.keys()].every(isOurClass) && [...gateways.values()].every(Boolean);
  return all.flatMap((resource) => {
    const { name, controller, gateway, route, conditions } = resource;
    if (!route)
      return (controller === undefined || isOurClass(name)) && (!gateway || isOurClass(gateway.className))
        ? resource
        : [];
    const parents = route.parents.flatMap((parent) => {
      const isOurs = gateways.get(`${parent.namespace}/${parent.name}`);
      const wasOurs = conditions.some((each) => isSameObject(parent, each.parent));
      if (isOurs !== undefined || !sees(parent.namespace)) return (isOurs ?? wasOurs) ? parent : [];
      return wasOurs || (isAlone && !route.shared) ? { ...parent, missing: true } : [];
    });
    // A status outlasts the reference that it was written for.
    const current = conditions.filter((each) =>
      parents.some((parent) => !parent.missing && isSameObject(parent, each.parent)),
    );
    return parents.length > 0 ? { ...resource, conditions: current, route: { ...route, parents } } : [];
  });
}
