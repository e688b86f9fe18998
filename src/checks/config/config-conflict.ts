import { step, steps, type Advice } from '../../api/advice.ts';
import { json, sh } from '../../api/command.ts';
import type { Description } from '../../engine/check.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { isHttp, needsHttp, type ConfigResource } from '../../model/consul/config-entry.ts';
import { quoted } from '../../util/text.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { configResources, type ConfigView } from '../kinds/config-resources.ts';
import { byApplying, describeResource, isOverdue, NOT_APPLIED, onResource, servicesConcerned } from './resources.ts';

/** Consul's refusals: of a route to a service of another protocol, of a router or splitter, and of L7 intentions. */
const REFUSALS = [
  /inconsistent protocols; service "(?<service>[^"]+)" has "(?<protocol>[^"]*)"/,
  /discovery chain "(?<service>[^"]+)" uses a protocol "(?<protocol>[^"]*)" that does not permit/,
  /service "(?<service>[^"]+)" has protocol "(?<protocol>[^"]*)", which is incompatible/,
];

export const configConflict = objectCheck({
  reason: 'ConfigConflict',
  summary: 'Two resources claim one config entry, or an entry needs a protocol that its service lacks.',
  severity: 'error',
  alerts: NOT_APPLIED,
  dependsOn: ['entries'],
  on: configResources,
  find: conflictIn,
  describe: ({ objects: [resource], found: [conflict] }) => ({ ...conflict, services: servicesConcerned(resource) }),
});

export function conflictIn(resource: ConfigResource, view: ConfigView): Description<never> | undefined {
  if (resource.deletedAt !== undefined) return undefined;
  return (
    rivalry(resource, view) ??
    wrongProtocol(resource, view) ??
    wrongTarget(resource, view) ??
    noProtocol(resource, view)
  );
}

function rivalry(resource: ConfigResource, view: ConfigView): Description<never> | undefined {
  const { type, entry, namespace, name, createdAt } = resource;
  const { declared } = view.resources;
  const first = view.claiming([type.kind], entry, resource).find(({ deletedAt }) => deletedAt === undefined);
  // In files, one name twice is two overlays of one resource.
  if (!first || (first.name === name && first.namespace === namespace)) return undefined;
  // A resource that moves is in both places for a moment.
  if (!declared && !view.reached(createdAt + view.settings.graceMs)) return undefined;
  const effect = declared ? "consul-k8s's webhook refuses the second" : 'Whichever is written last replaces the other';
  return {
    message: `It and ${describeResource(first)} both claim the ${type.entry} entry ${quoted(entry)}. ${effect}.`,
    advice: steps(
      step(`Merge its spec into ${describeResource(first)}, and delete this one`, onResource('delete', resource)),
      !declared &&
        step(
          'That takes the entry out of Consul, so have the other written again at once',
          onResource('annotate', first, sh`--overwrite meshhealth.dev/touched=${resource.uid}`),
        ),
    ),
  };
}

function wrongProtocol(resource: ConfigResource, view: ConfigView): Description<never> | undefined {
  const { declared } = view.resources;
  if (!needsHttp(resource) || resource.entry === '*' || !(declared || isOverdue(resource, view))) return undefined;
  const words = declared ? '' : (resource.unsynced?.words ?? '');
  const refusal = REFUSALS.map((pattern) => pattern.exec(words)?.groups).find(Boolean);
  // Where Consul has spoken, its word counts: it also has the entries that no resource shows.
  const service = refusal?.['service']?.split('/').at(-1) ?? resource.entry;
  const protocol = words ? refusal?.['protocol'] : protocolOf(resource.entry, resource, view);
  if (protocol === undefined || isHttp(protocol)) return undefined;
  const [defaults] = view.claiming(['ServiceDefaults'], service, resource);
  const what = resource.intentions.length > 0 ? 'intentions with permissions' : `a ${resource.type.entry}`;
  return {
    message: [
      `Consul takes ${what} only for http, http2 or grpc, and the protocol of ${quoted(service)} is ${quoted(protocol || 'tcp')}.`,
      defaults?.protocol === protocol && `${describeResource(defaults)} sets that.`,
      words && `The controller reports: ${words}`,
    ],
    advice: setProtocol(service, defaults, resource),
    causedBy: declared || words ? [] : OUTAGES,
  };
}

/** A chain has one protocol, and only the subsets that its resolvers have. Live, the controller says so itself. */
function wrongTarget(resource: ConfigResource, view: ConfigView): Description<never> | undefined {
  if (!view.resources.declared) return undefined;
  const own = protocolOf(resource.entry, resource, view);
  for (const { service, subset, protocol = own } of resource.targets) {
    const theirs = protocolOf(service, resource, view);
    if (protocol !== undefined && theirs !== undefined && theirs.toLowerCase() !== protocol.toLowerCase()) {
      return {
        message: `It sends ${quoted(protocol)} calls to ${quoted(service)}, whose protocol is ${quoted(theirs)}. Consul takes only one protocol along a chain.`,
        advice: ['Give both the same protocol, or send those calls elsewhere.'],
      };
    }
    const resolvers = subset === undefined ? [] : view.claiming(['ServiceResolver'], service, resource);
    if (
      subset !== undefined &&
      resolvers.length > 0 &&
      !resolvers.some((each) => each.reroutes || each.subsets.includes(subset))
    ) {
      return {
        message: `It sends calls to the subset ${quoted(subset)} of ${quoted(service)}, whose ServiceResolver has no such subset. Consul refuses that.`,
        advice: ['Correct the name, or add the subset to that resolver.'],
      };
    }
  }
  return undefined;
}

/** Of a service that the files define, and give no protocol. An entry elsewhere still could. */
function noProtocol(resource: ConfigResource, view: ConfigView): Description<never> | undefined {
  const listened = resource.targets.flatMap(({ service, protocol = 'tcp' }) => (isHttp(protocol) ? service : []));
  const routed = needsHttp(resource) ? [resource.entry, ...resource.targets.map(({ service }) => service)] : [];
  const sets = (kind: string, entry: string): boolean =>
    view.claiming([kind], entry, resource).some(({ protocol }) => protocol);
  const service = [...listened, ...routed].find(
    (each) => view.resources.defined?.has(each) && !sets('ServiceDefaults', each) && !sets('ProxyDefaults', 'global'),
  );
  if (service === undefined) return undefined;
  return {
    severity: 'warning',
    message: `Consul takes it only if ${quoted(service)} speaks http, http2 or grpc, and no file beside it sets that.`,
    advice: setProtocol(service, undefined, resource),
  };
}

/** Undefined if what decides it may be out of sight, or if two overlays disagree. */
function protocolOf(
  service: string,
  resource: ConfigResource,
  { claiming, resources, settings }: ConfigView,
): string | undefined {
  const whole = !resources.declared && !settings.scope.namespaces && resources.refused.length === 0;
  for (const [kind, entry] of [
    ['ServiceDefaults', service],
    ['ProxyDefaults', 'global'],
  ] as const) {
    const protocols = new Set(claiming([kind], entry, resource).map(({ protocol }) => protocol));
    if (protocols.size > 1 || (protocols.size === 0 && !whole)) return undefined;
    const [protocol] = protocols;
    if (protocol !== undefined) return protocol;
  }
  return 'tcp';
}

function setProtocol(service: string, defaults: ConfigResource | undefined, { namespace }: ConfigResource): Advice {
  const spec = { protocol: 'http' };
  if (defaults?.unsynced && isHttp(defaults.protocol ?? '')) {
    return [
      step(`${describeResource(defaults)} would fix that. See why it is not synced`, onResource('describe', defaults)),
    ];
  }
  const purpose = `If ${quoted(service)} speaks HTTP, set spec.protocol in`;
  const patch = sh`--type merge -p ${json({ spec })}`;
  if (defaults) return [step(`${purpose} ${describeResource(defaults)}`, onResource('patch', defaults, patch))];
  const manifest = { kind: 'ServiceDefaults', metadata: { name: service, namespace }, spec };
  return [byApplying(`${purpose} a ServiceDefaults of its name`, manifest)];
}
