// Plain files at a repository's root. What needs helm or kubectl is in test/tools/check-render.test.ts.
import { describe, expect, it } from 'vitest';
import {
  check,
  checkPath,
  checkRepository,
  folderWith,
  HOST_WEB,
  INJECT,
  stream,
  WEB,
  WEB_SERVICE,
} from '../support/check.ts';

const SOUND = stream(WEB, WEB_SERVICE);
const RENAMED = WEB_SERVICE.replace('name: web', 'name: front');
const inNamespace = (text, name) => text.replace('metadata:\n', `metadata:\n  namespace: ${name}\n`);
const annotated = (key, value) => WEB.replace('"true"', `"true"\n        consul.hashicorp.com/${key}: "${value}"`);
const missing = (severity, file) => [`${severity} ServiceMissing ${file}:1`];

describe('alternatives', () => {
  it.each<[string, Record<string, string>, string[]]>([
    ['steps that rename a Service', { 'one/web.yaml': SOUND, 'two/web.yaml': stream(WEB, RENAMED) }, []],
    ['files of one folder that do', { 'a.yaml': SOUND, 'b.yaml': stream(WEB, RENAMED) }, []],
    ['an update beside its original', { 'a.yaml': SOUND, 'b.yaml': WEB }, []],
    ['sibling folders', { 'deployments/web.yaml': WEB, 'services/web.yaml': WEB_SERVICE }, []],
    ['one Service for two environments', { 'a/web.yaml': WEB, 'b/web.yaml': WEB, 'net/web.yaml': WEB_SERVICE }, []],
    [
      'a canary on the Service of another',
      { 'a/web.yaml': SOUND, 'b/web.yaml': WEB.replace('name: web', 'name: canary') },
      [],
    ],
    [
      'two examples with the same labels',
      { 'a/web.yaml': SOUND, 'b/web.yaml': stream(WEB.replace('name: web', 'name: front'), RENAMED) },
      [],
    ],
    [
      'an environment that lacks it',
      { 'live/web.yaml': WEB, 'test/web.yaml': SOUND },
      missing('error', 'live/web.yaml'),
    ],
    [
      'the same, split by kind',
      { 'live/apps/web.yaml': WEB, 'test/apps/web.yaml': WEB, 'test/net/web.yaml': WEB_SERVICE },
      missing('error', 'live/apps/web.yaml'),
    ],
    [
      'an environment outside the mesh',
      { 'live/web.yaml': WEB, 'test/web.yaml': SOUND.replace('"true"', '"false"') },
      missing('error', 'live/web.yaml'),
    ],
    [
      'a later step that only updates',
      { 'step-1/web.yaml': SOUND, 'step-2/web.yaml': WEB },
      missing('warning', 'step-2/web.yaml'),
    ],
    [
      'an environment whose workload has another name',
      { 'production/web.yaml': WEB.replace('name: web', 'name: live'), 'staging/web.yaml': SOUND },
      missing('error', 'production/web.yaml'),
    ],
    [
      'a neighbour outside the mesh with the same labels',
      {
        'a/web.yaml': SOUND,
        'b/web.yaml': stream(WEB.replace('name: web', 'name: blog').replace(INJECT, 'team'), RENAMED),
      },
      [],
    ],
    [
      'a Service that targets another port',
      {
        'web.yaml': stream(
          `${WEB}          ports: [{containerPort: 8080}]\n`,
          `${WEB_SERVICE}  ports: [{port: 9090}]\n`,
        ),
      },
      ['warning PortMismatch web.yaml:1'],
    ],
    ['an earlier step', { 'step-1/web.yaml': WEB, 'step-2/web.yaml': SOUND }, missing('error', 'step-1/web.yaml')],
    [
      'a variant below its original',
      { 'web.yaml': SOUND, 'debug/web.yaml': WEB },
      missing('warning', 'debug/web.yaml'),
    ],
    [
      'a namespace that only one names',
      { 'a.yaml': WEB, 'b.yaml': inNamespace(WEB_SERVICE, 'shop') },
      missing('warning', 'a.yaml'),
    ],
    [
      'two namespaces',
      { 'a.yaml': inNamespace(WEB, 'bank'), 'b.yaml': inNamespace(WEB_SERVICE, 'shop') },
      missing('error', 'a.yaml'),
    ],
    [
      'a second Service next door',
      { 'app/web.yaml': SOUND, 'metrics/web.yaml': RENAMED },
      ['error MultipleServices app/web.yaml:1'],
    ],
    [
      'one far away',
      { 'app/web.yaml': SOUND, 'docs/examples/web.yaml': RENAMED },
      ['warning MultipleServices app/web.yaml:1'],
    ],
    [
      'a Namespace in another folder',
      {
        'app/web.yaml': HOST_WEB,
        'cluster/ns.yaml':
          'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: default\n  labels: {consul.hashicorp.com/transparent-proxy: "false"}',
      },
      ['error ServiceMissing app/web.yaml:1', 'warning HostNetworkInjected app/web.yaml:19'],
    ],
  ])('%s', async (_, files, places) => {
    expect(await checkRepository(files)).toMatchObject({ places, unseen: [] });
  });

  it('are one set when they are named one by one', async () => {
    const folder = folderWith({ 'live/web.yaml': WEB, 'test/web.yaml': SOUND });
    expect((await checkPath(folder, 'live/web.yaml', '-f', `${folder}/test/web.yaml`)).code).toBe(0);
  });

  it.each([
    ['NameTaken', WEB_SERVICE.replace('app: web', 'app: wbe')],
    ['NoSafeSelector', HOST_WEB.replace('name: web', 'name: agent')],
  ])('print no Service that another folder holds as %s', async (held, other) => {
    const files = { 'a/web.yaml': WEB, 'b/other.yaml': other };
    expect((await checkRepository(files)).findings).toContainEqual(
      expect.objectContaining({ file: 'a/web.yaml', held }),
    );
    expect((await checkPath(folderWith(files), '.', '--print-services')).stdout).toBe('');
  });
});

