import { annotate, or, restart, step, steps } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { Description } from '../../engine/check.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { isMultiPort, type Pod } from '../../model/kubernetes/pod.ts';
import { formatLabels } from '../../model/kubernetes/selector.ts';
import { isOurs, type Service, type ServiceAction } from '../../model/kubernetes/service.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import type { Namespace } from '../../model/mesh/namespace.ts';
import { isUnlisted } from '../../repairs/services/conflicts.ts';
import { withdrawalFrom } from '../../repairs/services/withdrawal.ts';
import { unique } from '../../util/collections.ts';
import { listOf, quoted } from '../../util/text.ts';
import { repairablePods } from '../kinds/pods.ts';

export const multipleServices = objectCheck({
  reason: 'MultipleServices',
  summary: 'Several Services register one Pod under different names, so new Pods get stuck.',
  severity: 'error',
  steps: ['registered', 'past init'],
  dependsOn: ['names'],
  // A Service of ours can catch one of consul-k8s's own Pods too.
  on: { ...repairablePods, includes: ({ systemPod, exempt }) => systemPod || !exempt },
  find: (pod, { namespace }) => hasSeveralNames(pod, namespace),
  describe({ subject: workload, objects: pods }, { namespace }) {
    const [pod] = pods;
    if (pods.some(({ systemPod }) => systemPod)) return caughtGateway(workload, pods, namespace);
    const serving = namespace.serving(pod);
    const theirs = serving.filter((service) => !isOurs(service));
    const keeper = isMultiPort(pod) ? undefined : likeliestIntended(theirs, pod, workload);
    const extras = theirs.filter((service) => (keeper ? service !== keeper : isUnlisted(pod, service.name)));
    const withdrawal = withdrawalFrom(pods, namespace);
    const ignore = sh`kubectl -n ${workload.namespace} label service ${extras.map(({ name }) => name)} ${`${consulKey.serviceIgnore}=true`} --overwrite`;
    const hidden = `${listOf(extras.map(({ name }) => name))} from Consul, which deregisters every Pod there, then delete the Pods that are stuck`;
    return {
      message: [describe(pod, namespace), withdrawal?.note],
      advice:
        extras.length === 0
          ? [restart(workload, 'Replace the Pods, which the generated Service then passes by')]
          : keeper
            ? [
                annotate(workload, `Register them through ${keeper.name} alone`, {
                  [consulKey.kubernetesService]: keeper.name,
                }),
                or(step(`hide ${hidden}`, ignore)),
              ]
            : [step(`Hide ${hidden}`, ignore)],
      evidence: serving.map(({ uid }) => uid).join(),
      plan: withdrawal?.plan,
    };
  },
});

export function hasSeveralNames(pod: Pod, namespace: Namespace): boolean {
  if (pod.systemPod) return namespace.selecting(pod).some(isOurs);
  const serving = namespace.serving(pod);
  if (isMultiPort(pod)) return serving.some(({ name }) => isUnlisted(pod, name));
  return serving.length > 1 && namespace.consulNames(pod).length > 1;
}

function caughtGateway(workload: Workload, pods: readonly Pod[], namespace: Namespace): Description<ServiceAction> {
  const ours = unique(pods.flatMap((pod) => (pod.systemPod ? namespace.selecting(pod).filter(isOurs) : [])));
  const withdrawal = withdrawalFrom(pods, namespace);
  const staying = 'It stays, since leaving would deregister them.';
  return {
    message: `Its Pods are consul-k8s's own, and ${listOf(ours.map(({ name }) => name))}, generated for another workload, selects them. ${withdrawal?.note ?? staying}`,
    advice: steps(
      `Take ${listOf(ours.map(({ selector }) => formatLabels(selector)))} out of these Pods' labels.`,
      or(
        restart(
          workload,
          'replace the Pods, from which the generated Service then withdraws before they are registered',
        ),
      ),
    ),
    evidence: ours.map(({ uid }) => uid).join(),
    plan: withdrawal?.plan ?? { hold: 'NoSafeSelector' },
  };
}

function describe(pod: Pod, namespace: Namespace): string {
  const names = namespace.serving(pod).map(({ name }) => name);
  if (!isMultiPort(pod)) {
    return `Services ${listOf(names)} each register its Pods under their own name. Consul's init container waits for exactly one, so new Pods get stuck.`;
  }
  const list = quoted(pod.annotations[consulKey.service] ?? '');
  const unlisted = listOf(names.filter((name) => isUnlisted(pod, name)));
  return `Service ${unlisted} selects its Pods but is not in their ${consulKey.service} ${list}. That registers one more name, and before consul-k8s 2.0 it crashes the injector.`;
}

function likeliestIntended(services: readonly Service[], pod: Pod, workload: Workload): Service | undefined {
  return (
    services.find(({ name }) => pod.acls && name === pod.serviceAccount) ??
    services.find(({ name }) => name === workload.name) ??
    services.find(({ headless }) => !headless) ??
    services[0]
  );
}
