import PQueue from 'p-queue';
import { RESOLVED } from '../api/problem.ts';
import { MANAGER } from '../consul-k8s/annotations.ts';
import type { Reference } from '../model/kubernetes/pod.ts';
import type { EventBody } from '../net/kube/bodies.ts';
import type { KubeClient } from '../net/kube/client.ts';
import { collectionPath } from '../net/kube/resource.ts';
import { pause, SYSTEM_CLOCK } from '../util/clock.ts';
import { digest } from '../util/digest.ts';
import { describeError, hasStatus } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { pacer } from '../util/retry.ts';
import { truncate } from '../util/text.ts';
import type { Metrics } from './metrics.ts';
import { wholeLines } from './whole-lines.ts';

const EVENTS = { apiVersion: 'v1', plural: 'events' };
const PER_SECOND = 25;
const MAX_WAITING = 1000;
const MAX_MESSAGE = 4096;
const DRAIN_MS = 1000;

export interface Notice {
  readonly object: Reference & { readonly namespace?: string };
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
  readonly annotations?: Readonly<Record<string, string>>;
  /** Notices of one occasion make one Event per object, even across a restart. */
  readonly occasion: string;
}

/** Sends Events at a bounded rate, away from the repairs. One that fails, or finds the queue full, is dropped. */
export class EventSender {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #dropped: Metrics['eventsDropped'];
  readonly #queue = new PQueue({ concurrency: 2 });
  readonly #pace = pacer(PER_SECOND, 1000);

  constructor(client: KubeClient, log: Logger, metrics: Metrics) {
    this.#client = client;
    this.#log = log;
    this.#dropped = metrics.eventsDropped;
  }

  send(notice: Notice): void {
    if (this.#queue.size >= MAX_WAITING) return this.#dropped.inc({ cause: 'overflow' });
    const time = new Date(SYSTEM_CLOCK.wall()).toISOString();
    this.#queue
      // When much clears at once, what is still wrong goes first.
      .add(() => this.#post(notice, time), { priority: notice.reason === RESOLVED.event ? -1 : 0 })
      .catch((error: unknown) => {
        // It was sent before, perhaps by an earlier process.
        if (hasStatus(error, 409)) return;
        // A finding often clears because its namespace is going.
        if (notice.reason === RESOLVED.event && hasStatus(error, 403, 404)) return;
        this.#dropped.inc({ cause: 'failed' });
        this.#log.warn(`dropped a ${notice.reason} Event: ${describeError(error)}`);
      });
  }

  async stop(): Promise<void> {
    await Promise.race([this.#queue.onIdle(), pause(DRAIN_MS)]);
    this.#queue.clear();
  }

  async #post({ object, type, reason, message, annotations, occasion }: Notice, time: string): Promise<void> {
    const hash = digest(`${object.uid} ${reason} ${occasion}`);
    // An owner's name can be any text, and an Event's cannot.
    const stem = object.name.slice(0, 200).replaceAll(/[^a-z0-9.-]/g, '-');
    const name = `${stem.replace(/[.-]+$/, '')}.${hash}`;
    await this.#pace();
    // Kubernetes keeps the Events of cluster-scoped objects in the default namespace.
    await this.#client.call('POST', collectionPath(EVENTS, object.namespace ?? 'default'), {
      body: {
        metadata: { name, annotations },
        involvedObject: object,
        type,
        reason,
        message: wholeLines(message, MAX_MESSAGE) || truncate(message, MAX_MESSAGE),
        source: { component: MANAGER },
        reportingComponent: MANAGER,
        firstTimestamp: time,
        lastTimestamp: time,
        count: 1,
      } satisfies EventBody,
    });
  }
}