describe('a placeholder', () => {
  const port = (text) => `${WEB}          ports:\n            - containerPort: ${text}\n`;

  it.each([
    WEB.replace('"true"', '"${MESH}"'),
    WEB.replace('"true"', '$MESH'),
    WEB.replace('"true"', '__MESH__'),
    annotated('connect-service-upstreams', '${UPSTREAMS}'),
    annotated('connect-service-port', '$(PORT)'),
    annotated('sidecar-proxy-memory-limit', '<memory>'),
    `${WEB}      hostNetwork: \${HOST}\n`,
    port('${PORT}'),
  ])('is a note, in case %#', async (web) => {
    const result = await checkRepository({ 'web.yaml': stream(web, WEB_SERVICE) });
    expect(result).toMatchObject({ code: 0, places: [], notes: [expect.stringContaining('placeholder')] });
  });

  it.each([
    [port('${PORT}'), 'error'],
    [WEB.replace('"true"', '"${MESH}"'), 'warning'],
    [stream(WEB, WEB_SERVICE.replace('app: web', 'app: ${APP}')), 'warning'],
    [stream(WEB.replaceAll('app: web', 'app: ${APP}'), WEB_SERVICE), 'warning'],
  ])('softens only what it could explain, in case %#', async (text, severity) => {
    expect((await checkRepository({ 'web.yaml': text })).places).toEqual(missing(severity, 'web.yaml'));
  });

  it("in a chart's values is no unrendered template", async () => {
    const podAnnotations = { [INJECT]: 'true', 'consul.hashicorp.com/connect-service': '{{ .Release.Name }}' };
    const release = { apiVersion: 'helm.toolkit.fluxcd.io/v2', kind: 'HelmRelease', metadata: { name: 'web' } };
    expect((await check(stream({ ...release, spec: { values: { podAnnotations } } }))).code).toBe(0);
  });
});

it("a custom resource's controller may add the Service, but not undo hostNetwork", async () => {
  const search = (spec) => ({
    'search.yaml': stream({
      apiVersion: 'example.com/v1',
      kind: 'Search',
      metadata: { name: 'search' },
      spec: { podTemplate: { metadata: { annotations: { [INJECT]: 'true' } }, spec: { containers: [], ...spec } } },
    }),
  });
  expect((await checkRepository(search({}))).findings).toMatchObject([
    { severity: 'warning', message: expect.stringContaining("this Search's controller") },
  ]);
  expect((await checkRepository(search({ hostNetwork: true }))).findings).toMatchObject([
    { severity: 'error', reason: 'HostNetworkInjected' },
  ]);
});

