import { expect, test } from 'vitest';
import { eventually } from '../lab/eventually.ts';
import { deployment } from '../lab/kubernetes/workloads.ts';
import { initLog, isHandedOut, waitForBlocked } from './mesh.ts';
import { restarts, runnable, waitForReady } from './pods.ts';
import { withOperator } from './release.ts';

test('a Pod that is blocked in its init container starts once the operator creates its Service', async () => {
  const { cluster, release } = await withOperator();
  const shop = await cluster.namespace('shop');
  const suspend = (value: boolean) =>
    cluster.shell(`kubectl patch meshhealth cluster --type merge -p '{"spec":{"suspend":${value}}}'`);

  await suspend(true);
  await cluster.api.create(
    deployment(shop.name, 'worker', runnable({ consul: { 'connect-service-upstreams': 'db:5432' } })),
  );
  const blocked = await waitForBlocked(cluster, shop, 'app=worker');
  await eventually(
    'the repair to be held',
    async () => (await release.waitForFinding('ServiceMissing', 'worker')).held === 'Suspended',
  );
  expect(await cluster.shell('kubectl get pods -n shop')).toMatch(/worker-\S+ +0\/2 +Init:0\/1 /);
  expect(await shop.serviceNames()).toEqual([]);

  await suspend(false);
  const releasedAt = performance.now();
  const [running] = await waitForReady(shop, 'app=worker');
  console.log(`ready ${((performance.now() - releasedAt) / 1000).toFixed(1)} s after the repair was released`);
  expect(running!.metadata.uid).toBe(blocked.metadata.uid);
  expect(restarts(running!)).toBe(0);
  expect(await initLog(cluster, running!)).toContain('Connect initialization completed');
  expect(await shop.services()).toMatchObject([
    {
      metadata: { name: 'worker', labels: { 'app.kubernetes.io/managed-by': 'meshhealth' } },
      spec: { clusterIP: 'None' },
    },
  ]);
  await eventually('Consul to hand the Pod out', () => isHandedOut(cluster, 'worker', running!));
  await shop.waitForEvent('ServiceCreated', 'Deployment', 'worker');
  await cluster.shell('kubectl delete deployment -n shop worker');
  await shop.waitForNoService('worker');
});
