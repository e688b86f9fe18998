// Charts and kustomizations, rendered by the real helm and kubectl.
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { dump } from 'js-yaml';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { checkPath, folderWith, HOST_WEB, INJECT, stream, WEB, WEB_SERVICE } from '../support/check.ts';
import { tool } from '../../e2e/lab/processes.ts';
import { entryOf } from '../support/entries.ts';

const PATH = `${dirname(tool('helm'))}:${process.env.PATH}`;

async function checkAt(folder: string, { flags = [] as string[], env = {} } = {}) {
  const [TMPDIR, before] = [folderWith({}), process.cwd()];
  for (const [name, value] of Object.entries({ PATH, TMPDIR, ...env })) vi.stubEnv(name, value);
  process.chdir(folder);
  const { code, stdout } = await checkPath('.', '.', '-o', 'json', ...flags).finally(() => {
    process.chdir(before);
    vi.unstubAllEnvs();
  });
  expect(readdirSync(TMPDIR)).toEqual([]);
  const result = JSON.parse(stdout);
  const places = result.findings.map(({ severity, reason, file, line }) => `${severity} ${reason} ${file}:${line}`);
  return { ...result, code, places, stdout };
}

const check = (files, options?) => checkAt(folderWith(files), options);
const chart = (name: string, more = {}) => dump({ apiVersion: 'v2', name, version: '1.0.0', ...more });
const TEMPLATE = WEB.replace('name: web', 'name: {{ .Release.Name }}-web');
const base = { 'base/kustomization.yaml': 'resources: [web.yaml]', 'base/web.yaml': WEB };
const optionalService = {
  'Chart.yaml': chart('web'),
  'templates/web.yaml': TEMPLATE,
  'templates/service.yaml': `{{- if .Values.service }}\n${WEB_SERVICE}{{- end }}\n`,
};

describe('rendering', () => {
  it.each<[string, Record<string, string>, string[]]>([
    [
      'an overlay adds the Service',
      {
        ...base,
        'live/kustomization.yaml': 'namespace: shop\nresources: [../base, s.yaml]',
        'live/s.yaml': WEB_SERVICE,
      },
      [],
    ],
    [
      'the labels come from the kustomization',
      {
        'kustomization.yml': 'resources: [all.yaml]\nlabels: [{pairs: {team: a}, includeSelectors: true}]',
        'all.yaml': stream(WEB, WEB_SERVICE.replace('  selector:\n    app: web', '  ports: []')),
      },
      [],
    ],
    [
      'a component turns injection on',
      {
        'base/kustomization.yaml': 'resources: [web.yaml]',
        'base/web.yaml': `# two lines\n# down\n${WEB.replace('"true"', '"false"')}`,
        'mesh/kustomization.yaml':
          'kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\npatches: [{path: on.yaml}]',
        'mesh/on.yaml': `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {annotations: {${INJECT}: "true"}}}}}`,
        'live/kustomization.yaml': 'resources: [../base]\ncomponents: [../mesh]',
      },
      ['error ServiceMissing base/web.yaml:3'],
    ],
    [
      'two overlays share a fault of their base',
      { ...base, 'a/kustomization.yaml': 'resources: [../base]', 'b/kustomization.yaml': 'resources: [../base]' },
      ['error ServiceMissing base/web.yaml:1'],
    ],
    [
      'one of two renaming overlays lacks it',
      {
        ...base,
        'a/kustomization.yaml': 'namePrefix: a-\nresources: [../base, s.yaml]',
        'a/s.yaml': WEB_SERVICE,
        'b/kustomization.yaml': 'namePrefix: b-\nbases: [../base]',
      },
      ['error ServiceMissing base/web.yaml:1'],
    ],
    [
      'a Service is not listed',
      { ...base, 'base/service.yaml': WEB_SERVICE },
      ['warning ServiceMissing base/web.yaml:1'],
    ],
    ...[
      'apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec: {path: ./base}',
      'apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec: {source: {path: base}}',
    ].map((sync): [string, Record<string, string>, string[]] => [
      `it is not listed in what ${sync.includes('flux') ? 'Flux' : 'Argo CD'} applies`,
      { ...base, 'base/service.yaml': WEB_SERVICE, 'cluster/a.yaml': `${sync}\nmetadata: {name: web}` },
      ['error ServiceMissing base/web.yaml:1'],
    ]),
    [
      "a Secret's file is not committed, and a built-in transformer is used",
      {
        'kustomization.yaml':
          'resources: [web.yaml]\nsecretGenerator: [{name: s, envs: [.env], literals: ["u=http://a"]}]\ntransformers: [t.yaml]',
        't.yaml':
          '{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: p}, prefix: a-, fieldSpecs: [{path: metadata/name}]}',
        'web.yaml': HOST_WEB,
      },
      ['error HostNetworkInjected web.yaml:19'],
    ],
    [
      'a chart lacks a Service',
      { 'app/Chart.yaml': chart('web'), 'app/templates/web.yaml': TEMPLATE },
      ['error ServiceMissing app/templates/web.yaml:1'],
    ],
    [
      "a chart has a plain file's",
      { 'net/Chart.yaml': chart('net'), 'net/templates/s.yaml': WEB_SERVICE, 'web.yaml': WEB },
      [],
    ],
    [
      'one file of values drops it',
      { ...optionalService, 'values.yaml': 'service: true', 'values-a,b.yaml': 'service: false' },
      ['error ServiceMissing templates/web.yaml:1'],
    ],
    [
      'only the defaults lack it',
      { ...optionalService, 'values-live.yaml': 'service: true' },
      ['warning ServiceMissing templates/web.yaml:1'],
    ],
    [
      'a local dependency has it',
      {
        'app/Chart.yaml': chart('app', {
          dependencies: [{ name: 'lib', version: '1.0.0', repository: 'file://../lib' }],
        }),
        'app/templates/web.yaml': stream(TEMPLATE, '{{ include "lib.service" . }}'),
        'lib/Chart.yaml': chart('lib', { type: 'library' }),
        'lib/templates/_service.tpl': `{{- define "lib.service" }}\n${WEB_SERVICE}{{- end }}`,
      },
      [],
    ],
  ])('%s', async (_, files, places) => {
    expect(await check(files)).toMatchObject({ places, notes: [], unseen: [] });
  });
});

