// The values of Consul's chart, as one release would read them.
import { isRecord } from '../util/collections.ts';
import { ALL_CHANGES, CHANGES, type Conditions } from './changes.ts';
import type { Flags } from './injector.ts';
import { hasChange, type Version } from './releases.ts';

/** Gives the value at a path such as server.replicas, or undefined if it is not set. */
export type ChartValues = (path: string) => unknown;

const REDIRECTS = 'connectInject.transparentProxy.defaultEnabled';

/** Those that are the same in every release. The rest are off, unless a change says otherwise. */
const DEFAULTS: Readonly<Record<string, unknown>> = {
  'global.enabled': true,
  'server.enabled': '-',
  'dns.enabled': '-',
  'connectInject.apiGateway.manageExternalCRDs': true,
  [REDIRECTS]: true,
};

/** Those that a verdict can depend on. */
export const VALUES_READ: readonly string[] = [
  ...Object.keys(DEFAULTS),
  ...ALL_CHANGES.flatMap(({ defaults = [] }) => defaults.flatMap((row) => [row.value, ...(row.if ?? [])])),
  'global.acls.manageSystemACLs',
  'global.adminPartitions.enabled',
  ...['default', 'cni.enabled', 'namespaceSelector', 'k8sAllowNamespaces', 'k8sDenyNamespaces'].map(
    (key) => `connectInject.${key}`,
  ),
];

function defaultAt(version: Version, path: string): unknown {
  for (const change of ALL_CHANGES) {
    const row = change.defaults?.find(({ value }) => value === path);
    if (row) return hasChange(version, change) ? row.after : row.before;
  }
  return DEFAULTS[path];
}

/** As a template's `if` takes it. */
export function isSet(value: unknown): boolean {
  return isRecord(value) ? Object.keys(value).length > 0 : Boolean(value);
}

export function isOn(values: ChartValues, version: Version, path: string): boolean {
  const value = values(path) ?? defaultAt(version, path);
  if (value !== '-') return isSet(value);
  return path !== 'global.enabled' && isOn(values, version, path.startsWith('dns.') ? REDIRECTS : 'global.enabled');
}

export function holds(values: ChartValues, version: Version, conditions: Conditions = []): boolean {
  return conditions.every((path) => isOn(values, version, path.replace('!', '')) !== path.startsWith('!'));
}

/** What the chart would give the injector, of the flags that decide what becomes of a Pod. */
export function injectorFlagsOf(values: ChartValues, version: Version): Flags {
  const on = (...paths: string[]): string[] => [String(holds(values, version, paths))];
  const list = (path: string): string[] | undefined => {
    const value = values(path);
    return Array.isArray(value) ? value.map(String) : undefined;
  };
  return {
    // The chart prints this one, where it tests the others.
    'default-inject': values('connectInject.default') === 'false' ? ['false'] : on('connectInject.default'),
    'allow-k8s-namespace': list('connectInject.k8sAllowNamespaces') ?? ['*'],
    'deny-k8s-namespace': list('connectInject.k8sDenyNamespaces') ?? [],
    'enable-namespaces': on('global.enableConsulNamespaces'),
    'enable-partitions': on('global.adminPartitions.enabled'),
    'default-enable-transparent-proxy': on(REDIRECTS),
    'enable-consul-dns': on('dns.enabled', 'dns.enableRedirection'),
    'acl-auth-method': isOn(values, version, 'global.acls.manageSystemACLs') ? ['consul-k8s-auth-method'] : [],
  };
}

/** The other way round: the values that a running injector shows. */
export function valuesShownBy(flags: Flags, version: Version): Record<string, unknown> {
  const on = (name: string): boolean | undefined => flags[name] && !/^(false)?$/.test(flags[name].at(-1) ?? '');
  // Before, its absence may be the default, which the dataplane changes.
  const isModern = Object.keys(flags).length > 0 && hasChange(version, CHANGES.dataplane);
  return {
    'connectInject.enabled': true,
    'connectInject.default': on('default-inject'),
    'connectInject.cni.enabled': on('enable-cni'),
    'global.acls.manageSystemACLs': on('acl-auth-method'),
    'global.enableConsulNamespaces': on('enable-namespaces'),
    'global.adminPartitions.enabled': on('enable-partitions'),
    'dns.enableRedirection': on('enable-consul-dns') ?? (isModern ? false : undefined),
    [REDIRECTS]: on('default-enable-transparent-proxy'),
  };
}
