import { isMultiPort, type Pod } from '../mesh/pod.ts';
import type { Service } from '../mesh/service.ts';
import { listOf, quoted } from '../mesh/text.ts';
import { kubectl } from './advice.ts';
import { isUnlisted } from './displacement.ts';
import { accepts, hasEndpoint, type Namespace } from './namespace.ts';
import type { PodRule } from './rule.ts';

export const targetPortMissing: PodRule = {
  reason: 'TargetPortMissing',
  replaces: ['ServiceMissing'],
  applies: (pod, namespace) => omitting(pod, namespace) !== undefined,
  explain: ({ pods: [pod] }, { namespace }) => {
    const { name = '', ports = [] } = omitting(pod, namespace) ?? {};
    const [first] = ports;
    const own = pod.ports.find(({ protocol }) => protocol === first?.protocol);
    const value = own?.name ?? own?.number ?? first?.number;
    const patch = JSON.stringify([{ op: 'replace', path: '/spec/ports/0/targetPort', value }]);
    const names = pod.ports.flatMap((port) => (port.name ? [`${quoted(port.name)} (${port.protocol})`] : []));
    return {
      severity: 'error',
      message:
        `Service ${name} targets the port ${listOf(ports.map(({ target = '', protocol }) => `${quoted(target)} (${protocol})`))}, ` +
        `but its Pods have ${listOf(names) || 'no named port'}. So its Endpoints omit them, and consul-k8s never registers them.`,
      advice: `Give a container port that name, or point the Service at port ${value}: ${kubectl(namespace.name, 'patch', 'service', name, '--type', 'json', '-p', patch)}`,
    };
  },
};

/** A Service that the Pod depends on, and that leaves it out. One that it can do without is often meant to. */
function omitting(pod: Pod, namespace: Namespace): Service | undefined {
  const omitted = namespace.selecting(pod).filter((service) => accepts(service, pod) && !hasEndpoint(service, pod));
  if (isMultiPort(pod)) return omitted.find(({ name }) => !isUnlisted(pod, name));
  return omitted.length > 0 && namespace.serving(pod).length === 0 ? omitted[0] : undefined;
}