describe('a chart is rendered as it is installed', () => {
  const charted = Object.fromEntries(
    Object.entries(optionalService).map(([name, text]) => [`charts/web/${name}`, text]),
  );
  const argo = (helm, name = 'web') =>
    dump({
      apiVersion: 'argoproj.io/v1alpha1',
      kind: 'Application',
      metadata: { name },
      spec: { destination: { namespace: name }, source: { path: 'charts/web', helm } },
    });
  const flux = (spec) =>
    dump({
      apiVersion: 'helm.toolkit.fluxcd.io/v2',
      kind: 'HelmRelease',
      metadata: { name: 'web', namespace: 'shop' },
      spec: { chart: { spec: { chart: './charts/web' } }, ...spec },
    });
  const ON = { service: true };

  it.each<[string, Record<string, string>, string[]]>([
    ["an Application's file", { 'a.yaml': argo({ valueFiles: ['../../env/a.yaml'] }), 'env/a.yaml': dump(ON) }, []],
    [
      'its parameter, over its values',
      { 'a.yaml': argo({ values: 'service: false', parameters: [{ name: 'service', value: 'true' }] }) },
      [],
    ],
    [
      'the one of two that lacks it',
      { 'a.yaml': stream(argo({ valuesObject: ON }), argo({}, 'bank')) },
      ['error bank/bank-web'],
    ],
    ['one whose name is generated', { 'a.yaml': argo({ valuesObject: ON }).replace(' name:', ' generateName:') }, []],
    ['an app of apps', { 'root/Chart.yaml': chart('root'), 'root/templates/a.yaml': argo({ valuesObject: ON }) }, []],
    ['a HelmRelease', { 'flux/kustomization.yaml': 'resources: [a.yaml]', 'flux/a.yaml': flux({ values: ON }) }, []],
    [
      'one with values from a generated ConfigMap',
      {
        'flux/kustomization.yaml':
          'namespace: shop\nresources: [a.yaml]\nconfigMapGenerator: [{name: v, files: [values.yaml], options: {disableNameSuffixHash: true}}]',
        'flux/a.yaml': flux({ valuesFrom: [{ kind: 'ConfigMap', name: 'v' }] }),
        'flux/values.yaml': dump(ON),
      },
      [],
    ],
    [
      'one with values from the cluster',
      { 'a.yaml': flux({ valuesFrom: [{ kind: 'Secret', name: 's' }] }) },
      ['warning shop/web-web'],
    ],
  ])('by %s', async (_, files, expected) => {
    const { findings } = await check({ ...charted, ...files });
    expect(findings.map(({ severity, subject }) => `${severity} ${subject.namespace}/${subject.name}`)).toEqual(
      expected,
    );
  });

  it('but with no file from outside the repository', async () => {
    const inside = { ...charted, 'a.yaml': argo({ valueFiles: ['../../../outside.yaml'] }) };
    const files = Object.fromEntries(Object.entries(inside).map(([name, text]) => [`repository/${name}`, text]));
    const { places } = await checkAt(join(folderWith({ ...files, 'outside.yaml': dump(ON) }), 'repository'));
    expect(places).toEqual(['warning ServiceMissing charts/web/templates/web.yaml:1']);
  });
});

