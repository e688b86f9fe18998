import PQueue from 'p-queue';
import { MANAGER } from '../consul-k8s/annotations.ts';
import type { Reference } from '../model/kubernetes/pod.ts';
import type { EventBody } from '../net/kube/bodies.ts';
import type { KubeClient } from '../net/kube/client.ts';
import { collectionPath } from '../net/kube/resource.ts';
import { pause, wallTimestamp } from '../util/clock.ts';
import { digest } from '../util/digest.ts';
import { describeError, hasStatus } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { backoffMs, pacer } from '../util/retry.ts';
import { truncate } from '../util/text.ts';
import type { Metrics } from './metrics.ts';
import { wholeLines } from './whole-lines.ts';

const EVENTS = { apiVersion: 'v1', plural: 'events' };
const PER_SECOND = 25;
const MAX_MESSAGE = 4096;
const DRAIN_MS = 1000;

/**
 * In the order in which they are sent. A `cause` is a fault of the whole mesh, and a `copy` repeats a workload's Event
 * on one of its Pods. When much clears at once, what is still wrong goes first.
 */
const RANKS = ['cause', 'error', 'warning', 'copy', 'resolved'] as const;
export type Rank = (typeof RANKS)[number];

/** Of each rank. The rest are one for each finding, so only a storm of findings that come and go reaches their limit. */
const mostWaiting = (rank: Rank): number => (rank === 'copy' ? 1000 : 20_000);
const TRIES = 3;

export interface Notice {
  readonly rank: Rank;
  readonly object: Reference & { readonly namespace?: string };
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
  readonly annotations?: Readonly<Record<string, string>>;
  /** Notices of one occasion make one Event per object, even across a restart. */
  readonly occasion: string;
}

/** Sends Events at a bounded rate, away from the repairs. One that is refused, or finds its rank full, is dropped. */
export class EventSender {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #dropped: Metrics['eventsDropped'];
  readonly #queue = new PQueue({ concurrency: 2 });
  readonly #waiting = new Map<Rank, number>();
  readonly #pace = pacer(PER_SECOND, 1000);

  constructor(client: KubeClient, log: Logger, metrics: Metrics) {
    this.#client = client;
    this.#log = log;
    this.#dropped = metrics.eventsDropped;
  }

  send(notice: Notice): void {
    const { rank } = notice;
    const waiting = this.#waiting.get(rank) ?? 0;
    if (waiting >= mostWaiting(rank)) return this.#dropped.inc({ cause: 'overflow' });
    this.#waiting.set(rank, waiting + 1);
    const leave = (): unknown => this.#waiting.set(rank, (this.#waiting.get(rank) ?? 1) - 1);
    const time = wallTimestamp();
    this.#queue
      .add(() => this.#deliver(notice, time).finally(leave), { priority: -RANKS.indexOf(rank) })
      .catch((error: unknown) => {
        // It was sent before, perhaps by an earlier process.
        if (hasStatus(error, 409)) return;
        // A finding often clears because its namespace is going.
        if (rank === 'resolved' && hasStatus(error, 403, 404)) return;
        this.#dropped.inc({ cause: 'failed' });
        this.#log.warn(`dropped a ${notice.reason} Event: ${describeError(error)}`);
      });
  }

  async stop(): Promise<void> {
    await Promise.race([this.#queue.onIdle(), pause(DRAIN_MS)]);
    this.#queue.clear();
  }

  /** An API server that sheds load is waited for, which slows the whole queue. */
  async #deliver(notice: Notice, time: string): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#post(notice, time);
      } catch (error) {
        if (!hasStatus(error, 429, 503) || tries === TRIES) throw error;
        await pause(backoffMs(tries, error));
      }
    }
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
