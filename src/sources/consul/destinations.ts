// What Consul has under the names that Pods declare as upstreams.
import * as z from 'zod';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { requestNamespaces } from '../../model/kubernetes/scope.ts';
import { callsOf, type Call } from '../../model/mesh/upstreams.ts';
import type { ConsulClient } from '../../net/consul/client.ts';
import { path, validate } from '../../net/http.ts';
import { list } from '../../net/kube/list.ts';
import { stringMap } from '../../net/kube/resource.ts';
import { unique } from '../../util/collections.ts';
import type { Named } from '../../util/store.ts';
import type { Lookup, Source } from '../source.ts';
import { aboutCalls } from './calls.ts';
import { CATALOG_READ } from './catalog.ts';
import { readDetours, readKind, readRoutes, type ConfigEntry } from './config-entries.ts';
import { readNames } from './names/reads.ts';

const PROXY = '-sidecar-proxy';
/** Of the names that are registered with no proxy of their own name. The rest get the benefit of the doubt. */
const MOST_READS = 10;

/**
 * `rerouted` may end at another service. `outside` is in the catalog, with no proxy or gateway before it. `elsewhere`
 * is not in the mesh here, but a sameness group takes its calls to members that we do not read.
 */
export type Standing = 'mesh' | 'rerouted' | 'virtual' | 'elsewhere' | 'outside' | 'absent';

export interface Destinations {
  /** Of the names that were declared when Consul was read. */
  readonly standing: ReadonlyMap<string, Standing>;
  /** All that can be called, in lower case. */
  readonly callable: ReadonlySet<string>;
  /** In files: what each absent name is a slip of. */
  readonly meant?: ReadonlyMap<string, string>;
  /** Ours, if an upstream names any. */
  readonly datacenter?: string;
}

const NONE: Destinations = { standing: new Map(), callable: new Set() };

export const DESTINATIONS: Source<Destinations, undefined> = {
  ...aboutCalls(NONE, async (calls, { consul }, signal) =>
    calls.length > 0 ? readDestinations(consul(), calls, signal) : NONE,
  ),
  title: "Consul's services and routes",
  permissions: CATALOG_READ,
  // Files are seldom all of a mesh, so a name is absent only if it is one slip from one of theirs.
  declared({ workloads, names }) {
    const called = [...workloads.keys()].flatMap((pod) => callsOf(pod).map(({ name }) => name));
    const meant = new Map(
      called.flatMap((name) => [names.services.meant(name.toLowerCase()) ?? []].flat().map((each) => [name, each])),
    );
    return { standing: new Map([...meant.keys()].map((name) => [name, 'absent'])), callable: new Set(), meant };
  },
};

/** The same, of these names. */
export const STANDINGS: Lookup<readonly string[], Destinations> = {
  name: 'list of destinations',
  permissions: DESTINATIONS.permissions,
  key: (names) => names.join(),
  read: (names, { consul }) =>
    readDestinations(
      consul(),
      names.map((name) => ({ name, datacenter: undefined })),
    ),
};

async function readDestinations(
  client: ConsulClient,
  calls: readonly Omit<Call, 'entry'>[],
  signal?: AbortSignal,
): Promise<Destinations> {
  const names = await readNames(client, signal);
  const routes = await readRoutes(client, signal);
  const rerouted = new Set(routes.filter(leadsAway).map(({ Name }) => Name.toLowerCase()));
  const proxied = new Set([...names].flatMap((name) => (name.endsWith(PROXY) ? name.slice(0, -PROXY.length) : [])));
  const virtual = new Set(routes.map(({ Name }) => Name.toLowerCase()));
  const wanted = unique(calls.map(({ name }) => name));
  if (wanted.some((name) => !proxied.has(name.toLowerCase()) && !virtual.has(name.toLowerCase()))) {
    const gateways = await readKind(client, 'terminating-gateway', signal);
    for (const { Name } of gateways.flatMap(({ Services }) => Services ?? [])) proxied.add(Name.toLowerCase());
  }

  let reads = 0;
  const standingOf = async (name: string): Promise<Standing> => {
    if (rerouted.has(name)) return 'rerouted';
    if (proxied.has(name)) return 'mesh';
    if (virtual.has(name)) return 'virtual';
    if (!names.has(name)) return 'absent';
    if (proxied.has('*') || ++reads > MOST_READS) return 'virtual';
    // It may speak the mesh's protocol itself, or have a proxy of any name.
    const { value } = await client.call(path`/v1/catalog/connect/${name}`, z.array(z.unknown()).nullable(), { signal });
    return value?.length ? 'mesh' : 'outside';
  };
  const standing = new Map<string, Standing>();
  for (const name of wanted.toSorted()) standing.set(name, await standingOf(name.toLowerCase()));
  const lacking = wanted.filter((name) => standing.get(name) === 'absent' || standing.get(name) === 'outside');
  if (lacking.length > 0) {
    const { lambdas, failsOver } = await readDetours(client, signal);
    for (const name of lacking) {
      if (lambdas.has(name.toLowerCase())) standing.set(name, 'virtual');
      else if (failsOver) standing.set(name, 'elsewhere');
    }
  }
  const callable = new Set([...proxied, ...virtual].filter((name) => name !== '*'));
  if (!calls.some(({ datacenter }) => datacenter)) return { standing, callable };
  // The nearest comes first.
  const { value } = await client.call('/v1/catalog/datacenters', z.array(z.string()), { signal });
  return { standing, callable, datacenter: value[0] };
}

function leadsAway({ Name, Redirect, Routes, Splits }: ConfigEntry): boolean {
  const targets = [...(Routes ?? []).map(({ Destination }) => Destination), ...(Splits ?? [])];
  return Boolean(Redirect) || targets.some((each) => (each?.Service || Name) !== Name);
}

const template = z.object({
  metadata: z.object({ name: z.string(), uid: z.string() }),
  spec: z.object({ template: z.object({ metadata: z.object({ annotations: stringMap }).nullish() }) }),
});

/** The names that templates give with connect-service, which nothing else shows at zero replicas. Read once a period. */
export const TEMPLATE_NAMES: Lookup<number, ReadonlySet<string>> = {
  name: 'list of templates',
  permissions: [{ group: 'apps', resources: ['deployments', 'statefulsets'], verbs: ['list'] }],
  key: String,
  async read(_, { kube, settings }) {
    const project = (raw: unknown): (Named & { names: string[] }) | undefined => {
      const { metadata, spec } = validate(template, raw);
      const names = spec.template.metadata?.annotations[consulKey.service]?.split(',');
      return names && { ...metadata, names };
    };
    const found: string[][] = [];
    for (const namespace of requestNamespaces(settings.scope)) {
      for (const plural of ['deployments', 'statefulsets']) {
        const resource = { apiVersion: 'apps/v1', plural, project };
        const { items } = await list(kube, resource, { namespace, onMalformed: () => {} });
        found.push(items.flatMap(({ names }) => names));
      }
    }
    return new Set(found.flat());
  },
  isFinal: () => true,
};
