import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ensureUnpacked } from '../../scripts/setup/debian.ts';
import { micromambaRelease } from '../../scripts/setup/micromamba.ts';
import { condaPlatform } from '../../scripts/setup/platform.ts';
import { ensureTools } from '../../scripts/setup/tools.ts';
import { installImageNode } from '../containers/images.ts';
import { NODE_PREFIX } from '../containers/root-folder.ts';
import { repositoryRoot } from '../lab/processes.ts';
import { checkOutReleased } from '../released/build.ts';

const DEBIAN = join(repositoryRoot, '.tools', 'node-debian');
const CONDA = join(repositoryRoot, '.tools', 'node-conda');

export const CNI_PLUGINS = '/usr/lib/cni';

/** The machine's own packages, each with a program that shows it is there. */
const SYSTEM_PACKAGES = {
  podman: 'podman',
  runc: 'runc',
  'containernetworking-plugins': `${CNI_PLUGINS}/bridge`,
  iptables: 'iptables-nft',
  nftables: 'nft',
  iproute2: 'ip',
};

/** The path of a program that only the real node needs. */
export function nodeProgram(name: string): string {
  const folders = [join(DEBIAN, 'usr', 'bin'), join(DEBIAN, 'bin'), join(CONDA, 'bin')];
  const path = folders.map((folder) => join(folder, name)).find((candidate) => existsSync(candidate));
  if (!path) throw new Error(`${name} is missing; "npm run test:cluster" installs it`);
  return path;
}

function requireSystemPackages(): void {
  const missing = Object.entries(SYSTEM_PACKAGES)
    .filter(([, program]) => spawnSync('sh', ['-c', `command -v ${program}`]).status !== 0)
    .map(([name]) => name);
  if (missing.length > 0) throw new Error(`The real node needs more packages: apt-get install ${missing.join(' ')}`);
}

/** Images are built where there is no network, by an npm whose version may ask for other things than this one's. */
function fillNpmCache(): void {
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-npm-'));
  const env = { ...process.env, PATH: `${join(NODE_PREFIX, 'bin')}:${process.env.PATH}` };
  const install = (): void => {
    const flags = [
      '--include=dev',
      '--ignore-scripts',
      '--no-audit',
      '--no-fund',
      '--prefer-offline',
      '--loglevel=error',
    ];
    execFileSync('npm', ['ci', ...flags, '--prefix', folder], { cwd: folder, env, stdio: ['ignore', 'ignore', 2] });
  };
  const lockIn = (root: string): string => readFileSync(join(root, 'package-lock.json'), 'utf8');
  try {
    checkOutReleased(folder);
    if (lockIn(folder) !== lockIn(repositoryRoot)) install();
    for (const file of ['.npmrc', 'package.json', 'package-lock.json']) {
      copyFileSync(join(repositoryRoot, file), join(folder, file));
    }
    install();
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Fetches all that the sandbox will need, since it has no route out. */
export async function fetchPrograms(): Promise<void> {
  requireSystemPackages();
  const common = { env: process.env, report: console.error };
  ensureUnpacked({ ...common, prefix: DEBIAN, packages: ['containerd', 'docker-registry', 'busybox-static'] });
  await ensureTools({
    ...common,
    prefix: CONDA,
    tools: [{ spec: 'coredns=1.8.4', programs: ['coredns'] }],
    platform: condaPlatform(process.platform, process.arch),
    micromambaRelease,
  });
  await installImageNode();
  fillNpmCache();
}
