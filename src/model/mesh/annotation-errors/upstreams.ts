// consul-k8s parses the upstream list, and Consul then checks the result. Either can leave the Pod without its proxy.
import { quotedValue } from '../../../consul-k8s/annotation-values.ts';
import { consulKey } from '../../../consul-k8s/annotations.ts';
import type { Installation } from '../../../consul-k8s/installation.ts';
import { portValue, type PodSettings } from '../../kubernetes/pod.ts';
import { parseUpstream, type Upstream } from '../upstreams.ts';
import type { AnnotationError } from './error.ts';

const OPTIONS =
  /^(port|dc|datacenter|destination([_-]p|P)ort|local(_bind_a|-bind-a|BindA)ddress|mesh(_gateway_m|-gateway-m|GatewayM)ode)$/;
const UNREGISTERED = 'so the Pod is never registered in full and cannot start';

export function upstreamErrors(pod: PodSettings, installation: Installation): AnnotationError[] {
  const key = consulKey.upstreams;
  const text = pod.annotations[key];
  if (!text) return [];
  const hasOptions = installation.supports('upstreamOptions', pod) === true;
  const invalid = judge(text.split(','), pod, hasOptions).filter(({ error }) => error);
  const crashing = hasOptions ? undefined : invalid.find(({ entry }) => parseUpstream(entry).port === undefined);
  const worst = crashing ?? invalid[0];
  if (!worst) return [];
  const effect = crashing ? 'and can crash the injector once a Service selects the Pod' : UNREGISTERED;
  const sound = judge(respelt(text), pod, hasOptions).filter(({ error }) => !error);
  return [
    {
      key,
      problem: `has the entry ${quotedPart(worst.entry, pod)}, which ${worst.error}${crashing ? '' : ','} ${effect}`,
      correction: { [key]: sound.map(({ entry }) => entry).join(',') || null },
      crashes: crashing !== undefined,
    },
  ];
}

function quotedPart(part: string, { annotations }: PodSettings): string {
  return quotedValue(consulKey.upstreams, annotations[consulKey.upstreams] ?? '', part);
}

/** What was likely meant: no URL schemes, and commas where spaces part two entries. */
function respelt(text: string): string[] {
  return text.split(/,|(?<=:\d{1,5})\s+(?=[^\s:,]+:)/).map((entry) => entry.replace(/^\s*\w+:\/\//, '').trim());
}

function judge(
  entries: readonly string[],
  pod: PodSettings,
  hasOptions: boolean,
): { entry: string; error: string | undefined }[] {
  const taken = new Set<string>();
  return entries.map((entry) => {
    const upstream = parseUpstream(entry);
    const claims = claimsOf(upstream, pod);
    const error = errorOf(upstream, pod, hasOptions) ?? claims.find(({ claim }) => taken.has(claim))?.error;
    if (!error) for (const { claim } of claims) taken.add(claim);
    return { entry, error };
  });
}

function errorOf({ query, target, port, rest }: Upstream, pod: PodSettings, hasOptions: boolean): string | undefined {
  const pieces = target.split('.');
  const labelled = !query && pieces[1] === 'svc';
  if (port === undefined || /^\*?$/.test((labelled ? pieces[0] : target)?.trim() ?? '')) return 'is not NAME:PORT';
  if (portValue(pod, port) === 0)
    return `has ${quotedPart(port, pod)} where a port's number or a container port's name belongs`;
  const labels = pieces.filter((_, index) => index % 2 === 1).map((label) => label.trim());
  const ordered = pieces.length % 2 === 0 && /^svc(\.(peer|dc)|\.ns(\.(peer|ap|dc))?)?$/.test(labels.join('.'));
  if (labelled && !ordered)
    return 'is not labelled as NAME.svc, then NAME.ns, then one of NAME.peer, NAME.ap and NAME.dc';
  const options = new URLSearchParams(rest.replace(/^.*?\?/, '').replaceAll(';', '&'));
  const unknown = [...options].find(([name, value]) => value.trim() && !OPTIONS.test(name.trim()));
  return unknown && hasOptions ? `has the unknown option ${quotedPart(unknown[0], pod)}` : undefined;
}

/** Consul wants each destination once, and each listener. */
function claimsOf({ query, target, port = '', rest }: Upstream, pod: PodSettings): { claim: string; error: string }[] {
  const name = target.trim().replace(/\.svc$/, '');
  // An option may give the listener an address of its own.
  const address = /bind/i.test(rest) ? rest : '';
  return [
    { claim: JSON.stringify([query, name, rest]), error: 'names a destination for the second time' },
    { claim: JSON.stringify([portValue(pod, port), address]), error: 'takes a local port for the second time' },
  ];
}
