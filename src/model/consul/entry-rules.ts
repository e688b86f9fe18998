// What consul-k8s's webhook or Consul refuses in one config entry, whatever the others hold.
import { isSet } from '../../consul-k8s/values.ts';
import { valueAt, valuesAt } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';

/** Whether the installation has these. Undefined if that is not known. */
export interface Tenancy {
  readonly namespaces: boolean | undefined;
  readonly partitions: boolean | undefined;
}

/** A path from the resource's root, in which a star is every item, and what is wrong with a value there. */
type EntryRule = readonly [path: string, fault: (value: unknown, tenancy: Tenancy) => string | false];

const PROTOCOLS = ['tcp', 'http', 'http2', 'grpc'];
const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'CONNECT', 'OPTIONS', 'TRACE'];
const TLS_VERSIONS = ['TLS_AUTO', 'TLSv1_0', 'TLSv1_1', 'TLSv1_2', 'TLSv1_3'];

/** Go's zero values count as not set. */
function has(holder: unknown, path: string): boolean {
  return valuesAt(holder, path).some(isSet);
}

function oneOf(path: string, ...allowed: string[]): EntryRule {
  return [
    path,
    (value) => value !== '' && !allowed.some((each) => each === value) && `must be one of ${listOf(allowed, 9)}`,
  ];
}

function needs(path: string, ...keys: string[]): EntryRule {
  return [path, (value) => !keys.some((key) => has(value, key)) && `needs ${keys.join(' or ')}`];
}

function atMostOne(path: string, ...keys: string[]): EntryRule {
  return [
    path,
    (value) => keys.filter((key) => has(value, key)).length > 1 && `may have only one of ${listOf(keys, 9)}`,
  ];
}

function distinct(path: string, what: string, ...keys: string[]): EntryRule {
  const identity = (item: unknown): string => JSON.stringify(keys.map((key) => valueAt(item, [key]) || ''));
  return [
    path,
    (list) => Array.isArray(list) && new Set(list.map(identity)).size < list.length && `has one ${what} twice`,
  ];
}

function called(name: string): EntryRule {
  return ['metadata.name', (value) => value !== name && `must be ${name}`];
}

function tenanted(path: string): EntryRule[] {
  return [
    [
      `${path}.namespace`,
      (value, { namespaces }) => Boolean(value) && namespaces === false && "needs Consul Enterprise's namespaces",
    ],
    [
      `${path}.partition`,
      (value, { partitions }) => Boolean(value) && partitions === false && "needs Consul Enterprise's partitions",
    ],
  ];
}

function httpMatch(path: string): EntryRule[] {
  const fromRoot: EntryRule[1] = (value) =>
    typeof value === 'string' && /^[^/]/.test(value) && 'must start with a slash';
  return [
    atMostOne(path, 'pathExact', 'pathPrefix', 'pathRegex'),
    [`${path}.pathExact`, fromRoot],
    [`${path}.pathPrefix`, fromRoot],
    needs(`${path}.header.*`, 'name'),
    atMostOne(`${path}.header.*`, 'present', 'exact', 'prefix', 'suffix', 'regex'),
    needs(`${path}.header.*`, 'present', 'exact', 'prefix', 'suffix', 'regex', 'contains'),
  ];
}

function weights(spec: unknown): string | false {
  const all = valuesAt(spec, 'splits.*.weight');
  if (all.some((each) => typeof each !== 'number')) return 'has a weight that is not a number';
  // The webhook adds them in single precision.
  const sum = all.reduce((total: number, each) => Math.fround(total + Math.fround(Number(each))), 0);
  return sum !== 100 && `has splits whose weights add up to ${Number(sum.toPrecision(8))}, and not to 100`;
}

function ownSubsets(spec: unknown): string | false {
  const subsets = Object.keys(valueAt(spec, ['subsets']) ?? {});
  if (subsets.some((name) => !/^[a-z\d]([a-z\d-]*[a-z\d])?$/.test(name)))
    return 'has a subset whose name is not lower-case letters, digits and dashes';
  const failovers = Object.keys(valueAt(spec, ['failover']) ?? {}).filter((key) => key !== '*');
  const named = [...valuesAt(spec, 'defaultSubset').filter(Boolean), ...failovers];
  return (
    named.some((each) => !subsets.includes(String(each))) &&
    'has a defaultSubset or a failover for a subset that it lacks'
  );
}

function listener(value: unknown): string | false {
  const [protocol, names] = [valueAt(value, ['protocol']), valuesAt(value, 'services.*.name')];
  if (protocol === 'tcp' && (names.length > 1 || has(value, 'services.*.hosts')))
    return 'is tcp, and so takes one service and no hosts';
  return names.includes('*') && protocol !== 'http' && 'may have the service * only if it is http';
}

const PROXY: readonly EntryRule[] = [
  oneOf('spec.meshGateway.mode', 'remote', 'local', 'none'),
  oneOf('spec.mutualTLSMode', 'strict', 'permissive'),
  ['spec.mode', (value) => Boolean(value) && 'is set by the annotation transparent-proxy, and not here'],
  ['spec.transparentProxy.outboundListenerPort', (value) => Boolean(value) && 'is set by an annotation, and not here'],
  oneOf('spec.expose.paths.*.protocol', 'http', 'http2'),
];

