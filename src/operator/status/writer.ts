import PQueue from 'p-queue';
import { isDeepStrictEqual } from 'node:util';
import { API_VERSION, KIND, type Condition, type Status } from '../../api/meshhealth.ts';
import type { Reference } from '../../model/kubernetes/pod.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { collectionPath, objectPath } from '../../net/kube/resource.ts';
import { isBefore } from '../../net/kube/timeline.ts';
import { replay } from '../../net/kube/watch.ts';
import {
  isSameSpec,
  MESH_HEALTHS,
  projectMeshHealth,
  projectStatus,
  type MeshHealth,
  type StoredStatus,
} from '../../sources/kubernetes/meshhealths.ts';
import { pause, SYSTEM_CLOCK } from '../../util/clock.ts';
import { valueAt } from '../../util/collections.ts';
import { describeError, hasStatus, isRefusal, orAbsent, type StatusError } from '../../util/errors.ts';
import type { Logger } from '../../util/log.ts';
import { backoffMs } from '../../util/retry.ts';
import type { Metrics } from '../metrics.ts';
import { ANOTHER_WRITER, buildStatus, STOPPED, type Snapshot, type StatusRefusal } from './status.ts';
import type { Suspension } from './suspension.ts';

const HEARTBEAT_MS = 60_000;
const MIN_INTERVAL_MS = 1000;
/** Changes come in bursts, and one write can carry them all. */
const GATHER_MS = 100;
/** Another operator at rest shows itself only by its heartbeat. */
const CONTESTED_MS = 2.5 * HEARTBEAT_MS;
/** Enough for a reconnection, or an election among Consul's servers. */
const PATIENCE_MS = 10_000;
/** A new leader has every key to evaluate, and may have Consul's catalog to poll. */
const TAKEOVER_MS = 60_000;

export interface StatusWriterOptions {
  readonly client: KubeClient;
  readonly name: string;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly snapshot: () => Snapshot;
  readonly suspension: Suspension;
  /** Called once the status is stored. */
  readonly onWritten: (snapshot: Snapshot, status: Status, owner: Reference) => void;
  /** Called with a status that this process may not have written. */
  readonly onLoad: (status: StoredStatus) => void;
}

interface Stored {
  readonly object: MeshHealth;
  readonly conditions: readonly Condition[];
  /** As the server has it. */
  readonly status: object;
  /** Tells one write of the status from another. */
  readonly signature: string;
}

/** Owns the MeshHealth object: creates it, and writes its status when that has changed or a heartbeat is due. */
export class StatusWriter {
  /** As of our last read or write, which may be ahead of the informer. */
  object: MeshHealth | undefined;
  /** The stored ledger has been taken in. */
  started = false;
  readonly #options: StatusWriterOptions;
  readonly #turns = new PQueue({ concurrency: 1 });
  /** Undefined when the object has to be read again. */
  #stored: Stored | undefined;
  /** As our last write left it. Undefined when we cannot be sure, as after a lost reply. */
  #ours: Stored | undefined;
  #written = { content: '', at: -Infinity };
  #contestedUntil = 0;
  /** Until when a provisional status is kept back. Undefined while it is not provisional. */
  #patientUntil: number | undefined;
  #next: { cancel: () => void; at: number } | undefined;
  #failures = 0;
  #running = false;

  constructor(options: StatusWriterOptions) {
    this.#options = options;
    options.client.timeline.on('restored', () => {
      // Its generation may be ahead of the restored one, which would make its spec look newer.
      this.object = this.#ours = undefined;
      this.notice(undefined);
    });
  }

  get reference(): Reference | undefined {
    return this.object && { apiVersion: API_VERSION, kind: KIND, name: this.object.name, uid: this.object.uid };
  }

  /** Rejects only on a refusal that no retry will fix. On abort it resolves, with `started` still false. */
  async start(signal: AbortSignal): Promise<void> {
    for (let failures = 1; !this.started && !signal.aborted; failures++) {
      try {
        await this.#options.suspension.load();
        const { status } = await this.#load();
        const age = SYSTEM_CLOCK.wall() - Date.parse(String(valueAt(status, ['heartbeat'])));
        this.#patientUntil = SYSTEM_CLOCK.now() + (age < CONTESTED_MS ? TAKEOVER_MS : 0);
        this.started = this.#running = true;
      } catch (error) {
        if (isRefusal(error) && !hasStatus(error, 408, 409, 429)) throw error;
        this.#failed(error);
        await pause(backoffMs(failures, error), signal);
      }
    }
    this.#scheduleIn(MIN_INTERVAL_MS);
  }

