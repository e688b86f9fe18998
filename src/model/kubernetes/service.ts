import { consulKey, MANAGER, ownKey } from '../../consul-k8s/annotations.ts';
import type { Silence } from '../../consul-k8s/annotations.ts';
import type { ServiceBody } from '../../net/kube/bodies.ts';
import type { Reference } from './pod.ts';
import { filterLabels, type Labels } from './selector.ts';

export interface Service {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  /** By the wall clock. A manifest has none. */
  readonly createdAt?: number;
  /** Empty when Kubernetes makes no Endpoints from it, as for an ExternalName. */
  readonly selector: Labels;
  /** It bears the service-ignore label, so consul-k8s registers nothing through it. */
  readonly ignored: boolean;
  /** It has service-ignore as an annotation, where that does nothing. */
  readonly ignoreAnnotated: boolean;
  readonly headless: boolean;
  /** A lone `UNUSED_PORT` is left out. */
  readonly ports: readonly ServicePort[];
  /** Set for an ExternalName that catalog sync has made: the name in Consul's DNS. */
  readonly syncedAs?: string;
  /** It has no selector and is no ExternalName, so its Endpoints are written by someone else. */
  readonly manual: boolean;
  readonly silenced: readonly Silence[];
  /** Set only when every one of this install's marks is present and they agree. */
  readonly marks: Marks | undefined;
  /** Set when it was generated once, and `meshhealth handover` can put it right. */
  readonly stranded?: Stranded;
  /** Set when someone has made a generated Service their own, until we have given up our part of it. */
  readonly leftovers?: Leftovers;
}

export interface ServicePort {
  /** Kept only where the Service has several. */
  readonly name?: string;
  readonly number: number;
  /** A name is one that each Pod has to define. */
  readonly target: number | string;
  readonly protocol: string;
}

/** What we wrote, and nobody has asked for since. */
export interface Leftovers {
  /** The UID in our owner reference. */
  readonly owner: string | undefined;
  readonly labels: readonly string[];
  readonly annotations: readonly string[];
  /** Without our keys, if it has any that were not asked for. */
  readonly selector: Labels | undefined;
  /** It was applied with ports, and lacks a cluster IP only because of us. */
  readonly address: boolean;
  /** It is headless because of us, and no apply has asked for more yet. */
  readonly staysHeadless: boolean;
  /** It has `UNUSED_PORT` beside others. */
  readonly unusedPort: boolean;
}

export interface Stranded {
  /**
   * `headless`: a user's, applied over ours, that did not ask to be. `orphaned`: it has our marks and no owner.
   * `halfway`: an ExternalName, between the writes of a handover. `unfinished`: it has leftovers, and not all our marks.
   */
  readonly as: 'headless' | 'orphaned' | 'halfway' | 'unfinished';
  readonly operatorName: string;
}

/** What a Service is an ExternalName for while it changes hands. The domain is reserved, so it leads nowhere. */
export const HALFWAY_NAME = 'handover.meshhealth.invalid';

/** The field manager of `meshhealth handover`. While a Service lists it, that command has not finished. */
export const HANDOVER_MANAGER = 'meshhealth-handover';

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export interface Marks {
  readonly owner: Reference;
  /** The selector key that holds the Service to one revision. */
  readonly pinnedBy: string | undefined;
  /** How we can tell that someone has made this Service their own since. */
  readonly takenOver: string | undefined;
}

export type OwnService = Service & { readonly marks: Marks };

/** The one test of whether a Service may be changed or deleted. */
export function isOurs(service: Service): service is OwnService {
  return service.marks !== undefined && service.marks.takenOver === undefined;
}

export function unpinnedSelector(service: OwnService | ServicePlan): Labels {
  const { pinnedBy } = 'marks' in service ? service.marks : service;
  return filterLabels(service.selector, (key) => key !== pinnedBy);
}

export interface ServicePlan {
  readonly namespace: string;
  readonly name: string;
  readonly selector: Labels;
  readonly pinnedBy?: string;
  /** Otherwise it is headless. */
  readonly clusterIp?: boolean;
}

/** A cluster IP needs a port. This is the discard port, so that no listener is exposed by a guess. */
export const UNUSED_PORT = { name: 'meshhealth-unused', port: 9 } as const;

export function isUnusedPort({ name, port }: { name?: string; port: number }): boolean {
  return name === UNUSED_PORT.name && port === UNUSED_PORT.port;
}

/** With this on record, `kubectl apply` replaces the port. It would add to it, and be refused a port with no name. */
export const UNUSED_PORT_APPLIED = JSON.stringify({ spec: { ports: [UNUSED_PORT] } });

export type ServiceAction =
  | { readonly verb: 'create'; readonly plans: readonly ServicePlan[]; readonly owner: Reference }
  | { readonly verb: 'select'; readonly service: OwnService; readonly selector: Labels; readonly pinnedBy?: string }
  | { readonly verb: 'delete'; readonly service: OwnService }
  | { readonly verb: 'release'; readonly service: Service; readonly leftovers: Leftovers; readonly ownerOnly: boolean };

/** The least that consul-k8s needs. Without `ownership` it is a manifest for a person to keep. */
export function serviceManifest(
  plan: ServicePlan,
  ownership?: { operatorName: string; owner: Reference },
): ServiceBody {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: {
      name: plan.name,
      namespace: plan.namespace,
      ...(ownership && {
        labels: { [ownKey.managedBy]: MANAGER, [ownKey.instance]: ownership.operatorName },
        ownerReferences: [ownership.owner],
      }),
      // Catalog sync would otherwise register it a second time.
      annotations: {
        [consulKey.serviceSync]: 'false',
        ...(ownership && { [ownKey.ownerUid]: ownership.owner.uid, [ownKey.pinnedBy]: plan.pinnedBy }),
        ...(ownership && plan.clusterIp && { [LAST_APPLIED]: UNUSED_PORT_APPLIED }),
      },
    },
    // publishNotReadyAddresses stays false: with it, Consul would show unready Pods as passing.
    spec: { ...(plan.clusterIp ? { ports: [UNUSED_PORT] } : { clusterIP: 'None' }), selector: plan.selector },
  };
}
