// Whatever was written against the last release keeps working. What is expected is read from the release itself.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { dump, load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Processes, repositoryRoot, tool } from '../../e2e/lab/processes.ts';
import { runMeshhealth } from '../../e2e/lab/warm.ts';
import { deployment, service } from '../../e2e/lab/kubernetes/workloads.ts';
import { buildReleased } from '../../e2e/released/build.ts';
import { expectSameFindings } from '../../e2e/released/check-output.ts';
import { commandsInHelp, lost, optionsInHelp } from '../../e2e/released/names.ts';
import { narrowings } from '../../e2e/released/schema.ts';
import { IGNORE, marked } from '../../e2e/setups/setup.ts';

const processes = new Processes();
let released: string;

beforeAll(async () => {
  released = await buildReleased();
}, 600_000);
afterAll(() => processes.close());

/** Asks the release, and then this version. */
const ofBoth = <T>(ask: (root: string) => T | Promise<T>) => Promise.all([ask(released), ask(repositoryRoot)]);
const read = (root: string, path: string) => readFileSync(join(root, path), 'utf8');
const meshhealth = (root: string, args: string[], input?: string) =>
  runMeshhealth(processes, args, { input, bundle: root === released ? join(root, 'dist/main.js') : undefined });

test('every command and flag is there, with its choices and its default, and each command has examples', async () => {
  const help = async (root: string, ...command: string[]) => (await meshhealth(root, [...command, '-h'])).stdout;
  const [was, now] = (await ofBoth(help)).map((text) => commandsInHelp(text.split('\nExamples:\n')[0]));
  expect(lost(was, now)).toEqual([]);
  for (const command of now) {
    const text = await help(repositoryRoot, command);
    const [usage, examples] = text.split('\nExamples:\n');
    expect(examples).toContain(`  meshhealth ${command} `);
    for (const [, flag] of examples.replaceAll(/\$\(.*\)/g, '').matchAll(/ (--?[a-z][\w-]*)/g))
      expect(usage).toContain(flag);
    if (was.includes(command))
      expect(lost(optionsInHelp(await help(released, command)), optionsInHelp(text)), command).toEqual([]);
  }
});

describe('check -f', () => {
  const stream = (...objects: object[]) => objects.map((object) => dump(object)).join('---\n');
  const served = (name: string, options = {}, spec = {}) => [
    service('shop', name, spec),
    deployment('shop', name, options),
  ];
  const sound = stream(...served('web'));
  const warned = stream(
    marked(service('shop', 'misplaced'), { annotations: { [IGNORE]: 'true' } }),
    deployment('shop', 'misplaced'),
  );
  const broken = stream(
    deployment('shop', 'lonely'),
    deployment('shop', 'silenced', { annotations: { 'meshhealth.dev/ignore': 'ServiceMissing' } }),
    deployment('shop', 'opted-out', { annotations: { 'meshhealth.dev/generate-service': 'false' } }),
    deployment('shop', 'host', { spec: { hostNetwork: true } }),
    ...served('upstreams', { consul: { 'connect-service-upstreams': 'db' } }),
    ...served('ports', {}, { ports: [{ port: 80, targetPort: 'http' }] }),
    ...served('twice'),
    service('shop', 'again', { selector: { app: 'twice' } }),
  );
  const check = (input: string, flags: string[]) =>
    ofBoth((root) => meshhealth(root, ['check', '-f', '-', ...flags], input));

  test.for([
    ['sound manifests', 0, sound, []],
    ['a warning', 0, warned, []],
    ['a warning that is to fail', 1, warned, ['--fail-on', 'warning']],
    ['errors', 1, broken, []],
    ['invalid YAML', 2, 'a: b: c', []],
    ['no objects', 2, '', []],
    ['a wrong flag', 2, sound, ['--no-such-flag']],
  ] as const)('exits alike on %s', async ([, code, input, flags]) => {
    expect((await check(input, [...flags])).map((result) => result.code)).toEqual([code, code]);
  });

  test.for([[[]], [['--acls']]])('prints the same findings as JSON, with %j', async ([flags]) => {
    const [was, now] = await check([broken, warned].join('---\n'), ['-o', 'json', ...flags]);
    expectSameFindings(was.stdout, now.stdout);
  });

  test('prints the same Services', async () => {
    const [was, now] = (await check(broken, ['--print-services'])).map(({ stdout }) => loadAll(stdout));
    expect(was).not.toEqual([]);
    expect(now).toEqual(was);
  });
});

