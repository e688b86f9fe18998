// Consul's own values, as a repository holds them.
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { checkPath, checkRepository, folderWith, INJECT, stream, WEB, WEB_SERVICE } from '../support/check.ts';

const SOUND = stream(WEB, WEB_SERVICE);
const UNASKING = WEB.replace(INJECT, 'team');
const ACLS = { global: { acls: { manageSystemACLs: true } } };
const MISMATCH = 'ServiceAccountMismatch app.yaml:1';
const injecting = (more = {}) => dump({ connectInject: { default: true, ...more } });

const argo = (helm, more = {}) =>
  dump({
    apiVersion: 'argoproj.io/v1alpha1',
    kind: 'Application',
    metadata: { name: 'mesh' },
    spec: { source: { chart: 'consul', helm, ...more } },
  });
const flux = (spec) =>
  dump({
    apiVersion: 'helm.toolkit.fluxcd.io/v2',
    kind: 'HelmRelease',
    metadata: { name: 'mesh' },
    spec: { chart: { spec: { chart: 'consul' } }, ...spec },
  });
const mapped = (namespace) =>
  stream(flux({ valuesFrom: [{ kind: 'ConfigMap', name: 'v' }] }), {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'v', namespace },
    data: { 'values.yaml': dump(ACLS) },
  });

