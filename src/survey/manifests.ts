import type { Manifests } from '../kube/manifests/index.ts';
import type { CheckedFinding, CheckResult } from '../mesh/check.ts';
import { groupBy, unique } from '../mesh/collections.ts';
import { worstFirst } from '../mesh/finding.ts';
import { inScope } from '../mesh/scope.ts';
import { count, printable } from '../mesh/text.ts';
import { diagnose } from '../rules/diagnose.ts';
import { Namespace } from '../rules/namespace.ts';
import { nameHolderAmong } from './namespace.ts';

/** The operator's rules, on the Pods that the manifests would give. */
export function checkManifestSet(manifests: Manifests): CheckResult {
  const pods = groupBy(manifests.pods, ({ pod }) => pod.namespace);
  const services = groupBy(manifests.services, ({ namespace }) => namespace);
  const names = unique([...pods.keys(), ...services.keys()]);
  const covered = names.filter((name) => inScope({ namespaces: undefined, excluded: [] }, name));
  const namespaces = covered.map(
    (name) => new Namespace(name, pods.get(name)?.map(({ pod }) => pod) ?? [], services.get(name) ?? []),
  );
  const nameHolder = nameHolderAmong(() => namespaces);
  const drifts = namespaces.flatMap((namespace) => {
    const workloads = new Map(pods.get(namespace.name)?.map(({ pod, workload }) => [pod, workload]));
    return diagnose({ namespace, workloads, owners: new Map(), departed: [], nameHolder });
  });
  const findings = drifts.flatMap(({ diagnosis, remedy, objects, field }): CheckedFinding[] =>
    diagnosis ? [{ ...diagnosis, held: remedy?.hold, ...manifests.locators.get(objects[0]?.uid ?? '')?.(field) }] : [],
  );
  const skipped = names.filter((name) => !covered.includes(name));
  return {
    findings: [...findings, ...manifests.unquoted.map(unquotedFinding)].toSorted(worstFirst),
    services: drifts.flatMap(({ diagnosis, suggestion }) => (diagnosis && suggestion) ?? []),
    unseen: manifests.problems,
    notes: skipped.map((name) => `Namespace ${name} was not checked, since consul-k8s skips it.`),
    covered: count(manifests.objects, 'object'),
  };
}

/** Only a file can have this fault, since the API server refuses such an object. */
function unquotedFinding({ subject, key, value, file, line }: Manifests['unquoted'][number]): CheckedFinding {
  const type = /^(true|false)$/.test(value) ? 'boolean' : 'number';
  return {
    reason: 'InvalidAnnotation',
    severity: 'error',
    subject,
    message: `The value of ${printable(key)} is unquoted, so YAML reads it as the ${type} ${value}. Kubernetes takes only strings there, and rejects the object.`,
    advice: `Put it in quotes, as in ${printable(key)}: "${value}"`,
    file,
    line,
  };
}
