// What consul-k8s's webhook would make of a Pod template.
import { consulKey, isExempt } from '../consul-k8s/annotations.ts';
import type { Installation } from '../consul-k8s/installation.ts';
import { declaredNames, type PodSettings, type Port, type Reference } from '../model/kubernetes/pod.ts';
import type { Labels } from '../model/kubernetes/selector.ts';
import type { PodTemplate } from '../sources/kubernetes/pods/fields.ts';
import { unknownProbePort } from '../sources/kubernetes/pods/probes.ts';
import { podSettings } from '../sources/kubernetes/pods/projection.ts';
import { parseBool } from '../util/text.ts';

/** What the files say of the namespace that a Pod is made in. */
export interface Home {
  readonly namespace: string;
  readonly labels: Labels;
  /** Undefined if no file has the Namespace. */
  readonly declaration: Reference | undefined;
  /** The ServiceAccounts whose token is mounted only where a Pod asks. */
  readonly tokenless: ReadonlySet<string>;
}

type Template = PodTemplate & { readonly rawSpec: unknown };

/** The chart's default selector leaves out the namespaces that have it. */
const OPENSHIFT_LABEL = 'openshift.io/cluster-monitoring';

export function redirectsByDefault(installation: Installation): boolean {
  return installation.isOn('default-enable-transparent-proxy') ?? true;
}

export function managesAcls(installation: Installation): boolean {
  return Boolean(installation.flag('acl-auth-method'));
}

export function admitted(template: Template, home: Home, installation: Installation): PodSettings {
  const settings = podSettings(template, home.namespace);
  if (settings.injected) return settings;
  if (isPassedBy(settings, home, installation)) return { ...settings, exempt: true };
  // Such a Pod registers itself, and nothing redirects its traffic.
  if (installation.supports('endpointsController') === false)
    return {
      ...settings,
      exempt: false,
      injected: true,
      injectedVersion: [0, 0, 0],
      redirection: 'off',
      acls: managesAcls(installation),
    };
  const { annotations } = template.metadata;
  const proxyDefault = parseBool(home.labels[consulKey.transparentProxy]) ?? redirectsByDefault(installation);
  const proxy = parseBool(annotations[consulKey.transparentProxy] ?? String(proxyDefault)) ?? true;
  const overwritesProbes = proxy && parseBool(annotations[consulKey.overwriteProbes]) !== false;
  return {
    ...settings,
    annotations: { ...defaultPorts(template, installation), ...settings.annotations },
    ports: [...settings.ports, ...sidecarPorts(annotations, settings, installation)],
    unknownProbePort: overwritesProbes ? unknownProbePort(template.rawSpec) : undefined,
    injected: true,
    exempt: false,
    redirection: proxy ? 'init' : 'off',
    acls: managesAcls(installation),
  };
}

/** A version that is not stated passes by all that any does. */
function isPassedBy(
  { exempt, labels }: PodSettings,
  { namespace, labels: own }: Home,
  installation: Installation,
): boolean {
  if (isExempt('', labels)) return true;
  if (exempt) return installation.supports(namespace === 'openebs' ? 'skipsOpenEbs' : 'skipsGke') !== false;
  return OPENSHIFT_LABEL in own && installation.supports('skipsOpenShift') !== false;
}

/** The first container's first port or, from 2.0, all of its ports. */
function defaultPorts({ spec }: Template, installation: Installation): Labels {
  const ports = spec.containers[0]?.ports.map(({ name, containerPort }) => name || containerPort) ?? [];
  return ports.length > 0
    ? { [consulKey.ports]: ports.slice(0, installation.supports('multiPortServices') ? undefined : 1).join(',') }
    : {};
}

function sidecarPorts(annotations: Labels, settings: PodSettings, installation: Installation): Port[] {
  const isOn = (key: string): boolean | undefined => parseBool(annotations[key]);
  const common = { protocol: 'TCP', native: isOn(consulKey.nativeSidecar) === true, assumed: true };
  const proxies = isOn(consulKey.proxyHealthCheck) ? Math.max(declaredNames(settings).length, 1) : 0;
  const health = Array.from({ length: proxies }, (_, index) => ({
    name: `proxy-health-${index}`,
    number: 21_000 + index,
  }));
  // The chart can turn metrics on for every Pod, which files do not show.
  const metrics = isOn(consulKey.metrics) !== false && installation.supports('namedMetricsPort') !== false;
  return [...health, ...(metrics ? [{ name: 'prometheus', number: 20_200 }] : [])].map((port) => ({
    ...port,
    ...common,
  }));
}
