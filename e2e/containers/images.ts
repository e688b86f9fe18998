import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { micromambaRelease } from '../../scripts/setup/micromamba.ts';
import { condaPlatform } from '../../scripts/setup/platform.ts';
import { ensureTools } from '../../scripts/setup/tools.ts';
import { repositoryRoot, tool } from '../lab/processes.ts';
import type { Engine } from './engine.ts';

const NODE_PREFIX = join(repositoryRoot, '.tools', 'image-node');

function output(command: string, ...args: string[]): string {
  return execFileSync(command, args, { encoding: 'utf8' }).trim();
}

/** A setting of this machine's npm, so that a build reaches packages the way the machine does. */
function npmSetting(name: string): string | undefined {
  const value = output('npm', 'config', 'get', name);
  return ['null', 'undefined', ''].includes(value) ? undefined : value;
}

/** The files of an image, gathered from this machine. */
class RootFolder {
  readonly #engine: Engine;
  readonly #name: string;

  constructor(engine: Engine, name: string) {
    this.#engine = engine;
    this.#name = name;
  }

  /** Where a path of the image is on this machine. Its folder is made. */
  place(path: string): string {
    const placed = join(this.#engine.folder, this.#name, 'root', path);
    mkdirSync(dirname(placed), { recursive: true });
    return placed;
  }

  /** Adds a program and the shared libraries that it loads. Node's own go under /usr/local. */
  addProgram(source: string, target = source): void {
    const libraries = output('ldd', source).match(/\/.+(?= \(0x)/g) ?? [];
    copyFileSync(source, this.place(target));
    for (const library of libraries) {
      copyFileSync(library, this.place(normalize(library).replace(NODE_PREFIX, '/usr/local')));
    }
  }

  build(base: string, instructions: string[]): Promise<string> {
    const context = join(this.#engine.folder, this.#name);
    output('chmod', '-R', 'a+rX', context);
    writeFileSync(join(context, 'Dockerfile'), [`FROM ${base}`, 'COPY root/ /', ...instructions, ''].join('\n'));
    return this.#engine.build(this.#name, context, ['--quiet']);
  }
}

/** Node alone, with no shell: the least that the Dockerfile may ask of a runtime image. */
function makeRuntimeBase(engine: Engine): Promise<string> {
  const root = new RootFolder(engine, 'runtime-base');
  root.addProgram(join(NODE_PREFIX, 'bin', 'node'), '/usr/local/bin/node');
  return root.build('scratch', ['ENV PATH=/usr/local/bin:/usr/bin:/bin']);
}

function makeBuildBase(engine: Engine, runtimeBase: string): Promise<string> {
  const root = new RootFolder(engine, 'build-base');
  root.addProgram('/bin/sh');
  for (const name of ['chmod', 'cp', 'dirname', 'env']) {
    root.addProgram(output('sh', '-c', `command -v ${name}`), `/usr/bin/${name}`);
  }
  const npm = 'lib/node_modules/npm';
  cpSync(join(NODE_PREFIX, npm), root.place(`/usr/local/${npm}`), { recursive: true, verbatimSymlinks: true });
  symlinkSync(`../${npm}/bin/npm-cli.js`, root.place('/usr/local/bin/npm'));
  chmodSync(dirname(root.place('/tmp/any')), 0o1777);
  writeFileSync(root.place('/etc/passwd'), 'root:x:0:0::/root:/bin/sh\n');

  const settings = [`registry=${npmSetting('registry')}`, 'prefer-offline=true', 'update-notifier=false'];
  writeFileSync(root.place('/root/.npmrc'), settings.join('\n'));
  const authorities = [npmSetting('cafile'), process.env.NODE_EXTRA_CA_CERTS];
  const certificates = authorities.flatMap((path) => (path ? readFileSync(path, 'utf8') : []));
  writeFileSync(root.place('/etc/extra-ca.pem'), certificates.join('\n'));
  return root.build(runtimeBase, ['ENV HOME=/root NODE_EXTRA_CA_CERTS=/etc/extra-ca.pem']);
}

/** Builds the project's Dockerfile on base images made from conda-forge's Node. */
export async function buildOperatorImage(engine: Engine): Promise<{ image: string; base: string }> {
  await ensureTools({
    prefix: NODE_PREFIX,
    tools: [{ spec: 'nodejs=24.16.0', programs: ['node', 'npm'] }],
    platform: condaPlatform(process.platform, process.arch),
    env: process.env,
    micromambaRelease,
    report: console.error,
  });
  const base = await makeRuntimeBase(engine);
  const buildBase = await makeBuildBase(engine, base);
  const flags = ['--build-arg', `BUILD_IMAGE=${buildBase}`, '--build-arg', `RUNTIME_IMAGE=${base}`];
  // Docker cannot mount a folder into a build, so there every package is downloaded.
  if (engine.name === 'podman') {
    const cache = join(npmSetting('cache') ?? engine.folder, '_cacache');
    mkdirSync(cache, { recursive: true });
    flags.push('--volume', `${cache}:/root/.npm/_cacache`);
  }
  return { image: await engine.build('meshhealth', repositoryRoot, flags), base };
}

/** The lab's Consul, at the path and with the volume that the official image has. */
export function makeConsulImage(engine: Engine): Promise<string> {
  const root = new RootFolder(engine, 'consul');
  copyFileSync(tool('consul'), root.place('/bin/consul'));
  return root.build('scratch', ['ENV PATH=/bin', 'VOLUME /consul/data', 'ENTRYPOINT ["consul"]']);
}
