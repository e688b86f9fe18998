import { EventEmitter } from 'node:events';
import { unknownReasons } from '../api/approval.ts';
import type { Approval, ControlPlaneState, Spec, SpecSilence, StoredLedger, Unchecked } from '../api/meshhealth.ts';
import type { RepairName } from '../api/problem.ts';
import { REASONS } from '../checks/index.ts';
import type { FindingEntry, MutedEntry, RepairReport } from '../engine/outlets.ts';
import type { Scope } from '../model/kubernetes/scope.ts';
import type { KubeClient } from '../net/kube/client.ts';
import { Informer } from '../net/kube/informer.ts';
import { isSameSpec, MESH_HEALTHS, type MeshHealth } from '../sources/kubernetes/meshhealths.ts';
import { deadline, SYSTEM_CLOCK } from '../util/clock.ts';
import { unique } from '../util/collections.ts';
import { describeError } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { known, unknown, type Result } from '../util/result.ts';
import type { SourceStatus } from '../util/source-status.ts';
import { Store } from '../util/store.ts';
import { EventSender } from './events.ts';
import { FindingStore } from './findings/store.ts';
import { FindingWriter } from './findings/writer.ts';
import type { Metrics } from './metrics.ts';
import { Reporter } from './reporter.ts';
import { sourceStates, type Snapshot } from './status/status.ts';
import { markStatusStopped } from './status/stopped.ts';
import { summaryOf, SummaryWriter } from './status/summary.ts';
import { Suspension } from './status/suspension.ts';
import { StatusWriter } from './status/writer.ts';

/** Inside the Pod's grace period, with the wait for a successor. */
const MARKING_MS = 9000;

/** What the report needs of the engine's ledger. */
export interface ReportLedger {
  absorb(stored: StoredLedger): void;
  cap(approvals: readonly Approval[]): Approval[];
  dropUnclaimed(): void;
  toStored(open: readonly (readonly [id: string, time: number])[]): StoredLedger;
}

export interface ReportOptions {
  readonly client: KubeClient;
  /** Of the MeshHealth object. */
  readonly name: string;
  /** The operator's own, for the findings that have no other. */
  readonly namespace: string;
  readonly scope: Scope;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly ledger: ReportLedger;
  readonly repairs: readonly RepairName[];
  readonly hasConsul: boolean;
  /** The report's own `status` counts whether or not it is listed. */
  readonly sources: () => readonly SourceStatus[];
  /** Every key has had a pass since its sources became known. */
  readonly evaluated: () => boolean;
  /** The reasons that are not looked for. */
  readonly unchecked: () => readonly Unchecked[];
  /** What the operator does without, for Ready's message. Call `touch` when they change. */
  readonly notes: () => readonly string[];
  readonly controlPlane?: () => ControlPlaneState;
  /** Ends the retries of `start`. */
  readonly stop: AbortSignal;
}

/** Our own MeshHealth object: reads its spec, and tells people through its status, MeshFindings, Events and the log. */
export class Report extends EventEmitter<{ spec: [] }> {
  /** Of the watch on the object. */
  readonly status: SourceStatus;
  readonly #options: ReportOptions;
  readonly #watched = new Store<MeshHealth>();
  readonly #informer: Informer<MeshHealth>;
  readonly #store = new FindingStore();
  readonly #suspension: Suspension;
  readonly #writer: StatusWriter;
  readonly #summary: SummaryWriter;
  readonly #findingWriter: FindingWriter;
  readonly #events: EventSender;
  readonly #reporter: Reporter;
  #lastWatched: MeshHealth | undefined;

