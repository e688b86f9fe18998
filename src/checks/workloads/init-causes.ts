// Why Consul's init container cannot finish, where the Pod and its Services show it. Most of these have findings of
// their own, but only while the Pod lives, and a Job's Pod fails at the first attempt.
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { NamespaceView } from '../../engine/namespace-view.ts';
import { isMultiPort, usesClientAgent, type Pod } from '../../model/kubernetes/pod.ts';
import { overriddenKeys } from '../../model/mesh/entries.ts';
import { lacksService } from '../../model/mesh/namespace.ts';
import { memoised } from '../../util/collections.ts';
import { listOf, quoted } from '../../util/text.ts';

interface InitCause {
  readonly fact: string;
  readonly cure: string;
}

type InitRule = (pod: Pod, view: NamespaceView) => InitCause | false | undefined;

/** Services select only live Pods, and the question here is what they made of this one while it was. */
export const asLive = memoised((pod: Pod): Pod => (pod.state === 'finished' ? { ...pod, state: 'waiting' } : pod));

function namesOf(pod: Pod, { namespace }: NamespaceView): string[] {
  return isMultiPort(pod) ? [] : namespace.consulNames(pod);
}

/** In the order in which the init container meets them: it logs in, waits for two entries, and checks their name. */
const RULES: readonly InitRule[] = [
  (pod) =>
    pod.acls &&
    !isMultiPort(pod) &&
    pod.serviceAccount === 'default' && {
      fact: "ACLs are on and it runs as the ServiceAccount default, which consul-k8s's binding rule refuses.",
      cure: 'Run it as a ServiceAccount that is named after its service.',
    },
  (pod, { namespace }) =>
    namespace.installation.listExcluding(pod.namespace) && {
      fact: "consul-k8s's allow and deny lists leave out this namespace, so it registers nothing here.",
      cure: "Change connectInject.k8sAllowNamespaces or k8sDenyNamespaces in Consul's chart.",
    },
  (pod, { namespace }) =>
    lacksService(pod, namespace) && {
      fact: 'It lacks a Service, and consul-k8s registers a Pod only through one.',
      cure: 'Give it a Service that selects it, and that outlasts each run.',
    },
  (pod, { namespace }) =>
    usesClientAgent(pod) &&
    namespace.installation.supports('dataplane') && {
      fact: 'consul-k8s 0.x injected it, and the version that is installed does not register such Pods.',
      cure: 'Replace the Pod, so that it is injected again.',
    },
  (pod) =>
    !usesClientAgent(pod) &&
    !(consulKey.managedBy in pod.labels) && {
      fact: `It has lost the label ${consulKey.managedBy}, without which consul-k8s does not register it.`,
      cure: 'Find what removes the label, and replace the Pod.',
    },
  (pod) => {
    const key = overriddenKeys(pod).find((each) => /-(pod-name|k8s-namespace)$/.test(each));
    return key !== undefined && { fact: `${key} overwrites what it finds its entries by.`, cure: `Remove ${key}.` };
  },
  (pod, view) => {
    const names = namesOf(pod, view);
    return (
      names.length > 1 && {
        fact: `Its Services register it as ${listOf(names.map(quoted))}, and it accepts only one.`,
        cure: `Name one of them in the annotation ${consulKey.kubernetesService}.`,
      }
    );
  },
  (pod, view) => {
    const [name = pod.serviceAccount] = namesOf(pod, view);
    return (
      pod.acls &&
      name !== pod.serviceAccount && {
        fact: `ACLs are on and it runs as the ServiceAccount ${pod.serviceAccount}, but registers as ${quoted(name)}.`,
        cure: 'Give the two the same name.',
      }
    );
  },
];

export function visibleCause(pod: Pod, view: NamespaceView): InitCause | undefined {
  if (pod.systemPod) return undefined;
  return RULES.flatMap((rule) => rule(asLive(pod), view) || [])[0];
}
