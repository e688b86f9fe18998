import { annotate, or, step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { mismatchOf } from '../../model/calls/ports.ts';
import { isMultiPort, portValue } from '../../model/kubernetes/pod.ts';
import { invalidAnnotation } from '../annotations/invalid-annotation.ts';
import { meshPods } from '../kinds/pods.ts';
import { multipleServices } from '../services/multiple-services.ts';

/** A Service that is there only to register its Pods has one of these, with no thought of where it leads. */
const USUAL_PORTS = [80, 443];

export const portMismatch = objectCheck({
  reason: 'PortMismatch',
  summary: 'A Pod is registered with another port than the one that its Service sends traffic to.',
  severity: 'warning',
  steps: ['delivered'],
  causedBy: [multipleServices, invalidAnnotation],
  dependsOn: ['services', 'ports'],
  on: meshPods,

  find(pod, { namespace }) {
    const annotated = pod.annotations[consulKey.ports];
    // A list of ports has one for each service, or for each port of one.
    if (!pod.injected || !annotated || annotated.includes(',') || isMultiPort(pod)) return undefined;
    const registered = portValue(pod, annotated);
    const services = namespace.serving(pod);
    const mismatch = mismatchOf(registered, { ports: services.flatMap(({ ports }) => ports) }, pod.ports);
    const service =
      mismatch &&
      services.find((each) => mismatchOf(registered, each, pod.ports)?.expected === mismatch.expected)?.name;
    const isChosen =
      mismatch &&
      (mismatch.meant || ![...USUAL_PORTS, ...pod.ports.map(({ number }) => number)].includes(mismatch.expected));
    return registered > 0 && service !== undefined && isChosen && { ...mismatch, registered, service };
  },

  describe: ({ subject: workload, found: [{ service, expected, registered }] }) => ({
    message: [
      `Service ${service} sends traffic to port ${expected} of its Pods, but they are registered with port ${registered}.`,
      `The sidecar delivers every call from the mesh to port ${registered}, whichever was dialled.`,
    ],
    advice: [
      annotate(workload, `If the application serves on port ${expected}, register that`, {
        [consulKey.ports]: String(expected),
      }),
      or(step(`point the Service at port ${registered}`, sh`kubectl -n ${workload.namespace} edit service ${service}`)),
    ],
    field: consulKey.ports,
  }),
});