  constructor(options: ReportOptions) {
    super();
    const { client, name, log, metrics, ledger } = options;
    this.#options = options;
    const query = { fieldSelector: `metadata.name=${name}` };
    this.#informer = new Informer({ client, resource: MESH_HEALTHS, store: this.#watched, query, log });
    this.status = this.#informer.status;
    this.#events = new EventSender(client, log, metrics);
    this.#suspension = new Suspension(client, options.namespace, name);
    this.#summary = new SummaryWriter(client, name, () => this.#writer.touch());
    this.#writer = new StatusWriter({
      client,
      name,
      log,
      metrics,
      snapshot: () => this.#snapshot(),
      suspension: this.#suspension,
      onWritten: (snapshot, status, owner) => this.#summary.write(summaryOf(snapshot, status, options.scope), owner),
      onLoad: (stored) => {
        ledger.absorb(stored.ledger);
        if (this.#store.recentRepairs.length === 0) this.#store.recentRepairs = stored.recentRepairs;
        if (this.#store.recentlyResolved.length === 0) this.#store.recentlyResolved = stored.recentlyResolved ?? [];
        this.emit('spec');
      },
    });
    this.#findingWriter = new FindingWriter({
      ...options,
      owner: () => this.#writer.reference,
      entries: () => this.#store.entries(),
      complete: () => this.#isComplete(),
      onNotes: () => this.#writer.touch(),
    });
    this.#reporter = new Reporter({ store: this.#store, events: this.#events, status: this.#writer, metrics, log });
    this.#watched.on('change', () => {
      const watched = this.#watched.get('', name);
      const changed = !isSameSpec(watched, this.#lastWatched);
      this.#lastWatched = watched;
      this.#writer.notice(watched);
      if (!changed) return;
      for (const error of [...(watched?.specErrors ?? []), ...this.#specNotes()])
        log.warn(`MeshHealth ${name}: ${error}`);
      this.emit('spec');
    });
    this.status.on('change', () => {
      this.touch();
      this.emit('spec');
    });
  }

  /** Follows the object until the signal aborts. A standby does this too. */
  watch(signal: AbortSignal): Promise<void> {
    return this.#informer.run(signal);
  }

  /**
   * Makes this replica the writer. Resolves once the ledger is loaded, so that no pass runs on a fresh budget, or on
   * `stop`. It retries whatever is not a refusal.
   */
  async start(): Promise<void> {
    await this.#writer.start(this.#options.stop);
    if (this.#writer.started) this.#findingWriter.start();
  }

  async stop(): Promise<void> {
    this.#findingWriter.stop();
    await Promise.all([this.#writer.stop(), this.#events.stop()]);
  }

  /** After `stop`, when no replica takes over. With `findings`, the MeshFindings say so too. */
  async markStopped({ findings }: { findings: boolean }): Promise<void> {
    const { client, name, log } = this.#options;
    const signal = deadline(MARKING_MS);
    try {
      await markStatusStopped(client, name, signal);
      await this.#summary.markStopped(signal);
      if (findings) await this.#findingWriter.markStopped(signal);
    } catch (error) {
      log.warn(`cannot say that the operator has stopped: ${describeError(error)}`);
    }
  }

  /** The newest spec that we have seen, whether through the watch or in the reply to a status write. */
  spec(): Result<Spec> {
    const { name, ledger } = this.#options;
    const { failure } = this.status;
    const watched = this.#watched.get('', name);
    if (failure || !watched) return unknown(`meshhealths: ${failure?.why ?? `${name} does not exist yet`}`);
    if (!this.#writer.started) return unknown('meshhealths: the ledger is not loaded');
    if (watched.uid !== this.#suspension.uid) return unknown(`meshhealths: ${name} has just been replaced`);
    const { suspend, approvals } = this.#newest(watched).spec;
    return known({ suspend: suspend || this.#suspension.suspended, approvals: ledger.cap(approvals) });
  }

  silences(): readonly SpecSilence[] {
    return (this.#lastWatched ?? this.#writer.object)?.spec.silences ?? [];
  }

  /** Resolves once the ledger as it is now is stored. */
  persist(): Promise<void> {
    return this.#writer.flush();
  }

  /** Replaces all that one key has to say. */
  findings(key: string, entries: readonly FindingEntry[], muted?: readonly MutedEntry[]): void {
    this.#reporter.findings(key, entries, muted);
    this.#findingWriter.touch();
  }

  resolved(entry: FindingEntry): void {
    this.#reporter.resolved(entry);
  }

  repair(report: RepairReport): void {
    this.#reporter.repair(report);
  }

  /** Something that the status shows may have changed. */
  touch(): void {
    this.#writer.touch();
    this.#findingWriter.touch();
  }

  openEntries(): FindingEntry[] {
    return this.#store.openEntries();
  }

  silencedEntries(): MutedEntry[] {
    return this.#store.muted().filter(({ hiddenBy }) => !hiddenBy);
  }

  #specNotes(): string[] {
    const { approvals = [], silences = [] } = this.#lastWatched?.spec ?? {};
    return [...unknownReasons(approvals, REASONS), ...unknownReasons(silences, REASONS, 'A silence')];
  }

  #newest(watched: MeshHealth): MeshHealth {
    const read = this.#writer.object;
    return read?.uid === watched.uid && read.generation > watched.generation ? read : watched;
  }

  /** An absent finding is a resolved one. */
  #isComplete(): boolean {
    return this.#options.evaluated() && [...this.#options.sources(), this.status].every(({ failure }) => !failure);
  }

  #snapshot(): Snapshot {
    const { ledger, repairs, hasConsul, unchecked } = this.#options;
    const sources = unique([...this.#options.sources(), this.status]);
    const evaluated = this.#isComplete();
    // Each approval claims its own first sight before the rest is dropped.
    if (this.spec().known && evaluated) ledger.dropUnclaimed();
    const entries = this.#store.entries();
    const heldFirst = entries
      .filter(({ open }) => open)
      .toSorted((a, b) => Number(!a.finding.held) - Number(!b.finding.held));
    return {
      now: SYSTEM_CLOCK.wall(),
      entries,
      muted: this.#store.muted(),
      controlPlane: this.#options.controlPlane?.(),
      sources: sourceStates(sources),
      evaluated,
      provisional: !evaluated && sources.every(({ failure, mayPass }) => !failure || mayPass),
      unchecked: unchecked(),
      notes: [
        ...this.#specNotes(),
        ...this.#suspension.notes,
        ...this.#findingWriter.notes,
        ...this.#options.notes(),
        ...(this.#summary.note ? [this.#summary.note] : []),
      ],
      hasConsul,
      repairs,
      recentRepairs: this.#store.recentRepairs,
      recentlyResolved: this.#store.recentlyResolved,
      ledger: ledger.toStored(heldFirst.map(({ id, finding }) => [id, Date.parse(finding.since)])),
    };
  }
}
