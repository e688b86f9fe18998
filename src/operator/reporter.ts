import { describeSubject, type Subject } from '../api/finding.ts';
import { RESOLVED } from '../api/problem.ts';
import type { FindingEntry, MutedEntry, RepairReport } from '../engine/outlets.ts';
import type { Reference } from '../model/kubernetes/pod.ts';
import { SYSTEM_CLOCK, wallTimestamp } from '../util/clock.ts';
import { describeAge } from '../util/dates.ts';
import type { Logger } from '../util/log.ts';
import { printable } from '../util/text.ts';
import type { EventSender, Notice } from './events.ts';
import type { FindingStore } from './findings/store.ts';
import type { Metrics } from './metrics.ts';
import type { StatusWriter } from './status/writer.ts';

export interface Outlets {
  readonly store: FindingStore;
  readonly events: EventSender;
  readonly metrics: Metrics;
  readonly status: Pick<StatusWriter, 'touch' | 'reference'>;
  readonly log: Logger;
}

interface Announcement {
  readonly occasion: string;
  readonly objects: ReadonlySet<string | undefined>;
}

/** The Pods that got the Event of a workload's missing Service. */
interface Waiting {
  readonly since: string;
  readonly pods: readonly Reference[];
  readonly at: number;
}

/** A finding can close before its repair is reported, so who waited outlasts it. An open one is renewed each minute. */
const WAITING_KEPT_MS = 600_000;
const MAX_WAITING_PODS = 30;

/** Tells people: through the status, Events, metrics and the log. */
export class Reporter {
  readonly #outlets: Outlets;
  /** By queue key, then by finding. */
  readonly #announced = new Map<string, Map<string, Announcement>>();
  /** By subject, the least lately renewed first. */
  readonly #waiting = new Map<string, Waiting>();

  constructor(outlets: Outlets) {
    this.#outlets = outlets;
  }

  findings(key: string, entries: readonly FindingEntry[], muted?: readonly MutedEntry[]): void {
    const { store, status } = this.#outlets;
    store.post(key, entries, muted);
    status.touch();
    const before = this.#announced.get(key);
    const announced = entries
      .filter(({ announced }) => announced)
      .map((entry) => [entry.id, this.#announce(entry, before?.get(entry.id))] as const);
    for (const entry of entries)
      if (entry.announced && entry.finding.reason === 'ServiceMissing') this.#remember(entry);
    if (announced.length > 0) this.#announced.set(key, new Map(announced));
    else this.#announced.delete(key);
  }

  resolved({ id, finding: { reason, subject, since }, objects: [object] }: FindingEntry): void {
    const { store, status, log } = this.#outlets;
    const wall = SYSTEM_CLOCK.wall();
    const message = `${printable(describeSubject(subject))}: ${reason} has cleared, after ${describeAge(wall - Date.parse(since))}.`;
    log.info({ reason, subject }, message);
    store.recordResolved({ reason, subject, since, time: new Date(wall).toISOString() });
    const annotations = { [RESOLVED.annotation]: reason };
    this.#event(subject, object, {
      rank: 'resolved',
      type: 'Normal',
      reason: RESOLVED.event,
      message,
      annotations,
      occasion: `${id} ${since}`,
    });
    status.touch();
  }

  repair({ repair, subject, object, message: raw, event, outcome }: RepairReport): void {
    const message = printable(raw);
    const { store, metrics, status, log } = this.#outlets;
    const isWarning = outcome === 'failed' || outcome === 'unverified';
    const time = wallTimestamp();
    log[isWarning ? 'warn' : 'info']({ repair, subject, outcome }, `${describeSubject(subject)}: ${message}`);
    if (event) {
      const type = isWarning ? 'Warning' : 'Normal';
      const pods = event === 'ServiceCreated' ? this.#release(subject) : [];
      for (const target of [object, ...pods.filter(({ uid }) => uid !== object?.uid)])
        this.#event(subject, target, {
          rank: target === object ? 'error' : 'copy',
          type,
          reason: event,
          message,
          occasion: `${message} ${time}`,
        });
    }
    if (outcome) metrics.repairs.inc({ repair, outcome });
    if (outcome && outcome !== 'abandoned') store.recordRepair({ repair, subject, outcome, message, time });
    status.touch();
  }

  /** Speaks when a finding opens, when its hold changes, and to each Pod that joins it. */
  #announce({ id, finding, objects, blocks }: FindingEntry, before: Announcement | undefined): Announcement {
    const { reason, subject, message, advice, since, held } = finding;
    // A source that comes and goes is news for the Ready condition, and not for every finding. Nor is a hold's end.
    const passing = held === undefined || held === 'Settling' || held === 'SourceUnknown';
    const occasion = passing && before ? before.occasion : `${id} ${since} ${passing ? '' : held}`;
    const informed = occasion === before?.occasion ? before.objects : undefined;
    const headline = `${printable(describeSubject(subject))}: ${message}`;
    if (!informed) this.#outlets.log.warn({ reason, subject, held, advice }, headline);
    const notice = {
      type: 'Warning',
      reason,
      message: `${headline}${held ? ` Held: ${held}.` : ''}\n${advice}`,
      occasion,
    } as const;
    const targets = objects.length > 0 ? objects : [undefined];
    const rank = finding.severity === 'error' && (blocks ?? objects.length === 0) ? 'cause' : finding.severity;
    for (const [index, object] of targets.entries())
      if (!informed?.has(object?.uid)) this.#event(subject, object, { ...notice, rank: index === 0 ? rank : 'copy' });
    return { occasion, objects: new Set(targets.map((object) => object?.uid)) };
  }

  #remember({ finding: { subject, since }, objects }: FindingEntry): void {
    const [key, now] = [describeSubject(subject), SYSTEM_CLOCK.now()];
    const before = this.#waiting.get(key);
    const all = [...(before?.since === since ? before.pods : []), ...objects.filter(({ kind }) => kind === 'Pod')];
    const pods = [...new Map(all.map((pod) => [pod.uid, pod])).values()].slice(-MAX_WAITING_PODS);
    this.#waiting.delete(key);
    this.#waiting.set(key, { since, pods, at: now });
    for (const [old, { at }] of this.#waiting) {
      if (now - at < WAITING_KEPT_MS) break;
      this.#waiting.delete(old);
    }
  }

  #release(subject: Subject): readonly Reference[] {
    const key = describeSubject(subject);
    const pods = this.#waiting.get(key)?.pods ?? [];
    this.#waiting.delete(key);
    return pods;
  }

  #event({ namespace }: Subject, object: Reference | undefined, notice: Omit<Notice, 'object'>): void {
    const { events, status } = this.#outlets;
    const target = object ? { ...object, namespace } : status.reference;
    if (target) events.send({ ...notice, object: target });
  }
}