it("a chart of only entries conflicts with a sibling chart's", async () => {
  const allowing = (name) =>
    entryOf('ServiceIntentions', { destination: { name: 'web' }, sources: [{ name, action: 'allow' }] }, name);
  const { places } = await check({
    'app/Chart.yaml': chart('app'),
    'app/templates/web.yaml': stream(WEB, WEB_SERVICE, allowing('jobs')),
    'edge/Chart.yaml': chart('edge'),
    'edge/templates/a.yaml': stream(allowing('edge')),
  });
  expect(places).toEqual(['error ConfigConflict edge/templates/a.yaml:1']);
});

describe('a missing dependency', () => {
  const dependencies = [{ name: 'db', version: '1.0.0', repository: 'https://charts.example.invalid' }];

  it("softens nothing outside its chart, and is one note for all of the chart's values", async () => {
    const files = { 'a/Chart.yaml': chart('a', { dependencies }), 'a/ci/x.yaml': 'a: 1', 'b/web.yaml': WEB };
    const api = { 'a/templates/api.yaml': stream(WEB, WEB_SERVICE).replaceAll('web', 'api') };
    expect(await check({ ...files, ...api })).toMatchObject({
      places: ['error ServiceMissing b/web.yaml:1'],
      notes: [expect.stringContaining('"db"')],
      meshWorkloads: 2,
    });
  });

  it("does not explain a workload's own Service whose selector misses it", async () => {
    const mistyped = stream(WEB, WEB_SERVICE.replace('app: web', 'app: wbe'));
    const files = { 'Chart.yaml': chart('a', { dependencies }), 'templates/web.yaml': mistyped };
    expect((await check(files)).places).toEqual(['error ServiceMissing templates/web.yaml:1']);
  });

  it('in requirements.yaml is left out too', async () => {
    const files = { 'Chart.yaml': chart('a', { apiVersion: 'v1' }), 'requirements.yaml': dump({ dependencies }) };
    expect((await check({ ...files, 'templates/web.yaml': HOST_WEB })).places).toEqual([
      'error HostNetworkInjected templates/web.yaml:19',
    ]);
  });
});

