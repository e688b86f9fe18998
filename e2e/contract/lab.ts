import type { KubernetesObject, V1Endpoints } from '@kubernetes/client-node';
import { namedProgram } from '../lab/processes.ts';
import { eventually, pod, service, serviceAccount, type Lab, type PodOptions } from '../lab/index.ts';
import type { Pod } from '../lab/kubernetes/kubelet.ts';
import { useLab } from '../lab/shared.ts';

/** The stand-in plays one release of each major version. The real program is whichever it is. */
export const RELEASES = namedProgram('MESHHEALTH_LAB_CONSUL_K8S') ? ['named'] : ['1.9.11', '2.0.3'];

export function useContractLab(): Promise<Lab> {
  return useLab({ consulK8s: { acls: true } });
}

export function versionOf(lab: Lab, release: string): string {
  return release === 'named' ? lab.consulK8s.settings.version : release;
}

let teams = 0;

/** A namespace with a ServiceAccount of the same name, which ACLs make the Consul name of its Pods too. */
export async function team(lab: Lab, release: string, name = `team${++teams}`) {
  const ns = await lab.namespace(name);
  lab.consulK8s.configure(name, { version: versionOf(lab, release) });
  await lab.api.create(serviceAccount(name, name));
  return ns;
}

export function asTeam(name: string, options: PodOptions = {}): PodOptions {
  return { ...options, spec: { serviceAccountName: name, ...options.spec } };
}

export async function createAll(lab: Lab, objects: KubernetesObject[]): Promise<void> {
  for (const object of objects) await lab.api.create(object);
}

/** Waits until Endpoints list the Pod, ready or not. */
export async function waitForEndpoint(lab: Lab, { metadata }: Pod, name: string): Promise<void> {
  await eventually(`Endpoints ${name} to list ${metadata.name}`, async () => {
    const { subsets } = await lab.api.get<V1Endpoints>(`/api/v1/namespaces/${metadata.namespace}/endpoints/${name}`);
    return JSON.stringify(subsets).includes(metadata.uid);
  });
}

/** Starts one more Pod. The controller takes Endpoints in order, so all earlier ones have then had their turn. */
export async function catchUp(lab: Lab, release: string): Promise<void> {
  const ns = await team(lab, release);
  await createAll(lab, [service(ns.name, ns.name), pod(ns.name, ns.name, asTeam(ns.name))]);
  await ns.waitForRunning();
}

/** Each entry as "ID STATUS", in order. */
export async function health(lab: Lab, namespace: string): Promise<string[]> {
  const checks =
    await lab.consulServer.get<{ CheckID: string; ServiceID: string; Status: string }[]>('/v1/health/state/any');
  const own = checks.filter(({ CheckID }) => CheckID.startsWith(`${namespace}/`));
  return own.map(({ ServiceID, Status }) => `${ServiceID} ${Status}`).toSorted();
}
