// One pass of every check, with no caches and no memory.
import type { CheckedFinding, CheckResult } from '../api/check-result.ts';
import type { Destination } from '../api/command.ts';
import { bySeverity, type Finding } from '../api/finding.ts';
import { distinctUnchecked, type Unchecked } from '../api/meshhealth.ts';
import type { Problem } from '../api/problem.ts';
import type { Injector } from '../consul-k8s/injector.ts';
import { countWorkloads } from '../model/kubernetes/pod.ts';
import { inScope } from '../model/kubernetes/scope.ts';
import { INJECTORS } from '../sources/kubernetes/injectors.ts';
import { readSpec } from '../sources/kubernetes/meshhealths.ts';
import { PODS } from '../sources/kubernetes/pods/index.ts';
import { NAMESPACES } from '../sources/kubernetes/workloads/index.ts';
import type { Clients, Gap, Reading, Source } from '../sources/source.ts';
import { SYSTEM_CLOCK, wallTimestamp } from '../util/clock.ts';
import { groupBy, unique, uniqueBy } from '../util/collections.ts';
import { describeError } from '../util/errors.ts';
import { redact } from '../util/secrets.ts';
import { count, listOf, printable } from '../util/text.ts';
import { withoutSymptoms } from './causes.ts';
import type { Check } from './check.ts';
import { Lookups } from './lookups.ts';
import type { Module } from './module.ts';
import { liveModules } from './modules.ts';
import { silencedUntil } from './silence.ts';
import { absenceOf, NO_CONSUL, sourcesOf } from './sources.ts';
import { evaluate, reader, viewOf, type ViewParts } from './view.ts';

const ONE_PASS =
  'This is one pass, so it cannot tell whether a finding lasts. A rollout or a restart can cause one briefly.';

export interface LiveCheck {
  readonly checks: readonly Check[];
  readonly clients: Clients;
  readonly hasConsul: boolean;
  /** Why there is none, if one was asked for. */
  readonly consulUnseen?: string;
  readonly onProgress: (step: string) => void;
  /** Printed commands go there too. */
  readonly destination?: Destination;
  /** These are read last. A source that is read only on request has to be among them. */
  readonly requested?: readonly Source[];
  /** What is read in place of a source, by a caller that shows only a part of the findings. */
  readonly narrowed?: ReadonlyMap<Source, Source>;
}

export interface LiveResult extends CheckResult {
  /** A source as the checks saw it, or the error that kept it from them. */
  readonly get: Reading['get'];
}

