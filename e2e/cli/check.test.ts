import { loadAll } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { OPERATOR_NAMESPACE, readWrites } from '../lab/kubernetes/audit.ts';
import { catalogMatches, startClient } from '../lab/consul/catalog.ts';
import { daemonSet, eventually, type Finding, job, statefulSet } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { runMeshhealth } from '../lab/warm.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { useLab } from '../lab/shared.ts';
import { app, deploy, front, IGNORE, marked, multiPort } from '../setups/setup.ts';

const WRITES = [
  'create services',
  'patch services',
  'delete services',
  'create events',
  'create leases',
  'update leases',
  'create meshhealths',
  'update meshhealths/status',
];

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });
const reader = await grantAccess(lab.controlPlane, 'reader', WRITES);
const tenant = await grantAccess(lab.controlPlane, 'tenant', [...WRITES, 'list pods', 'list services']);
const [clean, warned, broken] = await Promise.all([
  deploy(lab, 'clean', { objects: (name) => [front(name), app(name)] }),
  deploy(lab, 'warned', {
    objects: (name) => [marked(front(name), { annotations: { [IGNORE]: 'true' } }), app(name)],
  }),
  deploy(lab, 'broken', { objects: (name) => [app(name)] }),
]);
for (const { name } of [clean, broken]) {
  const binding = ['--clusterrole', 'meshhealth-reader', '--serviceaccount', `${OPERATOR_NAMESPACE}:meshhealth-tenant`];
  await lab.kubectl('create', 'rolebinding', 'tenant', '-n', name, ...binding);
}
await Promise.all([clean.waitForRunning(), warned.waitForRunning(), broken.waitForStuck()]);

/** Every run also shows, by the audit log, that no write was so much as attempted. */
async function check(args: string[], { user, kubeconfig } = reader) {
  const output = await runMeshhealth(lab.processes, ['check', '--kubeconfig', kubeconfig, ...args]);
  expect(readWrites(lab.controlPlane.auditLog, user)).toEqual([]);
  return output;
}

function findingsIn({ stdout }: { stdout: string }): Finding[] {
  return JSON.parse(stdout).findings;
}

function summaryOf({ stdout }: { stdout: string }) {
  return stdout.trimEnd().split('\n').at(-1);
}

describe.concurrent('meshhealth check, with read access and no CRD', () => {
  test('covers every namespace by default, in JSON', async () => {
    const result = await check(['-o', 'json']);
    // A slow machine adds lines of progress, and nothing else may be there.
    expect([result.code, result.stderr.replaceAll(/.*…\n/g, '')]).toEqual([1, '']);
    expect(
      findingsIn(result).filter(({ subject }) => /^(clean|warned|broken)$/.test(subject.namespace!)),
    ).toMatchObject([
      {
        reason: 'ServiceMissing',
        severity: 'error',
        subject: { kind: 'Deployment', namespace: 'broken', name: 'broken' },
      },
      { reason: 'IgnoreMisplaced', severity: 'warning', subject: { kind: 'Service', namespace: 'warned' } },
    ]);
  });

  test('prints the worst first, what it left out, and a summary', async () => {
    const result = await check(['-n', 'warned,clean,broken']);
    expect(result.stdout.match(/^(error|warning) \w+/gm)).toEqual(['error ServiceMissing', 'warning IgnoreMisplaced']);
    expect(result.stdout).toContain("Consul's catalog was not checked");
    expect(result.stdout).not.toContain('\u001B');
    expect(result.code).toBe(1);
    expect(summaryOf(result)).toBe('1 error and 1 warning in 3 mesh Pods (3 mesh workloads).');
  });

  test.for([
    { args: '-n clean --fail-on warning', code: 0, summary: 'No findings in 1 mesh Pod (1 mesh workload).' },
    { args: '-n warned', code: 0, summary: '0 errors and 1 warning in 1 mesh Pod (1 mesh workload).' },
    {
      args: '-n warned --fail-on warning',
      code: 1,
      summary: '0 errors and 1 warning in 1 mesh Pod (1 mesh workload).',
    },
  ])('exits $code for $args', async ({ args, code, summary }) => {
    const result = await check(args.split(' '));
    expect([result.code, summaryOf(result)]).toEqual([code, summary]);
  });

  test.for([
    { title: 'a forbidden namespace', args: ['-n', 'clean,warned'], code: 2, says: /namespace warned.*forbidden/i },
    { title: 'one beside an error', args: ['-n', 'broken,warned'], code: 1, says: /namespace warned.*forbidden/i },
    { title: 'a forbidden cluster', args: [], code: 2, says: /cannot read the cluster.*with -n/ },
  ])('says what it could not see: $title', async ({ args, code, says }) => {
    const result = await check(args, tenant);
    expect(result.code).toBe(code);
    expect(result.stderr).toMatch(says);
    expect(summaryOf(result)).toContain('incomplete');
  });

  test('does not call a misspelt namespace clean', async () => {
    expect(await check(['-n', 'claen'])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/claen.*does not exist/),
    });
  });

  test('does not call an unreachable Consul clean', async () => {
    const result = await check([
      '-n',
      'clean',
      '-o',
      'json',
      '--consul-address',
      `http://${lab.addresses.next()}:8500`,
    ]);
    expect(result.code).toBe(2);
    expect(JSON.parse(result.stdout)).toMatchObject({
      findings: [],
      unseen: [expect.stringContaining("Consul's catalog")],
    });
  });

  test('covers the catalog, and does not claim that a mismatch lasts', async () => {
    const server = await lab.consul.startServer();
    const client = await startClient(lab.consul, server, 'payments-0');
    await eventually('the client to be in the catalog', () => catalogMatches(server, client));
    // No Pod is registered with this server, so the namespace has to be one with none.
    const args = ['-n', 'default', '--consul-address', server.url];
    const before = await check(args);
    expect([before.code, summaryOf(before)]).toEqual([
      0,
      'No findings in 0 mesh Pods and 2 catalog nodes (0 mesh workloads).',
    ]);

    await freezeNode(client);
    const after = await check([...args, '-o', 'json']);
    expect(after.code).toBe(1);
    expect(findingsIn(after)).toMatchObject([
      {
        reason: 'StaleNode',
        subject: { name: client.name },
        message: expect.stringMatching(/^Seen once/),
        advice: expect.stringMatching(/^Check again/),
      },
    ]);
    expect(server.writes()).toEqual([]);
  });

  test('--print-services gives unmarked Services that start the Pods, and none for an unsafe one', async () => {
    const ns = await deploy(lab, 'printed', {
      objects: (name) => [
        multiPort(name),
        statefulSet(name, 'queue', { consul: { 'connect-service': 'queue' } }),
        job(name, 'import'),
        daemonSet(name, 'shipper', { spec: { hostNetwork: true } }),
      ],
    });
    await ns.waitForStuck('', 5);
    const { code, stdout } = await check(['-n', ns.name, '--print-services']);
    expect(code).toBe(1);
    const names = loadAll(stdout).map((document) => document.metadata.name);
    expect(new Set(names)).toEqual(new Set(['import', 'printed', 'printed-admin', 'queue-mesh']));
    expect(stdout).not.toMatch(/meshhealth|ownerReferences/);

    await lab.controlPlane.kubectl(['apply', '-f', '-'], stdout);
    await ns.waitForRunning('', 3);
    expect(findingsIn(await check(['-n', ns.name, '-o', 'json']))).toMatchObject([{ reason: 'HostNetworkInjected' }]);
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);
  });
});
