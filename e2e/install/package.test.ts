import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { bundle } from '../../scripts/bundle.ts';
import { fakeServer } from '../../test/support/server.ts';
import { documented } from '../lab/docs.ts';
import { deployment, pod } from '../lab/index.ts';
import { repositoryRoot, tool } from '../lab/processes.ts';
import { borrowLab, returnLab } from '../lab/shared.ts';

// Each install unpacks every development package, on cores that it shares with three labs.
vi.setConfig({ testTimeout: 600_000 });

const folder = mkdtempSync(join(tmpdir(), 'meshhealth-package-'));
const source = join(folder, 'source');
const notInAClone = /^(\.git|\.tools.*|node_modules|dist)$/;

// Offline, npm builds from the cache that installing this checkout's packages filled.
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(GIT_|npm_config_local_prefix)/.test(name))),
  // Without this checkout's programs, which `npm test` adds.
  PATH: process.env.PATH?.split(':')
    .filter((entry) => !entry.endsWith('node_modules/.bin'))
    .join(':'),
  npm_config_offline: 'true',
  npm_config_audit: 'false',
  npm_config_update_notifier: 'false',
};

async function run(cwd: string, command: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env });
  return stdout.trim();
}

/** Under both of its names, the second through the real kubectl. */
async function expectRuns(bin: string) {
  expect(await run(folder, join(bin, 'meshhealth'), '--version')).toContain(manifest.version);
  const help = await run(folder, 'env', `PATH=${bin}:${env.PATH}`, tool('kubectl'), 'meshhealth', 'check', '--help');
  expect(help).toMatch(/^Usage: kubectl meshhealth check.*Examples:.*kubectl meshhealth check -f \./s);
}

function emptyProject(name: string) {
  const project = join(folder, name);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{}');
  return project;
}

beforeAll(async () => {
  cpSync(repositoryRoot, source, {
    recursive: true,
    filter: (path) => !notInAClone.test(relative(repositoryRoot, path)),
  });
  // No build uses these, and each install from git would unpack them again.
  const unused = Object.keys(manifest.devDependencies).filter((name) => !['esbuild', 'tsx'].includes(name));
  await run(source, 'npm', 'uninstall', '--package-lock-only', '--ignore-scripts', ...unused);
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  await run(source, 'git', 'init');
  // Packing this one takes longer than all the rest. The install from a clone carries it, and those from git need not.
  const largest = '@kubernetes/client-node';
  const whole = readFileSync(join(source, 'package.json'), 'utf8');
  const lighter = JSON.parse(whole);
  lighter.devDependencies[largest] = lighter.dependencies[largest];
  delete lighter.dependencies[largest];
  writeFileSync(join(source, 'package.json'), JSON.stringify(lighter));
  await run(source, 'git', 'add', '.');
  await run(source, 'git', ...identity, 'commit', '--message', 'The working tree');
  writeFileSync(join(source, 'package.json'), whole);
});

afterAll(() => rmSync(folder, { recursive: true, force: true }));

test('npm sbom and npm audit, with --omit=dev, see each package that is in the bundle', async () => {
  const { outputs } = (await bundle()).metafile;
  const files = Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const folders = new Set(files.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
  const nameOf = ({ name, version }) => `${name}@${version}`;
  const shipped = [...folders].map((each) =>
    nameOf(JSON.parse(readFileSync(join(repositoryRoot, each, 'package.json'), 'utf8'))),
  );
  expect(shipped.join()).toContain('@kubernetes/client-node@');
  expect(shipped.join()).not.toMatch(/node-fetch|openid-client|jsonpath-plus/);

  const audited: string[] = [];
  const registry = await fakeServer(async ({ request, json }) => {
    const asked: Record<string, string[]> = JSON.parse(gunzipSync(await buffer(request)).toString());
    for (const [name, versions] of Object.entries(asked))
      audited.push(...versions.map((version) => nameOf({ name, version })));
    json({});
  });
  await run(
    repositoryRoot,
    'npm',
    'audit',
    '--omit=dev',
    '--no-offline',
    '--noproxy=127.0.0.1',
    `--registry=${registry}`,
  );
  const sbom = JSON.parse(await run(repositoryRoot, 'npm', 'sbom', '--omit=dev', '--sbom-format=cyclonedx'));
  for (const seen of [audited, sbom.components.map(nameOf)]) {
    // If npm sbom misses one, see .npmrc.
    expect(shipped.filter((each) => !seen.includes(each))).toEqual([]);
    expect(seen.join()).not.toContain('vitest@');
  }
});

test("the manual's line for CI installs it from a git URL, and annotates a repository", async () => {
  const project = emptyProject('from-git');
  writeFileSync(join(project, 'web.json'), JSON.stringify(deployment('shop', 'web')));
  const [block] = documented('docs/ci.md', 'In a pipeline');
  const script = `MESHHEALTH="git+file://${source}"\n${block}echo "exit $?"`;
  expect(await run(project, 'sh', '-c', script)).toMatch(
    /^::error file=web\.json,line=1,title=ServiceMissing.*exit 1$/s,
  );
});

test('it installs globally from a git URL', async () => {
  const prefix = join(folder, 'global');
  await run(folder, 'npm', 'install', '--global', '--prefix', prefix, `git+file://${source}`);
  await expectRuns(join(prefix, 'bin'));
});

test("the README's commands install it from a clone with its licences, and check a cluster and a chart", async ({
  onTestFinished,
}) => {
  const lab = await borrowLab({ consul: true, crd: false });
  onTestFinished(returnLab);
  await lab.namespace('shop');
  await lab.api.create(pod('shop', 'live'));
  mkdirSync(join(source, 'chart/templates'), { recursive: true });
  writeFileSync(join(source, 'chart/Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
  writeFileSync(join(source, 'chart/templates/web.yaml'), JSON.stringify(deployment('shop', 'web')));

  const prefix = join(folder, 'readme');
  const forNpm = Object.fromEntries(Object.entries(env).filter(([name]) => /^(HOME$|npm_config_)/i.test(name)));
  // The lab's own meshhealth stays out of PATH, so only the installed one can answer.
  const PATH = `${prefix}/bin:${dirname(tool('helm'))}:${env.PATH}`;
  const [block] = documented('README.md', 'Check without the operator');
  const script = `cd "${source}"\nexec 2>&1\n${block}echo "exit $?"`;
  const output = await lab.shell(script, { ...forNpm, npm_config_prefix: prefix, PATH });
  expect(output).toMatch(
    /added \d+ package.*ServiceMissing.*Pod shop\/live.*ServiceMissing.*Deployment shop\/web.*exit 1\n$/s,
  );
  await expectRuns(join(prefix, 'bin'));
  expect(readdirSync(join(prefix, 'lib/node_modules'))).toEqual(['meshhealth']);

  const installed = (path: string) => readFileSync(join(prefix, 'lib/node_modules/meshhealth', path), 'utf8');
  expect(installed('LICENSE')).toContain('Apache License');
  expect(installed('crds/meshhealths.yaml')).toContain('CustomResourceDefinition');
  const notices = installed('dist/THIRD-PARTY-NOTICES.txt');
  for (const name of ['commander', 'https-proxy-agent', 'js-yaml', 'p-queue', 'pino', 'prom-client']) {
    expect(notices).toMatch(new RegExp(`^${name} \\d`, 'm'));
  }
  expect(notices).not.toMatch(/^vitest \d/m);
});
