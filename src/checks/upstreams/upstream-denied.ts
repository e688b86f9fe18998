import { definitionOf, type Description } from '../../engine/check.ts';
import { objectCheck, type Case } from '../../engine/object-check.ts';
import { verdictOn, type Intention, type Intentions } from '../../model/consul/intention.ts';
import { declaredNames, type Pod } from '../../model/kubernetes/pod.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { isPlainName, type Call } from '../../model/mesh/upstreams.ts';
import { DESTINATIONS } from '../../sources/consul/destinations.ts';
import { INTENTIONS } from '../../sources/consul/intentions.ts';
import { FILES } from '../../sources/files.ts';
import { CONFIG_RESOURCES } from '../../sources/kubernetes/config-entries.ts';
import { groupBy, memoised, unique } from '../../util/collections.ts';
import { quoted } from '../../util/text.ts';
import { callers, isDue, localCalls, MOST_SHOWN, onUpstreams, type CallerView } from './calls.ts';
import { allow, describeDenial, isIntentions, type Denial } from './denials.ts';

export const upstreamDenied = objectCheck({
  reason: 'UpstreamDenied',
  summary: 'Intentions deny a Pod one of the upstreams that it declares.',
  severity: 'warning',
  steps: ['allowed'],
  on: callers,
  needs: [DESTINATIONS, INTENTIONS],
  optional: [CONFIG_RESOURCES],
  answersKeptMs: 60_000,
  find(pod, view) {
    const destinations = view.get(DESTINATIONS);
    // Intentions apply to the service at which a call ends, not to the name that it is made to.
    const calls = localCalls(pod, destinations, view).filter(({ name }) => destinations.standing.get(name) === 'mesh');
    const denied = denials(pod, calls, view.get(INTENTIONS), view);
    return isDue(denied, pod, view) && denied;
  },
  describe,
});

/** Files can prove a denial only by a ServiceIntentions for the very destination, which no other can outrank. */
export const upstreamDeniedInFiles = objectCheck({
  ...definitionOf(upstreamDenied),
  on: callers,
  needs: [FILES, CONFIG_RESOURCES],
  find(pod, view) {
    const denied = denials(pod, localCalls(pod, {}, view), declaredIntentions(view), view);
    return isDue(denied, pod, view) && denied;
  },
  describe,
});

function describe(
  { subject, found: [denied] }: Case<Pod, Workload, readonly Denial[]>,
  view: CallerView,
): Description<never> {
  const sentences = denied.map(
    (denial) =>
      `${quoted(denial.source)} may not call its upstream ${quoted(denial.destination)}: ${describeDenial(denial)}`,
  );
  const upstreams = denied.map(({ destination }) => destination);
  const advice = denied
    .slice(0, MOST_SHOWN)
    .map((denial) => allow(denial, subject.namespace, view.lastKnown(INTENTIONS), view));
  return { ...onUpstreams(upstreams, sentences, view), advice };
}

const declaredIntentions = memoised((view: CallerView): Intentions => {
  const here = view.get(CONFIG_RESOURCES).all.filter(({ namespace }) => namespace === view.namespace.name);
  const rerouted = new Set(view.get(CONFIG_RESOURCES).all.flatMap(({ reroutes, entry }) => (reroutes ? entry : [])));
  const to = new Map<string, Intention[]>();
  for (const [entry, [only, ...overlays]] of groupBy(here.filter(isIntentions), (each) => each.entry)) {
    // A source with a namespace, a partition or a group may be the local one after all.
    if (overlays.length > 0 || rerouted.has(entry) || only.intentions.some(({ source }) => source.includes('/')))
      continue;
    to.set(
      entry,
      only.intentions.toSorted((a, b) => Number(a.source === '*') - Number(b.source === '*')),
    );
  }
  return { to, allowedByDefault: undefined };
});

function denials(pod: Pod, calls: readonly Call[], intentions: Intentions, view: CallerView): Denial[] {
  const source = calls.length > 0 ? sourceOf(pod, view) : undefined;
  // Advice to allow a star would allow every service.
  if (source === undefined || !isPlainName(source)) return [];
  return unique(calls.map(({ name }) => name)).flatMap((destination) => {
    const verdict = verdictOn(source, destination, intentions);
    return verdict?.allowed === false ? { source, destination, intention: verdict.intention } : [];
  });
}

/** Only the first proxy of a Pod gets its upstreams. A Pod with no one name has a finding of its own. */
function sourceOf(pod: Pod, { namespace }: CallerView): string | undefined {
  const [only, ...more] = namespace.consulNames(pod);
  return declaredNames(pod)[0] ?? (more.length === 0 ? only : undefined);
}
