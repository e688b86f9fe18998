// An API server over plain objects: discovery, gets, and lists with the selectors that we send.
import { Readable } from 'node:stream';
import { CONFIG_KINDS } from '../../src/model/consul/config-entry.ts';
import { getOrCreate, groupBy } from '../../src/util/collections.ts';
import { StatusError } from '../../src/util/errors.ts';
import { NAMESPACE } from './objects.ts';

const plurals = new Map(CONFIG_KINDS.map(({ kind, plural }) => [kind, plural]));
const pluralOf = (kind) =>
  getOrCreate(plurals, kind, () =>
    kind
      .toLowerCase()
      .replace(/(?<![aeiou])y$/, 'ie')
      .replace(/ss$/, 'sse')
      .replace(/s?$/, 's'),
  );

const INSTALLED = [
  ...[...CONFIG_KINDS.map(({ kind }) => kind), 'PeeringAcceptor', 'PeeringDialer', 'MeshService'].map((kind) => ({
    apiVersion: 'consul.hashicorp.com/v1alpha1',
    kind,
  })),
  ...['GatewayClass', 'Gateway', 'HTTPRoute', 'TCPRoute', 'ReferenceGrant'].map((kind) => ({
    apiVersion: 'gateway.networking.k8s.io/v1',
    kind,
  })),
];

function discovery(objects, group, version) {
  const types = [...INSTALLED, ...objects].filter(({ apiVersion }) => apiVersion?.startsWith(`${group}/`));
  if (!version) return { versions: [{ groupVersion: types[0].apiVersion }] };
  const kinds = [...new Set(types.map(({ kind }) => kind))];
  return { resources: kinds.map((kind) => ({ name: pluralOf(kind), kind, namespaced: !kind.endsWith('Class') })) };
}

function hasLabels(selector = '', labels = {}) {
  return [...selector.matchAll(/([^,=\s]+)(?:=([^,]*)| (in|notin) \(([^)]*)\))/g)].every(
    ([, key, value, operator, set]) =>
      operator ? set.split(',').includes(labels[key]) === (operator === 'in') : labels[key] === value,
  );
}

/**
 * `forbidden` has plurals, alone or as "pods in data", and `uninstalled` API groups. Every namespace exists, unless some
 * are among the objects.
 */
export function apiServer(objects, forbidden, uninstalled = [], gitVersion = 'v1.30.0') {
  const byPlural = groupBy(objects, ({ kind }) => pluralOf(kind));
  const select = (path) => {
    const [, namespace, plural, name] =
      /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/(.+))?$/
        .exec(path)
        .map((part) => part && decodeURIComponent(part));
    if ([plural, `${plural} in ${namespace ?? 'all'}`].some((each) => forbidden.includes(each)))
      throw new StatusError(403, `${plural} is forbidden`);
    const isThere = ({ metadata }) => !namespace || metadata.namespace === namespace;
    return { plural, name, items: byPlural.get(plural)?.filter(isThere) ?? [] };
  };
  const replyOf = (text) =>
    Object.assign(Readable.from([Buffer.from(text)], { objectMode: false }), { headers: {}, complete: true });
  return {
    namespace: NAMESPACE,
    timeline: {},
    async get(path) {
      if (path === '/version') return { gitVersion };
      const [, group, version] = /^\/apis\/([^/]+)(?:\/([^/]+))?$/.exec(path) ?? [];
      if (uninstalled.includes(group)) throw new StatusError(404, 'the server could not find the requested resource');
      if (group) return discovery(objects, group, version);
      const { plural, name, items } = select(path);
      const isAny = plural === 'namespaces' && items.length === 0;
      const found = isAny ? { metadata: {} } : items.find(({ metadata }) => metadata.name === name);
      return found ?? Promise.reject(new StatusError(404, `${plural} "${name}" not found`));
    },
    async open(_, path, { query = {} } = {}) {
      const { items: all, name } = select(path);
      // A Pod's `log` is what each of its containers has written.
      const log = all.find(({ metadata }) => `${metadata.name}/log` === name)?.log;
      if (log !== undefined) return replyOf(log);
      const [, field, wanted] = /^([^=]+)=(.*)/.exec(query.fieldSelector ?? '') ?? [];
      const items = all.filter(
        (object) =>
          hasLabels(query.labelSelector, object.metadata.labels) &&
          (!field || field.split('.').reduce((parent, key) => parent?.[key], object) === wanted),
      );
      return replyOf(JSON.stringify({ metadata: { resourceVersion: '1' }, items }));
    },
  };
}