export async function checkLive(live: LiveCheck): Promise<LiveResult> {
  const { checks, clients, hasConsul, consulUnseen, onProgress, destination = {}, requested = [], narrowed } = live;
  const modules = liveModules(checks, requested);
  const since = wallTimestamp();
  const { scope } = clients.settings;
  const gaps: Gap[] = consulUnseen === undefined ? [] : [{ message: consulUnseen }];
  const values = new Map<Source, unknown>();
  const read = reader(clients, { onProgress, onGap: (gap) => gaps.push(gap) });
  const get = <T>(source: Source<T>): Promise<T> => read((narrowed?.get(source) ?? source) as Source<T>);
  const failed = new Set<Source>();
  const absent = new Map<Source, string>();
  const unchecked: Unchecked[] = [];
  const sources = sourcesOf(modules, hasConsul);
  const isPossible = ({ requires }: Module): boolean =>
    requires.every((source) => sources.includes(source) && !failed.has(source));
  const isRequested = (source: Source): boolean => requested.includes(source);
  const readSource = async (source: Source): Promise<void> => {
    const isUsed = (module: Module): boolean =>
      module.requires.includes(source) || (source.optional === true && module.optional?.includes(source) === true);
    if (!modules.some((module) => isUsed(module) && isPossible(module))) return;
    onProgress(`reading ${source.name}`);
    try {
      values.set(source, await get(source));
    } catch (error) {
      failed.add(source);
      const absence = absenceOf(source, error);
      const cause = describeError(error);
      if (absence !== undefined) absent.set(source, absence);
      else if (!gaps.some(({ message }) => message.endsWith(cause)))
        gaps.push({ message: `cannot read ${source.title}: ${cause}` });
    }
  };
  // In turn, so that a Service or an entry that is made along with a Pod is not missed.
  for (const source of sources.filter((each) => !isRequested(each))) await readSource(source);
  // In a namespace whose Pods were not read, every entry would look like a ghost.
  const excluded = gaps.flatMap(({ namespace }) => namespace ?? []);
  const settings = { ...clients.settings, scope: { ...scope, excluded } };
  const partsNow = (): ViewParts => ({ settings, now: SYSTEM_CLOCK.now(), wall: SYSTEM_CLOCK.wall(), values });
  let parts = partsNow();
  const lookups = new Lookups(clients);
  const problems: (Problem & { described?: string })[] = [];
  const check = async (module: Module): Promise<void> => {
    const keys = [...module.keys(viewOf(parts))];
    for (const [index, key] of keys.entries()) {
      onProgress(`checking ${listOf(module.reasons, 1)}, ${index + 1} of ${keys.length}`);
      const evaluation = await evaluate(module, { key }, parts, lookups);
      unchecked.push(...(evaluation.unchecked ?? []));
      for (const problem of evaluation.problems.filter(({ quiet }) => !quiet)) {
        const { finding, plan: { action } = {} } = problem;
        const described =
          action === undefined ? undefined : module.repair && printable(redact(module.repair.describe(action)));
        problems.push({ ...problem, described, finding: problem.transient && finding ? seenOnce(finding) : finding });
      }
    }
  };
  // A requested source is slow, and may be on its way already, so the checks that do not need it go first.
  const waiting = modules.filter(({ requires }) => requires.some(isRequested));
  for (const module of modules) if (isPossible(module) && !waiting.includes(module)) await check(module);
  for (const source of sources.filter(isRequested)) await readSource(source);
  parts = partsNow();
  for (const module of waiting.filter(isPossible)) await check(module);

  const skipped = modules.flatMap(({ requires, reasons }) => {
    const [why] = requires.flatMap((source) => (sources.includes(source) ? (absent.get(source) ?? []) : NO_CONSUL));
    return why === undefined ? [] : reasons.map((reason) => ({ reason, why }));
  });
  unchecked.unshift(...skipped);
  for (const [{ name, consequence }, [{ why }, ...more]] of groupBy(lookups.failures, ({ lookup }) => lookup)) {
    if (consequence) gaps.push({ message: `cannot read ${count(more.length + 1, name)}, so ${consequence}: ${why}` });
  }
  for (const name of scope.namespaces?.filter((each) => inScope(parts.settings.scope, each)) ?? []) {
    if ((await lookups.read(NAMESPACES, name).catch(() => undefined)) !== 'absent') continue;
    gaps.push({ namespace: name, message: `cannot read namespace ${name}: it does not exist. Check the spelling` });
  }

  const { spec, specErrors = [] } = (await readSpec(clients.kube, settings.operatorName)) ?? {};
  const reported = withoutSymptoms(
    problems.map((problem) => {
      const { finding } = problem;
      const isSilenced = finding && silencedUntil(finding, spec?.silences ?? [], parts.wall) !== undefined;
      return isSilenced ? { ...problem, finding: undefined, silenced: finding.reason } : problem;
    }),
  );
  const findings = reported.flatMap(({ finding, plan, described }): CheckedFinding[] =>
    finding ? [{ ...finding, since, held: plan?.hold, plan: described }] : [],
  );
  // A namespace is named once, though each source fails in it.
  const distinct = uniqueBy(gaps, ({ namespace, message }) => namespace ?? message);
  return {
    findings: findings.toSorted(bySeverity(checks.map(({ reason }) => reason))),
    printing: destination,
    services: problems.flatMap(({ finding, suggestion }) => (finding && suggestion) ?? []),
    unseen: distinct.flatMap(({ message, harmless }) => (harmless ? [] : message)),
    notes: [
      ...distinct.flatMap(({ message, harmless }) => (harmless ? message : [])),
      ...uncheckedNotes(unchecked.filter(({ why }) => why !== NO_CONSUL)),
      ...unique(scope.namespaces ?? [])
        .filter((name) => !inScope(scope, name))
        .map(skippedNote),
      ...(hasConsul || consulUnseen ? [] : [withoutConsul(viewOf(parts).lastKnown(INJECTORS), unchecked)]),
      ...specErrors.map((error) => `In the MeshHealth ${settings.operatorName}, ${error}`),
      ...(findings.length > 0 ? [ONE_PASS] : []),
    ],
    unchecked: distinctUnchecked(unchecked),
    get,
    silenced: reported.filter(({ silenced }) => silenced).length,
    meshWorkloads: values.has(PODS) ? countWorkloads((await get(PODS)).values()) : 0,
    covered: listOf([...values].flatMap(([source, value]) => source.covered?.(value) ?? [])) || 'nothing',
  };
}

function withoutConsul(injectors: readonly Injector[] | undefined, unchecked: readonly Unchecked[]): string {
  const [injector] = injectors ?? [];
  if (!injector) return "Consul's catalog was not checked. Give --consul-address, which can be auto, to include it.";
  const reasons = unique(unchecked.flatMap(({ reason, why }) => (why === NO_CONSUL ? reason : [])));
  const where = injector.namespace === undefined ? '' : ` in the namespace ${injector.namespace}`;
  return `Consul's catalog was not checked, so neither was ${reasons.join(', ')}. consul-k8s is installed${where}: add --consul-address auto to include it.`;
}

export function skippedNote(namespace: string): string {
  return `Namespace ${namespace} was not checked, since consul-k8s skips it.`;
}

export function uncheckedNotes(unchecked: readonly Unchecked[]): string[] {
  return [...groupBy(unchecked, ({ why }) => why)].map(
    ([why, each]) => `Unchecked: ${unique(each.map(({ reason }) => reason)).join(', ')}. ${why}`,
  );
}

function seenOnce(finding: Finding): Finding {
  return {
    ...finding,
    message: `Seen once, and perhaps only passing: ${finding.message}`,
    advice: [{ prose: 'Check again in three minutes, and act only if it is still there.' }, ...finding.advice],
  };
}
