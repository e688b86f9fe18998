import { hasStatus, UserError } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { missingPermissions, type Permission } from '../kube/access.ts';
import { unreachable, type KubeClient } from '../kube/client.ts';
import type { LeaseName } from '../kube/lease.ts';
import { API_VERSION, GROUP, PLURAL } from '../model/meshhealth.ts';
import { requestNamespaces } from '../model/scope.ts';
import type { Config } from './config.ts';

const WATCH = ['list', 'watch'];

/** Stops at start for what no retry will mend. A repair that lacks a permission is only held. */
export async function preflight(
  client: KubeClient,
  { name, scope, policy }: Config,
  lease: LeaseName | undefined,
  log: Logger,
): Promise<void> {
  try {
    await client.get(`/apis/${API_VERSION}`);
  } catch (error) {
    if (!hasStatus(error, 404)) throw unreachable(client, error);
    throw new UserError(
      'the MeshHealth CRD is not installed. Install the Helm chart, or: kubectl apply -f crds/meshhealths.yaml',
    );
  }
  const each = (verbs: readonly string[], what: Omit<Permission, 'verb'>): Permission[] =>
    verbs.map((verb) => ({ ...what, verb }));
  const namespaced = (verbs: readonly string[], resource: string): Permission[] =>
    requestNamespaces(scope).flatMap((namespace) => each(verbs, { group: '', resource, namespace }));
  const toObserve = [
    ...namespaced(WATCH, 'pods'),
    ...namespaced(WATCH, 'services'),
    ...each(WATCH, { group: '', resource: 'nodes' }),
    ...each(['get', ...WATCH], { group: GROUP, resource: PLURAL, name }),
    ...each(['update'], { group: GROUP, resource: PLURAL, subresource: 'status', name }),
    ...(lease ? each(['get', 'update'], { group: 'coordination.k8s.io', resource: 'leases', ...lease }) : []),
  ];
  const toRepair = policy.repairs.includes('services') ? namespaced(['create', 'patch', 'delete'], 'services') : [];
  const [cannotObserve, cannotRepair] = await Promise.all(
    [toObserve, toRepair].map((wanted) => missingPermissions(client, wanted)),
  ).catch((error: unknown) => Promise.reject(unreachable(client, error)));
  if (cannotObserve)
    throw new UserError(`missing permission to ${cannotObserve}. Grant it to this account with a role and a binding.`);
  if (cannotRepair) log.warn(`missing permission to ${cannotRepair}. Grant it, or leave services out of --repair.`);
}