describe('the CRD', () => {
  const specs = () => ofBoth((root) => load(read(root, 'crds/meshhealths.yaml')).spec);

  test('has every name, column and field, and refuses nothing that it took', async () => {
    const [{ versions, ...identity }, now] = await specs();
    expect(now).toMatchObject(identity);
    for (const { schema, additionalPrinterColumns, ...version } of versions) {
      const current = now.versions.find(({ name }) => name === version.name);
      expect(current).toMatchObject(version);
      expect(current.additionalPrinterColumns).toEqual(expect.arrayContaining(additionalPrinterColumns));
      expect(narrowings(schema.openAPIV3Schema, current.schema.openAPIV3Schema)).toEqual([]);
    }
  });

  test("each of the release's reasons and holds is still in the program and the manual", async () => {
    const [{ versions }] = await specs();
    const { reason, held } = versions[0].schema.openAPIV3Schema.properties.status.properties.findings.items.properties;
    const program = readdirSync(join(repositoryRoot, 'dist/chunks')).map((name) => `dist/chunks/${name}`);
    for (const paths of [program, ['docs/findings.md']]) {
      // The bundle breaks long lines inside strings too.
      const words = paths.flatMap((path) => read(repositoryRoot, path).replaceAll('\\\n', '').split(/\W+/));
      expect(lost([...reason.enum, ...held.enum], words), paths[0]).toEqual([]);
    }
  });
});

describe('the chart', () => {
  test('has every value, and refuses nothing that it took', async () => {
    const [was, now] = await ofBoth((root) => JSON.parse(read(root, 'config/chart/values.schema.json')));
    expect(narrowings(was, now)).toEqual([]);
  });

  const OPTIONAL_PARTS = [
    'namespaces={shop},excludeNamespaces={test},repair.nodes=true,repair.instances=true,repair.endSessions=true',
    'instances.soleCluster=true,instances.clusterMarker=cluster=one,kubeconfig.secretName=far,kubeconfig.context=far',
    'consul.tls.enabled=true,consul.tls.caCert.secretName=ca,consul.tls.clientCert.secretName=client',
    'consul.tls.serverName=server.dc1.consul,consul.tls.verify=false,consul.enterprise.namespace=one',
    'consul.enterprise.partition=one,consul.authMethod.name=login,consul.authMethod.tokenFile=/jwt',
    'prometheus.servicemonitor.enabled=true,prometheus.rules.enabled=true,grafana.dashboard.enabled=true',
    'networkPolicy.enabled=true',
  ];

  test.for([
    ['defaults', []],
    ['optional parts', OPTIONAL_PARTS],
  ] as const)("makes the same objects, arguments and alerts of the release's values with %s", async ([, settings]) => {
    const [was, now] = await ofBoth(async (root) => {
      const args = [
        ['template', 'meshhealth', join(root, 'config/chart'), '--kube-version=1.34.0'],
        ['--api-versions', 'admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy'],
        ['--values', join(released, 'config/chart/values.yaml')],
        settings.map((each) => `--set=${each}`),
      ];
      const rendered = await processes.output('helm', tool('helm'), args.flat());
      return loadAll(rendered).flatMap((object) => (object ? describeObject(object) : []));
    });
    expect(lost(was, now)).toEqual([]);
  });

  function describeObject({ kind, metadata, spec }) {
    const { args = [], env = [] } = spec?.template?.spec.containers[0] ?? {};
    const alerts = spec?.groups?.flatMap(({ rules }) => rules.map(({ alert }) => alert)) ?? [];
    // A Deployment's selector cannot be changed, so a new one would stop the upgrade.
    const parts = [spec?.selector, ...args, ...env, ...alerts];
    return parts.map((part) => `${kind} ${metadata.namespace}/${metadata.name} ${JSON.stringify(part)}`);
  }
});