describe('a skip is a note, and softens what it could explain', () => {
  const files = { 'app/Chart.yaml': chart('web'), 'app/templates/web.yaml': TEMPLATE, ...base };

  it('without the tools', async () => {
    expect(await check(files, { env: { PATH: '' } })).toMatchObject({
      code: 0,
      places: ['warning ServiceMissing base/web.yaml:1'],
      notes: [
        expect.stringMatching(/"app": helm is not on PATH/),
        expect.stringMatching(/"base": kubectl is not on PATH/),
      ],
    });
  });

  it('with a template that does not end', async () => {
    const endless = '{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}';
    const result = await check(
      { 'Chart.yaml': chart('web'), 'templates/a.yaml': endless },
      { flags: ['--render-timeout', '1s'] },
    );
    expect(result).toMatchObject({ code: 0, notes: [expect.stringContaining('took over 1 s')] });
  });

  it('with kustomizations that include each other, and quotes no Secret', async () => {
    const result = await check({
      'a/kustomization.yaml': 'resources: [../b]',
      'b/kustomization.yaml': 'resources: [../a]',
      'c/kustomization.yaml': 'resources: [s.yaml]',
      'c/s.yaml': 'apiVersion: v1\nkind: Secret\nstringData: {password: hunter2}',
    });
    expect(result.notes).toEqual(
      ['a', 'b', 'c'].map((name) => expect.stringMatching(`^Skipped the kustomization in "${name}": kubectl says`)),
    );
    expect(result.stdout).not.toContain('hunter2');
  });
});

describe('nothing is fetched or run', () => {
  async function listener() {
    const seen = { connections: 0 };
    const server = createServer((socket) => {
      seen.connections++;
      socket.destroy();
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    return { seen, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  }

  it.each([
    'resources: [web.yaml, "URL/a.yaml"]',
    'resources: [web.yaml, "URL/org/repo.git//base?ref=v1"]',
    'resources: [web.yaml]\nComponents: ["URL/org/repo.git//base"]',
    'resources: [web.yaml, nested]',
    'resources: [web.yaml]\npatches: [{PATH: "URL/p.yaml"}]',
    'resources: [web.yaml]\npatchesStrategicMerge: ["URL/p.yaml"]',
    'resources: [web.yaml]\nconfigMapGenerator: [{name: a, files: ["k=URL/f"]}]',
    'resources: [web.yaml]\nopenapi: {path: "URL/s.json"}',
    'resources: [web.yaml]\ntransformers: [patcher.yaml]',
    'resources: [web.yaml]\nhelmCharts: [{name: a, repo: "URL"}]',
    'resources: [web.yaml]\ngenerators: [plugin.yaml]',
  ])('for %j', async (kustomization) => {
    const { seen, url } = await listener();
    const folder = folderWith({
      'kustomization.yaml': kustomization.replace('URL', url),
      'web.yaml': WEB,
      'nested/kustomization.yaml': `resources: ["${url}/a.yaml"]`,
      'patcher.yaml': `{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: "${url}/p.yaml"}`,
      'plugin.yaml':
        'apiVersion: a/v1\nkind: G\nmetadata: {name: g, annotations: {config.kubernetes.io/function: "exec: {path: ./run.sh}"}}',
      'run.sh': '#!/bin/sh\ntouch "$(dirname "$0")/ran"',
    });
    chmodSync(join(folder, 'run.sh'), 0o755);
    const { code, places, notes } = await checkAt(folder);
    expect([seen.connections, existsSync(join(folder, 'ran'))]).toEqual([0, false]);
    expect([code, places]).toEqual([0, ['warning ServiceMissing web.yaml:1']]);
    expect(notes).toContainEqual(expect.stringMatching(/^Rendered the kustomization in "\." without/));
  });

  it("for a chart's dependency or schema", async () => {
    const { seen, url } = await listener();
    const result = await check({
      'Chart.yaml': chart('web', { dependencies: [{ name: 'db', version: '1.0.0', repository: url }] }),
      'values.schema.json': JSON.stringify({ $ref: `${url}/schema.json` }),
      'templates/web.yaml': stream(TEMPLATE, HOST_WEB.replaceAll('web', 'agent')),
    });
    expect(seen.connections).toBe(0);
    expect(result.notes).toEqual([expect.stringContaining('its dependency "db"')]);
    expect(result.places).toEqual([
      'error HostNetworkInjected templates/web.yaml:38',
      'warning ServiceMissing templates/web.yaml:1',
    ]);
  });

  it('for a helm in the repository, though PATH has the working folder', async () => {
    const folder = folderWith({ 'Chart.yaml': chart('web'), helm: '#!/bin/sh\n' });
    chmodSync(join(folder, 'helm'), 0o755);
    expect((await checkAt(folder, { env: { PATH: '.:' } })).notes).toEqual([expect.stringContaining('not on PATH')]);
  });
});
