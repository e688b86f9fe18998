// Polled: fourteen watches would take more requests than fourteen lists, and any of the kinds may come and go.
import * as z from 'zod';
import {
  CONFIG_API_VERSION,
  CONFIG_GROUP,
  CONFIG_KINDS,
  type ConfigResource,
  type ConfigResources,
} from '../../model/consul/config-entry.ts';
import { requestNamespaces } from '../../model/kubernetes/scope.ts';
import { path } from '../../net/http.ts';
import { Absent, StatusError } from '../../util/errors.ts';
import { polled, twiceInGrace } from '../polled.ts';
import type { Clients, Lookup, Source } from '../source.ts';
import { projectConfig } from './config-projection.ts';
import { kindsOfVersion, listKinds, type LongLists } from './kinds.ts';

const NONE: ConfigResources = { all: [], declared: false, refused: [], malformed: [] };

const CLUSTER_SCOPED = CONFIG_KINDS.flatMap(({ plural, clusterScoped }) => (clusterScoped ? plural : []));

/** It holds those of excluded namespaces too, since they bear on the rest. */
export const CONFIG_RESOURCES: Source<ConfigResources, undefined> = {
  name: 'config',
  title: "consul-k8s's config entries",
  permissions: [
    { group: CONFIG_GROUP, resources: ['*'], verbs: ['list'] },
    { group: CONFIG_GROUP, resources: CLUSTER_SCOPED, verbs: ['list'], clusterWide: true },
  ],
  optional: true,
  watch(clients, changed) {
    const long: LongLists<ConfigResource> = new Map();
    const polling = { name: 'config', everyMs: twiceInGrace(clients.settings), initial: NONE };
    return polled(polling, (signal) => readResources(clients, signal, long), changed);
  },
  read: (clients) => readResources(clients),
  declared: ({ entries, names }) => ({ ...NONE, all: entries, declared: true, defined: names.services }),
};

async function readResources(
  { kube, settings: { scope } }: Clients,
  signal?: AbortSignal,
  long?: LongLists<ConfigResource>,
): Promise<ConfigResources> {
  const served = (await kindsOfVersion(kube, CONFIG_API_VERSION, signal)).map(({ plural }) => plural);
  const kinds = CONFIG_KINDS.filter(({ plural }) => served.includes(plural)).map((type) => ({
    ...type,
    apiVersion: CONFIG_API_VERSION,
    namespaces: type.clusterScoped ? [undefined] : requestNamespaces(scope),
    project: (raw: unknown) => projectConfig(type, raw),
  }));
  if (kinds.length === 0) throw new Absent("consul-k8s's CRDs for config entries are not installed.");
  const listed = await listKinds(kube, kinds, signal, long);
  if (listed.refused.length === kinds.length && listed.all.length === 0)
    throw new StatusError(403, 'no config entry may be listed');
  return { ...listed, declared: false };
}

const stored = z.object({ Meta: z.object({ 'external-source': z.string().optional() }).nullish() });

/** The tool that has marked an entry in Consul as its own. Null if none has, or if that cannot be read. */
export const ENTRY_HOLDERS: Lookup<ConfigResource, string | null> = {
  name: 'config entry',
  permissions: [{ consul: 'service', access: 'read' }],
  key: ({ uid }) => uid,
  async read({ type, entry }, { consul }) {
    try {
      const { value } = await consul().call(path`/v1/config/${type.entry}/${entry}`, stored);
      return value.Meta?.['external-source'] || null;
    } catch {
      // The finding stands without it.
      return null;
    }
  },
  isFinal: () => true,
};
