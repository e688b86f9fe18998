import type { Manifests, Origin } from '../kube/manifests/index.ts';
import { consulKey } from '../mesh/annotations.ts';
import type { CheckedFinding, CheckResult } from '../mesh/check.ts';
import { getOrCreate, groupBy, unique } from '../mesh/collections.ts';
import type { Drift } from '../mesh/drift.ts';
import { worstFirst } from '../mesh/finding.ts';
import { consulName, type Pod } from '../mesh/pod.ts';
import { inScope } from '../mesh/scope.ts';
import { isOurs, type ServicePlan } from '../mesh/service.ts';
import { count, printable } from '../mesh/text.ts';
import { diagnose } from '../rules/diagnose.ts';
import { Namespace } from '../rules/namespace.ts';
import type { Surroundings } from '../rules/rule.ts';
import { nameHolderAmong } from './namespace.ts';

/** The operator's rules, on the Pods that the manifests would give. */
export function checkManifestSet(manifests: Manifests): CheckResult {
  const pods = groupBy(manifests.pods, ({ pod }) => pod.namespace);
  const services = groupBy(manifests.services, ({ namespace }) => namespace);
  const names = unique([...pods.keys(), ...services.keys()]).toSorted();
  const namespaces = names
    .filter(isChecked)
    .map((name) => new Namespace(name, pods.get(name)?.map(({ pod }) => pod) ?? [], services.get(name) ?? []));
  const nameHolder = indexedNameHolder(namespaces);
  const drifts = namespaces.flatMap((namespace) => {
    const workloads = new Map(pods.get(namespace.name)?.map(({ pod, workload }) => [pod, workload]));
    return diagnose({ namespace, workloads, owners: new Map(), departed: [], nameHolder });
  });
  // Of a workload that is defined twice, the first Pod at fault tells which definition is meant.
  const originOf = ({ objects: [subject, pod = subject] }: Drift): Origin | undefined =>
    pod && manifests.origins.get(pod.uid);
  const findings = drifts.flatMap((drift): CheckedFinding[] =>
    drift.diagnosis ? [{ ...drift.diagnosis, held: drift.remedy?.hold, ...originOf(drift)?.locate(drift.field) }] : [],
  );
  const unquoted = manifests.unquoted.filter(({ subject }) => isChecked(subject.namespace ?? ''));
  return {
    findings: [...findings, ...unquoted.map(unquotedFinding)].toSorted(worstFirst),
    services: drifts.flatMap((drift) => suggestionsOf(drift, originOf(drift))),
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
function suggestionsOf({ diagnosis, suggestion = [] }: Drift, origin: Origin | undefined): readonly ServicePlan[] {
  if (!diagnosis) return [];
  return origin?.namespaceless ? suggestion.map((plan) => ({ ...plan, namespace: '' })) : suggestion;
}

/** Asking every namespace about every missing Service would take quadratic time. */
function indexedNameHolder(namespaces: readonly Namespace[]): Surroundings['nameHolder'] {
  const keyOf = (name: string, pod: Pod): string => `${pod.annotations[consulKey.namespace]}/${name}`;
  const holders = new Map<string, Set<Namespace>>();
  for (const namespace of namespaces) {
    for (const pod of namespace.applications) {
      for (const service of namespace.serving(pod)) {
        const known = getOrCreate(holders, keyOf(consulName(pod, service.name), pod), () => new Set<Namespace>());
        // Of two, at least one is not the asker's own.
        if (known.size < 2 && !isOurs(service)) known.add(namespace);
      }
    }
  }
  return (name, pod) => nameHolderAmong(() => [...(holders.get(keyOf(name, pod)) ?? [])])(name, pod);
}

/** Only a file can have this fault, since the API server refuses such an object. */
function unquotedFinding({ subject, key, value, file, line }: Manifests['unquoted'][number]): CheckedFinding {
  const name = printable(key);
  return {
    reason: 'InvalidAnnotation',
    severity: 'error',
    subject,
    message: `The value of ${name} is unquoted, so YAML reads it as the ${typeof value} ${value}. Kubernetes takes only strings there, and rejects the object.`,
    // A number may have been written otherwise: 1.10 is read as 1.1.
    advice: typeof value === 'boolean' ? `Put it in quotes, as in ${name}: "${value}"` : 'Put it in quotes.',
    file,
    line,
  };
}
