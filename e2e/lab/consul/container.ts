import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Launch } from './agent.ts';
import { LabContainer, runSetting, startContainer } from '../containers.ts';

/** Starts agents from an image that has `consul` on its PATH. The files that a config names must be the lab's. */
export function launchInContainer(image: string): Launch {
  return async ({ folder }, name, configFile) => {
    // Scenarios count writes in the log. The engine's stream of it lags, and a late line would hide a write.
    const logs = join(dirname(configFile), 'logs');
    mkdirSync(logs);
    const definition = new LabContainer(image)
      // The official image's entry script would impose its own data folder and user.
      .withEntrypoint(['consul'])
      .withCommand(['agent', '-config-file', configFile, '-log-file', join(logs, 'consul.log')])
      .withUser(runSetting('LAB_CONTAINER_USER'))
      .withBindMounts([{ source: folder, target: folder, mode: 'rw' }]);
    const stdout = () =>
      readdirSync(logs)
        .sort()
        .map((file) => readFileSync(join(logs, file), 'utf8'))
        .join('');
    return { ...(await startContainer(name, definition)), stdout };
  };
}
