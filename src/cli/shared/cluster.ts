// What the commands that only read a live cluster share.
import { CHECKS } from '../../checks/index.ts';
import type { LiveCheck } from '../../engine/check-live.ts';
import { clientsOf } from '../../engine/sources.ts';
import type { Settings } from '../../model/settings.ts';
import { KubeClient, unreachable } from '../../net/kube/client.ts';
import { NoServer } from '../../sources/kubernetes/consul-servers.ts';
import { consulFromOutside, readOnly } from './consul-access.ts';
import { toClaim, type CheckingOptions } from './options.ts';
import { Progress } from './progress.ts';

/** Connects to Kubernetes, and to Consul if it has an address. `namespaces` is given the kubeconfig's own. */
export async function readCluster<T>(
  options: CheckingOptions,
  namespaces: (own: string) => readonly string[] | undefined,
  read: (live: LiveCheck) => Promise<T>,
): Promise<T> {
  const kube = new KubeClient(options, { beforeWrite: readOnly });
  await kube.get('/api').catch((error: unknown) => Promise.reject(unreachable(kube, error)));
  let noServer: NoServer | undefined;
  const consul = await consulFromOutside(kube, options).catch((error: unknown) => {
    if (!(error instanceof NoServer)) throw error;
    return void (noServer = error);
  });
  const settings = settingsOf(options, namespaces(kube.namespace));
  const progress = new Progress(process.stderr);
  return read({
    checks: CHECKS,
    clients: clientsOf(kube, consul?.client, settings),
    destination: { ...kube.target, consul: consul?.route, checkFlags: checkFlagsOf(options) },
    hasConsul: consul !== undefined,
    consulUnseen: noServer?.message,
    onProgress: (step) => progress.show(step),
  }).finally(() => progress.end());
}

function checkFlagsOf({ name, consulAddress, consulTokenSecret: secret }: CheckingOptions): string[] {
  return [
    ...(name === 'cluster' ? [] : ['--name', name]),
    ...(consulAddress ? ['--consul-address', consulAddress] : []),
    ...(secret ? ['--consul-token-secret', `${secret.namespace}/${secret.name}`] : []),
  ];
}

export function settingsOf(options: CheckingOptions, namespaces: readonly string[] | undefined): Settings {
  const { name: operatorName, consulK8sVersion, grace: graceMs } = options;
  return { operatorName, scope: { namespaces, excluded: [] }, claim: toClaim(options), consulK8sVersion, graceMs };
}
