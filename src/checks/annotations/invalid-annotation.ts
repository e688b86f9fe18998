import { annotate } from '../../api/advice.ts';
import { REGISTRATION_STEPS } from '../../api/steps.ts';
import { mayBeSecret, quotedValue } from '../../consul-k8s/annotation-values.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { Installation } from '../../consul-k8s/installation.ts';
import { clusterCheck, definitionOf } from '../../engine/check.ts';
import { objectCheck } from '../../engine/object-check.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { templatePath } from '../../model/kubernetes/workload.ts';
import type { AnnotationError } from '../../model/mesh/annotation-errors/error.ts';
import { annotationErrors } from '../../model/mesh/annotation-errors/index.ts';
import { hasLostService, type Namespace } from '../../model/mesh/namespace.ts';
import { accepts, mixesProtocols } from '../../model/mesh/registration.ts';
import { unsafeReason } from '../../model/mesh/unsafe.ts';
import { withdrawalFrom } from '../../repairs/services/withdrawal.ts';
import { FILES } from '../../sources/files.ts';
import { HIDDEN } from '../../util/secrets.ts';
import { repairablePods } from '../kinds/pods.ts';

/** Enough to show the pattern, of the dozens that a Pod can have. */
const MOST_SHOWN = 5;

export const invalidAnnotation = objectCheck({
  reason: 'InvalidAnnotation',
  summary: 'An annotation has a value that consul-k8s or Consul rejects, or that crashes the injector.',
  severity: 'error',
  steps: ['injected', ...REGISTRATION_STEPS],
  dependsOn: ['annotations'],
  inFragments: true,
  on: repairablePods,
  find: (pod, { namespace }) => hasInvalidAnnotation(pod, namespace),
  describe({ subject: workload, objects: pods }, { namespace }) {
    const unsafe = pods.filter((each) => unsafeReason(each, namespace.installation));
    const pod = unsafe[0] ?? pods[0];
    const errors = errorsIn(pod, namespace);
    const sentences = errors.slice(0, MOST_SHOWN).map(({ key, problem }) => {
      const value = pod.annotations[key];
      return `${key} ${value === undefined ? '(unset)' : quotedValue(key, value)} ${problem}.`;
    });
    const withdrawal = withdrawalFrom(unsafe, namespace);
    const unserved = namespace.selecting(pod).length === 0 && 'No Service is generated for such a Pod.';
    const purpose = errors.some(({ key }) => key === consulKey.upstreams)
      ? 'Write each upstream as NAME:PORT, or drop the entries that are not'
      : 'Correct it';
    // A correction is made of pieces of the value, in which a credential may no longer look like one.
    const corrections = Object.fromEntries(
      errors.flatMap(({ key: wrong, correction }) =>
        Object.entries(correction).map(([key, value]) => [
          key,
          value && mayBeSecret(wrong, pod.annotations[wrong] ?? '') ? HIDDEN : value,
        ]),
      ),
    );
    const from = [...templatePath(workload), 'metadata', 'annotations'];
    const sources = Object.fromEntries(
      errors.flatMap(({ key, renamed }) => (renamed ? [[renamed, [...from, key]]] : [])),
    );
    return {
      message: [...sentences, versionNote(pod, namespace.installation), withdrawal?.note ?? unserved],
      advice: [annotate(workload, purpose, corrections, sources)],
      plan: withdrawal?.plan,
      field: errors[0]?.key,
      serviceLost: hasLostService(pods, namespace),
    };
  },
});

/** Only a file can have this, since the API server refuses such an object. */
export const unquotedValue = clusterCheck({
  ...definitionOf(invalidAnnotation),
  needs: [FILES],
  find: (view) =>
    view.get(FILES).unquoted.flatMap(({ key, value, ...subject }) => {
      if (!inScope(view.settings.scope, subject.namespace)) return [];
      const shown = mayBeSecret(key, '') ? `a ${typeof value}` : `the ${typeof value} ${value}`;
      return {
        subject,
        message: `The value of ${key} is unquoted, so YAML reads it as ${shown}. Kubernetes takes only strings there, and rejects the object.`,
        // A number may have been written otherwise: 1.10 is read as 1.1.
        advice: [typeof value === 'boolean' ? `Put it in quotes, as in ${key}: "${value}"` : 'Put it in quotes.'],
      };
    }),
});

export function hasInvalidAnnotation(pod: Pod, namespace: Namespace): boolean {
  return errorsIn(pod, namespace).length > 0;
}

function errorsIn(pod: Pod, namespace: Namespace): readonly AnnotationError[] {
  const [errors, protocol] = [annotationErrors(pod, namespace.installation), protocolError(pod, namespace)];
  return protocol ? [...errors, protocol] : errors;
}

function protocolError(pod: Pod, namespace: Namespace): AnnotationError | undefined {
  const mixed = namespace
    .selecting(pod)
    .find((service) => accepts(service, pod) && mixesProtocols(service, pod, namespace.installation));
  if (!mixed || namespace.serving(pod).length > 0) return undefined;
  const tcp = mixed.ports.find(({ protocol }) => protocol === 'TCP') ?? mixed.ports[0];
  return {
    key: consulKey.ports,
    problem: `leaves consul-k8s 2.x with several ports, which it registers only if they share a protocol, and those of Service ${mixed.name} do not`,
    correction: { [consulKey.ports]: String(tcp?.target) },
  };
}

function versionNote(pod: Pod, installation: Installation): string | undefined {
  const [version, { injectedVersion }] = [installation.versionFor(pod), pod];
  if (!version || !injectedVersion || version[0] === injectedVersion[0]) return undefined;
  return `This goes by consul-k8s ${version.join('.')}, though ${injectedVersion.join('.')} injected the Pod.`;
}
