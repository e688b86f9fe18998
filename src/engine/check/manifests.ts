import type { Manifests, Origin } from '../../manifests/index.ts';
import type { CheckedFinding, CheckResult } from '../../model/check.ts';
import { groupBy, unique } from '../../util/collections.ts';
import type { Problem } from '../../model/problem.ts';
import { renderFinding, worstFirst } from '../../model/finding.ts';
import { inScope } from '../../model/scope.ts';
import type { ServicePlan } from '../../model/service.ts';
import { count } from '../../util/text.ts';
import { diagnose } from '../../modules/services/diagnose.ts';
import { Namespace } from '../../model/namespace.ts';
import { nameHolderAmong } from '../../modules/services/evaluate.ts';

/** The operator's rules, on the Pods that the manifests would give. */
export function checkManifestSet(manifests: Manifests): CheckResult {
  const pods = groupBy(manifests.pods, ({ pod }) => pod.namespace);
  const services = groupBy(manifests.services, ({ namespace }) => namespace);
  const names = unique([...pods.keys(), ...services.keys()]).toSorted();
  const namespaces = names
    .filter(isChecked)
    .map((name) => new Namespace(name, pods.get(name)?.map(({ pod }) => pod) ?? [], services.get(name) ?? []));
  const nameHolder = nameHolderAmong(() => namespaces);
  const problems = namespaces.flatMap((namespace) => {
    const workloads = new Map(pods.get(namespace.name)?.map(({ pod, workload }) => [pod, workload]));
    return diagnose({ namespace, workloads, owners: new Map(), recentlyDeleted: [], nameHolder });
  });
  // Of a workload that is defined twice, the first Pod at fault tells which definition is meant.
  const originOf = ({ objects: [subject, pod = subject] }: Problem): Origin | undefined =>
    pod && manifests.origins.get(pod.uid);
  const findings = problems.flatMap((problem): CheckedFinding[] =>
    problem.finding
      ? [
          {
            ...renderFinding(problem.finding, { commands: false }),
            held: problem.plan?.hold,
            ...originOf(problem)?.locate(problem.field),
          },
        ]
      : [],
  );
  const unquoted = manifests.unquoted.filter(({ subject }) => isChecked(subject.namespace ?? ''));
  return {
    findings: [...findings, ...unquoted.map(unquotedFinding)].toSorted(worstFirst),
    services: problems.flatMap((problem) => suggestionsOf(problem, originOf(problem))),
    unseen: manifests.problems,
    notes: names
      .filter((name) => !isChecked(name))
      .map((name) => `Namespace ${name} was not checked, since consul-k8s skips it.`),
    covered: count(manifests.objects, 'object'),
  };
}

function isChecked(namespace: string): boolean {
  return inScope({ namespaces: undefined, excluded: [] }, namespace);
}

/** A Service has to land wherever its workload does, so it names no namespace if that names none. */
function suggestionsOf({ finding, suggestion = [] }: Problem, origin: Origin | undefined): readonly ServicePlan[] {
  if (!finding) return [];
  return origin?.namespaceless ? suggestion.map((plan) => ({ ...plan, namespace: '' })) : suggestion;
}

/** Only a file can have this fault, since the API server refuses such an object. */
function unquotedFinding({ subject, key, value, file, line }: Manifests['unquoted'][number]): CheckedFinding {
  return renderFinding({
    reason: 'InvalidAnnotation',
    severity: 'error',
    subject,
    message: `The value of ${key} is unquoted, so YAML reads it as the ${typeof value} ${value}. Kubernetes takes only strings there, and rejects the object.`,
    // A number may have been written otherwise: 1.10 is read as 1.1.
    advice: [
      { prose: typeof value === 'boolean' ? `Put it in quotes, as in ${key}: "${value}"` : 'Put it in quotes.' },
    ],
    file,
    line,
  });
}
