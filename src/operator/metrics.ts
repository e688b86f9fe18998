// The only module that imports prom-client.
import { collectDefaultMetrics, Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { OUTCOMES } from '../api/meshhealth.ts';
import { REPAIRS, type RepairName } from '../api/problem.ts';
import type { FindingEntry, Measuring, MutedEntry, QueueReading } from '../engine/outlets.ts';
import { MEMBER_STATUSES, type Member } from '../model/consul/catalog.ts';
import type { SourceState } from './status/status.ts';

/** What the gauges show. It is read at each scrape, so no gauge can go stale. */
export interface Readings {
  readonly entries: readonly FindingEntry[];
  readonly silenced?: readonly MutedEntry[];
  readonly sources: readonly SourceState[];
  readonly members: readonly Member[] | undefined;
  readonly leader: { readonly name: string; readonly leading: boolean };
  readonly queue: QueueReading;
}

/** The labels of controller-runtime's work queue metrics, so that existing dashboards apply. */
const QUEUE_LABELS = { name: 'meshhealth', controller: 'meshhealth' } as const;
const QUEUE_BUCKETS = exponentialBuckets(1e-8, 10, 12);

/** The status is not being written, is written only in a smaller form, or has another writer. */
const STATUS_FAULTS = ['failing', 'refused', 'contested'] as const;

export class Metrics implements Measuring {
  readonly #registry = new Registry();

  readonly repairs = this.#counter('meshhealth_repairs_total', 'Repairs, by how they ended.', ['repair', 'outcome']);
  readonly #repairLatency = this.#histogram(
    'meshhealth_repair_latency_seconds',
    'From first sight of a problem to the write that repairs it.',
    ['repair'],
    [0.05, 0.25, 1, 5, 7.5, 10, 20, 30, 60, 120, 300, 900],
  );
  readonly servicesDeleted = this.#counter('meshhealth_services_deleted_total', 'Services deleted by anyone else.', [
    'namespace',
  ]);
  readonly eventsDropped = this.#counter('meshhealth_events_dropped_total', 'Events that were not stored.', ['cause']);
  readonly #reconciles = this.#counter('meshhealth_reconcile_total', 'Passes over one queue key.', ['result']);
  readonly #reconcileTime = this.#histogram(
    'meshhealth_reconcile_time_seconds',
    'How long a pass takes.',
    [],
    exponentialBuckets(0.005, 2.5, 11),
  );
  readonly requests = this.#counter('rest_client_requests_total', 'Requests to Kubernetes.', [
    'code',
    'method',
    'host',
  ]);
  readonly #queueAdds = this.#counter('workqueue_adds_total', 'Keys added.', ['name', 'controller']);
  readonly #queueRetries = this.#counter('workqueue_retries_total', 'Keys added again after an error.', [
    'name',
    'controller',
  ]);
  readonly #queueWait = this.#histogram(
    'workqueue_queue_duration_seconds',
    'How long a key waits.',
    ['name', 'controller'],
    QUEUE_BUCKETS,
  );
  readonly #queueWork = this.#histogram(
    'workqueue_work_duration_seconds',
    'How long a key runs.',
    ['name', 'controller'],
    QUEUE_BUCKETS,
  );

  readonly #findings = this.#gauge('meshhealth_findings', 'Findings that have settled.', [
    'reason',
    'severity',
    'namespace',
  ]);
  readonly #held = this.#gauge('meshhealth_findings_held', 'Settled findings whose repair is held.', [
    'reason',
    'held',
  ]);
  readonly #servicesLost = this.#gauge('meshhealth_services_lost', 'Workloads whose running Pods have no Service.', [
    'namespace',
  ]);
  readonly #silenced = this.#gauge('meshhealth_findings_silenced', 'Settled findings that are silenced.', [
    'reason',
    'namespace',
  ]);
  readonly #members = this.#gauge('meshhealth_members', "Gossip members, as Consul's servers see them.", ['status']);
  readonly #sourceUp = this.#gauge('meshhealth_source_up', '1 if the source can be read in full.', ['source']);
  readonly #sourceSuccess = this.#gauge('meshhealth_source_last_success_timestamp_seconds', 'When it was last read.', [
    'source',
  ]);
  readonly #statusFaults = this.#gauge('meshhealth_status_fault', '1 while the status cannot be relied on.', ['cause']);
  readonly #leading = this.#gauge('leader_election_master_status', '1 on the replica that acts.', ['name']);
  readonly #queueDepth = this.#gauge('workqueue_depth', 'Keys waiting.', ['name', 'controller']);
  readonly #unfinished = this.#gauge('workqueue_unfinished_work_seconds', 'Total age of the running passes.', [
    'name',
    'controller',
  ]);
  readonly #longest = this.#gauge('workqueue_longest_running_processor_seconds', 'Age of the oldest running pass.', [
    'name',
    'controller',
  ]);
  readonly #readAfresh = [
    this.#findings,
    this.#held,
    this.#servicesLost,
    this.#silenced,
    this.#members,
    this.#sourceUp,
    this.#sourceSuccess,
  ];

  constructor() {
    // The default precision would wake an idle process a hundred times a second.
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 500 });
    // increase() misses the first step of a counter that appears already above zero.
    for (const repair of REPAIRS) for (const outcome of OUTCOMES) this.repairs.inc({ repair, outcome }, 0);
    this.#queueRetries.inc(QUEUE_LABELS, 0);
    for (const cause of ['overflow', 'failed']) this.eventsDropped.inc({ cause }, 0);
    for (const cause of STATUS_FAULTS) this.statusFault(cause, false);
  }

  queued(): void {
    this.#queueAdds.inc(QUEUE_LABELS);
  }

  passed(waitSeconds: number, workSeconds: number, failed: boolean): void {
    this.#queueWait.observe(QUEUE_LABELS, waitSeconds);
    this.#queueWork.observe(QUEUE_LABELS, workSeconds);
    this.#reconcileTime.observe(workSeconds);
    this.#reconciles.inc({ result: failed ? 'error' : 'success' });
    if (failed) this.#queueRetries.inc(QUEUE_LABELS);
  }

  repaired(repair: RepairName, seconds: number): void {
    this.#repairLatency.observe({ repair }, seconds);
  }

  statusFault(cause: (typeof STATUS_FAULTS)[number], present: boolean): void {
    this.#statusFaults.set({ cause }, Number(present));
  }

  async render({
    entries,
    silenced = [],
    sources,
    members,
    leader,
    queue,
  }: Readings): Promise<{ contentType: string; text: string }> {
    // A series that is not set again must go, or it would keep an alert firing.
    for (const gauge of this.#readAfresh) gauge.reset();
    for (const { finding, serviceLost } of entries)
      if (serviceLost) this.#servicesLost.inc({ namespace: finding.subject.namespace ?? '' });
    for (const { reason, namespace = '' } of silenced) this.#silenced.inc({ reason, namespace });
    // With none, each still has a series, so that a sum is zero and not absent.
    if (!entries.some(({ serviceLost }) => serviceLost)) this.#servicesLost.set(0);
    if (silenced.length === 0) this.#silenced.set(0);
    for (const { reason, severity, subject, held } of entries.map(({ finding }) => finding)) {
      this.#findings.inc({ reason, severity, namespace: subject.namespace ?? '' });
      if (held) this.#held.inc({ reason, held });
    }
    for (const status of members ? MEMBER_STATUSES.slice(1) : []) {
      this.#members.set({ status }, members?.filter((member) => member.status === status).length ?? 0);
    }
    for (const { name: source, failure, lastSuccess = 0 } of sources) {
      this.#sourceUp.set({ source }, Number(failure === undefined));
      this.#sourceSuccess.set({ source }, lastSuccess / 1000);
    }
    this.#leading.set({ name: leader.name }, Number(leader.leading));
    this.#queueDepth.set(QUEUE_LABELS, queue.depth);
    this.#unfinished.set(
      QUEUE_LABELS,
      queue.runningSeconds.reduce((sum, seconds) => sum + seconds, 0),
    );
    this.#longest.set(QUEUE_LABELS, Math.max(0, ...queue.runningSeconds));
    return { contentType: this.#registry.contentType, text: await this.#registry.metrics() };
  }

  #counter<L extends string>(name: string, help: string, labelNames: readonly L[]): Counter<L> {
    return new Counter({ name, help, labelNames, registers: [this.#registry] });
  }

  #gauge<L extends string>(name: string, help: string, labelNames: readonly L[]): Gauge<L> {
    return new Gauge({ name, help, labelNames, registers: [this.#registry] });
  }

  #histogram<L extends string>(name: string, help: string, labelNames: readonly L[], buckets: number[]): Histogram<L> {
    return new Histogram({ name, help, labelNames, buckets, registers: [this.#registry] });
  }
}
