import { loadAll } from 'js-yaml';
import { describe, expect, it } from 'vitest';
import { check, findings, found, HOST_WEB, stream, WEB, WEB_SERVICE } from '../support/check.ts';

const WARNED = WEB_SERVICE.replace(
  'name: web',
  'name: a\n  annotations:\n    consul.hashicorp.com/service-ignore: "true"',
).replace('app: web', 'app: a');

describe('output', () => {
  it('groups text by reason, worst first, and ends with a summary', async () => {
    const { code, stdout } = await check(stream(WARNED, WEB, WEB.replaceAll('web', 'api')));
    expect(code).toBe(1);
    expect(stdout.split('\n').filter((line) => /^ {0,2}\S/.test(line))).toEqual([
      'error ServiceMissing (2)',
      '  Deployment default/api  app.yaml:30',
      '  Deployment default/web  app.yaml:11',
      'warning IgnoreMisplaced (1)',
      '  Service default/a  app.yaml:6',
      '2 errors and 1 warning in 3 objects (2 mesh workloads).',
    ]);
  });

  it('gives JSON its documented fields', async () => {
    expect(JSON.parse((await check(WEB, '-o', 'json')).stdout)).toEqual({
      findings: [
        {
          reason: 'ServiceMissing',
          severity: 'error',
          subject: { kind: 'Deployment', namespace: 'default', name: 'web' },
          message: expect.any(String),
          advice: expect.stringContaining('--print-services'),
          file: 'app.yaml',
          line: 1,
        },
      ],
      unseen: [],
      notes: [],
      meshWorkloads: 1,
      silenced: 0,
    });
  });

  it('fails on a warning only when asked to', async () => {
    expect((await check(WARNED)).code).toBe(0);
    expect((await check(WARNED, '--fail-on', 'warning')).code).toBe(1);
    expect((await check(WEB_SERVICE, '--fail-on', 'warning')).code).toBe(0);
  });

  it("lets no name control the reader's terminal", async () => {
    const hostile = stream(
      WEB,
      HOST_WEB.replace('Deployment', 'DaemonSet').replace('"true"', '"\\e[2J"'),
      'kind: "\\e"\napiVersion: a\nx: {spec: {containers: []}}\n',
    ).replaceAll(/(name|app): web/g, '$1: "w\\e[2J\\x9b\\u202e\\r"');
    for (const flags of [[], ['-o', 'json'], ['--print-services']]) {
      const { stdout, stderr } = await check(hostile, ...flags);
      expect(stderr).toContain('in this \\u001b');
      expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    }
    expect(await findings(WEB.replace('name: web', 'name: "w\\x9b"'))).toMatchObject([
      { subject: { name: 'w\u009b' } },
    ]);
  });
});

describe('--print-services', () => {
  const printed = async (text: string, ...flags: string[]) =>
    loadAll((await check(text, '--print-services', ...flags)).stdout);

  it("prints a Service that closes the finding, without the operator's marks", async () => {
    const { code, stdout, stderr } = await check(WEB, '--print-services');
    expect(loadAll(stdout)).toEqual([
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name: 'web', annotations: { 'consul.hashicorp.com/service-sync': 'false' } },
        spec: { clusterIP: 'None', selector: { app: 'web' } },
      },
    ]);
    expect([code, stderr]).toEqual([1, '1 error and 0 warnings in 1 object (1 mesh workload). Printed 1 Service.\n']);
    expect(await found(WEB + stdout)).toEqual([]);
  });

  it('names a namespace when the manifest or -n does', async () => {
    expect(await printed(WEB, '-n', 'shop')).toMatchObject([{ metadata: { namespace: 'shop' } }]);
    expect(await printed(WEB.replace('name: web', 'name: web\n  namespace: default'))).toMatchObject([
      { metadata: { namespace: 'default' } },
    ]);
  });

  it('prints no name twice', async () => {
    expect(
      await printed(stream(WEB, WEB.replace('Deployment', 'StatefulSet').replaceAll('app: web', 'app: db'))),
    ).toHaveLength(1);
  });

  it('prints none for hostNetwork, even when that finding is silenced', async () => {
    const silenced = HOST_WEB.replace('"true"', '"true"\n        meshhealth.dev/ignore: HostNetworkInjected');
    expect(await printed(HOST_WEB)).toEqual([]);
    expect(await printed(silenced)).toEqual([]);
  });
});
