import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Container } from '@kubernetes/client-node';
import type { KubeApi } from '../kubernetes/kube-api.ts';
import type { InitCheck, Pod } from '../kubernetes/kubelet.ts';
import type { Child, Processes } from '../processes.ts';
import { INIT_CONTAINER } from './injection.ts';

/** A container's variables, as the kubelet works them out. */
function environmentOf(pod: Pod, { env = [] }: V1Container): Record<string, string> {
  const fields: Record<string, string | undefined> = {
    'metadata.name': pod.metadata.name,
    'metadata.namespace': pod.metadata.namespace,
    'spec.nodeName': pod.spec?.nodeName,
  };
  const variables: Record<string, string> = {};
  for (const { name, value = '', valueFrom } of env) {
    variables[name] =
      fields[valueFrom?.fieldRef?.fieldPath ?? ''] ??
      value.replaceAll(/\$\((\w+)\)/g, (reference, other: string) => variables[other] ?? reference);
  }
  return variables;
}

/** Runs the init container's own command as a process, and again if it fails, as a kubelet would. */
export function realConnectInit(api: KubeApi, processes: Processes, binary: string): InitCheck {
  const runs = new Map<string, Child>();

  async function start(pod: Pod, container: V1Container, folder: string): Promise<Child> {
    if (mkdirSync(folder, { recursive: true })) symlinkSync(binary, join(folder, 'consul-k8s-control-plane'));
    // With this, it would install its iptables rules on the machine that runs the tests.
    const { CONSUL_REDIRECT_TRAFFIC_CONFIG: _redirection, ...env } = environmentOf(pod, container);
    if (env.CONSUL_LOGIN_BEARER_TOKEN_FILE) {
      const account = `/api/v1/namespaces/${pod.metadata.namespace}/serviceaccounts/${pod.spec?.serviceAccountName}`;
      const { status } = await api.request<{ status: { token: string } }>('POST', `${account}/token`, { spec: {} });
      env.CONSUL_LOGIN_BEARER_TOKEN_FILE = join(folder, 'token');
      writeFileSync(env.CONSUL_LOGIN_BEARER_TOKEN_FILE, status.token);
    }
    const script = `exec ${container
      .command!.at(-1)!
      .replace(/[\s\\]*$/, '')
      .trim()} -proxy-id-file=${folder}/proxyid`;
    return processes.start('connect-init', '/bin/sh', ['-ec', script], { env: { ...env, PATH: folder } });
  }

  return async (pod, container) => {
    if (!container.name.startsWith(INIT_CONTAINER)) return true;
    const key = `${pod.metadata.uid}-${container.name}`;
    const run = runs.get(key);
    if (run?.running()) return false;
    if (run && (await run.exited).code === 0) return true;
    runs.set(key, await start(pod, container, join(processes.folder, key)));
    return false;
  };
}
