// Words and advice for a container of Consul's that fails, whichever it is.
import { describePod, step, type Step } from '../../api/advice.ts';
import { sh, type Command } from '../../api/command.ts';
import type { View } from '../../engine/module.ts';
import type { NamespaceView } from '../../engine/namespace-view.ts';
import type { ContainerFailure } from '../../model/kubernetes/pod-failures.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import { count, quoted } from '../../util/text.ts';

/** The kubelet goes back and forth between the first two. */
const PULL_FAILURES = /^(ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName|RegistryUnavailable)$/;

export function isPullFailure(failure: Pick<ContainerFailure, 'blocked'> | undefined): boolean {
  return PULL_FAILURES.test(failure?.blocked?.reason ?? '');
}

/** A container runs between crashes, so its last exit is forgotten only once it has outlasted that run by far. */
export function currentFailure(
  failure: ContainerFailure | undefined,
  { reached, settings }: View,
): ContainerFailure | undefined {
  if (!failure?.exit || failure.runningSince === undefined) return failure;
  return reached(failure.runningSince + 2 * failure.exit.ranMs + settings.graceMs)
    ? { ...failure, exit: undefined }
    : failure;
}

/** What follows the container's name in a sentence. Undefined for one that has neither failed nor been kept waiting. */
export function describeContainer({
  blocked,
  exit,
  image,
  memoryLimit,
  restarts,
}: ContainerFailure): string | undefined {
  if (isPullFailure({ blocked })) {
    return `cannot start, as the kubelet cannot pull its image ${quoted(image)}`;
  }
  if (blocked) return `cannot start, with ${blocked.reason}${blocked.message && ` ${quoted(blocked.message)}`}`;
  if (!exit) return undefined;
  const restarted = restarts > 0 ? `, and has been restarted ${count(restarts, 'time')}` : '';
  if (exit.outOfMemory) {
    return `was killed for memory (OOMKilled) ${memoryLimit ? `at its limit of ${memoryLimit}` : 'with no limit set'}${restarted}`;
  }
  return `${restarts > 1 ? 'keeps crashing' : 'has ended'} with exit code ${exit.code}${restarted}`;
}

/** A container that never ran has no log. One that is running again has its failure in the log before. */
export function lookAt(
  { namespace, name }: Pick<Pod, 'namespace' | 'name'>,
  { container, blocked, exit, runningSince }: ContainerFailure,
): Step {
  if (blocked) return step("The Pod's Events have the kubelet's words", describePod({ namespace, name }));
  const previous = exit && runningSince !== undefined ? sh`--previous` : sh``;
  return step('Read its log', sh`kubectl -n ${namespace} logs ${name} -c ${container} --tail 50 ${previous}`);
}

/** `value` is the one of Consul's chart that names the image. */
export function unblock({ blocked }: ContainerFailure, value: string): string | undefined {
  if (!blocked) return undefined;
  return isPullFailure({ blocked })
    ? `Check ${value} in Consul's chart, and that the Pod has a pull secret for that registry.`
    : "Check the Pod's securityContext and volumes, which apply to Consul's containers too.";
}

/** A finding describes the first Pod by name, and counts the others. */
export function andOthers(pods: readonly unknown[]): string | false {
  return pods.length > 1 && `This affects ${count(pods.length - 1, 'more Pod')}.`;
}

/** For a command that is about consul-k8s's own Pods. */
export function inInstallation({ namespace: { installation } }: NamespaceView): Command {
  const home = installation.injector?.namespace;
  return home ? sh`-n ${home}` : sh`-A`;
}
