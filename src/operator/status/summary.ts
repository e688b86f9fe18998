// Keeps the MeshSummary, through which a team that may not read the status learns whether to believe its MeshFindings.
import PQueue from 'p-queue';
import { API_VERSION, KIND, type Status } from '../../api/meshhealth.ts';
import { MAX_MESH_FINDINGS } from '../../api/meshfinding.ts';
import { MESH_SUMMARY, namespaceDigest, SUMMARY_LIMITS, type Summary } from '../../api/meshsummary.ts';
import { DEFINITIONS } from '../../checks/index.ts';
import { MANAGER } from '../../consul-k8s/annotations.ts';
import type { Reference } from '../../model/kubernetes/pod.ts';
import type { Scope } from '../../model/kubernetes/scope.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { objectPath } from '../../net/kube/resource.ts';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import { groupBy, unique } from '../../util/collections.ts';
import { describeError, hasStatus } from '../../util/errors.ts';
import type { Snapshot } from './status.ts';

/** A little under the status's own, so that each of its heartbeats renews this one. */
const HEARTBEAT_MS = 50_000;

export function summaryOf(snapshot: Snapshot, status: Status, scope: Scope): Summary {
  const { entries, muted = [], evaluated, hasConsul } = snapshot;
  const digests = (names: readonly string[]): string[] =>
    names.slice(0, SUMMARY_LIMITS.namespaces).map(namespaceDigest);
  const blindTo = status.sources.flatMap(({ name, up }) => (up ? [] : name));
  const silenced = groupBy(
    muted.filter(({ hiddenBy, namespace }) => !hiddenBy && namespace),
    ({ namespace = '' }) => namespace,
  );
  const blocking = entries.filter(({ open, finding, blocks }) => open && blocks && finding.severity === 'error');
  return {
    heartbeat: status.heartbeat,
    state: blindTo.length > 0 ? 'Blind' : evaluated ? 'Watching' : 'Surveying',
    blindTo,
    consul: hasConsul,
    controlPlane: status.controlPlane,
    faults: blocking.slice(0, SUMMARY_LIMITS.faults).map(({ finding: { reason, subject, since }, blocks }) => ({
      reason,
      subject: { kind: subject.kind, name: subject.name },
      since,
      message: DEFINITIONS.find((each) => each.reason === reason)?.summary ?? '',
      namespaces: typeof blocks === 'object' ? digests(blocks) : undefined,
    })),
    unchecked: unique(status.unchecked.map(({ reason }) => reason)),
    watched: scope.namespaces && digests(scope.namespaces),
    excluded: digests(scope.excluded),
    silenced: [...silenced]
      .slice(0, SUMMARY_LIMITS.namespaces)
      .map(([name, { length }]) => ({ namespace: namespaceDigest(name), count: length })),
    omitted: entries.length > MAX_MESH_FINDINGS,
  };
}

/** Nothing waits for it, and the status is written whether or not this can be. */
export class SummaryWriter {
  /** Why there is none, for Ready's message. */
  note: string | undefined;
  readonly #client: KubeClient;
  readonly #name: string;
  readonly #onNote: () => void;
  readonly #turns = new PQueue({ concurrency: 1 });
  #last:
    { readonly content: string; readonly at: number; readonly summary: Summary; readonly owner: Reference } | undefined;

  constructor(client: KubeClient, name: string, onNote: () => void) {
    this.#onNote = onNote;
    this.#client = client;
    this.#name = name;
  }

  /** One at a time, and of those that wait only the newest. */
  write(summary: Summary, owner: Reference): void {
    this.#turns.clear();
    void this.#turns.add(() => this.#write(summary, owner));
  }

  async #write(summary: Summary, owner: Reference): Promise<void> {
    const [content, at] = [JSON.stringify([{ ...summary, heartbeat: '' }, owner.uid]), SYSTEM_CLOCK.now()];
    if (this.#last && at - this.#last.at < HEARTBEAT_MS && (content === this.#last.content || this.note)) return;
    const before = this.note;
    try {
      await this.#apply(summary, owner);
      this.note = undefined;
    } catch (error) {
      // Any other failure is tried again with the next status.
      if (!hasStatus(error, 403, 404, 422)) return;
      const cause = hasStatus(error, 404) ? 'its CRD is not installed' : describeError(error);
      this.note = `No MeshSummary is written, so a team cannot tell whether meshhealth runs: ${cause}.`;
    }
    this.#last = { content, at, summary, owner };
    if (this.note !== before) this.#onNote();
  }

  async markStopped(signal: AbortSignal): Promise<void> {
    await this.#turns.onIdle();
    if (this.#last && !this.note)
      await this.#apply({ ...this.#last.summary, state: 'Stopped' }, this.#last.owner, signal);
  }

  /** One request, whether or not it exists. It goes with the MeshHealth object. */
  async #apply(summary: Summary, { uid }: Reference, signal?: AbortSignal): Promise<void> {
    const [{ apiVersion, kind }, name] = [MESH_SUMMARY, this.#name];
    const ownerReferences = [{ apiVersion: API_VERSION, kind: KIND, name, uid }];
    await this.#client.call('PATCH', objectPath(MESH_SUMMARY, { name }), {
      query: { fieldManager: MANAGER, force: 'true' },
      headers: { 'content-type': 'application/apply-patch+yaml' },
      body: { apiVersion, kind, metadata: { name, ownerReferences }, summary },
      signal,
    });
  }
}
