import PQueue from 'p-queue';
import * as z from 'zod';
import { EventEmitter } from 'node:events';
import { LIMITS } from '../../api/meshhealth.ts';
import { isUnanswered, MESH_REPAIR, type RepairStatus } from '../../api/meshrepair.ts';
import { MANAGER, ownKey } from '../../consul-k8s/annotations.ts';
import type { Draft } from '../../engine/outlets.ts';
import { formatLabels, type Labels } from '../../model/kubernetes/selector.ts';
import type { DeleteBody } from '../../net/kube/bodies.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { Informer } from '../../net/kube/informer.ts';
import { collectionPath, objectPath } from '../../net/kube/resource.ts';
import { MESH_REPAIRS, type StoredRepair } from '../../sources/kubernetes/meshrepairs.ts';
import { pause, SYSTEM_CLOCK, wallTimestamp } from '../../util/clock.ts';
import { unique } from '../../util/collections.ts';
import { describeError, hasStatus, isRefusal, StatusError } from '../../util/errors.ts';
import type { Logger } from '../../util/log.ts';
import { known, type Result } from '../../util/result.ts';
import { backoffMs, pacer } from '../../util/retry.ts';
import { redact } from '../../util/secrets.ts';
import { Store, type Indexer } from '../../util/store.ts';
import { printable, truncate } from '../../util/text.ts';
import { expired, factsOf, identityOf, nameOf } from './facts.ts';

const PER_SECOND = 25;
const MOST_WAITING = 5000;
const TRIES = 6;
const TIDY_EVERY_MS = 30_000;
const DRAIN_MS = 3000;
const INTERRUPTED = 'The operator stopped before it saw the outcome.';

const BINDINGS = { apiVersion: 'admissionregistration.k8s.io/v1', plural: 'validatingadmissionpolicybindings' };
const binding = z.object({ metadata: z.object({ creationTimestamp: z.string() }) });

const byTarget: Indexer<StoredRepair> = ({ target }) => [target];
const byUndo: Indexer<StoredRepair> = ({ undoAsked }) => (undoAsked ? ['asked'] : []);

/** This install's MeshRepair objects. Emits `change` when the requests for an undo, or our sight of them, may have. */
export class RepairRecords extends EventEmitter<{ change: [] }> {
  readonly #client: KubeClient;
  readonly #operatorName: string;
  readonly #labels: Labels;
  readonly #log: Logger;
  readonly #store = new Store<StoredRepair>();
  readonly #informer: Informer<StoredRepair>;
  /** The names of the records that this process has yet to finish, by their target. */
  readonly #open = new Map<string, { name: Promise<string>; removal: string | undefined; reported?: string }>();
  readonly #background = new PQueue({ concurrency: 1 });
  readonly #pace = pacer(PER_SECOND, 1000);
  #cancelTidying: (() => void) | undefined;

