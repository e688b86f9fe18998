// Stands in for consul-k8s's config-entry controller, for three kinds, writing to a real Consul.
import type { KubernetesObject } from '@kubernetes/client-node';
import type { ConsulAgent } from '../consul/agent.ts';
import { eventually } from '../eventually.ts';
import type { KubeApi } from '../kubernetes/kube-api.ts';

const GROUP = 'consul.hashicorp.com';
const FINALIZER = `finalizers.${GROUP}`;
const KINDS = {
  ServiceDefaults: { plural: 'servicedefaults', entry: 'service-defaults' },
  ServiceRouter: { plural: 'servicerouters', entry: 'service-router' },
  ServiceIntentions: { plural: 'serviceintentions', entry: 'service-intentions' },
};

type Kind = keyof typeof KINDS;

interface Resource extends KubernetesObject {
  spec: { protocol?: string; destination?: { name: string }; sources?: { name: string; action: string }[] };
}

export function configResource(kind: Kind, namespace: string, name: string, spec: object = {}): Resource {
  return { apiVersion: `${GROUP}/v1alpha1`, kind, metadata: { namespace, name }, spec };
}

export class ConfigController {
  readonly #api: KubeApi;
  readonly #consul: ConsulAgent;
  /** The real one marks its entries with metadata, which the pinned Consul does not keep. */
  readonly #owned = new Set<string>();
  /** The version of each resource that is synced. Only a change has it reconciled again. */
  readonly #synced = new Map<string, string | undefined>();
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(api: KubeApi, consul: ConsulAgent) {
    this.#api = api;
    this.#consul = consul;
  }

  /** Installs the CRDs, each with a status subresource as upstream's have. */
  async start(): Promise<void> {
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const versions = [{ name: 'v1alpha1', served: true, storage: true, schema, subresources: { status: {} } }];
    for (const [kind, { plural }] of Object.entries(KINDS)) {
      await this.#api.create({
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: `${plural}.${GROUP}` },
        spec: { group: GROUP, names: { kind, plural }, scope: 'Namespaced', versions },
      });
      await eventually(`${plural} to be served`, () => this.#api.list(`/apis/${GROUP}/v1alpha1/${plural}`));
    }
    void this.#round();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  async #round(): Promise<void> {
    for (const { plural, entry } of Object.values(KINDS)) {
      const resources = await this.#api.list<Resource>(`/apis/${GROUP}/v1alpha1/${plural}`).catch(() => []);
      // What fails is tried again in the next round.
      for (const resource of resources) await this.#reconcile(resource, plural, entry).catch(() => {});
    }
    if (!this.#stopped) this.#timer = setTimeout(() => void this.#round(), 500);
  }

  async #reconcile({ metadata = {}, spec }: Resource, plural: string, Kind: string): Promise<void> {
    const { namespace, name: Name = '', finalizers = [], annotations = {} } = metadata;
    const path = `/apis/${GROUP}/v1alpha1/namespaces/${namespace}/${plural}/${Name}`;
    if (this.#synced.get(path) === metadata.resourceVersion) return;
    const entry = `/v1/config/${Kind}/${Name}`;
    const report = async (status: string, reason = '', message = '') => {
      const conditions = [{ type: 'Synced', status, reason, message, lastTransitionTime: new Date().toISOString() }];
      const stored = await this.#api.patch(`${path}/status`, { status: { conditions } });
      const unchanged = stored.metadata.generation === metadata.generation && !stored.metadata.deletionTimestamp;
      if (status === 'True' && unchanged) this.#synced.set(path, stored.metadata.resourceVersion);
    };
    const tried = async (status: string, doing: string, method: string, url: string, body?: object) => {
      const headers = { 'x-consul-token': this.#consul.token };
      const reply = await fetch(this.#consul.url + url, { method, headers, body: JSON.stringify(body) });
      const words = `${doing} consul: Unexpected response code: ${reply.status} (${await reply.text()})`;
      if (!reply.ok) await report(status, 'ConsulAgentError', words);
      return reply.ok;
    };

    if (metadata.deletionTimestamp) {
      if (this.#owned.has(entry) && !(await tried('False', 'deleting config entry from', 'DELETE', entry))) return;
      await this.#api.patch(path, { metadata: { finalizers: finalizers.filter((each) => each !== FINALIZER) } });
      return;
    }
    if (!finalizers.includes(FINALIZER)) await this.#api.patch(path, { metadata: { finalizers: [FINALIZER] } });
    if (spec.destination) {
      // The pinned Consul has intentions, but not yet as config entries.
      for (const { name, action } of spec.sources ?? []) {
        await this.#consul.cli('intention', 'create', '-replace', `-${action}`, name, spec.destination.name);
      }
      return report('True');
    }
    const stored = await this.#consul.get<{ Protocol?: string }>(entry).catch(() => undefined);
    if (stored && !this.#owned.has(entry)) {
      const migrating = annotations[`${GROUP}/migrate-entry`] === 'true';
      if (stored.Protocol !== spec.protocol) {
        return migrating
          ? report('False', 'MigrationFailedError', 'migration failed')
          : report('False', 'ExternallyManagedConfigError', 'config entry already exists in Consul');
      }
      if (!migrating) return report('True');
    }
    const [status, doing] = stored ? ['Unknown', 'updating config entry in'] : ['False', 'writing config entry to'];
    if (!(await tried(status, doing, 'PUT', '/v1/config', { Kind, Name, ...spec }))) return;
    this.#owned.add(entry);
    await report('True');
  }
}
