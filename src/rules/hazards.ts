// The Pods that must not have a Service. While none selects them they are stuck, and harmless.
import { BOOLEAN_ANNOTATIONS, consulKey, isValidUpstream, ownKey, parseBool } from '../mesh/annotations.ts';
import { memoised } from '../mesh/collections.ts';
import { declaredNames, type PodSettings } from '../mesh/pod.ts';
import { REVISION_LABELS, type Labels } from '../mesh/selector.ts';
import { quoted } from '../mesh/text.ts';

/** Undefined when the Pod does not say. A misspelt value counts as no. */
export function wantsGeneratedService(pod: PodSettings): boolean | undefined {
  const text = pod.annotations[ownKey.generateService];
  return text === undefined ? undefined : parseBool(text) === true;
}

export function isHostNetworkHazard(pod: PodSettings): boolean {
  return pod.hostNetwork && !(pod.redirection === 'off' && wantsGeneratedService(pod) === true);
}

/** Once registered, this Pod's init container would send all of its node's TCP traffic into its proxy. */
export function redirectsNode(pod: PodSettings): boolean {
  return pod.hostNetwork && pod.injected && (pod.redirection === 'init' || pod.redirection === 'assumed');
}

export interface AnnotationFault {
  readonly key: string;
  /** Follows the key and its value in a sentence. */
  readonly problem: string;
  /** A value that consul-k8s accepts, or null to remove the annotation. */
  readonly correction: string | null;
}

/** Every pass asks about every Pod, and replicas share their annotations. */
const syntaxFaults = memoised((annotations: Labels) => [...booleanFaults(annotations), upstreamFault(annotations)]);

export function annotationFaults(pod: PodSettings): AnnotationFault[] {
  return [...syntaxFaults(pod.annotations), portListFault(pod), serviceListFault(pod)].filter(
    (fault) => fault !== undefined,
  );
}

/** Why no Service of ours may select this Pod, as words that follow its name. */
export function hazardOf(pod: PodSettings): string | undefined {
  if (isHostNetworkHazard(pod)) return "uses the host's network";
  const [fault] = annotationFaults(pod);
  return fault && `has an invalid ${fault.key}`;
}

/** The key of a label that holds this Pod's revision, if none of the others is of that revision. */
export function revisionApartFrom(others: readonly PodSettings[], { labels }: PodSettings): string | undefined {
  return REVISION_LABELS.find((key) => key in labels && others.every((other) => other.labels[key] !== labels[key]));
}

/** A template as it is likely to be admitted, going by a Pod that was. */
export function asAdmitted(template: PodSettings, sibling: PodSettings | undefined): PodSettings {
  const inherits = sibling?.hostNetwork && !(consulKey.transparentProxy in template.annotations);
  const inheritable = inherits && !(consulKey.transparentProxy in sibling.annotations);
  return {
    ...template,
    version: sibling?.version,
    redirection: inheritable ? sibling.redirection : template.redirection,
  };
}

function booleanFaults(annotations: Labels): AnnotationFault[] {
  return BOOLEAN_ANNOTATIONS.flatMap((key) => {
    const text = annotations[key];
    if (text === undefined || parseBool(text) !== undefined) return [];
    const meansTrue = /^(y|yes|on|enabled?|t|true|1)$/i.test(text.trim());
    const meansFalse = /^(n|no|off|disabled?|f|false|0)$/i.test(text.trim());
    const correction = meansTrue || meansFalse ? String(meansTrue) : null;
    return [{ key, problem: 'is not a boolean, so consul-k8s rejects it', correction }];
  });
}

function upstreamFault(annotations: Labels): AnnotationFault | undefined {
  const text = annotations[consulKey.upstreams];
  const entries = text ? text.split(',') : [];
  const bad = entries.find((entry) => !isValidUpstream(entry));
  if (bad === undefined) return undefined;
  return {
    key: consulKey.upstreams,
    problem: `has the entry ${quoted(bad)}, which is not NAME:PORT and can crash the injector once a Service selects the Pod`,
    correction: entries.filter(isValidUpstream).join(',') || null,
  };
}

/** Before 2.0 the injector looks a name's port up by position, unchecked. From 2.0 it writes such lists itself. */
function portListFault(pod: PodSettings): AnnotationFault | undefined {
  const ports = pod.annotations[consulKey.ports]?.split(',') ?? [];
  const names = declaredNames(pod);
  if (ports.length < 2) return undefined;
  if (names.length > ports.length) {
    return {
      key: consulKey.service,
      problem: `lists more names than ${consulKey.ports} has ports, which can crash the injector`,
      correction: names.slice(0, ports.length).join(','),
    };
  }
  if (names.length > 0 || (pod.version?.[0] ?? 0) >= 2) return undefined;
  return {
    key: consulKey.ports,
    problem: `lists several ports and ${consulKey.service} is unset, which crashes the injector before consul-k8s 2.0`,
    correction: ports[0] ?? null,
  };
}

function serviceListFault(pod: PodSettings): AnnotationFault | undefined {
  if (declaredNames(pod).length < 2 || !(consulKey.kubernetesService in pod.annotations)) return undefined;
  return {
    key: consulKey.kubernetesService,
    problem: `allows one Service while ${consulKey.service} needs several, so the Pod can never start`,
    correction: null,
  };
}
