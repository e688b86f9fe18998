// For scenarios that run `meshhealth handover`.
import { randomUUID } from 'node:crypto';
import type { V1Endpoints } from '@kubernetes/client-node';
import { expect } from 'vitest';
import { eventually, type Lab } from '../lab/index.ts';
import { bundle, runMeshhealth } from '../lab/warm.ts';
import type { Output } from '../lab/processes.ts';
import { Watched } from '../lab/kubernetes/watched.ts';

export function handover(lab: Lab, args: string[], input = ''): Promise<Output> {
  const env = { KUBECONFIG: lab.controlPlane.kubeconfig };
  return runMeshhealth(lab.processes, ['handover', ...args], { env, input });
}

/** Kills the command when it sends its nth write, which never reaches the server. */
export async function killBeforeWrite(lab: Lab, nth: number, args: string[]): Promise<void> {
  const proxy = await lab.kubeProxy();
  const token = lab.controlPlane.adminToken;
  const env = { KUBECONFIG: lab.controlPlane.writeKubeconfig(randomUUID(), token, proxy.url) };
  const child = lab.processes.start('handover', process.execPath, [bundle, 'handover', ...args], { env });
  let writes = 0;
  proxy.add({
    match: ({ method, query }) => method !== 'GET' && !query.has('dryRun') && ++writes === nth,
    before: () => child.kill(),
    answer: { status: 503, body: '' },
  });
  expect({ ...(await child.exited), stderr: child.stderr() }).toMatchObject({ signal: 'SIGKILL', stderr: '' });
}

/**
 * Watches the Endpoints of the Service that is named after its namespace. What it returns waits for them to have a port,
 * and then checks every version of them, and every write to the catalog.
 */
export async function watchPods(lab: Lab, name: string): Promise<(port: number, headless?: boolean) => Promise<void>> {
  const key = `${name}/${name}`;
  const versions: { uid?: string; ready: string[] }[] = [];
  const watched: Watched<V1Endpoints> = new Watched(lab.api, `/api/v1/namespaces/${name}/endpoints`, () => {
    const { metadata, subsets = [] } = watched.objects.get(key) ?? {};
    const ready = subsets.flatMap(({ addresses = [] }) => addresses.map(({ ip }) => ip));
    versions.push({ uid: metadata?.uid, ready: ready.toSorted() });
  });
  const pods = (await lab.api.list(`/api/v1/namespaces/${name}/pods`)).length;
  const first = await eventually('every Pod to be ready', () => versions.find(({ ready }) => ready.length === pods));
  const since = versions.indexOf(first);

  return async (port, headless = false) => {
    await eventually(`the Endpoints to have port ${port}`, () => {
      const { metadata, subsets } = watched.objects.get(key) ?? {};
      const isHeadless = 'service.kubernetes.io/headless' in (metadata?.labels ?? {});
      return isHeadless === headless && subsets?.[0]?.ports?.some((each) => each.port === port);
    }).finally(() => watched.stop());
    expect(versions.slice(since)).toEqual(versions.slice(since).map(() => first));
    await eventually('every entry to pass', async () => (await lab.consulK8s.passing(name)).length === 2 * pods);
    expect(lab.consulK8s.deregistered(name)).toEqual([]);
  };
}