describe('the settings', () => {
  test.for<[string, Record<string, string | Buffer>, string]>([
    ['a file', { 'consul/values.yaml': dump(ACLS) }, 'consul/values.yaml'],
    [
      'a file from Windows',
      { 'v.yml': Buffer.from(`\uFEFF${dump(ACLS).replaceAll('\n', '\r\n')}`, 'utf16le') },
      'v.yml',
    ],
    ["an umbrella chart's file", { 'v.yaml': dump({ consul: ACLS }) }, 'v.yaml'],
    ["an Application's text", { 'a.yaml': argo({ values: dump(ACLS) }) }, 'Application "mesh" in a.yaml'],
    [
      'its parameters',
      { 'a.yaml': argo({ parameters: [{ name: 'global.acls.manageSystemACLs', value: 'true' }] }) },
      'Application',
    ],
    [
      'its files, of which the later wins',
      {
        'a.yaml': argo({ valueFiles: ['$values/env/base.yaml', '$values/env/live.yaml'] }),
        'env/base.yaml': 'global: {acls: {manageSystemACLs: false}}',
        'env/live.yaml': dump(ACLS),
      },
      'Application',
    ],
    ['a HelmRelease', { 'a.yaml': flux({ values: ACLS }) }, 'HelmRelease "mesh"'],
    ['its ConfigMap', { 'a.yaml': mapped('') }, 'HelmRelease "mesh"'],
    [
      'two that agree',
      { 'a.yaml': dump(ACLS), 'b.yaml': dump({ ...ACLS, server: { replicas: 5 } }) },
      'a.yaml and b.yaml',
    ],
  ])('come from %s, and the output says so', async ([, files, name]) => {
    const { places, notes } = await checkRepository({ 'app.yaml': SOUND, ...files });
    expect(places).toEqual([`error ${MISMATCH}`]);
    expect(notes).toEqual([expect.stringMatching(new RegExp(`^Consul's settings are from ${name}.*ACLs on`))]);
  });

  test.for([
    ['several differ', { 'a.yaml': dump(ACLS), 'b.yaml': 'connectInject: {}' }],
    ['one is a placeholder', { 'a.yaml': 'global: {acls: {manageSystemACLs: "${ACLS}"}}' }],
  ])('give no error that depends on the choice, where %s', async ([, files]) => {
    const { places } = await checkRepository({
      'app.yaml': SOUND,
      'x/bare.yaml': WEB.replaceAll('web', 'api'),
      ...files,
    });
    expect(places.filter((each) => each.includes('app.yaml'))).toEqual([`warning ${MISMATCH}`]);
  });

  test('that lie in the cluster are not taken from a namesake, and the output says that they are open', async () => {
    expect(await checkRepository({ 'app.yaml': SOUND, 'a.yaml': mapped('other') })).toMatchObject({
      places: [],
      notes: [expect.stringContaining('could not be read may change that')],
    });
  });

  test('are not passed over for a slip in the kind', async () => {
    const { code, stdout } = await checkPath(
      folderWith({ 'a.yaml': argo({}).replace('Application', 'application') }),
      '.',
      '-o',
      'json',
    );
    expect([code, JSON.parse(stdout).unseen]).toEqual([2, [expect.stringContaining('Write Application')]]);
  });

  test('that differ are named, and leave an error that holds under all', async () => {
    const files = { 'app.yaml': WEB, 'a.yaml': injecting(), 'b.yaml': 'connectInject: {}' };
    expect(await checkRepository(files)).toMatchObject({
      places: ['error ServiceMissing app.yaml:1'],
      notes: [expect.stringContaining('differ between a.yaml and b.yaml')],
    });
  });

  test.for([
    ['everywhere', injecting(), ['error']],
    ['but not in its namespace', injecting({ k8sDenyNamespaces: ['default'] }), []],
    ['only elsewhere', injecting({ k8sAllowNamespaces: ['shop'] }), []],
    ['where a selector says', injecting({ namespaceSelector: 'matchLabels: {mesh: "on"}' }), ['warning']],
    ['with no injector', injecting({ enabled: false }), []],
    ["in another chart's values", dump({ global: { name: 'vault' }, server: {}, default: true }), []],
  ])('inject by default %s', async ([, values, severities]) => {
    const { places } = await checkRepository({ 'app.yaml': UNASKING, 'values.yaml': values });
    expect(places).toEqual(severities.map((each) => `${each} ServiceMissing app.yaml:1`));
  });

  test('give way to --consul-values, and those to a flag', async () => {
    const files = { 'app.yaml': SOUND, 'a.yaml': 'connectInject: {}' };
    const given = ['--consul-values', join(folderWith({ v: dump(ACLS) }), 'v')];
    expect((await checkRepository(files, ...given)).places).toEqual([`error ${MISMATCH}`]);
    expect((await checkRepository(files, ...given, '--acls=false')).places).toEqual([]);
  });

  test('that differ have to be chosen from for an upgrade', async () => {
    const files = { 'app.yaml': WEB, 'a.yaml': injecting(), 'b.yaml': 'connectInject: {}' };
    expect(await checkRepository(files, '--upgrade-to', '2.0')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('are in a.yaml and b.yaml. Choose those of the step with --consul-values'),
    });
  });

  test("have the chart's version, which an upgrade starts from", async () => {
    const files = { 'app.yaml': SOUND, 'a.yaml': argo({}, { targetRevision: '1.2.9' }) };
    expect((await checkRepository(files, '--upgrade-to', '1.5')).findings[0].message).toContain('from 1.16 to 1.19');
  });

  test('that cannot be read are named, leave open what depends on them, and count as skipped', async () => {
    const values = { 'v.yaml': 'connectInject:\n\tdefault: true' };
    const resolving = stream(`${WEB}      dnsConfig: {nameservers: [10.0.0.2]}\n`, WEB_SERVICE);
    expect(await checkRepository({ 'app.yaml': resolving, ...values })).toMatchObject({
      findings: [{ severity: 'warning', reason: 'PodsRefused' }],
      notes: [expect.stringContaining('may change that'), expect.stringMatching(/may be Consul's values: v\.yaml:2/)],
    });
    expect((await checkRepository({ 'app.yaml': SOUND, ...values }, '--fail-on', 'warning')).code).toBe(2);
  });
});

describe('a key', () => {
  test.for([
    ['connectInject:\n  Default: true', 'Write connectInject.default.', 2],
    ['connectInject: {}\nglobal:\n  acl: {manageSystemACLs: true}', 'Write global.acls.', 3],
    ['connectInject: {}\napiGateway: {enabled: true}', 'connectInject.apiGateway', 2],
  ])('in %j does nothing', async ([text, advice, line]) => {
    const { stdout, code } = await checkPath(folderWith({ 'v.yaml': text }), 'v.yaml', '-o', 'json');
    expect(code).toBe(0);
    expect(JSON.parse(stdout).findings).toMatchObject([
      { reason: 'ValueIgnored', line, advice: expect.stringContaining(advice) },
    ]);
  });

  test('that the release at hand still reads, or that we do not know, is left alone', async () => {
    const files = { 'v.yaml': 'connectInject: {logLevel: debug}\ncontroller: {enabled: true}' };
    expect((await checkRepository(files, '--consul-k8s-version', '0.49')).places).toEqual([]);
  });
});
