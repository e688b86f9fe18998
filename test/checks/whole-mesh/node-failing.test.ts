import { describe, expect, test } from 'vitest';
import { failingOn, FAULTS } from '../../support/faults.ts';
import { checkMesh, explainMesh } from '../../support/mesh.ts';
import { expectFindings, node } from '../../support/whole-mesh.ts';

const team = (name, namespace = 'shop') => ({ namespace, name, text: name });
const two = (failure?) => [failingOn('bad', team('a'), failure), failingOn('bad', team('b', 'bank'), failure)];
const BAD = node('bad', 'the disk is full');
const crashing = (name) => FAULTS['a crashing sidecar'](team(name));

// prettier-ignore
describe('a Node', () => test.for([
  ['on which two workloads fail', [...two(), BAD], ['NodeFailing bad'], '2 mesh Pods of 2 workloads', 'DiskPressure (the disk is full)', 'kubectl cordon bad'],
  ['that cannot pull the init image', [...two({ kind: 'blocked', container: 'consul-connect-inject-init', reason: 'ErrImagePull' }), BAD], ['NodeFailing bad'], 'cannot pull'],
  ['that hides no failure elsewhere', [...two(), BAD, crashing('c')], ['NodeFailing bad', 'SidecarFailing c']],
  ['with one workload that fails', [two()[0], BAD], ['SidecarFailing a']],
  ['with workloads that run nowhere else', [crashing('a'), crashing('b')], ['SidecarFailing a', 'SidecarFailing b']],
  ['two, with one failure each', [two()[0], failingOn('worse', team('b')), BAD, node('worse')], ['SidecarFailing a', 'SidecarFailing b']],
  ['whose sidecars outgrow their own limit', [...two({ kind: 'crashing', container: 'consul-dataplane', reason: 'OOMKilled' }), BAD], ['SidecarFailing b', 'SidecarFailing a']],
  ['that is down, which Kubernetes reports', [...two(), node('bad', '', 'Unknown')], []],
])('%s', expectFindings));

test('explain gives the same cause', async () => {
  const { lead } = await explainMesh([...two(), BAD], 'deploy', 'a');
  expect(lead.message).toBe((await checkMesh([...two(), BAD])).findings[0].message);
});
