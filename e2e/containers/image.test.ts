import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { OPERATOR_NAMESPACE } from '../lab/kubernetes/audit.ts';
import { LabContainer, runSetting, startContainer } from '../lab/containers.ts';
import { ONE_REPAIR, startDatacenter } from '../lab/consul/datacenter.ts';
import { deployment, eventually, type Lab, startLab } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { pinnedBase } from './images.ts';
import { type ApiServer, directly, overIpv6 } from './api-server.ts';

const image = runSetting('LAB_OPERATOR_IMAGE');

// Leaves out what the engine mounts into every container.
const LIST_FILES = `
const list = (folder) => fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
  const child = path.join(folder, entry.name);
  return ['/dev', '/proc', '/sys'].includes(child) ? [] : entry.isDirectory() ? list(child) : [child];
});
list('/').join('\\n')`;

let lab: Lab;

beforeAll(async () => {
  lab = await startLab({ consulK8s: true });
});
afterAll(() => lab?.stop());

async function outputOf(definition: LabContainer) {
  const running = await startContainer('command', definition.withReadOnlyRoot());
  const output = await running.output();
  expect(await running.exited, output).toMatchObject({ code: 0 });
  return output.trim();
}

function evaluate(inImage: string, expression: string) {
  // The same user in every image, since podman mounts account files for one that an image lacks.
  return outputOf(
    new LabContainer(inImage).withUser('65532:65532').withEntrypoint(['node']).withCommand(['--print', expression]),
  );
}

/** The image with what a kubelet gives a Pod: a ServiceAccount's files and the API server's address. */
async function asPod(name: string, { host, port, authority }: ApiServer) {
  const { token } = await grantAccess(lab.controlPlane, name);
  const source = join(lab.processes.folder, `serviceaccount-${name}`);
  mkdirSync(source);
  chmodSync(source, 0o755);
  for (const [file, contents] of Object.entries({ token, namespace: OPERATOR_NAMESPACE, 'ca.crt': authority })) {
    writeFileSync(join(source, file), contents);
    chmodSync(join(source, file), 0o644);
  }
  return new LabContainer(image)
    .withReadOnlyRoot()
    .withEnvironment({ KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: String(port) })
    .withBindMounts([{ source, target: '/var/run/secrets/kubernetes.io/serviceaccount', mode: 'ro' }]);
}

async function startOperator(name: string, apiServer: ApiServer, flags: string[] = []) {
  const address = lab.addresses.next();
  const listeners = ['--metrics-bind-address', `${address}:8080`, '--health-probe-bind-address', `${address}:8081`];
  const definition = (await asPod(name, apiServer)).withCommand(['run', '--name', name, ...listeners, ...flags]);
  const operator = await startContainer('meshhealth', definition);
  await eventually('the operator to be ready', async () => {
    operator.assertRunning();
    return (await fetch(`http://${address}:8081/readyz`, { signal: AbortSignal.timeout(10_000) })).ok;
  });
  return operator;
}

test('the image adds to its base only the bundle and the licences, which its user can read', async () => {
  const inBase = new Set((await evaluate(runSetting('LAB_BASE_IMAGE'), LIST_FILES)).split('\n'));
  const added = (await evaluate(image, LIST_FILES)).split('\n').filter((file) => !inBase.has(file));
  expect(added.filter((path) => !/^\/app\/chunks\/[\w-]+\.js$/.test(path)).sort()).toEqual([
    '/app/LICENSE',
    '/app/THIRD-PARTY-NOTICES.txt',
    '/app/main.js',
    '/app/package.json',
  ]);

  const licences = await evaluate(image, `${JSON.stringify(added)}.slice(0, 2).map((f) => fs.readFileSync(f)).join()`);
  expect(licences).toContain('Apache License');
  expect(licences).toContain('prom-client');
});

test('its arguments go to the bundle, which prints no warning', async () => {
  expect(await outputOf(new LabContainer(image).withCommand(['--version']))).toBe(manifest.version);
});

test('it makes both repairs with no privilege and a read-only root, and stops on SIGTERM', async () => {
  const dc = await startDatacenter(lab, 'cluster');
  const stale = await dc.startFrozenClient('web-0');
  const ns = await lab.namespace('shop');
  await lab.api.create(deployment(ns.name, 'worker', { consul: { 'connect-service-upstreams': 'db:5432' } }));

  const flags = ['--consul-address', dc.server.url, '--node-settle', '2s', '--service-settle', '1s'];
  const operator = await startOperator('cluster', directly(lab), flags);

  await dc.waitForRepair(stale);
  await eventually('the repair to be logged', () => dc.server.writes().length > 0);
  expect(dc.server.writes()).toEqual([ONE_REPAIR]);
  await ns.waitForService('worker');
  await ns.waitForRunning('', 1);

  const describeProcess = `process.version + '\\n' + fs.readFileSync('/proc/1/status') + fs.readFileSync('/proc/1/mounts')`;
  const { stdout } = await operator.container.exec(['node', '--print', describeProcess]);
  expect(stdout.split('\n')[0].trim()).toBe(`v${pinnedBase().nodeVersion}`);
  expect(stdout).toMatch(/^Uid:(\s+65532){4}$/m);
  expect(stdout).toMatch(/^CapBnd:\s+0+$/m);
  expect(stdout).toMatch(/^\S+ \/ \S+ ro,/m);
  expect(stdout).not.toMatch(/^\S+ (\/var)?\/tmp \S+ rw,/m);

  expect(await operator.stop()).toMatchObject({ code: 0 });
  for (const line of (await operator.output()).trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('level');
});

test('it reaches an API server by an IPv6 address, and only if the certificate has that address', async () => {
  const operator = await startOperator('ipv6', await overIpv6(lab, '::1'), ['--repair', 'none']);
  expect(await operator.stop()).toMatchObject({ code: 0 });
  await expect(startOperator('misnamed', await overIpv6(lab, '::2'))).rejects.toThrow(/IP: ::1 is not in the cert/);
});
