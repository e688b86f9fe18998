import PQueue from 'p-queue';
import * as z from 'zod';
import { orAbsent, unknownBecause } from '../util/errors.ts';
import { validate } from '../util/http.ts';
import { getOrCreate } from '../util/collections.ts';
import { podReference, type Pod, type Reference } from '../model/pod.ts';
import { filterLabels, stableLabels } from '../model/selector.ts';
import type { Result, Unknown } from '../util/result.ts';
import { isBuiltIn, referenceTo, type Workload } from '../model/workload.ts';
import type { KubeClient } from '../kube/client.ts';
import { readListedPods } from './endpoints.ts';
import { objectPath, type Named } from '../kube/resource.ts';
import { projectWorkload } from './workloads.ts';

const namespaceState = z.object({ metadata: z.object({ deletionTimestamp: z.string().nullish() }) });

/**
 * Follows owner references upward. Workloads are read on demand rather than watched, since only a Pod with a problem
 * needs its workload, and so are Endpoints that are written by hand. Each object is read once in the life of an
 * instance: make a new one to read live.
 */
export class Owners {
  readonly #client: KubeClient;
  readonly #requests = new PQueue({ concurrency: 8 });
  readonly #objects = new Map<string, Promise<Workload>>();
  readonly #endpoints = new Map<string, Promise<Result<ReadonlySet<string>>>>();
  readonly #terminatingNamespaces = new Map<string, Promise<boolean>>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** How many objects have been asked for. */
  get size(): number {
    return this.#objects.size + this.#endpoints.size + this.#terminatingNamespaces.size;
  }

  /** Why each look-up that failed did so. */
  async unread(): Promise<Unknown[]> {
    return (await Promise.all(this.#objects.values())).flatMap(({ unread }) => unread ?? []);
  }

  async workloadOf(pod: Pod): Promise<Workload> {
    const [workload, terminating] = await Promise.all([this.#top(pod), this.isTerminating(pod.namespace)]);
    return terminating ? { ...workload, terminating } : workload;
  }

  /** Never rejects: a failure is in the result. */
  read(namespace: string, reference: Reference): Promise<Workload> {
    return getOrCreate(this.#objects, reference.uid, async () => {
      const unseen = { ...referenceTo(reference), namespace, selector: {} };
      const kind = { apiVersion: reference.apiVersion, plural: `${reference.kind.toLowerCase()}s` };
      try {
        const raw = await this.#requests.add(() => orAbsent(this.#client.get(objectPath(kind, unseen))));
        const workload = raw === undefined ? undefined : projectWorkload(raw);
        return workload?.uid === reference.uid ? workload : { ...unseen, terminating: true };
      } catch (error) {
        return { ...unseen, unread: unknownBecause(error) };
      }
    });
  }

  /** Never rejects: a failure is in the result. */
  listedBy(service: Named): Promise<Result<ReadonlySet<string>>> {
    return getOrCreate(this.#endpoints, service.uid, () =>
      this.#requests.add(() => readListedPods(this.#client, service)),
    );
  }

  async #top(pod: Pod): Promise<Workload> {
    const { namespace, controller } = pod;
    // A Node owns its static Pods, but a Service must only have an owner in its own namespace.
    if (!controller || controller.kind === 'Node') {
      return { ...podReference(pod), namespace, selector: stableLabels(pod.labels) };
    }
    if (!isBuiltIn(controller)) {
      const selector = filterLabels(
        stableLabels(pod.labels),
        (_, value) => value !== pod.name || value === controller.name,
      );
      return { ...controller, namespace, selector };
    }
    const child = await this.read(namespace, controller);
    const parent = child.generatedBy;
    if (!parent || child.terminating) return child;
    if (child.kind === 'Job' && parent.kind === 'CronJob' && isBuiltIn(parent)) {
      return { ...(await this.read(namespace, parent)), run: child };
    }
    if (child.kind !== 'ReplicaSet' && child.kind !== 'ReplicationController') return child;
    // These are one revision of their owner, which we may have no right to read.
    return isBuiltIn(parent) ? this.read(namespace, parent) : { ...parent, namespace, selector: child.selector };
  }

  /** If this cannot be read, the namespace is taken to stay: the server refuses a create in one that is going. */
  isTerminating(name: string): Promise<boolean> {
    return getOrCreate(this.#terminatingNamespaces, name, async () => {
      try {
        const raw = await orAbsent(this.#client.get(objectPath({ apiVersion: 'v1', plural: 'namespaces' }, { name })));
        return raw === undefined || Boolean(validate(namespaceState, raw).metadata.deletionTimestamp);
      } catch {
        return false;
      }
    });
  }
}
