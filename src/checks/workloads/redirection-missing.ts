import { annotate, describePod, restart, step, type Step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { Installation } from '../../consul-k8s/installation.ts';
import { objectCheck } from '../../engine/object-check.ts';
import type { Workload } from '../../model/kubernetes/workload.ts';
import { MULTUS_NETWORKS, POD_NETWORKS } from '../../sources/kubernetes/pods/network.ts';
import { failingPods } from '../kinds/pods.ts';
import { andOthers } from './container-failure.ts';
import { nodeFailing } from './node-failing.ts';

/** A Pod shows no address while its first image is pulled, either. */
const GRACE_PERIODS = { bypassed: 1, stuck: 3 };

export const redirectionMissing = objectCheck({
  reason: 'RedirectionMissing',
  summary: "Consul's CNI plugin has not redirected a Pod, so it bypasses the mesh or has no network.",
  severity: 'error',
  alerts: { error: 'WorkloadBroken' },
  steps: ['in Endpoints', 'routed'],
  causedBy: [nodeFailing],
  on: failingPods,
  lookups: [POD_NETWORKS],

  find(pod, view) {
    const { state, since = 0 } = pod.failures?.redirection ?? {};
    if (!state || !view.reached(since + GRACE_PERIODS[state] * view.settings.graceMs)) return undefined;
    const read = state === 'bypassed' ? view.ask(POD_NETWORKS, pod) : undefined;
    const { networks, unknownField } = (read?.known && read.value) || {};
    if (!unknownField) return { state, networks };
    return view.skip(
      `Consul's CNI plugin is too old to mark a Pod that has spec.${unknownField}, so nothing shows whether it redirected such Pods.`,
    );
  },

  describe({ subject: workload, objects: pods, found: [{ state, networks }] }, view) {
    const [{ name, namespace, nodeName = 'unknown' }] = pods;
    const plugin = step(
      "Check that the plugin is ready on that node, and that connectInject.cni in Consul's chart has the node's CNI folders",
      sh`kubectl get pods -A -l component=cni --field-selector spec.nodeName=${nodeName}`,
    );
    if (state === 'stuck') {
      return {
        message: [
          `Consul's CNI plugin began to redirect Pod ${name} on node ${nodeName}, and never finished. So the Pod has no network, and cannot start.`,
          andOthers(pods),
        ],
        advice: [step("The Pod's Events have the plugin's error", describePod({ namespace, name })), plugin],
      };
    }
    return {
      message: [
        `Pod ${name} runs on node ${nodeName}, and its transparent-proxy-status shows that Consul's CNI plugin never redirected it. So its traffic bypasses the mesh, with no mTLS and no intentions.`,
        andOthers(pods),
      ],
      advice: [
        askMultus(workload, networks, view.namespace.installation),
        plugin,
        restart(workload, 'The plugin acts only as a Pod starts, so then replace the Pods'),
      ],
    };
  },
});

/** The webhook does not add the annotation, and without it Multus never calls the plugin. */
function askMultus(workload: Workload, networks: string | undefined, { injector }: Installation): Step | undefined {
  if (networks?.includes('consul-cni')) return undefined;
  const purpose = "If connectInject.cni.multus is on in Consul's chart, ask Multus for the plugin";
  const namespace = injector?.namespace;
  if (networks !== undefined || namespace === undefined)
    return {
      prose: `${purpose}, by adding the network consul-cni of Consul's namespace to the annotation ${MULTUS_NETWORKS}.`,
    };
  return annotate(workload, purpose, { [MULTUS_NETWORKS]: JSON.stringify([{ name: 'consul-cni', namespace }]) });
}
