import { expect, test } from 'vitest';
import { refusedPods } from '../../support/faults.ts';
import { checkMesh } from '../../support/mesh.ts';

const forbidden = (words) => `Error creating: pods "web-r0-" is forbidden: ${words}`;
const denied = (webhook, words) => `Error creating: admission webhook "${webhook}" denied the request: ${words}`;
const kyverno = (words) =>
  denied('validate.kyverno.svc-fail', `\n\nresource Pod/shop/ was blocked due to the following policies\n\n${words}`);
const scc = (words) =>
  forbidden(
    `unable to validate against any security context constraint: [provider "privileged": Forbidden: not usable by user or serviceaccount, ${words}]`,
  );
const container = (rest) => ({ spec: { containers: [{ name: 'app', ...rest }] } });

const PRIVILEGED = container({ securityContext: { privileged: true } });
const NO_PRIVILEGE = kyverno(
  'Privileged mode is disallowed. The fields spec.containers[*].securityContext.privileged and spec.initContainers[*].securityContext.privileged must be unset.',
);
const NO_ROOT = forbidden(
  "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no container may run as root",
);
const NET_ADMIN = scc(
  'spec.initContainers[0].securityContext.capabilities.add: Invalid value: "NET_ADMIN": capability may not be added',
);
const TOO_LITTLE = forbidden('minimum cpu usage per Container is 100m, but request is 50m');

// prettier-ignore
test.for([
  ['Pod Security', true, forbidden('violates PodSecurity "baseline:latest": non-default capabilities (container "consul-connect-inject-init" must not include "NET_ADMIN")')],
  ['a quota', true, forbidden('failed quota: limits: must specify limits.cpu for: consul-dataplane')],
  ["OpenShift's constraints, by index", true, NET_ADMIN],
  ['a PodSecurityPolicy', true, forbidden('PodSecurityPolicy: unable to admit pod: [spec.volumes[1]: Invalid value: "emptyDir": emptyDir volumes are not allowed to be used]')],
  ['Gatekeeper', true, denied('validation.gatekeeper.sh', '[repos] image <hashicorp/consul-k8s-control-plane:1.9> is of no allowed repository')],
  ['Kyverno', true, NO_PRIVILEGE],
  ['Kyverno, of capabilities', true, kyverno('adding-capabilities: only CHOWN may be added')],
  ['a ValidatingAdmissionPolicy', true, NO_ROOT, container({ securityContext: { runAsNonRoot: true } })],
  ['a LimitRange', true, TOO_LITTLE, container({ resources: { requests: { cpu: '200m' } } })],
  ['a workload whose name is in many words', true, NO_PRIVILEGE, {}, 'i'],
  ['its own privilege', false, NO_PRIVILEGE, PRIVILEGED],
  ['its own root', false, NO_ROOT],
  ['its own request', false, TOO_LITTLE, container({ resources: { requests: { cpu: '50m' } } })],
  ['its own user, on OpenShift', false, scc('provider restricted-v2: .containers[0].runAsUser: Invalid value: 1001: must be in the ranges')],
  ['its own volume', false, forbidden('violates PodSecurity "baseline:latest": hostPath volumes (volume "data")')],
  ['a quota that is used up', false, forbidden('exceeded quota: pods, requested: pods=1, used: pods=9, limited: pods=9')],
  ['a missing ServiceAccount with Consul in its name', false, forbidden('error looking up service account shop/consul-demo: serviceaccount "consul-demo" not found'), {}, 'consul-demo'],
  ['a workload outside the mesh', false, NET_ADMIN, { consul: { 'connect-inject': 'false' } }],
])('%s is reported: %s', async ([, isReported, message, options = {}, name = 'web']) => {
  const { findings } = await checkMesh([refusedPods({ namespace: 'shop', name }, message, options)]);
  expect(findings.map(({ reason }) => reason)).toEqual(isReported ? ['PodsRefused'] : []);
});