  constructor(client: KubeClient, operatorName: string, log: Logger) {
    super();
    this.#client = client;
    this.#operatorName = operatorName;
    this.#labels = { [ownKey.managedBy]: MANAGER, [ownKey.instance]: operatorName };
    this.#log = log;
    const query = { labelSelector: formatLabels(this.#labels) };
    this.#informer = new Informer({ client, resource: MESH_REPAIRS, store: this.#store, query, log });
    this.#store.on('change', (_, changed) => changed.some(({ undoAsked }) => undoAsked) && this.emit('change'));
    // A record that someone deletes is made anew by the next try.
    this.#store.on('delete', ({ target }) => this.#open.delete(target));
    let reported: string | undefined;
    this.#informer.status.on('change', () => {
      if (this.absence && this.absence !== reported) log.warn((reported = this.absence));
      if (this.#cancelTidying) this.#tidy();
      this.emit('change');
    });
  }

  /** Why repairs go unrecorded, as they do with the CRD and the roles of an older release. */
  get absence(): string | undefined {
    const { failure } = this.#informer.status;
    if (failure?.denied) return "No MeshRepairs are kept, for want of the right to. Update the chart's roles.";
    return failure?.missing
      ? 'No MeshRepairs are kept, since their CRD is not installed. Apply crds/meshrepairs.yaml.'
      : undefined;
  }

  get undoRequests(): StoredRepair[] {
    return this.#informer.status.failure ? [] : [...this.#store.find(byUndo, 'asked')];
  }

  get undone(): Result<ReadonlyMap<string, string>> {
    const { failure } = this.#informer.status;
    if (failure && !this.absence) return failure;
    return known(new Map([...this.#store.find(byUndo, 'asked')].map(({ removal = '', name }) => [removal, name])));
  }

  /** A standby does this too. */
  watch(signal: AbortSignal): Promise<void> {
    return this.#informer.run(signal);
  }

  /** Makes this replica the one that tidies. */
  start(): void {
    this.#tidy();
  }

  async stop(): Promise<void> {
    this.#cancelTidying?.();
    this.#cancelTidying = undefined;
    await Promise.race([this.#background.onIdle(), pause(DRAIN_MS)]);
    this.#background.clear();
  }

  /** Resolves once the record is stored, or at once where none are kept. */
  async open(draft: Draft): Promise<void> {
    if (this.absence) return;
    await this.#ensure(draft, {}).catch((error: unknown) => {
      // Whatever became of the record, the removal was not sent, and that is no lost race.
      throw new StatusError(hasStatus(error, 403) ? 403 : 400, `its record cannot be stored: ${describeError(error)}`);
    });
  }

  /** In the background. The same ending again is no news. */
  close(draft: Draft, ending: RepairStatus): void {
    const [target, status] = [identityOf(draft), bounded(ending)];
    if (this.absence || this.#open.get(target)?.reported === JSON.stringify(status)) return;
    this.#later(async () => {
      const name = await this.#ensure(draft, status);
      const open = this.#open.get(target);
      if (open?.reported !== JSON.stringify(status)) await this.update(name, status);
      if (open) open.reported = JSON.stringify(status);
      if (isFinal(status)) this.#open.delete(target);
    });
  }

  /** For the last `times` removals of one name, whose outcome comes later, perhaps to another process. */
  verified(removal: string, times: number, ending: RepairStatus): void {
    this.#later(async () => {
      const open = [...this.#open].filter(([, each]) => each.removal === removal).slice(-times);
      const stored = this.#store.in('').filter((each) => each.removal === removal);
      const newestFirst = [
        ...(await Promise.all(open.map(([, { name }]) => name))),
        ...stored.toSorted((a, b) => b.created - a.created).map(({ name }) => name),
      ];
      for (const name of unique(newestFirst).slice(0, times)) await this.update(name, ending);
      for (const [target] of open) this.#open.delete(target);
    });
  }

  async update(name: string, status: RepairStatus, resourceVersion?: string): Promise<void> {
    // Null clears the outcome of an earlier try.
    const body = {
      metadata: { resourceVersion },
      status: { ...bounded(status), ...(status.message !== undefined && { outcome: status.outcome ?? null }) },
    };
    await this.#client.call('PATCH', objectPath(MESH_REPAIR, { name }), { body });
  }

  /** The name of the record for this try: that of an earlier try that came to nothing, or else a new one's. */
  #ensure(draft: Draft, status: RepairStatus): Promise<string> {
    const target = identityOf(draft);
    const open = this.#open.get(target);
    if (open) return open.name;
    const earlier = [...this.#store.find(byTarget, target)].find((record) => !isFinal(record.status));
    const name = earlier ? Promise.resolve(earlier.name) : this.#create(draft, status);
    this.#open.set(target, { name, removal: draft.removal, reported: earlier ? undefined : JSON.stringify(status) });
    name.catch(() => this.#open.delete(target));
    return name;
  }

  async #create(draft: Draft, status: RepairStatus): Promise<string> {
    const time = wallTimestamp();
    const metadata = { name: nameOf(draft, time), labels: this.#labels };
    const record = factsOf(draft, time, await this.#isVouchedFor(draft));
    const { apiVersion, kind } = MESH_REPAIR;
    await this.#client.call('POST', collectionPath(MESH_REPAIR), {
      body: { apiVersion, kind, metadata, record, status },
    });
    return metadata.name;
  }

  /** The chart's policy refuses a false name, but only in an approval that was written while it was bound. */
  async #isVouchedFor({ approved }: Draft): Promise<boolean> {
    if (!approved?.by) return false;
    const path = objectPath(BINDINGS, { name: `meshhealth-${this.#operatorName}-signatures` });
    const bound = binding.safeParse(await this.#client.get(path).catch(() => undefined)).data?.metadata
      .creationTimestamp;
    return bound !== undefined && Date.parse(bound) < Date.parse(approved.before);
  }

  #tidy(): void {
    this.#cancelTidying?.();
    this.#cancelTidying = SYSTEM_CLOCK.after(TIDY_EVERY_MS, () => this.#tidy());
    if (this.#informer.status.failure || this.#background.size + this.#background.pending > 0) return;
    const old = new Map(expired(this.#store.in(''), SYSTEM_CLOCK.wall()).map((record) => [record.name, record]));
    for (const { name, uid, resourceVersion } of old.values()) {
      const body: DeleteBody = { preconditions: { uid, resourceVersion } };
      this.#later(() => this.#client.call('DELETE', objectPath(MESH_REPAIR, { name }), { body }));
    }
    // These were left by an earlier process with no word of their end.
    for (const { name, target, status, resourceVersion, undoAsked } of this.#store.in('')) {
      // A write of ours would make a request that came from a backup look like a later one.
      if (undoAsked && isUnanswered(status)) continue;
      if (status.message !== undefined || old.has(name) || this.#open.has(target)) continue;
      this.#later(async () => {
        if (!this.#open.has(target))
          await this.update(name, { outcome: 'unverified', message: INTERRUPTED }, resourceVersion);
      });
    }
  }

  #later(write: () => Promise<unknown>): void {
    if (this.absence) return;
    if (this.#background.size >= MOST_WAITING)
      return this.#log.warn('dropped a MeshRepair, since too many are waiting');
    void this.#background.add(async () => {
      for (let tries = 1; ; tries++) {
        try {
          return await this.#pace().then(write);
        } catch (error) {
          if (tries === TRIES || (isRefusal(error) && !hasStatus(error, 429))) {
            return this.#log.warn(`cannot write a MeshRepair: ${describeError(error)}`);
          }
          await pause(backoffMs(tries, error));
        }
      }
    });
  }
}

/** A later try at the same thing is another repair. */
function isFinal({ outcome, message }: RepairStatus): boolean {
  return outcome === 'succeeded' || (outcome === 'unverified' && message !== INTERRUPTED);
}

function bounded({ message, undoMessage, ...rest }: RepairStatus): RepairStatus {
  const [short, undoShort] = [message, undoMessage].map(
    (text) => text && truncate(printable(redact(text)), LIMITS.text),
  );
  return { ...rest, message: short, undoMessage: undoShort };
}
