import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, existsSync, readFileSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { basename, delimiter, join } from 'node:path';
import { downloadMicromamba, type MicromambaRelease } from './micromamba.ts';

export interface Tool {
  spec: string;
  programs: string[];
}

export const pinnedTools: Tool[] = [
  { spec: 'kubernetes-server=1.34.3', programs: ['kube-apiserver', 'kube-controller-manager'] },
  { spec: 'kubernetes-client=1.34.3', programs: ['kubectl'] },
  { spec: 'etcd=3.4.16', programs: ['etcd'] },
  { spec: 'consul=1.7.3', programs: ['consul'] },
  { spec: 'kubernetes-helm=4.2.0', programs: ['helm'] },
  { spec: 'prometheus=2.34.0', programs: ['prometheus'] },
  { spec: 'jq=1.8.2', programs: ['jq'] },
];

export interface Installation {
  /** The folder to install into; programs land in its `bin`. */
  prefix: string;
  /** Default: the lab's servers. */
  tools?: Tool[];
  platform: string;
  env: NodeJS.ProcessEnv;
  micromambaRelease: MicromambaRelease;
  report: (progress: string) => void;
}

const specsOf = (tools: Tool[]): string[] => tools.map((tool) => tool.spec);
const receiptOf = (tools: Tool[]): string => `${specsOf(tools).join('\n')}\n`;
const receiptPath = (prefix: string): string => join(prefix, 'installed.txt');

/** Installs the pinned tools from conda-forge, unless exactly those are already there. */
export async function ensureTools(installation: Installation): Promise<void> {
  const { prefix, env, report, tools = pinnedTools } = installation;
  if (isInstalled(prefix, tools)) return;

  const specs = specsOf(tools);
  report(`Installing the lab's servers from conda-forge into ${prefix} (first run only): ${specs.join(' ')}`);
  const scratch = `${prefix}.download`;
  await rm(prefix, { recursive: true, force: true });

  const installer = findInstaller(env);
  if (installer) {
    await createEnvironment(installer, specs, installation);
  } else {
    report(`No micromamba, mamba or conda on PATH. Downloading micromamba from ${installation.micromambaRelease.url}`);
    const micromamba = await downloadMicromamba(installation.micromambaRelease, installation.platform, scratch);
    // Its package cache stays beside it, so that nothing is left in the user's home.
    await createEnvironment(micromamba, specs, { ...installation, env: { ...env, MAMBA_ROOT_PREFIX: scratch } });
  }

  const missing = missingPrograms(prefix, tools);
  if (missing.length > 0) throw new Error(`The installer finished, but ${prefix}/bin lacks ${missing.join(', ')}.`);
  await rm(scratch, { recursive: true, force: true });
  // Written last, so that an interrupted install is started again.
  await writeFile(receiptPath(prefix), receiptOf(tools));
  report('The servers are installed.');
}

function isInstalled(prefix: string, tools: Tool[]): boolean {
  const path = receiptPath(prefix);
  return (
    existsSync(path) && readFileSync(path, 'utf8') === receiptOf(tools) && missingPrograms(prefix, tools).length === 0
  );
}

function missingPrograms(prefix: string, tools: Tool[]): string[] {
  return tools.flatMap((tool) => tool.programs).filter((name) => !isExecutable(join(prefix, 'bin', name)));
}

function findInstaller(env: NodeJS.ProcessEnv): string | undefined {
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  return ['micromamba', 'mamba', 'conda']
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

async function createEnvironment(
  installer: string,
  specs: string[],
  { prefix, platform, env, report }: Installation,
): Promise<void> {
  report(`Running ${installer}`);
  const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', ...specs];
  const child = spawn(installer, args, { env, stdio: ['ignore', 'inherit', 'inherit'] });
  await once(child, 'exit');
  if (child.exitCode !== 0) {
    throw new Error(
      `${basename(installer)} could not install the ${platform} packages (${child.signalCode ?? `exit ${child.exitCode}`}). ` +
        'Its output above says why. Run the same command again to retry.',
    );
  }
}
