import { execFileSync, spawnSync } from 'node:child_process';
import { repositoryRoot } from '../lab/processes.ts';

/** The last release, from which an upgrade must work. */
const RELEASED_COMMIT = 'f245ac3';

/** Writes the release's files into a folder. */
export function checkOutReleased(folder: string): void {
  const archive = spawnSync('git', ['archive', RELEASED_COMMIT], { cwd: repositoryRoot, maxBuffer: Infinity });
  if (archive.status !== 0) {
    throw new Error(`The upgrade test needs a clone with the commit ${RELEASED_COMMIT}: git fetch --unshallow`);
  }
  execFileSync('tar', ['--extract', '--directory', folder], { input: archive.stdout });
}
