import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Unpacking {
  /** The folder that stands for "/". */
  prefix: string;
  packages: string[];
  env: NodeJS.ProcessEnv;
  report: (progress: string) => void;
}

/** Unpacks Debian packages without installing them, which would start their daemons for the whole machine. */
export function ensureUnpacked({ prefix, packages, env, report }: Unpacking): void {
  const receiptPath = join(prefix, 'unpacked.txt');
  const receipt = `${packages.join('\n')}\n`;
  if (existsSync(receiptPath) && readFileSync(receiptPath, 'utf8') === receipt) return;

  report(`Unpacking Debian packages into ${prefix} (first run only): ${packages.join(' ')}`);
  const downloads = join(prefix, 'downloads');
  rmSync(prefix, { recursive: true, force: true });
  mkdirSync(downloads, { recursive: true });
  const run = (command: string, ...args: string[]): void => {
    const { status, stderr, error } = spawnSync(command, args, { cwd: downloads, env, encoding: 'utf8' });
    if (status === 0) return;
    throw new Error(
      `${command} ${args.join(' ')} failed: ${error?.message ?? stderr.trim()}\n` +
        'This needs Debian or a relative of it, after "apt-get update".',
    );
  };
  run('apt-get', 'download', ...packages);
  for (const file of readdirSync(downloads)) run('dpkg-deb', '--extract', file, prefix);
  rmSync(downloads, { recursive: true });
  // Written last, so that an interrupted run is started again.
  writeFileSync(receiptPath, receipt);
}
