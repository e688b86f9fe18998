// Leader election, which the library lacks. The timings and the record are client-go's.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import * as z from 'zod';
import { machineTime, pause, SYSTEM_CLOCK, wallTimestamp } from '../../util/clock.ts';
import { describeError, hasStatus, orAbsent } from '../../util/errors.ts';
import { validate } from '../http.ts';
import type { Logger } from '../../util/log.ts';
import type { LeaseBody } from './bodies.ts';
import type { KubeClient } from './client.ts';
import { collectionPath, objectPath, optional } from './resource.ts';
import { isBefore } from './timeline.ts';

export const LEASES = { apiVersion: 'coordination.k8s.io/v1', plural: 'leases' };

const DURATION_SECONDS = 15;
const RENEW_DEADLINE_MS = 10_000;
const RETRY_MS = 2000;
/** Short enough for a second try before the renew deadline. */
const CALL = { deadlineMs: 3000 };

const leaseRecord = z.object({
  metadata: z.looseObject({ resourceVersion: z.string() }),
  spec: z.object({
    holderIdentity: optional(z.string(), ''),
    leaseDurationSeconds: optional(z.number(), DURATION_SECONDS),
    leaseTransitions: optional(z.number(), 0),
    acquireTime: optional(z.string().optional(), undefined),
  }),
});
type LeaseRecord = z.infer<typeof leaseRecord>;

export interface LeaseName {
  readonly namespace: string;
  readonly name: string;
}

export class Lease {
  readonly #client: KubeClient;
  readonly #name: LeaseName;
  readonly #log: Logger;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  /** When we first saw the record as it is now. Its own times are by another machine's clock. */
  #seen = { resourceVersion: '', at: 0, restored: false };
  /** The record as our last write left it, which spares a renewal its read. */
  #stored: LeaseRecord | undefined;
  /** When our last successful renewal was sent. */
  #renewed: { monotonic: number; wall: number } | undefined;

  constructor(client: KubeClient, name: LeaseName, log: Logger) {
    this.#client = client;
    this.#name = name;
    this.#log = log;
  }

  /** Goes by the clocks alone, so it is false at once in a process that wakes from a freeze. */
  get held(): boolean {
    // The monotonic clock stands still while a machine is suspended.
    return this.#renewable && machineTime() - (this.#renewed?.wall ?? 0) < RENEW_DEADLINE_MS;
  }

  /** A step of the wall clock looks like a suspension. A renewal tells them apart: it fails if another has led since. */
  get #renewable(): boolean {
    return SYSTEM_CLOCK.now() - (this.#renewed?.monotonic ?? -Infinity) < RENEW_DEADLINE_MS;
  }

  /** Resolves when the Lease is ours, or on abort. */
  async acquire(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const expiresInMs = await this.#tryAcquire().catch((error: unknown) => this.#warn('acquire', error));
      if (this.held) return;
      await pause(Math.min(RETRY_MS * (0.8 + Math.random() / 5), expiresInMs ?? Infinity), signal);
    }
  }

  /** Resolves when the Lease is lost, or on abort. Once lost it is never taken again: our memory may be out of date. */
  async keep(signal: AbortSignal): Promise<void> {
    for (;;) {
      await pause(RETRY_MS, signal);
      if (signal.aborted || !this.#renewable) break;
      await this.#whileOurs((record) => this.#claim(record)).catch((error: unknown) => this.#warn('renew', error));
    }
  }

  /** Lets a standby take over without waiting for the Lease to expire. */
  async release(): Promise<void> {
    await this.#whileOurs(async ({ metadata, spec }) => {
      this.#renewed = undefined;
      await this.#store(metadata, { ...spec, holderIdentity: '', leaseDurationSeconds: 1 });
    }).catch((error: unknown) => this.#warn('release', error));
  }

  /** Releases the Lease, and takes it back if no standby has taken it in two of its tries. `held` then says which. */
  async handOver(): Promise<void> {
    await this.release();
    try {
      const until = SYSTEM_CLOCK.now() + 2.5 * RETRY_MS;
      for (;;) {
        const record = await this.#read();
        if (record && !['', this.#identity].includes(record.spec.holderIdentity)) return;
        if (SYSTEM_CLOCK.now() >= until) return await this.#claim(record);
        await pause(RETRY_MS / 4);
      }
    } catch (error) {
      this.#warn('take back', error);
    }
  }

  /** Resolves with how long another holder's Lease has to run. */
  async #tryAcquire(): Promise<number | undefined> {
    const record = await this.#read();
    if (record && record.metadata.resourceVersion !== this.#seen.resourceVersion) {
      const { resourceVersion } = record.metadata;
      const restored = isBefore(resourceVersion, this.#seen.resourceVersion);
      this.#seen = { resourceVersion, at: SYSTEM_CLOCK.now(), restored };
    }
    // A Lease that was deleted, or put back from a backup, may still have a holder who is about to notice.
    const spec = this.#seen.restored ? undefined : record?.spec;
    const taken = spec ? !['', this.#identity].includes(spec.holderIdentity) : this.#seen.at > 0;
    const left = this.#seen.at + (spec?.leaseDurationSeconds ?? DURATION_SECONDS) * 1000 - SYSTEM_CLOCK.now();
    if (taken && left > 0) return left;
    await this.#claim(record);
    return undefined;
  }

  async #whileOurs(change: (record: LeaseRecord) => Promise<void>): Promise<void> {
    if (!this.#renewable) return;
    const record = this.#stored ?? (await this.#read());
    if (this.#renewable && record?.spec.holderIdentity === this.#identity) await change(record);
    else this.#renewed = undefined;
  }

  async #claim(record: LeaseRecord | undefined): Promise<void> {
    const sent = { monotonic: SYSTEM_CLOCK.now(), wall: machineTime() };
    // The field needs microseconds.
    const now = wallTimestamp().replace('Z', '000Z');
    const ours = record?.spec.holderIdentity === this.#identity;
    await this.#store(record?.metadata, {
      holderIdentity: this.#identity,
      leaseDurationSeconds: DURATION_SECONDS,
      leaseTransitions: record ? record.spec.leaseTransitions + Number(!ours) : 0,
      acquireTime: ours ? record.spec.acquireTime : now,
      renewTime: now,
    });
    this.#renewed = sent;
  }

  async #read(): Promise<LeaseRecord | undefined> {
    const raw = await orAbsent(this.#client.get(objectPath(LEASES, this.#name), CALL));
    return raw === undefined ? undefined : this.#parse(raw);
  }

  /** The resourceVersion in `metadata` makes the server refuse all but one of several contenders. */
  async #store(metadata: LeaseRecord['metadata'] | undefined, spec: LeaseBody['spec']): Promise<void> {
    const body: LeaseBody = { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata: metadata ?? this.#name, spec };
    const [method, path] = metadata
      ? (['PUT', objectPath(LEASES, this.#name)] as const)
      : (['POST', collectionPath(LEASES, this.#name.namespace)] as const);
    this.#stored = undefined;
    this.#stored = this.#parse(await this.#client.call(method, path, { ...CALL, body }));
  }

  #parse(raw: unknown): LeaseRecord {
    const record = validate(leaseRecord, raw);
    this.#client.timeline.witness(LEASES.plural, record.metadata.resourceVersion);
    return record;
  }

  #warn(step: string, error: unknown): undefined {
    if (!hasStatus(error, 409)) this.#log.warn(`cannot ${step} the Lease: ${describeError(error)}`);
    return undefined;
  }
}