// prettier-ignore
const RULES: Readonly<Record<string, readonly EntryRule[]>> = {
  ProxyDefaults: [called('global'), ...PROXY, oneOf('spec.accessLogs.type', 'stdout', 'stderr', 'file')],
  Mesh: [called('mesh'), oneOf('spec.tls.*.tlsMinVersion', ...TLS_VERSIONS), oneOf('spec.tls.*.tlsMaxVersion', ...TLS_VERSIONS)],
  ServiceDefaults: [
    oneOf('spec.protocol', ...PROTOCOLS),
    ...PROXY,
    needs('spec.upstreamConfig.overrides.*', 'name'),
    ['spec.upstreamConfig.defaults.name', (value) => Boolean(value) && 'belongs in an override'],
    needs('spec.destination', 'addresses', 'address'),
    needs('spec.destination', 'port'),
  ],
  ServiceSplitter: [['spec', weights], distinct('spec.splits', 'destination', 'service', 'serviceSubset', 'namespace', 'partition'), ...tenanted('spec.splits.*')],
  ServiceRouter: [
    ...httpMatch('spec.routes.*.match.http'),
    ['spec.routes.*.match.http.methods.*', (value) => !METHODS.includes(String(value).toUpperCase()) && 'is no HTTP method'],
    ['spec.routes.*', (route) => has(route, 'destination.prefixRewrite') && !has(route, 'match.http.pathPrefix') && !has(route, 'match.http.pathExact') && 'has a prefixRewrite, which needs a pathPrefix or a pathExact'],
    ...tenanted('spec.routes.*.destination'),
  ],
  ServiceResolver: [
    ['spec', ownSubsets],
    atMostOne('spec', 'redirect', 'failover'),
    needs('spec.failover.*', 'service', 'serviceSubset', 'namespace', 'datacenters', 'targets', 'policy', 'samenessGroup'),
    atMostOne('spec.failover.*', 'targets', 'datacenters'),
    atMostOne('spec.failover.*', 'targets', 'service'),
    atMostOne('spec.redirect', 'peer', 'datacenter'),
    ['spec.redirect', (to) => !has(to, 'service') && ['serviceSubset', 'peer', 'namespace'].some((key) => has(to, key)) && 'needs service'],
    oneOf('spec.loadBalancer.policy', 'random', 'round_robin', 'least_request', 'ring_hash', 'maglev'),
    oneOf('spec.loadBalancer.hashPolicies.*.field', 'header', 'cookie', 'query_parameter'),
    ...tenanted('spec.redirect'),
  ],
  ServiceIntentions: [
    needs('spec', 'destination.name'),
    needs('spec', 'sources'),
    needs('spec.sources.*', 'name'),
    ['spec.sources.*.name', (name) => /.\*|\*./.test(String(name)) && 'may have a star only as the whole name'],
    needs('spec.sources.*', 'action', 'permissions'),
    atMostOne('spec.sources.*', 'action', 'permissions'),
    atMostOne('spec.sources.*', 'peer', 'partition', 'samenessGroup'),
    oneOf('spec.sources.*.action', 'allow', 'deny'),
    distinct('spec.sources', 'source', 'name', 'namespace', 'partition', 'peer', 'samenessGroup'),
    ['spec', (spec) => valueAt(spec, ['destination', 'name']) === '*' && has(spec, 'sources.*.permissions') && 'has permissions, which the destination * cannot have'],
    needs('spec.sources.*.permissions.*', 'action'),
    oneOf('spec.sources.*.permissions.*.action', 'allow', 'deny'),
    ...httpMatch('spec.sources.*.permissions.*.http'),
    oneOf('spec.sources.*.permissions.*.http.methods.*', ...METHODS),
    ...tenanted('spec.destination'),
    ...tenanted('spec.sources.*'),
  ],
  IngressGateway: [
    needs('spec.listeners.*', 'protocol'),
    oneOf('spec.listeners.*.protocol', ...PROTOCOLS),
    needs('spec.listeners.*', 'services'),
    ['spec.listeners.*', listener],
    ['spec.listeners.*.services.*', (each) => valueAt(each, ['name']) === '*' && has(each, 'hosts') && 'is *, and so takes no hosts'],
    distinct('spec.listeners', 'port', 'port'),
    ...tenanted('spec.listeners.*.services.*'),
  ],
  TerminatingGateway: [
    needs('spec.services.*', 'name'),
    distinct('spec.services', 'service', 'name', 'namespace'),
    ['spec.services.*', (each) => has(each, 'certFile') !== has(each, 'keyFile') && 'needs both certFile and keyFile, or neither'],
  ],
  ExportedServices: [
    ['metadata.name', (name, { partitions }) => partitions === false && name !== 'default' && 'must be default'],
    needs('spec', 'services'),
    needs('spec.services.*', 'consumers'),
    atMostOne('spec.services.*.consumers.*', 'peer', 'partition', 'samenessGroup'),
    ['spec.services.*.consumers.*.*', (name) => name === '*' && 'cannot be a star'],
  ],
};

export interface EntryRefusal {
  readonly path: string;
  readonly fault: string;
}

/** It quotes no value, which could be a secret. */
export function refusalsOfEntry(kind: string, resource: unknown, tenancy: Tenancy): EntryRefusal[] {
  const whole = { metadata: valueAt(resource, ['metadata']), spec: valueAt(resource, ['spec']) ?? {} };
  return (RULES[kind] ?? []).flatMap(([path, faultOf]) => {
    const [fault] = valuesAt(whole, path).flatMap((value) => faultOf(value, tenancy) || []);
    return fault === undefined ? [] : { path: path.replaceAll('.*', '[]'), fault };
  });
}
