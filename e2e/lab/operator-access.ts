import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1ClusterRoleBinding, V1PolicyRule } from '@kubernetes/client-node';
import { load } from 'js-yaml';
import { OPERATOR_NAMESPACE } from './kubernetes/audit.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import { eventually } from './eventually.ts';
import type { KubeApi } from './kubernetes/kube-api.ts';
import { repositoryRoot } from './processes.ts';
import { serviceAccount } from './kubernetes/workloads.ts';

export const MESHHEALTHS = '/apis/meshhealth.dev/v1alpha1/meshhealths';

const RBAC = 'rbac.authorization.k8s.io';

const NEEDED = [
  { group: '', resources: ['pods', 'services', 'nodes'], verbs: ['get', 'list', 'watch'] },
  { group: '', resources: ['services'], verbs: ['create', 'patch', 'delete'] },
  { group: '', resources: ['endpoints', 'namespaces', 'replicationcontrollers'], verbs: ['get'] },
  { group: '', resources: ['events'], verbs: ['create', 'list', 'watch'] },
  { group: 'apps', resources: ['deployments', 'replicasets', 'statefulsets', 'daemonsets'], verbs: ['get'] },
  { group: 'apps', resources: ['deployments', 'statefulsets', 'daemonsets'], verbs: ['list', 'watch'] },
  { group: 'batch', resources: ['jobs', 'cronjobs'], verbs: ['get', 'list', 'watch'] },
  { group: 'admissionregistration.k8s.io', resources: ['mutatingwebhookconfigurations'], verbs: ['list'] },
  { group: 'consul.hashicorp.com', resources: ['*'], verbs: ['list', 'watch'] },
  { group: 'gateway.networking.k8s.io', resources: ['*'], verbs: ['list'] },
  { group: '', resources: ['persistentvolumeclaims'], verbs: ['get'] },
  { group: 'coordination.k8s.io', resources: ['leases'], verbs: ['get', 'create', 'update'] },
  { group: 'meshhealth.dev', resources: ['meshhealths'], verbs: ['get', 'list', 'watch', 'create'] },
  { group: 'meshhealth.dev', resources: ['meshhealths/status'], verbs: ['update'] },
  { group: 'meshhealth.dev', resources: ['meshfindings'], verbs: ['list', 'watch', 'create', 'update', 'delete'] },
  { group: 'meshhealth.dev', resources: ['meshrepairs'], verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
  { group: 'meshhealth.dev', resources: ['meshsummaries'], verbs: ['create', 'patch'] },
];

export interface Account {
  user: string;
  token: string;
  kubeconfig: string;
}

function rulesWithout(denied: string[]): V1PolicyRule[] {
  return NEEDED.flatMap(({ group, resources, verbs }) =>
    resources.map((resource) => ({
      apiGroups: [group],
      resources: [resource],
      verbs: verbs.filter((verb) => !denied.includes(`${verb} ${resource}`)),
    })),
  ).filter(({ verbs }) => verbs.length > 0);
}

export async function installCrd(api: KubeApi, plural = 'meshhealths'): Promise<void> {
  await api.apply(load(readFileSync(join(repositoryRoot, 'crds', `${plural}.yaml`), 'utf8')));
  await eventually('the CRD to be served', () => api.list(`/apis/meshhealth.dev/v1alpha1/${plural}`));
}

/** Gives a ServiceAccount a ClusterRole of its name, in one namespace or in all. Returns its token. */
export async function bindAccount(
  api: KubeApi,
  { namespace, name }: { namespace: string; name: string },
  rules: V1PolicyRule[],
  only?: string,
): Promise<string> {
  await api.apply(serviceAccount(namespace, name));
  await api.apply({ apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata: { name }, rules });
  await api.apply<V1ClusterRoleBinding>({
    apiVersion: `${RBAC}/v1`,
    kind: only ? 'RoleBinding' : 'ClusterRoleBinding',
    metadata: { namespace: only, name },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
    subjects: [{ kind: 'ServiceAccount', namespace, name }],
  });
  const [{ apiGroups, resources, verbs }] = rules;
  const resourceAttributes = { namespace: only, group: apiGroups[0], resource: resources[0], verb: verbs[0] };
  await eventually('the role to take effect', async () => {
    const spec = { user: `system:serviceaccount:${namespace}:${name}`, resourceAttributes };
    const path = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
    return (await api.request<{ status: { allowed: boolean } }>('POST', path, { spec })).status.allowed;
  });
  return api.token(namespace, name);
}

/** Makes or updates a ServiceAccount with just the operator's rights, less those `denied`, such as "list pods". */
export async function grantAccess(
  controlPlane: ControlPlane,
  instance: string,
  denied: string[] = [],
): Promise<Account> {
  const { api } = controlPlane;
  const name = `meshhealth-${instance}`;
  const user = `system:serviceaccount:${OPERATOR_NAMESPACE}:${name}`;
  await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: OPERATOR_NAMESPACE } });
  const token = await bindAccount(api, { namespace: OPERATOR_NAMESPACE, name }, rulesWithout(denied));
  return { user, token, kubeconfig: controlPlane.writeKubeconfig(name, token) };
}
