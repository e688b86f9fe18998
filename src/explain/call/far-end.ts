// The far end: a sidecar delivers every call to the one port that its Pod is registered with.
import { describePod, explainPod, step } from '../../api/advice.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { MeshEndpoint } from '../../model/calls/chain.ts';
import type { CallPod } from '../../model/calls/ends.ts';
import { mismatchOf } from '../../model/calls/ports.ts';
import { unique } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { failed, ok, unchecked, worstOfPods, type JudgedStep } from '../step.ts';
import type { Address } from './address.ts';
import { farPodsOf, type Leg } from './legs.ts';
import { serviceAt, type Tracing } from './tracing.ts';

const NAME = 'delivered';

export async function delivered(legs: readonly Leg[], address: Address, tracing: Tracing): Promise<JudgedStep> {
  const sidecars = farPodsOf(legs).filter(({ endpoint }) => endpoint.appPort !== undefined);
  if (sidecars.length === 0) return unchecked(NAME, 'no sidecar of it is seen in this cluster');
  const steps = await Promise.all(sidecars.map(({ endpoint, pod }) => onPod(endpoint, pod, address, tracing)));
  return worstOfPods(
    steps,
    ok(NAME, `to port ${listOf(unique(sidecars.map(({ endpoint }) => String(endpoint.appPort))), 3)}`),
  );
}

async function onPod(
  { appPort = 0, instance }: MeshEndpoint,
  pod: CallPod,
  address: Address,
  { dialled, look }: Tracing,
): Promise<JudgedStep> {
  const { namespace, name } = pod;
  const ask = explainPod(pod);
  if (appPort === 0) {
    const next = step(`Name its port in ${consulKey.ports} on its Pod template. For the command, ask`, ask);
    return failed(NAME, { why: `Pod ${name} is registered with no port, so its sidecar has nowhere to deliver`, next });
  }
  const through = instance?.kubernetesService;
  const service = through === undefined ? undefined : await serviceAt({ namespace, name: through }, look);
  if (!service?.known || !service.value)
    return unchecked(NAME, service?.known === false ? service.why : 'its Service is not seen');
  const isDialled = address.service?.name === through && address.service?.namespace === namespace;
  const direct =
    address.via === 'Pod IP' && dialled.port !== undefined
      ? { ports: [{ number: dialled.port, target: dialled.port, protocol: 'TCP' }] }
      : undefined;
  const port = isDialled || direct ? dialled.port : undefined;
  const mismatch = mismatchOf(appPort, direct ?? service.value, pod.ports, port);
  if (!mismatch) return ok(NAME, '');
  const why = `its sidecar delivers to port ${appPort}, and Service ${through} expects port ${mismatch.expected}`;
  if (!mismatch.meant) return unchecked(NAME, why);
  const isSecond = !mismatchOf(appPort, service.value, pod.ports);
  const next = isSecond
    ? step(
        `The mesh carries one port of a service. Register port ${mismatch.expected} as a second one, with ${consulKey.service} and ${consulKey.ports}, on`,
        describePod(pod),
      )
    : step(`Set ${consulKey.ports} to ${mismatch.expected} on its Pod template. For the command, ask`, ask);
  // The wrong port may well answer.
  return failed(NAME, { why, next, overruledBy: port === undefined ? 'any traffic' : 'nothing' });
}
