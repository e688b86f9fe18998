import { annotate, or } from '../../api/advice.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { applicationPorts, excludedInbound, hasPort } from '../../model/calls/ports.ts';
import { isMultiPort, portValue } from '../../model/kubernetes/pod.ts';
import { unique } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { invalidAnnotation } from '../annotations/invalid-annotation.ts';
import { meshPods } from '../kinds/pods.ts';
import { hostNetworkInjected } from '../workloads/host-network-injected.ts';
import { multipleServices } from './multiple-services.ts';

export const portNotMeshed = objectCheck({
  reason: 'PortNotMeshed',
  summary: 'A Service offers more ports than the mesh carries.',
  severity: 'warning',
  steps: ['delivered'],
  causedBy: [multipleServices, invalidAnnotation, hostNetworkInjected],
  dependsOn: ['services', 'ports', 'redirection'],
  on: meshPods,

  find(pod, { namespace }) {
    const annotated = pod.annotations[consulKey.ports];
    // Without redirection, a caller reaches the other ports by passing the mesh by.
    if (!pod.injected || !annotated || pod.redirection === 'off' || isMultiPort(pod)) return undefined;
    const service = namespace.serving(pod).find(({ ports, headless }) => ports.length > 1 && !headless);
    if (!service) return undefined;
    const carried = annotated.split(',').map((each) => portValue(pod, each.trim()));
    const offered = applicationPorts(service, pod);
    const left = offered.filter(({ target }) => !carried.includes(target) && !hasPort(excludedInbound(pod), target));
    // If it offers none that is carried, that is PortMismatch.
    return left.length > 0 && offered.some(({ target }) => carried.includes(target)) && { service, carried, left };
  },

  describe({ subject: workload, objects: [pod], found: [{ service, carried, left }] }, { namespace }) {
    const targets = unique(left.map(({ target }) => String(target)));
    const shown = left.map(({ number, target }) => (number === target ? `${number}` : `${number} (to ${target})`));
    return {
      message: [
        `Service ${service.name} offers port ${listOf(shown)}, but the mesh carries only port ${listOf(carried.map(String))} of its Pods.`,
        'A call from the mesh arrives there whichever port it dialled, and a call from outside is refused.',
      ],
      advice: [
        namespace.installation.supports('multiPortServices', pod)
          ? annotate(workload, 'Register every port', { [consulKey.ports]: [...carried, ...targets].join() })
          : `Serve port ${listOf(targets)} from a workload of its own, or make this a multi-port Pod, with a Service for each port and no transparent proxy.`,
        or(
          annotate(
            workload,
            'leave it outside the mesh, with no mTLS or intentions. Callers in the mesh then exclude it from their outbound ports',
            {
              [consulKey.excludeInbound]: [...excludedInbound(pod), ...targets].join(),
            },
          ),
        ),
      ],
      field: 'containers',
    };
  },
});
