// The log that `explain` reads comes from a kubelet.
import { expect, test } from 'vitest';
import { explainer } from '../lab/explain.ts';
import { pod, service } from '../lab/kubernetes/workloads.ts';
import { sharedCluster } from './cluster.ts';
import { waitForBlocked } from './mesh.ts';
import { runnable } from './pods.ts';

test("explain reads the log of Consul's init container, and names the cause", async () => {
  const cluster = await sharedCluster();
  const desk = await cluster.namespace('desk');
  // With two Services it has four entries, and waits for two.
  for (const name of ['teller', 'teller-admin'])
    await cluster.api.create(service(desk.name, name, { selector: { app: 'teller' } }));
  await cluster.api.create(pod(desk.name, 'teller', runnable({ consul: { 'connect-service-port': '8080' } })));
  await waitForBlocked(cluster, desk, 'app=teller');

  // Consul's entries show the cause a step earlier, so only without them is the log read.
  const [withConsul, without] = await Promise.all(
    [{}, { consul: false } as const].map((asker) => explainer(cluster, asker).json('pod/teller -n desk')),
  );
  const diagnosis = ({ steps, reasons }) => [steps.find(({ result }) => result === 'failed')?.name, reasons[0]];
  expect(diagnosis(withConsul)).toEqual(['registered', 'MultipleServices']);
  expect(diagnosis(without)).toEqual(['past init', 'MultipleServices']);
  expect(without.log).toMatchObject({
    pod: 'teller',
    container: 'consul-connect-inject-init',
    cause: expect.stringMatching(/register/),
    line: expect.stringMatching(/Unable to find registered services|multiple Consul services/),
  });
  await cluster.shell('kubectl delete pod,service -n desk --all');
});
