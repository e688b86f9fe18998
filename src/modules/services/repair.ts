import type { KubeClient } from '../../kube/client.ts';
import { list } from '../../kube/list.ts';
import { Owners } from '../../inputs/owners.ts';
import { podsOf } from '../../inputs/pods.ts';
import { collectionPath, objectPath, type Resource } from '../../kube/resource.ts';
import { requireReached } from '../../kube/revisions.ts';
import { servicesOf } from '../../inputs/services.ts';
import { MANAGER, ownKey, type Version } from '../../model/annotations.ts';
import type { Problem, ServiceAction } from '../../model/problem.ts';
import type { Pod, Reference } from '../../model/pod.ts';
import { formatLabels, isEmpty, type Labels } from '../../model/selector.ts';
import {
  isOurs,
  serviceManifest,
  unpinnedSelector,
  type OwnService,
  type Service,
  type ServicePlan,
} from '../../model/service.ts';
import { listOf } from '../../util/text.ts';
import { Namespace } from '../../model/namespace.ts';
import type { ClusterView } from '../../model/rule.ts';
import { surveyNamespace } from './evaluate.ts';
import type { Repairer, Written } from '../../engine/execute.ts';

export interface ServiceRepairOptions {
  readonly client: KubeClient;
  readonly instance: string;
  readonly consulK8sVersion: Version | undefined;
  readonly namespace: string;
  readonly clusterView: () => ClusterView;
  /** Told before the request is sent, since the watch may report the deletion before the reply does. */
  readonly onDeleting: (service: OwnService) => void;
}

const AS_MANAGER = { fieldManager: MANAGER };

/** The only code that writes Services. It names each one; nothing here can address more than one. */
export class ServiceRepair implements Repairer<ServiceAction> {
  readonly #options: ServiceRepairOptions;
  readonly #services: Resource<Service>;

  constructor(options: ServiceRepairOptions) {
    this.#options = options;
    this.#services = servicesOf(options.instance);
  }

  async recheck(actions: readonly ServiceAction[]): Promise<Problem<ServiceAction>[]> {
    const { client, namespace, clusterView } = this.#options;
    const owners = new Owners(client);
    // The rules will ask, and a Pod is waiting.
    void owners.isTerminating(namespace);
    const [services, ...matches] = await Promise.all([
      list(client, this.#services, { namespace }),
      ...actions.flatMap((action) => selectorsOf(action).map((selector) => this.#pods(selector, action.verb))),
    ]);
    const pods = new Map(matches.flat().map((pod) => [pod.uid, pod]));
    return surveyNamespace(new Namespace(namespace, [...pods.values()], services.items), owners, clusterView());
  }

  write(action: ServiceAction): Promise<Written> {
    if (action.verb === 'create') return this.#create(action.plans, action.owner);
    return action.verb === 'select'
      ? this.#select(action.service, action.selector, action.pinnedBy)
      : this.#delete(action.service);
  }

  async #pods(selector: Labels, verb: ServiceAction['verb']): Promise<Pod[]> {
    const { client, namespace, consulK8sVersion } = this.#options;
    if (isEmpty(selector)) throw new Error('refusing to act on an empty selector');
    // A quorum read makes an older API server decode every Pod of the namespace, so a create, which takes nothing
    // away, reads the server's cache. Asking for our own version would time out on a quiet cluster.
    const cached = verb === 'create' && !client.timeline.cacheIsSuspect ? { resourceVersion: '0' } : undefined;
    const resource = podsOf(consulK8sVersion);
    const pods = await list(client, resource, {
      namespace,
      query: { labelSelector: formatLabels(selector), ...cached },
    });
    if (cached) await requireReached({ client, resource, namespace }, pods.resourceVersion);
    return pods.items;
  }

  /** A POST, never an apply: if the name is taken it fails, and adopts nothing. */
  async #create(plans: readonly ServicePlan[], owner: Reference): Promise<Written> {
    const { client, instance } = this.#options;
    let verified = true;
    for (const plan of plans) {
      const body = serviceManifest(plan, { instance, owner });
      const stored = await client.call('POST', collectionPath(this.#services, plan.namespace), {
        body,
        query: AS_MANAGER,
      });
      verified &&= this.#isAsSent(stored, plan.selector);
    }
    const message = `Created the headless Service ${listOf(plans.map(({ name }) => name))}, so that its Pods can register in Consul.`;
    return { event: 'ServiceCreated', message, verified };
  }

  async #select(service: OwnService, selector: Labels, pinnedBy: string | undefined): Promise<Written> {
    const cleared = Object.fromEntries(Object.keys(service.selector).map((key) => [key, null]));
    const stored = await this.#options.client.call('PATCH', objectPath(this.#services, service), {
      query: AS_MANAGER,
      headers: { 'content-type': 'application/merge-patch+json' },
      body: {
        metadata: { ...preconditions(service), annotations: { [ownKey.pinnedBy]: pinnedBy ?? null } },
        spec: { selector: { ...cleared, ...selector } },
      },
    });
    const verified = this.#isAsSent(stored, selector);
    const selection = formatLabels(selector);
    return pinnedBy === undefined
      ? {
          event: 'ServiceCreated',
          message: `Service ${service.name} selects all of its Pods again (${selection}).`,
          verified,
        }
      : {
          event: 'ServiceWithdrawn',
          message: `Pinned Service ${service.name} to the running Pods (${selection}).`,
          verified,
        };
  }

  async #delete(service: OwnService): Promise<Written> {
    const body = { preconditions: preconditions(service) };
    this.#options.onDeleting(service);
    await this.#options.client.call('DELETE', objectPath(this.#services, service), { body });
    return { event: 'ServiceWithdrawn', message: `Deleted the generated Service ${service.name}.`, verified: true };
  }

  /** An admission webhook may have rewritten it. */
  #isAsSent(stored: unknown, selector: Labels): boolean {
    const service = this.#services.project(stored);
    return service !== undefined && isOurs(service) && formatLabels(service.selector) === formatLabels(selector);
  }
}

/** Between them these match every Pod that the action could add or drop. */
function selectorsOf(action: ServiceAction): Labels[] {
  if (action.verb === 'create') return action.plans.slice(0, 1).map(unpinnedSelector);
  const reach = unpinnedSelector(action.service);
  return action.verb === 'select' && action.pinnedBy === undefined ? [reach, action.selector] : [reach];
}

/** The server takes an empty precondition for none. */
function preconditions({ name, uid, resourceVersion }: OwnService): { uid: string; resourceVersion: string } {
  if (!uid || !resourceVersion) throw new Error(`refusing to change Service ${name} without preconditions`);
  return { uid, resourceVersion };
}
