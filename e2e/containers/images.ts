import { chmodSync, copyFileSync, cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { micromambaRelease } from '../../scripts/setup/micromamba.ts';
import { condaPlatform } from '../../scripts/setup/platform.ts';
import { ensureTools } from '../../scripts/setup/tools.ts';
import { repositoryRoot, tool } from '../lab/processes.ts';
import type { Engine } from './engine.ts';
import { NODE_PREFIX, onPath, output, RootFolder } from './root-folder.ts';

/** The Dockerfile's base image. The tests take their Node from it, so that the pinned version is a tested one. */
export function pinnedBase(): { image: string; nodeVersion: string } {
  const dockerfile = readFileSync(join(repositoryRoot, 'Dockerfile'), 'utf8');
  const images = new Set([...dockerfile.matchAll(/^ARG \w+_IMAGE=(.*)$/gm)].map(([, image]) => image));
  const [image, nodeVersion] = /^node:(\d+\.\d+\.\d+)-slim$/.exec([...images].join()) ?? [];
  if (!image || !nodeVersion) throw new Error('The Dockerfile must name one exact version of Node for both stages.');
  return { image, nodeVersion };
}

/** A setting of this machine's npm, so that a build reaches packages the way the machine does. */
function npmSetting(name: string): string | undefined {
  const value = output('npm', 'config', 'get', name);
  return ['null', 'undefined', ''].includes(value) ? undefined : value;
}

/** Node alone, with no shell: the least that the Dockerfile may ask of a runtime image. */
export function makeRuntimeBase(engine: Engine): Promise<string> {
  const root = new RootFolder(engine, 'runtime-base');
  root.addProgram(join(NODE_PREFIX, 'bin', 'node'), '/usr/local/bin/node');
  return root.build('scratch', ['ENV PATH=/usr/local/bin:/usr/bin:/bin']);
}

/** Adds a shell and npm. `npmSettings` are further lines of its .npmrc. */
export function makeBuildBase(engine: Engine, runtimeBase: string, npmSettings: string[] = []): Promise<string> {
  const root = new RootFolder(engine, 'build-base');
  root.addProgram('/bin/sh');
  for (const name of ['chmod', 'cp', 'dirname', 'env']) {
    root.addProgram(onPath(name), `/usr/bin/${name}`);
  }
  const npm = 'lib/node_modules/npm';
  cpSync(join(NODE_PREFIX, npm), root.place(`/usr/local/${npm}`), { recursive: true, verbatimSymlinks: true });
  symlinkSync(`../${npm}/bin/npm-cli.js`, root.place('/usr/local/bin/npm'));
  chmodSync(dirname(root.place('/tmp/any')), 0o1777);
  writeFileSync(root.place('/etc/passwd'), 'root:x:0:0::/root:/bin/sh\n');

  const settings = [`registry=${npmSetting('registry')}`, 'prefer-offline=true', 'update-notifier=false'];
  writeFileSync(root.place('/root/.npmrc'), [...settings, ...npmSettings].join('\n'));
  const authorities = [npmSetting('cafile'), process.env.NODE_EXTRA_CA_CERTS];
  const certificates = authorities.flatMap((path) => (path ? readFileSync(path, 'utf8') : []));
  writeFileSync(root.place('/etc/extra-ca.pem'), certificates.join('\n'));
  return root.build(runtimeBase, ['ENV HOME=/root NODE_EXTRA_CA_CERTS=/etc/extra-ca.pem']);
}

export function installImageNode(): Promise<void> {
  return ensureTools({
    prefix: NODE_PREFIX,
    tools: [{ spec: `nodejs=${pinnedBase().nodeVersion}`, programs: ['node', 'npm'] }],
    platform: condaPlatform(process.platform, process.arch),
    env: process.env,
    micromambaRelease,
    report: console.error,
  });
}

/**
 * Lends this machine's npm cache to a build. With "O", the build writes to an overlay.
 * Docker cannot mount a folder there, and downloads every package.
 */
export function npmCacheFlags(engine: Engine, mode: 'rw' | 'O' = 'rw'): string[] {
  if (engine.name !== 'podman') return [];
  const cache = join(npmSetting('cache') ?? engine.folder, '_cacache');
  mkdirSync(cache, { recursive: true });
  return ['--volume', `${cache}:/root/.npm/_cacache:${mode}`];
}

/** Builds the project's Dockerfile on base images made from conda-forge's Node. */
export async function buildOperatorImage(engine: Engine): Promise<{ image: string; base: string }> {
  await installImageNode();
  const base = await makeRuntimeBase(engine);
  const buildBase = await makeBuildBase(engine, base);
  const flags = ['--build-arg', `BUILD_IMAGE=${buildBase}`, '--build-arg', `RUNTIME_IMAGE=${base}`];
  return { image: await engine.build('meshhealth', repositoryRoot, [...flags, ...npmCacheFlags(engine)]), base };
}

/** The lab's Consul, at the path and with the volume that the official image has. */
export function makeConsulImage(engine: Engine): Promise<string> {
  const root = new RootFolder(engine, 'consul');
  copyFileSync(tool('consul'), root.place('/bin/consul'));
  return root.build('scratch', ['ENV PATH=/bin', 'VOLUME /consul/data', 'ENTRYPOINT ["consul"]']);
}
