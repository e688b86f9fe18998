import type { Source } from '../sources/source.ts';
import type { Module } from '../engine/module.ts';
import { hasStatus, UserError } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { missingPermissions, type ResourceAttributes } from '../net/kube/access.ts';
import { unreachable, type KubeClient } from '../net/kube/client.ts';
import type { LeaseName } from '../net/kube/lease.ts';
import { suggest } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import { API_VERSION, GROUP, PLURAL } from '../api/meshhealth.ts';
import { requestNamespaces } from '../model/kubernetes/scope.ts';
import type { Config } from './config.ts';
import { sourcesOf } from '../engine/sources.ts';

/** Stops at start for what no retry will fix. A repair that lacks a permission is only held. */
export async function preflight(
  client: KubeClient,
  modules: readonly Module[],
  { settings: { operatorName: name, scope }, policy }: Config,
  lease: LeaseName | undefined,
  log: Logger,
): Promise<void> {
  try {
    await client.get(`/apis/${API_VERSION}`);
  } catch (error) {
    if (!hasStatus(error, 404)) throw unreachable(client, error);
    const fix = suggest('Install the Helm chart, or', sh`kubectl apply -f crds/meshhealths.yaml`, client.target);
    throw new UserError(`the MeshHealth CRD is not installed. ${fix}`);
  }
  const each = (verbs: readonly string[], what: Omit<ResourceAttributes, 'verb'>): ResourceAttributes[] =>
    verbs.map((verb) => ({ ...what, verb }));
  const declared = ({ permissions }: Pick<Source, 'permissions'>): ResourceAttributes[] =>
    permissions.flatMap((permission) => {
      if ('consul' in permission) return [];
      const { group, resources, verbs, clusterWide } = permission;
      const namespaces = clusterWide ? [undefined] : requestNamespaces(scope);
      return namespaces.flatMap((namespace) =>
        resources.flatMap((resource) => each(verbs, { group, resource, namespace })),
      );
    });
  const toObserve = [
    ...sourcesOf(modules, false)
      .filter(({ optional }) => !optional)
      .flatMap(declared),
    ...each(['get', 'list', 'watch'], { group: GROUP, resource: PLURAL, name }),
    ...each(['update'], { group: GROUP, resource: PLURAL, subresource: 'status', name }),
    ...(lease ? each(['get', 'update'], { group: 'coordination.k8s.io', resource: 'leases', ...lease }) : []),
  ];
  const repairs = modules.flatMap(({ repair }) => (repair && policy.repairs.includes(repair.name) ? repair : []));
  const [cannotObserve, ...cannotRepair] = await Promise.all(
    [toObserve, ...repairs.map(declared)].map((wanted) => missingPermissions(client, wanted)),
  ).catch((error: unknown) => Promise.reject(unreachable(client, error)));
  if (cannotObserve)
    throw new UserError(`missing permission to ${cannotObserve}. Grant it to this account with a role and a binding.`);
  for (const [index, missing] of cannotRepair.entries()) {
    if (missing)
      log.warn(`missing permission to ${missing}. Grant it, or leave ${repairs[index]?.name} out of --repair.`);
  }
}
