import { expect, test } from 'vitest';
import { catalogNode, discover, member, memberStatus } from '../lab/consul/catalog.ts';
import { ONE_REPAIR } from '../lab/consul/datacenter.ts';
import { eventually } from '../lab/eventually.ts';
import { deployment } from '../lab/kubernetes/workloads.ts';
import { CONSUL_ADDRESS } from './network.ts';
import { OUTSIDE_MESH, runnable, waitForReady } from './pods.ts';
import { withOperator } from './release.ts';

const NODE = 'payments-0';

// A fixed name, and a data folder that goes with the Pod: each Pod has a new node ID.
const agent = {
  env: [{ name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } }],
  command: ['consul', 'agent', `-node=${NODE}`, '-data-dir=/data', '-bind=$(POD_IP)', `-retry-join=${CONSUL_ADDRESS}`],
  args: [
    '-hcl=disable_update_check = true',
    '-hcl=services { name = "payments", address = "::ffff:$(POD_IP)", port = 8080 }',
  ],
  readinessProbe: { tcpSocket: { port: 8301 }, periodSeconds: 1 },
};

test('the catalog heals after an agent in a Pod is rolled back', async () => {
  const { cluster, release } = await withOperator();
  const bank = await cluster.namespace('bank');
  const discovered = async () => (await discover(cluster.consulServer, 'payments')).join();
  const workload = deployment(bank.name, 'payments', runnable({ consul: OUTSIDE_MESH, replicas: 0 }, agent));
  workload.spec!.strategy = { type: 'Recreate' };
  await cluster.api.create(workload);
  await cluster.shell(`
    kubectl -n bank rollout status deployment/payments
    kubectl -n bank set env deployment/payments VERSION=2
    kubectl -n bank rollout status deployment/payments
    kubectl -n bank scale deployment/payments --replicas 1`);
  const [before] = await waitForReady(bank, 'app=payments');
  const oldInstance = `::ffff:${before.status?.podIP}:8080`;
  await eventually('the service to be found', async () => (await discovered()) === oldInstance);

  // The server is down for the rollback, so it never sees the old agent go.
  await cluster.consulServer.kill();
  await cluster.shell('kubectl -n bank rollout undo deployment/payments');
  await bank.waitForPods('replaced', ({ metadata }) => metadata.uid !== before.metadata.uid);
  const [after] = await waitForReady(bank, 'app=payments');
  const address = after.status!.podIP!;
  await cluster.restartConsul(address);
  const restartedAt = performance.now();

  await release.waitForFinding('StaleNode', NODE);
  expect(await member(cluster.consulServer, NODE)).toMatchObject({ Addr: address, Status: memberStatus.alive });
  expect(address).not.toBe(before.status?.podIP);
  expect(await discovered()).toBe(oldInstance);

  const isRight = async () => (await discovered()) === `::ffff:${address}:8080`;
  await eventually('discovery to be right', isRight, { timeoutMs: 150_000 });
  console.log(`discovery right ${((performance.now() - restartedAt) / 1000).toFixed(0)} s after the server's return`);
  const { Tags } = (await member(cluster.consulServer, NODE))!;
  expect(await catalogNode(cluster.consulServer, NODE)).toMatchObject({ ID: Tags.id, Address: address });
  expect(cluster.consulServer.writes().filter((write) => write === ONE_REPAIR)).toHaveLength(1);
  await cluster.shell('kubectl -n bank delete deployment payments');
});
