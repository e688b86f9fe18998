import { readFileSync } from 'node:fs';
import { expect, onTestFailed, test } from 'vitest';
import { eventually } from '../lab/eventually.ts';
import type { Pod } from '../lab/kubernetes/kubelet.ts';
import type { Cluster } from './cluster.ts';
import { rescued } from './mesh.ts';
import { restarts } from './pods.ts';
import { withOperator } from './release.ts';

interface AuditEvent {
  verb: string;
  user: { extra: Record<string, string[]> };
  objectRef: { resource: string; namespace?: string };
  responseStatus: { code: number };
}

/** The operator's successful writes, each with the Pod that made it and the ID of its token. */
function writes({ controlPlane }: Cluster) {
  // The last piece is empty, or a line still being written.
  const lines = readFileSync(controlPlane.auditLog, 'utf8').split('\n').slice(0, -1);
  return lines
    .map((line): AuditEvent => JSON.parse(line))
    .filter(({ responseStatus }) => responseStatus.code < 300)
    .map(({ objectRef, user }) => ({
      ...objectRef,
      pod: user.extra['authentication.kubernetes.io/pod-name']?.[0],
      token: user.extra['authentication.kubernetes.io/credential-id']?.[0],
    }));
}

function serviceWrites(cluster: Cluster, namespace: string) {
  return writes(cluster).filter((write) => write.resource === 'services' && write.namespace === namespace);
}

/** The ID of the token that the kubelet has projected into a Pod, as the audit log spells it. */
function projectedToken({ metadata, spec }: Pod): string {
  const volume = spec?.volumes?.find(({ projected }) => projected)?.name;
  const token = readFileSync(`/var/lib/kubelet/pods/${metadata.uid}/volumes/kubernetes.io~projected/${volume}/token`);
  return `JTI=${JSON.parse(Buffer.from(token.toString().split('.')[1], 'base64url').toString()).jti}`;
}

test("the standby goes on when the leader's Pod is deleted", async () => {
  const { cluster, release } = await withOperator();
  const { leader, standby } = await release.waitUntilWorking();
  const namespace = await cluster.namespace('failover');

  // Otherwise the leader's replacement may start within the standby's two seconds between tries, and win the Lease.
  await cluster.shell(`kubectl cordon ${leader.spec?.nodeName}`);
  const uncordon = () => cluster.shell(`kubectl uncordon ${leader.spec?.nodeName}`);
  onTestFailed(async () => {
    await uncordon();
  });
  const deletedAt = performance.now();
  await cluster.shell(`kubectl delete pod ${leader.metadata.name} --wait=false`);
  await eventually('the standby to lead', async () => (await release.leaseHolder()) === standby.metadata.name);
  console.log(`the standby led ${((performance.now() - deletedAt) / 1000).toFixed(1)} s after the deletion`);
  await uncordon();

  await rescued(cluster, namespace, namespace.name);
  expect(serviceWrites(cluster, namespace.name)).toMatchObject([{ pod: standby.metadata.name }]);
  const after = await release.waitUntilWorking();
  expect(after.leader.metadata.uid).toBe(standby.metadata.uid);
  expect(after.standby.metadata.uid).not.toBe(leader.metadata.uid);
});

test('the leader takes up a rotated token without a restart', async () => {
  const { cluster, release } = await withOperator();
  const { leader } = await release.waitUntilWorking();
  const namespace = await cluster.namespace('rotation');
  const lastUsed = () => writes(cluster).findLast(({ pod }) => pod === leader.metadata.name)?.token;
  const old = projectedToken(leader);
  expect(lastUsed()).toBe(old);

  // A kubelet renews a token after 48 minutes, or at once when it starts.
  await cluster.node.restartKubelet();
  await eventually('a new token', () => projectedToken(leader) !== old);
  const rotatedAt = performance.now();
  await eventually('the leader to use it', () => lastUsed() === projectedToken(leader), { timeoutMs: 120_000 });
  console.log(`the new token was in use after ${((performance.now() - rotatedAt) / 1000).toFixed(0)} s`);

  await rescued(cluster, namespace, namespace.name);
  expect(serviceWrites(cluster, namespace.name)).toMatchObject([
    { pod: leader.metadata.name, token: projectedToken(leader) },
  ]);
  expect(restarts((await release.waitUntilWorking()).leader)).toBe(restarts(leader));
});
