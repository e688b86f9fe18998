import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { commandsIn, eventually, pod } from '../lab/index.ts';
import { installCrd } from '../lab/operator-access.ts';
import type { OperatorOptions } from '../lab/operator.ts';
import { repositoryRoot } from '../lab/processes.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab({ crd: false });

/** Starts an operator that must exit 2, and returns the one line that it printed. */
async function refusal(options: OperatorOptions) {
  const { process: child } = await lab.spawnOperator(options);
  await eventually('the operator to give up', () => !child.running());
  expect(child.stderr()).toMatch(/^[^\n]+\n$/);
  expect(await child.exited).toEqual({ code: 2, signal: null });
  return child.stderr();
}

test('without the CRD, the operator says how to install it', async () => {
  const line = await refusal({ args: ['--kubeconfig', lab.controlPlane.kubeconfig], newProcess: true });
  expect(line).toContain('meshhealths');
  const applied = await lab.shell(`cd "$CHECKOUT" && ${commandsIn(line)[0]}`, { CHECKOUT: repositoryRoot });
  expect(applied).toContain('meshhealths.meshhealth.dev created');
});

describe('with the CRD', () => {
  beforeAll(() => installCrd(lab.api));

  describe.concurrent('one line names', () => {
    test('a misspelt flag', async () => {
      expect(await refusal({ args: ['--repiar', 'none'] })).toContain('--repiar');
    });

    test.for([
      ['--consul-address', 'ftp://HOST:8500'],
      ['--consul-address', 'HOST:99999'],
    ] as const)('the bad address in: %s %s', async ([flag, pattern]) => {
      const address = pattern.replace('HOST', lab.addresses.next());
      expect(await refusal({ args: [flag, address] })).toContain(address);
    });

    test('an address that is in use', async () => {
      const taken = new URL(lab.controlPlane.url).host;
      const line = await refusal({ args: ['--health-probe-bind-address', taken] });
      expect(line).toContain(taken);
      expect(line).toContain('--health-probe-bind-address');
    });

    test('a kubeconfig that is missing', async () => {
      const path = join(lab.processes.folder, 'absent.kubeconfig');
      expect(await refusal({ args: ['--kubeconfig', path] })).toContain(path);
    });

    test('a context that the kubeconfig lacks', async () => {
      expect(await refusal({ args: ['--context', 'atlantis'] })).toContain('atlantis');
    });

    test('an API server that is not there', async () => {
      const address = lab.addresses.next();
      const path = lab.controlPlane.writeKubeconfig('nowhere', 'unused', `https://${address}:6443`);
      expect(await refusal({ args: ['--kubeconfig', path] })).toContain(address);
    });

    test('credentials that the API server rejects, without printing them', async () => {
      const path = lab.controlPlane.writeKubeconfig('stranger', 'an-expired-token');
      const line = await refusal({ args: ['--kubeconfig', path] });
      expect(line).toMatch(/credentials|token/);
      expect(line).not.toContain('an-expired-token');
    });

    test.for([
      ['list', 'pods'],
      ['watch', 'services'],
      ['list', 'nodes'],
    ])('the missing right to %s %s', async ([verb, resource]) => {
      const line = await refusal({ name: `no-${resource}`, denied: [`${verb} ${resource}`] });
      expect(line).toMatch(new RegExp(`${verb}.*${resource}`));
    });
  });

  // Alone, because any change to a Pod or Service would hide a read that waits for the API server's cache to move.
  test('a Pod that was already waiting gets its Service on a quiet cluster', async () => {
    const ns = await lab.namespace('quiet');
    await lab.api.create(pod(ns.name, 'early'));
    const operator = await lab.startOperator({
      name: 'late',
      args: ['--service-settle', '1s', '--namespaces', ns.name],
    });
    await ns.waitForService('early');
    expect(await operator.metric('rest_client_requests_total', { code: '504' })).toBe(0);
  });

  describe.concurrent('a running operator', () => {
    test('answers probes, reports in status and metrics, and exits 0 on SIGTERM', async () => {
      const ns = await lab.namespace('running');
      const operator = await lab.startOperator({
        args: ['--service-settle', '1s', '--namespaces', ns.name],
        newProcess: true,
      });
      expect(await operator.probe('/healthz')).toBe(200);
      expect(await operator.probe('/elsewhere')).toBe(404);

      await lab.api.create(pod(ns.name, 'client'));
      await ns.waitForEvent('ServiceCreated', 'Pod', 'client');
      // This lab has no injector, so a SidecarMissing warning rightly stays.
      await operator.waitForNoFinding({ reason: 'ServiceMissing' });
      await eventually('a healthy status', async () => (await operator.condition('Healthy')) === 'True');
      expect(await lab.kubectl('get', 'mh', 'cluster')).toMatch(/^NAME +READY +HEALTHY .*\ncluster +True +True /);

      expect(await operator.metric('meshhealth_repairs_total', { repair: 'services' })).toBe(1);
      expect(await operator.metric('meshhealth_repair_latency_seconds_count', { repair: 'services' })).toBe(1);
      for (const name of ['meshhealth_source_up', 'workqueue_adds_total', 'rest_client_requests_total']) {
        expect(await operator.metric(name), name).toBeGreaterThan(0);
      }

      expect(await operator.stop()).toEqual({ code: 0, signal: null });
      expect(operator.logs().length).toBeGreaterThan(0);
      expect(await ns.serviceNames()).toEqual(['client']);
    });

    test('makes only Services of a stated name while Consul is unreachable, and does not call the mesh healthy', async () => {
      const ns = await lab.namespace('no-consul');
      const args = ['--service-settle', '1s', '--namespaces', ns.name];
      const operator = await lab.startOperator({ name: 'blind', args, consulAddress: `${lab.addresses.next()}:8500` });

      await lab.api.create(pod(ns.name, 'client'));
      await operator.waitForFinding({ name: 'client', held: 'NameUnchecked' });
      await lab.kubectl('-n', ns.name, 'annotate', 'pod', 'client', 'consul.hashicorp.com/connect-service=client');
      await ns.waitForService('client-mesh');
      await eventually('an unknown status', async () => (await operator.condition('Healthy')) === 'Unknown');
      expect(await operator.condition('Ready')).toBe('False');
      expect(await operator.probe('/readyz')).toBe(200);
      expect(await operator.stop()).toEqual({ code: 0, signal: null });
    });
  });
});