describe('a file in a folder', () => {
  it.each([
    ['Go', WEB_SERVICE.replace('name: web', 'name: {{ .Name }}')],
    ['Jinja', `{% if expose %}\n${WEB_SERVICE}{% endif %}\n`],
    ['ytt', WEB_SERVICE.replace('name: web', 'name: #@ data.values.name')],
    ['envsubst', WEB_SERVICE.replace('selector:\n    app: web', 'selector: ${SELECTOR}')],
  ])('that is a template for %s is skipped, and may hold the Service', async (_, template) => {
    expect(await checkRepository({ 'web.yaml': WEB, 'service.yaml': template })).toMatchObject({
      code: 0,
      places: missing('warning', 'web.yaml'),
      notes: [expect.stringMatching(/^Skipped.*service\.yaml:\d/)],
    });
  });

  it("that is skipped explains nothing beyond its own workloads' folder", async () => {
    const template = WEB_SERVICE.replace('name: web', 'name: {{ .Name }}');
    const files = { 'a/web.yaml': WEB, 'b/api.yaml': SOUND.replaceAll('web', 'api'), 'b/more.yaml': template };
    expect((await checkRepository(files)).places).toEqual(missing('error', 'a/web.yaml'));
  });

  it('that is skipped explains nothing if it has no Service, or one for a workload of its own', async () => {
    const other = SOUND.replaceAll('web', '{{ .Name }}');
    for (const template of [other, other.replace(/---.*/s, '')])
      expect((await checkRepository({ 'web.yaml': WEB, 'more.yaml': template })).places).toEqual(
        missing('error', 'web.yaml'),
      );
  });

  it('that is skipped does not pass at the strictest', async () => {
    const files = { 'web.yaml': SOUND, 'more.yaml': WEB_SERVICE.replace('name: web', 'name: {{ .Name }}') };
    expect(await checkRepository(files, '--fail-on', 'warning')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('skipped'),
    });
  });

  it("that is a cloud's template is passed over, where a broken manifest is not", async () => {
    const template = (version) =>
      `{\n"metadata": {},\n// A comment, with: {a brace.\n"apiVersion": "${version}", "kind": "Disk"}`;
    expect((await checkRepository({ 'web.yaml': SOUND, 'a.json': template('2024-01-01') })).code).toBe(0);
    expect((await checkRepository({ 'web.yaml': SOUND, 'a.json': template('v1') })).code).toBe(2);
  });

  it('that is .meshhealth.yml is read, unless .meshhealth.yaml is beside it', async () => {
    const files = { 'web.yaml': SOUND, '.meshhealth.yml': 'acls: true' };
    expect((await checkRepository(files)).code).toBe(1);
    expect((await checkRepository({ ...files, '.meshhealth.yaml': '' })).stderr).toContain('Remove one');
  });

  it('that has too many lists is refused before it is parsed', async () => {
    const { code, stderr } = await check(`[${'[],'.repeat(5_000_000)}`);
    expect([code, stderr]).toEqual([2, expect.stringContaining('five million mappings and lists')]);
  });

  it('that is a playbook is passed over', async () => {
    const playbook = '- k8s:\n    apiVersion: v1\n    kind: Service\n    name: {{ item }}: x\n';
    expect(await checkRepository({ 'web.yaml': SOUND, 'site.yml': playbook })).toMatchObject({ code: 0, notes: [] });
  });

  it.each([
    [/: it is UTF-32.*UTF-8/, Buffer.from(Uint32Array.from(`\ufeff${WEB}`, (letter) => letter.charCodeAt(0)).buffer)],
    [/: it is UTF-32/, Buffer.from(Uint32Array.from(WEB, (letter) => letter.charCodeAt(0)).buffer).swap32()],
    [/:18: it has an escape character/, WEB.replace('web:1', '\u001b[32mweb:1\u001b[0m')],
    [/:4: .*U\+00A0/, WEB.replace('  name: web', '\u00a0\u00a0name: web')],
    [/:14: .*U\+00A0/, WEB.replace(`  ${INJECT}`, `\u00a0\u00a0${INJECT}`)],
  ])('is refused with %s', async (cause, content) => {
    expect(await checkRepository({ 'web.yaml': content })).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(cause),
    });
  });
});

it('the summary counts the mesh workloads and what was silenced', async () => {
  const silenced = WEB.replace(
    'name: web',
    'name: web\n  annotations: {meshhealth.dev/ignore: "ServiceMissing,SidecarMissing"}',
  );
  expect((await check(WEB_SERVICE)).stdout).toBe('No findings in 1 object (0 mesh workloads).\n');
  expect((await check(silenced)).stdout).toBe('No findings in 1 object (1 mesh workload, 1 finding silenced).\n');
  expect(await checkRepository({ 'a.yaml': stream(silenced, WEB_SERVICE) })).toMatchObject({
    meshWorkloads: 1,
    silenced: 0,
  });
});
