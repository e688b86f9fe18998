import { annotate, steps, type Advice } from '../../api/advice.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { viewOfNamespace } from '../../engine/namespace-view.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { consulName, type Pod } from '../../model/kubernetes/pod.ts';
import { isEmpty } from '../../model/kubernetes/selector.ts';
import type { Service } from '../../model/kubernetes/service.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { byDeclaredName, byServiceName } from '../../model/mesh/namespace.ts';
import type { Call } from '../../model/mesh/upstreams.ts';
import { DESTINATIONS, TEMPLATE_NAMES } from '../../sources/consul/destinations.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { groupBy, memoised, unique } from '../../util/collections.ts';
import { listOf, nearest, quoted } from '../../util/text.ts';
import { callers, isDue, localCalls, MOST_SHOWN, onUpstreams, type CallerView } from './calls.ts';

/** How long a list of templates serves. */
const TEMPLATES_KEPT_MS = 600_000;

interface UnknownUpstream {
  readonly call: Call;
  readonly outside: boolean;
  readonly meant?: string;
}

export const upstreamUnknown = objectCheck({
  reason: 'UpstreamUnknown',
  summary: 'A Pod declares an upstream that is not in the mesh.',
  severity: 'warning',
  steps: ['exists'],
  on: callers,
  needs: [DESTINATIONS],
  lookups: [TEMPLATE_NAMES],
  answersKeptMs: 60_000,

  find(pod, view) {
    const lacking = lackingInConsul(pod, view);
    const unknown = (isDue(lacking, pod, view) ? lacking : []).flatMap((each) => {
      const found = verdictsIn(view)(each.call);
      return found ? { ...each, ...found } : [];
    });
    return unknown.length > 0 && unknown;
  },

  describe({ subject: workload, objects: [pod], found: [unknown] }, view) {
    const upstreams = unknown.map(({ call }) => call.name);
    const { callable } = view.get(DESTINATIONS);
    // The search goes through every service, so it is made only for those that are shown.
    const shown = unknown
      .slice(0, MOST_SHOWN)
      .map((each) => ({ ...each, meant: each.meant ?? nearest(each.call.name, callable) }));
    return { ...onUpstreams(upstreams, shown.map(describe), view), advice: advise(shown, workload, pod) };
  },
});

function lackingInConsul(pod: Pod, view: CallerView): UnknownUpstream[] {
  const destinations = view.get(DESTINATIONS);
  return localCalls(pod, destinations, view).flatMap((call) => {
    const standing = destinations.standing.get(call.name);
    if (standing === 'elsewhere')
      view.skip('An upstream that Consul lacks here may be in another member of its sameness group.');
    return standing === 'absent' || standing === 'outside' ? { call, outside: standing === 'outside' } : [];
  });
}

function describe({ call, outside, meant }: UnknownUpstream): string {
  const state = outside
    ? "is in Consul's catalog, but has no sidecar or terminating gateway"
    : 'is neither a mesh service nor a virtual one';
  const hint = meant === undefined ? '' : ` Did you mean ${quoted(meant)}?`;
  return `Its upstream ${quoted(call.name)} ${state}, so calls to it fail.${hint}`;
}

/** Replicas share their calls, and so one search in a pass. */
const verdictsIn = memoised((view: CallerView) => {
  const verdictOn = memoised((call: Call) => ({ found: lookFor(call.name, view) }));
  return (call: Call) => verdictOn(call).found;
});

/** Undefined if Kubernetes shows that the service is only starting, or scaled to zero, or if it might. */
function lookFor(name: string, view: CallerView): Pick<UnknownUpstream, 'meant'> | undefined {
  if (view.get(PODS).find(byDeclaredName, name).size > 0) return undefined;
  const services = [...view.get(SERVICES).store.find(byServiceName, name)];
  const registered = services.flatMap((service) => namesThrough(service, view));
  if (registered.includes(name)) return undefined;
  const templates = view.ask(TEMPLATE_NAMES, Math.floor(view.wall / TEMPLATES_KEPT_MS));
  if (templates.known && templates.value.has(name)) return undefined;

  const { callable, standing, meant: slips } = view.get(DESTINATIONS);
  const [host = ''] = name.split('.');
  const shown = registered[0] ?? (callable.has(host) ? host : undefined);
  const meant = shown ?? slips?.get(name);
  const { namespaces, excluded } = view.settings.scope;
  const seesAll = !namespaces && excluded.length === 0;
  if (seesAll || shown !== undefined || standing.get(name) === 'outside') return { meant };
  // Sound names are often an edit apart, as db1 and db2 are, so a near one is no evidence of a mistake.
  const shuffled = nearest(name, meant === undefined ? (byLetters(callable).get(lettersOf(name)) ?? []) : [meant]);
  if (shuffled !== undefined && name.length > 3 && lettersOf(shuffled) === lettersOf(name)) return { meant: shuffled };
  view.skip('An upstream that Consul lacks may be scaled to zero in a namespace that is not read.');
  return undefined;
}

/** Equal for two words that have the same letters in the wrong order, which nobody writes on purpose. */
function lettersOf(word: string): string {
  return `${word.split('').toSorted().join('')} ${word.replaceAll(/\D/g, '')}`;
}

const byLetters = memoised((names: ReadonlySet<string>) => groupBy(names, lettersOf));

/** The names that a Service's Pods are registered under. With no Pods yet, that may well be its own. */
function namesThrough(service: Service, view: CallerView): string[] {
  if (service.manual) return [service.name];
  if (service.ignored || isEmpty(service.selector)) return [];
  const pods = viewOfNamespace(view, service.namespace).namespace.livePods(service.selector);
  return pods.length > 0 ? unique(pods.map((pod) => consulName(pod, service.name))) : [service.name];
}

function advise(unknown: readonly UnknownUpstream[], workload: Workload, pod: Pod): Advice {
  const rewrite = (change: (entry: string, upstream: UnknownUpstream) => string[]): Record<string, string | null> => {
    const entries = (pod.annotations[consulKey.upstreams] ?? '').split(',').flatMap((entry) => {
      const upstream = unknown.find(({ call }) => call.entry === entry);
      return upstream ? change(entry, upstream) : entry;
    });
    return { [consulKey.upstreams]: entries.join(',') || null };
  };
  const corrected = rewrite((entry, { call, meant = call.name }) => [entry.replace(call.name, () => meant)]);
  const names = listOf(unknown.map(({ call }) => quoted(call.name)));
  return steps(
    unknown.some(({ meant }) => meant) && annotate(workload, 'If the name is a mistake, correct it', corrected),
    `If ${names} should exist, deploy it with a sidecar, or link it to a terminating gateway.`,
    annotate(
      workload,
      'If it is no longer called, drop it',
      rewrite(() => []),
    ),
  );
}
