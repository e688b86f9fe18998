// Workloads that serve in the mesh.
import { deployment, eventually, service, type Lab, type Namespace, type PodOptions } from '../index.ts';

export const SERVING = { 'connect-service-port': '80' };

/** Starts a Deployment with a Service, and returns its Pods once Consul calls them healthy. */
export async function serve(lab: Lab, namespace: Namespace, name: string, options: PodOptions = {}) {
  const { replicas = 1 } = options;
  await lab.api.create(service(namespace.name, name));
  await lab.api.create(deployment(namespace.name, name, { ...options, consul: { ...SERVING, ...options.consul } }));
  const pods = await namespace.waitForRunning(`app=${name}`, replicas);
  await waitForPassing(lab, options.consul?.['connect-service'] ?? name, replicas);
  return pods;
}

export function waitForPassing(lab: Pick<Lab, 'consulServer'>, name: string, count: number) {
  const passing = async (kind: string) =>
    (await lab.consulServer.get<unknown[]>(`/v1/health/${kind}/${name}?passing`)).length;
  return eventually(
    `${count} of ${name} to pass`,
    async () => (await passing('service')) === count && (await passing('connect')) === count,
  );
}
