import { isDeepStrictEqual } from 'node:util';
import type { CoreV1Event, V1CronJob, V1Deployment, V1Job, V1Pod, V1Service } from '@kubernetes/client-node';
import { eventually } from '../eventually.ts';
import type { KubeApi, Stored } from './kube-api.ts';
import type { Pod } from './kubelet.ts';
import { pod } from './workloads.ts';

/** Reads and waits within one namespace. A `selector` is a label selector, such as "app=web". */
export class Namespace {
  readonly name: string;
  readonly #api: KubeApi;
  readonly #path: string;

  constructor(api: KubeApi, name: string) {
    this.name = name;
    this.#api = api;
    this.#path = `/api/v1/namespaces/${name}`;
  }

  pods(selector = ''): Promise<Pod[]> {
    return this.#api.list<V1Pod>(`${this.#path}/pods?labelSelector=${encodeURIComponent(selector)}`);
  }

  services(): Promise<Stored<V1Service>[]> {
    return this.#api.list<V1Service>(`${this.#path}/services`);
  }

  async serviceNames(): Promise<string[]> {
    return (await this.services()).map(({ metadata }) => metadata.name);
  }

  events(): Promise<CoreV1Event[]> {
    return this.#api.list<CoreV1Event>(`${this.#path}/events`);
  }

  waitForService(name: string): Promise<Stored<V1Service>> {
    return eventually(`Service ${this.name}/${name}`, async () =>
      (await this.services()).find(({ metadata }) => metadata.name === name),
    );
  }

  async waitForNoService(name: string): Promise<void> {
    await eventually(`Service ${this.name}/${name} to go`, async () => !(await this.serviceNames()).includes(name));
  }

  async waitForSelector(service: string, selector: Record<string, string | undefined>): Promise<void> {
    await eventually(`Service ${this.name}/${service} to select ${JSON.stringify(selector)}`, async () =>
      isDeepStrictEqual((await this.#api.get<V1Service>(`${this.#path}/services/${service}`)).spec?.selector, selector),
    );
  }

  waitForEvent(reason: string, kind: string, name: string): Promise<CoreV1Event> {
    return eventually(`a ${reason} Event on ${kind} ${this.name}/${name}`, async () =>
      (await this.events()).find(
        (event) => event.reason === reason && event.involvedObject.kind === kind && event.involvedObject.name === name,
      ),
    );
  }

  /** Waits until exactly `count` of the selected Pods are in the given state, and returns those. */
  waitForPods(state: string, matches: (candidate: Pod) => boolean, selector = '', count = 1): Promise<Pod[]> {
    return eventually(`${count} Pods ${selector} in ${this.name} to be ${state}`, async () => {
      const pods = (await this.pods(selector)).filter((each) => !each.metadata.deletionTimestamp && matches(each));
      return pods.length === count && pods;
    });
  }

  waitForRunning(selector = '', count = 1): Promise<Pod[]> {
    return this.waitForPods('running', ({ status }) => status?.phase === 'Running', selector, count);
  }

  /** Waits as `kubectl rollout status` does. */
  async waitForRollout(name: string): Promise<void> {
    await eventually(`Deployment ${this.name}/${name} to roll out`, async () => {
      const path = `/apis/apps/v1/namespaces/${this.name}/deployments/${name}`;
      const { metadata, spec, status = {} } = await this.#api.get<V1Deployment>(path);
      const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
      return status.observedGeneration === metadata.generation && counts.every((count) => count === spec?.replicas);
    });
  }

  /** Waits for Pods that have an address but have not finished their init containers. */
  waitForStuck(selector = '', count = 1): Promise<Pod[]> {
    return this.waitForPods('in init', ({ status }) => status?.phase === 'Pending' && !!status.podIP, selector, count);
  }

  /** Waits for a new Pod's Service, which shows that the operator has been through all that came before it. */
  async witness(name = 'witness'): Promise<void> {
    // It asks for the name, since other namespaces have witnesses too.
    await this.#api.create(pod(this.name, name, { consul: { 'kubernetes-service': name } }));
    // The Service shows before the audit log has its creation, and the Event after.
    await this.waitForEvent('ServiceCreated', 'Pod', name);
  }

  /** Starts a run now, owned by the CronJob as a scheduled one is. */
  async runCronJob(cronJob: string, run: string): Promise<Stored<V1Job>> {
    const { metadata, spec } = await this.#api.get<V1CronJob>(
      `/apis/batch/v1/namespaces/${this.name}/cronjobs/${cronJob}`,
    );
    const owner = { apiVersion: 'batch/v1', kind: 'CronJob', name: cronJob, uid: metadata.uid, controller: true };
    return this.#api.create<V1Job>({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { namespace: this.name, name: run, ownerReferences: [owner] },
      spec: spec?.jobTemplate.spec,
    });
  }
}

/** Returns once Pods can be created in the namespace. */
export async function createNamespace(api: KubeApi, name: string, labels?: Record<string, string>): Promise<Namespace> {
  await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
  const account = `/api/v1/namespaces/${name}/serviceaccounts/default`;
  await eventually(`the default ServiceAccount of ${name}`, () => api.find(account));
  return new Namespace(api, name);
}
