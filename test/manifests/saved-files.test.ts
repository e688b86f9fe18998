import { symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { describe, expect, it } from 'vitest';
import {
  check,
  checkPath,
  findings,
  folderWith,
  found,
  HOST_WEB,
  INJECT,
  stream,
  WEB,
  WEB_SERVICE,
} from '../support/check.ts';

const OTHER = HOST_WEB.replaceAll('web', 'logs');
const CLEAN = stream(WEB, OTHER);
const items = [load(WEB), load(OTHER)];
const list = { apiVersion: 'v1', items, kind: 'List', metadata: { resourceVersion: '' } };
const windows = `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`;

describe('files as people save them', () => {
  it.each([
    ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
    ['a byte order mark', `\ufeff${CLEAN}`],
    ['joined files, each with its mark', stream(`\ufeff${WEB}`, `\ufeff${OTHER}`)],
    ['UTF-16 from PowerShell', Buffer.from(windows, 'utf16le')],
    ['UTF-16, big-endian', Buffer.from(windows, 'utf16le').swap16()],
    ['a Latin-1 comment', Buffer.from(CLEAN.replace('web:1', 'web:1 # café'), 'latin1')],
    ['YAML 1.1 booleans', CLEAN.replace('hostNetwork: true', 'hostNetwork: yes')],
    ['no last line end', CLEAN.trimEnd()],
  ])('%s gives the same output, lines included', async (_, saved) => {
    const clean = await check(CLEAN);
    expect(clean.code).toBe(1);
    expect(await check(saved)).toEqual(clean);
  });

  it.each([
    ['empty documents and comments', stream('', '# Source: {{ .Values.x }}\n', WEB, '', 'null\n', OTHER, '')],
    ['kubectl get -o yaml', stream(list)],
    ['kubectl get -o json', JSON.stringify(list, undefined, 4)],
    ['JSON with tabs', JSON.stringify(list, undefined, '\t')],
    ['JSON on one line', JSON.stringify(list)],
    ['a JSON array', JSON.stringify(items)],
    ['JSON objects one after another', items.map((item) => JSON.stringify(item, undefined, 2)).join('\n')],
    ['a repeated key', CLEAN.replace('app: web', 'app: old\n      app: web')],
    ['null fields', CLEAN.replace('name: web', 'name: web\n  labels:\n  namespace:\n  creationTimestamp: null')],
    [
      'anchors',
      CLEAN.replace('matchLabels:', 'matchLabels: &app').replace('labels:\n        app: web', 'labels: *app'),
    ],
    [
      'merge keys',
      CLEAN.replace('matchLabels:', 'matchLabels: &app')
        .replace('        app: web', '        <<: *app')
        .replace('hostNetwork: true', '<<: [{hostNetwork: true}]'),
    ],
  ])('%s gives the same findings', async (_, saved) => {
    const placeless = async (text: string) => (await findings(text)).map((finding) => ({ ...finding, line: 0 }));
    expect(await placeless(CLEAN)).toHaveLength(2);
    expect(await placeless(saved)).toEqual(await placeless(CLEAN));
  });

  it('passes over the other files in a folder, and reads each manifest once', async () => {
    const folder = folderWith({
      'apps/web.YML': WEB,
      'apps/deep/service.json': JSON.stringify(load(WEB_SERVICE)),
      'skaffold.yaml': 'apiVersion: skaffold/v4\n',
      'README.md': HOST_WEB,
      'tsconfig.json': '{ // not: [JSON\n',
      'playbook.yaml': 'name: {{ item }}: x\n',
      'empty.yaml': '',
      'logo.png': Buffer.from([0x89, 0, 0xff]),
      '.git/old.yaml': HOST_WEB,
      'node_modules/x/a.yaml': HOST_WEB,
    });
    symlinkSync(folder, join(folder, 'loop'));
    symlinkSync('gone', join(folder, 'broken'));
    symlinkSync('apps/web.YML', join(folder, 'again.yaml'));
    expect(await checkPath(folder, '.')).toEqual({
      code: 0,
      stdout: 'No findings in 2 objects (1 mesh workload).\n',
      stderr: '',
    });
  });
});

describe('exit 2', () => {
  const laughs = Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]\n`).join('');
  const wide = Array.from({ length: 2000 }, (_, at) => `k${at}: 1`).join(', ');

  it.each([
    ['a tab', WEB.replace('  name', '\tname'), /:4: invalid YAML: tab/],
    ['bad indentation', WEB.replace('  template', ' template'), /:9: invalid YAML: bad indentation/],
    ['cut-off JSON', '{\n"kind": "Pod",\n"spec": {', /:4: invalid YAML: unexpected end/],
    ['binary data', Buffer.from([1, 2, 3, 0, 4]), /:1: .*or not text/],
    ['no kind', stream(WEB_SERVICE, WEB.replace('kind: Deployment\n', '')), /:9: .*kind is missing/],
    [
      'no kind in a List',
      stream({ apiVersion: 'v1', kind: 'List', items: [load(WEB.replace('kind', 'knd'))] }),
      /:4: .*kind is missing/,
    ],
    ['no name', WEB.replace('name: web', 'nam: web'), /:1: in this Deployment, metadata.name/],
    ['an empty name', WEB.replace('name: web', 'name: ""'), /:1: .*metadata.name is missing/],
    ['a kind in lower case', WEB_SERVICE.replace('Service', 'service'), /:1: .*misspelled. Write Service/],
    ['a wrong type', `${WEB}      hostNetwork: "true"\n`, /:1: in this Deployment, spec.hostNetwork .*boolean/],
    ['deep nesting', `a: 1\nb: ${'['.repeat(100_000)}`, /:2: it nests more than 100 levels/],
    ['an alias of itself', '---\na: &a [*a]\n', /:2: it nests more than 100 levels/],
    ['alias expansion', `a0: &a0 [x]\n${laughs}`, /:1: its aliases expand/],
    ['a long text repeated', `a: &a ${'x'.repeat(100_000)}\nb: [${'*a,'.repeat(10_000)}]\n`, /:1: its aliases expand/],
    ['merge expansion', `a: &a {${wide}}\nb: [${'{<<: *a},'.repeat(600)}]\n`, /:2: its merge keys expand/],
  ])('%s', async (_, text, cause) => {
    const { code, stderr } = await check(text);
    expect(code).toBe(2);
    expect(stderr).toMatch(/^meshhealth: app\.yaml:\d+: .*\n$/);
    expect(stderr).toMatch(cause);
  });

  it.each(['*hunter2', '!hunter2^x', '!a!hunter2', '!hunter2%zz', '"hunter2\\q"', 'hunter2: x', '@hunter2'])(
    'does not quote the secret %s',
    async (secret) => {
      const { code, stdout, stderr } = await check(
        `apiVersion: v1\nkind: Secret\nstringData:\n  password: ${secret}\n`,
      );
      expect(code).toBe(2);
      expect(stderr).toMatch(/app\.yaml:[45]: invalid YAML/);
      expect(stdout + stderr).not.toContain('hunter2');
    },
  );

  it.each(['', '# nothing\n---\n', 'replicas: 3\n', 'plain text', 'apiVersion: v1\nkind: List\nitems: []\n'])(
    'no objects in %j',
    async (text) => {
      expect(await check(text)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('no Kubernetes objects in "app.yaml"'),
      });
    },
  );

  it('names a file that is absent or too large', async () => {
    const folder = folderWith({ 'big.yaml': '' });
    truncateSync(join(folder, 'big.yaml'), 257 * 1024 * 1024);
    expect(await checkPath(folder, 'big.yaml')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/big.yaml: .*256 MiB/),
    });
    expect(await checkPath(folder, 'no.yaml')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/no.yaml: .*no such file/),
    });
  });

  it('still reports on the files that it could read', async () => {
    const { code, stdout, stderr } = await checkPath(
      folderWith({ 'a.yaml': HOST_WEB, 'b.yaml': WEB_SERVICE.replace('kind: Service\n', '') }),
      '.',
    );
    expect(code).toBe(2);
    expect(stderr).toContain('b.yaml:1:');
    expect(stdout).toMatch(/HostNetworkInjected.*the check is incomplete/s);
  });
});

describe('unrendered templates', () => {
  it.each([
    [1, `{{- if .Values.enabled }}\n${WEB}{{- end }}\n`],
    [1, '{{ include "common.deployment" . }}\n'],
    [1, WEB.replace('apps/v1', '{{ template "api" . }}')],
    [2, WEB.replace('Deployment', '"{{ $kind }}"')],
    [4, WEB.replace('name: web', 'name: {{ .Release.Name }}')],
    [4, WEB.replace('name: web', 'name: {{ .Release.Name }}-web')],
    [4, WEB.replace('name: web', 'name: web-{{ $suffix }}')],
    [4, 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: "{{ .Release.Name }}"\n'],
    [6, WEB.replace('spec:', 'spec:\n  replicas: {{ .Values.replicas }}')],
    [7, WEB_SERVICE.replace('app: web', 'app: "{{ $app }}"')],
    [12, WEB.replace('        app: web', '        {{- include "labels" . | nindent 8 }}')],
    [14, WEB.replace('"true"', '"{{ $inject }}"')],
    [14, WEB.replace(`${INJECT}: "true"`, '{{ toYaml .Values.podAnnotations }}')],
    [18, WEB.replace('web:1', '"web:{{ .Chart.AppVersion }}"')],
    [19, `${WEB}          args: ["{{ .Values.flag }}"]\n`],
    [19, `${WEB}      hostNetwork: {{ .Values.hostNetwork }}\n`],
  ])('case %#, on line %i', async (line, text) => {
    const { code, stderr } = await check(text);
    expect(code).toBe(2);
    expect(stderr).toContain(`app.yaml:${line}: this is an unrendered Helm template`);
  });

  it("leaves other programs' templates alone", async () => {
    const vault = WEB.replace(
      '"true"',
      `"true"\n        vault.hashicorp.com/agent-inject-template-db: '{{ with secret "db" }}'`,
    );
    const metadata = { name: 'web' };
    const values = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { values: 'host: {{ .Release.Name }}' } };
    const generated = {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: '{{inputs.name}}' },
      spec: { containers: [] },
    };
    const workflow = { apiVersion: 'example.com/v1', kind: 'Workflow', metadata, spec: { generated } };
    expect(await found(stream(vault, WEB_SERVICE, values, workflow))).toEqual([]);
  });
});
