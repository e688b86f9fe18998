// A suspension outlives the MeshHealth object that asked for it. A Lease keeps it while no replica runs.
import * as z from 'zod';
import type { MeshHealth } from '../../sources/kubernetes/meshhealths.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { LEASES, type LeaseName } from '../../net/kube/lease.ts';
import { collectionPath, objectPath, stringMap } from '../../net/kube/resource.ts';
import { isBefore } from '../../net/kube/timeline.ts';
import { GROUP } from '../../api/meshhealth.ts';
import { describeError, hasStatus, orAbsent } from '../../util/errors.ts';
import { jsonAs, validate } from '../../net/http.ts';

const ANNOTATION = `${GROUP}/suspension`;
/** A status write waits for it. */
const CALL = { deadlineMs: 3000 };

const standing = z.object({
  uid: z.string(),
  resourceVersion: z.string(),
  /** That object's `spec.suspend`. */
  stated: z.boolean(),
  suspended: z.boolean(),
});
type SuspensionState = z.infer<typeof standing>;

const lease = z.object({ metadata: z.looseObject({ annotations: stringMap }) });

export class Suspension {
  readonly #client: KubeClient;
  readonly #name: LeaseName;
  /** As of the last form of the object that was seen. */
  #last: SuspensionState | undefined;
  /** What the Lease says. */
  #kept: SuspensionState | undefined;
  #failure: string | undefined;

  constructor(client: KubeClient, namespace: string, operatorName: string) {
    this.#client = client;
    this.#name = { namespace, name: `meshhealth-${operatorName}-suspension` };
  }

  /** Of the last object that was seen. */
  get uid(): string | undefined {
    return this.#last?.uid;
  }

  get suspended(): boolean {
    return this.#last?.suspended ?? false;
  }

  /** Further lines of Ready's message. */
  get notes(): string[] {
    const inherited =
      this.suspended &&
      !this.#last?.stated &&
      'Repairs are suspended, since this object replaces one that was. To resume them, set spec.suspend to true and then to false.';
    return [inherited, this.#failure].filter((note) => typeof note === 'string');
  }

  /** Takes the object as it is now. The CRD makes an absent `suspend` false, so only a change to it lifts anything. */
  see({ uid, resourceVersion, spec: { suspend: stated } }: MeshHealth): void {
    const changed = this.#last?.uid === uid && this.#last.stated !== stated;
    this.#last = { uid, resourceVersion, stated, suspended: stated || (this.suspended && !changed) };
  }

  /** Takes a form that may be older than the last that was seen. */
  seeIfNewer(object: MeshHealth): void {
    if (!isBefore(object.resourceVersion, this.#last?.resourceVersion ?? '0')) this.see(object);
  }

  /** Takes in what an earlier process kept. */
  async load(): Promise<void> {
    // Without the right to it, nothing was kept there.
    const found = await this.#read().catch((error: unknown) =>
      hasStatus(error, 403) ? undefined : Promise.reject(error),
    );
    const text = found?.metadata.annotations[ANNOTATION];
    if (text !== undefined) this.#last = this.#kept = standingIn(text);
  }

  /** Writes only while a suspension stands, or has just ended. A failure shows in `notes`. */
  async keep(): Promise<void> {
    const [last, kept] = [this.#last, this.#kept];
    const isKept = last?.suspended
      ? kept?.suspended && kept.uid === last.uid && kept.stated === last.stated
      : !kept?.suspended;
    try {
      if (!isKept) await this.#write(JSON.stringify(last));
      this.#kept = last;
      this.#failure = undefined;
    } catch (error) {
      const { namespace, name } = this.#name;
      this.#failure = `Cannot write the Lease ${namespace}/${name}, which keeps a suspension if this object is deleted: ${describeError(error)}`;
    }
  }

  async #read(): Promise<z.infer<typeof lease> | undefined> {
    const raw = await orAbsent(this.#client.get(objectPath(LEASES, this.#name), CALL));
    return raw === undefined ? undefined : validate(lease, raw);
  }

  async #write(text: string): Promise<void> {
    const found = (await this.#read())?.metadata;
    const metadata = { ...this.#name, ...found, annotations: { ...found?.annotations, [ANNOTATION]: text } };
    const call = { ...CALL, body: { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata } };
    if (found) await this.#client.call('PUT', objectPath(LEASES, this.#name), call);
    else await this.#client.call('POST', collectionPath(LEASES, this.#name.namespace), call);
  }
}

/** A record that cannot be read lifts nothing. */
function standingIn(text: string): SuspensionState {
  return jsonAs(standing, text) ?? { uid: '', resourceVersion: '0', stated: true, suspended: true };
}