  async stop(): Promise<void> {
    this.#running = false;
    this.#next?.cancel();
    // What is left unsaid matters to the next leader, but not enough to delay it with retries.
    if (this.started) await this.flush().catch(() => {});
  }

  /** Something may have changed. */
  touch(): void {
    if (this.#failures > 0) return;
    this.#scheduleIn(Math.max(GATHER_MS, this.#written.at + MIN_INTERVAL_MS - SYSTEM_CLOCK.now()));
  }

  /** Takes the object as the watch has it, and reads it again unless that is only the echo of our own write. */
  notice(watched: MeshHealth | undefined): void {
    void this.#turns.add(() => {
      const { suspension } = this.#options;
      // Another object is for `#load`, which first asks how this one ended.
      if (watched && watched.uid === suspension.uid) suspension.seeIfNewer(watched);
      const known = this.#stored?.object;
      if (known && watched && isSameSpec(known, watched) && !isBefore(known.resourceVersion, watched.resourceVersion))
        return;
      this.#stored = undefined;
      this.touch();
    });
  }

  /** Resolves once the status as it is now is stored. Rejects if anyone has written the object since we read it. */
  flush(): Promise<void> {
    return this.#turns.add(() => this.#write());
  }

  #scheduleIn(ms: number): void {
    const at = SYSTEM_CLOCK.now() + ms;
    if (!this.#running || (this.#next && this.#next.at <= at)) return;
    this.#next?.cancel();
    this.#next = { at, cancel: SYSTEM_CLOCK.after(ms, () => void this.#tick()) };
  }

  async #tick(): Promise<void> {
    this.#next = undefined;
    try {
      await this.flush();
      this.#failures = 0;
      this.#options.metrics.statusFault('failing', false);
      this.#scheduleIn(Math.max(this.#written.at + HEARTBEAT_MS - SYSTEM_CLOCK.now(), MIN_INTERVAL_MS));
    } catch (error) {
      this.#failed(error);
      this.#scheduleIn(backoffMs(++this.#failures, error));
    }
  }

  #failed(error: unknown): void {
    const { log, metrics } = this.#options;
    log[hasStatus(error, 409) ? 'debug' : 'warn'](`cannot write the status: ${describeError(error)}`);
    metrics.statusFault('failing', true);
  }

  async #write(): Promise<void> {
    const { log, metrics, suspension } = this.#options;
    const { object, conditions, status } = this.#stored ?? (await this.#load());
    await suspension.keep();
    const contested = SYSTEM_CLOCK.now() < this.#contestedUntil;
    metrics.statusFault('contested', contested);
    const snapshot = this.#options.snapshot();
    const stored = { ...object, suspended: suspension.suspended, conditions, contested };
    const whole = buildStatus(snapshot, stored);
    if (this.#keepsBack(snapshot, conditions)) {
      this.#scheduleIn(MIN_INTERVAL_MS);
      // A removal waits for its charge to be stored.
      const { removals } = whole.ledger;
      if (!isDeepStrictEqual(JSON.parse(JSON.stringify(removals)), valueAt(status, ['ledger', 'removals'])))
        await this.#put({ ...status, ledger: whole.ledger }, object);
      return;
    }
    // The conditions' times follow what is stored, which after a refusal is not this.
    const content = JSON.stringify(whole, (key, value: unknown) =>
      /^(heartbeat|lastSuccess|lastTransitionTime)$/.test(key) ? undefined : value,
    );
    if (content === this.#written.content && SYSTEM_CLOCK.now() - this.#written.at < HEARTBEAT_MS) return;

    let refusal: StatusRefusal | undefined;
    for (;;) {
      try {
        await this.#put(refusal ? buildStatus(snapshot, stored, refusal) : whole, object);
        break;
      } catch (error) {
        if (!refusesContent(error) || refusal?.bare) throw error;
        refusal = { message: error.message, bare: refusal !== undefined };
      }
    }
    if (refusal) log.warn(`wrote a smaller status, since the whole was refused: ${describeError(refusal.message)}`);
    metrics.statusFault('refused', refusal !== undefined);
    this.#written = { content, at: SYSTEM_CLOCK.now() };
    if (this.reference) this.#options.onWritten(snapshot, whole, this.reference);
  }

  /** A status that was whole stands for a little longer, so that a moment's doubt changes no condition. */
  #keepsBack({ provisional }: Snapshot, conditions: readonly Condition[]): boolean {
    const now = SYSTEM_CLOCK.now();
    this.#patientUntil = provisional ? (this.#patientUntil ?? now + PATIENCE_MS) : undefined;
    const wasWhole =
      conditions.length > 0 &&
      conditions.every(({ type, status }) => (type === 'Ready' ? status === 'True' : status !== 'Unknown'));
    return wasWhole && now < (this.#patientUntil ?? 0);
  }

  async #put(status: Partial<Status>, { name, resourceVersion }: MeshHealth): Promise<void> {
    const body = { apiVersion: API_VERSION, kind: KIND, metadata: { name, resourceVersion }, status };
    this.#stored = undefined;
    try {
      const path = `${objectPath(MESH_HEALTHS, { name })}/status`;
      this.#ours = this.#remember(await this.#options.client.call('PUT', path, { body }));
    } catch (error) {
      if (!isRefusal(error)) this.#ours = undefined;
      throw error;
    }
  }

  async #load(): Promise<Stored> {
    const { name, log, onLoad } = this.#options;
    const { raw, status } = await this.#readOrCreate();
    const stored = this.#remember(raw);
    onLoad(projectStatus({ status }));
    const changed = this.#ours?.object.uid === stored.object.uid && this.#ours.signature !== stored.signature;
    // With no election, the replica before us may stop after we have started.
    const overwritten = changed && !stored.conditions.some(({ reason }) => reason === STOPPED);
    if (overwritten) {
      if (SYSTEM_CLOCK.now() >= this.#contestedUntil)
        log.warn(`something else writes the status of MeshHealth ${name}`);
      this.#contestedUntil = SYSTEM_CLOCK.now() + CONTESTED_MS;
    }
    // Two operators that each say so already would otherwise take turns without end.
    const saysSo = overwritten && stored.conditions.some(({ reason }) => reason === ANOTHER_WRITER);
    if (!saysSo) this.#written = { ...this.#written, content: '' };
    return stored;
  }

  /** A new object goes on from the last: its suspension stands, and `status` is the last that any of them had. */
  async #readOrCreate(): Promise<{ raw: unknown; status: unknown }> {
    const { client, name, suspension } = this.#options;
    const read = (): Promise<unknown> => orAbsent(client.get(objectPath(MESH_HEALTHS, { name })));
    let raw = await read();
    let status = valueAt(raw, ['status']);
    const uid = valueAt(raw, ['metadata', 'uid']);
    if (suspension.uid === undefined ? status !== undefined : uid === suspension.uid) return { raw, status };

    await replay({ client, resource: MESH_HEALTHS, query: { fieldSelector: `metadata.name=${name}` } }, (past) => {
      suspension.seeIfNewer(projectMeshHealth(past));
      status = valueAt(past, ['status']) ?? status;
    });
    const body = { apiVersion: API_VERSION, kind: KIND, metadata: { name }, spec: { suspend: suspension.suspended } };
    raw = (await read()) ?? (await client.call('POST', collectionPath(MESH_HEALTHS), { body }));
    return { raw, status: valueAt(raw, ['status']) ?? status };
  }

  #remember(raw: unknown): Stored {
    const object = projectMeshHealth(raw);
    this.#options.client.timeline.witness(MESH_HEALTHS.plural, object.resourceVersion);
    // Only fields that every CRD has, since a change of CRD prunes the others.
    const signed = ['heartbeat', 'conditions', 'counts', 'findings'].map((field) => valueAt(raw, ['status', field]));
    this.object = object;
    this.#options.suspension.see(object);
    const status = Object.assign({}, valueAt(raw, ['status']));
    this.#stored = { object, conditions: projectStatus(raw).conditions, status, signature: JSON.stringify(signed) };
    return this.#stored;
  }
}

/** A schema, an admission rule or a limit on size. etcd's limit comes as a 500. */
function refusesContent(error: unknown): error is StatusError {
  const tooLarge = hasStatus(error, 500) && /too large|larger than/.test(describeError(error));
  return tooLarge || hasStatus(error, 400, 403, 413, 422);
}
