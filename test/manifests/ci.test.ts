// What a pipeline uses: exclusions, the baseline, the file of defaults, and the forges' formats.
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import Ajv from 'ajv';
import { load } from 'js-yaml';
import { describe, expect, it } from 'vitest';
import { checkSarif } from '../../src/output/ci.ts';
import { check, checkPath, checkRepository, folderWith, HOST_WEB, stream, WEB, WEB_SERVICE } from '../support/check.ts';

const FILES = { 'deploy/web.yaml': stream(WEB, WEB_SERVICE), 'pkg/testdata/bad.yaml': WEB.replaceAll('web', 'bad') };

describe('--exclude', () => {
  it.each(['pkg/testdata/**', '**/testdata/**', 'testdata', './pkg/', 'bad.*', '{pkg,other}/**'])(
    '%s',
    async (glob) => {
      expect(await checkRepository(FILES, '--exclude', 'none', '--exclude', glob)).toMatchObject({
        code: 0,
        meshWorkloads: 1,
      });
    },
  );

  it('leaves the rest, and says when it leaves nothing', async () => {
    expect((await checkRepository(FILES, '--exclude', 'test')).code).toBe(1);
    expect(await checkRepository(FILES, '--exclude', '*.yaml')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--exclude'),
    });
  });
});

describe('.meshhealth.yaml', () => {
  const withConfig = (text: string | Buffer, ...flags: string[]) =>
    checkRepository({ ...FILES, '.meshhealth.yaml': text }, ...flags);

  it.each([
    'exclude: testdata',
    'exclude: [other, testdata]\nfail-on: warning\ncontext: only-live\n',
    '---\nexclude:\n- testdata\nfailOn: error\nacls: no\nbaseline:\n',
    Buffer.from('\ufeffexclude: testdata\r\n', 'utf16le'),
  ])('is read, in case %#', async (text) => {
    expect((await withConfig(text)).code).toBe(0);
  });

  it('gives way to the command line, but for adding exclusions', async () => {
    expect((await withConfig('namespace: a')).findings[0].subject.namespace).toBe('a');
    expect((await withConfig('namespace: a', '-n', 'b')).findings[0].subject.namespace).toBe('b');
    expect((await withConfig('exclude: testdata', '--exclude', 'other')).code).toBe(0);
  });

  it.each([
    ['acls: true\nexlude: a', /:2: "exlude" is not a flag of check. Write exclude/],
    ['fail-on: loud', /:1: fail-on cannot be "loud".*error, warning/],
    ['fail-on: [error, warning]', /takes one plain value/],
    ['- a', /not one mapping/],
    ['exclude: **/a', /:1: .*Quote a value/],
    ['baseline: ../elsewhere\nupdate-baseline: true', /:2: update-baseline counts only in a file that you name/],
  ])('refuses %j', async (text, cause) => {
    expect(await withConfig(text)).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) });
  });
});

describe('a baseline', () => {
  async function baselined(text: string) {
    const folder = folderWith({ 'web.yaml': text });
    const file = join(folder, 'known.json');
    const run = (...flags: string[]) => checkPath(folder, '.', '--baseline', file, ...flags);
    expect(await run()).toMatchObject({ code: 2, stderr: expect.stringContaining('--update-baseline') });
    expect((await run('--update-baseline')).code).toBe(0);
    const after = (changed: string, ...flags: string[]) => {
      writeFileSync(join(folder, 'web.yaml'), changed);
      return run(...flags);
    };
    return { file, after };
  }

  it('survives moved lines, fails on what is new, and tells of what is fixed', async () => {
    const { after } = await baselined(WEB);
    expect(await after(`# moved\n\n${WEB}`)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('1 finding in the baseline'),
    });
    expect(await after(stream(WEB, WEB.replaceAll('web', 'api')))).toMatchObject({
      code: 1,
      stdout: expect.not.stringContaining('default/web'),
    });
    expect((await after(HOST_WEB)).code).toBe(1);
    expect((await after(stream(WEB, WEB_SERVICE))).stdout).toContain('no longer match');
  });

  it('does not cover a warning that has become an error', async () => {
    const { after } = await baselined(WEB.replace('"true"', '"${MESH}"'));
    expect((await after(WEB)).code).toBe(1);
  });

  it('is kept when the check is incomplete', async () => {
    const { file, after } = await baselined(WEB);
    const before = readFileSync(file, 'utf8');
    expect((await after(WEB.replace('  name', '\tname'), '--update-baseline')).code).toBe(2);
    expect(readFileSync(file, 'utf8')).toBe(before);
  });
});

