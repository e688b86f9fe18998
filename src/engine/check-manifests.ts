// The same checks, on what a repository's manifests would give.
import type { CheckedFinding, CheckResult } from '../api/check-result.ts';
import { bySeverity, qualifiedName, type Finding } from '../api/finding.ts';
import { Installation } from '../consul-k8s/installation.ts';
import type { Assumptions } from '../manifests/declared.ts';
import type { Aspect, Doubt } from '../manifests/doubt.ts';
import { setsOf, type ManifestSet } from '../manifests/sets.ts';
import type { Repository } from '../manifests/units.ts';
import { isLive } from '../model/kubernetes/pod.ts';
import { inScope } from '../model/kubernetes/scope.ts';
import type { ServicePlan } from '../model/kubernetes/service.ts';
import type { Settings } from '../model/settings.ts';
import type { Source } from '../sources/source.ts';
import { SYSTEM_CLOCK } from '../util/clock.ts';
import { sumOf, unique } from '../util/collections.ts';
import { known, unknown } from '../util/result.ts';
import { count } from '../util/text.ts';
import { withoutSymptoms } from './causes.ts';
import { skippedNote } from './check-live.ts';
import type { Check } from './check.ts';
import type { View } from './module.ts';
import { fileModules, liveModules } from './modules.ts';
import { sourcesOf } from './sources.ts';
import { viewOf } from './view.ts';

export function checkRepository(
  checks: readonly Check[],
  repository: Repository,
  namespace: Assumptions['namespace'],
  settings: Settings,
): CheckResult {
  const assumed = { namespace, operatorName: settings.operatorName, installation: new Installation(settings) };
  const sets = setsOf(repository, assumed);
  const verdicts = sets.map(judgeWith(checks, settings));
  const isChecked = (name: string): boolean => inScope(settings.scope, name);
  const names = sets.flatMap(({ manifests }) =>
    [...manifests.workloads.keys(), ...manifests.services].map((each) => each.namespace),
  );
  // Two renderings of a workload have one UID.
  const inMesh = sets.flatMap(({ manifests }) =>
    [...manifests.workloads].filter(([pod]) => isLive(pod) && !pod.systemPod && isChecked(pod.namespace)),
  );
  const workloads = [...new Map(inMesh.map(([, workload]) => [workload.uid, qualifiedName(workload)])).values()];
  const objectCount = sumOf(sets, ({ unit }) => unit.objects.length);
  return {
    findings: verdicts.flatMap(({ findings }) => findings).toSorted(bySeverity(checks.map(({ reason }) => reason))),
    printing: { commands: false },
    services: verdicts.flatMap(({ services }) => services),
    unseen: unique(repository.problems),
    notes: unique([
      ...repository.notes,
      ...repository.units.flatMap(({ objects }) => objects.flatMap(placeholderNotes)),
      ...unique(names)
        .filter((name) => !isChecked(name))
        .toSorted()
        .map(skippedNote),
    ]),
    covered: count(objectCount, 'object'),
    meshWorkloads: workloads.length,
    workloads: unique(workloads),
    silenced: sumOf(verdicts, ({ silenced }) => silenced),
    skipped: unique(repository.skips.map(({ name }) => name)).length,
  };
}

/** The findings of the checks that need a source which only the command line can give. */
export function checkGiven<T>(checks: readonly Check[], source: Source<T>, value: T, settings: Settings): Finding[] {
  const view = viewOf({ settings, now: 0, wall: SYSTEM_CLOCK.wall(), values: new Map([[source, value]]) });
  return liveModules(checks, [source])
    .filter(({ requires }) => requires.includes(source))
    .flatMap((module) => [...module.keys(view)].flatMap((key) => module.evaluate(view, key, undefined).problems))
    .flatMap(({ finding }) => finding ?? []);
}

function placeholderNotes({ object, locate, doubts }: ManifestSet['unit']['objects'][number]): string[] {
  return doubts.map(({ why }) => `In ${locate(object.fields).file}, ${why}`);
}

interface FileVerdict {
  readonly findings: CheckedFinding[];
  readonly services: ServicePlan[];
  silenced: number;
}

function judgeWith(checks: readonly Check[], settings: Settings): (set: ManifestSet) => FileVerdict {
  const modules = fileModules(checks);
  const sources = sourcesOf(modules, true);
  const aspects = new Map(checks.map(({ reason, dependsOn = [] }) => [reason, dependsOn]));
  return ({ unit, manifests, declared, doubtsOn }) => {
    const values = new Map(
      sources.flatMap((source) => (source.declared ? [[source, source.declared(declared)] as const] : [])),
    );
    const ask: View['ask'] = (lookup, question) => {
      const answer = lookup.declared?.(question, declared);
      return answer === undefined ? unknown('files cannot tell') : known(answer);
    };
    const view = viewOf({ settings, now: 0, wall: SYSTEM_CLOCK.wall(), values }, ask);
    const problems = modules.flatMap((module) =>
      [...module.keys(view)].flatMap((key) => module.evaluate(view, key, undefined).problems),
    );
    const verdict: FileVerdict = { findings: [], services: [], silenced: 0 };
    for (const { finding, silenced, origin: uid = '', field, plan, suggestion = [] } of withoutSymptoms(problems)) {
      // What is borrowed is judged in its own unit.
      const origin = manifests.origins.get(uid);
      if (origin && silenced) verdict.silenced++;
      if (!finding || !origin) continue;
      // A Service of the workload's own name is there, and misses it.
      const doubts = doubtsOn(uid).filter(({ onlyAdds }) => !(onlyAdds && plan?.hold === 'NameTaken'));
      const judged = softened(finding, doubts, aspects.get(finding.reason) ?? []);
      verdict.findings.push({ ...judged, held: plan?.hold, ...origin.locate(field), rendering: unit.rendering });
      // A Service has to land wherever its workload does, so it names no namespace if that names none.
      verdict.services.push(...suggestion.map((each) => (origin.namespaceless ? { ...each, namespace: '' } : each)));
    }
    return verdict;
  };
}

/** A false error gets the check removed from CI, so what may be explained by something unseen only warns. */
function softened(finding: Finding, doubts: readonly Doubt[], dependsOn: readonly Aspect[]): Finding {
  const doubt = doubts.find(({ about }) => about?.some((aspect) => dependsOn.includes(aspect)) ?? true);
  return doubt ? { ...finding, severity: 'warning', message: `${finding.message} ${doubt.why}` } : finding;
}
