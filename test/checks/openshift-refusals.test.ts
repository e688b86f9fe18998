import { expect, test } from 'vitest';
import { causeOfRefusal } from '../../src/model/kubernetes/refusal.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { REFUSALS } from '../../src/sources/kubernetes/refusals.ts';
import { Store } from '../../src/util/store.ts';
import { moduleFor } from '../support/modules.ts';
import { C, deployment, NAMESPACE, reference } from '../support/objects.ts';
import { evaluated, serverWith, sourcesWith, WALL } from '../support/rules.ts';

const refused = moduleFor('PodsRefused');

const UNUSABLE = 'provider "anyuid": Forbidden: not usable by user or serviceaccount, '.repeat(10);
const RANGE = 'must be in the ranges: [1000650000, 1000659999]';
const SIDECAR = `.containers[0].runAsUser: Invalid value: 5995: ${RANGE}`;
const ROOT = `.initContainers[0].runAsUser: Invalid value: 0: ${RANGE}`;
const PRIVILEGED = 'spec.initContainers[1].securityContext.privileged: Invalid value: true';
const OWN = `.containers[1].runAsUser: Invalid value: 1001: ${RANGE}`;

test.for([
  [true, SIDECAR, undefined],
  [true, ROOT, 'true'],
  [true, PRIVILEGED, 'true'],
  [true, ROOT, undefined, 'true'],
  [false, ROOT, undefined],
  [false, ROOT, 'false', 'true'],
  [false, OWN, 'true'],
])("OpenShift's refusal is the mesh's doing, %s, for %s with connect-inject %s", async (given) => {
  const [expected, complaint, inject, byDefault = 'false'] = given;
  const message = `Error creating: pods "web-r0-" is forbidden: unable to validate against any security context constraint: [${UNUSABLE}provider restricted-v2: ${complaint}]`;
  const objects = deployment('web', { replicas: 0 });
  for (const { spec } of objects) spec.template.metadata.annotations = inject && { [`${C}connect-inject`]: inject };
  const owner = reference('ReplicaSet', 'web-r0');
  const refusal = { namespace: NAMESPACE, name: 'e', owner, firstAt: WALL - 600_000, lastAt: WALL };
  const flags = { 'allow-k8s-namespace': ['*'], 'default-inject': [byDefault] };
  const values = sourcesWith(objects)
    .set(REFUSALS, new Store([{ ...refusal, cause: causeOfRefusal(message) }]))
    .set(INJECTORS, [{ deployment: { flags } }]);
  const { problems } = await evaluated(refused, NAMESPACE, values, { kube: serverWith(objects) });
  expect(problems.map(({ finding }) => finding.message)).toEqual(expected ? [expect.stringContaining(complaint)] : []);
});