describe('formats', () => {
  const hostile = {
    'a,b:%#?.yaml': WEB.replace('name: web', 'name: "w\\n::add-mask::[x](y){0}%"'),
    'bad.yaml': 'apiVersion: v1\nkind: [',
  };

  it('SARIF is valid, and holds no link or placeholder of the user', async () => {
    const schema = createRequire(import.meta.url)('@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json');
    const isValid = new Ajv({ logger: false, validateSchema: false, unknownFormats: 'ignore', format: 'full' }).compile(
      {
        ...schema,
        $schema: undefined,
      },
    );
    const sarifOf = async (files) => JSON.parse((await checkPath(folderWith(files), '.', '-o', 'sarif')).stdout);
    const sarif = await sarifOf(hostile);
    for (const each of [sarif, await sarifOf({ 'a.yaml': WEB_SERVICE })])
      expect(isValid(each) || isValid.errors).toBe(true);
    const [{ results, invocations }] = sarif.runs;
    expect(isValid({ ...sarif, runs: [{ ...sarif.runs[0], results: [{ ...results[0], level: 'loud' }] }] })).toBe(
      false,
    );
    expect(invocations[0].executionSuccessful).toBe(false);
    expect(results).toMatchObject([
      { ruleId: 'ServiceMissing', level: 'error', message: { text: expect.stringContaining('\\[x\\](y){{0}}') } },
    ]);
    expect(results[0].locations[0].physicalLocation).toEqual({
      artifactLocation: { uri: expect.stringMatching(/a%2Cb%3A%25%23%3F\.yaml$/) },
      region: { startLine: 1 },
    });
  });

  it.each([
    [{ subject: { kind: 'Deployment', namespace: 'shop', name: 'web' } }, 'cluster/shop/Deployment/web', 1],
    [{ subject: { kind: 'ConsulNode', name: 'a/b #1' } }, 'cluster/ConsulNode/a%2Fb%20%231', 1],
    [{ subject: { kind: 'Pod', name: 'web' }, file: '<stdin>', line: 7 }, 'stdin', 7],
    [{ subject: { kind: 'Pod', name: 'web' }, file: 'chart/values.yaml' }, 'chart/values.yaml', 1],
  ])('SARIF has a file and a line, as GitHub demands, for %j', (place, uri, startLine) => {
    const finding = { reason: 'ServiceMissing', severity: 'error', message: 'None.', advice: [], ...place };
    const { runs } = JSON.parse(checkSarif({ findings: [finding], unseen: [], notes: [] }));
    expect(runs[0].results[0].locations).toMatchObject([
      { physicalLocation: { artifactLocation: { uri }, region: { startLine } } },
    ]);
  });

  it("GitHub's has one command a finding, whatever the names", async () => {
    const { stdout } = await checkPath(folderWith(hostile), '.', '-o', 'github');
    expect(stdout.split('\n')).toEqual([
      expect.stringMatching(
        /^::error file=[^,]*a%2Cb%3A%25#\?\.yaml,line=1,title=ServiceMissing::Deployment .*\{0\}%25: /,
      ),
      expect.stringMatching(/^::error::bad\.yaml:\d/),
      expect.stringMatching(/^1 error/),
      '',
    ]);
  });

  it.each(['text', 'json', 'sarif', 'github'])('%s names the template of saved output', async (format) => {
    const rendered = `---\n# Source: shop/templates/other.yaml\n${WEB_SERVICE.replaceAll('web', 'x')}---\n# Source: shop/templates/web.yaml\n${WEB}`;
    const { stdout } = await check(rendered, '-o', format);
    expect(stdout).toContain('shop/templates/web.yaml');
    expect(stdout).not.toContain('other.yaml');
  });
});

it('the pre-commit hook does not depend on the files of a commit, among which deleted ones never are', () => {
  const hooks = load(readFileSync(join(import.meta.dirname, '../../.pre-commit-hooks.yaml'), 'utf8'));
  expect(hooks).toMatchObject([{ always_run: true, pass_filenames: false }]);
});
