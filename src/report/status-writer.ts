import PQueue from 'p-queue';
import * as z from 'zod';
import { describeError, hasStatus, orAbsent } from '../util/errors.ts';
import { validate } from '../util/http.ts';
import type { Logger } from '../util/log.ts';
import { backoffMs } from '../util/retry.ts';
import type { KubeClient } from '../kube/client.ts';
import { MESH_HEALTHS, projectMeshHealth, type MeshHealth } from '../inputs/meshhealths.ts';
import { collectionPath, objectPath } from '../kube/resource.ts';
import { API_VERSION, KIND, ledgerSchema, statusSchema, type Condition, type Status } from '../model/meshhealth.ts';
import { buildStatus, type Snapshot } from './status.ts';

const HEARTBEAT_MS = 60_000;
const MIN_INTERVAL_MS = 1000;
/** Changes come in bursts, and one write can carry them all. */
const GATHER_MS = 100;

const storedObject = z.object({
  metadata: z.object({ resourceVersion: z.string() }),
  status: z
    .object({
      conditions: statusSchema.shape.conditions.catch([]),
      recentRepairs: statusSchema.shape.recentRepairs.catch([]),
      // No fallback: forgetting an unreadable ledger would refill the budget.
      ledger: ledgerSchema.prefault({}),
    })
    .prefault({ conditions: [], recentRepairs: [] }),
});

export interface StatusWriterOptions {
  readonly client: KubeClient;
  readonly name: string;
  readonly log: Logger;
  readonly snapshot: () => Snapshot;
  /** Called with a status that this process may not have written. */
  readonly onLoad: (status: Pick<Status, 'ledger' | 'recentRepairs'>) => void;
}

/** Owns the MeshHealth object: creates it, and writes its status when that has changed or a heartbeat is due. */
export class StatusWriter {
  /** As of our last read or write, which may be ahead of the informer. */
  object: MeshHealth | undefined;
  readonly #options: StatusWriterOptions;
  readonly #turns = new PQueue({ concurrency: 1 });
  #stored: { resourceVersion: string; conditions: readonly Condition[] } | undefined;
  #written = { content: '', at: 0 };
  #next: { timer: NodeJS.Timeout; at: number } | undefined;
  #failures = 0;
  #running = false;

  constructor(options: StatusWriterOptions) {
    this.#options = options;
    options.client.timeline.on('restored', () => {
      // Its generation may be ahead of the restored one, which would make its spec look newer.
      this.object = undefined;
      this.reload();
    });
  }

  async start(): Promise<void> {
    await this.#load();
    this.#running = true;
    this.#scheduleIn(MIN_INTERVAL_MS);
  }

  async stop(): Promise<void> {
    this.#running = false;
    clearTimeout(this.#next?.timer);
    // What is left unsaid matters to the next leader, but not enough to delay it with retries.
    await this.flush().catch(() => {});
  }

  /** Something may have changed. */
  touch(): void {
    if (this.#failures === 0) this.#scheduleIn(Math.max(GATHER_MS, this.#written.at + MIN_INTERVAL_MS - Date.now()));
  }

  /** Someone else changed or deleted the object. */
  reload(): void {
    void this.#turns.add(() => (this.#stored = undefined));
    this.touch();
  }

  /** Resolves once the status as it is now is stored. Rejects if anyone has written the object since we read it. */
  flush(): Promise<void> {
    return this.#turns.add(() => this.#write());
  }

  #scheduleIn(ms: number): void {
    const at = Date.now() + ms;
    if (!this.#running || (this.#next && this.#next.at <= at)) return;
    clearTimeout(this.#next?.timer);
    this.#next = { at, timer: setTimeout(() => void this.#tick(), ms) };
  }

  async #tick(): Promise<void> {
    this.#next = undefined;
    try {
      await this.flush();
      this.#failures = 0;
      this.#scheduleIn(this.#written.at + HEARTBEAT_MS - Date.now());
    } catch (error) {
      this.#options.log[hasStatus(error, 409) ? 'debug' : 'warn'](`cannot write the status: ${describeError(error)}`);
      this.#scheduleIn(backoffMs(++this.#failures, error));
    }
  }

  async #write(): Promise<void> {
    const { client, name, snapshot } = this.#options;
    const { resourceVersion, conditions } = this.#stored ?? (await this.#load());
    const { generation = 0, spec } = this.object ?? {};
    const status = buildStatus(snapshot(), { generation, suspended: spec?.suspend ?? false, conditions });
    const content = JSON.stringify(status, (key, value: unknown) =>
      /^(heartbeat|lastSuccess)$/.test(key) ? undefined : value,
    );
    if (content === this.#written.content && Date.now() - this.#written.at < HEARTBEAT_MS) return;
    const body = { apiVersion: API_VERSION, kind: KIND, metadata: { name, resourceVersion }, status };
    this.#stored = undefined;
    this.#remember(await client.call('PUT', `${objectPath(MESH_HEALTHS, { name })}/status`, { body }));
    this.#written = { content, at: Date.now() };
  }

  async #load(): Promise<{ resourceVersion: string; conditions: readonly Condition[] }> {
    const { client, name, onLoad } = this.#options;
    const body = { apiVersion: API_VERSION, kind: KIND, metadata: { name }, spec: {} };
    const raw =
      (await orAbsent(client.get(objectPath(MESH_HEALTHS, { name })))) ??
      (await client.call('POST', collectionPath(MESH_HEALTHS), { body }));
    onLoad(validate(storedObject, raw).status);
    this.#written = { ...this.#written, content: '' };
    return this.#remember(raw);
  }

  #remember(raw: unknown): { resourceVersion: string; conditions: readonly Condition[] } {
    const { metadata, status } = validate(storedObject, raw);
    this.#options.client.timeline.witness(MESH_HEALTHS.plural, metadata.resourceVersion);
    this.object = projectMeshHealth(raw);
    this.#stored = { resourceVersion: metadata.resourceVersion, conditions: status.conditions };
    return this.#stored;
  }
}
