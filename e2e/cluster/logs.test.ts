// The runbooks' commands that read the injector's log, which takes a kubelet.
import { expect, test } from 'vitest';
import { documented } from '../lab/docs.ts';
import { pod } from '../lab/kubernetes/workloads.ts';
import { rescued } from './mesh.ts';
import { OUTSIDE_MESH, runnable, waitForReady } from './pods.ts';
import { withOperator } from './release.ts';

test("the runbooks show the injector's Pod, the end of its log, and a workload's Endpoints", async () => {
  const { cluster, release } = await withOperator();
  // The injector runs beside the control plane, so this Pod wears the labels of consul-k8s's chart.
  const labels = { app: 'consul', component: 'connect-injector' };
  const logger = { command: ['sh', '-c', 'seq 150 | sed "s/^/line /"; sleep 86400'] };
  await cluster.api.create(pod('consul', 'injector', runnable({ labels, consul: OUTSIDE_MESH }, logger)));
  const worker = await rescued(cluster, await cluster.namespace('billing'), 'invoicer');
  await waitForReady(release.namespace, 'component=connect-injector');
  const lastLines = Array.from({ length: 100 }, (_, index) => `line ${index + 51}`);
  const logLines = (printed: string) => printed.split('\n').filter((line) => line.startsWith('line '));

  const ghosts = await cluster.shell(documented('docs/runbooks.md', 'MeshHealthGhostInstances > Diagnosis').join('\n'));
  expect(ghosts).toMatch(/^injector +1\/1 +Running +0 /m);
  expect(logLines(ghosts)).toEqual(lastLines);

  const diagnosis = documented('docs/runbooks.md', 'MeshHealthPodsUnregistered > Diagnosis').join('\n');
  const unregistered = await cluster.shell(diagnosis.replace('NAMESPACE', 'billing'));
  expect(unregistered).toMatch(new RegExp(`^invoicer +${worker.status?.podIP} `, 'm'));
  expect(logLines(unregistered)).toEqual(lastLines);
});
